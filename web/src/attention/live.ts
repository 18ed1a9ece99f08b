import { useEffect } from "preact/hooks";
import { command, get } from "../api/client";
import type { Fields } from "../api/types";
import { useLive } from "../state/query";

const POLL_MS = 2000;

/** Presence and the clock change it without any frame, so it is polled too. */
export function useAttention() {
  const query = useLive(() => get("/api/attention"), []);
  useEffect(() => {
    const timer = setInterval(() => document.hidden || query.reload(), POLL_MS);
    return () => clearInterval(timer);
  }, []);
  const change: Change = (fields) => command("focus", fields).then(query.reload);
  return { query, change };
}

export type Change = (fields: Fields<"focus">) => Promise<void>;
