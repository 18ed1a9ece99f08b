//! Makes one snapshot out of several.

use std::io::{Error, Result, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::diff::Entry;
use super::{Snapshots, TreeId};
use crate::git::{as_path, fields};

pub struct Merged {
    /// Where there are conflicts, its files have the usual markers.
    pub tree: TreeId,
    pub conflicts: Vec<PathBuf>,
}

impl Snapshots {
    /// `ours`, with what changed from `base` to `theirs`.
    pub fn merge(&self, base: &TreeId, ours: &TreeId, theirs: &TreeId) -> Result<Merged> {
        if base == ours {
            return Ok(Merged { tree: theirs.clone(), conflicts: vec![] });
        }
        let base = self.commit(base, None, "base")?;
        let (ours, theirs) = (self.commit(ours, Some(&*base), "ours")?, self.commit(theirs, Some(&*base), "theirs")?);
        let args = ["merge-tree", "--write-tree", "-z", "--name-only", "--no-messages", &ours, &theirs];
        let output = self.git.start(&args)?.finish(b"", u64::MAX, &[0, 1]);
        let output = output.map_err(|error| Error::other(format!("a merge needs git 2.38 or later: {error}")))?;
        let mut fields = fields(&output);
        let tree = String::from_utf8_lossy(fields.next().unwrap_or_default()).parse()?;
        Ok(Merged { tree, conflicts: fields.map(|path| as_path(path).to_owned()).collect() })
    }

    /// `to`, with these paths as `from` has them.
    pub fn revert(&self, from: &TreeId, to: &TreeId, which: impl Fn(&Path) -> bool) -> Result<TreeId> {
        let mut steps = self.steps(from, to)?;
        steps.retain(|step| which(&step.path));
        // A file goes before another takes its place as a directory.
        steps.sort_by_key(|step| step.from.is_some());
        match &steps[..] {
            [] => Ok(to.clone()),
            steps => self.tree_of(Some(to), steps.iter().map(|step| (step.path.as_path(), step.from.as_ref()))),
        }
    }

    /// A tree with these entries set, or taken out.
    pub(super) fn tree_of<'a>(
        &self,
        start: Option<&TreeId>,
        entries: impl Iterator<Item = (&'a Path, Option<&'a Entry>)>,
    ) -> Result<TreeId> {
        let scratch = tempfile::tempdir_in(&self.private)?;
        let (git, mut listing) = (self.git.with("GIT_INDEX_FILE", scratch.path().join("index")), vec![]);
        start.map(|start| git.run(&["read-tree", "--no-sparse-checkout", &start.0], b"")).transpose()?;
        let nothing = "0".repeat(start.map_or(0, |start| start.0.len()));
        for (path, entry) in entries {
            let (mode, id) = entry.map_or(("0", &nothing), |entry| (entry.mode.octal(), &entry.id));
            write!(listing, "{mode} {id}\t")?;
            listing.extend([path.as_os_str().as_bytes(), b"\0"].concat());
        }
        git.run(&["update-index", "--no-split-index", "-z", "--index-info"], &listing)?;
        git.line(&["write-tree"], b"")?.parse()
    }

    /// A commit of Segue's own, which is on no branch.
    pub fn commit<'a>(
        &self,
        tree: &TreeId,
        parents: impl IntoIterator<Item = &'a str>,
        message: &str,
    ) -> Result<String> {
        let mut args = vec!["commit-tree", "--no-gpg-sign", &tree.0];
        args.extend(parents.into_iter().flat_map(|parent| ["-p", parent]));
        self.git.as_segue().line(&args, message.as_bytes())
    }
}
