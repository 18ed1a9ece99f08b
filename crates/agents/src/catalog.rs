//! From an agent's name to the command that starts it, on the caller's PATH.

use std::path::{Path, PathBuf};

use segue_config::{AgentConfig, Config};
use segue_model::{AgentRow, Allow, Availability, Environment, Error, Result};

use crate::environment;
use crate::preset::{Listed, Preset};

/// The presets and the user's own agents, as one caller sees them.
pub struct Catalog<'a> {
    pub config: &'a Config,
    pub env: &'a Environment,
    pub cwd: &'a Path,
}

pub struct Agent {
    pub name: String,
    pub(crate) config: AgentConfig,
    pub(crate) preset: Option<&'static Preset>,
    /// The preset was not chosen by the user, but recognised when this command last ran.
    pub(crate) recognised: bool,
    /// The commands that are installed, best first, each with its program's full path.
    pub commands: Vec<Vec<String>>,
}

impl Catalog<'_> {
    /// An agent that can be started.
    pub fn installed(&self, name: &str) -> Result<Agent> {
        let agent = self.get(name)?;
        if !agent.commands.is_empty() {
            return Ok(agent);
        }
        let row = self.row(&agent);
        let program = row.command.first().map_or("", String::as_str);
        let error = Error::not_found(match row.availability {
            Availability::NeedsAdapter => format!("{name} is installed, but needs its ACP adapter `{program}`"),
            _ => format!("{name} is not installed: `{program}` is not on your PATH"),
        });
        Err(match row.install {
            Some(install) => error.hint(format!("Install it with: {install}")),
            None => error.hint("`segue agents` lists the agents that are."),
        })
    }

    /// The agent for a user who has never chosen one. One that never asks is not chosen for them.
    pub fn first_installed(&self) -> Result<Agent> {
        let fits = |agent: &Agent| !agent.commands.is_empty() && !agent.rules().never_asks;
        let mut agents: Vec<_> = self.listed().collect();
        agents.sort_by_key(|agent| !fits(agent));
        agents.into_iter().find(|agent| !agent.commands.is_empty()).ok_or_else(|| {
            Error::not_found("no agent is installed")
                .hint("`segue agents` shows how to install one. `segue demo` needs none.")
        })
    }

    pub fn rows(&self) -> Vec<AgentRow> {
        self.listed().map(|agent| self.row(&agent)).collect()
    }

    /// Checks an agent that is about to be added to the configuration.
    pub fn check_new(name: &str, agent: &AgentConfig) -> Result<()> {
        let plain = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
        if name.is_empty() || name.len() > 64 || !name.chars().all(plain) {
            return Err(Error::usage(format!("`{name}` cannot name an agent: use up to 64 letters, digits, - and _")));
        }
        preset_of(name, agent).map(drop)
    }

    fn listed(&self) -> impl Iterator<Item = Agent> {
        let configured = |id: &str| self.config.agents.keys().any(|name| name.eq_ignore_ascii_case(id));
        let presets =
            Preset::all().iter().filter(move |preset| preset.listed != Listed::Never && !configured(&preset.id));
        let presets = presets.filter_map(|preset| self.get(&preset.id).ok());
        let shown = presets.filter(|agent| agent.rules().listed == Listed::Always || !agent.commands.is_empty());
        self.config.agents.keys().filter_map(|name| self.get(name).ok()).chain(shown)
    }

    fn get(&self, name: &str) -> Result<Agent> {
        let configured = self.config.agents.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
        let (name, config) = match (configured, Preset::named(name)) {
            (Some((name, config)), _) => (name.clone(), config.clone()),
            (None, Some(preset)) => (preset.id.clone(), AgentConfig::default()),
            (None, None) => {
                let hint = "`segue agents` lists them, and `segue agents add NAME -- COMMAND` adds one.";
                return Err(Error::not_found(format!("there is no agent named `{name}`")).hint(hint));
            }
        };
        let preset = preset_of(&name, &config)?;
        let mut agent = Agent { name, config, preset, recognised: false, commands: vec![] };
        let path_has = agent.rules().path_has.as_ref().filter(|_| agent.config.command.is_none());
        let genuine = |path: &PathBuf| {
            path_has.is_none_or(|word| path.canonicalize().is_ok_and(|real| real.to_string_lossy().contains(word)))
        };
        let locate = |mut command: Vec<String>| {
            let program = command.first_mut()?;
            *program = self.which(&agent, program).filter(genuine)?.into_os_string().into_string().ok()?;
            Some(command)
        };
        agent.commands = agent.written_commands().into_iter().filter_map(locate).collect();
        Ok(agent)
    }

    fn which(&self, agent: &Agent, program: &str) -> Option<PathBuf> {
        let path = agent.config.env.get("PATH").map(String::as_str).or(self.env.get("PATH"));
        which::which_in(program, path, self.cwd).ok()
    }

    fn row(&self, agent: &Agent) -> AgentRow {
        let preset = agent.rules();
        let stock = agent.config.command.is_none();
        let has_vendor_cli = || preset.vendor_cli.as_ref().is_some_and(|cli| self.which(agent, cli).is_some());
        let availability = match agent.commands.is_empty() {
            false => Availability::Installed,
            true if stock && has_vendor_cli() => Availability::NeedsAdapter,
            true => Availability::Missing,
        };
        AgentRow {
            id: agent.name.clone(),
            name: agent.preset.map_or(&agent.name, |preset| &preset.name).clone(),
            installed: availability == Availability::Installed,
            availability,
            command: agent
                .commands
                .first()
                .cloned()
                .or(agent.written_commands().into_iter().next())
                .unwrap_or_default(),
            like: agent.preset.filter(|preset| preset.id != agent.name).map(|preset| preset.id.clone()),
            custom: self.config.agents.contains_key(&agent.name),
            install: preset.install.clone().filter(|_| stock),
            capabilities: serde_json::json!({}),
        }
    }
}

