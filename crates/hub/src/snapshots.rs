//! Taking a thread's snapshots, and what they show.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use segue_config::Span;
use segue_model::{Diff, Environment, Error, FileChange, Result, Snapshot};
use segue_repo::{Change, Kind, Snapshots, Toolchain, TreeId};

use crate::files::USUAL_UMASK;
use crate::state::{State, Watch};
use crate::{Hub, blocking};

const NAMED_PATHS: usize = 200;
pub const MAX_PATCH_BYTES: u64 = 64 << 20;

/// A snapshot that a turn is waiting for.
pub struct Shot {
    pub thread: String,
    pub root: PathBuf,
    pub watch: Watch,
    pub timeout: Span,
}

pub enum Taken {
    First(String),
    Last(Snapshot),
}

pub fn toolchain(env: &Environment) -> Result<Toolchain> {
    Toolchain::find(&env.0, env.umask().unwrap_or(USUAL_UMASK).into()).map_err(Error::internal)
}

pub fn shown(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

/// Has git keep what a thread's turn began and ended with.
pub fn keep_pair(
    snapshots: &Snapshots,
    thread: &str,
    root: PathBuf,
    before: &TreeId,
    after: &TreeId,
) -> std::io::Result<Snapshot> {
    let mut changed = vec![];
    if before != after {
        snapshots.keep(thread, &[before, after])?;
        changed = snapshots.paths(before, after)?;
    }
    let paths = changed.iter().take(NAMED_PATHS).map(|path| shown(path)).collect();
    Ok(Snapshot { root, before: before.to_string(), after: after.to_string(), changed: changed.len(), paths })
}

impl Hub {
    pub fn snapshots(&self, root: &Path, toolchain: &Toolchain) -> std::io::Result<Snapshots> {
        Snapshots::open(root, &self.snapshot_cache(root), toolchain)
    }

    pub(crate) fn snapshot_cache(&self, root: &Path) -> PathBuf {
        self.home.data_dir().join("worktrees").join(segue_agents::digest(&shown(root)))
    }

    /// One that takes too long goes on unseen, so that the next finds its work done.
    pub(crate) async fn take_snapshot(self: Arc<Self>, shot: Shot) -> Result<Taken> {
        let Shot { thread, root, watch, timeout } = shot;
        let take = move || -> std::io::Result<Taken> {
            let snapshots = self.snapshots(&root, &watch.toolchain)?;
            let tree = snapshots.take()?;
            let Some(before) = watch.before else { return Ok(Taken::First(tree.to_string())) };
            keep_pair(&snapshots, &thread, root, &before.parse()?, &tree).map(Taken::Last)
        };
        let slow = |_| Error::internal(format!("a snapshot took over {timeout}, which is limits.snapshot_timeout"));
        let taken =
            tokio::time::timeout(Duration::from_millis(timeout.0), blocking(|| take().map_err(Error::internal)));
        taken.await.map_err(slow)?
    }

    /// Has git keep, for a fork, the snapshots that it shares with its source.
    pub(crate) fn keep_snapshots(&self, thread: &str, env: &Environment) -> Result<()> {
        for Snapshot { root, before, after, .. } in
            self.store.turns(thread)?.into_iter().filter_map(|turn| turn.snapshot).filter(|shot| shot.changed > 0)
        {
            let keep =
                |toolchain| self.snapshots(&root, &toolchain)?.keep(thread, &[&before.parse()?, &after.parse()?]);
            // Without git, or without that checkout, they last as long as the source does.
            let _ = toolchain(env).map(keep);
        }
        Ok(())
    }

    /// What one turn did, or else all that stand. A turn that is running counts as far as it has got.
    pub(crate) fn diff(&self, thread: &str, only: Option<u32>, without_patch: bool, env: &Environment) -> Result<Diff> {
        let thread = self.existing(thread)?;
        let mut turns =
            only.map_or_else(|| self.store.turns(&thread.id), |turn| Ok(vec![self.turn(&thread.id, turn)?]))?;
        turns.retain(|turn| turn.ran && (only.is_some() || !thread.undone.contains(&turn.turn)));
        let state = self.store.checkpoint(&thread.id)?.and_then(|saved| serde_json::from_str::<State>(&saved).ok());
        let running = state.as_ref().and_then(|state| Some((state.running()?, state.watch()?.before.clone())));
        let latest = turns.iter().rev().find_map(|turn| turn.snapshot.as_ref()).filter(|_| only.is_some());
        let root = latest.map_or(&thread.settings.root, |snapshot| &snapshot.root).clone();
        // Its worktree may have been pruned, and the repository still has its snapshots.
        let pruned = thread.settings.worktree.as_ref().filter(|worktree| worktree.dir == root && !root.exists());
        let repository = pruned.map_or(&root, |worktree| &worktree.checkout);
        if !segue_repo::is_checkout(repository) {
            return Err(Error::usage(format!(
                "{} is not in a git repository, so files are not covered",
                root.display()
            ))
            .hint("`segue show` has the edits that the agent reported."));
        }
        let (toolchain, mut diff) = (toolchain(env)?, Diff::default());
        let compare = || {
            let (snapshots, mut series, mut missed) =
                (self.snapshots(repository, &toolchain)?, vec![], BTreeSet::new());
            for turn in turns {
                if let Some(snapshot) = turn.snapshot.as_ref().filter(|snapshot| snapshot.root == root) {
                    let edits = self.edits(&thread.id, &turn, &root).map_err(std::io::Error::other)?;
                    missed.extend(edits.unseen(&snapshots, &root, &snapshot.after.parse()?).unwrap_or_default());
                }
                match (turn.snapshot.filter(|snapshot| snapshot.root == root), &running) {
                    (Some(snapshot), _) if snapshot.changed == 0 => {}
                    (Some(snapshot), _) => series.push((snapshot.before.parse()?, snapshot.after.parse()?)),
                    (None, Some((job, before))) if job.turn == turn.turn => series.extend(
                        before
                            .as_ref()
                            .map(|before| Ok::<_, std::io::Error>((before.parse()?, snapshots.take()?)))
                            .transpose()?,
                    ),
                    (None, _) => diff.uncovered.push(turn.turn),
                }
            }
            let (from, to, mixed) = snapshots.net(&series)?;
            diff.files = snapshots.changes(&from, &to)?.into_iter().map(row).collect();
            missed.extend(diff.files.iter().filter(|file| file.change == "oversized").map(|file| file.path.clone()));
            (diff.missed, diff.mixed) = (missed.into_iter().collect(), mixed.iter().map(|path| shown(path)).collect());
            if !without_patch {
                let patch = snapshots.patch(&from, &to, MAX_PATCH_BYTES)?;
                diff.patch_base64 = str::from_utf8(&patch).is_err().then(|| STANDARD.encode(&patch));
                diff.patch = Some(String::from_utf8_lossy(&patch).into_owned());
            }
            Ok(diff)
        };
        compare().map_err(|error: std::io::Error| match error.kind() {
            std::io::ErrorKind::FileTooLarge => Error::internal(error).hint("--stat lists the files."),
            _ => Error::internal(error),
        })
    }
}

fn row(Change { path, kind, lines }: Change) -> FileChange {
    let (change, from) = match kind {
        Kind::Added => ("added", None),
        Kind::Deleted => ("deleted", None),
        Kind::Modified => ("modified", None),
        Kind::Oversized => ("oversized", None),
        Kind::Renamed { from } => ("renamed", Some(shown(&from))),
    };
    let (added, removed) = lines.map(|lines| (lines.added, lines.removed)).unzip();
    FileChange { path: shown(&path), change: change.into(), from, added, removed }
}
