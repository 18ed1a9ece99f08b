//! What a user says that agents may do, and what comes of it.

use std::fmt;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use crate::Ask;

/// In the order of strictness.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    Allow,
    #[default]
    Ask,
    Deny,
}

/// What kind of thing an agent wants to do.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Read,
    Write,
    Run,
    Fetch,
    /// A tool of an MCP server.
    #[serde(alias = "mcp")]
    Tool,
    /// Proposing a memory. Only a rule that names this accepts one.
    Remember,
    /// It changes nothing outside the conversation.
    Think,
    /// The options are real alternatives rather than yes and no. No rule answers a question.
    Question,
    #[default]
    Other,
}

/// Each list may be written as one string, and matches if any of it does.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    /// `allow`, `ask` or `deny`. Deny beats ask, and ask beats allow, whatever the order and the level.
    #[serde(deserialize_with = "word")]
    pub effect: Effect,
    /// `read`, `write`, `run`, `fetch`, `tool` or `remember`. By itself, it means all of that kind.
    #[serde(default, skip_serializing_if = "Vec::is_empty", deserialize_with = "words")]
    pub action: Vec<Action>,
    /// A program and its first arguments, in which `*` is any text.
    #[serde(default, skip_serializing_if = "Vec::is_empty", deserialize_with = "list")]
    pub command: Vec<String>,
    /// The command has these words and no more, and `*` is only itself.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub exact: bool,
    /// A glob from the root, `/` or `~`. A bare name matches at any depth, and a directory covers what is below it.
    #[serde(default, skip_serializing_if = "Vec::is_empty", deserialize_with = "list")]
    pub path: Vec<String>,
    /// An MCP tool, as `SERVER/TOOL` or `SERVER/*`.
    #[serde(default, skip_serializing_if = "Vec::is_empty", deserialize_with = "list")]
    pub tool: Vec<String>,
    /// A name such as `docs.rs` or `*.example.com`. To forbid one also forbids those below it.
    #[serde(default, skip_serializing_if = "Vec::is_empty", deserialize_with = "list")]
    pub host: Vec<String>,
    /// It holds only for these agents.
    #[serde(default, skip_serializing_if = "Vec::is_empty", deserialize_with = "list")]
    pub agent: Vec<String>,
    /// It holds only in the project at this path.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub project: Option<PathBuf>,
    /// With `ask`: it is allowed after this long, such as `"30s"`, unless a person says no.
    #[serde(default, skip_serializing_if = "Option::is_none", with = "span")]
    #[schemars(with = "Option<String>")]
    pub allow_after: Option<u64>,
    /// It is shown with the ask, told to the agent where ACP has room for it, and logged.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

/// An empty list would match everything, which is the opposite of how it reads.
fn list<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a string, or a list of them")]
    enum Written {
        One(String),
        Many(Vec<String>),
    }
    let list = match Written::deserialize(deserializer)? {
        Written::One(text) => vec![text],
        Written::Many(list) => list,
    };
    if list.is_empty() || list.iter().any(|text| text.trim().is_empty()) {
        return Err(serde::de::Error::custom("it is empty"));
    }
    Ok(list.iter().map(|text| text.trim().to_owned()).collect())
}

fn variant<T: serde::de::DeserializeOwned, E: serde::de::Error>(text: &str) -> Result<T, E> {
    T::deserialize(serde::de::value::StrDeserializer::new(&text.trim().to_lowercase()))
}

fn word<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Effect, D::Error> {
    variant(&String::deserialize(deserializer)?)
}

fn words<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Action>, D::Error> {
    list(deserializer)?.iter().map(|text| variant(text)).collect()
}

mod span {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(millis: &Option<u64>, serializer: S) -> Result<S::Ok, S::Error> {
        millis.map(crate::format_duration).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u64>, D::Error> {
        crate::duration_in(&serde_json::Value::deserialize(deserializer)?).map(Some).map_err(serde::de::Error::custom)
    }
}

impl fmt::Display for Effect {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

impl Rule {
    /// The kinds of action that it is about. Empty means all.
    pub fn actions(&self) -> &[Action] {
        match self {
            _ if !self.action.is_empty() => &self.action,
            _ if !self.command.is_empty() => &[Action::Run],
            _ if !self.path.is_empty() => &[Action::Read, Action::Write],
            _ if !self.tool.is_empty() => &[Action::Tool],
            _ if !self.host.is_empty() => &[Action::Fetch],
            _ => &[],
        }
    }

    pub fn covers(&self, action: Action) -> bool {
        self.actions().is_empty() || self.actions().contains(&action)
    }
}

/// In a few words, such as ``allow run `cargo test …` ``.
impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let actions: Vec<_> = self.actions().iter().map(Action::to_string).collect();
        write!(f, "{} {}", self.effect, if actions.is_empty() { "anything".into() } else { actions.join(", ") })?;
        let more = if self.command.is_empty() || self.exact { "" } else { " …" };
        for (at, pattern) in [&self.command, &self.path, &self.tool, &self.host].into_iter().flatten().enumerate() {
            write!(f, "{} `{pattern}{more}`", if at == 0 { "" } else { "," })?;
        }
        if !self.agent.is_empty() {
            write!(f, " on {}", self.agent.join(", "))?;
        }
        self.allow_after.map_or(Ok(()), |millis| write!(f, ", and allow after {}", crate::format_duration(millis)))
    }
}

/// A rule, and where it is written.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StatedRule {
    #[serde(flatten)]
    pub rule: Rule,
    pub source: Source,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    File {
        path: std::sync::Arc<std::path::Path>,
        line: usize,
    },
    /// Saved for the thread by an "always".
    Thread,
    Flag(String),
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::File { path, line } => write!(f, "{}, line {line}", path.display()),
            Self::Thread => write!(f, "saved for this thread"),
            Self::Flag(flag) => write!(f, "{flag}"),
        }
    }
}

/// For whom an "always" is saved.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    Thread,
    Project,
    User,
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

/// What the policy says of one part of a request, such as one command of a line. The strictest is the verdict.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    pub effect: Effect,
    pub part: String,
    /// The rule or default behind it, with its reason.
    pub rule: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub allow_after: Option<u64>,
    /// The narrowest rule that would allow it, if any could.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub always: Option<Rule>,
}

/// A verdict with its parts.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Explanation {
    pub effect: Effect,
    pub rule: String,
    pub findings: Vec<Finding>,
}

/// The policy that a prompt would run under.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct PolicyInfo {
    pub rules: Vec<StatedRule>,
    pub settings: crate::Settings,
    /// What cannot be enforced on its agent, and what waits for trust.
    pub caveats: Vec<String>,
}

/// A past ask, and what a draft would have made of it.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Retrial {
    pub thread: String,
    pub ask: Ask,
    /// Whether the answer was yes, if there was one.
    pub approved: Option<bool>,
    pub effect: Effect,
    pub rule: String,
}
