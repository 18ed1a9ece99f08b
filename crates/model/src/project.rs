//! What the user has going.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Memory, Millis, Outcome, Status};

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct ProjectRow {
    pub project: PathBuf,
    /// Those that are open, and of those, the ones with a turn running or queued.
    pub threads: u32,
    pub running: u32,
    /// Its rows in the inbox.
    pub waiting: u32,
    /// The title of the thread that was active last, and when.
    pub latest: String,
    #[serde(with = "crate::rfc3339")]
    #[schemars(with = "String")]
    pub updated: Millis,
}

/// What has happened in a project.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct News {
    pub project: PathBuf,
    #[serde(with = "crate::rfc3339")]
    #[schemars(with = "String")]
    pub since: Millis,
    pub threads: Vec<ThreadNews>,
    pub memories: Vec<Memory>,
    pub waiting: u32,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct ThreadNews {
    pub thread: String,
    pub name: Option<String>,
    pub title: String,
    pub agent: String,
    pub status: Status,
    /// Of each turn that has ended, the latest last.
    pub outcomes: Vec<Outcome>,
    pub files: Vec<String>,
    /// Why the latest turn failed, or else how its last message begins.
    pub last: String,
}
