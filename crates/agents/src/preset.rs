use std::collections::BTreeMap;
use std::sync::LazyLock;

use segue_acp::v1::Offer;
use segue_config::Span;
use segue_model::Allow;
use serde::Deserialize;
use serde_json::Value;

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
    pub install: Option<String>,
    pub sign_in: Option<String>,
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
    pub never_asks: bool,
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
    /// The token counts in a reply are the session's so far, not the turn's.
    pub usage_adds_up: bool,
    /// Started in another directory, it loads a session without complaint and remembers nothing of it.
    pub sessions_stay_put: bool,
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

/// Mode ids, best first, since they differ between versions.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ModeRules {
    /// The mode in which it asks, which is used at every level that has none of its own.
    ask: Vec<String>,
    edit: Option<Vec<String>>,
    all: Option<Vec<String>>,
}

impl ModeRules {
    pub fn for_level(&self, allow: Allow) -> &[String] {
        let own = match allow {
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
    pub fn recognise(initialized: &Value) -> Option<&'static Self> {
        let name = initialized["agentInfo"]["name"].as_str().unwrap_or_default();
        Self::all().iter().find(|preset| {
            preset.reports.iter().any(|known| known.eq_ignore_ascii_case(name))
                || preset.reports_at.as_ref().is_some_and(|pointer| initialized.pointer(pointer).is_some())
        })
    }

    /// Whether its ways are known, so that no guess about them is needed.
    pub fn is_studied(&self) -> bool {
        !self.id.is_empty() && self.listed == Listed::Always
    }

    /// Refuses a level that this agent could not be held to.
    pub fn check_level(&self, agent: &str, allow: Allow) -> segue_model::Result<()> {
        if !self.never_asks || allow == Allow::All {
            return Ok(());
        }
        let message =
            format!("{agent} never asks before it edits files or runs commands, so --allow {allow} cannot hold");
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
