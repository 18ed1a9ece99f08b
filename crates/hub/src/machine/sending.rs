//! What a session is sent for a turn: the brief of what it missed, the request, and messages that steer it.

use segue_agents::{Steering, Wanted};
use segue_model::brief::{self, Reader};
use segue_model::{Accepted, Actor, Ending, Error, Event, Outcome, Record, Result, Settings, ThreadInfo, Topic};
use serde_json::{Value, json};

use super::{Machine, Submission};

const MAX_STEERS: usize = 100;

impl Machine {
    /// Tells whether the turn has moved on in a way that needs another step.
    pub(super) fn try_sending(&mut self) -> Result<bool> {
        if self.set_up()?
            || self.check_alone()?
            || !self.place_turn()?
            || self.state.watch().is_some_and(|watch| watch.before.is_none())
        {
            return Ok(false);
        }
        let Some(job) = self.state.turn.as_ref().map(|turn| &turn.job) else { return Ok(false) };
        let (allow, choices, meta) = (job.settings.allow, job.settings.choices.clone(), job.meta.clone());
        match self.with_session(|session, out| session.prepare(Wanted { allow, choices: &choices, meta: &meta }, out)) {
            Some(Ok(true)) => self.send_prompt(),
            Some(Err(signal)) => {
                self.on_signal(Some(signal));
                Ok(true)
            }
            _ => Ok(false),
        }
    }

    fn send_prompt(&mut self) -> Result<bool> {
        let thread = self.thread_once_prompted();
        let Some(turn) = &self.state.turn else { return Ok(false) };
        let knows = thread.session_on(&turn.job.settings.agent).map_or(0, |session| session.knows);
        let (number, missed, continuing) = (turn.job.turn, knows + 1 < thread.legs, turn.continuing);
        let follows_up = turn.follows_up && !missed;
        let mut content = if follows_up { vec![] } else { self.content_of(number)? };
        for steer in turn.steers.iter().skip(if follows_up { turn.carried } else { 0 }).cloned() {
            content.extend((!content.is_empty()).then(|| json!({"type": "text", "text": "\n\n"})));
            content.extend(steer);
        }
        // An agent's own command must lead the prompt, so the brief waits for the next.
        let command = !continuing && self.state.agent.as_ref().is_some_and(|agent| agent.session.is_command(&content));
        let owed = !command && !follows_up && (missed || continuing);
        let brief = if owed { self.brief(knows, thread.legs, number)? } else { None };
        let reminder = if command { None } else { self.reminder(&thread, &content) };
        let text = reminder
            .as_ref()
            .and_then(|event| if let Event::Reminded { text, .. } = event { Some(&**text) } else { None });
        let watched = self.rulebook().is_some_and(|book| !book.policy.allows_all());
        self.state.agent.iter_mut().for_each(|agent| agent.session.watch(watched));
        let sent = self.with_session(|session, out| session.prompt(thread.legs, text, brief.as_deref(), &content, out));
        if let Some(Err(error)) = sent {
            self.conclude(error.into());
            return Ok(true);
        }
        reminder.into_iter().for_each(|event| self.drafts.push(Actor::Segue, event));
        if let Some(turn) = &mut self.state.turn {
            (turn.sent, turn.briefed, turn.uninformed) = (true, brief.is_some(), missed && command);
            turn.carry(turn.steers.len());
        }
        Ok(false)
    }

    /// The thread as it is once the live session has become its own.
    fn thread_once_prompted(&self) -> ThreadInfo {
        let mut thread = self.thread_now();
        for event in self.state.agent.iter().flat_map(|agent| agent.session.announcements()) {
            thread.apply(self.now, None, event);
        }
        thread
    }

    fn brief(&self, knows: u32, leg: u32, turn: u32) -> Result<Option<String>> {
        let local = self.state.agent.as_ref().is_some_and(|agent| agent.settings.remote_cwd.is_none());
        let file = local.then(|| self.hub.transcript_file(&self.thread.id));
        let reader = Reader { knows, leg, turn, transcript: file.as_deref() };
        let brief = self.hub.story(&self.thread, u64::MAX)?.brief(reader, brief::BUDGET);
        if brief.is_some() && local {
            self.hub.write_transcript(&self.thread);
        }
        Ok(brief)
    }

