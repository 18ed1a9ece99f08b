//! A checkout's uncommitted changes, as a patch that another checkout of the repository can take.
//!
//! Unlike a snapshot, this goes through git's own conversions, since the other side may have other line endings.

use std::io::{ErrorKind, Result};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::git::{Git, as_path, fields};
use crate::{Toolchain, at};

pub struct Checkout(Git);

#[derive(Debug, Default)]
pub struct Uncommitted {
    /// The commit that the patch applies to, if there is one yet.
    pub base: Option<String>,
    /// How many commits up to that one are on no remote, if there is a remote.
    pub unpushed: u64,
    pub patch: Vec<u8>,
    pub left_out: Vec<PathBuf>,
}

impl Checkout {
    /// `path` is the PATH on which git finds the user's filters, such as LFS.
    pub fn open(root: &Path, toolchain: &Toolchain, path: &str) -> Result<Self> {
        Ok(Self(Git::open(root, toolchain)?.with("PATH", path)))
    }

    /// All that `git add -A` would commit, but for the files to `leave_out`. The user's index is not touched.
    pub fn uncommitted(&self, leave_out: impl Fn(&Path) -> bool, limit: u64) -> Result<Uncommitted> {
        let scratch = tempfile::tempdir()?;
        let (own, index) = (self.0.locate(&["--git-path", "index"])?, scratch.path().join("index"));
        let copy =
            |written| std::fs::copy(&own, &index).and_then(|_| std::fs::File::open(&index)?.set_modified(written));
        // By the index's time, git tells which files may have changed without their status showing it.
        match own.metadata().and_then(|found| found.modified()).and_then(copy) {
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(at("copy", &own)(error)),
            _ => {}
        }
        let git = self.0.with("GIT_INDEX_FILE", &index).with("GIT_LITERAL_PATHSPECS", "1");
        let base = git.line(&["rev-parse", "--verify", "HEAD^{commit}"], b"").ok();
        let tree = base.clone().map_or_else(|| git.line(&["mktree"], b""), Ok)?;
        let listed = git.run(&["ls-files", "-z", "--others", "--modified", "--exclude-standard"], b"")?;
        let staged = git.run(&["diff-index", "-z", "--cached", "--name-only", &tree, "--"], b"")?;
        let oversized = |path: &Path| self.0.size_of(path) > limit;
        let mut paths: Vec<_> = fields(&listed).chain(fields(&staged)).filter(|path| !path.ends_with(b"/")).collect();
        paths.sort();
        paths.dedup();
        let (left_out, taken): (Vec<_>, Vec<_>) =
            paths.into_iter().map(as_path).partition(|path| leave_out(path) || oversized(path));
        let list = |paths: &[&Path]| {
            paths.iter().flat_map(|path| [path.as_os_str().as_bytes(), b"\0"]).collect::<Vec<_>>().concat()
        };
        git.run(&["update-index", "--add", "--remove", "--replace", "-z", "--stdin"], &list(&taken))?;
        if !left_out.is_empty() {
            git.run(&["reset", "-q", &tree, "--pathspec-from-file=-", "--pathspec-file-nul"], &list(&left_out))?;
        }
        let diff =
            ["diff-index", "--cached", "--binary", "-M", "--no-ext-diff", "--no-textconv", "--ignore-submodules=all"];
        let patch = git.start(&[&diff[..], &[&tree, "--"]].concat())?.finish(b"", limit, &[0])?;
        let has_remote = !git.line(&["remote"], b"")?.is_empty();
        let count = || git.line(&["rev-list", "--count", "HEAD", "--not", "--remotes"], b"").ok()?.parse().ok();
        Ok(Uncommitted {
            base,
            unpushed: has_remote.then(count).flatten().unwrap_or_default(),
            patch,
            left_out: left_out.into_iter().map(Path::to_owned).collect(),
        })
    }
}
