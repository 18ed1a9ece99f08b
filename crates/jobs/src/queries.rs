//! What front ends can look up about jobs.

use std::io::Write;
use std::path::Path;

use segue_hub::{Hub, project_of};
use segue_model::{
    Error, JobInfo, JobKind, JobResult, Plan, Result, ResultsFormat, Standing, TaskInfo, TaskKind, ThreadInfo,
    ThreadQuery,
};

use crate::{Jobs, batch, run};

const MAX_TASKS: u32 = 1000;

/// A race's attempt by its agent or its number, or else the winner.
pub fn attempt(hub: &Hub, race: &str, wanted: Option<&str>) -> Result<TaskInfo> {
    let mut attempts = hub.store().tasks(race, true, MAX_TASKS)?;
    attempts.retain(|task| task.kind == TaskKind::Attempt && task.thread.is_some());
    let names: Vec<_> = attempts
        .iter()
        .map(|attempt| format!("{} ({})", attempt.label, attempt.thread.as_deref().unwrap_or_default()))
        .collect();
    let hint = format!("Name one of its attempts: {}.", names.join(", "));
    let winner = hub.store().memo::<JobResult>(race, run::RESULT)?.unwrap_or_default().attempt;
    let is_named = |attempt: &TaskInfo, name: &str| {
        [&attempt.key, &attempt.label].iter().any(|own| own.eq_ignore_ascii_case(name))
    };
    let has_exact = wanted.is_some_and(|name| attempts.iter().any(|attempt| is_named(attempt, name)));
    attempts.retain(|attempt| match wanted {
        Some(name) if has_exact => is_named(attempt, name),
        Some(name) => attempt.label.split(':').next().is_some_and(|agent| agent.eq_ignore_ascii_case(name)),
        None => Some(&attempt.key) == winner.as_ref(),
    });
    match (<[TaskInfo; 1]>::try_from(attempts), wanted) {
        (Ok([only]), _) => Ok(only),
        (Err(_), None) => Err(Error::usage(format!("race {race} has no winner")).hint(hint)),
        (Err(found), Some(name)) if found.is_empty() => {
            Err(Error::not_found(format!("race {race} has no attempt `{name}`")).hint(hint))
        }
        (Err(_), Some(name)) => Err(Error::usage(format!("race {race} has several attempts by {name}")).hint(hint)),
    }
}

impl Jobs {
    pub(crate) fn attempt(&self, race: &str, wanted: Option<&str>) -> Result<TaskInfo> {
        attempt(&self.hub, race, wanted)
    }

    pub(crate) fn existing(&self, id: &str) -> Result<ThreadInfo> {
        self.job(id)?
            .ok_or_else(|| Error::not_found(format!("there is no job `{id}`")).hint("`segue jobs` lists them."))
    }

    /// The most recently started come first.
    pub fn list(&self, query: &ThreadQuery) -> Result<Vec<JobInfo>> {
        let jobs = self.hub.store().jobs(project_of(query.within.as_deref())?.as_deref(), query.limit)?;
        jobs.into_iter().map(|job| self.summary(job)).collect()
    }

    pub fn info(&self, id: &str) -> Result<JobInfo> {
        let info = self.summary(self.existing(id)?)?;
        let tasks = self.hub.store().tasks(id, info.kind != JobKind::Batch, MAX_TASKS)?;
        let (mut attempts, tasks): (Vec<_>, _) = tasks.into_iter().partition(|task| task.kind == TaskKind::Attempt);
        attempts.sort_by_key(|attempt| attempt.key.parse().unwrap_or(u32::MAX));
        Ok(JobInfo { attempts, tasks, ..info })
    }

    pub fn standings(&self, within: &Path) -> Result<Vec<Standing>> {
        self.hub.store().standings(&project_of(Some(within))?.unwrap_or_default())
    }

    fn summary(&self, job: ThreadInfo) -> Result<JobInfo> {
        let (store, job) = (self.hub.store(), self.hub.with_asks_of_tasks(job)?);
        let ending = self.hub.ending(&self.hub.turn(&job.id, job.turns)?)?;
        let terms: run::Terms = store.memo(&job.id, run::TERMS)?.unwrap_or_default();
        Ok(JobInfo {
            kind: job.kind.unwrap_or(JobKind::Flow),
            project: job.project,
            status: job.status,
            runs: job.turns,
            outcome: ending.as_ref().map(|ending| ending.outcome),
            duration_ms: ending
                .as_ref()
                .map_or(segue_hub::now().saturating_sub(terms.started), |ending| ending.duration_ms),
            hint: ending.as_ref().and_then(|ending| ending.hint.clone()),
            result: store.memo(&job.id, run::RESULT)?.filter(|_| ending.is_some()).unwrap_or_default(),
            detail: ending.and_then(|ending| ending.detail),
            updated: job.updated,
            outline: store.memo(&job.id, run::OUTLINE)?.unwrap_or_default(),
            tally: store.tally(&job.id)?,
            attempts: vec![],
            tasks: vec![],
            id: job.id,
        })
    }

    fn as_task(&self, thread: &str, turn: u32) -> Result<TaskInfo> {
        let (thread, place) = (self.hub.existing(thread)?, self.hub.turn(thread, turn)?);
        let ending = self.hub.ending(&place)?;
        Ok(TaskInfo {
            outcome: ending.as_ref().map(|ending| ending.outcome),
            output: self.hub.last_message(&thread.id, &place, segue_model::MAX_OUTPUT_BYTES)?.trim().into(),
            duration_ms: ending.as_ref().map_or(0, |ending| ending.duration_ms),
            cost: ending.as_ref().and_then(|ending| ending.cost),
            tokens: ending.as_ref().and_then(|ending| ending.usage).map(|usage| usage.total_tokens),
            detail: ending.and_then(|ending| ending.detail),
            agent: thread.working,
            turn: Some(turn),
            started: thread.created,
            thread: Some(thread.id),
            ..crate::task::named(&turn.to_string(), &thread.title, TaskKind::Part)
        })
    }

    pub fn write_results(
        &self,
        job: &str,
        turn: Option<u32>,
        format: ResultsFormat,
        mut file: impl Write,
    ) -> Result<()> {
        let failed = |error| Error::internal(format!("cannot write the results: {error}"));
        if let (None, Some(turn)) = (self.job(job)?, turn) {
            return writeln!(file, "{}", serde_json::to_string(&self.as_task(job, turn)?)?)
                .and_then(|()| file.flush())
                .map_err(failed);
        }
        match (run::spec_of(&self.hub, &self.existing(job)?.id)?.plan, format) {
            (Plan::Batch(batch), _) => batch::write_results(&self.hub, job, &batch, format, &mut file)?,
            (_, ResultsFormat::Tasks) => {
                let JobInfo { attempts, tasks, outline, kind, .. } = self.info(job)?;
                let steps = outline.steps.iter().filter(|step| step.within.is_none()).map(|step| {
                    let known = tasks.iter().find(|task| task.key == step.name).cloned();
                    known.unwrap_or(crate::task::named(&step.name, &step.name, TaskKind::Step))
                });
                let parts = tasks.iter().filter(|_| kind == JobKind::Landing).cloned();
                for task in attempts.into_iter().chain(steps).chain(parts) {
                    writeln!(file, "{}", serde_json::to_string(&task)?).map_err(failed)?;
                }
            }
            _ => return Err(Error::usage(format!("job {job} is not a batch, so it has no rows"))),
        }
        file.flush().map_err(failed)
    }
}
