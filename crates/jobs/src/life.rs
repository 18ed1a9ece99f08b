//! A job's runs: starting one, seeing it to its one ending, and stopping it.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use segue_hub::{Anchor, Hub, blocking, directory, now};
use segue_model::{
    Accepted, Ending, Environment, Error, ErrorKind, Event, Flow, JobSpec, Outcome, Outline, Plan, Prompt, Result,
    Settings, Target, ThreadInfo,
};
use tokio_util::sync::CancellationToken;

use crate::remote::Remote;
use crate::run::{self, Finish, Run, Terms, memo};
use crate::{Jobs, Live, batch, flow, json, landing, lock, race, text_block};

const MAX_PARALLEL: usize = 256;
const MAX_ON_WORKERS: usize = 10_000;

/// Finds all that is wrong with a job, and settles what it has left open.
fn prepare(hub: &Hub, spec: &mut JobSpec) -> Result<Outline> {
    let most = if spec.flags.nats.is_some() { MAX_ON_WORKERS } else { MAX_PARALLEL };
    if [spec.parallel, spec.per_agent].into_iter().flatten().any(|count| !(1..=most).contains(&count)) {
        return Err(Error::usage(format!("1 to {most} tasks can run at once")));
    }
    let flags = &mut spec.flags;
    flags.cwd = directory(&flags.cwd)?;
    match &mut spec.plan {
        Plan::Race(plan) => race::prepare(hub, plan, flags),
        Plan::Flow(plan) => flow::prepare(hub, plan, flags),
        Plan::Batch(plan) => batch::prepare(hub, plan, flags),
        Plan::Landing(plan) => landing::prepare(hub, plan, flags),
    }
}

impl Jobs {
    pub(crate) async fn outline(&self, spec: JobSpec) -> Result<Outline> {
        match &spec.plan {
            // A graph can be drawn without the inputs and the agents.
            Plan::Flow(plan) => flow::outline(plan),
            _ => Ok(self.prepared(spec).await?.1),
        }
    }

    async fn prepared(&self, mut spec: JobSpec) -> Result<(JobSpec, Outline)> {
        let hub = self.hub.clone();
        crate::remote::muster(&mut spec.flags).await?;
        blocking(move || prepare(&hub, &mut spec).map(|outline| (spec, outline))).await
    }

    pub(crate) async fn start(self: &Arc<Self>, command: &str, mut spec: JobSpec) -> Result<String> {
        let _alone = self.starting.lock().await;
        if let Some(reply) = self.hub.store().reply(command)? {
            return Ok(reply);
        }
        let name = if let Target::Named(name) = std::mem::take(&mut spec.flags.target) { Some(name) } else { None };
        let (mut spec, outline) = self.prepared(spec).await?;
        let (flags, cwd) = (spec.flags.clone(), spec.flags.cwd.clone());
        spec.flags.env = Environment::default();
        let segue_repo::Location { root, project } = segue_repo::locate(&cwd);
        self.hub.check_free(name.as_deref(), &project)?;
        let (id, settings) = (self.hub.new_thread_id()?, Settings { cwd, root, ..Settings::default() });
        let created = Event::ThreadCreated { name, project, settings: settings.clone(), job: None };
        let events = vec![created, Event::JobPlanned { spec: spec.into() }];
        self.begin(command, ThreadInfo { id, settings, ..ThreadInfo::default() }, &flags, outline, events).await
    }

