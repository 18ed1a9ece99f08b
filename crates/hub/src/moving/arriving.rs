//! The target's part in a move. It changes no file that was there: the thread gets a worktree, or a new repository.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use segue_model::{
    Actor, Arriving, Bearings, Berth, Caller, Environment, Error, Event, Freight, HOME_STREAM, Header, Manifest,
    Origin, Record, Result, Scope, Settings, ThreadInfo, Worktree, rehomed,
};
use segue_repo::{Snapshots, Source, TreeId, is_checkout};

use crate::history::{History, Seed};
use crate::snapshots::toolchain;
use crate::worktrees::{below, free_port, owner_of};
use crate::{Hub, directory, lock};

fn is_vacant(dir: &Path) -> bool {
    dir.read_dir()
        .map_or(!dir.exists(), |mut entries| entries.all(|entry| entry.is_ok_and(|entry| entry.file_name() == ".git")))
}

impl Hub {
    pub(crate) async fn arrive(self: &Arc<Self>, step: Arriving, caller: Caller) -> Result<String> {
        let step = move |hub: &Self| {
            // So a refusal cannot come between the look for one and the thread's arrival.
            let _alone = lock(&hub.arriving);
            Ok(match step {
                Arriving::Identify => hub.home_id()?.into(),
                Arriving::Survey { bearings, dir, name } => {
                    serde_json::to_value(hub.survey(&bearings, dir, name, &caller)?)?
                }
                Arriving::Take { manifest, dir, name, log, git } => {
                    serde_json::to_value(hub.take_thread(*manifest, &dir, name, [&log, &git], &caller.env)?)?
                }
                Arriving::Inquire { transfer, refuse } => match hub.arrival(&transfer)? {
                    None if refuse => {
                        hub.record(HOME_STREAM, Actor::User, Event::MoveRefused { transfer }, None)?.into()
                    }
                    known => known.flatten().into(),
                },
            })
        };
        self.aside::<serde_json::Value>(step).await
    }

    /// What became of a move, if it is settled: the thread's id, or nothing if it was refused.
    fn arrival(&self, transfer: &str) -> Result<Option<Option<String>>> {
        if !transfer.starts_with("move-") {
            return Err(Error::usage("that is not the id of a move"));
        }
        self.store.memo(HOME_STREAM, transfer)
    }

    fn survey(
        &self,
        bearings: &Bearings,
        dir: Option<PathBuf>,
        name: Option<String>,
        caller: &Caller,
    ) -> Result<Berth> {
        if bearings.home == self.home_id()? {
            return Err(Error::usage("that is the Segue which has the thread already"));
        }
        let known_in = |dir: &Path| -> Result<Vec<String>> {
            let commits = bearings.commits.as_deref().unwrap_or_default();
            self.snapshots(dir, &toolchain(&caller.env)?)
                .and_then(|repository| repository.having(commits))
                .map_err(Error::internal)
        };
        let has_commit = |dir: &Path| {
            toolchain(&caller.env).is_ok_and(|git| Source::open(dir, &git, "").and_then(|source| source.head()).is_ok())
        };
        let hint = "Name its place as HOST:DIR. An empty or new directory gets a repository.";
        let berth = match (dir.map(|dir| caller.cwd.join(dir)), &bearings.commits) {
            (dir, None) => Berth {
                dir: directory(dir.as_ref().unwrap_or(&bearings.checkout))
                    .map_err(|error| error.hint("Name its place as HOST:DIR."))?,
                known: vec![],
            },
            (Some(dir), Some(_)) if is_vacant(&dir) && !has_commit(&dir) => Berth { dir, known: vec![] },
            (Some(dir), Some(commits)) => {
                let dir = segue_repo::locate(&directory(&dir)?).root;
                let known = if is_checkout(&dir) { known_in(&dir)? } else { vec![] };
                if !is_checkout(&dir) || known.is_empty() && !commits.is_empty() {
                    return Err(
                        Error::usage(format!("{} is not a clone of the thread's repository", dir.display())).hint(hint)
                    );
                }
                Berth { dir, known }
            }
            (None, Some(_)) => {
                let projects = self.projects()?.into_iter().map(|row| row.project);
                let places = [segue_repo::locate(&caller.cwd).root]
                    .into_iter()
                    .chain(projects)
                    .chain([bearings.checkout.clone()]);
                let berth = |dir: PathBuf| {
                    Some(Berth {
                        known: known_in(&dir).ok().filter(|known| !known.is_empty())?,
                        dir: directory(&dir).ok()?,
                    })
                };
                let found = places.filter(|dir| is_checkout(dir)).find_map(berth);
                found.ok_or_else(|| {
                    Error::usage("none of its projects is a clone of the thread's repository").hint(hint)
                })?
            }
        };
        self.holder_of(name.as_deref(), &berth.dir).map(|_| berth)
    }

