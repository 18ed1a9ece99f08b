//! Talking to Segue.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Caller;

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Utterance {
    /// A recording in base64, or else the words.
    pub audio: Option<String>,
    pub text: String,
    /// Unless it begins with this phrase or answers a question of Segue's, it is ignored.
    pub wake: Option<String>,
    /// The sentences that the device was speaking while it recorded, which the microphone may have picked up.
    pub over: Vec<String>,
    pub caller: Caller,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Intent {
    /// Silence, noise, Segue's own voice, or words without the wake phrase. Speech that paused for it goes on.
    #[default]
    Ignored,
    /// The wake phrase alone.
    Wake,
    /// The device drops what it had yet to say, as it does for all that follow, and nothing else happens.
    Hush,
    Needs,
    Status,
    CatchUp,
    Go,
    Switch,
    Task,
    Race,
    Stop,
    Undo,
    Approve,
    Confirm,
    Deny,
    Remember,
    Repeat,
    Prompt,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Response {
    pub heard: String,
    pub intent: Intent,
    /// The sentences to speak.
    pub say: Vec<String>,
    /// The thread in hand, and the project in which a new one would start.
    pub thread: Option<String>,
    pub project: Option<PathBuf>,
    /// The ask that it is about, whose card the device shows.
    pub ask: Option<String>,
    /// Why it was not done. `say` has that too.
    pub error: Option<crate::Error>,
}

/// How far the speech model is.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "state", rename_all = "snake_case")]
pub enum Hearing {
    #[default]
    Off,
    Downloading {
        done: u64,
        total: Option<u64>,
    },
    On,
}
