//! Moves exact bytes between files and git's object store.

use std::fs::{self, File};
use std::io::{self, Error, Read, Result, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::{Mode, Snapshots, at};
use crate::git::Process;

/// Starts each of its two processes on first use. Hold the lock: there is one scratch file.
pub struct Blobs<'a> {
    repo: &'a Snapshots,
    storer: Option<Process>,
    reader: Option<Process>,
}

impl<'a> Blobs<'a> {
    pub fn new(repo: &'a Snapshots) -> Self {
        Self { repo, storer: None, reader: None }
    }

    /// Stores what is at an absolute path, and returns its id.
    pub fn store(&mut self, path: &Path, mode: Mode) -> Result<String> {
        if mode == Mode::Link {
            // Git would follow the link.
            return self.store_copy(path.read_link().map_err(at("read", path))?.as_os_str().as_bytes(), path);
        }
        // Git maps the file, and dies if it is truncated meanwhile.
        self.ask(path).or_else(|_| self.store_copy(File::open(path).map_err(at("read", path))?, path))
    }

    fn store_copy(&mut self, mut contents: impl Read, of: &Path) -> Result<String> {
        let scratch = self.repo.private.join("scratch");
        let copied = File::create(&scratch).and_then(|mut copy| io::copy(&mut contents, &mut copy));
        let stored = copied.map_err(at("write", &scratch)).and_then(|_| self.ask(&scratch));
        _ = fs::remove_file(&scratch);
        stored.map_err(|error| Error::other(format!("cannot store {of:?}: {error}")))
    }

    fn ask(&mut self, path: &Path) -> Result<String> {
        let start = || self.repo.git.start(&["hash-object", "-w", "--no-filters", "--stdin-paths"]);
        let mut storer = self.storer.take().map_or_else(start, Ok)?;
        let id = storer.ask(&quoted_line(path))?;
        self.storer = Some(storer);
        Ok(id)
    }

    pub fn read(&mut self, id: &str, into: &mut impl Write) -> Result<()> {
        let mut reader = self.reader.take().map_or_else(|| self.repo.git.start(&["cat-file", "--batch"]), Ok)?;
        let header = reader.ask(format!("{id}\n").as_bytes())?;
        let size = header.split_once(" blob ").and_then(|(_, size)| size.parse().ok());
        let size = size.ok_or_else(|| Error::other(format!("git no longer has its contents ({header})")))?;
        io::copy(&mut (&mut reader.stdout).take(size), into)?;
        // A newline follows, unless the contents were cut short.
        reader.stdout.read_exact(&mut [0]).map_err(|_| Error::other(format!("git could not read all of {id}")))?;
        self.reader = Some(reader);
        Ok(())
    }
}

/// `--stdin-paths` has no `-z`, but it reads C strings.
fn quoted_line(path: &Path) -> Vec<u8> {
    let mut line = vec![b'"'];
    for &byte in path.as_os_str().as_bytes() {
        match byte {
            ..b' ' | b'"' | b'\\' => line.extend(format!("\\{byte:03o}").bytes()),
            _ => line.push(byte),
        }
    }
    line.extend(b"\"\n");
    line
}
