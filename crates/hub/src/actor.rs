//! The task of one thread: take inputs, commit, and only then act.

use std::sync::Arc;
use std::time::Duration;

use segue_model::{Answer, Environment, Error, Event, HOME_STREAM, QueueChange, Result};
use segue_store::{Checkpoint, Commit};
use tokio::sync::{mpsc, oneshot};

use crate::links::{self, Links};
use crate::machine::{Environments, Machine, Submission};
use crate::{Hub, NOTHING, now, unavailable};

/// How many reports go into one commit at most.
const BATCH: usize = 32;
const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// Timers go by the wall clock, which a sleeping laptop leaves ahead of the runtime's.
const LONGEST_SLEEP_MS: u64 = 30_000;

type Reply = oneshot::Sender<Result<String>>;

pub enum Message {
    Command {
        id: String,
        task: Task,
        reply: Reply,
    },
    /// There are too many idle agents.
    Dismiss,
    Halt,
}

pub enum Task {
    Prompt(Box<Submission>),
    Wake(Environment),
    Cancel(Option<u32>),
    Answer(String, Answer),
    Queue(Option<QueueChange>),
    Close,
    Remove,
    Wire,
}

struct Actor {
    hub: Arc<Hub>,
    machine: Machine,
    links: Links,
    saved: Option<String>,
    /// The id and result of a command that goes into the next commit.
    result: Option<(String, String)>,
    /// Replies that are owed once that commit has been acted on.
    owed: Vec<(Reply, String)>,
    /// Those who wait for the thread's processes to be gone.
    closing: Vec<Reply>,
    /// The id of a command to remove the thread.
    removal: Option<String>,
    idle: bool,
}

/// Serves a thread until it has nothing left to do.
///
/// When a commit fails, as on a full disk, all since the last one is dropped and the thread is taken over afresh, just
/// as after a crash. Its keepers hold the output meanwhile.
pub async fn run(hub: Arc<Hub>, thread: String, mut inbox: mpsc::Receiver<Message>) {
    let (mut envs, mut first, mut halted) = (Environments::new(), None, false);
    loop {
        let error = match Machine::load(hub.clone(), &thread) {
            Err(error) => error,
            Ok(mut machine) => {
                machine.envs = envs;
                let mut actor = Actor::new(hub.clone(), machine);
                let Err(error) = actor.serve(&mut first, &mut inbox).await else { return };
                actor
                    .owed
                    .into_iter()
                    .map(|(reply, _)| reply)
                    .chain(actor.closing)
                    .for_each(|reply| drop(reply.send(Err(error.clone()))));
                (envs, halted) = (actor.machine.envs, actor.machine.halted);
                error
            }
        };
        hub.store.interrupt(Some(&thread), &error);
        match first.take() {
            Some(Message::Command { reply, .. }) => drop(reply.send(Err(error))),
            Some(Message::Halt) => halted = true,
            _ => {}
        }
        if halted {
            for keeper in links::keepers_of(&hub, &thread).unwrap_or_default() {
                links::end_keeper(keeper).await;
            }
            return;
        }
        if matches!(hub.store.checkpoint(&thread), Ok(None)) && hub.may_leave(&thread, &inbox) {
            return;
        }
        first = tokio::time::timeout(RETRY_PAUSE, inbox.recv()).await.ok().flatten();
    }
}

impl Actor {
    fn new(hub: Arc<Hub>, machine: Machine) -> Self {
        let (links, saved) = (Links::new(hub.clone()), hub.store.checkpoint(&machine.thread.id).ok().flatten());
        Self { hub, machine, links, saved, result: None, owed: vec![], closing: vec![], removal: None, idle: false }
    }

    async fn serve(&mut self, first: &mut Option<Message>, inbox: &mut mpsc::Receiver<Message>) -> Result<()> {
        self.links.reattach(&mut self.machine).await;
        // The command that woke the thread may bring the environment that its queue is about to miss.
        if let Some(message) = first.take().or_else(|| inbox.try_recv().ok()) {
            self.receive(message);
        }
        loop {
            self.machine.advance();
            self.links.stash(&self.machine).await?;
            self.commit()?;
            if self.links.reconcile(&mut self.machine).await? || self.machine.write_files() {
                continue;
            }
            if self.settle(inbox)? {
                return Ok(());
            }
            let pause = self
                .machine
                .deadline()
                .map(|due| Duration::from_millis(due.saturating_sub(now()).min(LONGEST_SLEEP_MS)));
            tokio::select! {
                biased;
                Some(message) = inbox.recv() => self.receive(message),
                Some(input) = self.links.inputs.recv() => {
                    self.machine.now = now();
                    let more: Vec<_> = std::iter::from_fn(|| self.links.inputs.try_recv().ok()).take(BATCH).collect();
                    for (keeper, input) in std::iter::once(input).chain(more) {
                        self.links.apply(&keeper, input, &mut self.machine);
                    }
                }
                () = tokio::time::sleep(pause.unwrap_or_default()), if pause.is_some() => self.machine.now = now(),
            }
        }
    }

