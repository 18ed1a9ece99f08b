//! A turn from its start to its one ending, with the timers that watch over it.

use segue_agents::mask;
use segue_config::Span;
use segue_model::{Actor, Allow, Ending, Event, Millis, Outcome, Topic};

use super::Machine;
use super::agent::POLITE_GRACE;
use crate::state::{Closing, Job, Stop, Turn};

/// How long an agent has to answer a cancel before it is ended.
const CANCEL_GRACE: Millis = 6000;
/// How many times the idle timeout an agent may be silent while it has work in the background.
const BACKGROUND_PATIENCE: u64 = 12;
const REPEAT_GRACE: Millis = 10_000;
/// A turn may end this soon before its own client has begun to follow it.
const FOLLOWER_GRACE: Millis = 1000;
const STDERR_SHOWN: usize = 2000;

#[derive(Clone, Copy)]
enum Timer {
    Session,
    Ask,
    Startup,
    Timeout,
    Force,
    Silence,
    Idle,
    Script,
}

impl Machine {
    /// Does all that is due, and all that the inputs so far have made possible.
    pub fn advance(&mut self) {
        self.store_lessons();
        while let Some((_, timer)) = self.next_timer().filter(|(due, _)| *due <= self.now) {
            self.ring(timer);
        }
        while self.step() {}
        self.go_on_warming();
    }

    pub fn deadline(&self) -> Option<Millis> {
        self.next_timer()
            .map(|(due, _)| due)
            .or(self.state.turn.as_ref().and_then(|turn| turn.parked))
            .or(self.repeat_awaited_until())
    }

    /// A turn that lost its environment as it began still has its client, which is about to repeat the prompt.
    fn repeat_awaited_until(&self) -> Option<Millis> {
        let stranded = self.state.turn.as_ref().filter(|turn| !self.envs.contains_key(&turn.job.env))?;
        Some(stranded.started + REPEAT_GRACE).filter(|until| *until > self.now)
    }

    /// Whether the agent could be stopped now without disturbing anything.
    pub fn is_idle(&self) -> bool {
        let quiet =
            self.state.agent.as_ref().is_some_and(|agent| agent.asks.is_empty() && !agent.session.has_own_work());
        quiet && self.state.running().is_none() && self.state.terminals().all(|terminal| terminal.exit.is_some())
    }

    /// With `even_busy`, only a turn keeps it, and no work of its own.
    pub fn dismiss_if_idle(&mut self, even_busy: bool) {
        if self.is_idle() || even_busy && !self.state.has_work() {
            self.retire_agent(POLITE_GRACE);
        }
    }

    /// Takes the next step towards sending a prompt, and tells whether there may be another.
    fn step(&mut self) -> bool {
        match &mut self.state.turn {
            Some(turn) if turn.script.is_some() => self.settle_script(),
            Some(turn) if turn.ending.is_some() => {
                let Some(ending) = turn.ending.take_if(|_| self.state.leaving.is_empty()) else { return false };
                self.end_leg(*ending);
                true
            }
            Some(turn) if turn.sent => {
                self.watch_budget();
                self.pass_on_steers();
                self.leave_if_stuck()
            }
            Some(turn) if turn.parked.is_some() => turn.parked.take_if(|until| *until <= self.now).is_some(),
            _ if self.halted || self.state.closing.is_some() => false,
            Some(turn) => {
                let env = turn.job.env;
                self.has_env(env)
                    && self.try_sending().unwrap_or_else(|error| {
                        self.abandon(error.into(), 0);
                        true
                    })
            }
            None => {
                self.state.queue.front().map(|job| job.env).is_some_and(|env| self.has_env(env)) && self.start_turn()
            }
        }
    }

    fn has_env(&mut self, key: u64) -> bool {
        let missing = !self.envs.contains_key(&key);
        if missing && self.repeat_awaited_until().is_some() {
            return false;
        }
        if missing && !self.state.stranded {
            let id = &self.thread.id;
            let text =
                format!("A prompt is waiting, but its environment is gone. `segue wait {id}` starts it with yours.");
            self.drafts.push_in(None, Actor::Segue, Event::Note { topic: Topic::Queued, text });
        }
        self.state.stranded = missing;
        !missing
    }

