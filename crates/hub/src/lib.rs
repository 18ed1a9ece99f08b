//! The daemon's core: one task per live thread, behind one set of commands and queries.

mod actor;
mod adoption;
mod agents;
mod announcing;
mod away;
mod briefs;
mod bundles;
mod chores;
mod delegation;
mod devices;
mod directing;
mod editors;
mod edits;
mod files;
mod focus;
mod forks;
mod gates;
mod hearing;
mod history;
mod hosting;
mod links;
mod machine;
mod memories;
mod moving;
mod names;
mod peers;
mod policies;
mod presence;
mod projects;
mod queries;
mod registry;
mod removing;
mod sandbox;
mod settings;
mod snapshots;
mod spans;
mod state;
mod tools;
mod trial;
mod undo;
mod uploads;
mod viewing;
mod worktrees;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use actor::Task;
pub use away::CANCELLED_AWAY;
pub use editors::Editor;
pub use hosting::Anchor;
pub use peers::Peer;
pub use presence::Seated;
pub use queries::project_of;
use registry::Registry;
pub use segue_agents::{conceal, disclose};
use segue_config::Config;
use segue_model::{Actor, Command, Drafts, Error, ErrorKind, Event, HOME_STREAM, Home, Millis, Request, Result};
pub use segue_store::Follower;
use segue_store::{Commit, Store};
pub use settings::directory;
pub use snapshots::{keep_pair, toolchain};
use tokio::sync::watch;
pub use viewing::Live;
pub use worktrees::work_began;

/// The reply of a command that has nothing to say.
const NOTHING: &str = "null";

pub struct Hub {
    home: Home,
    /// The binary that keepers are run from.
    binary: PathBuf,
    nursery: segue_keeper::Nursery,
    store: Arc<Store>,
    registry: Registry,
    /// Held while a thread is being found or made, and while the configuration is being changed.
    naming: Mutex<()>,
    /// Set when the daemon begins to end its agents, and when it is to exit.
    halting: watch::Sender<bool>,
    leaving: watch::Sender<bool>,
    chores: chores::Chores,
    offers: devices::Offers,
    editors: editors::Editors,
    audience: presence::Audience,
    ears: hearing::Ears,
    /// Held during each step of a thread's arrival from another machine.
    arriving: Mutex<()>,
    /// Each piece of work outside a thread holds a receiver of this.
    errands: watch::Sender<()>,
    /// The agents whose models this daemon has set out to refresh.
    refreshed: Mutex<HashSet<String>>,
    library: Mutex<segue_memory::Library>,
    /// What each thread's running leg has spent, which the log has only once it ends.
    spending: Mutex<std::collections::HashMap<String, segue_model::Spent>>,
}

impl Hub {
    /// Opens the log and takes over the threads that an earlier daemon left running.
    pub fn open(home: Home, binary: PathBuf) -> Result<Arc<Self>> {
        let nursery = links::open_nursery(&home, &binary);
        let store = Arc::new(Store::open(&home.data_dir())?);
        let (registry, naming, halting, leaving, chores, errands, refreshed, library, spending) = Default::default();
        let hub = Arc::new(Self {
            home,
            binary,
            nursery,
            store,
            registry,
            naming,
            halting,
            leaving,
            chores,
            errands,
            refreshed,
            library,
            spending,
            offers: Default::default(),
            editors: Default::default(),
            audience: Default::default(),
            ears: Default::default(),
            arriving: Mutex::default(),
        });
        let threads = hub.store.checkpointed()?;
        links::end_strays(&hub, &threads)?;
        threads.iter().for_each(|thread| hub.wake(thread));
        hub.end_orphans();
        hub.sweep_leftovers()?;
        Ok(hub)
    }

