//! The repository's state on its way to a worker, and the worker's commits on their way into a worktree or the checkout.

use std::collections::HashMap;
use std::io;

use segue_fleet::{Files, Made};
use segue_model::{Error, Event, Result, ThreadInfo, Topic, some_of};
use segue_repo::{Restored, Snapshots};
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use super::Remote;
use crate::run::Run;

const MAX_REMEMBERED: usize = 1000;

/// What the server has of a run's files.
#[derive(Default)]
pub struct Shipped {
    /// By the tree, and by whether that is for a worktree.
    known: HashMap<(String, bool), Files>,
    /// Each state builds on an earlier one, with a rung for each bit that is set in its number. So a worker needs few
    /// bundles, and what one task has written is not sent again with every later one.
    ladder: Vec<(String, String)>,
    count: u32,
}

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

    async fn upload(&self, remote: &Remote, commit: &str, known: Vec<String>) -> Result<(String, String)> {
        let (file, head) = (self.scratch_file()?, commit.to_owned());
        let file = self.git(move |snapshots| snapshots.bundle(&head, &known, file.path()).map(|()| file)).await?;
        Ok((remote.persist(|| remote.fleet.upload(&remote.lane, file.path())).await?, commit.into()))
    }

    async fn history(&self, remote: &Remote) -> Result<History> {
        let (commits, shallow) = self.git(|snapshots| Ok((snapshots.milestones()?, snapshots.shallow()?))).await?;
        let bundle =
            if let Some(head) = commits.first() { Some(self.upload(remote, head, vec![]).await?) } else { None };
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
            self.say_once("Outside git, no file goes to the workers.".into()).await?;
            return Ok(None);
        }
        let is_apart = thread.settings.worktree.is_some();
        let tree = match self.only_reads && !is_apart {
            true => String::new(),
            false => self.git_in(thread.settings.root.clone(), Snapshots::take).await?.to_string(),
        };
        let shipped = &mut *remote.shipped.lock().await;
        if let Some(files) = shipped.known.get(&(tree.clone(), is_apart)) {
            return Ok(Some(files.clone()));
        }
        let History { repository, bundle, shallow } = self.once(&self.fresh("history"), self.history(remote)).await?;
        let rungs = (shipped.count + 1).count_ones() as usize - 1;
        let mut bundles: Vec<_> = bundle.into_iter().chain(shipped.ladder.iter().take(rungs).cloned()).collect();
        let (given, job, below, is_first) =
            (tree.clone(), self.job.clone(), shipped.ladder[..rungs].last().cloned(), shipped.count == 0);
        let (head, commit, left_out) = self
            .git(move |snapshots| {
                let (head, tree) =
                    (snapshots.head_commit(), if given.is_empty() { snapshots.take()? } else { given.parse()? });
                let sent = snapshots.revert(
                    &snapshots.head().map_or_else(|| snapshots.nest(&[]), Ok)?,
                    &tree,
                    segue_policy::is_secret,
                )?;
                let secrets = snapshots.paths(&sent, &tree)?.into_iter().map(|path| path.display().to_string());
                let left_out: Vec<_> =
                    if is_first { secrets.chain(snapshots.unheld(&tree)?).collect() } else { vec![] };
                let parents = head.iter().chain(below.iter().map(|(_, commit)| commit)).map(String::as_str);
                let commit = snapshots.commit(&sent, parents, "What was not committed")?;
                snapshots.keep(&job, &[&commit.parse()?]).map(|()| (head, commit, left_out))
            })
            .await?;
        if !left_out.is_empty() {
            self.say_once(format!(
                "These do not go to the workers, as secret, too large or repositories of their own: {}.",
                some_of(&left_out)
            ))
            .await?;
        }
        let own = self.upload(remote, &commit, bundles.iter().map(|(_, commit)| commit.clone()).collect()).await?;
        bundles.push(own.clone());
        // In a worktree that counts as committed, so that an agent which stashes or resets takes none of it out.
        let head = head.filter(|_| !is_apart).unwrap_or(commit.clone());
        let files = Files { repository, bundles, shallow, commit, head };
        if shipped.known.len() == MAX_REMEMBERED {
            shipped.known.clear();
        }
        shipped.known.insert((tree, is_apart), files.clone());
        shipped.ladder.splice(rungs.., [own]);
        shipped.count += 1;
        Ok(Some(files))
    }

    async fn say_once(&self, text: String) -> Result<()> {
        self.once(&self.fresh("left-out"), self.append(vec![Event::Note { topic: Topic::Files, text }])).await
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
            let names = some_of(&Vec::from_iter(conflicts.iter().map(|path| path.display().to_string())));
            Err(io::Error::other(format!(
                "its changes conflict with others that were made here meanwhile, in {names}. They are kept as the commit {made}"
            )))
        };
        self.git_in(thread.settings.root.clone(), merge).await
    }
}
