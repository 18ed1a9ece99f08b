//! The orders that only ask.

use segue_attention::{Piece, plainly};
use segue_model::{Command, InboxRow, News, Result, Status, ThreadInfo};

use crate::{ATTENTIVE, Exchange, name_of, title_of};

const MOST_TOLD: usize = 4;
const MOST_REPEATED: usize = 8;

pub fn state(thread: &ThreadInfo) -> String {
    let agent = || thread.working.clone().unwrap_or(thread.settings.agent.clone());
    let who = thread.kind.map_or_else(agent, |kind| format!("the {kind}"));
    let does = match (thread.status, thread.outcome) {
        (Status::Waiting, _) => "is waiting for you",
        (Status::Running, _) => "is working",
        (Status::Queued, _) => "has a prompt queued",
        (_, Some(outcome)) => plainly(outcome),
        (_, None) => "has not begun",
    };
    format!("{}, {who} {does}.", title_of(thread))
}

fn first_few(mut sentences: Vec<String>, if_none: &str) -> Vec<String> {
    let more = sentences.drain(sentences.len().min(MOST_TOLD)..).count();
    sentences.extend((more > 0).then(|| format!("And {more} more.")));
    if sentences.is_empty() { vec![if_none.into()] } else { sentences }
}

impl Exchange<'_> {
    pub fn needs(&mut self) -> Result<Vec<String>> {
        let (asks, inbox) = (self.asks()?, self.hub.inbox()?);
        let others = inbox.iter().rev().filter(|row| !matches!(row, InboxRow::Ask(_)));
        let others: Vec<_> = others.map(|row| Piece::of(row, None).delivery.speech).collect();
        let Some(first) = asks.first() else { return Ok(first_few(others, "Nothing needs you.")) };
        let more = Some(others.len())
            .filter(|more| *more > 0)
            .map(|more| format!(", and {}", segue_model::count(more, "update")));
        let told =
            vec![format!("{}{}.", segue_model::count(asks.len(), "ask"), more.unwrap_or_default()), self.name(first)?];
        Ok(self.put(told, 2 * ATTENTIVE))
    }

    pub fn status(&self) -> Result<Vec<String>> {
        let (in_hand, threads) = (self.thread(), self.threads(None)?);
        let is_other = |thread: &&ThreadInfo| {
            (thread.running.is_some() || thread.queued > 0) && in_hand.as_ref().is_none_or(|own| own.id != thread.id)
        };
        let own = in_hand.clone().map(|thread| self.hub.with_asks_of_tasks(thread)).transpose()?;
        Ok(first_few(own.iter().chain(threads.iter().filter(is_other)).map(state).collect(), "Nothing is running."))
    }

    /// It counts as a look, so all of it is told.
    pub async fn catch_up(&self) -> Result<Vec<String>> {
        let news: Vec<News> = self.run(Command::CatchUp { within: None, span_ms: None }).await?;
        let told = news.iter().flat_map(|news| {
            let threads = news.threads.iter().map(|thread| {
                let ended =
                    thread.outcomes.last().filter(|_| !matches!(thread.status, Status::Running | Status::Waiting));
                let title = thread.name.as_ref().unwrap_or(&thread.title).trim_end_matches('.');
                format!("{title}, {} {}.", thread.agent, ended.map_or("is still at it", |outcome| plainly(*outcome)))
            });
            let lead = format!("In {}, {} in the inbox.", name_of(&news.project), news.waiting);
            std::iter::once(lead).chain(first_few(threads.collect(), "No turn has ended."))
        });
        Ok(Some(told.collect::<Vec<_>>())
            .filter(|told| !told.is_empty())
            .unwrap_or(vec!["Nothing has happened.".into()]))
    }

    /// What this device was given to speak since it was last answered.
    pub fn repeat(&mut self) -> Vec<String> {
        let since = self.ear().answered;
        let own = self.hub.spoken().into_iter().filter(|(time, device, _)| *device == self.device && *time >= since);
        let mut said: Vec<_> = own.map(|(.., sentence)| sentence).collect();
        said.drain(..said.len().saturating_sub(MOST_REPEATED));
        if said.is_empty() { vec!["I have said nothing since.".into()] } else { said }
    }
}