    fn start_turn(&mut self) -> bool {
        let Some(job) = self.state.queue.pop_front() else { return false };
        self.begin(job);
        self.metered = None;
        self.refuse_if_spent();
        true
    }

    /// Asks the agent to stop. The turn ends as `ending`, whatever the agent then says.
    pub(super) fn stop(&mut self, ending: Ending) {
        let Some(turn) = self.state.turn.as_mut().filter(|turn| !turn.last_leg) else { return };
        if turn.script.is_some() {
            return self.abandon_script(ending);
        }
        turn.last_leg = true;
        // It was about to go on elsewhere, so the failure of this leg is not how it ends.
        if let Some(pending) = turn.ending.as_mut().filter(|_| !turn.job.chain.is_empty() || turn.proven) {
            **pending = Ending { unheard: pending.unheard, ..ending.clone() };
        }
        match &mut turn.stop {
            _ if turn.ending.is_some() => {}
            Some(stop) => *stop.ending = ending,
            None if turn.sent => self.interrupt(ending),
            None if self.state.agent.as_ref().is_some_and(|agent| agent.session.starting_step().is_some()) => {
                self.abandon(ending, 0)
            }
            None => self.finish(Ending { unheard: true, ..ending }),
        }
    }

    /// Cancels the prompt that is out. Its leg ends as `ending`.
    pub(super) fn interrupt(&mut self, ending: Ending) {
        let Some(turn) = &mut self.state.turn else { return };
        turn.stop = Some(Stop { ending: ending.into(), force_at: self.now + CANCEL_GRACE });
        self.with_session(|session, out| session.cancel(out));
        self.withdraw_asks(|_| true);
        self.withdraw_referrals();
        self.kill_terminals_of_turn();
    }

    /// Ends the agent, and the turn as soon as nothing of the agent is left to act.
    pub(super) fn abandon(&mut self, ending: Ending, grace: Millis) {
        // A check needs the agent no longer, so only what ends the whole thread ends it too.
        if self.state.script().is_some() {
            self.retire_agent(grace);
            if self.halted {
                self.abandon_script(ending);
            }
            return;
        }
        let ending = self.complete(ending);
        self.retire_agent(grace);
        if let Some(turn) = &mut self.state.turn {
            turn.ending.get_or_insert(ending.into());
        }
    }

    /// Ends the turn, and leaves the agent alive.
    pub(super) fn conclude(&mut self, ending: Ending) {
        let ending = self.complete(ending);
        if let Some(agent) = self.state.agent.as_ref().filter(|agent| agent.session.works_in_background()) {
            let text = format!(
                "{} goes on working in the background. `segue watch --forever` follows it, and `segue cancel` ends it.",
                agent.settings.agent
            );
            self.drafts.note(Topic::Background, text);
        }
        self.withdraw_asks(|_| true);
        self.end_leg(ending);
    }

    fn complete(&mut self, ending: Ending) -> Ending {
        self.settle_steering();
        let ending = self.weigh(ending);
        let ending = self.account(ending);
        if self.state.turn.as_ref().is_some_and(|turn| turn.ending.is_none()) {
            self.remember_limit(&ending);
        }
        ending
    }

