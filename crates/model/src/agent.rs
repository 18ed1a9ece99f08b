use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A row of `segue agents`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AgentRow {
    pub id: String,
    pub name: String,
    pub installed: bool,
    pub availability: Availability,
    /// What would be run, or the usual command when nothing is installed.
    pub command: Vec<String>,
    /// The preset whose rules a custom agent follows.
    pub like: Option<String>,
    pub custom: bool,
    /// The command that installs it.
    pub install: Option<String>,
    /// What the agent last reported of itself; empty until it has run.
    pub capabilities: Value,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Availability {
    Installed,
    /// The vendor's own CLI is there, but not the program that makes it speak ACP.
    NeedsAdapter,
    Missing,
}
