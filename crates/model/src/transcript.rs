//! The fold from events to what a reader sees. It is incremental and holds only what is still open.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

use crate::{Actor, Ask, AskOption, Ending, Event, Record, Settings, Topic};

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
    TurnStarted(Settings),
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
    Asked(Ask),
    Answered {
        id: String,
        option: Option<AskOption>,
        by: Actor,
    },
    Rejected {
        subject: String,
        rule: String,
    },
    Note {
        topic: Topic,
        text: String,
    },
    TurnEnded {
        ending: Box<Ending>,
        files_changed: usize,
    },
}

#[derive(Debug, Clone, PartialEq)]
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
    terminals: Vec<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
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
    message: Option<Value>,
    plan: Vec<PlanStep>,
}

impl Fold {
    /// The tool call that started last and is still running.
    pub fn running(&self) -> Option<&ToolCall> {
        self.open.last()
    }

    pub fn apply(&mut self, record: Record) -> Vec<Entry> {
        let entry = match record.event {
            Event::Prompt { content, queued, .. } => {
                Entry::Prompt { text: content.iter().map(describe).collect::<Vec<_>>().join("\n"), queued }
            }
            Event::TurnStarted { settings } => {
                *self = Self { turn: record.turn, ..Self::default() };
                Entry::TurnStarted(settings)
            }
            Event::AgentMessageChunk { message_id, content } if content["type"] == "text" => {
                let starts = self.message.as_ref() != Some(&message_id);
                self.message = Some(message_id);
                Entry::Message { text: describe(&content), starts }
            }
            Event::AgentMessageChunk { content, .. } => Entry::Attachment(describe(&content)),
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
            Event::AskClosed { id, option } => Entry::Answered { id, option, by: record.actor },
            Event::Decision { subject, allowed: false, rule, .. } => Entry::Rejected { subject, rule },
            Event::Note { topic, text } => Entry::Note { topic, text },
            Event::TurnEnded(ending) if record.turn == self.turn => return self.end(ending),
            // It was cancelled in the queue, which says nothing about the turn that is running.
            Event::TurnEnded(ending) => Entry::TurnEnded { ending, files_changed: 0 },
            _ => return vec![],
        };
        vec![entry]
    }

    fn end(&mut self, ending: Box<Ending>) -> Vec<Entry> {
        let unfinished = std::mem::take(&mut self.open);
        let mut entries: Vec<_> = unfinished.iter().cloned().map(Entry::ToolCall).collect();
        self.shown.extend(unfinished);
        entries.push(Entry::TurnEnded { ending, files_changed: self.files.len() });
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
        let edits = !call.patches.is_empty() || matches!(call.kind.as_str(), "edit" | "delete" | "move");
        if call.status == CallStatus::Completed && edits {
            call.paths.iter().for_each(|path| self.changed(path.clone()));
        }
        Some(call)
    }
}

impl ToolCall {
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
        let content = fields.get("content").unwrap_or(&Value::Null);
        let changes = items(content).flat_map(|item| items(&item["changes"]));
        for place in fields.get("locations").into_iter().flat_map(items).chain(changes) {
            if let Some(path) = place["path"].as_str().filter(|path| !self.paths.iter().any(|known| known == path)) {
                self.paths.push(path.to_owned());
            }
        }
        let strings = |pointer| -> Vec<String> {
            items(content).filter_map(|item| Some(item.pointer(pointer)?.as_str()?.to_owned())).collect()
        };
        // Agents replace a diff with "File written" at the end; the reader still wants the diff.
        let patches = strings("/patch/text");
        if !patches.is_empty() {
            self.patches = patches;
        }
        if content.is_array() {
            self.terminals = strings("/terminalId");
            self.output = crate::tail(&strings("/content/text").join("\n"), OUTPUT_TAIL).to_owned();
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

/// A content block's text, or a few words on a block that has none.
fn describe(block: &Value) -> String {
    if let Some(text) = block["text"].as_str() {
        return text.to_owned();
    }
    let name = [&block["name"], &block["uri"], &block["resource"]["uri"], &block["mimeType"]];
    let name = name.iter().find_map(|value| value.as_str()).unwrap_or_default();
    format!("[{} {name}]", block["type"].as_str().unwrap_or("content"))
}
