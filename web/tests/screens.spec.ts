import { expect } from "@playwright/test";
import { inspect } from "./support/inspect";
import { stage } from "./support/scene";
import { button, confirm, test, visit } from "./support/test";

test("every screen is accessible, and fits, in both themes @phone", async ({ page, room }) => {
  test.slow();
  const link = await room.listen();
  await page.goto(room.origin);
  await inspect(page, "pairing", "Pair this device");
  await page.goto(link);
  await expect(page.getByText("No threads yet")).toBeVisible();
  await visit(page, room, "new");
  await inspect(page, "welcome", "Welcome to Segue");
  await visit(page, room, "screen");
  await inspect(page, "screen", "shows here");
  await visit(page, room, "new");
  // A phone would be sent each image and diff as a card.
  for (const kind of ["image", "diff"]) await room.segue("config", "set", `routes.${kind}`, "[]");

  // Asks are held, so that no card comes over a page.
  await room.segue("config", "set", "focus.project", room.dir);
  const made = await stage(room);
  await page.reload();
  const screens = [
    ["home", "", "Upgrade the payment SDK"],
    ["new", "new", "What shall we work on?"],
    ["inbox", "inbox", "Publish version 2.4?"],
    ["thread", `threads/${made.thread}`, "no rule allows it"],
    ["changes", `threads/${made.thread}/changes`, "toCents(item.price)"],
    ["report", `threads/${made.report}`, "Explain the rise"],
    ["failed", `threads/${made.failed}`, "rate limit exceeded"],
    ["missing", "threads/none", "Not found"],
    ["adopt", "adopt", "No sessions to adopt"],
    ["jobs", "jobs", "careful won"],
    ["new-race", "start/race", "won 1 of 1"],
    ["race", `jobs/${made.race}`, "Math.round"],
    ["flow", `jobs/${made.flow}`, "Publish version 2.4?"],
    ["batch", `jobs/${made.batch}`, "2 of 2 done"],
    ["agents", "agents", "Not installed"],
    ["agent", "agents/builder", "What it can do"],
    ["usage", "settings/usage", "By agent"],
    ["memory", "settings/memory", "whole cents"],
    ["rules", "settings/rules", "No rules yet"],
    ["servers", "settings/servers", "No servers yet"],
    ["voice", "voice", "Catch me up"],
    ["focus", "settings/focus", "Quiet hours"],
    ["devices", "settings/devices", "Revoke"],
  ] as const;
  for (const [name, place, text] of screens) {
    await visit(page, room, place);
    await inspect(page, name, text);
  }

  await button(page, "Pair a device").click();
  await confirm(page, "Show the code");
  await inspect(page, "invitation", "It works once");
  await confirm(page, "Close");
  await page.keyboard.press("Control+k");
  await inspect(page, "palette", "Go to the inbox");
  await confirm(page, "Close");
  await room.killListener();
  await inspect(page, "offline", "Reconnecting");
});
