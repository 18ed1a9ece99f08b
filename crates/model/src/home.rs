use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// The subcommand that makes the binary the speech process.
pub const SPEECH_SUBCOMMAND: &str = "speech-server";

/// The first argument that makes the binary a daemon.
pub const DAEMON_SUBCOMMAND: &str = "__daemon";

/// The first argument that makes the binary start a daemon, unless one is running.
pub const REVIVE_SUBCOMMAND: &str = "__revive";

/// Where one installation of Segue keeps its files.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Home {
    pub config_file: PathBuf,
    pub dir: PathBuf,
}

impl Home {
    /// Everything under one directory, as `SEGUE_HOME` asks.
    pub fn under(dir: &Path) -> Self {
        Self { config_file: dir.join("config.toml"), dir: dir.to_owned() }
    }

    /// The arguments that hand this home to a background process, which gets no environment.
    pub fn to_args(&self) -> [OsString; 2] {
        [self.dir.clone().into(), self.config_file.clone().into()]
    }

    pub fn from_args(mut args: impl Iterator<Item = OsString>) -> Option<Self> {
        Some(Self { dir: args.next()?.into(), config_file: args.next()?.into() })
    }

    pub fn data_dir(&self) -> PathBuf {
        self.dir.join("data")
    }

    /// The user's own memory, which lies beside the settings so that it can be kept with them.
    pub fn memory_dir(&self) -> PathBuf {
        self.config_file.with_file_name("memory")
    }

    /// Apart from the data, which a sandbox hides.
    pub fn worktrees_dir(&self) -> PathBuf {
        self.dir.join("worktrees")
    }

    /// What devices have attached. An agent may be given a path here, so it too is apart from the data.
    pub fn uploads_dir(&self) -> PathBuf {
        self.dir.join("uploads")
    }

    /// The key that signs push messages, and each device's subscription as `ID.json`.
    pub fn push_dir(&self) -> PathBuf {
        self.data_dir().join("push")
    }

    /// The other machines that this one is paired with, and their tokens.
    pub fn hosts_file(&self) -> PathBuf {
        self.data_dir().join("hosts.json")
    }

    /// Files on their way between this daemon and another machine.
    pub fn transfers_dir(&self) -> PathBuf {
        self.data_dir().join("transfers")
    }

    /// Where workers keep the repositories that they are sent. Agents work there, so it is apart from the data.
    pub fn benches_dir(&self) -> PathBuf {
        self.dir.join("benches")
    }

    /// Where `segue agents install` puts agents.
    pub fn agents_dir(&self) -> PathBuf {
        self.dir.join("agents")
    }

    /// Sockets and locks. It is not in the session's runtime directory, which a logout would wipe under running turns.
    pub fn run_dir(&self) -> PathBuf {
        self.dir.join("run")
    }

    pub fn socket(&self) -> PathBuf {
        self.run_dir().join("daemon.sock")
    }

    /// The socket for sandboxed agents. It has a directory of its own, so that a sandbox can be given just that.
    pub fn session_socket(&self) -> PathBuf {
        self.run_dir().join("own/sock")
    }

    /// Held by the daemon for as long as it lives.
    pub fn daemon_lock(&self) -> PathBuf {
        self.run_dir().join("daemon.lock")
    }

    /// Held by whoever is starting a daemon.
    pub fn start_lock(&self) -> PathBuf {
        self.run_dir().join("start.lock")
    }

    /// A link to the binary of the latest daemon, which is the one that keepers restart.
    pub fn newest_binary(&self) -> PathBuf {
        self.run_dir().join("segue")
    }

    pub fn subscription_file(&self, device: &str) -> PathBuf {
        self.push_dir().join(device).with_extension("json")
    }

    pub fn models_dir(&self) -> PathBuf {
        self.data_dir().join("models")
    }

    pub fn daemon_log(&self) -> PathBuf {
        self.run_dir().join("daemon.log")
    }
}
