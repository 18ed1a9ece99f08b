//! Reading a bundle, which anyone may have made.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use segue_acp::{MAX_CONTAINERS, has_too_many_containers};
use segue_model::{BundledPatch, Caller, Error, Imported, Origin, Result};
use sha2::{Digest, Sha256};

use super::{Heading, MAGIC, MAX_BUNDLE_BYTES, MAX_LINE_BYTES, Trailer, VERSION, hex};
use crate::Hub;
use crate::history::{History, Seed};

/// A file that is no bundle is refused without much of it being read.
const MAX_HEADING_BYTES: u64 = 8 << 20;

impl Hub {
    pub(crate) fn import(&self, command: &str, path: &Path, name: Option<String>, caller: &Caller) -> Result<Imported> {
        let (settings, mut history) = (self.first_settings(None, &caller.cwd, &caller.env)?, History::new(self)?);
        let (Heading { title, caveats, .. }, patch) = read(path, |line| history.add_line(line))?;
        let id = self.plant(
            command,
            history,
            Seed { id: None, name, title: Some(title), origin: Origin::Bundle, settings, more: None },
        )?;
        Ok(Imported { thread: self.existing(&id)?, patch: patch.len(), caveats })
    }

    pub(crate) fn bundled_patch(&self, path: &Path) -> Result<BundledPatch> {
        let (Heading { caveats, .. }, patch) = read(path, |_| Ok(()))?;
        Ok(BundledPatch { base64: STANDARD.encode(patch), caveats })
    }
}

/// Hands over each event, and returns the heading and the patch. Nothing may be trusted until it has returned.
pub fn read(path: &Path, mut take: impl FnMut(&[u8]) -> Result<()>) -> Result<(Heading, Vec<u8>)> {
    let refused = |why: &dyn std::fmt::Display| Error::usage(format!("cannot import {}: {why}", path.display()));
    let found = path.metadata().map_err(|error| refused(&error))?;
    if !found.is_file() || found.len() > MAX_BUNDLE_BYTES {
        return Err(refused(&format!("it is not a plain file of at most {} GiB", MAX_BUNDLE_BYTES >> 30)));
    }
    let mut file = BufReader::new(File::open(path).map_err(|error| refused(&error))?);
    let (mut digest, mut heading, mut patch, mut mistake) = (Sha256::new(), None, vec![], None);
    let (mut buffer, mut sealed) = (vec![], false);
    for number in 1.. {
        buffer.clear();
        let limit = if heading.is_none() { MAX_HEADING_BYTES } else { MAX_LINE_BYTES };
        if (&mut file).take(limit + 1).read_until(b'\n', &mut buffer).map_err(|error| refused(&error))? == 0 {
            break;
        }
        if buffer.len() as u64 > limit && (heading.is_some() || buffer.starts_with(MAGIC)) {
            return Err(refused(&format!("line {number} is over the limit of {} MiB", limit >> 20)));
        }
        if has_too_many_containers(&buffer) {
            return Err(refused(&format!("line {number} is over the limit of {MAX_CONTAINERS} objects and arrays")));
        }
        // A copy through Windows or an editor changes these, and nothing that is said.
        let line =
            buffer.strip_prefix("\u{feff}".as_bytes()).filter(|_| number == 1).unwrap_or(&buffer).trim_ascii_end();
        if line.is_empty() {
            continue;
        }
        if heading.is_none() {
            let read: Heading =
                serde_json::from_slice(line).map_err(|_| refused(&"it is not a bundle from `segue export`"))?;
            if read.segue_bundle > VERSION {
                let why =
                    format!("a newer Segue made it (format {}; this one reads up to {VERSION})", read.segue_bundle);
                return Err(refused(&why).hint("Upgrade Segue."));
            }
            heading = Some(read);
        } else if std::mem::take(&mut sealed) {
            break;
        } else {
            let is_trailer = [&br#"{"patch":"#[..], br#"{"sha256":"#].iter().any(|start| line.starts_with(start));
            let taken = match is_trailer.then(|| serde_json::from_slice(line).ok()).flatten() {
                Some(Trailer::Sha256(stated)) => {
                    sealed = stated == hex(digest.clone());
                    Ok(())
                }
                Some(Trailer::Patch(encoded)) => {
                    STANDARD.decode(encoded).map(|bytes| patch = bytes).map_err(Error::usage)
                }
                None if mistake.is_none() => take(line),
                None => Ok(()),
            };
            // Damage is the likelier cause, and is told first.
            mistake = mistake
                .or(taken.err().map(|error| Error { kind: error.kind, ..refused(&format!("line {number}: {error}")) }));
        }
        digest.update(line);
        digest.update("\n");
    }
    let heading = heading.ok_or_else(|| refused(&"it is empty"))?;
    if !sealed {
        return Err(refused(&"it is cut off or altered, since its checksum is missing or wrong")
            .hint("Nothing was imported. Copy or export it again."));
    }
    mistake.map_or(Ok((heading, patch)), Err)
}
