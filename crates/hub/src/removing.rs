//! Removing threads, and freeing all that they took up: events, files, worktrees and snapshots.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use segue_model::{
    Environment, Error, ErrorKind, Event, HOME_STREAM, Millis, Prune, Pruned, Record, Result, Status, ThreadInfo,
};
use segue_repo::TreeId;

use crate::actor::Task;
use crate::queries::project_of;
use crate::snapshots::toolchain;
use crate::{Hub, blocking, now, random_id};

const REMOVED_AT_ONCE: usize = 200;
/// After this, the erasing of a large thread goes on unseen.
const LONGEST_WAIT: Duration = Duration::from_secs(3);

/// The snapshots that removed threads had, by the checkout whose repository holds them.
type Dropped = BTreeMap<PathBuf, Vec<TreeId>>;

/// What a thread has outside the log, which only its events tell.
struct Belongings {
    thread: ThreadInfo,
    snapshots: Dropped,
    uploads: Vec<PathBuf>,
}

impl Hub {
    /// Returns what the user should know.
    pub(crate) async fn remove(self: &Arc<Self>, id: String, thread: &str, env: Environment) -> Result<Option<String>> {
        let (hub, errand, mut dropped) = (self.clone(), self.errand(), Dropped::new());
        let said = self.remove_one(id, thread, None, &env, &mut dropped).await?;
        // Git may take long over a large history, and what it does not free now, its next collections do.
        tokio::task::spawn_blocking(move || (hub.reclaim(dropped, &env), errand));
        match tokio::time::timeout(LONGEST_WAIT, self.sweep()).await {
            Ok(swept) => swept.map(|()| said),
            Err(_) => Ok(Some(said.map_or(String::new(), |said| said + " ") + "It is still being erased.")),
        }
    }

    pub(crate) async fn prune(
        self: &Arc<Self>,
        Prune { older_than_ms, within, dry_run, env }: Prune,
    ) -> Result<Pruned> {
        let (_errand, project) = (self.errand(), project_of(within.as_deref())?);
        let (mut pruned, mut dropped) = (Pruned::default(), Dropped::new());
        // What is saved of the worktrees that go now is for a later one.
        let (until, gone_before) = (now().saturating_sub(older_than_ms), self.store.removed()?);
        for id in self.store.dormant(project.as_deref(), until)? {
            if !self.is_dormant(&id, until)? {
                continue;
            }
            if !dry_run {
                match self.remove_one(random_id(20), &id, Some(until), &env, &mut dropped).await {
                    Ok(said) => pruned.notes.extend(said.map(|said| format!("{id}: {said}"))),
                    Err(error) if matches!(error.kind, ErrorKind::Usage | ErrorKind::NotFound) => continue,
                    Err(error) => return Err(error),
                }
            }
            pruned.threads.push(id);
        }
        if dry_run {
            return Ok(pruned);
        }
        self.sweep().await?;
        let hub = self.clone();
        blocking(move || {
            pruned.copies = hub.forget_leftovers(gone_before, project.as_deref(), until / 1000, &env, &mut dropped)?;
            pruned.notes.extend(hub.reclaim(dropped, &env));
            Ok(pruned)
        })
        .await
    }

    /// Finishes the removals and undoes the copies that the last daemon was in the middle of.
    pub(crate) fn sweep_leftovers(self: &Arc<Self>) -> Result<()> {
        let left = self.store.unlisted()?;
        // A full disk must not keep the daemon from starting, and the next one tries again.
        if !left.is_empty() && self.disown(&left).is_ok() {
            let hub = self.clone();
            tokio::spawn(async move { hub.sweep().await });
        }
        Ok(())
    }

    /// Commits that these are no threads. Their events are left to the next sweep.
    pub(crate) fn disown(&self, ids: &[String]) -> Result<()> {
        self.append(HOME_STREAM, None, ids.iter().map(|id| Event::ThreadRemoved { id: id.clone() }).collect(), None)
    }

