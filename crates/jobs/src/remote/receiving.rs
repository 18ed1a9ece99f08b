//! Putting the workers' reports into their threads, each exactly once.

use std::sync::Arc;

use segue_fleet::{Cursor, End, Fleet, Report, Ticket};
use segue_hub::Hub;
use segue_model::{Ending, Event, Outcome, Result};
use serde::{Deserialize, Serialize};

use super::RETRY_PAUSE;
use crate::run::memo;

const CURSOR: &str = "/reports";
/// After a restart, up to this many reports are read again and passed over.
const CURSOR_LAG: u64 = 500;

/// How far a ticket has got. It is committed with the events of each report.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    /// Each go at it. Only the last counts.
    pub deliveries: Vec<String>,
    part: u64,
    /// The id and name of the worker that has it.
    pub worker: Option<(String, String)>,
    pub end: Option<End>,
}

impl Progress {
    fn key(ticket: &Ticket) -> String {
        format!("progress/{}/{}", ticket.turn, ticket.round)
    }

    pub fn of(hub: &Hub, ticket: &Ticket) -> Result<Self> {
        Ok(hub.store().memo(&ticket.thread, &Self::key(ticket))?.unwrap_or_default())
    }
}

pub async fn receive(hub: Arc<Hub>, fleet: Fleet, job: String, lane: String) {
    let mut cursor = hub.store().memo(&job, CURSOR).ok().flatten().unwrap_or_default();
    // Neither a server that is away nor a full disk loses a report, since the cursor stays before it.
    while read(&hub, &fleet, &job, &lane, &mut cursor).await.is_err() {
        tokio::time::sleep(RETRY_PAUSE).await;
    }
}

async fn read(hub: &Hub, fleet: &Fleet, job: &str, lane: &str, cursor: &mut Cursor) -> Result<()> {
    let mut reports = fleet.reports(lane, *cursor).await?;
    for count in 1_u64.. {
        let (ticket, report) = reports.next().await?;
        apply(hub, job, &ticket, report)?;
        *cursor = reports.cursor;
        if count % CURSOR_LAG == 0 {
            hub.append(job, None, vec![memo(CURSOR, *cursor)], None)?;
        }
    }
    Ok(())
}

fn apply(hub: &Hub, job: &str, ticket: &Ticket, report: Result<Report>) -> Result<()> {
    let thread = hub
        .store()
        .thread(&ticket.thread)?
        .filter(|thread| thread.job.as_deref() == Some(job) && thread.away() == Some(ticket.turn));
    let (mut progress, mut own) = (Progress::of(hub, ticket)?, vec![]);
    let Some(thread) = thread.filter(|_| progress.end.is_none()) else { return Ok(()) };
    let Report { delivery, part, worker, events, end } = match report {
        Ok(report) => report,
        Err(error) => {
            progress.end = Some(End {
                ending: Ending::because(Outcome::Failed, format!("a worker's report cannot be read: {error}")),
                made: None,
            });
            return hub.relay(&thread, vec![memo(&Progress::key(ticket), progress)], &[]);
        }
    };
    match worker {
        Some((id, name)) if !progress.deliveries.contains(&delivery) => {
            let name = segue_model::title_of(&name);
            if let Some((_, lost)) = progress.worker.replace((id, name.clone())) {
                let ending = Ending::because(
                    Outcome::Interrupted,
                    format!("the worker {lost} was lost, so the task starts again from a clean tree"),
                );
                own = hub.withdrawals(&thread.id)?;
                own.push(Event::Continued { ending: ending.into(), settings: thread.settings.clone() });
            }
            own.push(Event::Assigned { worker: name });
            progress.deliveries.push(delivery);
        }
        None if progress.deliveries.last() == Some(&delivery) && part > progress.part => {}
        _ => return Ok(()),
    }
    (progress.part, progress.end) = (part, end);
    own.push(memo(&Progress::key(ticket), progress));
    hub.relay(&thread, own, &events)
}
