//! What a daemon and a keeper say to each other: a little-endian `u32` length, then one value in postcard.
//!
//! Keepers outlive upgrades. So add variants at the end only, never change one, and raise [`VERSION`] when you do, so
//! that a daemon can tell which orders a keeper knows.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;

use bytes::{Buf, Bytes, BytesMut};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub const VERSION: u32 = 1;

/// More than any write, so that only a wrong length is refused, and its bytes are not waited for.
const MAX_MESSAGE_BYTES: usize = 256 << 20;

/// Every order is safe to repeat.
#[derive(Serialize, Deserialize)]
pub enum Order {
    Start(Launch),
    /// Bytes for the process's stdin. Numbers rise, and one that was seen before is ignored.
    Write {
        number: u64,
        bytes: Bytes,
    },
    /// The output before `offset` is committed and may be dropped.
    Confirm {
        offset: u64,
    },
    /// Something to hold in memory for the next daemon, which must not reach the disk.
    Stash(Bytes),
    /// Ends the tree, but keeps its output and exit status.
    Kill,
    /// Closes stdin, gives the process this long to leave, ends the tree, and exits.
    Release {
        grace_ms: u64,
    },
}

#[derive(Serialize, Deserialize)]
pub struct Launch {
    pub command: Vec<String>,
    pub cwd: PathBuf,
    pub env: BTreeMap<String, String>,
    pub umask: u16,
    pub streams: Streams,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Streams {
    /// Stdin and stdout carry a conversation, and the end of stderr is kept apart.
    Dialogue,
    /// There is no stdin, and stderr is part of the output.
    Merged,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Report {
    /// The first report on every connection. All retained output follows, up to `end` and beyond.
    Hello { version: u32, started: bool, end: u64, stash: Bytes },
    /// `fed` is the last write that has reached the process in full.
    Output { offset: u64, fed: u64, bytes: Bytes },
    /// The end of stderr, and how long all of it has been.
    Stderr { total: u64, tail: Bytes },
    /// Follows all the output that the process wrote.
    Exited(Exit),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    Code(i32),
    Signal(i32),
    NotStarted(String),
}

impl Exit {
    pub fn signal_name(&self) -> Option<String> {
        let Self::Signal(number) = self else { return None };
        Some(signal_hook::low_level::signal_name(*number).map_or_else(|| format!("signal {number}"), str::to_owned))
    }
}

pub fn encode(message: &impl Serialize, mut buffer: Vec<u8>) -> io::Result<Vec<u8>> {
    let start = buffer.len();
    buffer.extend([0; 4]);
    let mut buffer = postcard::to_io(message, buffer).map_err(io::Error::other)?;
    let length = bounded(buffer.len() - start - 4)? as u32;
    buffer[start..start + 4].copy_from_slice(&length.to_le_bytes());
    Ok(buffer)
}

fn bounded(length: usize) -> io::Result<usize> {
    if length > MAX_MESSAGE_BYTES {
        return Err(io::Error::other(format!(
            "a keeper's message is over the limit of {} MiB",
            MAX_MESSAGE_BYTES >> 20
        )));
    }
    Ok(length)
}

/// Takes the next message from `buffer`, if all of it is there.
pub fn decode<T: DeserializeOwned>(buffer: &mut BytesMut) -> io::Result<Option<T>> {
    let Some((length, rest)) = buffer.split_first_chunk::<4>() else { return Ok(None) };
    let Some(body) = rest.get(..bounded(u32::from_le_bytes(*length) as usize)?) else { return Ok(None) };
    let (message, used) = (postcard::from_bytes(body).map_err(io::Error::other)?, 4 + body.len());
    buffer.advance(used);
    Ok(Some(message))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A running keeper of an earlier release reads exactly these bytes.
    #[test]
    fn version_one_keeps_its_encoding() {
        let launch = Launch {
            command: vec!["a".into()],
            cwd: "/".into(),
            env: BTreeMap::new(),
            umask: 0o22,
            streams: Streams::Merged,
        };
        let orders = [
            (Order::Start(launch), &b"\x09\0\0\0\0\x01\x01a\x01/\0\x12\x01"[..]),
            (Order::Write { number: 2, bytes: "hi".into() }, b"\x05\0\0\0\x01\x02\x02hi"),
            (Order::Confirm { offset: 300 }, b"\x03\0\0\0\x02\xac\x02"),
            (Order::Stash("s".into()), b"\x03\0\0\0\x03\x01s"),
            (Order::Kill, b"\x01\0\0\0\x04"),
            (Order::Release { grace_ms: 0 }, b"\x02\0\0\0\x05\0"),
        ];
        for (order, bytes) in orders {
            assert_eq!(encode(&order, vec![]).unwrap(), bytes);
        }
        let reports = [
            (
                Report::Hello { version: 1, started: true, end: 3, stash: "s".into() },
                &b"\x06\0\0\0\0\x01\x01\x03\x01s"[..],
            ),
            (Report::Output { offset: 1, fed: 2, bytes: "o".into() }, b"\x05\0\0\0\x01\x01\x02\x01o"),
            (Report::Stderr { total: 1, tail: "e".into() }, b"\x04\0\0\0\x02\x01\x01e"),
            (Report::Exited(Exit::Signal(9)), b"\x03\0\0\0\x03\x01\x12"),
        ];
        for (report, bytes) in reports {
            assert_eq!(encode(&report, vec![]).unwrap(), bytes);
        }
    }

    #[test]
    fn half_a_message_is_never_taken() {
        let bytes = encode(&Order::Write { number: 1, bytes: "whole".into() }, vec![]).unwrap();
        for cut in 0..bytes.len() {
            assert!(decode::<Order>(&mut bytes[..cut].into()).unwrap().is_none());
        }
        assert!(decode::<Order>(&mut bytes[..].into()).unwrap().is_some());
    }

    #[test]
    fn a_length_past_the_limit_is_refused_before_its_bytes_come() {
        let error = decode::<Report>(&mut b"text"[..].into()).unwrap_err();
        assert_eq!(error.to_string(), "a keeper's message is over the limit of 256 MiB");
    }

    /// The messages, each encoded anew, and whether the stream then went wrong.
    fn reread<T: Serialize + DeserializeOwned>(pieces: Vec<&[u8]>) -> (Vec<u8>, bool) {
        let (mut buffer, mut again) = (BytesMut::new(), vec![]);
        for piece in pieces {
            buffer.extend_from_slice(piece);
            while let Some(message) = decode::<T>(&mut buffer).transpose() {
                let Ok(message) = message else { return (again, true) };
                again = encode(&message, again).unwrap();
            }
        }
        (again, false)
    }

    fn survives_cuts_and_round_trips<T: Serialize + DeserializeOwned>(stream: &[u8]) {
        let whole = reread::<T>(vec![stream]);
        assert_eq!(reread::<T>(segue_fuzz::cut(stream)), whole);
        assert!(whole.0.len() <= stream.len());
        assert_eq!(reread::<T>(vec![&whole.0]), (whole.0.clone(), false));
    }

    #[test]
    fn fuzz_keeper() {
        segue_fuzz::check("keeper", |bytes| {
            // Few mutations keep a length right, so the input is also tried as one message's body.
            for stream in [bytes, &[&(bytes.len() as u32).to_le_bytes(), bytes].concat()] {
                survives_cuts_and_round_trips::<Order>(stream);
                survives_cuts_and_round_trips::<Report>(stream);
            }
        });
    }
}
