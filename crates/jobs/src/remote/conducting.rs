//! Seeing a turn through on a worker. Each step is in the thread's log, so a daemon that takes over goes on from there.

use std::time::{Duration, Instant};

use segue_fleet::{End, Files, Orders, Task, Ticket};
use segue_hub::{CANCELLED_AWAY, blocking};
use segue_model::{
    Actor, Answer, Ending, Error, ErrorKind, Event, Header, Outcome, Prompt, Ran, Record, Result, TaskKind, ThreadInfo,
};
use segue_repo::Snapshots;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Remote;
use super::receiving::Progress;
use crate::run::{self, Run, memo};
use crate::task::{Order, named};
use crate::{quoted, text_block};

/// A task that has lost this many workers may be what kills them.
const MAX_DELIVERIES: usize = 5;
/// How long a worker has to hand in what it has made of a task that is cancelled.
const CANCEL_GRACE: Duration = Duration::from_secs(15);
/// More than can be open at once.
const MAX_ANSWERS: usize = 128;

/// One trip to a worker. A check that fails is followed by another, up to the task's `retries`.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Round {
    number: u32,
    feedback: Vec<Value>,
    /// The commits that the first was sent, and that the latest to change anything has made.
    first: Option<String>,
    last: Option<String>,
}

/// The answer that an `ask_closed` of the user's stands for.
fn answer_in(line: &[u8]) -> Option<(String, Answer)> {
    let Record { actor: Actor::User, event: Event::AskClosed { id, option, said, .. }, .. } =
        serde_json::from_slice(line).ok()?
    else {
        return None;
    };
    let said = said.unwrap_or_default();
    let answer = match option {
        Some(option) if said.is_empty() => Answer::Option(option.option_id),
        Some(option) if option.kind.allows() => Answer::Form(serde_json::from_str(&said).ok()?),
        _ => Answer::DenyWith(said),
    };
    Some((id, answer))
}

impl Run {
    /// Returns once the turn has ended, or with `Unavailable` if it is left for a resumed job to find.
    pub async fn conduct(&self, remote: &Remote, order: &Order<'_>, key: &str, thread: &str, turn: u32) -> Result<()> {
        let round_key = format!("round/{turn}");
        while self.hub.existing(thread)?.away() == Some(turn) {
            let (mut round, mut events): (Round, _) =
                (self.hub.store().memo(thread, &round_key)?.unwrap_or_default(), vec![]);
            let ticket = Ticket { lane: remote.lane.clone(), thread: thread.into(), turn, round: round.number };
            let played = async {
                let ending = self.play(remote, order, &ticket, &mut round).await?;
                self.prove(order, key, &ticket, ending, &mut events).await
            };
            let ending = match played.await {
                Err(error) if error.kind == ErrorKind::Unavailable => return Err(error),
                Err(error) => {
                    let _ = remote.fleet.order(&ticket, &Orders { cancel: true, ..Orders::default() }).await;
                    error.into()
                }
                Ok(ending) => ending,
            };
            let info = self.hub.existing(thread)?;
            if ending.outcome == Outcome::CheckFailed && round.number < order.prompt.retries {
                let lead =
                    "The user's check has failed. Make it pass, without weakening it. The end of its output, as data:";
                round.feedback =
                    vec![text_block(&format!("\n\n{lead}\n{}", quoted(ending.detail.as_deref().unwrap_or_default())))];
                round.number += 1;
                events.extend([
                    Event::Continued { ending: ending.into(), settings: info.settings },
                    memo(&round_key, round),
                ]);
                run::persist(&self.hub, || self.hub.append(thread, Some(turn), events.clone(), None)).await?;
                continue;
            }
            if let Some((first, last)) = round.first.zip(round.last) {
                let pair = move |snapshots: &Snapshots| {
                    segue_hub::keep_pair(
                        snapshots,
                        &info.id,
                        info.settings.root,
                        &snapshots.tree_in(&first)?,
                        &snapshots.tree_in(&last)?,
                    )
                };
                events.extend(self.git(pair).await.ok().map(|pair| Event::Snapshot(pair.into())));
            }
            run::persist(&self.hub, || self.hub.end_away(thread, turn, events.clone(), ending.clone())).await?;
        }
        Ok(())
    }

