import { Fragment } from "preact";
import { useMemo, useState } from "preact/hooks";
import { Button } from "../ui/Button";
import { Fold } from "../ui/Fold";
import { focused, Form } from "../ui/Form";
import { visible } from "../ui/format";
import { LineCounts } from "../ui/Status";
import { parsePatch, type FilePatch, type Line } from "./unified";

const LINES_A_PAGE = 400;
const OPEN_FILES = 12;
const SIGNS = { added: "+", removed: "−", same: "", hunk: "", remark: "" };

type OnComment = (prompt: string) => Promise<unknown>;

function commentOn(path: string, line: Line, comment: string) {
  const place = `${line.kind === "removed" ? "removed " : ""}line ${line.number}`;
  return `In ${path}, ${place}:\n> ${line.text}\n\n${comment}`;
}

function Lines({ file: { path, lines }, onComment }: { file: FilePatch; onComment?: OnComment }) {
  const [limit, setLimit] = useState(LINES_A_PAGE);
  const [chosen, choose] = useState<Line | null>(null);
  // The diff may be read anew while a comment is being written.
  const isChosen = ({ kind, number }: Line) =>
    !!chosen && chosen.number === number && (chosen.kind === "removed") === (kind === "removed");
  return (
    <div class="lines">
      {lines.slice(0, limit).map((line, at) => (
        <Fragment key={isChosen(line) ? "chosen" : at}>
          <div class={`line ${line.kind}`}>
            {onComment && line.number ? (
              <button
                class="number"
                aria-label={`Comment on ${line.kind} line ${line.number}`}
                onClick={() => choose(line)}
              >
                {line.number}
              </button>
            ) : (
              <span class="number">{line.number}</span>
            )}
            <span class="sign">{SIGNS[line.kind]}</span>
            <span>{visible(line.text.replace(/\r$/, ""))}</span>
          </div>
          {onComment && isChosen(line) && (
            <div class="comment">
              <Form
                submit="Send to the agent"
                onCancel={() => choose(null)}
                onSubmit={(entries) =>
                  onComment(commentOn(path, chosen ?? line, entries.text("comment"))).then(() => choose(null))
                }
              >
                <textarea
                  name="comment"
                  aria-label="Comment"
                  placeholder="What should change here?"
                  required
                  ref={focused}
                />
              </Form>
            </div>
          )}
        </Fragment>
      ))}
      {lines.length > limit && (
        <Button look="quiet" onClick={() => setLimit(limit * 4)}>
          Show more of its {lines.length} lines
        </Button>
      )}
    </div>
  );
}

export function Patch({ text, onComment }: { text: string; onComment?: OnComment }) {
  const files = useMemo(() => parsePatch(text), [text]);
  const count = (file: FilePatch, kind: Line["kind"]) => file.lines.filter((line) => line.kind === kind).length;
  return (
    <>
      {files.map((file, at) => (
        <div class="patch" key={file.path}>
          <Fold
            startsOpen={at < OPEN_FILES}
            summary={
              <>
                <span class="grow mono">{visible(file.path) || "Changes"}</span>
                <LineCounts added={count(file, "added")} removed={count(file, "removed")} />
              </>
            }
          >
            <Lines file={file} onComment={onComment} />
          </Fold>
        </div>
      ))}
    </>
  );
}
