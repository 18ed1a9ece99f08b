//! An editor that reads and writes files for a thread's agent, so that the agent sees what is not saved.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What an editor offers to do for a thread, for as long as it waits for requests.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct FileOffer {
    pub thread: String,
    pub read: bool,
    pub write: bool,
}

/// A read, or with `content` a write, that the policy has allowed.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct FileRequest {
    pub id: u64,
    pub path: PathBuf,
    pub line: Option<usize>,
    pub limit: Option<usize>,
    pub content: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Served {
    Read(String),
    Written,
    Failed(String),
    /// It is left to Segue, which uses the disk.
    Declined,
}
