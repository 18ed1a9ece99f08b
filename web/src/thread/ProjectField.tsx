import { useProjects } from "../state/lists";
import { about } from "../state/session";
import { stored } from "../state/stored";
import { Field, VERBATIM } from "../ui/Form";
import { fullPath, shortPath } from "../ui/format";

const chosen = stored("project", "");

/** Where new work starts, and whose memory and rules are shown. */
export const project = () => chosen.value || (about.value?.cwd ?? "");

export function ProjectField() {
  const known = useProjects();
  return (
    <Field label="Project folder">
      <input
        {...VERBATIM}
        list="projects"
        key={project()}
        defaultValue={shortPath(project())}
        onChange={(event) => (chosen.value = fullPath(event.currentTarget.value.trim()))}
      />
      <datalist id="projects">
        {known.map((row) => (
          <option key={row.project} value={shortPath(row.project)} />
        ))}
      </datalist>
    </Field>
  );
}
