import { GitFork, Redo2, Undo2 } from "lucide-preact";
import type { ItemOf } from "../api/types";
import { canControl } from "../state/session";
import { Button } from "../ui/Button";
import { Fold, Output } from "../ui/Fold";
import { compact, counted, dollars, dotted, duration } from "../ui/format";
import { Hint, Sentence } from "../ui/Problem";
import { Status } from "../ui/Status";
import { fork, undo } from "./manage";

export function Ending({ item, thread, isUndone }: { item: ItemOf<"ended">; thread: string; isUndone: boolean }) {
  const { ending, filesChanged } = item;
  const turn = item.turn ?? undefined;
  return (
    <>
      {(ending.detail ?? ending.hint) && (
        <div class={`notice ${["done", "adopted", "cancelled"].includes(ending.outcome) ? "" : "bad"}`}>
          {ending.detail && (
            <p>
              <Sentence text={ending.detail} />
            </p>
          )}
          {item.isLast && <Hint text={ending.hint} />}
          {ending.stderr && (
            <Fold summary="What the agent printed">
              <Output text={ending.stderr} />
            </Fold>
          )}
        </div>
      )}
      <div class="cluster small dim">
        <Status state={ending.outcome} />
        <span>
          {dotted(
            duration(ending.durationMs),
            ending.usage && `${compact(ending.usage.totalTokens)} tokens`,
            ending.cost && dollars(ending.cost),
          )}
        </span>
        {filesChanged > 0 && (
          <a href={`#/threads/${thread}/changes/${turn}`}>{counted(filesChanged, "file")} changed</a>
        )}
        {isUndone && <span class="chip">Undone</span>}
        {item.isLast && canControl.value && (
          <span class="turn-tools">
            <Button
              look="quiet"
              icon={isUndone ? Redo2 : Undo2}
              label={`${isUndone ? "Redo" : "Undo"} turn ${turn}`}
              onClick={() => undo(thread, turn, isUndone)}
            />
            <Button look="quiet" icon={GitFork} label={`Fork from turn ${turn}`} onClick={() => fork(thread, turn)} />
          </span>
        )}
      </div>
    </>
  );
}
