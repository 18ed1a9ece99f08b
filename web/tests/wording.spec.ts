import { expect } from "@playwright/test";
import { button, enter, send, test, visit } from "./support/test";

// These come from the real daemon, so a change of its words that the app no longer knows fails here.
test("advice names the app's controls, or says that it is for a terminal", async ({ page, room }) => {
  const failures = [
    ["tired", -32603, "429: rate limit exceeded", "Wait for the limit to reset, or choose another agent."],
    ["broken", -32603, "it broke", "The thread is kept. Try again with another prompt."],
    ["unknown", -32000, "Authentication required", "Sign in with: segue agents login unknown (in a terminal)."],
  ] as const;
  for (const [agent, code, message] of failures) await room.addAgent(agent, [{ fail: { code, message } }]);
  await enter(page, room);
  const hint = page.getByRole("main").locator(".hint");
  for (const [agent, , , advice] of failures) {
    await page.getByLabel("Agent", { exact: true }).selectOption(agent);
    await send(page, "go");
    await expect(hint).toHaveText(advice);
    await visit(page, room, "new");
  }

  await visit(page, room, "start/race");
  await page.getByLabel("Task").fill("go");
  await button(page, "Start the race").click();
  await expect(hint).toHaveText("Choose them under “Agents”.");
  await page.getByRole("checkbox", { name: "broken" }).check();
  await page.getByLabel("Protected paths").fill("nothing/");
  await button(page, "Start the race").click();
  await expect(hint).toHaveText("To mean that, write none.");
  await visit(page, room, "threads/none");
  await expect(page.getByRole("alert")).not.toContainText("segue");
});
