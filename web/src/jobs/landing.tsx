import { AgentOptions } from "../agents/AgentOptions";
import { command } from "../api/client";
import { go } from "../state/route";
import { openForm } from "../ui/Dialog";
import { Check, Field, VERBATIM } from "../ui/Form";

export function openLanding(thread: string, cwd: string, what: string, attempt?: string) {
  const fields = (
    <>
      <p>
        The work is merged with your checkout as it is now, and checked first. A conflict or a failed check changes
        nothing.
      </p>
      <Field label="Branch" help="Leave it empty to get uncommitted changes in your checkout.">
        <input name="branch" {...VERBATIM} />
      </Field>
      <Field label="On a conflict">
        <select name="resolve">
          <AgentOptions none="Stop" prefix="Hand it to " />
        </select>
      </Field>
      <Check name="noCheck" label="Skip the check" />
    </>
  );
  openForm(`Land ${what}`, "Land", fields, async (entries) => {
    const plan = {
      kind: "landing",
      thread,
      attempt,
      branch: entries.optional("branch"),
      resolve: entries.optional("resolve"),
      noCheck: entries.has("noCheck"),
    } as const;
    go(`#/jobs/${(await command("start_job", { plan, flags: { cwd, detached: true } })).thread}`);
  });
}
