import { expect, type Page } from "@playwright/test";
import { say, tool, waitFor } from "./support/steps";
import { enter, items, send, test, visit } from "./support/test";

test("two browsers and a terminal agree after a dropped connection and a killed daemon", async ({
  page,
  room,
  browser,
}) => {
  const [dropped, killed] = [`${room.dir}/dropped`, `${room.dir}/killed`];
  const words = (prefix: string) => Array.from({ length: 40 }, (_, at) => `${prefix}${at} `);
  await room.addAgent("ada", [
    ...words("a").map(say),
    waitFor(dropped),
    ...words("b").map(say),
    tool("Look", "read"),
    ...words("c").map(say),
    waitFor(killed),
    ...words("d").map(say),
  ]);
  const thread = await room.start("ada", "count");
  await enter(page, room, `threads/${thread}`);
  await expect(items(page, "message")).toContainText("a39");

  await room.killListener();
  await expect(page.getByText("Reconnecting")).toBeVisible();
  const other = await browser.newPage();
  await page.context().setOffline(true);
  await other.goto(await room.listen());
  await visit(other, room, `threads/${thread}`);
  await expect(items(other, "message")).toContainText("a39");
  room.write(dropped);
  await expect(items(other, "message").last()).toContainText("c39");
  await expect(items(page, "message")).toHaveCount(1);
  await page.context().setOffline(false);
  await expect(items(page, "message").last()).toContainText("c39");

  await room.killDaemon();
  room.write(killed);
  const expected = ["a", "b", "c", "d"].flatMap(words).map((word) => word.trim());
  const wordsIn = (text: string) => text.match(/[a-d]\d+/g);
  const transcript = (tab: Page) => tab.locator(".item").allTextContents();
  for (const tab of [page, other]) {
    await expect(items(tab, "ended")).toContainText("Done");
    expect(wordsIn((await items(tab, "message").allTextContents()).join(" "))).toEqual(expected);
  }
  expect(await transcript(other)).toEqual(await transcript(page));
  expect(wordsIn(await room.segue("show", thread, "--format", "quiet"))).toEqual(expected);
  await expect(page.getByText("Reconnecting")).toBeHidden();
  await other.close();
});

test("a prompt whose reply is lost is sent again, and runs once", async ({ page, room }) => {
  await room.addAgent("ada");
  await enter(page, room);
  const ids: string[] = [];
  await page.route("**/api/commands", async (route) => {
    const { id, type } = route.request().postDataJSON() as { id: string; type: string };
    if (type !== "prompt" || ids.push(id) > 1) return route.continue();
    await route.fetch();
    await route.abort();
  });
  await send(page, "once");
  await expect(items(page, "ended")).toHaveCount(1);
  expect(ids).toEqual([ids[0], ids[0]]);
  expect(JSON.parse(await room.segue("threads", "--json"))).toMatchObject([{ turns: 1 }]);
});

test("the app opens while nothing listens, says so, and recovers by itself", async ({ page, room }) => {
  await enter(page, room, "inbox");
  await page.evaluate(() => navigator.serviceWorker.ready);
  await room.killListener();
  await page.reload();
  await expect(page.getByRole("alert")).toContainText("Segue cannot be reached");
  await room.listen();
  await expect(page.getByText("Nothing needs you")).toBeVisible();
});
