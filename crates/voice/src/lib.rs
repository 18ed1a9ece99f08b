//! One voice for all agents: an utterance becomes one of Segue's own commands, and its reply becomes a few sentences.

mod approving;
mod doing;
mod grammar;
mod sounds;
mod telling;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use grammar::{Names, Order, Place};
use segue_hub::{Hub, Peer, now};
use segue_jobs::Jobs;
use segue_model::{
    Caller, Command, Error, Heard, Intent, Millis, Request, Response, Result, ThreadInfo, ThreadQuery, Utterance,
};
use serde::de::DeserializeOwned;

const MAX_TEXT_BYTES: usize = 16 << 10;
/// After the wake phrase alone, or a question of Segue's, the next utterance needs none for this long.
const ATTENTIVE: Millis = 15_000;
/// For this long, another device may still be speaking a sentence that it was given.
const AUDIBLE: Millis = 30_000;
const STALE: Millis = 20_000;
const THREADS_NAMED: u32 = 50;
const NAMES_HINTED: usize = 6;

/// The commands of jobs and threads, with speech on top.
pub struct Voice {
    jobs: Arc<Jobs>,
    /// Held while an utterance is carried out, but not while it is transcribed.
    talk: tokio::sync::Mutex<Talk>,
}

/// What all devices share of the conversation, besides the thread in hand.
#[derive(Default)]
struct Talk {
    project: Option<PathBuf>,
    /// The agent for the next prompt, and the thread that was in hand when it was chosen.
    agent: Option<(String, Option<String>)>,
    /// The thread that was last spoken to or gone to.
    thread: Option<String>,
    devices: HashMap<Option<String>, Ear>,
}

#[derive(Default)]
struct Ear {
    /// The ask that was last named to it, and when.
    named: Option<String>,
    named_at: Millis,
    /// Until then, that ask has been read back and can be confirmed.
    confirmable_until: Millis,
    attentive_until: Millis,
    /// The time from which `repeat` repeats.
    answered: Millis,
    /// The latest command and its reply, for a repeat of it.
    last: Option<(String, Response)>,
}

/// One utterance while it is carried out.
struct Exchange<'a> {
    jobs: &'a Arc<Jobs>,
    hub: &'a Arc<Hub>,
    peer: &'a Peer,
    id: &'a str,
    caller: &'a Caller,
    device: Option<String>,
    talk: &'a mut Talk,
    /// The ask that the response is about.
    ask: Option<String>,
}

impl Voice {
    pub fn new(jobs: Arc<Jobs>) -> Self {
        Self { jobs, talk: Default::default() }
    }

    pub async fn execute(&self, request: Request, peer: &Peer) -> Result<String> {
        if matches!(request.command, Command::Say(_)) {
            peer.may_send(&request.command)?;
        }
        let Command::Say(mut said) = request.command else { return self.jobs.execute(request, peer).await };
        if said.text.len() + said.wake.as_ref().map_or(0, String::len) > MAX_TEXT_BYTES {
            return Err(Error::usage(format!("an utterance has up to {} KiB of text", MAX_TEXT_BYTES >> 10)));
        }
        let (came, caller) = (now(), std::mem::take(&mut said.caller));
        let mut heard = Heard { text: said.text.trim().into(), ..Heard::default() };
        if let Some(audio) = &said.audio {
            let (hints, phrases) = self
                .exchange(&mut *self.talk.lock().await, &request.id, peer, &caller)
                .expected(said.wake.as_deref())?;
            heard = self.jobs.hub().hear(Some(audio), hints, phrases, &caller.env).await?;
        }
        let talk = &mut *self.talk.lock().await;
        let mut exchange = self.exchange(talk, &request.id, peer, &caller);
        let response = match exchange.ear().last.clone().filter(|(id, _)| *id == request.id) {
            Some((_, response)) => response,
            None => Box::pin(exchange.respond(*said, heard, came)).await?,
        };
        exchange.ear().last = Some((request.id.clone(), response.clone()));
        Ok(serde_json::to_string(&response)?)
    }

    fn exchange<'a>(&'a self, talk: &'a mut Talk, id: &'a str, peer: &'a Peer, caller: &'a Caller) -> Exchange<'a> {
        let (jobs, device) = (&self.jobs, peer.device().map(|device| device.id.clone()));
        Exchange { jobs, hub: jobs.hub(), peer, id, caller, device, talk, ask: None }
    }
}

fn name_of(project: &Path) -> String {
    project.file_name().unwrap_or(project.as_os_str()).to_string_lossy().into_owned()
}

fn title_of(thread: &ThreadInfo) -> &str {
    thread.name.as_deref().unwrap_or(thread.title.trim_end_matches(['.', '?', '…']))
}