    /// Carries out a command, unless it was carried out before, and returns its reply as JSON.
    pub async fn execute(self: &Arc<Self>, request: Request, peer: &Peer) -> Result<String> {
        let Request { id, mut command } = request;
        let to_approve = peer.thread().and_then(|thread| Some((thread, tools::ask_to_configure(&command)?)));
        if to_approve.is_none() {
            peer.may_send(&command)?;
        }
        if let Some(reply) = self.store.reply(&id)?.filter(|_| !matches!(command, Command::Prompt(_))) {
            return Ok(reply);
        }
        if let Some((thread, ask)) = to_approve
            && let segue_model::Consulted { allowed: false, said } = self.put_to_user(&id, thread, ask?).await?
        {
            return Err(Error::usage(format!(
                "an agent cannot change the configuration unless the user agrees: {said}"
            )));
        }
        let is_by_hand = matches!((&command, peer), (Command::Prompt(prompt), Peer::User { .. }) if prompt.inner.assignment.is_none());
        if let Command::Prompt(prompt) = &mut command {
            self.transcribe_for(prompt).await?;
        }
        let (thread, task) = match command {
            Command::Report(report) => return self.report(peer, report).map(|()| NOTHING.into()),
            Command::Focus(change) => return self.change_focus(&id, change),
            Command::Listen { caller } => {
                return self.hear(None, vec![], vec![], &caller.env).await.map(|_| NOTHING.into());
            }
            Command::Say(_) => return Err(Error::usage("this daemon takes no speech")),
            Command::Memory { cwd, request } => {
                let peer = peer.clone();
                return self.aside(move |hub| hub.serve_memory(&id, &cwd, request, &peer)).await;
            }
            Command::CatchUp { within, span_ms } => {
                return self.aside(move |hub| hub.catch_up(within.as_deref(), span_ms)).await;
            }
            Command::Consult { cwd, about } => {
                return Ok(serde_json::to_string(&self.consult(&id, &cwd, about, peer).await?)?);
            }
            Command::Servers { caller, listed } => {
                return Ok(serde_json::to_string(&self.servers(id, caller, listed, peer).await?)?);
            }
            Command::Read { cwd, thread, turn, offset } => {
                let peer = peer.clone();
                return self.aside(move |hub| hub.passage(&cwd, thread.as_deref(), turn, offset, &peer)).await;
            }
            Command::Prompt(prompt) | Command::Warm(prompt) | Command::Open(prompt)
                if prompt.nats.is_some() && prompt.inner.assignment.is_none() =>
            {
                return Err(Error::usage("only a job's tasks can go to workers"));
            }
            Command::Open(prompt) => return Ok(serde_json::to_string(&self.open_thread(&id, *prompt, peer)?)?),
            Command::FileServed { request, served } => {
                self.file_served(request, served);
                return Ok(NOTHING.into());
            }
            Command::Depart { thread, step, env } => return self.depart(id, &thread, step, env).await,
            Command::Arrive { step, caller } => return self.arrive(step, caller).await,
            Command::Prompt(mut prompt) if prompt.worktree => {
                let (hub, command, caller, _errand) = (self.clone(), id.clone(), peer.clone(), self.errand());
                let (made, prompt) =
                    blocking(move || Ok((hub.make_worktree(&command, &mut prompt, &caller)?, prompt))).await?;
                self.place_prompt(&id, *prompt, made, peer)?
            }
            Command::Prompt(prompt) => self.place_prompt(&id, *prompt, None, peer)?,
            Command::Wake { thread, turn: Some(turn), .. } if self.turn(&thread, turn)?.last.is_some() => {
                return Ok(NOTHING.into());
            }
            Command::Wake { thread, env, .. } => (thread, Task::Wake(env)),
            Command::Cancel { thread, turn } => {
                if let Some(reply) = self.cancel_away(&thread, turn)? {
                    return Ok(reply);
                }
                turn.is_none().then(|| self.end_children(&thread));
                (thread, Task::Cancel(turn))
            }
            Command::Delegate { request } => {
                return Ok(serde_json::to_string(&self.delegate(id, request, peer).await?)?);
            }
            Command::Release { thread } => return Ok(self.release(&thread).await?.to_string()),
            Command::StartJob(_)
            | Command::OutlineJob(_)
            | Command::ResumeJob { .. }
            | Command::JobResults { .. }
            | Command::PruneJob { .. } => return Err(Error::usage("this daemon runs no jobs")),
            Command::Queue { thread, change } => {
                if matches!(change, Some(segue_model::QueueChange::Edit { .. })) {
                    let target = self.existing(&thread)?;
                    self.check_delegation(peer, Some(&target), &target.settings)?;
                }
                (thread, Task::Queue(change))
            }
            Command::Seen { thread, turns } => return self.mark_seen(&thread, turns, peer),
            Command::Policy { under, question } => return self.question_policy(id, *under, question).await,
            Command::Close { thread } => {
                self.cancel_away(&thread, None)?;
                self.end_children(&thread);
                (thread, Task::Close)
            }
            Command::Warm(prompt) => self.place_warming(*prompt, peer)?,
            Command::Remove { thread, env } => {
                return Ok(serde_json::to_string(&self.remove(id, &thread, env).await?)?);
            }
            Command::Prune(prune) => return Ok(serde_json::to_string(&self.prune(prune).await?)?),
            Command::Rename { thread, name, title } => (thread, Task::Rename { name, title }),
            Command::Undo(undo) => (undo.thread.clone(), Task::Undo(undo)),
            Command::Diff { thread, turn, without_patch, env } => {
                return self.aside(move |hub| hub.diff(&thread, turn, without_patch, &env)).await;
            }
            Command::Fork { thread, turn, name, caller } => {
                queries::refuse_job(&self.existing(&thread)?)?;
                return self.welcome(&self.fork(id, &thread, turn, name, &caller).await?);
            }
            Command::Sessions { here, caller } => {
                return Ok(serde_json::to_string(&self.own_sessions(None, here, &caller).await?)?);
            }
            Command::Adopt { session, name, caller } => {
                return self.welcome(&self.adopt(id, session.as_deref(), name, &caller).await?);
            }
            Command::Export { thread, file, markdown, env } => {
                queries::refuse_job(&self.existing(&thread)?)?;
                return self.aside(move |hub| hub.export(&thread, &file, markdown, &env)).await;
            }
            Command::Import { file, name, caller } => {
                return self.aside(move |hub| hub.import(&id, &file, name, &caller)).await;
            }
            Command::BundledPatch { file } => return self.aside(move |hub| hub.bundled_patch(&file)).await,
            Command::Answer { ask, answer } => {
                let by = peer.name();
                if self.store.proposal(&ask)?.is_some() {
                    return self.answer_proposal(&id, &ask, &answer, by);
                }
                let open = self.ask(&ask)?;
                self.note_use(peer, open.job.as_ref().unwrap_or(&open.thread));
                if open.job.as_ref() == Some(&open.thread) || self.existing(&open.thread)?.away().is_some() {
                    return self.answer_gate(&id, &open, &answer, by);
                }
                (open.thread, Task::Answer(ask, answer, by))
            }
            Command::Wire { thread } => (thread, Task::Wire),
            Command::AddAgent(agent) => return self.add_agent(&id, *agent),
            Command::Probe { agents, caller, refresh } => {
                return Ok(serde_json::to_string(&self.probe(agents, caller, refresh).await?)?);
            }
            Command::Login { agent, method, caller } => {
                return Ok(serde_json::to_string(&self.login(&agent, method.as_deref(), &caller).await?)?);
            }
            Command::Trust { cwd, revoke } => return self.trust(&id, &cwd, revoke),
            Command::RemoveAgent { name } => return self.remove_agent(&id, &name),
            Command::SetConfig { key, value } => {
                return self.configure(&id, &key, |path| segue_config::set(path, &key, value.as_deref()));
            }
            Command::ListServers { caller } => {
                return Ok(serde_json::to_string(&self.servers(id, caller, None, peer).await?.rows())?);
            }
            Command::AddDevice { name, access } => return Ok(serde_json::to_string(&self.add_device(&name, access)?)?),
            Command::RemoveDevice { device } => return self.remove_device(&id, &device),
            Command::OfferPairing { access } => return Ok(serde_json::to_string(&self.offer_pairing(access)?)?),
            Command::Pair(pairing) => return Ok(serde_json::to_string(&self.pair(&pairing)?)?),
            Command::Subscribe { subscription } => return self.subscribe(peer, subscription),
            Command::StopDaemon => return self.stop().await,
            Command::ExitDaemon => {
                self.leaving.send_replace(true);
                return Ok(NOTHING.into());
            }
        };
        if machine::is_spare(&thread) && !matches!(task, Task::Warm(_)) {
            self.existing(&thread)?;
        }
        if is_by_hand {
            self.note_use(peer, &thread);
            self.take_in_hand(Some(&thread));
        }
        match task {
            Task::Prompt(submission) if submission.settings.on_worker => self.begin_away(&id, &thread, *submission),
            task => self.tell(&thread, id, task).await,
        }
    }

