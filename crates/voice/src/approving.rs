//! Answering asks aloud. A yes takes two utterances with a read-back between them, and only for what can be judged by ear.

use segue_attention::wish;
use segue_hub::now;
use segue_model::{
    Action, Allow, Answer, Command, Effect, Error, Explanation, InboxRow, Millis, OpenAsk, PolicyQuestion, Prompt,
    Result, Target,
};

use crate::{Exchange, name_of};

/// The read-back takes part of this.
const TO_CONFIRM: Millis = 30_000;
const MOST_FILES: usize = 3;

impl Exchange<'_> {
    /// The one that was last named comes first, then those of the thread in hand, and of those the latest.
    pub fn asks(&mut self) -> Result<Vec<OpenAsk>> {
        let only_asks = |row| if let InboxRow::Ask(open) = row { Some(*open) } else { None };
        let mut asks: Vec<_> = self.hub.inbox()?.into_iter().filter_map(only_asks).collect();
        let (in_hand, ear) = (self.hub.in_hand(), self.ear());
        // One that has come since may have been announced, and then that is what the speaker means.
        let (since, is_recent) = (ear.named_at, now() < ear.named_at + TO_CONFIRM);
        ear.named.take_if(|_| !is_recent || asks.iter().any(|open| open.time > since));
        let named = ear.named.clone();
        asks.reverse();
        asks.sort_by_key(|open| {
            (named.as_ref() != Some(&open.ask.id), in_hand.as_ref() != Some(open.job.as_ref().unwrap_or(&open.thread)))
        });
        Ok(asks)
    }

    /// Says what it is for, and makes it the one that is meant.
    pub fn name(&mut self, open: &OpenAsk) -> Result<String> {
        (self.ear().named, self.ask) = (Some(open.ask.id.clone()), Some(open.ask.id.clone()));
        self.ear().named_at = now();
        Ok(format!("In {}, {}", name_of(&self.hub.existing(&open.thread)?.project), wish(open)))
    }

    /// A routine command where the thread works, or an edit that `--allow edit` would have covered.
    async fn can_be_judged_by_ear(&self, OpenAsk { ask, thread, .. }: &OpenAsk) -> Result<bool> {
        let settings = self.hub.existing(thread)?.settings;
        if ask.yes().is_none()
            || ask.form.is_some()
            || ask.tool.is_some()
            || !ask.variables.is_empty()
            || settings.on_worker
        {
            return Ok(false);
        }
        Ok(match (ask.action, &ask.command) {
            (Action::Run, Some(command)) => {
                let is_here = |cwd: &String| settings.cwd == *cwd || settings.root == *cwd;
                segue_policy::is_routine(command) && ask.cwd.as_ref().is_none_or(is_here)
            }
            // Only its patch tells an edit from a deletion or a move.
            (Action::Write, _) if ask.patch.as_ref().is_none_or(|patch| patch.contains("+++ /dev/null")) => false,
            (Action::Read | Action::Write, None) if (1..=MOST_FILES).contains(&ask.paths.len()) => {
                let (target, env) = (Target::Named(thread.clone()), self.caller.env.clone());
                let under =
                    Prompt { target, env, cwd: settings.cwd, allow: Some(Allow::Edit), ..Prompt::default() }.into();
                let question = PolicyQuestion::Explain { ask: ask.clone().into() };
                let verdict = self.run::<Explanation>(Command::Policy { under, question }).await;
                verdict.is_ok_and(|verdict| verdict.effect == Effect::Allow)
            }
            _ => false,
        })
    }

    pub async fn read_back(&mut self) -> Result<Vec<String>> {
        let Some(open) = self.asks()?.into_iter().next() else { return Ok(vec!["No ask is waiting.".into()]) };
        let what = self.name(&open)?;
        if !self.can_be_judged_by_ear(&open).await? {
            return Ok(self.put(vec![what, "That one needs a tap on its card.".into()], TO_CONFIRM));
        }
        self.ear().confirmable_until = now() + TO_CONFIRM;
        // The word that confirms is not the last, whose echo may outlast the speech.
        Ok(self.put(vec![what, "Say confirm if you want to let it go ahead.".into()], TO_CONFIRM))
    }

    pub async fn confirm(&mut self) -> Result<Vec<String>> {
        let ask = self.ear().named.take().ok_or_else(|| Error::usage("nothing was read back"))?;
        self.run::<()>(Command::Answer { ask, answer: Answer::Approve }).await?;
        Ok(vec!["It goes ahead.".into()])
    }

    pub async fn deny(&mut self) -> Result<Vec<String>> {
        let (asks, named) = (self.asks()?, self.ear().named.clone());
        let Some(open) = asks.first() else { return Ok(vec!["No ask is waiting.".into()]) };
        let what = self.name(open)?;
        if asks.len() > 1 && named.as_ref() != Some(&open.ask.id) {
            return Ok(self.put(vec![what, "Say it once more if you mean that one.".into()], TO_CONFIRM));
        }
        self.run::<()>(Command::Answer { ask: open.ask.id.clone(), answer: Answer::Deny }).await?;
        self.ask = None;
        Ok(vec![format!("{} was told no.", open.agent)])
    }
}
