//! Workers, and the NATS server through which they are reached.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Allow;

/// It is stored with a job, so it holds no secret: those are in the files that it names, or in the environment.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Nats {
    /// Those of a cluster are joined by commas.
    pub url: String,
    pub creds: Option<PathBuf>,
    pub ca: Option<PathBuf>,
    pub cert: Option<PathBuf>,
    pub key: Option<PathBuf>,
}

/// What a worker says of itself.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct WorkerRow {
    pub id: String,
    pub name: String,
    pub version: String,
    pub agents: Vec<String>,
    pub allow: Allow,
    pub parallel: usize,
    pub running: usize,
    pub finished: u64,
    pub draining: bool,
}
