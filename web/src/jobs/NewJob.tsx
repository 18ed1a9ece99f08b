import { command, get } from "../api/client";
import type { Schemas } from "../api/types";
import { ALLOWS } from "../composer/choices";
import { installedAgents } from "../state/lists";
import { useQuery } from "../state/query";
import { go } from "../state/route";
import { project, ProjectField } from "../thread/ProjectField";
import { Check, Field, Form, Options, VERBATIM, type Entries } from "../ui/Form";
import { assignments } from "../ui/format";
import { Page, Tabs } from "../ui/Page";

const KINDS = { race: "Race", flow: "Flow", batch: "Batch" };

function AgentChoice() {
  const standings = useQuery(() => get("/api/standings", { cwd: project() }), [project()]).data.value;
  function label(id: string) {
    const record = standings?.find(({ agent }) => agent === id);
    return record ? `${id} (won ${record.wins} of ${record.races})` : id;
  }
  return (
    <fieldset>
      <legend>Agents</legend>
      {installedAgents.value.map(({ id }) => (
        <Check key={id} name="agents" value={id} label={label(id)} />
      ))}
      {!installedAgents.value.length && <a href="#/agents">Add an agent first</a>}
    </fieldset>
  );
}

const Race = () => (
  <>
    <Field label="Task">
      <textarea name="task" rows={4} required placeholder="Each agent gets this, in a worktree of its own" />
    </Field>
    <AgentChoice />
    <Field
      label="Check"
      help="A command that proves an attempt, such as `cargo test`. Your tests are protected from the agents."
    >
      <input name="check" {...VERBATIM} />
    </Field>
    <Field label="Judge">
      <select name="judge">
        <option value="">None: the smallest diff that passes wins</option>
        {installedAgents.value.map(({ id }) => (
          <option key={id}>{id}</option>
        ))}
      </select>
    </Field>
    <Check name="first" label="Stop at the first attempt that passes" />
  </>
);

const Flow = () => (
  <>
    <Field label="Flow file" help="A flow runs commands as you, so read one before you run it.">
      <input name="file" type="file" accept=".toml" required />
    </Field>
    <Field label="Inputs" help="One `NAME=VALUE` to a line.">
      <textarea name="inputs" rows={3} {...VERBATIM} />
    </Field>
  </>
);

const Batch = () => (
  <>
    <Field label="Rows" help="CSV with a header, or JSON Lines.">
      <input name="file" type="file" required />
    </Field>
    <Field label="Prompt for each row" help="A column is `{{ name }}`. Leave it empty if each row has a `prompt`.">
      <textarea name="template" rows={3} />
    </Field>
    <AgentChoice />
  </>
);

async function planOf(kind: string, entries: Entries): Promise<Schemas["PlanInput"]> {
  const [agents, chosen] = [entries.texts("agents"), entries.get("file")];
  const file = chosen instanceof File ? { name: chosen.name, text: await chosen.text() } : undefined;
  if (kind === "flow") return { kind, file, inputs: assignments(entries.text("inputs")) };
  if (kind === "batch") return { kind, file, agents, template: entries.optional("template") };
  return { kind: "race", agents, judge: entries.optional("judge"), first: entries.has("first") };
}

export function NewJob({ kind = "race" }: { kind?: string }) {
  async function start(entries: Entries) {
    const content = entries.texts("task").map((text) => ({ type: "text", text }));
    const flags = {
      cwd: project(),
      content,
      check: entries.optional("check"),
      allow: entries.optional("allow") as Schemas["Allow"] | undefined,
      detached: true,
    };
    go(`#/jobs/${(await command("start_job", { plan: await planOf(kind, entries), flags })).thread}`);
  }
  return (
    <Page title="New job" back="#/jobs">
      <Tabs label="Kinds of job" base="#/start" names={KINDS} current={kind} />
      <Form submit={`Start the ${kind}`} onSubmit={start}>
        {kind === "flow" ? <Flow /> : kind === "batch" ? <Batch /> : <Race />}
        <Field label="Permissions">
          <select name="allow">
            <Options of={{ "": `The default for a ${kind}`, ...ALLOWS }} />
          </select>
        </Field>
        <ProjectField />
      </Form>
    </Page>
  );
}
