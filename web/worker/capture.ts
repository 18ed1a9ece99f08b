// An audio worklet, which hands the microphone's sound to the page as frames at the speech model's rate.

declare const sampleRate: number;
declare class AudioWorkletProcessor {
  readonly port: MessagePort;
}
declare function registerProcessor(name: string, processor: unknown): void;

interface Options {
  processorOptions: { rate: number; samplesAFrame: number };
}

class Capture extends AudioWorkletProcessor {
  private readonly step: number;
  private readonly frame: Float32Array;
  private filled = 0;
  private last = 0;
  /** Where the next sample to give lies, counted from the last one that came in. */
  private at = 0;

  constructor({ processorOptions: { rate, samplesAFrame } }: Options) {
    super();
    this.step = sampleRate / rate;
    this.frame = new Float32Array(samplesAFrame);
  }

  process(inputs: Float32Array[][]) {
    for (const sample of inputs[0]?.[0] ?? []) {
      for (; this.at < 1; this.at += this.step) this.give(this.last + (sample - this.last) * this.at);
      this.at -= 1;
      this.last = sample;
    }
    return true;
  }

  private give(sample: number) {
    this.frame[this.filled++] = sample;
    if (this.filled < this.frame.length) return;
    this.port.postMessage(this.frame);
    this.filled = 0;
  }
}

registerProcessor("capture", Capture);

export {};
