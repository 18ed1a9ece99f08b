import { useLayoutEffect } from "preact/hooks";
import { availableActions, handleKey, keyLabel, useActions } from "../state/actions";
import { openAsks, threadsByProject } from "../state/lists";
import { go, linkTo, route } from "../state/route";
import { theme, THEMES } from "../state/screen";
import { canControl } from "../state/session";
import { openDialog } from "../ui/Dialog";
import { tell } from "../ui/Toasts";
import { openPalette } from "./Palette";

const WHILE_WRITING = [
  { title: "Send, or queue", key: "Enter" },
  { title: "Steer the running turn", key: "mod+Enter" },
  { title: "Recall an earlier prompt", key: "↑" },
  { title: "Leave the field", key: "Esc" },
];

function step(by: number) {
  const all = threadsByProject.value.flatMap(([, threads]) => threads);
  const next = all[all.findIndex(({ id }) => id === route.value[1]) + by];
  if (next) go(linkTo(next));
}

function nextWaiting() {
  const waiting = [...new Set(openAsks.value.map((ask) => ask.job ?? ask.thread))];
  const next = waiting[(waiting.indexOf(route.value[1] ?? "") + 1) % waiting.length];
  if (next) go(`#/threads/${next}`);
  else tell("Nothing is waiting for you");
}

function showHelp() {
  const rows = [...availableActions(), ...WHILE_WRITING].map(
    ({ title, key }) =>
      key && (
        <div key={key}>
          <dt>{title}</dt>
          <dd>
            <kbd>{keyLabel(key)}</kbd>
          </dd>
        </div>
      ),
  );
  openDialog(
    "Keyboard shortcuts",
    <dl class="shortcuts" tabIndex={0}>
      {rows}
    </dl>,
  );
}

export function useShortcuts() {
  useLayoutEffect(() => {
    window.addEventListener("keydown", handleKey);
    return () => window.removeEventListener("keydown", handleKey);
  }, []);
  useActions(
    [
      canControl.value && { title: "New thread", key: "n", run: () => go("#/new") },
      canControl.value && { title: "Start a race", key: "r", run: () => go("#/start/race") },
      { title: "Go to the inbox", key: "i", run: () => go("#/inbox") },
      { title: "Next thread that needs you", key: "w", run: nextWaiting },
      { title: "Next thread", key: "j", run: () => step(1) },
      { title: "Previous thread", key: "k", run: () => step(-1) },
      { title: "Go to jobs", run: () => go("#/jobs") },
      { title: "Go to agents", run: () => go("#/agents") },
      { title: "Voice mode", run: () => go("#/voice") },
      { title: "Screen mode", run: () => go("#/screen") },
      canControl.value && { title: "Focus and quiet hours", run: () => go("#/settings/focus") },
      { title: "Go to settings", key: ",", run: () => go("#/settings") },
      canControl.value && { title: "Adopt an agent's session", run: () => go("#/adopt") },
      canControl.value && { title: "Pair a device", run: () => go("#/settings/devices") },
      ...THEMES.map((name) => ({ title: `Use the ${name} theme`, run: () => (theme.value = name) })),
      { title: "Search and commands", key: "mod+k", run: openPalette },
      { title: "Keyboard shortcuts", key: "?", run: showHelp },
    ],
    "global",
  );
}
