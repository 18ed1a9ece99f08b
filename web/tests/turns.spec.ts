import { readFileSync } from "node:fs";
import { expect } from "@playwright/test";
import { askToRun, say, tool, update, waitFor } from "./support/steps";
import { askCard, button, confirm, enter, items, promptBox, send, test } from "./support/test";

test("a turn waits on an ask, and goes on once it is allowed @phone", async ({ page, room }) => {
  await room.addAgent("ada", [say("Cleaning."), askToRun("rm -r build"), "report"]);
  await enter(page, room);
  await send(page, "clean up");
  await expect(askCard(page)).toContainText("rm -r build");
  await button(page, "Allow").click();
  await expect(items(page, "message").last()).toContainText('"optionId":"yes"');
  await expect(items(page, "ended")).toContainText("Done");
  await expect(askCard(page)).toBeHidden();
  await expect.poll(() => room.segue("inbox", "--json")).toBe("[]");
});

test("another agent takes over, and its brief is shown @phone", async ({ page, room }) => {
  await room.addAgent("ada", [say("The port is 8080.")]);
  await room.addAgent("bob", [say("Bob here.")]);
  await enter(page, room, `threads/${await room.start("ada", "find the port")}`);
  await expect(items(page, "ended")).toHaveCount(1);
  await page.getByLabel("Agent", { exact: true }).selectOption("bob");
  await send(page, "go on");
  await expect(items(page, "message").last()).toHaveText("Bob here.");
  await expect(items(page, "switched")).toContainText("from ada to bob");
  await page.getByText("Brief sent to bob").click();
  await expect(items(page, "brief")).toContainText("The port is 8080.");
});

test("a draft and its attachment survive a reload, and reach the agent @phone", async ({ page, room }) => {
  const journal = `${room.dir}/journal`;
  await room.addAgent("ada", [say("Seen.")], { journal, capabilities: { promptCapabilities: { image: true } } });
  await enter(page, room);
  await page.locator("input[type=file]").setInputFiles("public/icon-192.png");
  await promptBox(page).fill("what is this?");
  await expect(page.getByRole("list", { name: "Attachments" }).locator("img")).toBeVisible();
  await page.reload();
  await expect(promptBox(page)).toHaveValue("what is this?");
  await expect(page.getByRole("list", { name: "Attachments" })).toContainText("icon-192.png");
  await button(page, "Send").click();
  await expect(items(page, "prompt").getByRole("img")).toHaveJSProperty("naturalWidth", 192);
  await expect(items(page, "message")).toHaveText("Seen.");
  expect(room.read(journal)).toContain(readFileSync("public/icon-192.png", "base64"));
});

test("a model and a mode are chosen, and the model is offered first the next time", async ({ page, room }) => {
  const options = ["small", "large"].map((value) => ({ value, name: value }));
  const model = { id: "model", name: "Model", category: "model", type: "select", currentValue: "small", options };
  const on = { "session/set_config_option": [{ reply: { configOptions: [{ ...model, currentValue: "large" }] } }] };
  await room.addAgent("ada", undefined, { on, modes: ["ask", "plan"], opened: { configOptions: [model] } });
  await room.segue("agents", "probe");
  await enter(page, room);
  await page.getByLabel("Model").selectOption("large");
  await page.getByLabel("Mode", { exact: true }).selectOption("plan");
  await send(page, "think");
  await expect(items(page, "started")).toContainText("large · plan");
  await expect(items(page, "ended")).toContainText("Done");
  await page.getByRole("link", { name: "New thread" }).click();
  await expect(page.getByLabel("Model").locator("option")).toHaveText(["large", "small"]);
});

