import type { Schemas } from "../api/types";
import { installedAgents } from "../state/lists";
import { ALLOWS, type Choices } from "./choices";

interface Props {
  label: string;
  value: string;
  options: (readonly [string, string])[];
  onChange: (value: string) => void;
}

function Picker({ label, value, options, onChange }: Props) {
  const all = options.some(([id]) => id === value) ? options : [[value, value || label], ...options];
  if (!options.length && !value) return null;
  return (
    <select
      class="pill"
      aria-label={label}
      title={label}
      value={value}
      onChange={(event) => onChange(event.currentTarget.value)}
    >
      {all.map(([id, name]) => (
        <option key={id} value={id}>
          {name}
        </option>
      ))}
    </select>
  );
}

export function Pickers({ choices: { agent, shown, models, choose } }: { choices: Choices }) {
  const modes = agent?.capabilities.modes ?? [];
  return (
    <div class="pickers">
      <Picker
        label="Agent"
        value={shown.agent}
        options={installedAgents.value.map(({ id }) => [id, id])}
        onChange={(id) => choose({ agent: id })}
      />
      <Picker label="Model" value={shown.model} options={models} onChange={(model) => choose({ model })} />
      <Picker
        label="Mode"
        value={shown.mode}
        options={modes.map((mode) => [mode, mode])}
        onChange={(mode) => choose({ mode })}
      />
      <Picker
        label="Permissions"
        value={shown.allow}
        options={Object.entries(ALLOWS)}
        onChange={(allow) => choose({ allow: allow as Schemas["Allow"] })}
      />
    </div>
  );
}
