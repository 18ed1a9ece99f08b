//! What the process knows of its surroundings. The libraries are handed these, and never look them up.

use std::time::SystemTime;

pub use segue_client::surroundings::{absolute, caller, cwd, environment};
use segue_client::{Binary, Client};
use segue_model::{Build, Error, Millis, Result, ThreadInfo, ThreadRef};

pub fn binary() -> Result<Binary> {
    let path =
        std::env::current_exe().map_err(|error| Error::internal(format!("cannot find Segue's own binary: {error}")))?;
    let written = path.metadata().and_then(|file| file.modified()).map_or(0, millis);
    Ok(Binary { path, build: Build { version: env!("CARGO_PKG_VERSION").into(), written } })
}

pub fn client() -> Result<Client> {
    Client::of_user(binary()?)
}

pub fn search_path() -> String {
    std::env::var("PATH").unwrap_or_default()
}

/// The thread that a THREAD argument means here.
pub async fn thread(client: &mut Client, thread: Option<String>) -> Result<ThreadInfo> {
    client.thread(&ThreadRef { thread, cwd: cwd().ok().filter(|cwd| cwd.to_str().is_some()) }).await
}

pub fn now() -> Millis {
    millis(SystemTime::now())
}

fn millis(time: SystemTime) -> Millis {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis() as Millis
}
