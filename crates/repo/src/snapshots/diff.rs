//! Compares two snapshots.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Error, ErrorKind, Result};
use std::path::PathBuf;

use super::{Mode, Snapshots, TreeId};
use crate::git::{Process, as_path, fields};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Change {
    /// Relative to the root.
    pub path: PathBuf,
    pub kind: Kind,
    /// None for a binary file.
    pub lines: Option<Lines>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Kind {
    Added,
    Deleted,
    /// In its bytes, its mode, or between file and link.
    Modified,
    /// It is, or was, too large for a snapshot to hold.
    Oversized,
    Renamed {
        from: PathBuf,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Lines {
    pub added: u64,
    pub removed: u64,
}

#[derive(Clone, PartialEq)]
pub(super) struct Entry {
    pub mode: Mode,
    pub id: String,
}

/// One path that differs, with what each side has there.
pub(super) struct Step {
    pub path: PathBuf,
    pub from: Option<Entry>,
    pub to: Option<Entry>,
}

impl Snapshots {
    pub fn changes(&self, from: &TreeId, to: &TreeId) -> Result<Vec<Change>> {
        let output = self.diff(&["-z", "-M", "--raw", "--numstat"], from, to)?.finish(b"", u64::MAX, &[0])?;
        parse_changes(&output).ok_or_else(unreadable)
    }

    /// The paths that differ, without reading any file.
    pub fn paths(&self, from: &TreeId, to: &TreeId) -> Result<Vec<PathBuf>> {
        Ok(self.steps(from, to)?.into_iter().map(|step| step.path).collect())
    }

    /// A patch for `git apply`, binary files included. Past `limit` bytes it fails with [`ErrorKind::FileTooLarge`].
    pub fn patch(&self, from: &TreeId, to: &TreeId, limit: u64) -> Result<Vec<u8>> {
        self.diff(&["-M", "--patch", "--binary", "--ignore-submodules=all"], from, to)?.finish(b"", limit, &[0])
    }

    /// A patch to read, with this many lines of context and no binary files.
    pub fn readable_patch(&self, from: &TreeId, to: &TreeId, context: u32, limit: u64) -> Result<String> {
        let patch = self.diff(&["-M", &format!("-U{context}"), "--ignore-submodules=all"], from, to)?;
        Ok(String::from_utf8_lossy(&patch.finish(b"", limit, &[0])?).into_owned())
    }

    /// Two trees whose difference is what a series of changes came to, without what else happened between them.
    /// The paths are those that also changed between two changes of the series, where the two cannot be told apart.
    pub fn net(&self, series: &[(TreeId, TreeId)]) -> Result<(TreeId, TreeId, BTreeSet<PathBuf>)> {
        let mut mixed = BTreeSet::new();
        if let [(from, to)] = series {
            return Ok((from.clone(), to.clone(), mixed));
        }
        let mut sides = BTreeMap::<PathBuf, [Option<Entry>; 2]>::new();
        for (from, to) in series {
            for Step { path, from, to } in self.steps(from, to)? {
                if sides.get(&path).is_some_and(|[_, last]| *last != from) {
                    mixed.insert(path.clone());
                }
                sides.entry(path).or_insert([from, None])[1] = to;
            }
        }
        let tree = |side: usize| {
            let entries = sides.iter().map(|(path, both)| (path.as_path(), both[side].as_ref()));
            self.tree_of(None, entries.filter(|(_, entry)| entry.is_some()))
        };
        Ok((tree(0)?, tree(1)?, mixed))
    }

    /// The lines that one file has gained.
    pub fn gained(&self, from: &TreeId, to: &TreeId, path: &str) -> Result<Vec<String>> {
        let args = ["diff-tree", "-r", "-U0", "--no-ext-diff", "--no-textconv", &from.0, &to.0, "--", path];
        let patch = self.git.with("GIT_LITERAL_PATHSPECS", "1").line(&args, b"")?;
        let body = patch.lines().skip_while(|line| !line.starts_with("@@"));
        Ok(body.filter_map(|line| Some(line.strip_prefix('+')?.to_owned())).collect())
    }

    /// Those of `paths` that a tree has, as files or directories.
    pub fn held(&self, tree: &TreeId, paths: &[&str]) -> Result<Vec<PathBuf>> {
        let git = self.git.with("GIT_LITERAL_PATHSPECS", "1");
        let list =
            |paths: &[&str]| git.run(&[&["ls-tree", "-z", "-t", "--name-only", &tree.0, "--"], paths].concat(), b"");
        let listed = paths.chunks(200).map(list).collect::<Result<Vec<_>>>()?.concat();
        Ok(fields(&listed).map(|path| as_path(path).to_owned()).collect())
    }

    /// The tree of the commit that is checked out, if there is one.
    pub fn head(&self) -> Option<TreeId> {
        self.git.line(&["rev-parse", "--verify", "HEAD^{tree}"], b"").ok()?.parse().ok()
    }

    pub(super) fn steps(&self, from: &TreeId, to: &TreeId) -> Result<Vec<Step>> {
        let output = self.diff(&["-z", "--no-renames", "--raw"], from, to)?.finish(b"", u64::MAX, &[0])?;
        let fields: Vec<_> = fields(&output).collect();
        fields.chunks(2).map(|pair| parse_step(pair).ok_or_else(unreadable)).collect()
    }

    fn diff(&self, format: &[&str], from: &TreeId, to: &TreeId) -> Result<Process> {
        self.git
            .start(&[&["diff-tree", "-r", "--no-ext-diff", "--no-textconv"], format, &[&from.0, &to.0, "--"]].concat())
    }
}

/// Git prints every raw record, then the counts in the same order.
fn parse_changes(output: &[u8]) -> Option<Vec<Change>> {
    let (mut fields, mut changes) = (fields(output).peekable(), Vec::new());
    while let Some(header) = fields.next_if(|field| field.starts_with(b":")) {
        let kind = match header.rsplit(|&byte| byte == b' ').next()?.first()? {
            b'R' => Kind::Renamed { from: as_path(fields.next()?).into() },
            _ if header.split(|byte| b": ".contains(byte)).any(|word| word == b"160000") => Kind::Oversized,
            b'A' => Kind::Added,
            b'D' => Kind::Deleted,
            _ => Kind::Modified,
        };
        changes.push(Change { path: as_path(fields.next()?).into(), kind, lines: None });
    }
    for change in &mut changes {
        let mut counts = fields.next()?.split(|&byte| byte == b'\t').map(|n| str::from_utf8(n).ok()?.parse().ok());
        change.lines = counts.next()?.zip(counts.next()?).map(|(added, removed)| Lines { added, removed });
        if let Kind::Renamed { .. } = change.kind {
            fields.nth(1)?;
        }
        change.lines.take_if(|_| change.kind == Kind::Oversized);
    }
    Some(changes)
}

fn parse_step(pair: &[&[u8]]) -> Option<Step> {
    let [header, path] = pair else { return None };
    let header: Vec<_> = str::from_utf8(header).ok()?.strip_prefix(':')?.split(' ').collect();
    let [from_mode, to_mode, from_id, to_id, _] = header[..] else { return None };
    let entry = |octal, id: &str| {
        let mode = [Mode::File, Mode::Executable, Mode::Link, Mode::Oversized]
            .into_iter()
            .find(|mode| mode.octal() == octal)?;
        Some(Entry { mode, id: id.to_owned() })
    };
    Some(Step { path: as_path(path).into(), from: entry(from_mode, from_id), to: entry(to_mode, to_id) })
}

fn unreadable() -> Error {
    Error::new(ErrorKind::InvalidData, "git diff-tree printed something unexpected")
}
