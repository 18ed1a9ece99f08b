//! The fold from a thread's events to what a brief is written from. Its size is bounded, however long the thread.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::media::describe;
use crate::transcript::{CallStatus, Entry, Fold, ToolCall};
use crate::{Ending, Event, Outcome, Record, head, tail};

const MAX_LEGS: usize = 1000;
const MAX_FILES: usize = 500;
/// Only this many of the latest legs keep the agent's work.
const DETAILED_LEGS: usize = 40;
const DEEDS_PER_LEG: usize = 60;
const MESSAGE_BYTES: usize = 16 << 10;
const OLD_MESSAGE_BYTES: usize = 2 << 10;
const WORDS_BYTES: usize = 4 << 10;
const LINE_BYTES: usize = 400;

/// Everything but `fold` can be stored, so a story can be put down after a turn's end and taken up again.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Story {
    pub(crate) legs: Vec<Leg>,
    pub(crate) plan: Option<Dated<String>>,
    /// Each with the leg that changed it last.
    pub(crate) files: BTreeMap<String, u32>,
    /// A command that failed and has not passed since, and the end of its output.
    pub(crate) failure: Option<Dated<(String, String)>>,
    /// The turns that are left out.
    undone: Vec<u32>,
    begun: u32,
    queued: BTreeMap<u32, String>,
    #[serde(skip)]
    fold: Fold,
}

/// Something with the number of the leg that it is from.
pub(crate) type Dated<T> = (u32, T);

/// One agent's stretch of one turn.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Leg {
    pub number: u32,
    pub turn: u32,
    pub agent: String,
    pub prompt: Option<String>,
    pub steers: Vec<String>,
    pub deeds: VecDeque<Deed>,
    pub abridged: bool,
    /// How it ended, unless it ended well.
    pub mishap: Option<(Outcome, String)>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Deed {
    Said(String),
    Did(String),
}

impl Story {
    /// A story in which these turns never happened.
    pub fn without(undone: Vec<u32>) -> Self {
        Self { undone, ..Self::default() }
    }

    pub fn leaves_out(&self) -> &[u32] {
        &self.undone
    }

    pub fn apply(&mut self, record: Record) {
        let turn = record.turn.unwrap_or_default();
        match &record.event {
            // Sessions know legs by number, so these are still counted.
            event if self.undone.contains(&turn) => {
                self.begun += u32::from(matches!(event, Event::TurnStarted { .. } | Event::Continued { .. }));
                return;
            }
            Event::Prompt { content, .. } | Event::PromptEdited { content } => {
                self.queued.insert(turn, message(content));
                return;
            }
            Event::TurnStarted { settings } => self.begin(turn, &settings.agent),
            Event::Steered { content } => {
                let leg = self.legs.last_mut().filter(|leg| leg.steers.len() < DEEDS_PER_LEG);
                leg.into_iter().for_each(|leg| leg.steers.push(message(content)));
            }
            Event::TurnEnded(_) if self.queued.remove(&turn).is_some() => return,
            _ => {}
        }
        for entry in self.fold.apply(record) {
            self.take(entry, turn);
        }
    }

    fn begin(&mut self, turn: u32, agent: &str) {
        self.begun += 1;
        let prompt = self.queued.remove(&turn);
        self.legs.push(Leg { number: self.begun, turn, agent: agent.into(), prompt, ..Leg::default() });
        if let Some(at) = self.legs.len().checked_sub(DETAILED_LEGS + 1) {
            let old = &mut self.legs[at];
            old.abridged |= !std::mem::take(&mut old.deeds).is_empty();
            // The first holds the goal.
            for text in old.prompt.iter_mut().chain(&mut old.steers).filter(|_| at > 0) {
                *text = ends_of(text, OLD_MESSAGE_BYTES);
            }
        }
        if self.legs.len() > MAX_LEGS {
            self.legs.remove(1);
        }
    }

