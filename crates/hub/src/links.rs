//! A thread's connections to its keepers.
//!
//! After each commit, [`Links::reconcile`] tells the keepers whatever the state says and they have not heard. Since
//! every order is safe to repeat, a daemon that takes over does exactly the same.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use bytes::Bytes;
use segue_keeper::{Address, Exit, Launch, Nursery, Order, Orders, Report, Reports, Streams};
use segue_model::{Environment, Home, Result};
use serde_json::value::RawValue;
use tokio::sync::mpsc;
use tokio::task::{AbortHandle, JoinSet};

use crate::Hub;
use crate::files::USUAL_UMASK;
use crate::machine::{Environments, Machine};
use crate::state::{EnvKey, Leaving, Outbox, Process, State};

/// How many reports may wait for a thread, each of up to 64 KiB. Beyond that they wait in the keeper.
const WAITING_REPORTS: usize = 16;

/// Output is confirmed in steps of this size, so that a slow stream costs the keeper no extra wake-ups.
const CONFIRM_BYTES: u64 = 32 << 10;

pub enum Input {
    Report(Report),
    Disconnected,
    /// The keeper and its whole tree are gone.
    Gone,
}

pub struct Links {
    hub: Arc<Hub>,
    links: HashMap<String, Link>,
    /// Keepers that have no link any more, and must not be spawned again.
    ended: BTreeSet<String>,
    sender: mpsc::Sender<(Arc<str>, Input)>,
    pub inputs: mpsc::Receiver<(Arc<str>, Input)>,
    tasks: JoinSet<()>,
}

/// What one keeper has been told.
struct Link {
    orders: Orders,
    reader: AbortHandle,
    started: bool,
    written: u64,
    confirmed: u64,
    stashed: BTreeSet<EnvKey>,
    killed: bool,
    released: bool,
}

impl Links {
    pub fn new(hub: Arc<Hub>) -> Self {
        let (sender, inputs) = mpsc::channel(WAITING_REPORTS);
        Self { hub, links: HashMap::new(), ended: BTreeSet::new(), sender, inputs, tasks: JoinSet::new() }
    }

    /// Takes over the keepers of an earlier daemon, and reads all that they have retained before any timer can ring.
    pub async fn reattach(&mut self, machine: &mut Machine) {
        let mut attached = vec![];
        for keeper in machine.state.keepers().cloned().collect::<Vec<_>>() {
            let address = self.hub.keeper(&keeper);
            if let Ok((orders, mut reports)) = segue_keeper::connect(&address).await
                && let Some(Report::Hello { started, end, stash, .. }) = reports.next().await
            {
                machine.envs.extend(serde_json::from_slice::<Environments>(&stash).unwrap_or_default());
                attached.push((keeper, orders, reports, started, end));
            } else if machine.is_agent(&keeper) && machine.state.turn.as_ref().is_none_or(|turn| !turn.sent) {
                machine.start_over();
            } else if machine.is_agent(&keeper) || address.has_started() {
                machine.lose(&keeper);
            }
        }
        for (keeper, orders, mut reports, started, end) in attached {
            let agent = machine.state.agent.as_ref().filter(|_| machine.is_agent(&keeper));
            let mut received = agent.map_or(0, |agent| agent.process.offset);
            if agent.is_some_and(|agent| !started && !machine.envs.contains_key(&agent.process.env)) {
                machine.start_over();
            }
            while received < end && machine.state.leaving.iter().all(|leaving| leaving.keeper != keeper) {
                let Some(report) = reports.next().await else { break };
                if let Report::Output { offset, bytes, .. } = &report {
                    received = received.max(offset + bytes.len() as u64);
                }
                machine.report(&keeper, report);
            }
            self.adopt(&keeper, orders, reports, started);
        }
    }

    /// Takes over the keeper of an agent that was another thread's. It sends again all that it retains.
    pub async fn attach(&mut self, keeper: &str) -> Option<()> {
        let (orders, mut reports) = segue_keeper::connect(&self.hub.keeper(keeper)).await.ok()?;
        let Report::Hello { started, .. } = reports.next().await? else { return None };
        self.adopt(keeper, orders, reports, started);
        Some(())
    }

    /// Hangs up on a keeper, and leaves it running.
    pub fn detach(&mut self, keeper: &str) {
        self.links.remove(keeper).into_iter().for_each(|link| link.reader.abort());
    }

    fn adopt(&mut self, keeper: &str, orders: Orders, mut reports: Reports, started: bool) {
        let (name, sender) = (Arc::<str>::from(keeper), self.sender.clone());
        let reader = self.tasks.spawn(async move {
            while let Some(report) = reports.next().await {
                let _ = sender.send((name.clone(), Input::Report(report))).await;
            }
            let _ = sender.send((name, Input::Disconnected)).await;
        });
        let (written, confirmed, stashed, killed, released) = Default::default();
        self.links
            .insert(keeper.to_owned(), Link { orders, reader, started, written, confirmed, stashed, killed, released });
    }

