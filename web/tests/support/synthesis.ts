import type { Page } from "@playwright/test";

export interface Synthesis {
  /** Every sentence that was begun, and every one that was cut off. */
  begun: string[];
  cancelled: string[];
  voices: string[];
  /** While it is set, a sentence lasts until `finish`. */
  isSlow: boolean;
  finish: () => void;
}

declare global {
  interface Window {
    synthesis: Synthesis;
  }
}

/** Headless Chromium has no voices, so a recorder stands in for its speech synthesis, and fires the same events. */
export function recordSynthesis(hasLocalVoice: boolean) {
  const voices = [
    { voiceURI: "vendor", name: "Vendor", lang: "en-US", localService: false, default: true },
    ...(hasLocalVoice ? [{ voiceURI: "local", name: "Local", lang: "en-US", localService: true, default: false }] : []),
  ];
  class Utterance {
    voice?: { name: string };
    onstart?: () => void;
    onend?: () => void;
    onerror?: (event: { error: string }) => void;
    constructor(readonly text: string) {}
  }
  let playing: Utterance | undefined;
  function stop() {
    const stopped = playing;
    playing = undefined;
    return stopped;
  }
  const record: Synthesis = { begun: [], cancelled: [], voices: [], isSlow: false, finish: () => stop()?.onend?.() };
  function speak(utterance: Utterance) {
    if (!utterance.text) return;
    playing = utterance;
    record.begun.push(utterance.text);
    record.voices.push(utterance.voice?.name ?? "Vendor");
    setTimeout(() => {
      utterance.onstart?.();
      if (!record.isSlow && playing === utterance) record.finish();
    });
  }
  function cancel() {
    const stopped = stop();
    if (stopped) record.cancelled.push(stopped.text);
    setTimeout(() => stopped?.onerror?.({ error: "interrupted" }));
  }
  Object.assign(speechSynthesis, { speak, cancel, getVoices: () => voices });
  Object.assign(window, { SpeechSynthesisUtterance: Utterance, synthesis: record });
}

export const spoken = (page: Page) => page.evaluate(() => window.synthesis.begun);
export const cancelled = (page: Page) => page.evaluate(() => window.synthesis.cancelled);
export const speakSlowly = (page: Page) => page.evaluate(() => void (window.synthesis.isSlow = true));
export const speakOn = (page: Page) =>
  page.evaluate(() => {
    window.synthesis.isSlow = false;
    window.synthesis.finish();
  });
