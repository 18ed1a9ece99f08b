//! The tasks of the threads that are live, and the way to reach them.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use segue_model::{Error, Result};
use tokio::sync::{mpsc, oneshot};

use crate::actor::{self, Message, Task};
use crate::machine::{Fit, Loan, Offer};
use crate::{Hub, lock, unavailable};

const INBOX: usize = 1024;
/// A thread that has not answered by now is busy, and starting a process is quicker than waiting.
const LOAN_PATIENCE: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Registry(Mutex<Inner>);

#[derive(Default)]
struct Inner {
    inboxes: HashMap<String, mpsc::Sender<Message>>,
    /// Threads whose agent is alive with nothing to do, longest first.
    idle: Vec<(String, Option<Offer>)>,
    edition: u64,
}

impl Inner {
    fn inbox(&mut self, hub: &Arc<Hub>, thread: &str) -> &mpsc::Sender<Message> {
        if self.inboxes.get(thread).is_some_and(mpsc::Sender::is_closed) {
            self.inboxes.remove(thread);
        }
        self.inboxes.entry(thread.to_owned()).or_insert_with(|| {
            let (sender, inbox) = mpsc::channel(INBOX);
            tokio::spawn(actor::supervise(hub.clone(), thread.to_owned(), inbox));
            sender
        })
    }
}

impl Hub {
    /// How many threads have a process or a timer, and so need the daemon.
    pub fn live_threads(&self) -> usize {
        lock(&self.registry.0).inboxes.values().filter(|inbox| !inbox.is_closed()).count()
    }

    pub(crate) fn is_halting(&self) -> bool {
        *self.halting.borrow()
    }

    pub(crate) fn wake(self: &Arc<Self>, thread: &str) {
        lock(&self.registry.0).inbox(self, thread);
    }

    pub(crate) async fn tell(self: &Arc<Self>, thread: &str, id: String, task: Task) -> Result<String> {
        let (reply, replied) = oneshot::channel();
        {
            let mut registry = lock(&self.registry.0);
            if self.is_halting() {
                return Err(unavailable());
            }
            let sent = registry.inbox(self, thread).try_send(Message::Command { id: id.clone(), task, reply });
            sent.map_err(|_| Error::internal(format!("thread {thread} has {INBOX} commands waiting already")))?;
        }
        match replied.await {
            Ok(result) => result,
            Err(_) if self.is_halting() => Err(unavailable()),
            // The task has panicked, and would again if the client were to repeat the command.
            Err(_) => self.store.reply(&id)?.ok_or_else(|| self.bug()),
        }
    }

    /// Ends every process, and returns when all are gone.
    pub(crate) async fn halt_all(&self) {
        self.halting.send_replace(true);
        let inboxes: Vec<_> = lock(&self.registry.0).inboxes.values().cloned().collect();
        for inbox in &inboxes {
            let _ = inbox.send(Message::Halt).await;
        }
        for inbox in &inboxes {
            inbox.closed().await;
        }
    }

    /// A number that changes whenever a command has changed some rule.
    pub(crate) fn edition(&self) -> u64 {
        lock(&self.registry.0).edition
    }

    pub(crate) fn next_edition(&self) {
        lock(&self.registry.0).edition += 1;
    }

    /// Has every thread judge its open asks anew.
    pub(crate) fn reconsider(&self) {
        self.next_edition();
        lock(&self.registry.0).inboxes.values().for_each(|inbox| drop(inbox.try_send(Message::Reconsider)));
    }

    /// Lets a task end, unless a message has come for it.
    pub(crate) fn may_leave(&self, thread: &str, inbox: &mpsc::Receiver<Message>) -> bool {
        let mut registry = lock(&self.registry.0);
        registry.idle.retain(|(idle, _)| idle != thread);
        inbox.is_empty() && registry.inboxes.remove(thread).is_some()
    }

    /// Notes that a thread's agent is idle, and dismisses the longest idle beyond `limit`; or, without one, that it is not.
    pub(crate) fn set_idle(&self, thread: &str, limit: Option<usize>, offer: Option<Offer>) {
        let registry = &mut *lock(&self.registry.0);
        registry.idle.retain(|(idle, _)| idle != thread);
        let Some(limit) = limit else { return };
        registry.idle.push((thread.to_owned(), offer));
        for (surplus, _) in registry.idle.drain(..registry.idle.len().saturating_sub(limit)) {
            if let Some(inbox) = registry.inboxes.get(&surplus) {
                // A thread with a full inbox is not idle any more.
                let _ = inbox.try_send(Message::Dismiss);
            }
        }
    }

    /// The other threads that have such a process idle: spares first, then the longest idle.
    fn lenders(&self, thread: &str, fit: &Fit) -> Vec<mpsc::Sender<Message>> {
        let registry = lock(&self.registry.0);
        let offers = registry.idle.iter().filter_map(|(idle, offer)| Some((idle, offer.as_ref()?)));
        let mut offers: Vec<_> = offers.filter(|(idle, offer)| *idle != thread && offer.kind == fit.kind).collect();
        offers.sort_by_key(|(_, offer)| !offer.spare);
        offers.into_iter().filter_map(|(idle, _)| registry.inboxes.get(idle).cloned()).collect()
    }

    pub(crate) fn has_offer(&self, thread: &str, fit: &Fit) -> bool {
        !self.lenders(thread, fit).is_empty()
    }

    pub(crate) async fn borrow(&self, thread: &str, fit: &Fit) -> Option<Loan> {
        for lender in self.lenders(thread, fit) {
            let (reply, replied) = oneshot::channel();
            let _ = lender.try_send(Message::Lend(fit.clone().into(), reply));
            if let Ok(Ok(loan)) = tokio::time::timeout(LOAN_PATIENCE, replied).await {
                return Some(loan);
            }
        }
        None
    }
}
