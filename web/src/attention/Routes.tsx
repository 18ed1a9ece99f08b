import { command } from "../api/client";
import type { Schemas } from "../api/types";
import { stringify } from "../settings/toml";
import { Button } from "../ui/Button";
import { openForm } from "../ui/Dialog";
import { Field, VERBATIM } from "../ui/Form";
import { capital, lines } from "../ui/format";
import { Section } from "../ui/Page";
import { Setting } from "../ui/Setting";

const KINDS = { prose: "Prose", image: "Images", diff: "Diffs", ask: "Asks" };
const HELP =
  "One to a line: a device's name, or `earpiece`, `screen`, `phone`, `desk` or `nearest`. With none, it waits in the thread.";

type Kind = keyof typeof KINDS;

export function Routes({ routes, onChange }: { routes: Schemas["Routes"]; onChange: () => void }) {
  function edit(kind: Kind) {
    const field = (
      <Field label="Devices to try, in turn" help={HELP}>
        <textarea name="devices" rows={4} {...VERBATIM} defaultValue={routes[kind].join("\n")} />
      </Field>
    );
    openForm(`Route for ${KINDS[kind].toLowerCase()}`, "Save", field, (entries) =>
      command("set_config", { key: `routes.${kind}`, value: stringify(lines(entries.text("devices"))) }).then(onChange),
    );
  }
  function describe(kind: Kind) {
    const route = routes[kind].join(", or else ");
    if (kind === "ask") return route ? `The nearest device, and a card on ${route}` : "The nearest device";
    return capital(route) || "Waits in the thread";
  }
  return (
    <Section title="Routes" about="Each kind of content goes to the first of its devices that is present.">
      <ul class="list">
        {(Object.keys(KINDS) as Kind[]).map((kind) => (
          <Setting key={kind} name={KINDS[kind]} about={describe(kind)}>
            <Button onClick={() => edit(kind)}>Change</Button>
          </Setting>
        ))}
      </ul>
    </Section>
  );
}
