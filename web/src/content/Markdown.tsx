import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { Button } from "../ui/Button";
import { attempt, copy } from "../ui/Toasts";
import { draw, settle } from "./blocks";

/** Of a message that arrives longer than this, only the end is drawn at first. */
const LONGEST = 40_000;
/** Code is coloured once it has stood still for this long. */
const STILL_MS = 120;

function enhance(fragment: DocumentFragment) {
  for (const code of fragment.querySelectorAll<HTMLElement>("pre > code")) {
    const button = Object.assign(document.createElement("button"), { className: "copy", ariaLabel: "Copy the code" });
    button.onclick = () => void attempt(() => copy(code.textContent));
    code.before(button);
    setTimeout(() => {
      // Without the highlighter, as when offline, the code stays plain.
      if (code.isConnected && code.className)
        import("./highlight").then(
          ({ highlight }) => highlight(code),
          () => undefined,
        );
    }, STILL_MS);
  }
  return fragment;
}

/** As the text grows, only its last block is drawn again. */
function Blocks({ text }: { text: string }) {
  const root = useRef<HTMLDivElement>(null);
  const drawn = useRef({ settled: "", open: [] as ChildNode[] });
  useLayoutEffect(() => {
    const state = drawn.current;
    if (!text.startsWith(state.settled)) {
      state.settled = "";
      root.current?.replaceChildren();
    }
    const { settled, open, length } = settle(text.slice(state.settled.length));
    const tail = enhance(draw(open));
    state.open.forEach((node) => node.remove());
    state.open = [...tail.childNodes];
    state.settled = text.slice(0, state.settled.length + length);
    if (settled.length) root.current?.append(enhance(draw(settled)));
    root.current?.append(tail);
  }, [text]);
  return <div class="markdown" ref={root} />;
}

export function Markdown({ text }: { text: string }) {
  const [isWhole, setWhole] = useState(false);
  const shown = useRef({ text: "", start: 0 }).current;
  // Text that streams in keeps its start, however long it grows.
  if (!text.startsWith(shown.text) || text.length - shown.text.length > LONGEST) {
    shown.start = text.length > LONGEST ? text.indexOf("\n", text.length - LONGEST / 2) + 1 : 0;
  }
  shown.text = text;
  const start = isWhole ? 0 : shown.start;
  return (
    <>
      {start > 0 && <Button onClick={() => setWhole(true)}>Show the start of this message</Button>}
      <Blocks text={text.slice(start).replaceAll("\r\n", "\n")} />
    </>
  );
}
