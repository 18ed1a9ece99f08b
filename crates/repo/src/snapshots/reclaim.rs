//! Frees the objects of snapshots that nothing keeps, at once and with no other object touched.
//!
//! Only git knows all that still needs an object: refs, reflogs, indexes, and whatever it has not yet collected, such as
//! a dropped stash. So ours are dated to a day that no other has, and `git prune` is told to expire that day alone.

use std::collections::HashSet;
use std::fs::File;
use std::io::{Error, Result};
use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use super::{Snapshots, TreeId};

const LONG_AGO: Duration = Duration::from_secs(365 * 86_400);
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
        let (ours, needed) =
            (self.objects_in(trees.iter().map(|tree| &*tree.0))?, self.objects_in([&*present.0, "HEAD"])?);
        let (objects, old) = (self.git.locate(&["--git-path", "objects"])?, SystemTime::UNIX_EPOCH + LONG_AGO);
        if has_any_as_old(&objects) {
            return Err(Error::other("some of the repository's objects are dated before 1972"));
        }
        let open = |id: &str| {
            let file = id.split_at_checked(2).and_then(|(dir, name)| File::open(objects.join(dir).join(name)).ok())?;
            Some((file.metadata().ok()?.modified().ok()?, file))
        };
        let backdate = |id| {
            let (written, file) = open(id).filter(|(written, _)| *written < in_use_since)?;
            file.set_modified(old).ok().map(|()| (id, written))
        };
        let backdated: Vec<_> = ours.difference(&needed).map(String::as_str).filter_map(backdate).collect();
        let pruned = if backdated.is_empty() { Ok(()) } else { self.git.run(&["prune", JUST_AFTER], b"").map(drop) };
        for (id, written) in backdated {
            if let Some((_, file)) = open(id).filter(|(time, _)| *time == old) {
                let _ = file.set_modified(written);
            }
        }
        pruned
    }

    /// Of a commit, it takes none of the history.
    fn objects_in<'a>(&self, tops: impl IntoIterator<Item = &'a str>) -> Result<HashSet<String>> {
        let list = "rev-list --objects --no-object-names --no-walk --ignore-missing --missing=allow-any --stdin";
        let tops: String = tops.into_iter().flat_map(|top| [top, "\n"]).collect();
        let ids = self.git.run(&Vec::from_iter(list.split(' ')), tops.as_bytes())?;
        Ok(String::from_utf8_lossy(&ids).lines().map(String::from).collect())
    }
}

/// As after a copy that dropped the dates. Ours from a run that was killed do not count.
fn has_any_as_old(objects: &Path) -> bool {
    let entries = |dir: &Path| dir.read_dir().into_iter().flatten().flatten();
    let loose = entries(objects).filter(|dir| dir.file_name().len() == 2).flat_map(|dir| entries(&dir.path()));
    let mut times = loose.filter_map(|file| file.metadata().ok()?.modified().ok());
    times.any(|time| time != SystemTime::UNIX_EPOCH + LONG_AGO && time < SystemTime::UNIX_EPOCH + 2 * LONG_AGO)
}
