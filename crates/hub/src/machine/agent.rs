//! The agent's process: starting one that fits the turn, reading it, and letting it go.

use segue_acp::{Frame, MAX_FRAME_BYTES};
use segue_agents::{Agent, Catalog, Out, Place, Session, Signal};
use segue_config::Config;
use segue_keeper::{Exit, Report};
use segue_model::{Actor, Ending, Environment, Error, Event, HOME_STREAM, Millis, Outcome, Result, Topic};
use serde_json::Value;

use super::{Machine, Wire};
use crate::random_id;
use crate::state::{Leaving, LiveAgent, Outbox, Process};

/// How long an agent has to leave by itself after its stdin is closed.
pub const POLITE_GRACE: Millis = 1000;
pub const KEEPER_ID_LENGTH: usize = 8;

const MAX_LAUNCHES: u32 = 6;
const MAX_UNREAD_BYTES: usize = 4 * MAX_FRAME_BYTES;
const MAX_UNREAD_FRAMES: usize = 10_000;

/// Some agents die of a line that is longer than this.
const FRAGILE_LINE_BYTES: usize = 64 << 10;

impl Machine {
    /// Makes sure that the turn has a process that fits it: the live one, or a new one.
    pub(super) fn place_turn(&mut self) -> Result<()> {
        let Some(turn) = self.state.turn.as_ref().filter(|turn| turn.placed.is_none() || self.state.agent.is_none())
        else {
            return Ok(());
        };
        let (settings, on_ask) = (turn.job.settings.clone(), turn.job.on_ask);
        let (config, nothing) = (Config::load(&self.hub.home.config_file)?, Environment::default());
        let caller = self.envs.get(&turn.job.env).unwrap_or(&nothing);
        let mut agent = Catalog { config: &config, env: caller, cwd: &settings.cwd }.installed(&settings.agent)?;
        if agent.is_unknown()
            && let Some(Event::AgentSeen { like: Some(preset), .. }) = self.hub.store.agent_seen(&agent.name)?
        {
            agent.recognise_as(&preset);
        }
        let (env, billing) = (agent.environment(caller), agent.billing_note(caller));
        let fits = |live: &LiveAgent| {
            (&live.process.cwd, &live.settings.add_dirs) == (&settings.cwd, &settings.add_dirs)
                && agent.commands.contains(&live.process.command)
                && live.setup == agent.setup()
                && live.process.env == segue_agents::fingerprint(&env)
        };
        match self.state.agent.as_mut().filter(|live| fits(live)) {
            Some(live) => {
                (live.settings, live.on_ask, live.stderr_mark, live.largest_write) =
                    (settings, on_ask, self.wire.stderr_total, 0);
                live.grants.retain(|grant| grant.lasting);
            }
            None => {
                self.retire_agent(POLITE_GRACE);
                self.launch(&agent, env, billing)?;
            }
        }
        self.state.turn.iter_mut().for_each(|turn| turn.placed = Some(self.now));
        Ok(())
    }

    fn launch(&mut self, agent: &Agent, env: Environment, billing: Option<String>) -> Result<()> {
        let previous = self.thread_now().session;
        let Some(turn) = &mut self.state.turn else { return Ok(()) };
        let (attempt, settings) = (&mut turn.attempt, turn.job.settings.clone());
        attempt.launches += 1;
        attempt.more_commands = attempt.command + 1 < agent.commands.len();
        let command = agent.commands.get(attempt.command).filter(|_| attempt.launches <= MAX_LAUNCHES);
        let command = command.ok_or_else(|| Error::internal(format!("{} could not be started", agent.name)))?.clone();
        let cwd = crate::settings::directory(&settings.cwd)?;
        if let Some(billing) = billing.filter(|_| attempt.launches == 1) {
            self.drafts.note(Topic::Billing, billing);
        }
        let place = Place {
            cwd: cwd.clone(),
            add_dirs: [&settings.root]
                .into_iter()
                .filter(|root| **root != cwd)
                .chain(&settings.add_dirs)
                .cloned()
                .collect(),
            reopen: !attempt.without_session,
            moved_within_root: previous.as_ref().is_some_and(|previous| previous.cwd.starts_with(&settings.root)),
            previous,
        };
        let (mut frames, on_ask) = (vec![], turn.job.on_ask);
        let mut out = Out { now: self.now, drafts: &mut self.drafts, frames: &mut frames, stderr: "", env: &env };
        let session = Session::start(agent, place, &mut out);
        self.wire = Wire::default();
        self.state.agent = Some(LiveAgent {
            process: Process { keeper: random_id(KEEPER_ID_LENGTH), command, cwd, env: self.hold(env), offset: 0 },
            outbox: Outbox::default(),
            setup: agent.setup(),
            settings,
            on_ask,
            session,
            stderr_mark: 0,
            largest_write: 0,
            asks: vec![],
            grants: vec![],
            writes: vec![],
            terminals: vec![],
            terminals_made: 0,
        });
        frames.into_iter().for_each(|frame| self.send(frame));
        Ok(())
    }

    /// Lets the agent and its terminals go. A turn that has not been sent gets another.
    pub fn retire_agent(&mut self, grace: Millis) {
        self.write_files();
        self.withdraw_asks(|_| true);
        self.release_terminals();
        if let Some(LiveAgent { process, outbox, .. }) = self.state.agent.take() {
            self.state.leaving.push(Leaving { keeper: process.keeper, grace, outbox });
        }
    }

