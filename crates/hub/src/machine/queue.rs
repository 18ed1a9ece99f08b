//! Prompts going into a thread, and out of it without having run.

use std::path::PathBuf;

use segue_config::Limits;
use segue_model::{
    Accepted, Actor, Cancelled, Ending, Environment, Error, Event, LONGEST_DURATION, Outcome, Prompt, QueueChange,
    QueuedPrompt, Result, Settings, Topic, Work,
};

use serde_json::{Value, json};

use super::Machine;
use super::agent::POLITE_GRACE;
use crate::state::Job;

const MAX_QUEUED: usize = 100;

/// A prompt whose thread and settings are settled.
pub struct Submission {
    pub prompt: Prompt,
    pub settings: Settings,
    /// What [`Job::chain`] will be, and why any fallback is not in it.
    pub chain: Vec<Settings>,
    pub left_out: Vec<String>,
    pub limits: Limits,
    /// A project's configuration file of which part was left out.
    pub untrusted: Option<PathBuf>,
}

impl Machine {
    pub fn enqueue(&mut self, submission: Submission) -> Result<Accepted> {
        let Submission { prompt, settings, chain, left_out, limits, untrusted } = submission;
        if self.state.queue.len() >= MAX_QUEUED {
            let message =
                format!("thread {} already has {MAX_QUEUED} prompts waiting, which is the limit", self.thread.id);
            return Err(Error::usage(message));
        }
        self.supply(&prompt.env);
        let (turn, on_ask) = (self.thread.turns + 1, prompt.on_ask);
        let queued = self.state.has_work();
        // Even a queued one may start before it is committed, if the turn ahead ends in this very step.
        self.fresh_prompt = Some((turn, prompt.content.clone()));
        let event = Event::Prompt { content: prompt.content, settings: settings.clone(), on_ask, queued };
        self.drafts.push_in(Some(turn), Actor::User, event);
        if let Some(file) = untrusted {
            let text =
                format!("Part of {} was ignored. Read it, then run `segue trust` to use all of it.", file.display());
            self.drafts.push_in(Some(turn), Actor::Segue, Event::Note { topic: Topic::Other, text });
        }
        for text in left_out {
            self.drafts.push_in(Some(turn), Actor::Segue, Event::Note { topic: Topic::Fallback, text });
        }
        let mut meta = prompt.meta;
        let trace = crate::spans::begin(&prompt.env, &mut meta).unwrap_or_else(|why| {
            let text = format!("No trace will be exported: {why}");
            self.drafts.push_in(Some(turn), Actor::Segue, Event::Note { topic: Topic::Other, text });
            None
        });
        let (env, timeout) = (self.hold(prompt.env), prompt.timeout_ms.map(|timeout| timeout.min(LONGEST_DURATION)));
        let (wait_for_reset, detached) = (prompt.wait_for_reset, prompt.detached);
        self.state.queue.push_back(Job {
            turn,
            settings,
            chain,
            wait_for_reset,
            on_ask,
            detached,
            keeps_stdout: prompt.inner.assignment.as_ref().is_some_and(|task| task.work == Work::Command),
            is_task: prompt.inner.assignment.is_some(),
            timeout,
            env,
            meta,
            trace,
        });
        self.state.limits = limits;
        Ok(Accepted { thread: self.thread.id.clone(), turn, after: self.hub.store.last_seq() })
    }

    pub fn waiting(&self) -> Result<Vec<QueuedPrompt>> {
        let row = |job: &Job| {
            // It is whole and without its attachments, since an edit starts from it and takes its place.
            let mut content = self.content_of(job.turn)?;
            if content.iter().any(|block| block["type"] == "text") {
                content.retain(|block| block["type"] == "text");
            }
            let text = content.iter().map(segue_model::media::describe).collect();
            Ok(QueuedPrompt { turn: job.turn, agent: job.settings.runner(), text })
        };
        self.state.queue.iter().map(row).collect()
    }

