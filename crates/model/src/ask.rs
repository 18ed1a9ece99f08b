use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Action, Millis, Outcome, Rule, Scope};

/// Something that an agent wants to do, as a person needs to see it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Ask {
    pub id: String,
    pub title: String,
    pub action: Action,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_call_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub paths: Vec<String>,
    /// Where the command runs, if the agent says, and the variables that it is given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cwd: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub variables: Vec<String>,
    /// An MCP tool, as `server/tool`, or as one word where the agent does not show which part is which.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    /// What it would fetch.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub urls: Vec<String>,
    /// The change, as a unified diff.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub patch: Option<String>,
    /// What else the agent says about it, such as a plan or a tool's arguments.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// The JSON schema of a form to fill in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub form: Option<serde_json::Value>,
    /// A page that the agent wants the user to open. Segue never opens it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    pub options: Vec<AskOption>,
    /// Why the policy asks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub why: Option<String>,
    /// The rules that an "always" would save.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub always: Vec<Rule>,
    /// When it is allowed, or rejected, unless someone has answered.
    #[serde(skip_serializing_if = "Option::is_none", with = "crate::rfc3339::optional")]
    #[schemars(with = "Option<String>")]
    pub allows_at: Option<Millis>,
    #[serde(skip_serializing_if = "Option::is_none", with = "crate::rfc3339::optional")]
    #[schemars(with = "Option<String>")]
    pub rejects_at: Option<Millis>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AskOption {
    pub option_id: String,
    #[serde(default)]
    pub name: String,
    #[serde(default)]
    pub kind: OptionKind,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OptionKind {
    AllowOnce,
    AllowAlways,
    RejectOnce,
    RejectAlways,
    #[default]
    #[serde(other)]
    Other,
}

impl OptionKind {
    pub fn allows(self) -> bool {
        matches!(self, Self::AllowOnce | Self::AllowAlways)
    }
}

/// A person's reply to an ask.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Approve,
    /// Approves, and saves the ask's rules.
    Always(Scope),
    Deny,
    /// Denies, with a message for the agent.
    DenyWith(String),
    /// One of the agent's options: its id, its name, or its number counting from 1.
    Option(String),
    /// A form's fields, as JSON or as a person types them.
    Form(serde_json::Map<String, serde_json::Value>),
}

impl Ask {
    /// An ask with two options of Segue's own.
    pub fn yes_or_no(yes: &str, no: &str) -> Self {
        let option = |name: &str, kind| AskOption { option_id: name.to_lowercase(), name: name.into(), kind };
        Self {
            options: vec![option(yes, OptionKind::AllowOnce), option(no, OptionKind::RejectOnce)],
            ..Self::default()
        }
    }

    pub fn is_question(&self) -> bool {
        self.action == Action::Question
    }

    /// The option that says yes this once, unless there is more than one way to say it.
    pub fn yes(&self) -> Option<&AskOption> {
        let mut options = self.options.iter().filter(|option| option.kind == OptionKind::AllowOnce);
        options.next().filter(|_| options.next().is_none())
    }

    /// The option that says no this once. Without one, the ask is withdrawn instead.
    pub fn no(&self) -> Option<&AskOption> {
        self.options.iter().find(|option| option.kind == OptionKind::RejectOnce)
    }

    pub fn option(&self, wanted: &str) -> Option<&AskOption> {
        let by_number = || self.options.get(wanted.parse::<usize>().ok()?.checked_sub(1)?);
        (self.options.iter().find(|option| option.option_id == wanted))
            .or_else(|| self.options.iter().find(|option| option.name.eq_ignore_ascii_case(wanted)))
            .or_else(by_number)
    }

    /// The one line that best says what would happen.
    pub fn subject(&self) -> &str {
        self.command.as_deref().filter(|_| self.tool.is_none()).or(self.tool.as_deref()).unwrap_or(&self.title)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum InboxRow {
    Ask(Box<OpenAsk>),
    Turn(UnseenTurn),
    Proposal(Box<crate::Proposal>),
}

impl InboxRow {
    pub fn id(&self) -> &str {
        match self {
            Self::Ask(open) => &open.ask.id,
            Self::Turn(turn) => &turn.id,
            Self::Proposal(proposal) => &proposal.id,
        }
    }
}

/// A turn that ended in the background, at which nobody has looked.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct UnseenTurn {
    /// `THREAD:TURN`.
    pub id: String,
    pub thread: String,
    pub turn: u32,
    pub agent: String,
    pub title: String,
    pub outcome: Outcome,
    pub detail: Option<String>,
    #[serde(with = "crate::rfc3339")]
    #[schemars(with = "String")]
    pub time: Millis,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct OpenAsk {
    #[serde(flatten)]
    pub ask: Ask,
    pub thread: String,
    pub agent: String,
    /// The job that it holds up, and how many more of that job's asks wait behind it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job: Option<String>,
    #[serde(default)]
    pub more: u32,
    #[serde(with = "crate::rfc3339")]
    #[schemars(with = "String")]
    pub time: Millis,
}
