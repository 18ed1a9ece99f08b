import { signal } from "@preact/signals";
import { Activity } from "./activity";
import { framesIn, loudness } from "./sound";

const PRE_ROLL = framesIn(300);
const ONSET = framesIn(60);
const QUIET = framesIn(600);
const SHORTEST = framesIn(160);
const LONGEST = framesIn(30_000);
/** The last syllable is still on its way when the button is let go. */
const TAIL_MS = 200;

/** One utterance in the making. It ends with its sound, or with none if that was too short to be words. */
export type Take = (frames: Float32Array[] | undefined, wasPressed: boolean) => void;

interface Options {
  isHandsFree: () => boolean;
  begin: (isPressed: boolean) => Take;
}

/** Cuts the microphone's sound into utterances, by the button or by the pauses. */
export class Recorder {
  readonly level = signal(0);
  /** From the start of a voice to the pause after it, whether or not that is recorded. */
  readonly hearsVoice = signal(false);
  readonly recording = signal<"pressed" | "hands-free">();
  private readonly activity = new Activity();
  private frames: Float32Array[] = [];
  private take?: Take;
  private tail?: number;
  private run = 0;
  private quiet = 0;
  private voiced = 0;

  constructor(private readonly options: Options) {}

  push(frame: Float32Array) {
    const level = (this.level.value = loudness(frame));
    const isVoice = this.activity.isVoice(level);
    this.run = isVoice ? this.run + 1 : 0;
    this.quiet = isVoice ? 0 : this.quiet + 1;
    if (this.run >= ONSET) this.hearsVoice.value = true;
    if (this.quiet >= QUIET) this.hearsVoice.value = false;
    this.frames.push(frame);
    if (this.take) {
      this.voiced += Number(isVoice);
      const hasPaused = this.recording.peek() === "hands-free" && this.quiet >= QUIET;
      if (hasPaused) this.finish();
      else if (this.frames.length >= LONGEST) this.cut();
    } else if (this.run >= ONSET && this.options.isHandsFree()) {
      this.start("hands-free");
    } else {
      this.frames = this.frames.slice(-PRE_ROLL - ONSET);
    }
  }

  press() {
    clearTimeout(this.tail);
    this.tail = undefined;
    if (this.recording.peek() === "pressed") return;
    // Words that began just before the press belong to it.
    this.take?.(undefined, false);
    this.start("pressed");
  }

  release() {
    clearTimeout(this.tail);
    if (this.recording.peek() === "pressed") this.tail = window.setTimeout(() => this.finish(), TAIL_MS);
  }

  /** Forgets what it has, as when the microphone closes. */
  reset() {
    this.take?.(undefined, false);
    this.clear();
    this.level.value = 0;
    this.hearsVoice.value = false;
  }

  private start(how: "pressed" | "hands-free") {
    if (!this.take) this.voiced = this.run;
    this.recording.value = how;
    this.take = this.options.begin(how === "pressed");
  }

  /** Whoever is still holding the button and talking goes on in a new utterance. */
  private cut() {
    const goesOn = this.recording.peek() === "pressed" && !this.tail && this.hearsVoice.peek();
    this.finish();
    if (goesOn) this.start("pressed");
  }

  private finish() {
    const wasPressed = this.recording.peek() === "pressed";
    // Someone who holds the button may speak too softly to be told from the room.
    const isEnough = this.voiced >= SHORTEST || (wasPressed && this.frames.length > PRE_ROLL + 2 * QUIET);
    this.take?.(isEnough ? this.frames : undefined, wasPressed);
    this.clear();
  }

  private clear() {
    clearTimeout(this.tail);
    this.frames = [];
    this.take = this.tail = this.recording.value = undefined;
  }
}
