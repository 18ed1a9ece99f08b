import { useEffect } from "preact/hooks";
import { command } from "../api/client";
import { unseenTurns } from "./lists";
import { isVisible } from "./screen";
import { canControl } from "./session";

/** Takes a thread's finished turns out of the inbox while someone is looking at it. */
export function useSeen(thread: string) {
  const turns = unseenTurns.value.filter((row) => row.thread === thread).map((row) => row.turn);
  const isLooking = isVisible.value && canControl.value;
  useEffect(() => {
    // If this fails, the turn only stays in the inbox.
    if (isLooking && turns.length) command("seen", { thread, turns }).catch(() => undefined);
  }, [thread, turns.join(), isLooking]);
}
