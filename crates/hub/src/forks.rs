//! A new thread that shares another's past.

use std::sync::Arc;

use segue_agents::{Attempt, Purpose};
use segue_model::{Caller, Error, Event, Opening, Origin, Result, ThreadInfo};

use crate::actor::Task;
use crate::history::{History, Seed};
use crate::trial::Trial;
use crate::{Hub, blocking};

impl Hub {
    pub(crate) async fn fork(
        self: &Arc<Self>,
        command: String,
        thread: &str,
        turn: Option<u32>,
        name: Option<String>,
        caller: &Caller,
    ) -> Result<String> {
        if let Some(id) = self.planted(&command)? {
            return Ok(id);
        }
        let source = self.existing(thread)?;
        self.check_free(name.as_deref(), &source.project)?;
        let mut turns = self.store.turns(thread)?;
        turns.retain(|place| place.last.is_some());
        let stands = |place: &&segue_model::TurnInfo| place.ran && !source.undone.contains(&place.turn);
        let latest = turns.iter().rfind(stands).map(|place| place.turn);
        let turn =
            turn.or(latest).ok_or_else(|| Error::usage(format!("thread {thread} has no finished turn to fork at")))?;
        let cut = self.turn(thread, turn)?.last.ok_or_else(|| Error::usage(format!("turn {turn} has not ended")))?;
        if source.undone.contains(&turn) {
            return Err(
                Error::usage(format!("turn {turn} is undone")).hint("Put it back first with: segue undo --redo")
            );
        }
        // A reordered queue may have run a higher number earlier.
        let horizon =
            turns.iter().filter(|place| place.last <= Some(cut)).map(|place| place.turn).max().unwrap_or(turn);
        let session = if Some(turn) == latest { self.fork_session(&source, caller).await } else { None };
        let (hub, env) = (self.clone(), caller.env.clone());
        blocking(move || {
            let mut history = History::new(&hub)?;
            history.is_local = true;
            hub.store.each_line(&source.id, 0..=cut, |header, line| {
                let wanted =
                    header.turn.is_none_or(|turn| turn <= horizon) && !matches!(header.kind, "undone" | "redone");
                if wanted { history.add_own_line(&header, line) } else { Ok(()) }
            })?;
            for place in turns.iter().filter(|place| place.last <= Some(cut) && source.undone.contains(&place.turn)) {
                history.add(
                    segue_model::Actor::User,
                    Some(place.turn),
                    Event::Undone { files: 0, spared: place.spared },
                )?;
            }
            let origin = Origin::Fork { thread: source.id, turn };
            let seed =
                Seed { id: None, name, title: Some(source.title), origin, settings: source.settings, more: session };
            let id = hub.plant(&command, history, seed)?;
            hub.keep_snapshots(&id, &env).map(|()| id)
        })
        .await
    }

    /// Has the agent copy its session, if it can and the session knows just what the thread does. Otherwise the fork's
    /// first prompt goes with a brief.
    async fn fork_session(self: &Arc<Self>, source: &ThreadInfo, caller: &Caller) -> Option<Event> {
        // Outside its sandbox, an agent would run the hooks that it had written inside.
        if source.settings.enforcement.is_confined() {
            return None;
        }
        let (agent, config) = (source.working.as_ref()?, self.config_in(&source.settings.root).ok()?.0);
        let previous =
            source.session_on(agent).filter(|session| session.knows == source.legs && source.running.is_none())?;
        let (_errand, mut trial) = (self.errand(), Trial::new(self, agent, &config, caller));
        if trial.agent().ok().filter(|agent| agent.capabilities().fork == Some(true))?.locks_sessions() {
            self.tell(&source.id, String::new(), Task::Release { even_busy: false }).await.ok()?;
        }
        trial.previous = Some(previous.clone());
        let copy = trial.run(Purpose::Fork, Attempt::default()).await.ok().and_then(|()| trial.session_id());
        trial.end().await;
        let session = copy.filter(|copy| {
            *copy != previous.id && self.existing(&source.id).is_ok_and(|now| now.legs == source.legs)
        })?;
        Some(Event::SessionOpened { agent: agent.clone(), session, cwd: previous.cwd.clone(), how: Opening::Forked })
    }
}
