//! Confines a process and all that it starts. The binary enters the sandbox, and then becomes the program.

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "macos.rs")]
mod system;

use std::ffi::OsString;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
pub use system::check;

/// The first argument that makes the binary enter a sandbox.
pub const SUBCOMMAND: &str = "__sandbox";

/// All may be read but what is `hidden`, and nothing written but what is `writable`. Paths are free of links.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bounds {
    pub writable: Vec<PathBuf>,
    pub hidden: Vec<PathBuf>,
    /// Directories that may be read, and whose sockets may be used, although they lie in a hidden one.
    pub visible: Vec<PathBuf>,
}

impl Bounds {
    /// The command that runs `command` within these bounds.
    pub fn around(&self, binary: &Path, command: &[String]) -> Vec<String> {
        let own =
            [binary.to_string_lossy().into_owned(), SUBCOMMAND.into(), serde_json::to_string(self).unwrap_or_default()];
        [&own, command].concat()
    }

    pub fn hides(&self, path: &Path) -> bool {
        let below = |dirs: &[PathBuf]| dirs.iter().any(|dir| path.starts_with(dir));
        below(&self.hidden) && !below(&self.visible) && !below(&self.writable)
    }
}

/// Returns only if the program could not be confined, or not be started.
pub fn enter(mut args: impl Iterator<Item = OsString>) -> io::Error {
    let mut prepare = || {
        let (bounds, program) = args.next().zip(args.next()).ok_or(io::ErrorKind::InvalidInput)?;
        system::confined(&serde_json::from_slice(bounds.as_encoded_bytes())?, program)
    };
    match prepare() {
        Ok(mut command) => command.args(args).exec(),
        Err(error) => io::Error::other(format!("cannot enter the sandbox: {error}")),
    }
}
