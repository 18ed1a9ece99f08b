//! The source's part in a move.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use segue_model::{Bearings, Departing, Environment, Error, Freight, Manifest, Result, ThreadInfo};
use segue_repo::Snapshots;

use crate::actor::Task;
use crate::snapshots::toolchain;
use crate::{Hub, queries};

impl Hub {
    pub(crate) async fn depart(
        self: &Arc<Self>,
        id: String,
        thread: &str,
        step: Departing,
        env: Environment,
    ) -> Result<String> {
        let thread = self.existing(thread)?;
        queries::refuse_job(&thread)?;
        if let Some(job) = thread.job.as_ref().filter(|job| self.existing(job).is_ok_and(|job| job.running.is_some())) {
            return Err(Error::usage(format!("thread {} is a task of job {job}, which is still running", thread.id)));
        }
        match step {
            Departing::Describe => self.aside(move |hub| hub.bearings(&thread, &env)).await,
            Departing::Freeze { host, home } => self.tell(&thread.id, id, Task::Freeze { host, home }).await,
            Departing::Pack { known, log, git } => {
                self.aside(move |hub| hub.pack(thread, &known, &log, &git, &env)).await
            }
            Departing::Conclude { transfer, there } => {
                self.tell(&thread.id, id, Task::Conclude { transfer, there }).await
            }
        }
    }

    /// Unless the thread works outside git.
    fn repository_of(&self, thread: &ThreadInfo, env: &Environment) -> Result<Option<Snapshots>> {
        let root = crate::directory(&thread.settings.root)?;
        let open = || self.snapshots(&root, &toolchain(env)?).map_err(Error::internal);
        (segue_repo::is_checkout(&root) && thread.settings.remote_cwd.is_none()).then(open).transpose()
    }

    fn bearings(&self, thread: &ThreadInfo, env: &Environment) -> Result<Bearings> {
        let commits = self.repository_of(thread, env)?.map(|repository| repository.milestones()).transpose();
        Ok(Bearings {
            home: self.home_id()?,
            checkout: thread.project.clone(),
            commits: commits.map_err(Error::internal)?,
        })
    }

    fn pack(
        &self,
        thread: ThreadInfo,
        known: &[String],
        log: &Path,
        git: &Path,
        env: &Environment,
    ) -> Result<Manifest> {
        if thread.departure.is_none() {
            return Err(Error::usage(format!("thread {} is not frozen for a move", thread.id)));
        }
        self.export_log(&thread.id, log)?;
        let shots = self.store.turns(&thread.id)?.into_iter().filter_map(|turn| turn.snapshot);
        let around_turns =
            shots.filter(|shot| shot.root == thread.settings.root).flat_map(|shot| [shot.before, shot.after]);
        let load = |repository: Snapshots| -> std::io::Result<Freight> {
            let (head, tree) = (repository.head_commit(), repository.take()?.to_string());
            let wanted: BTreeSet<_> = around_turns.chain([tree.clone()]).collect();
            let snapshots = repository.having(&Vec::from_iter(wanted))?;
            let carrier = repository.commit(&repository.nest(&snapshots)?, head.as_deref(), "A thread on its way")?;
            repository.bundle(&carrier, known, git)?;
            let left_behind = [repository.unheld(&tree.parse()?)?, repository.ignored()?].concat();
            Ok(Freight {
                carrier,
                head,
                branch: repository.branch(),
                tree,
                snapshots,
                shallow: repository.shallow()?,
                left_behind,
            })
        };
        let files = self.repository_of(&thread, env)?.map(load).transpose();
        Ok(Manifest {
            files: files.map_err(|error| Error::internal(format!("cannot pack the files: {error}")))?,
            thread,
        })
    }
}
