//! From `initialize` to an open session: resumed if it can be, else loaded, else new.

use std::path::Path;

use segue_acp::RpcError;
use segue_acp::v1::{self, Capabilities};
use segue_model::{Actor, Ending, Event, Millis, Opening, Outcome, Topic};
use serde_json::{Value, json};

use super::{Out, Phase, Session, Signal};
use crate::mask;
use crate::modes::Modes;
use crate::preset::Preset;

/// How long a replay may pause before it counts as over, and how long its start is waited for.
pub const REPLAY_QUIET: Millis = 100;
const REPLAY_START: Millis = 500;
const LONGEST_REPLAY: Millis = 10_000;

impl Session {
    pub(super) fn initialized(&mut self, initialized: &Value, out: &mut Out) -> Signal {
        if let Some(version) = initialized["protocolVersion"].as_u64().filter(|version| *version > v1::VERSION) {
            let detail = format!("{} speaks only version {version} of the protocol", self.agent);
            return Signal::Ended { ending: Ending::because(Outcome::Failed, detail).into(), usable: false };
        }
        let mut restart = false;
        if self.guessed {
            let before = self.rules();
            self.preset = Preset::recognise(initialized).map(|preset| preset.id.clone());
            restart = before.env != self.rules().env || before.withhold != self.rules().withhold;
        }
        self.capabilities = Capabilities::of(initialized);
        self.phase = Phase::Initializing;
        if !restart {
            if let Some(caveat) = &self.rules().caveat {
                out.drafts.note(Topic::Other, caveat);
            }
            self.try_opening(0, None, out);
        }
        let mut capabilities = initialized["agentCapabilities"].as_object().cloned().unwrap_or_default();
        capabilities.insert("version".into(), initialized["agentInfo"]["version"].clone());
        Signal::Introduced { like: self.preset.clone(), capabilities: json!(capabilities), restart }
    }

    /// The ways to open a session, best first, each with the id and the directory to name.
    fn ways(&self) -> impl Iterator<Item = (Opening, Option<&str>, &Path)> {
        let here = self.place.cwd.as_path();
        let previous =
            self.place.previous.as_ref().filter(|previous| previous.agent == self.agent && self.place.reopen);
        let offered = [(Opening::Resumed, self.capabilities.resume), (Opening::Loaded, self.capabilities.load)];
        let reopenings = previous.into_iter().flat_map(move |previous| {
            // Many agents file sessions by directory. The thread's memory matters more than a move within its root.
            let dirs =
                [Some(here), Some(previous.cwd.as_path()).filter(|dir| *dir != here && self.place.moved_within_root)];
            let methods =
                move |dir| offered.into_iter().filter(|way| way.1).map(move |way| (way.0, Some(&*previous.id), dir));
            dirs.into_iter().flatten().flat_map(methods)
        });
        reopenings.chain([(Opening::New, None, here)])
    }

    pub(super) fn opening_method(&self, attempt: usize) -> &'static str {
        match self.ways().nth(attempt) {
            Some((Opening::Resumed, ..)) => "session/resume",
            Some((Opening::Loaded, ..)) => "session/load",
            _ => "session/new",
        }
    }

    fn try_opening(&mut self, attempt: usize, failure: Option<String>, out: &mut Out) {
        let more_dirs = if self.capabilities.additional_directories { &self.place.add_dirs[..] } else { &[] };
        let Some((how, id, cwd)) = self.ways().nth(attempt) else { return };
        let mut params = v1::open_session(id, cwd, more_dirs);
        if let Some(meta) = &self.rules().session_meta {
            params["_meta"] = meta.clone();
        }
        self.reopened = how != Opening::New;
        self.call(self.opening_method(attempt), params, out);
        self.phase = Phase::Opening { attempt, replayed: false, failure };
    }

    pub(super) fn opened(
        &mut self,
        attempt: usize,
        replayed: bool,
        failure: Option<String>,
        result: Result<Value, RpcError>,
        out: &mut Out,
    ) -> Option<Signal> {
        let (how, id, cwd) =
            self.ways().nth(attempt).map(|(how, id, cwd)| (how, id.map(str::to_owned), cwd.to_owned()))?;
        let opened = match result {
            Ok(opened) => opened,
            // The session is still there for a user who has signed in again.
            Err(error) if how == Opening::New || self.evidence.judge_error(&error, "").outcome != Outcome::Failed => {
                return Some(self.unusable(&error, out));
            }
            Err(error) => {
                self.try_opening(
                    attempt + 1,
                    failure.or(Some(mask(segue_model::head(&error.message, 200), out.env))),
                    out,
                );
                return None;
            }
        };
        let Some(session) = id.or(opened["sessionId"].as_str().map(str::to_owned)) else {
            let detail = format!("{} opened a session without giving it an id", self.agent);
            return Some(Signal::Ended { ending: Ending::because(Outcome::Failed, detail).into(), usable: false });
        };
        self.id = Some(session.clone());
        self.modes = Modes::of(&opened);
        self.banner = self.rules().banner_at.as_ref().and_then(|at| Some(opened.pointer(at)?.as_str()?.to_owned()));
        if cwd != self.place.cwd {
            out.drafts
                .note(Topic::Other, format!("{} can only continue this thread in {}.", self.agent, cwd.display()));
        }
        out.drafts.push(Actor::Segue, Event::SessionOpened { agent: self.agent.clone(), session, cwd, how });
        match how {
            Opening::New => self.note_lost_context(failure, out),
            Opening::Resumed => {}
            Opening::Loaded => {
                let quiet_at = out.now + if replayed { REPLAY_QUIET } else { REPLAY_START };
                self.phase = Phase::Replaying { quiet_at, give_up_at: out.now + LONGEST_REPLAY, replayed };
            }
        }
        None
    }

    fn note_lost_context(&self, failure: Option<String>, out: &mut Out) {
        let Some(previous) = &self.place.previous else { return };
        let why = match failure {
            Some(failure) => format!("could not reopen its session ({failure})"),
            None if previous.agent != self.agent => format!("cannot continue a session of {}", previous.agent),
            None if !self.place.reopen => "crashed while reopening its session".into(),
            None => "cannot resume or load a session".into(),
        };
        let text = format!("Context lost: {} {why}, so it starts without this thread's earlier turns.", self.agent);
        out.drafts.note(Topic::ContextLost, text);
    }

    pub(super) fn note_empty_replay(&self, out: &mut Out) {
        let text =
            format!("{} loaded its session but showed none of it, so it may not know the earlier turns.", self.agent);
        out.drafts.note(Topic::ContextLost, text);
    }
}
