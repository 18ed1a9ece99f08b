//! A message for a turn that is running.

use segue_acp::{RpcError, Version};
use segue_model::Topic;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Out, Phase, Session};

/// The id of a steering request in version 1, which is open beside the prompt's.
pub const REQUEST: u64 = 1_000_000_000;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Steering {
    /// No message is out.
    #[default]
    None,
    Sent,
    Taken,
    /// The agent cannot take it mid-turn.
    Refused,
}

impl Session {
    /// Offers a message once the agent is at a point to take one, and tells whether there is any hope of that.
    /// [`Self::steering`] tells what became of it.
    pub fn steer(&mut self, content: &[Value], out: &mut Out) -> bool {
        let Phase::Prompted(flight) = &self.phase else { return true };
        if self.version == Version::V2 && !flight.accepted {
            return true;
        }
        let Some(Ok((blocks, notes))) = self.capabilities.steering.then(|| self.fitted(content)) else { return false };
        notes.into_iter().for_each(|note| out.drafts.note(Topic::Fallback, note));
        let mut params = json!({"sessionId": self.id, "prompt": blocks});
        self.steering = Steering::Sent;
        if self.version == Version::V2 {
            // The agent may hold it until its present work is over, and the idle of that work does not end the turn.
            self.call("session/prompt", params, out);
            self.phase = Phase::Prompted(super::turn::Flight::behind_other_work());
        } else {
            // Otherwise an agent that has just finished starts a turn that no response will end.
            params["_meta"] = json!({"steering": {"idleBehavior": "promptRequired"}});
            self.steers += 1;
            out.frames.push(segue_acp::request(REQUEST + self.steers, "_session/steering", params));
        }
        true
    }

    /// What became of the message. An answer is told once.
    pub fn steering(&mut self) -> Steering {
        if self.steering == Steering::Sent { Steering::Sent } else { std::mem::take(&mut self.steering) }
    }

    pub(super) fn steering_answered(&mut self, result: &Result<Value, RpcError>) {
        let taken = result.as_ref().is_ok_and(|reply| self.version == Version::V2 || reply["outcome"] == "injected");
        self.steering = if taken { Steering::Taken } else { Steering::Refused };
    }
}
