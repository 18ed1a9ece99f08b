//! Worktrees that Segue makes, and removes without losing what is in them.

use std::fs;
use std::io::{Error, Result};
use std::path::Path;

use crate::git::{Git, as_path, fields};
use crate::{Restored, Snapshots, Toolchain, TreeId, at};

/// The checkout that worktrees are made from.
pub struct Source<'a> {
    root: &'a Path,
    git: Git,
}

fn text(path: &Path) -> Result<&str> {
    path.to_str().ok_or_else(|| Error::other(format!("{path:?} is not UTF-8")))
}

impl<'a> Source<'a> {
    /// `path` is the PATH on which git finds the user's filters, such as LFS.
    pub fn open(root: &'a Path, toolchain: &Toolchain, path: &str) -> Result<Self> {
        Ok(Self { root, git: Git::open(root, toolchain)?.with("PATH", path) })
    }

    /// Checks out the present commit, on no branch.
    pub fn add(&self, dir: &Path) -> Result<()> {
        let head = self.git.line(&["rev-parse", "--verify", "HEAD^{commit}"], b"");
        let head = head.map_err(|_| Error::other("the repository has no commit yet"))?;
        self.git.run(&["worktree", "add", "--quiet", "--detach", "--force", text(dir)?, &head], b"").map(drop)
    }

    /// Copies the ignored files that match these pathspecs. A link is copied as a link.
    pub fn copy_ignored(&self, patterns: &[String], dir: &Path) -> Result<()> {
        if patterns.is_empty() {
            return Ok(());
        }
        let query = ["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--"];
        let listed =
            self.git.run(&query.into_iter().chain(patterns.iter().map(String::as_str)).collect::<Vec<_>>(), b"")?;
        for path in fields(&listed).filter(|path| !path.ends_with(b"/")).map(as_path) {
            let (from, to) = (self.root.join(path), dir.join(path));
            let copy = || match fs::read_link(&from) {
                Ok(target) => std::os::unix::fs::symlink(target, &to),
                Err(_) => fs::copy(&from, &to).map(drop),
            };
            to.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| copy()).map_err(at("copy", &from))?;
        }
        Ok(())
    }

    /// Git follows no link as it deletes.
    pub fn remove(&self, dir: &Path) -> Result<()> {
        self.git.run(&["worktree", "remove", "--force", text(dir)?], b"").map(drop)
    }
}

impl Snapshots {
    /// Makes the files those of a snapshot from another worktree.
    pub fn mirror(&self, tree: &TreeId) -> Result<()> {
        match self.restore(&self.take()?, tree, |_| true)? {
            Restored::Done(_) => Ok(()),
            Restored::Conflicts(paths) => Err(Error::other(format!("these are in the way: {paths:?}"))),
        }
    }
}
