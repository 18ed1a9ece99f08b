import { useState } from "preact/hooks";
import { AgentOptions } from "../agents/AgentOptions";
import { command, get } from "../api/client";
import type { Schemas } from "../api/types";
import { ALLOWS } from "../composer/choices";
import { installedAgents } from "../state/lists";
import { useQuery } from "../state/query";
import { go } from "../state/route";
import { project, ProjectField } from "../thread/ProjectField";
import { Check, Field, Form, Options, VERBATIM, type Entries } from "../ui/Form";
import { assignments, lines } from "../ui/format";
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

function Race() {
  // The first that passes leaves nothing to judge or to blend.
  const [takesFirst, setTakesFirst] = useState(false);
  return (
    <>
      <Field label="Task">
        <textarea name="task" rows={4} required placeholder="Each agent gets this, in a worktree of its own" />
      </Field>
      <AgentChoice />
      <Field label="Check" help="A command that proves an attempt, such as `cargo test`.">
        <input name="check" {...VERBATIM} />
      </Field>
      <Field
        label="Protected paths"
        help="The check sees these as they were. One glob to a line; `default` stands for the usual tests and their settings, and `none` protects nothing."
      >
        <textarea name="protect" rows={2} placeholder="default" {...VERBATIM} />
      </Field>
      <Check name="first" label="Stop at the first attempt that passes" onChange={setTakesFirst} />
      <Field label="Judge">
        <select name="judge" disabled={takesFirst}>
          <AgentOptions none="None: the smallest passing diff wins" />
        </select>
      </Field>
      <Field label="Blend" help="This agent reconciles the diffs into one more attempt, which competes with them.">
        <select name="blend" disabled={takesFirst}>
          <AgentOptions none="None" />
        </select>
      </Field>
    </>
  );
}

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
  return {
    kind: "race",
    agents,
    protect: lines(entries.text("protect")),
    judge: entries.optional("judge"),
    blend: entries.optional("blend"),
    first: entries.has("first"),
  };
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
