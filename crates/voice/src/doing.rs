//! The orders that change something.

use segue_hub::now;
use segue_model::{
    Accepted, Cancelled, Command, Error, Intent, JobSpec, Memories, MemoryRequest, NewMemory, Plan, Prompt, Race,
    Result, Target, ThreadInfo, Undid, Undo,
};

use crate::grammar::{Order, Place};
use crate::{ATTENTIVE, Exchange, name_of, title_of};

fn one(sentence: impl Into<String>) -> Result<Vec<String>> {
    Ok(vec![sentence.into()])
}

impl Exchange<'_> {
    /// `has_listened` says that this was begun after the last ask was named, and not over the device's speech.
    pub async fn carry_out(&mut self, order: Order, has_listened: bool) -> Result<Vec<String>> {
        // Whatever else is said in between, a read-back no longer holds.
        let keeps_read_back = matches!(order.intent(), Intent::Ignored | Intent::Wake | Intent::Repeat);
        let until = &mut self.ear().confirmable_until;
        let is_read_back = now() < if keeps_read_back { *until } else { std::mem::take(until) };
        match order {
            Order::Plain(Intent::Wake) => Ok(self.put(vec![], ATTENTIVE)),
            Order::Plain(Intent::Needs) => self.needs(),
            Order::Plain(Intent::Status) => self.status(),
            Order::Plain(Intent::CatchUp) => self.catch_up().await,
            Order::Plain(Intent::Repeat) => Ok(self.repeat()),
            Order::Plain(Intent::Stop) => self.stop().await,
            Order::Plain(Intent::Undo) => self.undo().await,
            Order::Plain(Intent::Confirm) if is_read_back && has_listened => self.confirm().await,
            Order::Plain(Intent::Approve | Intent::Confirm) => self.read_back().await,
            Order::Plain(Intent::Deny) => self.deny().await,
            Order::Plain(_) => Ok(vec![]),
            Order::Mingled => Ok(self.put(vec!["My own voice was mixed into that. Once more?".into()], ATTENTIVE)),
            Order::Go(place) => self.go(place.map_err(|name| Error::not_found(format!("nothing is called {name}")))?),
            Order::Switch(agent) => {
                let agent = agent.map_err(|name| Error::not_found(format!("no installed agent is called {name}")))?;
                self.talk.agent = Some((agent.clone(), self.hub.in_hand()));
                one(format!("{agent} takes the next prompt."))
            }
            Order::Task { agent, place, text } => {
                let project = if let Some(Place::Project(project)) = place { project } else { self.project() };
                let agent = agent.or(self.chosen_agent());
                self.hub.take_in_hand(None);
                (self.talk.project, self.talk.agent) = (Some(project), agent.map(|agent| (agent, None)));
                if text.is_empty() {
                    Ok(self.put(vec!["What is the task?".into()], ATTENTIVE))
                } else {
                    self.prompt(text).await
                }
            }
            Order::Race { text, .. } if text.is_empty() => one("Name the task in the same breath."),
            Order::Race { agents, text } => self.race(agents, text).await,
            Order::Remember(text) if text.is_empty() => one("Say what it is in the same breath."),
            Order::Remember(text) => self.remember(text).await,
            // It is no answer to the read-back, and an agent would take it for one.
            Order::Prompt(text) if is_read_back && text.split_whitespace().count() <= 2 => self.read_back().await,
            Order::Prompt(text) => self.prompt(text).await,
        }
    }

    fn chosen_agent(&self) -> Option<String> {
        self.talk.agent.clone().filter(|(_, thread)| *thread == self.hub.in_hand()).map(|(agent, _)| agent)
    }

    fn in_hand(&self) -> Result<ThreadInfo> {
        self.thread().ok_or_else(|| Error::usage("no thread is in hand; go to one first"))
    }

    fn hold(&mut self, thread: &str) {
        self.hub.take_in_hand(Some(thread));
        self.talk.thread = Some(thread.into());
    }

    fn go(&mut self, place: Place) -> Result<Vec<String>> {
        let thread = match place {
            Place::Thread(id) => self.hub.existing(&id)?,
            Place::Project(project) => {
                let latest = self.threads(Some(project.clone()))?.into_iter().find(|thread| thread.kind.is_none());
                let Some(latest) = latest else {
                    self.hub.take_in_hand(None);
                    return one(format!("In {}, with no thread yet.", name_of(self.talk.project.insert(project))));
                };
                latest
            }
        };
        self.hold(&thread.id);
        one(format!("In {}: {}", name_of(&thread.project), crate::telling::state(&thread)))
    }

    fn worded(&self, text: String) -> Prompt {
        let content = vec![serde_json::json!({"type": "text", "text": text})];
        Prompt { content, cwd: self.project(), env: self.caller.env.clone(), detached: true, ..Prompt::default() }
    }

    async fn prompt(&mut self, text: String) -> Result<Vec<String>> {
        let (thread, agent) = (self.thread().filter(|thread| thread.kind.is_none()), self.chosen_agent());
        let target = thread.as_ref().map_or(Target::New, |thread| Target::Named(thread.id.clone()));
        let steer = agent.is_none() && thread.as_ref().is_some_and(|thread| thread.running.is_some());
        let accepted: Accepted =
            self.run(Command::Prompt(Prompt { target, steer, agent, ..self.worded(text) }.into())).await?;
        let (now, was_held) =
            (self.hub.existing(&accepted.thread)?, self.talk.thread.as_ref() == Some(&accepted.thread));
        self.talk.agent = None;
        self.hold(&accepted.thread);
        match thread {
            None => one(format!("Started in {}, with {}.", name_of(&now.project), now.settings.agent)),
            // A prompt from elsewhere has put it in hand.
            Some(_) if !was_held => one(format!("Sent to {}, in {}.", title_of(&now), name_of(&now.project))),
            Some(_) => Ok(vec![]),
        }
    }

    async fn race(&mut self, agents: Vec<String>, text: String) -> Result<Vec<String>> {
        let (names, plan) = (agents.join(" and "), Plan::Race(Race { agents, ..Race::default() }));
        let spec = JobSpec { plan, flags: self.worded(text), parallel: None, per_agent: None };
        let accepted: Accepted = self.run(Command::StartJob(spec.into())).await?;
        self.hold(&accepted.thread);
        one(format!("{names} are racing."))
    }

    async fn stop(&mut self) -> Result<Vec<String>> {
        let thread = self.in_hand()?;
        let Cancelled { turns, background } =
            self.run(Command::Cancel { thread: thread.id.clone(), turn: None }).await?;
        one(format!(
            "{} {}.",
            if turns.is_empty() && !background { "Nothing is running in" } else { "Stopped" },
            title_of(&thread)
        ))
    }

    async fn undo(&mut self) -> Result<Vec<String>> {
        let thread = self.in_hand()?;
        // Taking back work in a thread that the speaker never chose would go unnoticed.
        if self.talk.thread.replace(thread.id.clone()).as_ref() != Some(&thread.id) {
            return Ok(self.put(
                vec![format!("That would undo the last turn of {}. Say it once more.", title_of(&thread))],
                ATTENTIVE,
            ));
        }
        let undo = Undo { thread: thread.id, env: self.caller.env.clone(), ..Undo::default() };
        let Undid { turn, done, covered, files, missed, .. } = self.run(Command::Undo(undo)).await?;
        match (done, covered) {
            (false, _) => Err(Error::usage("other files changed during that turn, so undo it on a screen")),
            (_, false) => one(format!(
                "Turn {turn} is out of the conversation. Its files have no snapshot, and stay as they are."
            )),
            _ if missed.is_empty() => {
                one(format!("Took back turn {turn}, and {}.", segue_model::count(files.len(), "file")))
            }
            _ => one(format!("Took back turn {turn}, but not {}.", segue_model::some_of(&missed))),
        }
    }

    async fn remember(&mut self, text: String) -> Result<Vec<String>> {
        let request = MemoryRequest::Add(NewMemory { text: text.clone(), ..NewMemory::default() });
        self.run::<Memories>(Command::Memory { cwd: self.project(), request }).await?;
        one(format!("Noted for {}: {text}", name_of(&self.project())))
    }
}