    pub(crate) fn remove_files_of(&self, thread: &str) {
        let _ = std::fs::remove_file(crate::machine::traffic_file(&self.home, thread));
        let _ = std::fs::remove_dir_all(self.thread_dir(thread));
    }

    async fn sweep(self: &Arc<Self>) -> Result<()> {
        let (hub, errand) = (self.clone(), self.errand());
        blocking(move || (hub.store.sweep(&|| hub.is_halting()), errand).0).await
    }

    /// Removing a thread would also end those that it has set to work.
    fn is_dormant(&self, id: &str, since: Millis) -> Result<bool> {
        let is_at_rest = |it: ThreadInfo| matches!(it.status, Status::Idle | Status::Closed) && it.updated <= since;
        Ok(self.store.thread(id)?.is_some_and(is_at_rest) && !self.has_running_children(id)?)
    }

    async fn remove_one(
        self: &Arc<Self>,
        command: String,
        id: &str,
        if_dormant_since: Option<Millis>,
        env: &Environment,
        dropped: &mut Dropped,
    ) -> Result<Option<String>> {
        let thread = self.existing(id)?;
        self.end_children(id);
        if thread.kind.is_some() {
            for part in self.live_parts(id)? {
                self.tell(&part, random_id(20), Task::Close).await?;
            }
        }
        let (hub, tools, mut all) = (self.clone(), env.clone(), std::mem::take(dropped));
        let (of_tasks, belongings, mut all) =
            blocking(move || Ok((hub.remove_tasks(&thread.id, &tools, &mut all)?, hub.belongings(thread)?, all)))
                .await?;
        if !if_dormant_since.map_or(Ok(true), |since| self.is_dormant(id, since))? {
            return Err(Error::usage(format!("thread {id} is in use again")));
        }
        self.tell(id, command, Task::Remove { even_busy: if_dormant_since.is_none() }).await?;
        let (hub, env) = (self.clone(), env.clone());
        let said;
        (said, *dropped) = blocking(move || {
            let said = hub.dispose(belongings, &env, &mut all).map(|saved| match saved {
                Ok(saved) => format!("Its worktree is removed. All but the ignored files are kept in {saved}."),
                Err(kept) => format!("Its worktree {kept}"),
            });
            Ok((said, all))
        })
        .await?;
        Ok(said.or(of_tasks))
    }

    fn remove_tasks(&self, job: &str, env: &Environment, dropped: &mut Dropped) -> Result<Option<String>> {
        let (mut is_any_saved, mut kept) = (false, vec![]);
        for ids in self.store.task_threads(job)?.chunks(REMOVED_AT_ONCE) {
            for id in ids {
                match self.dispose(self.belongings(self.existing(id)?)?, env, dropped) {
                    Some(Err(why)) => kept.push(why),
                    saved => is_any_saved |= saved.is_some(),
                }
                self.remove_files_of(id);
            }
            self.disown(ids)?;
        }
        let saved = is_any_saved.then(|| format!("What its worktrees held is kept in refs/segue/recovery/{job}-*."));
        Ok(saved.into_iter().chain(kept).reduce(|said, more| format!("{said} {more}")))
    }

    fn belongings(&self, thread: ThreadInfo) -> Result<Belongings> {
        let (worktree, mut snapshots) = (thread.settings.worktree.as_ref(), Dropped::new());
        let checkout = |root: PathBuf| worktree.filter(|it| it.dir == root).map_or(root, |it| it.checkout.clone());
        let own = snapshots.entry(checkout(thread.settings.root.clone())).or_default();
        own.extend(worktree.and_then(|worktree| worktree.base.parse().ok()));
        for shot in self.store.turns(&thread.id)?.into_iter().filter_map(|turn| turn.snapshot) {
            let trees = [shot.before, shot.after].into_iter().filter_map(|tree| tree.parse::<TreeId>().ok());
            snapshots.entry(checkout(shot.root)).or_default().extend(trees);
        }
        Ok(Belongings { uploads: self.uploads_in(&thread.id)?, snapshots, thread })
    }

