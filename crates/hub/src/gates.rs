//! Asks that no agent here is behind: a job's own, and those that its workers pass on.

use segue_model::{Action, Actor, Answer, Ask, Environment, Event, OpenAsk, Result, Settings};
use serde_json::Value;

use crate::machine::{ASK_ID_LENGTH, choose};
use crate::{Hub, NOTHING, random_id};

impl Hub {
    pub fn new_gate(&self, question: &str, form: Option<Value>) -> Ask {
        let title = segue_model::title_of(question);
        Ask {
            id: random_id(ASK_ID_LENGTH),
            description: Some(
                question
                    .trim()
                    .strip_prefix(&title)
                    .filter(|rest| rest.is_empty() || rest.starts_with('\n'))
                    .unwrap_or(question)
                    .trim(),
            )
            .filter(|rest| !rest.is_empty())
            .map(segue_model::excerpt),
            title,
            action: if form.is_some() { Action::Question } else { Action::Other },
            form,
            ..Ask::yes_or_no("Go on", "Stop")
        }
    }

    pub fn announce_gate(self: &std::sync::Arc<Self>, job: &str, ask: &Ask, env: &Environment) -> Result<()> {
        let job = self.existing(job)?;
        let notify = self.config_for(&job.settings)?.0.asks.notify;
        let agent = job.kind.map(|kind| format!("A {kind}")).unwrap_or_default();
        let settings = Settings { agent, ..job.settings };
        self.announce(crate::announcing::Notice {
            ask: ask.clone(),
            thread: job.id,
            settings,
            notify,
            env: env.clone(),
        });
        Ok(())
    }

    /// What is said is the form's fields as JSON, or the message that came with a no.
    pub(crate) fn answer_gate(&self, command: &str, open: &OpenAsk, answer: &Answer, by: String) -> Result<String> {
        let (ask, option) = (&open.ask, choose(&open.ask, answer)?);
        let said = match (answer, &ask.form) {
            (Answer::DenyWith(message), _) => segue_model::excerpt(message.trim()),
            (_, Some(form)) if option.as_ref().is_some_and(|option| option.kind.allows()) => {
                let given = if let Answer::Form(given) = answer { given } else { &Default::default() };
                let hint = format!("Answer with: segue answer {} NAME=VALUE...", ask.id);
                segue_model::form::fill(form, given).map_err(|error| error.hint(hint))?.to_string()
            }
            _ => String::new(),
        };
        let event = Event::AskClosed { id: ask.id.clone(), option, by: Some(by), said: Some(said) };
        self.record(&open.thread, Actor::User, event, Some((command, NOTHING))).map(|()| NOTHING.into())
    }
}
