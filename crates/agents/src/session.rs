//! One agent process as a state machine: frames in; frames, events and signals out.
//!
//! It does no I/O, and all of it is stored with each commit, so that the next daemon goes on from the same point.

mod configuring;
mod handover;
mod opening;
mod requests;
mod steering;
mod turn;
mod updates;

use std::path::PathBuf;

use segue_acp::v1::{Callback, Offer};
use segue_acp::{Capabilities, Frame, Message, RequestId, RpcError, Version, code};
use segue_config::{Counting, Tiers};
use segue_model::{
    Actor, Allow, Ask, Choices, Drafts, Ending, Environment, Event, Millis, Outcome, Result, SessionRef, Topic,
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

pub use self::steering::Steering;
use crate::agent::Attempt;
use crate::answers::Lesson;
use crate::calls::Calls;
use crate::judge::{self, Evidence};
use crate::lift::MessageIds;
use crate::options::{Options, Setting};
use crate::preset::Preset;
use crate::tokens::Tokens;
use crate::{Agent, mask};

/// The keys of `_meta` that carry a trace. They go on every request, and the rest only where a user would aim them.
pub const TRACE_KEYS: [&str; 3] = ["traceparent", "tracestate", "baggage"];

/// Where a step's results go, and what it may look at.
pub struct Out<'a> {
    pub now: Millis,
    pub drafts: &'a mut Drafts,
    pub frames: &'a mut Vec<String>,
    pub lessons: &'a mut Vec<Lesson>,
    /// The end of the agent's stderr since the turn began.
    pub stderr: &'a str,
    pub env: &'a Environment,
}

/// What the session's owner has to act on.
#[derive(Debug)]
pub enum Signal {
    /// This process will not do. Another is to be started in this way.
    Restart(Attempt),
    /// The turn is over. Unless the process is still `usable`, it must be ended.
    Ended {
        ending: Box<Ending>,
        usable: bool,
    },
    /// The agent turned the prompt away unread. It is to be sent again once the session is ready.
    Busy,
    Permission(RequestId, Box<Ask>),
    Elicitation(RequestId, Box<Ask>),
    Callback(RequestId, Box<Callback>),
    Withdrawn(RequestId),
    /// A tool call did something and never asked.
    Unasked(Box<Ask>),
    Titled(String),
    /// One page of the answer to `session/list`.
    Listed(Value),
}