impl Exchange<'_> {
    /// The hints and the phrases for the speech model.
    fn expected(&self, wake: Option<&str>) -> Result<(Vec<String>, Vec<String>)> {
        let names = self.names()?;
        Ok((self.hints(&names, wake), grammar::expected(&names, wake)))
    }

    async fn respond(
        &mut self,
        said: Utterance,
        Heard { text: heard, seconds, .. }: Heard,
        came: Millis,
    ) -> Result<Response> {
        let order = self.understand(&heard, &said, &self.names()?);
        let began = came.saturating_sub((seconds * 1000.0) as Millis);
        let (intent, has_listened) = (order.intent(), said.over.is_empty() && began >= self.ear().named_at);
        let done = match intent {
            Intent::Stop | Intent::Undo | Intent::Confirm | Intent::Deny if now() > came + STALE => {
                Err(Error::usage("it took too long to hear that, and things may have changed"))
            }
            _ => self.carry_out(order, has_listened).await,
        };
        if !matches!(intent, Intent::Ignored | Intent::Wake | Intent::Repeat | Intent::Hush) {
            self.ear().answered = now();
        }
        let (say, error) = match done {
            Ok(say) => (say, None),
            Err(error) => {
                (vec![format!("That did not work: {}.", error.message.lines().next().unwrap_or_default())], Some(error))
            }
        };
        if intent != Intent::Repeat {
            say.iter().for_each(|sentence| self.hub.note_spoken(self.device.clone(), sentence));
        }
        let (thread, project) = (self.thread().map(|thread| thread.id), Some(self.project()));
        Ok(Response { heard, intent, say, thread, project, ask: self.ask.take(), error })
    }

    fn understand(&mut self, heard: &str, said: &Utterance, names: &Names) -> Order {
        let elsewhere =
            self.hub.spoken().into_iter().filter(|(time, device, _)| *device != self.device && now() < time + AUDIBLE);
        let audible: Vec<_> = elsewhere.map(|(.., sentence)| sentence).chain(said.over.iter().cloned()).collect();
        let Some(text) = sounds::without_echo(heard, &audible) else { return Order::Plain(Intent::Ignored) };
        let woken = said
            .wake
            .as_deref()
            .filter(|phrase| !phrase.trim().is_empty())
            .map(|phrase| grammar::after_wake(text, phrase));
        let is_attentive = now() < std::mem::take(&mut self.ear().attentive_until);
        match woken {
            _ if text.len() < heard.len() && (woken != Some(None) || is_attentive) => Order::Mingled,
            Some(Some("")) => Order::Plain(Intent::Wake),
            Some(Some(text)) => grammar::parse(text, names),
            Some(None) if !is_attentive => Order::Plain(Intent::Ignored),
            _ => grammar::parse(text, names),
        }
    }

    fn ear(&mut self) -> &mut Ear {
        self.talk.devices.entry(self.device.clone()).or_default()
    }

    /// A question, whose answer needs no wake phrase.
    fn put(&mut self, sentences: Vec<String>, patience: Millis) -> Vec<String> {
        self.ear().attentive_until = now() + patience;
        sentences
    }

    fn thread(&self) -> Option<ThreadInfo> {
        self.hub.existing(&self.hub.in_hand()?).ok()
    }

    fn project(&self) -> PathBuf {
        let chosen = self.thread().map(|thread| thread.project).or(self.talk.project.clone());
        chosen.unwrap_or_else(|| self.caller.cwd.clone())
    }

    fn threads(&self, within: Option<PathBuf>) -> Result<Vec<ThreadInfo>> {
        self.hub.threads(&ThreadQuery { within, closed: false, limit: Some(THREADS_NAMED) })
    }

    fn names(&self) -> Result<Names> {
        let (here, threads) = (self.project(), self.threads(None)?);
        let agents = self.hub.agents(self.caller.env.get("PATH").unwrap_or_default(), &self.caller.cwd)?;
        let agents = agents.into_iter().filter(|row| row.installed).map(|row| (row.id.clone(), row.id));
        let mut projects = vec![here.clone(), self.caller.cwd.clone()];
        projects.extend(threads.iter().map(|thread| thread.project.clone()));
        let projects = projects.into_iter().map(|project| (name_of(&project), Place::Project(project)));
        let (near, far): (Vec<_>, Vec<_>) = threads.iter().partition(|thread| thread.project == here);
        let threads =
            near.into_iter().chain(far).map(|thread| (title_of(thread).into(), Place::Thread(thread.id.clone())));
        Ok(Names { agents: agents.collect(), places: projects.chain(threads).collect() })
    }

    fn hints(&self, names: &Names, wake: Option<&str>) -> Vec<String> {
        let is_short = |name: &&String| name.split_whitespace().count() <= 2;
        let mut seen = std::collections::HashSet::new();
        let mut of_kind = |is_project: bool| {
            let places = names.places.iter().filter(|(_, place)| matches!(place, Place::Project(_)) == is_project);
            Vec::from_iter(
                places
                    .map(|(name, _)| name)
                    .filter(is_short)
                    .filter(|name| seen.insert(*name))
                    .take(NAMES_HINTED)
                    .cloned(),
            )
        };
        let places = [of_kind(true), of_kind(false)].concat();
        let thread = self.thread();
        let root = thread.as_ref().map_or_else(|| self.project(), |thread| thread.settings.root.clone());
        (wake.into_iter().chain(grammar::KEYWORDS).map(String::from))
            .chain(names.agents.iter().map(|(name, _)| grammar::capitalized(name)))
            .chain(places)
            .chain(self.hub.file_names(thread.as_ref(), &root))
            .collect()
    }

    /// As the device that spoke, so that it may do by voice just what it may by hand.
    async fn run<T: DeserializeOwned>(&self, command: Command) -> Result<T> {
        let kind = serde_json::to_value(&command)?["type"].to_string();
        let request = Request { id: format!("{}\n{kind}", self.id), command };
        Ok(serde_json::from_str(&Box::pin(self.jobs.execute(request, self.peer)).await?)?)
    }
}
