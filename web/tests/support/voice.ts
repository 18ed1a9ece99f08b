import { expect, type Page, type Response } from "@playwright/test";
import type { Fields, Schemas } from "../../src/api/types";
import { button, confirm } from "./test";

declare global {
  interface Window {
    microphone: { open: () => void; tracks: MediaStreamTrack[] };
  }
}

/** Chromium plays its file from when the microphone opens, so that waits for the test, as for a slow permission. */
export function gateMicrophone() {
  const ask = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
  const allowed = new Promise<void>((open) => (window.microphone = { open, tracks: [] }));
  navigator.mediaDevices.getUserMedia = async (wanted) => {
    await allowed;
    const stream = await ask(wanted);
    window.microphone.tracks.push(...stream.getTracks());
    return stream;
  };
}

export const openMicrophone = (page: Page) => page.evaluate(() => window.microphone.open());
export const microphoneStates = (page: Page) =>
  page.evaluate(() => window.microphone.tracks.map((track) => track.readyState));
export const exchange = (page: Page) => page.getByRole("log", { name: "Heard and answered" });
export const card = (page: Page) => page.getByRole("complementary", { name: "Sent to this device" });

export async function startVoice(page: Page, manner?: "Hands-free") {
  await page.getByRole("link", { name: "Voice", exact: true }).click();
  if (manner) await button(page, manner).click();
  await button(page, "Start voice mode").click();
}

export async function typeAloud(page: Page, words: string) {
  await button(page, "Type it").click();
  await page.getByLabel("What you would say").fill(words);
  await confirm(page, "Send");
  await expect(exchange(page).locator(".from-user").last()).toHaveText(words);
}

/** Grows by each utterance that the daemon has answered. */
export function utterances(page: Page) {
  const all: (Pick<Fields<"say">, "wake" | "over"> & Schemas["Response"])[] = [];
  async function note(response: Response) {
    const sent = response.request().postDataJSON() as Schemas["RequestInput"] | null;
    if (sent?.type === "say")
      all.push({ wake: sent.wake, over: sent.over, ...((await response.json()) as Schemas["Response"]) });
  }
  page.on("response", note);
  return all;
}
