import { command } from "../api/client";
import type { Schemas, Thread } from "../api/types";
import { openLanding } from "../jobs/landing";
import type { Action } from "../state/actions";
import { go, linkTo } from "../state/route";
import { Button } from "../ui/Button";
import { closeDialog, openDialog, openForm } from "../ui/Dialog";
import { Output } from "../ui/Fold";
import { Check, Field } from "../ui/Form";
import { counted } from "../ui/format";
import { copy, tell } from "../ui/Toasts";

export async function fork(thread: string, turn?: number) {
  go(linkTo(await command("fork", { thread, turn })));
  tell("Forked. This is the new thread.");
}

export async function undo(
  thread: string,
  turn: number | undefined,
  redo: boolean,
  others: Schemas["OthersInput"] = "ask",
): Promise<void> {
  const undid = await command("undo", { thread, turn, redo, others });
  const verb = redo ? "Redo" : "Undo";
  if (!undid.done) {
    const question = (
      <>
        <p>
          These files changed during the turn, and its tool calls do not account for them. They may be your own edits.
        </p>
        <Output text={undid.others.join("\n")} />
        <Check name="take" label={`${verb} these too`} />
      </>
    );
    return openForm(`${verb} turn ${undid.turn}`, verb, question, (entries) =>
      undo(thread, undid.turn, redo, entries.has("take") ? "take" : "spare"),
    );
  }
  const files = undid.covered
    ? `${counted(undid.files.length, "file")} changed`
    : "it has no snapshot, so no file changed";
  const missed = undid.missed.length ? ` Left as they are: ${undid.missed.join(", ")}.` : "";
  const committed = undid.committed.length ? ` Already committed: ${undid.committed.join(", ")}.` : "";
  tell(`Turn ${undid.turn} is ${redo ? "redone" : "undone"}: ${files}.${missed}${committed}`);
}

function rename({ id, title, name }: Thread) {
  const fields = (
    <>
      <Field label="Title">
        <input name="title" defaultValue={title} required />
      </Field>
      <Field label="Name" help="For `segue run -t NAME`. It is shown in place of the title.">
        <input name="name" defaultValue={name ?? ""} />
      </Field>
    </>
  );
  openForm("Rename", "Rename", fields, (entries) =>
    command("rename", { thread: id, title: entries.text("title"), name: entries.text("name") }),
  );
}

export function remove(thread: string, title: string) {
  openForm(
    "Delete for good?",
    "Delete",
    <p>“{title}” goes, with its history and its snapshots. This cannot be undone.</p>,
    async () => {
      const said = await command("remove", { thread });
      go("#/");
      tell(said ?? "Deleted");
    },
  );
}

export function threadActions(thread: Thread): Action[] {
  return [
    { title: "Rename the thread", run: () => rename(thread) },
    { title: "Fork the thread", run: () => fork(thread.id) },
    ...(thread.worktree
      ? [{ title: "Land its worktree", run: () => openLanding(thread.id, thread.project, "this worktree") }]
      : []),
    { title: "Copy the thread's id", run: () => copy(thread.id) },
    { title: "Close the thread", run: () => command("close", { thread: thread.id }).then(() => go("#/")) },
    { title: "Delete the thread", run: () => remove(thread.id, thread.title) },
  ];
}

export function openMenu(title: string, actions: Action[]) {
  const entry = (action: Action) => (
    <Button
      key={action.title}
      look="quiet"
      onClick={() => {
        closeDialog();
        return action.run();
      }}
    >
      {action.title}
    </Button>
  );
  openDialog(title, <div class="menu">{actions.map(entry)}</div>);
}
