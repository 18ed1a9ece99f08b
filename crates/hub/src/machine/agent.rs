//! The agent's process: starting one that fits the turn, reading it, and letting it go.

use segue_acp::{Frame, MAX_FRAME_BYTES};
use segue_agents::{Agent, Attempt, Out, Place, Purpose, Session, Signal, Wanted};
use segue_keeper::{Exit, Report};
use segue_model::{Ending, Environment, Millis, Outcome, Result, Settings, Topic};

use super::traffic::Way;
use super::{Machine, Wire};
use crate::links::{new_keeper_id, session_exit};
use crate::settings::{directory, mcp_servers};
use crate::state::{Deed, Leaving, LiveAgent, Outbox, Pending, Process, Turn};

/// How long an agent has to leave by itself after its stdin is closed.
pub const POLITE_GRACE: Millis = 1000;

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
        let ((config, _), nothing) = (self.hub.config_in(&settings.root)?, Environment::default());
        let caller = self.envs.get(&turn.job.env).unwrap_or(&nothing);
        let agent =
            self.hub.with_catalog(&config, caller, &settings.cwd, |catalog| catalog.installed(&settings.agent))?;
        let (mut env, left_out) = agent.environment(caller, &mcp_servers(&config, &settings)?, &settings.cwd)?;
        if self.has_fallback() {
            agent.shorten_retries(&mut env);
        }
        let notes = (agent.billing_note(caller).map(|note| (Topic::Billing, note)).into_iter())
            .chain(left_out.into_iter().map(|note| (Topic::Fallback, note)));
        // A model that was named on the command line is the session's to compare.
        let fits = |live: &LiveAgent| {
            live.settings.agent == settings.agent
                && live.process.cwd == settings.cwd
                && agent.commands.iter().any(|command| live.process.command.starts_with(command))
                && live.setup == agent.setup(&settings)
                && live.process.env == segue_agents::fingerprint(&env)
        };
        match self.state.agent.as_mut().filter(|live| fits(live)) {
            Some(live) => {
                (live.settings, live.on_ask, live.stderr_mark, live.largest_write) =
                    (Settings { system: None, ..settings }, on_ask, self.wire.stderr_total, 0);
                live.grants.retain(|grant| grant.lasting);
            }
            None => {
                self.retire_agent(POLITE_GRACE);
                self.launch(&agent, env, notes.collect())?;
            }
        }
        self.state.turn.iter_mut().for_each(|turn| turn.placed = Some(self.now));
        Ok(())
    }

    fn launch(&mut self, agent: &Agent, env: Environment, notes: Vec<(Topic, String)>) -> Result<()> {
        let previous = self.thread_now().session_on(&agent.name).cloned();
        let Some(Turn { attempt, job, .. }) = &mut self.state.turn else { return Ok(()) };
        let (settings, on_ask) = (&job.settings, job.on_ask);
        attempt.launches += 1;
        let (command, cwd) = (agent.command(&settings.choices, attempt)?, directory(&settings.cwd)?);
        notes.into_iter().filter(|_| attempt.launches == 1).for_each(|(topic, note)| self.drafts.note(topic, note));
        let remote = settings.remote_cwd.is_some();
        let place = Place {
            purpose: Purpose::Work,
            cwd: settings.remote_cwd.clone().unwrap_or(cwd.clone()),
            add_dirs: [&settings.root]
                .into_iter()
                .filter(|root| **root != cwd)
                .chain(&settings.add_dirs)
                .filter(|_| !remote)
                .cloned()
                .collect(),
            remote,
            moved_within_root: previous.as_ref().is_some_and(|previous| previous.cwd.starts_with(&settings.root)),
            previous,
            system: settings.system.clone(),
        };
        let (mut frames, wanted) =
            (vec![], Wanted { allow: settings.allow, choices: &settings.choices, meta: &job.meta });
        let mut out = Out {
            now: self.now,
            drafts: &mut self.drafts,
            frames: &mut frames,
            lessons: &mut self.lessons,
            stderr: "",
            env: &env,
        };
        let session = Session::start(agent, attempt.clone(), place, wanted, &mut out)?;
        let (setup, settings) = (agent.setup(settings), Settings { system: None, ..settings.clone() });
        self.wire = Wire { traffic: std::mem::take(&mut self.wire.traffic), ..Wire::default() };
        self.state.agent = Some(LiveAgent {
            process: Process { keeper: new_keeper_id(), command, cwd, env: self.hold(env), offset: 0 },
            outbox: Outbox::default(),
            setup,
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
        self.store_lessons();
        self.keep_traffic();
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
            Report::Output { offset, fed, bytes } => {
                self.wire.traffic.add(Way::Received, bytes.clone());
                self.read_agent(offset, fed, &bytes);
            }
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
        let fed = framer.feed(new, |frame| self.on_frame(frame));
        self.wire.framer = framer;
        let Some(agent) = &mut self.state.agent else { return };
        agent.process.offset = self.wire.received.saturating_sub(self.wire.framer.undecided() as u64);
        if let Err(error) = fed {
            let detail = format!("{}: {error}", agent.settings.agent);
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
            Some(Signal::Restart(attempt)) => {
                if let Some(turn) = &mut self.state.turn {
                    turn.attempt = Attempt { launches: turn.attempt.launches, ..attempt };
                }
                self.retire_agent(0);
            }
            Some(Signal::Ended { ending, usable: true }) => self.conclude(*ending),
            Some(Signal::Ended { ending, usable: false }) => self.abandon(*ending, 0),
            Some(Signal::Busy) => self.state.turn.iter_mut().for_each(|turn| turn.sent = false),
            Some(Signal::Permission(request, wish)) => self.on_permission(request, *wish),
            Some(Signal::Elicitation(request, ask)) => {
                self.admit(Pending { request, ask: *ask, deed: Deed::Elicit(None) }, false, false)
            }
            Some(Signal::Callback(request, callback)) => self.on_callback(request, *callback),
            Some(Signal::Withdrawn(request)) => {
                self.withdraw_asks(|pending| pending.request == request);
                self.withdraw_waiter(&request);
            }
            Some(Signal::Unasked(wish)) => self.on_unasked(&wish),
        }
    }

    /// What is learned only saves a step at the next start, so a failure to store it is no failure of the turn.
    pub(super) fn store_lessons(&mut self) {
        let lessons = std::mem::take(&mut self.lessons);
        let Some(LiveAgent { settings, process, .. }) = self.state.agent.as_ref().filter(|_| !lessons.is_empty())
        else {
            return;
        };
        let (Ok((config, _)), Some(env)) = (self.hub.config_in(&settings.root), self.envs.get(&process.env)) else {
            return;
        };
        let agent = self.hub.with_catalog(&config, env, &settings.cwd, |catalog| catalog.get(&settings.agent));
        let _ = agent.and_then(|agent| self.hub.learn(&agent, lessons));
    }

    fn keep_traffic(&self) {
        let file = super::traffic_file(&self.hub.home, &self.thread.id);
        if let Some(dir) = file.parent().filter(|_| self.state.agent.is_some()) {
            // It is only a diagnostic, which a full disk may well refuse.
            let _ = std::fs::create_dir_all(dir).and_then(|()| std::fs::write(&file, self.traffic()));
        }
    }

    fn agent_exited(&mut self, exit: &Exit) {
        std::mem::take(&mut self.wire.framer).finish(|frame| self.on_frame(frame));
        let signal = self.with_session(|session, out| session.stop_waiting(out)).flatten();
        self.on_signal(signal);
        let Some(agent) = self.state.agent.as_ref().filter(|_| self.state.turn.is_some()) else {
            return self.retire_agent(0);
        };
        let largest = agent.largest_write;
        let mut signal = self.with_session(|session, out| session.exited(&session_exit(exit), out));
        if let Some(Signal::Ended { ending, .. }) = signal.as_mut().filter(|_| largest > FRAGILE_LINE_BYTES) {
            ending
                .detail
                .get_or_insert_default()
                .push_str(&format!(", after it was sent a message of {} KB", largest / 1000));
        }
        self.on_signal(signal);
    }
}
