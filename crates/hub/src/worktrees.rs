//! A thread's own worktree: making it from the user's present state, and removing it.

use std::path::Path;

use segue_model::{Environment, Error, Prompt, Result, ThreadInfo, Worktree};
use segue_repo::Source;
use segue_store::ThreadFilter;

use crate::snapshots::toolchain;
use crate::{Hub, Peer};

/// The variables that tell a worktree's processes about it.
pub fn describe(worktree: &Worktree, env: &mut Environment) {
    env.0.insert("SEGUE_PORT".into(), worktree.port.to_string());
    env.0.insert("SEGUE_CHECKOUT".into(), worktree.checkout.to_string_lossy().into_owned());
}

impl Hub {
    /// Points the prompt at a new worktree, unless its thread has one. It blocks.
    pub(crate) fn make_worktree(&self, command: &str, prompt: &mut Prompt, peer: &Peer) -> Result<Option<Worktree>> {
        // Whatever is wrong with the prompt is found before anything is made.
        crate::settings::check_sizes(prompt)?;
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
        let (config, toolchain) = (self.config_in(&settings.root)?.0, toolchain(&prompt.env)?);
        let name = format!("{}-{}", settings.root.file_name().unwrap_or_default().display(), crate::random_id(6));
        let make = || -> std::io::Result<Worktree> {
            std::fs::create_dir_all(self.home.worktrees_dir())?;
            let dir = self.home.worktrees_dir().canonicalize()?.join(name);
            let source = Source::open(&settings.root, &toolchain, prompt.env.get("PATH").unwrap_or_default())?;
            let present = self.snapshots(&settings.root, &toolchain)?.take()?;
            let port = std::net::TcpListener::bind(("127.0.0.1", 0))?.local_addr()?.port();
            source.add(&dir)?;
            let fill = || {
                self.snapshots(&dir, &toolchain)?.mirror(&present)?;
                source.copy_ignored(&config.worktree.copy, &dir)?;
                std::fs::create_dir_all(dir.join(below(&settings.cwd, &settings.root)))
            };
            fill().inspect_err(|_| drop(source.remove(&dir)))?;
            Ok(Worktree { dir, checkout: settings.root.clone(), started_in: settings.cwd.clone(), port })
        };
        let worktree = make().map_err(|error| refused(&error))?;
        (prompt.cwd, prompt.cwd_chosen) = (worktree.dir.join(below(&settings.cwd, &settings.root)), true);
        prompt.target = thread.map_or(prompt.target.clone(), |thread| segue_model::Target::Named(thread.id));
        Ok(Some(worktree))
    }

    /// Removes the worktree of a thread that is gone, unless another works in it. Returns what the user should know.
    pub(crate) fn remove_worktree(&self, thread: &ThreadInfo, env: &Environment) -> Option<String> {
        let Worktree { dir, checkout, .. } =
            thread.settings.worktree.as_ref().filter(|worktree| worktree.dir.exists())?;
        let remove = || -> Result<String> {
            let others =
                self.store.threads(&ThreadFilter { project: Some(&thread.project), closed: true, limit: None })?;
            if let Some(other) = others.iter().find(|other| other.settings.root == *dir) {
                return Err(Error::usage(format!("thread {} works in it", other.id)));
            }
            let toolchain = toolchain(env)?;
            let remove = || {
                let snapshots = self.snapshots(dir, &toolchain)?;
                let saved = snapshots.rescue(&thread.id)?;
                if snapshots.holds_oversized(&saved)? {
                    return Err(std::io::Error::other("it has a file that is too large for a snapshot"));
                }
                let source = Source::open(checkout, &toolchain, env.get("PATH").unwrap_or_default())?;
                source.remove(dir).map(|()| saved)
            };
            remove().map_err(Error::internal)
        };
        Some(match remove() {
            Ok(saved) => format!("Its worktree is removed. All but the ignored files are kept in {saved}."),
            Err(error) => format!("Its worktree {} is kept: {}.", dir.display(), error.message),
        })
    }
}

fn below<'a>(dir: &'a Path, root: &Path) -> &'a Path {
    dir.strip_prefix(root).unwrap_or("".as_ref())
}
