//! Worktrees that Segue makes, and removes without losing what is in them.

use std::fs;
use std::io::{Error, Result};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use crate::git::{Git, as_path, fields};
use crate::{Restored, Snapshots, Toolchain, TreeId, at};

/// The checkout that worktrees are made from.
pub struct Source<'a> {
    root: &'a Path,
    git: Git,
}

pub(crate) fn text(path: &Path) -> Result<&str> {
    path.to_str().ok_or_else(|| Error::other(format!("{path:?} is not UTF-8")))
}

impl<'a> Source<'a> {
    /// `path` is the PATH on which git finds the user's filters, such as LFS.
    pub fn open(root: &'a Path, toolchain: &Toolchain, path: &str) -> Result<Self> {
        Ok(Self { root, git: Git::open(root, toolchain)?.with("PATH", path) })
    }

    /// Checks out the present commit, on no branch.
    pub fn add(&self, dir: &Path) -> Result<()> {
        self.add_empty(dir, &self.head()?)?;
        self.git.moved_to(dir).run(&["reset", "--hard", "--quiet", "--no-recurse-submodules"], b"").map(drop)
    }

    /// A worktree at a commit, with no files yet.
    pub fn add_empty(&self, dir: &Path, commit: &str) -> Result<()> {
        let commit = commit.parse::<TreeId>()?.to_string();
        self.alone(&[
            "worktree",
            "add",
            "--quiet",
            "--detach",
            "--force",
            "--force",
            "--no-checkout",
            text(dir)?,
            &commit,
        ])
    }

    /// Git fails on meeting a worktree that is half made or half removed.
    fn alone(&self, args: &[&str]) -> Result<()> {
        static LISTING: Mutex<()> = Mutex::new(());
        let _alone = LISTING.lock();
        self.git.run(args, b"").map(drop)
    }

    pub fn head(&self) -> Result<String> {
        let head = self.git.line(&["rev-parse", "--verify", "HEAD^{commit}"], b"");
        head.map_err(|_| Error::other("the repository has no commit yet"))
    }

    /// The commit that a branch is at, if there is such a branch. A name that git would refuse is an error.
    pub fn branch(&self, name: &str) -> Result<Option<String>> {
        let full = format!("refs/heads/{name}");
        if name.starts_with('-') || name == "HEAD" || self.git.run(&["check-ref-format", &full], b"").is_err() {
            return Err(Error::other(format!("`{name}` cannot name a branch")));
        }
        Ok(self.git.line(&["rev-parse", "--verify", &full], b"").ok())
    }

    /// Commits these paths as they now are, on top of the present commit and on no branch. `identity` has the user's
    /// own variables for git, such as `GIT_AUTHOR_NAME`.
    pub fn commit<'v>(
        &self,
        paths: &[PathBuf],
        message: &str,
        identity: impl Iterator<Item = (&'v str, &'v str)>,
    ) -> Result<String> {
        let git = identity.fold(self.git.clone(), |git, (name, value)| git.with(name, value));
        git.line(&["commit-tree", "-p", "HEAD", &self.stage(paths)?], message.as_bytes())
    }

    /// Commits what a new worktree has brought along uncommitted. An agent that stashes, cleans or resets there would
    /// otherwise seem to have taken the user's work out, and landing would do the same.
    pub fn settle(&self, paths: &[PathBuf]) -> Result<()> {
        if paths.is_empty() {
            return Ok(());
        }
        let args = ["commit-tree", "--no-gpg-sign", "-p", "HEAD", &self.stage(paths)?];
        let commit = self.git.as_segue().line(&args, b"What was not committed when this worktree was made")?;
        self.git.run(&["update-ref", "--no-deref", "HEAD", &commit], b"").map(drop)
    }

    fn stage(&self, paths: &[PathBuf]) -> Result<String> {
        let listed: Vec<_> = paths.iter().flat_map(|path| [path.as_os_str().as_bytes(), b"\0"]).collect();
        self.git.run(&["update-index", "--add", "--remove", "--replace", "-z", "--stdin"], &listed.concat())?;
        self.git.line(&["write-tree"], b"")
    }

    /// The files that differ from the present commit, as git sees them through its conversions.
    pub fn dirty(&self) -> Result<Vec<PathBuf>> {
        let args = ["status", "--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignore-submodules"];
        let listed = self.git.with("GIT_OPTIONAL_LOCKS", "0").run(&args, b"")?;
        Ok(fields(&listed).filter_map(|entry| Some(as_path(entry.get(3..)?).to_owned())).collect())
    }

    /// The files that git tracks or would add.
    pub fn files(&self) -> Result<Vec<PathBuf>> {
        let listed = self.git.run(&["ls-files", "-z", "--cached", "--others", "--exclude-standard"], b"")?;
        Ok(fields(&listed).map(|path| as_path(path).to_owned()).collect())
    }

    /// Fails if the branch exists and is elsewhere.
    pub fn create_branch(&self, name: &str, commit: &str) -> Result<()> {
        if self.branch(name)?.as_deref() == Some(commit) {
            return Ok(());
        }
        self.git.run(&["update-ref", &format!("refs/heads/{name}"), commit, ""], b"").map(drop)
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
        self.alone(&["worktree", "remove", "--force", text(dir)?])
    }
}

impl Snapshots {
    /// Makes the files those of a snapshot from another worktree, and tells which that changed.
    pub fn mirror(&self, tree: &TreeId) -> Result<Vec<PathBuf>> {
        match self.restore(&self.take()?, tree, |_| true)? {
            Restored::Done(paths) => Ok(paths),
            Restored::Conflicts(paths) => Err(Error::other(format!("these are in the way: {paths:?}"))),
        }
    }
}
