//! What front ends can look up.

use std::path::Path;

use segue_config::Config;
use segue_model::{
    Ending, Error, Event, Hit, InboxRow, OpenAsk, Record, Result, SearchQuery, Setting, Status, ThreadInfo,
    ThreadQuery, ThreadRef, TurnInfo,
};
use segue_store::{Follower, Page, ThreadFilter};

use crate::Hub;
use crate::settings::directory;

const USUAL_HITS: usize = 20;

pub fn project_of(dir: Option<&Path>) -> Result<Option<std::path::PathBuf>> {
    Ok(dir.map(directory).transpose()?.map(|dir| segue_repo::locate(&dir).project))
}

impl Hub {
    pub fn threads(&self, query: &ThreadQuery) -> Result<Vec<ThreadInfo>> {
        Ok(serde_json::from_str(&self.threads_as_json(query)?)?)
    }

    /// Reading each of thousands and writing it again would take several times as long.
    pub fn threads_as_json(&self, query: &ThreadQuery) -> Result<String> {
        let project = project_of(query.within.as_deref())?;
        let filter =
            ThreadFilter { project: project.as_deref(), closed: query.closed, limit: query.limit, active_since: None };
        let jobs = self.store.running_jobs()?.into_iter().map(|job| self.with_asks_of_tasks(self.existing(&job)?));
        self.store.threads_as_json(&filter, &jobs.collect::<Result<Vec<_>>>()?)
    }

    /// A job is waiting while any of its tasks is.
    pub fn with_asks_of_tasks(&self, mut thread: ThreadInfo) -> Result<ThreadInfo> {
        if thread.kind.is_some() && thread.running.is_some() {
            thread.asks = self.store.asks()?.iter().filter(|open| open.job.as_ref() == Some(&thread.id)).count() as u32;
            thread.status = if thread.asks > 0 { Status::Waiting } else { Status::Running };
        }
        Ok(thread)
    }

    pub fn thread(&self, wanted: &ThreadRef) -> Result<ThreadInfo> {
        let cwd = wanted.cwd.as_deref().and_then(|cwd| directory(cwd).ok());
        let Some(name) = &wanted.thread else { return self.latest(cwd.as_deref(), true) };
        let project = cwd.map(|cwd| segue_repo::locate(&cwd).project);
        self.named(name, project.as_deref())?.ok_or_else(|| {
            Error::not_found(format!("there is no thread `{name}` here"))
                .hint("`segue threads` lists them. A name works only inside its project.")
        })
    }

    pub async fn search(&self, query: SearchQuery, peer: &crate::Peer) -> Result<Vec<Hit>> {
        let project = match peer {
            crate::Peer::User { .. } => project_of(query.within.as_deref())?,
            agent => Some(self.reach(agent, "".as_ref())?.0),
        };
        let store = self.store.clone();
        let limit = query.limit.map_or(USUAL_HITS, |limit| limit as usize);
        crate::blocking(move || store.search(&query.words, project.as_deref(), limit)).await
    }

    pub fn prompts(&self, cwd: &Path) -> Result<Vec<String>> {
        self.store.typed_prompts(&directory(cwd)?)
    }

    pub fn existing(&self, id: &str) -> Result<ThreadInfo> {
        self.store.thread(id)?.ok_or_else(|| Error::not_found(format!("there is no thread `{id}`")))
    }

    pub(crate) fn named(&self, name: &str, project: Option<&Path>) -> Result<Option<ThreadInfo>> {
        match (self.store.thread(name)?, project) {
            (None, Some(project)) => self.store.thread_named(project, name),
            (found, _) => Ok(found),
        }
    }

    pub(crate) fn latest(&self, cwd: Option<&Path>, or_job: bool) -> Result<ThreadInfo> {
        cwd.map(|cwd| self.store.latest_thread_in(cwd, or_job)).transpose()?.flatten().ok_or_else(|| {
            Error::not_found("there is no thread in this directory")
                .hint("`segue threads` lists all, and `segue run PROMPT` starts one.")
        })
    }

    pub fn turn(&self, thread: &str, turn: u32) -> Result<TurnInfo> {
        self.store.turn(thread, turn)?.ok_or_else(|| Error::not_found(format!("thread {thread} has no turn {turn}")))
    }

    pub fn ending(&self, turn: &TurnInfo) -> Result<Option<Box<Ending>>> {
        let line = turn.last.map(|last| self.store.event(last)).transpose()?.flatten();
        Ok(match line.map(|line| serde_json::from_slice(&line)).transpose()? {
            Some(Record { event: Event::TurnEnded(ending), .. }) => Some(ending),
            _ => None,
        })
    }

    /// The asks, the proposals, and then the turns. Of each, the oldest come first. A job shows one ask at a time.
    pub fn inbox(&self) -> Result<Vec<InboxRow>> {
        let mut asks: Vec<OpenAsk> = vec![];
        for open in self.store.asks()? {
            match asks.iter_mut().find(|first| first.job.is_some() && first.job == open.job) {
                Some(first) => first.more += 1,
                None => asks.push(open),
            }
        }
        let asks = asks.into_iter().map(|ask| InboxRow::Ask(ask.into()));
        let proposals = self.store.proposals()?.into_iter().map(|proposal| InboxRow::Proposal(proposal.into()));
        Ok(asks.chain(proposals).chain(self.store.unseen()?.into_iter().map(InboxRow::Turn)).collect())
    }

    pub(crate) fn ask(&self, id: &str) -> Result<OpenAsk> {
        self.store.ask(id)?.ok_or_else(|| no_such_ask(id))
    }

    pub fn config(&self, cwd: &Path) -> Result<Vec<Setting>> {
        segue_config::settings(&Config::load(&self.home.config_file)?, &self.config_at(cwd)?)
    }

    pub fn cursor(&self) -> u64 {
        self.store.last_seq()
    }

    pub fn read(&self, streams: &[String], after: u64) -> Result<Option<Page>> {
        self.store.read(streams, after)
    }

    pub fn follow(&self, streams: Vec<String>, after: u64) -> Follower {
        self.store.follow(streams, after)
    }
}

pub fn refuse_job(thread: &ThreadInfo) -> Result<()> {
    let Some(kind) = thread.kind else { return Ok(()) };
    let error = Error::usage(format!("{} is a {kind}, and has no conversation of its own", thread.id));
    Err(error.hint(format!("`segue show {}` names the threads of its tasks.", thread.id)))
}

pub fn no_such_ask(id: &str) -> Error {
    Error::not_found(format!("no ask `{id}` is waiting"))
        .hint("It may have been answered already. `segue inbox` lists those that wait.")
}
