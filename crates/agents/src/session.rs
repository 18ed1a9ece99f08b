//! One agent process as a state machine: frames in; frames, events and signals out.
//!
//! It does no I/O, and all of it is stored with each commit, so that the next daemon goes on from the same point.

mod opening;
mod updates;

use std::path::PathBuf;

use segue_acp::v1::{self, Callback, Capabilities, Offer};
use segue_acp::{Fields, Frame, Message, RequestId, RpcError, code};
use segue_model::{Allow, Drafts, Ending, Environment, Millis, Outcome, SessionRef, Topic, Usage};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::calls::{Calls, Wish};
use crate::environment::masked;
use crate::judge::{self, Evidence};
use crate::lift::{self, MessageIds};
use crate::modes::{Modes, Need};
use crate::preset::Preset;
use crate::{Agent, mask};

/// How long a turn that looks empty is given for its text to arrive after the reply.
const LATE_TEXT_QUIET: Millis = 500;
const LONGEST_SETTLING: Millis = 5000;
const LONGEST_BUSY_WAIT: Millis = 5000;

/// Where a step's results go, and what it may look at.
pub struct Out<'a> {
    pub now: Millis,
    pub drafts: &'a mut Drafts,
    pub frames: &'a mut Vec<String>,
    /// The end of the agent's stderr since the turn began.
    pub stderr: &'a str,
    pub env: &'a Environment,
}

/// What the session's owner has to act on.
#[derive(Debug)]
pub enum Signal {
    /// It answered `initialize`. With `restart`, it must be started again under the rules of the preset it is `like`.
    Introduced {
        like: Option<String>,
        capabilities: Value,
        restart: bool,
    },
    /// The turn is over. Unless the process is still `usable`, it must be ended.
    Ended {
        ending: Box<Ending>,
        usable: bool,
    },
    /// The agent turned the prompt away unread. It is to be sent again once the session is ready.
    Busy,
    Permission(RequestId, Box<Wish>),
    Callback(RequestId, Callback),
    Withdrawn(RequestId),
    /// A tool call changed something and never asked.
    Unasked(Box<Wish>),
}

/// Where a session works, and what it continues.
#[derive(Debug, Serialize, Deserialize)]
pub struct Place {
    pub cwd: PathBuf,
    pub add_dirs: Vec<PathBuf>,
    /// The thread's latest session, on this agent or another.
    pub previous: Option<SessionRef>,
    /// Whether trying to pick that session up is worth it.
    pub reopen: bool,
    /// Whether that session's directory is inside the thread's present root.
    pub moved_within_root: bool,
}

#[derive(Debug, Serialize, Deserialize)]
enum Phase {
    Initializing,
    /// Trying the ways to open a session, in order. `failure` says why the first did not work.
    Opening {
        attempt: usize,
        replayed: bool,
        failure: Option<String>,
    },
    /// Some agents answer `session/load` first and replay afterwards.
    Replaying {
        quiet_at: Millis,
        give_up_at: Millis,
        replayed: bool,
    },
    SettingMode(String),
    Ready,
    Prompted {
        cancelled: bool,
    },
    /// The reply is in, but text may still follow.
    Settling {
        reply: Value,
        quiet_at: Millis,
        give_up_at: Millis,
    },
    Resting {
        until: Millis,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Session {
    agent: String,
    preset: Option<String>,
    /// The preset is a guess, which the agent's own answer overrules.
    guessed: bool,
    offer: Option<Vec<Offer>>,
    settle: Millis,
    place: Place,
    phase: Phase,
    /// The id of our latest request. Only one is ever open.
    request: u64,
    capabilities: Capabilities,
    id: Option<String>,
    /// Whether it was prompted in this process. Until then, all that it says is a greeting or a replay.
    prompted: bool,
    reopened: bool,
    banner: Option<String>,
    allow: Allow,
    modes: Modes,
    slash_commands: Option<Vec<String>>,
    messages: MessageIds,
    calls: Calls,
    evidence: Evidence,
    usage_so_far: Usage,
    busy_wait: Millis,
    diagnostics: u32,
    /// When it last showed that it is working.
    pub heard: Millis,
}

impl Session {
    pub fn start(agent: &Agent, place: Place, out: &mut Out) -> Self {
        let mut session = Self {
            agent: agent.name.clone(),
            preset: agent.preset.map(|preset| preset.id.clone()),
            guessed: agent.recognised || agent.preset.is_none(),
            offer: agent.config.offer.clone(),
            settle: agent.config.settle.unwrap_or_default().0,
            place,
            phase: Phase::Initializing,
            request: 0,
            capabilities: Capabilities::default(),
            id: None,
            prompted: false,
            reopened: false,
            banner: None,
            allow: Allow::default(),
            modes: Modes::default(),
            slash_commands: None,
            messages: MessageIds::default(),
            calls: Calls::default(),
            evidence: Evidence::default(),
            usage_so_far: Usage::default(),
            busy_wait: 0,
            diagnostics: 0,
            heard: out.now,
        };
        let params = v1::initialize(env!("CARGO_PKG_VERSION"), |offer| session.offers(offer));
        session.call("initialize", params, out);
        session
    }

    fn rules(&self) -> &'static Preset {
        Preset::or_plain(self.preset.as_deref())
    }

    fn offers(&self, offer: Offer) -> bool {
        self.offer.as_ref().map_or(!self.rules().withhold.contains(&offer), |offered| offered.contains(&offer))
    }

    fn call(&mut self, method: &str, params: Value, out: &mut Out) {
        self.request += 1;
        out.frames.push(segue_acp::request(self.request, method, params));
    }

    /// What the session is waiting for, while it is not yet ready for a prompt.
    pub fn starting_step(&self) -> Option<&'static str> {
        match self.phase {
            Phase::Initializing => Some("initialize"),
            Phase::Opening { attempt, .. } => Some(self.opening_method(attempt)),
            Phase::Replaying { .. } => Some("session/load"),
            Phase::SettingMode(_) => Some("session/set_mode"),
            _ => None,
        }
    }

