//! Finds or makes the thread for a prompt, and works out what it runs with.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use segue_agents::{Agent, Catalog};
use segue_config::{Config, McpServer};
use segue_model::{
    Accepted, Actor, Allow, Choices, Enforcement, Environment, Error, ErrorKind, Event, MAX_PROMPT_BYTES, Prompt,
    Result, Settings, Target, ThreadInfo, Work, Worktree,
};
use segue_repo::Location;

use crate::actor::Task;
use crate::machine::{SPARE, Submission};
use crate::names::check_name;
use crate::{Hub, Peer, lock};

const MAX_SYSTEM_BYTES: usize = 256 << 10;
const MAX_META_BYTES: usize = 64 << 10;
/// They are written again with each prompt and each commit.
const MAX_FLAGS_BYTES: usize = 64 << 10;
const MAX_CHECK_BYTES: usize = 8 << 10;
const MAX_RETRIES: u32 = 20;
const MAX_FALLBACKS: usize = 16;

impl Hub {
    /// Everything that can be wrong with a prompt is found here, before anything is stored.
    pub(crate) fn place_prompt(
        &self,
        command: &str,
        mut prompt: Prompt,
        made: Option<Worktree>,
        peer: &Peer,
    ) -> Result<(String, Task)> {
        if let Some(reply) = self.store.reply(command)? {
            return Ok((serde_json::from_str::<Accepted>(&reply)?.thread, Task::Wake(prompt.env)));
        }
        check_sizes(&prompt)?;
        self.hand_down(peer, &mut prompt)?;
        let _alone = lock(&self.naming);
        // A repeat of a command that was cut short after making its thread must not make another.
        let creation = format!("{command}\nthread");
        let (thread, submission) = self.submission(prompt, self.store.reply(&creation)?, made.clone())?;
        // With a new worktree, that was checked of the checkout that it came from.
        if made.is_none() {
            self.check_delegation(peer, thread.as_ref(), &submission.settings)?;
        }
        let thread = thread.map(|thread| thread.id).map_or_else(|| self.create_thread(&creation, &submission), Ok)?;
        Ok((thread, Task::Prompt(submission.into())))
    }

    /// The agent for a thread that does not exist yet starts as a spare.
    pub(crate) fn place_warming(&self, prompt: Prompt, peer: &Peer) -> Result<(String, Task)> {
        let (thread, submission) = self.submission(prompt, None, None)?;
        self.check_delegation(peer, thread.as_ref(), &submission.settings)?;
        let thread = thread.map(|thread| thread.id);
        let (cwd, env) = (&submission.settings.cwd, segue_agents::fingerprint(&submission.prompt.env));
        Ok((thread.unwrap_or_else(|| format!("{SPARE}{env}{}", cwd.display())), Task::Warm(submission.into())))
    }

    /// An editor opens many that are never prompted, so until then it is closed, and in no list.
    pub(crate) fn open_thread(&self, command: &str, prompt: Prompt, peer: &Peer) -> Result<ThreadInfo> {
        let (_alone, creation) = (lock(&self.naming), format!("{command}\nthread"));
        let (made, submission) =
            self.submission(Prompt { target: Target::New, ..prompt }, self.store.reply(&creation)?, None)?;
        self.check_delegation(peer, None, &submission.settings)?;
        let id = made.map_or_else(|| self.create_thread(&creation, &submission), |made| Ok(made.id))?;
        self.record(&id, Actor::User, Event::ThreadClosed, None)?;
        self.existing(&id)
    }

    /// The settings that a prompt would have. For a new thread, no agent need be installed.
    pub(crate) fn would_run_with(&self, prompt: Prompt) -> Result<(Option<ThreadInfo>, Settings)> {
        match self.submission(prompt.clone(), None, None) {
            Err(error) if error.kind == ErrorKind::NotFound && prompt.target == Target::New => {
                let first = self.first_settings(None, &prompt.cwd, &prompt.env)?;
                let (allow, allow_commands) =
                    (prompt.allow.unwrap_or(first.allow), prompt.allow_commands.unwrap_or_default());
                Ok((None, Settings { agent: prompt.agent.unwrap_or_default(), allow, allow_commands, ..first }))
            }
            Ok((None, _)) if prompt.target != Target::New => Err(Error::not_found("there is no such thread here")),
            found => found.map(|(thread, submission)| (thread, submission.settings)),
        }
    }