    async fn play(&self, remote: &Remote, order: &Order<'_>, ticket: &Ticket, round: &mut Round) -> Result<Ending> {
        let (thread, key) = (self.hub.existing(&ticket.thread)?, format!("sent/{}/{}", ticket.turn, ticket.round));
        let files: Option<Files> = match self.hub.store().memo(&thread.id, &key)? {
            Some(files) => files,
            None => {
                let files = self.ship(remote, &thread).await?;
                self.hub.append(&thread.id, Some(ticket.turn), vec![memo(&key, &files)], None).map(|()| files)?
            }
        };
        let Prompt { meta, timeout_ms, wait_for_reset, .. } = order.prompt.clone();
        let prompt = Prompt {
            meta,
            timeout_ms,
            wait_for_reset,
            ..self.hub.prompt_for_worker(&thread, ticket.turn, round.feedback.clone(), &order.prompt.env)?
        };
        let below = thread.settings.cwd.strip_prefix(&thread.settings.root).unwrap_or("".as_ref()).into();
        let task = Task { ticket: ticket.clone(), prompt, root: thread.settings.root.clone(), below, files };
        let End { ending, made } = self.await_end(remote, &task).await?;
        let Some(sent) = &task.files else { return Ok(ending) };
        round.first.get_or_insert(sent.commit.clone());
        let unloaded = match &made {
            Some(_) if !self.could_write(&thread, ticket.turn)? => {
                Err(Error::internal("it changed files, which it was not allowed to, so none was taken"))
            }
            Some(made) => self.unload(remote, &thread, sent, made).await,
            None => Ok(()),
        };
        match unloaded {
            Ok(()) => round.last = made.map(|made| made.commit).or(round.last.take()).or(round.first.clone()),
            Err(error) if error.kind == ErrorKind::Unavailable => return Err(error),
            // What it cost still counts.
            Err(error) => {
                return Ok(Ending {
                    outcome: Outcome::Failed,
                    detail: Some(error.message),
                    hint: error.hint,
                    ..ending
                });
            }
        }
        Ok(ending)
    }

    /// Whether the job, a rule or the user has let the turn do more than read.
    fn could_write(&self, thread: &ThreadInfo, turn: u32) -> Result<bool> {
        let mut allowed = thread.settings.allow > segue_model::Allow::Read;
        let wanted = |header: &Header| matches!(header.kind, "ask_closed" | "decision");
        self.hub.store().replay(
            &thread.id,
            self.hub.turn(&thread.id, turn)?.first..=if allowed { 0 } else { u64::MAX },
            wanted,
            |record| {
                allowed |= match record.event {
                    Event::AskClosed { option, .. } => option.is_some_and(|option| option.kind.allows()),
                    event => matches!(event, Event::Decision { allowed: true, .. }),
                };
                Ok(())
            },
        )?;
        Ok(allowed)
    }

