//! What the user has going, what has happened since they looked, and what it has cost.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use segue_model::{
    Actor, Event, HOME_STREAM, InboxRow, Millis, News, Outcome, ProjectRow, Record, Result, ThreadInfo, ThreadNews,
    UsageQuery, UsageReport, head,
};
use segue_store::ThreadFilter;

use crate::queries::project_of;
use crate::{Hub, now};

/// How far back a first look goes.
const FIRST_LOOK: Millis = 7 * 24 * 3600 * 1000;
const USUAL_DAYS: u32 = 30;
const MAX_DAYS: u32 = 36_500;
const MAX_FILES: usize = 200;
const LAST_WORDS_BYTES: usize = 300;

impl Hub {
    /// The one that was active last comes first.
    pub fn projects(&self) -> Result<Vec<ProjectRow>> {
        let (mut rows, waiting) = (self.store.projects()?, self.waiting_by_project()?);
        rows.iter_mut().for_each(|row| row.waiting = waiting.get(&row.project).copied().unwrap_or_default());
        Ok(rows)
    }

    fn waiting_by_project(&self) -> Result<BTreeMap<PathBuf, u32>> {
        let mut counts = BTreeMap::new();
        for row in self.inbox()? {
            *counts.entry(self.project_of_row(&row)?).or_default() += 1;
        }
        Ok(counts)
    }

    pub(crate) fn project_of_row(&self, row: &InboxRow) -> Result<PathBuf> {
        Ok(match row {
            InboxRow::Ask(open) => self.existing(&open.thread)?.project,
            InboxRow::Turn(turn) => self.existing(&turn.thread)?.project,
            InboxRow::Proposal(proposal) => proposal.project.clone(),
        })
    }

    /// With a span, it looks back that far, and does not count as a look.
    pub(crate) fn catch_up(&self, within: Option<&Path>, span: Option<Millis>) -> Result<Vec<News>> {
        let (only, time, mut all) = (project_of(within)?, now(), vec![]);
        for row in self.projects()?.into_iter().filter(|row| only.as_ref().is_none_or(|only| *only == row.project)) {
            let looked = self.store.caught_up(&row.project)?.filter(|_| span.is_none());
            let since = looked.unwrap_or(time.saturating_sub(span.unwrap_or(FIRST_LOOK)));
            let active =
                ThreadFilter { project: Some(&row.project), closed: true, limit: None, active_since: Some(since) };
            let threads = if row.updated > since || row.running > 0 { self.store.threads(&active)? } else { vec![] };
            let threads = threads.into_iter().filter_map(|thread| self.thread_news(thread, since, time).transpose());
            let memories = self.with_memory(&self.memory_place(row.project.clone()), |view| {
                let is_new = |memory: &&segue_model::Memory| {
                    memory.updated > since && memory.scope == segue_model::Scope::Project
                };
                view.all().filter(is_new).cloned().collect()
            });
            let news = News {
                threads: threads.collect::<Result<_>>()?,
                memories,
                since,
                waiting: row.waiting,
                project: row.project,
            };
            all.extend((news.threads.len() + news.memories.len() + news.waiting as usize > 0).then_some(news));
        }
        if span.is_none() && !all.is_empty() {
            let projects = all.iter().map(|news| news.project.clone()).collect();
            self.record(HOME_STREAM, Actor::User, Event::CaughtUp { projects, until: time }, None)?;
        }
        Ok(all)
    }

    fn thread_news(&self, thread: ThreadInfo, since: Millis, until: Millis) -> Result<Option<ThreadNews>> {
        let (mut news, mut files) = (ThreadNews::default(), BTreeSet::new());
        let turns = if thread.updated > since { self.store.turns(&thread.id)? } else { vec![] };
        for turn in turns.into_iter().rev() {
            let Some(line) = turn.last.map(|last| self.store.event(last)).transpose()?.flatten() else { continue };
            let Record { time, event: Event::TurnEnded(ending), .. } = serde_json::from_slice(&line)? else { continue };
            if time <= since {
                break;
            }
            if time <= until && !thread.undone.contains(&turn.turn) {
                if news.outcomes.is_empty() {
                    let failure = ending.detail.filter(|_| ending.outcome != Outcome::Done);
                    news.last = head(
                        &failure.map_or_else(|| self.last_message(&thread.id, &turn, LAST_WORDS_BYTES), Ok)?,
                        LAST_WORDS_BYTES,
                    )
                    .into();
                }
                news.outcomes.push(ending.outcome);
                files.extend(turn.snapshot.into_iter().flat_map(|snapshot| snapshot.paths));
            }
        }
        news.outcomes.reverse();
        let ThreadInfo { id, name, title, working, status, running, .. } = thread;
        let (agent, files) = (working.unwrap_or_default(), files.into_iter().take(MAX_FILES).collect());
        Ok((running.is_some() || !news.outcomes.is_empty()).then_some(ThreadNews {
            thread: id,
            name,
            title,
            agent,
            status,
            files,
            ..news
        }))
    }

    pub fn usage(&self, query: &UsageQuery) -> Result<UsageReport> {
        let (project, days) = (project_of(query.within.as_deref())?, query.days.unwrap_or(USUAL_DAYS).min(MAX_DAYS));
        let [days, projects, agents, models] = self.store.usage(days, now(), project.as_deref())?;
        Ok(UsageReport { days, projects, agents, models, limits: self.store.known_limits(now())? })
    }
}
