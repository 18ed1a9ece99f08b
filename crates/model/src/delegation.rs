//! One agent setting another to work.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Allow, Budget, Outcome};

/// The turn whose agent sent a prompt.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Parent {
    pub thread: String,
    pub turn: u32,
    /// 1 for a child of a turn that the user prompted.
    pub depth: u32,
    /// That first turn's thread and number, and its budget, which all its descendants share with it.
    pub origin: (String, u32),
    pub budget: Budget,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum Delegation {
    Start { agent: String, prompt: String, allow: Option<Allow>, worktree: bool },
    Message { thread: String, prompt: String },
    Wait { thread: String, timeout_ms: u64 },
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Delegate {
    pub thread: String,
    /// Where it works.
    pub cwd: std::path::PathBuf,
    /// Absent while it is at work.
    pub outcome: Option<Outcome>,
    pub detail: Option<String>,
    pub answer: String,
    pub files: Vec<String>,
}
