//! One task on a thread of its own: submitted once, watched to its end, and followed by another try where that helps.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use segue_hub::{Hub, Peer, now};
use segue_model::{
    Accepted, Assignment, Command, Dollars, Ending, ErrorKind, Event, Header, MAX_OUTPUT_BYTES, Outcome, Prompt,
    Record, Request, Result, TaskInfo, TaskKind, Work, rfc3339,
};
use tokio_util::sync::CancellationToken;

use crate::run::Run;
use crate::schema::Schema;
use crate::{quoted, text_block};

/// How often one run has a task try again after a limit, or after an answer that does not fit its schema.
const MAX_LIMITS: u32 = 5;
const MAX_CORRECTIONS: u32 = 2;
const WAITING: &str = "waiting for a worker";
const WATCHED: [&str; 8] = [
    "turn_started",
    "assigned",
    "continued",
    "ask_opened",
    "ask_closed",
    "script_started",
    "script_ended",
    "turn_ended",
];

pub struct Order<'a> {
    pub task: TaskInfo,
    /// What follows the job's id in that of its thread.
    pub thread: String,
    pub prompt: Prompt,
    pub work: Work,
    /// The snapshot that its worktree starts from.
    pub from: Option<String>,
    /// The agents that it may go to, as they come free. It waits out their limits.
    pub pool: &'a [String],
    pub schema: Option<&'a Schema>,
    /// In place of the run's own.
    pub stop: Option<&'a CancellationToken>,
    /// The phase that it is left in, if its caller has yet to say whether its outcome stands.
    pub then: Option<&'a str>,
}

pub fn named(key: &str, label: &str, kind: TaskKind) -> TaskInfo {
    TaskInfo { key: key.into(), label: label.into(), kind, ..TaskInfo::default() }
}

/// The prompt for an agent, whose own model goes before any other.
pub fn on_agent(mut prompt: Prompt, agent: &str) -> Prompt {
    prompt.choices.model.take_if(|_| agent.contains(':'));
    Prompt { agent: Some(agent.into()), ..prompt }
}

impl Order<'_> {
    pub fn new(task: TaskInfo, prompt: Prompt) -> Self {
        Self {
            thread: task.key.clone(),
            task,
            prompt,
            work: Work::Agent,
            from: None,
            pool: &[],
            schema: None,
            stop: None,
            then: None,
        }
    }

    /// A shell line, with no agent. With `from`, it runs in a new worktree of that snapshot.
    pub fn check(task: TaskInfo, line: &str, from: Option<String>, flags: &Prompt) -> Self {
        let (content, check) = (vec![text_block(line)], Some(line.into()));
        let prompt = Prompt { content, check, retries: 0, agent: None, worktree: from.is_some(), ..flags.clone() };
        Self { work: Work::Check, from, ..Self::new(task, prompt) }
    }
}

/// A command that does no harm if it is repeated.
pub async fn send(hub: &Arc<Hub>, command: Command) -> Result<String> {
    execute(hub, format!("{:032x}", fastrand::u128(..)), command).await
}

/// Only the user can start a job.
async fn execute(hub: &Arc<Hub>, id: String, command: Command) -> Result<String> {
    hub.execute(Request { id, command }, &Peer::User { uid: 0, device: None }).await
}

/// How a turn went.
struct Watched {
    ending: Ending,
    stdout: Option<String>,
}

impl Run {
    pub fn perform<'a>(&'a self, order: Order<'a>) -> BoxFuture<'a, Result<TaskInfo>> {
        // A worker's task has its check performed in turn.
        self.see_through(order).boxed()
    }

