//! From the agent to the client, with a thread for each event stream.

use std::io::BufReader;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};

use serde_json::json;
use ureq::Body;
use ureq::http::StatusCode;

use super::Connection;
use super::client::Setback;
use super::events::{Event, Events};
use super::pulse::Pulse;
use crate::failure::Failure;
use crate::frame::{self, Envelope};
use crate::lock;

/// Each takes a thread and a socket, and it is the agent that decides how many subagents there are.
const MAX_STREAMS: usize = 1000;

/// The method and the id of a request that no agent knows, sent only to see where its answer falls in a stream.
const MARKER: &str = "_segue/marker";

pub struct Stream {
    session: Option<String>,
    pub pulse: Pulse,
    /// Its session is closed or a subagent's, so the server may end it with nothing lost.
    may_end: AtomicBool,
    on_marker: Mutex<Option<Sender<()>>>,
}

impl Stream {
    pub fn new(session: Option<&str>) -> Self {
        let session = session.map(str::to_owned);
        Self { session, pulse: Pulse::new(), may_end: AtomicBool::new(false), on_marker: Mutex::default() }
    }

    pub fn allow_end(&self, allowed: bool) {
        self.may_end.store(allowed, Ordering::SeqCst);
    }

    fn may_end(&self) -> bool {
        self.may_end.load(Ordering::SeqCst)
    }
}

impl Connection {
    /// A session's stream, which is opened if need be.
    pub(super) fn follow(self: &Arc<Self>, session: &str) -> Result<Arc<Stream>, Setback> {
        self.follow_as(session, false)
    }

    /// After `session/close`, some servers leave the old stream open but dead, and others go on using it.
    pub(super) fn follow_afresh(self: &Arc<Self>, session: &str) -> Result<(), Setback> {
        let Some(old) = self.stream(session).filter(|old| old.may_end()) else { return self.follow(session).map(drop) };
        let _opening = lock(&self.opening);
        match self.subscribe(session, false) {
            Err(Setback::Refused(StatusCode::CONFLICT)) => old.allow_end(false),
            opened => _ = opened?,
        }
        Ok(())
    }

    fn follow_as(self: &Arc<Self>, session: &str, may_end: bool) -> Result<Arc<Stream>, Setback> {
        if let Some(stream) = self.stream(session) {
            return Ok(stream);
        }
        let _opening = lock(&self.opening);
        self.stream(session).map_or_else(|| self.subscribe(session, may_end), Ok)
    }

    fn stream(&self, session: &str) -> Option<Arc<Stream>> {
        lock(&self.sessions).get(session).cloned()
    }

    fn subscribe(self: &Arc<Self>, session: &str, may_end: bool) -> Result<Arc<Stream>, Setback> {
        if lock(&self.sessions).len() >= MAX_STREAMS {
            return Err(Failure::Lost(format!("it carries more than {MAX_STREAMS} sessions")).into());
        }
        let body = self.client.subscribe(Some(session))?;
        let stream = Arc::new(Stream::new(Some(session)));
        stream.allow_end(may_end);
        lock(&self.sessions).insert(session.to_owned(), Arc::clone(&stream));
        self.receive(Arc::clone(&stream), body)?;
        Ok(stream)
    }

    pub(super) fn receive(self: &Arc<Self>, stream: Arc<Stream>, body: Body) -> Result<(), Failure> {
        let connection = Arc::clone(self);
        self.inbox.add_reader(move || connection.read(&stream, body))
    }

    fn read(self: &Arc<Self>, stream: &Arc<Stream>, body: Body) -> Result<(), Failure> {
        let mut events = Events::new(BufReader::new(stream.pulse.watching(body.into_reader())));
        while let Some(event) = events.next()? {
            match event {
                Event::Message(message) => self.take(stream, frame::text(message))?,
                Event::KeepAlive => stream.pulse.beat(),
            }
        }
        if !stream.may_end() {
            return Err(Failure::lost("the server ended its event stream"));
        }
        lock(&self.sessions).retain(|_, other| !Arc::ptr_eq(other, stream));
        Ok(())
    }

    fn take(self: &Arc<Self>, stream: &Stream, message: String) -> Result<(), Failure> {
        let envelope = Envelope::of(&message);
        if let Some(id) = envelope.response_id() {
            if id == MARKER {
                let _ = lock(&stream.on_marker).take().map(|waiter| waiter.send(()));
                return Ok(());
            }
            let replayed = lock(&self.replaying).remove(id);
            if let Some(session) = replayed.filter(|_| stream.session.is_none() && !envelope.is_error) {
                self.await_replay(&session)?;
            }
        }
        if let Some((id, session)) = envelope.request_id().zip(stream.session.as_ref().or(envelope.session.as_ref())) {
            lock(&self.asked).insert(id.clone(), session.clone());
        }
        // A session is made known before its stream is read. The server keeps what is said there meanwhile.
        self.inbox.deliver(message);
        if let Some(session) = &envelope.opened {
            self.follow(session)?;
        }
        if let Some(session) = &envelope.subagent {
            self.follow_as(session, true)?;
        }
        Ok(())
    }

    /// Servers answer `session/load` on the connection's stream, where the answer can overtake the history on the
    /// session's. Other answers go on the session's stream, so one more request finds the end of that history.
    fn await_replay(&self, session: &str) -> Result<(), Failure> {
        let Some(stream) = self.stream(session) else { return Ok(()) };
        let (on_marker, marker) = mpsc::channel();
        *lock(&stream.on_marker) = Some(on_marker);
        let request = json!({"jsonrpc": "2.0", "id": MARKER, "method": MARKER, "params": {"sessionId": session}});
        if let Err(Setback::Failed(failure)) = self.client.post(Some(session), &request.to_string()) {
            return Err(failure);
        }
        // If the marker never comes, a pause has to stand for the end.
        let grace = self.pace.grace;
        while marker.recv_timeout(grace) == Err(RecvTimeoutError::Timeout) && stream.pulse.silence() < grace {}
        Ok(())
    }
}
