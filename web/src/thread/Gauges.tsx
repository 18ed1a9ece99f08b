import type { Thread } from "../api/types";
import type { Transcript } from "../state/transcript";
import { compact, dollars } from "../ui/format";
import { stateOf, Status } from "../ui/Status";

export function Gauges({ thread, transcript }: { thread: Thread; transcript: Transcript }) {
  const context = transcript.context.value;
  const cost = thread.sessions.reduce((sum, session) => sum + (session.cost ?? 0), 0);
  return (
    <div class="gauges dim small">
      <span class="grow" role="status">
        {thread.status !== "idle" && <Status state={stateOf(thread)} />}
      </span>
      {context && (
        <span class="cluster">
          <progress aria-label="Context used" value={context.used} max={context.size} />
          {compact(context.used)} of {compact(context.size)}
        </span>
      )}
      {cost > 0 && <span title="What its agents' sessions have cost">{dollars(cost)}</span>}
    </div>
  );
}