    pub(crate) async fn resume(
        self: &Arc<Self>,
        command: &str,
        job: &str,
        flags: &Prompt,
        mended: Option<Flow>,
    ) -> Result<String> {
        let _alone = self.starting.lock().await;
        if let Some(reply) = self.hub.store().reply(command)? {
            return Ok(reply);
        }
        let job = self.idle_job(job)?;
        if self.hub.store().memo(&job.id, run::PRUNED)? == Some(true) {
            return Err(Error::usage(format!("job {} was pruned, so its tasks have nowhere to go on", job.id))
                .hint("Their work can still be landed."));
        }
        if flags.nats.is_some() && run::spec_of(&self.hub, &job.id)?.flags.nats.is_none() {
            return Err(Error::usage(format!("job {} did not begin on workers, and cannot go on there", job.id)));
        }
        let mut events = vec![Event::Seen { turns: vec![job.turns] }];
        let mut outline = self.hub.store().memo(&job.id, run::OUTLINE)?.unwrap_or_default();
        if let Some(mended) = mended {
            let mut spec = run::spec_of(&self.hub, &job.id)?;
            let Plan::Flow(plan) = &mut spec.plan else {
                return Err(Error::usage(format!("{} is not a flow", job.id)));
            };
            plan.file = mended.file;
            plan.inputs.extend(mended.inputs);
            (spec.flags.env, spec.flags.trust) = (flags.env.clone(), flags.trust);
            spec.flags.nats = spec.flags.nats.map(|own| flags.nats.clone().unwrap_or(own));
            (spec, outline) = self.prepared(spec).await?;
            spec.flags.env = Environment::default();
            events.push(Event::JobPlanned { spec: spec.into() });
        } else if job.outcome == Some(Outcome::Done) {
            return Err(Error::usage(format!("job {} is done, and has nothing to resume", job.id)));
        }
        self.begin(command, job, flags, outline, events).await
    }

    async fn begin(
        self: &Arc<Self>,
        command: &str,
        job: ThreadInfo,
        flags: &Prompt,
        outline: Outline,
        mut events: Vec<Event>,
    ) -> Result<String> {
        let trusted = flags.trust.then(|| self.hub.digest_of_config(&job.settings.root)).transpose()?.flatten();
        let (turn, settings) = (job.turns + 1, Settings { trusted: trusted.clone(), ..job.settings });
        let anchor = self.hub.cast_anchor(&flags.env).await?;
        // Followers begin after the plan, which may be megabytes.
        let after = self.hub.cursor() + events.len() as u64;
        let terms =
            Terms { on_ask: flags.on_ask, detached: flags.detached, trusted, started: now(), nats: flags.nats.clone() };
        let content = vec![text_block(&outline.title)];
        events.extend([
            Event::Prompt { content, settings: settings.clone(), on_ask: flags.on_ask, queued: false },
            Event::TurnStarted { settings },
            anchor.memo(),
            memo(run::TERMS, terms),
            memo(run::OUTLINE, Outline { done_before: self.hub.store().tally(&job.id)?.done, ..outline }),
        ]);
        let reply = json(Accepted { thread: job.id.clone(), turn, after })?;
        if let Err(error) = self.hub.append(&job.id, Some(turn), events, Some((command, &reply))) {
            self.hub.weigh_anchor(anchor).await;
            return Err(error);
        }
        self.launch(job.id, Some((anchor, flags.env.clone())));
        Ok(reply)
    }

    pub(crate) fn launch(self: &Arc<Self>, job: String, anchored: Option<(Anchor, Environment)>) {
        let (jobs, live, errand) = (self.clone(), Live::default(), self.hub.errand());
        lock(&self.live).insert(job.clone(), live.clone());
        tokio::spawn(async move {
            let (hub, _errand) = (&jobs.hub, errand);
            let (anchor, env) = match anchored {
                None => hub.recover_anchor(&job).await,
                anchored => anchored,
            }
            .unzip();
            let lost = || interrupted("its environment is gone, as after a restart of the machine");
            let run = env.map(|env| Run::load(hub.clone(), &job, env, live.stop.clone()));
            let finish = match &run {
                Some(Ok((run, plan))) => drive(run, plan).await,
                Some(Err(error)) => Ending::from(error.clone()).into(),
                None => lost(),
            };
            let _ = run::persist(hub, || end(hub, &job, &finish)).await;
            lock(&jobs.live).remove(&job);
            if let Some(anchor) = anchor {
                hub.weigh_anchor(anchor).await;
            }
            if let Some(Ok((run, _))) = run {
                run.tidy().await;
            }
            live.ended.cancel();
        });
    }

    /// Returns what tells of the run's end, if one is going on.
    pub(crate) fn cancel(&self, job: &ThreadInfo) -> Result<Option<CancellationToken>> {
        let Some(Live { stop, ended }) = lock(&self.live).get(&job.id).cloned() else { return Ok(None) };
        self.hub.append(&job.id, job.running, vec![memo(run::CANCELLED, job.running)], None)?;
        stop.cancel();
        Ok(Some(ended))
    }

