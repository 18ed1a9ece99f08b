//! What is remembered, as Markdown files that a person can edit and commit. The files are the truth.

mod file;
mod reminder;
mod shelf;
#[cfg(test)]
mod tests;
mod watch;

use std::collections::HashMap;
use std::path::PathBuf;

pub use reminder::{Reader, Reminder};
use segue_model::{Error, Memory, NewMemory, Result, Scope};
use segue_rank::Terms;
use shelf::{Entry, Shelf};

pub const MAX_TEXT_BYTES: usize = 4 << 10;
const MAX_QUERY_BYTES: usize = 8 << 10;
const MAX_SHELVES: usize = 32;
const USER_PREFIX: &str = "user/";

/// Where the user's memory lies, and the project whose own is meant.
#[derive(Debug, Clone)]
pub struct Place {
    pub user_dir: PathBuf,
    pub project: PathBuf,
}

impl Place {
    fn dirs(&self) -> [(Scope, PathBuf); 2] {
        [(Scope::User, self.user_dir.clone()), (Scope::Project, self.project.join(".segue/memory"))]
    }

    pub fn has_any(&self) -> bool {
        self.dirs().iter().any(|(_, dir)| dir.exists())
    }
}

/// The directories that were read lately.
#[derive(Default)]
pub struct Library(HashMap<(Scope, PathBuf), Shelf>);

/// The user's memory and one project's, as they are now.
pub struct View<'a>([&'a Shelf; 2]);

impl Library {
    pub fn open(&mut self, place: &Place) -> View<'_> {
        let keys = place.dirs();
        if self.0.len() > MAX_SHELVES {
            self.0.retain(|key, _| keys.contains(key));
        }
        for key in &keys {
            self.0.entry(key.clone()).or_insert_with(|| Shelf::new(key.0, key.1.clone())).refresh();
        }
        View(keys.map(|key| &self.0[&key]))
    }
}

impl<'a> View<'a> {
    fn entries(&self) -> impl Iterator<Item = &'a Entry> {
        self.0.into_iter().flat_map(|shelf| &shelf.entries)
    }

    pub fn all(&self) -> impl Iterator<Item = &'a Memory> {
        self.entries().map(|entry| &entry.memory)
    }

    pub fn problems(&self) -> Vec<String> {
        self.0.iter().flat_map(|shelf| shelf.problems.clone()).collect()
    }

    fn entry(&self, id: &str) -> Option<&'a Entry> {
        self.0.iter().find_map(|shelf| shelf.get(id))
    }

    pub fn get(&self, id: &str) -> Result<&'a Memory> {
        let entry = self.entry(id).or_else(|| self.entry(&format!("{USER_PREFIX}{id}")));
        let missing = || Error::not_found(format!("there is no memory `{id}` here")).hint("`segue memory` lists them.");
        entry.map(|entry| &entry.memory).ok_or_else(missing)
    }

    fn ranked(&self, words: &str, limit: usize) -> Vec<(&'a Entry, f32)> {
        if self.entries().next().is_none() {
            return vec![];
        }
        let query = Terms::of(segue_model::head(words, MAX_QUERY_BYTES));
        self.0.iter().flat_map(|shelf| shelf.best(&query, limit)).collect()
    }

    /// The best first. None is superseded.
    pub fn search(&self, words: &str, limit: usize) -> Vec<&'a Memory> {
        let mut found = self.ranked(words, limit);
        found.sort_by(|(_, one), (_, other)| other.total_cmp(one));
        found.into_iter().take(limit).map(|(entry, _)| &entry.memory).collect()
    }

    /// The same with its text trimmed and its ids in full, unless something is wrong with it.
    pub fn check(&self, mut new: NewMemory) -> Result<NewMemory> {
        new.text = checked(&new.text)?;
        for id in &mut new.supersedes {
            let old = self.get(id)?;
            if (old.scope == Scope::User) != new.user {
                return Err(Error::usage(format!(
                    "`{id}` is the {}'s, so only another such entry can supersede it",
                    old.scope
                )));
            }
            id.clone_from(&old.id);
        }
        Ok(new)
    }

    /// Returns its id. One that is there already is not added again.
    pub fn add(&self, new: &NewMemory) -> Result<String> {
        let shelf = self.0[usize::from(!new.user)];
        let is_same = |old: &&Memory| {
            (&old.text, old.kind, old.pinned) == (&new.text, new.kind, new.is_pinned())
                && old.superseded_by.is_none()
                && new.supersedes.iter().all(|id| old.supersedes.contains(id))
        };
        match shelf.entries.iter().map(|entry| &entry.memory).find(is_same) {
            Some(old) => Ok(old.id.clone()),
            None => shelf.create(&file::name_for(&new.text), &file::compose(new)),
        }
    }

    pub fn edit(&self, id: &str, text: Option<&str>, pinned: Option<bool>) -> Result<()> {
        match (&self.get(id)?.file, text.map(checked).transpose()?, pinned) {
            (_, None, None) => Ok(()),
            (file, text, pinned) => file::rewrite(file, text.as_deref(), pinned),
        }
    }

    /// Those that it superseded hold again.
    pub fn remove(&self, id: &str) -> Result<()> {
        let file = &self.get(id)?.file;
        std::fs::remove_file(file).map_err(|error| Error::file("remove", file, error))
    }
}

fn checked(text: &str) -> Result<String> {
    match text.trim().replace("\r\n", "\n") {
        text if text.is_empty() => Err(Error::usage("the memory is empty")),
        text if text.len() > MAX_TEXT_BYTES => {
            Err(Error::usage(format!("a memory has at most {} KiB", MAX_TEXT_BYTES >> 10)))
        }
        text => Ok(text),
    }
}
