import { expect } from "@playwright/test";
import type { Schemas } from "../src/api/types";
import { present, test } from "./support/devices";
import { inspect } from "./support/inspect";
import { noise } from "./support/sound";
import { askToRun, say } from "./support/steps";
import { spoken } from "./support/synthesis";
import { askCard, button, confirm } from "./support/test";
import { exchange, microphoneStates, openMicrophone, startVoice, typeAloud } from "./support/voice";

test("a denied microphone is explained, and the device still speaks @phone", async ({ room, device }) => {
  await room.addAgent("ada", [say("All is well.")]);
  const page = await device("ear");
  await startVoice(page);
  await expect(page.getByRole("alert")).toContainText("The microphone is blocked. Allow it in this site's settings");
  await expect(button(page, "Hold to talk")).toBeDisabled();
  await expect.poll(() => present(page)).toContainEqual(expect.stringContaining("speaks"));
  await room.start("ada", "check");
  await expect.poll(() => spoken(page)).toEqual(expect.arrayContaining(["The microphone is blocked", "All is well."]));
  await inspect(page, "denied", "All is well.");
  await page.getByRole("link", { name: "Jobs" }).click();
  await expect(page.getByRole("group", { name: "Voice mode" })).toContainText("Not listening");
  await inspect(page, "bar", "Not listening");
  await button(page, "End").click();
  await expect.poll(() => present(page)).not.toContainEqual(expect.stringContaining("speaks"));
});

test("with only a vendor's voice, answers are shown and never spoken", async ({ device }) => {
  const page = await device("ear", { hasLocalVoice: false });
  await startVoice(page);
  await expect(page.getByText("no voice of its own")).toBeVisible();
  await typeAloud(page, "what needs me");
  await expect(exchange(page)).toContainText(/nothing/i);
  await typeAloud(page, "undo");
  await expect(exchange(page).getByRole("alert")).toBeVisible();
  expect(await spoken(page)).toEqual([]);
  expect(await present(page)).toEqual(["ear: desk"]);
});

test("an approval is read back first, and a risky one needs a tap @phone", async ({ room, device }) => {
  await room.addAgent("ada", [askToRun("make test"), askToRun("sudo rm -rf build"), say("Both are done.")]);
  await room.segue("config", "set", "defaults.agent", "ada");
  const page = await device("ear");
  await startVoice(page);
  await typeAloud(page, "build it");
  await expect(askCard(page)).toContainText("make test");
  const before = (await spoken(page)).length;
  await typeAloud(page, "approve");
  await expect.poll(async () => (await spoken(page)).slice(before).join(" ")).toMatch(/make test.*confirm/i);
  await inspect(page, "approval", "make test");
  expect(await room.segue("inbox")).toContain("make test");
  await typeAloud(page, "confirm");
  await expect(askCard(page)).toContainText("sudo rm");

  await button(page, "Dismiss the card").click();
  await typeAloud(page, "approve");
  await expect(askCard(page)).toContainText("sudo rm");
  await typeAloud(page, "confirm");
  expect(await room.segue("inbox")).toContain("sudo rm");
  await button(page, "Allow").click();
  await expect.poll(() => spoken(page)).toContain("Both are done.");
  await page.getByRole("main").getByRole("link", { name: "build" }).click();
  await expect(page.getByRole("heading", { level: 1 })).toHaveText("build it");
});

test("an utterance that is never answered does not outlast voice mode", async ({ device }) => {
  const page = await device("ear");
  await page.route("**/api/commands", (route) => {
    const sent = route.request().postDataJSON() as Schemas["RequestInput"];
    if (sent.type !== "say" || sent.text !== "status") return route.fallback();
  });
  await startVoice(page);
  await button(page, "Type it").click();
  await page.getByLabel("What you would say").fill("status");
  await confirm(page, "Send");
  await expect(page.getByRole("status")).toHaveText("Working on it");
  await button(page, "End").click();
  await startVoice(page);
  await typeAloud(page, "what needs me");
});

test("a download shows its progress, and one that is cut off is explained @phone", async ({ room, device }) => {
  const page = await device("ear", { hears: await noise(room) });
  // The daemon's answers are staged here. Its own tests cut off a real download.
  let cutOff = () => {};
  const isCutOff = new Promise<void>((resolve) => (cutOff = resolve));
  await page.route("**/api/hearing?*", (route) =>
    route.fulfill({ json: { state: "downloading", done: 60e6, total: 151e6 } }),
  );
  await page.route("**/api/commands", async (route) => {
    if ((route.request().postDataJSON() as Schemas["RequestInput"]).type !== "listen") return route.continue();
    await isCutOff;
    await route.fulfill({ status: 500, json: { error: { message: "the download was cut off", hint: "Try again." } } });
  });
  await startVoice(page);
  await openMicrophone(page);
  await inspect(page, "download", "60 of 151 MB");
  cutOff();
  await expect(page.getByRole("alert")).toContainText("The download was cut off");
  await expect.poll(() => spoken(page)).toEqual(["The download was cut off"]);
  expect(await microphoneStates(page)).toEqual(["ended"]);
  await button(page, "Try again").click();
  await expect.poll(() => microphoneStates(page)).toEqual(["ended", "ended"]);
});

test("an address that is not secure is explained", async ({ page, room }) => {
  await room.listen();
  await page.route("http://segue.test/**", async (route) => {
    const response = await fetch(room.origin + new URL(route.request().url()).pathname);
    await route.fulfill({ body: await response.text(), contentType: response.headers.get("content-type") ?? "" });
  });
  await page.goto("http://segue.test/#/voice");
  await expect(page.getByRole("alert")).toContainText("This address is not secure");
});
