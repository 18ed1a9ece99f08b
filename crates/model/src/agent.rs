use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A row of `segue agents`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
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
    /// The pinned npm packages that `segue agents install` falls back on.
    pub packages: Vec<String>,
    /// The command that those provide.
    pub stock_command: Vec<String>,
    /// Its id in the ACP registry.
    pub registry_id: String,
    pub remote: bool,
    pub capabilities: Capabilities,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Availability {
    Installed,
    /// The vendor's own CLI is there, but not the program that makes it speak ACP.
    NeedsAdapter,
    Missing,
}

/// What an agent can do. `None` means that it was not probed, which is not a no.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Capabilities {
    pub version: Option<String>,
    /// The day of the answers.
    pub probed: Option<String>,
    /// They came from the agent on this machine, rather than with Segue.
    pub live: bool,
    pub load: Option<bool>,
    pub resume: Option<bool>,
    pub list: Option<bool>,
    pub fork: Option<bool>,
    pub close: Option<bool>,
    pub image: Option<bool>,
    pub audio: Option<bool>,
    pub embedded_context: Option<bool>,
    pub steering: Option<bool>,
    /// The transports by which it really reaches MCP servers.
    pub mcp: Option<Vec<String>>,
    pub protocols: Option<Vec<u8>>,
    /// The names of its ways to sign in, and what to do by hand.
    pub sign_in_methods: Option<Vec<String>>,
    pub sign_in: Option<String>,
    /// `config option`, `session/set_model`, a flag, or `none`.
    pub model_choice: Option<String>,
    pub model_vendors: Vec<String>,
    /// What `--mode` can name.
    pub modes: Vec<String>,
    /// `systemPrompt`, `_meta.systemPrompt` or `first message`.
    pub instructions: Option<String>,
    pub instruction_file: Option<String>,
}

/// What an agent said of itself, as it said it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Answers {
    /// A hash of the command that gave them. They say nothing about another.
    pub source: String,
    #[serde(with = "crate::rfc3339")]
    #[schemars(with = "String")]
    pub date: crate::Millis,
    /// The preset that it was recognised as.
    pub like: Option<String>,
    /// Its results of `initialize` in each version of the protocol.
    pub v1: Option<Value>,
    pub v2: Option<Value>,
    /// It was offered version 2, and chose 1.
    pub declines_v2: bool,
    /// The options, models and modes of a new session.
    pub session: Option<Value>,
}

/// A row of `segue agents models`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ModelRow {
    pub agent: String,
    pub id: String,
    pub name: String,
    pub default: bool,
    pub tiers: Vec<String>,
}

/// How far an agent got when it was tried.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Checkup {
    pub agent: String,
    pub ok: bool,
    pub steps: Vec<CheckupStep>,
    pub answers: Option<Answers>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CheckupStep {
    pub step: String,
    pub ok: bool,
    pub detail: String,
    pub hint: Option<String>,
    pub stderr: Option<String>,
}

/// What is left to do after `login`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Login {
    Done,
    /// The agent has several ways, as ids and names.
    Choose(Vec<(String, String)>),
    /// The user has to run this on a terminal, with these variables laid over their own.
    Run {
        command: Vec<String>,
        env: std::collections::BTreeMap<String, String>,
    },
}

/// What a user should know about these agents, each as a sentence.
pub fn findings<'a>(rows: impl Iterator<Item = &'a AgentRow> + Clone) -> Vec<String> {
    type Test = fn(&Capabilities) -> bool;
    let tests: [(&str, Test); 8] = [
        ("Cannot resume, so they load and replay a session", |can| can.resume == Some(false) && can.load == Some(true)),
        ("Forget a thread when they are restarted", |can| can.resume == Some(false) && can.load == Some(false)),
        ("Take audio", |can| can.audio == Some(true)),
        ("Get an image as a link", |can| can.image == Some(false)),
        ("Take no MCP server over stdio", |can| {
            can.mcp.as_ref().is_some_and(|all| !all.iter().any(|one| one == "stdio"))
        }),
        ("Can be steered mid-turn", |can| can.steering == Some(true)),
        ("Speak ACP v2", |can| can.protocols.as_ref().is_some_and(|all| all.contains(&2))),
        ("Not probed", |can| can.protocols.is_none()),
    ];
    let sentence = |(words, test): (&str, Test)| {
        let names: Vec<_> = rows.clone().filter(|row| test(&row.capabilities)).map(|row| row.id.as_str()).collect();
        (!names.is_empty()).then(|| format!("{words}: {}.", names.join(", ")))
    };
    tests.into_iter().filter_map(sentence).collect()
}
