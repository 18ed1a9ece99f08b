//! The one gate that every request of an agent passes: a rule answers, a person does, or it is rejected.

use std::path::{Path, PathBuf};

use segue_acp::{RpcError, code};
use segue_model::{Action, Actor, Ask, AskOption, Effect, Event, OnAsk, head};
use segue_policy::World;

use super::Machine;
use super::judging::SUBJECT_BYTES;
use crate::policies::{self, Files};
use crate::state::{Deed, Grant, Granted, LiveAgent, Pending};

const MAX_OPEN_ASKS: usize = 100;
const MAX_GRANTS: usize = 256;

impl LiveAgent {
    pub fn roots(&self) -> Vec<PathBuf> {
        policies::roots(&self.settings)
    }

    pub fn resolve(&self, path: &Path) -> Option<PathBuf> {
        Files::of(&self.settings).resolve(self.settings.remote_cwd.as_ref().unwrap_or(&self.settings.cwd), path)
    }

    /// Uses up a person's earlier yes, if one `covers` this.
    pub fn take_grant(&mut self, covers: impl Fn(&Granted) -> bool) -> bool {
        let Some(at) = self.grants.iter().position(|grant| covers(&grant.what)) else { return false };
        if !self.grants[at].lasting {
            self.grants.remove(at);
        }
        true
    }

    pub fn grant(&mut self, ask: &Ask, lasting: bool) {
        let paths = ask.paths.iter().filter_map(|path| self.resolve(path.as_ref()));
        let command =
            (ask.action == Action::Run || ask.command.is_some()).then(|| Granted::Command(ask.subject().into()));
        let of_path = |path| match ask.action {
            Action::Write | Action::Other => Granted::Write(path),
            _ => Granted::Read(path),
        };
        let granted: Vec<_> = paths.map(of_path).chain(command).collect();
        self.grants.extend(granted.into_iter().map(|what| Grant { what, lasting }));
        self.grants.drain(..self.grants.len().saturating_sub(MAX_GRANTS));
    }
}

impl Machine {
    /// `granted` says that a person has approved this already. Even so, a rule that denies it holds.
    pub(super) fn admit(&mut self, mut pending: Pending, granted: bool) {
        if self.state.turn.as_ref().is_some_and(|turn| turn.stop.is_some()) {
            return self.settle(pending, None, "");
        }
        let verdict = self.judge(&pending.ask);
        let Some(agent) = &mut self.state.agent else { return };
        let subject = head(pending.ask.subject(), SUBJECT_BYTES).to_owned();
        // With only a lasting yes on offer, even a rule's yes would allow more than this request.
        let can_allow = pending.ask.yes().is_some();
        let window = verdict.allow_after().filter(|_| can_allow);
        let (allowed, rule) = match (verdict.effect(), agent.on_ask, &mut self.state.turn) {
            (Effect::Deny, ..) => (false, verdict.rule()),
            _ if granted => (true, "an earlier approval".into()),
            (Effect::Allow, ..) if can_allow => (true, verdict.rule()),
            (_, OnAsk::DenyRest, _) => (false, "--deny-rest".into()),
            (_, OnAsk::Reject, Some(turn)) if window.is_none() => {
                turn.rejected.get_or_insert_with(|| subject.clone());
                (false, format!("there is no terminal to ask on; {}", verdict.rule()))
            }
            (.., turn) if agent.asks.len() >= MAX_OPEN_ASKS => {
                turn.iter_mut().for_each(|turn| _ = turn.rejected.get_or_insert_with(|| subject.clone()));
                (false, format!("{MAX_OPEN_ASKS} asks are open, which is the limit"))
            }
            (effect, ..) => {
                pending.ask.why = (effect == Effect::Ask && !pending.ask.is_question()).then(|| verdict.rule());
                pending.ask.always = if can_allow { verdict.always() } else { vec![] };
                return self.open_ask(pending, window);
            }
        };
        let option = if allowed { pending.ask.yes() } else { pending.ask.no() }.cloned();
        // An agent reads hundreds of files, and each would be a line.
        if !(allowed && matches!(pending.deed, Deed::Read { .. })) {
            let tool_call_id = pending.ask.tool_call_id.clone();
            self.drafts.push(Actor::Rule, Event::Decision { subject, tool_call_id, allowed, rule: rule.clone() });
        }
        self.settle(pending, option.as_ref(), &rule);
    }

    pub(super) fn withdraw_asks(&mut self, which: impl Fn(&Pending) -> bool) {
        let Some(agent) = &mut self.state.agent else { return };
        for pending in agent.asks.extract_if(.., |pending| which(pending)).collect::<Vec<_>>() {
            self.drafts.push(
                Actor::Segue,
                Event::AskClosed { id: pending.ask.id.clone(), option: None, by: None, said: None },
            );
            self.settle(pending, None, "");
        }
    }

    /// Gives the agent its one answer. Without an option, the request is cancelled.
    pub(super) fn settle(&mut self, pending: Pending, option: Option<&AskOption>, why: &str) {
        let allowed = option.is_some_and(|option| option.kind.allows());
        if let Some(agent) = self.state.agent.as_mut().filter(|_| !allowed && !matches!(pending.deed, Deed::Consult(_)))
        {
            agent.session.note_rejection(&pending.ask);
        }
        let result = match (pending.deed, option.map(|option| option.kind.allows())) {
            (Deed::Consult(_), _) => {
                return self.consulted = Some(segue_model::Consulted { allowed, said: why.into() });
            }
            (Deed::Permit, _) => Ok(segue_acp::permission_reply(option.map(|option| &*option.option_id))),
            (Deed::Elicit(content), accepted) => Ok(segue_acp::elicitation_reply(accepted, content)),
            (_, None) => Err(RpcError::new(code::CANCELLED, "Request cancelled")),
            (_, Some(false)) => Err(RpcError::new(code::INTERNAL, format!("Permission denied: {why}"))),
            (deed, Some(true)) if self.is_for_editor(&deed) => return self.plan_referral(pending.request, deed),
            (Deed::Read { root, path, line, limit }, Some(true)) => self.read_file(&root, &path, line, limit),
            (Deed::Write(write), Some(true)) => return self.plan_write(pending.request, write),
            (Deed::Run(plan), Some(true)) => self.open_terminal(*plan),
        };
        self.respond(&pending.request, result);
    }
}
