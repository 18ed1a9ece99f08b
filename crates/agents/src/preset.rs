use std::collections::BTreeMap;
use std::sync::LazyLock;

use segue_acp::v1::Offer;
use segue_acp::{AuthMethod, Capabilities, Version};
use segue_config::{Counting, Span, Tiers};
use segue_model::{Action, Allow, Environment};
use serde::Deserialize;
use serde_json::Value;

use crate::held::Handover;

/// What is known of one agent beforehand.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Preset {
    pub id: String,
    pub name: String,
    /// Best first. A later one is used when an earlier one is not on the PATH, or exits before it has said a word.
    pub commands: Vec<String>,
    /// For a command with a common name: a word that the real path of the program must have.
    pub path_has: Option<String>,
    pub listed: Listed,
    /// The names that it gives in `agentInfo`, by which a custom command is known as this agent.
    pub reports: Vec<String>,
    /// Or a JSON pointer to something that only its answer to `initialize` has.
    pub reports_at: Option<String>,
    /// The vendor's own program, which needs an adapter to speak ACP.
    pub vendor_cli: Option<String>,
    /// The pinned npm packages that make it up, its own first.
    pub packages: Vec<String>,
    /// Its id in the ACP registry, if that is not `id`.
    pub registry_id: Option<String>,
    pub sign_in: Option<String>,
    /// Its ways to sign in that need nobody, each with the variables of which one must be set, if any.
    pub quiet_sign_in: BTreeMap<String, Vec<String>>,
    pub vendors: Vec<String>,
    /// The arguments that name a model, for versions that cannot switch later. `{}` stands for the name.
    pub model_flag: Vec<String>,
    /// For each tier, words that mark it in a model's name, best first. The last is a whole name, for the flag.
    pub tiers: Tiers<Vec<String>>,
    /// The file that it reads a project's instructions from. Segue never writes to it.
    pub instruction_file: Option<String>,
    /// It takes instructions in `_meta.systemPrompt`, even without the capability.
    pub obeys_meta_prompt: bool,
    /// A reopened session keeps the instructions that it began with, whatever it is told.
    pub keeps_first_instructions: bool,
    /// What it advertises, or must support, and does not deliver: `image`, `link` or `stdio`.
    pub ignores: Vec<String>,
    /// With a file embedded in a prompt, it drops the images and sounds of that prompt.
    pub embedding_drops_media: bool,
    /// Told to the user whenever it starts.
    pub caveat: Option<String>,
    /// Variables that make it bill something other than the user's subscription.
    pub billing: Vec<String>,

    /// Variables that make it ask. They outrank the caller's.
    pub env: BTreeMap<String, String>,
    /// The `_meta` of a session that makes it ask.
    pub session_meta: Option<Value>,
    /// Its settings within a project, by which it could be told not to ask.
    pub settings: Vec<String>,
    pub modes: ModeRules,
    /// The values of its config options that make it ask.
    pub options: BTreeMap<String, Value>,
    pub never_asks: bool,
    /// What it does without asking even so.
    pub unasked: Vec<Action>,
    /// It runs commands that it takes to be read-only without asking.
    pub runs_readers: bool,
    pub handover: Handover,
    /// What it must be able to write inside a sandbox. Each is under the home unless it starts with one of the variables
    /// that move it, as in `${CODEX_HOME:-.codex}`. A name that ends in `.json` is a file.
    pub state: Vec<String>,
    /// The sign between a server and its tool, where a tool's name has no other mark of MCP.
    pub tool_joint: Option<char>,
    /// How the text begins in which it names a command's directory.
    pub cwd_after: Vec<String>,
    /// Variables that it sets for every command, and that change nothing about what runs.
    pub terminal_labels: Vec<String>,
    /// The arguments that give a stdio server, as `{}`, to an agent that takes none over ACP.
    pub mcp_flag: Vec<String>,
    /// Which of `tokens` and `cost` it tells.
    pub counts: Vec<String>,
    /// Callbacks that it must not be offered.
    pub withhold: Vec<Offer>,
    /// Where a permission request has the command, if not in `rawInput`.
    pub command_in: Option<CommandPlace>,
    /// A tool that edits files although its kind does not say so. The paths are in its patch.
    pub patch_tool: Option<String>,
    /// Its searches cover only the project, so one that names no path is safe.
    pub searches_stay_inside: bool,

    /// A JSON pointer into the reply that opens a session, to a greeting that also arrives as a message.
    pub banner_at: Option<String>,
    /// How the chunks start that are its own remarks on a tool call, and not the model's words.
    pub asides: Vec<String>,
    pub usage: Counting,
    /// Started in another directory, it loads a session without complaint and remembers nothing of it.
    pub sessions_stay_put: bool,
    /// One process can serve one session after another, and keeps them apart.
    pub reusable: bool,
    /// While one process has a session open, no other can even copy it.
    pub locks_sessions: bool,
    /// It lists only the sessions of the directory that it is asked about.
    pub lists_by_directory: bool,
    /// A prompt that comes sooner than this after a cancel is cancelled too.
    pub rest_after_cancel: Span,
    pub failure: FailureRules,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Listed {
    #[default]
    Always,
    IfFound,
    /// Other programs go by the same name, so it runs only when it is asked for.
    Never,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CommandPlace {
    Title,
    Content,
}

/// How an agent is given instructions.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Instructing {
    Capability,
    Meta,
    Message,
}

