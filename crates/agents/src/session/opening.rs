//! From `initialize` to an open session: resumed if it can be, else loaded, else new.

use std::path::Path;

use segue_acp::{RpcError, Version, code};
use segue_model::{Ending, Error, Event, Millis, Opening, Outcome, Topic};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Attempt, Out, Phase, Purpose, Session, Signal};
use crate::answers::Lesson;
use crate::options::Options;
use crate::preset::{Instructing, Preset};
use crate::{environment, mask, mcp};

/// How long a replay may pause before it counts as over, and how long its start is waited for.
pub const REPLAY_QUIET: Millis = 100;
const REPLAY_START: Millis = 500;
const LONGEST_REPLAY: Millis = 10_000;

/// A sign-in that takes longer than this is waiting for a person.
const QUIET_SIGN_IN: Millis = 10_000;

const RETRACTION: &str = "The extra instructions that were given earlier in this conversation no longer apply.";

/// One try at opening a session.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Try {
    /// Which of [`Session::ways`] it is.
    way: usize,
    pub replayed: bool,
    /// Why the first way did not work.
    failure: Option<String>,
    with_servers: bool,
    servers_refused: bool,
    signed_in: bool,
    /// The next page of a list.
    cursor: Option<String>,
}

impl Session {
    pub(super) fn initialize(&mut self, out: &mut Out) {
        let params = self.version.initialize(env!("CARGO_PKG_VERSION"), |offer| self.offers(offer));
        self.call("initialize", params, out);
    }

    /// What to try after a process that exited before it was ready.
    pub(super) fn another_way(&self) -> Option<Attempt> {
        let attempt = self.attempt.clone();
        match self.phase {
            _ if self.handed_over && (self.lent || !self.prompted) => Some(Attempt::default()),
            // It takes a second crash to blame the offer of version 2, since that is remembered.
            Phase::Initializing { again: false }
                if self.version == Version::V2 && !self.pinned && attempt.launches == 1 =>
            {
                Some(attempt)
            }
            Phase::Initializing { again } if again || (self.version == Version::V2 && !self.pinned) => {
                Some(Attempt { version: Some(Version::V1), ..attempt })
            }
            Phase::Initializing { .. } if self.more_commands => {
                Some(Attempt { command: attempt.command + 1, ..attempt })
            }
            Phase::Opening(_) if self.reopened && !self.place.remote && self.place.purpose == Purpose::Work => {
                Some(Attempt { without_session: true, ..attempt })
            }
            _ => None,
        }
    }

    pub(super) fn initialized(
        &mut self,
        again: bool,
        result: Result<Value, RpcError>,
        out: &mut Out,
    ) -> Option<Signal> {
        let result = match result {
            Ok(result) => result,
            Err(_) if again || (self.version == Version::V2 && !self.pinned) => {
                return Some(Signal::Restart(Attempt { version: Some(Version::V1), ..self.attempt.clone() }));
            }
            Err(error) => return Some(self.unusable(&error, out)),
        };
        let (offered, chosen) = (self.version, Version::of(&result));
        if chosen != offered && (self.pinned || chosen == Version::V2) {
            let message = format!(
                "{} was asked to speak version {} of ACP, and chose {}",
                self.agent, offered as u8, chosen as u8
            );
            return Some(Signal::fatal(
                Error::usage(message).hint(format!("See the setting agents.{}.protocol.", self.agent)),
            ));
        }
        let before = self.rules();
        if self.guessed {
            self.preset = Preset::recognise(chosen, &result).map(|preset| preset.id.clone());
        }
        self.capabilities = self.rules().corrected(chosen.capabilities(&result));
        self.quiet_sign_in = self.rules().quiet_sign_in(&Version::auth_methods(&result), out.env);
        out.lessons.push(Lesson::Initialized { result, offered, like: self.preset.clone() });
        if self.attempt.version == Some(Version::V1) && self.place.purpose != Purpose::Introduction {
            out.lessons.push(Lesson::ChokesOnV2);
        }
        self.takes_model_flag |= self.guessed && !self.rules().model_flag.is_empty() && !self.place.remote;
        // What it was offered in version 1 cannot be taken back.
        let held_otherwise = before.never_asks != self.rules().never_asks || before.handover != self.rules().handover;
        if (held_otherwise && self.place.purpose == Purpose::Work)
            || before.env != self.rules().env
            || (offered == Version::V1 && before.withhold != self.rules().withhold)
        {
            return Some(Signal::Restart(self.attempt.clone()));
        }
        if chosen != offered {
            (self.version, self.phase) = (chosen, Phase::Initializing { again: true });
            self.initialize(out);
        } else if self.place.purpose != Purpose::Introduction {
            self.rules().caveat.iter().for_each(|caveat| out.drafts.note(Topic::Other, caveat));
            if self.place.remote && !self.rules().env.is_empty() {
                let names: Vec<_> = self.rules().env.keys().map(String::as_str).collect();
                out.drafts.note(
                    Topic::Unasked,
                    format!("{} asks only if {} is set on its own machine.", self.agent, names.join(" and ")),
                );
            }
            self.try_opening(Try::default(), out);
        }
        None
    }

