//! The agent's updates, which the log has in version 2's shape, as either version takes them.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use segue_acp::{Fields, Version};
use segue_model::{Header, Outcome, tail};
use serde_json::{Value, json};

/// Of the messages, calls and terminals that version 1 needs remembered, the oldest are forgotten beyond this many.
const MAX_OPEN: usize = 256;
const OUTPUT_BYTES: usize = 16 << 10;
const KINDS: [&str; 9] = ["read", "edit", "delete", "move", "search", "execute", "think", "fetch", "switch_mode"];

pub struct Lowering {
    version: Version,
    /// How many bytes of each message have gone out.
    said: Vec<(String, usize)>,
    calls: Vec<(String, ToolCall)>,
    terminals: Vec<(String, String)>,
    /// The slash commands, as the agent last described them.
    described: Vec<Value>,
}

#[derive(Default)]
struct ToolCall {
    is_announced: bool,
    has_ended: bool,
    content: Vec<Value>,
}

fn entry<'a, T: Default>(list: &'a mut Vec<(String, T)>, id: &str) -> &'a mut T {
    let at = list.iter().rposition(|(known, _)| known == id).unwrap_or_else(|| {
        list.drain(..(list.len() + 1).saturating_sub(MAX_OPEN));
        list.push((id.into(), T::default()));
        list.len() - 1
    });
    &mut list[at].1
}

fn own_fields<'a>(event: &'a Fields) -> impl Iterator<Item = (&'a str, &'a str)> {
    event.0.iter().map(|(name, value)| (&**name, value.get())).filter(|(name, _)| !Header::FIELDS.contains(name))
}

