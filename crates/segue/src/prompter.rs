//! Asks put to the person at the terminal, even when stdin and stdout are pipes.

use std::collections::{HashMap, VecDeque};
use std::fs::File;
use std::io::{BufRead, BufReader, IsTerminal, Write};
use std::os::fd::AsFd;

use rustix::termios::{QueueSelector, tcflush, tcgetpgrp};
use segue_model::{Answer, Ask, Event};
use tokio::task::JoinHandle;

use crate::dialogue::Dialogue;
use crate::view::{self, Paint};

pub struct Prompter {
    terminal: File,
    asks: VecDeque<Ask>,
    /// The ask that each of a job's tasks waits on.
    of_tasks: HashMap<String, String>,
    /// The first of `asks` is on the screen, and waits for a line.
    shown: bool,
    reading: Option<JoinHandle<Option<String>>>,
    closed: bool,
    dialogue: Dialogue,
}

impl Prompter {
    pub fn open() -> Option<Self> {
        let stdin = || {
            Some(std::io::stdin()).filter(IsTerminal::is_terminal)?.as_fd().try_clone_to_owned().ok().map(File::from)
        };
        let terminal = File::options().read(true).write(true).open("/dev/tty").ok().or_else(stdin)?;
        Some(Self {
            terminal,
            asks: VecDeque::new(),
            of_tasks: HashMap::new(),
            shown: false,
            reading: None,
            closed: false,
            dialogue: Dialogue::default(),
        })
    }

    /// A job in the background would be stopped if it read the terminal. Its asks wait in the inbox.
    pub fn can_ask(&self) -> bool {
        !self.closed && !tcgetpgrp(&self.terminal).is_ok_and(|group| group != rustix::process::getpgrp())
    }

    pub fn is_asking(&self) -> bool {
        self.shown
    }

    pub fn has_news(&self) -> bool {
        !self.shown && !self.asks.is_empty() && self.can_ask()
    }

    pub fn note(&mut self, event: Event) {
        match event {
            Event::AskOpened { ask } => self.asks.push_back(*ask),
            Event::AskClosed { id, .. } => self.forget(&id),
            Event::TaskUpdate { task } if self.of_tasks.get(&task.key) != task.ask.as_ref().map(|ask| &ask.id) => {
                self.of_tasks.remove(&task.key).into_iter().for_each(|id| self.forget(&id));
                let Some(ask) = task.ask else { return };
                self.of_tasks.insert(task.key, ask.id.clone());
                if self.asks.iter().all(|known| known.id != ask.id) {
                    self.asks.push_back(Ask { title: format!("{}: {}", task.label, ask.title), ..*ask });
                }
            }
            _ => {}
        }
    }

    fn forget(&mut self, id: &str) {
        if self.shown && self.asks.front().is_some_and(|ask| ask.id == id) {
            self.shown = false;
            self.write("\n");
        }
        self.asks.retain(|ask| ask.id != id);
    }

    pub fn show_next(&mut self) {
        let Some(ask) = self.asks.front() else { return };
        // What was typed before the ask could be seen is no answer to it.
        let _ = tcflush(&self.terminal, QueueSelector::IFlush);
        self.reading.take_if(|reading| reading.is_finished());
        self.write(&format!("\n{}{}", view::ask_card(ask, Paint::of(&self.terminal)), Dialogue::question(ask)));
        (self.shown, self.dialogue) = (true, Dialogue::default());
    }

    /// Waits for an answer to the ask that is shown. Dropping the future loses nothing.
    pub async fn answer(&mut self) -> (String, Answer) {
        while self.shown {
            let line = self.line().await;
            let Some(ask) = self.asks.front() else { break };
            let Some(line) = line else {
                self.write(&format!("\nLeft in the inbox: segue approve {}\n", ask.id));
                (self.closed, self.shown) = (true, false);
                break;
            };
            match self.dialogue.step(ask, &line) {
                Ok(answer) => {
                    self.shown = false;
                    return (self.asks.pop_front().unwrap_or_default().id, answer);
                }
                Err(next) => self.write(&view::inert(&next)),
            }
        }
        std::future::pending().await
    }

    /// Asks one thing outside any turn. `None` if nobody can answer.
    pub async fn ask(question: &str) -> Option<String> {
        Some(Self::ask_line(question).await?.trim().to_lowercase())
    }

    pub async fn ask_line(question: &str) -> Option<String> {
        let mut prompter = Self::open().filter(Self::can_ask)?;
        let _ = tcflush(&prompter.terminal, QueueSelector::IFlush);
        prompter.write(&view::inert(question));
        prompter.line().await
    }

    async fn line(&mut self) -> Option<String> {
        if self.reading.is_none() {
            let terminal = self.terminal.try_clone().ok()?;
            self.reading = Some(tokio::task::spawn_blocking(|| BufReader::new(terminal).lines().next()?.ok()));
        }
        let line = self.reading.as_mut()?.await;
        self.reading = None;
        line.ok()?
    }

    fn write(&self, text: &str) {
        let _ = (&self.terminal).write_all(text.as_bytes());
    }
}
