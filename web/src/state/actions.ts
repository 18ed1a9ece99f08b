import { signal } from "@preact/signals";
import { useLayoutEffect, useRef } from "preact/hooks";
import { attempt } from "../ui/Toasts";

/** One table feeds the shortcuts, the palette and the help. `key` is as in `KeyboardEvent`, perhaps after `mod+`. */
export interface Action {
  title: string;
  key?: string;
  run: () => unknown;
}

type Scope = { current: (Action | false)[] };
const scopes = signal<Scope[]>([]);

/** Offers actions while the component is on screen. A page's keys win over the `global` ones. */
export function useActions(actions: Scope["current"], reach: "page" | "global" = "page") {
  const scope = useRef(actions);
  scope.current = actions;
  useLayoutEffect(() => {
    scopes.value = reach === "page" ? [scope, ...scopes.peek()] : [...scopes.peek(), scope];
    return () => void (scopes.value = scopes.peek().filter((other) => other !== scope));
  }, []);
}

export function availableActions() {
  const all = scopes.value.flatMap((scope) => scope.current).filter((action) => action !== false);
  return all.filter((action, at) => !action.key || all.findIndex(({ key }) => key === action.key) === at);
}

export function keyLabel(key: string) {
  const modifier = /Mac|iPhone|iPad/.test(navigator.userAgent) ? "⌘" : "Ctrl ";
  return key.replace(/\b[a-z]$/, (letter) => letter.toUpperCase()).replace("mod+", modifier);
}

export function handleKey(event: KeyboardEvent) {
  if (event.defaultPrevented || event.isComposing || event.altKey || document.querySelector("dialog[open]")) return;
  const field = (event.target as Element).closest<HTMLElement>("input, textarea, select");
  if (field && event.key === "Escape") return field.blur();
  const isChord = event.ctrlKey || event.metaKey;
  const action = availableActions().find(({ key }) => key === (isChord ? "mod+" : "") + event.key);
  if (!action || (field && !isChord)) return;
  event.preventDefault();
  // A key that is held must not approve one ask after another.
  if (!event.repeat) void attempt(action.run);
}
