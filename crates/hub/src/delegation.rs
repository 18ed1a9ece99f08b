//! An agent setting others to work. They get no more than it has, share its budget, and end when it fails.

use std::sync::Arc;
use std::time::Duration;

use segue_model::{
    Accepted, Action, Ask, Command, Consulted, Delegate, Delegation, Error, Event, Inner, MAX_OUTPUT_BYTES, Outcome,
    Parent, Prompt, Request, Result, Spent, Target, ThreadInfo,
};
use serde_json::json;

use crate::actor::Task;
use crate::{Hub, Peer, lock, random_id};

const LONGEST_WAIT: u64 = 3_600_000;

impl Hub {
    /// Marks a prompt that comes from an agent as its turn's child.
    pub(crate) fn hand_down(&self, peer: &Peer, prompt: &mut Prompt) -> Result<()> {
        let Some(ThreadInfo { id, running, turns, settings, .. }) =
            peer.thread().map(|id| self.existing(id)).transpose()?
        else {
            return Ok(());
        };
        let (turn, limits) = (running.unwrap_or(turns), self.config_for(&settings)?.0.limits);
        let parent = match settings.parent {
            Some(own) => Parent { thread: id, turn, depth: own.depth + 1, ..own },
            None => Parent { origin: (id.clone(), turn), thread: id, turn, depth: 1, budget: settings.budget },
        };
        let over = |what: &str, limit: &dyn std::fmt::Display| {
            Err(Error::usage(format!("delegation is over limits.{what}, which is {limit}"))
                .hint("Do the work yourself."))
        };
        if parent.depth > limits.delegation_depth {
            return over("delegation_depth", &limits.delegation_depth);
        }
        if self.store.descendants((&parent.origin.0, parent.origin.1))?.len() >= limits.delegations {
            return over("delegations", &limits.delegations);
        }
        prompt.budget = prompt.budget.or(Some(settings.budget).filter(|budget| !budget.is_none()));
        (prompt.inner.parent, prompt.inner.trusted) = (Some(parent), settings.trusted);
        Ok(())
    }

    pub(crate) async fn delegate(self: &Arc<Self>, id: String, request: Delegation, peer: &Peer) -> Result<Delegate> {
        let own =
            self.existing(peer.thread().ok_or_else(|| Error::usage("only an agent that Segue runs can delegate"))?)?;
        let child = |name: &str| {
            let is_own =
                |child: &ThreadInfo| child.settings.parent.as_ref().is_some_and(|parent| parent.thread == own.id);
            self.store
                .thread(name)?
                .filter(is_own)
                .ok_or_else(|| Error::not_found(format!("you have started no agent `{name}`")))
        };
        let mine = own.settings.clone();
        let (text, mut prompt) = match request {
            Delegation::Wait { thread, timeout_ms } => return self.await_child(child(&thread)?, timeout_ms).await,
            Delegation::Message { thread, prompt } => {
                let allow = Some(child(&thread)?.settings.allow.min(mine.allow));
                (prompt, Prompt { target: Target::Named(thread), allow, ..Prompt::default() })
            }
            Delegation::Start { agent, prompt, allow, worktree } => {
                let (agent, allow) = (Some(agent), allow.or(Some(mine.allow)));
                let (allow_commands, sandbox) =
                    (Some(mine.allow_commands), mine.enforcement.is_confined().then_some(true));
                let (add_dirs, mcp_configs, fallback) = (mine.add_dirs, mine.mcp_configs, Some(vec![]));
                (
                    prompt,
                    Prompt {
                        agent,
                        allow,
                        allow_commands,
                        sandbox,
                        add_dirs,
                        mcp_configs,
                        fallback,
                        worktree,
                        ..Prompt::default()
                    },
                )
            }
        };
        (prompt.env, prompt.on_ask) = serde_json::from_str(&self.tell(&own.id, random_id(20), Task::Caller).await?)?;
        (prompt.cwd, prompt.detached, prompt.content) = (mine.cwd, true, vec![json!({"type": "text", "text": text})]);
        let as_parent = Peer::Agent(own.id.clone());
        if prompt.agent.is_some() && self.store.reply(&format!("{id}\nprompt"))?.is_none() {
            // Nobody is asked about what would be refused anyway.
            self.hand_down(&as_parent, &mut prompt)?;
            let settings = self.settings_for(prompt.clone())?;
            self.check_delegation(&as_parent, None, &settings)?;
            // It is judged as the command that would do the same, so that one rule covers both.
            let ask = Ask {
                title: format!("Set {} to work", settings.runner()),
                action: Action::Run,
                command: shlex::try_join(["segue", "run", "-a", &settings.agent]).ok(),
                description: Some(segue_model::excerpt(&text)),
                ..Ask::yes_or_no("Allow", "Reject")
            };
            if let Consulted { allowed: false, said } = self.put_to_user(&id, &own.id, ask).await? {
                return Err(Error::usage(format!("Permission denied: {said}")));
            }
        }
        let command = Command::Prompt(Prompt { inner: Inner::default(), ..prompt }.into());
        let reply = self.execute_boxed(Request { id: format!("{id}\nprompt"), command }, &as_parent).await?;
        let thread = self.existing(&serde_json::from_str::<Accepted>(&reply)?.thread)?;
        Ok(Delegate { thread: thread.id, cwd: thread.settings.cwd, ..Delegate::default() })
    }

