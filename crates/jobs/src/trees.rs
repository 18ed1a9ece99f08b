//! A run's dealings with git, off the daemon's own thread.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use segue_hub::{blocking, toolchain};
use segue_model::{Error, Event, Product, Result};
use segue_repo::{Kind, Snapshots, TreeId};

use crate::run::Run;

/// The work in a worktree.
pub struct Work {
    pub from: TreeId,
    pub to: TreeId,
    /// What else has changed there, each with why it does not count.
    pub left_out: Vec<String>,
}

/// A check may make one of these too, and yet an agent's own is part of its work.
fn is_lock_file(path: &Path) -> bool {
    path.to_str()
        .is_some_and(|path| [".lock", "lock.json", "lock.yaml", ".sum"].iter().any(|ending| path.ends_with(ending)))
}

impl Run {
    /// Works with the snapshots of the job's checkout.
    pub async fn git<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Snapshots) -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        self.git_in(self.root.clone(), work).await
    }

    pub async fn git_in<T: Send + 'static>(
        &self,
        root: PathBuf,
        work: impl FnOnce(&Snapshots) -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        let (hub, toolchain) = (self.hub.clone(), toolchain(&self.flags.env)?);
        blocking(move || {
            hub.snapshots(&root, &toolchain).and_then(|snapshots| work(&snapshots)).map_err(Error::internal)
        })
        .await
    }

    /// Makes a snapshot that git keeps for as long as the job is there.
    pub async fn kept(&self, make: impl FnOnce(&Snapshots) -> io::Result<TreeId> + Send + 'static) -> Result<String> {
        let job = self.job.clone();
        self.git(move |snapshots| {
            make(snapshots).and_then(|tree| snapshots.keep(&job, &[&tree]).map(|()| tree.to_string()))
        })
        .await
    }

    pub async fn take_checkout(&self) -> Result<String> {
        self.kept(Snapshots::take).await
    }

    /// Notes what the run did to the checkout.
    pub async fn note_change(&self, before: String, after: String) -> Result<()> {
        let (job, root) = (self.job.clone(), self.root.clone());
        let pair =
            self.git(move |snapshots| segue_hub::keep_pair(snapshots, &job, root, &before.parse()?, &after.parse()?));
        self.append(vec![Event::Snapshot(pair.await?.into())]).await
    }

    pub async fn work_of(&self, Product { thread, litter }: Product) -> Result<Work> {
        let thread = self.hub.existing(&thread)?;
        let since = segue_hub::work_began(&thread);
        let worktree =
            thread.settings.worktree.ok_or_else(|| Error::usage(format!("thread {} has no worktree", thread.id)))?;
        let mut shots = self.hub.store().turns(&thread.id)?.into_iter().filter_map(|turn| turn.snapshot);
        // What the setup made is not the agent's work.
        let began_here = !matches!(thread.origin, Some(segue_model::Origin::Moved { .. }));
        let first = shots.find(|shot| shot.root == worktree.dir).filter(|_| thread.set_up.is_some() && began_here);
        let (base, is_there) = (first.map_or(worktree.base, |first| first.before), worktree.dir.exists());
        self.git_in(if is_there { worktree.dir } else { self.root.clone() }, move |snapshots| {
            let gone = |_| io::Error::other(format!("the worktree of thread {} is gone", thread.id));
            let (from, now) = (
                base.parse()?,
                if is_there { snapshots.take()? } else { snapshots.rescued(&thread.id).map_err(gone)? },
            );
            let nested = if is_there { snapshots.nested_work(since)? } else { vec![] };
            let (mut left, veiled) = (BTreeSet::new(), snapshots.revealed_or_hidden(&from, &now)?);
            if let Some((before, after)) = litter.filter(|(before, after)| before != after) {
                let (after, changed) = (after.parse()?, snapshots.paths(&from, &now)?);
                let (made, differing) = (snapshots.changes(&before.parse()?, &after)?, snapshots.paths(&after, &now)?);
                let made = made.into_iter().filter(|change| change.kind == Kind::Added).map(|change| change.path);
                left.extend(
                    made.filter(|path| changed.contains(path) && !(is_lock_file(path) && differing.contains(path))),
                );
            }
            let to = snapshots.revert(&from, &now, |path| left.contains(path) || veiled.contains(path))?;
            let reasons = [
                (Vec::from_iter(veiled), "ignored"),
                (nested, "a repository of its own"),
                (Vec::from_iter(left), "the check makes it"),
            ];
            let named = reasons
                .into_iter()
                .flat_map(|(paths, why)| paths.into_iter().map(move |path| format!("{} ({why})", path.display())));
            Ok(Work { from, to, left_out: named.collect() })
        })
        .await
    }
}