    /// Signs in with a method that the agent runs by itself. It ends as a turn does.
    pub fn sign_in(&mut self, method: &str, out: &mut Out) {
        let (method, params) = self.version.authenticate(method);
        self.call(method, params, out);
        self.phase = Phase::Authenticating { then: None, refusal: RpcError::default(), give_up_at: None };
    }

    pub(super) fn authenticated(
        &mut self,
        then: Option<Try>,
        refusal: &RpcError,
        result: Result<Value, RpcError>,
        out: &mut Out,
    ) -> Option<Signal> {
        match (then, result) {
            (Some(way), Ok(_)) => self.try_opening(Try { signed_in: true, ..way }, out),
            (Some(_), Err(_)) => return Some(self.unusable(refusal, out)),
            (None, Ok(_)) => return Some(Signal::fatal(Ending::new(Outcome::Done))),
            (None, Err(error)) => return Some(self.unusable(&error, out)),
        }
        None
    }

    /// The ways to open a session, best first, each with the id and the directory to name.
    fn ways(&self) -> impl Iterator<Item = (Opening, Option<&str>, &Path)> {
        let here = self.place.cwd.as_path();
        let previous = self.place.previous.as_ref().filter(|_| !self.attempt.without_session);
        let (can, purpose) = (&self.capabilities, self.place.purpose);
        let offered = match purpose {
            Purpose::Fork => [(Opening::Forked, can.fork), (Opening::New, false)],
            Purpose::Adopt => [(Opening::Loaded, can.load), (Opening::Resumed, self.version == Version::V2)],
            _ => [(Opening::Resumed, can.resume), (Opening::Loaded, can.load)],
        };
        let reopenings = previous.into_iter().flat_map(move |previous| {
            // Many agents file sessions by directory. The thread's memory matters more than a move within its root.
            let dirs =
                [Some(here), Some(previous.cwd.as_path()).filter(|dir| *dir != here && self.place.moved_within_root)];
            let methods =
                move |dir| offered.into_iter().filter(|way| way.1).map(move |way| (way.0, Some(&*previous.id), dir));
            dirs.into_iter().flatten().flat_map(methods)
        });
        reopenings.chain((!matches!(purpose, Purpose::Fork | Purpose::Adopt)).then_some((Opening::New, None, here)))
    }

