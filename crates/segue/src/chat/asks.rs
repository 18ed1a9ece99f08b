//! Asks in a chat, where a line may be an answer or the next prompt.

use std::collections::VecDeque;
use std::time::Instant;

use segue_model::{Answer, Ask, Event};

use crate::dialogue::Dialogue;
use crate::view::{self, Paint};

#[derive(Default)]
pub struct Asks {
    open: VecDeque<Ask>,
    /// What the user is being asked about the first of them, once its card is on the screen.
    question: Option<String>,
    shown: Option<Instant>,
    dialogue: Dialogue,
}

impl Asks {
    pub fn note(&mut self, event: Event) {
        match event {
            Event::AskOpened { ask } => self.open.push_back(*ask),
            Event::AskClosed { id, .. } => {
                self.question.take_if(|_| self.open.front().is_some_and(|ask| ask.id == id));
                self.open.retain(|ask| ask.id != id);
            }
            _ => {}
        }
    }

    /// The card of the next ask, if it is time for one.
    pub fn news(&mut self, paint: Paint) -> String {
        let Some(ask) = self.open.front().filter(|_| self.question.is_none()) else { return String::new() };
        (self.question, self.shown, self.dialogue) =
            (Some(Dialogue::question(ask)), Some(Instant::now()), Dialogue::default());
        format!("\n{}", view::ask_card(ask, paint))
    }

    pub fn question(&self) -> Option<String> {
        self.question.clone()
    }

    /// `None` if the line is not meant for an ask, and `Err` if the ask needs another.
    pub fn answer(&mut self, line: &str, begun: Instant) -> Option<Result<(String, Answer), ()>> {
        let meant = |ask: &&Ask| self.question.is_some() && self.dialogue.takes(ask, line);
        let ask = self.open.front().filter(meant)?;
        if Some(begun) < self.shown {
            self.question = Some(format!("That was typed before this was asked. {}", Dialogue::question(ask)));
            return Some(Err(()));
        }
        Some(match self.dialogue.step(ask, line) {
            Ok(answer) => {
                self.question = None;
                Ok((self.open.pop_front()?.id, answer))
            }
            Err(next) => {
                self.question = Some(next);
                Err(())
            }
        })
    }
}
