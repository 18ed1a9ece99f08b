//! Taking a turn back, and putting it back. The files go first: doing that twice is harmless, so a repeat of the command
//! finishes one that was cut short.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use segue_model::transcript::Fold;
use segue_model::{Error, Event, Others, Result, Snapshot, ThreadInfo, TurnInfo, Undid, Undo};
use segue_repo::{Kind, Restored};

use crate::snapshots::{shown, toolchain};
use crate::{Hub, files};

const NAMED_CONFLICTS: usize = 10;

impl Hub {
    /// Restores the files of a thread that is idle, and returns the event that says so, unless a decision is needed.
    pub(crate) fn undo(&self, thread: &ThreadInfo, undo: &Undo) -> Result<(Undid, Option<Event>)> {
        let place = self.turn_to_undo(thread, undo)?;
        let spared = if undo.redo { place.spared } else { undo.others == Others::Spare };
        let mut undid = Undid { turn: place.turn, done: true, covered: place.snapshot.is_some(), ..Undid::default() };
        if let Some(Snapshot { root, before, after, changed: 1.., .. }) = &place.snapshot {
            let (own, toolchain) = (self.accounted(thread, &place, root)?, toolchain(&undo.env)?);
            // A call that removes or moves a directory names only that.
            let is_own = |path: &Path| path.ancestors().any(|path| own.contains(path));
            let mut restore = || -> io::Result<Option<Restored>> {
                let (snapshots, before, after) = (self.snapshots(root, &toolchain)?, before.parse()?, after.parse()?);
                let oversized =
                    snapshots.changes(&before, &after)?.into_iter().filter(|change| change.kind == Kind::Oversized);
                undid.oversized = oversized.map(|change| shown(&change.path)).collect();
                let others = snapshots.paths(&before, &after)?.into_iter().filter(|path| !is_own(path));
                undid.others = others.map(|path| shown(&path)).filter(|path| !undid.oversized.contains(path)).collect();
                let (from, to) = if undo.redo { (before, after) } else { (after, before) };
                let decided = undo.redo || undo.others != Others::Ask || undid.others.is_empty();
                decided.then(|| snapshots.restore(&from, &to, |path| !spared || is_own(path))).transpose()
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

    /// The paths that the turn's tool calls say they changed, relative to the root.
    fn accounted(&self, thread: &ThreadInfo, place: &TurnInfo, root: &Path) -> Result<HashSet<PathBuf>> {
        let (mut fold, mut cwd) = (Fold::default(), root.to_owned());
        let range = place.first..=place.last.unwrap_or(u64::MAX);
        self.store.replay(
            &thread.id,
            range,
            |header| header.turn == Some(place.turn) && header.kind != "agent_message_chunk",
            |record| {
                if let Event::TurnStarted { settings } = &record.event {
                    cwd.clone_from(&settings.cwd);
                }
                fold.apply(record);
                Ok(())
            },
        )?;
        let real = fold.files().filter_map(|path| files::resolve(&cwd, path.as_ref()));
        Ok(real
            .filter_map(|path| Some(path.strip_prefix(root).ok()?.to_owned()))
            .filter(|path| path != Path::new(""))
            .collect())
    }
}

fn conflict(turn: u32, redo: bool, paths: &[PathBuf]) -> Error {
    let mut names: Vec<_> = paths.iter().take(NAMED_CONFLICTS).map(|path| shown(path)).collect();
    names.extend(paths.len().checked_sub(NAMED_CONFLICTS).filter(|more| *more > 0).map(|more| format!("{more} more")));
    let verb = if redo { "putting back" } else { "undoing" };
    Error::internal(format!("{verb} turn {turn} would overwrite later edits to: {}", names.join(", ")))
        .hint(format!("Nothing was changed. `segue diff --turn {turn}` shows what the turn did."))
}
