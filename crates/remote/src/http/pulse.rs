//! Notices event streams that have died without closing.

use std::io::{self, Read};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::Connection;
use super::client::Setback;
use super::receiving::Stream;
use crate::failure::Failure;
use crate::remote::MISSED_BEATS;
use crate::{lock, spawn};

/// An agent ignores a notification that it does not know, but the server has to accept it first.
const PING: &str = r#"{"jsonrpc":"2.0","method":"_segue/ping","params":{}}"#;

pub struct Pulse(Mutex<State>);

struct State {
    /// `None` while the reader is busy, since a slow client says nothing about the server.
    waiting_since: Option<Instant>,
    last_beat: Instant,
    /// The longest time that it took a keep-alive to come.
    interval: Duration,
}

struct Watched<'a, R> {
    source: R,
    pulse: &'a Pulse,
}

impl Pulse {
    pub fn new() -> Self {
        Self(Mutex::new(State { waiting_since: None, last_beat: Instant::now(), interval: Duration::ZERO }))
    }

    pub fn watching(&self, source: impl Read) -> impl Read {
        Watched { source, pulse: self }
    }

    pub fn beat(&self) {
        let mut state = lock(&self.0);
        state.interval = state.interval.max(state.last_beat.elapsed());
        state.last_beat = Instant::now();
    }

    pub fn silence(&self) -> Duration {
        lock(&self.0).waiting_since.map(|since| since.elapsed()).unwrap_or_default()
    }

    /// Keep-alives are optional, so only a stream that has had them is held to them. A comment right at the start
    /// is a greeting and promises nothing.
    fn has_stopped(&self, heartbeat: Duration) -> bool {
        let interval = lock(&self.0).interval;
        interval >= heartbeat / 10 && self.silence() > interval.max(heartbeat) * MISSED_BEATS
    }
}

impl<R: Read> Read for Watched<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        lock(&self.pulse.0).waiting_since = Some(Instant::now());
        let read = self.source.read(buffer);
        // A stream that has ended stays silent.
        if matches!(read, Ok(1..)) {
            lock(&self.pulse.0).waiting_since = None;
        }
        read
    }
}

impl Connection {
    pub(super) fn watch(self: &Arc<Self>, main: Arc<Stream>) -> Result<(), Failure> {
        let connection = Arc::clone(self);
        spawn(move || {
            while !connection.inbox.is_over() {
                if let Err(failure) = connection.check(&main) {
                    return connection.inbox.fail(failure);
                }
                std::thread::sleep(connection.pace.heartbeat);
            }
        })
    }

    fn check(&self, main: &Stream) -> Result<(), Failure> {
        let has_stopped = |stream: &Stream| stream.pulse.has_stopped(self.pace.heartbeat);
        if has_stopped(main) || lock(&self.sessions).values().any(|stream| has_stopped(stream)) {
            return Err(Failure::lost("the server has stopped sending keep-alives"));
        }
        if main.pulse.silence() >= self.pace.heartbeat
            && let Err(Setback::Failed(failure)) = self.client.post(None, PING)
        {
            return Err(failure);
        }
        Ok(())
    }
}
