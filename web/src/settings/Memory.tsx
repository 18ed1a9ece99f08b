import { Brain, Pencil, Pin, PinOff, Plus, Trash2 } from "lucide-preact";
import { command } from "../api/client";
import type { Schemas } from "../api/types";
import { useLive } from "../state/query";
import { canControl } from "../state/session";
import { project, ProjectField } from "../thread/ProjectField";
import { Button } from "../ui/Button";
import { openForm } from "../ui/Dialog";
import { Check, Field, Options } from "../ui/Form";
import { dotted } from "../ui/format";
import { Empty, Loaded, Section } from "../ui/Page";

const KINDS = { decision: "Decision", preference: "Preference", fact: "Fact" };
const Text = ({ initial }: { initial?: string }) => (
  <Field label="Text">
    <textarea name="text" rows={4} defaultValue={initial} required />
  </Field>
);

export function Memory() {
  const ask = (request: Schemas["MemoryRequestInput"]) => command("memory", { cwd: project(), request });
  const query = useLive(() => ask({ type: "list" }), [project()]);
  const change = (request: Schemas["MemoryRequestInput"]) => ask(request).then(query.reload);
  function add() {
    const fields = (
      <>
        <Text />
        <Field label="Kind">
          <select name="kind">
            <Options of={KINDS} />
          </select>
        </Field>
        <Check name="user" label="For every project" />
      </>
    );
    openForm("Add a memory", "Add", fields, (entries) =>
      change({
        type: "add",
        text: entries.text("text"),
        kind: entries.text("kind") as Schemas["MemoryKind"],
        user: entries.has("user"),
      }),
    );
  }
  const tools = ({ id, text, pinned }: Schemas["Memory"]) => (
    <span class="cluster tight">
      <Button
        look="quiet"
        icon={pinned ? PinOff : Pin}
        label={pinned ? "Unpin" : "Pin"}
        onClick={() => change({ type: "edit", id, pinned: !pinned })}
      />
      <Button
        look="quiet"
        icon={Pencil}
        label="Edit"
        onClick={() =>
          openForm("Edit the memory", "Save", <Text initial={text} />, (entries) =>
            change({ type: "edit", id, text: entries.text("text") }),
          )
        }
      />
      <Button
        look="quiet"
        icon={Trash2}
        label="Forget"
        onClick={() => openForm("Forget this?", "Forget", <p>{text}</p>, () => change({ type: "remove", id }))}
      />
    </span>
  );
  return (
    <Section
      title="Memory"
      about="What every agent is told: always if it is pinned, or else when it fits the prompt."
      tools={
        canControl.value && (
          <Button icon={Plus} onClick={add}>
            Add
          </Button>
        )
      }
    >
      <ProjectField />
      <Loaded query={query}>
        {({ entries, problems }) => (
          <>
            {problems.map((problem) => (
              <p key={problem} class="notice bad">
                {problem}
              </p>
            ))}
            {!entries.length && <Empty icon={Brain} title="Nothing is remembered yet" />}
            <ul class="list">
              {entries.map((memory) => (
                <li key={memory.id}>
                  <div class="grow">
                    <p class="prewrap">{memory.text}</p>
                    <p class="dim small">
                      {dotted(
                        KINDS[memory.kind],
                        memory.scope === "user" && "every project",
                        memory.pinned && "pinned",
                      )}
                    </p>
                  </div>
                  {canControl.value && tools(memory)}
                </li>
              ))}
            </ul>
          </>
        )}
      </Loaded>
    </Section>
  );
}
