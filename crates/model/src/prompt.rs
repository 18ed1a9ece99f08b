//! A prompt, with all that a turn can be given.

use std::path::PathBuf;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::media::{self, Data, Media};
use crate::{Allow, Choices, Environment, Settings};

/// What a turn is to do, where, and with which settings.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Prompt {
    pub target: Target,
    /// ACP content blocks.
    pub content: Vec<Value>,
    /// Files from a device, which are stored and go after the content.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub uploads: Vec<Upload>,
    /// The caller's directory.
    pub cwd: PathBuf,
    /// Whether `cwd` was asked for by name, so that it moves a thread that works elsewhere.
    pub cwd_chosen: bool,
    pub add_dirs: Vec<PathBuf>,
    pub agent: Option<String>,
    pub allow: Option<Allow>,
    /// The empty list takes the thread's away.
    pub allow_commands: Option<Vec<String>>,
    /// Rules for this turn alone, besides those that are configured.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rules: Vec<crate::Rule>,
    pub sandbox: Option<bool>,
    pub budget: Option<crate::Budget>,
    pub worktree: bool,
    pub check: Option<String>,
    pub retries: u32,
    #[serde(flatten)]
    pub choices: Choices,
    /// Instructions. The empty string takes the thread's away.
    pub system: Option<String>,
    pub role: Option<String>,
    pub mcp_configs: Vec<PathBuf>,
    pub remote_cwd: Option<PathBuf>,
    /// For the `_meta` of this turn's requests.
    pub meta: serde_json::Map<String, Value>,
    /// Agents to move on to, each perhaps with a model. The empty list takes the thread's away.
    pub fallback: Option<Vec<String>>,
    pub wait_for_reset: bool,
    /// The prompt is for the turn that is running, if one is.
    pub steer: bool,
    pub on_ask: OnAsk,
    /// Nobody will follow the turn, so its end goes to the inbox.
    pub detached: bool,
    pub timeout_ms: Option<u64>,
    /// The checkout's configuration is trusted for this turn, as it is now.
    pub trust: bool,
    /// For a job: its agents run on the workers there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nats: Option<crate::Nats>,
    pub env: Environment,
    #[serde(skip)]
    pub inner: Inner,
}

impl Prompt {
    /// For a prompt that goes to another machine. An agent that takes no such content is given a file's path instead,
    /// so the file must be there.
    pub fn upload_files(&mut self) {
        for block in &mut self.content {
            let is_away = media::uri(block).is_some_and(|uri| uri.starts_with("file:"));
            let Some(Media { name, data, .. }) = Media::of(block).filter(|_| is_away) else { continue };
            let name = percent_encoding::percent_decode_str(name.unwrap_or("file")).decode_utf8_lossy().into_owned();
            let data = match data {
                Data::Text(text) => STANDARD.encode(text),
                Data::Base64(data) => data.into(),
            };
            *block = serde_json::json!({"type": "text", "text": format!(" {name} ")});
            self.uploads.push(Upload { name, data });
        }
    }

    /// A check or a command runs at home, where its environment is.
    pub fn is_for_worker(&self) -> bool {
        self.nats.is_some() && self.inner.assignment.as_ref().is_none_or(|task| task.work == Work::Agent)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Upload {
    pub name: String,
    /// Base64.
    pub data: String,
}

/// The part of a prompt that only the daemon can fill in.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Inner {
    /// The digest of a configuration that is trusted for it.
    pub trusted: Option<String>,
    pub parent: Option<crate::Parent>,
    pub assignment: Option<Assignment>,
    /// The agents that the workers have, while a job is being checked.
    pub crew: Option<Vec<String>>,
}

/// What makes a prompt a job's task.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Assignment {
    pub job: String,
    /// The id of its thread, which is made if it is new.
    pub thread: String,
    pub work: Work,
    /// The snapshot that a new worktree starts from, in place of the checkout as it is.
    pub from: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Work {
    #[default]
    Agent,
    /// No agent is started, and only the check runs.
    Check,
    /// The same, and its stdout is kept whole.
    Command,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    #[default]
    New,
    /// A thread's id, or a name within the project, which is made if it is new.
    Named(String),
    /// The latest thread in the caller's directory.
    Latest,
}

/// What becomes of a request that no rule allows.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnAsk {
    /// It waits for a person.
    #[default]
    Wait,
    /// Nobody can answer: it is rejected and the turn ends as `needs_approval`.
    Reject,
    /// It is rejected on purpose, and the turn is judged as usual.
    DenyRest,
}

/// The prompt is in the log and will run.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Accepted {
    pub thread: String,
    pub turn: u32,
    /// A cursor that lies just before the turn's first event.
    pub after: u64,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Warmed {
    /// The thread that the prompt would go to, unless it would make one.
    pub thread: Option<String>,
    pub settings: Settings,
    /// The names of the agent's own slash commands, once it has told them.
    pub commands: Vec<String>,
}
