//! What can be looked up, and what the daemon says of itself.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A thread as a person names it: an id, a name within the project of `cwd`, or else the latest in `cwd`.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct ThreadRef {
    pub thread: Option<String>,
    pub cwd: Option<PathBuf>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ThreadQuery {
    /// Only the threads of the project that holds this directory.
    pub within: Option<PathBuf>,
    pub closed: bool,
    pub limit: Option<u32>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct EventQuery {
    /// Stream ids, joined by commas. Empty means every stream.
    pub streams: String,
    pub after: u64,
    /// Whether to stay and receive new events.
    pub follow: bool,
    /// The work of these threads is cancelled when the follower goes.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub tether: bool,
}

impl EventQuery {
    pub fn of(streams: impl Into<String>, after: u64, follow: bool) -> Self {
        Self { streams: streams.into(), after, follow, tether: false }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DaemonStatus {
    pub running: bool,
    pub pid: Option<u32>,
    pub version: Option<String>,
    /// Threads with a live agent or waiting work.
    pub threads: usize,
    /// The `seq` of the latest event.
    #[serde(default)]
    pub cursor: u64,
}

/// One key of the configuration in force.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Setting {
    pub key: String,
    pub value: Value,
    /// `default`, `user` or `project`.
    pub source: String,
}

/// Tells which of two binaries is newer: by version, then by when the file was written.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Build {
    pub version: String,
    pub written: crate::Millis,
}

impl Build {
    /// The request header in which a client that could replace the daemon names its build.
    pub const HEADER: &str = "segue-build";
}

impl std::fmt::Display for Build {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}+{}", self.version, self.written)
    }
}
