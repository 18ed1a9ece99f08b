//! Snapshots of a worktree, as git trees.
//!
//! Git lists the files and stores their bytes, but no index and no checkout is involved. That is why attributes,
//! filters and line-ending settings cannot alter a snapshot, and why the user's staged work cannot be disturbed.

mod blobs;
mod cache;
mod diff;
mod ignored;
mod index;
mod merge;
mod parcels;
mod reclaim;
mod refs;
mod restore;
mod take;
#[cfg(test)]
mod tests;
mod unheld;
mod write;

use std::fs::{DirBuilder, File, Metadata};
use std::io::{Error, ErrorKind, Result};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::{fmt, str};

pub use diff::{Change, Kind, Lines};
pub use merge::Merged;
pub use parcels::init;
pub use restore::Restored;

use crate::git::Git;
use crate::{Toolchain, at};

/// Of a larger file, a snapshot holds only a mark that shows when it changes.
pub const MAX_FILE_BYTES: u64 = 64 << 20;

/// The snapshots of one worktree. Every method blocks.
#[derive(Debug, Clone)]
pub struct Snapshots {
    git: Git,
    root: PathBuf,
    private: PathBuf,
    umask: u32,
}

impl Snapshots {
    /// `root` is the top of a worktree. `private` holds a cache that is safe to delete. Use one per worktree: those who
    /// share it take turns, across processes too.
    pub fn open(root: &Path, private: &Path, toolchain: &Toolchain) -> Result<Self> {
        let root = root.canonicalize().map_err(at("open", root))?;
        let git = Git::open(&root, toolchain)?;
        Ok(Self { git, root, private: make_private(private)?, umask: toolchain.umask })
    }

    /// The kernel releases this lock when its holder dies, so it is never stale.
    fn lock(&self) -> Result<File> {
        let path = make_private(&self.private)?.join("lock");
        File::create(&path).and_then(|file| file.lock().map(|()| file)).map_err(at("lock", &path))
    }
}

fn make_private(dir: &Path) -> Result<PathBuf> {
    DirBuilder::new().recursive(true).mode(0o700).create(dir).and_then(|()| dir.canonicalize()).map_err(at("make", dir))
}

/// A snapshot. Equal contents have equal ids.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct TreeId(String);

impl str::FromStr for TreeId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Ok(Self(text.to_ascii_lowercase()));
        }
        Err(Error::new(ErrorKind::InvalidInput, format!("{text:?} is not a snapshot's id")))
    }
}

impl fmt::Display for TreeId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// All that a git tree can say about a file, besides its bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Mode {
    File,
    Executable,
    Link,
    /// A file over [`MAX_FILE_BYTES`]. To git it is a submodule, whose id need not name any object.
    Oversized,
}

impl Mode {
    fn of(found: &Metadata) -> Option<Self> {
        if found.is_symlink() {
            return Some(Self::Link);
        }
        if found.is_file() && found.len() > MAX_FILE_BYTES {
            return Some(Self::Oversized);
        }
        found.is_file().then(|| if found.mode() & 0o100 == 0 { Self::File } else { Self::Executable })
    }

    fn octal(self) -> &'static str {
        match self {
            Self::File => "100644",
            Self::Executable => "100755",
            Self::Link => "120000",
            Self::Oversized => "160000",
        }
    }
}

/// What is at a path, if anything, without following a final link.
fn lstat(path: &Path) -> Result<Option<Metadata>> {
    match path.symlink_metadata() {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        found => found.map(Some).map_err(at("read", path)),
    }
}

/// The directories above a relative path, nearest first.
fn parents(path: &Path) -> impl Iterator<Item = &Path> {
    path.ancestors().skip(1).filter(|dir| !dir.as_os_str().is_empty())
}
