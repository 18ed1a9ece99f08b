import { Trophy } from "lucide-preact";
import { command } from "../api/client";
import type { Job, Task } from "../api/types";
import { Markdown } from "../content/Markdown";
import { Patch } from "../content/Patch";
import { useQuery } from "../state/query";
import { Button } from "../ui/Button";
import { Fold } from "../ui/Fold";
import { capital, counted, dollars, dotted, duration } from "../ui/format";
import { Loaded } from "../ui/Page";
import { Sentence } from "../ui/Problem";
import { LineCounts, Status, taskState } from "../ui/Status";
import { openLanding } from "./landing";

function AttemptPatch({ thread, tries }: { thread: string; tries: number }) {
  const query = useQuery(() => command("diff", { thread }), [thread], tries);
  return <Loaded query={query}>{({ patch }) => patch && <Patch text={patch} />}</Loaded>;
}

export function Attempt({ job, attempt, canLand }: { job: Job; attempt: Task; canLand: boolean }) {
  const { key, label, thread, files } = attempt;
  const isWinner = job.attempt === key;
  const warnings = [
    attempt.barred && `It cannot win by itself: ${attempt.barred}`,
    attempt.protected?.length && `It changed protected files: ${attempt.protected.join(", ")}`,
    attempt.detail,
  ];
  return (
    <section class={`attempt stack ${isWinner ? "winner" : ""}`} aria-label={label}>
      <div class="cluster">
        <h2>{label}</h2>
        {isWinner && (
          <span class="chip accent">
            <Trophy />
            Winner
          </span>
        )}
        <span class="grow" />
        <Status state={taskState(attempt)} />
      </div>
      <div class="cluster dim small">
        <span class="grow">
          {dotted(
            attempt.phase,
            attempt.check && attempt.ownCheck !== false && "Check passed",
            attempt.outcome && duration(attempt.durationMs),
            attempt.cost && dollars(attempt.cost),
            files && counted(files, "file"),
          )}
        </span>
        {!!files && <LineCounts added={attempt.added} removed={attempt.removed} />}
      </div>
      <div class="cluster">
        {canLand && !!files && (
          <Button
            look={isWinner ? "primary" : undefined}
            onClick={() => openLanding(job.id, job.project, `${label}'s attempt`, key)}
          >
            Land
          </Button>
        )}
        {thread && (
          <a class="button quiet" href={`#/threads/${thread}`}>
            Open its thread
          </a>
        )}
      </div>
      {thread && !!files && <AttemptPatch thread={thread} tries={attempt.tries} />}
      {warnings.map(
        (text) =>
          !!text && (
            <p key={text} class="notice small">
              <Sentence text={capital(text)} />
            </p>
          ),
      )}
      {typeof attempt.output === "string" && attempt.output && (
        <Fold summary="What it said" startsOpen={!files}>
          <Markdown text={attempt.output} />
        </Fold>
      )}
    </section>
  );
}
