//! Fits a prompt's content to what an agent takes.

use segue_acp::Capabilities;
use segue_model::media::{self, Data, Media};
use segue_model::{Error, Result};
use serde_json::{Value, json};

use crate::preset::Preset;

/// Turns into plain text what this agent would drop without a word.
pub fn work_around(blocks: &mut [Value], preset: &Preset) {
    let has_media = blocks.iter().any(|block| block["type"] == "image" || block["type"] == "audio");
    for block in blocks {
        let uri = media::uri(block).unwrap_or_default();
        match block["resource"]["text"].as_str() {
            Some(text) if has_media && preset.embedding_drops_media => *block = as_text(uri, text),
            _ if block["type"] == "resource_link" && !preset.delivers("link") => {
                *block = json!({"type": "text", "text": format!(" {uri} ")})
            }
            _ => {}
        }
    }
}

fn as_text(name: &str, text: &str) -> Value {
    json!({"type": "text", "text": format!("\n{name}:\n{text}\n")})
}

/// The block as the agent can take it, and a note if that is not how it was given.
pub fn fit(block: &Value, can: &Capabilities, agent: &str, remote: bool) -> Result<(Value, Option<String>)> {
    let uri = media::uri(block);
    let is_local = uri.is_some_and(|uri| uri.starts_with("file:"));
    let what = Media::of(block).and_then(|media| media.name).or(uri).unwrap_or("an attachment");
    let lacks = match (block["type"].as_str(), Media::of(block).map(|media| media.data)) {
        (Some("image"), _) if !can.image => "takes no images",
        (Some("audio"), _) if !can.audio => match block["_meta"][media::TRANSCRIPT].as_str() {
            Some(words) => {
                let name = format!("Transcript of {}", uri.filter(|_| !remote).unwrap_or(what));
                return Ok((
                    as_text(&name, words),
                    Some(format!("{agent} takes no audio, so {what} was transcribed.")),
                ));
            }
            None => &block["_meta"][media::UNHEARD]
                .as_str()
                .map_or("takes no audio".into(), |why| format!("takes no audio, and no words came of it ({why})")),
        },
        (Some("resource"), Some(Data::Text(text))) if !can.embedded && (remote || !is_local) => {
            let note = format!("{agent} takes no embedded files, so {what} went as text.");
            return Ok((as_text(what, text), Some(note)));
        }
        (Some("resource"), _) if !can.embedded => "takes no embedded files",
        // Agents drop embedded bytes without a word, but can open a file with their own tools.
        (Some("resource"), Some(Data::Base64(_))) if is_local && !remote => "reads binary files by itself",
        (Some("resource_link"), _) if is_local && remote => "is on another machine",
        _ => return Ok((block.clone(), None)),
    };
    let Some(uri) = uri.filter(|_| !(is_local && remote)) else {
        return Err(Error::usage(format!("{what} cannot be sent: {agent} {lacks}, and could not follow a link to it")));
    };
    let mut link = json!({"type": "resource_link", "uri": uri, "name": what});
    if let Some(mime_type) = Media::of(block).and_then(|media| media.mime_type) {
        link["mimeType"] = mime_type.into();
    }
    Ok((link, Some(format!("{agent} {lacks}, so {what} went as a link."))))
}
