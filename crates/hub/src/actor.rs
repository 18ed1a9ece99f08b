//! The task of one thread: take inputs, commit, and only then act.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use segue_model::{
    Answer, Ending, Environment, Error, ErrorKind, Event, HOME_STREAM, Outcome, QueueChange, Result, Undo,
};
use segue_store::{Checkpoint, Commit};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;

use crate::links::{self, Links};
use crate::machine::{Environments, Fit, Loan, Machine, Occasion, Submission, is_spare};
use crate::snapshots::Taken;
use crate::{Hub, NOTHING, blocking, now, unavailable};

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
    /// Another thread could use the idle agent.
    Lend(Box<Fit>, oneshot::Sender<Loan>),
    /// The rules have changed.
    Reconsider,
    Halt,
}

pub enum Task {
    Prompt(Box<Submission>),
    Warm(Box<Submission>),
    Wake(Environment),
    Undo(Undo),
    Rename {
        name: Option<String>,
        title: Option<String>,
    },
    Cancel(Option<u32>),
    /// The ask, the answer, and who gave it.
    Answer(String, Answer, String),
    Forget(Box<segue_model::Rule>),
    Consult(Box<segue_model::Ask>),
    /// An editor's answer to the request with this id.
    Served(u64, segue_model::Served),
    Freeze {
        host: String,
        home: String,
    },
    Conclude {
        transfer: String,
        there: Option<String>,
    },
    Environment,
    /// Replies with what the running turn's caller gave it: the environment, and what becomes of asks.
    Caller,
    Queue(Option<QueueChange>),
    /// Ends the agent if it is idle, and replies once it has gone.
    Release {
        even_busy: bool,
    },
    Close,
    Remove {
        even_busy: bool,
    },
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
    /// The keeper that the hub knows to be idle.
    idle: Option<String>,
    /// The snapshot that is being taken, with what the machine calls it.
    snapshot: Option<(Occasion, JoinHandle<Result<Taken>>)>,
    /// An agent that goes to another thread after the next commit.
    lent: Option<(oneshot::Sender<Loan>, Loan)>,
    /// The keeper of one that came from another thread, and that no commit names yet.
    borrowed: Option<String>,
}

/// Runs a thread's task. If a bug makes it panic, its turns end as `interrupted` instead of never.
///
/// The inbox outlives the panic, so that no second task takes the thread up while it is being written off.
pub async fn supervise(hub: Arc<Hub>, thread: String, mut inbox: mpsc::Receiver<Message>) {
    while unless_it_panics(run(hub.clone(), &thread, &mut inbox)).await.is_none() {
        end_keepers(&hub, &thread).await;
        hub.set_idle(&thread, None, None);
        if unless_it_panics(write_off(&hub, &thread)).await.is_none() {
            return hub.store.interrupt(Some(&thread), &hub.bug());
        }
        if hub.is_halting() || hub.may_leave(&thread, &inbox) {
            return;
        }
    }
}

async fn unless_it_panics(work: impl Future<Output = ()>) -> Option<()> {
    let mut work = Box::pin(work);
    std::future::poll_fn(|context| match catch_unwind(AssertUnwindSafe(|| work.as_mut().poll(context))) {
        Ok(poll) => poll.map(Some),
        Err(_) => Poll::Ready(None),
    })
    .await
}

/// Commits the end of all that a thread has open, with none of the state or the messages that may have made it panic.
async fn write_off(hub: &Arc<Hub>, thread: &str) {
    let commit = || {
        let mut machine = Machine::load(hub.clone(), thread)?;
        machine.write_off(&Ending { outcome: Outcome::Interrupted, ..hub.bug().into() })?;
        Actor::new(hub.clone(), machine).commit()
    };
    while let Err(error) = commit() {
        hub.store.interrupt(Some(thread), &error);
        if hub.is_halting() || error.kind == ErrorKind::NotFound {
            return;
        }
        tokio::time::sleep(RETRY_PAUSE).await;
    }
}

async fn end_keepers(hub: &Hub, thread: &str) {
    for keeper in links::keepers_of(hub, thread).unwrap_or_default() {
        links::end_keeper(keeper).await;
    }
}

impl Hub {
    /// What a panic is told as.
    pub(crate) fn bug(&self) -> Error {
        Error::internal("a bug in Segue stopped the thread's work")
            .hint(format!("What was logged is kept. Please report it with {}", self.home.daemon_log().display()))
    }
}

