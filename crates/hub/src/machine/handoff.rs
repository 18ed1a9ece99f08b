//! Which agent a turn runs on, and how it goes on after one has stopped: on a fallback, after a reset, or with a
//! message that steers it.

use segue_model::{Actor, Ending, Event, Millis, Outcome, Settings, Topic, rfc3339};

use super::Machine;
use crate::state::{Job, Turn};

/// How long a limit is taken to hold when the agent does not say. It doubles each time that it is hit again.
const FIRST_BACKOFF: Millis = 60_000;
const LONGEST_BACKOFF: Millis = 30 * 60_000;

/// What comes after a leg.
enum Sequel {
    /// The same session takes the messages that it has not had.
    FollowUp,
    /// One of the job's chain, now or at a later time.
    Chain(usize, Option<Millis>),
}

impl Machine {
    /// When an agent's remembered limit lifts, if that is still to come.
    fn limited_until(&self, settings: &Settings) -> Option<Millis> {
        let (key, drafts) = (settings.runner(), self.drafts.events());
        let fresh = drafts.filter_map(|(_, event)| match event {
            Event::Limited { agent, until, .. } if *agent == key => Some(*until),
            _ => None,
        });
        // Without the memory, the agent is merely tried again.
        fresh.last().or_else(|| Some(self.hub.store.limit(&key).ok()??.0)).filter(|until| *until > self.now)
    }

    /// Notes a limit for all threads, or that it has lifted.
    pub(super) fn remember_limit(&mut self, ending: &Ending) {
        let Some(agent) = self.state.turn.as_ref().map(|turn| turn.job.settings.runner()) else { return };
        if ending.over_budget || !matches!(ending.outcome, Outcome::Limit | Outcome::Done) {
            return;
        }
        let strikes = self.hub.store.limit(&agent).ok().flatten().map_or(0, |(_, strikes)| strikes);
        let (until, strikes) = match ending.outcome {
            Outcome::Done if strikes == 0 => return,
            Outcome::Done => (self.now, 0),
            _ => {
                let backoff = LONGEST_BACKOFF.min(FIRST_BACKOFF << strikes.min(8));
                (ending.resets.unwrap_or(self.now + backoff), strikes + 1)
            }
        };
        self.drafts.push(Actor::Segue, Event::Limited { agent, until, strikes, stated: ending.resets.is_some() });
    }

    /// The first of the chain that is not limited. If all are, the one to wait for, or else to try in spite of that.
    fn pick(&self, job: &Job, started: Millis, spent: &[usize], limited: &[usize]) -> Option<(usize, Option<Millis>)> {
        let until = |at: &usize| self.limited_until(&job.chain[*at]);
        let untried = || (0..job.chain.len()).filter(|at| !spent.contains(at));
        if let Some(free) = untried().find(|at| until(at).is_none()) {
            return Some((free, None));
        }
        let soonest = untried().chain(limited.iter().copied()).map(|at| (until(&at).unwrap_or(self.now), at)).min();
        let in_time = |(until, _): &(Millis, usize)| job.timeout.is_none_or(|timeout| *until < started + timeout);
        let awaited = soonest.filter(|_| job.wait_for_reset).filter(in_time);
        awaited.map(|(until, at)| (at, Some(until))).or_else(|| Some((untried().next()?, None)))
    }

    /// Begins a turn on the first of its agents that can take it.
    pub(super) fn begin(&mut self, mut job: Job) {
        let alone = job.chain.len() <= 1 && !job.wait_for_reset;
        let (at, parked) = (!alone).then(|| self.pick(&job, self.now, &[], &[])).flatten().unwrap_or_default();
        let passed = (at > 0).then(|| job.settings.clone());
        job.settings = job.chain.get(at).cloned().unwrap_or(job.settings);
        let before = self.thread_now().working;
        self.drafts.turn = Some(job.turn);
        self.drafts.push(Actor::Segue, Event::TurnStarted { settings: job.settings.clone() });
        if let Some(passed) = passed {
            let left = self.limited_until(&passed).unwrap_or_default().saturating_sub(self.now);
            let left = segue_model::format_duration(left.next_multiple_of(1000));
            self.switch(passed.runner(), &job.settings, format!("it is taken to be at its limit for another {left}"));
        } else if let Some(before) = before.filter(|before| *before != job.settings.agent) {
            self.switch(before, &job.settings, "that is the agent chosen for this thread".into());
        }
        self.state.turn = Some(Turn::new(job, self.now, at));
        self.begin_watching();
        self.park(parked);
    }

