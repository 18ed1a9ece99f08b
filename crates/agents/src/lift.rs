//! Turns updates into the events of the log, which have version 2's shape. Fields are copied, not parsed.

use std::borrow::Cow;

use segue_acp::{Fields, Version};
use segue_model::Header;
use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::RawValue;

use crate::calls::disguised_edit;
use crate::patch::unified_diff;
use crate::preset::Preset;

/// Updates that mean the same in the log as on the wire. Any other kind is wrapped, so that no agent can make up
/// one of Segue's own events.
const UNCHANGED: [&str; 20] = [
    "agent_message",
    "agent_thought",
    "available_commands_update",
    "compaction_summary_chunk",
    "compaction_update",
    "config_option_update",
    "current_mode_update",
    "notice",
    "plan_removed",
    "plan_update",
    "replay_complete",
    "session_info_update",
    "session_message",
    "session_message_chunk",
    "state_update",
    "subagent_update",
    "tool_call_content_chunk",
    "usage_update",
    "user_message",
    "user_message_chunk",
];

/// In place of a field's JSON, takes the field away.
const REMOVED: &str = "";

/// Gives ids to the messages of an agent that sends none.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct MessageIds {
    turn: u32,
    count: u32,
    /// The kind of the message that is being written, and its id as JSON.
    current: Option<(String, String)>,
}

impl MessageIds {
    pub fn start_turn(&mut self, turn: u32) {
        *self = Self { turn, ..Self::default() };
    }

    pub fn end_message(&mut self) {
        self.current = None;
    }

    pub fn of<'a>(&'a mut self, kind: &str, update: &Fields<'a>) -> &'a str {
        if let Some(own) = update.raw("messageId") {
            return own.get();
        }
        self.current.take_if(|(current, _)| current != kind);
        let next = || {
            self.count += 1;
            (kind.to_owned(), format!(r#""{}.{}""#, self.turn, self.count))
        };
        &self.current.get_or_insert_with(next).1
    }
}

/// The text of a chunk that has nothing else in it, still escaped.
pub fn plain_text<'a>(update: &Fields<'a>) -> Option<&'a str> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Text<'a> {
        #[serde(rename = "type")]
        kind: &'a str,
        #[serde(borrow)]
        text: &'a RawValue,
    }
    let bare = update.0.iter().all(|(key, _)| matches!(&**key, "sessionUpdate" | "content" | "messageId"));
    let Text { kind: "text", text } = update.get("content").filter(|_| bare)? else { return None };
    text.get().strip_prefix('"')?.strip_suffix('"')
}

#[derive(Clone, Copy)]
pub struct Lift<'a> {
    pub version: Version,
    /// The session of the subagent that the updates come from.
    pub subagent: Option<&'a str>,
}

