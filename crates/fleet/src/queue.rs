//! The work queue. Each agent has a subject and a consumer, which all workers that have the agent share.

use std::time::Duration;

use async_nats::jetstream::consumer::{PullConsumer, pull};
use async_nats::jetstream::message::PublishMessage;
use async_nats::jetstream::{AckKind, Message};
use futures_util::StreamExt;
use segue_model::Result;

use crate::{Fleet, Task, Ticket, lapse};

/// How long one request for a task stays open.
const LONGEST_PULL: Duration = Duration::from_secs(20);
const MAX_WORKERS: i64 = 100_000;

/// An agent's name as one word of a subject.
fn word(agent: &str) -> String {
    agent
        .bytes()
        .map(|byte| {
            if byte.is_ascii_alphanumeric() || byte == b'-' {
                char::from(byte).to_string()
            } else {
                format!("_{byte:02x}")
            }
        })
        .collect()
}

pub struct Queue {
    fleet: Fleet,
    consumer: PullConsumer,
}

/// A task that is this worker's until its lease runs out.
pub struct Delivery {
    fleet: Fleet,
    message: Message,
    lease: Duration,
}

impl Fleet {
    /// A repeat does no harm. The server drops it, or else the worker that finds the task ended.
    pub async fn submit(&self, task: &Task) -> Result<()> {
        let (agent, ticket) = (task.prompt.agent.as_deref().unwrap_or_default(), &task.ticket);
        let message =
            PublishMessage::build().message_id(ticket.subject("task")).payload(self.seal(&ticket.lane, task).await?);
        let sent = self.jetstream.send_publish(format!("segue.task.{}.{}", word(agent), ticket.lane), message).await;
        sent.map_err(lapse)?.await.map(drop).map_err(lapse)
    }

    /// A task goes to another worker once its own has been silent for the `lease`. Without `insist`, one that is set stays.
    pub async fn queue(&self, agent: &str, lease: Duration, insist: bool) -> Result<Queue> {
        let config = pull::Config {
            durable_name: Some(word(agent)),
            filter_subject: format!("segue.task.{}.*", word(agent)),
            ack_wait: lease,
            max_ack_pending: -1,
            max_waiting: MAX_WORKERS,
            ..Default::default()
        };
        let consumer = if insist {
            self.tasks.create_consumer(config).await
        } else {
            self.tasks.get_or_create_consumer(&word(agent), config).await
        };
        Ok(Queue { fleet: self.clone(), consumer: consumer.map_err(lapse)? })
    }
}

impl Queue {
    /// One task if there is any, or with `wait`, if one comes soon.
    pub async fn next(&self, wait: bool) -> Result<Option<Delivery>> {
        let mut connections = self.fleet.connections();
        let pull = async {
            let mut batch = match wait {
                true => self.consumer.batch().max_messages(1).expires(LONGEST_PULL).messages().await,
                false => self.consumer.fetch().max_messages(1).expires(LONGEST_PULL).messages().await,
            }
            .map_err(lapse)?;
            batch.next().await.transpose().map_err(lapse)
        };
        let message = tokio::select! { message = pull => message?, _ = connections.changed() => return Err(lapse("it has restarted")) };
        Ok(message.map(|message| Delivery {
            fleet: self.fleet.clone(),
            message,
            lease: self.consumer.cached_info().config.ack_wait,
        }))
    }
}

impl Delivery {
    pub async fn task(&self) -> Result<Task> {
        self.fleet.unseal(&self.message.payload).await
    }

    /// It can be read even when the task cannot.
    pub fn ticket(&self) -> Option<Ticket> {
        Ticket::in_subject(self.message.headers.as_ref()?.get(async_nats::header::NATS_MESSAGE_ID)?.as_str())
    }

    /// How often the task has been handed out.
    pub fn count(&self) -> i64 {
        self.message.info().map_or(1, |info| info.delivered)
    }

    /// Never returns.
    pub async fn renew_lease<T>(&self) -> T {
        let mut connections = self.fleet.connections();
        loop {
            let _ = tokio::time::timeout((self.lease / 3).min(crate::ROLL_CALL), connections.changed()).await;
            let _ = self.message.ack_with(AckKind::Progress).await;
        }
    }

    /// If this is lost, the next worker to get the task finds it ended.
    pub async fn finish(self) {
        let _ = self.message.ack().await;
    }

    pub async fn hand_back(self, after: Option<Duration>) {
        let _ = self.message.ack_with(AckKind::Nak(after)).await;
    }
}