    fn switch(&mut self, from: String, to: &Settings, reason: String) {
        self.drafts.push(Actor::Segue, Event::Switched { from, to: to.runner(), reason });
    }

    fn park(&mut self, until: Option<Millis>) {
        let Some((turn, until)) = self.state.turn.as_mut().zip(until) else { return };
        turn.parked = Some(until);
        let text =
            format!("Waiting until {} for the limit of {} to lift.", rfc3339::format(until), turn.job.settings.agent);
        self.drafts.note(Topic::Fallback, text);
        self.retire_agent(0);
    }

    /// Whether the turn has somewhere to go if its agent stops, which is then not worth waiting for.
    pub(super) fn has_fallback(&self) -> bool {
        let open = |turn: &Turn| {
            let untried = |at: &usize| *at != turn.at && !turn.spent.contains(at);
            (0..turn.job.chain.len()).filter(untried).any(|at| self.limited_until(&turn.job.chain[at]).is_none())
        };
        self.state.turn.as_ref().is_some_and(|turn| !turn.last_leg && open(turn))
    }

    /// Gives up on an agent that shows that it is retrying a limit or a sign-in, if another can take over.
    pub(super) fn leave_if_stuck(&mut self) -> bool {
        let Some(obstacle) = self.state.agent.as_ref().and_then(|agent| agent.session.known_obstacle()) else {
            return false;
        };
        let leaves = self.has_fallback();
        if leaves {
            self.abandon(obstacle, 0);
        }
        leaves
    }

    fn sequel(&self, ending: &Ending) -> Option<Sequel> {
        let turn = self.state.turn.as_ref().filter(|turn| !turn.last_leg && !self.halted)?;
        match ending.outcome {
            Outcome::Limit | Outcome::SignIn | Outcome::Crashed if turn.job.chain.is_empty() => None,
            Outcome::Limit | Outcome::SignIn | Outcome::Crashed => {
                let with_this = |list: &[usize]| [list, &[turn.at]].concat();
                let limited =
                    if ending.outcome == Outcome::Limit { with_this(&turn.limited) } else { turn.limited.clone() };
                let (at, when) = self.pick(&turn.job, turn.started, &with_this(&turn.spent), &limited)?;
                Some(Sequel::Chain(at, when))
            }
            Outcome::Failed | Outcome::Interrupted | Outcome::TimedOut => None,
            _ => (turn.sent && turn.steers.len() > turn.carried).then_some(Sequel::FollowUp),
        }
    }

    /// Ends a leg, and the turn unless it can go on.
    pub(super) fn end_leg(&mut self, mut ending: Ending) {
        let sequel = self.sequel(&ending);
        if matches!(sequel, Some(Sequel::Chain(..))) && self.state.agent.is_some() {
            // Nothing of the old agent may be left to act when the next begins.
            self.retire_agent(0);
            return self.state.turn.iter_mut().for_each(|turn| turn.ending = Some(ending.clone().into()));
        }
        let Some(sequel) = sequel else { return self.prove(ending).into_iter().for_each(|ending| self.finish(ending)) };
        let Some(turn) = &mut self.state.turn else { return };
        let (from, outcome) = (turn.job.settings.runner(), ending.outcome);
        (ending.hint, ending.duration_ms) = (None, self.now.saturating_sub(turn.started));
        let mut parked = None;
        // An agent may forget a request that was cancelled before it answered.
        let answered = self.state.agent.as_ref().is_some_and(|agent| agent.session.has_answered());
        turn.next_leg(matches!(sequel, Sequel::FollowUp) && answered);
        if let Sequel::Chain(at, when) = sequel {
            turn.spent.push(turn.at);
            turn.limited.retain(|limited| *limited != turn.at);
            turn.limited.extend((outcome == Outcome::Limit).then_some(turn.at));
            turn.spent.sort_unstable();
            turn.spent.dedup();
            (turn.at, turn.job.settings, parked) = (at, turn.job.chain[at].clone(), when);
        }
        let settings = turn.job.settings.clone();
        self.drafts.push(Actor::Segue, Event::Continued { ending: ending.into(), settings: settings.clone() });
        if from != settings.runner() {
            let reason = match outcome {
                Outcome::Limit => "it hit its limit",
                Outcome::SignIn => "it is not signed in",
                _ => "it crashed",
            };
            self.switch(from, &settings, reason.into());
        }
        self.park(parked);
    }
}