    pub fn apply(&mut self, keeper: &str, input: Input, machine: &mut Machine) {
        match input {
            Input::Report(report) => machine.report(keeper, report),
            Input::Disconnected => {
                self.links.remove(keeper);
                machine.lose(keeper);
            }
            Input::Gone => {
                self.ended.remove(keeper);
                machine.state.leaving.retain(|leaving| leaving.keeper != keeper);
            }
        }
    }

    /// Puts the environments that the state names into the memory of the agent's keeper, or else the script's. This comes before the
    /// commit, since a terminal's variables are nowhere else once its request is confirmed.
    pub async fn stash(&mut self, machine: &Machine) -> Result<()> {
        let agent = machine.state.agent.as_ref().map(|agent| &agent.process);
        let holder = agent.or(machine.state.script().map(|script| &script.process));
        let Some(link) = holder.and_then(|process| self.links.get_mut(&process.keeper)) else { return Ok(()) };
        let needed: BTreeSet<_> = machine.state.env_keys().filter(|key| machine.envs.contains_key(key)).collect();
        if !needed.is_subset(&link.stashed) {
            // The last commit may need more than this one, and stands if this one fails.
            link.stashed = machine.envs.keys().copied().collect();
            link.send(vec![Order::Stash(serde_json::to_vec(&machine.envs)?.into())]).await;
        }
        Ok(())
    }

    /// Brings the keepers in line with the committed state. Tells whether that changed the state, by failing.
    pub async fn reconcile(&mut self, machine: &mut Machine) -> Result<bool> {
        while self.tasks.try_join_next().is_some() {}
        let state = &machine.state;
        let processes = state
            .agent
            .iter()
            .map(|agent| &agent.process)
            .chain(state.terminals().map(|terminal| &terminal.plan.process))
            .chain(state.script().map(|script| &script.process));
        let unlinked: Vec<_> =
            processes.map(|process| process.keeper.clone()).filter(|keeper| !self.links.contains_key(keeper)).collect();
        for keeper in unlinked {
            if let Err(error) = self.spawn(&keeper).await {
                machine.report(&keeper, Report::Exited(Exit::NotStarted(error.to_string())));
                machine.lose(&keeper);
                return Ok(true);
            }
        }
        self.stash(machine).await?;
        let state = &machine.state;
        if let Some((agent, link)) =
            state.agent.as_ref().and_then(|agent| Some((agent, self.links.get_mut(&agent.process.keeper)?)))
        {
            // Two processes of one agent must not hold its session at once.
            let mut start = link.start(&agent.process, Streams::Dialogue, &machine.envs, state.leaving.is_empty());
            if let (Some(Order::Start(launch)), Some(bounds)) = (&mut start, &agent.bounds) {
                launch.command = bounds.around(&self.hub.binary(), &launch.command);
            }
            let orders = start
                .into_iter()
                .chain(link.writes(&agent.outbox, machine.envs.get(&agent.process.env)))
                .chain(link.confirm(agent.process.offset))
                .collect();
            link.send(orders).await;
        }
        for terminal in state.terminals() {
            let Some(link) = self.links.get_mut(&terminal.plan.process.keeper) else { continue };
            let start = link.start(&terminal.plan.process, Streams::Merged, &machine.envs, true);
            let kill = (terminal.killed && !std::mem::replace(&mut link.killed, true)).then_some(Order::Kill);
            let orders = start.into_iter().chain(kill).chain(link.confirm(terminal.confirmable())).collect();
            link.send(orders).await;
        }
        if let Some((process, link)) =
            state.script().and_then(|script| Some((&script.process, self.links.get_mut(&script.process.keeper)?)))
        {
            if !link.started && !machine.envs.contains_key(&process.env) {
                machine.postpone_script();
                return Ok(true);
            }
            let start = link.start(process, Streams::Merged, &machine.envs, true);
            let orders = start.into_iter().chain(link.confirm(process.offset)).collect();
            link.send(orders).await;
        }
        for leaving in &state.leaving {
            self.release(leaving).await;
        }
        Ok(false)
    }

    async fn spawn(&mut self, keeper: &str) -> std::io::Result<()> {
        let (orders, reports) = self.hub.spawn_keeper(&self.hub.keeper(keeper)).await?;
        self.adopt(keeper, orders, reports, false);
        Ok(())
    }

    async fn release(&mut self, leaving: &Leaving) {
        match self.links.get_mut(&leaving.keeper) {
            Some(link) if !link.released => {
                link.released = true;
                let mut orders = link.writes(&leaving.outbox, None);
                orders.push(Order::Release { grace_ms: leaving.grace });
                link.send(orders).await;
            }
            None if self.ended.insert(leaving.keeper.clone()) => {
                let (address, sender) = (self.hub.keeper(&leaving.keeper), self.sender.clone());
                self.tasks.spawn(async move {
                    let keeper = Arc::from(&*address.id);
                    reap(address).await;
                    let _ = sender.send((keeper, Input::Gone)).await;
                });
            }
            _ => {}
        }
    }
}

