import { computed, signal } from "@preact/signals";
import { commandOnce } from "../api/client";
import { route } from "./route";
import { isTouch, isVisible } from "./screen";
import { stored } from "./stored";

const DUE_MS = 15_000;
const USE_MS = 2000;
const PHONE_PX = 600;

/** This tab, as a place at which the user can be reached. */
export const seat = crypto.getRandomValues(new Uint32Array(4)).join("-");

export const isVoiceOn = signal(false);
export const isScreenMode = computed(() => route.value[0] === "screen");
/** Set while the tab can speak. */
export const speaker = signal<(text: string, id: string) => void>();

export const chosenForm = stored<"phone" | "desk" | null>("form", null);
export const ownForm = computed(
  () => chosenForm.value ?? (isTouch.value && Math.min(screen.width, screen.height) < PHONE_PX ? "phone" : "desk"),
);

/** A page cannot give the browser's permission back, so turning notifications off is kept here. */
export const isMuted = stored("muted", false);
const isPermitted = () => "Notification" in window && Notification.permission === "granted";
const mayNotify = signal(isPermitted());

const state = computed(() => {
  const [place, id] = route.value;
  return {
    form: isScreenMode.value ? ("screen" as const) : ownForm.value,
    can: { speak: !!speaker.value, show: isVisible.value, notify: mayNotify.value && !isMuted.value },
    lookingAt: isVisible.value && (place === "threads" || place === "jobs") ? id : undefined,
  };
});

let used: number | undefined;
let reported = 0;
let isStale = false;
let isSending = false;
let useTimer: number | undefined;

/** One at a time, so that an older report never overtakes a newer. */
async function drain() {
  isSending = true;
  while (isStale) {
    mayNotify.value = isPermitted();
    isStale = false;
    reported = Date.now();
    const idleMs = used && Math.max(0, reported - used);
    // One that hung, as after a change of network, would hold up all the later ones.
    const signal = AbortSignal.timeout(DUE_MS);
    // The stream says when Segue is out of reach, and reports again when it is back.
    await commandOnce("report", { seat, ...state.peek(), idleMs }, { signal }).catch(() => undefined);
  }
  isSending = false;
}

export function report() {
  isStale = true;
  if (!isSending) void drain();
}

/** Frames set the pace, since a hidden tab's timers are throttled. */
export function reportIfDue() {
  if (Date.now() - reported > DUE_MS || mayNotify.peek() !== isPermitted()) report();
}

/** The first use is reported at once, and the last of a burst after it. */
export function noteUse() {
  used = Date.now();
  if (useTimer) return;
  report();
  useTimer = window.setTimeout(() => {
    useTimer = undefined;
    if (used && used > reported) report();
  }, USE_MS);
}

/** Reports each change and each use, until the function that it returns is called. */
export function keepReporting() {
  const ended = new AbortController();
  for (const type of ["keydown", "pointerdown", "wheel"])
    window.addEventListener(type, noteUse, { signal: ended.signal, capture: true, passive: true });
  const stop = computed(() => JSON.stringify(state.value)).subscribe(report);
  return () => {
    ended.abort();
    stop();
  };
}