    /// What a prompt runs with, and its thread unless that is still to be made.
    pub(crate) fn submission(
        &self,
        mut prompt: Prompt,
        made: Option<String>,
        worktree: Option<Worktree>,
    ) -> Result<(Option<ThreadInfo>, Submission)> {
        let here = directory(&prompt.cwd)?;
        let Location { root, project } = segue_repo::locate(&here);
        let assigned = prompt.inner.assignment.as_ref().map(|assignment| assignment.thread.clone());
        let thread = match (&prompt.target, made.or(assigned)) {
            (_, Some(made)) => self.store.thread(&made)?,
            (Target::New, _) => None,
            (Target::Named(name), _) => self.named(check_name(name)?, Some(&project))?,
            (Target::Latest, _) => Some(self.latest(Some(&here), false)?),
        };
        thread.iter().try_for_each(crate::queries::refuse_job)?;
        // A thread that is prompted from afar stays where it works, or its `--allow` would apply somewhere new.
        let (cwd, root) =
            match thread.as_ref().map(|thread| &thread.settings).filter(|kept| !prompt.cwd_chosen && kept.root != root)
            {
                Some(kept) => (
                    directory(&kept.cwd).map_err(|error| error.hint("Move the thread with --cwd DIR."))?,
                    kept.root.clone(),
                ),
                None => (here, root),
            };
        let worktree =
            worktree.or_else(|| thread.as_ref()?.settings.worktree.clone()).filter(|worktree| worktree.dir == root);
        worktree.iter().for_each(|worktree| crate::worktrees::describe(worktree, &mut prompt.env));
        if prompt.trust {
            prompt.inner.trusted =
                self.digest_of_config(worktree.as_ref().map_or(&root, |worktree| &worktree.checkout))?;
        }
        let (config, untrusted) = self.config_trusting(&root, prompt.inner.trusted.as_ref())?;
        prompt.rules.iter().try_for_each(segue_policy::check).map_err(Error::usage)?;
        let settings = match prompt.inner.assignment.as_ref().is_some_and(|assignment| assignment.work != Work::Agent) {
            true => without_agent(&prompt, &config, cwd, root)?,
            false if prompt.is_for_worker() => crate::away::settings(&prompt, &config, cwd, root)?,
            false => self.settings(&prompt, thread.as_ref(), &config, cwd, root)?,
        };
        let settings = Settings {
            worktree,
            trusted: prompt.inner.trusted.clone(),
            parent: prompt.inner.parent.clone(),
            turn_rules: prompt.rules.clone(),
            ..settings
        };
        let (chain, left_out) = self.chain(&prompt, &settings, &config)?;
        let untrusted = untrusted.filter(|_| thread.as_ref().is_none_or(|thread| thread.turns == 0));
        let mut limits = config.limits;
        // Tasks that only read would queue for snapshots that can show nothing of theirs.
        if prompt.inner.assignment.is_some() && settings.allow == Allow::Read {
            limits.snapshot_timeout.0 = 0;
        }
        Ok((thread, Submission { prompt, settings, chain, left_out, limits, untrusted }))
    }

    /// What a thread that comes from elsewhere works with. It needs no agent until it is prompted.
    pub(crate) fn first_settings(&self, agent: Option<&str>, cwd: &Path, env: &Environment) -> Result<Settings> {
        let cwd = directory(cwd)?;
        let root = segue_repo::locate(&cwd).root;
        let (config, _) = self.config_in(&root)?;
        let agent = self.with_catalog(&config, env, &cwd, |catalog| self.choose_agent(agent, None, catalog));
        let allow = config.defaults.allow.unwrap_or_default();
        let settings = agent
            .map_or(Settings { allow, sandbox: config.defaults.sandbox, ..Settings::default() }, |agent| {
                defaults(&config, &agent)
            });
        Ok(Settings { cwd, root, ..settings })
    }

