import { FileCheck, RefreshCw, X } from "lucide-preact";
import { command } from "../api/client";
import type { Schemas, Thread } from "../api/types";
import { Patch } from "../content/Patch";
import { useQuery } from "../state/query";
import { linkTo, redirect } from "../state/route";
import { canControl } from "../state/session";
import { Button } from "../ui/Button";
import { counted } from "../ui/format";
import { Empty, Loaded } from "../ui/Page";
import { tell } from "../ui/Toasts";

function Gaps({ diff }: { diff: Schemas["Diff"] }) {
  const gaps = {
    "Turns with no snapshot, whose changes are missing": diff.uncovered,
    "Changed, but ignored, too large or elsewhere": diff.missed,
    "Also edited between turns": diff.mixed,
  };
  return (
    <>
      {Object.entries(gaps).map(
        ([why, which]) =>
          which.length > 0 && (
            <p key={why} class="notice">
              {why}: {which.join(", ")}
            </p>
          ),
      )}
    </>
  );
}

export function Changes({ thread, turn }: { thread: Thread; turn?: number }) {
  const version = [thread.turns, thread.running, thread.asks, thread.undone].join();
  const query = useQuery(() => command("diff", { thread: thread.id, turn }), [thread.id, turn], version);
  async function comment(text: string) {
    await command("prompt", {
      target: { named: thread.id },
      cwd: thread.cwd,
      content: [{ type: "text", text }],
      detached: true,
    });
    tell(`Sent to ${thread.agent}`);
  }
  return (
    <section class="pane panel" aria-label="Changes">
      <div class="bar">
        <h2 class="grow">Changes</h2>
        <select
          class="pill"
          aria-label="Turns to show"
          value={turn ?? ""}
          onChange={(event) => redirect(`${linkTo(thread)}/changes/${event.currentTarget.value}`)}
        >
          <option value="">All turns</option>
          {Array.from({ length: thread.turns }, (_, at) => (
            <option key={at} value={at + 1}>
              Turn {at + 1}
            </option>
          ))}
        </select>
        {thread.running && <Button look="quiet" icon={RefreshCw} label="Refresh" onClick={query.reload} />}
        <a class="button quiet icon" href={linkTo(thread)} aria-label="Close the changes">
          <X />
        </a>
      </div>
      <div class="scroll" tabIndex={0}>
        <div class="stack padded">
          <Loaded query={query}>
            {(diff) => (
              <>
                {diff.files.length ? (
                  <p class="dim small">
                    {counted(diff.files.length, "file")}.
                    {canControl.value && " Choose a line's number to comment on it."}
                  </p>
                ) : (
                  <Empty icon={FileCheck} title="No changes">
                    <p>What the agents do to the files shows here.</p>
                  </Empty>
                )}
                <Gaps diff={diff} />
                {diff.patch && <Patch text={diff.patch} onComment={canControl.value ? comment : undefined} />}
              </>
            )}
          </Loaded>
        </div>
      </div>
    </section>
  );
}