    pub fn change_queue(&mut self, change: QueueChange) -> Result<Vec<QueuedPrompt>> {
        let (QueueChange::Edit { turn, .. } | QueueChange::Move { turn, .. } | QueueChange::Remove { turn }) = change;
        let at = self.state.queue.iter().position(|job| job.turn == turn).ok_or_else(|| {
            Error::not_found(format!("turn {turn} of thread {} is not waiting", self.thread.id))
                .hint("It may have started. `segue queue` lists those that wait.")
        })?;
        match change {
            QueueChange::Remove { .. } => drop(self.cancel(Some(turn))),
            QueueChange::Move { place, .. } if !(1..=self.state.queue.len()).contains(&place) => {
                return Err(Error::usage(format!("the queue has the places 1 to {}", self.state.queue.len())));
            }
            QueueChange::Move { place, .. } => {
                let queue = &mut self.state.queue;
                queue.remove(at).into_iter().for_each(|job| queue.insert(place - 1, job));
                let turns = queue.iter().map(|job| job.turn).collect();
                self.drafts.push_in(None, Actor::User, Event::QueueReordered { turns });
            }
            QueueChange::Edit { text, .. } => {
                let attachments = self.content_of(turn)?.into_iter().filter(|block| block["type"] != "text");
                let content: Vec<Value> =
                    [json!({"type": "text", "text": text})].into_iter().chain(attachments).collect();
                crate::settings::check_content(&content)?;
                self.fresh_prompt = Some((turn, content.clone()));
                self.drafts.push_in(Some(turn), Actor::User, Event::PromptEdited { content });
            }
        }
        self.waiting()
    }

    /// Gives an environment to the work that has lost its own.
    pub fn supply(&mut self, env: &Environment) {
        let jobs = self.state.turn.iter_mut().map(|turn| &mut turn.job).chain(&mut self.state.queue);
        let stranded: Vec<_> = jobs.filter(|job| !self.envs.contains_key(&job.env)).collect();
        for job in stranded {
            let mut env = env.clone();
            job.settings.worktree.iter().for_each(|worktree| crate::worktrees::describe(worktree, &mut env));
            job.env = segue_agents::fingerprint(&env);
            self.envs.insert(job.env, env);
        }
    }

    /// Cancels one turn or all, and tells which there were.
    pub fn cancel(&mut self, only: Option<u32>) -> Cancelled {
        // No end of such work can be awaited, so the agent goes with it.
        let background =
            only.is_none() && self.state.running().is_none() && self.state.agent.is_some() && !self.is_idle();
        if background {
            self.with_session(|session, out| session.cancel(out));
            self.retire_agent(0);
            self.drafts.note(Topic::Other, "The agent's work in the background was cancelled.");
        }
        let meant = |turn: &u32| only.is_none_or(|only| only == *turn);
        let running = self.state.turn.as_ref().map(|turn| turn.job.turn).filter(meant);
        let queued: Vec<_> = self.state.queue.iter().map(|job| job.turn).filter(meant).collect();
        if running.is_some() {
            self.stop(Ending::new(Outcome::Cancelled));
        }
        self.state.queue.retain(|job| !queued.contains(&job.turn));
        for turn in &queued {
            let ending = Ending::because(Outcome::Cancelled, "it had not started");
            self.drafts.push_in(Some(*turn), Actor::User, Event::TurnEnded(ending.into()));
        }
        Cancelled { turns: running.into_iter().chain(queued).collect(), background }
    }

    pub fn close(&mut self) {
        self.warming = None;
        self.with_session(|session, out| session.close(out));
        self.cancel(None);
        self.abandon(Ending::new(Outcome::Cancelled), POLITE_GRACE);
        self.drafts.push_in(None, Actor::User, Event::ThreadClosed);
    }

    /// Ends the processes, since the daemon is stopping. The queue stays.
    pub fn halt(&mut self) {
        self.halted = true;
        self.with_session(|session, out| session.cancel(out));
        let ending = Ending::because(Outcome::Interrupted, "the daemon was stopped");
        self.abandon(ending.hint("Go on with: segue run -c PROMPT"), POLITE_GRACE);
    }
}