    fn receive(&mut self, message: Message) {
        self.machine.now = now();
        match message {
            Message::Dismiss => {
                self.machine.dismiss_if_idle();
                self.idle = false;
            }
            Message::Halt => self.machine.halt(),
            Message::Command { id, task: task @ (Task::Close | Task::Remove), reply } => {
                self.machine.close();
                match task {
                    Task::Remove => self.removal = Some(id),
                    _ => self.result = Some((id, NOTHING.into())),
                }
                self.closing.push(reply);
            }
            Message::Command { id, task, reply } => match self.execute(id, task) {
                Ok(result) => self.owed.push((reply, result)),
                Err(error) => drop(reply.send(Err(error))),
            },
        }
    }

    fn execute(&mut self, id: String, task: Task) -> Result<String> {
        if let Task::Wake(env) = &task {
            self.machine.supply(env);
        }
        // Its first copy may have been waiting in the inbox when the hub looked.
        if let Some(result) = self.hub.store.reply(&id)? {
            return Ok(result);
        }
        let result = match task {
            _ if self.machine.halted => return Err(unavailable()),
            _ if self.removal.is_some() => {
                return Err(Error::not_found(format!("thread {} was removed", self.machine.thread.id)));
            }
            Task::Prompt(submission) if submission.prompt.steer => {
                serde_json::to_string(&self.machine.steer(*submission)?)?
            }
            Task::Queue(None) => return Ok(serde_json::to_string(&self.machine.waiting()?)?),
            Task::Queue(Some(change)) => serde_json::to_string(&self.machine.change_queue(change)?)?,
            Task::Prompt(submission) => serde_json::to_string(&self.machine.enqueue(*submission)?)?,
            Task::Cancel(turn) => serde_json::to_string(&self.machine.cancel(turn))?,
            Task::Answer(ask, answer) => self.machine.answer(&ask, &answer).map(|()| NOTHING.to_owned())?,
            Task::Wire => return Ok(serde_json::to_string(&self.machine.traffic())?),
            Task::Wake(_) | Task::Close | Task::Remove => return Ok(NOTHING.into()),
        };
        self.result = Some((id, result.clone()));
        Ok(result)
    }

    fn commit(&mut self) -> Result<()> {
        let machine = &mut self.machine;
        let state = (!machine.state.is_empty()).then(|| serde_json::to_string(&machine.state)).transpose()?;
        if state == self.saved && machine.drafts.is_empty() && self.result.is_none() {
            return Ok(());
        }
        let checkpoint = match &state {
            _ if state == self.saved => Checkpoint::Unchanged,
            Some(state) => Checkpoint::Save(state),
            None => Checkpoint::Clear,
        };
        let (thread, drafts, result) = (machine.thread_now(), machine.drafts.take(), self.result.take());
        let reply = result.as_ref().map(|(id, result)| (id.as_str(), result.as_str()));
        self.hub.store.commit(Commit { stream: &thread.id, time: machine.now, drafts: &drafts, checkpoint, reply })?;
        (machine.thread, self.saved) = (thread, state);
        machine.committed();
        Ok(())
    }

    /// Sends the replies that are due, and tells whether the task is over.
    fn settle(&mut self, inbox: &mpsc::Receiver<Message>) -> Result<bool> {
        let (state, id) = (&self.machine.state, &self.machine.thread.id);
        self.owed.drain(..).for_each(|(reply, result)| drop(reply.send(Ok(result))));
        if self.idle != self.machine.is_idle() {
            self.idle = !self.idle;
            self.hub.set_idle(id, self.idle.then_some(state.limits.idle_agents));
        }
        if !state.leaving.is_empty() {
            return Ok(false);
        }
        let removal = self.removal.take();
        if let Some(command) = &removal {
            let _ = std::fs::remove_file(crate::machine::traffic_file(&self.hub.home, id));
            let _ = std::fs::remove_file(self.hub.transcript_file(id));
            let event = Event::ThreadRemoved { id: id.clone() };
            self.hub.record(HOME_STREAM, segue_model::Actor::User, event, Some((command, NOTHING)))?;
        }
        self.closing.drain(..).for_each(|reply| drop(reply.send(Ok(NOTHING.into()))));
        let dormant = || self.machine.deadline().is_none() && self.hub.may_leave(id, inbox);
        let left = !state.has_processes() && (self.machine.halted || dormant());
        if removal.is_some() && !left {
            return Err(Error::not_found(format!("thread {id} was removed")));
        }
        Ok(left)
    }
}
