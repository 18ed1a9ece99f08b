//! The object ids of the last snapshot, by a fingerprint of a file's status or of a directory's listing.

use std::fs;
use std::io::Result;
use std::path::Path;

use rustc_hash::FxHashMap;
use twox_hash::XxHash3_128;

pub type Key = u128;

pub fn key(bytes: &[u8]) -> Key {
    XxHash3_128::oneshot(bytes)
}

/// The saved form is records of key, length and id, then a checksum.
#[derive(Default)]
pub struct Cache<'a> {
    old: FxHashMap<Key, &'a str>,
    new: Vec<u8>,
    grew: bool,
}

impl<'a> Cache<'a> {
    /// Nothing, if the bytes are damaged. So saving needs neither a rename nor a sync.
    pub fn parse(saved: &'a [u8]) -> Option<Self> {
        let (mut rest, _) = saved.split_last_chunk().filter(|(records, sum)| key(records).to_le_bytes() == **sum)?;
        let mut old = FxHashMap::with_capacity_and_hasher(saved.len() / 57, Default::default());
        while let Some((key, [length, tail @ ..])) = rest.split_first_chunk() {
            let (id, tail) = tail.split_at_checked(usize::from(*length))?;
            old.insert(Key::from_le_bytes(*key), str::from_utf8(id).ok()?);
            rest = tail;
        }
        Some(Self { old, new: Vec::with_capacity(saved.len()), grew: false })
    }

    pub fn seeded(known: &'a [(Key, String)]) -> Self {
        Self { old: known.iter().map(|(key, id)| (*key, id.as_str())).collect(), new: vec![], grew: !known.is_empty() }
    }

    pub fn get(&self, key: Key) -> Option<String> {
        self.old.get(&key).map(|&id| id.to_owned())
    }

    /// Only what is remembered again is saved, so the cache stays the size of the worktree.
    pub fn remember(&mut self, key: Key, id: &str) {
        self.grew = self.grew || !self.old.contains_key(&key);
        self.new.extend(key.to_le_bytes());
        self.new.push(id.len() as u8);
        self.new.extend(id.as_bytes());
    }

    pub fn save(mut self, file: &Path) -> Result<()> {
        if !self.grew {
            return Ok(());
        }
        self.new.extend(key(&self.new).to_le_bytes());
        // Truncating would make ext4 flush the file on close.
        _ = fs::remove_file(file);
        fs::write(file, self.new).map_err(super::at("write", file))
    }
}
