//! A head start for the first snapshot of a worktree: git's index already knows the ids of unchanged files.

use std::fs::Metadata;
use std::io::Result;
use std::os::unix::fs::MetadataExt;

use super::Snapshots;
use super::cache::Key;
use super::take::Found;

/// A file's status as the index holds it: ctime and mtime with their nanoseconds, the inode and the size.
pub type Stamp = [u32; 6];

pub fn stamp(status: &Metadata) -> Stamp {
    let (inode, size) = (status.ino() as i64, status.size() as i64);
    [status.ctime(), status.ctime_nsec(), status.mtime(), status.mtime_nsec(), inode, size].map(|part| part as u32)
}

impl Snapshots {
    /// The ids of those of the sorted `files` that git stored just as they are now.
    pub(super) fn indexed(&self, files: &[Found]) -> Result<Vec<(Key, String)>> {
        let written = stamp(&self.git.locate(&["--git-path", "index"])?.metadata()?);
        // Only this shows the stored status without running the repository's filters.
        let listed = self.git.run(&["ls-files", "-z", "--stage", "--debug"], b"")?;
        let (mut rest, mut unchanged) = (&listed[..], vec![]);
        while let Some((path, id, then)) = next_entry(&mut rest) {
            let Ok(at) = files.binary_search_by_key(&path, |file| file.path) else { continue };
            // A file of the same tick as the index may have changed since.
            if files[at].stamp == then && then[..2] < written[2..4] {
                unchanged.extend(files[at].key.map(|key| (key, id, then[5])));
            }
        }
        let ids: String = unchanged.iter().flat_map(|(_, id, _)| [id, "\n"]).collect();
        let sizes = self.git.line(&["cat-file", "--buffer", "--batch-check=%(objectsize)"], ids.as_bytes())?;
        // Line endings, LFS and encryption all change the size.
        let verbatim =
            unchanged.into_iter().zip(sizes.lines()).filter(|((.., size), stored)| stored.parse() == Ok(*size));
        Ok(verbatim.map(|((key, id, _), _)| (key, id.to_owned())).collect())
    }
}

/// Git does not promise this format. Under any other, no entry is read, and so every file is.
fn next_entry<'a>(rest: &mut &'a [u8]) -> Option<(&'a [u8], &'a str, Stamp)> {
    let mut until = |end: u8| {
        let (part, tail) = rest.split_at(rest.iter().position(|byte| *byte == end)?);
        *rest = &tail[1..];
        Some(part)
    };
    let (id, path) = (str::from_utf8(until(b'\t')?).ok()?.split(' ').nth(1)?, until(0)?);
    let mut pair = |label: &str| {
        let line = str::from_utf8(until(b'\n')?).ok()?.trim_start().strip_prefix(label)?;
        let mut numbers = line.split([' ', '\t', ':']).filter_map(|word| word.parse::<u32>().ok());
        Some([numbers.next()?, numbers.next().unwrap_or_default()])
    };
    let [changed, modified, [_, inode], _, [size, _]] =
        [pair("ctime")?, pair("mtime")?, pair("dev")?, pair("uid")?, pair("size")?];
    Some((path, id, [changed[0], changed[1], modified[0], modified[1], inode, size]))
}
