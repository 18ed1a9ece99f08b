import { expect, type Page } from "@playwright/test";
import { present, test } from "./support/devices";
import { inspect } from "./support/inspect";
import { askToRun, say, svg, waitFor } from "./support/steps";
import { spoken } from "./support/synthesis";
import { askCard, button, hide, promptBox, visit } from "./support/test";
import { card, exchange, startVoice, typeAloud } from "./support/voice";

const chart = (width: number) =>
  svg(
    `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="90" viewBox="0 0 240 90"><path d="M10 80 70 50l60 10 100-50" fill="none" stroke="teal" stroke-width="4"/></svg>`,
  );
const delivered = (page: Page, kind?: string) => page.locator(kind ? `[data-delivery=${kind}]` : "[data-delivery]");

/** The kinds of content that have come down a page's stream, whether or not it shows them. */
async function tapStream(page: Page) {
  const kinds = new Set<string>();
  await page.exposeFunction("noteKind", (kind: string) => kinds.add(kind));
  await page.evaluate(() => {
    const parse = JSON.parse;
    JSON.parse = (text: string) => {
      const value = parse(text) as { delivery?: { kind: string } } | null;
      if (value?.delivery) (window as unknown as { noteKind: (kind: string) => void }).noteKind(value.delivery.kind);
      return value;
    };
  });
  return () => ["prose", "image", "diff"].filter((kind) => kinds.has(kind));
}

test("a turn's prose, image and diff each reach their device, and move on when it goes", async ({ room, device }) => {
  await room.addAgent("ada", [
    say("Orders rose this week. Here is the code:\n\n```js\nconst secret = 1;\n```\n\n"),
    chart(240),
    { shell: "echo rose >> orders.txt" },
    say("That is all."),
  ]);
  await room.segue("config", "set", "defaults.agent", "ada");
  const [earpiece, screen, phone] = [
    await device("ear"),
    await device("wall"),
    await device("pocket", { isPhone: true }),
  ];
  const kinds = [await tapStream(earpiece), await tapStream(screen), await tapStream(phone)];
  await startVoice(earpiece);
  await visit(screen, room, "screen");
  await expect
    .poll(async () => (await present(phone)).sort())
    .toEqual(["ear: desk, speaks", "pocket: phone", "wall: screen"]);

  await typeAloud(earpiece, "chart the orders");
  await expect.poll(() => spoken(earpiece)).toEqual(expect.arrayContaining(["Orders rose this week.", "That is all."]));
  await expect(delivered(screen, "image").locator("img")).toHaveJSProperty("naturalWidth", 240);
  await expect(delivered(phone, "diff").locator(".line.added")).toContainText("rose");
  expect(kinds.map((of) => of())).toEqual([["prose"], ["image"], ["diff"]]);
  expect((await spoken(earpiece)).join()).not.toContain("secret");
  expect(await earpiece.evaluate(() => [...new Set(window.synthesis.voices)])).toEqual(["Local"]);
  expect([await spoken(screen), await spoken(phone)]).toEqual([[], []]);
  await inspect(screen, "screen", "Screen mode");
  await inspect(phone, "diff", "orders.txt");
  await button(phone, "Dismiss the card").click();

  await screen.close();
  await expect(delivered(phone, "image").locator("img")).toHaveJSProperty("naturalWidth", 240);
  await inspect(phone, "image", "Open");

  await startVoice(phone);
  await earpiece.close();
  await expect.poll(() => present(phone)).toEqual(["pocket: phone, speaks"]);
  const [{ id }] = JSON.parse(await room.segue("threads", "--json")) as [{ id: string }];
  await room.start("ada", "again", "-t", id);
  await expect.poll(() => spoken(phone)).toContain("Orders rose this week.");
  await expect(exchange(phone)).toContainText("That is all.");
});

test("a screen that only views shows the latest, and goes back to earlier ones", async ({ room, device }) => {
  await room.addAgent("ada", [
    chart(100),
    waitFor(`${room.dir}/next`),
    chart(200),
    waitFor(`${room.dir}/last`),
    chart(300),
    waitFor("never"),
  ]);
  const [screen, desk] = [await device("wall", { onlyViews: true }), await device("desk")];
  await visit(screen, room, "screen");
  await expect.poll(() => present(desk)).toContain("wall: screen");
  await room.start("ada", "draw");
  const image = delivered(screen).locator("img");
  await expect(image).toHaveJSProperty("naturalWidth", 100);
  room.write("../next");
  await expect(image).toHaveJSProperty("naturalWidth", 200);
  await button(screen, "Image").last().click();
  await expect(image).toHaveJSProperty("naturalWidth", 100);
  room.write("../last");
  await expect(image).toHaveJSProperty("naturalWidth", 300);
  await inspect(screen, "earlier", "Leave");
});

test("an ask's card takes neither focus nor keys, and goes when it is answered", async ({ room, device }) => {
  await room.addAgent("ada", [
    waitFor(`${room.dir}/gate`),
    askToRun("make one"),
    askToRun("make two"),
    waitFor("never"),
  ]);
  const [phone, desk] = [await device("pocket", { isPhone: true }), await device("desk")];
  await room.start("ada", "build");
  await promptBox(desk).click();
  await desk.keyboard.type("half a");
  await expect.poll(() => present(desk)).toEqual(["desk: desk", "pocket: phone"]);
  room.write("../gate");
  for (const page of [desk, phone]) await expect(card(page)).toContainText("make one");
  await expect(promptBox(desk)).toBeFocused();
  await inspect(desk, "card", "make one");
  await desk.keyboard.press("Escape");
  await desk.keyboard.press("y");
  await desk.keyboard.press("i");
  await expect(desk.locator(".entry")).toContainText("make one");
  await expect(card(desk)).toBeHidden();
  await visit(desk, room, "jobs");
  await expect(card(desk)).toContainText("make one");

  await inspect(phone, "phone-card", "make one");
  await button(phone, "Allow").tap();
  await expect(askCard(phone)).toContainText("make two");
  await expect(desk.getByText("make one")).toBeHidden();
});

test("a hidden tab is told by a notification", async ({ room, device }) => {
  await room.addAgent("ada", [askToRun("make deploy")]);
  const page = await device("desk");
  await room.segue("devices", "pin", "desk");
  await page.context().grantPermissions(["notifications"]);
  await hide(page);
  await expect.poll(() => room.segue("devices")).toMatch(/desk +notify/);
  // Chromium may lose a notification that is listed while it is being shown, so the list waits for that to end.
  const shown = await page.evaluateHandle(async () => {
    const worker = await navigator.serviceWorker.ready;
    const show = worker.showNotification.bind(worker);
    const done = new Promise(
      (resolve) => (worker.showNotification = (...all) => show(...all).then(() => resolve(null))),
    );
    return { bodies: done.then(async () => (await worker.getNotifications()).map(({ body }) => body)) };
  });
  await room.start("ada", "deploy");
  expect(await shown.evaluate(({ bodies }) => bodies)).toEqual(["make deploy"]);
});
