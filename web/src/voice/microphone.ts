import { RATE, SAMPLES_A_FRAME } from "./sound";

const REFUSALS: Record<string, string> = {
  NotAllowedError: "The microphone is blocked. Allow it in this site's settings, and try again.",
  NotFoundError: "No microphone was found. Connect one, and try again.",
  NotReadableError: "The microphone cannot be opened. Close any other app that is using it, and try again.",
};

/** Rumble would pass for speech, and what is above half the model's rate would fold into it. */
const FILTERS: BiquadFilterOptions[] = [
  { type: "highpass", frequency: 80 },
  { type: "lowpass", frequency: 7000 },
  { type: "lowpass", frequency: 7000 },
];

interface Listener {
  heard: (frame: Float32Array) => void;
  lost: (error: Error) => void;
}

function explain(error: Error): never {
  throw new Error(REFUSALS[error.name] ?? `The microphone cannot be opened: ${error.message}`);
}

/** Passes on the microphone's sound until `ended`, which releases it even if it is still being opened. */
export async function openMicrophone({ heard, lost }: Listener, ended: AbortSignal) {
  const atEnd = (release: () => unknown) =>
    ended.aborted ? void release() : ended.addEventListener("abort", () => void release());
  // Before anything is awaited, while the user's tap still counts.
  const context = new AudioContext();
  atEnd(() => context.close());
  // The model copes with noise, and suppressing it also takes something off the words.
  const audio = { echoCancellation: true, noiseSuppression: false, channelCount: 1 };
  await context.audioWorklet.addModule("/capture.js").catch(explain);
  const stream = await navigator.mediaDevices.getUserMedia({ audio }).catch(explain);
  for (const track of stream.getTracks()) {
    track.onended = () => lost(new Error("The microphone was disconnected. Check it, and try again."));
    atEnd(() => track.stop());
  }
  if (ended.aborted) return;

  const capture = new AudioWorkletNode(context, "capture", {
    channelCount: 1,
    channelCountMode: "explicit",
    processorOptions: { rate: RATE, samplesAFrame: SAMPLES_A_FRAME },
  });
  capture.port.onmessage = ({ data }: MessageEvent<Float32Array>) => ended.aborted || heard(data);
  const filters = FILTERS.map((options) => new BiquadFilterNode(context, options));
  // Its output is silent, but some browsers run only what leads to the speakers.
  [...filters, capture, context.destination].reduce<AudioNode>(
    (from, to) => from.connect(to),
    context.createMediaStreamSource(stream),
  );
  // A call, or another app's sound, suspends it on a phone.
  const resume = () => void (context.state !== "running" && context.resume().catch(() => undefined));
  document.addEventListener("visibilitychange", resume, { signal: ended });
  window.addEventListener("pointerdown", resume, { signal: ended });
  resume();
}
