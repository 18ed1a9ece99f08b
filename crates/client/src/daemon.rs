//! Starting, stopping and replacing the daemon.

use std::fs::{DirBuilder, File, OpenOptions};
use std::io::Read;
use std::os::unix::fs::{DirBuilderExt, FileTypeExt, OpenOptionsExt};
use std::path::Path;
use std::process::Stdio;

use segue_model::{Command, DAEMON_SUBCOMMAND, DaemonStatus, Error, ErrorKind, Result};

use crate::{Call, Client, Failure, read_json};

/// The daemon's own log is begun afresh at this size.
const MAX_LOG_BYTES: u64 = 1 << 20;

impl Client {
    /// Starts no daemon.
    pub async fn status(&mut self) -> Result<DaemonStatus> {
        let stopped = DaemonStatus { running: false, pid: None, version: None, threads: 0, cursor: 0 };
        if !self.connect().await? {
            return Ok(stopped);
        }
        let asked =
            async { read_json(self.send(&Call { insist: false, ..Call::get("/api/daemon", ())? }).await?).await };
        asked.await.or_else(|error| if error.kind == ErrorKind::Unavailable { Ok(stopped) } else { Err(error) })
    }

    /// Ends every agent and the daemon, and returns when they are gone.
    pub async fn stop(&mut self) -> Result<()> {
        // Keepers whose daemon has died are reached through a new one.
        if self.connect().await? || self.has_keepers() {
            self.json::<()>(&Call { insist: false, ..Call::command(Command::StopDaemon)? }).await?;
            self.await_exit().await?;
        }
        Ok(())
    }

    /// Ends the processes of a thread or job, and the daemon too if nothing else needs it.
    pub async fn release(&mut self, thread: String) -> Result<()> {
        if (self.connect().await? || self.has_keepers()) && self.command(Command::Release { thread }).await? {
            self.await_exit().await?;
        }
        Ok(())
    }

    async fn await_exit(&mut self) -> Result<()> {
        if self.host.is_some() {
            return Ok(());
        }
        let _alone = self.lock(&self.home.start_lock())?;
        if !self.connect().await? {
            self.lock(&self.home.daemon_lock())?;
        }
        Ok(())
    }

    /// Replaces the daemon with one from this client's binary. Its agents go on.
    pub async fn restart(&mut self) -> Result<()> {
        self.connect().await?;
        if self.host.is_some() {
            // Its listener starts the next.
            return self.command(Command::ExitDaemon).await;
        }
        let _alone = self.lock(&self.home.start_lock())?;
        self.replace().await
    }

    /// Replaces an older daemon, unless another client has been quicker.
    pub(crate) async fn upgrade(&mut self) -> Result<()> {
        let _alone = self.lock(&self.home.start_lock())?;
        if self.connect().await? && self.send(&Call::get("/api/daemon", ())?).await.is_ok() {
            return self.connect().await.map(drop);
        }
        self.replace().await
    }

    async fn replace(&mut self) -> Result<()> {
        if self.connect().await? {
            // Whether it answers or just goes, the next one waits for its lock.
            let _ = self.send(&Call { insist: false, ..Call::command(Command::ExitDaemon)? }).await;
        }
        self.spawn().await
    }

    /// Makes sure that there is a daemon. Of many callers at once, one starts it and the rest find it.
    pub async fn start(&mut self) -> Result<()> {
        let _alone = self.lock(&self.home.start_lock())?;
        if self.connect().await? { Ok(()) } else { self.spawn().await }
    }

    /// The daemon closes its stdout once it listens, or writes there why it cannot.
    async fn spawn(&mut self) -> Result<()> {
        let log_path = self.home.daemon_log();
        let log = open(&log_path)?;
        if log.metadata().is_ok_and(|log| log.len() > MAX_LOG_BYTES) {
            let _ = log.set_len(0);
        }
        let mut command = std::process::Command::new(&self.binary.path);
        command.arg(DAEMON_SUBCOMMAND).args(self.home.to_args()).env_clear().current_dir("/");
        let spawned = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(log).spawn();
        let mut daemon = spawned.map_err(|error| Error::file("start the daemon from", &self.binary.path, error))?;
        let mut said = vec![];
        daemon.stdout.take().map(|mut stdout| stdout.read_to_end(&mut said));
        if let Ok(Failure { error }) = serde_json::from_slice(&said) {
            let _ = daemon.wait();
            return Err(error);
        }
        // A client that lives long must not collect zombies.
        std::thread::spawn(move || daemon.wait());
        self.connect().await.map(drop)
    }

    fn has_keepers(&self) -> bool {
        let entries = std::fs::read_dir(self.home.run_dir()).into_iter().flatten().flatten();
        entries
            .filter(|entry| entry.path() != self.home.socket())
            .any(|entry| entry.file_type().is_ok_and(|kind| kind.is_socket()))
    }

    /// Waits for a lock, which is held until the file is dropped.
    fn lock(&self, path: &Path) -> Result<File> {
        for dir in [self.home.run_dir(), self.home.data_dir()] {
            DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(&dir)
                .map_err(|error| Error::file("create", &dir, error))?;
        }
        let file = open(path)?;
        file.lock().map_err(|error| Error::file("lock", path, error))?;
        Ok(file)
    }
}

fn open(path: &Path) -> Result<File> {
    OpenOptions::new()
        .create(true)
        .append(true)
        .mode(0o600)
        .open(path)
        .map_err(|error| Error::file("open", path, error))
}