    pub fn is_initializing(&self) -> bool {
        matches!(self.phase, Phase::Initializing)
    }

    pub fn is_reopening(&self) -> bool {
        matches!(self.starting_step(), Some("session/resume" | "session/load"))
    }

    /// Whether a tool call that began after the last turn is still going.
    pub fn has_open_calls(&self) -> bool {
        !self.calls.is_empty()
    }

    /// Works towards taking a prompt under `allow`, and tells whether it can now.
    pub fn prepare(&mut self, allow: Allow, out: &mut Out) -> Result<bool, Box<Ending>> {
        self.allow = allow;
        if !self.is_initializing() {
            self.rules().check_level(&self.agent, allow).map_err(Ending::from)?;
        }
        if !matches!(self.phase, Phase::Ready) {
            return Ok(false);
        }
        match self.modes.need(self.rules(), allow) {
            Need::Nothing => Ok(true),
            Need::Unmet => Err(self.cannot_hold("it offers no mode in which it is known to ask")),
            Need::Change(mode) => {
                let (method, params) = self.modes.request(self.id.as_deref().unwrap_or_default(), mode);
                self.call(method, params, out);
                self.phase = Phase::SettingMode(mode.to_owned());
                Ok(false)
            }
        }
    }

    fn cannot_hold(&self, why: &str) -> Box<Ending> {
        let detail = format!("--allow {} cannot hold on {}: {why}", self.allow, self.agent);
        Ending::because(Outcome::Failed, detail).hint("Update the agent, or pass --allow all.").into()
    }

    pub fn prompt(&mut self, turn: u32, content: &[Value], out: &mut Out) {
        let text = content.first().and_then(|block| block["text"].as_str()).unwrap_or_default();
        let command = text.strip_prefix('/').and_then(|rest| rest.split_whitespace().next());
        let known = |name: &str| {
            self.slash_commands.as_ref().map_or(!name.contains('/'), |all| all.iter().any(|known| known == name))
        };
        self.evidence = Evidence::default();
        self.evidence.local_command = command.is_some_and(known);
        self.messages.start_turn(turn);
        (self.prompted, self.diagnostics, self.heard) = (true, 0, out.now);
        self.call("session/prompt", json!({"sessionId": self.id, "prompt": content}), out);
        self.phase = Phase::Prompted { cancelled: false };
    }

    pub fn cancel(&mut self, out: &mut Out) {
        if let Phase::Prompted { cancelled: cancelled @ false } = &mut self.phase {
            *cancelled = true;
            out.frames.push(segue_acp::notification("session/cancel", json!({"sessionId": self.id})));
        }
    }

    /// Tells the agent that the session is over, if it cares to know. No answer is awaited.
    pub fn close(&mut self, out: &mut Out) {
        self.cancel(out);
        if self.capabilities.close && self.id.is_some() {
            self.call("session/close", json!({"sessionId": self.id}), out);
        }
    }

    /// When [`Self::tick`] next has something to do.
    pub fn deadline(&self) -> Option<Millis> {
        match self.phase {
            Phase::Replaying { quiet_at, give_up_at, .. } | Phase::Settling { quiet_at, give_up_at, .. } => {
                Some(quiet_at.min(give_up_at))
            }
            Phase::Resting { until } => Some(until),
            _ => None,
        }
    }

    pub fn tick(&mut self, out: &mut Out) -> Option<Signal> {
        self.deadline().filter(|deadline| *deadline <= out.now)?;
        self.stop_waiting(out)
    }