    /// The thread that has this name, which must be one that has moved away and can give it up.
    fn holder_of(&self, name: Option<&str>, dir: &Path) -> Result<Option<String>> {
        let project = segue_repo::locate(dir).project;
        match name.map(|name| self.store.thread_named(&project, name)).transpose()?.flatten() {
            Some(holder) if holder.departure.as_ref().is_some_and(|departure| departure.there.is_some()) => {
                Ok(Some(holder.id))
            }
            _ => self
                .check_free(name, &project)
                .map(|()| None)
                .map_err(|error| error.hint("Give it another name there with -t NAME.")),
        }
    }

    fn take_thread(
        &self,
        manifest: Manifest,
        dir: &Path,
        name: Option<String>,
        [log, git]: [&Path; 2],
        env: &Environment,
    ) -> Result<ThreadInfo> {
        let Manifest { thread, files } = manifest;
        let home = self.home_id()?;
        let departure = thread.departure.as_ref().filter(|departure| departure.home == home);
        let transfer =
            departure.ok_or_else(|| Error::usage("the thread is not frozen for a move here"))?.transfer.clone();
        if let Some(settled) = self.arrival(&transfer)? {
            return self.existing(&settled.ok_or_else(|| Error::usage("that move was called off"))?);
        }
        let is_plain = thread.id.len() <= 32 && thread.id.bytes().all(|byte| byte.is_ascii_alphanumeric());
        let is_free = is_plain && thread.id.len() > HOME_STREAM.len() && self.store.is_unused(&thread.id)?;
        let id = if is_free { thread.id.clone() } else { self.new_thread_id()? };
        let unloaded = files.as_ref().map(|files| self.unload(&id, &thread, files, dir, git, env)).transpose();
        let mut worktree =
            unloaded.map_err(|error| Error::internal(format!("cannot take the files: {error}")))?.flatten();
        let dir = directory(dir)?;
        let root = worktree.as_ref().map_or(dir.clone(), |worktree| worktree.dir.clone());
        let within = below(&thread.settings.cwd, &thread.settings.root);
        let cwd = directory(&root.join(within)).ok().filter(|cwd| cwd.starts_with(&root)).unwrap_or(root.clone());
        if let Some(worktree) = &mut worktree {
            worktree.started_in = directory(&dir.join(below(&cwd, &root))).unwrap_or(dir.clone());
        }
        let plant = || {
            let history = self.history_of(log, &thread, files.as_ref(), &root)?;
            if let Some(holder) = self.holder_of(name.as_deref(), &dir)? {
                self.record(&holder, Actor::User, Event::Renamed { name: Some(String::new()), title: None }, None)?;
            }
            let Settings { agent, allow, choices, system, fallback, allow_commands, sandbox, budget, .. } =
                thread.settings.clone();
            let settings = Settings {
                agent,
                allow,
                choices,
                system,
                fallback,
                allow_commands,
                sandbox,
                budget,
                cwd,
                root: segue_repo::locate(&root).root,
                worktree: worktree.clone(),
                ..Settings::default()
            };
            let tree = files.as_ref().map(|files| files.tree.clone());
            let origin = Origin::Moved { transfer: transfer.clone(), thread: thread.id.clone(), tree };
            let rules = (!thread.rules.is_empty())
                .then(|| Event::RulesSaved { rules: thread.rules.clone(), scope: Scope::Thread });
            let seed = Seed { id: Some(id), name, title: Some(thread.title.clone()), origin, settings, more: rules };
            self.plant(&transfer, history, seed)
        };
        let planted =
            plant().inspect_err(|_| worktree.iter().for_each(|worktree| drop(self.discard_worktree(worktree, env))));
        self.existing(&planted?)
    }

