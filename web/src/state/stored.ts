import { signal } from "@preact/signals";

export function recall<Value>(key: string, otherwise: Value) {
  try {
    return (JSON.parse(localStorage.getItem(`segue.${key}`) ?? "null") as Value | null) ?? otherwise;
  } catch {
    return otherwise;
  }
}

export function remember(key: string, value: unknown) {
  try {
    if (value === null || value === "") localStorage.removeItem(`segue.${key}`);
    else localStorage.setItem(`segue.${key}`, JSON.stringify(value));
  } catch {
    // With storage full or forbidden, the value lasts as long as the tab.
  }
}

/** A signal that outlives a reload, and that every tab shares. */
export function stored<Value>(key: string, initial: Value) {
  const value = signal(recall(key, initial));
  value.subscribe((now) => remember(key, now));
  window.addEventListener("storage", (event) => {
    if (event.key === `segue.${key}`) value.value = recall(key, initial);
  });
  return value;
}
