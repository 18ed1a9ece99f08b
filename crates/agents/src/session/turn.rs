//! From a prompt to its end. In version 1 that is the reply; in version 2, the agent's return to idle.

use segue_acp::{Fields, RpcError, Version, code};
use segue_config::Counting;
use segue_model::{Actor, Ending, Event, Millis, Outcome, Result, Topic};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Out, Phase, Session, Signal, Steering};
use crate::judge::Evidence;
use crate::{calls::Calls, content};
use crate::{digest, masked};

/// How long a turn that looks empty is given for its text to arrive after the reply.
pub const LATE_TEXT_QUIET: Millis = 500;
const LONGEST_SETTLING: Millis = 5000;
const LONGEST_BUSY_WAIT: Millis = 5000;

/// A prompt that is out.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Flight {
    cancelled: bool,
    /// Version 2: the agent has answered the request, which says only that it took the message.
    pub accepted: bool,
    /// Version 2: it was at work of its own, and has not yet shown that it took the message. An idle ends that work.
    pub behind_other_work: bool,
    /// Version 2: the idle that ends the turn, if it came before the answer.
    idle: Option<Value>,
}

impl Flight {
    pub fn behind_other_work() -> Self {
        Self { behind_other_work: true, ..Self::default() }
    }
}

impl Session {
    /// Whether a prompt is one of the agent's own slash commands.
    pub fn is_command(&self, content: &[Value]) -> bool {
        let text = content.first().and_then(|block| block["text"].as_str()).unwrap_or_default();
        let known = |name: &str| {
            self.slash_commands.as_ref().map_or(!name.contains('/'), |all| all.iter().any(|known| known == name))
        };
        text.strip_prefix('/').and_then(|rest| rest.split_whitespace().next()).is_some_and(known)
    }

    /// The blocks in a form that the agent takes, and what the user should know of that.
    pub fn fitted(&self, content: &[Value]) -> Result<(Vec<Value>, Vec<String>)> {
        let fit = |block| content::fit(block, &self.capabilities, &self.agent, self.place.remote);
        let (mut blocks, notes): (Vec<_>, Vec<_>) = content.iter().map(fit).collect::<Result<_>>()?;
        content::work_around(&mut blocks, self.rules());
        Ok((blocks, notes.into_iter().flatten().collect()))
    }

    /// Whether its model has shown that it got the prompt.
    pub fn has_answered(&self) -> bool {
        self.evidence.has_answered()
    }

    pub fn prompt(
        &mut self,
        leg: u32,
        reminder: Option<&str>,
        brief: Option<&str>,
        content: &[Value],
        out: &mut Out,
    ) -> Result<()> {
        let local_command = brief.is_none() && self.is_command(content);
        let (mut blocks, notes) = self.fitted(content)?;
        self.announcements.drain(..).for_each(|event| out.drafts.push(Actor::Segue, event));
        notes.into_iter().for_each(|note| out.drafts.note(Topic::Fallback, note));
        if let Some(text) = brief {
            blocks.insert(0, json!({"type": "text", "text": text}));
            out.drafts.push(Actor::Segue, Event::Briefed { agent: self.agent.clone(), text: text.into() });
        }
        blocks.splice(..0, reminder.map(|text| json!({"type": "text", "text": text})));
        // A command is only known as one at the very start of a prompt.
        if let Some(text) = self.place.system.take_if(|_| !local_command) {
            blocks.insert(0, json!({"type": "text", "text": format!("<instructions>\n{text}\n</instructions>\n\n")}));
            out.drafts.push(Actor::Segue, Event::Instructed { digest: digest(&text) });
        }
        self.evidence = Evidence::default();
        self.evidence.local_command = local_command;
        self.messages.start_turn(leg);
        self.tokens.begin_turn();
        self.titles |= !self.prompted && !self.reopened && brief.is_none();
        self.leg = leg;
        (self.steering, self.held_instructions) = (Steering::None, None);
        (self.prompted, self.diagnostics, self.heard) = (true, 0, out.now);
        self.call("session/prompt", json!({"sessionId": self.id, "prompt": blocks}), out);
        self.phase = Phase::Prompted(Flight { behind_other_work: self.working, ..Flight::default() });
        Ok(())
    }

    pub fn cancel(&mut self, out: &mut Out) {
        let due = match &mut self.phase {
            Phase::Prompted(flight) => !std::mem::replace(&mut flight.cancelled, true),
            _ => self.working || self.background,
        };
        if due {
            out.frames.push(segue_acp::notification("session/cancel", json!({"sessionId": self.id})));
        }
    }

    /// How a turn ends when its time is up: as the failure that the agent kept retrying, if it showed one.
    pub fn known_obstacle(&self) -> Option<Ending> {
        self.evidence.known_obstacle().map(|ending| self.advise(ending))
    }

    pub(super) fn prompt_answered(
        &mut self,
        flight: Flight,
        result: Result<Value, RpcError>,
        out: &mut Out,
    ) -> Option<Signal> {
        let busy_wait = std::mem::take(&mut self.busy_wait);
        let steered = self.version == Version::V2 && self.steering == Steering::Sent;
        if steered {
            self.steering_answered(&result);
        }
        match (result, self.version) {
            (Err(_), _) if steered && self.working => {
                self.phase = Phase::Prompted(Flight { accepted: true, behind_other_work: false, ..flight });
                None
            }
            // Its work ended while it held the message, which now makes a prompt of its own.
            (Err(_), _) if steered => self.replied(json!({"stopReason": "cancelled"}), true, out),
            (Err(error), _) if !flight.cancelled && !self.evidence.has_acted() && is_busy(&error) => {
                if busy_wait == 0 {
                    out.drafts.note(Topic::Queued, format!("Queued: {} is busy with work of its own.", self.agent));
                }
                self.busy_wait = (busy_wait * 2).clamp(100, LONGEST_BUSY_WAIT);
                self.phase = Phase::Resting { until: out.now + self.busy_wait };
                Some(Signal::Busy)
            }
            (Err(error), _) if error.code == code::CANCELLED => {
                self.replied(json!({"stopReason": "cancelled"}), flight.cancelled, out)
            }
            (Err(error), _) => Some(self.end_turn(self.evidence.judge_error(&error, out.stderr), &Value::Null)),
            (Ok(reply), Version::V1) => self.replied(reply, flight.cancelled, out),
            (Ok(_), Version::V2) => match flight.idle {
                Some(idle) => self.replied(idle, flight.cancelled, out),
                None => {
                    self.phase = Phase::Prompted(Flight { accepted: true, behind_other_work: false, ..flight });
                    None
                }
            },
        }
    }

