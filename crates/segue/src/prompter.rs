//! Asks put to the person at the terminal, even when stdin and stdout are pipes.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{BufRead, BufReader, IsTerminal, Write};
use std::os::fd::AsFd;

use rustix::termios::{QueueSelector, tcflush, tcgetpgrp};
use segue_model::{Answer, Ask, Event};
use tokio::task::JoinHandle;

use crate::view::{self, Paint};

pub struct Prompter {
    terminal: File,
    asks: VecDeque<Ask>,
    /// The first of `asks` is on the screen, and waits for a line.
    shown: bool,
    reading: Option<JoinHandle<Option<String>>>,
    closed: bool,
}

impl Prompter {
    pub fn open() -> Option<Self> {
        let stdin = || {
            Some(std::io::stdin()).filter(IsTerminal::is_terminal)?.as_fd().try_clone_to_owned().ok().map(File::from)
        };
        let terminal = File::options().read(true).write(true).open("/dev/tty").ok().or_else(stdin)?;
        Some(Self { terminal, asks: VecDeque::new(), shown: false, reading: None, closed: false })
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
        self.shown = true;
    }

    /// Waits for an answer to the ask that is shown. Dropping the future loses nothing.
    pub async fn answer(&mut self) -> (String, Answer) {
        while self.shown {
            let line = self.line().await;
            let Some(ask) = self.asks.front() else { break };
            match line.as_deref().map(|line| parse(ask, line)) {
                Some(Some(answer)) => {
                    self.shown = false;
                    return (self.asks.pop_front().unwrap_or_default().id, answer);
                }
                Some(None) => self.write(&question(ask)),
                None => {
                    self.write(&format!("\nLeft in the inbox: segue approve {}\n", ask.id));
                    (self.closed, self.shown) = (true, false);
                }
            }
        }
        std::future::pending().await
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

fn question(ask: &Ask) -> String {
    format!("Choose a number{}: ", if ask.question || ask.yes().is_none() { ", or n" } else { ", y or n" })
}

fn parse(ask: &Ask, line: &str) -> Option<Answer> {
    let line = line.trim().to_lowercase();
    let numbered = line.parse::<usize>().ok().and_then(|number| ask.options.get(number.checked_sub(1)?));
    match (line.as_str(), numbered) {
        (_, Some(option)) => Some(Answer::Option(option.option_id.clone())),
        ("y" | "yes", _) if !ask.question && ask.yes().is_some() => Some(Answer::Approve),
        ("n" | "no", _) => Some(Answer::Deny),
        _ => None,
    }
}
