//! A keeper is a small process that owns one process tree and its pipes, so that both outlive the daemon.
//!
//! It retains output until the daemon confirms it, and takes each numbered write once. It knows nothing of what the
//! bytes mean.

mod ancestry;
mod child;
mod link;
mod nursery;
mod protocol;
mod revive;
mod serve;
mod tree;

use std::path::{Path, PathBuf};

pub use ancestry::keepers_above;
pub use link::{Orders, Reports, connect};
pub use nursery::Nursery;
pub use protocol::{Exit, Launch, Order, Report, Streams};
pub use serve::main;
pub use tree::{has_grown_since, reap};

/// The first argument that makes the binary a keeper.
pub const SUBCOMMAND: &str = "__keeper";

const PREFIX: &str = "k-";

/// Where one keeper is found.
#[derive(Debug, Clone)]
pub struct Address {
    pub dir: PathBuf,
    pub id: String,
}

impl Address {
    /// Every keeper that has left a file in `dir`.
    pub fn all(dir: &Path) -> Vec<Self> {
        let names = std::fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.file_name());
        let ids: std::collections::BTreeSet<_> =
            names.filter_map(|name| Some(name.to_str()?.strip_prefix(PREFIX)?.split('.').next()?.to_owned())).collect();
        ids.into_iter().map(|id| Self { dir: dir.to_owned(), id }).collect()
    }

    fn socket(&self) -> PathBuf {
        self.dir.join(format!("{PREFIX}{}", self.id))
    }

    /// Made just before the process is started, and removed only once its whole tree is gone.
    fn record(&self) -> PathBuf {
        self.socket().with_extension("pid")
    }

    /// Whether this keeper ever started its process. If not, starting it again repeats nothing.
    pub fn has_started(&self) -> bool {
        self.record().exists()
    }

    fn remove_files(&self) {
        let _ = std::fs::remove_file(self.socket());
        let _ = std::fs::remove_file(self.record());
    }
}
