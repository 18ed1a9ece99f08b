import { useLayoutEffect, useRef } from "preact/hooks";
import { visible } from "../ui/format";
import { Section } from "../ui/Page";
import { Problem } from "../ui/Problem";
import { lines } from "./conversation";
import { Phrases } from "./Phrases";

const NEAR_THE_END_PX = 60;

/** What was heard and answered. It follows the end only while the reader is there. */
export function Exchange() {
  const box = useRef<HTMLDivElement>(null);
  const follows = useRef(true);
  useLayoutEffect(() => {
    if (follows.current && lines.value.length) box.current?.scrollTo(0, box.current.scrollHeight);
  }, [lines.value]);
  return (
    <div
      class="scroll"
      tabIndex={0}
      ref={box}
      onScroll={({ currentTarget: { scrollHeight, scrollTop, clientHeight } }) =>
        (follows.current = !lines.value.length || scrollHeight - scrollTop - clientHeight < NEAR_THE_END_PX)
      }
    >
      <div class="page">
        {!lines.value.length && (
          <Section title="What you can say">
            <Phrases />
          </Section>
        )}
        {/* It is spoken already, so a screen reader is not to read it out as well. */}
        <div class="exchange" role="log" aria-live="off" aria-label="Heard and answered">
          {lines.value.map(({ key, from, text, error }) =>
            from === "error" ? (
              <Problem key={key} error={error} />
            ) : (
              <p key={key} class={`from-${from}`}>
                {visible(text)}
              </p>
            ),
          )}
        </div>
      </div>
    </div>
  );
}