    pub(super) fn lose_agent(&mut self) {
        let ending = Ending::because(
            Outcome::Interrupted,
            "the process that kept the agent was killed, or the machine restarted",
        );
        self.abandon(ending.hint("What it had done is kept. Go on with: segue run -c PROMPT"), 0);
    }

    pub(super) fn agent_report(&mut self, report: Report) {
        match report {
            Report::Output { offset, fed, bytes } => self.read_agent(offset, fed, &bytes),
            Report::Stderr { total, tail } => {
                (self.wire.stderr_total, self.wire.stderr) = (total, String::from_utf8_lossy(&tail).into_owned());
            }
            Report::Exited(exit) => self.agent_exited(&exit),
            Report::Hello { .. } => {}
        }
    }

    fn read_agent(&mut self, offset: u64, fed: u64, bytes: &[u8]) {
        self.state.agent.iter_mut().for_each(|agent| agent.outbox.frames.retain(|(number, _)| *number > fed));
        // A keeper sends all that it retains, which starts before what was committed.
        let new = bytes.get(self.wire.received.saturating_sub(offset) as usize..).unwrap_or_default();
        self.wire.received += new.len() as u64;
        let mut framer = std::mem::take(&mut self.wire.framer);
        let fits = framer.feed(new, |frame| self.on_frame(frame)).is_ok();
        self.wire.framer = framer;
        let Some(agent) = &mut self.state.agent else { return };
        agent.process.offset = self.wire.received.saturating_sub(self.wire.framer.undecided() as u64);
        if !fits {
            let detail =
                format!("{} sent a message over the limit of {} MiB", agent.settings.agent, MAX_FRAME_BYTES >> 20);
            self.abandon(Ending::because(Outcome::Failed, detail), 0);
        }
    }

    fn on_frame(&mut self, frame: Frame) {
        self.write_files();
        let signal = self.with_session(|session, out| session.receive(frame, out)).flatten();
        self.on_signal(signal);
        let Some(agent) = self.state.agent.as_ref().filter(|agent| agent.outbox.frames.len() > 1) else { return };
        let unread = &agent.outbox.frames;
        if unread.len() > MAX_UNREAD_FRAMES || agent.outbox.bytes() > MAX_UNREAD_BYTES {
            let limit = format!("{MAX_UNREAD_FRAMES} messages or {} MiB", MAX_UNREAD_BYTES >> 20);
            let detail =
                format!("{} goes on asking but has stopped reading; the limit is {limit}", agent.settings.agent);
            self.abandon(Ending::because(Outcome::Failed, detail), 0);
        }
    }

    pub(super) fn on_signal(&mut self, signal: Option<Signal>) {
        match signal {
            None => {}
            Some(Signal::Introduced { like, capabilities, restart }) => match self.remember_agent(like, capabilities) {
                Err(error) => self.abandon(error.into(), 0),
                Ok(()) if restart => self.retire_agent(0),
                Ok(()) => {}
            },
            Some(Signal::Ended { ending, usable: true }) => self.conclude(*ending),
            Some(Signal::Ended { ending, usable: false }) => self.abandon(*ending, 0),
            Some(Signal::Busy) => self.state.turn.iter_mut().for_each(|turn| turn.sent = false),
            Some(Signal::Permission(request, wish)) => self.on_permission(request, *wish),
            Some(Signal::Callback(request, callback)) => self.on_callback(request, callback),
            Some(Signal::Withdrawn(request)) => {
                self.withdraw_asks(|pending| pending.request == request);
                self.withdraw_waiter(&request);
            }
            Some(Signal::Unasked(wish)) => self.on_unasked(&wish),
        }
    }

    fn remember_agent(&self, like: Option<String>, capabilities: Value) -> Result<()> {
        let Some(agent) = self.state.agent.as_ref().map(|agent| agent.settings.agent.clone()) else { return Ok(()) };
        let known = self.hub.store.agent_seen(&agent)?;
        let seen = Event::AgentSeen { agent, like, capabilities };
        if known.as_ref() == Some(&seen) { Ok(()) } else { self.hub.record(HOME_STREAM, Actor::Agent, seen, None) }
    }

    fn agent_exited(&mut self, exit: &Exit) {
        std::mem::take(&mut self.wire.framer).finish(|frame| self.on_frame(frame));
        let signal = self.with_session(|session, out| session.stop_waiting(out)).flatten();
        self.on_signal(signal);
        let (Some(agent), Some(turn)) = (&self.state.agent, &mut self.state.turn) else { return self.retire_agent(0) };
        if agent.session.is_initializing() && turn.attempt.more_commands {
            turn.attempt.command += 1;
            return self.retire_agent(0);
        }
        if agent.session.is_reopening() {
            turn.attempt.without_session = true;
            return self.retire_agent(0);
        }
        let name = &agent.settings.agent;
        let mut detail = match exit {
            Exit::Code(code) => format!("{name} exited with status {code}"),
            Exit::Signal(_) => format!("{name} was ended by {}", exit.signal_name().unwrap_or_default()),
            Exit::NotStarted(why) => {
                format!("{name} could not be started ({}): {why}", agent.process.command.join(" "))
            }
        };
        if let Some(step) = agent.session.starting_step().filter(|_| !matches!(exit, Exit::NotStarted(_))) {
            detail += &format!(" before it answered `{step}`");
        }
        if agent.largest_write > FRAGILE_LINE_BYTES {
            detail += &format!(", after it was sent a message of {} KB", agent.largest_write / 1000);
        }
        let ending = agent.session.crashed(detail, self.wire.stderr_since(agent.stderr_mark));
        self.abandon(ending, 0);
    }
}
