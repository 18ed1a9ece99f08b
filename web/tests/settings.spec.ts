import { expect } from "@playwright/test";
import { button, confirm, enter, items, send, test, visit } from "./support/test";

test("a first visit leads from no agent to a first turn, and the agent is diagnosed and edited", async ({
  page,
  room,
}) => {
  await enter(page, room);
  await button(page, "Add an agent of your own").click();
  await page.getByLabel("Name").fill("ada");
  await page.getByLabel("Program or URL").fill(room.binary);
  await page.getByLabel("Arguments").fill("scripted-agent\n{}");
  await confirm(page, "Add");
  await send(page, "hello");
  await expect(items(page, "message")).toContainText("hello");

  await visit(page, room, "agents/ada");
  await button(page, "Diagnose").click();
  await expect(page.getByRole("main").getByRole("img", { name: "Done" }).first()).toBeVisible();
  await button(page, "Edit").click();
  await page.getByLabel("Program or URL").fill("/bin/false");
  await confirm(page, "Save");
  await expect(page.getByRole("dialog")).toBeHidden();
  await button(page, "Diagnose").click();
  await expect(page.getByRole("main").getByRole("img", { name: "Failed" })).toBeVisible();
});

test("memories, rules and MCP servers are added and removed", async ({ page, room }) => {
  await room.addAgent("ada");
  await enter(page, room);
  const cases = [
    {
      tab: "memory",
      fields: { Text: "Prices are in cents" },
      shown: "Prices are in cents",
      list: ["memory", "list"],
      remove: "Forget",
    },
    { tab: "rules", fields: { Pattern: "cargo test" }, shown: "cargo test", list: ["policy"], remove: "Remove" },
    {
      tab: "servers",
      fields: { Name: "files", "Program or URL": "/bin/cat", Variables: "A=b" },
      shown: "files",
      list: ["mcp", "list"],
      remove: "Remove",
    },
  ];
  for (const { tab, fields, shown, list, remove } of cases) {
    await visit(page, room, `settings/${tab}`);
    await button(page, "Add").click();
    for (const [name, text] of Object.entries(fields)) await page.getByRole("textbox", { name }).fill(String(text));
    await confirm(page, "Add");
    const row = page.getByRole("listitem").filter({ hasText: shown });
    await expect(row).toBeVisible();
    expect(await room.segue(...list)).toContain(shown);
    await row.getByRole("button", { name: remove }).click();
    await confirm(page, remove);
    await expect(row).toBeHidden();
  }
});