fn preset_of(name: &str, config: &AgentConfig) -> Result<Option<&'static Preset>> {
    let preset = Preset::named(config.like.as_deref().unwrap_or(name));
    match (&config.like, preset) {
        (Some(like), None) => Err(Error::not_found(format!("{name} is to be like `{like}`, which is not a preset"))),
        (None, None) if config.command.as_ref().is_none_or(Vec::is_empty) => {
            Err(Error::usage(format!("{name} needs a command, or a preset to be like")))
        }
        _ => Ok(preset),
    }
}

impl Agent {
    pub(crate) fn rules(&self) -> &'static Preset {
        self.preset.unwrap_or_else(|| Preset::or_plain(None))
    }

    fn written_commands(&self) -> Vec<Vec<String>> {
        let words = |line: &String| line.split(' ').map(str::to_owned).collect();
        self.config.command.clone().map_or_else(|| self.rules().commands.iter().map(words).collect(), |own| vec![own])
    }

    /// The configured rules, in a form that tells whether a live process was started under the same ones.
    pub fn setup(&self) -> String {
        serde_json::json!([self.name, self.config.like, self.config.offer, self.config.settle]).to_string()
    }

    /// Whether only running it can tell which agent it is.
    pub fn is_unknown(&self) -> bool {
        self.preset.is_none()
    }

    pub fn recognise_as(&mut self, preset: &str) {
        (self.preset, self.recognised) = (Preset::named(preset), true);
    }

    /// Whether it can continue a session only in the directory where that began.
    pub fn sessions_stay_put(&self) -> bool {
        self.rules().sessions_stay_put
    }

    pub fn check_level(&self, allow: Allow) -> Result<()> {
        self.rules().check_level(&self.name, allow)
    }

    /// The caller's environment, as this agent gets it.
    pub fn environment(&self, caller: &Environment) -> Environment {
        let mut env = environment::without_nesting_markers(caller);
        env.0.extend(self.config.env.clone());
        self.rules().env.iter().for_each(|(name, value)| environment::overlay(&mut env, name, value));
        env
    }

    /// Names the caller's variables that decide who pays. Those that the user set for this agent are no surprise.
    pub fn billing_note(&self, caller: &Environment) -> Option<String> {
        let inherited = |name: &&String| {
            caller.get(name).is_some_and(|value| !value.is_empty()) && !self.config.env.contains_key(*name)
        };
        let names: Vec<_> = self.rules().billing.iter().filter(inherited).map(String::as_str).collect();
        let name = &self.name;
        (!names.is_empty()).then(|| {
            format!("With {} set, {name} may bill an API account, not your subscription.", names.join(" and "))
        })
    }
}
