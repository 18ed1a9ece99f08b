import type { Agent } from "../api/types";

export const ABILITIES = [
  ["resume", "Resume"],
  ["load", "Load"],
  ["list", "List"],
  ["fork", "Fork"],
  ["steering", "Steer"],
  ["image", "Images"],
  ["audio", "Audio"],
] as const;

export const forgets = ({ capabilities }: Agent) => capabilities.resume === false && capabilities.load === false;

export const AVAILABILITY = { installed: "Installed", needs_adapter: "Needs its adapter", missing: "Not installed" };
