//! From an agent's name to the command that starts it, on the caller's PATH.

use std::path::{Path, PathBuf};

use segue_config::{AgentConfig, Config, Words};
use segue_model::{AgentRow, Answers, Availability, Environment, Error, Result};

use crate::agent::Agent;
use crate::preset::{Listed, Preset};

/// The presets and the user's own agents, as one caller sees them.
pub struct Catalog<'a> {
    pub config: &'a Config,
    pub env: &'a Environment,
    pub cwd: &'a Path,
    /// Segue's own binary, which carries ACP to an agent at a URL.
    pub binary: &'a Path,
    /// Where `segue agents install` puts agents.
    pub downloads: &'a Path,
    /// What an agent has said of itself on this machine.
    pub answers: &'a dyn Fn(&str) -> Option<Answers>,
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
            Some(install) => error.hint(format!("Install it with `segue agents install {name}`, or: {install}")),
            None => error.hint("`segue agents` lists the agents that are."),
        })
    }

    pub fn all_installed(&self) -> impl Iterator<Item = Agent> {
        self.listed().filter(|agent| !agent.commands.is_empty())
    }

    /// The agent for a user who has never chosen one. One that never asks comes last.
    pub fn first_installed(&self) -> Result<Agent> {
        self.all_installed().min_by_key(|agent| agent.rules().never_asks).ok_or_else(|| {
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
        match preset_of(name, agent)? {
            None if agent.command.is_none() && agent.url.is_none() => {
                Err(Error::usage(format!("{name} needs a command, a URL, or a preset to be like")))
            }
            _ => Ok(()),
        }
    }

    fn listed(&self) -> impl Iterator<Item = Agent> {
        let presets =
            Preset::all().iter().filter(|preset| preset.listed != Listed::Never).map(|preset| preset.id.clone());
        let mut names: Vec<String> = vec![];
        for name in
            self.config.agents.keys().cloned().chain(presets).chain(segue_install::all_installed(self.downloads))
        {
            if !names.iter().any(|known| known.eq_ignore_ascii_case(&name)) {
                names.push(name);
            }
        }
        let shown = |agent: &Agent| agent.rules().listed == Listed::Always || !agent.commands.is_empty();
        names.into_iter().filter_map(|name| self.get(&name).ok()).filter(shown)
    }

    pub fn get(&self, name: &str) -> Result<Agent> {
        let configured = self.config.agents.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
        let (name, mut config) = configured
            .map_or((name.to_lowercase(), AgentConfig::default()), |(name, config)| (name.clone(), config.clone()));
        let preset = preset_of(&name, &config)?;
        let mut commands = self.commands(&config, preset);
        let stock = config.command.is_none() && config.url.is_none();
        let id = preset.map_or(&name, |preset| &preset.id);
        match (commands.is_empty() && stock).then(|| segue_install::installed(self.downloads, id)).flatten() {
            Some(downloaded) => {
                // An adapter finds the vendor's program beside itself.
                let beside = downloaded.command.first().and_then(|program| Path::new(program).parent());
                let path =
                    config.env.get("PATH").map(String::as_str).or(self.env.get("PATH")).unwrap_or("/usr/bin:/bin");
                let path = beside.map(|dir| ("PATH".to_owned(), format!("{path}:{}", dir.display())));
                config.env.extend(path);
                commands.push(arrange(downloaded.command, &config));
                config.env = downloaded.env.into_iter().chain(config.env).collect();
            }
            None if stock && preset.is_none() => {
                let hint = "`segue agents` lists them, and `segue agents add NAME -- COMMAND` adds one.";
                let known =
                    Preset::all().iter().map(|preset| &*preset.id).chain(self.config.agents.keys().map(String::as_str));
                let hint =
                    segue_model::meant(&name, known).map_or(hint.into(), |meant| format!("Did you mean {meant}?"));
                return Err(Error::not_found(format!("there is no agent named `{name}`")).hint(hint));
            }
            None => {}
        }
        let answers = (!commands.is_empty()).then(|| (self.answers)(&name)).flatten();
        Ok(Agent::new(name, config, preset, commands, answers))
    }

    /// Those of the written commands that are installed, each with its program's full path.
    fn commands(&self, config: &AgentConfig, preset: Option<&Preset>) -> Vec<Vec<String>> {
        if let Some(url) = &config.url {
            return vec![vec![
                self.binary.to_string_lossy().into_owned(),
                segue_remote::SUBCOMMAND.into(),
                url.clone(),
            ]];
        }
        let path_has = preset.and_then(|preset| preset.path_has.as_ref()).filter(|_| config.command.is_none());
        let genuine = |path: &PathBuf| {
            path_has.is_none_or(|word| path.canonicalize().is_ok_and(|real| real.to_string_lossy().contains(word)))
        };
        let locate = |mut command: Vec<String>| {
            let program = command.first_mut()?;
            *program = self.which(config, program).filter(genuine)?.into_os_string().into_string().ok()?;
            Some(command)
        };
        written_commands(config, preset).into_iter().filter_map(locate).collect()
    }

    fn which(&self, config: &AgentConfig, program: &str) -> Option<PathBuf> {
        let path = config.env.get("PATH").map(String::as_str).or(self.env.get("PATH"));
        which::which_in(program, path, self.cwd).ok()
    }

    pub fn row(&self, agent: &Agent) -> AgentRow {
        let (preset, config) = (agent.rules(), &agent.config);
        let stock = config.command.is_none() && config.url.is_none();
        let has_vendor_cli = || preset.vendor_cli.as_ref().is_some_and(|cli| self.which(config, cli).is_some());
        let availability = match agent.commands.is_empty() {
            false => Availability::Installed,
            true if stock && has_vendor_cli() => Availability::NeedsAdapter,
            true => Availability::Missing,
        };
        let packages = if stock { preset.packages.clone() } else { vec![] };
        let command = config.url.clone().map(|url| vec![url]).or(agent.commands.first().cloned());
        AgentRow {
            id: agent.name.clone(),
            name: agent.preset.map_or(&agent.name, |preset| &preset.name).clone(),
            installed: availability == Availability::Installed,
            availability,
            command: command.or_else(|| written_commands(config, agent.preset).into_iter().next()).unwrap_or_default(),
            like: agent.preset.filter(|preset| preset.id != agent.name).map(|preset| preset.id.clone()),
            custom: self.config.agents.contains_key(&agent.name),
            install: packages.first().and_then(|pinned| Some(format!("npm install -g {}", pinned.rsplit_once('@')?.0))),
            packages,
            stock_command: written_commands(&AgentConfig::default(), agent.preset)
                .into_iter()
                .next()
                .unwrap_or_default(),
            registry_id: preset
                .registry_id
                .clone()
                .unwrap_or(agent.preset.map_or(&agent.name, |preset| &preset.id).clone()),
            remote: agent.is_remote(),
            capabilities: agent.capabilities(),
        }
    }
}

fn preset_of(name: &str, config: &AgentConfig) -> Result<Option<&'static Preset>> {
    if let Some(url) = &config.url {
        // A URL is shown and stored, and a token is not.
        let authority = url.split('/').nth(2).unwrap_or_default();
        let query = url.split_once('?').unwrap_or_default().1.to_lowercase();
        if authority.contains('@')
            || ["token", "key", "secret", "password", "sig", "auth"].iter().any(|word| query.contains(word))
        {
            return Err(Error::usage(format!("the URL of {name} has a credential in it"))
                .hint("Put it in a variable, and name that with --token-env."));
        }
        segue_remote::check_url(url, config.token_env.is_some()).map_err(Error::usage)?;
    }
    match (&config.like, Preset::named(config.like.as_deref().unwrap_or(name))) {
        (Some(like), None) => Err(Error::not_found(format!("{name} is to be like `{like}`, which is not a preset"))),
        (_, preset) => Ok(preset),
    }
}

fn written_commands(config: &AgentConfig, preset: Option<&Preset>) -> Vec<Vec<String>> {
    let stock = preset
        .into_iter()
        .flat_map(|preset| &preset.commands)
        .map(|line| line.split(' ').map(str::to_owned).collect::<Vec<_>>());
    let mut commands: Vec<_> = match &config.command {
        Some(Words::Whole(words)) => {
            return vec![[words, &config.args_prefix, config.args.as_deref().unwrap_or_default()].concat()];
        }
        Some(Words::Program(program)) if preset.is_none() => vec![vec![program.clone()]],
        Some(Words::Program(program)) => {
            stock.map(|words| [std::slice::from_ref(program), &words[1..]].concat()).collect()
        }
        None => stock.collect(),
    };
    commands = commands.into_iter().map(|command| arrange(command, config)).collect();
    commands.dedup();
    commands
}

/// Applies `args_prefix` and `args` to a command that the user did not write.
fn arrange(mut command: Vec<String>, config: &AgentConfig) -> Vec<String> {
    let own = command.split_off(command.len().min(1));
    [command, config.args_prefix.clone(), config.args.clone().unwrap_or(own)].concat()
}
