use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// How a turn ended, in Segue's judgement rather than the agent's.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Done,
    Crashed,
    Interrupted,
    TimedOut,
    NeedsApproval,
    SignIn,
    Limit,
    Refused,
    Empty,
    Truncated,
    CheckFailed,
    Cancelled,
    /// It ran outside Segue, which cannot tell how it went.
    Adopted,
    /// Also what an older client makes of an outcome that it does not know.
    #[serde(other)]
    Failed,
}

impl Outcome {
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Done | Self::Adopted => 0,
            Self::Failed | Self::Crashed | Self::Interrupted => 1,
            Self::TimedOut => 3,
            Self::NeedsApproval => 5,
            Self::SignIn => 6,
            Self::Limit => 7,
            Self::Refused | Self::Empty | Self::Truncated => 8,
            Self::CheckFailed => 9,
            Self::Cancelled => 130,
        }
    }
}

impl std::fmt::Display for Outcome {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// The fields of `turn_ended`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Ending {
    pub outcome: Outcome,
    /// What went wrong, in the agent's own words where it gave any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
    /// The end of what the agent wrote to stderr during a turn that failed, with secrets masked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stderr: Option<String>,
    /// The turn failed for what the user asked of the agent, such as a model that it does not have.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub misuse: bool,
    /// The agent's session may lack this turn, or the brief that went with it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unheard: bool,
    /// It ended in the background, and so went to the inbox.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unseen: bool,
    /// When the limit lifts, if the agent said.
    #[serde(default, skip_serializing_if = "Option::is_none", with = "crate::rfc3339::optional")]
    #[schemars(with = "Option<String>")]
    pub resets: Option<crate::Millis>,
    #[serde(default)]
    pub duration_ms: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    /// What its last leg cost, on which model, and what the agent says that its whole session has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost: Option<crate::Dollars>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session_cost: Option<crate::Dollars>,
    /// What budgets count, from the size of the context, where that is more than the agent has stated.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub estimated_tokens: Option<u64>,
    /// The limit is a budget of the user's, and not the agent's own.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub over_budget: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stop_reason: Option<String>,
    #[serde(rename = "_meta", default, skip_serializing_if = "Option::is_none")]
    pub meta: Option<Value>,
}

impl Ending {
    pub fn new(outcome: Outcome) -> Self {
        Self {
            outcome,
            detail: None,
            hint: None,
            stderr: None,
            misuse: false,
            unheard: false,
            unseen: false,
            resets: None,
            duration_ms: 0,
            usage: None,
            cost: None,
            model: None,
            session_cost: None,
            estimated_tokens: None,
            over_budget: false,
            stop_reason: None,
            meta: None,
        }
    }

    pub fn exit_code(&self) -> u8 {
        if self.misuse { crate::Error::usage("").exit_code() } else { self.outcome.exit_code() }
    }

    pub fn because(outcome: Outcome, detail: impl std::fmt::Display) -> Self {
        Self { detail: Some(detail.to_string()), ..Self::new(outcome) }
    }

    pub fn hint(mut self, hint: impl std::fmt::Display) -> Self {
        self.hint = Some(hint.to_string());
        self
    }
}

impl From<crate::Error> for Ending {
    fn from(error: crate::Error) -> Self {
        Self {
            hint: error.hint,
            misuse: error.kind == crate::ErrorKind::Usage,
            ..Self::because(Outcome::Failed, error.message)
        }
    }
}

/// The tokens of one turn.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub total_tokens: u64,
    /// The agent counted only the last of several requests to its model.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub partial: bool,
}

/// How a worktree's setup or a turn's check went.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Ran {
    pub command: String,
    pub setup: bool,
    pub passed: bool,
    /// The end of it, with secrets masked.
    pub output: String,
    /// For a flow's command: all of its stdout, which is then not in `output`. `⟦NAME⟧` stands for a secret variable's value.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stdout: Option<String>,
    pub duration_ms: u64,
}
