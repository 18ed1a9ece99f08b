import { Check, CircleAlert, CircleDashed, Hand, LoaderCircle, Minus } from "lucide-preact";
import type { Schemas, Task } from "../api/types";
import { words } from "./format";

type State = Schemas["Status"] | Schemas["Outcome"];

export const stateOf = ({
  status,
  outcome,
}: {
  status: Schemas["Status"];
  outcome: Schemas["Outcome"] | null;
}): State => (status === "idle" ? (outcome ?? status) : status);

export function taskState(task: Task | undefined): State {
  if (!task) return "queued";
  if (task.ask) return "waiting";
  return task.phase ? "running" : (task.outcome ?? "running");
}

function lookOf(state: State) {
  switch (state) {
    case "running":
      return { Icon: LoaderCircle, tone: "busy", name: "Running" };
    case "waiting":
      return { Icon: Hand, tone: "warn", name: "Needs you" };
    case "queued":
      return { Icon: CircleDashed, tone: "dim", name: "Queued" };
    case "moving":
      return { Icon: CircleDashed, tone: "warn", name: "Moving" };
    case "done":
    case "adopted":
      return { Icon: Check, tone: "good", name: words(state) };
    case "idle":
    case "closed":
    case "cancelled":
      return { Icon: Minus, tone: "dim", name: words(state) };
    default:
      return { Icon: CircleAlert, tone: "bad", name: words(state) };
  }
}

export function StatusIcon({ state }: { state: State }) {
  const { Icon, tone, name } = lookOf(state);
  return (
    <span class={`status ${tone}`} role="img" aria-label={name} title={name}>
      <Icon />
    </span>
  );
}

export function Status({ state }: { state: State }) {
  const { Icon, tone, name } = lookOf(state);
  return (
    <span class={`status ${tone}`}>
      <Icon />
      {name}
    </span>
  );
}

export function LineCounts({ added, removed }: { added?: number | null; removed?: number | null }) {
  return (
    <span class="counts">
      <span class="good">+{added ?? 0}</span> <span class="bad">−{removed ?? 0}</span>
    </span>
  );
}
