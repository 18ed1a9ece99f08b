//! An idle process going from one thread to another.
//!
//! The lender commits that it has no process before the borrower commits that it has. A daemon that dies in between
//! leaves a keeper that no thread names, which the next one ends.

use std::path::PathBuf;
use std::time::Duration;

use segue_agents::Agent;
use segue_model::{Draft, Environment, SessionRef, Settings};
use serde_json::{Map, Value};

use super::{Machine, Wire, is_spare};
use crate::state::{EnvKey, LiveAgent};

/// What two processes must have in common for one to stand in for the other.
#[derive(Clone, PartialEq, Eq)]
pub struct Kind {
    /// It covers the agent's name, its configuration and the instructions.
    setup: String,
    cwd: PathBuf,
    env: EnvKey,
}

pub struct Offer {
    pub kind: Kind,
    /// No thread would miss it.
    pub spare: bool,
}

/// What a turn needs of a process.
#[derive(Clone)]
pub struct Fit {
    pub kind: Kind,
    commands: Vec<Vec<String>>,
    previous: Option<SessionRef>,
    meta: Map<String, Value>,
}

pub struct Loan {
    agent: LiveAgent,
    wire: Wire,
    env: Environment,
    /// What a spare has had to say so far.
    drafts: Vec<Draft>,
}

impl Fit {
    pub fn new(
        agent: &Agent,
        settings: &Settings,
        env: &Environment,
        previous: Option<SessionRef>,
        meta: Map<String, Value>,
    ) -> Self {
        let kind =
            Kind { setup: agent.setup(settings), cwd: settings.cwd.clone(), env: segue_agents::fingerprint(env) };
        Self { kind, commands: agent.commands.clone(), previous, meta }
    }

    /// A model that was named on the command line is the session's to compare.
    pub fn process(&self, live: &LiveAgent) -> bool {
        live.kind() == self.kind && self.commands.iter().any(|command| live.process.command.starts_with(command))
    }
}

impl LiveAgent {
    fn kind(&self) -> Kind {
        Kind { setup: self.setup.clone(), cwd: self.process.cwd.clone(), env: self.process.env }
    }
}

impl Loan {
    pub fn keeper(&self) -> &str {
        &self.agent.process.keeper
    }
}

impl Machine {
    /// What other threads could have of this one's process, were it idle.
    pub fn offer(&self) -> Option<Offer> {
        let spare = is_spare(&self.thread.id);
        let live = self.state.agent.as_ref().filter(|live| spare || live.session.is_reusable())?;
        Some(Offer { kind: live.kind(), spare })
    }

    pub fn lend(&mut self, fit: &Fit) -> Option<Loan> {
        let (previous, spare) = (fit.previous.as_ref(), is_spare(&self.thread.id));
        let free = self.is_idle() && self.state.queue.is_empty() && self.warming.is_none() && !self.halted;
        let live = self.state.agent.as_ref().filter(|live| free && fit.process(live))?;
        if !(live.session.could_open(previous) || spare && live.session.awaits(previous, &fit.meta)) {
            return None;
        }
        // A server that this thread started would end with its session, or with another thread.
        let keeper = self.hub.keeper(&live.process.keeper);
        if live
            .session
            .first_command
            .is_some_and(|time| segue_keeper::has_grown_since(&keeper, Duration::from_millis(time)))
        {
            return None;
        }
        let env = self.envs.get(&live.process.env)?.clone();
        self.release_terminals();
        self.store_lessons();
        self.keep_traffic();
        let mut wire = std::mem::take(&mut self.wire);
        if !spare {
            self.wire.traffic = std::mem::take(&mut wire.traffic);
        }
        let drafts = if spare { self.drafts.take() } else { vec![] };
        Some(Loan { agent: self.state.agent.take()?, wire, env, drafts })
    }

    /// Takes the answer to its wish.
    pub fn borrow(&mut self, fit: &Fit, loan: Option<Loan>) {
        self.has_wished = true;
        let Some(Loan { mut agent, wire, env, drafts }) = loan else { return };
        agent.session.hand_over();
        if agent.session.awaits(fit.previous.as_ref(), &fit.meta) {
            drafts.into_iter().for_each(|draft| self.drafts.add(Draft { turn: self.drafts.turn, ..draft }));
        }
        agent.process.env = self.hold(env);
        (self.state.agent, self.wire) = (Some(agent), wire);
    }
}