    fn history_of(&self, log: &Path, thread: &ThreadInfo, files: Option<&Freight>, root: &Path) -> Result<History> {
        let (mut history, old_root) = (History::new(self)?, &thread.settings.root);
        history.is_local = true;
        let has_come = |tree: &String| files.is_some_and(|files| files.snapshots.contains(tree));
        crate::bundles::read(log, |line| match Header::peek(line).map(|header| header.kind) {
            Some("snapshot") => match serde_json::from_slice(line)? {
                Record { actor, turn, event: Event::Snapshot(mut shot), .. }
                    if has_come(&shot.before) && has_come(&shot.after) =>
                {
                    shot.root = root.into();
                    history.add(actor, turn, Event::Snapshot(shot))
                }
                _ => Ok(()),
            },
            Some("tool_call_update" | "file_written") => {
                history.add_line(rehomed(&String::from_utf8_lossy(line), old_root, root).as_bytes())
            }
            _ => history.add_line(line),
        })?;
        Ok(history)
    }

    /// Puts the commits into `dir`, and the files where the thread is to work.
    fn unload(
        &self,
        id: &str,
        thread: &ThreadInfo,
        files: &Freight,
        dir: &Path,
        bundle: &Path,
        env: &Environment,
    ) -> io::Result<Option<Worktree>> {
        let (toolchain, is_new) = (toolchain(env).map_err(io::Error::other)?, is_vacant(dir));
        if !is_checkout(dir) && is_new {
            segue_repo::init(dir, &toolchain, &files.tree)?;
        }
        let checkout = dir.canonicalize()?;
        let repository = self.snapshots(&checkout, &toolchain)?;
        repository.unbundle(bundle, &files.shallow)?;
        repository.tree_in(&files.carrier)?;
        let trees = files.snapshots.iter().map(|tree| tree.parse()).collect::<io::Result<Vec<TreeId>>>()?;
        repository.keep(id, &Vec::from_iter(&trees))?;
        let fill = |place: &Snapshots| {
            place.start_over(files.head.as_deref(), &files.tree.parse()?)?;
            // Where the name is taken, it stays on no branch.
            files.branch.iter().for_each(|branch| drop(place.begin_branch(branch)));
            io::Result::Ok(())
        };
        let Some(own_head) = repository.head_commit().or(files.head.clone().filter(|_| !is_new)) else {
            return if is_new {
                fill(&repository).map(|()| None)
            } else {
                Err(io::Error::other("neither repository has a commit yet"))
            };
        };
        let base = match self.left_with(thread, &checkout) {
            Some(tree) if repository.having(std::slice::from_ref(&tree))?.len() == 1 => tree.parse()?,
            _ => repository.tree_in(
                &files.head.as_ref().and_then(|head| repository.common_ancestor(head)).unwrap_or(own_head.clone()),
            )?,
        };
        let dir = self.place_for_worktree(&checkout, id)?;
        // An earlier try was cut off, so nothing has worked in it.
        if dir.exists() {
            std::fs::remove_dir_all(&dir)?;
        }
        Source::open(&checkout, &toolchain, "")?.add_empty(&dir, &own_head)?;
        let own = self.snapshots(&dir, &toolchain)?;
        fill(&own).and_then(|()| own.keep(&owner_of(&dir), &[&base]))?;
        Ok(Some(Worktree { dir, started_in: checkout.clone(), checkout, port: free_port()?, base: base.to_string() }))
    }

    /// For a thread that comes back to the checkout that it worked in: the files that it left with. Only what has
    /// changed since is to be landed.
    fn left_with(&self, thread: &ThreadInfo, checkout: &Path) -> Option<String> {
        let Some(Origin::Moved { transfer, thread: former, tree }) = &thread.origin else { return None };
        let former = self.existing(former).ok()?;
        tree.clone().filter(|_| {
            former.settings.root == checkout
                && former.departure.is_some_and(|departure| departure.transfer == *transfer)
        })
    }
}
