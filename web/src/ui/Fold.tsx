import { ChevronRight } from "lucide-preact";
import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";

/** A disclosure whose content costs nothing until it is opened. */
export function Fold({
  summary,
  startsOpen = false,
  children,
}: {
  summary: ComponentChildren;
  startsOpen?: boolean;
  children: ComponentChildren;
}) {
  const [isOpen, setOpen] = useState(startsOpen);
  return (
    <details class="fold" open={isOpen} onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>
        {summary}
        <ChevronRight class="chevron" />
      </summary>
      {isOpen && <div class="fold-body">{children}</div>}
    </details>
  );
}

export const Output = ({ text }: { text: string }) => (
  <pre class="output" tabIndex={0}>
    {text}
  </pre>
);
