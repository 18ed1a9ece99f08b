//! What Tab completes: `@file`, and the commands of the chat and of the agent.

use std::cell::Cell;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use rustyline::completion::Completer;
use segue_client::Client;
use segue_model::{Command, Prompt, Warmed};

use super::slash;
use crate::view;

pub struct Helper {
    client: Client,
    next: Arc<Mutex<Prompt>>,
    /// When the line that is being typed stopped being empty.
    pub begun: Cell<Option<Instant>>,
}

impl Helper {
    pub fn new(client: Client, next: Arc<Mutex<Prompt>>) -> Self {
        Self { client, next, begun: Cell::new(None) }
    }

    fn next(&self) -> Prompt {
        self.next.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    fn commands(&self, start: &str) -> Vec<String> {
        let warmed = crate::block_on(self.client.twin().command::<Warmed>(Command::Warm(self.next().into())));
        let names = slash::names().into_iter().chain(warmed.unwrap_or_default().commands);
        names.filter(|name| name.starts_with(start)).map(|name| format!("/{name}")).collect()
    }

    fn files(&self, start: &str) -> Vec<String> {
        let (dir, begun) = start.split_at(start.rfind('/').map_or(0, |at| at + 1));
        let entries = self.next().cwd.join(dir).read_dir().into_iter().flatten().flatten();
        let names = entries.filter_map(|entry| Some((entry.file_name().into_string().ok()?, entry.path().is_dir())));
        let fits = |name: &str| {
            name.to_lowercase().starts_with(&begun.to_lowercase()) && name.starts_with('.') == begun.starts_with('.')
        };
        let mention = |(name, is_dir): (String, bool)| match (format!("{dir}{name}"), is_dir) {
            (path, true) if path.contains(' ') => format!("@\"{path}/"),
            (path, true) => format!("@{path}/"),
            (path, false) if path.contains(' ') => format!("@\"{path}\""),
            (path, false) => format!("@{path}"),
        };
        let mut mentions: Vec<_> = names.filter(|(name, _)| fits(name)).map(mention).collect();
        mentions.sort();
        mentions
    }
}

impl Completer for Helper {
    type Candidate = String;

    fn complete(&self, line: &str, at: usize, _: &rustyline::Context) -> rustyline::Result<(usize, Vec<String>)> {
        let typed = &line[..at];
        let quoted = typed.rfind("@\"").filter(|start| !typed[start + 2..].contains('"'));
        let start = quoted.unwrap_or(at - typed.rsplit(char::is_whitespace).next().unwrap_or_default().len());
        let mut found = match typed[start..].split_at_checked(1) {
            Some(("@", path)) => self.files(path.trim_start_matches('"')),
            Some(("/", name)) if start == 0 => self.commands(name),
            _ => vec![],
        };
        // The editor would print a name as it is.
        found.retain(|name| view::inert(name) == *name);
        Ok((start, found))
    }
}

impl rustyline::hint::Hinter for Helper {
    type Hint = String;

    /// There are no hints, but this is how the editor tells of each change.
    fn hint(&self, line: &str, _: usize, _: &rustyline::Context) -> Option<String> {
        self.begun.set((!line.is_empty()).then(|| self.begun.get().unwrap_or_else(Instant::now)));
        None
    }
}

impl rustyline::highlight::Highlighter for Helper {}
impl rustyline::validate::Validator for Helper {}
impl rustyline::Helper for Helper {}
