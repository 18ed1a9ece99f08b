//! Every key of `config.toml`. `docs/settings.md` is made from these comments and defaults.

use std::collections::BTreeMap;
use std::path::PathBuf;

use segue_acp::Version;
use segue_acp::v1::Offer;
use segue_model::{Allow, Budget, Rule, StatedRule};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::McpServer;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// What a new thread starts with.
    pub defaults: Defaults,
    /// The limits that you can change.
    pub limits: Limits,
    /// An [agent](configuration.md#agents) of your own. Under a preset's name, it changes the preset.
    pub agents: BTreeMap<String, AgentConfig>,
    /// An [MCP server](tools.md#your-mcp-servers) for every session.
    #[serde(alias = "mcpServers")]
    pub mcp_servers: BTreeMap<String, McpServer>,
    /// Downloading agents.
    pub install: Install,
    /// What happens while an [ask](policy.md#asks-and-the-inbox) waits.
    pub asks: Asks,
    /// What the [sandbox](policy.md#the-sandbox) leaves open.
    pub sandbox: Sandbox,
    /// [Segue's own tools](tools.md).
    pub tools: Tools,
    /// What a new [worktree](worktrees.md#worktrees) needs before it runs.
    pub worktree: Worktree,
    /// When you are [not to be disturbed](voice.md#focus). `segue focus` writes these.
    pub focus: segue_model::Focus,
    /// The devices to [try in turn](voice.md#routes): by name, or as `earpiece`, `screen`, `phone`, `desk` or
    /// `nearest`.
    pub routes: segue_model::Routes,
    /// [Speech to text](speech.md).
    pub speech: Speech,
    /// [What agents may do](policy.md#rules). Each list may be written as one string, and matches if any of it does.
    #[serde(rename = "rules", skip_serializing)]
    #[cfg_attr(test, schemars(with = "Vec<Rule>"))]
    pub(crate) written_rules: Vec<toml::Spanned<Rule>>,
    #[serde(skip)]
    pub rules: std::sync::Arc<Vec<StatedRule>>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Tools {
    /// Whether sessions get Segue's own MCP server, and with it the gateway.
    pub own: bool,
}

