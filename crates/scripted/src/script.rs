use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::{Value, json};

/// What kind of agent to be.
#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Profile {
    /// The name in `agentInfo`.
    pub name: String,
    pub capabilities: Value,
    /// Mode ids. Sessions start in the first.
    pub modes: Vec<String>,
    /// Steps to play before answering a method as usual.
    pub on: BTreeMap<String, Vec<Step>>,
    /// A file to which every frame that it receives is appended.
    pub journal: Option<PathBuf>,
    /// It dies of a longer line than this.
    pub longest_line: Option<usize>,
}

impl Default for Profile {
    fn default() -> Self {
        Self {
            name: "segue-scripted".into(),
            capabilities: json!({"loadSession": true, "sessionCapabilities": {"resume": {}, "close": {}}}),
            modes: vec![],
            on: BTreeMap::new(),
            journal: None,
            longest_line: None,
        }
    }
}

impl Profile {
    pub(crate) fn modes(&self) -> Option<Value> {
        let available: Vec<_> = self.modes.iter().map(|id| json!({"id": id, "name": id})).collect();
        Some(json!({"currentModeId": self.modes.first()?, "availableModes": available}))
    }
}

/// In JSON, `{"say": "hello"}`, or just `"hang"` for a step that takes nothing.
#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Step {
    Say(String),
    Think(String),
    /// Sends a `session/update`, in which `"$TERMINAL"` stands for the latest terminal's id.
    Update(Value),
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
    IgnoreCancel,
    /// Answers now. Later steps happen after the reply.
    Reply(Value),
    Fail(Value),
    Exit(u8),
}