    /// Ends a wait for quiet at once, as when the process has gone.
    pub fn stop_waiting(&mut self, out: &mut Out) -> Option<Signal> {
        self.deadline()?;
        match std::mem::replace(&mut self.phase, Phase::Ready) {
            Phase::Settling { reply, .. } => return Some(self.end_turn(self.verdict(&reply, out), &reply)),
            Phase::Replaying { replayed: false, .. } => self.note_empty_replay(out),
            _ => {}
        }
        None
    }

    /// How a turn ends when its time is up: as the failure that the agent kept retrying, if it showed one.
    pub fn known_obstacle(&self) -> Option<Ending> {
        self.evidence.known_obstacle().map(|ending| self.advise(ending))
    }

    /// How a turn ends when the process has exited under it.
    pub fn crashed(&self, detail: String, stderr: &str) -> Ending {
        let refusal = judge::from_stderr(stderr).filter(|_| self.starting_step().is_some());
        self.advise(refusal.unwrap_or_else(|| Ending::because(Outcome::Crashed, detail)))
    }

    fn advise(&self, mut ending: Ending) -> Ending {
        ending.hint = ending.hint.or(judge::advice(ending.outcome, self.rules()).map(str::to_owned));
        ending
    }

    pub fn receive(&mut self, frame: Frame, out: &mut Out) -> Option<Signal> {
        match frame {
            Frame::Noise(text) => self.diagnostic(text, out),
            Frame::Message(Message::Update { update, .. }) => return self.update(&update, out),
            Frame::Message(Message::Request { id, method, params }) => return self.serve(id, &method, &params, out),
            Frame::Message(Message::Notification { method, params }) if method == "$/cancel_request" => {
                return params.get("requestId").map(Signal::Withdrawn);
            }
            Frame::Message(Message::Notification { .. }) => {}
            Frame::Message(Message::Response { id, result }) => {
                // Some agents echo a number as a string or a fraction. One that could not read the request has no id.
                let number = id.as_f64().or_else(|| id.as_str()?.parse().ok());
                if number == Some(self.request as f64)
                    || (id.is_null() && result.is_err() && !self.evidence.has_acted())
                {
                    return self.answered(result, out);
                }
                if let Err(error) = result {
                    self.diagnostic(&format!("error {} for request {id}: {}", error.code, error.message), out);
                }
            }
            Frame::Message(Message::Batch) => {
                let error = RpcError::new(code::INVALID_REQUEST, "ACP has no batches");
                out.frames.push(segue_acp::error(&Value::Null, &error));
                out.drafts
                    .note(Topic::Other, format!("{} sent a batch of messages, which ACP does not allow.", self.agent));
            }
        }
        None
    }

    fn serve(&mut self, id: RequestId, method: &str, params: &Fields, out: &mut Out) -> Option<Signal> {
        let error = if method == "session/request_permission" {
            self.heard = out.now;
            self.evidence.tool_call(false);
            let (wish, news) = self.calls.request(params, self.rules());
            if let Some(call) = params.raw("toolCall").and_then(Fields::of).filter(|_| news) {
                self.messages.end_message();
                out.drafts.push_update(lift::tool_call(&call, self.rules()));
            }
            return Some(Signal::Permission(id, Box::new(wish)));
        } else {
            match Callback::parse(method, params) {
                Some(Ok(callback)) if self.offers(callback.needs()) => {
                    self.heard = out.now;
                    if matches!(callback, Callback::Write { .. } | Callback::CreateTerminal(_)) {
                        self.evidence.tool_call(false);
                        self.calls.note_callback();
                    }
                    return Some(Signal::Callback(id, callback));
                }
                Some(Err(name)) => RpcError::new(code::INVALID_PARAMS, format!("`{name}` is missing or malformed")),
                _ => RpcError::new(code::METHOD_NOT_FOUND, "Method not found"),
            }
        };
        out.frames.push(segue_acp::error(&id, &error));
        None
    }

    /// Notes that a request was rejected. If its tool call completes all the same, that is unasked.
    pub fn note_rejection(&mut self, ask: &segue_model::Ask, writes: bool) {
        self.evidence.rejected = true;
        self.calls.reject(ask, writes);
    }

    /// Counts work that Segue did for the agent, so that a turn with nothing else to show is not empty.
    pub fn note_work(&mut self) {
        self.evidence.tool_call(true);
    }

