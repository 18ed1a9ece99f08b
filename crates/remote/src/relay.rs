//! The life of a bridge: connect on `initialize`, pass on each line, and stop at the first outcome.

use std::io::{BufReader, Read, Write};
use std::sync::{Arc, Mutex, mpsc};

use crate::failure::{Failure, denies_access};
use crate::frame::{self, Envelope};
use crate::http::{self, Opening};
use crate::inbox::{Inbox, Outlet};
use crate::remote::Remote;
use crate::{lock, spawn, websocket};

/// One connection to the agent. What the agent sends goes to its inbox.
pub trait Link: Send + Sync {
    /// Blocks while the server is behind.
    fn send(&self, message: String) -> Result<(), Failure>;

    /// Says goodbye, and waits only briefly for a server that may be gone.
    fn close(&self);

    fn inbox(&self) -> &Inbox;
}

struct Relay {
    remote: Arc<Remote>,
    outlet: Arc<Outlet>,
    link: Mutex<Option<Arc<dyn Link>>>,
}

pub fn run(
    remote: Remote,
    input: impl Read + Send + 'static,
    output: impl Write + Send + 'static,
) -> Result<(), Failure> {
    let (outcomes, outcome) = mpsc::channel();
    let outlet = Arc::new(Outlet::new(output, outcomes));
    let relay = Arc::new(Relay { remote: Arc::new(remote), outlet, link: Mutex::default() });
    let pumping = Arc::clone(&relay);
    spawn(move || pumping.pump(input).unwrap_or_else(|failure| pumping.outlet.conclude(Err(failure))))?;
    let outcome = outcome.recv().unwrap_or(Ok(()));
    relay.hang_up();
    relay.outlet.close();
    outcome
}

impl Relay {
    fn pump(&self, input: impl Read) -> Result<(), Failure> {
        let mut input = BufReader::new(input);
        let mut negotiating = true;
        while let Some(message) = frame::read_line(&mut input)? {
            if negotiating {
                let envelope = Envelope::of(&message);
                if envelope.calls(&["initialize"]) {
                    // Servers take one `initialize` per connection, so another version needs another connection.
                    self.hang_up();
                    let link = self.connect(message)?;
                    *lock(&self.link) = link;
                    continue;
                }
                negotiating = envelope.request_id().is_none();
            }
            let link = lock(&self.link).clone();
            let link = link.ok_or_else(|| Failure::connect("`initialize` has to succeed before anything else"))?;
            if let Err(failure) = link.send(message) {
                link.inbox().fail(failure);
                return Ok(());
            }
        }
        self.outlet.conclude(Ok(()));
        Ok(())
    }

    /// `None` if the agent answered with an error and left no connection. The client may try another version.
    fn connect(&self, initialize: String) -> Result<Option<Arc<dyn Link>>, Failure> {
        let inbox = Inbox::new(Arc::clone(&self.outlet), self.remote.pace.grace);
        let link = if self.remote.endpoint.websocket_only {
            websocket::open(&self.remote, inbox)?
        } else {
            match http::open(&self.remote, &inbox, &initialize)? {
                Opening::Open(link) => return Ok(Some(link)),
                Opening::Declined => return Ok(None),
                Opening::NotOffered(over_http) => {
                    websocket::open(&self.remote, inbox).map_err(|failure| match failure {
                        Failure::Refused(status) if denies_access(status) => failure,
                        _ => Failure::Connect(format!("{over_http}, and it offers no WebSocket either")),
                    })?
                }
            }
        };
        link.send(initialize)?;
        Ok(Some(link))
    }

    fn hang_up(&self) {
        let Some(link) = lock(&self.link).take() else { return };
        link.inbox().expect_end();
        link.close();
    }
}