    /// `execute` leads here, and a future cannot hold itself.
    fn execute_boxed<'a>(
        self: &'a Arc<Self>,
        request: Request,
        peer: &'a Peer,
    ) -> std::pin::Pin<Box<dyn Future<Output = Result<String>> + Send + 'a>> {
        Box::pin(self.execute(request, peer))
    }

    async fn await_child(&self, child: ThreadInfo, timeout: u64) -> Result<Delegate> {
        let (id, turn) = (&child.id, self.turn(&child.id, child.turns)?);
        let ending = |ended: Option<u32>, event| match event {
            Event::TurnEnded(ending) if ended == Some(turn.turn) => Some(ending),
            _ => None,
        };
        let ended = self.await_event(id, turn.last.unwrap_or(turn.first) - 1, "turn_ended", ending);
        let mut delegate = Delegate { thread: id.clone(), cwd: child.settings.cwd.clone(), ..Delegate::default() };
        let Ok(ending) = tokio::time::timeout(Duration::from_millis(timeout.min(LONGEST_WAIT)), ended).await else {
            delegate.detail = (self.existing(id)?.asks > 0).then(|| "It waits for the user's approval.".into());
            return Ok(delegate);
        };
        let (ending, turn) = (ending?, self.turn(id, turn.turn)?);
        // Its parent answers for it from here on.
        self.append(id, None, vec![Event::Seen { turns: (1..=turn.turn).collect() }], None)?;
        let answer = segue_model::excerpt(&self.last_message(id, &turn, MAX_OUTPUT_BYTES)?);
        let files = turn.snapshot.map(|snapshot| snapshot.paths).unwrap_or_default();
        Ok(Delegate { outcome: Some(ending.outcome), detail: ending.detail, answer, files, ..delegate })
    }

    /// What a turn and its descendants have spent, less the present leg of the thread that asks.
    pub(crate) fn spent_by_kin(&self, origin: (&str, u32), asker: &str) -> Result<Spent> {
        let mut kin = self.store.descendants(origin)?;
        if kin.is_empty() {
            return Ok(Spent::default());
        }
        kin.push(origin.0.into());
        let running =
            lock(&self.spending).clone().into_iter().filter(|(thread, _)| thread != asker && kin.contains(thread));
        Ok(running.fold(self.store.spent_with_descendants(origin)?, |sum, (_, spent)| sum + spent))
    }

    /// Cancels the work whose parent turn has ended badly, or was a job's task, which is judged as it ends.
    pub(crate) fn end_orphans(self: &Arc<Self>) {
        self.cancel_delegated(|parent| {
            let Some(turn) = self.store.turn(&parent.thread, parent.turn)? else { return Ok(true) };
            let is_task = self.existing(&parent.thread)?.job.is_some();
            Ok(self.ending(&turn)?.is_some_and(|ending| ending.outcome != Outcome::Done || is_task))
        });
    }

    pub(crate) fn end_children(self: &Arc<Self>, thread: &str) {
        self.cancel_delegated(|parent| Ok(stems_from(parent, thread)));
    }

    pub(crate) fn has_running_children(&self, thread: &str) -> Result<bool> {
        Ok(self
            .store
            .running()?
            .iter()
            .flat_map(|child| &child.settings.parent)
            .any(|parent| stems_from(parent, thread)))
    }

    fn cancel_delegated(self: &Arc<Self>, is_meant: impl Fn(&Parent) -> Result<bool>) {
        for child in self.store.running().unwrap_or_default() {
            if child.settings.parent.as_ref().is_some_and(|parent| is_meant(parent).unwrap_or_default()) {
                let hub = self.clone();
                tokio::spawn(async move { hub.tell(&child.id, random_id(20), Task::Cancel(None)).await });
            }
        }
    }
}

fn stems_from(parent: &Parent, thread: &str) -> bool {
    parent.thread == thread || parent.origin.0 == thread
}