impl Default for Tools {
    fn default() -> Self {
        Self { own: true }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Worktree {
    /// Ignored files to bring along, as git's pathspecs.
    pub copy: Vec<String>,
    /// A shell line that runs at its top before the agent starts, until it has passed once.
    pub setup: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Asks {
    /// After this long, an ask that nobody has answered is rejected.
    pub timeout: Option<Span>,
    /// `false` for no desktop notification, or a command in its place: a shell line, or a list of words.
    pub notify: Option<Notify>,
    /// How long only the [nearest device](voice.md#presence) is told.
    #[cfg_attr(test, schemars(extend("default" = Span(Asks::default().escalation()))))]
    pub escalate_after: Option<Span>,
}

impl Asks {
    /// In milliseconds.
    pub fn escalation(&self) -> u64 {
        self.escalate_after.map_or(30_000, |span| span.0)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Speech {
    /// A Whisper [model](speech.md#models)'s name on Hugging Face, or a folder. Without one, it is
    /// `openai/whisper-base`.
    pub model: Option<String>,
    /// A code such as `de`. Without one, the model tells the language.
    pub language: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(untagged, expecting = "expected true, false, a shell line, or a list of a program and its arguments")]
pub enum Notify {
    Desktop(bool),
    Line(String),
    Command(Vec<String>),
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Sandbox {
    /// Further places where a confined agent may write, such as `["~/.cargo"]`.
    pub write: Vec<PathBuf>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Install {
    /// Where `segue agents install` looks.
    pub registry: String,
}

impl Default for Install {
    fn default() -> Self {
        Self { registry: "https://cdn.agentclientprotocol.com/registry/v1/latest/registry.json".into() }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Defaults {
    /// Its agent. Without one, it is the last used, or else the first installed.
    pub agent: Option<String>,
    /// Its model. A name holds only for `defaults.agent`, if that is set; a tier holds for all.
    pub model: Option<String>,
    /// Its `--allow`: `read`, `edit` or `all`.
    #[cfg_attr(test, schemars(extend("default" = Allow::default())))]
    pub allow: Option<Allow>,
    /// Its `--fallback`, as a list such as `["codex", "gemini:fast"]`.
    pub fallback: Option<Vec<String>>,
    /// Its `--sandbox` or `--no-sandbox`.
    pub sandbox: Option<bool>,
    /// The [budget](spend.md#budgets) of each of its turns, such as `"2.50usd"` or `"200k"`.
    pub budget: Option<Budget>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// How many agents stay alive between turns.
    pub idle_agents: usize,
    /// For how long after they were last heard; twelve times that with work in the background.
    pub idle_timeout: Span,
    /// How long an agent has to open a session.
    pub startup_timeout: Span,
    /// The silence after which a turn gets a note; `0` for none.
    pub silence_notice: Span,
    /// How long a turn waits for each of its two [snapshots](history.md#snapshots); `0` takes none.
    pub snapshot_timeout: Span,
    /// How long a job waits for its [NATS server](workers.md) to come back, or for a worker that has its agent.
    pub worker_wait: Span,
    /// How much [memory](memory.md) goes with one prompt; `0` sends none.
    pub memory_bytes: usize,
    /// The [budget](spend.md#budgets) of a day, for all threads together.
    pub daily_budget: Budget,
    /// How deep agents may [delegate](jobs.md#delegation).
    pub delegation_depth: u32,
    /// How many delegated prompts may stem from one of yours.
    pub delegations: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            idle_agents: 4,
            idle_timeout: Span(300_000),
            startup_timeout: Span(120_000),
            silence_notice: Span(60_000),
            snapshot_timeout: Span(15_000),
            worker_wait: Span(60_000),
            memory_bytes: 8 << 10,
            daily_budget: Budget::None,
            delegation_depth: 2,
            delegations: 20,
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct AgentConfig {
    /// A program, which gets the preset's arguments, or a list that is the whole command. It starts in the thread's
    /// directory, so give paths in full.
    pub command: Option<Words>,
    /// Arguments in place of the preset's.
    pub args: Option<Vec<String>>,
    /// Arguments before those, as for `gh copilot --`.
    pub args_prefix: Vec<String>,
    /// The address of a [remote agent](configuration.md#remote-agents).
    pub url: Option<String>,
    /// The variable that holds the bearer token for `url`.
    pub token_env: Option<String>,
    /// Where it works on its own machine. This makes any command a remote agent.
    pub remote_cwd: Option<PathBuf>,
    /// `1` or `2`. Otherwise the highest version of ACP that the agent offers is used.
    #[cfg_attr(test, schemars(with = "Option<u8>"))]
    pub protocol: Option<Version>,
    /// The model for each of `fast`, `standard` and `premium`.
    pub tiers: Tiers,
    /// What its token counts cover: `turn`, `session`, `last_request` or `chunks`.
    pub usage: Option<Counting>,
    /// The preset whose rules apply, and whose command does unless there is one here.
    pub like: Option<String>,
    /// Variables laid over yours. Those that make the agent ask are laid over these.
    pub env: BTreeMap<String, String>,
    /// Which of `"read"`, `"write"` and `"terminal"` the agent may have Segue do for it. ACP v2 has none of them.
    #[cfg_attr(test, schemars(with = "Option<Vec<String>>"))]
    pub offer: Option<Vec<Offer>>,
    /// How long to go on listening after the reply, for an agent whose last words come late.
    pub settle: Option<Span>,
    /// Whether an idle process may take another thread, in place of what the preset says.
    pub reuse: Option<bool>,
}

/// A program by itself, which gets the preset's arguments, or a whole command.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(untagged, expecting = "expected a program, or a list of a program and its arguments")]
pub enum Words {
    Program(String),
    Whole(Vec<String>),
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(bound = "T: Default + Serialize + schemars::JsonSchema"))]
#[serde(default, deny_unknown_fields)]
pub struct Tiers<T = Option<String>> {
    /// The model that `-m fast` means.
    pub fast: T,
    /// The model that `-m standard` means.
    pub standard: T,
    /// The model that `-m premium` means.
    pub premium: T,
}

impl<T> Tiers<T> {
    pub fn get(&self, tier: &str) -> &T {
        match tier {
            "fast" => &self.fast,
            "premium" => &self.premium,
            _ => &self.standard,
        }
    }
}

/// What an agent's token counts cover.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Counting {
    #[default]
    Turn,
    Session,
    LastRequest,
    /// Each request's are in the `_meta` of a chunk.
    Chunks,
}

/// A duration in milliseconds, written as `"5m"` or as a number of seconds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(with = "String"))]
pub struct Span(pub u64);

impl std::fmt::Display for Span {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        segue_model::format_duration(self.0).fmt(f)
    }
}

impl Serialize for Span {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        segue_model::duration_in(&serde_json::Value::deserialize(deserializer)?)
            .map(Self)
            .map_err(serde::de::Error::custom)
    }
}
