import { expect } from "@playwright/test";
import { present, test } from "./support/devices";
import { inspect } from "./support/inspect";
import { inTurn, noise, speech, useRealModel } from "./support/sound";
import { say, waitFor } from "./support/steps";
import { cancelled, speakOn, speakSlowly, spoken } from "./support/synthesis";
import { button, confirm } from "./support/test";
import { exchange, microphoneStates, openMicrophone, startVoice, utterances } from "./support/voice";

const TASK = "Please explain how the shopping cart works.";
const REPLY = ["This is how the shopping cart works at the moment.", "Then it takes off the discount."];
const HEARD = { timeout: 90_000 };

test.beforeEach(async ({ room }) => {
  test.slow();
  await useRealModel(room);
  // The page does not listen during a download, and the microphone's file plays only once.
  await room.segue("transcribe", await speech(room, "Hello."));
  await room.addAgent("ada", [say(`${REPLY.join(" ")}\n\n`), waitFor(`${room.dir}/never`)]);
  await room.segue("config", "set", "defaults.agent", "ada");
});

test("hands-free, noise becomes nothing, speech becomes a prompt, and the reply is spoken", async ({
  room,
  device,
}) => {
  const page = await device("ear", { hears: await inTurn(room, await noise(room), await speech(room, TASK)) });
  const heard = utterances(page);
  await startVoice(page, "Hands-free");
  await openMicrophone(page);
  await expect.poll(() => heard.map(({ intent }) => intent), HEARD).toEqual(["ignored", "prompt"]);
  await expect.poll(() => spoken(page)).toEqual(expect.arrayContaining(REPLY));
  await expect(exchange(page).locator(".from-user")).toHaveText([/shopping cart works/i]);
  expect(JSON.parse(await room.segue("threads", "--json"))).toMatchObject([{ title: heard[1]?.heard }]);
  await inspect(page, "hands-free", "Listening");

  expect(await microphoneStates(page)).toEqual(["live"]);
  await button(page, "End").click();
  await expect.poll(() => microphoneStates(page)).toEqual(["ended"]);
});

for (const by of ["key", "finger"]) {
  test(`push to talk by ${by} becomes a prompt`, async ({ room, device }) => {
    const page = await device("ear", { hears: await speech(room, TASK), isPhone: by === "finger" });
    await startVoice(page);
    const talk = button(page, "Hold to talk");
    const { x = 0, y = 0 } = (await talk.boundingBox()) ?? {};
    const devtools = await page.context().newCDPSession(page);
    if (by === "key") await page.keyboard.down("Space");
    else
      await devtools.send("Input.dispatchTouchEvent", { type: "touchStart", touchPoints: [{ x: x + 40, y: y + 40 }] });
    await expect(talk).toHaveAttribute("aria-pressed", "true");
    await openMicrophone(page);
    await expect(talk).toHaveAttribute("data-voice", "true");
    await expect(talk).toHaveAttribute("data-voice", "false");
    if (by === "key") await page.keyboard.up("Space");
    else await devtools.send("Input.dispatchTouchEvent", { type: "touchEnd", touchPoints: [] });
    await expect(exchange(page)).toContainText(/shopping cart/i, HEARD);
    await expect.poll(() => spoken(page)).toEqual(expect.arrayContaining(REPLY));
    await inspect(page, "push", "Ready");
  });
}

test("with a wake phrase, only what begins with it counts", async ({ room, device }) => {
  const hears = await inTurn(room, await speech(room, TASK), await speech(room, "Hello computer, what needs me?"));
  const page = await device("ear", { hears });
  const heard = utterances(page);
  await startVoice(page, "Hands-free");
  await button(page, "Voice settings").click();
  await page.getByLabel("Wake phrase").fill("hello computer");
  await confirm(page, "Close");
  await openMicrophone(page);
  await expect.poll(() => heard.map(({ intent }) => intent), HEARD).toEqual(["ignored", "needs"]);
  expect(JSON.parse(await room.segue("threads", "--json"))).toEqual([]);
});

const INTERRUPTIONS = [
  { name: "the user's words drop what was left to say", words: "What needs me?", intent: "needs" },
  { name: "Segue's own voice is ignored, and the speech goes on", words: REPLY[0] ?? "", intent: "ignored" },
];

for (const { name, words, intent } of INTERRUPTIONS) {
  test(`speaking interrupts the speech: ${name}`, async ({ room, device }) => {
    const page = await device("ear", { hears: await speech(room, words) });
    const heard = utterances(page);
    await startVoice(page, "Hands-free");
    await speakSlowly(page);
    await expect.poll(() => present(page)).toEqual(["ear: desk, speaks"]);
    await room.start("ada", "explain");
    await expect(exchange(page)).toContainText(REPLY.join(""));
    await openMicrophone(page);
    await expect.poll(() => cancelled(page)).toEqual([REPLY[0]]);
    await expect.poll(() => heard, HEARD).toMatchObject([{ intent, over: [REPLY[0]] }]);
    await speakOn(page);
    await expect(page.getByRole("status")).toHaveText("Listening");
    expect(await spoken(page)).toEqual([REPLY[0], ...(intent === "ignored" ? REPLY : (heard[0]?.say ?? []))]);
  });
}
