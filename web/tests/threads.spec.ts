import { expect } from "@playwright/test";
import { say, update } from "./support/steps";
import { button, confirm, enter, items, promptBox, test } from "./support/test";

test("an agent's own session is adopted, renamed and deleted", async ({ page, room }) => {
  const sessions = [{ sessionId: "old", cwd: room.project, title: "An old idea" }];
  const history = [update("user_message_chunk", { content: { type: "text", text: "Remember?" } }), say("I do.")];
  await room.addAgent("ada", undefined, {
    capabilities: { loadSession: true, sessionCapabilities: { list: {} } },
    on: { "session/list": [{ reply: { sessions } }], "session/load": history },
  });
  await enter(page, room, "adopt");
  await button(page, "Adopt").click();
  await expect(items(page, "message")).toHaveText("I do.");

  await button(page, "Thread actions").click();
  await confirm(page, "Rename the thread");
  await page.getByLabel("Title").fill("A new idea");
  await confirm(page, "Rename");
  await expect(page.getByRole("navigation", { name: "Threads" })).toContainText("A new idea");
  await button(page, "Thread actions").click();
  await confirm(page, "Delete the thread");
  await confirm(page, "Delete");
  await expect(page.getByText("No threads yet")).toBeVisible();
});

test("files are pasted and dropped", async ({ page, room }) => {
  await room.addAgent("ada");
  await enter(page, room);
  const attached = page.getByRole("list", { name: "Attachments" }).getByRole("listitem");
  const holding = (name: string) =>
    page.evaluateHandle((name) => {
      const transfer = new DataTransfer();
      transfer.items.add(new File(["text"], name));
      return transfer;
    }, name);
  await promptBox(page).evaluate(
    (field, clipboardData) => field.dispatchEvent(new ClipboardEvent("paste", { clipboardData })),
    await holding("pasted.txt"),
  );
  await expect(attached).toHaveText(["pasted.txt"]);
  await page.getByRole("main").dispatchEvent("drop", { dataTransfer: await holding("dropped.txt") });
  await expect(attached).toHaveText(["pasted.txt", "dropped.txt"]);
});