    /// What the prompt says, else what the thread has kept, else the configured defaults.
    fn settings(
        &self,
        prompt: &Prompt,
        thread: Option<&ThreadInfo>,
        config: &Config,
        cwd: PathBuf,
        root: PathBuf,
    ) -> Result<Settings> {
        let (name, model) = prompt.agent.as_deref().map(with_model).unzip();
        let model = model.flatten().map(str::to_owned);
        let agent = self.with_catalog(config, &prompt.env, &cwd, |catalog| self.choose_agent(name, thread, catalog))?;
        let kept = thread.map_or_else(|| defaults(config, &agent), |thread| thread.settings.clone());
        let same_agent = kept.agent == agent.name;
        let allow = prompt.allow.unwrap_or(kept.allow);
        for pattern in prompt.allow_commands.iter().flatten() {
            segue_policy::check(&crate::policies::command_rule(pattern))
                .map_err(|why| Error::usage(format!("--allow-command: {why}")))?;
        }
        let choices = if same_agent { kept.choices } else { kept.choices.portable() };
        let pinned = thread
            .and_then(|thread| thread.session_on(&agent.name))
            .filter(|session| agent.sessions_stay_put() && session.cwd.starts_with(&root) && session.cwd.is_dir());
        if prompt.remote_cwd.as_ref().is_some_and(|dir| dir.is_relative() || !agent.is_remote()) {
            return Err(Error::usage("--remote-cwd takes an absolute path, and only for a remote agent"));
        }
        let given = |paths: &[PathBuf], kept| {
            if paths.is_empty() {
                kept
            } else {
                paths.iter().filter(|path| !path.as_os_str().is_empty()).cloned().collect()
            }
        };
        let settings = Settings {
            allow,
            add_dirs: given(
                &prompt.add_dirs.iter().map(|dir| directory(dir)).collect::<Result<Vec<_>>>()?,
                kept.add_dirs,
            ),
            choices: choices.overlaid(Choices { model, ..Choices::default() }).overlaid(prompt.choices.clone()),
            system: instructions(prompt, &root)?.or(kept.system).filter(|text| !text.trim().is_empty()),
            mcp_configs: given(&prompt.mcp_configs, kept.mcp_configs),
            remote_cwd: prompt.remote_cwd.clone().or(kept.remote_cwd.filter(|_| same_agent)).or(agent.remote_cwd(&cwd)),
            cwd: pinned.map_or(cwd, |session| session.cwd.clone()),
            fallback: prompt.fallback.clone().unwrap_or(kept.fallback),
            allow_commands: prompt.allow_commands.clone().unwrap_or(kept.allow_commands),
            sandbox: prompt.sandbox.or(kept.sandbox),
            enforcement: kept.enforcement,
            check: prompt.check.clone(),
            retries: prompt.retries,
            budget: prompt.budget.unwrap_or(kept.budget),
            root,
            agent: agent.name.clone(),
            ..Settings::default()
        };
        let settings = Settings { enforcement: enforcement(&agent, &settings)?, ..settings };
        agent.environment(&prompt.env, &mcp_servers(config, &settings, &prompt.env)?, &settings.cwd)?;
        Ok(settings)
    }

    /// The settings of each agent that the turn may run on, in order, and why any fallback is not among them.
    /// One that this prompt names must be usable; one that was kept or configured may have gone since.
    fn chain(&self, prompt: &Prompt, first: &Settings, config: &Config) -> Result<(Vec<Settings>, Vec<String>)> {
        if first.fallback.len() > MAX_FALLBACKS {
            return Err(Error::usage(format!("there are more than {MAX_FALLBACKS} fallbacks, which is the limit")));
        }
        if first.agent.is_empty() || first.on_worker || first.fallback.is_empty() && !prompt.wait_for_reset {
            return Ok(Default::default());
        }
        let (mut chain, mut left_out) = (vec![first.clone()], vec![]);
        for written in &first.fallback {
            let (name, model) = with_model(written.trim());
            let agent = self.with_catalog(config, &prompt.env, &first.cwd, |catalog| catalog.installed(name));
            let usable = agent.and_then(|agent| {
                let enforcement = enforcement(&agent, first)?;
                agent
                    .environment(&prompt.env, &mcp_servers(config, first, &prompt.env)?, &first.cwd)
                    .map(|_| (agent, enforcement))
            });
            match usable {
                Err(error) if prompt.fallback.is_some() => return Err(error),
                Err(error) => left_out.push(format!("The fallback {written} is left out: {}.", error.message)),
                Ok((agent, _)) if agent.name == first.agent && model.is_none() => {}
                Ok((agent, enforcement)) => {
                    let choices = first
                        .choices
                        .portable()
                        .overlaid(Choices { model: model.map(str::to_owned), ..Choices::default() });
                    let settings = Settings {
                        remote_cwd: agent.remote_cwd(&first.cwd),
                        agent: agent.name,
                        choices,
                        enforcement,
                        ..first.clone()
                    };
                    if chain.iter().all(|known| known.runner() != settings.runner()) {
                        chain.push(settings);
                    }
                }
            }
        }
        Ok((chain, left_out))
    }

