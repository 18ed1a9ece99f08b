//! Streamable HTTP: each message goes out as a POST, and the agent's come back on event streams, one for the
//! connection and one for each session.

pub mod client;
pub mod events;
mod pulse;
mod receiving;
mod sending;

use std::collections::HashMap;
use std::io::{ErrorKind, Read};
use std::sync::{Arc, Mutex};

use serde_json::Value;
use ureq::Body;
use ureq::http::{Response, StatusCode};

use crate::failure::{Failure, answered, denies_access};
use crate::frame::{self, Envelope, MAX_MESSAGE_BYTES};
use crate::inbox::Inbox;
use crate::relay::Link;
use crate::remote::{Pace, Remote};
use client::{Client, Setback};
use receiving::Stream;

pub enum Opening {
    Open(Arc<dyn Link>),
    /// The agent answered `initialize` with an error, which has been delivered.
    Declined,
    /// What the server did in place of answering. It may still offer a WebSocket.
    NotOffered(String),
}

struct Connection {
    client: Client,
    pace: Pace,
    inbox: Arc<Inbox>,
    /// Held while a stream is opened, since a server allows each only one reader.
    opening: Mutex<()>,
    sessions: Mutex<HashMap<String, Arc<Stream>>>,
    /// The session of each open request by the agent, which the answer has to name.
    asked: Mutex<HashMap<Value, String>>,
    /// The session of each open request to load or resume.
    replaying: Mutex<HashMap<Value, String>>,
}

pub fn open(remote: &Arc<Remote>, inbox: &Arc<Inbox>, initialize: &str) -> Result<Opening, Failure> {
    let mut client = Client::new(Arc::clone(remote));
    let response = match client.initialize(initialize) {
        Ok(response) => response,
        Err(error) if hung_up(&error) => return Ok(Opening::NotOffered("the server hung up on a POST".into())),
        Err(error) => return Err(Failure::connect(client::cause(error))),
    };
    let status = response.status();
    if denies_access(status) || status.is_redirection() {
        return Err(Failure::Refused(status));
    }
    let answer = read_body(response)?;
    if !client.is_connected() {
        return without_connection(status, answer, inbox);
    }
    let connection = Arc::new(Connection {
        client,
        pace: remote.pace,
        inbox: Arc::clone(inbox),
        opening: Mutex::default(),
        sessions: Mutex::default(),
        asked: Mutex::default(),
        replaying: Mutex::default(),
    });
    connection.start(answer).inspect_err(|_| connection.close())?;
    Ok(Opening::Open(Arc::new(connection)))
}

/// How a server that expects nothing but an upgrade may treat a POST.
fn hung_up(error: &ureq::Error) -> bool {
    use ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, UnexpectedEof};
    matches!(error, ureq::Error::Io(error)
        if matches!(error.kind(), BrokenPipe | ConnectionAborted | ConnectionReset | UnexpectedEof))
}

fn read_body(response: Response<Body>) -> Result<String, Failure> {
    let mut body = Vec::new();
    let mut reader = response.into_body().into_reader().take(MAX_MESSAGE_BYTES as u64 + 1);
    reader.read_to_end(&mut body).map_err(Failure::connect)?;
    if body.len() > MAX_MESSAGE_BYTES { Err(Failure::TooLarge) } else { Ok(frame::text(body)) }
}

fn without_connection(status: StatusCode, answer: String, inbox: &Inbox) -> Result<Opening, Failure> {
    let envelope = Envelope::of(&answer);
    if envelope.is_error && envelope.response_id().is_some() {
        inbox.deliver(answer);
        return Ok(Opening::Declined);
    }
    let lack = if status.is_success() { " without a connection id" } else { "" };
    Ok(Opening::NotOffered(format!("{}{lack}", answered(status))))
}

impl Connection {
    /// The client hears the answer to `initialize` only once there is a stream for all later ones.
    fn start(self: &Arc<Self>, answer: String) -> Result<(), Failure> {
        let body = self.client.subscribe(None).map_err(|setback| match setback {
            Setback::Refused(status) => Failure::Refused(status),
            Setback::Failed(Failure::Lost(cause)) => Failure::Connect(cause),
            Setback::Failed(failure) => failure,
        })?;
        self.inbox.deliver(answer);
        let stream = Arc::new(Stream::new(None));
        self.receive(Arc::clone(&stream), body)?;
        self.watch(stream)
    }
}

impl Link for Arc<Connection> {
    fn send(&self, message: String) -> Result<(), Failure> {
        self.forward(&message)
    }

    fn close(&self) {
        self.client.delete();
    }

    fn inbox(&self) -> &Inbox {
        &self.inbox
    }
}
