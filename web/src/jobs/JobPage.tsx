import { Download, Ellipsis, Square } from "lucide-preact";
import { address, command, get, request } from "../api/client";
import type { Job, Task } from "../api/types";
import { WaitingAsk } from "../asks/AskCard";
import { save } from "../content/files";
import { Markdown } from "../content/Markdown";
import { useActions, type Action } from "../state/actions";
import { useLive } from "../state/query";
import { useSeen } from "../state/seen";
import { canControl } from "../state/session";
import { openMenu, remove, undo } from "../thread/manage";
import { Button } from "../ui/Button";
import { Output } from "../ui/Fold";
import { compact, counted, dollars, dotted, duration, shortPath, words } from "../ui/format";
import { Loaded, Page, Section } from "../ui/Page";
import { Hint, Sentence } from "../ui/Problem";
import { stateOf, Status, taskState } from "../ui/Status";
import { tell } from "../ui/Toasts";
import { reason } from "../ui/wording";
import { Attempt } from "./Attempt";
import { Graph } from "./Graph";

const isActive = ({ status }: Job) => status !== "idle" && status !== "closed";

function jobActions(job: Job): Action[] {
  if (isActive(job)) return [{ title: "Stop the job", key: "mod+.", run: () => command("cancel", { thread: job.id }) }];
  const resume = {
    title: "Resume the job",
    run: () => command("resume_job", { job: job.id, flags: { cwd: job.project, detached: true } }),
  };
  return [
    ...(job.outcome === "done" ? [] : [resume]),
    ...(job.outcome === "done" && job.kind === "landing"
      ? [{ title: "Undo the landing", run: () => undo(job.id, undefined, false) }]
      : []),
    {
      title: "Remove its worktrees",
      run: async () => tell(`Removed ${counted(await command("prune_job", { job: job.id }), "worktree")}`),
    },
    { title: "Delete the job", run: () => remove(job.id, job.title) },
  ];
}

async function saveResults(job: string) {
  const response = await request(address("/api/jobs/{job}/results", { job }));
  save(await response.blob(), `${job}.csv`);
}

function Summary({ job }: { job: Job }) {
  const done = job.done + job.doneBefore;
  const isCounted = job.kind === "batch" || job.kind === "flow";
  return (
    <div class="stack">
      <div class="cluster" role="status">
        <Status state={stateOf(job)} />
        <span class="dim">
          {dotted(
            isCounted && `${done} of ${job.total} done`,
            isCounted && job.failed && `${job.failed} failed`,
            job.durationMs && duration(job.durationMs),
            job.tokens && `${compact(job.tokens)} tokens`,
            job.cost && dollars(job.cost),
          )}
        </span>
      </div>
      {isCounted && <progress aria-label="Done" value={done} max={job.total} />}
      {job.detail && (
        <p class="prewrap">
          <Sentence text={reason(job.detail)} />
        </p>
      )}
      {job.outcome !== "done" && <Hint text={job.hint} />}
    </div>
  );
}

function TaskRow({ task }: { task: Task }) {
  return (
    <li>
      <div class="grow">
        {task.thread ? (
          <a class="cover" href={`#/threads/${task.thread}`}>
            {task.label}
          </a>
        ) : (
          task.label
        )}
        <p class="dim small prewrap">
          <Sentence text={dotted(task.agent, task.phase, task.outcome && duration(task.durationMs), task.detail)} />
        </p>
      </div>
      <Status state={taskState(task)} />
    </li>
  );
}

function Result({ output }: { output: unknown }) {
  if (typeof output === "string") return <Markdown text={output} />;
  const isNames = Array.isArray(output) && output.every((one) => typeof one === "string");
  return <Output text={isNames ? output.join("\n") : JSON.stringify(output, null, 2)} />;
}

function Details({ job }: { job: Job }) {
  // A check that fails before any attempt is why there is a race, and is not to look like a fault.
  const base = job.tasks.find(
    ({ key, outcome }) => job.kind === "race" && key === "base" && outcome === "check_failed",
  );
  const tasks = job.tasks.filter((task) => task !== base && !job.steps?.some(({ name }) => name === task.key));
  return (
    <>
      <Summary job={job} />
      {base?.thread && (
        <p class="dim">
          Before any attempt, <a href={`#/threads/${base.thread}`}>the check failed</a>.
        </p>
      )}
      <WaitingAsk thread={job.id} />
      {!!job.steps?.length && <Graph steps={job.steps} tasks={job.tasks} />}
      {job.attempts.length > 0 && (
        <div class="attempts">
          {job.attempts.map((attempt) => (
            <Attempt
              key={attempt.key}
              job={job}
              attempt={attempt}
              canLand={canControl.value && job.kind === "race" && !isActive(job)}
            />
          ))}
        </div>
      )}
      {!!job.output && !job.winner && (
        <Section title={job.kind === "landing" ? "Landed" : "Result"}>
          <Result output={job.output} />
        </Section>
      )}
      {job.kind === "batch" && (
        <div>
          <Button icon={Download} onClick={() => saveResults(job.id)}>
            Download the results
          </Button>
        </div>
      )}
      {tasks.length > 0 && (
        <Section title={job.kind === "batch" ? "Rows that are not done" : "Other tasks"}>
          <ul class="list">
            {tasks.map((task) => (
              <TaskRow key={task.key} task={task} />
            ))}
          </ul>
        </Section>
      )}
    </>
  );
}

export function JobPage({ id }: { id: string }) {
  const query = useLive(() => get("/api/jobs/{job}", { job: id }), [id]);
  const job = query.data.value;
  const actions = job && canControl.value ? jobActions(job) : [];
  useActions(actions);
  useSeen(id);
  const [first] = actions;
  const tools =
    job &&
    first &&
    (isActive(job) ? (
      <Button icon={Square} onClick={first.run}>
        Stop
      </Button>
    ) : (
      <Button look="quiet" icon={Ellipsis} label="Job actions" onClick={() => openMenu("This job", actions)} />
    ));
  return (
    <Page
      title={job?.title ?? "Job"}
      subtitle={job && dotted(words(job.kind), shortPath(job.project))}
      back="#/jobs"
      tools={tools}
      isWide={job?.kind === "race" || job?.kind === "flow"}
    >
      <Loaded query={query}>{(loaded) => <Details job={loaded} />}</Loaded>
    </Page>
  );
}
