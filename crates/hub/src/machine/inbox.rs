//! An ask while it waits: announcing it, and the answer of a person, of a rule that came later, or of the clock.

use segue_model::{
    Actor, Answer, Ask, AskOption, Effect, Error, Event, Millis, OptionKind, Result, Rule, Scope, format_duration, head,
};
use serde_json::json;

use super::Machine;
use super::judging::SUBJECT_BYTES;
use crate::state::{Deed, Pending};
use crate::{queries, random_id};

pub const ASK_ID_LENGTH: usize = 7;
const MAX_THREAD_RULES: usize = 200;
const MAX_MESSAGE_BYTES: usize = 16 << 10;

impl Machine {
    pub(super) fn open_ask(&mut self, mut pending: Pending, window: Option<Millis>) {
        let timeout =
            self.rulebook().and_then(|book| book.asks.timeout).filter(|timeout| timeout.0 > 0 && window.is_none());
        pending.ask.id = random_id(ASK_ID_LENGTH);
        (pending.ask.allows_at, pending.ask.rejects_at) =
            (window.map(|window| self.now + window), timeout.map(|timeout| self.now + timeout.0));
        self.announced.push(pending.ask.clone());
        self.drafts.push(Actor::Agent, Event::AskOpened { ask: pending.ask.clone().into() });
        self.state.agent.iter_mut().zip([pending]).for_each(|(agent, pending)| agent.asks.push(pending));
    }

    /// `by` names the person.
    pub fn answer(&mut self, id: &str, answer: &Answer, by: String) -> Result<()> {
        let agent = self.state.agent.as_ref().ok_or_else(|| queries::no_such_ask(id))?;
        let at = agent.asks.iter().position(|pending| pending.ask.id == id).ok_or_else(|| queries::no_such_ask(id))?;
        let ask = agent.asks[at].ask.clone();
        let option = choose(&ask, answer)?;
        let accepted = option.as_ref().is_some_and(|option| option.kind.allows());
        if let Some(verdict) = accepted.then(|| self.judge(&ask)).filter(|verdict| verdict.effect() == Effect::Deny) {
            let error = Error::usage(format!("a rule has come to forbid this: {}", verdict.rule()));
            return Err(error.hint(format!("Change the rule, or: segue deny {id}")));
        }
        let given = if let Answer::Form(given) = answer { given } else { &Default::default() };
        let filled = ask.form.as_ref().filter(|_| accepted).map(|form| segue_model::form::fill(form, given));
        let filled =
            filled.transpose().map_err(|error| error.hint(format!("Answer with: segue answer {id} NAME=VALUE...")))?;
        let message = if let Answer::DenyWith(message) = answer { message.trim() } else { "" };
        if message.len() > MAX_MESSAGE_BYTES {
            return Err(Error::usage(format!("the message is over the limit of {} KiB", MAX_MESSAGE_BYTES >> 10)));
        }
        if let Answer::Always(scope) = answer {
            self.save_rules(&ask.always, *scope)?;
        }
        let Some(agent) = &mut self.state.agent else { return Ok(()) };
        let mut pending = agent.asks.remove(at);
        match &mut pending.deed {
            Deed::Elicit(content) => *content = filled,
            Deed::Consult(said) if accepted => {
                *said = Some(filled.unwrap_or_default()["answer"].as_str().unwrap_or_default().into())
            }
            _ => {}
        }
        // ACP's answer to a permission request has no room for words, so there they steer the turn.
        let steers = !message.is_empty() && matches!(pending.deed, Deed::Permit | Deed::Elicit(_));
        self.close_ask(pending, option, Actor::User, by, &["the user did not allow this", message].join(". "));
        let content = vec![
            json!({"type": "text", "text": format!("I did not allow `{}`. {message}", head(ask.subject(), SUBJECT_BYTES))}),
        ];
        if let Some(turn) = self.state.turn.as_mut().filter(|turn| steers && !turn.last_leg) {
            turn.steers.push(content.clone());
            self.drafts.push(Actor::User, Event::Steered { content });
        }
        self.reconsider();
        Ok(())
    }

    fn save_rules(&mut self, rules: &[Rule], scope: Scope) -> Result<()> {
        match scope {
            Scope::Thread if self.thread.rules.len() + rules.len() > MAX_THREAD_RULES => {
                return Err(Error::usage(format!("a thread keeps at most {MAX_THREAD_RULES} rules"))
                    .hint("Save it for the project instead."));
            }
            Scope::Thread => self.hub.next_edition(),
            _ => self.hub.save_rules(&self.thread, rules, scope)?,
        }
        self.drafts.push(Actor::User, Event::RulesSaved { rules: rules.to_vec(), scope });
        Ok(())
    }

