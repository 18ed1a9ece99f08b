import { effect } from "@preact/signals";
import { isVisible } from "./screen";

/** Keeps the display on, until the function that it returns is called. A tab loses its lock whenever it is hidden. */
export function keepAwake() {
  return effect(() => {
    if (!isVisible.value || !("wakeLock" in navigator)) return;
    // A device that is saving power refuses, and all else still works.
    const lock = navigator.wakeLock.request().catch(() => undefined);
    return () => void lock.then((held) => held?.release());
  });
}
