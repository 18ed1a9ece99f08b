import { effect, signal } from "@preact/signals";
import { stored } from "./stored";

function matches(query: string) {
  const media = matchMedia(query);
  const state = signal(media.matches);
  media.addEventListener("change", () => (state.value = media.matches));
  return state;
}

export const isNarrow = matches("(max-width: 760px)");
export const isTouch = matches("(pointer: coarse)");

export const isVisible = signal(!document.hidden);
document.addEventListener("visibilitychange", () => (isVisible.value = !document.hidden));

export const THEMES = ["system", "light", "dark"] as const;
export const theme = stored<(typeof THEMES)[number]>("theme", "system");
const prefersDark = matches("(prefers-color-scheme: dark)");
effect(() => {
  const system = prefersDark.value ? "dark" : "light";
  document.documentElement.dataset.theme = theme.value === "system" ? system : theme.value;
});

/** Ticks often enough for ages in minutes. */
export const now = signal(Date.now());
setInterval(() => (now.value = Date.now()), 30_000);
