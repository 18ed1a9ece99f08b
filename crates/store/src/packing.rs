//! Longer texts are stored as Zstandard frames, so that the log and its index stay smaller than the traffic.

use std::cell::RefCell;
use std::io;

use rusqlite::Connection;
use rusqlite::functions::FunctionFlags;
use rusqlite::types::{ToSql, Value, ValueRef};
use zstd::bulk::{Compressor, Decompressor};

/// A shorter text gains too little for the time that it takes.
const PACKED_FROM: usize = 1 << 10;
const LEVEL: i32 = 1;
/// Far more than any event. A damaged frame could claim any size.
const MAX_UNPACKED: usize = 1 << 30;

thread_local! {
    // Making a context takes longer than most texts do.
    static PACKER: RefCell<Option<Compressor<'static>>> = const { RefCell::new(None) };
    static UNPACKER: RefCell<Decompressor<'static>> = RefCell::default();
}

pub fn compress(text: &str) -> io::Result<Vec<u8>> {
    PACKER.with_borrow_mut(|packer| match packer {
        Some(packer) => packer.compress(text.as_bytes()),
        None => packer.insert(Compressor::new(LEVEL)?).compress(text.as_bytes()),
    })
}

pub fn decompress(frame: &[u8]) -> io::Result<Vec<u8>> {
    let size = zstd::zstd_safe::get_frame_content_size(frame).ok().flatten().unwrap_or_default();
    UNPACKER.with_borrow_mut(|unpacker| unpacker.decompress(frame, (size as usize).min(MAX_UNPACKED)))
}

/// The value of a column that holds either the text or a frame of it.
pub fn pack(text: &str) -> io::Result<Box<dyn ToSql + '_>> {
    Ok(if text.len() < PACKED_FROM { Box::new(text) } else { Box::new(compress(text)?) })
}

/// Gives SQL the function `unpack`, which makes text of such a column.
pub fn teach(db: &Connection) -> rusqlite::Result<()> {
    let flags = FunctionFlags::SQLITE_DETERMINISTIC | FunctionFlags::SQLITE_INNOCUOUS;
    db.create_scalar_function("unpack", 1, flags, |call| match call.get_raw(0) {
        ValueRef::Blob(frame) => decompress(frame)
            .and_then(|bytes| String::from_utf8(bytes).map_err(io::Error::other))
            .map(Value::Text)
            .map_err(|error| rusqlite::Error::UserFunctionError(error.into())),
        _ => call.get(0),
    })
}
