import { expect } from "@playwright/test";
import { askToRun } from "./support/steps";
import { askCard, button, confirm, enter, promptBox, test, visit } from "./support/test";

test("a device is paired by a code to view only, and is then revoked @phone", async ({ page, room, browser }) => {
  await room.addAgent("ada", [askToRun("make")]);
  const thread = await room.start("ada", "build");
  await enter(page, room, "settings/devices");
  await button(page, "Pair a device").click();
  await page.getByLabel("Access").selectOption("view");
  await confirm(page, "Show the code");
  const code = await page.locator(".copyable code").innerText();
  await confirm(page, "Close");

  const other = await browser.newPage();
  await visit(other, room, `threads/${thread}`);
  await other.getByLabel("Pairing code").fill("22222-22222");
  await button(other, "Pair").click();
  await expect(other.getByRole("alert")).toBeVisible();
  await other.getByLabel("Pairing code").fill(code);
  await button(other, "Pair").click();
  await expect(askCard(other)).toContainText("make");
  await expect(askCard(other).getByRole("button")).toHaveCount(0);
  await expect(promptBox(other)).toBeHidden();

  await page.getByRole("listitem").filter({ hasText: "View only" }).getByRole("button", { name: "Revoke" }).click();
  await confirm(page, "Revoke");
  await expect(other.getByRole("heading", { name: "Pair this device" })).toBeVisible();
  await other.close();
});

test("a link's code leaves the address, and a browser that is paired does not pair again", async ({ page, room }) => {
  await enter(page, room);
  await room.killListener();
  const link = await room.listen();
  await page.goto("about:blank");
  await page.goto(link);
  await expect(page.getByRole("navigation", { name: "Places" })).toBeVisible();
  expect(page.url()).toBe(`${room.origin}/#/`);
  expect(JSON.parse(await room.segue("devices", "--json"))).toHaveLength(1);
});