    async fn see_through(&self, mut order: Order<'_>) -> Result<TaskInfo> {
        let (mut task, stands) = self.recall(std::mem::take(&mut order.task))?;
        if stands {
            // Whoever replays many of these must let the daemon serve others.
            tokio::task::coop::consume_budget().await;
            return Ok(task);
        }
        let (thread, stop) = (format!("{}-{}", self.job, order.thread), order.stop.unwrap_or(&self.stop));
        if let Some(outcome) = task.outcome.take() {
            task.plan_retry(outcome);
            task.setbacks = 0;
        }
        let remote = self.remote.get().filter(|_| order.work == Work::Agent);
        let slots = if self.remote.get().is_some() && remote.is_none() { &self.home_slots } else { &self.slots };
        while task.outcome.is_none() {
            let (is_inherited, was_running) = (task.run != self.number, task.turn.is_some());
            let own = [order.prompt.agent.clone().unwrap_or_default()];
            let (agents, patient) = if order.pool.is_empty() { (&own[..], false) } else { (order.pool, true) };
            let slot = if was_running {
                slots.occupy(&thread, task.agent.as_deref().unwrap_or_default())
            } else {
                if let Some(until) = slots.limited_until(order.pool) {
                    task.phase = Some(format!("waiting for a limit until {}", rfc3339::format(until)));
                    self.record(&task).await?;
                }
                let waited = stop.run_until_cancelled(slots.acquire(&thread, agents, patient)).await;
                let Some(slot) = waited.filter(|_| !stop.is_cancelled()) else {
                    // It has not begun, so it is neither done nor failed.
                    return Ok(TaskInfo { outcome: Some(Outcome::Cancelled), ..task });
                };
                slot
            };
            let begun = self.submit(&order, &mut task, &thread, &slot.agent).await;
            let watched = match (begun, remote, task.key.clone()) {
                (Ok(turn), Some(remote), key) => {
                    let conducting = self.conduct(remote, &order, &key, &thread, turn);
                    tokio::try_join!(self.watch(&mut task, &thread, turn, stop), conducting)
                        .map(|(watched, ())| watched)
                }
                (Ok(turn), None, _) => self.watch(&mut task, &thread, turn, stop).await,
                (Err(error), ..) => Err(error),
            };
            match watched {
                Ok(watched) => self.judge(&order, &mut task, watched, was_running && is_inherited)?,
                Err(error) if error.kind == ErrorKind::Unavailable => return Err(error),
                Err(error) => (task.outcome, task.detail) = (Some(Outcome::Failed), Some(error.message)),
            }
            (task.run, task.phase, task.ask) = (self.number, task.outcome.and(order.then).map(Into::into), None);
            self.record(&task).await?;
        }
        Ok(task)
    }

    /// Makes sure that the task has a turn, and that the turn has its environment.
    async fn submit(&self, order: &Order<'_>, task: &mut TaskInfo, thread: &str, agent: &str) -> Result<u32> {
        if let Some(turn) = task.turn {
            let wake = Command::Wake { thread: thread.into(), turn: Some(turn), env: order.prompt.env.clone() };
            return send(&self.hub, wake).await.map(|_| turn);
        }
        if let Some(remote) = self.remote.get().filter(|_| order.work == Work::Agent && !agent.is_empty()) {
            remote.check_hope(agent, None).await?;
        }
        let mut prompt = if agent.is_empty() { order.prompt.clone() } else { on_agent(order.prompt.clone(), agent) };
        if order.work == Work::Agent {
            prompt.content.splice(..0, task.retry.as_deref().map(text_block));
            prompt.content.extend(order.schema.map(|schema| text_block(&schema.request())));
        }
        let (job, from) = (self.job.clone(), order.from.clone());
        prompt.inner.assignment = Some(Assignment { job, thread: thread.into(), work: order.work, from });
        // The id is the same after a crash, so the prompt is taken once.
        let id = format!("{}\n{}\n{}", self.job, task.key, task.tries);
        let Accepted { turn, .. } =
            serde_json::from_str(&execute(&self.hub, id, Command::Prompt(prompt.into())).await?)?;
        (task.thread, task.turn, task.tries) = (Some(thread.into()), Some(turn), task.tries + 1);
        (task.run, task.started, task.agent) =
            (self.number, now(), Some(agent.to_owned()).filter(|agent| !agent.is_empty()));
        (task.detail, task.retry, task.proof, task.worker) = (None, None, None, None);
        task.phase = (self.remote.get().is_some() && order.work == Work::Agent).then(|| WAITING.into());
        self.record(task).await.map(|()| turn)
    }