test("queued prompts are edited, moved and removed, and a turn is stopped", async ({ page, room }) => {
  await room.addAgent("ada");
  await enter(page, room, `threads/${await room.start("ada", JSON.stringify([say("Busy."), "hang"]))}`);
  for (const text of ["one", "two", "three"]) await send(page, text, "Queue");
  const queue = page.getByRole("list", { name: "Queue" }).getByRole("listitem");
  await queue.filter({ hasText: "three" }).getByLabel("Remove").click();
  await queue.filter({ hasText: "two" }).getByLabel("Move up").click();
  await expect(queue).toHaveText([/two/, /one/]);
  await queue.last().getByLabel("Edit").click();
  await page.getByRole("textbox", { name: "Text" }).fill("uno");
  await confirm(page, "Save");
  await expect(queue).toHaveText([/two/, /uno/]);
  await button(page, "Stop").click();
  await expect(items(page, "ended")).toHaveText([/had not started/, /Cancelled/, /Done/, /Done/]);
  await expect(items(page, "prompt")).toHaveText([/Busy/, "three", "two", "uno"]);
});

test("a running turn is steered, and slash commands and earlier prompts are offered", async ({ page, room }) => {
  await room.addAgent("ada");
  const commands = update("available_commands_update", { availableCommands: [{ name: "review", description: "" }] });
  await enter(page, room, `threads/${await room.start("ada", JSON.stringify([commands, say("Busy."), "hang"]))}`);
  await expect(items(page, "message")).toHaveText("Busy.");
  await promptBox(page).fill("/re");
  await expect(button(page, "/review")).toBeVisible();
  await page.keyboard.press("Tab");
  await expect(promptBox(page)).toHaveValue("/review ");
  await send(page, "use axum", "Steer");
  await expect(items(page, "prompt").last()).toHaveText("Steereduse axum");
  await expect(items(page, "ended").last()).toContainText("Done");
  await send(page, "and test it");
  await expect(items(page, "prompt").last()).toHaveText("and test it");
  await promptBox(page).press("ArrowUp");
  await expect(promptBox(page)).toHaveValue("and test it");
});

test("a comment on a changed line goes to the agent, and a turn is undone and forked @phone", async ({
  page,
  room,
}) => {
  await room.addAgent("ada");
  const write = {
    call: { method: "fs/write_text_file", params: { path: `${room.project}/port.txt`, content: "8080\n" } },
  };
  const thread = await room.start("ada", JSON.stringify([write, say("Written.")]), "--allow", "edit");
  await enter(page, room, `threads/${thread}`);
  await page.getByRole("link", { name: "1 file changed" }).click();
  await button(page, "Comment on added line 1").click();
  await page.getByRole("textbox", { name: "Comment" }).fill("use 9090");
  await button(page, "Send to the agent").click();
  await page.getByLabel("Close the changes").click();
  await expect(items(page, "message").last()).toContainText(/port\.txt, line 1:\s+8080\s+use 9090/);
  await expect(items(page, "ended")).toHaveCount(2);
  await button(page, "Undo turn 1").click();
  await expect(items(page, "ended").first()).toContainText("Undone");
  expect(await room.run("git", "status", "--short")).toBe("");
  await button(page, "Fork from turn 2").click();
  await expect(page).not.toHaveURL(new RegExp(thread));
  await expect(items(page, "prompt").last()).toContainText("use 9090");
});

test("a long thread mounts only its end, pages back to its start, and leaves a reader in place", async ({
  page,
  room,
}) => {
  const gate = `${room.dir}/gate`;
  await room.addAgent("ada", [
    say("First."),
    { repeat: [600, [say("More."), { think: "Hm." }]] },
    tool("Last", "read"),
    waitFor(gate),
    say("Later."),
  ]);
  await enter(page, room, `threads/${await room.start("ada", "go")}`);
  await expect(items(page, "tool")).toBeInViewport();
  await page.reload();
  await expect(items(page, "tool")).toBeInViewport();
  expect(await page.locator(".item").count()).toBeLessThan(100);
  await expect
    .poll(
      async () => {
        await page.getByRole("region", { name: "Transcript" }).evaluate((element) => element.scrollTo(0, 0));
        return items(page, "prompt").count();
      },
      { intervals: [50], timeout: 60_000 },
    )
    .toBe(1);
  await expect(items(page, "thought")).toHaveCount(600);
  room.write(gate);
  await expect(items(page, "ended")).toBeAttached();
  await expect(items(page, "ended")).not.toBeInViewport();
  await button(page, "Go to the latest").click();
  await expect(items(page, "ended")).toBeInViewport();
});