impl Signal {
    pub fn fatal(ending: impl Into<Ending>) -> Self {
        Self::Ended { ending: Box::new(ending.into()), usable: false }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Purpose {
    #[default]
    Work,
    /// It opens a session, but never signs in, which could open a browser.
    Probe,
    /// It stops after `initialize`.
    Introduction,
    /// It lists the agent's sessions, and opens none.
    List,
    /// It loads the previous session, and keeps the replay.
    Adopt,
    /// It has the agent copy the previous session.
    Fork,
}

/// Where a session works, and what it continues.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Place {
    pub purpose: Purpose,
    pub cwd: PathBuf,
    pub add_dirs: Vec<PathBuf>,
    pub remote: bool,
    /// The thread's latest session on this agent.
    pub previous: Option<SessionRef>,
    /// Whether that session's directory is inside the thread's present root.
    pub moved_within_root: bool,
    /// Instructions, until the agent has them.
    pub system: Option<String>,
}

/// What a turn asks of the session.
#[derive(Clone, Copy)]
pub struct Wanted<'a> {
    pub allow: Allow,
    pub choices: &'a Choices,
    pub meta: &'a Map<String, Value>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
enum Phase {
    /// `again` is set once the agent has chosen version 1 and is being told about us in that version.
    Initializing {
        again: bool,
    },
    /// Trying the ways to open a session, in order.
    Opening(opening::Try),
    /// Signing in, after which the opening is tried again if there was one.
    Authenticating {
        then: Option<opening::Try>,
        refusal: RpcError,
        give_up_at: Option<Millis>,
    },
    /// Some agents answer `session/load` first and replay afterwards.
    Replaying {
        quiet_at: Millis,
        give_up_at: Millis,
        replayed: bool,
    },
    Setting {
        setting: Box<Setting>,
        value: Value,
        required: bool,
    },
    #[default]
    Ready,
    Prompted(turn::Flight),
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
    attempt: Attempt,
    more_commands: bool,
    version: Version,
    /// The user chose the version, so no other will do.
    pinned: bool,
    offer: Option<Vec<Offer>>,
    tiers: Tiers,
    counting: Option<Counting>,
    settle: Millis,
    takes_model_flag: bool,
    /// The model that the process was started with.
    flagged_model: Option<String>,
    /// The model that the turn was promised.
    model: Option<String>,
    /// The session was opened with a user's `_meta` that may have told the agent not to ask.
    loosened: bool,
    place: Place,
    phase: Phase,
    /// The id of our latest request. Only one is ever open.
    request: u64,
    meta: Map<String, Value>,
    capabilities: Capabilities,
    /// A way to sign in that needs nobody.
    quiet_sign_in: Option<String>,
    id: Option<String>,
    /// Whether it was prompted in this process. Until then, all that it says is a greeting or a replay.
    prompted: bool,
    reopened: bool,
    /// The leg that it was last prompted for.
    leg: u32,
    /// The conversation began with the user's own words, so the agent's title for it means something.
    titles: bool,
    reusable: bool,
    /// When it first ran something that could have left a process behind.
    pub first_command: Option<Millis>,
    /// The process was started for something else, so a fresh one is worth a try if it fails before the prompt.
    handed_over: bool,
    /// It is the session of the thread that the process came from, whatever its id.
    lent: bool,
    /// The sessions that this process served before, each with its last leg.
    former: Vec<(String, u32)>,
    /// What the log is told about the session once it is prompted. Until then it is not the thread's.
    announcements: Vec<Event>,
    /// Instructions that a loaded session should have, in case it turns out blank.
    held_instructions: Option<String>,
    banner: Option<String>,
    allow: Allow,
    /// It runs in a sandbox; and the policy has something to say even about what it does unasked.
    confined: bool,
    watched: bool,
    /// The `_meta` of its session: what makes it ask, and the rules that it is handed.
    own_meta: Option<Value>,
    options: Options,
    /// The options that were set for the coming turn. One that has to be set twice does not hold.
    changed: Vec<String>,
    slash_commands: Option<Vec<String>>,
    subagents: Vec<String>,
    /// In version 2, whether it says that it is working, and whether it has work in the background.
    working: bool,
    background: bool,
    messages: MessageIds,
    /// The start of a character that a terminal's last chunk cut off, and that terminal's id.
    cut_character: Option<(String, Vec<u8>)>,
    calls: Calls,
    evidence: Evidence,
    tokens: Tokens,
    steering: Steering,
    failed_before_steer: Option<Ending>,
    /// How many steering requests it has had.
    steers: u64,
    /// When it last said that its limit lifts.
    resets: Option<Millis>,
    busy_wait: Millis,
    diagnostics: u32,
    /// When it last showed that it is working.
    pub heard: Millis,
}

impl Session {
    pub fn start(agent: &Agent, attempt: Attempt, place: Place, wanted: Wanted, out: &mut Out) -> Result<Self> {
        let mut session = Self::new(agent, attempt, place, wanted, out.now)?;
        session.initialize(out);
        Ok(session)
    }

    fn new(agent: &Agent, attempt: Attempt, place: Place, wanted: Wanted, now: Millis) -> Result<Self> {
        let (config, answers) = (&agent.config, agent.answers());
        let highest = if answers.declines_v2 && place.purpose != Purpose::Probe { Version::V1 } else { Version::V2 };
        Ok(Self {
            agent: agent.name.clone(),
            preset: agent.preset.map(|preset| preset.id.clone()),
            guessed: !agent.preset_chosen,
            more_commands: attempt.command + 1 < agent.commands.len(),
            version: config.protocol.or(attempt.version).unwrap_or(highest),
            pinned: config.protocol.is_some(),
            offer: if place.remote { Some(vec![]) } else { config.offer.clone() },
            tiers: config.tiers.clone(),
            counting: config.usage,
            settle: config.settle.unwrap_or_default().0,
            takes_model_flag: agent.takes_model_flag(),
            flagged_model: agent.flagged_model(wanted.choices, &attempt)?,
            model: None,
            loosened: false,
            attempt,
            place,
            phase: Phase::Initializing { again: false },
            request: 0,
            meta: wanted.meta.clone(),
            capabilities: Capabilities::default(),
            quiet_sign_in: None,
            id: None,
            prompted: false,
            reopened: false,
            leg: 0,
            titles: false,
            reusable: agent.is_reusable(),
            first_command: None,
            handed_over: false,
            lent: false,
            former: vec![],
            announcements: vec![],
            held_instructions: None,
            banner: None,
            allow: wanted.allow,
            confined: agent.held.confined,
            watched: true,
            own_meta: agent.held.meta.clone(),
            // For an agent that reopens a session without listing them.
            options: Options::of(&answers.session.unwrap_or_default()).unsure(),
            changed: vec![],
            slash_commands: None,
            subagents: vec![],
            working: false,
            background: false,
            messages: MessageIds::default(),
            cut_character: None,
            calls: Calls::default(),
            evidence: Evidence::default(),
            tokens: Tokens::default(),
            steering: Steering::None,
            failed_before_steer: None,
            steers: 0,
            resets: None,
            busy_wait: 0,
            diagnostics: 0,
            heard: now,
        })
    }

