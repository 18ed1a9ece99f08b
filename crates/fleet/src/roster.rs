//! Which workers there are. Each writes its own row again and again, and one that has gone lapses.

use std::collections::HashMap;
use std::time::Duration;

use async_nats::jetstream::consumer::{AckPolicy, pull};
use futures_util::{StreamExt, TryStreamExt};
use segue_model::{Result, WorkerRow};

use crate::{Fleet, lapse};

pub const ROLL_CALL: Duration = Duration::from_secs(5);

impl Fleet {
    pub async fn enrol(&self, worker: &WorkerRow) -> Result<()> {
        self.roster.put(&worker.id, serde_json::to_vec(worker)?.into()).await.map(drop).map_err(lapse)
    }

    pub async fn leave(&self, worker: &str) -> Result<()> {
        self.roster.delete(worker).await.map_err(lapse)
    }

    /// In the order of their names.
    pub async fn workers(&self) -> Result<Vec<WorkerRow>> {
        let read = async {
            let config = pull::Config {
                ack_policy: AckPolicy::None,
                inactive_threshold: ROLL_CALL,
                memory_storage: true,
                num_replicas: 1,
                ..Default::default()
            };
            let consumer = self.roster.stream.create_consumer(config).await.map_err(lapse)?;
            let count = consumer.cached_info().num_pending as usize;
            let rows = consumer.fetch().max_messages(2 * count + 1).messages().await.map_err(lapse)?;
            // A row may be written anew meanwhile, and then the later counts.
            rows.map_ok(|row| (row.message.subject.to_string(), row.message.payload))
                .try_collect::<HashMap<_, _>>()
                .await
                .map_err(lapse)
        };
        let rows = tokio::time::timeout(ROLL_CALL, read).await.map_err(|_| lapse("it does not answer"))??;
        let mut workers: Vec<WorkerRow> =
            rows.into_values().filter_map(|row| serde_json::from_slice(&row).ok()).collect();
        workers.sort_by(|a, b| (&a.name, &a.id).cmp(&(&b.name, &b.id)));
        Ok(workers)
    }

    /// Returns once the worker has heard.
    pub async fn drain(&self, worker: &str) -> Result<()> {
        let heard = self.client.request(format!("segue.drain.{worker}"), Default::default()).await;
        heard.map(drop).map_err(|_| {
            segue_model::Error::not_found(format!("the worker {worker} does not answer, and may have gone"))
        })
    }

    /// Never returns. It calls back each time that the worker is told to drain.
    pub async fn await_drain<T>(&self, worker: &str, drain: impl Fn()) -> T {
        if let Ok(mut requests) = self.client.subscribe(format!("segue.drain.{worker}")).await {
            while let Some(request) = requests.next().await {
                drain();
                if let Some(reply) = request.reply {
                    let _ = self.client.publish(reply, Default::default()).await;
                }
            }
        }
        std::future::pending().await
    }

    /// Sends what is still in the connection's buffer, if the server is there.
    pub async fn flush(&self) {
        let _ = tokio::time::timeout(ROLL_CALL, self.client.flush()).await;
    }
}
