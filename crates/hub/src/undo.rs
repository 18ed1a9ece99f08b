//! Taking a turn back, and putting it back. The files go first: doing that twice is harmless, so a repeat of the command
//! finishes one that was cut short.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use segue_model::{Error, Event, Others, Result, Snapshot, ThreadInfo, TurnInfo, Undid, Undo};
use segue_repo::{Kind, Restored};

use crate::Hub;
use crate::snapshots::{shown, toolchain};

const NAMED_CONFLICTS: usize = 10;

impl Hub {
    /// Restores the files of a thread that is idle, and returns the event that says so, unless a decision is needed.
    pub(crate) fn undo(&self, thread: &ThreadInfo, undo: &Undo) -> Result<(Undid, Option<Event>)> {
        let place = self.turn_to_undo(thread, undo)?;
        if let Some(kind) = thread.kind.filter(|_| place.snapshot.is_none()) {
            let error = Error::usage(format!(
                "{kind} {} changed nothing in this checkout, so there is nothing to undo",
                thread.id
            ));
            return Err(error.hint("`segue jobs` lists the earlier ones, and `segue undo JOB` takes one back."));
        }
        let spared = if undo.redo { place.spared } else { undo.others == Others::Spare };
        let mut undid = Undid { turn: place.turn, done: true, covered: place.snapshot.is_some(), ..Undid::default() };
        if let Some(Snapshot { root, before, after, .. }) = &place.snapshot {
            let (edits, toolchain) = (self.edits(&thread.id, &place, root)?, toolchain(&undo.env)?);
            let mut restore = || -> io::Result<Option<Restored>> {
                let (snapshots, before, after) = (self.snapshots(root, &toolchain)?, before.parse()?, after.parse()?);
                // Git is not asked to keep a tree that no turn changed.
                if before == after {
                    undid.missed = edits.unseen(&snapshots, root, &after).unwrap_or_default();
                    return Ok(Some(Restored::Done(vec![])));
                }
                let changes = snapshots.changes(&before, &after)?;
                undid.missed = edits.unseen(&snapshots, root, &after)?;
                undid.missed.extend(
                    changes.iter().filter(|change| change.kind == Kind::Oversized).map(|change| shown(&change.path)),
                );
                let others: BTreeSet<_> = edits.unaccounted(&snapshots, &before, &after)?.into_iter().collect();
                undid.others =
                    others.iter().map(|path| shown(path)).filter(|path| !undid.missed.contains(path)).collect();
                let wanted = |path: &Path| !(spared && others.contains(path));
                if let Some(head) = snapshots.head().filter(|_| !undo.redo) {
                    let uncommitted: BTreeSet<_> = snapshots.paths(&head, &after)?.into_iter().collect();
                    let made = changes.iter().filter(|change| change.kind != Kind::Deleted).map(|change| &change.path);
                    undid.committed = made
                        .filter(|path| wanted(path) && !uncommitted.contains(*path))
                        .map(|path| shown(path))
                        .collect();
                }
                let (from, to) = if undo.redo { (before, after) } else { (after, before) };
                let decided = undo.redo || undo.others != Others::Ask || undid.others.is_empty();
                decided.then(|| snapshots.restore(&from, &to, wanted)).transpose()
            };
            match restore().map_err(Error::internal)? {
                None => return Ok((Undid { done: false, ..undid }, None)),
                Some(Restored::Done(paths)) => undid.files = paths.iter().map(|path| shown(path)).collect(),
                Some(Restored::Conflicts(paths)) => return Err(conflict(place.turn, undo.redo, &paths)),
            }
        }
        let files = undid.files.len();
        Ok((undid, Some(if undo.redo { Event::Redone { files } } else { Event::Undone { files, spared } })))
    }

    fn turn_to_undo(&self, thread: &ThreadInfo, undo: &Undo) -> Result<TurnInfo> {
        let stands = |place: &TurnInfo| place.ran && !thread.undone.contains(&place.turn);
        let turn = match undo.turn {
            None if undo.redo => thread.undone.last().copied(),
            None => self.store.turns(&thread.id)?.into_iter().rfind(stands).map(|place| place.turn),
            named => named,
        };
        let verb = if undo.redo { "put back" } else { "undo" };
        let place = self.turn(
            &thread.id,
            turn.ok_or_else(|| Error::usage(format!("thread {} has no turn to {verb}", thread.id)))?,
        )?;
        let why = match (place.ran, stands(&place), undo.redo) {
            (false, ..) => "never ran",
            (_, true, true) => "is not undone",
            (_, false, false) => "is undone already",
            _ => return Ok(place),
        };
        Err(Error::usage(format!("turn {} {why}", place.turn)))
    }
}

fn conflict(turn: u32, redo: bool, paths: &[PathBuf]) -> Error {
    let mut names: Vec<_> = paths.iter().take(NAMED_CONFLICTS).map(|path| shown(path)).collect();
    names.extend(paths.len().checked_sub(NAMED_CONFLICTS).filter(|more| *more > 0).map(|more| format!("{more} more")));
    let verb = if redo { "putting back" } else { "undoing" };
    Error::internal(format!("{verb} turn {turn} would overwrite later edits to: {}", names.join(", ")))
        .hint(format!("Nothing was changed. `segue diff --turn {turn}` shows what the turn did."))
}