    /// Weighs the agent's ending against what Segue did to the turn, and adds the evidence.
    fn weigh(&self, ending: Ending) -> Ending {
        let Some(turn) = &self.state.turn else { return ending };
        let overruled = match (&turn.stop, &turn.rejected) {
            // A cancel that only makes way for a message hides no failure.
            (Some(_), _)
                if !turn.last_leg
                    && matches!(ending.outcome, Outcome::Interrupted | Outcome::Limit | Outcome::SignIn) =>
            {
                None
            }
            (Some(stop), _) => Some((*stop.ending).clone()),
            (_, Some(subject))
                if !matches!(
                    ending.outcome,
                    Outcome::SignIn | Outcome::Limit | Outcome::Crashed | Outcome::Interrupted
                ) =>
            {
                let ending = Ending::because(Outcome::NeedsApproval, format!("there was nobody to approve: {subject}"));
                let more = if turn.job.settings.allow < Allow::All {
                    "Allow more with --allow or --allow-command, or use"
                } else {
                    "Use"
                };
                Some(ending.hint(format!(
                    "{more} --detach and answer in `segue inbox`. With --deny-rest, rejecting is no failure."
                )))
            }
            _ => None,
        };
        let mut ending = match overruled {
            Some(own) => Ending { usage: ending.usage, stop_reason: ending.stop_reason, meta: ending.meta, ..own },
            None => ending,
        };
        let answered = self.state.agent.as_ref().is_some_and(|agent| agent.session.has_answered());
        // An agent that fails at once may not have kept the prompt, and a brief is better told twice than never.
        let doubtful =
            !answered && ending.outcome != Outcome::Done && (turn.briefed || ending.outcome != Outcome::Cancelled);
        ending.unheard = !turn.sent || turn.uninformed || doubtful;
        let Some(agent) = &self.state.agent else { return ending };
        let Some(env) = self.envs.get(&agent.process.env) else { return ending };
        ending.detail = ending.detail.map(|detail| mask(&detail, env));
        if !matches!(ending.outcome, Outcome::Done | Outcome::Cancelled | Outcome::NeedsApproval) {
            let stderr = mask(self.wire.stderr_since(agent.stderr_mark).trim(), env);
            ending.stderr =
                Some(segue_model::tail(&stderr, STDERR_SHOWN).to_owned()).filter(|stderr| !stderr.is_empty());
        }
        ending
    }

    pub(super) fn finish(&mut self, mut ending: Ending) {
        let Some(turn) = self.state.turn.take() else { return };
        ending.unheard |= turn.steers.len() > turn.carried;
        ending.duration_ms = self.now.saturating_sub(turn.started);
        self.state.agent.iter_mut().for_each(|agent| agent.session.heard = self.now);
        (self.wish, self.has_wished) = (None, false);
        match turn.watch.filter(|watch| watch.before.is_some()) {
            Some(watch) => self.state.closing = Some(Closing { job: turn.job, ending: ending.into(), watch }),
            None => self.record_end(turn.job, ending),
        }
    }

    pub(super) fn record_end(&mut self, job: Job, mut ending: Ending) {
        let is_abandoned = || ending.duration_ms > FOLLOWER_GRACE && !self.hub.store.is_followed(&self.thread.id);
        ending.unseen = ending.outcome != Outcome::Cancelled && !job.is_task && (job.detached || is_abandoned());
        self.drafts.push(Actor::Segue, Event::TurnEnded(ending.into()));
        (self.drafts.turn, self.ended) = (None, Some(job.turn));
        let env = job.trace.as_ref().and_then(|_| self.envs.get(&job.env).cloned());
        self.traced.extend(job.trace.zip(env).map(|(trace, env)| (job.turn, trace, env)));
    }

