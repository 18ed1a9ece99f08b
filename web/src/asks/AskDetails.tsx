import type { Ask } from "../api/types";
import { Markdown } from "../content/Markdown";
import { Patch } from "../content/Patch";
import { Output } from "../ui/Fold";
import { clock, visible } from "../ui/format";

export function AskDetails({ ask }: { ask: Ask }) {
  const facts = {
    Tool: ask.tool,
    In: ask.cwd && !ask.title.includes(ask.cwd) && ask.cwd,
    With: ask.variables?.join(" "),
    Files: ask.paths?.filter((path) => !ask.title.endsWith(` ${path}`)).join("\n"),
    Fetches: ask.urls?.join("\n"),
    Page: ask.url,
    "Allowed at": ask.allowsAt && clock(ask.allowsAt),
    "Rejected at": ask.rejectsAt && clock(ask.rejectsAt),
  };
  // A tool's arguments are shown exactly, since Markdown could hide a part of them.
  const Description = ask.tool ? Output : Markdown;
  return (
    <>
      {ask.command && <pre class="output whole">{visible(ask.command)}</pre>}
      {ask.description && <Description text={visible(ask.description)} />}
      {ask.patch && <Patch text={ask.patch} />}
      <dl class="facts small">
        {Object.entries(facts).map(
          ([name, value]) =>
            value && (
              <div key={name}>
                <dt>{name}</dt>
                <dd class="mono">{visible(value)}</dd>
              </div>
            ),
        )}
      </dl>
    </>
  );
}
