//! What a job and its workers say to each other, on NATS JetStream.
//!
//! A task waits in a work queue until a worker acknowledges it. Its reports go onto a subject of their own, each on the
//! condition that the one before is still the last. So a worker that was given up for lost cannot add to them once
//! another has begun, and of all who ever had the task, one ends it.

mod files;
mod joining;
mod messages;
mod queue;
mod reports;
mod roster;

use std::time::Duration;

use async_nats::jetstream::{self, kv, object_store, stream};
pub use joining::{take_secrets, without_secrets};
pub use messages::{End, Files, Made, Orders, Report, Task, Ticket};
pub use queue::{Delivery, Queue};
pub use reports::{Claim, Cursor, Instructions, Reporter, Reports};
pub use roster::ROLL_CALL;
use segue_model::{Error, ErrorKind, Result};
use tokio::sync::watch;

/// What nobody has cleared away goes after this long.
const LIFE: Duration = Duration::from_secs(7 * 24 * 3600);
const RETRY_PAUSE: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub struct Fleet {
    client: async_nats::Client,
    jetstream: jetstream::Context,
    tasks: stream::Stream,
    reports: stream::Stream,
    files: object_store::ObjectStore,
    roster: kv::Store,
    connections: watch::Receiver<()>,
}

/// What may well work when it is tried again.
fn lapse(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Unavailable, format!("the NATS server does not serve: {cause}"))
}

impl Fleet {
    /// It changes each time that the connection is made anew, after which whatever was on its way may be lost.
    pub fn connections(&self) -> watch::Receiver<()> {
        let mut connections = self.connections.clone();
        connections.mark_unchanged();
        connections
    }

    /// Takes all of a job off the server. The tasks go first, so that none is begun after its reports have gone.
    pub async fn clear(&self, lane: &str) -> Result<()> {
        self.tasks.purge().filter(format!("segue.task.*.{lane}")).await.map_err(lapse)?;
        self.reports.purge().filter(format!("segue.job.{lane}.>")).await.map_err(lapse)?;
        self.remove_files(lane).await
    }
}
