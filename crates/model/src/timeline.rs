//! The transcript as items that a page can keep by id, and replace as they change.

use std::collections::{BTreeMap, VecDeque};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::media::{self, Media};
use crate::transcript::{CallStatus, Entry, Fold, PlanStep, ToolCall};
use crate::{Actor, Ask, Ending, Event, Header, Millis, Ran, Record, Settings, Topic};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Item {
    pub id: String,
    /// Items are shown in the order of this, and then of their arrival.
    pub at: u64,
    pub turn: Option<u32>,
    #[serde(with = "crate::rfc3339")]
    #[schemars(with = "String")]
    pub time: Millis,
    #[serde(flatten)]
    pub body: Body,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum Body {
    /// One that is `queued` moves to its place once its turn starts.
    Prompt {
        text: String,
        attachments: Vec<Attachment>,
        queued: bool,
        steers: bool,
    },
    Started {
        settings: Box<Settings>,
    },
    /// Markdown.
    Message {
        text: String,
    },
    Thought {
        text: String,
    },
    Attachment {
        attachment: Attachment,
    },
    Tool {
        title: String,
        tool: String,
        status: CallStatus,
        paths: Vec<String>,
        patches: Vec<String>,
        output: String,
        attachments: Vec<Attachment>,
        by_subagent: bool,
    },
    Plan {
        steps: Vec<PlanStep>,
    },
    Ask {
        ask: Box<Ask>,
        answer: Option<String>,
    },
    Switched {
        from: String,
        to: String,
        reason: String,
    },
    /// The exact text that an agent was sent ahead of the prompt.
    Brief {
        agent: String,
        text: String,
        is_memory: bool,
    },
    Note {
        topic: Topic,
        text: String,
    },
    Check {
        ran: Box<Ran>,
    },
    /// Without `is_last`, only a leg has ended, and the turn goes on.
    Ended {
        ending: Box<Ending>,
        files_changed: usize,
        is_last: bool,
    },
    /// How full the model's context is. It has no place among the others.
    Context {
        used: u64,
        size: u64,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Attachment {
    pub name: String,
    pub mime_type: Option<String>,
    pub bytes: usize,
    /// Where the API has its bytes. A link has none.
    pub path: Option<String>,
}

/// One line of a live view.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Frame {
    /// The end of the thread, in place of all that the viewer had.
    Page(ItemPage),
    /// It is new, or takes the place of the one with its id.
    Item {
        item: Box<Item>,
    },
    /// More text for a message or a thought.
    Append {
        id: String,
        text: String,
    },
    /// Something has changed in the threads, the inbox, the jobs or the settings.
    Changed,
    /// For the seat that the viewer has named.
    Delivery {
        delivery: Box<crate::Delivery>,
    },
    Heartbeat,
    Error {
        error: crate::Error,
    },
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ItemPage {
    pub items: Vec<Item>,
    /// The cursor for the page before this, if there is one. An item that is in both is whole in the earlier.
    pub before: Option<u64>,
}

#[derive(Default)]
pub struct Timeline {
    fold: Fold,
    /// What may still change. A message's text is not kept.
    open: Vec<Item>,
    /// The message or thought that the next chunk of its kind adds to.
    speaking: Option<(bool, String)>,
    /// The tool calls that have ended and when, so that a late update is not taken for a new one.
    ended: BTreeMap<String, u64>,
    /// The latest of those, which a late update still changes.
    amendable: VecDeque<(Item, ToolCall)>,
    /// The earliest turn of which an event went on with something that it had not seen begin.
    orphan: Option<u32>,
}

const MAX_OPEN: usize = 1024;
const MAX_AMENDABLE: usize = 16;

fn attachments(seq: u64, event: &Event) -> Vec<Attachment> {
    let of = |(media, index): (Media, u32)| Attachment {
        name: media.name.unwrap_or("attachment").into(),
        mime_type: media.mime_type.map(Into::into),
        bytes: media.bytes(),
        path: Some(format!("/api/media/{seq}/{index}")),
    };
    Media::with_prompts(event).into_iter().zip(0..).map(of).collect()
}

fn typed(content: &[Value]) -> String {
    content.iter().filter(|block| Media::of(block).is_none()).map(media::describe).collect()
}

impl Timeline {
    /// Where the first item begins that may still change.
    pub fn oldest_open(&self) -> Option<u64> {
        self.open.iter().map(|item| item.at).min()
    }

    /// Where the message or thought begins that is still growing.
    pub fn speaks_since(&self) -> Option<u64> {
        let (_, id) = self.speaking.as_ref()?;
        self.open.iter().rfind(|item| item.id == *id).map(|item| item.at)
    }

    /// A fold that began inside this turn has missed something, and must begin again at its prompt.
    pub fn take_orphan(&mut self) -> Option<u32> {
        self.orphan.take()
    }

    fn remember(&mut self, item: Item, call: ToolCall, seq: u64) {
        if self.ended.len() > 4 * MAX_OPEN {
            let mut ends: Vec<_> = self.ended.values().copied().collect();
            let middle = *ends.select_nth_unstable(2 * MAX_OPEN).1;
            self.ended.retain(|_, end| *end > middle);
        }
        self.ended.insert(item.id.clone(), seq);
        self.amendable.drain(..self.amendable.len().saturating_sub(MAX_AMENDABLE - 1));
        self.amendable.push_back((item, call));
    }

    pub fn apply_line(&mut self, line: &[u8], frames: &mut Vec<Frame>) {
        let Some(Header { kind, .. }) = Header::peek(line) else { return };
        // An update that is malformed has nothing to show.
        let Ok(record) = serde_json::from_slice::<Record>(line) else { return };
        let blank = Item {
            id: record.seq.to_string(),
            at: record.seq,
            turn: record.turn,
            time: record.time,
            body: Body::Context { used: 0, size: 0 },
        };
        if kind == "usage_update" {
            let usage: Value = serde_json::from_slice(line).unwrap_or_default();
            let body =
                usage["used"].as_u64().zip(usage["size"].as_u64()).map(|(used, size)| Body::Context { used, size });
            return frames
                .extend(body.map(|body| Frame::Item { item: Item { id: "context".into(), body, ..blank }.into() }));
        }
        Step { timeline: self, frames, blank, made: 0 }.apply(record);
    }
}

/// What one event does.
struct Step<'a> {
    timeline: &'a mut Timeline,
    frames: &'a mut Vec<Frame>,
    blank: Item,
    made: u32,
}

impl Step<'_> {
    fn apply(&mut self, record: Record) {
        let (mut media, turn) = (attachments(record.seq, &record.event), record.turn.unwrap_or_default());
        if self.is_orphan(&record.event, turn) {
            self.timeline.orphan = Some(self.timeline.orphan.map_or(turn, |other| other.min(turn)));
        }
        let own = match &record.event {
            Event::Prompt { content, .. } | Event::PromptEdited { content } => {
                let is_queued = !matches!(record.event, Event::Prompt { queued: false, .. });
                let body = Body::Prompt { text: typed(content), attachments: media, queued: is_queued, steers: false };
                return self.put(format!("prompt-{turn}"), body, is_queued);
            }
            Event::Steered { content } => Some(Body::Prompt {
                text: typed(content),
                attachments: std::mem::take(&mut media),
                queued: false,
                steers: true,
            }),
            Event::Switched { from, to, reason } => {
                Some(Body::Switched { from: from.clone(), to: to.clone(), reason: reason.clone() })
            }
            Event::ScriptEnded(ran) => Some(Body::Check { ran: ran.clone() }),
            Event::TurnStarted { .. } | Event::TurnEnded(_) => {
                self.dequeue(turn);
                None
            }
            _ => None,
        };
        if let Some(body) = own {
            return self.add(body);
        }
        let touched = self.timeline.fold.call_of(&record.event);
        let is_meant = |(item, call): &(Item, ToolCall)| item.turn == record.turn && touched.as_ref() == Some(&call.id);
        if let (Event::ToolCallUpdate(fields), Some(at)) =
            (&record.event, self.timeline.amendable.iter().rposition(is_meant))
            && let Some((item, call)) = self.timeline.amendable.remove(at)
        {
            let call = call.amended(fields);
            self.timeline.ended.remove(&item.id);
            self.timeline.open.push(item);
            let is_open = call.status == CallStatus::Unfinished;
            self.tool(call, &mut media, is_open);
        }
        for entry in self.timeline.fold.apply(record) {
            self.entry(entry, &mut media);
        }
        if let Some(call) = touched.and_then(|id| self.timeline.fold.open_call(&id)) {
            self.tool(call, &mut media, true);
        }
    }

    fn is_orphan(&self, event: &Event, turn: u32) -> bool {
        let lacks = |id: String| self.known(&id).is_none() && !self.timeline.ended.contains_key(&id);
        match event {
            Event::TurnStarted { .. } | Event::PromptEdited { .. } => lacks(format!("prompt-{turn}")),
            // It left the queue without running.
            Event::TurnEnded(ending) if ending.duration_ms == 0 => lacks(format!("prompt-{turn}")),
            Event::AskClosed { id, .. } => lacks(format!("ask-{id}")),
            Event::ToolCallUpdate(fields) if fields.contains_key("title") => false,
            _ => self.timeline.fold.call_of(event).is_some_and(|id| lacks(format!("tool-{turn}-{id}"))),
        }
    }

    fn entry(&mut self, entry: Entry, media: &mut Vec<Attachment>) {
        let note = |text| Body::Note { topic: Topic::Other, text };
        let body = match entry {
            Entry::Message { text, starts } => return self.speak(false, text, starts),
            Entry::Thought { text } => return self.speak(true, text, false),
            Entry::ToolCall(call) => return self.tool(call, media, false),
            Entry::Plan(steps) => Body::Plan { steps },
            Entry::Asked(ask) => return self.put(format!("ask-{}", ask.id), Body::Ask { ask, answer: None }, true),
            Entry::Answered { id, option, by, rule } => {
                let id = format!("ask-{id}");
                let Some(Item { body: Body::Ask { ask, .. }, .. }) = self.known(&id).cloned() else { return };
                let said =
                    option.map_or(if by == Actor::User { "Denied" } else { "Withdrawn" }.into(), |option| option.name);
                return self.put(
                    id,
                    Body::Ask { ask, answer: Some(rule.map_or(said.clone(), |rule| format!("{said} ({rule})"))) },
                    false,
                );
            }
            Entry::Attachment(name) if media.is_empty() => {
                Body::Attachment { attachment: Attachment { name, mime_type: None, bytes: 0, path: None } }
            }
            Entry::Attachment(_) => Body::Attachment { attachment: media.remove(0) },
            Entry::TurnStarted(settings) => Body::Started { settings },
            Entry::Continued { ending, .. } => Body::Ended { ending, files_changed: 0, is_last: false },
            Entry::TurnEnded { ending, files_changed } => {
                self.timeline.open.retain(|item| item.turn != self.blank.turn);
                self.timeline.ended.clear();
                Body::Ended { ending, files_changed, is_last: true }
            }
            Entry::Briefed { agent, text } => Body::Brief { agent, text, is_memory: false },
            Entry::Reminded { agent, text, .. } => Body::Brief { agent, text, is_memory: true },
            Entry::Note { topic, text } => Body::Note { topic, text },
            Entry::Rejected { subject, rule } => {
                Body::Note { topic: Topic::Policy, text: format!("Rejected: {subject} ({rule})") }
            }
            Entry::Subagent { title, state } => note(format!("Subagent {title}: {state}")),
            Entry::Model(model) => note(format!("Model: {model}")),
            Entry::Prompt { .. } | Entry::Steered(_) | Entry::Changed(_) => return,
        };
        self.add(body);
    }

    fn known(&self, id: &str) -> Option<&Item> {
        self.timeline.open.iter().rfind(|item| item.id == id)
    }

    fn add(&mut self, body: Body) {
        self.made += 1;
        self.put(format!("{}.{}", self.blank.at, self.made), body, false);
    }

    /// An item keeps the place that it first had.
    fn put(&mut self, id: String, body: Body, stays_open: bool) {
        let old = self.timeline.open.iter().rposition(|item| item.id == id).map(|at| self.timeline.open.remove(at));
        // A prompt that joins the queue does not cut into the message that is being written.
        if old.is_none() && !matches!(body, Body::Prompt { queued: true, .. }) {
            self.fall_silent();
        }
        let item = Item { id, body, ..old.unwrap_or(self.blank.clone()) };
        if stays_open {
            self.timeline.open.drain(..self.timeline.open.len().saturating_sub(MAX_OPEN));
            self.timeline.open.push(item.clone());
        }
        self.frames.push(Frame::Item { item: item.into() });
    }

    fn dequeue(&mut self, turn: u32) {
        let id = format!("prompt-{turn}");
        let Some(Item { body: Body::Prompt { text, attachments, .. }, .. }) = self.known(&id).cloned() else { return };
        self.timeline.open.retain(|item| item.id != id);
        self.put(id, Body::Prompt { text, attachments, queued: false, steers: false }, false);
    }

    fn fall_silent(&mut self) {
        if let Some((_, id)) = self.timeline.speaking.take() {
            self.timeline.open.retain(|item| item.id != id);
        }
    }

    fn speak(&mut self, is_thought: bool, text: String, starts: bool) {
        if let Some((_, id)) =
            self.timeline.speaking.as_ref().filter(|(was_thought, _)| *was_thought == is_thought && !starts)
        {
            return match self.frames.last_mut() {
                Some(Frame::Append { id: last, text: so_far }) if last == id => so_far.push_str(&text),
                _ => self.frames.push(Frame::Append { id: id.clone(), text }),
            };
        }
        self.add(if is_thought { Body::Thought { text } } else { Body::Message { text } });
        let id = format!("{}.{}", self.blank.at, self.made);
        self.timeline.open.push(Item { id: id.clone(), ..self.blank.clone() });
        self.timeline.speaking = Some((is_thought, id));
    }

    fn tool(&mut self, mut call: ToolCall, media: &mut Vec<Attachment>, is_open: bool) {
        let own = if call.id.is_empty() { self.blank.at.to_string() } else { call.id.clone() };
        let id = format!("tool-{}-{own}", self.blank.turn.unwrap_or_default());
        // The fold has dropped the output of a call that has ended, and showing it again would lose that.
        if self.timeline.ended.contains_key(&id) {
            return;
        }
        let mut attachments = std::mem::take(media);
        if let Some(Item { body: Body::Tool { attachments: earlier, .. }, .. }) = self.known(&id) {
            let missing = call.attachments.len().saturating_sub(attachments.len());
            attachments.splice(..0, earlier.iter().take(missing).cloned());
        }
        call.patches.iter_mut().for_each(|patch| *patch = crate::excerpt(patch));
        let ToolCall { title, kind: tool, status, paths, patches, output, by_subagent, .. } = call.clone();
        self.put(id, Body::Tool { title, tool, status, paths, patches, output, attachments, by_subagent }, is_open);
        if let Some(Frame::Item { item }) = self.frames.last().filter(|_| status != CallStatus::Unfinished) {
            self.timeline.remember(Item::clone(item), call, self.blank.at);
        }
    }
}

impl ItemPage {
    /// The items that these frames come to, in order.
    pub fn of(frames: Vec<Frame>) -> Self {
        let (mut items, mut places) = (Vec::<Item>::new(), std::collections::HashMap::new());
        for frame in frames {
            match frame {
                Frame::Item { item } => match places.get(&item.id) {
                    Some(at) => items[*at] = *item,
                    None => {
                        places.insert(item.id.clone(), items.len());
                        items.push(*item);
                    }
                },
                Frame::Append { id, text: more } => {
                    if let Some(Body::Message { text } | Body::Thought { text }) =
                        places.get(&id).map(|at| &mut items[*at].body)
                    {
                        text.push_str(&more);
                    }
                }
                _ => {}
            }
        }
        items.sort_by_key(|item| item.at);
        Self { items, before: None }
    }
}
