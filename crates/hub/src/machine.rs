//! A thread as a state machine. Its inputs are commands, keepers' reports and the time. Its outputs are events and a new
//! state, and nothing reaches a process until those are committed.

mod agent;
mod asks;
mod callbacks;
mod consulting;
mod freezing;
mod handoff;
mod inbox;
mod judging;
mod lending;
mod metering;
mod placing;
mod queue;
mod referrals;
mod reminding;
mod scripts;
mod sending;
mod snapshots;
mod terminals;
mod traffic;
mod turn;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use consulting::Consulting;
pub use inbox::{ASK_ID_LENGTH, choose};
pub use judging::SUBJECT_BYTES;
pub use lending::{Fit, Loan, Offer};
pub use queue::Submission;
use segue_acp::{Framer, RequestId, RpcError};
use segue_agents::{Lesson, Out, Session};
use segue_keeper::Report;
use segue_model::{Drafts, Ending, Environment, Error, Event, Millis, Outcome, Result, ThreadInfo};
use serde_json::Value;
use serde_json::value::RawValue;
pub use snapshots::Occasion;
pub use traffic::{file as traffic_file, forget_old as forget_old_traffic};

use crate::state::{EnvKey, State};
use crate::{Hub, now};

pub type Environments = BTreeMap<EnvKey, Environment>;

/// How the id of a spare begins. That is an agent which was started for a thread that does not exist yet. It has a
/// machine like a thread's, of which nothing is stored.
pub const SPARE: &str = "spare:";

pub fn is_spare(id: &str) -> bool {
    id.starts_with(SPARE)
}

pub struct Machine {
    hub: Arc<Hub>,
    /// As of the last commit.
    pub thread: ThreadInfo,
    pub state: State,
    pub envs: Environments,
    pub drafts: Drafts,
    pub now: Millis,
    /// The daemon is stopping, so nothing new starts.
    pub halted: bool,
    /// The content of a prompt that is not in the log yet.
    fresh_prompt: Option<(u32, Vec<Value>)>,
    wire: Wire,
    /// What the agent has told of itself, and is not stored yet.
    lessons: Vec<Lesson>,
    /// A turn that has ended since the last commit.
    ended: Option<u32>,
    rulebook: Option<judging::Rulebook>,
    /// The latest answer to a consultation, and the latest figures that were held against the budget.
    consulted: Option<segue_model::Consulted>,
    metered: Option<segue_agents::Meter>,
    /// Asks that are to be announced once they are committed.
    announced: Vec<segue_model::Ask>,
    /// An agent that is to be started ahead of its prompt.
    warming: Option<placing::Order>,
    /// What it would take from another thread, if one has it idle.
    pub wish: Option<Fit>,
    /// It has asked for that, and does not ask again for this process.
    has_wished: bool,
    /// Turns whose spans are to be exported once their ends are committed.
    traced: Vec<(u32, crate::spans::Trace, Environment)>,

    /// The end of each terminal's output. Its keeper retains as much, for the next daemon.
    screens: BTreeMap<String, terminals::Screen>,
}

/// What has come from the agent and can be had from its keeper again.
#[derive(Default)]
struct Wire {
    framer: Framer,
    received: u64,
    stderr: String,
    stderr_total: u64,
    traffic: traffic::Traffic,
}

impl Machine {
    pub fn load(hub: Arc<Hub>, id: &str) -> Result<Self> {
        let spare = is_spare(id).then(|| ThreadInfo { id: id.into(), ..ThreadInfo::default() });
        let thread =
            hub.store.thread(id)?.or(spare).ok_or_else(|| Error::not_found(format!("there is no thread `{id}`")))?;
        let saved = hub.store.checkpoint(id)?.map(|saved| serde_json::from_str::<State>(&saved));
        let unreadable = matches!(saved, Some(Err(_)));
        let state: State = saved.and_then(|saved| saved.ok()).unwrap_or_default();
        let wire = Wire { received: state.agent.as_ref().map_or(0, |agent| agent.process.offset), ..Wire::default() };
        let mut drafts = Drafts::default();
        drafts.turn = state.running().map(|job| job.turn);
        let (envs, screens, lessons, traced) = Default::default();
        let mut machine = Self {
            hub,
            thread,
            state,
            envs,
            drafts,
            now: now(),
            halted: false,
            fresh_prompt: None,
            ended: None,
            rulebook: None,
            consulted: None,
            metered: None,
            announced: vec![],
            warming: None,
            wish: None,
            has_wished: false,
            wire,
            lessons,
            traced,
            screens,
        };
        if unreadable {
            machine
                .write_off(&Ending::because(Outcome::Interrupted, "Segue lost track of it, as after a downgrade"))?;
        }
        Ok(machine)
    }