    fn create_thread(&self, command: &str, Submission { prompt, settings, .. }: &Submission) -> Result<String> {
        let (assignment, project) = (prompt.inner.assignment.as_ref(), segue_repo::locate(&settings.cwd).project);
        let id = assignment.map_or_else(|| self.new_thread_id(), |assignment| Ok(assignment.thread.clone()))?;
        let job = assignment.map(|assignment| assignment.job.clone());
        let name = if let Target::Named(name) = &prompt.target { Some(name.clone()) } else { None };
        let event = Event::ThreadCreated { name, project, settings: settings.clone(), job };
        self.record(&id, Actor::User, event, Some((command, &id)))?;
        Ok(id)
    }

    fn choose_agent(&self, named: Option<&str>, thread: Option<&ThreadInfo>, catalog: &Catalog) -> Result<Agent> {
        let kept = thread.map(|thread| thread.settings.agent.as_str()).filter(|agent| !agent.is_empty());
        if let Some(name) = named.or(kept).or(default_agent(catalog.config).map(|(name, _)| name)) {
            return catalog.installed(name);
        }
        let last = self.store.last_agent()?.and_then(|last| catalog.installed(&last).ok());
        last.map_or_else(|| catalog.first_installed(), Ok)
    }

    pub(crate) fn with_catalog<T>(
        &self,
        config: &Config,
        env: &Environment,
        cwd: &Path,
        look: impl FnOnce(&Catalog) -> T,
    ) -> T {
        // Without its answers an agent is merely asked again.
        let answers = |agent: &str| self.store.answers(agent).ok().flatten();
        look(&Catalog { config, env, cwd, binary: &self.binary, downloads: &self.home.agents_dir(), answers: &answers })
    }

    /// The configuration in force under `root`, and the project's file if part of it waits for trust.
    pub(crate) fn config_in(&self, root: &Path) -> Result<(Config, Option<PathBuf>)> {
        self.config_trusting(root, None)
    }

    pub(crate) fn config_for(&self, settings: &Settings) -> Result<(Config, Option<PathBuf>)> {
        self.config_trusting(&settings.root, settings.trusted.as_ref())
    }

    /// The digest that `--trust` trusts.
    pub fn digest_of_config(&self, checkout: &Path) -> Result<Option<String>> {
        Ok(Config::load_project(&segue_config::project_file(checkout))?.map(|(_, digest)| digest))
    }

    pub(crate) fn config_trusting(&self, root: &Path, also: Option<&String>) -> Result<(Config, Option<PathBuf>)> {
        let (mut config, file) = (Config::load(&self.home.config_file)?, segue_config::project_file(root));
        let Some((project, digest)) = Config::load_project(&file)?.filter(|_| file != self.home.config_file) else {
            return Ok((config, None));
        };
        // The same file is trusted in every worktree of its project.
        let is_trusted = |file: &Path| self.store.trusted(file).map(|trusted| trusted.as_ref() == Some(&digest));
        let trusted = also == Some(&digest)
            || is_trusted(&file)?
            || is_trusted(&segue_config::project_file(&segue_repo::locate(root).project))?;
        let waits = config.add_project(project, trusted);
        Ok((config, waits.then_some(file)))
    }

    pub(crate) fn config_at(&self, cwd: &Path) -> Result<Config> {
        Ok(self.config_in(&segue_repo::locate(&directory(cwd)?).root)?.0)
    }
}

/// The configured agent, which may be written with a model.
pub fn default_agent(config: &Config) -> Option<(&str, Option<&str>)> {
    config.defaults.agent.as_deref().map(with_model)
}

pub fn with_model(written: &str) -> (&str, Option<&str>) {
    written.split_once(':').map_or((written, None), |(name, model)| (name, Some(model)))
}

fn defaults(config: &Config, agent: &Agent) -> Settings {
    let (name, model) = default_agent(config).unwrap_or((&agent.name, None));
    let choices = Choices { model: model.map(str::to_owned).or(config.defaults.model.clone()), ..Choices::default() };
    let choices = if name.eq_ignore_ascii_case(&agent.name) { choices } else { choices.portable() };
    Settings {
        agent: agent.name.clone(),
        allow: config.defaults.allow.unwrap_or_default(),
        choices,
        fallback: config.defaults.fallback.clone().unwrap_or_default(),
        sandbox: config.defaults.sandbox,
        budget: config.defaults.budget.unwrap_or_default(),
        ..Settings::default()
    }
}

