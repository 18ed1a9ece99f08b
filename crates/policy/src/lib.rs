//! Decides what an agent may do. It does no I/O: the caller tells it where each path leads.

mod defaults;
mod grants;
mod judge;
mod patterns;
mod routine;
mod shell;
mod steps;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

pub use defaults::{GUARDED, SECRETS, is_secret};
pub use grants::same_command;
pub use judge::{Policy, Verdict, on_proposal};
pub use patterns::check;
pub use routine::is_routine;
use segue_model::Allow;
pub use shell::is_reader;

/// Where a thread works, and under what.
#[derive(Debug, Clone, Default)]
pub struct Ground {
    pub allow: Allow,
    pub agent: String,
    pub cwd: PathBuf,
    /// The root, then any other directories.
    pub roots: Vec<PathBuf>,
    pub home: Option<PathBuf>,
    /// Relative paths that `--allow edit` does not cover, at whatever depth they lie.
    pub guarded: Vec<&'static str>,
    /// Under a sandbox, the only places in which a write could work.
    pub writable: Option<Vec<PathBuf>>,
}

/// What the policy may ask about the files. `None` means that it cannot be told, as on another machine.
pub trait World {
    /// Where a path leads from `cwd`, through any links, whether or not it exists yet.
    fn resolve(&self, cwd: &Path, path: &Path) -> Option<PathBuf>;
    fn exists(&self, path: &Path) -> Option<bool>;
    /// The names in a directory. Anything else has none.
    fn list(&self, dir: &Path) -> Option<Vec<String>>;
    fn below(&self, dir: &Path, reach: Reach) -> Below;
}

/// How much of what lies below a directory an action gets at.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    Nothing,
    /// All but what is hidden or what git ignores, as with `rg`.
    Unignored,
    All,
}

/// The paths below a directory, or as many as could be found quickly.
#[derive(Debug, Default)]
pub struct Below {
    pub paths: Vec<PathBuf>,
    pub is_whole: bool,
}

/// The root that holds `path`, and the rest of the path.
pub fn within<'a>(roots: &'a [PathBuf], path: &'a Path) -> Option<(&'a Path, &'a Path)> {
    roots.iter().find_map(|root| Some((root.as_path(), path.strip_prefix(root).ok()?)))
}
