import type { Schemas } from "../api/types";
import { useProjects } from "../state/lists";
import { Button } from "../ui/Button";
import { openForm } from "../ui/Dialog";
import { Check, Field, Options } from "../ui/Form";
import { capital, clock, counted, dotted, shortPath } from "../ui/format";
import { Loaded, Section } from "../ui/Page";
import { Setting } from "../ui/Setting";
import { useAttention, type Change } from "./live";

const MINUTES = { 25: "25 minutes", 45: "45 minutes", 60: "1 hour", 120: "2 hours", 240: "4 hours", 480: "8 hours" };
const URGENCIES = { asks: "Asks", failures: "Failures" };

interface Props {
  focus: Schemas["Focus"];
  change: Change;
}

function QuietHours({ focus: { quiet, zone }, change }: Props) {
  function edit() {
    const [from = "22:00", to = "07:00"] = quiet?.split("-") ?? [];
    const { timeZone } = Intl.DateTimeFormat().resolvedOptions();
    const fields = (
      <>
        <Field label="From">
          <input name="from" type="time" defaultValue={from.padStart(5, "0")} required />
        </Field>
        <Field label="Until" help={`Each day, by the clock in ${timeZone}.`}>
          <input name="to" type="time" defaultValue={to.padStart(5, "0")} required />
        </Field>
      </>
    );
    openForm("Quiet hours", "Save", fields, (entries) =>
      change({ quiet: `${entries.text("from")}-${entries.text("to")}`, zone: timeZone }),
    );
  }
  return (
    <Setting name="Quiet hours" about={quiet ? dotted(quiet.replace("-", " to "), zone) : "None"}>
      {quiet && (
        <Button look="quiet" onClick={() => change({ quiet: "", zone: "" })}>
          Clear
        </Button>
      )}
      <Button onClick={edit}>{quiet ? "Change" : "Set"}</Button>
    </Setting>
  );
}

function TimeOfFocus({ focus: { until }, change }: Props) {
  const isOn = !!until && Date.parse(until) > Date.now();
  function start() {
    const field = (
      <Field label="For">
        <select name="minutes">
          <Options of={MINUTES} />
        </select>
      </Field>
    );
    openForm("A time of focus", "Start", field, (entries) =>
      change({ forMs: Number(entries.text("minutes")) * 60_000 }),
    );
  }
  return (
    <Setting name="A time of focus" about={isOn ? `Until ${clock(until)}` : "Not now"}>
      <Button onClick={isOn ? () => change({ forMs: 0 }) : start}>{isOn ? "End" : "Start"}</Button>
    </Setting>
  );
}

function Projects() {
  const known = useProjects();
  return (
    <Field label="Project" help="What comes from any other is held.">
      <select name="project" required>
        <Options of={Object.fromEntries(known.map(({ project }) => [project, shortPath(project)]))} />
      </select>
    </Field>
  );
}

function OneProject({ focus: { project }, change }: Props) {
  const choose = () =>
    openForm("One project only", "Save", <Projects />, (entries) => change({ project: entries.text("project") }));
  return (
    <Setting name="One project only" about={project ? shortPath(project) : "All projects reach you"}>
      <Button onClick={project ? () => change({ project: "" }) : choose}>{project ? "Clear" : "Choose"}</Button>
    </Setting>
  );
}

function Through({ focus: { through }, change }: Props) {
  function edit() {
    const fields = (
      <fieldset>
        <legend>These are never held</legend>
        {Object.entries(URGENCIES).map(([value, label]) => (
          <Check
            key={value}
            name="through"
            value={value}
            label={label}
            checked={through.some((one) => one === value)}
          />
        ))}
      </fieldset>
    );
    openForm("What breaks through", "Save", fields, (entries) =>
      change({ through: entries.texts("through") as Schemas["Urgency"][] }),
    );
  }
  return (
    <Setting name="What breaks through" about={capital(through.join(" and ")) || "Nothing"}>
      <Button onClick={edit}>Change</Button>
    </Setting>
  );
}

export function Focus() {
  const { query, change } = useAttention();
  return (
    <Section title="Focus" about="What is held stays in the inbox, and reaches you later as one digest.">
      <Loaded query={query}>
        {({ focus, holding, held }) => (
          <>
            <p class="notice" role="status">
              {holding ? `${capital(holding)}. ` : ""}
              {held ? `${counted(held, "thing")} held.` : "Nothing is held."}
            </p>
            <ul class="list">
              {[QuietHours, TimeOfFocus, OneProject, Through].map((Row, at) => (
                <Row key={at} focus={focus} change={change} />
              ))}
            </ul>
          </>
        )}
      </Loaded>
    </Section>
  );
}
