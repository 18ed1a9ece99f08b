//! Where keepers come from.
//!
//! A process that loads the binary dirties a megabyte of it with relocations. So on Linux a daemon has one small
//! process from which it forks all its keepers, and they share those pages. Elsewhere each is started by itself.

use std::ffi::OsString;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, PoisonError};

use crate::{Address, Orders, Reports, SUBCOMMAND, connect};

#[cfg(target_os = "linux")]
pub(crate) mod forking;

/// Stands in place of the id among a nursery's arguments, and so among those of its keepers.
pub(crate) const NO_ID: &str = "-";

pub struct Nursery {
    dir: PathBuf,
    /// What a keeper runs whenever it is left without a daemon.
    revive: Vec<OsString>,
    parent: Mutex<Option<(Child, UnixStream)>>,
}

impl Nursery {
    /// Its process starts now, so that it has loaded by the time that a keeper is needed.
    pub fn open(binary: &Path, dir: PathBuf, revive: Vec<OsString>) -> Self {
        let nursery = Self { dir, revive, parent: Mutex::default() };
        // If this fails, the first keeper tries again, and says why.
        let parent = cfg!(target_os = "linux").then(|| nursery.start_parent(binary).ok()).flatten();
        Self { parent: parent.into(), ..nursery }
    }

    pub async fn spawn(&self, binary: &Path, id: &str) -> io::Result<(Orders, Reports)> {
        let address = Address { dir: self.dir.clone(), id: id.to_owned() };
        address.remove_files();
        // The keeper inherits a socket that already listens, so nobody waits for it to come up.
        let listener = UnixListener::bind(address.socket())?;
        let link = connect(&address).await?;
        self.bear(binary, id, listener.into()).map(|()| link)
    }

    /// Returns once its process has gone. The keepers stay.
    pub fn close(&self) {
        if let Some((mut process, socket)) = self.parent.lock().unwrap_or_else(PoisonError::into_inner).take() {
            drop(socket);
            let _ = process.wait();
        }
    }

    #[cfg(target_os = "linux")]
    fn bear(&self, binary: &Path, id: &str, listener: OwnedFd) -> io::Result<()> {
        if let Some((_, socket)) = &*self.parent.lock().unwrap_or_else(PoisonError::into_inner)
            && forking::request(socket, id, &listener).is_ok()
        {
            return Ok(());
        }
        self.close();
        let mut parent = self.parent.lock().unwrap_or_else(PoisonError::into_inner);
        forking::request(&parent.insert(self.start_parent(binary)?).1, id, &listener)
    }

    #[cfg(not(target_os = "linux"))]
    fn bear(&self, binary: &Path, id: &str, listener: OwnedFd) -> io::Result<()> {
        // The runtime collects it when it exits.
        tokio::process::Command::from(self.command(binary, id, listener)).spawn().map(drop)
    }

    fn start_parent(&self, binary: &Path) -> io::Result<(Child, UnixStream)> {
        let (ours, theirs) = UnixStream::pair()?;
        Ok((self.command(binary, NO_ID, theirs.into()).spawn()?, ours))
    }

    fn command(&self, binary: &Path, id: &str, stdin: OwnedFd) -> Command {
        let mut command = Command::new(binary);
        command.arg(SUBCOMMAND).arg(&self.dir).arg(id).args(&self.revive).stdin(stdin).stdout(Stdio::null());
        command
    }
}
