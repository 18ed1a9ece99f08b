import { signal } from "@preact/signals";
import type { Delivery } from "../api/types";
import { speaker } from "./seat";

const MOST_KEPT = 20;
const BUZZ_MS = 80;

export type Shown = Pick<Delivery, "id" | "kind"> & Partial<Delivery>;

/** What has been sent here to be shown, the latest first. */
export const shown = signal<Shown[]>([]);
/** The ask that the user is talking about, which goes before all else. */
export const askInHand = signal<string>();

export const dismiss = (id: string) => void (shown.value = shown.peek().filter((one) => one.id !== id));

export function show(one: Shown) {
  shown.value = [one, ...shown.peek().filter(({ id }) => id !== one.id)].slice(0, MOST_KEPT);
}

async function notify({ id, card: { title, body, path } }: Delivery) {
  if (!document.hidden) return void navigator.vibrate?.(BUZZ_MS);
  const worker = await navigator.serviceWorker.getRegistration();
  await worker?.showNotification(title, { body, tag: id, data: path, icon: "/icon-192.png" });
}

export function deliver(delivery: Delivery) {
  if (delivery.how.speak) speaker.peek()?.(delivery.speech, delivery.id);
  if (delivery.how.show) show(delivery);
  // If the browser refuses, it still waits in the inbox.
  if (delivery.how.notify) notify(delivery).catch(() => undefined);
}