    /// Cancels the work of threads whose follower has gone, unless it is the daemon that is going.
    pub fn cut_tether(self: &Arc<Self>, threads: Vec<String>) {
        for thread in threads.into_iter().filter(|_| !*self.leaving.borrow()) {
            let hub = self.clone();
            tokio::spawn(async move { hub.tell(&thread, random_id(20), Task::Cancel(None)).await });
        }
    }

    /// Does slow work off the daemon's own thread, and returns its result as JSON.
    async fn aside<T: serde::Serialize>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<String> {
        let (hub, _errand) = (self.clone(), self.errand());
        blocking(move || Ok(serde_json::to_string(&work(&hub)?)?)).await
    }

    /// The reply that introduces a thread which came with a history.
    fn welcome(self: &Arc<Self>, thread: &str) -> Result<String> {
        let thread = self.existing(thread)?;
        self.tidy_after(&thread.id, thread.turns);
        Ok(serde_json::to_string(&thread)?)
    }

    /// Completes when a command has told the daemon to exit.
    pub async fn told_to_leave(&self) {
        let _ = self.leaving.subscribe().wait_for(|leaving| *leaving).await;
    }

    /// The last thing that a daemon does.
    pub fn tidy(&self) {
        self.store.tidy();
        self.nursery.close();
    }

