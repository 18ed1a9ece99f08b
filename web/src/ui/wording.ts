// The daemon words its advice for a terminal. This gives the same advice by the app's own controls.

/** A sentence that no pattern knows is shown as it came, so a change of the daemon's words loses nothing. */
const ADVICE: [RegExp, string][] = [
  [/(Go on|Try again|go on) with: segue run -c PROMPT$/, "$1 with another prompt."],
  [/: segue run -c (PROMPT|"continue")$/, "."],
  [/Go on with: segue run -c --budget MORE PROMPT$/, "To raise the budget: `segue run -c --budget MORE PROMPT`"],
  [/^Give it longer with --timeout, or go on/, "Go on"],
  [/ with -a\.$/, "."],
  [/^Pass --allow all (?:to let it do anything|with it),/, "Choose “Allow all”,"],
  [/pass --allow all\.$/, "choose “Allow all”."],
  [/^Allow more with --allow .*|^Use --detach and answer .*/, "Send it again from here, and you will be asked."],
  [/^Leave out --steer to queue the prompt, or cancel/, "Queue the prompt, or stop"],
  [/ With --retries N, a failure goes back to the agent\.$/, " Tell the agent what failed."],
  [/^Wait for it with `segue wait`, or stop it.*/, "Wait for it to end, or stop it."],
  [/^Wait for it with `segue wait`\.$/, "Wait for it to end."],
  [/^Put it back first with: segue undo --redo$/, "Redo it first."],
  [/`segue diff --turn (\d+)` shows what the turn did\.$/, "“Changes” shows what turn $1 did."],
  [/^`segue doctor (\S+)` checks that it works, .*/, "Diagnose $1 on its page under “Agents”."],
  [/^`segue (?:threads|jobs|agents|devices)` lists them.*/, ""],
  [/ `segue (?:inbox|queue)` lists those that wait\.$/, ""],
  [/^Name them with: -a .*/, "Choose them under “Agents”."],
  [/^For a question, use --allow read\.$/, "For a question, set the permissions to “Ask to edit”."],
  [/^To mean that, use --protect none\.$/, "To mean that, write `none`."],
  [/^(?:Give|Name) it with: -i (\S+)$/, "Add `$1` to the inputs."],
  [/^Look at one with `segue diff THREAD`.*/, "Read the diffs, and land one anyway if it will do."],
  [/^Hand the conflict to an agent with: .*/, "Land it again, and choose an agent under “On a conflict”."],
  [/--no-check lands them anyway\.$/, "“Skip the check” lands them anyway."],
  [/^(.*): segue jobs resume \S+$/, "$1: choose “Resume the job” among the job's actions."],
];

/** Reasons and notes can quote an agent or a command, so each pattern holds a whole phrase of the daemon's. */
const REASONS: [RegExp, string][] = [
  [/^--allow read does not cover it$/, "the permissions are “Ask to edit”"],
  [/^with --allow read, (?=the attempts)/, "with “Ask to edit”, "],
  [/^--steer cannot change/, "steering cannot change"],
  [/^no attempt wins: without --check or --judge,/, "no attempt wins: without a check or a judge,"],
  [/ To keep them apart, use --worktree\.$/, " To keep them apart, start a thread in a worktree."],
];

const NAMES_A_COMMAND = /(^|[\s`])(segue [a-z-]|--[a-z])/;

const rewrite = (text: string, table: [RegExp, string][]) =>
  table.reduce((now, [pattern, words]) => now.replace(pattern, words), text);

export const reason = (text: string) => rewrite(text, REASONS);

/** What the app has no control for is still advice, and says where to follow it. */
export function advice(hint: string) {
  const text = rewrite(hint, ADVICE).replace(/: (segue [^`]+)$/, ": `$1`");
  return NAMES_A_COMMAND.test(text) ? text.replace(/\.?$/, " (in a terminal).") : text;
}
