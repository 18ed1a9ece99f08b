//! Carries out the steps of a restore that has been checked.

use std::fs::{self, Permissions};
use std::io::{Error, Result};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::Path;

use super::blobs::Blobs;
use super::diff::{Entry, Step};
use super::{Mode, Snapshots, at, lstat, parents};
use crate::git::as_path;

pub fn apply(repo: &Snapshots, blobs: &mut Blobs, steps: &[&Step]) -> Result<()> {
    // Deletions go first, to make room where a file and a directory swap.
    let (deletions, writes): (Vec<&Step>, Vec<_>) = steps.iter().partition(|step| step.to.is_none());
    let mut done = Vec::new();
    let applied = deletions.into_iter().chain(writes).try_for_each(|step| {
        let bits =
            lstat(&repo.root.join(&step.path))?.filter(|found| found.is_file()).map(|found| found.mode() & 0o777);
        put(repo, blobs, &step.path, step.to.as_ref(), bits).map(|()| done.push((step, bits)))
    });
    applied.map_err(|error| {
        let undone = done.iter().rev().map(|(step, bits)| put(repo, blobs, &step.path, step.from.as_ref(), *bits));
        match undone.fold(Ok(()), Result::and) {
            Ok(()) => error,
            Err(second) => Error::new(error.kind(), format!("{error}; some files stay changed: {second}")),
        }
    })
}

fn put(repo: &Snapshots, blobs: &mut Blobs, path: &Path, entry: Option<&Entry>, bits: Option<u32>) -> Result<()> {
    let root = &repo.root;
    let result = match entry {
        Some(entry) => replace(&root.join(path), blobs, entry, bits, repo.umask).map_err(at("write", path)),
        None => fs::remove_file(root.join(path)).map_err(at("delete", path)),
    };
    if entry.is_none() || result.is_err() {
        // As git does, drop the directories that this left empty.
        _ = parents(path).try_for_each(|dir| fs::remove_dir(root.join(dir)));
    }
    result
}

/// Renames into place, so that no reader sees half a file and no hard link is written through.
fn replace(path: &Path, blobs: &mut Blobs, entry: &Entry, bits: Option<u32>, umask: u32) -> Result<()> {
    let dir = path.parent().unwrap_or(path);
    for missing in dir.ancestors().take_while(|dir| !dir.exists()).collect::<Vec<_>>().into_iter().rev() {
        fs::create_dir(missing)?;
        fs::set_permissions(missing, Permissions::from_mode(0o777 & !umask))?;
    }
    let mut builder = tempfile::Builder::new();
    builder.prefix(".segue-");
    let staged = if entry.mode == Mode::Link {
        let mut target = Vec::new();
        blobs.read(&entry.id, &mut target)?;
        builder.make_in(dir, |link| symlink(as_path(&target), link))?.into_temp_path()
    } else {
        let mut file = builder.tempfile_in(dir)?;
        blobs.read(&entry.id, &mut file)?;
        file.as_file()
            .set_permissions(Permissions::from_mode(permissions(entry.mode, bits.unwrap_or(0o666 & !umask))))?;
        file.into_temp_path()
    };
    if lstat(path)?.is_some_and(|found| found.is_dir()) {
        remove_empty(path)?;
    }
    Ok(staged.persist(path)?)
}

/// A tree holds only the owner's execute bit, so the others are carried over: a private file stays private.
fn permissions(mode: Mode, bits: u32) -> u32 {
    match (mode == Mode::Executable, bits & 0o100 != 0) {
        (true, false) => bits | 0o100 | (bits & 0o044) >> 2,
        (false, true) => bits & !0o111,
        _ => bits,
    }
}

/// Unlike `remove_dir_all`, this cannot delete a file that appeared after the check.
fn remove_empty(dir: &Path) -> Result<()> {
    for entry in dir.read_dir()? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            remove_empty(&entry.path())?;
        }
    }
    fs::remove_dir(dir)
}
