//! The scheduler: when a task may run, and on which agent.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use segue_hub::{Hub, now};
use segue_model::Millis;
use tokio::sync::Notify;

use crate::lock;

/// Limits go by the wall clock, and another thread may find that one has lifted.
const LONGEST_SLEEP: Millis = 10_000;

pub struct Slots {
    hub: Arc<Hub>,
    pub parallel: usize,
    per_agent: usize,
    /// The agents use this machine's sign-ins, so the limits that it knows of hold.
    is_local: bool,
    /// The thread and the agent of each task that is running.
    taken: Mutex<Vec<(String, String)>>,
    freed: Notify,
}

pub struct Slot<'a> {
    slots: &'a Slots,
    thread: String,
    pub agent: String,
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        lock(&self.slots.taken).retain(|(thread, _)| *thread != self.thread);
        self.slots.freed.notify_waiters();
    }
}

fn without_model(agent: &str) -> &str {
    agent.split(':').next().unwrap_or_default()
}

impl Slots {
    pub fn new(hub: Arc<Hub>, parallel: usize, per_agent: usize, is_local: bool) -> Self {
        Self { hub, parallel, per_agent, is_local, taken: Mutex::default(), freed: Notify::new() }
    }

    /// For a task that is running already.
    pub fn occupy(&self, thread: &str, agent: &str) -> Slot<'_> {
        lock(&self.taken).push((thread.into(), agent.into()));
        Slot { slots: self, thread: thread.into(), agent: agent.into() }
    }

    /// When the first of these agents' limits lifts, if all are at one.
    pub fn limited_until(&self, agents: &[String]) -> Option<Millis> {
        let until = |agent: &String| {
            Some(self.hub.store().limit(agent).ok()??.0).filter(|until| self.is_local && *until > now())
        };
        agents.iter().map(until).min().flatten()
    }

    /// Waits for room on the least busy of `agents`. With `patient`, one that is at its limit has none.
    pub async fn acquire(&self, thread: &str, agents: &[String], patient: bool) -> Slot<'_> {
        loop {
            let (freed, mut pause) = (self.freed.notified(), LONGEST_SLEEP);
            let chosen = {
                let taken = lock(&self.taken);
                let load =
                    |agent: &str| taken.iter().filter(|(_, on)| without_model(on) == without_model(agent)).count();
                let has_room = taken.len() < self.parallel && taken.iter().all(|(busy, _)| busy != thread);
                let is_free = |agent: &&String| {
                    let until = patient.then(|| self.limited_until(std::slice::from_ref(agent))).flatten();
                    pause = until.map_or(pause, |until| pause.min(until.saturating_sub(now())));
                    until.is_none() && (agent.is_empty() || load(agent) < self.per_agent)
                };
                agents.iter().filter(|_| has_room).filter(is_free).min_by_key(|agent| load(agent))
            };
            match chosen {
                Some(agent) => return self.occupy(thread, agent),
                None => drop(tokio::time::timeout(Duration::from_millis(pause), freed).await),
            }
        }
    }
}
