//! A live process going from one session to the next, which saves starting another.

use segue_model::{Result, SessionRef};
use serde_json::{Map, Value};

use super::opening::Try;
use super::{Out, Phase, Place, Session, TRACE_KEYS, Wanted};
use crate::Agent;

/// A process keeps something of each session, so one that has served this many makes way for a fresh one.
const MAX_SESSIONS: usize = 32;

impl Session {
    /// Whether it is the thread's own `session`, which it has been serving.
    pub fn serves(&self, session: Option<&SessionRef>) -> bool {
        self.prompted && !self.lent && session.is_some_and(|session| Some(&session.id) == self.id.as_ref())
    }

    /// Whether it has had no prompt, and is opening just what a turn with this `previous` session and `meta` would.
    pub fn awaits(&self, previous: Option<&SessionRef>, meta: &Map<String, Value>) -> bool {
        let identity = |session: &SessionRef| (session.id.clone(), session.knows);
        let same_meta = *meta == self.meta || meta.keys().all(|key| TRACE_KEYS.contains(&key.as_str()));
        !self.prompted && same_meta && previous.map(identity) == self.place.previous.as_ref().map(identity)
    }

    pub fn is_reusable(&self) -> bool {
        self.reusable && self.former.len() < MAX_SESSIONS
    }

    /// Whether its process could now open `next`, or a new session.
    pub fn could_open(&self, next: Option<&SessionRef>) -> bool {
        let own = self.id.clone().map(|id| (id, if self.prompted { self.leg } else { self.known_at_opening() }));
        // An agent that cannot close a session may go on from the copy in its memory, which lacks what happened since.
        let stale = |(id, leg): &(String, u32)| next.is_some_and(|next| next.id == *id && next.knows != *leg);
        let outdated = own.iter().chain(self.former.iter().filter(|_| !self.capabilities.close)).any(stale);
        self.is_reusable() && matches!(self.phase, Phase::Ready) && !outdated
    }

    fn known_at_opening(&self) -> u32 {
        self.place.previous.as_ref().map_or(0, |previous| previous.knows)
    }

    pub fn hand_over(&mut self) {
        (self.handed_over, self.lent) = (true, self.prompted);
    }

    /// Closes this session, and begins to open another in the same process.
    pub fn open_next(&mut self, agent: &Agent, place: Place, wanted: Wanted, out: &mut Out) -> Result<()> {
        let next = Self::new(agent, self.attempt.clone(), place, wanted, out.now)?;
        self.meta.clear();
        self.close(out);
        let leg = if self.prompted { self.leg } else { self.known_at_opening() };
        let old = std::mem::replace(self, next);
        self.former = old.former;
        self.former.retain(|(id, _)| Some(id) != old.id.as_ref());
        self.former.extend(old.id.map(|id| (id, leg)));
        (self.preset, self.version, self.capabilities) = (old.preset, old.version, old.capabilities);
        (self.flagged_model, self.takes_model_flag) = (old.flagged_model, old.takes_model_flag);
        (self.request, self.steers, self.settle, self.quiet_sign_in) =
            (old.request, old.steers, old.settle, old.quiet_sign_in);
        self.handed_over = true;
        self.try_opening(Try::default(), out);
        Ok(())
    }

    /// Whether a message is a straggler from a session that this process has left.
    pub(super) fn is_former(&self, session: Option<&str>) -> bool {
        let own = self.id.as_deref().or(self.place.previous.as_ref().map(|previous| &*previous.id));
        session.is_some_and(|session| self.former.iter().any(|(id, _)| id == session) && own != Some(session))
    }
}
