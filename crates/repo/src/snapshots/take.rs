//! Turns the worktree into a tree, reading only the files that changed since the last time.

use std::fs::{self, Metadata};
use std::io::{Error, ErrorKind, Result};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::thread;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::blobs::Blobs;
use super::cache::{self, Cache, Key};
use super::index::{Stamp, stamp};
use super::{MAX_FILE_BYTES, Mode, Snapshots, TreeId, lstat};
use crate::git::{Process, as_path, fields};

const FILES_PER_THREAD: usize = 1000;
const MAX_UNTRACKED_FILES: usize = 100_000;
const MAX_UNTRACKED_BYTES: u64 = 1 << 30;

impl Snapshots {
    /// Records every tracked file, and every other that is neither ignored nor in a nested repository.
    /// Until it is [kept](Self::keep), `git gc` may drop it.
    pub fn take(&self) -> Result<TreeId> {
        self.take_at(SystemTime::now())
    }

    pub(super) fn take_at(&self, now: SystemTime) -> Result<TreeId> {
        let _lock = self.lock()?;
        let list = self.git.start(&["ls-files", "-z", "-t", "--cached", "--others", "--exclude-standard"])?;
        let mktree = || self.git.start(&["mktree", "-z", "--batch"]);
        let trees = mktree()?;
        let saved = fs::read(self.private.join("cache")).unwrap_or_default();
        let cache = Cache::parse(&saved);
        let listed = list.finish(b"", u64::MAX, &[0])?;
        let own = self.private.strip_prefix(&self.root).ok().map(|dir| [dir.as_os_str().as_bytes(), b"/"].concat());
        // A nested repository is listed as a directory.
        let covered = |path: &&[u8]| !path.ends_with(b"/") && !own.as_ref().is_some_and(|own| path.starts_with(own));
        let tagged = |only: &'static [u8]| {
            fields(&listed).filter(move |line| line.starts_with(only)).filter_map(|line| line.get(2..)).filter(covered)
        };
        self.check_untracked(&tagged(b"?").collect::<Vec<_>>())?;
        let mut paths: Vec<_> = tagged(b"").collect();
        paths.sort();
        paths.dedup();
        let files = self.stat_all(&paths, now)?;
        let known = if cache.is_none() { self.indexed(&files).unwrap_or_default() } else { vec![] };
        let cache = cache.unwrap_or_else(|| Cache::seeded(&known));
        // The cache may name objects that `git gc` has dropped since.
        self.build(&files, cache, trees).or_else(|_| self.build(&files, Cache::default(), mktree()?))
    }

    /// Copying a data set or a build that nobody ignored would swell the repository.
    fn check_untracked(&self, paths: &[&[u8]]) -> Result<()> {
        let size = |path: &&[u8]| self.root.join(as_path(path)).symlink_metadata().map_or(0, |found| found.len());
        let bytes = || paths.iter().map(size).filter(|size| *size <= MAX_FILE_BYTES).sum::<u64>();
        if paths.len() <= MAX_UNTRACKED_FILES && bytes() <= MAX_UNTRACKED_BYTES {
            return Ok(());
        }
        let limit = format!("{MAX_UNTRACKED_FILES} files or {} GiB", MAX_UNTRACKED_BYTES >> 30);
        Err(Error::new(ErrorKind::FileTooLarge, format!("what git neither tracks nor ignores is over {limit}")))
    }

    pub(super) fn stat_all<'a>(&self, paths: &[&'a [u8]], now: SystemTime) -> Result<Vec<Found<'a>>> {
        let stat = |paths: &[&'a [u8]]| {
            let one = |&path: &&'a [u8]| match lstat(&self.root.join(as_path(path))) {
                Ok(status) => Found::new(path, &status?, now),
                // Storing it will report the error, unless it turns out to lie beyond a link.
                Err(_) => Some(Found { path, mode: Mode::File, key: None, stamp: Default::default() }),
            };
            paths.iter().filter_map(one).collect::<Vec<_>>()
        };
        let threads = thread::available_parallelism().map_or(1, usize::from).min(16);
        thread::scope(|scope| {
            let chunks = paths.chunks(paths.len().div_ceil(threads).max(FILES_PER_THREAD));
            let workers = chunks.map(|chunk| thread::Builder::new().spawn_scoped(scope, move || stat(chunk)));
            let mut files = Vec::with_capacity(paths.len());
            for worker in workers.collect::<Result<Vec<_>>>()? {
                files.extend(worker.join().map_err(|_| Error::other("a thread that reads file status died"))?);
            }
            Ok(files)
        })
    }

    fn build(&self, files: &[Found], cache: Cache, trees: Process) -> Result<TreeId> {
        let mut builder = Builder { repo: self, blobs: Blobs::new(self), trees, cache };
        let listing = builder.listing(files, 0)?;
        // The top is never cached: writing it checks that what it names is still there, and renews gc's grace.
        let id = builder.trees.ask(&listing)?.parse()?;
        builder.cache.save(&self.private.join("cache"))?;
        Ok(id)
    }
}

