//! What a turn's tool calls say they did to files, and where the snapshots tell another story.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use segue_model::transcript::{Entry, Fold};
use segue_model::{Event, Header, Result, TurnInfo};
use segue_repo::{Snapshots, TreeId};

use crate::snapshots::shown;
use crate::{Hub, files};

/// Each costs a process, so in a larger turn the rest are taken at their word.
const MAX_COMPARED: usize = 200;

/// For each path, relative to the root if it is inside, the lines that were added. `None` if a call did not say.
#[derive(Default)]
pub struct Edits(BTreeMap<PathBuf, Option<HashSet<String>>>);

impl Hub {
    pub(crate) fn edits(&self, thread: &str, place: &TurnInfo, root: &Path) -> Result<Edits> {
        let (mut fold, mut cwd, mut edits) = (Fold::default(), root.to_owned(), Edits::default());
        let wanted = |header: &Header| header.turn == Some(place.turn) && header.kind != "agent_message_chunk";
        self.store.replay(thread, place.first..=place.last.unwrap_or(u64::MAX), wanted, |record| {
            let mut note = |cwd: &Path, path: &Path, patches: &[String]| {
                let real = files::resolve(cwd, path).unwrap_or(path.to_owned());
                edits.note(real.strip_prefix(root).unwrap_or(&real), patches);
            };
            match &record.event {
                Event::TurnStarted { settings } => cwd.clone_from(&settings.cwd),
                Event::FileWritten { path, patch } => note(&cwd, path, std::slice::from_ref(patch)),
                _ => {}
            }
            for entry in fold.apply(record) {
                match entry {
                    Entry::ToolCall(call) if call.changes_files() => {
                        call.paths.iter().for_each(|path| note(&cwd, path.as_ref(), &call.patches))
                    }
                    _ => {}
                }
            }
            Ok(())
        })?;
        Ok(edits)
    }
}

impl Edits {
    fn note(&mut self, path: &Path, patches: &[String]) {
        if path == Path::new("") {
            return;
        }
        let known = self.0.entry(path.to_owned()).or_insert(Some(HashSet::new()));
        known.take_if(|_| patches.is_empty() || patches.iter().any(|patch| patch.ends_with("more bytes\n")));
        let added = patches.iter().flat_map(|patch| patch.lines()).filter_map(|line| line.strip_prefix('+'));
        if let Some(known) = known {
            known.extend(added.map(|line| line.trim().to_owned()).filter(|line| !line.is_empty()));
        }
    }

    /// The changed paths that no call names, or that have gained lines which no call wrote.
    pub fn unaccounted(&self, snapshots: &Snapshots, before: &TreeId, after: &TreeId) -> io::Result<Vec<PathBuf>> {
        let (mut others, mut compared) = (vec![], 0);
        for path in snapshots.paths(before, after)? {
            // A call that removes or moves a directory names only that.
            let accounted = match (path.ancestors().find_map(|named| self.0.get(named)), path.to_str()) {
                (Some(Some(written)), Some(name)) if !written.is_empty() && compared < MAX_COMPARED => {
                    compared += 1;
                    // An edit may replace a part of a line.
                    let was_written = |line: &str| {
                        written.contains(line) || written.iter().any(|part| part.len() > 2 && line.contains(part))
                    };
                    snapshots
                        .gained(before, after, name)?
                        .iter()
                        .map(|line| line.trim())
                        .all(|line| line.is_empty() || was_written(line))
                }
                (named, _) => named.is_some(),
            };
            others.extend((!accounted).then_some(path));
        }
        Ok(others)
    }

    /// The files that were edited and that a snapshot cannot see, since they are ignored or outside the root.
    pub fn unseen(&self, snapshots: &Snapshots, root: &Path, after: &TreeId) -> io::Result<Vec<String>> {
        let present: Vec<_> = self.0.keys().filter(|path| root.join(path).is_file()).collect();
        let inside: Vec<_> =
            present.iter().filter(|path| path.is_relative()).filter_map(|path| path.to_str()).collect();
        let held: HashSet<_> = snapshots.held(after, &inside)?.into_iter().collect();
        Ok(present.into_iter().filter(|path| !held.contains(*path)).map(|path| shown(path)).collect())
    }
}
