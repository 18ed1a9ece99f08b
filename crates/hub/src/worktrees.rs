//! A thread's own worktree: making it from the user's present state, and removing it.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use segue_model::{Environment, Error, Prompt, Result, ThreadInfo, Worktree};
use segue_repo::Source;

use crate::snapshots::toolchain;
use crate::{Hub, Peer};

/// The variables that tell a worktree's processes about it.
pub fn describe(worktree: &Worktree, env: &mut Environment) {
    env.0.insert("SEGUE_PORT".into(), worktree.port.to_string());
    env.0.insert("SEGUE_CHECKOUT".into(), worktree.checkout.to_string_lossy().into_owned());
}

/// When a thread's worktree was ready for its agent.
pub fn work_began(thread: &ThreadInfo) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_millis(thread.created.max(thread.set_up_at))
}

impl Hub {
    /// Points the prompt at a new worktree, unless its thread has one. It blocks.
    pub(crate) fn make_worktree(&self, command: &str, prompt: &mut Prompt, peer: &Peer) -> Result<Option<Worktree>> {
        // Whatever is wrong with the prompt is found before anything is made.
        crate::settings::check_sizes(prompt)?;
        self.hand_down(peer, prompt)?;
        let (thread, planned) = self.submission(prompt.clone(), None, None)?;
        let settings = planned.settings;
        self.check_delegation(peer, thread.as_ref(), &settings)?;
        if settings.worktree.is_some() || self.store.reply(command)?.is_some() {
            return Ok(None);
        }
        let refused = |why: &dyn std::fmt::Display| {
            Error::usage(format!("there can be no worktree of {}: {why}", settings.root.display()))
        };
        if settings.remote_cwd.is_some() || !segue_repo::is_checkout(&settings.root) {
            return Err(refused(&if settings.remote_cwd.is_some() {
                "the agent is remote"
            } else {
                "it is not in a git repository"
            }));
        }
        let (config, toolchain) = (self.config_for(&settings)?.0, toolchain(&prompt.env)?);
        let task = prompt.inner.assignment.as_ref();
        let id = task.map_or_else(|| crate::random_id(6), |task| task.thread.clone());
        let make = || -> std::io::Result<Worktree> {
            let dir = self.place_for_worktree(&settings.root, &id)?;
            let path = prompt.env.get("PATH").unwrap_or_default();
            let source = Source::open(&settings.root, &toolchain, path)?;
            let from = task.and_then(|task| task.from.as_deref());
            let base = from.map_or_else(|| self.snapshots(&settings.root, &toolchain)?.take(), str::parse)?;
            let port = free_port()?;
            // A daemon died while it was making this one, so nothing has worked in it.
            if task.is_some() && dir.exists() {
                std::fs::remove_dir_all(&dir)?;
            }
            let fill = || -> std::io::Result<String> {
                source.add(&dir)?;
                let own = self.snapshots(&dir, &toolchain)?;
                Source::open(&dir, &toolchain, path)?.settle(&own.mirror(&base)?)?;
                source.copy_ignored(&config.worktree.copy, &dir)?;
                std::fs::create_dir_all(dir.join(below(&settings.cwd, &settings.root)))?;
                own.keep(&owner_of(&dir), &[&base]).map(|()| base.to_string())
            };
            let base = fill().inspect_err(|_| drop(source.remove(&dir)))?;
            Ok(Worktree { dir, checkout: settings.root.clone(), started_in: settings.cwd.clone(), port, base })
        };
        let worktree = make().map_err(|error| refused(&error))?;
        (prompt.cwd, prompt.cwd_chosen) = (worktree.dir.join(below(&settings.cwd, &settings.root)), true);
        prompt.target = thread.map_or(prompt.target.clone(), |thread| segue_model::Target::Named(thread.id));
        Ok(Some(worktree))
    }

    pub(crate) fn place_for_worktree(&self, checkout: &Path, id: &str) -> std::io::Result<PathBuf> {
        std::fs::create_dir_all(self.home.worktrees_dir())?;
        Ok(self
            .home
            .worktrees_dir()
            .canonicalize()?
            .join(format!("{}-{id}", checkout.file_name().unwrap_or_default().display())))
    }

    /// Removes a thread's worktree once all that it holds is under a ref, and returns that.
    pub fn rescue_worktree(&self, thread: &ThreadInfo, worktree: &Worktree, env: &Environment) -> Result<String> {
        if let Some(other) = self.store.rooted_in(&thread.project, &worktree.dir)? {
            return Err(Error::usage(format!("thread {other} works in it")));
        }
        let snapshots = self.snapshots(&worktree.dir, &toolchain(env)?).map_err(Error::internal)?;
        if let [nested, ..] = &snapshots.nested_work(work_began(thread)).map_err(Error::internal)?[..] {
            return Err(Error::internal(format!("{} is a repository of its own, with work in it", nested.display())));
        }
        let saved = snapshots.rescue(&thread.id).map_err(Error::internal)?;
        if !snapshots.oversized(&saved).map_err(Error::internal)?.is_empty() {
            return Err(Error::internal("it has a file that is too large for a snapshot"));
        }
        self.discard_worktree(worktree, env).map(|()| saved)
    }

    /// Removes it and keeps nothing.
    pub fn discard_worktree(&self, Worktree { dir, checkout, .. }: &Worktree, env: &Environment) -> Result<()> {
        let toolchain = toolchain(env)?;
        let discard = || {
            Source::open(checkout, &toolchain, env.get("PATH").unwrap_or_default())?.remove(dir)?;
            let _ = std::fs::remove_dir_all(self.snapshot_cache(dir));
            self.snapshots(checkout, &toolchain)?.forget(&owner_of(dir))
        };
        discard().map(drop).map_err(Error::internal)
    }
}

/// The name under which git keeps the snapshot that a worktree started from.
pub fn owner_of(dir: &Path) -> String {
    format!("worktrees/{}", segue_agents::digest(&crate::snapshots::shown(dir)))
}

pub fn free_port() -> std::io::Result<u16> {
    Ok(std::net::TcpListener::bind(("127.0.0.1", 0))?.local_addr()?.port())
}

pub fn below<'a>(dir: &'a Path, root: &Path) -> &'a Path {
    dir.strip_prefix(root).unwrap_or("".as_ref())
}
