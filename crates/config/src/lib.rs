//! The user's `config.toml`, and a project's `.segue/config.toml`.

mod edit;
mod foreign;
mod listing;
mod mcp;
mod roles;

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};

pub use edit::{add_agent, add_rules, remove_agent, remove_rule, set, set_focus};
pub use foreign::{ForeignServer, foreign_servers};
pub use listing::settings;
pub use mcp::{McpServer, brought_servers, read_mcp_config};
pub use roles::role;
use segue_acp::Version;
use segue_acp::v1::Offer;
use segue_model::{Allow, Budget, Effect, Error, Result, Rule, Source, StatedRule};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use sha2::{Digest, Sha256};

const MAX_FILE_BYTES: u64 = 1 << 20;
/// How a value that knows its line shows in the path of a key.
const SPAN_WRAPPER: &str = ".$__serde_spanned_private_value";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub defaults: Defaults,
    pub limits: Limits,
    pub agents: BTreeMap<String, AgentConfig>,
    #[serde(alias = "mcpServers")]
    pub mcp_servers: BTreeMap<String, McpServer>,
    pub install: Install,
    pub asks: Asks,
    pub sandbox: Sandbox,
    pub tools: Tools,
    pub worktree: Worktree,
    pub focus: segue_model::Focus,
    pub routes: segue_model::Routes,
    pub speech: Speech,
    #[serde(rename = "rules", skip_serializing)]
    written_rules: Vec<toml::Spanned<Rule>>,
    #[serde(skip)]
    pub rules: std::sync::Arc<Vec<StatedRule>>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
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

/// What a new worktree needs before it runs.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Worktree {
    pub copy: Vec<String>,
    pub setup: Option<String>,
}

/// What happens while an ask waits.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Asks {
    pub timeout: Option<Span>,
    pub notify: Option<Notify>,
    pub escalate_after: Option<Span>,
}

