//! The user's `config.toml`, and a project's `.segue/config.toml`.

mod edit;
mod foreign;
mod keys;
mod listing;
mod mcp;
#[cfg(test)]
mod reference;
mod roles;

use std::io::Read;
use std::path::{Path, PathBuf};

pub use edit::{add_agent, add_rules, remove_agent, remove_rule, set, set_focus};
pub use foreign::{ForeignServer, foreign_servers};
pub use keys::{
    AgentConfig, Asks, Config, Counting, Defaults, Install, Limits, Notify, Sandbox, Span, Speech, Tiers, Tools, Words,
    Worktree,
};
pub use listing::settings;
pub use mcp::{McpServer, brought_servers, read_mcp_config};
pub use roles::role;
use segue_model::{Allow, Effect, Error, Result, Rule, Source, StatedRule};
use sha2::{Digest, Sha256};

const MAX_FILE_BYTES: u64 = 1 << 20;
/// How a value that knows its line shows in the path of a key.
const SPAN_WRAPPER: &str = ".$__serde_spanned_private_value";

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
