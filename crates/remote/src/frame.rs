//! The little that a bridge must know about a message. What it passes on is always the text that it was given.

use std::collections::BTreeMap;
use std::io::{BufRead, Read};

use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::failure::Failure;

pub const MAX_MESSAGE_BYTES: usize = 32 << 20;

const INTERNAL_ERROR: i64 = -32603;

/// The next line that is not blank, or `None` at the end.
pub fn read_line(input: &mut impl BufRead) -> Result<Option<String>, Failure> {
    loop {
        let mut line = Vec::new();
        let read = input.take(MAX_MESSAGE_BYTES as u64 + 1).read_until(b'\n', &mut line);
        if read.map_err(|error| Failure::Local(format!("cannot read stdin: {error}")))? == 0 {
            return Ok(None);
        }
        line.pop_if(|last| *last == b'\n');
        if line.len() > MAX_MESSAGE_BYTES {
            return Err(Failure::TooLarge);
        }
        if !line.trim_ascii().is_empty() {
            return Ok(Some(text(line)));
        }
    }
}

pub fn text(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
}

pub fn error_response(id: &Value, message: &str) -> String {
    json!({"jsonrpc": "2.0", "id": id, "error": {"code": INTERNAL_ERROR, "message": message}}).to_string()
}

pub struct Envelope {
    pub id: Option<Value>,
    pub method: Option<String>,
    /// The session that a request or notification is about.
    pub session: Option<String>,
    /// The session that a result hands over.
    pub opened: Option<String>,
    /// The session of a subagent that an update announces.
    pub subagent: Option<String>,
    pub is_error: bool,
}

impl Envelope {
    pub fn of(message: &str) -> Self {
        let top = Object::parse(message);
        let params = top.object("params");
        let update = params.object("update");
        let announces = update.text("sessionUpdate").is_some_and(|kind| kind == "subagent_update");
        Self {
            id: top.json("id").and_then(|id| serde_json::from_str(id).ok()),
            method: top.text("method"),
            session: params.text("sessionId"),
            opened: top.object("result").text("sessionId"),
            subagent: update.text("sessionId").filter(|_| announces),
            is_error: top.json("error").is_some(),
        }
    }

    pub fn request_id(&self) -> Option<&Value> {
        self.id.as_ref().filter(|_| self.method.is_some())
    }

    pub fn response_id(&self) -> Option<&Value> {
        self.id.as_ref().filter(|_| self.method.is_none())
    }

    pub fn calls(&self, methods: &[&str]) -> bool {
        self.method.as_deref().is_some_and(|method| methods.contains(&method))
    }
}

/// Values stay unparsed, so that damage in one, such as a lone surrogate, does not hide the others.
#[derive(Default)]
struct Object<'a>(BTreeMap<String, &'a RawValue>);

impl<'a> Object<'a> {
    fn parse(json: &'a str) -> Self {
        Self(serde_json::from_str(json).unwrap_or_default())
    }

    fn json(&self, name: &str) -> Option<&'a str> {
        self.0.get(name).map(|value| value.get()).filter(|json| *json != "null")
    }

    fn object(&self, name: &str) -> Self {
        self.json(name).map(Self::parse).unwrap_or_default()
    }

    fn text(&self, name: &str) -> Option<String> {
        serde_json::from_str(self.json(name)?).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_message_is_still_routed() {
        let envelope = Envelope::of(r#"{"id":"a","method":"m","params":{"title":"\ud83d","sessionId":"s"}}"#);
        assert_eq!((envelope.request_id(), envelope.session.as_deref()), (Some(&json!("a")), Some("s")));
        for junk in ["", "[1]", "null", r#"{"params":[1],"result":7}"#] {
            assert_eq!(Envelope::of(junk).session, None);
        }
    }

    #[test]
    fn blank_lines_are_skipped_and_the_last_needs_no_end() {
        let mut input = &b"\n a\n \r\nb\xff"[..];
        let lines: Vec<_> = std::iter::from_fn(|| read_line(&mut input).unwrap()).collect();
        assert_eq!(lines, [" a", "b\u{fffd}"]);
    }
}
