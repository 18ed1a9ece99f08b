import { Bot, Stethoscope } from "lucide-preact";
import { useState } from "preact/hooks";
import { command, get } from "../api/client";
import type { Agent, Schemas } from "../api/types";
import { agents } from "../state/lists";
import { useQuery } from "../state/query";
import { canControl } from "../state/session";
import { Button } from "../ui/Button";
import { Copyable } from "../ui/Copyable";
import { Output } from "../ui/Fold";
import { capital, dotted } from "../ui/format";
import { Empty, Loaded, Page, Section } from "../ui/Page";
import { Hint, Sentence } from "../ui/Problem";
import { StatusIcon } from "../ui/Status";
import { ABILITIES, AVAILABILITY, forgets } from "./abilities";
import { openEditAgent, openRemoveAgent } from "./forms";

function Diagnosis({ id }: { id: string }) {
  const [steps, setSteps] = useState<Schemas["CheckupStep"][]>([]);
  async function diagnose() {
    setSteps((await command("probe", { agents: [id] })).flatMap((checkup) => checkup.steps));
    agents.reload();
  }
  return (
    <Section
      title="Diagnosis"
      about="Starts it and opens a session, with no prompt."
      tools={
        <Button icon={Stethoscope} onClick={diagnose}>
          Diagnose
        </Button>
      }
    >
      <ol class="list">
        {steps.map(({ step, ok, detail, hint, stderr }) => (
          <li key={step}>
            <StatusIcon state={ok ? "done" : "failed"} />
            <div class="grow">
              <p>{capital(step)}</p>
              <p class="dim small">
                <Sentence text={detail} />
              </p>
              <Hint text={hint} />
              {stderr && <Output text={stderr} />}
            </div>
          </li>
        ))}
      </ol>
    </Section>
  );
}

function Details({ agent }: { agent: Agent }) {
  const can = agent.capabilities;
  const models = useQuery(() => get("/api/models", { agent: agent.id }), [agent.id], can.probed).data.value;
  const those = (value: boolean) =>
    ABILITIES.filter(([key]) => can[key] === value)
      .map(([, name]) => name)
      .join(", ");
  const facts = {
    Supports: those(true),
    Lacks: those(false),
    "Behaves like": agent.like,
    Models: models?.map(({ name }) => name).join(", "),
    Modes: can.modes.join(", "),
    "MCP servers": can.mcp?.join(", "),
    Instructions: dotted(can.instructions, can.instructionFile),
    "Signing in": can.signIn ?? can.signInMethods?.join(", "),
    Probed: can.probed ? `${can.probed}, ${can.live ? "on this machine" : "for this release of Segue"}` : "Not yet",
  };
  return (
    <>
      {!agent.installed && (
        <Section title="Install it" about="Run this in a terminal.">
          <Copyable text={`segue agents install ${agent.id}`} />
        </Section>
      )}
      {forgets(agent) && (
        <p class="notice">It cannot resume a session. After a restart, Segue rebuilds its context from a brief.</p>
      )}
      <Section title="What it can do">
        <dl class="facts">
          {Object.entries(facts).map(
            ([name, value]) =>
              value && (
                <div key={name}>
                  <dt>{name}</dt>
                  <dd>
                    <Sentence text={value} />
                  </dd>
                </div>
              ),
          )}
        </dl>
      </Section>
      {canControl.value && (
        <Section title="Command" tools={<Button onClick={() => openEditAgent(agent)}>Edit</Button>}>
          <Output text={agent.command.join(" ")} />
        </Section>
      )}
      {canControl.value && <Diagnosis id={agent.id} />}
      {canControl.value && agent.custom && (
        <div>
          <Button look="danger" onClick={() => openRemoveAgent(agent)}>
            Remove this agent
          </Button>
        </div>
      )}
    </>
  );
}

export function AgentDetail({ id }: { id: string }) {
  const agent = agents.data.value?.find((row) => row.id === id);
  return (
    <Page
      title={id}
      subtitle={agent && dotted(agent.name, agent.capabilities.version, AVAILABILITY[agent.availability])}
      back="#/agents"
    >
      <Loaded query={agents}>
        {() => (agent ? <Details agent={agent} /> : <Empty icon={Bot} title="There is no such agent" />)}
      </Loaded>
    </Page>
  );
}