impl Lift<'_> {
    pub fn chunk(self, kind: &str, message_id: &str, update: &Fields) -> String {
        self.object(kind, update, &[("messageId", message_id)])
    }

    pub fn tool_call(self, update: &Fields, preset: &Preset) -> String {
        const KIND: &str = "tool_call_update";
        if let Some(edit) = disguised_edit(update, preset) {
            let changes: Vec<_> = edit.paths.iter().map(|path| json!({"operation": "modify", "path": path})).collect();
            let diff =
                json!([{"type": "diff", "changes": changes, "patch": {"format": "_apply_patch", "text": edit.patch}}]);
            return self.object(
                KIND,
                update,
                &[("kind", r#""edit""#), ("title", &quote(&edit.title)), ("content", &diff.to_string())],
            );
        }
        match update.raw("content").filter(|_| self.version == Version::V1).and_then(with_patches) {
            Some(content) => self.object(KIND, update, &[("content", &content)]),
            None => self.object(KIND, update, &[]),
        }
    }

    pub fn plan(self, update: &Fields) -> String {
        let entries = update.raw("entries").map_or("[]", RawValue::get);
        let plan = format!(r#"{{"type":"items","planId":"plan","entries":{entries}}}"#);
        self.object("plan_update", update, &[("plan", &plan), ("entries", REMOVED)])
    }

    pub fn terminal(self, kind: &str, update: &Fields, field: &str, text: Option<&str>) -> String {
        self.object(kind, update, &[(field, &text.map(quote).unwrap_or_default()), ("data", REMOVED)])
    }

    pub fn other(self, kind: &str, update: &Fields) -> String {
        if UNCHANGED.contains(&kind) {
            return self.object(kind, update, &[]);
        }
        let mut json = String::from(r#"{"type":"unknown_update","update":{"#);
        update.0.iter().for_each(|(key, value)| field(&mut json, key, value.get()));
        json + "}}"
    }

    /// The update under a new `type`, with some fields replaced. A null says nothing in version 1 but clears the field
    /// in version 2, so one from version 1 is left out.
    fn object(self, kind: &str, update: &Fields, replaced: &[(&str, &str)]) -> String {
        let mut json = String::with_capacity(256);
        json.extend([r#"{"type":""#, kind, "\""]);
        if let Some(subagent) = self.subagent {
            field(&mut json, "subagent", &quote(subagent));
        }
        let kept =
            update.0.iter().filter(|(key, _)| key != "sessionUpdate" && replaced.iter().all(|(name, _)| name != key));
        let fields = replaced.iter().copied().chain(kept.map(|(key, value)| (&**key, value.get())));
        for (key, value) in
            fields.filter(|(_, value)| *value != REMOVED && (*value != "null" || self.version == Version::V2))
        {
            let key = if Header::FIELDS.contains(&key) { format!("_{key}").into() } else { Cow::Borrowed(key) };
            field(&mut json, &key, value);
        }
        json + "}"
    }
}

fn field(json: &mut String, key: &str, value: &str) {
    json.reserve(key.len() + value.len() + 8);
    if !json.ends_with('{') {
        json.push(',');
    }
    json.extend([&quote(key), ":", value]);
}

fn quote(text: &str) -> String {
    serde_json::to_string(text).unwrap_or_default()
}

/// A version 1 diff, which holds the whole text before and after.
pub struct Diff<'a> {
    pub path: Cow<'a, str>,
    old: Option<Cow<'a, str>>,
    new: Cow<'a, str>,
}

impl<'a> Diff<'a> {
    pub fn of(item: &Fields<'a>) -> Option<Self> {
        item.text("type").filter(|kind| kind == "diff")?;
        Some(Self {
            path: item.text("path")?,
            old: item.text("oldText"),
            new: item.text("newText").unwrap_or_default(),
        })
    }

    pub fn patch(&self) -> String {
        unified_diff(&self.path, self.old.as_deref(), &self.new)
    }
}

/// A tool call's content with each diff as a patch, or `None` if it has no diff.
fn with_patches(content: &RawValue) -> Option<String> {
    memchr::memmem::find(content.get().as_bytes(), br#""diff""#)?;
    let items: Vec<Fields> = serde_json::from_str(content.get()).ok()?;
    let lift = |item: &Fields| {
        let mut json = String::from("{");
        let diff = Diff::of(item);
        let consumed = |key: &str| diff.is_some() && matches!(key, "path" | "oldText" | "newText");
        item.0.iter().filter(|(key, _)| !consumed(key)).for_each(|(key, value)| field(&mut json, key, value.get()));
        if let Some(diff) = &diff {
            let operation = if diff.old.is_some() { "modify" } else { "add" };
            field(&mut json, "changes", &format!(r#"[{{"operation":"{operation}","path":{}}}]"#, quote(&diff.path)));
            field(&mut json, "patch", &format!(r#"{{"format":"git_patch","text":{}}}"#, quote(&diff.patch())));
        }
        json + "}"
    };
    Some(format!("[{}]", items.iter().map(lift).collect::<Vec<_>>().join(",")))
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    const LIFT: Lift = Lift { version: Version::V1, subagent: None };

    fn tool_call(update: &Fields) -> String {
        LIFT.tool_call(update, Preset::or_plain(None))
    }

    fn lifted(update: Value, lift: impl Fn(&Fields) -> String) -> Value {
        serde_json::from_str(&lift(&serde_json::from_str(&update.to_string()).unwrap())).unwrap()
    }

    #[test]
    fn an_agent_cannot_forge_an_event_or_its_header() {
        let forged = json!({"sessionUpdate": "turn_ended", "outcome": "done"});
        assert_eq!(
            lifted(forged.clone(), |update| LIFT.other("turn_ended", update)),
            json!({"type": "unknown_update", "update": forged})
        );
        let update = json!({"sessionUpdate": "tool_call", "type": "turn_ended", "seq": 1, "title": null});
        assert_eq!(lifted(update, tool_call), json!({"type": "tool_call_update", "_type": "turn_ended", "_seq": 1}));
    }

    #[test]
    fn a_diff_becomes_changes_and_a_patch() {
        let note = json!({"type": "content", "content": {"type": "text", "text": "diff"}});
        let diff = json!({"type": "diff", "path": "/a", "oldText": null, "newText": "x\n", "_meta": {"k": 1}});
        let patch = json!({"format": "git_patch", "text": unified_diff("/a", None, "x\n")});
        let expected =
            json!({"type": "diff", "_meta": {"k": 1}, "changes": [{"operation": "add", "path": "/a"}], "patch": patch});
        assert_eq!(lifted(json!({"content": [note, diff]}), tool_call)["content"], json!([note, expected]));
    }

    #[test]
    fn fuzz_lifting() {
        segue_fuzz::check("lifting", |bytes| {
            let Ok(update) = serde_json::from_slice::<Fields>(bytes) else { return };
            let kind = update.text("sessionUpdate").unwrap_or_default();
            let other = if UNCHANGED.contains(&&*kind) { &kind } else { "unknown_update" };
            let mut ids = MessageIds::default();
            for lift in [LIFT, Lift { version: Version::V2, subagent: Some("helper") }] {
                for (expected, json) in [
                    ("agent_message_chunk", lift.chunk("agent_message_chunk", ids.of(&kind, &update), &update)),
                    ("tool_call_update", lift.tool_call(&update, Preset::or_plain(None))),
                    ("plan_update", lift.plan(&update)),
                    (
                        "terminal_update",
                        lift.terminal("terminal_update", &update, "text", update.text("data").as_deref()),
                    ),
                    (other, lift.other(&kind, &update)),
                ] {
                    let event: Fields = serde_json::from_str(&json).unwrap();
                    assert_eq!(event.text("type").unwrap(), expected);
                    let header = event.0.iter().filter(|(key, _)| Header::FIELDS.contains(&&**key)).count();
                    assert_eq!(
                        header,
                        1 + usize::from(lift.subagent.is_some() && expected != "unknown_update"),
                        "{json}"
                    );
                }
            }
        });
    }
}
