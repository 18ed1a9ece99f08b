//! What an agent says differently in each version of the protocol.

use serde_json::{Value, json};

use crate::surface::offered;
use crate::{RpcError, Version, code};

/// What a client has said that it takes.
#[derive(Debug, Clone, Copy)]
pub struct Peer {
    pub version: Version,
    pub reads: bool,
    pub writes: bool,
    pub notices: bool,
    pub forms: bool,
    pub urls: bool,
}

impl Peer {
    /// From the parameters of `initialize`. It gets the highest version that is not above its own.
    pub fn of(params: &Value) -> Result<Self, RpcError> {
        let version = match params["protocolVersion"].as_u64() {
            Some(0 | 1) => Version::V1,
            Some(_) => Version::V2,
            None => return Err(RpcError::new(code::INVALID_PARAMS, "`protocolVersion` is missing or not a number")),
        };
        let is_first = version == Version::V1;
        let can = &params[if is_first { "clientCapabilities" } else { "capabilities" }];
        Ok(Self {
            version,
            reads: is_first && offered(&can["fs"]["readTextFile"]),
            writes: is_first && offered(&can["fs"]["writeTextFile"]),
            notices: !is_first || offered(&can["session"]["notices"]),
            forms: offered(&can["elicitation"]["form"]),
            urls: offered(&can["elicitation"]["url"]),
        })
    }
}

impl Version {
    /// Segue's answer to `initialize`.
    pub fn introduction(self, own_version: &str) -> Value {
        let info = json!({"name": "segue", "title": "Segue", "version": own_version});
        let mut session =
            json!({"delete": {}, "fork": {}, "title": {}, "additionalDirectories": {}, "systemPrompt": {}});
        if self == Self::V2 {
            session["prompt"] = json!({"image": {}, "audio": {}, "embeddedContext": {}});
            session["mcp"] = json!({"stdio": {}, "http": {}});
            return json!({"protocolVersion": 2, "info": info, "capabilities": {"session": session}});
        }
        ["list", "resume", "close"].into_iter().for_each(|name| session[name] = json!({}));
        let capabilities = json!({
            "loadSession": true,
            "promptCapabilities": {"image": true, "audio": true, "embeddedContext": true},
            "mcpCapabilities": {"http": true, "sse": true},
            "sessionCapabilities": session,
        });
        json!({"protocolVersion": 1, "agentInfo": info, "agentCapabilities": capabilities, "authMethods": [], "_meta": {"steering": {"supported": true}}})
    }

    /// A config option whose `choices` are values with their names.
    pub fn select(self, id: &str, name: &str, category: &str, current: &str, choices: &[(String, String)]) -> Value {
        let options: Vec<_> = choices.iter().map(|(value, name)| json!({"value": value, "name": name})).collect();
        let key = if self == Self::V1 { "id" } else { "configId" };
        json!({key: id, "name": name, "category": category, "type": "select", "currentValue": current, "options": options})
    }

    /// One of `available_commands_update`, from either version's.
    pub fn slash_command(self, command: &Value) -> Option<Value> {
        let mut lowered = json!({"name": command["name"].as_str()?, "description": command["description"].as_str().unwrap_or_default()});
        if let Some(hint) = command["input"]["hint"].as_str() {
            lowered["input"] =
                if self == Self::V1 { json!({"hint": hint}) } else { json!({"type": "text", "hint": hint}) };
        }
        if self == Self::V2 {
            lowered["type"] = "command".into();
        }
        Some(lowered)
    }

    /// The parameters of `session/request_permission`.
    pub fn permission_request(self, session: &str, call: Value, why: Option<&str>, options: Vec<Value>) -> Value {
        match self {
            Self::V1 => json!({"sessionId": session, "toolCall": call, "options": options}),
            Self::V2 => json!({
                "sessionId": session,
                "title": call["title"],
                "description": why,
                "subject": {"type": "tool_call", "toolCall": call},
                "options": options,
            }),
        }
    }
}
