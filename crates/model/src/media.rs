//! Images, sounds and files in content blocks.

use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde_json::{Value, json};

use crate::Event;

/// What still fits in a prompt as base64.
pub const MAX_FILE_BYTES: usize = crate::MAX_PROMPT_BYTES / 4 * 3;

/// The keys in a recording's `_meta` for its words, or for why there are none.
pub const TRANSCRIPT: &str = "segue/transcript";
pub const UNHEARD: &str = "segue/unheard";

/// The formats that models take as images. Any other is a file like the rest.
const IMAGES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];

/// A content block that holds its own data.
#[derive(Debug, PartialEq)]
pub struct Media<'a> {
    /// The last part of its URI, if it has one.
    pub name: Option<&'a str>,
    pub mime_type: Option<&'a str>,
    pub data: Data<'a>,
}

#[derive(Debug, PartialEq)]
pub enum Data<'a> {
    Base64(&'a str),
    Text(&'a str),
}

impl<'a> Media<'a> {
    pub fn of(block: &'a Value) -> Option<Self> {
        let holder = block.get("resource").unwrap_or(block);
        let encoded = holder["data"].as_str().or(holder["blob"].as_str()).map(Data::Base64);
        let data = encoded.or(block["resource"]["text"].as_str().map(Data::Text))?;
        let name = uri(block).and_then(|uri| uri.rsplit(['/', '\\']).next()).filter(|name| !name.is_empty());
        Some(Self { name, mime_type: holder["mimeType"].as_str(), data })
    }

    /// All that the agent sent in one event.
    pub fn in_event(event: &'a Event) -> Vec<Self> {
        let blocks: Vec<&Value> = match event {
            Event::AgentMessageChunk { content, .. } => vec![content],
            Event::AgentMessage { content, .. } => content.iter().flatten().collect(),
            Event::ToolCallContentChunk { content, .. } => vec![&content["content"]],
            Event::ToolCallUpdate(fields) => fields
                .get("content")
                .and_then(Value::as_array)
                .into_iter()
                .flatten()
                .map(|item| &item["content"])
                .collect(),
            _ => vec![],
        };
        blocks.into_iter().filter_map(Self::of).collect()
    }

    /// The same, or all that the user sent.
    pub fn with_prompts(event: &'a Event) -> Vec<Self> {
        match event {
            Event::Prompt { content, .. } | Event::PromptEdited { content } | Event::Steered { content } => {
                content.iter().filter_map(Self::of).collect()
            }
            _ => Self::in_event(event),
        }
    }

    pub fn bytes(&self) -> usize {
        match self.data {
            Data::Base64(text) => text.trim_end_matches('=').len() * 3 / 4,
            Data::Text(text) => text.len(),
        }
    }
}

/// Where a block came from. Audio has no field for that, so Segue's own clients put it in `_meta`.
pub fn uri(block: &Value) -> Option<&str> {
    [&block["uri"], &block["resource"]["uri"], &block["_meta"]["segue/uri"]].into_iter().find_map(Value::as_str)
}

/// A content block's text, or a few words on a block that has none.
pub fn describe(block: &Value) -> String {
    let kind = block["type"].as_str().unwrap_or("content");
    match (block["text"].as_str(), Media::of(block)) {
        (Some(text), _) => text.to_owned(),
        (_, Some(media)) => {
            let name = media.name.or(media.mime_type).unwrap_or_default();
            let words = block["_meta"][TRANSCRIPT].as_str().map(|words| format!(": {words}")).unwrap_or_default();
            format!("[{} {name}, {} KB{words}]", kind.replace("resource", "file"), media.bytes().div_ceil(1000))
        }
        _ => format!("[{} {}]", kind.replace("resource_", ""), uri(block).unwrap_or_default()),
    }
}

pub fn file_uri(path: &Path) -> String {
    const KEPT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'~');
    format!("file://{}", percent_encode(path.as_os_str().as_encoded_bytes(), KEPT))
}

/// A file as a content block. The daemon then fits that to what the agent takes.
pub fn file_block(path: &Path, bytes: &[u8]) -> Value {
    let uri = file_uri(path);
    let (decoded, _, damaged) = encoding_rs::UTF_8.decode(bytes);
    let is_text = !damaged && !decoded.contains('\0');
    // UTF-16's mark is also how some audio begins, so text is told first.
    let mime_type =
        infer::get(bytes).map_or("application/octet-stream", |kind| kind.mime_type()).replace("x-wav", "wav");
    match mime_type.as_str() {
        _ if is_text => json!({"type": "resource", "resource": {"uri": uri, "text": decoded}}),
        image if IMAGES.contains(&image) => {
            json!({"type": "image", "mimeType": image, "data": STANDARD.encode(bytes), "uri": uri})
        }
        audio if audio.starts_with("audio/") => {
            json!({"type": "audio", "mimeType": audio, "data": STANDARD.encode(bytes), "_meta": {"segue/uri": uri}})
        }
        other => {
            json!({"type": "resource", "resource": {"uri": uri, "mimeType": other, "blob": STANDARD.encode(bytes)}})
        }
    }
}
