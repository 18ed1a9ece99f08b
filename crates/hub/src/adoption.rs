//! The sessions that agents have of their own, and making a thread of one.

use std::path::Path;
use std::sync::Arc;

use segue_agents::{Attempt, Purpose};
use segue_model::{
    Actor, Caller, Draft, Ending, Error, Event, OnAsk, Opening, Origin, Outcome, OwnSession, OwnSessions, Result,
    SessionRef, Settings,
};
use serde_json::Value;

use crate::history::{History, Seed};
use crate::settings::directory;
use crate::trial::{MAX_LISTED, Trial};
use crate::{Hub, blocking};

impl Hub {
    /// The sessions that no thread has, of one agent or of each that lists them.
    pub(crate) async fn own_sessions(
        self: &Arc<Self>,
        only: Option<&str>,
        here: bool,
        caller: &Caller,
    ) -> Result<OwnSessions> {
        let config = self.config_at(&caller.cwd)?;
        let agents = self.with_catalog(&config, &caller.env, &caller.cwd, |catalog| match only {
            Some(name) => catalog.installed(name).map(|agent| vec![agent]),
            None => Ok(catalog.all_installed().filter(|agent| !agent.is_remote()).collect()),
        })?;
        let names = agents.into_iter().filter(|agent| agent.capabilities().list != Some(false)).map(|agent| agent.name);
        let shared = Arc::new((config, caller.clone()));
        let listings = self.side_by_side(names.collect(), crate::agents::SIDE_BY_SIDE, move |hub, name| {
            let shared = shared.clone();
            async move { (hub.list(&name, &shared.0, &shared.1).await, name) }
        });
        let project = segue_repo::locate(&directory(&caller.cwd)?).project;
        let is_here = |cwd: &Path| directory(cwd).is_ok_and(|cwd| segue_repo::locate(&cwd).project == project);
        let mut own = OwnSessions::default();
        for listing in listings {
            match listing.await.map_err(Error::internal)? {
                (Ok(sessions), name) => {
                    let cut = format!("Only the first {MAX_LISTED} sessions of {name} are listed.");
                    own.problems.extend((sessions.len() >= MAX_LISTED).then_some(cut));
                    own.sessions.extend(sessions.into_iter().filter(|session| !here || is_here(&session.cwd)))
                }
                (Err(why), name) => own.problems.push(format!("The sessions of {name} are missing: {why}")),
            }
        }
        own.sessions.retain(|session| matches!(self.store.owner_of(&session.agent, &session.session), Ok(None)));
        own.sessions.sort_by_key(|session| std::cmp::Reverse(session.updated));
        Ok(own)
    }

    async fn list(
        self: &Arc<Self>,
        agent: &str,
        config: &segue_config::Config,
        caller: &Caller,
    ) -> Result<Vec<OwnSession>, String> {
        let mut trial = Trial::new(self, agent, config, caller);
        let listed = trial.run(Purpose::List, Attempt::default()).await;
        trial.end().await;
        listed.map_err(|(_, ending)| ending.detail.unwrap_or_default())?;
        let read = |row: &Value| {
            Some(OwnSession {
                agent: agent.into(),
                session: row["sessionId"].as_str()?.into(),
                cwd: row["cwd"].as_str()?.into(),
                title: segue_model::title_of(row["title"].as_str().unwrap_or_default()),
                updated: row["updatedAt"].as_str().and_then(segue_model::rfc3339::parse),
            })
        };
        let mut sessions: Vec<_> =
            trial.listed.iter().filter_map(read).filter(|session| session.cwd != self.probe_dir()).collect();
        let mut seen = std::collections::HashSet::new();
        sessions.retain(|session| seen.insert(session.session.clone()));
        Ok(sessions)
    }

    /// `wanted` is `AGENT/ID`, with an id or its start; or just an agent, or nothing, for the latest here.
    async fn own_session(self: &Arc<Self>, wanted: Option<&str>, caller: &Caller) -> Result<OwnSession> {
        let (agent, id) = wanted.map(|wanted| wanted.split_once('/').unwrap_or((wanted, ""))).unzip();
        let id = id.unwrap_or_default();
        let OwnSessions { mut sessions, problems } = self.own_sessions(agent, id.is_empty(), caller).await?;
        sessions.retain(|session| session.session.starts_with(id));
        if let Some(exact) = sessions.iter().find(|session| session.session == id) {
            return Ok(exact.clone());
        }
        match (sessions.first(), agent.filter(|_| !id.is_empty())) {
            (Some(_), Some(agent)) if sessions.len() > 1 => {
                Err(Error::usage(format!("{} sessions of {agent} begin with `{id}`", sessions.len())))
            }
            (Some(found), _) => Ok(found.clone()),
            // An agent may load a session that it does not list.
            (None, Some(agent)) => {
                let config = self.config_at(&caller.cwd)?;
                let agent =
                    self.with_catalog(&config, &caller.env, &caller.cwd, |catalog| catalog.installed(agent))?.name;
                Ok(OwnSession {
                    agent,
                    session: id.into(),
                    cwd: caller.cwd.clone(),
                    title: String::new(),
                    updated: None,
                })
            }
            (None, None) => {
                let hint =
                    problems.into_iter().next().unwrap_or("`segue threads --all` lists those of every project.".into());
                Err(Error::not_found("no agent has a session of its own in this project").hint(hint))
            }
        }
    }

