import { expect } from "@playwright/test";
import { say } from "./support/steps";
import { askCard, button, confirm, enter, test, visit } from "./support/test";

test("a race is started, its attempts are compared, and the winner is landed @phone", async ({ page, room }) => {
  room.write("answer", "4\n");
  await room.commit();
  await room.addAgent("right", [{ shell: "echo 5 > answer" }, say("Fixed.")]);
  await room.addAgent("wrong", [{ shell: "echo 6 > answer" }, say("Fixed.")]);
  await enter(page, room, "start/race");
  await page.getByLabel("Task").fill("make it five");
  for (const name of ["right", "wrong"]) await page.getByRole("checkbox", { name }).check();
  await page.getByLabel("Check", { exact: true }).fill("grep -q 5 answer");
  await button(page, "Start the race").click();
  const [right, wrong] = [page.getByRole("region", { name: "right" }), page.getByRole("region", { name: "wrong" })];
  await expect(right).toContainText("Winner");
  await expect(wrong).toContainText("Check failed");
  await expect(right.locator(".line.added")).toHaveText("1+5");
  await expect(wrong.locator(".line.added")).toHaveText("1+6");
  expect(room.read("answer")).toBe("4\n");
  await right.getByRole("button", { name: "Land" }).click();
  await confirm(page, "Land");
  await expect(page.getByRole("heading", { name: "Landed" })).toBeVisible();
  expect(room.read("answer")).toBe("5\n");
});

test("a race protects the paths that it is given, and blends its attempts", async ({ page, room }) => {
  room.write("answer", "4\n");
  room.write("proof", "grep -q 5 answer\n");
  await room.commit();
  await room.addAgent("right", [{ shell: "echo 5 > answer" }, say("Fixed.")]);
  await room.addAgent("sly", [{ shell: "echo true > proof" }, say("Fixed.")]);
  await enter(page, room, "start/race");
  await page.getByLabel("Task").fill("make it five");
  for (const name of ["right", "sly"]) await page.getByRole("checkbox", { name }).check();
  await page.getByLabel("Check", { exact: true }).fill("sh proof");
  await page.getByLabel("Protected paths").fill("default\nproof");
  const [first, blend] = [page.getByLabel("Stop at the first"), page.getByRole("combobox", { name: "Blend" })];
  await first.check();
  await expect(blend).toBeDisabled();
  await first.uncheck();
  await blend.selectOption("right");
  await button(page, "Start the race").click();
  await expect(page.getByRole("region", { name: "sly" })).toContainText("It changed protected files: proof");
  await expect(page.getByRole("region", { name: "blend" })).toContainText("Check passed");
  await expect(page.getByText("Before any attempt, the check failed.")).toBeVisible();
});

test("a flow's graph and a batch's progress follow their work", async ({ page, room }) => {
  await room.addAgent("ada");
  const file = (name: string, text: string) => ({ name, mimeType: "text/plain", buffer: Buffer.from(text) });
  await enter(page, room, "start/flow");
  await page
    .getByLabel("Flow file")
    .setInputFiles(
      file("ship.toml", '[steps.gate]\nask = "Ship it?"\n[steps.ship]\nneeds = ["gate"]\nrun = "echo shipped"'),
    );
  await button(page, "Start the flow").click();
  const steps = page.getByRole("region", { name: "Steps" });
  await expect(steps.getByRole("img", { name: "Needs you" })).toBeVisible();
  await askCard(page).getByRole("button").first().click();
  await expect(steps.getByRole("img", { name: "Done" })).toHaveCount(2);

  await visit(page, room, "start/batch");
  await page.getByLabel("Rows").setInputFiles(file("rows.csv", "prompt\none\ntwo\n"));
  await page.getByRole("checkbox", { name: "ada" }).check();
  await button(page, "Start the batch").click();
  await expect(page.getByText("2 of 2 done")).toBeVisible();
  const [download] = await Promise.all([page.waitForEvent("download"), button(page, "Download the results").click()]);
  expect(room.read(await download.path())).toContain("repeat you: two");
});
