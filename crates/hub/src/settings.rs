//! Finds or makes the thread for a prompt, and works out what it runs with.

use std::path::{Path, PathBuf};

use segue_agents::{Agent, Catalog};
use segue_config::Config;
use segue_model::{Accepted, Actor, Error, Event, MAX_PROMPT_BYTES, Prompt, Result, Settings, Target, ThreadInfo};
use segue_store::ThreadFilter;

use crate::actor::Task;
use crate::machine::Submission;
use crate::{Hub, lock, random_id};

const MAX_NAME_BYTES: usize = 100;
const THREAD_ID_LENGTH: usize = 8;

impl Hub {
    /// Everything that can be wrong with a prompt is found here, before anything is stored.
    pub(crate) fn place_prompt(&self, command: &str, prompt: Prompt) -> Result<(String, Task)> {
        if let Some(reply) = self.store.reply(command)? {
            return Ok((serde_json::from_str::<Accepted>(&reply)?.thread, Task::Wake(prompt.env)));
        }
        check_content(&prompt)?;
        let here = directory(&prompt.cwd)?;
        let location = segue_repo::locate(&here);
        let _alone = lock(&self.naming);
        // A repeat of a command that was cut short after making its thread must not make another.
        let creation = format!("{command}\nthread");
        let thread = match (&prompt.target, self.store.reply(&creation)?) {
            (_, Some(made)) => self.store.thread(&made)?,
            (Target::New, _) => None,
            (Target::Named(name), _) => self.named(check_name(name)?, Some(&location.project))?,
            (Target::Latest, _) => Some(self.latest(Some(&here))?),
        };
        let kept = thread.as_ref().map(|thread| &thread.settings);
        // A thread that is prompted from afar stays where it works, or its `--allow` would apply somewhere new.
        let (cwd, root) = match kept.filter(|kept| !prompt.cwd_chosen && kept.root != location.root) {
            Some(kept) => (
                directory(&kept.cwd).map_err(|error| error.hint("Move the thread with --cwd DIR."))?,
                kept.root.clone(),
            ),
            None => (here, location.root),
        };
        let (config, untrusted) = self.config_in(&root)?;
        let agent =
            self.choose_agent(&prompt, thread.as_ref(), &Catalog { config: &config, env: &prompt.env, cwd: &cwd })?;
        let allow = prompt.allow.or(kept.map(|kept| kept.allow)).or(config.defaults.allow).unwrap_or_default();
        agent.check_level(allow)?;
        let add_dirs = match kept {
            Some(kept) if prompt.add_dirs.is_empty() => kept.add_dirs.clone(),
            _ => prompt.add_dirs.iter().map(|dir| directory(dir)).collect::<Result<_>>()?,
        };
        let session = thread.as_ref().and_then(|thread| thread.session.as_ref());
        let pinned = session.filter(|session| {
            agent.sessions_stay_put()
                && session.agent == agent.name
                && session.cwd.starts_with(&root)
                && session.cwd.is_dir()
        });
        let cwd = pinned.map_or(cwd, |session| session.cwd.clone());
        let settings = Settings { agent: agent.name, allow, cwd, root, add_dirs };
        let untrusted = untrusted.filter(|_| thread.is_none());
        let thread = match thread {
            Some(thread) => thread.id,
            None => self.create_thread(&creation, &prompt.target, location.project, &settings)?,
        };
        Ok((thread, Task::Prompt(Box::new(Submission { prompt, settings, limits: config.limits, untrusted }))))
    }

    fn create_thread(&self, command: &str, target: &Target, project: PathBuf, settings: &Settings) -> Result<String> {
        let mut id = random_id(THREAD_ID_LENGTH);
        while self.store.thread(&id)?.is_some() {
            id = random_id(THREAD_ID_LENGTH);
        }
        let name = if let Target::Named(name) = target { Some(name.clone()) } else { None };
        let event = Event::ThreadCreated { name, project, settings: settings.clone() };
        self.record(&id, Actor::User, event, Some((command, &id)))?;
        Ok(id)
    }

    fn choose_agent(&self, prompt: &Prompt, thread: Option<&ThreadInfo>, catalog: &Catalog) -> Result<Agent> {
        let kept = thread.map(|thread| &thread.settings.agent);
        if let Some(name) = prompt.agent.as_ref().or(kept).or(catalog.config.defaults.agent.as_ref()) {
            return catalog.installed(name);
        }
        let last = self.store.threads(&ThreadFilter { project: None, closed: true, limit: Some(1) })?;
        last.first()
            .and_then(|last| catalog.installed(&last.settings.agent).ok())
            .map_or_else(|| catalog.first_installed(), Ok)
    }

    /// The configuration in force under `root`, and the project's file if part of it was left out.
    pub(crate) fn config_in(&self, root: &Path) -> Result<(Config, Option<PathBuf>)> {
        let (mut config, file) = (Config::load(&self.home.config_file)?, segue_config::project_file(root));
        let left_out = file != self.home.config_file && config.add_project(Config::load(&file)?);
        Ok((config, left_out.then_some(file)))
    }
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

fn check_name(name: &str) -> Result<&str> {
    if name.trim().is_empty() || name.len() > MAX_NAME_BYTES || name.contains(char::is_control) {
        return Err(Error::usage(format!("a thread's name is one line of 1 to {MAX_NAME_BYTES} bytes")));
    }
    Ok(name)
}

fn check_content(prompt: &Prompt) -> Result<()> {
    let blank = |block: &serde_json::Value| block["text"].as_str().is_some_and(|text| text.trim().is_empty());
    if prompt.content.iter().all(blank) {
        return Err(Error::usage("the prompt is empty"));
    }
    if serde_json::to_string(&prompt.content)?.len() > MAX_PROMPT_BYTES {
        return Err(Error::usage(format!("the prompt is over the limit of {} MiB", MAX_PROMPT_BYTES >> 20)));
    }
    Ok(())
}
