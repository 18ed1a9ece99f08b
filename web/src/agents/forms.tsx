import { command } from "../api/client";
import type { Agent } from "../api/types";
import { agents } from "../state/lists";
import { go } from "../state/route";
import { openForm } from "../ui/Dialog";
import { Field, VERBATIM, type Entries } from "../ui/Form";
import { assignments, lines } from "../ui/format";

export function LaunchFields({ initial = [] }: { initial?: string[] }) {
  return (
    <>
      <Field label="Program or URL">
        <input name="program" {...VERBATIM} defaultValue={initial[0]} required />
      </Field>
      <Field label="Arguments" help="One to a line.">
        <textarea name="args" rows={2} {...VERBATIM} defaultValue={initial.slice(1).join("\n")} />
      </Field>
      <Field label="Variables" help="One `NAME=VALUE` to a line.">
        <textarea name="env" rows={2} {...VERBATIM} />
      </Field>
    </>
  );
}

export function launchOf(entries: Entries) {
  const program = entries.text("program");
  const url = /^(https?|wss?):\/\//.test(program) ? program : undefined;
  return { url, command: url ? [] : [program, ...lines(entries.text("args"))], env: assignments(entries.text("env")) };
}

export function openAddAgent() {
  const fields = (
    <>
      <Field label="Name">
        <input name="name" {...VERBATIM} required />
      </Field>
      <LaunchFields />
      <Field label="Behaves like">
        <select name="like">
          <option value="">No known agent</option>
          {agents.data.value
            ?.filter(({ custom }) => !custom)
            .map(({ id, name }) => (
              <option key={id} value={id}>
                {name}
              </option>
            ))}
        </select>
      </Field>
    </>
  );
  openForm("Add an agent", "Add", fields, async (entries) => {
    await command("add_agent", { name: entries.text("name"), like: entries.optional("like"), ...launchOf(entries) });
    agents.reload();
  });
}

export function openEditAgent(agent: Agent) {
  // A string or a list of them is the same in JSON and in TOML.
  const set = (key: string, value: string | string[]) =>
    command("set_config", { key: `agents.${agent.id}.${key}`, value: JSON.stringify(value) });
  openForm(`Edit ${agent.id}`, "Save", <LaunchFields initial={agent.command} />, async (entries) => {
    const launch = launchOf(entries);
    if (launch.url) await set("url", launch.url);
    else if (launch.command.join("\n") !== agent.command.join("\n")) await set("command", launch.command);
    for (const [name, value] of Object.entries(launch.env)) await set(`env.${name}`, value);
    agents.reload();
  });
}

export function openRemoveAgent({ id }: Agent) {
  openForm(`Remove ${id}?`, "Remove", <p>Its threads stay, and another agent can go on with them.</p>, async () => {
    await command("remove_agent", { name: id });
    agents.reload();
    go("#/agents");
  });
}
