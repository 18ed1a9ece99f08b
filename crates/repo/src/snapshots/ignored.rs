//! Tells a file that a turn made or deleted from one that it only revealed or hid by editing `.gitignore`.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::Result;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::blobs::Blobs;
use super::diff::Step;
use super::restore::check_inside;
use super::{Snapshots, TreeId, at, lstat};
use crate::git::{as_path, fields};

impl Snapshots {
    /// A snapshot says nothing of the files that it ignored. Without this, undoing a turn that dropped `.env` from
    /// `.gitignore` would delete `.env`.
    pub(super) fn spare_ignored(&self, steps: &mut Vec<Step>, from: &TreeId, to: &TreeId) -> Result<()> {
        if !steps.iter().any(|step| is_rules(&step.path)) {
            return Ok(());
        }
        let one_sided = steps.iter().filter(|step| step.from.is_none() || step.to.is_none());
        // The `./` keeps a leading colon from being read as pathspec magic.
        let paths =
            one_sided.flat_map(|step| [b"./", step.path.as_os_str().as_bytes(), b"\0"]).collect::<Vec<_>>().concat();
        let (by_from, by_to) = (self.ignored_by(from, &paths)?, self.ignored_by(to, &paths)?);
        steps.retain(|step| match (by_from.contains(&step.path), by_to.contains(&step.path)) {
            (false, true) => step.to.is_some(),
            (true, false) => step.from.is_some() || matches!(lstat(&self.root.join(&step.path)), Ok(None)),
            // Ignored on both sides means that git tracked it.
            _ => true,
        });
        Ok(())
    }

    /// The paths that differ only because the ignore rules do, as far as this worktree can tell.
    pub fn revealed_or_hidden(&self, from: &TreeId, to: &TreeId) -> Result<HashSet<PathBuf>> {
        let (_lock, mut steps) = (self.lock()?, self.steps(from, to)?);
        let mut paths: HashSet<_> = steps.iter().map(|step| step.path.clone()).collect();
        self.spare_ignored(&mut steps, from, to)?;
        steps.iter().for_each(|step| _ = paths.remove(&step.path));
        Ok(paths)
    }

    /// Git reads ignore rules only from a worktree, so this lays out one that holds nothing else.
    fn ignored_by(&self, tree: &TreeId, paths: &[u8]) -> Result<HashSet<PathBuf>> {
        let (scratch, mut blobs) = (self.private.join("rules"), Blobs::new(self));
        _ = fs::remove_dir_all(&scratch);
        fs::create_dir(&scratch).map_err(at("make", &scratch))?;
        for record in fields(&self.git.run(&["ls-tree", "-r", "-z", &tree.0], b"")?) {
            let mut parts = record.splitn(4, |byte| b" \t".contains(byte));
            let (Some(mode), Some(id), Some(path)) = (parts.next(), parts.nth(1), parts.next()) else { continue };
            if mode.starts_with(b"100") && is_rules(as_path(path)) {
                check_inside(as_path(path))?;
                let file = scratch.join(as_path(path));
                let made = fs::create_dir_all(file.parent().unwrap_or(&scratch)).and_then(|()| File::create(&file));
                made.and_then(|mut made| blobs.read(&String::from_utf8_lossy(id), &mut made))
                    .map_err(at("write", &file))?;
            }
        }
        let check = self.git.with_worktree(&scratch)?.start(&["check-ignore", "--no-index", "-z", "--stdin"])?;
        let ignored = check.finish(paths, u64::MAX, &[0, 1])?;
        Ok(fields(&ignored).map(|path| as_path(path.strip_prefix(b"./").unwrap_or(path)).into()).collect())
    }
}

fn is_rules(path: &Path) -> bool {
    path.ends_with(".gitignore")
}
