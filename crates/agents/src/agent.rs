//! One agent, with all that is known of it before it starts.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use segue_acp::Version;
use segue_config::{AgentConfig, McpServer};
use segue_model::{Answers, Capabilities, Choices, Environment, Error, Login, Millis, ModelRow, Result, Settings};
use serde::{Deserialize, Serialize};

use crate::answers::{self, Lesson};
use crate::environment::{self, digest};
use crate::held::Held;
use crate::models::Tiering;
use crate::options::{MODEL, Options};
use crate::preset::Preset;

/// The variable in which the bridge to a remote agent finds its token.
pub const TOKEN_VARIABLE: &str = "SEGUE_REMOTE_TOKEN";

pub struct Agent {
    pub name: String,
    pub(crate) config: AgentConfig,
    pub(crate) preset: Option<&'static Preset>,
    /// The preset is the user's word, rather than a guess from what this command said when it last ran.
    pub(crate) preset_chosen: bool,
    /// The commands that are installed, best first, each with its program's full path.
    pub commands: Vec<Vec<String>>,
    /// What it has said on this machine.
    live: Option<Answers>,
    pub(crate) held: Held,
}

/// How far the search for a way to start an agent has got.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Attempt {
    pub launches: u32,
    pub command: usize,
    pub without_session: bool,
    pub version: Option<Version>,
    pub model_by_flag: bool,
    pub authenticated: bool,
}

impl Agent {
    pub(crate) fn new(
        name: String,
        config: AgentConfig,
        preset: Option<&'static Preset>,
        commands: Vec<Vec<String>>,
        live: Option<Answers>,
    ) -> Self {
        let live = live.filter(|live| live.source == source(&commands));
        let recognised = live.as_ref().and_then(|live| Preset::named(live.like.as_ref()?));
        Self {
            name,
            config,
            preset: preset.or(recognised),
            preset_chosen: preset.is_some(),
            commands,
            live,
            held: Held::default(),
        }
    }

