import { Plug, Plus, Trash2 } from "lucide-preact";
import { stringify } from "./toml";
import { launchOf, LaunchFields } from "../agents/forms";
import { command } from "../api/client";
import { useLive } from "../state/query";
import { Button } from "../ui/Button";
import { openForm } from "../ui/Dialog";
import { Check, Field, VERBATIM } from "../ui/Form";
import { counted, dotted } from "../ui/format";
import { Empty, Loaded, Section } from "../ui/Page";
import { Sentence } from "../ui/Problem";

export function Servers() {
  const query = useLive(() => command("list_servers", {}), []);
  const set = (name: string, value?: string) =>
    command("set_config", { key: `mcp_servers.${name}`, value }).then(query.reload);
  function add() {
    const fields = (
      <>
        <Field label="Name">
          <input name="name" {...VERBATIM} pattern="[\w\-]+" title="Letters, digits, - and _" required />
        </Field>
        <LaunchFields />
        <Check name="gateway" label="Behind the gateway, so that its tools cost no context until needed" checked />
      </>
    );
    openForm("Add an MCP server", "Add", fields, (entries) => {
      const {
        url,
        command: [program = "", ...args],
        env,
      } = launchOf(entries);
      const gateway = entries.has("gateway");
      return set(entries.text("name"), stringify(url ? { url, gateway } : { command: program, args, env, gateway }));
    });
  }
  return (
    <Section
      title="MCP servers"
      about="Every agent's sessions get these."
      tools={
        <Button icon={Plus} onClick={add}>
          Add
        </Button>
      }
    >
      <Loaded query={query}>
        {(servers) =>
          servers.length ? (
            <ul class="list">
              {servers.map(({ name, transport, gateway, tools, problem }) => (
                <li key={name}>
                  <div class="grow">
                    <p>{name}</p>
                    <p class="dim small">
                      {dotted(transport, gateway && "behind the gateway", tools !== null && counted(tools, "tool"))}
                    </p>
                    {problem && (
                      <p class="bad small">
                        <Sentence text={problem} />
                      </p>
                    )}
                  </div>
                  <Button
                    look="quiet"
                    icon={Trash2}
                    label={`Remove ${name}`}
                    onClick={() =>
                      openForm(`Remove ${name}?`, "Remove", <p>New sessions will not have its tools.</p>, () =>
                        set(name),
                      )
                    }
                  />
                </li>
              ))}
            </ul>
          ) : (
            <Empty icon={Plug} title="No servers yet">
              <p>
                <code>segue mcp import</code> takes over those of Claude, Gemini, Cursor and VS Code.
              </p>
            </Empty>
          )
        }
      </Loaded>
    </Section>
  );
}
