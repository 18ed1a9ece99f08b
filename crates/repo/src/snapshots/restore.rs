//! Decides whether going from one snapshot to another would lose anything.

use std::collections::{BTreeSet, HashSet};
use std::fs::Metadata;
use std::io::{Error, ErrorKind, Result};
use std::path::{Component, Path, PathBuf};

use super::blobs::Blobs;
use super::diff::{Entry, Step};
use super::{Mode, Snapshots, TreeId, at, lstat, parents, write};

/// Paths are relative to the root, and sorted.
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub enum Restored {
    /// These were written or deleted.
    Done(Vec<PathBuf>),
    /// Nothing was changed, because these were edited since or are in the way.
    Conflicts(Vec<PathBuf>),
}

impl Snapshots {
    /// Changes the `wanted` paths that differ between the two trees, if every one is now as in `from`.
    /// Undo goes from after to before, and redo the reverse. If a write fails, those before it are taken back. A path
    /// that is already as in `to` is left, so a repeat finishes a restore that was killed.
    pub fn restore(&self, from: &TreeId, to: &TreeId, wanted: impl Fn(&Path) -> bool) -> Result<Restored> {
        let _lock = self.lock()?;
        let mut steps = self.steps(from, to)?;
        let held = |step: &Step| step.from.iter().chain(&step.to).all(|entry| entry.mode != Mode::Oversized);
        steps.retain(held);
        steps.iter().try_for_each(|step| check_inside(&step.path))?;
        self.spare_ignored(&mut steps, from, to)?;
        steps.retain(|step| wanted(&step.path));
        steps.sort_by(|a, b| a.path.cmp(&b.path));
        let leaving = steps.iter().filter(|step| step.to.is_none()).map(|step| step.path.as_path()).collect();
        let mut check = Check { root: &self.root, blobs: Blobs::new(self), leaving, conflicts: BTreeSet::new() };
        let mut due = vec![];
        for step in &steps {
            if !check.holds(&step.path, step.to.as_ref())? {
                check.step(step)?;
                due.push(step);
            }
        }
        if !check.conflicts.is_empty() {
            return Ok(Restored::Conflicts(check.conflicts.into_iter().collect()));
        }
        write::apply(self, &mut check.blobs, &due)?;
        Ok(Restored::Done(due.into_iter().map(|step| step.path.clone()).collect()))
    }
}

/// Git will store a tree with any names in it.
pub(super) fn check_inside(path: &Path) -> Result<()> {
    if path.components().all(|part| matches!(part, Component::Normal(name) if !name.eq_ignore_ascii_case(".git"))) {
        return Ok(());
    }
    Err(Error::new(ErrorKind::InvalidData, format!("the snapshot names {path:?}, which is outside the worktree")))
}

struct Check<'a> {
    root: &'a Path,
    blobs: Blobs<'a>,
    leaving: HashSet<&'a Path>,
    conflicts: BTreeSet<PathBuf>,
}

impl Check<'_> {
    /// Whether `entry` is what is at `path`. Bytes are read, whatever the cache says: a mistake here would lose work.
    fn holds(&mut self, path: &Path, entry: Option<&Entry>) -> Result<bool> {
        Ok(match (entry, self.look(path)?.filter(|(at, _)| *at == path)) {
            (Some(entry), Some((_, found))) if Mode::of(&found) == Some(entry.mode) => {
                self.blobs.store(&self.root.join(path), entry.mode)? == entry.id
            }
            (Some(_), _) => false,
            (None, found) => found.is_none_or(|(_, found)| found.is_dir()),
        })
    }

    fn step(&mut self, Step { path, from, .. }: &Step) -> Result<()> {
        let conflict = match (from, self.look(path)?) {
            (Some(entry), _) => (!self.holds(path, Some(entry))?).then_some(path.as_path()),
            (None, Some((_, found))) if found.is_dir() => return self.emptied(path),
            (None, found) => found.map(|(at, _)| at).filter(|at| !self.leaving.contains(at)),
        };
        self.conflicts.extend(conflict.map(Path::to_owned));
        Ok(())
    }

    /// What is at `path`, or the file or link that stands where one of its directories should.
    fn look<'p>(&self, path: &'p Path) -> Result<Option<(&'p Path, Metadata)>> {
        for at in parents(path).collect::<Vec<_>>().into_iter().rev().chain([path]) {
            match lstat(&self.root.join(at))? {
                Some(found) if found.is_dir() && at != path => {}
                found => return Ok(found.map(|found| (at, found))),
            }
        }
        Ok(None)
    }

    /// A directory may give way to a file only if all the files in it are leaving.
    fn emptied(&mut self, dir: &Path) -> Result<()> {
        for entry in self.root.join(dir).read_dir().map_err(at("list", dir))? {
            let entry = entry.map_err(at("list", dir))?;
            let path = dir.join(entry.file_name());
            if entry.file_type().map_err(at("read", &path))?.is_dir() && !path.ends_with(".git") {
                self.emptied(&path)?;
            } else if !self.leaving.contains(path.as_path()) {
                self.conflicts.insert(path);
            }
        }
        Ok(())
    }
}
