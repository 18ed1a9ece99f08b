//! Keeping secrets out of what is exported.

use std::collections::HashSet;
use std::path::Path;

use segue_agents::Masker;
use segue_model::{Caveats, Environment, Result, ThreadInfo};
use serde_json::Value;

use crate::Hub;

/// Chunks are joined up to about this size, and then up to the end of a line.
const JOINED_BYTES: usize = 1 << 20;

/// In these a bare word may be a password, where in a program it is a name.
const SETTINGS_ENDINGS: [&str; 8] = ["cfg", "conf", "ini", "properties", "sh", "txt", "yaml", "yml"];

impl Hub {
    /// Hands over each event, and counts those that had something masked. A secret may be spread over chunks, so each
    /// run of them becomes one.
    pub(super) fn each_masked(
        &self,
        thread: &ThreadInfo,
        masker: &Masker,
        mut take: impl FnMut(Value) -> Result<()>,
    ) -> Result<u64> {
        let (mut open, mut masked, mut secret_calls) = (Vec::<Value>::new(), 0, SecretCalls::default());
        let mut emit = |mut event: Value| {
            masked += u64::from(secret_calls.blank(&mut event) | masker.value(&mut event));
            take(event)
        };
        self.store.each_line(&thread.id, 0..=self.store.last_seq(), |header, line| {
            let Ok(mut event) = serde_json::from_slice::<Value>(line) else { return Ok(()) };
            let Some(new) = chunk_text(&mut event).map(std::mem::take) else {
                // What is not conversation may come in the middle of a word.
                if !matches!(
                    header.kind,
                    "usage_update" | "diagnostic" | "unknown_update" | "session_info_update" | "titled"
                ) {
                    open.drain(..).try_for_each(&mut emit)?;
                }
                return emit(event);
            };
            let same = |run: &Value| {
                ["type", "turn", "messageId", "terminalId", "subagent"].iter().all(|name| run[name] == event[name])
            };
            let at = open.iter().position(same).unwrap_or_else(|| {
                open.push(event.clone());
                open.len() - 1
            });
            let is_long =
                |text: &String| text.len() > JOINED_BYTES && (text.ends_with('\n') || text.len() > 16 * JOINED_BYTES);
            let full = chunk_text(&mut open[at]).is_some_and(|text| {
                text.push_str(&new);
                is_long(text)
            });
            if full || open.len() > 16 { open.drain(..).try_for_each(&mut emit) } else { Ok(()) }
        })?;
        open.into_iter().try_for_each(&mut emit).map(|()| masked)
    }
}

fn chunk_text(event: &mut Value) -> Option<&mut String> {
    let at = match event["type"].as_str()? {
        "agent_message_chunk" | "agent_thought_chunk" => "/content/text",
        "terminal_output_chunk" => "/text",
        _ => return None,
    };
    if let Value::String(text) = event.pointer_mut(at)? { Some(text) } else { None }
}

/// The tool calls that name a file of secrets, all of whose content is one.
#[derive(Default)]
struct SecretCalls(HashSet<String>);

impl SecretCalls {
    /// Blanks what an event holds of such a file, and tells whether it had anything.
    fn blank(&mut self, event: &mut Value) -> bool {
        if event["type"] == "prompt" || event["type"] == "prompt_edited" || event["type"] == "steered" {
            let blocks = event["content"].as_array_mut().into_iter().flatten();
            return blocks.filter(|block| names_secret(block)).fold(false, |any, block| blank(block) | any);
        }
        let call = event["toolCallId"].as_str().map(str::to_owned);
        let secret = names_secret(event) || call.as_ref().is_some_and(|call| self.0.contains(call));
        self.0.extend(call.filter(|_| secret));
        secret && event["type"] != "snapshot" && blank(event)
    }
}

fn names_secret(value: &Value) -> bool {
    let is_secret = |text: &str| segue_policy::is_secret(text.trim_matches(['"', '\'']).as_ref());
    let named = |(name, field): (&String, &Value)| match (name.to_lowercase().as_str(), field) {
        ("command" | "cmd", Value::String(line)) => line.split_whitespace().any(is_secret),
        (name, Value::String(text)) => (name == "uri" || name.ends_with("path")) && is_secret(text),
        ("paths", Value::Array(paths)) => paths.iter().filter_map(Value::as_str).any(is_secret),
        _ => names_secret(field),
    };
    value.as_object().is_some_and(|fields| fields.iter().any(named))
        || value.as_array().is_some_and(|items| items.iter().any(names_secret))
}

/// Hides every string but those that say what kind of thing it was, and which file.
fn blank(value: &mut Value) -> bool {
    const KEPT: [&str; 17] = [
        "actor",
        "command",
        "format",
        "id",
        "kind",
        "mimeType",
        "name",
        "operation",
        "optionId",
        "path",
        "paths",
        "status",
        "thread",
        "time",
        "title",
        "toolCallId",
        "type",
    ];
    match value {
        Value::String(text) => std::mem::replace(text, "***".into()) != "***",
        Value::Array(items) => items.iter_mut().fold(false, |any, item| blank(item) | any),
        Value::Object(fields) => {
            let hidden = fields.iter_mut().filter(|(name, _)| *name != "uri" && !KEPT.contains(&name.as_str()));
            hidden.fold(false, |any, (_, field)| blank(field) | any)
        }
        _ => false,
    }
}

/// Masks each file of a patch, or leaves it out where that would keep the patch from applying.
pub fn patch(patch: &[u8], env: &Environment, caveats: &mut Caveats) -> Vec<u8> {
    let (for_code, for_settings, mut masked) =
        (Masker::for_code(env), Masker::new(env), Vec::with_capacity(patch.len()));
    let lines: Vec<_> = patch.split_inclusive(|byte| *byte == b'\n').collect();
    for file in lines.chunk_by(|_, next| !next.starts_with(b"diff --git ")) {
        let text = String::from_utf8_lossy(&file.concat()).into_owned();
        let name = text.lines().next().and_then(|heading| heading.rsplit_once(" b/")).map_or("", |(_, name)| name);
        let is_settings =
            Path::new(name).extension().is_some_and(|ending| SETTINGS_ENDINGS.iter().any(|known| ending == *known));
        // Masking would only ruin a binary file's encoding.
        let hidden = match text.contains("\nGIT binary patch\n") {
            true => text.as_str().into(),
            false => if is_settings { &for_settings } else { &for_code }.text(&text),
        };
        let pairs = || text.split_inclusive('\n').zip(hidden.split_inclusive('\n'));
        if pairs().any(|(plain, hidden)| plain != hidden && !plain.starts_with('+')) {
            caveats.left_out.push(name.into());
            continue;
        }
        caveats.masked_files.extend((hidden != text).then(|| name.into()));
        // A line that is not masked keeps its bytes, which may not be UTF-8.
        pairs().zip(file).for_each(|((plain, hidden), exact)| {
            masked.extend(if plain == hidden { exact } else { hidden.as_bytes() })
        });
    }
    masked
}