    fn next_timer(&self) -> Option<(Millis, Timer)> {
        if let Some(turn) = self.state.turn.as_ref().filter(|turn| turn.script.is_some()) {
            return turn.job.timeout.map(|timeout| (turn.started + timeout, Timer::Script));
        }
        let agent = self.state.agent.as_ref()?;
        let (limits, heard, unasked) = (&self.state.limits, agent.session.heard, agent.asks.is_empty());
        let mut timers = vec![
            (agent.session.deadline(), Timer::Session),
            (agent.asks.iter().filter_map(|ask| ask.due()).min(), Timer::Ask),
        ];
        match &self.state.turn {
            None if self.state.closing.is_some() => {}
            Some(Turn { ending: Some(_), .. }) => {}
            None => {
                let patience = if self.is_idle() { 1 } else { BACKGROUND_PATIENCE };
                timers.push((unasked.then_some(heard + limits.idle_timeout.0 * patience), Timer::Idle));
            }
            Some(Turn { stop: Some(stop), .. }) => timers.push((Some(stop.force_at), Timer::Force)),
            Some(turn) => {
                let starting = turn.placed.filter(|_| agent.session.starting_step().is_some());
                let silent = heard.max(turn.started) + self.next_silence(turn);
                timers.extend([
                    (turn.job.timeout.map(|timeout| turn.started + timeout), Timer::Timeout),
                    (starting.map(|placed| placed + limits.startup_timeout.0), Timer::Startup),
                    ((unasked && limits.silence_notice.0 > 0).then_some(silent), Timer::Silence),
                ]);
            }
        }
        timers.into_iter().filter_map(|(due, timer)| Some((due?, timer))).min_by_key(|(due, _)| *due)
    }

    /// Each notice waits for a silence twice as long as the last one told of.
    fn next_silence(&self, turn: &Turn) -> Millis {
        (turn.silence_told * 2).max(self.state.limits.silence_notice.0)
    }

    fn ring(&mut self, timer: Timer) {
        if let Some(script) = self.state.script() {
            let ending =
                Ending::because(Outcome::TimedOut, format!("`{}` had not ended when the time was up", script.line));
            return self.abandon_script(ending.hint("Give it longer with --timeout."));
        }
        let Some(agent) = &self.state.agent else { return };
        let name = agent.settings.agent.clone();
        let step = agent.session.starting_step().map(|step| format!("{name} has not answered `{step}`"));
        match (timer, &self.state.turn) {
            (Timer::Script, _) => {}
            (Timer::Ask, _) => self.reconsider(),
            (Timer::Session, _) => {
                let signal = self.with_session(|session, out| session.tick(out)).flatten();
                self.on_signal(signal);
            }
            (Timer::Idle, _) | (_, None) => {
                if !self.is_idle() {
                    let silence = Span(self.state.limits.idle_timeout.0 * BACKGROUND_PATIENCE);
                    self.drafts.note(
                        Topic::Silence,
                        format!("{name} was ended with its work in the background, silent for {silence}."),
                    );
                }
                self.retire_agent(POLITE_GRACE);
            }
            (Timer::Startup, _) => {
                let detail = format!("{} after {}", step.unwrap_or_default(), self.state.limits.startup_timeout);
                let hint =
                    "Check that it starts by itself and is signed in. limits.startup_timeout sets how long to wait.";
                self.abandon(Ending::because(Outcome::TimedOut, detail).hint(hint), 0);
            }
            (Timer::Timeout, Some(turn)) => {
                let limit = Span(turn.job.timeout.unwrap_or_default());
                let detail = format!("{} after {limit}", step.unwrap_or("the turn has not ended".into()));
                let plain = Ending::because(Outcome::TimedOut, detail)
                    .hint("Give it longer with --timeout, or go on with: segue run -c PROMPT");
                self.stop(agent.session.known_obstacle().filter(|_| turn.sent).unwrap_or(plain));
            }
            (Timer::Force, _) => {
                self.drafts.note(
                    Topic::Other,
                    format!("{name} ignored the cancel for {}, and was ended.", Span(CANCEL_GRACE)),
                );
                self.abandon(Ending::new(Outcome::Cancelled), 0);
            }
            (Timer::Silence, Some(turn)) => {
                let (least, silent) =
                    (self.next_silence(turn), self.now.saturating_sub(agent.session.heard.max(turn.started)));
                let told = least.max(silent - silent % 1000);
                let state = step.unwrap_or(format!("{name} has been silent"));
                self.drafts.note(Topic::Silence, format!("{state} for {}. It may be slow, or stuck.", Span(told)));
                self.state.turn.iter_mut().for_each(|turn| turn.silence_told = told);
            }
        }
    }
}
