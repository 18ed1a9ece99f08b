//! The repository's state on its way to a worker, and the worker's commits on their way into a worktree or the checkout.

use std::io;

use segue_fleet::{Files, Made};
use segue_model::{Error, Result, ThreadInfo};
use segue_repo::{Restored, Snapshots};
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use super::Remote;
use crate::run::Run;

const MAX_REMEMBERED: usize = 1000;

/// The commits that all of a run's tasks begin from.
#[derive(Serialize, Deserialize)]
struct History {
    repository: String,
    bundle: Option<(String, String)>,
    shallow: Vec<String>,
}

impl Run {
    fn scratch_file(&self) -> Result<NamedTempFile> {
        NamedTempFile::new_in(self.hub.home().data_dir())
            .map_err(|error| Error::internal(format!("cannot use a temporary file: {error}")))
    }

    async fn upload(&self, remote: &Remote, commit: &str, known: Option<&String>) -> Result<(String, String)> {
        let (file, head, known) = (self.scratch_file()?, commit.to_owned(), Vec::from_iter(known.cloned()));
        let file = self.git(move |snapshots| snapshots.bundle(&head, &known, file.path()).map(|()| file)).await?;
        Ok((remote.persist(|| remote.fleet.upload(&remote.lane, file.path())).await?, commit.into()))
    }

    async fn history(&self, remote: &Remote) -> Result<History> {
        let (commits, shallow) = self.git(|snapshots| Ok((snapshots.milestones()?, snapshots.shallow()?))).await?;
        let bundle = if let Some(head) = commits.first() { Some(self.upload(remote, head, None).await?) } else { None };
        let repository = format!(
            "{} {}",
            self.hub.existing(&self.job)?.project.display(),
            commits.last().map_or("", String::as_str)
        );
        Ok(History { repository, bundle, shallow })
    }

    /// The thread's files as they are now. What looks secret and is not committed stays here.
    pub(super) async fn ship(&self, remote: &Remote, thread: &ThreadInfo) -> Result<Option<Files>> {
        if !segue_repo::is_checkout(&thread.settings.root) {
            return Ok(None);
        }
        let is_apart = thread.settings.worktree.is_some();
        let tree = match self.only_reads && !is_apart {
            true => String::new(),
            false => self.git_in(thread.settings.root.clone(), Snapshots::take).await?.to_string(),
        };
        let mut shipped = remote.shipped.lock().await;
        if let Some(files) = shipped.get(&(tree.clone(), is_apart)) {
            return Ok(Some(files.clone()));
        }
        let History { repository, bundle, shallow } = self.once(&self.fresh("history"), self.history(remote)).await?;
        let (given, job) = (tree.clone(), self.job.clone());
        let (head, commit) = self
            .git(move |snapshots| {
                let (head, tree) =
                    (snapshots.head_commit(), if given.is_empty() { snapshots.take()? } else { given.parse()? });
                let committed = snapshots.head().map_or_else(|| snapshots.nest(&[]), Ok)?;
                let commit = snapshots.commit(
                    &snapshots.revert(&committed, &tree, segue_policy::is_secret)?,
                    head.as_deref(),
                    "What was not committed",
                )?;
                snapshots.keep(&job, &[&commit.parse()?]).map(|()| (head, commit))
            })
            .await?;
        let own = self.upload(remote, &commit, bundle.as_ref().map(|(_, commit)| commit)).await?;
        // In a worktree that counts as committed, so that an agent which stashes or resets takes none of it out.
        let head = head.filter(|_| !is_apart).unwrap_or(commit.clone());
        let files = Files { repository, bundles: bundle.into_iter().chain([own]).collect(), shallow, commit, head };
        if shipped.len() == MAX_REMEMBERED {
            shipped.clear();
        }
        shipped.insert((tree, is_apart), files.clone());
        Ok(Some(files))
    }

    /// Merges what a worker made into the thread's files. A repeat changes nothing.
    pub(super) async fn unload(&self, remote: &Remote, thread: &ThreadInfo, sent: &Files, made: &Made) -> Result<()> {
        let bundle = self.scratch_file()?;
        remote.persist(|| remote.fleet.download(&made.bundle, bundle.path())).await?;
        let (_alone, id, sent, made) =
            (remote.merging.lock().await, thread.id.clone(), sent.commit.clone(), made.commit.clone());
        let merge = move |snapshots: &Snapshots| {
            snapshots.unbundle(bundle.path(), &[])?;
            let (theirs, ours) = (snapshots.tree_in(&made)?, snapshots.take()?);
            snapshots.keep(&id, &[&made.parse()?])?;
            let merged = snapshots.merge(&snapshots.tree_in(&sent)?, &ours, &theirs)?;
            let conflicts = match &merged.conflicts[..] {
                [] => match snapshots.restore(&ours, &merged.tree, |_| true)? {
                    Restored::Done(_) => return Ok(()),
                    Restored::Conflicts(paths) => paths,
                },
                _ => merged.conflicts,
            };
            let names = Vec::from_iter(conflicts.iter().take(10).map(|path| path.display().to_string())).join(", ");
            Err(io::Error::other(format!(
                "its changes conflict with others that were made here meanwhile, in {names}. They are kept as the commit {made}"
            )))
        };
        self.git_in(thread.settings.root.clone(), merge).await
    }
}
