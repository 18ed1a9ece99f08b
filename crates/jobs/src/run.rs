//! One run of a job, and its memory of what has happened.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use segue_hub::{Hub, blocking, now};
use segue_model::{
    Allow, Command, Ending, Environment, Error, Event, JobResult, JobSpec, Millis, OnAsk, Outcome, Plan, Product,
    Prompt, Record, Result, TaskInfo, Worktree,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use crate::lock;
use crate::remote::Remote;
use crate::slots::Slots;

/// The memos that every job has. Those of its own code have a `/` in them.
pub const TERMS: &str = "terms";
pub const OUTLINE: &str = segue_model::Outline::MEMO;
pub const RESULT: &str = "result";
pub const PRUNED: &str = "pruned";
pub const CANCELLED: &str = "cancelled";

const USUAL_PARALLEL: usize = 4;
/// Enough to keep many workers busy. The rest wait in the queue, where they cost nothing.
const USUAL_ON_WORKERS: usize = 256;
const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// What whoever started the run chose for it.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Terms {
    pub on_ask: OnAsk,
    pub detached: bool,
    pub trusted: Option<String>,
    pub started: Millis,
    /// In place of the job's own.
    pub nats: Option<segue_model::Nats>,
}

pub struct Run {
    pub hub: Arc<Hub>,
    pub job: String,
    pub number: u32,
    pub root: PathBuf,
    pub flags: Prompt,
    pub slots: Slots,
    /// For checks and commands, while the agents are on workers.
    pub home_slots: Slots,
    pub remote: std::sync::OnceLock<Remote>,
    /// The NATS server's, which no task gets.
    pub credentials: Environment,
    /// None of its tasks changes the checkout.
    pub only_reads: bool,
    pub stop: CancellationToken,
    /// Worktrees with nobody's work in them, which go once the run has ended.
    scrap: Mutex<Vec<Worktree>>,
}

pub struct Finish {
    pub ending: Ending,
    pub result: JobResult,
    pub products: Vec<Product>,
}

impl From<Ending> for Finish {
    fn from(ending: Ending) -> Self {
        Self { ending, result: JobResult::default(), products: vec![] }
    }
}

impl Finish {
    pub fn done(output: impl Into<serde_json::Value>) -> Self {
        Self {
            result: JobResult { output: output.into(), ..JobResult::default() },
            ..Ending::new(Outcome::Done).into()
        }
    }

    /// Ends as a task did that was not done.
    pub fn failed(task: &TaskInfo) -> Self {
        let outcome = task.outcome.unwrap_or(Outcome::Interrupted);
        Ending::because(outcome, format!("{}: {}", task.label, task.detail.clone().unwrap_or(outcome.to_string())))
            .into()
    }
}

pub fn memo(key: &str, value: impl Serialize) -> Event {
    Event::JobMemo { key: key.into(), value: serde_json::json!(value) }
}

pub fn spec_of(hub: &Hub, job: &str) -> Result<JobSpec> {
    match serde_json::from_slice::<Record>(&hub.store().plan(job)?.unwrap_or_default())?.event {
        Event::JobPlanned { spec } => Ok(*spec),
        _ => Err(Error::internal("the job's plan is missing from the log")),
    }
}

/// Tries a commit until it works, as it will once a full disk has room.
pub async fn persist(hub: &Hub, commit: impl Fn() -> Result<()>) -> Result<()> {
    loop {
        let Err(error) = commit() else { return Ok(()) };
        if tokio::time::timeout(RETRY_PAUSE, hub.halted()).await.is_ok() {
            return Err(error);
        }
    }
}

impl Run {
    pub fn load(hub: Arc<Hub>, job: &str, env: Environment, stop: CancellationToken) -> Result<(Self, Plan)> {
        let (info, JobSpec { plan, mut flags, parallel, per_agent }) = (hub.existing(job)?, spec_of(&hub, job)?);
        let terms: Terms = hub.store().memo(job, TERMS)?.unwrap_or_default();
        (flags.env, flags.on_ask, flags.inner.trusted, flags.trust) = (env, terms.on_ask, terms.trusted, false);
        if hub.store().memo(job, CANCELLED)? == Some(info.turns) {
            stop.cancel();
        }
        flags.nats = flags.nats.map(|own| terms.nats.unwrap_or(own));
        let credentials = flags.nats.as_ref().map(|_| segue_fleet::take_secrets(&mut flags.env)).unwrap_or_default();
        let only_reads = flags.allow == Some(Allow::Read) && !matches!(plan, Plan::Flow(_));
        let parallel = parallel.unwrap_or(match plan {
            Plan::Race(_) => usize::MAX,
            // Those that write in one place conflict the more, the more begin from the same files.
            _ if flags.nats.is_some() && (only_reads || flags.worktree || flags.allow.is_none()) => USUAL_ON_WORKERS,
            _ => USUAL_PARALLEL,
        });
        let slots = Slots::new(hub.clone(), parallel, per_agent.unwrap_or(usize::MAX), flags.nats.is_none());
        let (home_slots, remote) =
            (Slots::new(hub.clone(), parallel.min(USUAL_PARALLEL), usize::MAX, true), Default::default());
        let (job, number, root) = (info.id, info.turns, info.settings.root);
        Ok((
            Self {
                hub,
                job,
                number,
                root,
                flags,
                slots,
                home_slots,
                remote,
                credentials,
                only_reads,
                stop,
                scrap: Mutex::default(),
            },
            plan,
        ))
    }