/// The event's fields are copied, and not parsed.
fn copy(kind: &str, event: &Fields) -> String {
    let mut json = format!(r#"{{"sessionUpdate":"{kind}""#);
    own_fields(event).for_each(|(name, value)| json.extend([",", &Value::from(name).to_string(), ":", value]));
    json + "}"
}

fn parsed(kind: &str, event: &Fields) -> Value {
    serde_json::from_str(&copy(kind, event)).unwrap_or_else(|_| json!({}))
}

impl Lowering {
    pub fn new(version: Version) -> Self {
        Self { version, said: vec![], calls: vec![], terminals: vec![], described: vec![] }
    }

    pub fn begin_turn(&mut self) {
        self.said.clear();
        self.calls.clear();
    }

    /// A call that its turn has left unfinished must not spin for ever.
    pub fn end_turn(&mut self, outcome: Outcome) -> Vec<Value> {
        let status = if self.version == Version::V1 { "failed" } else { "cancelled" };
        let unfinished =
            self.calls.iter_mut().filter(|(_, call)| outcome != Outcome::Done && call.is_announced && !call.has_ended);
        let end = |(id, call): &mut (String, ToolCall)| {
            call.has_ended = true;
            json!({"sessionUpdate": "tool_call_update", "toolCallId": id, "status": status})
        };
        unfinished.map(end).collect()
    }

    pub fn knows_call(&self, id: &str) -> bool {
        self.calls.iter().any(|(known, call)| known == id && call.is_announced)
    }

    pub fn lower(&mut self, kind: &str, event: &Fields) -> Vec<String> {
        let is_first = self.version == Version::V1;
        let update = match kind {
            // A subagent's calls are shown as the agent's, and its words are not part of the conversation.
            _ if event.raw("subagent").is_some() && !kind.starts_with("tool_call") && !kind.starts_with("terminal") => {
                return vec![];
            }
            "agent_message_chunk" | "agent_thought_chunk" => {
                if is_first {
                    let text =
                        event.raw("content").and_then(Fields::of).and_then(|block| Some(block.text("text")?.len()));
                    *entry(&mut self.said, &format!("{kind}{}", event.text("messageId").unwrap_or_default())) +=
                        text.unwrap_or(1);
                }
                return vec![copy(kind, event)];
            }
            "agent_message" | "agent_thought" if is_first => return self.restate(&format!("{kind}_chunk"), event),
            "tool_call_update" => self.tool_call(parsed(kind, event)),
            "tool_call_content_chunk" if is_first => {
                let id = event.text("toolCallId").unwrap_or_default();
                let content = &mut entry(&mut self.calls, &id).content;
                content.extend(event.get::<Value>("content"));
                content.drain(..content.len().saturating_sub(MAX_OPEN));
                let update = json!({"toolCallId": id, "content": content});
                self.tool_call(update)
            }
            "terminal_update" | "terminal_output_chunk" => return self.terminal(parsed(kind, event)),
            "plan_update" if is_first => plan(&event.get("plan").unwrap_or_default()),
            "plan_removed" if is_first => plan(&Value::Null),
            "usage_update" if is_first && (event.raw("used").is_none() || event.raw("size").is_none()) => return vec![],
            "available_commands_update" => {
                self.described = event.get("availableCommands").unwrap_or_default();
                self.commands(&self.described)
            }
            "usage_update" | "notice" => return vec![copy(kind, event)],
            "agent_message"
            | "agent_thought"
            | "tool_call_content_chunk"
            | "plan_update"
            | "plan_removed"
            | "compaction_update"
            | "compaction_summary_chunk"
                if !is_first =>
            {
                return vec![copy(kind, event)];
            }
            "unknown_update" if !is_first => return event.raw("update").map(ToString::to_string).into_iter().collect(),
            _ => return vec![],
        };
        vec![update.to_string()]
    }

    /// The daemon keeps only their names, and the editor must not lose the descriptions that it has.
    pub fn commands_named(&self, names: &[String]) -> Value {
        let known = |name| self.described.iter().find(|command| command["name"].as_str() == Some(name)).cloned();
        self.commands(&Vec::from_iter(names.iter().map(|name| known(name.as_str()).unwrap_or(json!({"name": name})))))
    }

    fn commands(&self, commands: &[Value]) -> Value {
        let commands: Vec<_> = commands.iter().filter_map(|command| self.version.slash_command(command)).collect();
        json!({"sessionUpdate": "available_commands_update", "availableCommands": commands})
    }

    /// Version 1 cannot take back what was said, so of a whole message only the rest is sent.
    fn restate(&mut self, kind: &str, event: &Fields) -> Vec<String> {
        let (id, mut blocks) =
            (event.text("messageId").unwrap_or_default(), event.get::<Vec<Value>>("content").unwrap_or_default());
        let (said, text) = (
            entry(&mut self.said, &format!("{kind}{id}")),
            String::from_iter(blocks.iter().filter_map(|block| block["text"].as_str())),
        );
        if *said > 0 {
            blocks = text
                .get(*said..)
                .filter(|rest| !rest.is_empty())
                .map(|rest| json!({"type": "text", "text": rest}))
                .into_iter()
                .collect();
        }
        *said = text.len().max(*said);
        blocks
            .into_iter()
            .map(|block| json!({"sessionUpdate": kind, "messageId": id, "content": block}).to_string())
            .collect()
    }

    pub fn tool_call(&mut self, mut update: Value) -> Value {
        let Some(fields) = update.as_object_mut() else { return update };
        // Segue offers no way to cancel one call, and has no session for a subagent.
        fields.remove("capabilities");
        fields
            .get_mut("content")
            .and_then(Value::as_array_mut)
            .into_iter()
            .for_each(|items| items.retain(|item| item["type"] != "session"));
        let call = entry(&mut self.calls, fields.get("toolCallId").and_then(Value::as_str).unwrap_or_default());
        let (is_new, status) =
            (!std::mem::replace(&mut call.is_announced, true), fields.get("status").and_then(Value::as_str));
        call.has_ended = status.map_or(call.has_ended, |status| matches!(status, "completed" | "failed" | "cancelled"));
        if self.version == Version::V2 {
            update["sessionUpdate"] = "tool_call_update".into();
            return update;
        }
        let status = status.map(|status| match status {
            "pending" | "completed" | "failed" => status.to_owned(),
            _ => if status == "cancelled" { "failed" } else { "in_progress" }.into(),
        });
        fields.retain(|_, value| !value.is_null());
        fields.extend(status.map(|status| ("status".into(), status.into())));
        fields
            .get_mut("kind")
            .filter(|kind| !KINDS.iter().any(|known| **kind == *known))
            .into_iter()
            .for_each(|kind| *kind = "other".into());
        fields.insert("sessionUpdate".into(), if is_new { "tool_call" } else { "tool_call_update" }.into());
        if is_new {
            fields.entry("title").or_insert("Tool call".into());
        }
        if let Some(Value::Array(content)) = fields.remove("content") {
            let item = |item: &Value| match item["type"].as_str() {
                Some("content") => vec![item.clone()],
                Some("diff") => crate::diffs::before_and_after(item),
                Some("terminal") => self
                    .terminals
                    .iter()
                    .filter(|(id, _)| item["terminalId"] == **id)
                    .map(|(_, printed)| code_block(printed))
                    .collect(),
                _ => vec![],
            };
            fields.insert("content".into(), content.iter().flat_map(item).collect());
            call.content = content;
        }
        // What is large is kept only while more may be added to it.
        if call.has_ended {
            call.content.retain(|item| item["type"] == "terminal");
        }
        update
    }

    /// In version 1 only the client has terminals, so the output goes into the calls that show it.
    fn terminal(&mut self, mut update: Value) -> Vec<String> {
        let Some(fields) = update.as_object_mut() else { return vec![] };
        let (more, whole) = (fields.remove("text"), fields.remove("output"));
        let (more, whole) = (more.as_ref().and_then(Value::as_str), whole.as_ref().and_then(Value::as_str));
        if self.version == Version::V2 {
            fields.extend(more.map(|text| ("data".into(), STANDARD.encode(text).into())));
            fields.extend(whole.map(|text| ("output".into(), json!({"data": STANDARD.encode(text)}))));
            fields.remove("capabilities");
            return vec![update.to_string()];
        }
        let id = update["terminalId"].as_str().unwrap_or_default();
        let printed = entry(&mut self.terminals, id);
        *printed = tail(&[whole.unwrap_or(printed), more.unwrap_or_default()].concat(), OUTPUT_BYTES).into();
        let showing = self
            .calls
            .iter()
            .filter(|(_, call)| more.or(whole).is_some() && call.content.iter().any(|item| item["terminalId"] == id));
        let updates: Vec<_> = showing.map(|(id, call)| json!({"toolCallId": id, "content": call.content})).collect();
        updates.into_iter().map(|update| self.tool_call(update).to_string()).collect()
    }
}

/// Editors show text as Markdown, and this stays as it is there.
pub fn code_block(text: &str) -> Value {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or_default();
    let fence = "`".repeat(longest.max(2) + 1);
    json!({"type": "content", "content": {"type": "text", "text": format!("{fence}\n{}\n{fence}", text.trim_end())}})
}

fn plan(plan: &Value) -> Value {
    let step = |entry: &Value| {
        let priority = ["high", "low"].into_iter().find(|known| entry["priority"] == *known).unwrap_or("medium");
        let status =
            ["in_progress", "completed"].into_iter().find(|known| entry["status"] == *known).unwrap_or("pending");
        Some(json!({"content": entry["content"].as_str()?, "priority": priority, "status": status}))
    };
    // One that is written out has `content` like a step.
    let entries =
        plan["entries"].as_array().into_iter().flatten().chain([plan]).filter(|entry| entry["status"] != "cancelled");
    json!({"sessionUpdate": "plan", "entries": Vec::from_iter(entries.filter_map(step))})
}
