import { useSignalEffect } from "@preact/signals";
import { Mic } from "lucide-preact";
import { useEffect, useRef } from "preact/hooks";
import { canHear, recorder } from "./mode";

const FULL_LEVEL = 0.15;

/** Records while it is held, by a finger, a mouse or a key. With `hasSpace`, that key needs no focus on it. */
export function TalkButton({ hasSpace = false }: { hasSpace?: boolean }) {
  const button = useRef<HTMLButtonElement>(null);
  const isPressed = recorder.recording.value === "pressed";
  const release = () => recorder.release();

  // The level changes too often to draw the button for it.
  useSignalEffect(() => {
    const level = Math.min(1, Math.sqrt(recorder.level.value / FULL_LEVEL));
    button.current?.style.setProperty("--level", recorder.recording.value ? level.toFixed(1) : "0");
  });

  useEffect(() => {
    const ended = new AbortController();
    let held: string | undefined;
    function onKeyDown(event: KeyboardEvent) {
      const isOwn = event.target === button.current && [" ", "Enter"].includes(event.key);
      const isFree = !(event.target as Element).closest("button, input, select, textarea, summary, dialog");
      if (!canHear.peek() || !(isOwn || (hasSpace && isFree && event.key === " "))) return;
      event.preventDefault();
      held = event.key;
      if (!event.repeat) recorder.press();
    }
    function onKeyUp(event: KeyboardEvent) {
      if (event.key !== held) return;
      event.preventDefault();
      held = undefined;
      release();
    }
    window.addEventListener("keydown", onKeyDown, ended);
    window.addEventListener("keyup", onKeyUp, ended);
    window.addEventListener("blur", release, ended);
    return () => {
      ended.abort();
      release();
    };
  }, []);

  return (
    <button
      ref={button}
      type="button"
      class="talk"
      aria-label="Hold to talk"
      aria-pressed={isPressed}
      data-voice={recorder.hearsVoice.value}
      disabled={!canHear.value}
      onPointerDown={(event) => {
        if (event.button || !canHear.peek()) return;
        event.currentTarget.setPointerCapture(event.pointerId);
        recorder.press();
      }}
      onLostPointerCapture={release}
      // A screen reader clicks and cannot hold, so one click begins and the next ends.
      onClick={(event) => event.detail === 0 && (isPressed ? release() : recorder.press())}
      onContextMenu={(event) => event.preventDefault()}
    >
      <Mic />
    </button>
  );
}