    async fn stop(self: &Arc<Self>) -> Result<String> {
        self.halt_all().await;
        for keeper in segue_keeper::Address::all(&self.home.run_dir()) {
            links::end_keeper(keeper).await;
        }
        // Spans that are on their way get there.
        self.errands.closed().await;
        let hint = "A queued prompt is kept, and starts with the next `segue wait` or `segue run` on its thread.";
        self.store.interrupt(None, &Error::internal("the daemon was stopped").hint(hint));
        self.leaving.send_replace(true);
        Ok(NOTHING.into())
    }

    fn trust(&self, id: &str, cwd: &std::path::Path, revoke: bool) -> Result<String> {
        let file = segue_config::project_file(&segue_repo::locate(&settings::directory(cwd)?).root);
        let missing = || Error::usage(format!("there is no {} to trust", file.display()));
        let (project, digest) =
            (!revoke).then(|| Config::load_project(&file)?.ok_or_else(missing)).transpose()?.unzip();
        let grants = project.map(|project| project.grants(segue_model::Allow::Read)).unwrap_or_default();
        let reply = serde_json::to_string(&segue_model::Trusted { file: file.clone(), grants })?;
        self.record(HOME_STREAM, Actor::User, Event::ProjectTrusted { file, digest }, Some((id, &reply)))?;
        self.reconsider();
        Ok(reply)
    }

    /// An agent's looking at a turn is not the user's.
    fn mark_seen(&self, thread: &str, mut turns: Vec<u32>, peer: &Peer) -> Result<String> {
        let unseen = self.store.unseen()?;
        turns.retain(|turn| unseen.iter().any(|row| row.thread == thread && row.turn == *turn));
        if !turns.is_empty() && matches!(peer, Peer::User { .. }) {
            self.record(thread, Actor::User, Event::Seen { turns }, None)?;
        }
        Ok(NOTHING.into())
    }

    /// Keeps the daemon from leaving for as long as it is held.
    pub fn errand(&self) -> watch::Receiver<()> {
        self.errands.subscribe()
    }

    /// Whether anything needs the daemon, other than its clients.
    pub fn is_needed(&self) -> bool {
        self.live_threads() + self.errands.receiver_count() > 0
    }

    fn configure(&self, id: &str, key: &str, change: impl FnOnce(&std::path::Path) -> Result<()>) -> Result<String> {
        let _alone = lock(&self.naming);
        change(&self.home.config_file)?;
        self.reconsider();
        self.record(HOME_STREAM, Actor::User, Event::ConfigChanged { key: key.into() }, Some((id, NOTHING)))?;
        Ok(NOTHING.into())
    }

    /// Commits one event from outside a thread's task.
    fn record(&self, stream: &str, actor: Actor, event: Event, reply: Option<(&str, &str)>) -> Result<()> {
        let mut drafts = Drafts::default();
        drafts.push(actor, event);
        self.store.commit(Commit { stream, time: now(), drafts: &drafts.take(), reply, ..Commit::default() })
    }
}

fn unavailable() -> Error {
    Error::new(ErrorKind::Unavailable, "the daemon is stopping")
}

pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(Error::internal)?
}

pub fn now() -> Millis {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as Millis
}

/// An id that is easy to read and type. It starts with a letter, so that nothing takes it for a number.
fn random_id(length: usize) -> String {
    const SYMBOLS: &[u8] = b"abcdefghjkmnpqrstuvwxyz23456789";
    const LETTERS: usize = 23;
    (0..length)
        .map(|place| SYMBOLS[fastrand::usize(..if place == 0 { LETTERS } else { SYMBOLS.len() })] as char)
        .collect()
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
