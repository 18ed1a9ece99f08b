import { FileText, Globe, Pencil, Search, SquareTerminal, Trash2, Wrench, type LucideIcon } from "lucide-preact";
import type { ItemOf } from "../api/types";
import { Attachments } from "../content/Attachments";
import { Patch } from "../content/Patch";
import { Fold, Output } from "../ui/Fold";
import { Status, StatusIcon } from "../ui/Status";

const ICONS: Record<string, LucideIcon> = {
  read: FileText,
  edit: Pencil,
  delete: Trash2,
  search: Search,
  execute: SquareTerminal,
  fetch: Globe,
};

// eslint-disable-next-line no-control-regex -- a terminal's colours and cursor moves begin with ESC
const ESCAPES = /\x1b\[[0-?]*[ -/]*[@-~]/g;

export function ToolCall({ call, root, isLive }: { call: ItemOf<"tool">; root: string; isLive: boolean }) {
  const Icon = ICONS[call.tool] ?? Wrench;
  const relative = (text: string) => text.replaceAll(`${root}/`, "");
  const summary = (
    <>
      <Icon />
      <span class={`clip ${call.tool === "execute" ? "mono" : ""}`}>{relative(call.title)}</span>
      {call.bySubagent && <span class="chip">Subagent</span>}
      {call.status === "unfinished" ? (
        isLive ? (
          <StatusIcon state="running" />
        ) : (
          <span class="chip">Unfinished</span>
        )
      ) : (
        call.status !== "completed" && <Status state={call.status} />
      )}
    </>
  );
  return (
    <>
      <Fold summary={summary}>
        {!call.patches.length && <p class="mono dim">{relative(call.paths.join(", ") || call.title)}</p>}
        {call.patches.map((patch, at) => (
          <Patch key={at} text={patch} />
        ))}
        {call.output && <Output text={call.output.replace(ESCAPES, "")} />}
      </Fold>
      <Attachments of={call.attachments} />
    </>
  );
}
