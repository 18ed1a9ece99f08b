//! Asks put to the person at the terminal, even when stdin and stdout are pipes.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{BufRead, BufReader, IsTerminal, Write};
use std::os::fd::AsFd;

use rustix::termios::{QueueSelector, tcflush, tcgetpgrp};
use segue_model::{Answer, Ask, Event, form};
use serde_json::{Map, Value};
use tokio::task::JoinHandle;

use crate::view::{self, Paint};

pub struct Prompter {
    terminal: File,
    asks: VecDeque<Ask>,
    /// The first of `asks` is on the screen, and waits for a line.
    shown: bool,
    reading: Option<JoinHandle<Option<String>>>,
    closed: bool,
    /// The fields so far of the form that is being filled in, the ones that were left empty too.
    filled: Option<Map<String, Value>>,
}

impl Prompter {
    pub fn open() -> Option<Self> {
        let stdin = || {
            Some(std::io::stdin()).filter(IsTerminal::is_terminal)?.as_fd().try_clone_to_owned().ok().map(File::from)
        };
        let terminal = File::options().read(true).write(true).open("/dev/tty").ok().or_else(stdin)?;
        Some(Self { terminal, asks: VecDeque::new(), shown: false, reading: None, closed: false, filled: None })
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
            Event::AskOpened { ask } => self.asks.push_back(ask),
            Event::AskClosed { id, .. } => {
                if self.shown && self.asks.front().is_some_and(|ask| ask.id == id) {
                    self.shown = false;
                    self.write("\n");
                }
                self.asks.retain(|ask| ask.id != id);
            }
            _ => {}
        }
    }

    pub fn show_next(&mut self) {
        let Some(ask) = self.asks.front() else { return };
        // What was typed before the ask could be seen is no answer to it.
        let _ = tcflush(&self.terminal, QueueSelector::IFlush);
        self.reading.take_if(|reading| reading.is_finished());
        self.write(&format!("\n{}{}", view::ask_card(ask, Paint::of(&self.terminal)), question(ask)));
        (self.shown, self.filled) = (true, None);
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
            match step(ask, &mut self.filled, &line) {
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
        let mut prompter = Self::open().filter(Self::can_ask)?;
        let _ = tcflush(&prompter.terminal, QueueSelector::IFlush);
        prompter.write(&view::inert(question));
        Some(prompter.line().await?.trim().to_lowercase())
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

/// Takes one line towards an answer. Until there is one, returns what to ask next.
pub fn step(ask: &Ask, filled: &mut Option<Map<String, Value>>, line: &str) -> Result<Answer, String> {
    let no_form = Value::Null;
    let next = |filled: &Map<String, Value>| form::fields(ask.form.as_ref().unwrap_or(&no_form)).nth(filled.len());
    let mut complaint = String::new();
    let filled = match filled {
        Some(filled) => {
            match next(filled).map(|field| (field.name, field.read(Some(&line.into())))) {
                Some((_, Err(error))) => complaint = format!("{error}\n"),
                Some((name, Ok(_))) => drop(filled.insert(name.into(), line.into())),
                None => {}
            }
            filled
        }
        None => match parse(ask, line).ok_or_else(|| question(ask))? {
            Answer::Option(id) if ask.form.is_some() && ask.yes().is_some_and(|yes| yes.option_id == id) => {
                filled.insert(Map::new())
            }
            answer => return Ok(answer),
        },
    };
    next(filled).map_or_else(
        || Ok(Answer::Form(filled.clone())),
        |field| Err(format!("{complaint}{} {}: ", field.name, field.describe())),
    )
}

pub fn question(ask: &Ask) -> String {
    format!("Choose a number{}: ", if ask.question || ask.yes().is_none() { ", or n" } else { ", y or n" })
}

pub fn parse(ask: &Ask, line: &str) -> Option<Answer> {
    let line = line.trim().to_lowercase();
    let numbered = line.parse::<usize>().ok().and_then(|number| ask.options.get(number.checked_sub(1)?));
    match (line.as_str(), numbered) {
        (_, Some(option)) => Some(Answer::Option(option.option_id.clone())),
        ("y" | "yes", _) if !ask.question && ask.yes().is_some() => Some(Answer::Approve),
        ("n" | "no", _) => Some(Answer::Deny),
        _ => None,
    }
}
