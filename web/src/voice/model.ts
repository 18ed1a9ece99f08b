import { signal } from "@preact/signals";
import { commandOnce, get } from "../api/client";
import type { Schemas } from "../api/types";

const POLL_MS = 500;

/** How far the speech model is. It is `off` while it loads. */
export const hearing = signal<Schemas["Hearing"]>({ state: "off" });

export async function loadModel(ended: AbortSignal) {
  let isLoading = true;
  async function poll() {
    const now = await get("/api/hearing").catch(() => undefined);
    if (!isLoading || ended.aborted) return;
    if (now) hearing.value = now;
    setTimeout(() => void poll(), POLL_MS);
  }
  hearing.value = { state: "off" };
  void poll();
  try {
    await commandOnce("listen", {});
    if (!ended.aborted) hearing.value = { state: "on" };
  } finally {
    isLoading = false;
  }
}