impl Link {
    fn start(&mut self, process: &Process, streams: Streams, envs: &Environments, clear: bool) -> Option<Order> {
        if self.started || !clear {
            return None;
        }
        self.started = true;
        Some(start_order(
            process.command.clone(),
            process.cwd.clone(),
            envs.get(&process.env).cloned().unwrap_or_default(),
            streams,
        ))
    }

    /// `env` holds the secrets that the stored frames only stand in for.
    fn writes(&mut self, outbox: &Outbox, env: Option<&Environment>) -> Vec<Order> {
        let since = std::mem::replace(&mut self.written, outbox.last);
        let write = |(number, frame): &(u64, Box<RawValue>)| {
            let revealed = env.and_then(|env| segue_agents::reveal(frame.get(), env));
            Order::Write {
                number: *number,
                bytes: Bytes::from([revealed.as_deref().unwrap_or(frame.get()), "\n"].concat()),
            }
        };
        // An agent that is being ended has no environment here any more, and needs no session.
        let is_due = |(number, frame): &&(u64, Box<RawValue>)| {
            *number > since && (env.is_some() || !segue_agents::has_stand_ins(frame.get()))
        };
        outbox.frames.iter().filter(is_due).map(write).collect()
    }

    fn confirm(&mut self, offset: u64) -> Option<Order> {
        (offset >= self.confirmed + CONFIRM_BYTES).then(|| {
            self.confirmed = offset;
            Order::Confirm { offset }
        })
    }

    async fn send(&mut self, orders: Vec<Order>) {
        if !orders.is_empty() {
            // A keeper that has died is noticed by its reader.
            let _ = self.orders.send(&orders).await;
        }
    }
}

impl Hub {
    pub(crate) fn keeper(&self, id: &str) -> Address {
        Address { dir: self.home.run_dir(), id: id.to_owned() }
    }

    /// After an upgrade the file may be gone, while Linux still has the binary that is running.
    pub(crate) fn binary(&self) -> std::path::PathBuf {
        Some(self.binary.clone()).filter(|binary| binary.exists()).unwrap_or("/proc/self/exe".into())
    }

    pub(crate) async fn spawn_keeper(&self, address: &Address) -> std::io::Result<(Orders, Reports)> {
        self.nursery.spawn(&self.binary(), &address.id).await
    }
}

pub fn open_nursery(home: &Home, binary: &std::path::Path) -> Nursery {
    let revive = [[home.newest_binary().into(), segue_model::REVIVE_SUBCOMMAND.into()], home.to_args()];
    Nursery::open(binary, home.run_dir(), revive.concat())
}

/// Short enough that a keeper's socket fits wherever the daemon's does, and that it fits in the name of a process.
pub fn new_keeper_id() -> String {
    crate::random_id(8)
}

pub fn start_order(command: Vec<String>, cwd: std::path::PathBuf, env: Environment, streams: Streams) -> Order {
    let (umask, mut env) = (env.umask().unwrap_or(USUAL_UMASK), env.0);
    env.retain(|name, _| ![Environment::UMASK, Environment::MCP_SERVERS].contains(&name.as_str()));
    env.insert("PWD".into(), cwd.to_string_lossy().into_owned());
    Order::Start(Launch { command, cwd, env, umask, streams })
}

pub fn session_exit(exit: &Exit) -> segue_agents::Exit {
    match exit {
        Exit::Code(code) => segue_agents::Exit::Code(*code),
        Exit::Signal(_) => segue_agents::Exit::Signal(exit.signal_name().unwrap_or_default()),
        Exit::NotStarted(why) => segue_agents::Exit::NotStarted(why.clone()),
    }
}

async fn reap(address: Address) {
    if address.has_started() {
        let _ = tokio::task::spawn_blocking(move || segue_keeper::reap(&address)).await;
    } else {
        segue_keeper::reap(&address);
    }
}

/// Ends a keeper and its tree without a word in the log.
pub async fn end_keeper(address: Address) {
    if let Ok((mut orders, mut reports)) = segue_keeper::connect(&address).await {
        let _ = orders.send(&[Order::Release { grace_ms: 0 }]).await;
        while reports.next().await.is_some() {}
    }
    reap(address).await;
}

/// The keepers that a thread's committed state names.
pub fn keepers_of(hub: &Hub, thread: &str) -> Result<Vec<Address>> {
    let state: State =
        hub.store.checkpoint(thread)?.and_then(|saved| serde_json::from_str(&saved).ok()).unwrap_or_default();
    Ok(state.keepers().map(|keeper| hub.keeper(keeper)).collect())
}

/// Ends the keepers that belong to none of `threads`, as after a power cut or the loss of the log.
pub fn end_strays(hub: &Hub, threads: &[String]) -> Result<()> {
    let mut strays = Address::all(&hub.home.run_dir());
    for thread in threads {
        let known = keepers_of(hub, thread)?;
        strays.retain(|stray| known.iter().all(|known| known.id != stray.id));
    }
    for job in hub.store.running_jobs()? {
        let anchor = hub.anchor_of(&job)?;
        strays.retain(|stray| Some(&stray.id) != anchor.as_ref());
    }
    strays.into_iter().for_each(|stray| drop(tokio::spawn(end_keeper(stray))));
    Ok(())
}
