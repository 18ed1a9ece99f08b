//! What a job needs of the hub, besides its commands: a stream to write to, and a place to keep an environment.

use std::sync::Arc;

use segue_keeper::{Order, Orders, Report, Reports};
use segue_model::{Actor, Drafts, Environment, Error, Event, Prompt, Result, Settings};
use segue_store::{Commit, Store};

use crate::actor::Task;
use crate::{Hub, links, now, random_id};

const ANCHOR_MEMO: &str = "anchor";

/// A keeper with no process. It holds a job's environment, and starts a daemon for it when the last one has died.
pub struct Anchor {
    id: String,
    _link: (Orders, Reports),
}

impl Anchor {
    /// The event that tells the next daemon of it. Without that, it is ended as a stray.
    pub fn memo(&self) -> Event {
        Event::JobMemo { key: ANCHOR_MEMO.into(), value: self.id.clone().into() }
    }
}

impl Hub {
    pub fn store(&self) -> &Arc<Store> {
        &self.store
    }

    pub fn home(&self) -> &segue_model::Home {
        &self.home
    }

    /// Commits events to a stream that no thread's task writes, with the reply to the command that caused them.
    pub fn append(
        &self,
        stream: &str,
        turn: Option<u32>,
        events: Vec<Event>,
        reply: Option<(&str, &str)>,
    ) -> Result<()> {
        let mut drafts = Drafts::default();
        for event in events {
            let is_users =
                matches!(event, Event::ThreadCreated { .. } | Event::JobPlanned { .. } | Event::Prompt { .. });
            drafts.push_in(turn, if is_users { Actor::User } else { Actor::Segue }, event);
        }
        self.store.commit(Commit { stream, time: now(), drafts: &drafts.take(), reply, ..Commit::default() })
    }

    /// What a prompt would run with, or what is wrong with it.
    pub fn settings_for(&self, prompt: Prompt) -> Result<Settings> {
        crate::settings::check_sizes(&prompt)?;
        Ok(self.submission(prompt, None, None)?.1.settings)
    }

    pub fn limits_at(&self, cwd: &std::path::Path) -> Result<segue_config::Limits> {
        Ok(self.config_at(cwd)?.limits)
    }

    /// Completes when the daemon has begun to end its agents.
    pub async fn halted(&self) {
        let _ = self.halting.subscribe().wait_for(|halting| *halting).await;
    }

    pub async fn cast_anchor(&self, env: &Environment) -> Result<Anchor> {
        let (id, stash) = (links::new_keeper_id(), Order::Stash(serde_json::to_vec(env)?.into()));
        let failed = |error| Error::internal(format!("cannot start a keeper: {error}"));
        let mut link = self.spawn_keeper(&self.keeper(&id)).await.map_err(failed)?;
        link.0.send(&[stash]).await.map_err(failed)?;
        Ok(Anchor { id, _link: link })
    }

    pub(crate) fn anchor_of(&self, job: &str) -> Result<Option<String>> {
        self.store.memo(job, ANCHOR_MEMO)
    }

    pub async fn recover_anchor(&self, job: &str) -> Option<(Anchor, Environment)> {
        let id = self.anchor_of(job).ok()??;
        if let Ok(mut link) = segue_keeper::connect(&self.keeper(&id)).await
            && let Some(Report::Hello { stash, .. }) = link.1.next().await
            && let Ok(env) = serde_json::from_slice(&stash)
        {
            return Some((Anchor { id, _link: link }, env));
        }
        links::end_keeper(self.keeper(&id)).await;
        None
    }

    pub async fn weigh_anchor(&self, anchor: Anchor) {
        links::end_keeper(self.keeper(&anchor.id)).await;
    }

    /// The threads that have processes or work, and are this one, its tasks, or what those delegated.
    pub fn live_parts(&self, id: &str) -> Result<Vec<String>> {
        let belongs = |thread: &str| thread.split('-').next() == Some(id) || thread == id;
        let mut parts = vec![];
        for thread in self.store.checkpointed()? {
            let origin =
                self.store.thread(&thread)?.and_then(|thread| thread.settings.parent).map(|parent| parent.origin.0);
            parts.extend((belongs(&thread) || origin.is_some_and(|origin| belongs(&origin))).then_some(thread));
        }
        Ok(parts)
    }

    /// Ends the processes of a thread or job, and tells whether the daemon is leaving too.
    pub(crate) async fn release(self: &Arc<Self>, id: &str) -> Result<bool> {
        let mut releases = tokio::task::JoinSet::new();
        for part in self.live_parts(id)? {
            let is_delegate = part != id && self.existing(&part)?.settings.parent.is_some();
            let (hub, task) = (self.clone(), if is_delegate { Task::Close } else { Task::Release { even_busy: true } });
            releases.spawn(async move { hub.tell(&part, random_id(20), task).await });
        }
        releases.join_all().await.into_iter().collect::<Result<Vec<_>>>()?;
        let is_free = self.live_threads() == 0 && self.store.running_jobs()?.is_empty();
        if is_free {
            self.halting.send_replace(true);
            self.errands.closed().await;
            self.leaving.send_replace(true);
        }
        Ok(is_free)
    }
}
