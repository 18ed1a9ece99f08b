import { ArrowDown } from "lucide-preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import type { Thread } from "../api/types";
import type { Transcript } from "../state/transcript";
import { Button } from "../ui/Button";
import { Loading } from "../ui/Page";
import { attempt } from "../ui/Toasts";
import { ItemRow } from "./ItemRow";

/** So many rows are mounted while the reader is at the end, and so many more with each step back. */
const WINDOW = 60;
const NEAR_PX = { end: 40, start: 400 };

export function Rows({ transcript, thread }: { transcript: Transcript; thread: Thread }) {
  const scroller = useRef<HTMLDivElement>(null);
  /** Once the reader has left the end, the `at` of the first row that is mounted. */
  const [from, setFrom] = useState<number | null>(null);
  const place = useRef({ follows: true, top: 0, fromEnd: null as number | null, isLoading: false }).current;

  const rows = transcript.rows.value ?? [];
  const indexOf = (at: number) => Math.max(0, transcript.rows.peek()?.findIndex((row) => row.peek().at >= at) ?? 0);
  const first = from === null ? Math.max(0, rows.length - WINDOW) : indexOf(from);
  const firstAt = rows[first]?.peek().at ?? Infinity;
  const hasEarlier = first > 0 || transcript.before.value !== null;

  function toEnd() {
    const element = scroller.current;
    if (!element) return;
    element.scrollTop = element.scrollHeight;
    place.top = element.scrollTop;
  }

  function follow() {
    place.follows = true;
    setFrom(null);
    toEnd();
  }

  async function showEarlier() {
    if (place.isLoading) return;
    place.isLoading = true;
    if (first === 0) await attempt(() => transcript.loadOlder());
    place.isLoading = false;
    const at = transcript.rows.peek()?.[Math.max(0, indexOf(firstAt) - WINDOW)]?.peek().at;
    if (!scroller.current || at === undefined || at === firstAt) return;
    place.follows = false;
    place.fromEnd = scroller.current.scrollHeight - scroller.current.scrollTop;
    setFrom(at);
  }

  function onScroll({ scrollTop, scrollHeight, clientHeight }: HTMLElement) {
    const wentUp = scrollTop < place.top;
    place.top = scrollTop;
    if (scrollHeight - scrollTop - clientHeight < NEAR_PX.end) {
      if (!place.follows && !wentUp) follow();
    } else if (wentUp) {
      place.follows = false;
      setFrom((known) => known ?? firstAt);
      if (hasEarlier && scrollTop < NEAR_PX.start) void showEarlier();
    }
  }

  useLayoutEffect(() => {
    const observer = new ResizeObserver(() => place.follows && toEnd());
    for (const element of [scroller.current, scroller.current?.firstElementChild])
      if (element) observer.observe(element);
    return () => observer.disconnect();
  }, []);

  useLayoutEffect(() => {
    if (place.follows) toEnd();
    else if (scroller.current && place.fromEnd !== null)
      scroller.current.scrollTop = scroller.current.scrollHeight - place.fromEnd;
    place.fromEnd = null;
  }, [firstAt]);

  // Rows whose props stay the same are not drawn again.
  const undone = useMemo(() => thread.undone, [thread.undone.join()]);
  return (
    <div class="rows">
      <div
        class="scroll"
        ref={scroller}
        tabIndex={0}
        role="region"
        aria-label="Transcript"
        onScroll={(event) => onScroll(event.currentTarget)}
      >
        <div class="transcript">
          {!transcript.rows.value && <Loading />}
          {hasEarlier && (
            <Button look="quiet" onClick={showEarlier}>
              Show earlier
            </Button>
          )}
          {rows.slice(first).map((row) => (
            <ItemRow
              key={row.peek().id}
              row={row}
              thread={thread.id}
              root={thread.root}
              undone={undone}
              running={thread.running}
            />
          ))}
        </div>
      </div>
      {from !== null && (
        <div class="to-end">
          <Button icon={ArrowDown} label="Go to the latest" onClick={follow} />
        </div>
      )}
    </div>
  );
}
