//! Making a thread of turns that happened elsewhere: in another thread, in a bundle, or in an agent's own session.
//!
//! Only conversation gets through. Nothing that could take effect does: no ask, limit, session or setting.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Seek, Write};

use segue_model::{
    Actor, Draft, Drafts, Ending, Error, Event, Header, Millis, Origin, Outcome, Record, Result, Settings, Topic,
};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::{Hub, lock, now};

pub const UPDATES: [&str; 12] = [
    "agent_message",
    "agent_message_chunk",
    "agent_thought",
    "agent_thought_chunk",
    "notice",
    "plan_update",
    "subagent_update",
    "terminal_output_chunk",
    "terminal_update",
    "tool_call_content_chunk",
    "tool_call_update",
    "usage_update",
];

/// The last time that the log's format can write.
const END_OF_TIME: Millis = 253_402_300_799_000;

/// Events on their way into a new thread. They wait in a file, since there may be millions.
pub struct History {
    spool: BufWriter<File>,
    time: Millis,
    turns: u32,
    waiting: BTreeSet<u32>,
    running: Option<u32>,
    undone: BTreeSet<u32>,
    /// The events are from this machine's own log, so their snapshots are true.
    pub is_local: bool,
}

/// The time, actor and turn of an event, whether it is one of Segue's own, and its JSON.
type Spooled = (Millis, Actor, Option<u32>, bool, String);

/// What a new thread gets besides its history.
pub struct Seed {
    /// One that is free. Without it, the thread gets a new one.
    pub id: Option<String>,
    pub name: Option<String>,
    pub title: Option<String>,
    pub origin: Origin,
    pub settings: Settings,
    /// A last event, such as a `session_opened` if an agent has the whole history already.
    pub more: Option<Event>,
}

