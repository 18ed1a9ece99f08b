import { expect } from "@playwright/test";
import { say } from "./support/steps";
import { button, enter, items, promptBox, send, test } from "./support/test";

test("a prompt that is sent again after a lost reply starts one turn", async ({ page, room }) => {
  await room.addAgent("ada", [say("Done.")]);
  await enter(page, room, `threads/${await room.start("ada", "first")}`);
  await promptBox(page).fill("deploy");
  await page.route("**/api/commands", async (route) => {
    const response = await route.fetch();
    await route.fulfill(route.request().postData()?.includes("deploy") ? { status: 500 } : { response });
  });
  await button(page, "Send").click();
  await expect(page.getByText("failed with status 500")).toBeVisible();
  await expect(items(page, "ended")).toHaveCount(2);
  await page.unrouteAll({ behavior: "wait" });
  await page.reload();
  await button(page, "Send").click();
  await expect(promptBox(page)).toHaveValue("");
  await send(page, "last");
  await expect(items(page, "prompt")).toHaveText([/first/, /deploy/, /last/]);
});

test("a permission that was chosen once does not undo a later tightening", async ({ page, room }) => {
  await room.addAgent("ada", [say("Done.")]);
  const thread = await room.start("ada", "first");
  await enter(page, room, `threads/${thread}`);
  const allow = page.locator("select", { hasText: "Allow all" });
  await allow.selectOption("all");
  await send(page, "second");
  await expect(items(page, "ended")).toHaveCount(2);
  await room.segue("run", "-t", thread, "--allow", "read", "third");
  await expect(allow).toHaveValue("read");
});

test("a draft keeps its worktree over a reload", async ({ page, room }) => {
  await room.addAgent("ada");
  await enter(page, room);
  await page.getByLabel("Work in a worktree").check();
  await page.reload();
  await expect(page.getByLabel("Work in a worktree")).toBeChecked();
});
