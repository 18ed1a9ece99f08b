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

pub use endpoint::Endpoint;
use failure::Failure;
pub use http::client::cause;
use remote::{Pace, Remote};
pub use trust::{Trust, provider};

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
    let certificates = std::env::var("SSL_CERT_FILE").ok().filter(|_| endpoint.encrypted);
    let trust = Trust::named(certificates.as_deref()).map_err(Failure::Local)?;
    Ok(Remote::new(endpoint, trust, Pace::default()))
}

/// An HTTP client that treats tokens and certificates as the bridge does.
pub fn http_agent(certificates: Option<&str>) -> Result<ureq::Agent, String> {
    Ok(http::client::careful(&Trust::named(certificates)?).build().into())
}

/// The data of each event.
pub fn server_sent_events(source: impl io::BufRead) -> impl Iterator<Item = Result<Vec<u8>, String>> {
    let mut events = http::events::Events::new(source);
    std::iter::from_fn(move || events.next().transpose()).filter_map(|event| match event {
        Ok(http::events::Event::Message(data)) => Some(Ok(data)),
        Ok(http::events::Event::KeepAlive) => None,
        Err(failure) => Some(Err(failure.to_string())),
    })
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
