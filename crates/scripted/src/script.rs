use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::{Map, Value, json};

/// What kind of agent to be.
#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Profile {
    /// The name in `agentInfo`.
    pub name: String,
    pub capabilities: Value,
    /// The versions of ACP that it speaks.
    pub protocols: Vec<u64>,
    /// Fields to add to its answers to `initialize` and to `session/new`.
    pub initialized: Map<String, Value>,
    pub opened: Map<String, Value>,
    /// Mode ids. Sessions start in the first.
    pub modes: Vec<String>,
    /// Steps to play before answering a method as usual.
    pub on: BTreeMap<String, Vec<Step>>,
    /// A file to which every frame that it receives is appended.
    pub journal: Option<PathBuf>,
    /// A directory in which each process keeps a journal of its own as well.
    pub journals: Option<PathBuf>,
    /// It dies of a longer line than this.
    pub longest_line: Option<usize>,
}

impl Default for Profile {
    fn default() -> Self {
        Self {
            name: "segue-scripted".into(),
            capabilities: json!({"loadSession": true, "sessionCapabilities": {"resume": {}, "close": {}}}),
            protocols: vec![1],
            initialized: Map::new(),
            opened: Map::new(),
            modes: vec![],
            on: BTreeMap::new(),
            journal: None,
            journals: None,
            longest_line: None,
        }
    }
}

impl Profile {
    pub(crate) fn introduction(&self, version: u64) -> Value {
        let info = json!({"name": self.name, "title": "Scripted agent", "version": env!("CARGO_PKG_VERSION")});
        let answer = match version {
            1 => json!({"protocolVersion": 1, "agentInfo": info, "agentCapabilities": self.capabilities}),
            _ => {
                json!({"protocolVersion": 2, "info": info, "capabilities": {"session": {"prompt": {"image": {}}, "mcp": {"stdio": {}}}}})
            }
        };
        with(answer, &self.initialized)
    }

    pub(crate) fn new_session(&self, id: &Value) -> Value {
        with(json!({"sessionId": id, "modes": self.modes()}), &self.opened)
    }

    pub(crate) fn modes(&self) -> Option<Value> {
        let available: Vec<_> = self.modes.iter().map(|id| json!({"id": id, "name": id})).collect();
        Some(json!({"currentModeId": self.modes.first()?, "availableModes": available}))
    }
}

pub(crate) fn with(mut object: Value, more: &Map<String, Value>) -> Value {
    more.iter().for_each(|(name, value)| object[name] = value.clone());
    object
}

/// In JSON, `{"say": "hello"}`, or just `"hang"` for a step that takes nothing.
#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Step {
    Say(String),
    Think(String),
    /// Sends a `session/update`, in which `"$TERMINAL"` stands for the latest terminal's id.
    Update(Value),
    /// The same under another session's id.
    UpdateIn(String, Value),
    /// Writes to stdout as it is. `$ID` stands for the id of the request being served, which then counts as answered.
    Raw(String),
    Stderr(String),
    /// Sends a request and waits for the answer. The session's id, and the latest terminal's, are filled in.
    Call {
        method: String,
        #[serde(default)]
        params: Value,
        id: Option<Value>,
    },
    /// Runs a shell line without asking. What it prints counts as an answer.
    Shell(String),
    /// Says the latest answer, as one line of JSON.
    Report,
    Repeat(u64, Vec<Step>),
    IfExists(PathBuf, Vec<Step>),
    Sleep(u64),
    WaitFor(PathBuf),
    Hang,
    /// Waits for a request that comes in the middle of the script, and answers it with this.
    Take(Value),
    IgnoreCancel,
    /// Answers now. Later steps happen after the reply. In version 2 this is the fields of the idle that ends a turn.
    Reply(Value),
    Fail(Value),
    Exit(u8),
}