    pub(crate) async fn prune(&self, job: &str, env: Environment) -> Result<u64> {
        let (hub, job, _errand) = (self.hub.clone(), self.idle_job(job)?, self.hub.errand());
        for part in hub.live_parts(&job.id)? {
            if hub.existing(&part)?.status == segue_model::Status::Idle {
                crate::task::send(&hub, segue_model::Command::Close { thread: part }).await?;
            }
        }
        blocking(move || {
            let mut count = 0;
            for id in hub.store().task_threads(&job.id)? {
                let thread = hub.existing(&id)?;
                for worktree in thread.settings.worktree.iter().filter(|worktree| worktree.dir.exists()) {
                    let kept = |error: Error| Error::usage(format!("{} is kept: {error}", worktree.dir.display()));
                    hub.rescue_worktree(&thread, worktree, &env).map_err(kept)?;
                    count += 1;
                    (count == 1).then(|| hub.append(&job.id, None, vec![memo(run::PRUNED, true)], None)).transpose()?;
                }
            }
            Ok(count)
        })
        .await
    }

    fn idle_job(&self, id: &str) -> Result<ThreadInfo> {
        let job = self.existing(id)?;
        match job.running {
            Some(_) => {
                Err(Error::usage(format!("job {id} is still running"))
                    .hint(format!("Follow it with: segue watch {id}")))
            }
            None => Ok(job),
        }
    }
}

fn interrupted(why: &str) -> Finish {
    Ending::because(Outcome::Interrupted, why).into()
}

async fn drive(run: &Run, plan: &Plan) -> Finish {
    let work = async {
        if let Some(nats) = &run.flags.nats {
            let _ = run.remote.set(Remote::join(run, nats).await?);
        }
        match plan {
            Plan::Race(plan) => race::run(run, "", plan, run.flags.clone()).await,
            Plan::Flow(plan) => run.watching_files(flow::run(run, plan)).await,
            Plan::Batch(plan) => run.watching_files(batch::run(run, plan)).await,
            Plan::Landing(plan) => landing::run(run, plan).await,
        }
    };
    let finish = tokio::select! {
        biased;
        () = run.hub.halted() => return interrupted("the daemon was stopped"),
        finish = AssertUnwindSafe(work).catch_unwind() => finish,
    };
    let finish = match finish {
        Ok(Ok(finish)) => finish,
        Ok(Err(error)) if error.kind == ErrorKind::Unavailable => return interrupted(&error.message),
        Ok(Err(error)) => Ending { misuse: false, ..error.into() }.into(),
        Err(_) => interrupted("its task failed"),
    };
    if finish.ending.outcome != Outcome::Done {
        run.cancel_strays().await;
    }
    if let Some(remote) = run.remote.get() {
        remote.clear().await;
    }
    if finish.ending.outcome == Outcome::Done {
        return finish;
    }
    if run.stop.is_cancelled() { Finish { ending: Ending::new(Outcome::Cancelled), ..finish } } else { finish }
}

fn end(hub: &Hub, job: &str, Finish { ending, result, .. }: &Finish) -> Result<()> {
    let (store, mut ending) = (hub.store(), ending.clone());
    let terms: Terms = store.memo(job, run::TERMS)?.unwrap_or_default();
    ending.duration_ms = now().saturating_sub(terms.started);
    // A short job may end before its own client has begun to follow it.
    let is_abandoned = ending.duration_ms > 1000 && !store.is_followed(job);
    ending.unseen = ending.outcome != Outcome::Cancelled && (terms.detached || is_abandoned);
    if ending.outcome != Outcome::Done {
        ending.hint.get_or_insert(format!("Go on with what is not done: segue jobs resume {job}"));
    }
    let last = [memo(run::RESULT, result), Event::TurnEnded(ending.into())];
    hub.append(job, hub.existing(job)?.running, hub.withdrawals(job)?.into_iter().chain(last).collect(), None)
}
