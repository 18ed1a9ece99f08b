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
    lines: Option<Lines>,
    on_reconnect: Option<Command>,
    reconnecting: bool,
    failure: Option<Error>,
}

impl Client {
    pub fn events(self, query: EventQuery) -> Events {
        Events { client: self, query, lines: None, on_reconnect: None, reconnecting: false, failure: None }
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
            let Some(lines) = &mut self.lines else {
                self.open().await?;
                continue;
            };
            match lines.next().await {
                Some(Ok(lines)) => return self.advance(lines).map(Some),
                None if !self.query.follow => return Ok(None),
                _ => (self.lines, self.reconnecting) = (None, true),
            }
        }
    }

    async fn open(&mut self) -> Result<()> {
        if let Some(command) = self.on_reconnect.clone().filter(|_| self.reconnecting) {
            self.client.command::<()>(command).await?;
        }
        self.lines = Some(self.client.lines("/api/events", &self.query).await?);
        Ok(())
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

/// A reply that goes on, for as long as one daemon lives.
pub struct Lines {
    body: Incoming,
    /// The start of a line whose end has not come.
    partial: BytesMut,
}

impl Lines {
    /// One or more whole lines. Dropping the future loses nothing.
    pub async fn next(&mut self) -> Option<Result<Bytes>> {
        loop {
            match self.body.frame().await? {
                Ok(frame) => {
                    if let Some(lines) = frame.into_data().ok().and_then(|data| self.whole_lines(data)) {
                        return Some(Ok(lines));
                    }
                }
                Err(error) => return Some(Err(crate::lost(error))),
            }
        }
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
}

impl Client {
    async fn lines(&mut self, path: &str, query: impl serde::Serialize) -> Result<Lines> {
        let body = self.persist(&Call::get(path, query)?, Instant::now()).await?.into_body();
        Ok(Lines { body, partial: BytesMut::new() })
    }

    /// Each line is a [`segue_model::Push`].
    pub async fn pushes(mut self) -> Result<Lines> {
        self.lines("/api/pushes", ()).await
    }

    /// Each line is a [`segue_model::FileRequest`]. The offer stands until they are dropped.
    pub async fn offer_files(mut self, offer: &segue_model::FileOffer) -> Result<Lines> {
        self.lines("/api/editor", offer).await
    }
}
