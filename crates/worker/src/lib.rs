//! A worker: it takes tasks from the queue, and has this machine's own daemon run them, as a client of its API.
//!
//! So an agent gets the worker's environment, sign-ins and rules, and nothing of the submitter's but the task.

mod benches;
mod gate;
mod task;

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use benches::Benches;
use futures_util::future::join_all;
use segue_client::Client;
use segue_fleet::{Delivery, Fleet, Queue, ROLL_CALL, Ticket};
use segue_model::{Allow, Caller, Error, Result, WorkerRow};
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;

const RETRY_PAUSE: Duration = Duration::from_secs(1);

pub struct Terms {
    pub name: String,
    /// Without any, all that are installed.
    pub agents: Vec<String>,
    /// The most that a task may do, whatever its submitter allows or approves.
    pub allow: Allow,
    pub allow_commands: Vec<String>,
    pub sandbox: bool,
    pub parallel: usize,
    pub lease: Duration,
}

pub struct Worker {
    client: Client,
    caller: Caller,
    fleet: Fleet,
    pub terms: Terms,
    id: String,
    benches: Benches,
    slots: Arc<Semaphore>,
    ledger: Mutex<Ledger>,
    changed: Notify,
    /// It takes no more tasks, and leaves when its own have ended.
    pub draining: CancellationToken,
    /// It hands its tasks back as well.
    pub quitting: CancellationToken,
    tell: fn(&str),
}

#[derive(Default)]
struct Ledger {
    running: HashSet<Ticket>,
    finished: u64,
    /// How long it last rested after giving a task up.
    pause: Duration,
    rests: HashMap<String, Rest>,
}

/// Why and until when an agent takes no task, so that it does not fail those which another worker could do.
#[derive(Default, Clone, Copy)]
struct Rest {
    until: Option<SystemTime>,
    /// How many tasks in a row have found it signed out.
    signed_out: u32,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Rest {
    fn left(self) -> Option<Duration> {
        self.until?.duration_since(SystemTime::now()).ok()
    }
}

impl Worker {
    /// `tell` gets a line for each thing that its operator should know.
    pub async fn new(
        mut client: Client,
        caller: Caller,
        fleet: Fleet,
        mut terms: Terms,
        tell: fn(&str),
    ) -> Result<Arc<Self>> {
        let known = client.agents(caller.env.get("PATH").unwrap_or_default(), &caller.cwd).await?;
        // One that works on a third machine would not see the task's files.
        let usable: Vec<_> = known
            .into_iter()
            .filter(|agent| agent.installed && !agent.remote)
            .map(|agent| agent.id.to_lowercase())
            .collect();
        terms.agents = if terms.agents.is_empty() {
            usable.clone()
        } else {
            terms.agents.iter().map(|agent| agent.trim().to_lowercase()).collect()
        };
        terms.agents.sort();
        terms.agents.dedup();
        let hint = "`segue agents` lists them, and `segue agents install NAME` gets one.";
        if let Some(missing) = terms.agents.iter().find(|agent| !usable.contains(agent)) {
            return Err(Error::not_found(format!("the agent `{missing}` is not installed here")).hint(hint));
        } else if usable.is_empty() {
            return Err(Error::not_found("no agent is installed here").hint(hint));
        }
        let (benches, slots) = (Benches::open(&mut client, &caller.env).await?, Semaphore::new(terms.parallel).into());
        let (id, draining) = (format!("{:012x}", fastrand::u64(..1 << 48)), CancellationToken::new());
        let (ledger, changed, quitting) = Default::default();
        let worker =
            Self { client, caller, fleet, terms, id, benches, slots, ledger, changed, draining, quitting, tell };
        worker.check_terms().await.map(|()| worker.into())
    }