    /// Whether a real path is that of the thread's transcript, which its agents may read.
    pub(super) fn is_transcript(&self, real: &std::path::Path) -> bool {
        let file = self.hub.transcript_file(&self.thread.id);
        real.file_name() == file.file_name()
            && crate::files::resolve("/".as_ref(), &file).is_some_and(|own| own == real)
    }

    pub(super) fn content_of(&self, turn: u32) -> Result<Vec<Value>> {
        if let Some((_, content)) = self.fresh_prompt.as_ref().filter(|(fresh, _)| *fresh == turn) {
            return Ok(content.clone());
        }
        let line = self.hub.store.prompt(&self.thread.id, turn)?.unwrap_or_default();
        match serde_json::from_slice::<Record>(&line)?.event {
            Event::Prompt { content, .. } | Event::PromptEdited { content } => Ok(content),
            _ => Err(Error::internal("the prompt is missing from the log")),
        }
    }

    /// Adds a message to the running turn, or makes a turn of it if none can take it.
    pub fn steer(&mut self, submission: Submission) -> Result<Accepted> {
        let Some(turn) = self.state.turn.as_mut().filter(|turn| !turn.last_leg) else {
            return self.enqueue(submission);
        };
        let (prompt, asked) = (&submission.prompt, &submission.settings);
        let named = [
            prompt.agent.is_some(),
            prompt.allow.is_some(),
            prompt.allow_commands.is_some(),
            prompt.sandbox.is_some(),
            prompt.budget.is_some(),
            prompt.system.is_some(),
            prompt.role.is_some(),
            prompt.fallback.is_some(),
            prompt.cwd_chosen,
        ];
        let chooses = named.contains(&true)
            || prompt.choices != Default::default()
            || prompt.add_dirs.len() + prompt.mcp_configs.len() > 0;
        let same = |running: &Settings| {
            *running == Settings { cwd: running.cwd.clone(), remote_cwd: running.remote_cwd.clone(), ..asked.clone() }
        };
        if chooses && !same(&turn.job.settings) && !turn.job.chain.first().is_some_and(same) {
            let error = Error::usage("--steer cannot change the agent or the settings of a turn that is running");
            return Err(error.hint("Leave out --steer to queue the prompt, or cancel the turn first."));
        }
        if turn.steers.len() >= MAX_STEERS {
            return Err(Error::usage(format!("this turn has been steered {MAX_STEERS} times, which is the limit")));
        }
        if let Some(agent) = self.state.agent.as_ref().filter(|_| turn.sent) {
            agent.session.fitted(&prompt.content)?;
        }
        let number = turn.job.turn;
        turn.steers.push(submission.prompt.content.clone());
        self.drafts.push(Actor::User, Event::Steered { content: submission.prompt.content });
        self.supply(&submission.prompt.env);
        Ok(Accepted { thread: self.thread.id.clone(), turn: number, after: self.hub.store.last_seq() })
    }

    /// Gets the next waiting message to the agent: mid-turn if it can take one, else by cancelling.
    pub(super) fn pass_on_steers(&mut self) {
        let steering = self.settle_steering();
        let Some(turn) = self.state.turn.as_ref().filter(|turn| turn.stop.is_none()) else { return };
        let Some(content) = turn.steers.get(turn.carried).filter(|_| steering != Steering::Sent).cloned() else {
            return;
        };
        let name = turn.job.settings.agent.clone();
        if steering == Steering::Refused
            || self.with_session(|session, out| session.steer(&content, out)) == Some(false)
        {
            let text = format!("{name} takes no message mid-turn, so it is cancelled and goes on with yours.");
            self.drafts.note(Topic::Fallback, text);
            self.interrupt(Ending::because(Outcome::Cancelled, "to take the user's next message"));
        }
    }

    /// Strikes off the message that the agent has taken, if it has.
    pub(super) fn settle_steering(&mut self) -> Steering {
        let steering = self.state.agent.as_mut().map_or(Steering::None, |agent| agent.session.steering());
        if let Some(turn) = self.state.turn.as_mut().filter(|_| steering == Steering::Taken) {
            turn.carry(turn.carried + 1);
        }
        steering
    }
}
