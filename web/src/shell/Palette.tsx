import type { ComponentChildren } from "preact";
import { useEffect, useState } from "preact/hooks";
import { get } from "../api/client";
import type { Schemas } from "../api/types";
import { availableActions } from "../state/actions";
import { threads } from "../state/lists";
import { useQuery } from "../state/query";
import { go, linkTo } from "../state/route";
import { Key } from "../ui/Button";
import { closeDialog, openDialog } from "../ui/Dialog";
import { baseName } from "../ui/format";
import { attempt } from "../ui/Toasts";

const TYPING_MS = 120;
const MOST_THREADS = 8;

interface Choice {
  title: string;
  aside?: ComponentChildren;
  detail?: ComponentChildren;
  run: () => unknown;
}

/** Matches are ranges of bytes. */
function marked({ snippet, matches }: Schemas["Hit"]) {
  const encoded = new TextEncoder().encode(snippet);
  const edges = [0, ...matches.flat(), encoded.length];
  return edges.slice(1).map((end, at) => {
    const part = new TextDecoder().decode(encoded.slice(edges[at], end));
    return at % 2 ? <mark>{part}</mark> : part;
  });
}

function useChoices(typed: string): Choice[] {
  const [words, setWords] = useState("");
  useEffect(() => {
    const timer = setTimeout(() => setWords(typed.trim()), TYPING_MS);
    return () => clearTimeout(timer);
  }, [typed]);
  const hits = useQuery(async () => (words ? get("/api/search", { words, limit: 20 }) : []), [words]).data.value ?? [];
  const fits = ({ title }: Choice) =>
    typed
      .toLowerCase()
      .split(/\s+/)
      .every((word) => title.toLowerCase().includes(word));
  const named = (threads.data.value ?? []).map((thread) => ({
    title: thread.name ?? thread.title,
    aside: baseName(thread.project),
    run: () => go(linkTo(thread)),
  }));
  return [
    ...availableActions()
      .map(({ title, key, run }) => ({ title, run, aside: key && <Key name={key} /> }))
      .filter(fits),
    ...named.filter(fits).slice(0, MOST_THREADS),
    ...hits.map((hit) => ({
      title: hit.name ?? hit.title,
      aside: baseName(hit.project),
      detail: marked(hit),
      run: () => go(`#/threads/${hit.thread}`),
    })),
  ];
}

function Palette() {
  const [typed, setTyped] = useState("");
  const [at, setAt] = useState(0);
  const choices = useChoices(typed);
  useEffect(() => void document.getElementById(`choice-${at}`)?.scrollIntoView({ block: "nearest" }), [at]);

  function choose(choice?: Choice) {
    if (!choice) return;
    closeDialog();
    // By then the dialog has given back the focus, which the action may move.
    setTimeout(() => void attempt(choice.run));
  }

  function onKeyDown(event: KeyboardEvent) {
    const move = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (move) setAt((at + move + choices.length) % Math.max(choices.length, 1));
    else if (event.key === "Enter") choose(choices[at]);
    else return;
    event.preventDefault();
  }

  return (
    <div class="palette">
      <input
        type="text"
        role="combobox"
        aria-label="Search"
        aria-expanded={choices.length > 0}
        aria-controls="choices"
        aria-activedescendant={choices[at] && `choice-${at}`}
        placeholder="Search every thread, or type a command"
        value={typed}
        onKeyDown={onKeyDown}
        onInput={(event) => {
          setTyped(event.currentTarget.value);
          setAt(0);
        }}
      />
      <ul id="choices" class="choices" role="listbox" aria-label="Results" hidden={!choices.length}>
        {choices.map((choice, index) => (
          <li
            key={index}
            id={`choice-${index}`}
            role="option"
            aria-selected={index === at}
            onClick={() => choose(choice)}
          >
            <div class="grow">
              <p class="clip">{choice.title}</p>
              {choice.detail && <p class="clip dim small">{choice.detail}</p>}
            </div>
            <span class="dim small">{choice.aside}</span>
          </li>
        ))}
      </ul>
      {!choices.length && <p class="empty">Nothing matches.</p>}
    </div>
  );
}

export const openPalette = () => openDialog("Search and commands", <Palette />);
