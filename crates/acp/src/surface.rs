//! What a client says differently in each version of the protocol.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::v1::Offer;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "u8", into = "u8")]
pub enum Version {
    V1 = 1,
    V2 = 2,
}

impl TryFrom<u8> for Version {
    type Error = &'static str;

    fn try_from(number: u8) -> Result<Self, Self::Error> {
        [Self::V1, Self::V2].into_iter().find(|version| *version as u8 == number).ok_or("ACP has versions 1 and 2")
    }
}

impl From<Version> for u8 {
    fn from(version: Version) -> Self {
        version as u8
    }
}

/// What an agent offers.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Capabilities {
    pub load: bool,
    pub resume: bool,
    pub list: bool,
    pub fork: bool,
    pub close: bool,
    pub delete: bool,
    pub more_dirs: bool,
    pub system_prompt: bool,
    pub image: bool,
    pub audio: bool,
    pub embedded: bool,
    pub stdio: bool,
    pub http: bool,
    pub sse: bool,
    pub steering: bool,
}

/// A way to sign in.
#[derive(Debug, Clone, PartialEq)]
pub struct AuthMethod {
    pub id: String,
    pub name: String,
    /// Set if it is run on a terminal, and never sent to the agent.
    pub terminal: Option<TerminalSignIn>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct TerminalSignIn {
    /// Without one, it is the agent's own command.
    pub program: Option<String>,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
}

pub fn offered(value: &Value) -> bool {
    !matches!(value, Value::Null | Value::Bool(false))
}

impl Version {
    /// The version of an answer to `initialize`. Some agents of version 1 echo any number, so the shape counts too.
    pub fn of(initialized: &Value) -> Self {
        let shaped = initialized["info"].is_object() || initialized["capabilities"]["session"].is_object();
        if initialized["protocolVersion"] == 2 && shaped { Self::V2 } else { Self::V1 }
    }

    /// The agent's `name` and `version`.
    pub fn info(self, initialized: &Value) -> &Value {
        &initialized[if self == Self::V1 { "agentInfo" } else { "info" }]
    }

    pub fn initialize(self, client_version: &str, offers: impl Fn(Offer) -> bool) -> Value {
        let info = json!({"name": "segue", "title": "Segue", "version": client_version});
        let elicitation = json!({"form": {}, "url": {}});
        if self == Self::V2 {
            return json!({"protocolVersion": 2, "info": info, "capabilities": {"auth": {"terminal": {}}, "elicitation": elicitation}});
        }
        let capabilities = json!({
            "fs": {"readTextFile": offers(Offer::Read), "writeTextFile": offers(Offer::Write)},
            "terminal": offers(Offer::Terminal),
            "auth": {"terminal": true},
            "elicitation": elicitation,
            "subagents": {},
            "session": {"configOptions": {"boolean": {}}},
            // How agents asked for a terminal sign-in before the protocol had a way.
            "_meta": {"terminal-auth": true},
        });
        json!({"protocolVersion": 1, "clientInfo": info, "clientCapabilities": capabilities})
    }

    pub fn capabilities(self, initialized: &Value) -> Capabilities {
        let (v1, v2) = (&initialized["agentCapabilities"], &initialized["capabilities"]["session"]);
        let (session, prompt, mcp) = match self {
            Self::V1 => (&v1["sessionCapabilities"], &v1["promptCapabilities"], &v1["mcpCapabilities"]),
            Self::V2 => (v2, &v2["prompt"], &v2["mcp"]),
        };
        let baseline = self == Self::V2;
        Capabilities {
            load: offered(&v1["loadSession"]),
            resume: baseline || offered(&session["resume"]),
            list: baseline || offered(&session["list"]),
            close: baseline || offered(&session["close"]),
            fork: offered(&session["fork"]),
            delete: offered(&session["delete"]),
            more_dirs: offered(&session["additionalDirectories"]),
            system_prompt: offered(&session["systemPrompt"]),
            image: offered(&prompt["image"]),
            audio: offered(&prompt["audio"]),
            embedded: offered(&prompt["embeddedContext"]),
            stdio: !baseline || offered(&mcp["stdio"]),
            http: offered(&mcp["http"]),
            sse: !baseline && offered(&mcp["sse"]),
            steering: baseline || offered(&initialized["_meta"]["steering"]["supported"]),
        }
    }

    pub fn auth_methods(initialized: &Value) -> Vec<AuthMethod> {
        let text = |value: &Value| value.as_str().map(str::to_owned);
        let read = |method: &Value| {
            let plain = [method, &method["_meta"]].into_iter().find(|place| place["type"] == "terminal");
            let terminal = plain.or(method["_meta"].get("terminal-auth")).map(|place| {
                let listed = place["env"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .filter_map(|pair| text(&pair["name"]).zip(text(&pair["value"])));
                let env = BTreeMap::deserialize(&place["env"]).unwrap_or_else(|_| listed.collect());
                TerminalSignIn {
                    program: text(&place["command"]),
                    args: Vec::deserialize(&place["args"]).unwrap_or_default(),
                    env,
                }
            });
            let id = text(&method["id"]).or(text(&method["methodId"]))?;
            Some(AuthMethod { name: text(&method["name"]).unwrap_or(id.clone()), id, terminal })
        };
        initialized["authMethods"].as_array().into_iter().flatten().filter_map(read).collect()
    }

    pub fn authenticate(self, method: &str) -> (&'static str, Value) {
        (if self == Self::V1 { "authenticate" } else { "auth/login" }, json!({"methodId": method}))
    }

    /// The parameters of `session/new`, and with an id, of `session/resume` and `session/load`.
    pub fn open_session(id: Option<&str>, cwd: &Path, more_dirs: &[PathBuf], servers: Vec<Value>) -> Value {
        let mut params = json!({"cwd": cwd.to_string_lossy(), "mcpServers": servers});
        if let Some(id) = id {
            params["sessionId"] = id.into();
        }
        if !more_dirs.is_empty() {
            params["additionalDirectories"] = more_dirs.iter().map(|dir| dir.to_string_lossy()).collect();
        }
        params
    }

    /// An MCP server that has its `type`, as this version takes it.
    pub fn mcp_server(self, mut server: Value) -> Value {
        if self == Self::V1 && server["type"] == "stdio" {
            server.as_object_mut().map(|fields| fields.remove("type"));
        }
        server
    }

    pub fn set_option(self, session: &str, option: &str, value: &Value) -> (&'static str, Value) {
        let mut params = json!({"sessionId": session, "configId": option, "value": value});
        if value.is_boolean() || self == Self::V2 {
            params["type"] = if value.is_boolean() { "boolean" } else { "id" }.into();
        }
        ("session/set_config_option", params)
    }
}

/// The reply to `session/request_permission`. Without an option, the request is withdrawn.
pub fn permission_reply(option_id: Option<&str>) -> Value {
    match option_id {
        Some(id) => json!({"outcome": {"outcome": "selected", "optionId": id}}),
        None => json!({"outcome": {"outcome": "cancelled"}}),
    }
}

/// The reply to `elicitation/create`. Without a yes or a no, the request is withdrawn.
pub fn elicitation_reply(accepted: Option<bool>, content: Option<Value>) -> Value {
    match (accepted, content) {
        (Some(true), Some(content)) => json!({"action": "accept", "content": content}),
        (Some(true), None) => json!({"action": "accept"}),
        (Some(false), _) => json!({"action": "decline"}),
        (None, _) => json!({"action": "cancel"}),
    }
}
