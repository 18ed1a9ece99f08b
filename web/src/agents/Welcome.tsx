import { useState } from "preact/hooks";
import { agents } from "../state/lists";
import { Button } from "../ui/Button";
import { Copyable } from "../ui/Copyable";
import { Field } from "../ui/Form";
import { openAddAgent } from "./forms";

export function Welcome() {
  const all = agents.data.value ?? [];
  const [id, setId] = useState((all.find(({ availability }) => availability === "needs_adapter") ?? all[0])?.id);
  return (
    <div class="stack start">
      <h2>Welcome to Segue</h2>
      <p class="dim">It runs your coding agents and keeps the conversation. No agent is installed yet.</p>
      <ol class="steps">
        <li class="stack">
          <Field label="Choose an agent">
            <select value={id} onChange={(event) => setId(event.currentTarget.value)}>
              {all.map((agent) => (
                <option key={agent.id} value={agent.id}>
                  {agent.name}
                </option>
              ))}
            </select>
          </Field>
        </li>
        <li class="stack tight">
          <p class="strong">Install it and sign in, in a terminal</p>
          <Copyable text={`segue agents install ${id} && segue agents login ${id}`} />
        </li>
        <li class="stack tight">
          <p class="strong">Come back, and write your first prompt</p>
          <div class="cluster">
            <Button look="primary" onClick={agents.reload}>
              Look again
            </Button>
            <Button look="quiet" onClick={openAddAgent}>
              Add an agent of your own
            </Button>
          </div>
        </li>
      </ol>
    </div>
  );
}
