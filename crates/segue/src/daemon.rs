//! The daemon's process: leaving its caller behind, winning the election, and serving.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::time::Duration;

use segue_client::Client;
use segue_hub::Hub;
use segue_jobs::Jobs;
use segue_model::{Error, Home, Result};
use tokio::net::UnixListener;
use tokio::signal::unix::{SignalKind, signal};

use crate::{context, stdio};

/// How long the last daemon has to get out of the way.
const SUCCESSION: Duration = Duration::from_secs(15);

pub fn main(home: Home) -> Result<u8> {
    detach();
    crate::block_on(async move {
        let binary = context::binary()?;
        let (jobs, [listener, for_sessions]) = match open(&home, &binary.path).await {
            Ok(opened) => opened,
            Err(error) => {
                stdio::out(serde_json::json!({"error": error}).to_string())?;
                return Err(error);
            }
        };
        // The end of stdout tells the caller that the daemon listens.
        File::create("/dev/null").and_then(|null| Ok(rustix::stdio::dup2_stdout(null)?)).map_err(Error::internal)?;
        segue_server::serve(jobs.clone(), listener, for_sessions, binary.build).await;
        jobs.hub().tidy();
        Ok(0)
    })
}

/// What a keeper runs when its daemon has died.
pub async fn revive(home: Home) -> Result<u8> {
    Client::new(home, context::binary()?).start().await.map(|()| 0)
}

#[allow(unsafe_code)]
fn detach() {
    // SAFETY: this runs first in `main`, so nothing in this process owns a descriptor above stderr. They are the
    // caller's, who may be waiting for them to close.
    unsafe { close_fds::close_open_fds(3, &[]) };
    let _ = rustix::process::setsid();
    rustix::process::umask(rustix::fs::Mode::from_raw_mode(0o077));
}

async fn open(home: &Home, binary: &std::path::Path) -> Result<(Arc<Jobs>, [UnixListener; 2])> {
    // With a handler, a file size limit fails the write instead of killing the daemon.
    drop(signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw())));
    win_election(home).await?;
    let link = home.newest_binary();
    if link.read_link().ok().as_deref() != Some(binary) {
        let _ = fs::remove_file(&link);
        std::os::unix::fs::symlink(binary, &link).map_err(|error| Error::file("create", &link, error))?;
    }
    let jobs = Jobs::open(Hub::open(home.clone(), binary.to_owned())?)?;
    for dir in [home.run_dir(), home.data_dir()] {
        fs::set_permissions(&dir, fs::Permissions::from_mode(0o700))
            .map_err(|error| Error::file("protect", &dir, error))?;
    }
    let listen = |socket: std::path::PathBuf| {
        let _ = (socket.parent().map(fs::create_dir), fs::remove_file(&socket));
        let listener = UnixListener::bind(&socket);
        let private = listener
            .and_then(|listener| fs::set_permissions(&socket, fs::Permissions::from_mode(0o600)).map(|()| listener));
        private.map_err(|error| Error::file("listen on", &socket, error))
    };
    Ok((jobs, [listen(home.socket())?, listen(home.session_socket())?]))
}

/// Takes the lock that only one daemon can hold, and keeps it until the process ends.
async fn win_election(home: &Home) -> Result<()> {
    let path = home.daemon_lock();
    let lock = File::create(&path).map_err(|error| Error::file("create", &path, error))?;
    let lock = match lock.try_lock() {
        Ok(()) => lock,
        Err(_) => {
            let waited =
                tokio::time::timeout(SUCCESSION, tokio::task::spawn_blocking(move || lock.lock().map(|()| lock))).await;
            let stuck = || Error::internal(format!("another daemon holds {} but does not answer", path.display()));
            waited.ok().and_then(Result::ok).ok_or_else(stuck)?.map_err(|error| Error::file("lock", &path, error))?
        }
    };
    std::mem::forget(lock);
    Ok(())
}