    /// Offers the task, and passes the user's answers and cancel on until a worker has ended it.
    async fn await_end(&self, remote: &Remote, task: &Task) -> Result<End> {
        let (ticket, store, agent) = (&task.ticket, self.hub.store(), task.prompt.agent.as_deref().unwrap_or_default());
        let mut follower = store.follow_unseen(&ticket.thread, self.hub.turn(&ticket.thread, ticket.turn)?.first);
        let (mut orders, mut told, mut cancelled) = (Orders::default(), Orders::default(), None);
        let (mut connections, mut is_offered, mut refused) = (remote.fleet.connections(), false, None);
        let (pace, without_files) = ((remote.patience / 6).min(CANCEL_GRACE / 3).max(super::RETRY_PAUSE), |ending| {
            Ok(End { ending, made: None })
        });
        let mut looks = tokio::time::interval_at(tokio::time::Instant::now() + pace, pace);
        looks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            let Progress { end, worker, deliveries, .. } = Progress::of(&self.hub, ticket)?;
            if let Some(end) = end {
                return Ok(end);
            } else if deliveries.len() > MAX_DELIVERIES {
                return Err(Error::internal(format!(
                    "a worker was lost over it, or gave it up, {MAX_DELIVERIES} times; `segue show {}` has more",
                    ticket.thread
                )));
            }
            orders.cancel = store.memo(&ticket.thread, CANCELLED_AWAY)? == Some(ticket.turn);
            if !is_offered && !orders.cancel {
                match remote.fleet.submit(task).await {
                    Err(error) if refused.get_or_insert_with(Instant::now).elapsed() > remote.patience => {
                        return Err(error);
                    }
                    Err(_) => {}
                    Ok(()) => (is_offered, refused) = (true, None),
                }
            }
            if orders != told && remote.fleet.order(ticket, &orders).await.is_ok() {
                told.clone_from(&orders);
            }
            match &worker {
                None if orders.cancel => {
                    return without_files(Ending::because(Outcome::Cancelled, "no worker had taken it"));
                }
                Some((_, name))
                    if orders.cancel && cancelled.get_or_insert_with(Instant::now).elapsed() > CANCEL_GRACE =>
                {
                    return without_files(Ending::because(
                        Outcome::Cancelled,
                        format!("the worker {name} has not answered"),
                    ));
                }
                _ => {}
            }
            tokio::select! {
                page = follower.next() => {
                    let lines = page?.lines;
                    let closed = lines.split(|byte| *byte == b'\n').filter(|line| Header::peek(line).is_some_and(|header| header.kind == "ask_closed"));
                    orders.answers.extend(closed.filter_map(answer_in));
                    orders.answers.drain(..orders.answers.len().saturating_sub(MAX_ANSWERS));
                }
                // The server may have lost what it had not yet written.
                _ = connections.changed() => (is_offered, told) = (false, Orders::default()),
                _ = looks.tick() => if !orders.cancel { remote.check_hope(agent, worker.as_ref().map(|(id, _)| &**id)).await? },
            }
        }
    }

    /// Runs the check here, where its environment is, and where no worker can say that it passed.
    async fn prove(
        &self,
        order: &Order<'_>,
        key: &str,
        ticket: &Ticket,
        ending: Ending,
        events: &mut Vec<Event>,
    ) -> Result<Ending> {
        let Some(line) = order.prompt.check.as_ref().filter(|_| ending.outcome == Outcome::Done) else {
            return Ok(ending);
        };
        let thread = self.hub.existing(&ticket.thread)?;
        self.hub.append(
            &thread.id,
            Some(ticket.turn),
            vec![Event::ScriptStarted { command: line.clone(), setup: false }],
            None,
        )?;
        // In a worktree of its own it gets the setup, and leaves nothing among the work.
        let from = match thread.settings.worktree {
            Some(worktree) => Some(self.git_in(worktree.dir, Snapshots::take).await?.to_string()),
            None => None,
        };
        let task = named(
            &format!("{key}-check{}-{}", ticket.turn, ticket.round),
            &format!("the check of {}", thread.id),
            TaskKind::Part,
        );
        let checked = self.perform(Order { stop: order.stop, ..Order::check(task, line, from, &order.prompt) }).await?;
        if let Some(worktree) =
            checked.thread.as_ref().and_then(|thread| self.hub.existing(thread).ok()?.settings.worktree)
        {
            let (hub, env) = (self.hub.clone(), order.prompt.env.clone());
            // What is left goes with the job.
            let _ = blocking(move || hub.discard_worktree(&worktree, &env)).await;
        }
        let (passed, output) = (checked.is_done(), checked.detail.clone().unwrap_or_default());
        let ran =
            Ran { command: line.clone(), setup: false, passed, output, stdout: None, duration_ms: checked.duration_ms };
        events.push(Event::ScriptEnded(ran.into()));
        let ending = Ending { duration_ms: ending.duration_ms + checked.duration_ms, ..ending };
        Ok(if passed {
            ending
        } else {
            Ending { outcome: checked.outcome.unwrap_or(Outcome::Interrupted), detail: checked.detail, ..ending }
        })
    }
}