impl Instructing {
    pub fn name(self) -> &'static str {
        match self {
            Self::Capability => "systemPrompt",
            Self::Meta => "_meta.systemPrompt",
            Self::Message => "first message",
        }
    }
}

/// Mode ids, best first, since they differ between versions.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ModeRules {
    /// The mode in which it asks, which is used at every level that has none of its own.
    ask: Vec<String>,
    edit: Option<Vec<String>>,
    all: Option<Vec<String>>,
    /// For an agent whose own sandbox cannot start inside Segue's. It asks nothing in this mode.
    pub confined: Option<Vec<String>>,
}

impl ModeRules {
    /// Whether `allow` still holds in a mode, if the agent's modes are known.
    pub fn holds(&self, mode: &str, allow: Allow, confined: bool) -> Option<bool> {
        let listed = self.ask.iter().chain(self.for_level(allow, confined)).any(|known| known == mode);
        (!self.ask.is_empty()).then(|| listed || mode.ends_with("plan"))
    }

    /// Whether it writes without asking at this level.
    pub fn frees_writes(&self, allow: Allow) -> bool {
        self.for_level(allow, false) != self.ask
    }

    pub fn for_level(&self, allow: Allow, confined: bool) -> &[String] {
        let own = match allow {
            _ if confined && self.confined.is_some() => &self.confined,
            Allow::Read => &None,
            Allow::Edit => &self.edit,
            Allow::All => &self.all,
        };
        own.as_ref().unwrap_or(&self.ask)
    }
}

/// How an agent shows that its model's service failed, when it does not return an error.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FailureRules {
    /// A value in an update's `_meta` after which its text is the error.
    pub alarm: Option<Alarm>,
    /// How the chunks start in which it states an error.
    pub error_notes: Vec<String>,
    /// How the chunks start in which it says that it is trying again.
    pub retry_notes: Vec<String>,
    /// A JSON pointer into an update's `_meta` that says the same.
    pub retry_meta: Option<String>,
    /// Variables that shorten retries of which it shows nothing, for when another agent could take over.
    pub brief_retries: BTreeMap<String, String>,
    /// Where an update's `_meta` says that a limit has been reached. The object around that has the reset time.
    pub limit: Option<Alarm>,
    /// It says nothing at all, so a turn is only done if it closes with words from the model.
    pub hidden: bool,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Alarm {
    pub at: String,
    pub is: String,
}

