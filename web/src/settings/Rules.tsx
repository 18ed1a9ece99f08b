import { Plus, ShieldCheck, Trash2 } from "lucide-preact";
import { command } from "../api/client";
import type { Schemas } from "../api/types";
import { useLive } from "../state/query";
import { project, ProjectField } from "../thread/ProjectField";
import { Button } from "../ui/Button";
import { openForm } from "../ui/Dialog";
import { Check, Field, Options, VERBATIM } from "../ui/Form";
import { dotted, shortPath } from "../ui/format";
import { Empty, Loaded, Section } from "../ui/Page";
import { Sentence } from "../ui/Problem";

const EFFECTS = { allow: "Allow", ask: "Ask", deny: "Deny" };
const TONES = { allow: "good", ask: "warn", deny: "bad" };
const SUBJECTS = {
  command: "A command that starts with",
  path: "A path that matches",
  tool: "An MCP tool",
  host: "A host",
};

export function describeRule(rule: Schemas["Rule"]) {
  const commands = rule.command?.map((words) => (rule.exact ? words : `${words} …`));
  const patterns = [commands, rule.path, rule.tool, rule.host].flatMap((list) => list ?? []);
  return [rule.action?.join(", "), patterns.join(", ")].filter(Boolean).join(" ") || "anything";
}

function describeSource(source: Schemas["Source"]) {
  if (source === "thread") return "this thread";
  return "file" in source ? `${shortPath(source.file.path)}:${source.file.line}` : source.flag;
}

const RuleFields = () => (
  <>
    <Field label="Effect">
      <select name="effect">
        <Options of={EFFECTS} />
      </select>
    </Field>
    <Field label="Applies to">
      <select name="subject">
        <Options of={SUBJECTS} />
      </select>
    </Field>
    <Field label="Pattern" help="Such as `cargo test`, `src/**` or `tracker/*`.">
      <input name="pattern" {...VERBATIM} required />
    </Field>
    <Field label="Reason">
      <input name="reason" />
    </Field>
    <Check name="here" label="Only in this project" />
  </>
);

export function Rules() {
  const ask = (question: Schemas["PolicyQuestionInput"]) => command("policy", { under: { cwd: project() }, question });
  const query = useLive(() => ask({ type: "list" }) as Promise<Schemas["PolicyInfo"]>, [project()]);
  const add = () =>
    openForm("Add a rule", "Add", <RuleFields />, (entries) => {
      const rule = {
        effect: entries.text("effect") as Schemas["Effect"],
        [entries.text("subject")]: [entries.text("pattern")],
        reason: entries.optional("reason"),
        project: entries.has("here") ? query.data.value?.settings.root : undefined,
      };
      return ask({ type: "add", rule }).then(query.reload);
    });
  const remove = (rule: Schemas["Rule"], number: number) =>
    openForm(
      "Remove this rule?",
      "Remove",
      <code>
        {rule.effect} {describeRule(rule)}
      </code>,
      async () => {
        const now = await ask({ type: "list" });
        const there = now && "rules" in now ? now.rules[number - 1] : undefined;
        if (JSON.stringify(there) !== JSON.stringify(rule)) throw new Error("The rules have changed. Choose it again.");
        await ask({ type: "remove", number }).then(query.reload);
      },
    );
  return (
    <Section
      title="Rules"
      about="What agents may do without asking. The strictest rule that matches wins."
      tools={
        <Button icon={Plus} onClick={add}>
          Add
        </Button>
      }
    >
      <ProjectField />
      <Loaded query={query}>
        {({ rules, caveats }) => (
          <>
            {!rules.length && (
              <Empty icon={ShieldCheck} title="No rules yet">
                <p>Answering an ask with “Always” saves one.</p>
              </Empty>
            )}
            <ul class="list">
              {rules.map((rule, at) => (
                <li key={at}>
                  <span class={`chip ${TONES[rule.effect]}`}>{EFFECTS[rule.effect]}</span>
                  <div class="grow">
                    <p class="mono">{describeRule(rule)}</p>
                    <p class="dim small">
                      {dotted(
                        rule.reason,
                        rule.agent?.join(", "),
                        rule.project && `in ${shortPath(rule.project)}`,
                        describeSource(rule.source),
                      )}
                    </p>
                  </div>
                  {typeof rule.source === "object" && "file" in rule.source && (
                    <Button look="quiet" icon={Trash2} label="Remove" onClick={() => remove(rule, at + 1)} />
                  )}
                </li>
              ))}
            </ul>
            {caveats.map((caveat) => (
              <p key={caveat} class="dim small">
                <Sentence text={caveat} />
              </p>
            ))}
          </>
        )}
      </Loaded>
    </Section>
  );
}
