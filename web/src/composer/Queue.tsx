import { ArrowUp, Pencil, X } from "lucide-preact";
import { command } from "../api/client";
import type { Schemas } from "../api/types";
import { useLive } from "../state/query";
import { canControl } from "../state/session";
import { Button } from "../ui/Button";
import { openForm } from "../ui/Dialog";
import { Field } from "../ui/Form";

export function Queue({ thread }: { thread: string }) {
  const query = useLive(() => command("queue", { thread }), [thread]);
  const apply = (change: Schemas["QueueChangeInput"]) => command("queue", { thread, change }).then(query.reload);
  function edit({ turn, text }: Schemas["QueuedPrompt"]) {
    const field = (
      <Field label="Text">
        <textarea name="text" rows={5} defaultValue={text} required />
      </Field>
    );
    openForm("Edit the queued prompt", "Save", field, (entries) =>
      apply({ type: "edit", turn, text: entries.text("text") }),
    );
  }
  return (
    <ol class="list queue" aria-label="Queue">
      {query.data.value?.map((prompt, at) => (
        <li key={prompt.turn}>
          <span class="dim small">{at ? "Then" : "Next"}</span>
          <span class="grow clip">{prompt.text}</span>
          {canControl.value && (
            <span class="cluster tight">
              {at > 0 && (
                <Button
                  look="quiet"
                  icon={ArrowUp}
                  label="Move up"
                  onClick={() => apply({ type: "move", turn: prompt.turn, place: at })}
                />
              )}
              <Button look="quiet" icon={Pencil} label="Edit" onClick={() => edit(prompt)} />
              <Button
                look="quiet"
                icon={X}
                label="Remove"
                onClick={() => apply({ type: "remove", turn: prompt.turn })}
              />
            </span>
          )}
        </li>
      ))}
    </ol>
  );
}
