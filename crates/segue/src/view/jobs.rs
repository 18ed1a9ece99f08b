//! Jobs and their tasks, in words and tables.

use segue_model::{Ending, JobInfo, JobKind, Outcome, Outline, Result, Standing, Status, TaskInfo, TaskKind, some_of};

use super::paint::{Paint, inert, one_line};
use super::{cards, table, tell};
use super::{exact_time, grouped};
use crate::{context, stdio};

pub const ATTEMPT_COLUMNS: [&str; 8] = ["AGENT", "THREAD", "STATE", "CHECK", "DIFF", "TIME", "COST", ""];
const DETAIL_COLUMNS: usize = 200;
const ROWS_SHOWN: usize = 20;

pub fn state(task: &TaskInfo, is_live: bool) -> String {
    match (task.ended_as(), &task.ask, &task.phase) {
        (Some(Outcome::Done), ..) if task.detail.as_deref() == Some("skipped") => "skipped".into(),
        (Some(outcome), ..) => outcome.to_string(),
        _ if !is_live => Outcome::Interrupted.to_string(),
        (_, Some(ask), _) => format!("waiting for: segue approve {}", ask.id),
        (.., phase) => phase.clone().unwrap_or("running".into()),
    }
}

fn time(task: &TaskInfo, is_live: bool) -> String {
    let running = if task.outcome.is_none() && is_live { context::now().saturating_sub(task.started) } else { 0 };
    exact_time(task.duration_ms + running - running % 1000)
}

fn spent(cost: Option<segue_model::Dollars>, tokens: Option<u64>) -> String {
    cost.map(|cost| cost.to_string()).or(tokens.map(|tokens| format!("{} tokens", grouped(tokens)))).unwrap_or_default()
}

pub fn attempt_cells(attempt: &TaskInfo, winner: Option<&String>, is_live: bool) -> [String; 8] {
    let (proof, word) = (attempt.proof.clone().unwrap_or_default(), |passes| if passes { "passes" } else { "fails" });
    let check = match (proof.check, proof.own_check) {
        (Some(restored), Some(own)) => format!("{}; {} with its own tests", word(restored), word(own)),
        (check, _) => check.map(word).unwrap_or_default().into(),
    };
    let diff = (proof.files > 0).then(|| format!("+{} -{} in {}", proof.added, proof.removed, proof.files));
    let changed = (!proof.protected.is_empty()).then(|| format!("it changed {}", some_of(&proof.protected)));
    let failure =
        attempt.detail.clone().filter(|_| !matches!(attempt.outcome, Some(Outcome::Done | Outcome::CheckFailed)));
    let remark = (winner == Some(&attempt.key))
        .then(|| "WINS".to_owned())
        .into_iter()
        .chain(failure.or(proof.barred).or(changed));
    [
        attempt.label.clone(),
        attempt.thread.clone().unwrap_or_default(),
        state(attempt, is_live),
        check,
        diff.unwrap_or_default(),
        time(attempt, is_live),
        spent(attempt.cost, attempt.tokens),
        one_line(&remark.collect::<Vec<_>>().join("; "), DETAIL_COLUMNS),
    ]
}

pub fn task_line(task: &TaskInfo, paint: Paint) -> String {
    let state = state(task, true);
    let state = if task.is_done() { paint.green(&state) } else { paint.yellow(&state) };
    let facts = task
        .agent
        .iter()
        .filter(|agent| **agent != task.label)
        .cloned()
        .chain(task.worker.iter().map(|worker| format!("on {worker}")))
        .chain([time(task, false)])
        .chain(task.thread.clone());
    let why = task.ask.as_ref().map(|ask| ask.subject()).or(task.detail.as_deref().filter(|_| !task.is_done()));
    let why = why.map(|why| format!("  {}\n", one_line(why, DETAIL_COLUMNS))).unwrap_or_default();
    format!(
        "{} {state}{}\n{why}",
        paint.bold(&task.label),
        paint.dim(&facts.map(|fact| format!(" · {fact}")).collect::<String>())
    )
}

/// Each step under those that it needs, and further in the later it comes.
pub fn graph(outline: &Outline, tasks: Option<(&[TaskInfo], bool)>) -> Result<()> {
    let (mut depths, mut rows) = (std::collections::HashMap::new(), vec![]);
    let members =
        |name: &str| outline.steps.iter().filter(|step| step.within.as_deref() == Some(name)).collect::<Vec<_>>();
    for top in outline.steps.iter().filter(|step| step.within.is_none()) {
        let depth: usize =
            top.needs.iter().filter_map(|need| depths.get(need)).map(|depth| depth + 1).max().unwrap_or(0);
        depths.insert(&top.name, depth);
        let lead = if depth == 0 { String::new() } else { format!("{}→ ", "· ".repeat(depth.min(8) - 1)) };
        let inside = members(&top.name).into_iter().map(|step| (step, format!("{}↻ ", "· ".repeat(depth.min(8)))));
        rows.extend([(top, lead)].into_iter().chain(inside));
    }
    let Some((tasks, is_live)) = tasks else {
        let cells = |(step, lead): (&segue_model::StepOutline, String)| {
            [lead + &step.name, step.needs.join(", "), step.does.clone()]
        };
        return table(["STEP", "NEEDS", "DOES"], rows.into_iter().map(cells).collect(), "");
    };
    let cells = |(step, lead): (&segue_model::StepOutline, String)| {
        let is_its = |task: &&TaskInfo| {
            task.key == step.name || step.within.is_some() && task.label.starts_with(&format!("{}, round", step.name))
        };
        let of = |look: &dyn Fn(&TaskInfo) -> String| tasks.iter().rfind(is_its).map(look).unwrap_or_default();
        let thread = of(&|task| task.thread.clone().unwrap_or_default());
        [
            lead + &step.name,
            step.needs.join(", "),
            of(&|task| state(task, is_live)),
            of(&|task| time(task, is_live)),
            thread,
            step.does.clone(),
        ]
    };
    table(["STEP", "NEEDS", "STATE", "TIME", "THREAD", "DOES"], rows.into_iter().map(cells).collect(), "")
}