    fn take(&mut self, entry: Entry, turn: u32) {
        let Some(leg) = self.legs.last_mut() else { return };
        match entry {
            Entry::Message { text, starts } => match leg.deeds.back_mut() {
                Some(Deed::Said(words)) if !starts => {
                    words.push_str(&text);
                    if words.len() > WORDS_BYTES {
                        *words = ends_of(words, WORDS_BYTES);
                    }
                }
                _ => leg.add(Deed::Said(ends_of(&text, WORDS_BYTES))),
            },
            Entry::ToolCall(call) => {
                leg.add(Deed::Did(call_line(&call)));
                let number = leg.number;
                self.note_effects(number, call);
            }
            Entry::Changed(paths) => {
                let number = leg.number;
                self.note_files(number, &paths);
            }
            Entry::Rejected { subject, .. } => {
                leg.add(Deed::Did(format!("not allowed: {}", head(&subject, LINE_BYTES))))
            }
            Entry::Plan(steps) => {
                leg.add(Deed::Did("updated the plan".into()));
                let lines = steps.iter().map(|step| format!("[{}] {}\n", step.status, step.text));
                self.plan = Some((leg.number, ends_of(&lines.collect::<String>(), WORDS_BYTES)));
            }
            Entry::Continued { ending, settings } => {
                leg.mishap = mishap(&ending);
                self.begin(turn, &settings.agent);
            }
            Entry::TurnEnded { ending, .. } => {
                leg.mishap = mishap(&ending);
                // The user will type it again with other flags.
                let withdrawn = ending.unheard && ending.misuse;
                self.legs.pop_if(|leg| withdrawn && leg.prompt.is_some() && leg.deeds.is_empty());
            }
            _ => {}
        }
    }

    fn note_files(&mut self, leg: u32, paths: &[String]) {
        self.files.extend(paths.iter().map(|path| (head(path, LINE_BYTES).to_owned(), leg)));
        if self.files.len() > 2 * MAX_FILES {
            let mut files: Vec<_> = std::mem::take(&mut self.files).into_iter().collect();
            files.sort_by_key(|(_, leg)| std::cmp::Reverse(*leg));
            self.files = files.into_iter().take(MAX_FILES).collect();
        }
    }

    fn note_effects(&mut self, leg: u32, call: ToolCall) {
        if call.changes_files() {
            self.note_files(leg, &call.paths);
        }
        let command = head(&call.title, LINE_BYTES);
        match call.status {
            CallStatus::Failed if call.kind == "execute" => self.failure = Some((leg, (command.into(), call.output))),
            CallStatus::Completed => drop(self.failure.take_if(|(_, (failed, _))| failed == command)),
            _ => {}
        }
    }
}

impl Leg {
    fn add(&mut self, deed: Deed) {
        self.deeds.push_back(deed);
        self.abridged |= self.deeds.len() > DEEDS_PER_LEG && self.deeds.pop_front().is_some();
    }
}

fn message(content: &[Value]) -> String {
    ends_of(&content.iter().map(describe).collect::<String>(), MESSAGE_BYTES)
}

fn mishap(ending: &Ending) -> Option<(Outcome, String)> {
    let detail = head(ending.detail.as_deref().unwrap_or_default(), LINE_BYTES);
    (!matches!(ending.outcome, Outcome::Done | Outcome::Adopted)).then(|| (ending.outcome, detail.to_owned()))
}

pub(crate) fn call_line(call: &ToolCall) -> String {
    let status = match call.status {
        CallStatus::Completed => "done",
        CallStatus::Failed => "failed",
        CallStatus::Cancelled => "cancelled",
        CallStatus::Unfinished => "begun, with no result",
    };
    let paths = call.paths.iter().filter(|path| !call.title.contains(*path)).take(3);
    let words: Vec<_> = [&call.title].into_iter().chain(paths).map(|text| head(text, LINE_BYTES)).collect();
    format!("tool ({status}): {}", words.join(" "))
}

/// The start and the end of a text that is over `limit`. Doing this again after more was appended keeps both.
fn ends_of(text: &str, limit: usize) -> String {
    const GAP: &str = " […] ";
    let half = limit.saturating_sub(GAP.len()) / 2;
    if text.len() <= limit { text.to_owned() } else { [head(text, half), GAP, tail(text, half)].concat() }
}
