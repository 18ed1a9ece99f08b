//! A job while it runs: what has ended scrolls, above a few lines that are redrawn.

use std::io::stderr;

use segue_model::{Event, JobKind, Outline, Result, TaskInfo, TaskKind};

use super::jobs::{ATTEMPT_COLUMNS, attempt_cells, state, task_line};
use super::paint::{self, Paint};
use super::screen::Screen;
use super::table::lines;
use super::{grouped, rough_time};
use crate::context;

const BAR_COLUMNS: u64 = 24;
const RUNNING_SHOWN: usize = 8;
const FAILURES_SHOWN: u64 = 20;

pub struct Board {
    kind: JobKind,
    screen: Screen,
    untold: String,
    outline: Outline,
    started: u64,
    /// Those that are running, and all of a race's.
    tasks: Vec<TaskInfo>,
    done: u64,
    failed: u64,
}

impl Board {
    pub fn new(kind: JobKind) -> Self {
        let (screen, untold, outline, tasks) = Default::default();
        Self { kind, screen, untold, outline, started: context::now(), tasks, done: 0, failed: 0 }
    }

    fn is_animated(&self) -> bool {
        paint::is_capable(stderr())
    }

    pub fn note(&mut self, time: u64, event: Event) -> Result<()> {
        let task = match event {
            Event::JobMemo { key, value } if key == Outline::MEMO => {
                (self.outline, self.started) = (serde_json::from_value(value)?, time);
                return Ok(());
            }
            Event::Note { text, .. } => {
                self.untold += &format!("{}\n", paint::inert(&text));
                return Ok(());
            }
            Event::TaskUpdate { task } => *task,
            _ => return Ok(()),
        };
        let known = self.tasks.iter().position(|known| known.key == task.key);
        let before = known.map(|at| std::mem::replace(&mut self.tasks[at], task.clone()));
        self.tasks.extend(known.is_none().then(|| task.clone()));
        let has_changed = before
            .is_none_or(|before| (before.ended_as(), before.ask.is_some()) != (task.ended_as(), task.ask.is_some()));
        if task.ended_as().is_some() && task.kind != TaskKind::Attempt {
            self.tasks.retain(|known| known.key != task.key);
            *(if task.is_done() { &mut self.done } else { &mut self.failed }) += u64::from(task.kind == TaskKind::Row);
        }
        let is_told = match self.kind {
            _ if !has_changed => false,
            _ if task.ask.is_some() => !self.is_animated(),
            JobKind::Batch => task.ended_as().is_some() && !task.is_done() && self.failed <= FAILURES_SHOWN,
            JobKind::Race => task.kind == TaskKind::Attempt && task.ended_as().is_some() && !self.is_animated(),
            JobKind::Flow | JobKind::Landing => task.ended_as().is_some(),
        };
        self.untold.extend(is_told.then(|| task_line(&task, Paint::of(stderr()))));
        Ok(())
    }

    pub fn flush(&mut self) -> Result<()> {
        if self.untold.is_empty() { Ok(()) } else { self.screen.err(&std::mem::take(&mut self.untold)) }
    }

    pub fn animate(&mut self) {
        let (attempts, others): (Vec<_>, Vec<_>) = self.tasks.iter().partition(|task| task.kind == TaskKind::Attempt);
        let mut attempts = attempts;
        attempts.sort_by_key(|attempt| attempt.key.parse().unwrap_or(u32::MAX));
        let rows: Vec<_> = attempts.into_iter().map(|attempt| attempt_cells(attempt, None, true)).collect();
        let mut shown = if rows.is_empty() { vec![] } else { lines(ATTEMPT_COLUMNS, &rows, usize::MAX) };
        let is_notable = |task: &&&TaskInfo| self.kind != JobKind::Batch || task.phase.is_some() || task.ask.is_some();
        shown.extend(others.iter().filter(is_notable).take(RUNNING_SHOWN).map(|task| {
            let agent = task.agent.as_ref().map(|agent| format!(" · {agent}")).unwrap_or_default();
            let worker = task.worker.as_ref().map(|worker| format!(" on {worker}")).unwrap_or_default();
            format!("{}{agent}{worker} · {}", task.label, state(task, true))
        }));
        let elapsed = context::now().saturating_sub(self.started);
        shown.push(if self.kind == JobKind::Batch { self.progress(elapsed) } else { rough_time(elapsed) });
        let (width, height) = paint::size(stderr());

        let shown: Vec<_> = shown[shown.len().saturating_sub(height.max(2) - 1)..]
            .iter()
            .map(|line| paint::cut(&paint::inert(line).replace('\n', " "), width - 1))
            .collect();
        self.screen.draw(&shown.join("\n"));
    }

    fn progress(&self, elapsed: u64) -> String {
        let (ended, total) = (self.done + self.failed, self.outline.total.max(1));
        let reached = (self.outline.done_before + ended).min(total);
        let filled = (reached * BAR_COLUMNS / total) as usize;
        let bar = "█".repeat(filled) + &"░".repeat(BAR_COLUMNS as usize - filled);
        let failed = if self.failed > 0 { format!(" · {} failed", grouped(self.failed)) } else { String::new() };
        let left =
            (elapsed * (total - reached)).checked_div(ended).map(|left| format!(" · about {} left", rough_time(left)));
        format!(
            "{bar} {} of {}{failed} · {}{}",
            grouped(reached),
            grouped(total),
            rough_time(elapsed),
            left.unwrap_or_default()
        )
    }

    pub fn clear(&mut self) {
        self.screen.clear();
    }
}
