//! The commands and queries about agents themselves, outside any thread.

use std::path::Path;
use std::sync::Arc;

use segue_agents::{Agent, Attempt, Catalog, Purpose};
use segue_config::{AgentConfig, Config, Words};
use segue_model::{
    Actor, AgentRow, Caller, Checkup, CheckupStep, Environment, Error, Event, HOME_STREAM, Login, ModelRow, NewAgent,
    Result,
};
use tokio::sync::Semaphore;

use crate::trial::Trial;
use crate::{Hub, lock, now};

/// Agents take hundreds of megabytes each.
pub const SIDE_BY_SIDE: usize = 6;

fn only_path(path: &str) -> Environment {
    Environment([("PATH".into(), path.into())].into())
}

impl Hub {
    /// The agents as a caller with this `PATH` and directory finds them.
    pub fn agents(&self, path: &str, cwd: &Path) -> Result<Vec<AgentRow>> {
        Ok(self.with_catalog(&self.config_at(cwd)?, &only_path(path), cwd, |catalog| catalog.rows()))
    }

    /// The models that one agent, or each that is installed, had when it was last seen. The last used come first.
    pub fn models(&self, agent: Option<&str>, path: &str, cwd: &Path) -> Result<Vec<ModelRow>> {
        let agents = self.with_catalog(&self.config_at(cwd)?, &only_path(path), cwd, |catalog| match agent {
            Some(name) => catalog.get(name).map(|agent| vec![agent]),
            None => Ok(catalog.all_installed().collect()),
        })?;
        let mut rows = vec![];
        for agent in agents {
            let (used, mut models) = (self.store.models_used(&agent.name)?, agent.models());
            models.sort_by_key(|model| used.iter().position(|id| *id == model.id).unwrap_or(usize::MAX));
            rows.extend(models);
        }
        Ok(rows)
    }

    pub(crate) fn add_agent(&self, id: &str, new: NewAgent) -> Result<String> {
        let NewAgent { name, command, like, env, url, token_env, remote_cwd } = new;
        if remote_cwd.as_ref().is_some_and(|dir| dir.is_relative()) {
            return Err(Error::usage("--remote-cwd takes an absolute path"));
        }
        let command = Some(command).filter(|command| !command.is_empty()).map(Words::Whole);
        let agent = AgentConfig { command, like, env, url, token_env, remote_cwd, ..AgentConfig::default() };
        Catalog::check_new(&name, &agent)?;
        self.configure(id, &format!("agents.{name}"), |path| {
            segue_config::add_agent(path, &configured_name(&Config::load(path)?, &name).unwrap_or(name.clone()), &agent)
        })
    }

    pub(crate) fn remove_agent(&self, id: &str, name: &str) -> Result<String> {
        self.configure(id, &format!("agents.{name}"), |path| {
            let unknown = || Error::not_found(format!("you have added no agent named `{name}`"));
            segue_config::remove_agent(path, &configured_name(&Config::load(path)?, name).ok_or_else(unknown)?)
        })
    }

    /// Stores what an agent has told of itself, if it is news.
    pub(crate) fn learn(&self, agent: &Agent, lessons: Vec<segue_agents::Lesson>) -> Result<()> {
        let Some(answers) = agent.learn(lessons, now()) else { return Ok(()) };
        self.record(
            HOME_STREAM,
            Actor::Agent,
            Event::AgentSeen { agent: agent.name.clone(), answers: answers.into() },
            None,
        )
    }

    pub(crate) async fn probe(
        self: &Arc<Self>,
        mut names: Vec<String>,
        caller: Caller,
        refresh: bool,
    ) -> Result<Vec<Checkup>> {
        let config = self.config_at(&caller.cwd)?;
        self.with_catalog(&config, &caller.env, &caller.cwd, |catalog| {
            if names.is_empty() {
                names = catalog.all_installed().map(|agent| agent.name).collect();
            }
            let known = names.iter().map(|name| catalog.get(name)).collect::<Result<Vec<_>>>()?;
            // One that cannot be probed, as when it is signed out, is not tried again at every listing.
            let due = |agent: &Agent| {
                agent.is_stale(now()) && !agent.commands.is_empty() && lock(&self.refreshed).insert(agent.name.clone())
            };
            names = known.into_iter().filter(|agent| !refresh || due(agent)).map(|agent| agent.name).collect();
            Ok::<_, Error>(())
        })?;
        let shared = Arc::new((config, caller));
        let running = self.side_by_side(names, if refresh { 1 } else { SIDE_BY_SIDE }, move |hub, name| {
            let shared = shared.clone();
            async move { hub.check(name, &shared.0, &shared.1).await }
        });
        let mut checkups = vec![];
        for checkup in running.into_iter().filter(|_| !refresh) {
            checkups.push(checkup.await.map_err(Error::internal)?);
        }
        Ok(checkups)
    }

    /// Starts one errand for each agent, of which `at_once` run at a time.
    pub(crate) fn side_by_side<F: Future<Output: Send> + Send + 'static>(
        self: &Arc<Self>,
        agents: Vec<String>,
        at_once: usize,
        work: impl Fn(Arc<Self>, String) -> F,
    ) -> Vec<tokio::task::JoinHandle<F::Output>> {
        let room = Arc::new(Semaphore::new(at_once));
        let start = |agent| {
            let (work, room, errand) = (work(self.clone(), agent), room.clone(), self.errand());
            tokio::spawn(async move {
                let (_errand, _place) = (errand, room.acquire().await);
                work.await
            })
        };
        agents.into_iter().map(start).collect()
    }

    /// Where an agent is started when it is not to work.
    pub(crate) fn probe_dir(&self) -> std::path::PathBuf {
        self.home.dir.join("probe")
    }

    async fn check(self: &Arc<Self>, name: String, config: &Config, caller: &Caller) -> Checkup {
        let mut trial = Trial::new(self, &name, config, caller);
        let probed = trial.run(Purpose::Probe, Attempt::default()).await;
        let mut steps = std::mem::take(&mut trial.steps);
        // An agent that chose version 2 has not yet said what it offers in version 1.
        if trial.version() == Some(segue_acp::Version::V2) {
            trial.end().await;
            let _ = trial
                .run(Purpose::Introduction, Attempt { version: Some(segue_acp::Version::V1), ..Attempt::default() })
                .await;
        }
        trial.end().await;
        steps.extend(probed.err().map(|(step, ending)| CheckupStep {
            step: step.into(),
            ok: false,
            detail: ending.detail.unwrap_or_default(),
            hint: ending.hint,
            stderr: ending.stderr,
        }));
        Checkup {
            ok: steps.iter().all(|step| step.ok),
            steps,
            answers: self.store.answers(&name).ok().flatten(),
            agent: name,
        }
    }

    pub(crate) async fn login(self: &Arc<Self>, name: &str, method: Option<&str>, caller: &Caller) -> Result<Login> {
        let (_errand, config) = (self.errand(), self.config_at(&caller.cwd)?);
        let mut trial = Trial::new(self, name, &config, caller);
        trial.agent()?;
        let login = trial.login(method).await;
        trial.end().await;
        login
    }
}

fn configured_name(config: &Config, name: &str) -> Option<String> {
    config.agents.keys().find(|known| known.eq_ignore_ascii_case(name)).cloned()
}
