//! What the user wants every agent to know.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Millis, Scope};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum MemoryKind {
    Decision,
    Preference,
    #[default]
    Fact,
}

impl std::str::FromStr for MemoryKind {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        serde_json::from_value(text.trim().to_lowercase().into())
            .map_err(|_| format!("`{text}` is not one of decision, preference and fact"))
    }
}

impl std::fmt::Display for MemoryKind {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(f)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Memory {
    /// Its file's name, after `user/` if it is not a project's.
    pub id: String,
    pub scope: Scope,
    pub kind: MemoryKind,
    pub text: String,
    /// Every session gets it, whatever its prompt.
    pub pinned: bool,
    /// The thread that it came from.
    pub thread: Option<String>,
    pub supersedes: Vec<String>,
    pub superseded_by: Option<String>,
    pub file: PathBuf,
    #[serde(with = "crate::rfc3339")]
    #[schemars(with = "String")]
    pub updated: Millis,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct NewMemory {
    pub text: String,
    pub kind: MemoryKind,
    /// It is for every project.
    pub user: bool,
    /// Left out, only a preference is pinned.
    pub pinned: Option<bool>,
    pub supersedes: Vec<String>,
    pub thread: Option<String>,
}

impl NewMemory {
    pub fn is_pinned(&self) -> bool {
        self.pinned.unwrap_or(self.kind == MemoryKind::Preference)
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum MemoryRequest {
    List {
        #[serde(default)]
        superseded: bool,
    },
    Search {
        words: String,
    },
    /// From an agent's process, it is a proposal.
    Add(NewMemory),
    Propose(NewMemory),
    /// What is left out stays.
    Edit {
        id: String,
        text: Option<String>,
        pinned: Option<bool>,
    },
    Remove {
        id: String,
    },
}

/// The entries that a request found or changed.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Memories {
    pub entries: Vec<Memory>,
    /// Why any file was left out.
    pub problems: Vec<String>,
    /// The id under which it waits in the inbox instead.
    pub proposal: Option<String>,
}

/// What an agent wants remembered. It outlasts its turn, and holds nothing up.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Proposal {
    pub id: String,
    pub thread: Option<String>,
    pub agent: Option<String>,
    pub project: PathBuf,
    pub memory: NewMemory,
    #[serde(with = "crate::rfc3339")]
    #[schemars(with = "String")]
    pub time: Millis,
}