    pub(crate) fn rules(&self) -> &'static Preset {
        self.preset.unwrap_or_else(|| Preset::or_plain(None))
    }

    /// A live answer always wins. Until there is one, those that came with Segue stand in.
    pub(crate) fn answers(&self) -> Answers {
        let shipped = || answers::shipped(&self.preset?.id);
        match self.live.clone() {
            Some(live) if live.session.is_none() => {
                Answers { session: shipped().and_then(|shipped| shipped.session), ..live }
            }
            live => live.or_else(shipped).unwrap_or_default(),
        }
    }

    pub fn capabilities(&self) -> Capabilities {
        answers::matrix(&self.answers(), self.live.is_some(), self.rules())
    }

    /// Whether its catalog has not been seen lately.
    pub fn is_stale(&self, now: Millis) -> bool {
        self.live.as_ref().is_none_or(|live| now.saturating_sub(live.date) > answers::SHELF_LIFE)
    }

    /// What it says of itself after `lessons`, if that is news.
    pub fn learn(&self, lessons: Vec<Lesson>, now: Millis) -> Option<Answers> {
        let shipped = || answers::shipped(&self.preset?.id).map(|shipped| Answers { session: None, ..shipped });
        let mut answers = self.live.clone().or_else(shipped).unwrap_or_default();
        answers.source = source(&self.commands);
        lessons.into_iter().for_each(|lesson| lesson.apply(&mut answers, now));
        Some(answers).filter(|answers| Some(answers) != self.live.as_ref())
    }

    pub(crate) fn tiering(&self) -> Tiering<'_> {
        Tiering { agent: &self.name, preset: self.rules(), configured: &self.config.tiers }
    }

    pub fn models(&self) -> Vec<ModelRow> {
        let options = Options::of(&self.answers().session.unwrap_or_default());
        let Some(model) = options.of_category(MODEL) else { return vec![] };
        let tiers = Choices::TIERS.map(|tier| (tier, self.tiering().resolve(tier, &model.choices).ok()));
        let row = |choice: &crate::options::Choice| ModelRow {
            agent: self.name.clone(),
            id: choice.value.clone(),
            name: choice.name.clone(),
            default: model.current == choice.value,
            tiers: tiers.iter().filter(|(_, chosen)| *chosen == Some(choice)).map(|(tier, _)| (*tier).into()).collect(),
        };
        model.choices.iter().map(row).collect()
    }

    pub fn is_remote(&self) -> bool {
        let over_ssh =
            self.commands.first().and_then(|command| command.first()).is_some_and(|program| program.ends_with("/ssh"));
        self.config.url.is_some() || self.config.remote_cwd.is_some() || over_ssh
    }

    /// Where it works on its own machine, if it is remote. Unless it is told, that is the same path as here.
    pub fn remote_cwd(&self, cwd: &Path) -> Option<PathBuf> {
        self.is_remote().then(|| self.config.remote_cwd.clone().unwrap_or(cwd.to_owned()))
    }

    /// Tells whether a live process was started under the same rules and instructions.
    pub fn setup(&self, settings: &Settings) -> String {
        let config = AgentConfig { env: BTreeMap::new(), ..self.config.clone() };
        digest(
            &serde_json::json!([self.name, config, settings.system, settings.remote_cwd, settings.add_dirs, self.held])
                .to_string(),
        )
    }

    /// Whether an idle process of it may take another thread.
    pub fn is_reusable(&self) -> bool {
        self.config.reuse.unwrap_or(self.rules().reusable && !self.is_remote())
    }

    /// Whether it is known to tell its tokens, and its cost.
    pub fn reports(&self) -> (bool, bool) {
        ["tokens", "cost"].map(|what| self.rules().counts.iter().any(|known| known == what)).into()
    }

    pub fn locks_sessions(&self) -> bool {
        self.rules().locks_sessions
    }

    /// Whether it can continue a session only in the directory where that began.
    pub fn sessions_stay_put(&self) -> bool {
        self.rules().sessions_stay_put
    }

    /// Keeps it from retrying in silence for minutes, unless the user has said how often it should.
    pub fn shorten_retries(&self, env: &mut Environment) {
        for (name, value) in self.preset.iter().flat_map(|preset| &preset.failure.brief_retries) {
            env.0.entry(name.clone()).or_insert(value.clone());
        }
    }

    /// The caller's environment as this agent gets it, with the MCP servers for its sessions. Also says which of those
    /// were left out.
    pub fn environment(
        &self,
        caller: &Environment,
        servers: &BTreeMap<String, McpServer>,
        cwd: &Path,
    ) -> Result<(Environment, Vec<String>)> {
        let mut env = environment::without_nesting_markers(caller);
        env.0.extend(self.own_variables(caller).0);
        if let Some(variable) = &self.config.token_env {
            let unset = || Error::usage(format!("{} takes its token from {variable}, which is not set", self.name));
            env.0.insert(
                TOKEN_VARIABLE.into(),
                env.get(variable).filter(|token| !token.is_empty()).ok_or_else(unset)?.to_owned(),
            );
        }
        let (mut resolved, mut notes) = (vec![], vec![]);
        for (name, server) in
            servers.iter().filter(|(_, server)| server.disabled != Some(true) && server.gateway != Some(true))
        {
            let mut server = server.resolve(name, caller)?;
            match server["command"].as_str().map(|program| (program, which::which_in(program, caller.get("PATH"), cwd)))
            {
                Some(_) if self.is_remote() => notes.push(format!(
                    "The MCP server {name} was left out, since it runs here and {} does not.",
                    self.name
                )),
                Some((program, Err(_))) => {
                    notes.push(format!("The MCP server {name} was left out: `{program}` is not installed."))
                }
                Some((_, Ok(program))) => {
                    server["command"] = program.to_string_lossy().into();
                    resolved.push(server);
                }
                None => resolved.push(server),
            }
        }
        if !resolved.is_empty() {
            env.0.insert(Environment::MCP_SERVERS.into(), serde_json::to_string(&resolved)?);
        }
        Ok((env, notes))
    }

    /// The variables that are laid over the caller's.
    fn own_variables(&self, caller: &Environment) -> Environment {
        let inherited = self.rules().env.keys().filter_map(|name| Some((name.clone(), caller.get(name)?.to_owned())));
        let mut env = Environment(inherited.chain(self.config.env.clone()).collect());
        self.rules()
            .env
            .iter()
            .chain(&self.held.env)
            .for_each(|(name, value)| environment::overlay(&mut env, name, value));
        env
    }

    /// Names the caller's variables that decide who pays. Those that the user set for this agent are no surprise.
    pub fn billing_note(&self, caller: &Environment) -> Option<String> {
        let inherited = |name: &&String| {
            caller.get(name).is_some_and(|value| !value.is_empty()) && !self.config.env.contains_key(*name)
        };
        let names: Vec<_> = self.rules().billing.iter().filter(inherited).map(String::as_str).collect();
        let note = || {
            format!("With {} set, {} may bill an API account, not your subscription.", names.join(" and "), self.name)
        };
        (!names.is_empty() && !self.is_remote()).then(note)
    }

    /// The model to name on the command line, for an agent that cannot be told later.
    pub(crate) fn flagged_model(&self, choices: &Choices, attempt: &Attempt) -> Result<Option<String>> {
        let Some(wanted) = choices.model.as_ref().filter(|_| self.takes_model_flag()) else { return Ok(None) };
        let has_no_choice =
            || self.answers().session.is_some_and(|session| Options::of(&session).of_category(MODEL).is_none());
        if !attempt.model_by_flag && !has_no_choice() {
            return Ok(None);
        }
        // Over ssh a shell reads it, and anywhere a leading dash would make it a flag of its own.
        let plain =
            |name: &String| !name.starts_with('-') && name.chars().all(|c| c.is_alphanumeric() || "-._/:@".contains(c));
        let name = Some(self.tiering().blind(wanted)?).filter(plain);
        name.map(Some).ok_or_else(|| Error::usage(format!("`{wanted}` is not the name of a model")))
    }

    pub(crate) fn takes_model_flag(&self) -> bool {
        !self.rules().model_flag.is_empty() && self.config.url.is_none()
    }

    /// The command for one attempt.
    pub fn command(&self, choices: &Choices, attempt: &Attempt) -> Result<Vec<String>> {
        const MAX_LAUNCHES: u32 = 8;
        let command = self.commands.get(attempt.command).filter(|_| attempt.launches <= MAX_LAUNCHES);
        let mut command =
            command.ok_or_else(|| Error::internal(format!("{} could not be started", self.name)))?.clone();
        if let Some(model) = self.flagged_model(choices, attempt)? {
            command.extend(self.rules().model_flag.iter().map(|word| word.replace("{}", &model)));
        }
        Ok([command, self.held.args.clone()].concat())
    }

    /// What signing in with one of its methods takes. `Err` holds the id of a method that the agent runs by itself.
    pub fn login(
        &self,
        wanted: Option<&str>,
        attempt: &Attempt,
        caller: &Environment,
    ) -> Result<std::result::Result<Login, String>> {
        let answers = self.answers();
        let mut methods = Version::auth_methods(
            answers
                .v2
                .as_ref()
                .filter(|_| attempt.version != Some(Version::V1))
                .or(answers.v1.as_ref())
                .unwrap_or_default(),
        );
        let by_hand = self.rules().sign_in.as_deref().unwrap_or("Sign in with the agent's own command.");
        let all: Vec<_> = methods.iter().map(|method| (method.id.clone(), method.name.clone())).collect();
        methods.retain(|method| wanted.is_none_or(|wanted| method.id.eq_ignore_ascii_case(wanted)));
        let method = match (&methods[..], wanted) {
            ([only], _) => only,
            ([], None) => return Err(Error::usage(format!("{} offers no way to sign in", self.name)).hint(by_hand)),
            ([], Some(wanted)) => {
                let ids: Vec<_> = all.into_iter().map(|(id, _)| id).collect();
                return Err(Error::usage(format!("{} has no method `{wanted}`, only: {}", self.name, ids.join(", "))));
            }
            _ => return Ok(Ok(Login::Choose(all))),
        };
        let Some(segue_acp::TerminalSignIn { program, args, env }) = method.terminal.clone() else {
            return Ok(Err(method.id.clone()));
        };
        // A remote agent must not be able to name a command to run here.
        if self.is_remote() {
            return Err(Error::usage(format!("{} signs in on a terminal of its own machine", self.name)).hint(by_hand));
        }
        let start = program.map_or_else(|| self.command(&Choices::default(), attempt), |program| Ok(vec![program]))?;
        Ok(Ok(Login::Run {
            command: [start, args].concat(),
            env: self.own_variables(caller).0.into_iter().chain(env).collect(),
        }))
    }
}

fn source(commands: &[Vec<String>]) -> String {
    digest(&commands.first().map(|command| command.join("\0")).unwrap_or_default())
}
