//! The tasks of the threads that are live, and the way to reach them.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use segue_model::{Error, Result};
use tokio::sync::{mpsc, oneshot};

use crate::actor::{self, Message, Task};
use crate::{Hub, lock, unavailable};

const INBOX: usize = 1024;

#[derive(Default)]
pub struct Registry(Mutex<Inner>);

#[derive(Default)]
struct Inner {
    inboxes: HashMap<String, mpsc::Sender<Message>>,
    /// Threads whose agent is alive with nothing to do, longest first.
    idle: Vec<String>,
    halting: bool,
}

impl Inner {
    fn inbox(&mut self, hub: &Arc<Hub>, thread: &str) -> &mpsc::Sender<Message> {
        if self.inboxes.get(thread).is_some_and(mpsc::Sender::is_closed) {
            self.inboxes.remove(thread);
        }
        self.inboxes.entry(thread.to_owned()).or_insert_with(|| {
            let (sender, inbox) = mpsc::channel(INBOX);
            tokio::spawn(actor::run(hub.clone(), thread.to_owned(), inbox));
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
        lock(&self.registry.0).halting
    }

    pub(crate) fn wake(self: &Arc<Self>, thread: &str) {
        lock(&self.registry.0).inbox(self, thread);
    }

    pub(crate) async fn tell(self: &Arc<Self>, thread: &str, id: String, task: Task) -> Result<String> {
        let (reply, replied) = oneshot::channel();
        {
            let mut registry = lock(&self.registry.0);
            if registry.halting {
                return Err(unavailable());
            }
            let sent = registry.inbox(self, thread).try_send(Message::Command { id, task, reply });
            sent.map_err(|_| Error::internal(format!("thread {thread} has {INBOX} commands waiting already")))?;
        }
        replied.await.unwrap_or_else(|_| Err(unavailable()))
    }

    /// Ends every process, and returns when all are gone.
    pub(crate) async fn halt_all(&self) {
        let inboxes: Vec<_> = {
            let mut registry = lock(&self.registry.0);
            registry.halting = true;
            registry.inboxes.values().cloned().collect()
        };
        for inbox in &inboxes {
            let _ = inbox.send(Message::Halt).await;
        }
        for inbox in &inboxes {
            inbox.closed().await;
        }
    }

    /// Lets a task end, unless a message has come for it.
    pub(crate) fn may_leave(&self, thread: &str, inbox: &mpsc::Receiver<Message>) -> bool {
        let mut registry = lock(&self.registry.0);
        registry.idle.retain(|idle| idle != thread);
        inbox.is_empty() && registry.inboxes.remove(thread).is_some()
    }

    /// Notes that a thread's agent is idle, and dismisses the longest idle beyond `limit`; or, without one, that it is not.
    pub(crate) fn set_idle(&self, thread: &str, limit: Option<usize>) {
        let registry = &mut *lock(&self.registry.0);
        registry.idle.retain(|idle| idle != thread);
        let Some(limit) = limit else { return };
        registry.idle.push(thread.to_owned());
        for surplus in registry.idle.drain(..registry.idle.len().saturating_sub(limit)) {
            if let Some(inbox) = registry.inboxes.get(&surplus) {
                // A thread with a full inbox is not idle any more.
                let _ = inbox.try_send(Message::Dismiss);
            }
        }
    }
}
