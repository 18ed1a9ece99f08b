//! A thread that takes no work, since it is on its way to another machine or has got there.

use segue_model::{Actor, Departure, Error, Event, Result};

use super::Machine;

impl Machine {
    pub fn check_at_rest(&self) -> Result<()> {
        if self.thread.asks > 0 {
            let error = Error::usage(format!("thread {} is still working, and waits for your answer", self.thread.id));
            return Err(error.hint("Answer it in `segue inbox`, or stop it with `segue cancel`."));
        }
        let is_busy = self.state.has_work() || (self.state.agent.is_some() && !self.is_idle());
        if is_busy || self.hub.existing(&self.thread.id)?.running.is_some() {
            let error = Error::usage(format!("thread {} is still working", self.thread.id));
            return Err(error.hint("Wait for it with `segue wait`, or stop it with `segue cancel`."));
        }
        Ok(())
    }

    pub fn check_here(&self) -> Result<()> {
        let id = &self.thread.id;
        match &self.thread.departure {
            Some(Departure { host, there: Some(there), .. }) => {
                Err(Error::usage(format!("thread {id} has moved to {host}")).hint(format!(
                    "Go on there with `segue --host {host} run -t {there}`, or with a copy here: segue fork {id}"
                )))
            }
            Some(Departure { host, .. }) => Err(Error::usage(format!("thread {id} is frozen for a move to {host}"))
                .hint(format!("Finish that with `segue move {id} {host}`, or add --abort to call it off."))),
            None if self.thread.away().is_some() => self.check_at_rest(),
            None => Ok(()),
        }
    }

    /// A repeat for the same target is the same move.
    pub fn freeze(&mut self, host: String, home: String) -> Result<Departure> {
        if let Some(departure) = self.thread.departure.clone().filter(|departure| departure.home == home) {
            return Ok(departure);
        }
        self.check_here().and_then(|()| self.check_at_rest())?;
        self.warming = None;
        self.dismiss_if_idle(false);
        let departure = Departure { transfer: format!("move-{}", crate::random_id(24)), host, home, there: None };
        self.drafts.push_in(None, Actor::User, Event::Moving { departure: Some(departure.clone()) });
        Ok(departure)
    }

    pub fn conclude_move(&mut self, transfer: &str, there: Option<String>) -> Result<()> {
        match self.thread.departure.clone().filter(|departure| departure.transfer == transfer) {
            Some(departure) if departure.there.is_none() => {
                let departure = there.is_some().then_some(Departure { there, ..departure });
                self.drafts.push_in(None, Actor::User, Event::Moving { departure });
                Ok(())
            }
            concluded if concluded.as_ref().and_then(|departure| departure.there.as_ref()) == there.as_ref() => Ok(()),
            _ => Err(Error::usage(format!("that move of thread {} has ended in another way", self.thread.id))),
        }
    }
}
