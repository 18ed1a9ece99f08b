import {
  ArrowRightLeft,
  BookOpen,
  Brain,
  Circle,
  CircleCheck,
  CircleDot,
  Hand,
  Info,
  ShieldCheck,
} from "lucide-preact";
import type { Item, ItemOf } from "../api/types";
import { AskDetails } from "../asks/AskDetails";
import { Attachments } from "../content/Attachments";
import { Markdown } from "../content/Markdown";
import { openAsks } from "../state/lists";
import type { Row } from "../state/transcript";
import { Fold, Output } from "../ui/Fold";
import { clock, dotted, duration } from "../ui/format";
import { Sentence } from "../ui/Problem";
import { Status } from "../ui/Status";
import { reason } from "../ui/wording";
import { Ending } from "./Ending";
import { ToolCall } from "./ToolCall";

interface Context {
  thread: string;
  root: string;
  undone: number[];
  running: number | null;
}

function Plan({ steps }: ItemOf<"plan">) {
  const iconOf = (status: string) => ({ completed: CircleCheck, in_progress: CircleDot })[status] ?? Circle;
  return (
    <ol class="plan" aria-label="Plan">
      {steps.map(({ status, text }, at) => {
        const Icon = iconOf(status);
        return (
          <li key={at} data-status={status}>
            <Icon role="img" aria-label={status.replace("_", " ")} />
            {text}
          </li>
        );
      })}
    </ol>
  );
}

function body(item: Item, { thread, root, undone, running }: Context) {
  switch (item.kind) {
    case "prompt":
      // One that waits is shown in the queue.
      return (
        !item.queued && (
          <div class="bubble">
            {item.steers && <p class="dim small">Steered</p>}
            <p>{item.text}</p>
            <Attachments of={item.attachments} />
          </div>
        )
      );
    case "started":
      return (
        <p class="small dim">
          <strong>{item.settings.agent}</strong> {dotted(item.settings.model, item.settings.mode, clock(item.time))}
        </p>
      );
    case "message":
      return <Markdown text={item.text} />;
    case "thought":
      return (
        <Fold
          summary={
            <>
              <Brain />
              <span class="clip">Thought: {item.text.slice(0, 160).replaceAll("*", "")}</span>
            </>
          }
        >
          <Markdown text={item.text} />
        </Fold>
      );
    case "attachment":
      return <Attachments of={[item.attachment]} />;
    case "tool":
      return <ToolCall call={item} root={root} isLive={item.turn === running} />;
    case "plan":
      return <Plan {...item} />;
    case "ask":
      // The card beside the composer has the one that waits.
      if (!item.answer && openAsks.value.some(({ id }) => id === item.ask.id)) return null;
      return (
        <Fold
          summary={
            <>
              <Hand />
              <span class="clip">{item.ask.command ?? item.ask.title}</span>
              <span class="chip">{item.answer ?? "Waiting"}</span>
            </>
          }
        >
          <AskDetails ask={item.ask} />
        </Fold>
      );
    case "switched":
      return (
        <p class="divider">
          <ArrowRightLeft />
          <span>
            Switched from {item.from} to <strong>{item.to}</strong>: <Sentence text={item.reason} />
          </span>
        </p>
      );
    case "brief":
      return (
        <Fold
          summary={
            <>
              <BookOpen />
              <span class="clip">
                {item.isMemory ? "Memory" : "Brief"} sent to {item.agent}
              </span>
            </>
          }
        >
          <Output text={item.text} />
        </Fold>
      );
    case "note":
      return (
        <p class="aside">
          <Info />
          <span>
            <Sentence text={reason(item.text)} />
          </span>
        </p>
      );
    case "check":
      return (
        <Fold
          startsOpen={!item.ran.passed}
          summary={
            <>
              <ShieldCheck />
              <code class="clip">{item.ran.command}</code>
              <Status state={item.ran.passed ? "done" : "failed"} />
              {duration(item.ran.durationMs)}
            </>
          }
        >
          <Output text={item.ran.output || "It printed nothing."} />
        </Fold>
      );
    case "ended":
      return <Ending item={item} thread={thread} isUndone={undone.includes(item.turn ?? 0)} />;
    case "context":
      return null;
  }
}

export function ItemRow({ row, ...context }: Context & { row: Row }) {
  const item = row.value;
  const content = body(item, context);
  return content ? (
    <div class={`item ${context.undone.includes(item.turn ?? 0) ? "undone" : ""}`} data-kind={item.kind}>
      {content}
    </div>
  ) : null;
}
