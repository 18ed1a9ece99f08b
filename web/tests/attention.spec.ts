import { expect, type Page } from "@playwright/test";
import { present, test } from "./support/devices";
import { inspect } from "./support/inspect";
import { askToRun, svg } from "./support/steps";
import { button, confirm, enter, visit } from "./support/test";
import { card } from "./support/voice";

const row = (page: Page, name: string) => page.getByRole("listitem", { name });
const press = (page: Page, rowName: string, name: string) => row(page, rowName).getByRole("button", { name }).click();

test("focus is set, holds an ask, and lets it go as a digest @phone", async ({ page, room }) => {
  await room.addAgent("ada", [askToRun("make")]);
  await enter(page, room, "settings/focus");
  await press(page, "Quiet hours", "Set");
  await page.getByLabel("From").fill("07:00");
  await confirm(page, "Save");
  await expect(page.getByRole("dialog").getByRole("alert")).toContainText("07:00-07:00");
  await page.getByLabel("From").fill("21:30");
  await confirm(page, "Save");
  const zone = await page.evaluate(() => Intl.DateTimeFormat().resolvedOptions().timeZone);
  await expect(row(page, "Quiet hours")).toContainText(`21:30 to 07:00 · ${zone}`);
  await press(page, "Quiet hours", "Clear");
  await expect(row(page, "Quiet hours")).toContainText("None");

  await press(page, "What breaks through", "Change");
  await page.getByLabel("Failures").check();
  await confirm(page, "Save");
  await expect(row(page, "What breaks through")).toContainText("Failures");
  await press(page, "A time of focus", "Start");
  await confirm(page, "Start");
  await expect(row(page, "A time of focus")).toContainText("Until");
  await room.start("ada", "build");
  await expect(page.getByRole("status")).toContainText("1 thing held");
  await expect(card(page)).toBeHidden();

  await press(page, "One project only", "Choose");
  await page.getByRole("dialog").getByLabel("Project").selectOption(room.project);
  await confirm(page, "Save");
  await expect(row(page, "One project only")).toContainText("~/shop");
  await inspect(page, "focus", "1 thing held");
  await press(page, "A time of focus", "End");
  await expect(card(page)).toContainText("1 ask");
  await inspect(page, "digest", "1 ask");
});

test("the nearest device is the last used or the pinned, and a route is changed and explained", async ({
  room,
  device,
}) => {
  await room.addAgent("ada", [svg('<svg xmlns="http://www.w3.org/2000/svg" width="40" height="40"/>')]);
  const [desk, tablet] = [await device("desk"), await device("tablet")];
  for (const page of [desk, tablet]) await visit(page, room, "settings/devices");
  await button(tablet, "Phone").click();
  const seats = desk.getByRole("list", { name: "Present now" }).getByRole("listitem");
  await expect(seats).toHaveText([/tablet Nearest.*Phone/, /desk.*This tab.*Desk/, /this machine/]);
  await desk.keyboard.press("Shift");
  await expect(seats.first()).toContainText("desk Nearest");
  await seats.filter({ hasText: "tablet" }).getByRole("button", { name: "Pin" }).click();
  await expect(seats.first()).toHaveText(/tablet Nearest.*Unpin/);

  await press(desk, "Images", "Change");
  await desk.getByLabel("Devices to try, in turn").fill("screen\ntablet");
  await confirm(desk, "Save");
  await expect(row(desk, "Images")).toContainText("Screen, or else tablet");
  await room.start("ada", "draw");
  await expect(desk.getByRole("list", { name: "Why it went there" })).toContainText(
    /to tablet.*routes.image names tablet/i,
  );
  await desk.getByRole("heading", { name: "Why it went there" }).scrollIntoViewIfNeeded();
  await inspect(desk, "whereabouts", "Why it went there");

  await tablet.close();
  await expect.poll(() => present(desk)).toEqual(["desk: desk"]);
  await expect(seats.last()).toHaveText(/tablet.*Pinned, but not present/);
  await button(desk, "Unpin").click();
  await expect(seats).toHaveCount(2);
});
