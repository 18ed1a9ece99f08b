//! `worker`: being one, listing them and draining one.

use std::time::Duration;

use segue_client::Client;
use segue_fleet::Fleet;
use segue_model::{Environment, Error, Nats, Result, WorkerRow};
use segue_worker::{Terms, Worker};

use crate::args::machines::{self as args, WorkerCommand};
use crate::follow::Interrupts;
use crate::{context, stdio, view};

const LEAST_LEASE_MS: u64 = 1000;

/// A secret in the address goes into `env`.
pub fn server(args: args::Nats, env: &mut Environment) -> Result<Option<Nats>> {
    let Some(url) = args.nats else { return Ok(None) };
    let [creds, ca, cert, key] = [args.nats_creds, args.nats_ca, args.nats_cert, args.nats_key]
        .map(|file| file.as_deref().map(context::at_daemon).transpose());
    Ok(Some(Nats { url: segue_fleet::without_secrets(&url, env)?, creds: creds?, ca: ca?, cert: cert?, key: key? }))
}

pub async fn worker(client: Client, mut args: args::Worker) -> Result<()> {
    let mut caller = context::caller()?;
    args.nats.nats = args.nats.nats.or(caller.env.get("NATS_URL").map(Into::into));
    let nats =
        server(args.nats, &mut caller.env)?.ok_or_else(|| Error::usage("name the NATS server with --nats URL"))?;
    let fleet = Fleet::join(&nats, &segue_fleet::take_secrets(&mut caller.env)).await?;
    match args.command {
        Some(WorkerCommand::List { json }) => return list(fleet.workers().await?, json.json),
        Some(WorkerCommand::Drain { worker }) => return drain(&fleet, &worker).await,
        None if args.lease < LEAST_LEASE_MS => return Err(Error::usage("a lease is at least 1s")),
        None => {}
    }
    let terms = Terms {
        name: args.name.unwrap_or_else(context::machine_name),
        agents: args.agent,
        allow: args.allow,
        allow_commands: args.allow_command,
        sandbox: args.sandbox,
        parallel: args.parallel.into(),
        lease: Duration::from_millis(args.lease),
    };
    let mut interrupts = Interrupts::catch()?.or_termination(true)?;
    let worker = Worker::new(client, caller, fleet, terms, view::tell).await?;
    let Terms { name, agents, allow, parallel, .. } = &worker.terms;
    let is_ready = || {
        view::tell(&format!(
            "{name} takes tasks for {}, {parallel} at once, allowing at most {allow}. Ctrl-C drains it.",
            agents.join(", ")
        ))
    };
    let signals = async {
        interrupts.next().await;
        view::tell("Finishing its tasks. Press Ctrl-C again to hand them to other workers.");
        worker.draining.cancel();
        interrupts.next().await;
        worker.quitting.cancel();
        std::future::pending().await
    };
    tokio::select! { served = worker.serve(is_ready) => served, never = signals => never }
}

fn list(workers: Vec<WorkerRow>, json: bool) -> Result<()> {
    let cells = |worker: &WorkerRow| {
        let state =
            format!("{} of {}{}", worker.running, worker.parallel, if worker.draining { ", draining" } else { "" });
        [
            worker.id.clone(),
            worker.name.clone(),
            state,
            worker.finished.to_string(),
            worker.allow.to_string(),
            worker.agents.join(", "),
        ]
    };
    match json {
        true => stdio::json(&workers),
        false => view::table(
            ["WORKER", "NAME", "RUNNING", "FINISHED", "ALLOW", "AGENTS"],
            workers.iter().map(cells).collect(),
            "No worker is there. Start one with: segue worker --nats URL",
        ),
    }
}

async fn drain(fleet: &Fleet, wanted: &str) -> Result<()> {
    let workers = fleet.workers().await?;
    match workers.iter().filter(|worker| worker.id == wanted || worker.name == wanted).collect::<Vec<_>>()[..] {
        [worker] => fleet
            .drain(&worker.id)
            .await
            .map(|()| view::tell(&format!("{} finishes its tasks, and then leaves.", worker.name))),
        [] => Err(Error::not_found(format!("there is no worker `{wanted}`")).hint("`segue worker list` shows them.")),
        _ => Err(Error::usage(format!("several workers are named {wanted}"))
            .hint("Name one by its id, from `segue worker list`.")),
    }
}
