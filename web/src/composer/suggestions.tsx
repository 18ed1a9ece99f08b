import { useRef, useState } from "preact/hooks";
import { command, get } from "../api/client";
import type { Prompt } from "../api/types";
import { useQuery } from "../state/query";
import { attempt } from "../ui/Toasts";

const MOST_COMMANDS = 8;

/** Starts the agent while the user types, and offers its slash commands. `onKey` says whether it took the key. */
export function useSlashCommands(text: string, prompt: Prompt, write: (text: string) => void) {
  const [moves, setMoves] = useState(0);
  const typed = /^\/(\S*)$/.exec(text)?.[1];
  const isWriting = text !== "" && !prompt.worktree;
  // An agent tells its commands some time after it starts, so each letter of one asks again.
  const warmed = useQuery(
    async () => (isWriting ? command("warm", prompt) : undefined),
    [isWriting, JSON.stringify(prompt)],
    typed,
  );
  const names =
    typed === undefined
      ? []
      : (warmed.data.value?.commands ?? []).filter((name) => name.includes(typed)).slice(0, MOST_COMMANDS);
  const current = names.at(moves % names.length);
  return {
    list: current && (
      <div class="suggestions" role="group" aria-label="Slash commands">
        {names.map((name) => (
          <button
            key={name}
            class="mono"
            aria-current={name === current}
            onMouseDown={(event) => event.preventDefault()}
            onClick={() => write(`/${name} `)}
          >
            /{name}
          </button>
        ))}
      </div>
    ),
    onKey: ({ key }: KeyboardEvent) => {
      if (!current) return false;
      const move = { ArrowDown: 1, ArrowUp: -1 }[key];
      if (move) setMoves(moves + move);
      else if (key === "Tab" || (key === "Enter" && current !== typed)) write(`/${current} `);
      else return false;
      return true;
    },
  };
}

/** The arrow keys walk through the project's earlier prompts, as in a shell. Returns whether it took the key. */
export function useHistory(text: string, cwd: string, write: (text: string) => void) {
  const walk = useRef({ prompts: [] as string[], at: -1 }).current;
  async function step(by: number) {
    if (!text) Object.assign(walk, { prompts: await get("/api/prompts", { cwd }), at: -1 });
    walk.at = Math.min(walk.at + by, walk.prompts.length - 1);
    write(walk.prompts[walk.at] ?? "");
  }
  return ({ key }: KeyboardEvent) => {
    const by = { ArrowUp: 1, ArrowDown: -1 }[key];
    if (!by || (text ? text !== walk.prompts[walk.at] : by < 0)) return false;
    void attempt(() => step(by));
    return true;
  };
}
