//! Reading the log by cursor, across restarts of the daemon.

use std::time::Instant;

use bytes::{Bytes, BytesMut};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use segue_model::{Command, Error, EventQuery, Header, Result};

use crate::{Call, Client, Failure};

pub struct Events {
    client: Client,
    query: EventQuery,
    body: Option<Incoming>,
    /// The start of a line whose end has not come.
    partial: BytesMut,
    on_reconnect: Option<Command>,
    reconnecting: bool,
    failure: Option<Error>,
}

impl Client {
    pub fn events(self, query: EventQuery) -> Events {
        Events {
            client: self,
            query,
            body: None,
            partial: BytesMut::new(),
            on_reconnect: None,
            reconnecting: false,
            failure: None,
        }
    }
}

impl Events {
    /// A command to give each daemon that takes over.
    pub fn on_reconnect(mut self, command: Command) -> Self {
        self.on_reconnect = Some(command);
        self
    }

    /// The next whole lines, one event each, with no gap and no repeat. `None` at the end of a log that is not being
    /// followed. Dropping the future loses nothing.
    pub async fn next(&mut self) -> Result<Option<Bytes>> {
        self.failure.take().map_or(Ok(()), Err)?;
        loop {
            let Some(body) = &mut self.body else {
                self.open().await?;
                continue;
            };
            match body.frame().await {
                Some(Ok(frame)) => {
                    if let Some(lines) = frame.into_data().ok().and_then(|data| self.whole_lines(data)) {
                        return self.advance(lines).map(Some);
                    }
                }
                None if !self.query.follow => return Ok(None),
                _ => (self.body, self.reconnecting) = (None, true),
            }
        }
    }

    async fn open(&mut self) -> Result<()> {
        self.partial.clear();
        if let Some(command) = self.on_reconnect.clone().filter(|_| self.reconnecting) {
            self.client.command::<()>(command).await?;
        }
        let response = self.client.persist(&Call::get("/api/events", &self.query)?, Instant::now()).await?;
        self.body = Some(response.into_body());
        Ok(())
    }

    fn whole_lines(&mut self, mut data: Bytes) -> Option<Bytes> {
        let Some(last) = memchr::memrchr(b'\n', &data) else {
            self.partial.extend_from_slice(&data);
            return None;
        };
        let rest = BytesMut::from(&data.split_off(last + 1)[..]);
        let mut lines = std::mem::replace(&mut self.partial, rest);
        if lines.is_empty() {
            return Some(data);
        }
        lines.extend_from_slice(&data);
        Some(lines.freeze())
    }

    /// Moves the cursor past `lines`. An error is always the last line of a stream, and is told after what precedes it.
    fn advance(&mut self, mut lines: Bytes) -> Result<Bytes> {
        let start = memchr::memrchr(b'\n', &lines[..lines.len() - 1]).map_or(0, |at| at + 1);
        match Header::peek(&lines[start..]) {
            Some(header) => self.query.after = header.seq,
            None => self.failure = Some(serde_json::from_slice::<Failure>(&lines.split_off(start))?.error),
        }
        Ok(lines)
    }
}

/// Word that the threads, the inbox or the settings may have changed, for as long as one daemon lives.
pub struct Changes(Incoming);

impl Client {
    pub async fn changes(&mut self) -> Result<Changes> {
        Ok(Changes(self.persist(&Call::get("/api/live", ())?, Instant::now()).await?.into_body()))
    }
}

impl Changes {
    /// Waits for a change, the first time for none. False once the daemon has gone.
    pub async fn next(&mut self) -> bool {
        while let Some(Ok(frame)) = self.0.frame().await {
            if frame.data_ref().is_some_and(|data| memchr::memmem::find(data, br#""changed""#).is_some()) {
                return true;
            }
        }
        false
    }
}