pub(super) struct Found<'a> {
    pub path: &'a [u8],
    pub mode: Mode,
    /// None if the file could change again without its status showing it.
    pub key: Option<Key>,
    pub stamp: Stamp,
}

impl<'a> Found<'a> {
    fn new(path: &'a [u8], status: &Metadata, now: SystemTime) -> Option<Self> {
        // Timestamps advance in ticks, and in whole seconds or two on some file systems.
        let tick = Duration::from_millis(if status.ctime_nsec() == 0 { 3000 } else { 100 });
        let changed = Duration::new(status.ctime().max(0) as u64, status.ctime_nsec() as u32);
        let settled = now.duration_since(UNIX_EPOCH).is_ok_and(|now| now.saturating_sub(changed) > tick);
        let times = [status.ctime(), status.ctime_nsec(), status.mtime(), status.mtime_nsec()].map(i64::to_le_bytes);
        let rest = [status.ino(), status.size(), status.mode().into()].map(u64::to_le_bytes);
        let key = settled.then(|| cache::key(&[times.as_flattened(), rest.as_flattened(), path].concat()));
        Some(Self { path, mode: Mode::of(status)?, key, stamp: stamp(status) })
    }
}

struct Builder<'a> {
    repo: &'a Snapshots,
    blobs: Blobs<'a>,
    trees: Process,
    cache: Cache<'a>,
}

impl Builder<'_> {
    /// What `mktree` needs for one directory, given the sorted files below it and the length of their common prefix.
    fn listing(&mut self, mut files: &[Found], prefix: usize) -> Result<Vec<u8>> {
        let mut listing = Vec::new();
        while let Some(first) = files.first() {
            let rest = &first.path[prefix..];
            let (count, name, [mode, kind], id) = match rest.iter().position(|&byte| byte == b'/') {
                None if first.mode == Mode::Oversized => (1, rest, [first.mode.octal(), " commit "], self.blob(first)?),
                None => (1, rest, [first.mode.octal(), " blob "], self.blob(first)?),
                Some(slash) => {
                    let dir = &first.path[..=prefix + slash];
                    let count = files.partition_point(|file| file.path.starts_with(dir));
                    (count, &rest[..slash], ["40000", " tree "], self.tree(&files[..count], &dir[..prefix + slash])?)
                }
            };
            if let Some(id) = id {
                for part in [mode.as_bytes(), kind.as_bytes(), id.as_bytes(), b"\t", name, b"\0"] {
                    listing.extend(part);
                }
            }
            files = &files[count..];
        }
        listing.push(0);
        Ok(listing)
    }

    fn tree(&mut self, files: &[Found], dir: &[u8]) -> Result<Option<String>> {
        // The user's index may still list files below what is now a link.
        if !lstat(&self.repo.root.join(as_path(dir)))?.is_some_and(|found| found.is_dir()) {
            return Ok(None);
        }
        let listing = self.listing(files, dir.len() + 1)?;
        if listing == [0] {
            return Ok(None);
        }
        let key = cache::key(&listing);
        let id = self.cache.get(key).map_or_else(|| self.trees.ask(&listing), Ok)?;
        self.cache.remember(key, &id);
        Ok(Some(id))
    }

    fn blob(&mut self, file: &Found) -> Result<Option<String>> {
        let id = match file.key.and_then(|key| self.cache.get(key)) {
            None => self.store(file)?,
            cached => cached,
        };
        if let (Some(key), Some(id)) = (file.key, &id) {
            self.cache.remember(key, id);
        }
        Ok(id)
    }

    fn store(&mut self, file: &Found) -> Result<Option<String>> {
        if file.mode == Mode::Oversized {
            return self.repo.git.line(&["hash-object", "--stdin"], format!("{:?}", file.stamp).as_bytes()).map(Some);
        }
        match self.blobs.store(&self.repo.root.join(as_path(file.path)), file.mode) {
            // A build may have deleted it since it was listed.
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
            stored => stored.map(Some),
        }
    }
}