/// One of the [`UPDATES`] from another log, as a draft has it.
pub fn update_of(kind: &str, mut fields: Map<String, Value>) -> String {
    fields.retain(|name, _| name == "subagent" || !Header::FIELDS.contains(&name.as_str()));
    let rest = Value::Object(fields).to_string();
    format!(r#"{{"type":"{kind}"{}{}"#, if rest == "{}" { "" } else { "," }, &rest[1..])
}

fn spooling(error: impl std::fmt::Display) -> Error {
    Error::internal(format!("cannot use a temporary file: {error}"))
}

impl History {
    pub fn new(hub: &Hub) -> Result<Self> {
        tempfile::tempfile_in(hub.home.data_dir()).map(Self::spooled_to).map_err(spooling)
    }

    fn spooled_to(file: File) -> Self {
        let (turns, waiting, running, undone) = Default::default();
        Self { spool: BufWriter::new(file), time: now(), turns, waiting, running, undone, is_local: false }
    }

    pub fn turns(&self) -> u32 {
        self.turns
    }

    /// Takes a line of a log, which anyone may have written.
    pub fn add_line(&mut self, line: &[u8]) -> Result<()> {
        let fields: Map<String, Value> = match serde_json::from_slice(line) {
            Ok(fields) => fields,
            // An agent's update may be malformed, and then nothing shows it.
            Err(_) if Header::peek(line).is_some_and(|header| UPDATES.contains(&header.kind)) => return Ok(()),
            Err(error) => return Err(Error::usage(error)),
        };
        let kind = fields.get("type").and_then(Value::as_str).unwrap_or_default().to_owned();
        let time = fields.get("time").and_then(|time| segue_model::rfc3339::deserialize(time).ok());
        self.time = time.filter(|time| *time < END_OF_TIME).unwrap_or(self.time);
        if UPDATES.contains(&kind.as_str()) {
            let turn =
                fields.get("turn").and_then(|turn| u32::deserialize(turn).ok()).filter(|turn| *turn <= self.turns);
            return self.write(&(self.time, Actor::Agent, turn, false, update_of(&kind, fields)));
        }
        match Record::deserialize(Value::Object(fields)) {
            Ok(record) => self.add(record.actor, record.turn, record.event),
            Err(error) => Err(Error::usage(format!("a `{kind}` event is malformed: {error}"))),
        }
    }

    /// The same for a line of this machine's own log, whose updates need no second look.
    pub fn add_own_line(&mut self, header: &Header, line: &[u8]) -> Result<()> {
        #[derive(Deserialize)]
        struct Lead {
            #[serde(with = "segue_model::rfc3339")]
            time: Millis,
        }
        let update = str::from_utf8(line).ok().filter(|_| UPDATES.contains(&header.kind));
        let Some((lead, rest)) = update.and_then(|line| line.split_once(r#","type":"#)) else {
            return self.add_line(line);
        };
        self.time = serde_json::from_str::<Lead>(&format!("{lead}}}"))?.time;
        let turn = header.turn.filter(|turn| *turn <= self.turns);
        self.write(&(self.time, Actor::Agent, turn, false, format!(r#"{{"type":{rest}"#)))
    }

    /// Takes an update of the turn that is running, as a session has lifted it.
    pub fn add_update(&mut self, kind: &str, json: String) -> Result<()> {
        if UPDATES.contains(&kind) { self.write(&(self.time, Actor::Agent, self.running, false, json)) } else { Ok(()) }
    }

    pub fn add(&mut self, actor: Actor, turn: Option<u32>, event: Event) -> Result<()> {
        let number = turn.unwrap_or_default();
        let ended = (1..=self.turns).contains(&number) && self.running != turn && !self.waiting.contains(&number);
        let in_order = match &event {
            Event::Prompt { .. } => {
                self.turns += 1;
                number == self.turns && self.waiting.insert(number)
            }
            Event::PromptEdited { .. } => self.waiting.contains(&number),
            Event::TurnStarted { .. } => self.waiting.remove(&number) && self.running.replace(number).is_none(),
            Event::Continued { .. } | Event::Steered { .. } => turn.is_some() && self.running == turn,
            Event::TurnEnded(_) => {
                self.running.take_if(|running| *running == number).is_some() || self.waiting.remove(&number)
            }
            Event::Undone { .. } => ended && self.undone.insert(number),
            Event::Snapshot(_) if self.is_local => true,
            Event::Redone { .. } => self.undone.remove(&number),
            Event::AskOpened { ask } => {
                let text = format!("Asked: {}", ask.subject());
                return self.add(Actor::Segue, turn, Event::Note { topic: Topic::Other, text });
            }
            Event::Briefed { .. }
            | Event::Decision { .. }
            | Event::FileWritten { .. }
            | Event::Note { .. }
            | Event::Switched { .. } => number <= self.turns,
            _ => return Ok(()),
        };
        if !in_order {
            return Err(Error::usage(format!("the events of turn {number} are out of order")));
        }
        let mut event = event;
        if let Event::TurnEnded(ending) = &mut event {
            ending.unseen = false;
        }
        self.write(&(self.time, actor, turn, true, serde_json::to_string(&event)?))
    }

    fn write(&mut self, event: &Spooled) -> Result<()> {
        let (time, actor, turn, is_own, json) = event;
        serde_json::to_writer(&mut self.spool, &(time, actor, turn, is_own)).map_err(spooling)?;
        self.spool.write_all(json.as_bytes()).map_err(spooling)?;
        self.spool.write_all(b"\n").map_err(spooling)
    }

    fn finish(mut self) -> Result<impl Iterator<Item = Result<Spooled>>> {
        self.close()?;
        let mut spool = self.spool.into_inner().map_err(spooling)?;
        spool.rewind().map_err(spooling)?;
        Ok(BufReader::new(spool).lines().map(|line| {
            let mut lead = line.map_err(spooling)?;
            let json = lead.split_off(lead.find('{').unwrap_or_default());
            let (time, actor, turn, is_own) = serde_json::from_str(&lead)?;
            Ok((time, actor, turn, is_own, json))
        }))
    }

    /// Ends the turns that were open, so that none of them ever runs here.
    fn close(&mut self) -> Result<()> {
        let running = self
            .running
            .map(|turn| (turn, Ending::because(Outcome::Interrupted, "it was still running when it was copied")));
        let waiting = self.waiting.clone().into_iter();
        let waiting = waiting.map(|turn| (turn, Ending::because(Outcome::Cancelled, "it had not started")));
        (running.into_iter().chain(waiting))
            .try_for_each(|(turn, ending)| self.add(Actor::Segue, Some(turn), Event::TurnEnded(ending.into())))
    }
}

impl Hub {
    /// Stores a new thread whole or not at all, and returns its id. A repeat of `command` returns the same.
    pub(crate) fn plant(&self, command: &str, history: History, seed: Seed) -> Result<String> {
        let spooled = history.finish()?;
        let Seed { id, name, title, origin, settings, more } = seed;
        let project = segue_repo::locate(&settings.cwd).project;
        let check = || {
            self.check_free(name.as_deref(), &project)?;
            let Some(Event::SessionOpened { agent, session, .. }) = &more else { return Ok(()) };
            self.check_unowned(agent, session)
        };
        if let Some(id) = self.planted(command)? {
            return Ok(id);
        }
        check()?;
        let own = |events: Vec<Event>| {
            let mut drafts = Drafts::default();
            events.into_iter().for_each(|event| drafts.push(Actor::User, event));
            drafts.take().into_iter().map(|draft| Ok((now(), draft)))
        };
        let inherited = spooled.map(|spooled| {
            let (time, actor, turn, is_own, json) = spooled?;
            Ok((time, Draft { actor, turn, event: is_own.then(|| serde_json::from_str(&json)).transpose()?, json }))
        });
        let title = title.map(|title| segue_model::title_of(&title)).filter(|title| !title.is_empty());
        let first = own(vec![Event::ThreadCreated {
            name: name.clone(),
            project: project.clone(),
            settings: settings.clone(),
            job: None,
        }]);
        let last =
            [Some(Event::Inherited { origin, settings }), title.map(|title| Event::Titled { title }), more.clone()];
        let id = id.map_or_else(|| self.new_thread_id(), Ok)?;
        let events = first.chain(inherited).chain(own(last.into_iter().flatten().collect()));
        let planted = self.store.stage(&id, events).and_then(|staged| {
            let _alone = lock(&self.naming);
            // Copying takes time, in which a repeat of the command or another thread may have come first.
            let reveal = || self.store.reveal(staged, (&format!("{command}\nthread"), &id));
            self.planted(command)?.map_or_else(|| check().and_then(|()| reveal()).map(|()| id.clone()), Ok)
        });
        if planted.as_ref() != Ok(&id) {
            let _ = self.disown(&[id]).and_then(|()| self.store.sweep(&|| false));
        }
        planted
    }

    pub(crate) fn planted(&self, command: &str) -> Result<Option<String>> {
        self.store.reply(&format!("{command}\nthread"))
    }
}

#[cfg(test)]
mod tests;
