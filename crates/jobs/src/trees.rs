//! A run's dealings with git, off the daemon's own thread.

use std::collections::BTreeSet;
use std::io;

use segue_hub::{blocking, toolchain};
use segue_model::{Error, Event, Product, Result};
use segue_repo::{Kind, Snapshots, TreeId};

use crate::run::Run;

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
        root: std::path::PathBuf,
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

    /// The trees that a worktree's work began from and has come to.
    pub async fn trees_of(&self, Product { thread, litter }: Product) -> Result<(TreeId, TreeId)> {
        let thread = self.hub.existing(&thread)?;
        let worktree =
            thread.settings.worktree.ok_or_else(|| Error::usage(format!("thread {} has no worktree", thread.id)))?;
        let turns = self.hub.store().turns(&thread.id)?;
        let shots: Vec<_> =
            turns.into_iter().filter_map(|turn| turn.snapshot).filter(|shot| shot.root == worktree.dir).collect();
        // What the setup made is not the agent's work.
        let base =
            shots.first().filter(|_| thread.set_up.is_some()).map_or(worktree.base, |first| first.before.clone());
        let is_there = worktree.dir.exists();
        self.git_in(if is_there { worktree.dir } else { self.root.clone() }, move |snapshots| {
            let gone = || io::Error::other(format!("the worktree of thread {} is gone", thread.id));
            let (base, now) = match is_there {
                true => (base.parse()?, snapshots.take()?),
                false => (base.parse()?, shots.last().ok_or_else(gone)?.after.parse()?),
            };
            let Some((before, after)) = litter.filter(|(before, after)| before != after) else {
                return Ok((base, now));
            };
            let changes = snapshots.changes(&before.parse()?, &after.parse()?)?;
            let left: BTreeSet<_> =
                changes.into_iter().filter(|change| change.kind == Kind::Added).map(|change| change.path).collect();
            let now = snapshots.revert(&base, &now, |path| left.contains(path))?;
            Ok((base, now))
        })
        .await
    }
}
