import { signal } from "@preact/signals";
import { voice } from "./voices";

const MOST_QUEUED = 60;
const MOST_REMEMBERED = 40;
/** Some browsers never say that a sentence has ended. Nobody speaks as slowly as this. */
const patienceFor = (text: string) => 10_000 + text.length * 200;

interface Sentence {
  text: string;
  id?: string;
  serial: number;
}

interface Playing {
  sentence: Sentence;
  /** Held so that it is not collected, and its events with it. */
  utterance: SpeechSynthesisUtterance;
  timer: number;
}

/** Speaks one sentence at a time. It pauses by cancelling, since the browsers' own pause is slow or absent. */
export class Speech {
  readonly playing = signal<Playing>();
  private queue: Sentence[] = [];
  private spoken: { text: string; ended: number }[] = [];
  private serial = 0;
  private holds = 0;

  constructor(private readonly failed: (error: Error) => void) {}

  /** iOS lets a page speak only once it has done so during a tap. */
  unlock() {
    if (voice.value) speechSynthesis.speak(Object.assign(new SpeechSynthesisUtterance(""), { voice: voice.value }));
  }

  /** When the agent is too far ahead, the oldest goes unsaid. */
  add(text: string, id: string) {
    const others = this.queue.filter((sentence) => sentence.id !== id);
    this.queue = [...others, { text, id, serial: ++this.serial }].slice(-MOST_QUEUED);
    this.next();
  }

  /** An answer comes before whatever else is waiting. */
  answer(texts: string[]) {
    const sentences = texts.map((text) => ({ text, serial: ++this.serial }));
    this.queue = [...sentences, ...this.queue].slice(0, MOST_QUEUED);
    this.next();
  }

  /** Keeps silent until the function that it returns is called, and then begins the broken sentence anew. */
  hold() {
    this.holds++;
    const broken = this.stop();
    if (broken) this.queue.unshift(broken);
    return () => {
      this.holds--;
      this.next();
    };
  }

  /** Gives a function that drops all that is unsaid by now, and nothing that comes later. */
  mark() {
    const last = this.serial;
    return () => {
      this.queue = this.queue.filter(({ serial }) => serial > last);
      if ((this.playing.peek()?.sentence.serial ?? Infinity) <= last) this.stop();
      this.next();
    };
  }

  dropAll() {
    this.mark()();
  }

  spokenSince(time: number) {
    const texts = this.spoken.filter(({ ended }) => ended >= time).map(({ text }) => text);
    return [...new Set([...texts, this.playing.peek()?.sentence.text ?? []].flat())];
  }

  private stop() {
    const sentence = this.close();
    if (sentence) speechSynthesis.cancel();
    return sentence;
  }

  private close() {
    const playing = this.playing.peek();
    if (!playing) return;
    this.playing.value = undefined;
    clearTimeout(playing.timer);
    playing.utterance.onend = playing.utterance.onerror = null;
    this.spoken = [...this.spoken, { text: playing.sentence.text, ended: performance.now() }].slice(-MOST_REMEMBERED);
    return playing.sentence;
  }

  private next() {
    const own = voice.peek();
    if (!own) this.queue = [];
    const sentence = this.holds || this.playing.peek() ? undefined : this.queue.shift();
    if (!own || !sentence) return;
    const utterance = Object.assign(new SpeechSynthesisUtterance(sentence.text), { voice: own, lang: own.lang });
    utterance.onend = () => {
      this.close();
      this.next();
    };
    utterance.onerror = ({ error }) => {
      if (error !== "interrupted" && error !== "canceled")
        this.failed(new Error(`The browser could not speak: ${error}`));
      this.close();
      this.next();
    };
    const timer = window.setTimeout(() => {
      this.stop();
      this.next();
    }, patienceFor(sentence.text));
    this.playing.value = { sentence, utterance, timer };
    speechSynthesis.speak(utterance);
  }
}
