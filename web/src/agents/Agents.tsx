import { Check, Minus, Plus, Stethoscope } from "lucide-preact";
import { command, get } from "../api/client";
import type { Agent } from "../api/types";
import { agents, installedAgents } from "../state/lists";
import { useQuery } from "../state/query";
import { canControl } from "../state/session";
import { Button } from "../ui/Button";
import { counted } from "../ui/format";
import { Loaded, Page, Section } from "../ui/Page";
import { tell } from "../ui/Toasts";
import { ABILITIES, AVAILABILITY } from "./abilities";
import { openAddAgent } from "./forms";

function Mark({ can }: { can: boolean | null }) {
  if (can === null)
    return (
      <span class="dim" role="img" aria-label="Not probed" title="Not probed">
        ?
      </span>
    );
  return can ? <Check class="good" role="img" aria-label="Yes" /> : <Minus class="dim" role="img" aria-label="No" />;
}

function Matrix({ rows }: { rows: Agent[] }) {
  return (
    <div class="table" tabIndex={0}>
      <table class="matrix">
        <thead>
          <tr>
            <th>Agent</th>
            {ABILITIES.map(([key, name]) => (
              <th key={key}>{name}</th>
            ))}
            <th>ACP</th>
          </tr>
        </thead>
        <tbody>
          {rows.map(({ id, availability, capabilities }) => (
            <tr key={id}>
              <th scope="row">
                <a href={`#/agents/${id}`}>{id}</a>
                {availability === "needs_adapter" && <p class="dim small">{AVAILABILITY[availability]}</p>}
              </th>
              {ABILITIES.map(([key]) => (
                <td key={key}>
                  <Mark can={capabilities[key]} />
                </td>
              ))}
              <td class="dim">{capabilities.protocols?.join(", ") ?? "?"}</td>
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

async function probeAll() {
  const checkups = await command("probe", { agents: [] });
  const failed = checkups.filter(({ ok }) => !ok).map(({ agent }) => agent);
  agents.reload();
  tell(
    failed.length
      ? `Not working: ${failed.join(", ")}. Open one to diagnose it.`
      : `${counted(checkups.length, "agent")} answered`,
  );
}

export function Agents() {
  const findings = useQuery(() => get("/api/findings"), [], agents.data.value).data.value;
  const installed = installedAgents.value;
  return (
    <Page
      title="Agents"
      tools={
        canControl.value && (
          <Button look="primary" icon={Plus} onClick={openAddAgent}>
            Add an agent
          </Button>
        )
      }
    >
      <Loaded query={agents}>
        {(all) => (
          <>
            <Section
              title="Installed"
              tools={
                canControl.value &&
                installed.length > 0 && (
                  <Button icon={Stethoscope} onClick={probeAll}>
                    Probe all
                  </Button>
                )
              }
            >
              {installed.length ? (
                <Matrix rows={installed} />
              ) : (
                <p class="dim">None yet. Choose one below to see how to get it.</p>
              )}
              <ul class="stack tight dim">
                {findings?.map((finding) => (
                  <li key={finding}>{finding}</li>
                ))}
              </ul>
            </Section>
            {all.length > installed.length && (
              <Section title="Not installed">
                <Matrix rows={all.filter((agent) => !agent.installed)} />
              </Section>
            )}
          </>
        )}
      </Loaded>
    </Page>
  );
}
