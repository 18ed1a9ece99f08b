//! The one gate that every request of an agent passes: a rule says yes, a person answers, or it is rejected.

use std::path::{Path, PathBuf};

use segue_acp::{RequestId, RpcError, code};
use segue_agents::{Intent, Wish};
use segue_model::{
    Actor, Answer, Ask, AskOption, Ending, Error, Event, OnAsk, OptionKind, Outcome, Result, Topic, head,
};
use segue_policy::{Action, Ground};

use super::Machine;
use crate::state::{Deed, Grant, Granted, LiveAgent, Pending};
use crate::{files, queries, random_id};

const MAX_OPEN_ASKS: usize = 100;
const MAX_GRANTS: usize = 256;
const ASK_ID_LENGTH: usize = 7;
const SUBJECT_BYTES: usize = 500;

impl LiveAgent {
    pub fn roots(&self) -> Vec<PathBuf> {
        match &self.settings.remote_cwd {
            Some(dir) => vec![dir.clone()],
            None => [std::slice::from_ref(&self.settings.root), &self.settings.add_dirs].concat(),
        }
    }

    pub fn resolve(&self, path: &Path) -> Option<PathBuf> {
        match &self.settings.remote_cwd {
            Some(dir) => files::resolve_with(dir, path, |_| None),
            None => files::resolve(&self.settings.cwd, path),
        }
    }

    pub fn allows(&self, action: &Action) -> bool {
        let guarded: Vec<_> = segue_agents::settings_paths().chain(segue_policy::GUARDED).collect();
        segue_policy::allows(self.settings.allow, &Ground { roots: &self.roots(), guarded: &guarded }, action)
    }

    fn action(&self, wish: &Wish) -> Action {
        let paths = || wish.ask.paths.iter().map(|path| self.resolve(path.as_ref())).collect::<Option<Vec<_>>>();
        match wish.intent {
            Intent::Read => paths().map_or(Action::Other, Action::Read),
            Intent::Write => paths().map_or(Action::Other, Action::Write),
            Intent::Think => Action::Think,
            Intent::Question => Action::Question,
            Intent::Execute | Intent::Other => Action::Other,
        }
    }

    /// Uses up a person's earlier yes, if one `covers` this.
    pub fn take_grant(&mut self, covers: impl Fn(&Granted) -> bool) -> bool {
        let Some(at) = self.grants.iter().position(|grant| covers(&grant.what)) else { return false };
        if !self.grants[at].lasting {
            self.grants.remove(at);
        }
        true
    }

    fn grant(&mut self, ask: &Ask, intent: Intent, lasting: bool) {
        let paths = ask.paths.iter().filter_map(|path| self.resolve(path.as_ref()));
        let command =
            (intent == Intent::Execute || ask.command.is_some()).then(|| Granted::Command(ask.subject().into()));
        let granted: Vec<_> =
            paths.map(if intent == Intent::Read { Granted::Read } else { Granted::Write }).chain(command).collect();
        self.grants.extend(granted.into_iter().map(|what| Grant { what, lasting }));
        self.grants.drain(..self.grants.len().saturating_sub(MAX_GRANTS));
    }
}

impl Machine {
    pub(super) fn on_permission(&mut self, request: RequestId, wish: Wish) {
        let Some(agent) = &self.state.agent else { return };
        // With only a lasting yes on offer, even a rule's yes would allow more than this request.
        let allowed = wish.ask.yes().is_some()
            && match agent.action(&wish) {
                Action::Read(paths) if matches!(&paths[..], [only] if self.is_transcript(only)) => true,
                action => agent.allows(&action),
            };
        self.admit(Pending { request, ask: wish.ask, deed: Deed::Permit(wish.intent) }, false, allowed);
    }

    /// `granted` says that a person has approved this already, and `allowed` that `--allow` covers it.
    pub(super) fn admit(&mut self, mut pending: Pending, granted: bool, allowed: bool) {
        let Some(agent) = &mut self.state.agent else { return };
        if self.state.turn.as_ref().is_some_and(|turn| turn.stop.is_some()) {
            return self.settle(pending, None);
        }
        let subject = head(pending.ask.subject(), SUBJECT_BYTES).to_owned();
        let (rule, option) = match (agent.on_ask, &mut self.state.turn) {
            _ if granted => ("an earlier approval".into(), pending.ask.yes()),
            _ if allowed => (format!("--allow {}", agent.settings.allow), pending.ask.yes()),
            (OnAsk::DenyRest, _) => ("--deny-rest".into(), pending.ask.no()),
            (OnAsk::Reject, Some(turn)) => {
                turn.rejected.get_or_insert_with(|| subject.clone());
                ("there is no terminal to ask on".into(), pending.ask.no())
            }
            (_, turn) if agent.asks.len() >= MAX_OPEN_ASKS => {
                if let Some(turn) = turn {
                    turn.rejected.get_or_insert_with(|| subject.clone());
                }
                (format!("{MAX_OPEN_ASKS} asks are open, which is the limit"), pending.ask.no())
            }
            _ => {
                pending.ask.id = random_id(ASK_ID_LENGTH);
                self.drafts.push(Actor::Agent, Event::AskOpened { ask: pending.ask.clone() });
                return agent.asks.push(pending);
            }
        };
        let (option, tool_call_id) = (option.cloned(), pending.ask.tool_call_id.clone());
        self.drafts.push(Actor::Rule, Event::Decision { subject, tool_call_id, allowed: granted || allowed, rule });
        self.settle(pending, option.as_ref());
    }

