//! The other executor: a task's agent runs on a worker, while its thread, its worktree and its check stay here.

mod conducting;
mod receiving;
mod shipping;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use segue_fleet::{Fleet, ROLL_CALL};
use segue_hub::Hub;
use segue_model::{Ending, Environment, Error, ErrorKind, Nats, Outcome, Prompt, Result, WorkerRow, format_duration};
use tokio::sync::Mutex;
use tokio_util::task::AbortOnDropHandle;

use crate::run::{Run, TERMS, Terms};

const LANE: &str = "lane";
const RETRY_PAUSE: Duration = Duration::from_millis(500);

pub struct Remote {
    fleet: Fleet,
    lane: String,
    patience: Duration,
    roll: Mutex<Roll>,
    shipped: Mutex<shipping::Shipped>,
    /// Held while a worker's changes are merged in.
    merging: Mutex<()>,
    _receiving: AbortOnDropHandle<()>,
}

/// The workers as last seen, and since when the server, or any worker with an agent, has been missed.
#[derive(Default)]
struct Roll {
    workers: Vec<WorkerRow>,
    called: Option<Instant>,
    unreachable: Option<Instant>,
    missing: HashMap<String, Instant>,
}

/// Tells a job that is about to start which agents it can have, or why it can have none.
pub async fn muster(flags: &mut Prompt) -> Result<()> {
    let Some(nats) = &flags.nats else { return Ok(()) };
    let workers = async { Fleet::join(nats, &flags.env).await?.workers().await };
    // A client would take it for the daemon's going away, and try again.
    let workers = workers.await.map_err(|error| {
        if error.kind == ErrorKind::Unavailable { Error { kind: ErrorKind::Internal, ..error } } else { error }
    })?;
    let mut agents: Vec<_> =
        workers.into_iter().filter(|worker| !worker.draining).flat_map(|worker| worker.agents).collect();
    agents.sort();
    agents.dedup();
    if agents.is_empty() {
        return Err(Error::not_found(format!("no worker is taking tasks at {}", nats.url))
            .hint("Start one with: segue worker --nats URL"));
    }
    flags.inner.crew = Some(agents);
    Ok(())
}

/// The threads of a job's tasks that are on workers, each with its turn.
pub fn turns_away(hub: &Hub, job: &str) -> Result<Vec<(String, u32)>> {
    let away = |id: String| Some((id.clone(), hub.existing(&id).ok()?.away()?));
    Ok(hub.store().task_threads(job)?.into_iter().filter_map(away).collect())
}

/// Takes back the tasks that an interrupted job has left with workers, and tells whether there were any.
pub async fn recall(hub: &Hub, job: &str, env: &Environment) -> Result<bool> {
    let (Some(lane), Some(nats)) =
        (hub.store().memo::<String>(job, &format!("/{LANE}"))?, crate::run::spec_of(hub, job)?.flags.nats)
    else {
        return Ok(false);
    };
    let (turns, terms) = (turns_away(hub, job)?, hub.store().memo::<Terms>(job, TERMS)?.unwrap_or_default());
    if turns.is_empty() {
        return Ok(false);
    }
    let cleared = async { Fleet::join(&terms.nats.unwrap_or(nats), env).await?.clear(&lane).await };
    cleared.await.map_err(|error| {
        Error::internal(format!("its tasks are still with the workers: {error}"))
            .hint(format!("Run `segue jobs resume {job}`, and then cancel it."))
    })?;
    turns
        .iter()
        .try_for_each(|(thread, turn)| hub.end_away(thread, *turn, vec![], Ending::new(Outcome::Cancelled)))
        .map(|()| true)
}

impl Remote {
    pub async fn join(run: &Run, nats: &Nats) -> Result<Self> {
        let (patience, began) = (Duration::from_millis(run.hub.limits_at(&run.root)?.worker_wait.0), Instant::now());
        let fleet = loop {
            match Fleet::join(nats, &run.credentials).await {
                Err(error)
                    if error.kind == ErrorKind::Unavailable
                        && began.elapsed() < patience
                        && !run.stop.is_cancelled() =>
                {
                    tokio::time::sleep(RETRY_PAUSE).await;
                }
                // Its tasks may be running, and a resumed job finds them.
                joined => break joined.map_err(|error| Error { kind: ErrorKind::Unavailable, ..error })?,
            }
        };
        let lane = run.once(LANE, async { Ok(format!("{}-{:012x}", run.job, fastrand::u64(..1 << 48))) }).await?;
        let receiving = receiving::receive(Arc::<Hub>::clone(&run.hub), fleet.clone(), run.job.clone(), lane.clone());
        let (roll, shipped, merging) = Default::default();
        Ok(Self {
            fleet,
            lane,
            patience,
            roll,
            shipped,
            merging,
            _receiving: AbortOnDropHandle::new(tokio::spawn(receiving)),
        })
    }

    /// What is left after a failure goes by itself in a week.
    pub async fn clear(&self) {
        let _ = tokio::time::timeout(4 * ROLL_CALL, self.fleet.clear(&self.lane)).await;
    }

    /// Fails once there has for too long been no server, or nobody to do a task. `holder` is the worker that has it.
    pub async fn check_hope(&self, agent: &str, holder: Option<&str>) -> Result<()> {
        let roll = &mut *self.roll.lock().await;
        if roll.called.is_none_or(|called| called.elapsed() > (self.patience / 6).min(2 * ROLL_CALL)) {
            let began = Instant::now();
            match self.fleet.workers().await {
                Ok(workers) => {
                    roll.missing.retain(|agent, _| !workers.iter().any(|worker| worker.agents.contains(agent)));
                    (roll.workers, roll.unreachable) = (workers, None);
                }
                Err(_) => _ = roll.unreachable.get_or_insert(began),
            }
            roll.called = Some(Instant::now());
        }
        let (waited, agent) =
            (format_duration(self.patience.as_millis() as u64), agent.split(':').next().unwrap_or_default());
        let is_fit = |worker: &WorkerRow| Some(&*worker.id) == holder || worker.agents.iter().any(|own| own == agent);
        match roll.unreachable {
            Some(since) if since.elapsed() > self.patience => Err(Error::new(
                ErrorKind::Unavailable,
                format!("the NATS server has not answered for {waited}, which is limits.worker_wait"),
            )),
            None if !roll.workers.iter().any(is_fit)
                && roll.missing.entry(agent.into()).or_insert_with(Instant::now).elapsed() > self.patience =>
            {
                Err(Error::not_found(format!(
                    "no worker has had the agent {agent} for {waited}, which is limits.worker_wait"
                )))
            }
            _ => Ok(()),
        }
    }

    /// Tries something on the server until it works, or there is no hope.
    async fn persist<T, F: Future<Output = Result<T>>>(&self, attempt: impl Fn() -> F) -> Result<T> {
        let began = Instant::now();
        loop {
            match attempt().await {
                Err(error) if error.kind == ErrorKind::Unavailable && began.elapsed() < self.patience => {
                    tokio::time::sleep(RETRY_PAUSE).await
                }
                result => return result,
            }
        }
    }
}
