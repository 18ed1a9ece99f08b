export const RATE = 16_000;
const FRAME_MS = 20;
export const SAMPLES_A_FRAME = (RATE * FRAME_MS) / 1000;

export const framesIn = (millis: number) => Math.round(millis / FRAME_MS);
export const loudness = (frame: Float32Array) =>
  Math.sqrt(frame.reduce((sum, sample) => sum + sample * sample, 0) / frame.length);

/** A mono WAV file of 16 bits. */
export function wav(frames: Float32Array[]) {
  const size = frames.length * SAMPLES_A_FRAME * 2;
  const file = new DataView(new ArrayBuffer(44 + size));
  const [pcmInOneChannel, twoBytesOf16Bits] = [0x1_0001, 0x10_0002];
  const header = [
    "RIFF",
    36 + size,
    "WAVE",
    "fmt ",
    16,
    pcmInOneChannel,
    RATE,
    RATE * 2,
    twoBytesOf16Bits,
    "data",
    size,
  ];
  header.forEach((field, at) => {
    if (typeof field === "number") file.setUint32(at * 4, field, true);
    else new TextEncoder().encodeInto(field, new Uint8Array(file.buffer, at * 4, 4));
  });
  let at = 44;
  for (const frame of frames) {
    for (const sample of frame) {
      file.setInt16(at, Math.max(-1, Math.min(1, sample)) * 0x7fff, true);
      at += 2;
    }
  }
  return new File([file], "utterance.wav");
}