    pub fn answer(&mut self, id: &str, answer: &Answer) -> Result<()> {
        let agent = self.state.agent.as_mut().ok_or_else(|| queries::no_such_ask(id))?;
        let at = agent.asks.iter().position(|pending| pending.ask.id == id).ok_or_else(|| queries::no_such_ask(id))?;
        let option = choose(&agent.asks[at].ask, answer)?;
        let accepted = option.as_ref().is_some_and(|option| option.kind.allows());
        let given = if let Answer::Form(given) = answer { given } else { &Default::default() };
        let filled =
            agent.asks[at].ask.form.as_ref().filter(|_| accepted).map(|form| segue_model::form::fill(form, given));
        let filled =
            filled.transpose().map_err(|error| error.hint(format!("Answer with: segue answer {id} NAME=VALUE...")))?;
        let mut pending = agent.asks.remove(at);
        if let Deed::Elicit(content) = &mut pending.deed {
            *content = filled;
        }
        if let (Deed::Permit(intent), Some(option)) =
            (&pending.deed, option.as_ref().filter(|option| option.kind.allows()))
        {
            agent.grant(&pending.ask, *intent, option.kind == OptionKind::AllowAlways);
        }
        agent.session.heard = self.now;
        self.drafts.push(Actor::User, Event::AskClosed { id: id.into(), option: option.clone() });
        self.settle(pending, option.as_ref());
        Ok(())
    }

    pub(super) fn withdraw_asks(&mut self, which: impl Fn(&Pending) -> bool) {
        let Some(agent) = &mut self.state.agent else { return };
        for pending in agent.asks.extract_if(.., |pending| which(pending)).collect::<Vec<_>>() {
            self.drafts.push(Actor::Segue, Event::AskClosed { id: pending.ask.id.clone(), option: None });
            self.settle(pending, None);
        }
    }

    /// Gives the agent its one answer. Without an option, the request is cancelled.
    fn settle(&mut self, pending: Pending, option: Option<&AskOption>) {
        if let Some(agent) = self.state.agent.as_mut().filter(|_| !option.is_some_and(|option| option.kind.allows())) {
            agent.session.note_rejection(&pending.ask, matches!(pending.deed, Deed::Permit(Intent::Write)));
        }
        let result = match (pending.deed, option.map(|option| option.kind.allows())) {
            (Deed::Permit(_), _) => Ok(segue_acp::permission_reply(option.map(|option| &*option.option_id))),
            (Deed::Elicit(content), accepted) => Ok(segue_acp::elicitation_reply(accepted, content)),
            (_, None) => Err(RpcError::new(code::CANCELLED, "Request cancelled")),
            (_, Some(false)) => Err(RpcError::new(code::INTERNAL, "Permission denied: the user did not allow this")),
            (Deed::Write(write), Some(true)) => return self.plan_write(pending.request, write),
            (Deed::Run(plan), Some(true)) => self.open_terminal(*plan),
        };
        self.respond(&pending.request, result);
    }

    pub(super) fn on_unasked(&mut self, wish: &Wish) {
        let Some(agent) = self.state.agent.as_ref().filter(|agent| !agent.allows(&agent.action(wish))) else { return };
        let (name, subject) = (&agent.settings.agent, head(wish.ask.subject(), SUBJECT_BYTES));
        let verb = if wish.intent == Intent::Write { "changed files" } else { "ran a command" };
        let words = format!("{name} {verb} without asking: {subject}");
        // Outside the root, it may be no more than the agent's own notes.
        let inside = |path: &PathBuf| segue_policy::within(&agent.roots(), path).is_some();
        let breach = matches!(agent.action(wish), Action::Write(paths) if paths.iter().any(inside));
        let hint = format!(
            "--allow {} does not cover that. Check the file, and the agent's own allow lists.",
            agent.settings.allow
        );
        self.drafts.note(Topic::Unasked, &words);
        if breach && self.state.turn.is_none() {
            self.retire_agent(0);
        } else if breach {
            self.stop(Ending::because(Outcome::Failed, words).hint(hint));
        }
    }
}

fn choose(ask: &Ask, answer: &Answer) -> Result<Option<AskOption>> {
    let unclear = |why: String| {
        let options: Vec<_> =
            ask.options.iter().zip(1..).map(|(option, number)| format!("{number} ({})", option.name)).collect();
        Error::usage(why).hint(format!("Choose with `segue approve {} --option N`: {}", ask.id, options.join(", ")))
    };
    let option = match answer {
        Answer::Deny => return Ok(ask.no().cloned()),
        Answer::Form(_) if ask.form.is_none() => Err(unclear(format!("ask {} is not a form", ask.id))),
        Answer::Approve | Answer::Form(_) => {
            ask.yes().ok_or_else(|| unclear(format!("ask {} has no single option that says yes once", ask.id)))
        }
        Answer::Option(wanted) => {
            ask.option(wanted).ok_or_else(|| unclear(format!("ask {} has no option `{wanted}`", ask.id)))
        }
    };
    option.cloned().map(Some)
}