    pub fn forget_rule(&mut self, rule: Box<Rule>) {
        self.drafts.push_in(None, Actor::User, Event::RuleRemoved { rule });
        self.hub.next_edition();
    }

    fn close_ask(&mut self, pending: Pending, option: Option<AskOption>, actor: Actor, by: String, why: &str) {
        let Some(agent) = &mut self.state.agent else { return };
        if let Some(option) =
            option.as_ref().filter(|option| option.kind.allows() && matches!(pending.deed, Deed::Permit))
        {
            agent.grant(&pending.ask, option.kind == OptionKind::AllowAlways);
        }
        agent.session.heard = self.now;
        let said =
            if let Deed::Consult(said) = &pending.deed { Some(said.clone().unwrap_or(why.into())) } else { None };
        self.drafts
            .push(actor, Event::AskClosed { id: pending.ask.id.clone(), option: option.clone(), by: Some(by), said });
        self.settle(pending, option.as_ref(), why);
    }

    /// Answers the open asks that the rules have come to cover, and those whose time is up.
    pub fn reconsider(&mut self) {
        for mut pending in self.state.agent.as_mut().map(|agent| std::mem::take(&mut agent.asks)).unwrap_or_default() {
            let (verdict, is_due) =
                (self.judge(&pending.ask), |time: Option<Millis>, now| time.is_some_and(|time| time <= now));
            let answer = match verdict.effect() {
                Effect::Deny => Some((false, verdict.rule())),
                Effect::Allow if pending.ask.yes().is_some() => Some((true, verdict.rule())),
                _ if is_due(pending.ask.allows_at, self.now) && verdict.allow_after().is_some() => {
                    Some((true, verdict.rule()))
                }
                _ if is_due(pending.ask.rejects_at, self.now) => {
                    let subject = head(pending.ask.subject(), SUBJECT_BYTES);
                    self.state.turn.iter_mut().for_each(|turn| _ = turn.rejected.get_or_insert_with(|| subject.into()));
                    let timeout = self.rulebook().and_then(|book| book.asks.timeout).unwrap_or_default();
                    Some((false, format!("nobody answered within asks.timeout, {}", format_duration(timeout.0))))
                }
                _ => None,
            };
            if let Some((allowed, rule)) = answer {
                let option = if allowed { pending.ask.yes() } else { pending.ask.no() }.cloned();
                self.close_ask(pending, option, Actor::Rule, rule.clone(), &rule);
                continue;
            }
            // The rule that opened its window is gone.
            pending.ask.allows_at.take_if(|time| *time <= self.now);
            self.state.agent.iter_mut().zip([pending]).for_each(|(agent, pending)| agent.asks.push(pending));
        }
    }

    pub(super) fn announce(&mut self) {
        for ask in std::mem::take(&mut self.announced) {
            let notify = self.rulebook().and_then(|book| book.asks.notify.clone());
            let Some((agent, env)) =
                self.state.agent.as_ref().and_then(|agent| Some((agent, self.envs.get(&agent.process.env)?)))
            else {
                return;
            };
            let (thread, settings, env) = (self.thread.id.clone(), agent.settings.clone(), env.clone());
            self.hub.announce(crate::announcing::Notice { ask, thread, settings, notify, env });
        }
    }
}

pub fn choose(ask: &Ask, answer: &Answer) -> Result<Option<AskOption>> {
    let unclear = |why: String| {
        let options: Vec<_> =
            ask.options.iter().zip(1..).map(|(option, number)| format!("{number} ({})", option.name)).collect();
        Error::usage(why).hint(format!("Choose with `segue approve {} --option N`: {}", ask.id, options.join(", ")))
    };
    let option = match answer {
        Answer::Deny | Answer::DenyWith(_) => return Ok(ask.no().cloned()),
        Answer::Form(_) if ask.form.is_none() => Err(unclear(format!("ask {} is not a form", ask.id))),
        Answer::Always(_) if ask.always.is_empty() => {
            let why = ask.why.as_deref().unwrap_or("it is a question");
            Err(Error::usage(format!("no rule can be saved for ask {}: {why}", ask.id)).hint("Approve it this once."))
        }
        Answer::Approve | Answer::Always(_) | Answer::Form(_) => {
            ask.yes().ok_or_else(|| unclear(format!("ask {} has no single option that says yes once", ask.id)))
        }
        Answer::Option(wanted) => {
            ask.option(wanted).ok_or_else(|| unclear(format!("ask {} has no option `{wanted}`", ask.id)))
        }
    };
    option.cloned().map(Some)
}
