//! Frees the objects of snapshots that nothing keeps, at once and with no other object touched.
//!
//! Only git knows all that still needs an object: refs, reflogs, indexes, and whatever it has not yet collected, such as
//! a dropped stash. So ours are dated to a day that no other has, and `git prune` is told to expire that day alone.

use std::fs::File;
use std::io::Result;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use super::{Snapshots, TreeId};

const LONG_AGO: Duration = Duration::from_secs(400 * 86_400);
const JUST_AFTER: &str = "--expire=1971-06-01";

/// One that ran beside another would take its dates for the true ones.
static ALONE: Mutex<()> = Mutex::new(());

impl Snapshots {
    /// It spares what was written from `in_use_since` on, and what the worktree holds now. An object that `git gc` has
    /// packed is left for its next runs.
    pub fn reclaim(&self, trees: &[TreeId], in_use_since: SystemTime) -> Result<()> {
        let _alone = ALONE.lock().unwrap_or_else(PoisonError::into_inner);
        // A snapshot that begins meanwhile will name these again.
        let present = self.take()?;
        let wanted: String =
            trees.iter().map(|tree| format!("{tree}\n")).chain([format!("^{present}\n^HEAD\n")]).collect();
        let list = ["rev-list", "--objects", "--no-object-names", "--ignore-missing", "--missing=allow-any", "--stdin"];
        let (ids, objects) = (self.git.run(&list, wanted.as_bytes())?, self.git.locate(&["--git-path", "objects"])?);
        let (ids, old) = (String::from_utf8_lossy(&ids), SystemTime::UNIX_EPOCH + LONG_AGO);
        let open = |id: &str| {
            let file = id.split_at_checked(2).and_then(|(dir, name)| File::open(objects.join(dir).join(name)).ok())?;
            Some((file.metadata().ok()?.modified().ok()?, file))
        };
        let backdate = |id| {
            let (written, file) = open(id).filter(|(written, _)| *written < in_use_since)?;
            file.set_modified(old).ok().map(|()| (id, written))
        };
        let backdated: Vec<_> = ids.lines().filter_map(backdate).collect();
        let pruned = if backdated.is_empty() { Ok(()) } else { self.git.run(&["prune", JUST_AFTER], b"").map(drop) };
        for (id, written) in backdated {
            if let Some((_, file)) = open(id).filter(|(time, _)| *time == old) {
                let _ = file.set_modified(written);
            }
        }
        pruned
    }
}
