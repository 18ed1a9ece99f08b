import { signal } from "@preact/signals";
import type { Thread } from "../api/types";

const parts = () => location.hash.slice(1).split("/").filter(Boolean);

export const route = signal(parts());
window.addEventListener("hashchange", () => (route.value = parts()));

export function go(hash: string) {
  location.hash = hash;
  route.value = parts();
}

export function redirect(hash: string) {
  history.replaceState(null, "", hash);
  route.value = parts();
}

export const linkTo = (thread: Pick<Thread, "id" | "kind">) => `#/${thread.kind ? "jobs" : "threads"}/${thread.id}`;
