import type { Schemas, Task } from "../api/types";
import { isNarrow } from "../state/screen";
import { dotted } from "../ui/format";
import { StatusIcon, taskState } from "../ui/Status";

type Step = Schemas["StepOutline"];

const NODE = { width: 168, height: 58 };
const GAP = { along: 40, across: 14 };

/** Each step goes one rank after the last that it follows. */
function lay(steps: Step[], isDownward: boolean) {
  const after = (step: Step) => [...step.needs, ...(step.within ? [step.within] : [])];
  const ranks = new Map<string, number>();
  const filled: number[] = [];
  return steps.map((step) => {
    const rank = Math.max(-1, ...after(step).map((name) => ranks.get(name) ?? -1)) + 1;
    const lane = filled[rank] ?? 0;
    ranks.set(step.name, rank);
    filled[rank] = lane + 1;
    const [x, y] = isDownward
      ? [lane * (NODE.width + GAP.across), rank * (NODE.height + GAP.along)]
      : [rank * (NODE.width + GAP.along), lane * (NODE.height + GAP.across)];
    return { step, x, y, after: after(step) };
  });
}

function edge(from: { x: number; y: number }, to: { x: number; y: number }, isDownward: boolean) {
  const { width, height } = NODE;
  const bend = GAP.along / 2;
  return isDownward
    ? `M${from.x + width / 2} ${from.y + height}c0 ${bend} ${to.x - from.x} ${bend} ${to.x - from.x} ${GAP.along}V${to.y}`
    : `M${from.x + width} ${from.y + height / 2}c${bend} 0 ${bend} ${to.y - from.y} ${GAP.along} ${to.y - from.y}H${to.x}`;
}

export function Graph({ steps, tasks }: { steps: Step[]; tasks: Task[] }) {
  const nodes = lay(steps, isNarrow.value);
  const width = Math.max(...nodes.map(({ x }) => x)) + NODE.width;
  const height = Math.max(...nodes.map(({ y }) => y)) + NODE.height;
  const edges = nodes.flatMap((to) =>
    nodes.filter(({ step }) => to.after.includes(step.name)).map((from) => edge(from, to, isNarrow.value)),
  );
  return (
    <section class="graph" aria-label="Steps" tabIndex={0}>
      <svg width={width} height={height} aria-hidden="true">
        <path d={edges.join("")} />
      </svg>
      {nodes.map(({ step, x, y }) => {
        const task = tasks.findLast(({ key, label }) => key === step.name || label === step.name);
        return (
          <a
            key={step.name}
            class="node"
            href={task?.thread ? `#/threads/${task.thread}` : undefined}
            title={task?.detail ?? step.does}
            style={{ left: `${x}px`, top: `${y}px`, width: `${NODE.width}px`, height: `${NODE.height}px` }}
          >
            <StatusIcon state={taskState(task)} />
            <span class="grow">
              <span class="clip strong">{step.name}</span>
              <span class="clip dim small">
                {task?.phase ?? dotted(step.within && `in ${step.within}`, step.does.replaceAll("`", ""))}
              </span>
            </span>
          </a>
        );
      })}
    </section>
  );
}