    pub(super) fn opening_method(&self, way: &Try) -> &'static str {
        match self.ways().nth(way.way) {
            _ if self.place.purpose == Purpose::List => "session/list",
            Some((Opening::Forked, ..)) => "session/fork",
            Some((Opening::Resumed, ..)) => "session/resume",
            Some((Opening::Loaded, ..)) => "session/load",
            _ => "session/new",
        }
    }

    /// Asks for one page of the agent's sessions.
    fn list(&mut self, way: Try, out: &mut Out) {
        let mut params = json!({});
        if self.rules().lists_by_directory {
            params["cwd"] = self.place.cwd.to_string_lossy().into();
        }
        way.cursor.iter().for_each(|cursor| params["cursor"] = cursor.as_str().into());
        self.call("session/list", params, out);
        self.phase = Phase::Opening(way);
    }

    fn listed(&mut self, way: Try, page: Value, out: &mut Out) -> Signal {
        let cursor =
            page["nextCursor"].as_str().map(str::to_owned).filter(|cursor| way.cursor.as_ref() != Some(cursor));
        if cursor.is_some() {
            self.list(Try { cursor, ..way }, out);
        }
        Signal::Listed(page)
    }

    pub(super) fn try_opening(&mut self, mut way: Try, out: &mut Out) {
        if self.place.purpose == Purpose::List {
            return if self.capabilities.list {
                self.list(way, out)
            };
        }
        let more_dirs = if self.capabilities.more_dirs { &self.place.add_dirs[..] } else { &[] };
        let Some((how, id, cwd)) = self.ways().nth(way.way) else { return };
        let servers =
            if way.servers_refused { vec![] } else { mcp::hand(out.env, &self.capabilities, self.version).stand_ins };
        way.with_servers = !servers.is_empty();
        let mut params = Version::open_session(id, cwd, more_dirs, servers);
        if self.place.purpose == Purpose::Adopt && how == Opening::Resumed {
            params["replayFrom"] = json!({"type": "start"});
        }
        if let Some(meta) = self.own_meta.as_ref().or(self.rules().session_meta.as_ref()) {
            params["_meta"] = meta.clone();
        }
        match (&self.place.system, self.rules().instructing(&self.capabilities)) {
            (Some(text), Instructing::Capability) => {
                params["systemPrompt"] = json!({"mode": "append", "content": [{"type": "text", "text": text}]})
            }
            (Some(text), Instructing::Meta) => {
                environment::merge(&mut params, json!({"_meta": {"systemPrompt": {"append": text}}}))
            }
            _ => {}
        }
        (self.reopened, self.loosened) = (how != Opening::New, self.risky_meta().is_some());
        self.call(self.opening_method(&way), params, out);
        self.phase = Phase::Opening(Try { replayed: false, ..way });
    }

    pub(super) fn opened(&mut self, way: Try, result: Result<Value, RpcError>, out: &mut Out) -> Option<Signal> {
        let (how, id, cwd) =
            self.ways().nth(way.way).map(|(how, id, cwd)| (how, id.map(str::to_owned), cwd.to_owned()))?;
        let opened = match result {
            Ok(page) if self.place.purpose == Purpose::List => return Some(self.listed(way, page, out)),
            Ok(opened) => opened,
            Err(error) => return self.not_opened(way, error, out),
        };
        let Some(session) = id.filter(|_| how != Opening::Forked).or(opened["sessionId"].as_str().map(str::to_owned))
        else {
            return Some(Signal::fatal(Error::internal(format!(
                "{} opened a session without giving it an id",
                self.agent
            ))));
        };
        self.id = Some(session.clone());
        self.banner = self.rules().banner_at.as_ref().and_then(|at| Some(opened.pointer(at)?.as_str()?.to_owned()));
        self.note_commands(&opened["availableCommands"]);
        if cwd != self.place.cwd {
            out.drafts
                .note(Topic::Other, format!("{} can only continue this thread in {}.", self.agent, cwd.display()));
        }
        self.announcements.push(Event::SessionOpened { agent: self.agent.clone(), session, cwd, how });
        self.note_servers(&way, out);
        self.keep_instructions_if_owed(how);
        if how == Opening::New {
            self.options = Options::of(&opened);
            // Its options say what it does by default only if it was told nothing.
            out.lessons.extend(self.flagged_model.is_none().then_some(Lesson::Opened(opened)));
            self.note_lost_context(way.failure);
            return None;
        }
        self.options.overlay(Options::of(&opened));
        if how == Opening::Loaded {
            let quiet_at = out.now + if way.replayed { REPLAY_QUIET } else { REPLAY_START };
            self.phase = Phase::Replaying { quiet_at, give_up_at: out.now + LONGEST_REPLAY, replayed: way.replayed };
        }
        None
    }

    fn not_opened(&mut self, way: Try, error: RpcError, out: &mut Out) -> Option<Signal> {
        let outcome = self.evidence.judge_error(&error, "").outcome;
        let may_sign_in =
            error.code == code::SIGN_IN && outcome == Outcome::SignIn && self.place.purpose != Purpose::Probe;
        match self.quiet_sign_in.clone().filter(|_| may_sign_in && !self.attempt.authenticated) {
            // A running process may not notice its own sign-in.
            Some(_) if way.signed_in => {
                return Some(Signal::Restart(Attempt { authenticated: true, ..self.attempt.clone() }));
            }
            Some(method) => {
                self.sign_in(&method, out);
                self.phase = Phase::Authenticating {
                    then: Some(way),
                    refusal: error,
                    give_up_at: Some(out.now + QUIET_SIGN_IN),
                };
            }
            None if self.handed_over => return Some(Signal::Restart(Attempt::default())),
            // After a failure to sign in, the session is still there for a user who has.
            None if self.ways().nth(way.way + 1).is_none() || outcome != Outcome::Failed => {
                return Some(self.unusable(&error, out));
            }
            None if way.with_servers && error.code == code::INVALID_PARAMS => {
                self.try_opening(Try { servers_refused: true, ..way }, out)
            }
            None => {
                let failure = way.failure.or(Some(mask(segue_model::head(&error.message, 200), out.env)));
                self.try_opening(Try { way: way.way + 1, failure, servers_refused: false, ..way }, out);
            }
        }
        None
    }

    fn note_servers(&self, way: &Try, out: &mut Out) {
        let (agent, mcp::Handing { unreachable: left, own, .. }) =
            (&self.agent, mcp::hand(out.env, &self.capabilities, self.version));
        if way.servers_refused {
            out.drafts.note(
                Topic::Fallback,
                format!("{agent} would reopen its session only without MCP servers, so it has none."),
            );
        } else if !left.is_empty() {
            out.drafts.note(
                Topic::Fallback,
                format!(
                    "{agent} lacks the transport for these MCP servers, so they {}: {}.",
                    if own.is_some() { "go through Segue's gateway" } else { "are left out" },
                    left.join(", ")
                ),
            );
        }
    }

    /// Leaves the instructions for the next prompt, unless the session has them by now.
    fn keep_instructions_if_owed(&mut self, how: Opening) {
        let earlier = self
            .place
            .previous
            .as_ref()
            .filter(|_| how != Opening::New)
            .and_then(|previous| previous.instructed.clone());
        let Some(text) = &self.place.system else {
            self.place.system =
                earlier.filter(|earlier| *earlier != environment::digest(RETRACTION)).map(|_| RETRACTION.into());
            return;
        };
        let digest = environment::digest(text);
        let known = earlier.as_ref() == Some(&digest);
        let rules = self.rules();
        let taken = rules.instructing(&self.capabilities) != Instructing::Message
            && (how == Opening::New || !rules.keeps_first_instructions);
        if taken && !known {
            self.announcements.push(Event::Instructed { digest });
        }
        self.held_instructions =
            self.place.system.take_if(|_| taken || known).filter(|_| !taken && how == Opening::Loaded);
    }

    fn note_lost_context(&mut self, failure: Option<String>) {
        if self.place.previous.is_none() {
            return;
        }
        let why = match failure {
            Some(failure) => format!("could not reopen its session ({failure})"),
            None if self.attempt.without_session => "crashed while reopening its session".into(),
            None => "cannot resume or load a session".into(),
        };
        self.note_rebuilding(&why);
    }

    pub(super) fn note_empty_replay(&mut self) {
        for event in &mut self.announcements {
            if let Event::SessionOpened { how, .. } = event {
                *how = Opening::Blank;
            }
        }
        self.place.system = self.held_instructions.take().or(self.place.system.take());
        self.note_rebuilding("loaded its session but showed none of it");
    }

    fn note_rebuilding(&mut self, why: &str) {
        let text = format!("Context rebuilt: {} {why}, so it gets a brief of the earlier turns.", self.agent);
        self.announcements.push(Event::Note { topic: Topic::ContextRebuilt, text });
    }

    /// What the log will be told about this session when it is prompted.
    pub fn announcements(&self) -> &[Event] {
        &self.announcements
    }
}