    fn rules(&self) -> &'static Preset {
        Preset::or_plain(self.preset.as_deref())
    }

    fn offers(&self, offer: Offer) -> bool {
        let by_rules = !self.rules().withhold.contains(&offer);
        self.version == Version::V1 && self.offer.as_ref().map_or(by_rules, |offered| offered.contains(&offer))
    }

    fn call(&mut self, method: &str, mut params: Value, out: &mut Out) {
        let aimed = matches!(method, "session/new" | "session/resume" | "session/load" | "session/prompt");
        let mut meta: Value =
            self.meta.clone().into_iter().filter(|(key, _)| aimed || TRACE_KEYS.contains(&key.as_str())).collect();
        if meta.as_object().is_some_and(|meta| !meta.is_empty()) {
            // What Segue itself has put there keeps the agent asking, so it has the last word.
            crate::environment::merge(&mut meta, params.get("_meta").cloned().unwrap_or(json!({})));
            params["_meta"] = meta;
        }
        self.request += 1;
        out.frames.push(segue_acp::request(self.request, method, params));
    }

    pub fn version(&self) -> Version {
        self.version
    }

    pub fn watch(&mut self, watched: bool) {
        self.watched = watched;
    }

    pub fn id(&self) -> Option<&str> {
        self.id.as_deref()
    }

    pub fn slash_commands(&self) -> &[String] {
        self.slash_commands.as_deref().unwrap_or_default()
    }

