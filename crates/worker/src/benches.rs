//! The directories that tasks work in. Each is used again for the same repository, so that only what differs is written,
//! and the agent's process can stay.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use segue_client::Client;
use segue_fleet::{Files, Fleet};
use segue_model::{Command, Environment, Error, Result, ThreadQuery};
use segue_repo::{Snapshots, Source, Toolchain, TreeId};
use tempfile::NamedTempFile;

use crate::lock;

/// A repository that no task has come for in this long is removed.
const SHELF_LIFE: Duration = Duration::from_secs(7 * 24 * 3600);
const NO_REPOSITORY: &str = "none";

pub struct Benches {
    dir: PathBuf,
    _lock: File,
    toolchain: Toolchain,
    idle: Mutex<Vec<Bench>>,
    made: AtomicU32,
    /// Held while a repository takes in bundles.
    stocking: tokio::sync::Mutex<()>,
}

pub struct Bench {
    pub dir: PathBuf,
    snapshots: Snapshots,
    /// The commit that it was filled from and its own snapshot of that, while nothing can have changed since.
    holds: Option<(String, TreeId)>,
    /// The thread of its last task, which has the agent's process until the next takes it.
    pub thread: Option<String>,
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> io::Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(Error::internal)?.map_err(Error::internal)
}

pub async fn remove_thread(client: &Client, thread: String, env: &Environment) {
    // The next worker to start here removes what is left.
    let _ = client.twin().command::<Option<String>>(Command::Remove { thread, env: env.clone() }).await;
}

impl Benches {
    /// Workers that share a home each get a directory. What an earlier one left in it goes, but for the repositories.
    pub async fn open(client: &mut Client, env: &Environment) -> Result<Self> {
        let (top, toolchain) = (
            client.home().benches_dir(),
            Toolchain::find(&env.0, env.umask().unwrap_or(0o022).into()).map_err(Error::usage)?,
        );
        let claim = || -> io::Result<(PathBuf, File)> {
            for dir in (1..).map(|number: u32| top.join(number.to_string())) {
                std::os::unix::fs::DirBuilderExt::mode(std::fs::DirBuilder::new().recursive(true), 0o700)
                    .create(&dir)?;
                let file = File::create(dir.join("lock"))?;
                if file.try_lock().is_ok() {
                    return Ok((dir.canonicalize()?, file));
                }
            }
            Err(io::ErrorKind::ResourceBusy.into())
        };
        let (dir, _lock) = claim().map_err(|error| Error::file("work in", &top, error))?;
        let threads = client.threads(&ThreadQuery { closed: true, ..ThreadQuery::default() }).await?;
        for thread in threads.into_iter().filter(|thread| thread.settings.root.starts_with(&dir)) {
            remove_thread(client, thread.id, env).await;
        }
        let benches = Self {
            dir,
            _lock,
            toolchain,
            idle: Mutex::default(),
            made: AtomicU32::new(0),
            stocking: Default::default(),
        };
        benches.sweep();
        Ok(benches)
    }