/// For a turn that only runs its check. That may run what an agent wrote, so it is confined if agents are.
fn without_agent(prompt: &Prompt, config: &Config, cwd: PathBuf, root: PathBuf) -> Result<Settings> {
    let sandbox = prompt.sandbox.or(config.defaults.sandbox);
    let enforcement = match sandbox {
        Some(true) => crate::sandbox::check().map(|_| Enforcement::SandboxOnly)?,
        _ => Enforcement::Nothing,
    };
    Ok(Settings {
        allow: Allow::Edit,
        check: prompt.check.clone(),
        sandbox,
        enforcement,
        cwd,
        root,
        ..Settings::default()
    })
}

fn enforcement(agent: &Agent, settings: &Settings) -> Result<Enforcement> {
    if settings.check.is_some() && agent.is_remote() {
        return Err(Error::usage(format!("a check runs here, and {} works on another machine", agent.name)));
    }
    let enforcement = agent.enforcement(settings)?;
    enforcement.is_confined().then(crate::sandbox::check).transpose().map(|_| enforcement)
}

/// The role and then `--system`, if the prompt has either.
pub fn instructions(prompt: &Prompt, root: &Path) -> Result<Option<String>> {
    let tops: Vec<_> = [root].into_iter().chain(prompt.env.get("HOME").map(Path::new)).collect();
    let role = prompt.role.as_ref().map(|name| segue_config::role(name, &tops)).transpose()?;
    let text = role.into_iter().chain(prompt.system.clone()).reduce(|role, system| format!("{role}\n\n{system}"));
    if text.as_ref().is_some_and(|text| text.len() > MAX_SYSTEM_BYTES) {
        return Err(Error::usage(format!("the instructions are over the limit of {} KiB", MAX_SYSTEM_BYTES >> 10)));
    }
    Ok(text)
}

/// Of two with one name, the user's own counts, and not the caller's.
pub fn mcp_servers(config: &Config, settings: &Settings, env: &Environment) -> Result<BTreeMap<String, McpServer>> {
    let mut servers = segue_config::brought_servers(env)?;
    servers.extend(config.mcp_servers.clone());
    for file in &settings.mcp_configs {
        servers.extend(segue_config::read_mcp_config(file)?);
    }
    Ok(servers)
}

/// The real path of a directory that exists.
pub fn directory(path: &Path) -> Result<PathBuf> {
    let refused = |why: &dyn std::fmt::Display| Error::usage(format!("cannot work in `{}`: {why}", path.display()));
    match path.canonicalize() {
        _ if path.is_relative() => Err(refused(&"the path is not absolute")),
        Ok(real) if !real.is_dir() => Err(refused(&"it is not a directory")),
        Ok(real) if real.to_str().is_none() => Err(refused(&"its name is not UTF-8, which ACP cannot carry")),
        Ok(real) => Ok(real),
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Err(refused(&"the directory does not exist")),
        Err(error) => Err(refused(&error)),
    }
}

pub fn check_sizes(prompt: &Prompt) -> Result<()> {
    if prompt.check.as_ref().is_some_and(|line| line.trim().is_empty() || line.len() > MAX_CHECK_BYTES) {
        return Err(Error::usage(format!("a check has 1 byte to {} KiB", MAX_CHECK_BYTES >> 10)));
    }
    if prompt.retries > MAX_RETRIES {
        return Err(Error::usage(format!("--retries is over the limit of {MAX_RETRIES}")));
    }
    if serde_json::to_string(&prompt.meta)?.len() > MAX_META_BYTES {
        return Err(Error::usage(format!("--meta is over the limit of {} KiB", MAX_META_BYTES >> 10)));
    }
    let Prompt { agent, choices, role, add_dirs, allow_commands, mcp_configs, remote_cwd, fallback, .. } = prompt;
    let flags = (agent, choices, role, add_dirs, allow_commands, mcp_configs, remote_cwd, fallback);
    if serde_json::to_string(&flags)?.len() > MAX_FLAGS_BYTES {
        let what = "the names, paths and patterns in the flags";
        return Err(Error::usage(format!("{what} are over the limit of {} KiB in all", MAX_FLAGS_BYTES >> 10)));
    }
    check_content(&prompt.content)
}

pub fn check_content(content: &[serde_json::Value]) -> Result<()> {
    let blank = |block: &serde_json::Value| block["text"].as_str().is_some_and(|text| text.trim().is_empty());
    if content.iter().all(blank) {
        return Err(Error::usage("the prompt is empty"));
    }
    if serde_json::to_string(content)?.len() > MAX_PROMPT_BYTES {
        return Err(Error::usage(format!("the prompt is over the limit of {} MiB", MAX_PROMPT_BYTES >> 20)));
    }
    Ok(())
}
