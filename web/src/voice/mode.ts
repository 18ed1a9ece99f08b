import { computed, effect, signal } from "@preact/signals";
import { keepAwake } from "../state/awake";
import { isVoiceOn, speaker } from "../state/seat";
import { canControl } from "../state/session";
import { stored } from "../state/stored";
import { beginUtterance, endConversation, narrate, pending, sayBriefly, speech, wakePhrase } from "./conversation";
import { openMicrophone } from "./microphone";
import { hearing, loadModel } from "./model";
import { Recorder } from "./recorder";
import { voice } from "./voices";

export const manner = stored<"push" | "free">("listening", "push");
/** What keeps it from hearing. It can still speak. */
export const problem = signal<unknown>();
const isMicrophoneOpen = signal(false);

/** What is said during a download would be acted on minutes later. */
export const canHear = computed(() => canControl.value && !problem.value && hearing.value.state !== "downloading");

export const recorder = new Recorder({
  isHandsFree: () => manner.peek() === "free" && canHear.peek(),
  begin: beginUtterance,
});

export const status = computed(() => {
  if (recorder.recording.value) return "Hearing you";
  if (pending.value) return "Working on it";
  if (speech.playing.value) return "Speaking";
  if (!canControl.value) return "Speaking only";
  if (problem.value) return "Not listening";
  if (!isMicrophoneOpen.value) return "Opening the microphone";
  if (hearing.value.state === "downloading") return "Downloading the speech model";
  if (hearing.value.state === "off") return "Loading the speech model";
  if (manner.value === "push") return "Ready";
  return wakePhrase.value.trim() ? `Listening for “${wakePhrase.value.trim()}”` : "Listening";
});

let ears: AbortController | undefined;
let stops: (() => void)[] = [];

function stopHearing() {
  ears?.abort();
  recorder.reset();
  isMicrophoneOpen.value = false;
  hearing.value = { state: "off" };
}

/** The microphone comes first, so that a device without one downloads nothing. */
export async function startHearing() {
  stopHearing();
  problem.value = undefined;
  const { signal } = (ears = new AbortController());
  function lost(error: unknown) {
    if (signal.aborted) return;
    stopHearing();
    problem.value = error;
    if (error instanceof Error) sayBriefly(error.message);
  }
  try {
    await openMicrophone({ heard: (frame) => recorder.push(frame), lost }, signal);
    if (signal.aborted) return;
    isMicrophoneOpen.value = true;
    await loadModel(signal);
  } catch (error) {
    lost(error);
  }
}

export function startVoice() {
  if (isVoiceOn.peek()) return;
  isVoiceOn.value = true;
  speech.unlock();
  stops = [keepAwake(), effect(() => void (speaker.value = voice.value && narrate))];
  if (canControl.peek()) void startHearing();
}

export function endVoice() {
  for (const stop of stops.splice(0)) stop();
  endConversation();
  stopHearing();
  speaker.value = problem.value = undefined;
  isVoiceOn.value = false;
}
