import { ArrowUp, Square } from "lucide-preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { command } from "../api/client";
import type { Prompt, Thread } from "../api/types";
import { forgets } from "../agents/abilities";
import { upload } from "../content/files";
import { useActions } from "../state/actions";
import { go } from "../state/route";
import { isTouch } from "../state/screen";
import { Button } from "../ui/Button";
import { Problem } from "../ui/Problem";
import { useChoices } from "./choices";
import { useDraft } from "./draft";
import { AttachButton, Files } from "./Files";
import { Pickers } from "./Pickers";
import { useHistory, useSlashCommands } from "./suggestions";

/** Whoever has just begun this thread goes on typing in it. */
let justStarted = "";

export function Composer({ thread, cwd, worktree }: { thread?: Thread; cwd: string; worktree?: boolean }) {
  const field = useRef<HTMLTextAreaElement>(null);
  const { text, files, write, attach, commandId, clearSent } = useDraft(thread?.id);
  const [isSending, setSending] = useState(false);
  const [error, setError] = useState<unknown>(undefined);
  const choices = useChoices(thread, cwd);
  const place: Prompt = { cwd, worktree, target: thread ? { named: thread.id } : "new" };
  const slash = useSlashCommands(text, { ...place, ...choices.changed }, write);
  const recall = useHistory(text, cwd, write);
  const running = thread?.running ?? undefined;
  const isEmpty = !text.trim() && !files.length;
  const stop = () => thread && command("cancel", { thread: thread.id, turn: running });

  useActions([
    { title: "Write a prompt", key: "c", run: () => field.current?.focus() },
    !!running && { title: "Stop the turn", key: "mod+.", run: stop },
  ]);
  useLayoutEffect(() => {
    if ((!thread || thread.id === justStarted) && !isTouch.value) field.current?.focus();
    if (thread) justStarted = "";
  }, []);

  async function send(steer: boolean) {
    if (isEmpty || isSending) return;
    setSending(true);
    setError(undefined);
    try {
      const content = text.trim() ? [{ type: "text", text }] : [];
      const uploads = await Promise.all(files.map(upload));
      const accepted = await command(
        "prompt",
        {
          ...place,
          ...(!steer && choices.changed),
          content,
          uploads,
          steer,
          detached: true,
        },
        commandId(),
      );
      clearSent();
      if (!steer) choices.noteUse();
      justStarted = thread ? "" : accepted.thread;
      if (!thread) go(`#/threads/${accepted.thread}`);
    } catch (failure) {
      setError(failure);
    }
    setSending(false);
  }

  function onKeyDown(event: KeyboardEvent) {
    if (event.isComposing) return;
    const isChord = event.ctrlKey || event.metaKey;
    if (slash.onKey(event) || recall(event)) return event.preventDefault();
    if (event.key !== "Enter" || event.shiftKey || (isTouch.value && !isChord)) return;
    event.preventDefault();
    void send(isChord && !!running);
  }

  function add(more?: FileList | null, event?: Event) {
    if (!more?.length) return;
    event?.preventDefault();
    attach([...files, ...more]);
  }

  // A file that missed the field would otherwise replace the app in its tab.
  useLayoutEffect(() => {
    const ended = new AbortController();
    window.addEventListener("dragover", (event) => event.preventDefault(), ended);
    window.addEventListener("drop", (event) => add(event.dataTransfer?.files, event), ended);
    return () => ended.abort();
  }, [files]);

  return (
    <>
      <Problem error={error} />
      <div class="composer">
        {slash.list}
        <Files files={files} agent={choices.agent} onChange={attach} />
        <div class="growing" data-text={text}>
          <textarea
            ref={field}
            rows={1}
            aria-label="Prompt"
            placeholder={running ? "Queue a prompt, or steer" : `Message ${choices.shown.agent}`}
            value={text}
            onInput={(event) => write(event.currentTarget.value)}
            onKeyDown={onKeyDown}
            onPaste={(event) => add(event.clipboardData?.files, event)}
          />
        </div>
        <div class="composer-tools">
          <AttachButton agent={choices.agent} onPick={add} />
          <Pickers choices={choices} />
          {running && !isEmpty && <Button onClick={() => send(true)}>Steer</Button>}
          {running && isEmpty ? (
            <Button icon={Square} label="Stop" onClick={stop} />
          ) : (
            <Button
              look="primary"
              icon={ArrowUp}
              label={running ? "Queue" : "Send"}
              disabled={isEmpty || isSending}
              onClick={() => send(false)}
            />
          )}
        </div>
      </div>
      {thread && choices.changed.agent && (
        <p class="dim small">{choices.changed.agent} takes over, with a brief of what it has missed.</p>
      )}
      {choices.agent && forgets(choices.agent) && !isEmpty && (
        <p class="dim small">
          {choices.agent.id} cannot resume a session. After a restart, its context is rebuilt from a brief.
        </p>
      )}
    </>
  );
}