    /// If it had a worktree, returns the ref that has its files, or else why it is kept.
    fn dispose(&self, had: Belongings, env: &Environment, dropped: &mut Dropped) -> Option<Result<String, String>> {
        let Belongings { thread, snapshots, uploads } = had;
        uploads.iter().for_each(|folder| drop(std::fs::remove_dir_all(folder)));
        for (checkout, mut trees) in snapshots {
            // A job has many tasks, and one that changed nothing has no refs.
            let has_refs = thread.job.is_none() || trees.iter().collect::<HashSet<_>>().len() > 1;
            // The checkout may be gone, and its snapshots with it.
            let kept = has_refs.then(|| self.snapshots(&checkout, &toolchain(env).ok()?).ok()?.forget(&thread.id).ok());
            trees.extend(kept.flatten().unwrap_or_default());
            dropped.entry(checkout).or_default().extend(trees);
        }
        let worktree = thread.settings.worktree.as_ref().filter(|worktree| worktree.dir.exists())?;
        let kept = |error: Error| format!("{} is kept: {}.", worktree.dir.display(), error.message);
        Some(self.rescue_worktree(&thread, worktree, env).map_err(kept))
    }

    /// Drops old rescues, which it counts, and the refs of a removal that was cut short. Another home may share the
    /// repository, so only those of threads that are `gone` from this one.
    fn forget_leftovers(
        &self,
        gone: Vec<(PathBuf, String)>,
        only: Option<&Path>,
        until: u64,
        env: &Environment,
        dropped: &mut Dropped,
    ) -> Result<usize> {
        let (mut removed, count) = (BTreeMap::<_, BTreeSet<_>>::new(), std::cell::Cell::new(0));
        for (project, thread) in gone {
            removed.entry(project).or_default().insert(thread);
        }
        removed.retain(|project, _| only.is_none_or(|only| only == project) && segue_repo::is_checkout(project));
        for (project, threads) in removed {
            let unwanted = |name: &str, rescued: Option<u64>| {
                let is_unwanted = threads.contains(name) && rescued <= Some(until);
                count.set(count.get() + usize::from(is_unwanted && rescued.is_some()));
                is_unwanted
            };
            let forgotten = self.snapshots(&project, &toolchain(env)?).and_then(|it| it.forget_where(unwanted));
            dropped.entry(project).or_default().extend(forgotten.map_err(Error::internal)?);
        }
        Ok(count.get())
    }

    /// Returns what went wrong.
    fn reclaim(&self, dropped: Dropped, env: &Environment) -> Vec<String> {
        let reclaim = |checkout: &Path, trees: &[TreeId]| {
            let since = self.oldest_work_in(&segue_repo::locate(checkout).project)?;
            self.snapshots(checkout, &toolchain(env)?).and_then(|it| it.reclaim(trees, since)).map_err(Error::internal)
        };
        let due = dropped.iter().filter(|(checkout, trees)| !trees.is_empty() && segue_repo::is_checkout(checkout));
        let failure = |(checkout, trees): (&PathBuf, &Vec<_>)| {
            let error = reclaim(checkout, trees).err()?;
            Some(format!("The snapshots in {} are left to `git gc`: {}.", checkout.display(), error.message))
        };
        due.filter_map(failure).collect()
    }

    /// No ref keeps the first snapshot of a turn until that has ended.
    fn oldest_work_in(&self, project: &Path) -> Result<SystemTime> {
        let mut oldest = SystemTime::now();
        for thread in self.store.running()?.into_iter().filter(|thread| thread.project == project) {
            let first = self.turn(&thread.id, thread.running.unwrap_or_default())?.first;
            let Record { time, .. } = serde_json::from_slice(&self.store.event(first)?.unwrap_or_default())?;
            // A file's time may be rounded down to two seconds.
            oldest = oldest.min(SystemTime::UNIX_EPOCH + Duration::from_millis(time.saturating_sub(2000)));
        }
        Ok(oldest)
    }
}