    /// Drops a state that cannot be read or trusted, and closes all that the log has open.
    pub fn write_off(&mut self, ending: &Ending) -> Result<()> {
        (self.state, self.drafts) = Default::default();
        let store = &self.hub.store;
        for withdrawal in self.hub.withdrawals(&self.thread.id)? {
            self.drafts.push(segue_model::Actor::Segue, withdrawal);
        }
        for turn in 1..=self.thread.turns {
            if store.turn(&self.thread.id, turn)?.is_some_and(|turn| turn.last.is_none()) {
                self.drafts.push_in(Some(turn), segue_model::Actor::Segue, Event::TurnEnded(ending.clone().into()));
            }
        }
        Ok(())
    }

    /// Stands in for a bug: it panics rather than log the text that a caller's `SEGUE_TEST_PANIC_AT` names.
    #[cfg(debug_assertions)]
    pub fn panic_for_a_test(&mut self) {
        let Some(text) = self.envs.values().find_map(|env| env.0.get("SEGUE_TEST_PANIC_AT")) else { return };
        for draft in self.drafts.take() {
            assert!(!draft.json.contains(text), "a test asked for this");
            self.drafts.add(draft);
        }
    }

    /// The thread with what is not committed yet.
    pub fn thread_now(&self) -> ThreadInfo {
        let mut thread = self.thread.clone();
        for (turn, event) in self.drafts.events() {
            thread.apply(self.now, turn, event);
        }
        thread
    }

    pub fn committed(&mut self) {
        self.fresh_prompt = None;
        if let Some(turn) = self.ended.take() {
            self.hub.tidy_after(&self.thread.id, turn);
            if self.thread.job.is_some() && self.thread.settings.agent.is_empty() {
                // A command's stdout is in the log by now, and its file may hold secrets.
                let _ = std::fs::remove_dir_all(self.hub.thread_dir(&self.thread.id).join("tmp"));
            }
            if self.thread.outcome != Some(Outcome::Done) || self.thread.job.is_some() {
                self.hub.end_orphans();
            }
        }
        for (turn, trace, env) in self.traced.drain(..) {
            crate::spans::export(&self.hub, self.thread.id.clone(), turn, trace, env);
        }
        self.announce();
        let needed: Vec<_> = self.state.env_keys().collect();
        self.envs.retain(|key, _| needed.contains(key));
    }

    pub fn report(&mut self, keeper: &str, report: Report) {
        if self.is_agent(keeper) {
            self.agent_report(report);
        } else if self.is_script(keeper) {
            self.script_report(report);
        } else {
            self.terminal_report(keeper, report);
        }
    }

    /// The keeper died without having been told to.
    pub fn lose(&mut self, keeper: &str) {
        if self.is_agent(keeper) {
            self.lose_agent();
        } else if self.is_script(keeper) {
            self.abandon_script(Ending::because(
                Outcome::Interrupted,
                "its check or setup was killed, or lost its environment",
            ));
        } else {
            self.lose_terminal(keeper);
        }
    }

    /// The end of the live agent's traffic, or else of the last one's.
    pub fn traffic(&self) -> String {
        match self.state.agent.as_ref().and_then(|agent| self.envs.get(&agent.process.env)) {
            Some(env) => self.wire.traffic.text(env),
            None => std::fs::read_to_string(traffic_file(&self.hub.home, &self.thread.id)).unwrap_or_default(),
        }
    }

    pub fn is_agent(&self, keeper: &str) -> bool {
        self.state.agent.as_ref().is_some_and(|agent| agent.process.keeper == keeper)
    }

    /// Runs a step of the session, and queues what it wants sent.
    fn with_session<T>(&mut self, step: impl FnOnce(&mut Session, &mut Out) -> T) -> Option<T> {
        let agent = self.state.agent.as_mut()?;
        let (mut frames, nothing) = (vec![], Environment::default());
        let env = self.envs.get(&agent.process.env).unwrap_or(&nothing);
        let stderr = self.wire.stderr_since(agent.stderr_mark);
        let mut out = Out {
            now: self.now,
            drafts: &mut self.drafts,
            frames: &mut frames,
            lessons: &mut self.lessons,
            stderr,
            env,
        };
        let result = step(&mut agent.session, &mut out);
        frames.into_iter().for_each(|frame| self.send(frame));
        Some(result)
    }

    fn send(&mut self, frame: String) {
        if let Some((agent, frame)) = self.state.agent.as_mut().zip(RawValue::from_string(frame).ok()) {
            agent.largest_write = agent.largest_write.max(frame.get().len());
            self.wire.traffic.sent(frame.get());
            agent.outbox.last += 1;
            agent.outbox.frames.push_back((agent.outbox.last, frame));
        }
    }

    fn respond(&mut self, request: &RequestId, result: Result<Value, RpcError>) {
        self.send(match result {
            Ok(result) => segue_acp::result(request, result),
            Err(error) => segue_acp::error(request, &error),
        });
    }

    /// Keeps an environment for as long as the state names it.
    fn hold(&mut self, env: Environment) -> EnvKey {
        let key = segue_agents::fingerprint(&env);
        self.envs.insert(key, env);
        key
    }
}

impl Wire {
    fn stderr_since(&self, mark: u64) -> &str {
        segue_model::tail(&self.stderr, self.stderr_total.saturating_sub(mark) as usize)
    }
}