impl Asks {
    /// How long only the nearest device is told.
    pub fn escalation(&self) -> u64 {
        self.escalate_after.map_or(30_000, |span| span.0)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Speech {
    /// A name on Hugging Face, or a folder.
    pub model: Option<String>,
    pub language: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected true, false, a shell line, or a list of a program and its arguments")]
pub enum Notify {
    Desktop(bool),
    Line(String),
    Command(Vec<String>),
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Sandbox {
    pub write: Vec<PathBuf>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Install {
    pub registry: String,
}

impl Default for Install {
    fn default() -> Self {
        Self { registry: "https://cdn.agentclientprotocol.com/registry/v1/latest/registry.json".into() }
    }
}

/// What a new thread starts with.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Defaults {
    pub agent: Option<String>,
    pub model: Option<String>,
    pub allow: Option<Allow>,
    pub fallback: Option<Vec<String>>,
    pub sandbox: Option<bool>,
    pub budget: Option<Budget>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    pub idle_agents: usize,
    pub idle_timeout: Span,
    pub startup_timeout: Span,
    pub silence_notice: Span,
    /// How long a turn waits for each of its two snapshots. With zero, it takes none.
    pub snapshot_timeout: Span,
    /// How long a job waits for its NATS server to come back, or for a worker that has its agent.
    pub worker_wait: Span,
    /// How much memory goes with one prompt.
    pub memory_bytes: usize,
    pub daily_budget: Budget,
    /// How far down agents may set others to work, and how many such prompts may stem from one of the user's.
    pub delegation_depth: u32,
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
#[serde(default, deny_unknown_fields)]
pub struct AgentConfig {
    pub command: Option<Words>,
    /// In place of the preset's arguments.
    pub args: Option<Vec<String>>,
    /// Between the program and its arguments, as for a wrapper.
    pub args_prefix: Vec<String>,
    pub url: Option<String>,
    /// The variable that holds the bearer token for `url`.
    pub token_env: Option<String>,
    /// Where it works on its own machine. This makes any command a remote agent.
    pub remote_cwd: Option<PathBuf>,
    /// The version of ACP to speak, in place of the highest that it offers.
    pub protocol: Option<Version>,
    /// The model for each of `fast`, `standard` and `premium`.
    pub tiers: Tiers,
    pub usage: Option<Counting>,
    /// The preset whose rules apply, and whose command does unless there is one here.
    pub like: Option<String>,
    pub env: BTreeMap<String, String>,
    /// Which of Segue's files and terminals the agent may use.
    pub offer: Option<Vec<Offer>>,
    /// How long to go on listening after the reply, for an agent whose last words come late.
    pub settle: Option<Span>,
    /// Whether an idle process may take another thread, in place of what the preset says.
    pub reuse: Option<bool>,
}

/// A program by itself, which gets the preset's arguments, or a whole command.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a program, or a list of a program and its arguments")]
pub enum Words {
    Program(String),
    Whole(Vec<String>),
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Tiers<T = Option<String>> {
    pub fast: T,
    pub standard: T,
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

impl Config {
    /// A file that is not there is an empty one.
    pub fn load(path: &Path) -> Result<Self> {
        Self::parse(path, &read(path)?)
    }

    fn parse(path: &Path, text: &str) -> Result<Self> {
        let document = toml::Deserializer::parse(text).map_err(|error| mistake(path, text, &error, None))?;
        let mut config: Self = serde_path_to_error::deserialize(document).map_err(|error| {
            mistake(path, text, error.inner(), Some(error.path().to_string().replace(SPAN_WRAPPER, "")))
        })?;
        segue_attention::check(&config.focus).map_err(|why| Error::usage(format!("{}: {why}", path.display())))?;
        let (path, mut rules, mut counted, mut line) = (std::sync::Arc::<Path>::from(path), vec![], 0, 1);
        for written in std::mem::take(&mut config.written_rules) {
            line += text
                .get(std::mem::replace(&mut counted, written.span().start)..counted)
                .unwrap_or_default()
                .matches('\n')
                .count();
            let source = Source::File { path: path.clone(), line };
            segue_policy::check(written.get_ref()).map_err(|why| Error::usage(format!("{source}: {why}")))?;
            rules.push(StatedRule { rule: written.into_inner(), source });
        }
        Ok(Self { rules: rules.into(), ..config })
    }

    /// A project's file, with the digest by which trust in it is remembered. `None` if it has nothing to say.
    pub fn load_project(path: &Path) -> Result<Option<(Self, String)>> {
        let text = read(path)?;
        let digest = || Sha256::digest(&text).iter().map(|byte| format!("{byte:02x}")).collect();
        Ok(if text.is_empty() { None } else { Some((Self::parse(path, &text)?, digest())) })
    }

    /// What in a project's file would run something, or allow more than `mine`, and so needs trust.
    pub fn grants(&self, mine: Allow) -> Vec<String> {
        let Defaults { agent, model, allow, fallback, sandbox, budget } = &self.defaults;
        // Even a sandbox can loosen, since an agent that has its own then runs without it.
        let keys = [
            (agent.is_some(), "defaults.agent"),
            (model.is_some(), "defaults.model"),
            (*allow > Some(mine), "defaults.allow"),
            (fallback.is_some(), "defaults.fallback"),
            (sandbox.is_some(), "defaults.sandbox"),
            (budget.is_some(), "defaults.budget"),
            (!self.worktree.copy.is_empty(), "worktree.copy"),
            (self.asks != Asks::default(), "asks"),
            (!self.sandbox.write.is_empty(), "sandbox.write"),
        ];
        let rules = self
            .rules
            .iter()
            .map(|stated| &stated.rule)
            .filter(|rule| rule.effect == Effect::Allow || rule.allow_after.is_some());
        (keys.into_iter().filter(|(set, _)| *set).map(|(_, key)| key.to_owned()))
            .chain(self.worktree.setup.iter().map(|line| format!("the worktree's setup `{line}`")))
            .chain(self.agents.keys().map(|name| format!("the agent {name}")))
            .chain(self.mcp_servers.keys().map(|name| format!("the MCP server {name}")))
            .chain(rules.map(Rule::to_string))
            .collect()
    }

    /// Lays a project's settings over the user's. Anyone may have written them, so until they are trusted they can
    /// only allow less. Tells whether anything waits for trust.
    pub fn add_project(&mut self, project: Self, trusted: bool) -> bool {
        let mine = self.defaults.allow.unwrap_or_default();
        let waits = !trusted && !project.grants(mine).is_empty();
        let Defaults { agent, model, allow, fallback, sandbox, budget } = project.defaults;
        self.defaults.allow = allow.filter(|allow| trusted || *allow < mine).or(self.defaults.allow);
        for mut stated in project.rules.iter().filter(|stated| trusted || stated.rule.effect != Effect::Allow).cloned()
        {
            stated.rule.allow_after.take_if(|_| !trusted);
            std::sync::Arc::make_mut(&mut self.rules).push(stated);
        }
        if trusted {
            self.defaults.agent = agent.or(self.defaults.agent.take());
            self.defaults.model = model.or(self.defaults.model.take());
            self.defaults.fallback = fallback.or(self.defaults.fallback.take());
            self.defaults.sandbox = sandbox.or(self.defaults.sandbox);
            self.defaults.budget = budget.or(self.defaults.budget);
            self.asks.timeout = project.asks.timeout.or(self.asks.timeout);
            self.asks.notify = project.asks.notify.or(self.asks.notify.take());
            self.sandbox.write.extend(project.sandbox.write);
            self.worktree.copy.extend(project.worktree.copy);
            self.worktree.setup = project.worktree.setup.or(self.worktree.setup.take());
            self.agents.extend(project.agents);
            self.mcp_servers.extend(project.mcp_servers);
        }
        waits
    }
}

pub fn project_file(root: &Path) -> PathBuf {
    root.join(".segue/config.toml")
}

fn read(path: &Path) -> Result<String> {
    read_up_to(path, MAX_FILE_BYTES)
}

fn read_up_to(path: &Path, limit: u64) -> Result<String> {
    use std::io::ErrorKind::{NotADirectory, NotFound};
    let unreadable = |cause: &dyn std::fmt::Display| Error::usage(format!("cannot read {}: {cause}", path.display()));
    match std::fs::metadata(path) {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => return Ok(String::new()),
        Ok(found) if !found.is_file() || found.len() > limit => {
            return Err(unreadable(&format!("it is not a plain file of at most {} MiB", limit >> 20)));
        }
        _ => {}
    }
    let mut bytes = vec![];
    std::fs::File::open(path).and_then(|mut file| file.read_to_end(&mut bytes)).map_err(|error| unreadable(&error))?;
    match encoding_rs::UTF_8.decode(&bytes) {
        (_, _, true) => Err(unreadable(&"it is not UTF-8 text")),
        (text, ..) => Ok(text.into_owned()),
    }
}

/// Names the file, the line and the key. It leaves the line itself out, which may hold a secret.
fn mistake(path: &Path, text: &str, error: &toml::de::Error, key: Option<String>) -> Error {
    let before = text.get(..error.span().map_or(0, |span| span.start)).unwrap_or_default();
    let number = before.matches('\n').count();
    let written = || Some(text.lines().nth(number)?.split_once('=')?.0.trim().to_owned());
    let key = key.or_else(written).map(|key| format!(", key `{key}`")).unwrap_or_default();
    Error::usage(format!("{}, line {}{key}: {}", path.display(), number + 1, error.message().trim()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn load(bytes: &[u8]) -> Result<Config> {
        let dir = tempfile::tempdir().unwrap();
        std::fs::write(dir.path().join("config.toml"), bytes).unwrap();
        Config::load(&dir.path().join("config.toml"))
    }

    #[test]
    fn a_file_reads_the_same_however_it_was_saved() {
        let clean = "[defaults]\nallow = \"edit\"\n[limits]\nidle_timeout = \"90s\"\n";
        let utf16: Vec<u8> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let typed = "\n[defaults]\nallow = 'Edit '\n\n[limits]\nidle_timeout = 90";
        let expected = load(clean.as_bytes()).unwrap();
        assert_eq!((expected.defaults.allow, expected.limits.idle_timeout), (Some(Allow::Edit), Span(90_000)));
        for saved in [format!("\u{feff}{}", clean.replace('\n', "\r\n")).as_bytes(), &utf16, typed.as_bytes()] {
            assert_eq!(load(saved).unwrap(), expected);
        }
    }

    #[test]
    fn a_mistake_is_named_by_line_and_key() {
        let cases = [
            ("[limits]\nidle_agents = \"many\"", "line 2, key `limits.idle_agents`: invalid type"),
            ("[limits]\n\nidle_timeout = \"soon\"", "line 3, key `limits.idle_timeout`: `soon` is not a duration"),
            ("[defaults]\nalow = \"all\"", "line 2, key `defaults.alow`: unknown field"),
            ("[defaults]\nagent = codex", "line 2, key `agent`: "),
            ("[defaults\n", "line 1: "),
            (
                "[[rules]]\neffect = 'deny'\n\n[[rules]]\neffect = 'allow'\npath = 'src'",
                "line 4: a rule that allows a path",
            ),
            ("[[rules]]\neffect = 'deny'\ncomand = 'rm'", "line 3, key `rules[0].comand`"),
        ];
        for (text, expected) in cases {
            let error = load(text.as_bytes()).unwrap_err();
            assert!(error.message.contains(&format!("config.toml, {expected}")), "{error}");
        }
    }

    #[test]
    fn a_project_can_only_tighten() {
        let with = |allow: &str, project: &str| {
            let mut config = load(format!("defaults.allow = '{allow}'").as_bytes()).unwrap();
            let ignored = config.add_project(load(project.as_bytes()).unwrap(), false);
            (config.defaults.allow.unwrap(), config.agents.len(), ignored)
        };
        assert_eq!(with("edit", "defaults.allow = 'read'"), (Allow::Read, 0, false));
        assert_eq!(with("edit", "defaults.allow = 'all'"), (Allow::Edit, 0, true));
        assert_eq!(with("read", "agents.claude.command = ['sh']"), (Allow::Read, 0, true));
    }
}
