import { computed, effect, signal } from "@preact/signals";
import { ApiError, get, post, token } from "../api/client";
import type { Schemas } from "../api/types";
import { redirect, route } from "./route";

const RETRY_MS = 2000;

export const about = signal<Schemas["About"]>();
export const canControl = computed(() => about.value?.device.access === "control");
export const isPairing = signal(false);
export const sessionError = signal<unknown>();

function deviceName() {
  const first = (names: Record<string, RegExp>) =>
    Object.keys(names).find((name) => names[name]?.test(navigator.userAgent));
  const browser =
    first({ Edge: /Edg/, Firefox: /Firefox|FxiOS/, Chrome: /Chrome|CriOS/, Safari: /Safari/ }) ?? "Browser";
  const system = first({
    iPhone: /iPhone/,
    iPad: /iPad/,
    Android: /Android/,
    macOS: /Mac/,
    Windows: /Windows/,
    Linux: /Linux/,
  });
  return system ? `${browser} on ${system}` : browser;
}

export async function pair(code: string) {
  token.value = (await post<Schemas["Credential"]>("/api/pair", { code, name: deviceName() })).token;
}

export async function loadAbout() {
  const used = token.peek();
  if (!used) return;
  try {
    const loaded = await get("/api/about");
    if (token.peek() === used) about.value = loaded;
    sessionError.value = undefined;
  } catch (error) {
    sessionError.value = error;
    if (error instanceof ApiError && error.isPassing) setTimeout(() => void loadAbout(), RETRY_MS);
  }
}

async function pairFromLink(code: string) {
  isPairing.value = true;
  redirect("#/");
  await loadAbout();
  if (!canControl.peek()) await pair(code).catch((error: unknown) => (sessionError.value = error));
  isPairing.value = false;
}

export function startSession() {
  effect(() => {
    about.value = undefined;
    if (token.value) void loadAbout();
  });
  route.subscribe(([first]) => {
    if (first?.startsWith("pair=")) void pairFromLink(first.slice("pair=".length));
  });
}
