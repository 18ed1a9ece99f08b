//! Requests that come from an agent's processes through the API, rather than over ACP.

use segue_model::{Ask, Consulted, Environment, Error, OnAsk, Result};
use serde::{Deserialize, Serialize};

use super::Machine;
use crate::state::{Deed, Pending};

#[derive(Serialize, Deserialize)]
pub enum Consulting {
    Decided(Consulted),
    Waiting { ask: String, after: u64 },
}

fn agent_is_gone() -> Error {
    Error::usage("the thread's agent has ended")
}

impl Machine {
    pub fn consult(&mut self, mut ask: Ask) -> Result<Consulting> {
        // A shell has expanded its words, so unlike a tool call they may hold the environment's secrets.
        let env = self.environment()?;
        ask.title = segue_agents::mask(&ask.title, env);
        ask.description = ask.description.map(|text| segue_agents::mask(&text, env));
        self.consulted = None;
        self.admit(Pending::new(segue_acp::RequestId::Null, ask, Deed::Consult(None)), false);
        let opened = || Some(self.state.agent.as_ref()?.asks.last()?.ask.id.clone());
        let waiting = || opened().map(|ask| Consulting::Waiting { ask, after: self.hub.store.last_seq() });
        self.consulted.clone().map(Consulting::Decided).or_else(waiting).ok_or_else(agent_is_gone)
    }

    pub fn caller(&self) -> Result<(&Environment, OnAsk)> {
        let caller = self.state.turn.as_ref().and_then(|turn| Some((self.envs.get(&turn.job.env)?, turn.job.on_ask)));
        caller.ok_or_else(|| Error::usage("only a turn that is running can delegate"))
    }

    pub fn environment(&self) -> Result<&Environment> {
        self.state.agent.as_ref().and_then(|agent| self.envs.get(&agent.process.env)).ok_or_else(agent_is_gone)
    }
}
