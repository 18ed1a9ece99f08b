import { signal } from "@preact/signals";
import { ApiError, commandOnce } from "../api/client";
import type { Fields, Schemas } from "../api/types";
import { upload } from "../content/files";
import { askInHand, show } from "../state/deliveries";
import { inbox } from "../state/lists";
import { noteUse } from "../state/seat";
import { stored } from "../state/stored";
import { project } from "../thread/ProjectField";
import { capital, messageOf } from "../ui/format";
import type { Take } from "./recorder";
import { wav } from "./sound";
import { Speech } from "./speech";

const ECHO_MS = 400;
const MOST_LINES = 100;
const MOST_PENDING = 3;
const MOST_FALSE_ALARMS = 2;

export interface Line {
  key: number;
  from: "user" | "segue" | "error";
  text: string;
  error?: unknown;
}

export const wakePhrase = stored("wake", "");
export const lines = signal<Line[]>([]);
export const inHand = signal<Pick<Schemas["Response"], "project">>();
/** Why the last utterance came to nothing. */
export const aside = signal("");
export const pending = signal(0);
export const speech = new Speech((error) => write("error", error.message, error));

let session = new AbortController();
let order: Promise<unknown> = Promise.resolve();
let falseAlarms = 0;

function write(from: Line["from"], text: string, error?: unknown) {
  const last = lines.peek().at(-1);
  // A browser that cannot speak fails once for each sentence.
  if (from === "error" && last?.from === from && last.text === text) return;
  const key = (last?.key ?? 0) + 1;
  lines.value = [...lines.peek(), { key, from, text, error }].slice(-MOST_LINES);
}

export function narrate(text: string, id: string) {
  write("segue", text);
  speech.add(text, id);
}

function complain(error: unknown) {
  const text = messageOf(error);
  write("error", text, error);
  sayBriefly(text);
}

/** What follows a colon or a full stop is detail, for the eye. */
export const sayBriefly = (text: string) =>
  speech.answer([capital(text.split(/[:.]\s|\n/)[0] ?? "").replaceAll("`", "")]);

function follow(response: Schemas["Response"], dropEarlier: () => void) {
  const { heard, intent, say, ask, error } = response;
  if (intent === "ignored") return void (aside.value = heard ? `Ignored: “${heard}”` : "No words were heard.");
  falseAlarms = 0;
  noteUse();
  if (intent !== "wake") dropEarlier();
  inHand.value = response;
  write("user", heard);
  if (error) write("error", error.message, new ApiError(error.message, 200, error.hint));
  else if (say.length) write("segue", say.join(" "));
  speech.answer(say);
  askInHand.value = ask ?? undefined;
  if (ask) {
    show({ id: ask, kind: "ask" });
    inbox.reload();
  }
}

/** Utterances go one at a time, since each may depend on the one before. */
function send(utterance: () => Promise<Fields<"say">>) {
  const { signal } = session;
  aside.value = "";
  pending.value++;
  const sent = order.then(async () => {
    if (signal.aborted) return;
    try {
      const fields = await utterance();
      if (signal.aborted) return;
      const dropEarlier = speech.mark();
      const response = await commandOnce("say", { ...fields, caller: { cwd: project() } }, { signal });
      if (!signal.aborted) follow(response, dropEarlier);
      return response.intent;
    } catch (error) {
      if (!signal.aborted) complain(error);
    } finally {
      if (!signal.aborted) pending.value--;
    }
  });
  order = sent;
  return sent;
}

export const sendText = (text: string) => send(() => Promise.resolve({ text }));

export function beginUtterance(isPressed: boolean): Take {
  const began = performance.now();
  const isOverSpeech = !!speech.playing.peek();
  // A loudspeaker that the microphone hears would otherwise break off the same sentence for ever.
  const resume = isPressed || falseAlarms < MOST_FALSE_ALARMS ? speech.hold() : undefined;

  async function finish(frames: Float32Array[] | undefined, wasPressed: boolean) {
    if (!frames && wasPressed) aside.value = "Hold the button while you speak.";
    if (frames && pending.peek() >= MOST_PENDING)
      aside.value = "Still working on what you said before. Say that again.";
    else if (frames) {
      const over = speech.spokenSince(began - ECHO_MS);
      const wake = (!wasPressed && wakePhrase.peek().trim()) || undefined;
      return send(async () => ({ audio: (await upload(wav(frames))).data, wake, over }));
    }
  }

  return (frames, wasPressed) =>
    void finish(frames, wasPressed).then((intent = "ignored") => {
      if (intent === "ignored" && isOverSpeech && !isPressed) falseAlarms++;
      resume?.();
    });
}

/** Nothing that is still on its way is sent or spoken after this. */
export function endConversation() {
  session.abort();
  session = new AbortController();
  order = Promise.resolve();
  pending.value = 0;
  speech.dropAll();
  aside.value = "";
  askInHand.value = undefined;
  falseAlarms = 0;
}
