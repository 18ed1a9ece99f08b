//! What Segue's own MCP server needs of the daemon.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Environment, Millis};

/// The name under which sessions get Segue's own MCP server.
pub const OWN_SERVER: &str = "segue";

/// Each is harmless, or is judged again by what it goes on to do.
pub const OWN_TOOLS: [&str; 10] = [
    "recall",
    "remember",
    "search_threads",
    "read_thread",
    "ask_user",
    "search_tools",
    "call_tool",
    "start_agent",
    "message_agent",
    "wait_for_agent",
];

/// The first argument that makes the binary a session's MCP server. Its home and the gateway's servers follow.
pub const TOOLS_SUBCOMMAND: &str = "__tools";

/// What an agent's process wants a yes to.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Consultation {
    /// `tool` is `SERVER/TOOL`.
    Tool {
        tool: String,
        arguments: Value,
    },
    Question {
        question: String,
    },
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Consulted {
    pub allowed: bool,
    /// The person's words, or the rule that decided.
    pub said: String,
}

/// The MCP servers that a caller can have, and what they are started with.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Servers {
    pub cwd: PathBuf,
    pub env: Environment,
    pub servers: BTreeMap<String, Server>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Server {
    /// As ACP describes it, or why it cannot be used.
    pub spec: Result<Value, String>,
    pub gateway: bool,
    pub timeout_ms: Millis,
    /// As it listed them lately.
    pub tools: Option<Vec<Value>>,
}

/// A server as a person sees it, with nothing secret.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct ServerRow {
    pub name: String,
    pub transport: Option<String>,
    pub gateway: bool,
    pub tools: Option<usize>,
    pub problem: Option<String>,
}

impl Servers {
    pub fn rows(&self) -> Vec<ServerRow> {
        let row = |(name, server): (&String, &Server)| ServerRow {
            name: name.clone(),
            transport: server.spec.as_ref().ok().and_then(|spec| spec["type"].as_str()).map(Into::into),
            gateway: server.gateway,
            tools: server.tools.as_ref().map(Vec::len),
            problem: server.spec.clone().err(),
        };
        self.servers.iter().map(row).collect()
    }
}

/// Part of a thread as Markdown.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Passage {
    pub text: String,
    /// The offset at which the next part starts.
    pub next: Option<usize>,
}