    fn sweep(&self) {
        let is_stale = |shelf: &PathBuf| {
            shelf
                .join("used")
                .metadata()
                .and_then(|mark| mark.modified())
                .is_ok_and(|time| time.elapsed().is_ok_and(|age| age > SHELF_LIFE))
        };
        for shelf in self.dir.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).filter(is_stale) {
            lock(&self.idle).retain(|bench| !bench.dir.starts_with(&shelf));
            let _ = std::fs::remove_dir_all(shelf);
        }
    }

    pub async fn tidy(&self, client: &Client, env: &Environment) {
        let threads: Vec<_> = lock(&self.idle).iter_mut().filter_map(|bench| bench.thread.take()).collect();
        for thread in threads {
            remove_thread(client, thread, env).await;
        }
    }

    pub fn put_back(&self, bench: Bench) {
        lock(&self.idle).push(bench);
    }

    /// One with these files and no others, and its snapshot of them.
    pub async fn take(&self, fleet: &Fleet, files: Option<&Files>) -> Result<(Bench, TreeId)> {
        let name = files.map_or(NO_REPOSITORY.into(), |files| {
            format!("{:016x}", twox_hash::XxHash3_64::oneshot(files.repository.as_bytes()))
        });
        let (shelf, wanted) =
            (self.dir.join(name), files.map(|files| format!("{} {}", files.head, files.commit)).unwrap_or_default());
        if !shelf.exists() {
            self.sweep();
        }
        std::fs::create_dir_all(&shelf)
            .and_then(|()| File::create(shelf.join("used")))
            .map_err(|error| Error::file("write in", &shelf, error))?;
        let idle = {
            let mut idle = lock(&self.idle);
            idle.iter().rposition(|bench| bench.dir.starts_with(&shelf)).map(|at| idle.remove(at))
        };
        let idle = match (idle.as_ref().and_then(|bench| bench.holds.clone()), idle) {
            (Some((held, tree)), Some(bench)) if held == wanted => return Ok((bench, tree)),
            (_, idle) => idle,
        };
        if let Some(files) = files {
            self.stock(fleet, &shelf, files).await?;
        }
        let fresh = shelf.join(self.made.fetch_add(1, Ordering::Relaxed).to_string());
        let (files, toolchain) = (files.cloned(), self.toolchain.clone());
        blocking(move || {
            let (dir, thread) = idle.map_or((fresh, None), |bench| (bench.dir, bench.thread));
            // An agent can leave it in any state.
            let (snapshots, tree) = fill(&dir, files.as_ref(), &toolchain).or_else(|_| {
                let _ = std::fs::remove_dir_all(&dir);
                match &files {
                    Some(files) => {
                        Source::open(&shelf.join("repository"), &toolchain, "")?.add_empty(&dir, &files.head)?
                    }
                    None => segue_repo::init(&dir, &toolchain, "")?,
                }
                fill(&dir, files.as_ref(), &toolchain)
            })?;
            Ok((Bench { dir, snapshots, holds: Some((wanted, tree.clone())), thread }, tree))
        })
        .await
    }

    /// Downloads only the bundles whose commits it does not have.
    async fn stock(&self, fleet: &Fleet, shelf: &Path, files: &Files) -> Result<()> {
        let _alone = self.stocking.lock().await;
        let (dir, toolchain, commits) = (
            shelf.join("repository"),
            self.toolchain.clone(),
            Vec::from_iter(files.bundles.iter().map(|(_, commit)| commit.clone())),
        );
        let (repository, had) = blocking(move || {
            if !segue_repo::is_checkout(&dir) {
                segue_repo::init(&dir, &toolchain, commits.first().map_or("", String::as_str))?;
            }
            let repository = Snapshots::open(&dir, &dir.with_extension("cache"), &toolchain)?;
            repository.having(&commits).map(|had| (repository, had))
        })
        .await?;
        for (name, _) in files.bundles.iter().filter(|(_, commit)| !had.contains(commit)) {
            let bundle = NamedTempFile::new_in(shelf).map_err(|error| Error::file("write in", shelf, error))?;
            fleet.download(name, bundle.path()).await?;
            let (repository, shallow) = (repository.clone(), files.shallow.clone());
            blocking(move || repository.unbundle(bundle.path(), &shallow)).await?;
        }
        Ok(())
    }
}

fn fill(dir: &Path, files: Option<&Files>, toolchain: &Toolchain) -> io::Result<(Snapshots, TreeId)> {
    let snapshots = Snapshots::open(dir, &dir.with_extension("cache"), toolchain)?;
    let tree = files.map_or_else(|| snapshots.nest(&[]), |files| snapshots.tree_in(&files.commit))?;
    snapshots.start_over(files.map(|files| &*files.head), &tree)?;
    snapshots.take().map(|tree| (snapshots, tree))
}

/// A task's changes, as a commit on top of the one that it was sent.
pub struct Harvest {
    pub commit: String,
    pub bundle: NamedTempFile,
}

pub struct LeftBehind {
    /// What is too large for a snapshot, or a repository of its own.
    pub lost: Vec<String>,
    pub ignored: Vec<String>,
}

impl Bench {
    /// Even what git ignores must be cleared before the next task.
    pub fn soil(&mut self) {
        self.holds = None;
    }

    pub fn is_soiled(&self) -> bool {
        self.holds.is_none()
    }

    /// What has changed since `start`, and the names of what cannot travel.
    pub async fn harvest(
        &self,
        start: TreeId,
        sent: String,
        began: std::time::SystemTime,
    ) -> Result<(Option<Harvest>, LeftBehind)> {
        let (snapshots, shelf) = (self.snapshots.clone(), self.dir.with_file_name(""));
        blocking(move || {
            let now = snapshots.take()?;
            let lost = snapshots.nested_work(began)?.iter().map(|path| path.display().to_string()).collect();
            let mut left_behind = LeftBehind { lost, ignored: snapshots.ignored()? };
            if now == start {
                return Ok((None, left_behind));
            }
            left_behind.lost.extend(snapshots.oversized(&now.to_string())?);
            // This machine's own ignore rules may hide some of what was sent, which must not count as deleted.
            let tree = snapshots.merge(&start, &snapshots.tree_in(&sent)?, &now)?.tree;
            let head = snapshots.head_commit().filter(|head| *head != sent);
            let commit =
                snapshots.commit(&tree, [&sent].into_iter().chain(&head).map(String::as_str), "What a worker made")?;
            let bundle = NamedTempFile::new_in(shelf)?;
            snapshots.bundle(&commit, &[sent], bundle.path())?;
            Ok((Some(Harvest { commit, bundle }), left_behind))
        })
        .await
    }
}
