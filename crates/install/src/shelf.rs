//! One agent's directory: a directory for each release, and a record that names the one in use.
//!
//! A release is built where it will stay, because a Python environment cannot be moved. Replacing the record is the one
//! step that makes it count.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use crate::{Installed, Progress, cannot, names};

const RECORD: &str = "installed.json";
/// Lies in a release until it is complete.
const UNFINISHED: &str = "unfinished";

#[derive(Serialize, Deserialize)]
struct Record {
    release: PathBuf,
    agent: Installed,
}

impl Record {
    fn read(shelf: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(shelf.join(RECORD)).ok()?).ok()
    }

    fn write(&self, shelf: &Path) -> io::Result<()> {
        let draft = shelf.join(RECORD).with_extension("new");
        let mut file = File::create(&draft)?;
        file.write_all(&serde_json::to_vec_pretty(self)?)?;
        file.sync_data()?;
        fs::rename(draft, shelf.join(RECORD))
    }
}

/// Reads one small file.
pub fn installed(dir: &Path, id: &str) -> Option<Installed> {
    Some(Record::read(&dir.join(names::id(id).ok()?))?.agent)
}

/// The ids, in order.
pub fn all_installed(dir: &Path) -> Vec<String> {
    let names = fs::read_dir(dir).into_iter().flatten().flatten().flat_map(|entry| entry.file_name().into_string());
    let mut ids: Vec<_> = names.filter(|id| installed(dir, id).is_some()).collect();
    ids.sort();
    ids
}

pub struct Shelf {
    dir: PathBuf,
    _lock: File,
}

/// Removes its files when dropped, unless the shelf has switched to it.
pub struct Release(TempDir);

impl Release {
    /// A canonical path, and empty at first.
    pub fn files(&self) -> PathBuf {
        self.0.path().join("files")
    }
}

impl Shelf {
    /// Waits for any other install of the same agent.
    pub fn lock(dir: &Path, id: &str, progress: &mut dyn FnMut(Progress)) -> Result<Self, String> {
        let dir = dir.join(names::id(id)?);
        let dir = fs::create_dir_all(&dir).and_then(|()| dir.canonicalize()).map_err(cannot("create", &dir))?;
        let lock = File::create(dir.join("lock")).map_err(cannot("lock", &dir))?;
        if let Err(error) = lock.try_lock() {
            if matches!(error, TryLockError::WouldBlock) {
                progress(Progress::Step(format!("waiting for another install of {id}")));
            }
            lock.lock().map_err(cannot("lock", &dir))?;
        }
        Ok(Self { dir, _lock: lock })
    }

    /// Removes the releases that nothing can be running from: those that were cut off, and those that were replaced
    /// before the machine last started. An agent may load a file at any time, so having none open would prove nothing.
    pub fn sweep(&self, booted: SystemTime) {
        let switched = self.dir.join(RECORD).metadata().and_then(|record| record.modified());
        let sole_user = Record::read(&self.dir).filter(|_| switched.is_ok_and(|switched| switched < booted));
        for entry in fs::read_dir(&self.dir).into_iter().flatten().flatten() {
            let unused = sole_user.as_ref().is_some_and(|record| record.release != entry.file_name());
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) && (unused || entry.path().join(UNFINISHED).exists()) {
                let _ = fs::remove_dir_all(entry.path());
            }
        }
    }

    pub fn begin(&self, version: &str) -> Result<Release, String> {
        let prefix = format!("{}-", names::version(version)?);
        let create = || -> io::Result<_> {
            let release = Release(TempDir::with_prefix_in(&prefix, &self.dir)?);
            File::create(release.0.path().join(UNFINISHED))?;
            fs::create_dir(release.files())?;
            Ok(release)
        };
        create().map_err(cannot("write in", &self.dir))
    }

    pub fn switch_to(&self, Release(mut release): Release, agent: &Installed) -> Result<(), String> {
        let record = Record { release: release.path().file_name().unwrap_or_default().into(), agent: agent.clone() };
        fs::remove_file(release.path().join(UNFINISHED))
            .and_then(|()| record.write(&self.dir))
            .map_err(cannot("write in", &self.dir))?;
        release.disable_cleanup(true);
        Ok(())
    }
}