#[derive(Default, Deserialize)]
struct File {
    agent: Vec<Preset>,
}

const SOURCE: &str = include_str!("../presets.toml");

/// A test makes sure that the file parses.
static PRESETS: LazyLock<File> = LazyLock::new(|| toml::from_str(SOURCE).unwrap_or_default());

impl Preset {
    pub fn all() -> &'static [Self] {
        &PRESETS.agent
    }

    pub fn named(id: &str) -> Option<&'static Self> {
        Self::all().iter().find(|preset| preset.id.eq_ignore_ascii_case(id))
    }

    /// The preset's rules, or those for an agent of which nothing is known.
    pub fn or_plain(id: Option<&str>) -> &'static Self {
        static PLAIN: LazyLock<Preset> = LazyLock::new(Preset::default);
        id.and_then(Self::named).unwrap_or(&PLAIN)
    }

    /// The preset of the agent that gave this answer to `initialize`.
    pub fn recognise(version: Version, initialized: &Value) -> Option<&'static Self> {
        let name = version.info(initialized)["name"].as_str().unwrap_or_default();
        Self::all().iter().find(|preset| {
            preset.reports.iter().any(|known| known.eq_ignore_ascii_case(name))
                || preset.reports_at.as_ref().is_some_and(|pointer| initialized.pointer(pointer).is_some())
        })
    }

    pub fn delivers(&self, what: &str) -> bool {
        !self.ignores.iter().any(|ignored| ignored == what)
    }

    pub fn corrected(&self, can: Capabilities) -> Capabilities {
        Capabilities { image: can.image && self.delivers("image"), stdio: can.stdio && self.delivers("stdio"), ..can }
    }

    pub fn instructing(&self, can: &Capabilities) -> Instructing {
        match (can.system_prompt, self.obeys_meta_prompt) {
            (true, _) => Instructing::Capability,
            (false, true) => Instructing::Meta,
            (false, false) => Instructing::Message,
        }
    }

    /// The method to try unasked when a session is refused. The others of a known agent open a browser.
    pub fn quiet_sign_in(&self, methods: &[AuthMethod], env: &Environment) -> Option<String> {
        let ready = |needs: &Vec<String>| {
            needs.is_empty() || needs.iter().any(|name| env.get(name).is_some_and(|value| !value.is_empty()))
        };
        let quiet = |method: &&AuthMethod| {
            method.terminal.is_none() && (!self.is_studied() || self.quiet_sign_in.get(&method.id).is_some_and(ready))
        };
        methods.iter().find(quiet).map(|method| method.id.clone())
    }

    /// Whether its ways are known, so that no guess about them is needed.
    pub fn is_studied(&self) -> bool {
        !self.id.is_empty() && self.listed == Listed::Always
    }

    /// Refuses a level that this agent could not be held to.
    pub fn check_level(&self, agent: &str, allow: Allow, confined: bool) -> segue_model::Result<()> {
        if !self.never_asks || confined || allow == Allow::All {
            return Ok(());
        }
        let message = format!(
            "{agent} never asks before it edits files or runs commands, so --allow {allow} cannot hold without a sandbox"
        );
        Err(segue_model::Error::usage(message)
            .hint("Pass --allow all to let it do anything, or choose another agent with -a."))
    }
}

/// Where any agent keeps its settings within a project.
pub fn settings_paths() -> impl Iterator<Item = &'static str> + Clone {
    Preset::all().iter().flat_map(|preset| &preset.settings).map(String::as_str)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_presets_parse_and_are_distinct() {
        let presets = toml::from_str::<File>(SOURCE).unwrap().agent;
        for (index, preset) in presets.iter().enumerate() {
            assert!(!preset.commands.is_empty() && !preset.name.is_empty(), "{}", preset.id);
            assert!(presets[..index].iter().all(|earlier| earlier.id != preset.id), "{}", preset.id);
        }
    }
}
