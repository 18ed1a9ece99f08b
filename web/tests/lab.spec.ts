import { expect } from "@playwright/test";
import { askCard, button, enter, items, send, test } from "./support/test";

test("a real agent asks to write a file, and writes it once that is allowed", async ({ page, room }) => {
  expect(process.env.ACP_LAB_URL, "Run this inside lab/enter").toBeDefined();
  Object.assign(room.env, process.env);
  await enter(page, room);
  await page.getByLabel("Agent", { exact: true }).selectOption("claude");
  await send(page, `%%write ${room.project}/hello.txt hello%% %%say Done.%%`);
  await expect(askCard(page)).toContainText("hello.txt", { timeout: 60_000 });
  await button(page, "Allow").click();
  await expect(items(page, "message").last()).toHaveText("Done.");
  await page.getByRole("link", { name: "1 file changed" }).click();
  await expect(page.getByRole("region", { name: "Changes" }).locator(".line.added")).toContainText("hello");
  expect(room.read("hello.txt")).toContain("hello");
});
