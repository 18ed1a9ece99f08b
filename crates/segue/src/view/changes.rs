//! What turns did to the files, in words.

use segue_model::{Diff, Error, Others, Undid, Undo, some_of};

use super::cards::patch_line;
use super::count;
use super::paint::{Paint, one_line};

pub fn patch(patch: &str, paint: Paint) -> String {
    let (mut text, mut in_heading, mut in_binary) = (String::new(), false, false);
    for line in patch.lines() {
        let begins = line.starts_with("diff --git ");
        in_heading = begins || (in_heading && !line.starts_with("@@"));
        if begins || !in_binary {
            text.extend([&*if in_heading { paint.bold(line) } else { patch_line(line, paint) }, "\n"]);
        }
        in_binary = !begins && (in_binary || line == "GIT binary patch");
    }
    text
}

pub fn stat(diff: &Diff, paint: Paint) -> String {
    let line = |file: &segue_model::FileChange| {
        let lines = match file.added.zip(file.removed) {
            Some((added, removed)) => {
                format!("{} {}", paint.green(&format!("+{added}")), paint.red(&format!("-{removed}")))
            }
            None => paint.dim("binary"),
        };
        let from = file.from.as_ref().map(|from| format!("{from} → ")).unwrap_or_default();
        format!("{:9} {}  {lines}\n", file.change, one_line(&(from + &file.path), usize::MAX))
    };
    diff.files.iter().map(line).collect()
}

/// What a reader of the patch would not see.
pub fn remarks(diff: &Diff) -> Vec<String> {
    let turns: Vec<_> = diff.uncovered.iter().map(u32::to_string).collect();
    let lists = [
        ("These turns have no snapshot, so their changes are not shown", &turns),
        ("Changed and not shown, as ignored, outside the worktree or too large", &diff.missed),
        ("This includes what was edited between turns in", &diff.mixed),
    ];
    let remarks: Vec<_> = listed(lists).collect();
    if diff.files.is_empty() && remarks.is_empty() { vec!["No file was changed.".into()] } else { remarks }
}

fn listed<const N: usize>(lists: [(&str, &Vec<String>); N]) -> impl Iterator<Item = String> {
    lists.into_iter().filter(|(_, names)| !names.is_empty()).map(|(what, names)| format!("{what}: {}.", some_of(names)))
}

pub fn unaccounted(undid: &Undid) -> String {
    let (turn, files) = (undid.turn, some_of(&undid.others));
    format!(
        "These files changed during turn {turn}, by a command or by someone else; the agent's edits do not account for it: {files}."
    )
}

pub fn undecided(undid: &Undid) -> Error {
    let (turn, files) = (undid.turn, some_of(&undid.others));
    Error::usage(format!("the tool calls of turn {turn} do not account for what changed in: {files}"))
        .hint("Nothing was undone. --yes takes them back too, and --keep-others leaves them.")
}

pub fn undid(undid: &Undid, undo: &Undo) -> String {
    let mut text = format!("{} turn {}", if undo.redo { "Put back" } else { "Undid" }, undid.turn);
    text += &match (undid.covered, &undid.files[..]) {
        (false, _) => {
            " in the conversation. Its files are not covered: it has no snapshot, as when it ran outside git.".into()
        }
        (true, []) => ". No file was restored.".into(),
        (true, files) => format!(" and restored {}: {}.", count(files.len(), "file"), some_of(files)),
    };
    let lists = [
        ("Kept", if undo.others == Others::Spare { &undid.others } else { &vec![] }),
        ("Still as the turn left them, since they are ignored, outside the worktree or too large", &undid.missed),
        ("No commit was undone, and HEAD has the turn's version of", &undid.committed),
    ];
    listed(lists).for_each(|line| text.extend(["\n", &line]));
    if undo.redo { text } else { text + "\n`segue undo --redo` puts it back." }
}