    async fn watch(&self, task: &mut TaskInfo, thread: &str, turn: u32, stop: &CancellationToken) -> Result<Watched> {
        let mut cursor = self.hub.turn(thread, turn)?.first - 1;
        let mut follower = self.hub.store().follow_unseen(thread, cursor);
        let (mut asks, mut legs, mut stdout, mut is_cancelled) = (vec![], vec![], None, false);
        loop {
            let page = tokio::select! {
                page = follower.next() => page,
                () = stop.cancelled(), if !is_cancelled => {
                    is_cancelled = send(&self.hub, Command::Cancel { thread: thread.into(), turn: Some(turn) }).await.is_ok();
                    if !is_cancelled {
                        tokio::time::sleep(Duration::from_secs(1)).await;
                    }
                    continue;
                }
            };
            let page = match page {
                Err(error) if error.kind == ErrorKind::NotFound => return Err(error),
                // The thread could not commit, and will try again.
                Err(_) => {
                    tokio::time::sleep(Duration::from_secs(1)).await;
                    follower = self.hub.store().follow_unseen(thread, cursor);
                    continue;
                }
                Ok(page) => page,
            };
            cursor = page.last;
            let shown = (task.phase.clone(), task.ask.clone(), task.worker.clone());
            let matters = |header: Header| header.turn == Some(turn) && WATCHED.contains(&header.kind);
            for line in page.lines.split(|byte| *byte == b'\n').filter(|line| Header::peek(line).is_some_and(matters)) {
                match serde_json::from_slice::<Record>(line)?.event {
                    Event::TurnStarted { settings } => task.agent = task.agent.as_ref().map(|_| settings.runner()),
                    Event::Continued { ending, settings } => {
                        (task.agent, task.phase) = (Some(settings.runner()), None);
                        legs.push(ending);
                    }
                    Event::Assigned { worker } => (task.worker, task.phase) = (Some(worker), None),
                    Event::AskOpened { ask } => asks.push(ask),
                    Event::AskClosed { id, .. } => asks.retain(|ask| ask.id != id),
                    Event::ScriptStarted { setup: true, .. } => task.phase = Some("setting up".into()),
                    Event::ScriptStarted { .. } => task.phase = task.agent.as_ref().map(|_| "checking".into()),
                    Event::ScriptEnded(ran) => (task.phase, stdout) = (None, ran.stdout),
                    Event::TurnEnded(ending) => {
                        for leg in legs.iter().chain([&ending]) {
                            let add = |sum: Option<u64>, more: Option<u64>| {
                                sum.into_iter().chain(more).reduce(u64::saturating_add)
                            };
                            task.cost = add(task.cost.map(|cost| cost.0), leg.cost.map(|cost| cost.0)).map(Dollars);
                            task.tokens = add(task.tokens, leg.usage.map(|usage| usage.total_tokens));
                        }
                        task.duration_ms += ending.duration_ms;
                        return Ok(Watched { ending: *ending, stdout });
                    }
                    _ => {}
                }
            }
            task.ask = asks.first().cloned();
            if (&task.phase, &task.ask, &task.worker) != (&shown.0, &shown.1, &shown.2) {
                self.record(task).await?;
            }
        }
    }

    /// Gives the task its outcome, or else plans another try. `is_inherited` says that an earlier run began this one.
    fn judge(
        &self,
        order: &Order,
        task: &mut TaskInfo,
        Watched { mut ending, stdout }: Watched,
        is_inherited: bool,
    ) -> Result<()> {
        let text = match (order.work, task.thread.as_deref().zip(task.turn)) {
            (Work::Agent, Some((thread, turn))) => {
                self.hub.last_message(thread, &self.hub.turn(thread, turn)?, MAX_OUTPUT_BYTES + 4)?
            }
            _ => stdout.unwrap_or_default(),
        };
        task.output = Some(text.trim()).filter(|text| text.len() <= MAX_OUTPUT_BYTES).into();
        match (ending.outcome, order.schema) {
            (Outcome::Done, _) if task.output.is_null() => {
                let limit = format!("its answer is over the limit of {} MiB for a task", MAX_OUTPUT_BYTES >> 20);
                ending = Ending::because(Outcome::Truncated, limit);
            }
            (Outcome::Done, Some(schema)) => match schema.read(&text) {
                Ok(value) => task.output = value,
                Err(why) if order.work == Work::Agent && task.setbacks < MAX_CORRECTIONS => {
                    let lead = "Your answer could not be used. Do not do the work again: only answer anew.";
                    (task.retry, task.turn) =
                        (Some(format!("{lead} The fault:\n{}The request was:\n\n", quoted(&why))), None);
                    task.setbacks += 1;
                    return Ok(());
                }
                Err(why) => ending = Ending::because(Outcome::Failed, why),
            },
            (Outcome::CheckFailed, _) if order.work == Work::Command => ending.outcome = Outcome::Failed,
            _ => {}
        }
        task.detail = ending.detail;
        let can_wait = !order.pool.is_empty() && !ending.over_budget && task.setbacks < MAX_LIMITS;
        match ending.outcome {
            Outcome::Limit if can_wait => {
                task.plan_retry(ending.outcome);
                task.setbacks += 1;
            }
            outcome if is_inherited && outcome != Outcome::Done => task.plan_retry(outcome),
            outcome => task.outcome = Some(outcome),
        }
        Ok(())
    }
}

trait Retry {
    fn plan_retry(&mut self, outcome: Outcome);
}

impl Retry for TaskInfo {
    /// A prompt that may have acted is never sent as new.
    fn plan_retry(&mut self, outcome: Outcome) {
        let why = quoted(self.detail.as_deref().unwrap_or_default());
        self.retry = self.turn.take().map(|_| {
            format!("The last try at this ended as `{outcome}`.\n{why}Part of it may be done. Look first, and then finish it:\n\n")
        });
    }
}