/// Serves a thread until it has nothing left to do.
///
/// When a commit fails, as on a full disk, all since the last one is dropped and the thread is taken over afresh, just
/// as after a crash. Its keepers hold the output meanwhile.
async fn run(hub: Arc<Hub>, thread: &str, inbox: &mut mpsc::Receiver<Message>) {
    let (mut envs, mut first, mut halted) = (Environments::new(), None, false);
    loop {
        let error = match Machine::load(hub.clone(), thread) {
            Err(error) => error,
            Ok(mut machine) => {
                machine.envs = envs;
                let mut actor = Actor::new(hub.clone(), machine);
                let Err(error) = actor.serve(&mut first, inbox).await else { return };
                actor
                    .owed
                    .into_iter()
                    .map(|(reply, _)| reply)
                    .chain(actor.closing)
                    .for_each(|reply| drop(reply.send(Err(error.clone()))));
                if let Some(keeper) = actor.borrowed {
                    links::end_keeper(hub.keeper(&keeper)).await;
                }
                (envs, halted) = (actor.machine.envs, actor.machine.halted);
                error
            }
        };
        hub.store.interrupt(Some(thread), &error);
        match first.take() {
            Some(Message::Command { reply, .. }) => drop(reply.send(Err(error))),
            Some(Message::Halt) => halted = true,
            _ => {}
        }
        if halted {
            return end_keepers(&hub, thread).await;
        }
        if matches!(hub.store.checkpoint(thread), Ok(None)) && hub.may_leave(thread, inbox) {
            return;
        }
        first = tokio::time::timeout(RETRY_PAUSE, inbox.recv()).await.ok().flatten();
    }
}

impl Actor {
    fn new(hub: Arc<Hub>, machine: Machine) -> Self {
        let (links, saved) = (Links::new(hub.clone()), hub.store.checkpoint(&machine.thread.id).ok().flatten());
        let (result, owed, closing, removal, idle, snapshot, lent, borrowed) = Default::default();
        Self { hub, machine, links, saved, result, owed, closing, removal, idle, snapshot, lent, borrowed }
    }