    pub(crate) fn check_unowned(&self, agent: &str, session: &str) -> Result<()> {
        let owned = |thread| Err(Error::usage(format!("{agent}/{session} is already thread {thread}")));
        self.store.owner_of(agent, session)?.map_or(Ok(()), owned)
    }

    pub(crate) async fn adopt(
        self: &Arc<Self>,
        command: String,
        wanted: Option<&str>,
        name: Option<String>,
        caller: &Caller,
    ) -> Result<String> {
        if let Some(id) = self.planted(&command)? {
            return Ok(id);
        }
        let (_errand, own) = (self.errand(), self.own_session(wanted, caller).await?);
        self.check_unowned(&own.agent, &own.session)?;
        let settings = self.first_settings(Some(&own.agent), &own.cwd, &caller.env)?;
        self.check_free(name.as_deref(), &segue_repo::locate(&settings.cwd).project)?;
        let config = self.config_at(&caller.cwd)?;
        let mut trial = Trial::new(self, &own.agent, &config, caller);
        let (agent, id, cwd) = (own.agent.clone(), own.session.clone(), own.cwd.clone());
        trial.previous = Some(SessionRef { agent, id, cwd, ..SessionRef::default() });
        let loaded = trial.run(Purpose::Adopt, Attempt::default()).await;
        trial.end().await;
        let failed = |why: &str| format!("{} could not load its session {}: {why}", own.agent, own.session);
        loaded.map_err(|(_, ending)| match ending.outcome {
            Outcome::Failed => Error::not_found(failed(&ending.detail.unwrap_or_default())),
            _ => Error { hint: ending.hint, ..Error::internal(failed(&ending.detail.unwrap_or_default())) },
        })?;
        let (hub, replay, empty) =
            (self.clone(), std::mem::take(&mut trial.replay), Error::not_found(failed("it showed no history")));
        blocking(move || {
            let history =
                Some(turns_of(&hub, replay, &settings)?).filter(|history| history.turns() > 0).ok_or(empty)?;
            let OwnSession { agent, session, cwd, title, .. } = own;
            let origin = Origin::Session { agent: agent.clone() };
            let session = Some(Event::SessionOpened { agent, session, cwd, how: Opening::Adopted });
            hub.plant(&command, history, Seed { id: None, name, title: Some(title), origin, settings, more: session })
        })
        .await
    }
}

/// Cuts a replay into turns, each of which begins with what the user said.
fn turns_of(hub: &Hub, replay: Vec<Draft>, settings: &Settings) -> Result<History> {
    let (mut history, mut said) = (History::new(hub)?, vec![]);
    let end = |history: &mut History| match history.turns() {
        0 => Ok(()),
        turn => history.add(Actor::Segue, Some(turn), Event::TurnEnded(Ending::new(Outcome::Adopted).into())),
    };
    let begin = |history: &mut History, content: Vec<Value>| {
        end(history)?;
        let (turn, settings) = (Some(history.turns() + 1), || settings.clone());
        history.add(
            Actor::User,
            turn,
            Event::Prompt { content, settings: settings(), on_ask: OnAsk::Wait, queued: false },
        )?;
        history.add(Actor::Segue, turn, Event::TurnStarted { settings: settings() })
    };
    let mut message = Value::Null;
    for Draft { json, .. } in replay.into_iter().filter(|draft| draft.event.is_none()) {
        let Ok(mut update) = serde_json::from_str::<Value>(&json) else { continue };
        let kind = update["type"].as_str().unwrap_or_default().to_owned();
        if kind.starts_with("user_message") {
            if std::mem::replace(&mut message, update["messageId"].take()) != message && !said.is_empty() {
                said.push(serde_json::json!({"type": "text", "text": "\n\n"}));
            }
            match update["content"].take() {
                Value::Array(blocks) => said.extend(blocks),
                block => said.extend(Some(block).filter(Value::is_object)),
            }
            continue;
        }
        let is_work = ["agent_", "tool_call"].iter().any(|start| kind.starts_with(start));
        if is_work && (!said.is_empty() || history.turns() == 0) {
            begin(&mut history, std::mem::take(&mut said))?;
        }
        history.add_update(&kind, json)?;
    }
    if !said.is_empty() {
        begin(&mut history, said)?;
    }
    end(&mut history).map(|()| history)
}
