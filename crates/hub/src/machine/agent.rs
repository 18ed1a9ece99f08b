//! The agent's process: reading it, and letting it go.

use segue_acp::{Frame, MAX_FRAME_BYTES};
use segue_agents::{Attempt, Signal};
use segue_keeper::{Exit, Report};
use segue_model::{Actor, Ending, Event, Millis, Outcome};

use super::traffic::Way;
use super::{Machine, is_spare};
use crate::links::session_exit;
use crate::state::{Deed, Leaving, LiveAgent, Pending};

/// How long an agent has to leave by itself after its stdin is closed.
pub const POLITE_GRACE: Millis = 1000;

const MAX_UNREAD_BYTES: usize = 4 * MAX_FRAME_BYTES;
const MAX_UNREAD_FRAMES: usize = 10_000;

/// Some agents die of a line that is longer than this.
const FRAGILE_LINE_BYTES: usize = 64 << 10;

impl Machine {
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

    /// Lets go of a process that was lost with a daemon, and so says nothing of whether the agent can start.
    pub fn start_over(&mut self) {
        if let Some(turn) = self.state.turn.as_mut().filter(|turn| turn.attempt.launches > 0) {
            turn.attempt.launches -= 1;
            turn.started_over = true;
        }
        self.retire_agent(0);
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
            None | Some(Signal::Listed(_)) => {}
            Some(Signal::Titled(title)) => {
                if !self.thread.retitled && self.thread.title != title {
                    self.drafts.push(Actor::Agent, Event::Titled { title });
                }
            }
            Some(Signal::Restart(attempt)) => {
                if let Some(turn) = &mut self.state.turn {
                    turn.attempt = Attempt { launches: turn.attempt.launches, ..attempt };
                    // Another thread's process might fail in the same way.
                    self.has_wished = true;
                }
                self.retire_agent(0);
            }
            Some(Signal::Ended { ending, usable: true }) => self.conclude(*ending),
            Some(Signal::Ended { ending, usable: false }) => self.abandon(*ending, 0),
            Some(Signal::Busy) => {
                self.state.turn.iter_mut().for_each(|turn| (turn.sent, turn.turned_away) = (false, true))
            }
            Some(Signal::Permission(request, ask)) => self.admit(Pending::new(request, *ask, Deed::Permit), false),
            Some(Signal::Elicitation(request, ask)) => {
                self.admit(Pending::new(request, *ask, Deed::Elicit(None)), false)
            }
            Some(Signal::Callback(request, callback)) => self.on_callback(request, *callback),
            Some(Signal::Withdrawn(request)) => {
                self.withdraw_asks(|pending| pending.request == request);
                self.withdraw_waiter(&request);
            }
            Some(Signal::Unasked(ask)) => self.on_unasked(&ask),
        }
    }

    /// What is learned only saves a step at the next start, so a failure to store it is no failure of the turn.
    pub(super) fn store_lessons(&mut self) {
        let lessons = std::mem::take(&mut self.lessons);
        let Some(LiveAgent { settings, process, .. }) = self.state.agent.as_ref().filter(|_| !lessons.is_empty())
        else {
            return;
        };
        let (Ok((config, _)), Some(env)) = (self.hub.config_for(settings), self.envs.get(&process.env)) else {
            return;
        };
        let agent = self.hub.with_catalog(&config, env, &settings.cwd, |catalog| catalog.get(&settings.agent));
        let _ = agent.and_then(|agent| self.hub.learn(&agent, lessons));
    }

    pub(super) fn keep_traffic(&self) {
        let file = super::traffic_file(&self.hub.home, &self.thread.id);
        if let Some(dir) = file.parent().filter(|_| self.state.agent.is_some() && !is_spare(&self.thread.id)) {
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
