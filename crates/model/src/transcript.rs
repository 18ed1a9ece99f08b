//! The fold from events to what a reader sees. It is incremental and holds only what is still open.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::media::describe;
use crate::{Actor, Ask, AskOption, Departure, Ending, Event, Record, Scope, Settings, Topic};

/// Calls and terminals that never end are forgotten, oldest first, beyond this many.
const MAX_OPEN: usize = 512;
const MAX_FILES: usize = 100_000;
const OUTPUT_TAIL: usize = 4 << 10;

/// One thing to show.
#[derive(Debug, Clone, PartialEq)]
pub enum Entry {
    Prompt {
        text: String,
        queued: bool,
    },
    TurnStarted(Box<Settings>),
    Steered(String),
    /// One leg of the turn has ended, and another begins.
    Continued {
        ending: Box<Ending>,
        settings: Box<Settings>,
    },
    Reminded {
        agent: String,
        text: String,
        entries: Vec<String>,
    },
    Briefed {
        agent: String,
        text: String,
    },
    /// A piece of a message. `starts` is set on the first piece of each.
    Message {
        text: String,
        starts: bool,
    },
    Thought {
        text: String,
    },
    /// An image, a sound or a file in a message.
    Attachment(String),
    /// A tool call that has ended, or that its turn left unfinished.
    ToolCall(ToolCall),
    Plan(Vec<PlanStep>),
    Subagent {
        title: String,
        state: String,
    },
    /// What the choice of a model came to.
    Model(String),
    Asked(Box<Ask>),
    Answered {
        id: String,
        option: Option<AskOption>,
        by: Actor,
        /// The rule that answered, unless a person did.
        rule: Option<String>,
    },
    Rejected {
        subject: String,
        rule: String,
    },
    Note {
        topic: Topic,
        text: String,
    },
    /// The files that a snapshot shows the turn to have changed.
    Changed(Vec<String>),
    TurnEnded {
        ending: Box<Ending>,
        files_changed: usize,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PlanStep {
    pub text: String,
    pub status: String,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct ToolCall {
    pub id: String,
    pub title: String,
    pub kind: String,
    pub status: CallStatus,
    /// Unified diffs of what it changed.
    pub patches: Vec<String>,
    pub paths: Vec<String>,
    /// The end of what it printed.
    pub output: String,
    /// The images, sounds and files in its result.
    pub attachments: Vec<String>,
    pub by_subagent: bool,
    terminals: Vec<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CallStatus {
    #[default]
    Unfinished,
    Completed,
    Failed,
    Cancelled,
}

#[derive(Debug, Default)]
pub struct Fold {
    turn: Option<u32>,
    open: Vec<ToolCall>,
    /// Calls that were already shown, in case an update comes late.
    shown: Vec<ToolCall>,
    terminals: Vec<(String, String)>,
    files: BTreeSet<String>,
    /// How many a snapshot shows, which also sees what commands did.
    counted: usize,
    message: Option<Value>,
    /// How many bytes of each message have been shown.
    said: Vec<(Value, usize)>,
    /// The id, title and state of each.
    subagents: Vec<(String, String, String)>,
    plan: Vec<PlanStep>,
}

impl Fold {
    /// The tool call that started last and is still running.
    pub fn running(&self) -> Option<&ToolCall> {
        self.open.last()
    }

    /// The id of the tool call that an event adds to.
    pub fn call_of(&self, event: &Event) -> Option<String> {
        match event {
            Event::ToolCallUpdate(fields) => fields.get("toolCallId")?.as_str().map(Into::into),
            Event::ToolCallContentChunk { tool_call_id, .. } => Some(tool_call_id.clone()),
            Event::TerminalOutputChunk { terminal_id, .. } | Event::TerminalUpdate { terminal_id, .. } => {
                self.open.iter().rfind(|call| call.terminals.contains(terminal_id)).map(|call| call.id.clone())
            }
            _ => None,
        }
    }

    /// A call that is still running, with what its terminals have printed so far.
    pub fn open_call(&self, id: &str) -> Option<ToolCall> {
        self.open.iter().rfind(|call| call.id == id).map(|call| self.with_output(call))
    }

    fn with_output(&self, call: &ToolCall) -> ToolCall {
        let mut call = call.clone();
        call.output
            .extend(self.terminals.iter().filter(|(id, _)| call.terminals.contains(id)).map(|(_, printed)| &**printed));
        call
    }

    pub fn apply(&mut self, record: Record) -> Vec<Entry> {
        // It may have begun in the middle of a turn.
        if self.turn.is_none() && (record.actor == Actor::Agent || matches!(record.event, Event::Snapshot(_))) {
            self.turn = record.turn;
        }
        let entry = match record.event {
            Event::Prompt { content, queued, .. } => {
                Entry::Prompt { text: content.iter().map(describe).collect::<String>(), queued }
            }
            Event::PromptEdited { content } => {
                Entry::Prompt { text: content.iter().map(describe).collect(), queued: true }
            }
            Event::Steered { content } => Entry::Steered(content.iter().map(describe).collect()),
            Event::Switched { from, to, reason } => {
                Entry::Note { topic: Topic::Fallback, text: format!("Switched from {from} to {to}: {reason}.") }
            }
            Event::Assigned { worker } => Entry::Note { topic: Topic::Other, text: format!("On the worker {worker}.") },
            Event::Moving { departure } => {
                let text = match departure {
                    Some(Departure { host, there: Some(there), .. }) => {
                        format!("Moved to {host}, where it is {there}.")
                    }
                    Some(Departure { host, .. }) => format!("Frozen for a move to {host}."),
                    None => "The move was called off.".into(),
                };
                Entry::Note { topic: Topic::Other, text }
            }
            Event::Inherited { origin, .. } => Entry::Note { topic: Topic::Other, text: format!("{origin}.") },
            Event::Undone { .. } | Event::Redone { .. } => {
                let what = if matches!(record.event, Event::Undone { .. }) { "undone" } else { "put back" };
                Entry::Note {
                    topic: Topic::Files,
                    text: format!("Turn {} was {what}.", record.turn.unwrap_or_default()),
                }
            }
            Event::Snapshot(snapshot) => {
                self.counted = snapshot.changed;
                Entry::Changed(
                    snapshot.paths.iter().map(|path| snapshot.root.join(path).display().to_string()).collect(),
                )
            }
            Event::Reminded { agent, text, entries } => {
                Entry::Reminded { agent, text, entries: entries.into_keys().collect() }
            }
            Event::Briefed { agent, text } => Entry::Briefed { agent, text },
            Event::Continued { ending, settings } => {
                let mut before = std::mem::take(self);
                (self.turn, self.files) = (before.turn, std::mem::take(&mut before.files));
                let unfinished = before.open.iter().map(|call| Entry::ToolCall(before.with_output(call)));
                return unfinished.chain([Entry::Continued { ending, settings: settings.into() }]).collect();
            }
            Event::TurnStarted { settings } => {
                *self = Self { turn: record.turn, ..Self::default() };
                Entry::TurnStarted(settings.into())
            }
            Event::AgentMessageChunk { message_id, content, subagent: None } => {
                return self.say(message_id, &content).into_iter().collect();
            }
            Event::AgentMessage { message_id, content: Some(content), subagent: None } => {
                return self.restate(message_id, &content);
            }
            Event::ToolCallContentChunk { tool_call_id, content } => {
                self.open.iter_mut().filter(|call| call.id == tool_call_id).for_each(|call| call.add(&content));
                return vec![];
            }
            Event::SubagentUpdate { session_id, title, state } => {
                return self.subagent(session_id, title, state).into_iter().collect();
            }
            Event::Notice { title, description } => Entry::Note {
                topic: Topic::Other,
                text: description.map_or(title.clone(), |more| format!("{title}: {more}")),
            },
            Event::Configured { model: Some(model), .. } => Entry::Model(model),
            Event::TerminalUpdate { terminal_id, output: Some(output), .. } => {
                take(&mut self.terminals, |(id, _)| *id == terminal_id);
                keep(&mut self.terminals, (terminal_id, crate::tail(&output, OUTPUT_TAIL).to_owned()));
                return vec![];
            }
            Event::AgentThoughtChunk { content, .. } => Entry::Thought { text: describe(&content) },
            Event::ToolCallUpdate(fields) => return self.upsert(&fields).map(Entry::ToolCall).into_iter().collect(),
            Event::PlanUpdate { plan } => return self.replan(&plan).into_iter().collect(),
            Event::TerminalOutputChunk { terminal_id, text } => {
                let printed = take(&mut self.terminals, |(id, _)| *id == terminal_id).unwrap_or_default().1 + &text;
                keep(&mut self.terminals, (terminal_id, crate::tail(&printed, OUTPUT_TAIL).to_owned()));
                return vec![];
            }
            Event::FileWritten { path, patch } => {
                return self.written(path.display().to_string(), patch).into_iter().collect();
            }
            Event::AskOpened { ask } => Entry::Asked(ask),
            Event::AskClosed { id, option, by, .. } => {
                Entry::Answered { id, option, by: record.actor, rule: by.filter(|_| record.actor == Actor::Rule) }
            }
            Event::RulesSaved { rules, scope } => {
                let rules: Vec<_> = rules.iter().map(ToString::to_string).collect();
                let whom = match scope {
                    Scope::Thread => "this thread",
                    Scope::Project => "this project",
                    Scope::User => "every project",
                };
                Entry::Note { topic: Topic::Other, text: format!("Saved for {whom}: {}.", rules.join("; ")) }
            }
            Event::Decision { subject, allowed: false, rule, .. } => Entry::Rejected { subject, rule },
            Event::ScriptEnded(ran) => {
                let (what, how) =
                    (if ran.setup { "setup" } else { "check" }, if ran.passed { "passed" } else { "failed" });
                Entry::Note { topic: Topic::Other, text: format!("The {what} {how}: {}", ran.command) }
            }
            Event::Note { topic, text } => Entry::Note { topic, text },
            Event::TurnEnded(ending) if record.turn == self.turn => return self.end(ending),
            // It was cancelled in the queue, which says nothing about the turn that is running.
            Event::TurnEnded(ending) => Entry::TurnEnded { ending, files_changed: 0 },
            _ => return vec![],
        };
        vec![entry]
    }

    fn say(&mut self, id: Value, block: &Value) -> Option<Entry> {
        let Some(text) = block["text"].as_str() else { return Some(Entry::Attachment(describe(block))) };
        let starts = self.message.as_ref() != Some(&id);
        let said = take(&mut self.said, |(known, _)| *known == id).map_or(0, |(_, said)| said);
        keep(&mut self.said, (id.clone(), said + text.len()));
        self.message = Some(id);
        (!text.is_empty()).then(|| Entry::Message { text: text.to_owned(), starts })
    }

    /// A whole message usually repeats its chunks, and what was shown cannot be taken back. So only the rest is new.
    fn restate(&mut self, id: Value, blocks: &[Value]) -> Vec<Entry> {
        let said = self.said.iter().find(|(known, _)| *known == id).map(|(_, said)| *said);
        let Some(said) = said.filter(|said| *said > 0) else {
            return blocks.iter().filter_map(|block| self.say(id.clone(), block)).collect();
        };
        let text: String = blocks.iter().filter_map(|block| block["text"].as_str()).collect();
        self.say(id, &serde_json::json!({"text": text.get(said..).unwrap_or_default()})).into_iter().collect()
    }

    fn subagent(&mut self, id: String, title: Option<String>, state: Option<Value>) -> Option<Entry> {
        let (_, old_title, old_state) = take(&mut self.subagents, |(known, ..)| *known == id).unwrap_or_default();
        let title = title.unwrap_or(if old_title.is_empty() { id.clone() } else { old_title });
        let state = match state.as_ref().and_then(|state| state["state"].as_str()) {
            Some("idle") if !old_state.is_empty() => "finished",
            None if !old_state.is_empty() => &old_state,
            _ => "started",
        };
        keep(&mut self.subagents, (id, title.clone(), state.into()));
        (state != old_state).then(|| Entry::Subagent { title, state: state.into() })
    }

    fn end(&mut self, ending: Box<Ending>) -> Vec<Entry> {
        let unfinished = std::mem::take(&mut self.open);
        let mut entries: Vec<_> = unfinished.iter().map(|call| Entry::ToolCall(self.with_output(call))).collect();
        self.shown.extend(unfinished);
        entries.push(Entry::TurnEnded { ending, files_changed: self.files.len().max(self.counted) });
        entries
    }

    /// Shows a write with the tool call that it serves, or by itself if none is open.
    fn written(&mut self, path: String, patch: String) -> Option<Entry> {
        self.changed(path.clone());
        let serves = self.open.iter().rposition(|call| call.paths.contains(&path)).or(self.open.len().checked_sub(1));
        if let Some(call) = serves.and_then(|at| self.open.get_mut(at)) {
            if call.paths.len() <= 1 {
                call.patches = vec![patch];
            }
            return None;
        }
        let (title, status) = (format!("Write {path}"), CallStatus::Completed);
        Some(Entry::ToolCall(ToolCall {
            title,
            status,
            patches: vec![patch],
            paths: vec![path],
            ..ToolCall::default()
        }))
    }

    fn changed(&mut self, path: String) {
        if self.files.len() < MAX_FILES {
            self.files.insert(path);
        }
    }

    fn replan(&mut self, plan: &Value) -> Option<Entry> {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let steps: Vec<_> = (items(&plan["entries"]))
            .map(|entry| PlanStep { text: text(&entry["content"]), status: text(&entry["status"]) })
            .collect();
        let changed = steps != self.plan && !steps.is_empty();
        self.plan = steps;
        changed.then(|| Entry::Plan(self.plan.clone()))
    }

    /// Applies an update, and returns the call if that ended it.
    fn upsert(&mut self, fields: &Map<String, Value>) -> Option<ToolCall> {
        let id = fields.get("toolCallId")?.as_str()?;
        let known = take(&mut self.open, |call| call.id == id).or_else(|| take(&mut self.shown, |call| call.id == id));
        let mut call = known.unwrap_or_else(|| ToolCall { id: id.to_owned(), ..ToolCall::default() });
        let before = call.status;
        call.patch(fields);
        if call.status == CallStatus::Unfinished {
            keep(&mut self.open, call);
            return None;
        }
        keep(&mut self.shown, ToolCall { patches: vec![], output: String::new(), ..call.clone() });
        if call.status == before {
            return None;
        }
        for terminal in &call.terminals {
            call.output += &take(&mut self.terminals, |(id, _)| id == terminal).unwrap_or_default().1;
        }
        if call.changes_files() {
            call.paths.iter().for_each(|path| self.changed(path.clone()));
        }
        Some(call)
    }
}

impl ToolCall {
    /// It after an update that came once it had ended, which takes nothing away.
    pub(crate) fn amended(&self, fields: &Map<String, Value>) -> Self {
        let mut call = self.clone();
        call.patch(fields);
        if call.output.is_empty() {
            call.output.clone_from(&self.output);
        }
        call
    }

    pub fn changes_files(&self) -> bool {
        let edits = !self.patches.is_empty() || matches!(self.kind.as_str(), "edit" | "delete" | "move");
        self.status == CallStatus::Completed && edits
    }

    fn touch(&mut self, place: &Value) {
        if let Some(path) = place["path"].as_str().filter(|path| !self.paths.iter().any(|known| known == path)) {
            self.paths.push(path.to_owned());
        }
    }

    /// Takes in one item of its content.
    fn add(&mut self, item: &Value) {
        items(&item["changes"]).for_each(|change| self.touch(change));
        self.patches.extend(item["patch"]["text"].as_str().map(str::to_owned));
        self.terminals.extend(item["terminalId"].as_str().map(str::to_owned));
        match &item["content"] {
            Value::Null => {}
            block if block["text"].is_string() => {
                self.output = crate::tail(&format!("{}{}", self.output, describe(block)), OUTPUT_TAIL).to_owned();
            }
            block => keep(&mut self.attachments, describe(block)),
        }
    }

    fn patch(&mut self, fields: &Map<String, Value>) {
        let text = |name| fields.get(name).and_then(Value::as_str);
        self.title = text("title").map_or(std::mem::take(&mut self.title), str::to_owned);
        self.kind = text("kind").map_or(std::mem::take(&mut self.kind), str::to_owned);
        self.status = match text("status") {
            None => self.status,
            Some("completed") => CallStatus::Completed,
            Some("failed") => CallStatus::Failed,
            Some("cancelled") => CallStatus::Cancelled,
            Some(_) => CallStatus::Unfinished,
        };
        self.by_subagent |= fields.contains_key("subagent");
        fields.get("locations").into_iter().flat_map(items).for_each(|place| self.touch(place));
        if let Some(Value::Array(content)) = fields.get("content") {
            // Agents replace a diff with "File written" at the end; the reader still wants the diff.
            if content.iter().any(|item| item["patch"]["text"].is_string()) {
                self.patches.clear();
            }
            (self.terminals, self.attachments, self.output) = Default::default();
            content.iter().for_each(|item| self.add(item));
        }
        if let Some(raw) = text("rawOutput").filter(|_| self.output.is_empty()) {
            self.output = crate::tail(raw, OUTPUT_TAIL).to_owned();
        }
    }
}

fn items(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().into_iter().flatten()
}

fn take<T>(list: &mut Vec<T>, wanted: impl Fn(&T) -> bool) -> Option<T> {
    Some(list.remove(list.iter().rposition(wanted)?))
}

fn keep<T>(list: &mut Vec<T>, item: T) {
    if list.len() >= MAX_OPEN {
        list.drain(..MAX_OPEN / 2);
    }
    list.push(item);
}
