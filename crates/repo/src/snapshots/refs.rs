//! Keeps snapshots from `git gc`. The refs point straight at trees, which commands that walk history pass over.

use std::fs;
use std::io::{Error, ErrorKind, Result};

use super::{Snapshots, TreeId};

impl Snapshots {
    /// Keeps trees below a name, such as a thread's id. All worktrees of a repository share the names.
    pub fn keep(&self, owner: &str, trees: &[&TreeId]) -> Result<()> {
        let owner = full_name(owner)?;
        let names: Vec<_> = trees.iter().map(|tree| format!("{owner}/{tree}")).collect();
        let script: String = names.iter().zip(trees).map(|(name, tree)| format!("update {name} {tree}\n")).collect();
        self.update(&names.iter().map(String::as_str).collect::<Vec<_>>(), &script)
    }

    /// Lets go of the name `prefix` and those below it, and returns what they kept. `a` covers `a/1`, and not `ab`.
    pub fn forget(&self, prefix: &str) -> Result<Vec<TreeId>> {
        self.forget_below(&full_name(prefix.strip_suffix('/').unwrap_or(prefix))?, |_, _| true)
    }

    /// The same for all that are `unwanted`, by the name that they are kept below and, for a rescue, its time in seconds.
    pub fn forget_where(&self, unwanted: impl Fn(&str, Option<u64>) -> bool) -> Result<Vec<TreeId>> {
        self.forget_below("refs/segue", |name, time| match name.split('/').skip(2).collect::<Vec<_>>()[..] {
            ["recovery", name] => time.is_some() && unwanted(name, time),
            [owner, ..] => unwanted(owner, None),
            [] => false,
        })
    }

    fn forget_below(&self, prefix: &str, unwanted: impl Fn(&str, Option<u64>) -> bool) -> Result<Vec<TreeId>> {
        let format = "--format=%(refname) %(objectname) %(committerdate:unix)";
        let found = self.git.run(&["for-each-ref", format, prefix], b"")?;
        let found = String::from_utf8_lossy(&found);
        let chosen = found.lines().filter_map(|line| {
            let mut words = line.split(' ');
            let (name, id) = (words.next()?, words.next()?.parse::<TreeId>().ok()?);
            unwanted(name, words.next().and_then(|time| time.parse().ok())).then_some((name, id))
        });
        let (names, ids): (Vec<_>, Vec<_>) = chosen.unzip();
        let script: String = names.iter().map(|name| format!("delete {name}\n")).collect();
        if names.is_empty() { Ok(ids) } else { self.update(&names, &script).map(|()| ids) }
    }

    /// Commits the files as they are on top of the worktree's own commits, and returns the ref that keeps it all.
    pub fn rescue(&self, name: &str) -> Result<String> {
        let (name, tree) = (full_name(&format!("recovery/{name}"))?, self.take()?);
        let commit = self.commit(&tree, Some("HEAD"), "What was in a worktree")?;
        self.update(&[&name], &format!("update {name} {commit}\n")).map(|()| name)
    }

    pub fn rescued(&self, name: &str) -> Result<TreeId> {
        self.git
            .line(&["rev-parse", "--verify", &format!("{}^{{tree}}", full_name(&format!("recovery/{name}"))?)], b"")?
            .parse()
    }

    fn update(&self, names: &[&str], script: &str) -> Result<()> {
        let run = || self.git.run(&["update-ref", "--no-deref", "--stdin"], script.as_bytes()).map(drop);
        let _lock = self.lock()?;
        run().or_else(|error| {
            // Git has waited a second for these locks, and the refs are ours alone, so their holder was killed.
            let common = self.git.locate(&["--git-common-dir"])?;
            let cleared = names.iter().filter(|name| fs::remove_file(common.join(format!("{name}.lock"))).is_ok());
            if cleared.count() > 0 { run() } else { Err(error) }
        })
    }
}

fn full_name(name: &str) -> Result<String> {
    let plain = |part: &str| !part.is_empty() && part.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b));
    if name.split('/').all(plain) {
        return Ok(format!("refs/segue/{name}"));
    }
    let message = format!("{name:?} cannot name a snapshot: use letters, digits, `-` and `_`, with `/` between parts");
    Err(Error::new(ErrorKind::InvalidInput, message))
}
