import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";

export function onPath(...names: string[]) {
  const found = (process.env.PATH ?? "")
    .split(delimiter)
    .flatMap((dir) => names.map((name) => join(dir, name)))
    .find(existsSync);
  if (!found) throw new Error(`${names.join(" or ")} is not on PATH`);
  return found;
}

export const launchOptions = {
  executablePath: onPath("chromium", "chromium-browser", "google-chrome"),
  args: ["--disable-gpu", "--disable-quic"],
};
