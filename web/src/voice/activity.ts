import { framesIn } from "./sound";

const REMEMBERED = framesIn(5000);
/** Even unbroken speech is as quiet as the room for this share of the time. */
const QUIETEST_SHARE = 0.1;
const OVER_THE_FLOOR = 3;
const FAINTEST = 0.006;

/** Tells a voice from the room's noise, whose level it keeps learning. */
export class Activity {
  private readonly levels: number[] = [];

  isVoice(level: number) {
    if (this.levels.push(level) > REMEMBERED) this.levels.shift();
    const floor = Float32Array.from(this.levels).sort()[Math.floor(this.levels.length * QUIETEST_SHARE)] ?? 0;
    return level > Math.max(FAINTEST, floor * OVER_THE_FLOOR);
  }
}
