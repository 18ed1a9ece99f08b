import { signal } from "@preact/signals";
import { X } from "lucide-preact";
import type { ComponentChildren } from "preact";
import { Problem } from "./Problem";

const SHOWN_MS = { news: 5000, error: 12_000 };
const toast = signal<ComponentChildren>();
let timer: number | undefined;

function show(content: ComponentChildren, millis: number) {
  toast.value = content;
  clearTimeout(timer);
  timer = window.setTimeout(() => (toast.value = undefined), millis);
}

export const tell = (text: string) => show(<p class="notice">{text}</p>, SHOWN_MS.news);

/** Runs something that the user asked for, and says so if it fails. */
export async function attempt(work: () => unknown) {
  try {
    await work();
  } catch (error) {
    show(<Problem error={error} />, SHOWN_MS.error);
  }
}

export async function copy(text: string) {
  await navigator.clipboard.writeText(text);
  tell("Copied");
}

export function Toasts() {
  return (
    <div class="toasts" aria-live="polite">
      {toast.value && (
        <div class="toast">
          {toast.value}
          <button class="button quiet icon" aria-label="Dismiss" onClick={() => (toast.value = undefined)}>
            <X />
          </button>
        </div>
      )}
    </div>
  );
}
