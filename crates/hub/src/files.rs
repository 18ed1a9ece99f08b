//! Reading and writing files for an agent. Each goes through a handle on the root, so that a link which appears after
//! the check still cannot lead out of it.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Component, Path, PathBuf};

use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};
use rustix::fs::Mode;

/// Half of the largest frame, since the text grows when it is escaped.
const MAX_READ_BYTES: u64 = 16 << 20;
pub const USUAL_UMASK: u16 = 0o022;
const MAX_LINKS: u32 = 40;

/// Where `path` leads from `cwd`, whether or not it exists yet. `None` if that cannot be told.
pub fn resolve(cwd: &Path, path: &Path) -> Option<PathBuf> {
    resolve_with(cwd, path, |path| path.read_link().ok())
}

type ReadLink = fn(&Path) -> Option<PathBuf>;

/// The same where links are not this machine's to read.
pub fn resolve_with(cwd: &Path, path: &Path, read_link: ReadLink) -> Option<PathBuf> {
    fn walk(real: &mut PathBuf, path: &Path, links: &mut u32, read_link: ReadLink) -> Option<()> {
        for part in path.components() {
            match part {
                Component::CurDir => {}
                Component::ParentDir => drop(real.pop()),
                part => {
                    real.push(part);
                    if let Some(target) = read_link(real) {
                        *links = links.checked_sub(1)?;
                        real.pop();
                        walk(real, &target, links, read_link)?;
                    }
                }
            }
        }
        Some(())
    }
    // The agent may expand these by itself, to somewhere else.
    let text = path.to_str().filter(|text| !text.starts_with(['~', '$']) && !text.starts_with("file:"))?;
    let (mut real, mut links) = (cwd.to_owned(), MAX_LINKS);
    walk(&mut real, text.as_ref(), &mut links, read_link)?;
    real.to_str().is_some().then_some(real)
}

fn open_root<'a>(root: &Path, path: &'a Path) -> io::Result<(Dir, &'a Path)> {
    Ok((Dir::open_ambient_dir(root, cap_std::ambient_authority())?, path.strip_prefix(root).map_err(io::Error::other)?))
}

/// Up to `limit` lines, from `line` on, counting from 1.
pub fn read(root: &Path, path: &Path, line: Option<usize>, limit: Option<usize>) -> io::Result<String> {
    let (dir, inner) = open_root(root, path)?;
    // Opening a pipe would otherwise wait for a writer.
    let nonblocking = rustix::fs::OFlags::NONBLOCK.bits() as i32;
    let file = dir.open_with(Path::new(".").join(inner), OpenOptions::new().read(true).custom_flags(nonblocking))?;
    if !file.metadata()?.is_file() {
        return Err(io::Error::other("it is not a plain file"));
    }
    let mut reader = BufReader::new(file);
    for _ in 1..line.unwrap_or(1) {
        if reader.skip_until(b'\n')? == 0 {
            break;
        }
    }
    let (mut reader, mut bytes) = (reader.take(MAX_READ_BYTES + 1), vec![]);
    for _ in 0..limit.unwrap_or(usize::MAX) {
        if reader.read_until(b'\n', &mut bytes)? == 0 {
            break;
        }
    }
    if bytes.len() as u64 > MAX_READ_BYTES {
        return Err(io::Error::other(format!(
            "it is over the limit of {} MiB; read it in parts",
            MAX_READ_BYTES >> 20
        )));
    }
    // Replacing bad bytes would ruin the file once the agent writes it back.
    String::from_utf8(bytes).map_err(|_| io::Error::other("it is not UTF-8 text"))
}

/// Replaces the file at once or not at all. A repeat after a crash reuses, and so removes, the temporary file.
pub fn write(root: &Path, path: &Path, content: &str, umask: Option<u16>, thread: &str) -> io::Result<()> {
    // The mask is the whole process's, but no other thread of the daemon makes files.
    let own = rustix::process::umask(Mode::from_raw_mode(umask.unwrap_or(USUAL_UMASK) as _));
    let written = replace(root, path, content, thread);
    rustix::process::umask(own);
    written
}

fn replace(root: &Path, path: &Path, content: &str, thread: &str) -> io::Result<()> {
    let (dir, inner) = open_root(root, path)?;
    let parent = inner.parent().ok_or(io::ErrorKind::IsADirectory)?;
    dir.create_dir_all(parent)?;
    let existing = dir.metadata(inner).ok();
    if existing.as_ref().is_some_and(|found| !found.is_file() || found.permissions().readonly()) {
        return Err(io::Error::other("it is read-only, or not a plain file"));
    }
    let temporary = parent.join(format!(".segue-{thread}.tmp"));
    let _ = dir.remove_file(&temporary);
    let swap = || {
        let mut file = dir.open_with(&temporary, OpenOptions::new().write(true).create_new(true))?;
        if let Some(found) = existing {
            file.set_permissions(found.permissions())?;
        }
        file.write_all(content.as_bytes())?;
        file.sync_data()?;
        dir.rename(&temporary, &dir, inner)
    };
    swap().inspect_err(|_| drop(dir.remove_file(&temporary)))
}
