import { now } from "../state/screen";
import { about } from "../state/session";

const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

export const compact = (number: number) => COMPACT.format(number);
export const dollars = (amount: number) => `$${amount.toFixed(amount > 0 && amount < 0.1 ? 3 : 2)}`;
export const counted = (count: number, noun: string) => `${count} ${noun}${count === 1 ? "" : "s"}`;
export const baseName = (path: string) => path.split("/").findLast(Boolean) ?? path;
export const capital = (text: string) => text.charAt(0).toUpperCase() + text.slice(1);
export const words = (name: string) => capital(name.replaceAll("_", " "));
export const dotted = (...parts: unknown[]) => parts.filter(Boolean).join(" · ");
export const messageOf = (error: unknown) => (error instanceof Error ? error.message : "something went wrong");
export const clock = (time: string) => new Date(time).toLocaleTimeString([], { timeStyle: "short" });
export const bytes = (size: number) => (size < 1000 ? `${size} B` : compact(size).replace(/[KM]/, " $&B"));

/** Spells out the characters that would hide or reorder text. */
export const visible = (text: string) =>
  text.replace(/(?![\n\t])[\p{Cc}\p{Bidi_Control}]/gu, (mark) => `\\u{${mark.charCodeAt(0).toString(16)}}`);

export function duration(millis: number) {
  const seconds = Math.round(millis / 1000);
  if (seconds < 10) return `${(millis / 1000).toFixed(1)}s`;
  if (seconds < 60) return `${seconds}s`;
  const minutes = Math.floor(seconds / 60);
  return minutes < 60 ? `${minutes}m ${seconds % 60}s` : `${Math.floor(minutes / 60)}h ${minutes % 60}m`;
}

export function age(time: string) {
  const minutes = Math.floor((now.value - Date.parse(time)) / 60_000);
  if (minutes < 1) return "now";
  if (minutes < 60) return `${minutes}m`;
  return minutes < 24 * 60 ? `${Math.floor(minutes / 60)}h` : `${Math.floor(minutes / 60 / 24)}d`;
}

export function shortPath(path: string) {
  const home = about.value?.home;
  return home && `${path}/`.startsWith(`${home}/`) ? `~${path.slice(home.length)}` : path;
}

export const fullPath = (path: string) => path.replace(/^~(?=\/|$)/, about.value?.home ?? "~");
export const lines = (text: string) =>
  text
    .split("\n")
    .map((line) => line.trim())
    .filter(Boolean);

export function assignments(text: string) {
  const pairs = lines(text).map((line) => {
    const at = line.indexOf("=");
    if (at < 1) throw new Error(`\`${line}\` is not NAME=VALUE`);
    return [line.slice(0, at).trim(), line.slice(at + 1).trim()] as const;
  });
  return Object.fromEntries(pairs);
}
