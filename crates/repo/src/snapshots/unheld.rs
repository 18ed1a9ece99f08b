//! What a worktree holds that no snapshot does.

use std::io::Result;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::{Mode, Snapshots};
use crate::git::{as_path, fields};

impl Snapshots {
    /// The submodules and other repositories inside it in which something has changed since `time`. Git is not run in
    /// them, since an agent may have written their settings.
    pub fn nested_work(&self, since: SystemTime) -> Result<Vec<PathBuf>> {
        let others = self.git.run(&["ls-files", "-z", "--others", "--exclude-standard"], b"")?;
        let staged = self.git.run(&["ls-files", "-z", "--stage"], b"")?;
        let links = fields(&staged).filter(|entry| entry.starts_with(Mode::Oversized.octal().as_bytes()));
        let links = links.filter_map(|entry| entry.splitn(2, |byte| *byte == b'\t').nth(1));
        let nested = fields(&others).filter_map(|path| path.strip_suffix(b"/")).chain(links).map(as_path);
        let has_work =
            |dir: &&Path| self.root.join(dir).join(".git").exists() && has_changed(&self.root.join(dir), since);
        Ok(nested.filter(has_work).map(Path::to_owned).collect())
    }
}

fn has_changed(dir: &Path, since: SystemTime) -> bool {
    let Ok(entries) = dir.read_dir() else { return true };
    entries.flatten().any(|entry| match entry.metadata() {
        Ok(found) if found.is_dir() => has_changed(&entry.path(), since),
        Ok(found) => found.modified().map_or(true, |modified| modified > since),
        Err(_) => true,
    })
}
