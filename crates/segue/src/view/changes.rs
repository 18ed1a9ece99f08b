//! What turns did to the files, in words.

use segue_model::{Diff, Error, Others, Undid, Undo};

use super::cards::patch_line;
use super::paint::{Paint, one_line};
use super::words::{count, some_of};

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
    let oversized: Vec<_> =
        diff.files.iter().filter(|file| file.change == "oversized").map(|file| file.path.clone()).collect();
    let remarks = [
        (!turns.is_empty())
            .then(|| format!("These turns have no snapshot, so their changes are not shown: {}.", some_of(&turns))),
        (!oversized.is_empty()).then(|| format!("These changed, and are too large to show: {}.", some_of(&oversized))),
        (diff.files.is_empty() && turns.is_empty()).then(|| "No file was changed.".into()),
    ];
    remarks.into_iter().flatten().collect()
}

pub fn unaccounted(undid: &Undid) -> String {
    let (turn, files) = (undid.turn, some_of(&undid.others));
    format!(
        "These files changed during turn {turn}, by a command or by someone else; no edit of the agent's names them: {files}."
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
            " in the conversation. Its files are not covered: only a turn in a git repository has snapshots.".into()
        }
        (true, []) => ". No file changed.".into(),
        (true, files) => format!(" and {}: {}.", count(files.len() as u64, "file"), some_of(files)),
    };
    if undo.others == Others::Spare && !undid.others.is_empty() {
        text += &format!("\nKept: {}.", some_of(&undid.others));
    }
    if !undid.oversized.is_empty() {
        text += &format!("\nToo large to restore: {}.", some_of(&undid.oversized));
    }
    if undo.redo { text } else { text + "\n`undo --redo` puts it back." }
}
