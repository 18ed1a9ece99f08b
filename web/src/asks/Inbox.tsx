import { Brain, CheckCheck } from "lucide-preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { command } from "../api/client";
import type { InboxRow } from "../api/types";
import { useActions, type Action } from "../state/actions";
import { inbox, threads, unseenTurns } from "../state/lists";
import { go } from "../state/route";
import { canControl } from "../state/session";
import { Button, Key } from "../ui/Button";
import { age, baseName, dotted, visible } from "../ui/format";
import { Empty, Loaded, Page } from "../ui/Page";
import { Sentence } from "../ui/Problem";
import { StatusIcon } from "../ui/Status";
import { answer, AskBody } from "./AskCard";
import { useIsReadable } from "./readable";

const dismiss = ({ thread, turn }: { thread: string; turn: number }) =>
  command("seen", { thread, turns: [turn] }).then(inbox.reload);
const threadOf = (row: InboxRow) => (row.kind === "ask" ? (row.job ?? row.thread) : row.thread);

function headline(row: InboxRow, isOpen: boolean) {
  if (row.kind === "proposal") return `Remember this ${row.memory.kind}?`;
  return visible((row.kind === "ask" && !isOpen && row.command) || row.title);
}

function actionsOn(row: InboxRow): Action[] {
  if (!canControl.value || row.kind === "ask") return [];
  if (row.kind === "turn") return [{ title: "Dismiss", key: "e", run: () => dismiss(row) }];
  return [
    { title: "Remember", key: "y", run: () => answer(row.id, "approve") },
    { title: "Discard", key: "d", run: () => answer(row.id, "deny") },
  ];
}

function Opened({ row }: { row: InboxRow }) {
  const actions = actionsOn(row);
  const isReadable = useIsReadable(row.id) || row.kind === "turn";
  useActions(isReadable ? actions : []);
  if (row.kind === "ask") return <AskBody ask={row} />;
  const text = row.kind === "turn" ? row.detail : row.memory.text;
  return (
    <>
      {text && (
        <p class="prewrap">
          <Sentence text={text} />
        </p>
      )}
      <div class="cluster answers">
        {actions.map(({ title, key, run }) => (
          <Button key={key} shortcut={key} disabled={!isReadable} onClick={run}>
            {title}
          </Button>
        ))}
      </div>
    </>
  );
}

function Entry({ row, isOpen, onOpen }: { row: InboxRow; isOpen: boolean; onOpen: () => void }) {
  const element = useRef<HTMLLIElement>(null);
  useEffect(() => {
    if (isOpen) element.current?.scrollIntoView({ block: "nearest" });
  }, [isOpen]);
  const thread = threads.data.value?.find(({ id }) => id === threadOf(row));
  return (
    <li class={`entry ${isOpen ? "open" : ""}`} ref={element}>
      <div class="cluster nowrap">
        <button class="ask-title grow" aria-expanded={isOpen} onClick={onOpen}>
          {row.kind === "proposal" ? <Brain /> : <StatusIcon state={row.kind === "ask" ? "waiting" : row.outcome} />}
          <span class="grow">
            <span class={`strong ${isOpen ? "" : "clip"}`}>{headline(row, isOpen)}</span>
            <span class="clip dim small">
              {dotted(
                row.agent,
                thread && baseName(thread.project),
                row.kind !== "turn" && thread?.title,
                age(row.time),
              )}
            </span>
          </span>
        </button>
        {threadOf(row) && (
          <a class="button quiet" href={`#/threads/${threadOf(row)}`}>
            Open{isOpen && <Key name="o" />}
          </a>
        )}
      </div>
      {isOpen && <Opened row={row} />}
    </li>
  );
}

function Entries({ rows }: { rows: InboxRow[] }) {
  // The choice holds to its row, so that a new arrival never takes a key that was meant for another.
  const [chosen, setChosen] = useState({ id: rows[0]?.id, at: 0 });
  const found = rows.findIndex(({ id }) => id === chosen.id);
  const at = found < 0 ? Math.min(chosen.at, rows.length - 1) : found;
  const current = rows[at];
  const choose = (index: number) => rows[index] && setChosen({ id: rows[index].id, at: index });
  useEffect(() => void choose(at), [current?.id, at]);
  useActions([
    { title: "Next in the inbox", key: "j", run: () => choose(at + 1) },
    { title: "Previous in the inbox", key: "k", run: () => choose(at - 1) },
    !!current?.thread && { title: "Open its thread", key: "o", run: () => go(`#/threads/${threadOf(current)}`) },
  ]);
  return (
    <>
      <ul class="stack">
        {rows.map((row, index) => (
          <Entry key={row.id} row={row} isOpen={index === at} onOpen={() => choose(index)} />
        ))}
      </ul>
      <p class="dim small keyboard">
        Move with <kbd>J</kbd> and <kbd>K</kbd>. <kbd>?</kbd> lists every key.
      </p>
    </>
  );
}

export function Inbox() {
  const finished = canControl.value ? unseenTurns.value : [];
  const tools = finished.length > 1 && (
    <Button look="quiet" icon={CheckCheck} onClick={() => Promise.all(finished.map(dismiss))}>
      Dismiss finished
    </Button>
  );
  return (
    <Page title="Inbox" tools={tools}>
      <Loaded query={inbox}>
        {(rows) =>
          rows.length ? (
            <Entries rows={rows} />
          ) : (
            <Empty icon={CheckCheck} title="Nothing needs you">
              <p>Asks, finished turns and proposed memories from every thread arrive here.</p>
            </Empty>
          )
        }
      </Loaded>
    </Page>
  );
}
