//! Large events live in files, so that they neither bloat the database nor pass through its write-ahead log.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use rusqlite::ToSql;

use crate::packing;

const INLINE_BYTES: usize = 256 << 10;

pub struct Blobs(PathBuf);

impl Blobs {
    pub fn beside(database: &Path) -> Self {
        Self(database.with_file_name("blobs"))
    }

    fn path(&self, stream: &str, seq: u64) -> PathBuf {
        self.0.join(stream).join(seq.to_string())
    }

    /// Returns `json` packed if it belongs in its row. Otherwise it is on disk before the row that points to it.
    pub fn keep_if_large<'a>(&self, stream: &str, seq: u64, json: &'a str) -> io::Result<Option<Box<dyn ToSql + 'a>>> {
        if json.len() <= INLINE_BYTES {
            return packing::pack(json).map(Some);
        }
        let dir = self.0.join(stream);
        fs::create_dir_all(&dir)?;
        let mut file = File::create(self.path(stream, seq))?;
        file.write_all(&packing::compress(json)?)?;
        file.sync_data()?;
        File::open(dir)?.sync_all()?;
        Ok(None)
    }

    pub fn read(&self, stream: &str, seq: u64) -> io::Result<Vec<u8>> {
        packing::decompress(&fs::read(self.path(stream, seq))?)
    }

    pub fn discard(&self, stream: &str, seq: u64) {
        let _ = fs::remove_file(self.path(stream, seq));
    }

    pub fn remove(&self, stream: &str) {
        let _ = fs::remove_dir_all(self.0.join(stream));
    }
}
