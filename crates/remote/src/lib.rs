//! A bridge makes an agent on a WebSocket or on streamable HTTP look like a local one: a process that speaks ACP on
//! stdin and stdout.
//!
//! It never mends a link, since nothing that was missed is delivered again. It exits, and its parent resumes the
//! session through a new bridge.

mod cookies;
mod endpoint;
mod failure;
mod frame;
mod http;
mod inbox;
mod relay;
mod remote;
mod trust;
mod websocket;

use std::io::{self, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};

use endpoint::Endpoint;
use failure::Failure;
use remote::{Pace, Remote};
use trust::Trust;

/// The first argument that makes the binary a bridge.
pub const SUBCOMMAND: &str = "remote-agent";

/// The exit status when a link that was up has dropped, so that connecting again may help.
pub const LINK_LOST: u8 = 75;

/// Says why [`bridge`] would refuse this address, without repeating any secret in it.
pub fn check_url(url: &str, has_token: bool) -> Result<(), String> {
    Endpoint::parse(url, has_token.then_some("token")).map(drop)
}

/// Carries messages between stdio and the agent at `url`, and returns the exit status: 0 once stdin has ended,
/// [`LINK_LOST`], or 1 for anything else. The process should then exit, as threads may still be blocked on I/O.
///
/// The certificates in `$SSL_CERT_FILE`, if that is set, are trusted in place of the public authorities.
pub fn bridge(url: &str, token: Option<&str>) -> u8 {
    let outcome = prepare(url, token).and_then(|remote| relay::run(remote, io::stdin(), io::stdout()));
    let Err(failure) = outcome else { return 0 };
    let _ = writeln!(io::stderr(), "error: {failure}");
    failure.status()
}

fn prepare(url: &str, token: Option<&str>) -> Result<Remote, Failure> {
    let endpoint = Endpoint::parse(url, token).map_err(Failure::Local)?;
    let trust = match std::env::var_os("SSL_CERT_FILE").filter(|path| endpoint.encrypted && !path.is_empty()) {
        Some(path) => Trust::from_file(path.as_ref()).map_err(Failure::Local)?,
        None => Trust::Public,
    };
    Ok(Remote::new(endpoint, trust, Pace::default()))
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn spawn(work: impl FnOnce() + Send + 'static) -> Result<(), Failure> {
    let thread = std::thread::Builder::new().spawn(work);
    thread.map(drop).map_err(|error| Failure::Local(format!("cannot start a thread: {error}")))
}

#[cfg(test)]
mod tests;
