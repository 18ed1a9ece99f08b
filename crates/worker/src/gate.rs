//! What a task may do here. The worker's own policy is the ceiling, and under it the submitter's decides.

use std::path::PathBuf;

use segue_model::{Allow, Ask, Command, Effect, Error, Explanation, OnAsk, PolicyQuestion, Prompt, Result, Rule};

use crate::Worker;

pub enum Verdict {
    Allow(String),
    /// With whether the task is then stuck, as it is when nobody could be asked.
    Deny {
        why: String,
        is_stuck: bool,
    },
    /// It goes to the submitter's inbox.
    Ask,
}

impl Worker {
    fn ceiling(&self, agent: Option<String>, cwd: PathBuf) -> Prompt {
        let (allow, allow_commands) = (Some(self.terms.allow), Some(self.terms.allow_commands.clone()));
        Prompt {
            agent,
            cwd,
            allow,
            allow_commands,
            sandbox: self.terms.sandbox.then_some(true),
            env: self.caller.env.clone(),
            ..Prompt::default()
        }
    }

    /// Finds a wrong pattern, or a sandbox that this machine lacks, before any task does.
    pub(crate) async fn check_terms(&self) -> Result<()> {
        let under = self.ceiling(self.terms.agents.first().cloned(), self.caller.cwd.clone()).into();
        self.client
            .twin()
            .command::<serde_json::Value>(Command::Policy { under, question: PolicyQuestion::List })
            .await
            .map(drop)
    }

    /// The prompt to run. Nothing is taken from the submitter's but what is named here.
    pub(crate) fn admit(&self, sent: &Prompt, cwd: PathBuf) -> Result<Prompt> {
        if self.terms.allow < Allow::All && !(sent.meta.is_empty() && sent.choices.options.is_empty()) {
            let why =
                format!("the worker {} takes neither --meta nor --set, which could loosen an agent", self.terms.name);
            return Err(Error::usage(why).hint("A worker with --allow all takes them."));
        }
        let has = |agent: &&String| {
            self.terms
                .agents
                .iter()
                .any(|own| agent.split(':').next().is_some_and(|name| name.eq_ignore_ascii_case(own)))
        };
        // The daemon would say yes by itself when the time is up, whatever the ceiling.
        let under_ceiling = |rule: &Rule| Rule {
            allow_after: rule.allow_after.filter(|_| self.terms.allow == Allow::All),
            ..rule.clone()
        };
        Ok(Prompt {
            content: sent.content.clone(),
            agent: Some(
                sent.agent.iter().find(has).ok_or_else(|| Error::usage("the worker does not have that agent"))?.clone(),
            ),
            allow: Some(sent.allow.unwrap_or_default().min(self.terms.allow)),
            rules: sent.rules.iter().filter(|rule| rule.effect != Effect::Allow).map(under_ceiling).collect(),
            sandbox: (self.terms.sandbox || sent.sandbox == Some(true)).then_some(true),
            budget: sent.budget,
            choices: sent.choices.clone(),
            system: sent.system.clone(),
            meta: sent.meta.clone(),
            fallback: Some(sent.fallback.iter().flatten().filter(has).cloned().collect()),
            wait_for_reset: sent.wait_for_reset,
            timeout_ms: sent.timeout_ms,
            cwd,
            env: self.caller.env.clone(),
            ..Prompt::default()
        })
    }

    /// For what the running turn's own rules have left open. `agent` is the one that asks.
    pub(crate) async fn judge(&self, ask: &Ask, sent: &Prompt, agent: &str, cwd: &std::path::Path) -> Result<Verdict> {
        let explain = async |under: Prompt| {
            let question = PolicyQuestion::Explain { ask: ask.clone().into() };
            self.client.twin().command::<Explanation>(Command::Policy { under: under.into(), question }).await
        };
        let ceiling = self.ceiling(Some(agent.into()), cwd.into());
        if !ask.is_question() {
            if self.terms.allow < Allow::All && explain(ceiling.clone()).await?.effect != Effect::Allow {
                return Ok(Verdict::Deny {
                    why: format!("the worker {} does not allow it", self.terms.name),
                    is_stuck: sent.on_ask != OnAsk::DenyRest,
                });
            }
            let own = explain(Prompt { allow: sent.allow, allow_commands: None, rules: sent.rules.clone(), ..ceiling })
                .await?;
            if own.effect == Effect::Allow && ask.yes().is_some() {
                return Ok(Verdict::Allow(own.rule));
            }
        }
        Ok(match sent.on_ask {
            OnAsk::Reject if ask.allows_at.is_none() => {
                Verdict::Deny { why: "there is no terminal to ask on".into(), is_stuck: true }
            }
            OnAsk::DenyRest => Verdict::Deny { why: "--deny-rest".into(), is_stuck: false },
            _ => Verdict::Ask,
        })
    }
}
