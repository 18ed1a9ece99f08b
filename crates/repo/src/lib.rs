//! What Segue needs to know about git repositories.

mod git;
mod snapshots;
mod uncommitted;
mod worktrees;

use std::fs;
use std::io::Error;
use std::path::{Path, PathBuf};

pub use git::Toolchain;
pub use snapshots::{Change, Kind, Lines, MAX_FILE_BYTES, Merged, Restored, Snapshots, TreeId, init};
pub use uncommitted::{Checkout, Uncommitted};
pub use worktrees::Source;

/// Where a directory belongs.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Location {
    /// The top of its worktree, or the directory itself outside git.
    pub root: PathBuf,
    /// The same for every worktree of one repository.
    pub project: PathBuf,
}

/// Locates a canonical directory. This is on the path of every prompt, so it reads git's files and starts no process.
pub fn locate(dir: &Path) -> Location {
    let root = dir.ancestors().find(|dir| is_checkout(dir)).unwrap_or(dir);
    Location { root: root.to_owned(), project: main_checkout(root).unwrap_or_else(|| root.to_owned()) }
}

/// Whether a directory is the top of a worktree.
pub fn is_checkout(dir: &Path) -> bool {
    dir.join(".git").is_file() || dir.join(".git/HEAD").is_file()
}

/// For a linked worktree, the checkout (or bare repository) that it was made from.
fn main_checkout(worktree: &Path) -> Option<PathBuf> {
    let link = read_pointer(&worktree.join(".git"))?;
    let git_dir = worktree.join(link.strip_prefix("gitdir:")?.trim());
    let common = git_dir.join(read_pointer(&git_dir.join("commondir"))?.trim()).canonicalize().ok()?;
    Some(if common.ends_with(".git") { common.parent()?.to_owned() } else { common })
}

/// One of git's files that hold a path. Anything else in its place, such as a pipe, could block for ever.
fn read_pointer(file: &Path) -> Option<String> {
    file.metadata().ok().filter(|found| found.is_file() && found.len() <= 8192)?;
    fs::read_to_string(file).ok()
}

fn at(verb: &str, path: &Path) -> impl FnOnce(Error) -> Error {
    move |error| Error::new(error.kind(), format!("cannot {verb} {path:?}: {error}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn worktrees_share_a_project_and_keep_their_own_root() {
        let temp = tempfile::tempdir().unwrap();
        let top = temp.path().canonicalize().unwrap();
        let script = "git init -q main && cd main && mkdir src && \
            git -c user.name=t -c user.email=t@example.com commit -q --allow-empty -m first && git worktree add -q ../other";
        let status = std::process::Command::new("sh").args(["-c", script]).current_dir(&top).status().unwrap();
        assert!(status.success());
        let (main, other) = (top.join("main"), top.join("other"));
        assert_eq!(locate(&main.join("src")), Location { root: main.clone(), project: main.clone() });
        assert_eq!(locate(&other), Location { root: other, project: main });
        assert_eq!(locate(&top), Location { root: top.clone(), project: top });
    }
}
