//! A task's reports on their way home, and the submitter's orders on their way out.

use std::time::Duration;

use async_nats::header::NATS_MESSAGE_ID;
use async_nats::jetstream::consumer::{AckPolicy, DeliverPolicy, pull};
use async_nats::jetstream::context::PublishErrorKind;
use async_nats::jetstream::message::{PublishMessage, StreamMessage};
use async_nats::jetstream::stream::LastRawMessageErrorKind;
use bytes::Bytes;
use futures_util::StreamExt;
use segue_model::{Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio::sync::watch;

use crate::{End, Fleet, Orders, RETRY_PAUSE, Report, Ticket, lapse};

const REPORT: &str = "report";
const ORDERS: &str = "orders";
/// How the message id of a task's last report ends.
const LAST: &str = "-last";
const PULSE: Duration = Duration::from_secs(5);
const READ_AHEAD: usize = 64;

pub enum Claim {
    Won(Box<Reporter>),
    /// Another worker has ended it, and its acknowledgement was lost.
    Ended,
}

pub struct Reporter {
    fleet: Fleet,
    ticket: Ticket,
    delivery: String,
    part: u64,
    /// The sequence number that the subject's last message must have.
    after: u64,
}

fn id_of(message: &StreamMessage) -> &str {
    message.headers.get(NATS_MESSAGE_ID).map_or("", |id| id.as_str())
}

async fn persist<T, F: Future<Output = Result<T>>>(attempt: impl Fn() -> F) -> Result<T> {
    loop {
        match attempt().await {
            Err(error) if error.kind == ErrorKind::Unavailable => tokio::time::sleep(RETRY_PAUSE).await,
            result => return result,
        }
    }
}

impl Fleet {
    async fn last_on(&self, subject: &str) -> Result<Option<StreamMessage>> {
        match self.reports.get_last_raw_message_by_subject(subject).await {
            Err(error) if error.kind() == LastRawMessageErrorKind::NoMessageFound => Ok(None),
            last => last.map(Some).map_err(lapse),
        }
    }

    /// Takes the task from whoever had it. It waits for a server that is away.
    pub async fn claim(&self, ticket: &Ticket, worker: (String, String)) -> Result<Claim> {
        let delivery = format!("{:016x}", fastrand::u64(..));
        let mut reporter = Reporter { fleet: self.clone(), ticket: ticket.clone(), delivery, part: 0, after: 0 };
        loop {
            match reporter.append(Some(worker.clone()), vec![], None).await? {
                Ok(()) => return Ok(Claim::Won(reporter.into())),
                Err(Some(last)) if id_of(&last).ends_with(LAST) => return Ok(Claim::Ended),
                Err(last) => reporter.after = last.map_or(0, |last| last.sequence),
            }
        }
    }

    pub async fn order(&self, ticket: &Ticket, orders: &Orders) -> Result<()> {
        let sent = self.jetstream.publish(ticket.subject(ORDERS), self.seal(&ticket.lane, orders).await?).await;
        sent.map_err(lapse)?.await.map(drop).map_err(lapse)
    }

    pub async fn instructions(&self, ticket: &Ticket) -> Result<Instructions> {
        let subject = ticket.subject(ORDERS);
        Ok(Instructions {
            fleet: self.clone(),
            live: self.client.subscribe(subject.clone()).await.map_err(lapse)?,
            subject,
        })
    }

    /// All of a job's reports after the cursor, in order. An error ends them, and they can be asked for again.
    pub async fn reports(&self, lane: &str, cursor: Cursor) -> Result<Reports> {
        let (connections, born) =
            (self.connections(), self.reports.get_info().await.map_err(lapse)?.created.unix_timestamp());
        let cursor = Cursor { born, after: if born == cursor.born { cursor.after } else { 0 } };
        let config = pull::Config {
            filter_subject: format!("segue.job.{lane}.{REPORT}.>"),
            deliver_policy: DeliverPolicy::ByStartSequence { start_sequence: cursor.after + 1 },
            ack_policy: AckPolicy::None,
            inactive_threshold: 6 * PULSE,
            memory_storage: true,
            num_replicas: 1,
            ..Default::default()
        };
        let consumer = self.reports.create_consumer(config).await.map_err(lapse)?;
        let messages = consumer
            .stream()
            .max_messages_per_batch(READ_AHEAD)
            .heartbeat(PULSE)
            .expires(4 * PULSE)
            .messages()
            .await
            .map_err(lapse)?;
        Ok(Reports { fleet: self.clone(), messages, connections, count: 0, cursor })
    }
}

/// The task is another worker's now, or its job has gone.
fn superseded() -> Error {
    Error::new(ErrorKind::Forbidden, "the task is not this worker's any more")
}

impl Reporter {
    /// It waits for a server that is away, and fails with `Forbidden` once the task is not this worker's.
    pub async fn send(&mut self, events: Vec<Box<RawValue>>, end: Option<End>) -> Result<()> {
        self.append(None, events, end).await?.map_err(|_| superseded())
    }

    /// The same look, for a task that has nothing to report.
    pub async fn check_standing(&self) -> Result<()> {
        match self.fleet.last_on(&self.ticket.subject(REPORT)).await {
            Ok(last) if last.as_ref().is_none_or(|last| last.sequence != self.after) => Err(superseded()),
            _ => Ok(()),
        }
    }

    /// Returns its name in the store.
    pub async fn upload(&self, file: &std::path::Path) -> Result<String> {
        persist(|| self.fleet.upload(&self.ticket.lane, file)).await
    }

    /// The inner error has what is last on the subject in place of this worker's report.
    async fn append(
        &mut self,
        worker: Option<(String, String)>,
        events: Vec<Box<RawValue>>,
        end: Option<End>,
    ) -> Result<Result<(), Option<StreamMessage>>> {
        let id = format!("{}-{}{}", self.delivery, self.part, if end.is_some() { LAST } else { "" });
        let report = Report { delivery: self.delivery.clone(), part: self.part, worker, events, end };
        let payload = persist(|| self.fleet.seal(&self.ticket.lane, &report)).await?;
        let stored = persist(|| self.publish(&id, &payload)).await?;
        Ok(stored.map(|sequence| (self.after, self.part) = (sequence, self.part + 1)))
    }

    async fn publish(&self, id: &str, payload: &Bytes) -> Result<Result<u64, Option<StreamMessage>>> {
        let (subject, mut connections) = (self.ticket.subject(REPORT), self.fleet.connections());
        let message =
            PublishMessage::build().message_id(id).expected_last_subject_sequence(self.after).payload(payload.clone());
        let stored = async { self.fleet.jetstream.send_publish(subject.clone(), message).await?.await };
        match tokio::select! { stored = stored => stored, _ = connections.changed() => return Err(lapse("it has restarted")) }
        {
            Ok(stored) if stored.sequence > 0 => Ok(Ok(stored.sequence)),
            Err(error) if error.kind() != PublishErrorKind::WrongLastSequence => Err(lapse(error)),
            // An earlier try may have got there, and only its answer been lost.
            _ => Ok(match self.fleet.last_on(&subject).await? {
                Some(last) if id_of(&last) == id => Ok(last.sequence),
                last => Err(last),
            }),
        }
    }
}

/// A task's orders, as a worker hears them.
pub struct Instructions {
    fleet: Fleet,
    subject: String,
    live: async_nats::Subscriber,
}

impl Instructions {
    /// Those that are sent while the connection is down are missed here, and found by [`Self::latest`].
    pub async fn next(&mut self) -> Orders {
        let Some(message) = self.live.next().await else { return std::future::pending().await };
        self.fleet.unseal(&message.payload).await.unwrap_or_default()
    }

    pub async fn latest(&self) -> Orders {
        let Ok(Some(message)) = self.fleet.last_on(&self.subject).await else { return Orders::default() };
        self.fleet.unseal(&message.payload).await.unwrap_or_default()
    }
}

/// How far a job's reports have been read, in a stream that was made at that time.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Cursor {
    born: i64,
    after: u64,
}

pub struct Reports {
    fleet: Fleet,
    messages: pull::Stream,
    connections: watch::Receiver<()>,
    count: u64,
    /// It lies after the report that was returned last.
    pub cursor: Cursor,
}

impl Reports {
    /// A report that cannot be read comes with why.
    pub async fn next(&mut self) -> Result<(Ticket, Result<Report>)> {
        loop {
            let message =
                tokio::select! { message = self.messages.next() => message, _ = self.connections.changed() => None };
            let message = message.ok_or_else(|| lapse("it has restarted"))?.map_err(lapse)?;
            let place = message.info().map_err(lapse)?;
            self.count += 1;
            if place.consumer_sequence != self.count {
                return Err(lapse("a report went missing"));
            }
            let report = match self.fleet.unseal(&message.payload).await {
                Err(error) if error.kind == ErrorKind::Unavailable => return Err(error),
                report => report,
            };
            self.cursor.after = place.stream_sequence;
            if let Some(ticket) = Ticket::in_subject(&message.subject) {
                return Ok((ticket, report));
            }
        }
    }
}
