//! Threads' ids, names and titles.

use std::path::Path;

use segue_model::{Error, Result, ThreadInfo};

use crate::{Hub, random_id};

const MAX_NAME_BYTES: usize = 100;
const THREAD_ID_LENGTH: usize = 8;

pub fn check_name(name: &str) -> Result<&str> {
    if name.trim().is_empty() || name.len() > MAX_NAME_BYTES || name.contains(char::is_control) {
        return Err(Error::usage(format!("a thread's name is one line of 1 to {MAX_NAME_BYTES} bytes")));
    }
    Ok(name)
}

impl Hub {
    pub fn new_thread_id(&self) -> Result<String> {
        loop {
            let id = random_id(THREAD_ID_LENGTH);
            if self.store.is_unused(&id)? {
                return Ok(id);
            }
        }
    }

    pub fn check_free(&self, name: Option<&str>, project: &Path) -> Result<()> {
        let Some(name) = name else { return Ok(()) };
        let taken = |other: ThreadInfo| Err(Error::usage(format!("`{name}` already names thread {}", other.id)));
        self.named(check_name(name)?, Some(project))?.map_or(Ok(()), taken)
    }

    pub(crate) fn check_rename(&self, thread: &ThreadInfo, name: Option<&str>, title: Option<&str>) -> Result<()> {
        if title.is_some_and(|title| title.is_empty() || segue_model::title_of(title) != title) {
            return Err(Error::usage("a title is one line of 1 to 120 bytes"));
        }
        let new = name.filter(|name| !name.is_empty() && thread.name.as_deref() != Some(name));
        self.check_free(new, &thread.project)
    }
}
