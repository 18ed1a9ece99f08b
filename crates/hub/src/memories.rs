//! The commands on memory, and the proposals that agents make.

use std::path::{Path, PathBuf};

use segue_memory::{Place, View};
use segue_model::{
    Actor, Answer, Effect, Error, Event, HOME_STREAM, Memories, MemoryRequest, NewMemory, Proposal, Result, ThreadInfo,
};

use crate::{Hub, NOTHING, Peer, lock, now, policies, queries, random_id};

const FOUND: usize = 20;
const MAX_PROPOSALS: usize = 200;
const ID_LENGTH: usize = 6;

impl Hub {
    pub(crate) fn memory_place(&self, project: PathBuf) -> Place {
        Place { user_dir: self.home.memory_dir(), project }
    }

    pub(crate) fn with_memory<T>(&self, place: &Place, look: impl FnOnce(View) -> T) -> T {
        look(lock(&self.library).open(place))
    }

    pub(crate) fn serve_memory(&self, id: &str, cwd: &Path, request: MemoryRequest, peer: &Peer) -> Result<Memories> {
        let (project, thread) = self.reach(peer, cwd)?;
        let place = self.memory_place(project);
        let entry = |id: &str| self.with_memory(&place, |view| view.get(id).cloned());
        let entries = match (request, &thread) {
            (MemoryRequest::List { superseded }, _) => self.with_memory(&place, |view| {
                view.all().filter(|memory| superseded || memory.superseded_by.is_none()).cloned().collect()
            }),
            (MemoryRequest::Search { words }, _) => self.with_memory(&place, |view| match words.trim() {
                "" => view.all().filter(|memory| memory.superseded_by.is_none()).take(FOUND).cloned().collect(),
                _ => view.search(&words, FOUND).into_iter().cloned().collect(),
            }),
            (MemoryRequest::Add(new), None) => {
                vec![entry(&self.with_memory(&place, |view| view.add(&view.check(new)?))?)?]
            }
            (MemoryRequest::Add(new) | MemoryRequest::Propose(new), _) => return self.propose(id, &place, new, thread),
            (_, Some(_)) => {
                return Err(crate::peers::refused(
                    "change or remove a memory, but only propose one that supersedes it",
                ));
            }
            (MemoryRequest::Edit { id, text, pinned }, _) => {
                self.with_memory(&place, |view| view.edit(&id, text.as_deref(), pinned))?;
                vec![entry(&id)?]
            }
            (MemoryRequest::Remove { id }, _) => {
                let gone = entry(&id)?;
                self.with_memory(&place, |view| view.remove(&id)).map(|()| vec![gone])?
            }
        };
        Ok(Memories { entries, problems: self.with_memory(&place, |view| view.problems()), proposal: None })
    }

    fn propose(&self, command: &str, place: &Place, new: NewMemory, from: Option<ThreadInfo>) -> Result<Memories> {
        let thread = from.as_ref().map(|thread| thread.id.clone());
        let memory = self.with_memory(place, |view| view.check(NewMemory { thread: thread.clone(), ..new }))?;
        let (agent, _alone) = (from.as_ref().and_then(|thread| thread.working.clone()), lock(&self.naming));
        let (config, _) = self.config_in(from.as_ref().map_or(&place.project, |thread| &thread.settings.root))?;
        let settings = segue_model::Settings {
            agent: agent.clone().unwrap_or_default(),
            root: place.project.clone(),
            ..Default::default()
        };
        let ruling = segue_policy::on_proposal(&policies::rules(&config, &settings, &[]), &settings.agent).cloned();
        let waiting = self.store.proposals()?;
        if let Some(same) = waiting.iter().find(|old| old.project == place.project && old.memory.text == memory.text) {
            return Ok(Memories { proposal: Some(same.id.clone()), ..Memories::default() });
        }
        let proposal =
            Proposal { id: random_id(ID_LENGTH), thread, agent, project: place.project.clone(), memory, time: now() };
        match ruling.map(|stated| (stated.rule.effect, format!("{} ({})", stated.rule, stated.source))) {
            Some((Effect::Deny, rule)) => Err(Error::usage(format!("Permission denied: {rule}"))),
            // What would reach other projects is left to a person.
            Some((Effect::Allow, rule)) if !proposal.memory.user => {
                self.close_proposal(command, proposal, true, Actor::Rule, rule).map(|_| Memories::default())
            }
            _ if waiting.len() >= MAX_PROPOSALS => {
                Err(Error::usage(format!("{MAX_PROPOSALS} proposals are waiting, which is the limit")))
            }
            _ => {
                let reply = Memories { proposal: Some(proposal.id.clone()), ..Memories::default() };
                self.record(HOME_STREAM, Actor::Agent, Event::MemoryProposed { proposal: proposal.into() }, None)
                    .map(|()| reply)
            }
        }
    }

    pub(crate) fn answer_proposal(&self, command: &str, id: &str, answer: &Answer, by: String) -> Result<String> {
        let accepted = match answer {
            Answer::Approve => true,
            Answer::Deny | Answer::DenyWith(_) => false,
            _ => return Err(Error::usage(format!("{id} proposes a memory")).hint("Approve or deny it.")),
        };
        let _alone = lock(&self.naming);
        let proposal = self.store.proposal(id)?.ok_or_else(|| queries::no_such_ask(id))?;
        self.close_proposal(command, proposal, accepted, Actor::User, by)
    }

    /// The file comes first, and a repeat finds it there.
    fn close_proposal(
        &self,
        command: &str,
        proposal: Proposal,
        accepted: bool,
        actor: Actor,
        by: String,
    ) -> Result<String> {
        if accepted && !proposal.memory.user {
            crate::settings::directory(&proposal.project)?;
        }
        let add = || self.with_memory(&self.memory_place(proposal.project.clone()), |view| view.add(&proposal.memory));
        let event = Event::ProposalClosed { memory: accepted.then(add).transpose()?, id: proposal.id, by };
        self.record(HOME_STREAM, actor, event, (actor == Actor::User).then_some((command, NOTHING)))
            .map(|()| NOTHING.into())
    }
}