/// `is_whole` adds what has scrolled by for whoever followed the job.
pub fn print(job: &JobInfo, standings: &[Standing], is_whole: bool) -> Result<()> {
    let (is_live, paint) = (job.outcome.is_none(), Paint::of(std::io::stdout()));
    if is_whole {
        stdio::out(format!("{} {}  {}\n\n", job.kind, paint.bold(&job.id), inert(&job.outline.title)))?;
    }
    match job.kind {
        JobKind::Race => {
            let rows = job.attempts.iter().map(|attempt| attempt_cells(attempt, job.result.attempt.as_ref(), is_live));
            table(ATTEMPT_COLUMNS, rows.collect(), "No attempt has begun.")?;
            match job.tasks.iter().rfind(|task| task.label == "base").and_then(|base| base.outcome) {
                Some(Outcome::Done) => tell("The check passes on the base too, so it shows only that nothing broke."),
                Some(Outcome::CheckFailed) => tell("The check fails on the base."),
                Some(outcome) => tell(&format!("The check on the base ended as {outcome}.")),
                None => {}
            }
            let raced = standings.iter().filter(|standing| {
                standing.races > 1 && job.attempts.iter().any(|attempt| attempt.label == standing.agent)
            });
            let record: Vec<_> =
                raced.map(|standing| format!("{} {} of {}", standing.agent, standing.wins, standing.races)).collect();
            (!record.is_empty()).then(|| tell(&format!("Wins in this project: {}.", record.join(", "))));
        }
        JobKind::Flow if is_whole => graph(&job.outline, Some((&job.tasks, is_live)))?,
        _ => {}
    }
    if is_whole && job.kind != JobKind::Race {
        let is_shown = |task: &&TaskInfo| task.kind != TaskKind::Step && (task.outcome.is_some() || is_live);
        stdio::out(
            job.tasks.iter().filter(is_shown).take(ROWS_SHOWN).map(|task| task_line(task, paint)).collect::<String>(),
        )?;
    }
    let output = match &job.result.output {
        _ if job.kind == JobKind::Landing || job.result.winner.is_some() => String::new(),
        serde_json::Value::Null => String::new(),
        output => output.as_str().map_or_else(|| serde_json::to_string_pretty(output), |text| Ok(text.into()))?,
    };
    if !output.is_empty() {
        let gap = if is_whole || job.kind == JobKind::Race { "\n" } else { "" };
        stdio::out(format!("{gap}{}\n", inert(&output)))?;
    }
    print_ending(job);
    Ok(())
}

pub fn progress(job: &JobInfo) -> String {
    let failed = if job.tally.failed > 0 { format!(", {} failed", grouped(job.tally.failed)) } else { String::new() };
    match job.kind {
        JobKind::Landing => String::new(),
        JobKind::Race if job.outcome.is_some() => {
            job.result.winner.as_ref().map_or("no winner".into(), |winner| format!("{winner} won"))
        }
        _ => format!("{} of {} done{failed}", grouped(job.tally.done), grouped(job.outline.total)),
    }
}

pub fn job_state(job: &JobInfo) -> String {
    job.outcome
        .filter(|_| matches!(job.status, Status::Idle | Status::Closed))
        .map_or(job.status.to_string(), |outcome| outcome.to_string())
}

pub fn print_ending(job: &JobInfo) {
    let paint = Paint::of(std::io::stderr());
    let progress = Some(progress(job)).filter(|_| job.kind != JobKind::Race || job.outcome.is_none());
    let facts =
        progress.into_iter().chain([spent(job.tally.cost, job.tally.tokens), format!("{} {}", job.kind, job.id)]);
    let facts = paint.dim(&facts.filter(|fact| !fact.is_empty()).map(|fact| format!(" · {fact}")).collect::<String>());
    let Some(outcome) = job.outcome else { return stdio::err(format!("{}{facts}\n", job.status)) };
    let ending = Ending {
        detail: job.detail.clone(),
        hint: job.hint.clone(),
        duration_ms: job.duration_ms,
        ..Ending::new(outcome)
    };
    stdio::err(cards::closing(&ending, None, paint).replacen('\n', &format!("{facts}\n"), 1));
}
