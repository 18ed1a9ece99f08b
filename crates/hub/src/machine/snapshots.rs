//! The snapshots around a turn. The machine says which is due, and its task has it taken.

use segue_model::{Actor, Allow, Event, Result, Topic};

use super::Machine;
use crate::snapshots::{Shot, Taken, toolchain};
use crate::state::Watch;

/// The turn that a snapshot is for, and whether it is that turn's last.
pub type Occasion = (u32, bool);

impl Machine {
    /// Sets a turn that has just begun to watch its worktree, if it is in one.
    pub(super) fn begin_watching(&mut self) {
        let Some(job) = self.state.running() else { return };
        let settings = &job.settings;
        if settings.remote_cwd.is_some() || !segue_repo::is_checkout(&settings.root) {
            return;
        }
        let writes = |other: &segue_model::ThreadInfo| {
            other.id != self.thread.id && other.settings.root == settings.root && other.settings.allow >= Allow::Edit
        };
        let running = (settings.allow >= Allow::Edit).then(|| self.hub.store.running().unwrap_or_default());
        let rival = running.into_iter().flatten().find(writes);
        let env = self.envs.get(&job.env).filter(|_| self.state.limits.snapshot_timeout.0 > 0);
        match (env.map(toolchain), &mut self.state.turn) {
            (Some(Ok(toolchain)), Some(turn)) => turn.watch = Some(Watch { toolchain, before: None }),
            (Some(Err(error)), _) => self.note_uncovered(&error),
            _ => {}
        }
        if let Some(rival) = rival {
            let text = format!(
                "Thread {} is writing in this checkout too, so your changes will mix. To keep them apart, use --worktree.",
                rival.name.unwrap_or(rival.id)
            );
            self.drafts.note(Topic::Files, text);
        }
    }

    pub fn awaited_snapshot(&self) -> Option<Occasion> {
        let (last, parked) = (
            self.state.closing.is_some(),
            self.state.turn.as_ref().is_some_and(|turn| turn.parked.is_some() || turn.script.is_some()),
        );
        self.state.watch().filter(|watch| last || (watch.before.is_none() && !parked))?;
        Some((self.state.running()?.turn, last))
    }

    pub fn shot(&self) -> Option<Shot> {
        Some(Shot {
            thread: self.thread.id.clone(),
            root: self.state.running()?.settings.root.clone(),
            watch: self.state.watch()?.clone(),
            timeout: self.state.limits.snapshot_timeout,
        })
    }

    pub fn snapshot_taken(&mut self, taken: Result<Taken>) {
        let first = match taken {
            Ok(Taken::First(tree)) => Some(tree),
            Ok(Taken::Last(snapshot)) => {
                self.drafts.push(Actor::Segue, Event::Snapshot(snapshot.into()));
                None
            }
            Err(error) => {
                self.note_uncovered(&error);
                None
            }
        };
        if let Some(closing) = self.state.closing.take() {
            self.record_end(closing.job, *closing.ending);
        } else if let Some(turn) = &mut self.state.turn {
            turn.watch = turn.watch.take().zip(first).map(|(watch, tree)| Watch { before: Some(tree), ..watch });
        }
    }

    fn note_uncovered(&mut self, error: &segue_model::Error) {
        self.drafts.note(Topic::Files, format!("`diff` and `undo` will not cover this turn's files: {error}."));
    }
}
