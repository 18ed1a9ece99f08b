import { expect } from "@playwright/test";
import { askToRun, say } from "./support/steps";
import { askCard, button, confirm, enter, items, promptBox, test } from "./support/test";

test("the inbox is worked through, and a thread is found, by keyboard alone", async ({ page, room }) => {
  await room.addAgent("ada", [askToRun("make one"), "report"]);
  await room.addAgent("bob", [askToRun("make two"), "report", say(" A zeppelin.")]);
  await enter(page, room, "jobs");
  await expect(page.getByRole("heading", { level: 1 })).toHaveText("Jobs");
  await page.keyboard.press("i");
  const entries = page.locator(".entry");
  const first = await room.start("ada", "first");
  await expect(entries).toHaveCount(1);
  await room.start("bob", "second");
  await expect(entries).toHaveCount(2);
  await expect(page.locator(".entry.open")).toContainText("make one");
  await expect(button(page, "Allow")).toBeEnabled();
  await page.keyboard.press("y");
  await expect(entries.filter({ hasText: "make one" })).toHaveCount(0);
  await page.keyboard.press("w");
  await expect(askCard(page)).toContainText("make two");
  await expect(button(page, "Deny")).toBeEnabled();
  await page.keyboard.press("d");
  await expect(items(page, "message")).toContainText('"optionId":"no"');
  await expect(items(page, "ended")).toBeVisible();
  await expect.poll(() => room.segue("inbox")).not.toContain("second");
  await page.keyboard.press("i");
  await expect(entries).toHaveText([/first/]);
  await page.keyboard.press("e");
  await expect(page.getByText("Nothing needs you")).toBeVisible();
  expect(await room.segue("show", first)).toContain('"optionId":"yes"');

  await page.keyboard.press("Control+k");
  await page.keyboard.type("zeppelin");
  await expect(page.getByRole("option").locator("mark")).toHaveText("zeppelin");
  await page.keyboard.press("Enter");
  await expect(page.getByRole("heading", { level: 1 })).toHaveText("second");
});

test("an agent's form is filled in", async ({ page, room }) => {
  const properties = {
    colour: { type: "string", title: "Colour", enum: ["red", "blue"] },
    count: { type: "integer", title: "Count" },
  };
  const params = { mode: "form", message: "Which paint?", requestedSchema: { type: "object", properties } };
  await room.addAgent("ada", [{ call: { method: "elicitation/create", params } }, "report"]);
  await enter(page, room, `threads/${await room.start("ada", "paint")}`);
  await page.getByLabel("Colour").selectOption("blue");
  await page.getByLabel("Count").fill("3");
  await button(page, "Answer").click();
  await expect(items(page, "message")).toContainText('{"colour":"blue","count":3}');
});

test("always saves a rule that answers the next ask, and a denial can carry a message", async ({ page, room }) => {
  await room.addAgent("ada");
  const script = [askToRun("make"), askToRun("make"), askToRun("make clean")];
  await enter(page, room, `threads/${await room.start("ada", JSON.stringify(script))}`);
  await button(page, "Always…").click();
  await confirm(page, "Save and allow");
  await expect(askCard(page)).toContainText("make clean");
  await button(page, "Reply…").click();
  await page.getByLabel("What should it do instead?").fill("keep the cache");
  await confirm(page, "Deny");
  await expect(items(page, "message").last()).toContainText("keep the cache");
});

test("typing on after a first prompt answers nothing, and a new card waits to be read", async ({ page, room }) => {
  await room.addAgent("ada", [askToRun("make one"), askToRun("make two")]);
  await page.clock.install();
  await enter(page, room);
  await promptBox(page).fill("build");
  await page.keyboard.press("Enter");
  await expect(askCard(page)).toContainText("make one");
  await page.keyboard.type("you");
  await expect(promptBox(page)).toHaveValue("you");
  await expect(button(page, "Allow")).toBeEnabled();
  await page.clock.pauseAt((await page.evaluate(() => Date.now())) + 5000);
  await button(page, "Allow").click();
  await expect
    .poll(
      async () => {
        await page.clock.runFor(20);
        return askCard(page).allTextContents();
      },
      { intervals: [20] },
    )
    .toEqual([expect.stringContaining("make two")]);
  await expect(button(page, "Allow")).toBeDisabled();
  await page.clock.resume();
  await expect(button(page, "Allow")).toBeEnabled();
});

test("an ask cannot hide a part of its command", async ({ page, room }) => {
  await room.addAgent("ada", [askToRun(`make \u202eabc${"\n".repeat(60)}touch hidden`)]);
  await enter(page, room, `threads/${await room.start("ada", "build")}`);
  await expect(askCard(page)).toContainText("make \\u{202e}abc");
  await expect(askCard(page)).toContainText("There is more.");
});