    async fn serve(&mut self, first: &mut Option<Message>, inbox: &mut mpsc::Receiver<Message>) -> Result<()> {
        self.links.reattach(&mut self.machine).await;
        // The command that woke the thread may bring the environment that its queue is about to miss.
        if let Some(message) = first.take().or_else(|| inbox.try_recv().ok()) {
            self.receive(message).await;
        }
        loop {
            self.machine.advance();
            self.links.stash(&self.machine).await?;
            self.commit()?;
            self.hand_over();
            self.attend_to_snapshot();
            self.machine.refer_files();
            if self.links.reconcile(&mut self.machine).await? || self.machine.write_files() {
                continue;
            }
            if self.settle(inbox)? {
                return Ok(());
            }
            if let Some(fit) = self.machine.wish.take() {
                self.borrow(&fit).await;
                continue;
            }
            let pause = self
                .machine
                .deadline()
                .map(|due| Duration::from_millis(due.saturating_sub(now()).min(LONGEST_SLEEP_MS)));
            tokio::select! {
                biased;
                Some(message) = inbox.recv() => self.receive(message).await,
                taken = async { if let Some((_, task)) = &mut self.snapshot { task.await } else { std::future::pending().await } } => {
                    (self.snapshot, self.machine.now) = (None, now());
                    self.machine.snapshot_taken(taken.unwrap_or_else(|error| Err(Error::internal(error))));
                }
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

    fn hand_over(&mut self) {
        self.borrowed = None;
        let Some((borrower, loan)) = self.lent.take() else { return };
        self.links.detach(loan.keeper());
        if let Err(unwanted) = borrower.send(loan) {
            tokio::spawn(links::end_keeper(self.hub.keeper(unwanted.keeper())));
        }
    }

    async fn borrow(&mut self, fit: &Fit) {
        let loan = self.hub.borrow(&self.machine.thread.id, fit).await;
        self.borrowed = loan.as_ref().map(|loan| loan.keeper().to_owned());
        self.machine.now = now();
        self.machine.borrow(fit, loan);
        if let Some(keeper) = &self.borrowed
            && self.links.attach(keeper).await.is_none()
        {
            self.machine.retire_agent(0);
        }
    }

    fn attend_to_snapshot(&mut self) {
        let awaited = self.machine.awaited_snapshot();
        if awaited != self.snapshot.as_ref().map(|(which, _)| *which) {
            let take = |which| Some((which, tokio::spawn(self.hub.clone().take_snapshot(self.machine.shot()?))));
            self.snapshot = awaited.and_then(take);
        }
    }

    async fn undo(&mut self, undo: Undo) -> Result<(String, bool)> {
        let machine = &mut self.machine;
        machine.check_at_rest()?;
        let (hub, thread) = (self.hub.clone(), machine.thread_now());
        let (undid, event) = blocking(move || hub.undo(&thread, &undo)).await?;
        machine.now = now();
        event.into_iter().for_each(|event| machine.drafts.push_in(Some(undid.turn), segue_model::Actor::User, event));
        Ok((serde_json::to_string(&undid)?, undid.done))
    }

    async fn receive(&mut self, message: Message) {
        self.machine.now = now();
        match message {
            Message::Dismiss => {
                self.machine.dismiss_if_idle(false);
                self.idle = None;
            }
            Message::Lend(fit, borrower) => {
                self.lent = self.machine.lend(&fit).map(|loan| (borrower, loan));
            }
            Message::Reconsider => self.machine.reconsider(),
            Message::Halt => self.machine.halt(),
            Message::Command { task: Task::Release { even_busy }, reply, .. } => {
                self.machine.dismiss_if_idle(even_busy);
                self.closing.push(reply);
            }
            Message::Command { task: Task::Remove { even_busy: false }, reply, .. }
                if self.machine.state.has_work() =>
            {
                drop(reply.send(Err(Error::usage(format!("thread {} is in use again", self.machine.thread.id)))));
            }
            Message::Command { id, task: task @ (Task::Close | Task::Remove { .. }), reply } => {
                self.machine.close();
                match task {
                    Task::Remove { .. } => self.removal = Some(id),
                    _ => self.result = Some((id, NOTHING.into())),
                }
                self.closing.push(reply);
            }
            Message::Command { id, task, reply } => match self.execute(id, task).await {
                Ok(result) => self.owed.push((reply, result)),
                Err(error) => drop(reply.send(Err(error))),
            },
        }
    }

    async fn execute(&mut self, id: String, task: Task) -> Result<String> {
        if let Task::Wake(env) = &task {
            self.machine.supply(env);
        }
        // Its first copy may have been waiting in the inbox when the hub looked.
        if let Some(result) = self.hub.store.reply(&id)? {
            return Ok(result);
        }
        if matches!(task, Task::Prompt(_) | Task::Warm(_) | Task::Undo(_)) {
            self.machine.check_here()?;
        }
        let result = match task {
            _ if self.machine.halted => return Err(unavailable()),
            _ if self.removal.is_some() => {
                return Err(Error::not_found(format!("thread {} was removed", self.machine.thread.id)));
            }
            Task::Prompt(submission) if submission.prompt.steer => {
                serde_json::to_string(&self.machine.steer(*submission)?)?
            }
            Task::Warm(submission) => return Ok(serde_json::to_string(&self.machine.warm(*submission))?),
            Task::Undo(undo) => match self.undo(undo).await? {
                (undecided, false) => return Ok(undecided),
                (result, true) => result,
            },
            Task::Rename { name, title } => {
                self.hub.check_rename(&self.machine.thread, name.as_deref(), title.as_deref())?;
                self.machine.drafts.push_in(None, segue_model::Actor::User, Event::Renamed { name, title });
                NOTHING.into()
            }
            Task::Queue(None) => return Ok(serde_json::to_string(&self.machine.waiting()?)?),
            Task::Queue(Some(change)) => serde_json::to_string(&self.machine.change_queue(change)?)?,
            Task::Prompt(submission) => serde_json::to_string(&self.machine.enqueue(*submission)?)?,
            Task::Cancel(turn) => serde_json::to_string(&self.machine.cancel(turn))?,
            Task::Answer(ask, answer, by) => self.machine.answer(&ask, &answer, by).map(|()| NOTHING.to_owned())?,
            Task::Forget(rule) => {
                self.machine.forget_rule(rule);
                NOTHING.into()
            }
            Task::Consult(ask) => serde_json::to_string(&self.machine.consult(*ask)?)?,
            Task::Served(request, served) => {
                self.machine.served(request, served);
                return Ok(NOTHING.into());
            }
            Task::Freeze { host, home } => serde_json::to_string(&self.machine.freeze(host, home)?)?,
            Task::Conclude { transfer, there } => {
                self.machine.conclude_move(&transfer, there).map(|()| NOTHING.to_owned())?
            }
            Task::Environment => return Ok(serde_json::to_string(self.machine.environment()?)?),
            Task::Caller => return Ok(serde_json::to_string(&self.machine.caller()?)?),
            Task::Wire => return Ok(serde_json::to_string(&self.machine.traffic())?),
            Task::Wake(_) | Task::Release { .. } | Task::Close | Task::Remove { .. } => return Ok(NOTHING.into()),
        };
        self.result = Some((id, result.clone()));
        Ok(result)
    }

    fn commit(&mut self) -> Result<()> {
        let machine = &mut self.machine;
        #[cfg(debug_assertions)]
        machine.panic_for_a_test();
        if is_spare(&machine.thread.id) {
            machine.committed();
            return Ok(());
        }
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
        // A process may be replaced with no moment in which the thread is busy.
        let idle = state.agent.as_ref().filter(|_| self.machine.is_idle()).map(|agent| &agent.process.keeper);
        if self.idle.as_ref() != idle {
            self.idle = idle.cloned();
            self.hub.set_idle(id, idle.map(|_| state.limits.idle_agents), self.machine.offer());
        }
        if !state.leaving.is_empty() || self.snapshot.is_some() || self.machine.wish.is_some() {
            return Ok(false);
        }
        let removal = self.removal.take();
        if let Some(command) = &removal {
            self.hub.remove_files_of(id);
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
