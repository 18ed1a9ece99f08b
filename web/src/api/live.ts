import { address, ApiError, request } from "./client";
import type { Schemas } from "./types";

const SILENCE_MS = 25_000;
const STALE_MS = 12_000;
const RETRY_MS = { first: 250, longest: 4000 };

interface Listener {
  opened: () => void;
  received: (frame: Schemas["Frame"]) => void;
  lost: (error: unknown) => void;
}

async function* frames(body: ReadableStream<BufferSource>) {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let partial = "";
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const [first = "", ...others] = read.value.split("\n");
    const lines = [partial + first, ...others];
    partial = lines.pop() ?? "";
    yield lines.filter(Boolean).map((line) => JSON.parse(line) as Schemas["Frame"]);
  }
}

/** Keeps a live view open through drops and silences, until the function that it returns is called. */
export function follow(view: { thread?: string; seat: string }, listener: Listener) {
  let connection: AbortController | undefined;
  let timer: number | undefined;
  let heard = 0;
  let delay = RETRY_MS.first;

  function reconnectIn(millis: number) {
    clearTimeout(timer);
    timer = window.setTimeout(() => void connect(), millis);
  }

  async function connect() {
    connection?.abort();
    const { signal } = (connection = new AbortController());
    reconnectIn(SILENCE_MS);
    try {
      const { body } = await request(address("/api/live", view), { signal });
      if (signal.aborted) return;
      listener.opened();
      for await (const batch of body ? frames(body) : []) {
        if (signal.aborted) return;
        heard = Date.now();
        reconnectIn(SILENCE_MS);
        for (const frame of batch) {
          if (frame.type === "error") throw new Error(frame.error.message);
          delay = RETRY_MS.first;
          listener.received(frame);
        }
      }
      throw new ApiError("The connection ended", 0);
    } catch (error) {
      if (signal.aborted) return;
      heard = 0;
      reconnectIn(delay);
      delay = Math.min(delay * 2, RETRY_MS.longest);
      listener.lost(error);
    }
  }

  function wake() {
    if (!document.hidden && Date.now() - heard > STALE_MS) void connect();
  }

  const ended = new AbortController();
  document.addEventListener("visibilitychange", wake, ended);
  window.addEventListener("online", wake, ended);
  void connect();
  return () => {
    ended.abort();
    connection?.abort();
    clearTimeout(timer);
  };
}
