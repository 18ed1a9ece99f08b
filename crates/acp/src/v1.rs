//! The parameters of version 1, as a client sends and receives them.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::Fields;

pub const VERSION: u64 = 1;

/// The work that a client offers to do for the agent.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Offer {
    Read,
    Write,
    Terminal,
}

pub fn initialize(client_version: &str, offered: impl Fn(Offer) -> bool) -> Value {
    json!({
        "protocolVersion": VERSION,
        "clientInfo": {"name": "segue", "title": "Segue", "version": client_version},
        "clientCapabilities": {
            "fs": {"readTextFile": offered(Offer::Read), "writeTextFile": offered(Offer::Write)},
            "terminal": offered(Offer::Terminal),
        },
    })
}

/// What an agent offers, as far as it decides which methods may be called.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Capabilities {
    pub load: bool,
    pub resume: bool,
    pub close: bool,
    pub additional_directories: bool,
}

impl Capabilities {
    pub fn of(initialized: &Value) -> Self {
        let offered = &initialized["agentCapabilities"];
        let has = |name| !matches!(offered["sessionCapabilities"][name], Value::Null | Value::Bool(false));
        Self {
            load: offered["loadSession"] == true,
            resume: has("resume"),
            close: has("close"),
            additional_directories: has("additionalDirectories"),
        }
    }
}

/// The parameters of `session/new`, and with an id, of `session/resume` and `session/load`.
pub fn open_session(id: Option<&str>, cwd: &Path, more_dirs: &[PathBuf]) -> Value {
    let mut params = json!({"cwd": cwd.to_string_lossy(), "mcpServers": []});
    if let Some(id) = id {
        params["sessionId"] = id.into();
    }
    if !more_dirs.is_empty() {
        params["additionalDirectories"] = more_dirs.iter().map(|dir| dir.to_string_lossy()).collect();
    }
    params
}

/// The reply to `session/request_permission`. Without an option, the request is withdrawn.
pub fn permission_reply(option_id: Option<&str>) -> Value {
    match option_id {
        Some(id) => json!({"outcome": {"outcome": "selected", "optionId": id}}),
        None => json!({"outcome": {"outcome": "cancelled"}}),
    }
}

/// A request to use the client's files or terminals.
#[derive(Debug, Clone, PartialEq)]
pub enum Callback {
    Read { path: PathBuf, line: Option<usize>, limit: Option<usize> },
    Write { path: PathBuf, content: String },
    CreateTerminal(NewTerminal),
    Terminal { id: String, verb: TerminalVerb },
}

#[derive(Debug, Clone, PartialEq)]
pub struct NewTerminal {
    pub command: String,
    pub args: Vec<String>,
    pub env: Vec<(String, String)>,
    pub cwd: Option<PathBuf>,
    pub output_limit: Option<u64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TerminalVerb {
    Output,
    WaitForExit,
    Kill,
    Release,
}

impl Callback {
    /// `None` for a method that is no callback, and the name of a bad parameter for one that is malformed.
    pub fn parse(method: &str, params: &Fields) -> Option<Result<Self, &'static str>> {
        let terminal = |verb| required(params, "terminalId").map(|id| Self::Terminal { id, verb });
        Some(match method {
            "fs/read_text_file" => Self::read(params),
            "fs/write_text_file" => Self::write(params),
            "terminal/create" => Self::create_terminal(params),
            "terminal/output" => terminal(TerminalVerb::Output),
            "terminal/wait_for_exit" => terminal(TerminalVerb::WaitForExit),
            "terminal/kill" => terminal(TerminalVerb::Kill),
            "terminal/release" => terminal(TerminalVerb::Release),
            _ => return None,
        })
    }

    pub fn needs(&self) -> Offer {
        match self {
            Self::Read { .. } => Offer::Read,
            Self::Write { .. } => Offer::Write,
            Self::CreateTerminal(_) | Self::Terminal { .. } => Offer::Terminal,
        }
    }

    fn read(params: &Fields) -> Result<Self, &'static str> {
        Ok(Self::Read { path: required(params, "path")?, line: params.get("line"), limit: params.get("limit") })
    }

    fn write(params: &Fields) -> Result<Self, &'static str> {
        Ok(Self::Write { path: required(params, "path")?, content: required(params, "content")? })
    }

    fn create_terminal(params: &Fields) -> Result<Self, &'static str> {
        #[derive(Deserialize)]
        struct Variable {
            name: String,
            value: String,
        }
        let env: Vec<Variable> = optional(params, "env")?.unwrap_or_default();
        Ok(Self::CreateTerminal(NewTerminal {
            command: required(params, "command")?,
            args: optional(params, "args")?.unwrap_or_default(),
            env: env.into_iter().map(|variable| (variable.name, variable.value)).collect(),
            cwd: optional(params, "cwd")?,
            output_limit: params.get("outputByteLimit"),
        }))
    }
}

fn required<'a, T: Deserialize<'a>>(params: &Fields<'a>, name: &'static str) -> Result<T, &'static str> {
    params.get(name).ok_or(name)
}

fn optional<'a, T: Deserialize<'a>>(params: &Fields<'a>, name: &'static str) -> Result<Option<T>, &'static str> {
    params.raw(name).map(|_| required(params, name)).transpose()
}