    fn answered(&mut self, result: Result<Value, RpcError>, out: &mut Out) -> Option<Signal> {
        match (std::mem::replace(&mut self.phase, Phase::Ready), result) {
            (Phase::Initializing, Ok(initialized)) => Some(self.initialized(&initialized, out)),
            (Phase::Initializing, Err(error)) => Some(self.unusable(&error, out)),
            (Phase::Opening { attempt, replayed, failure }, result) => {
                self.opened(attempt, replayed, failure, result, out)
            }
            (Phase::SettingMode(_), Err(error)) if self.allow < Allow::All && self.modes.are_offered() => {
                Some(Signal::Ended {
                    ending: self.cannot_hold(&format!("setting its mode failed: {}", error.message)),
                    usable: false,
                })
            }
            (Phase::SettingMode(mode), result) => {
                if result.is_err() && self.allow < Allow::All {
                    out.drafts.note(
                        Topic::Other,
                        format!("{} has no modes, so --allow holds only as far as it asks.", self.agent),
                    );
                }
                self.modes.current = Some(mode);
                None
            }
            (Phase::Prompted { cancelled }, result) => self.replied(result, cancelled, out),
            (phase, _) => {
                self.phase = phase;
                None
            }
        }
    }

    fn unusable(&self, error: &RpcError, out: &Out) -> Signal {
        Signal::Ended { ending: self.advise(self.evidence.judge_error(error, out.stderr)).into(), usable: false }
    }

    fn replied(&mut self, result: Result<Value, RpcError>, cancelled: bool, out: &mut Out) -> Option<Signal> {
        let busy_wait = std::mem::take(&mut self.busy_wait);
        if cancelled && self.rules().rest_after_cancel.0 > 0 {
            self.phase = Phase::Resting { until: out.now + self.rules().rest_after_cancel.0 };
        }
        let reply = match result {
            Ok(reply) => masked(reply, out.env),
            Err(error) if !cancelled && !self.evidence.has_acted() && is_busy(&error) => {
                if busy_wait == 0 {
                    out.drafts.note(Topic::Queued, format!("Queued: {} is busy with work of its own.", self.agent));
                }
                self.busy_wait = (busy_wait * 2).clamp(100, LONGEST_BUSY_WAIT);
                self.phase = Phase::Resting { until: out.now + self.busy_wait };
                return Some(Signal::Busy);
            }
            Err(error) => return Some(self.end_turn(self.evidence.judge_error(&error, out.stderr), &Value::Null)),
        };
        let ending = self.verdict(&reply, out);
        if cancelled || (self.settle == 0 && ending.outcome != Outcome::Empty) {
            return Some(self.end_turn(ending, &reply));
        }
        self.phase = Phase::Settling {
            reply,
            quiet_at: out.now + self.quiet(),
            give_up_at: out.now + LONGEST_SETTLING.max(self.settle),
        };
        None
    }

    fn quiet(&self) -> Millis {
        if self.settle > 0 { self.settle } else { LATE_TEXT_QUIET }
    }

    fn usage(&self, reply: &Value) -> Option<Usage> {
        let (now, before) = (Usage::deserialize(&reply["usage"]).ok()?, self.usage_so_far);
        let since = |now: u64, before: u64| now.checked_sub(before).unwrap_or(now);
        Some(Usage {
            input_tokens: since(now.input_tokens, before.input_tokens),
            output_tokens: since(now.output_tokens, before.output_tokens),
            total_tokens: since(now.total_tokens, before.total_tokens),
        })
    }

    fn verdict(&self, reply: &Value, out: &Out) -> Ending {
        let usage = self.usage(reply);
        let model_answered = usage.is_some_and(|usage| usage.output_tokens > 0);
        Ending { usage, ..self.evidence.judge(reply, model_answered, out.stderr, self.rules()) }
    }

    fn end_turn(&mut self, mut ending: Ending, reply: &Value) -> Signal {
        if self.rules().usage_adds_up {
            self.usage_so_far = Usage::deserialize(&reply["usage"]).unwrap_or(self.usage_so_far);
        }
        ending.stop_reason = reply["stopReason"].as_str().map(str::to_owned);
        ending.meta = reply.get("_meta").filter(|meta| !meta.is_null()).cloned();
        self.calls = Calls::default();
        // A running process does not notice that the user has signed in since.
        Signal::Ended { usable: ending.outcome != Outcome::SignIn, ending: self.advise(ending).into() }
    }

    fn diagnostic(&mut self, text: &str, out: &mut Out) {
        const PER_TURN: u32 = 200;
        const BYTES: usize = 2000;
        self.diagnostics = self.diagnostics.saturating_add(1);
        let text = match self.diagnostics {
            ..=PER_TURN => segue_model::head(&mask(segue_model::head(text, 2 * BYTES), out.env), BYTES).to_owned(),
            count if count == PER_TURN + 1 => format!("Only {PER_TURN} lines of stray output are kept for each turn."),
            _ => return,
        };
        out.drafts.push(segue_model::Actor::Agent, segue_model::Event::Diagnostic { text });
    }
}

fn is_busy(error: &RpcError) -> bool {
    let words = format!("{} {}", error.message, error.data).to_lowercase();
    ["session_busy", "session is busy", "agent_busy"].iter().any(|sign| words.contains(sign))
}