    /// What the session is waiting for, while it is not yet ready for a prompt.
    pub fn starting_step(&self) -> Option<&'static str> {
        Some(match &self.phase {
            Phase::Initializing { .. } => "initialize",
            Phase::Opening(way) => self.opening_method(way),
            Phase::Authenticating { .. } => self.version.authenticate("").0,
            Phase::Replaying { .. } => "session/load",
            Phase::Setting { setting, value, .. } => setting.request(self.version, "", value).0,
            _ => return None,
        })
    }

    /// Whether it is doing something that no prompt is waiting for.
    pub fn has_own_work(&self) -> bool {
        !self.calls.is_empty() || self.working || self.background
    }

    /// Tells the agent that the session is over, if it cares to know. No answer is awaited.
    pub fn close(&mut self, out: &mut Out) {
        self.cancel(out);
        // A probe's session should not turn up among the user's own.
        let method = if self.place.purpose == Purpose::Probe && self.capabilities.delete {
            "session/delete"
        } else {
            "session/close"
        };
        if self.id.is_some() && (self.capabilities.close || method == "session/delete") {
            self.call(method, json!({"sessionId": self.id}), out);
        }
    }

    /// When [`Self::tick`] next has something to do.
    pub fn deadline(&self) -> Option<Millis> {
        match self.phase {
            Phase::Replaying { quiet_at, give_up_at, .. } | Phase::Settling { quiet_at, give_up_at, .. } => {
                Some(quiet_at.min(give_up_at))
            }
            Phase::Authenticating { give_up_at, .. } => give_up_at,
            Phase::Resting { until } => Some(until),
            _ => None,
        }
    }

    pub fn tick(&mut self, out: &mut Out) -> Option<Signal> {
        self.deadline().filter(|deadline| *deadline <= out.now)?;
        self.stop_waiting(out)
    }

    /// Ends a wait at once, as when the process has gone.
    pub fn stop_waiting(&mut self, out: &mut Out) -> Option<Signal> {
        self.deadline()?;
        match std::mem::take(&mut self.phase) {
            Phase::Settling { reply, .. } => return Some(self.end_turn(self.verdict(&reply, out), &reply)),
            Phase::Authenticating { refusal, .. } => return Some(self.unusable(&refusal, out)),
            Phase::Replaying { replayed: false, .. } => self.note_empty_replay(),
            _ => {}
        }
        None
    }

    /// What follows when the process has exited under a turn: another way to start it, or the turn's end.
    pub fn exited(&self, exit: &Exit, out: &mut Out) -> Signal {
        if let Some(attempt) = self.another_way() {
            return Signal::Restart(attempt);
        }
        let (name, step) = (&self.agent, self.starting_step());
        let dropped = self.place.remote && step.is_none();
        let mut detail = match exit {
            _ if dropped => format!("the link to {name} was lost"),
            Exit::Code(code) => format!("{name} exited with status {code}"),
            Exit::Signal(signal) => format!("{name} was ended by {signal}"),
            Exit::NotStarted(why) => {
                return Signal::fatal(Ending::because(Outcome::Crashed, format!("{name} could not be started: {why}")));
            }
        };
        detail.extend(step.map(|step| format!(" before it answered `{step}`")));
        let plain = match dropped {
            true => Ending::because(Outcome::Interrupted, detail)
                .hint("The next prompt reconnects and resumes: segue run -c PROMPT"),
            false => Ending::because(Outcome::Crashed, detail),
        };
        Signal::fatal(self.advise(judge::from_stderr(out.stderr).filter(|_| step.is_some()).unwrap_or(plain)))
    }

    fn advise(&self, mut ending: Ending) -> Ending {
        if ending.outcome == Outcome::Limit {
            let said = ending.detail.as_ref().and_then(|words| crate::reset::reset_time(words, self.heard));
            ending.resets = self.resets.filter(|time| *time > self.heard).or(said);
        }
        ending.hint = ending.hint.or_else(|| judge::advice(ending.outcome, &self.agent, self.rules()));
        ending
    }

    fn unusable(&self, error: &RpcError, out: &Out) -> Signal {
        Signal::fatal(self.advise(self.evidence.judge_error(error, out.stderr)))
    }

    pub fn receive(&mut self, frame: Frame, out: &mut Out) -> Option<Signal> {
        if matches!(frame, Frame::Message(Message::Response { .. })) && self.starting_step().is_none() {
            self.heard = out.now;
        }
        match frame {
            Frame::Noise(text) => self.diagnostic(text, out),
            Frame::Message(Message::Update { session, .. }) if self.is_former(session.as_deref()) => {}
            Frame::Message(Message::Update { session, update }) => {
                return self.update(session.as_deref(), &update, out);
            }
            Frame::Message(Message::Request { id, method, params }) => return self.serve(id, &method, &params, out),
            Frame::Message(Message::Notification { method, params }) if method == "$/cancel_request" => {
                return params.get("requestId").map(Signal::Withdrawn);
            }
            Frame::Message(Message::Notification { .. }) => {}
            Frame::Message(Message::Response { id, result }) => {
                // Some agents echo a number as a string or a fraction. One that could not read the request has no id.
                let number = id.as_f64().or_else(|| id.as_str()?.parse().ok());
                if self.steering == Steering::Sent && number == Some((steering::REQUEST + self.steers) as f64) {
                    self.steering_answered(&result);
                    return None;
                }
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
                out.frames
                    .push(segue_acp::error(&Value::Null, &RpcError::new(code::INVALID_REQUEST, "ACP has no batches")));
                out.drafts
                    .note(Topic::Other, format!("{} sent a batch of messages, which ACP does not allow.", self.agent));
            }
        }
        None
    }

    fn answered(&mut self, result: std::result::Result<Value, RpcError>, out: &mut Out) -> Option<Signal> {
        match std::mem::take(&mut self.phase) {
            Phase::Initializing { again } => self.initialized(again, result, out),
            Phase::Opening(way) => self.opened(way, result, out),
            Phase::Authenticating { then, refusal, .. } => self.authenticated(then, &refusal, result, out),
            Phase::Setting { setting, value, required } => self.was_set(*setting, value, required, result, out),
            Phase::Prompted(flight) => self.prompt_answered(flight, result, out),
            phase => {
                self.phase = phase;
                None
            }
        }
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
        out.drafts.push(Actor::Agent, Event::Diagnostic { text });
    }
}

/// How a process ended.
#[derive(Debug)]
pub enum Exit {
    Code(i32),
    Signal(String),
    NotStarted(String),
}
