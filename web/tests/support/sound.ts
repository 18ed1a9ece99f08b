import { randomUUID } from "node:crypto";
import { mkdirSync, symlinkSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import type { Room } from "./room";

const CACHE = process.env.XDG_CACHE_HOME ?? join(homedir(), ".cache");
const MODELS = process.env.SEGUE_TEST_MODELS ?? join(CACHE, "segue-ci/models");
const FORMAT = ["-r", "48000", "-c", "1", "-b", "16"];

/** Call it before the daemon starts. The model is downloaded once, into a cache that all rooms share. */
export async function useRealModel(room: Room) {
  const data = join(room.dir, "home/data");
  for (const dir of [MODELS, data]) mkdirSync(dir, { recursive: true, mode: 0o700 });
  symlinkSync(MODELS, join(data, "models"));
  for (const [name, value] of Object.entries(process.env))
    if (/^(HF_|SSL_CERT_)|_proxy$/i.test(name)) room.env[name] = value;
  await room.segue("config", "set", "speech.model", "openai/whisper-tiny");
}

async function sox(room: Room, inputs: string[], effects = "") {
  const file = join(room.dir, `${randomUUID()}.wav`);
  await room.run("sox", "-R", ...inputs, ...FORMAT, file, ...effects.split(" ").filter(Boolean));
  return file;
}

/** Synthesised words, between silences. Like the others here, it gives the path of a WAV file. */
export async function speech(room: Room, words: string) {
  const file = join(room.dir, "espeak.wav");
  await room.run("espeak-ng", "-v", "en-us", "-s", "150", "-w", file, words);
  return sox(room, [file], "gain -6 pad 1 1.5");
}

/** A burst between silences, loud enough to be taken for a voice. */
export const noise = (room: Room) => sox(room, ["-n"], "synth 1.2 pinknoise tremolo 5 90 gain -3 pad 2 2");
export const inTurn = (room: Room, ...files: string[]) => sox(room, files);