    /// A `state_update` of version 2.
    pub(super) fn state_changed(&mut self, update: &Fields, out: &mut Out) -> Option<Signal> {
        let was_working =
            std::mem::replace(&mut self.working, update.text("state").is_none_or(|state| state != "idle"));
        self.background = update.get::<Vec<Value>>("background").map_or(self.background, |work| !work.is_empty());
        let idle = || {
            update.0.iter().filter_map(|(key, _)| Some((key.to_string(), update.get::<Value>(key)?))).collect::<Value>()
        };
        match &mut self.phase {
            // What looked like an empty turn was a snapshot from before its start.
            Phase::Settling { .. } if self.working && self.settle == 0 => {
                self.phase = Phase::Prompted(Flight { accepted: true, ..Flight::default() })
            }
            Phase::Prompted(flight) if self.working => flight.idle = None,
            // This ends the turn's own work, ahead of a message that the agent held. A failure of it stands.
            Phase::Prompted(flight) if flight.behind_other_work && self.steering == Steering::Sent => {
                let ending = self.verdict(&masked(idle(), out.env), out);
                let failed = !matches!(ending.outcome, Outcome::Done | Outcome::Empty | Outcome::Cancelled);
                self.failed_before_steer = self.failed_before_steer.take().or(failed.then_some(ending));
            }
            Phase::Prompted(flight) if flight.behind_other_work => self.evidence = Evidence::default(),
            // A repeat of the last idle is a snapshot, and no second completion.
            Phase::Prompted(flight) if !was_working && !self.evidence.has_output() && !flight.accepted => {}
            Phase::Prompted(flight) if !flight.accepted => flight.idle = Some(idle()),
            Phase::Prompted(Flight { cancelled, .. }) => {
                let (cancelled, doubtful) = (*cancelled, !was_working && !self.evidence.has_output());
                self.phase = Phase::Ready;
                return if doubtful && !cancelled {
                    self.settle(masked(idle(), out.env), out)
                } else {
                    self.replied(idle(), cancelled, out)
                };
            }
            Phase::Ready if was_working && !self.working => self.calls = Calls::default(),
            _ => {}
        }
        None
    }

    fn replied(&mut self, reply: Value, cancelled: bool, out: &mut Out) -> Option<Signal> {
        if cancelled && self.rules().rest_after_cancel.0 > 0 {
            self.phase = Phase::Resting { until: out.now + self.rules().rest_after_cancel.0 };
        }
        let reply = masked(reply, out.env);
        let ending = self.verdict(&reply, out);
        if cancelled || (self.settle == 0 && ending.outcome != Outcome::Empty) {
            return Some(self.end_turn(ending, &reply));
        }
        self.settle(reply, out)
    }

    fn settle(&mut self, reply: Value, out: &Out) -> Option<Signal> {
        self.phase = Phase::Settling {
            reply,
            quiet_at: out.now + self.quiet(),
            give_up_at: out.now + LONGEST_SETTLING.max(self.settle),
        };
        None
    }

    /// Whether it says that it has work going on in the background.
    pub fn works_in_background(&self) -> bool {
        self.background
    }

    pub(super) fn quiet(&self) -> Millis {
        if self.settle > 0 { self.settle } else { LATE_TEXT_QUIET }
    }

    pub(super) fn counting(&self) -> Counting {
        self.counting.unwrap_or(self.rules().usage)
    }

    pub(super) fn verdict(&self, reply: &Value, out: &Out) -> Ending {
        let usage = self.tokens.of_turn(reply, self.counting(), self.evidence.has_acted());
        let model_answered = usage.is_some_and(|usage| usage.output_tokens > 0);
        let ending = match RpcError::deserialize(&reply["error"]) {
            Ok(error) => self.evidence.judge_error(&error, out.stderr),
            Err(_) => self.evidence.judge(reply, model_answered, out.stderr, self.rules()),
        };
        Ending { usage, ..ending }
    }

    pub(super) fn end_turn(&mut self, ending: Ending, reply: &Value) -> Signal {
        let mut ending = Ending { usage: ending.usage, ..self.failed_before_steer.take().unwrap_or(ending) };
        self.tokens.end_turn(reply, self.counting());
        ending.stop_reason = reply["stopReason"].as_str().map(str::to_owned);
        ending.meta = reply.get("_meta").filter(|meta| !meta.is_null()).cloned();
        self.calls = Calls::default();
        self.meta.clear();
        // A running process does not notice that the user has signed in since.
        Signal::Ended { usable: ending.outcome != Outcome::SignIn, ending: self.advise(ending).into() }
    }
}

fn is_busy(error: &RpcError) -> bool {
    let words = format!("{} {}", error.message, error.data).to_lowercase();
    ["session_busy", "session is busy", "agent_busy"].iter().any(|sign| words.contains(sign))
}
