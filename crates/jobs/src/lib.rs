//! Races, flows, batches and landings.
//!
//! Each is plain async code over a [`run::Run`], which keeps every result and decision in the log. A daemon that takes
//! over runs that code again from the top, and gets from the log whatever has happened already.

mod batch;
mod flow;
mod landing;
mod life;
mod queries;
mod race;
mod remote;
mod run;
mod schema;
mod slots;
mod task;
mod template;
mod trees;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use segue_hub::{Hub, Peer, blocking};
use segue_model::{Cancelled, Command, Error, JobKind, Others, Request, Result, ThreadInfo};
use serde::Serialize;
use tokio_util::sync::CancellationToken;

/// The hub's commands, with those for jobs on top.
pub struct Jobs {
    hub: Arc<Hub>,
    live: Mutex<HashMap<String, Live>>,
    /// Held from the look for an earlier result of a command that starts a run, until its own is committed.
    starting: tokio::sync::Mutex<()>,
}

#[derive(Clone, Default)]
struct Live {
    stop: CancellationToken,
    ended: CancellationToken,
}

impl Jobs {
    /// Takes over the jobs that an earlier daemon left running.
    pub fn open(hub: Arc<Hub>) -> Result<Arc<Self>> {
        let jobs = Arc::new(Self { hub, live: Mutex::default(), starting: Default::default() });
        jobs.hub.store().running_jobs()?.into_iter().for_each(|job| jobs.launch(job, None));
        Ok(jobs)
    }

    pub fn hub(&self) -> &Arc<Hub> {
        &self.hub
    }

    pub async fn execute(self: &Arc<Self>, mut request: Request, peer: &Peer) -> Result<String> {
        if request.command.prompt_mut().is_none_or(|prompt| prompt.uploads.is_empty()) {
            return self.dispatch(request, peer).await;
        }
        peer.may_send(&request.command)?;
        let id = request.id.clone();
        let reply = async {
            request.command.prompt_mut().into_iter().try_for_each(|prompt| self.hub.take_uploads(&id, prompt))?;
            self.dispatch(request, peer).await
        };
        reply.await.inspect_err(|_| {
            // A repeat that fails must not take the files from the first.
            if let Ok(None) = self.hub.store().reply(&id) {
                self.hub.drop_uploads(&id);
            }
        })
    }

    async fn dispatch(self: &Arc<Self>, Request { id, mut command }: Request, peer: &Peer) -> Result<String> {
        use Command::*;
        let job = match &command {
            Cancel { thread, .. } | Close { thread } | Remove { thread, .. } | Diff { thread, .. } => {
                self.job(thread)?
            }
            Undo(undo) => self.job(&undo.thread)?,
            _ => None,
        };
        let is_own =
            matches!(command, StartJob(_) | OutlineJob(_) | ResumeJob { .. } | JobResults { .. } | PruneJob { .. });
        if is_own || job.is_some() {
            peer.may_send(&command)?;
        }
        match (&mut command, job) {
            (StartJob(spec), _) => return self.start(&id, spec.as_ref().clone()).await,
            (OutlineJob(spec), _) => return json(self.outline(spec.as_ref().clone()).await?),
            (ResumeJob { job, flags, flow }, _) => return self.resume(&id, job, flags, flow.take()).await,
            (JobResults { job, turn, file, format }, _) => {
                let (jobs, job, turn, file, format) = (self.clone(), job.clone(), *turn, file.clone(), *format);
                let opened = std::fs::File::options().write(true).truncate(true).open(&file);
                let out = std::io::BufWriter::new(opened.map_err(|error| Error::file("write", &file, error))?);
                return json(blocking(move || jobs.write_results(&job, turn, format, out)).await?);
            }
            (PruneJob { job, env }, _) => return json(self.prune(job, env.clone()).await?),
            (Cancel { turn, .. }, Some(job)) => {
                let turns = Vec::from_iter(job.running.filter(|running| turn.is_none_or(|turn| turn == *running)));
                turns.iter().try_for_each(|_| self.cancel(&job).map(drop))?;
                let background =
                    job.running.is_none() && remote::recall(&self.hub, &job.id, &Default::default()).await?;
                return json(Cancelled { turns, background });
            }
            (Remove { env, .. }, Some(job)) if job.running.is_none() => {
                // A server that is gone for good must not keep the job here.
                let _ = remote::recall(&self.hub, &job.id, env).await;
            }
            (Close { .. } | Remove { .. }, Some(job)) => {
                if let Some(ended) = self.cancel(&job)? {
                    ended.cancelled().await;
                }
            }
            (Diff { thread, .. }, Some(job)) if job.kind == Some(JobKind::Race) => {
                *thread = self.attempt(&job.id, None)?.thread.unwrap_or_default();
            }
            // Its snapshots hold what it wrote, and nothing else.
            (Undo(undo), Some(job)) if job.kind == Some(JobKind::Landing) => undo.others = Others::Take,
            _ => {}
        }
        self.hub.execute(Request { id, command }, peer).await
    }

    fn job(&self, id: &str) -> Result<Option<ThreadInfo>> {
        Ok(self.hub.store().thread(id)?.filter(|thread| thread.kind.is_some()))
    }
}

fn json(reply: impl Serialize) -> Result<String> {
    Ok(serde_json::to_string(&reply)?)
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn text_block(text: &str) -> serde_json::Value {
    serde_json::json!({"type": "text", "text": text})
}

/// Marks another's words as data.
fn quoted(text: &str) -> String {
    text.lines().map(|line| format!("| {line}\n")).collect()
}