    /// Returns once it has drained. It calls back when it is on the roster.
    pub async fn serve(self: &Arc<Self>, is_ready: impl FnOnce()) -> Result<()> {
        // The others renew their leases at the pace that they have found.
        let others = self.fleet.workers().await?;
        let is_first = |agent: &String| others.iter().all(|other| !other.agents.contains(agent));
        let queues =
            join_all(self.terms.agents.iter().map(|agent| self.fleet.queue(agent, self.terms.lease, is_first(agent))))
                .await;
        let queues = queues.into_iter().collect::<Result<Vec<_>>>()?;
        let work = async {
            self.fleet.enrol(&self.row()).await?;
            is_ready();
            let pulling = join_all(self.terms.agents.iter().zip(queues).map(|(agent, queue)| self.pull(agent, queue)));
            self.draining.run_until_cancelled(pulling).await;
            self.changed.notify_one();
            let _ = self.slots.acquire_many(self.terms.parallel as u32).await;
            Ok(())
        };
        let served = tokio::select! {
            biased;
            never = self.fleet.await_drain(&self.id, || self.draining.cancel()) => never,
            served = work => served,
            never = self.answer_roll_calls() => never,
        };
        let _ = tokio::time::timeout(RETRY_PAUSE, self.fleet.leave(&self.id)).await;
        self.fleet.flush().await;
        self.benches.tidy(&self.client, &self.caller.env).await;
        served
    }

    fn row(&self) -> WorkerRow {
        let (ledger, Terms { name, allow, parallel, .. }) = (lock(&self.ledger), &self.terms);
        // One at its limit will come back, so jobs wait for it.
        let is_usable =
            |agent: &&String| ledger.rests.get(*agent).is_none_or(|rest| rest.signed_out == 0 || rest.left().is_none());
        WorkerRow {
            id: self.id.clone(),
            name: name.clone(),
            version: env!("CARGO_PKG_VERSION").into(),
            agents: self.terms.agents.iter().filter(is_usable).cloned().collect(),
            allow: *allow,
            parallel: *parallel,
            running: ledger.running.len(),
            finished: ledger.finished,
            draining: self.draining.is_cancelled(),
        }
    }

    async fn answer_roll_calls<T>(&self) -> T {
        let mut connections = self.fleet.connections();
        loop {
            tokio::select! { () = tokio::time::sleep(ROLL_CALL - RETRY_PAUSE) => {}, _ = connections.changed() => {}, () = self.changed.notified() => {} }
            let _ = self.fleet.enrol(&self.row()).await;
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }

    async fn pull(self: &Arc<Self>, agent: &str, mut queue: Queue) {
        loop {
            if let Err(error) = self.take_one(agent, &queue).await {
                (self.tell)(&format!("Waiting for tasks for {agent}: {error}."));
                queue = loop {
                    match self.fleet.queue(agent, self.terms.lease, false).await {
                        Ok(queue) => break queue,
                        Err(_) => tokio::time::sleep(RETRY_PAUSE).await,
                    }
                };
            }
        }
    }

    fn rest_of(&self, agent: &str) -> Option<Duration> {
        lock(&self.ledger).rests.get(agent)?.left()
    }

    /// It never holds a task that it cannot begin, since another worker may be idle.
    async fn take_one(self: &Arc<Self>, agent: &str, queue: &Queue) -> Result<()> {
        let slot = self.slots.clone().acquire_owned().await.map_err(Error::internal)?;
        if let Some(rest) = self.rest_of(agent) {
            drop(slot);
            tokio::time::sleep(rest.min(ROLL_CALL)).await;
            return Ok(());
        }
        // Where agents share the slots, none keeps one while it waits.
        let is_alone = self.terms.agents.len() == 1;
        let (delivery, slot) = match queue.next(is_alone).await? {
            None if !is_alone => {
                drop(slot);
                (queue.next(true).await?, self.slots.clone().try_acquire_owned().ok())
            }
            delivery => (delivery, Some(slot)),
        };
        match (delivery, slot.filter(|_| self.rest_of(agent).is_none())) {
            (Some(delivery), Some(slot)) => self.begin(delivery, slot),
            (Some(delivery), None) => delivery.hand_back(None).await,
            (None, _) => {}
        }
        Ok(())
    }

    fn begin(self: &Arc<Self>, delivery: Delivery, slot: OwnedSemaphorePermit) {
        let worker = self.clone();
        tokio::spawn(async move {
            worker.attend(delivery).await;
            worker.changed.notify_one();
            drop(slot);
        });
    }
}