    /// A key that no earlier run has used, for what must be found out anew.
    pub fn fresh(&self, key: &str) -> String {
        if self.number == 1 { key.into() } else { format!("{key}-run{}", self.number) }
    }

    pub async fn append(&self, events: Vec<Event>) -> Result<()> {
        persist(&self.hub, || self.hub.append(&self.job, Some(self.number), events.clone(), None)).await
    }

    pub async fn record(&self, task: &TaskInfo) -> Result<()> {
        self.append(vec![Event::TaskUpdate { task: task.clone().into() }]).await
    }

    /// What `work` came to the first time that it was finished.
    pub async fn once<T: Serialize + DeserializeOwned>(
        &self,
        key: &str,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let key = format!("/{key}");
        if let Some(known) = self.hub.store().memo(&self.job, &key)? {
            return Ok(known);
        }
        let found = work.await?;
        self.append(vec![memo(&key, &found)]).await.map(|()| found)
    }

    /// The task as the log has it, and whether that stands. What failed in an earlier run does not.
    pub fn recall(&self, new: TaskInfo) -> Result<(TaskInfo, bool)> {
        let task = self.hub.store().task(&self.job, &new.key)?.unwrap_or(new);
        let stands = task.is_done() || (task.outcome.is_some() && task.run == self.number);
        Ok((task, stands))
    }

    /// A task that is made of others, or of none.
    pub async fn compound(&self, new: TaskInfo, work: impl Future<Output = Result<Finish>>) -> Result<TaskInfo> {
        let (mut task, stands) = self.recall(new.clone())?;
        if stands {
            return Ok(task);
        }
        if task.run != self.number {
            task = TaskInfo { run: self.number, started: now(), ..new };
            self.record(&task).await?;
        }
        let Finish { ending, result, products } = match work.await {
            Err(error) if error.kind != segue_model::ErrorKind::Unavailable => Ending::from(error).into(),
            finish => finish?,
        };
        (task.outcome, task.detail, task.ask) = (Some(ending.outcome), ending.detail, None);
        (task.output, task.products, task.duration_ms) = (result.output, products, now().saturating_sub(task.started));
        self.record(&task).await.map(|()| task)
    }

    /// Puts snapshots around work that may write in the checkout, for `diff` and `undo`.
    pub async fn watching_files(&self, work: impl Future<Output = Result<Finish>>) -> Result<Finish> {
        if !segue_repo::is_checkout(&self.root) || self.flags.allow == Some(Allow::Read) || self.flags.worktree {
            return work.await;
        }
        let before = self.once(&self.fresh("files"), async { Ok(self.take_checkout().await.ok()) }).await?;
        let finish = work.await;
        if let Some((before, after)) = before.zip(self.take_checkout().await.ok()) {
            self.note_change(before, after).await?;
        }
        finish
    }

    pub fn discard_later(&self, worktree: Option<Worktree>) {
        lock(&self.scrap).extend(worktree);
    }

    pub async fn tidy(self) {
        let scrap = std::mem::take(&mut *lock(&self.scrap));
        // What is left goes with the job.
        let discard = move || {
            scrap.iter().for_each(|worktree| drop(self.hub.discard_worktree(worktree, &self.flags.env)));
            Ok(())
        };
        let _ = blocking(discard).await;
    }

    /// Stops the turns that nothing is waiting for any more.
    pub async fn cancel_strays(&self) {
        for (thread, turn) in
            self.remote.get().and_then(|_| crate::remote::turns_away(&self.hub, &self.job).ok()).unwrap_or_default()
        {
            let _ = self.hub.end_away(&thread, turn, vec![], Ending::new(Outcome::Cancelled));
        }
        for thread in self.hub.live_parts(&self.job).unwrap_or_default() {
            if self.hub.existing(&thread).is_ok_and(|thread| thread.running.is_some() || thread.queued > 0) {
                let _ = crate::task::send(&self.hub, Command::Cancel { thread, turn: None }).await;
            }
        }
    }
}
