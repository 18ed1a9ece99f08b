use serde::de::IgnoredAny;

use crate::{Message, repair};

pub const MAX_FRAME_BYTES: usize = 32 << 20;

/// A message that is spread over lines is put together again only up to this size.
const MAX_REASSEMBLED_BYTES: usize = 1 << 20;

/// How many places in a line are tried as the start of a frame, which keeps a long line of junk cheap.
const MAX_STARTS: usize = 8;

#[derive(Debug)]
pub enum Frame<'a> {
    Message(Message<'a>),
    /// Anything else that the agent printed.
    Noise(&'a str),
}

#[derive(Debug, PartialEq, Eq)]
pub struct FrameTooLarge;

impl std::fmt::Display for FrameTooLarge {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "it sent a message over the limit of {} MiB", MAX_FRAME_BYTES >> 20)
    }
}

/// Cuts a byte stream into messages, whatever else is printed between them.
#[derive(Debug, Default)]
pub struct Framer {
    /// The start of a line whose end has not come.
    partial: Vec<u8>,
    spread: Spread,
}

/// The lines so far of what may be one pretty-printed message.
#[derive(Debug, Default)]
struct Spread {
    text: String,
    /// How many bytes of the stream they were.
    bytes: usize,
    /// Where each line that could itself start a message begins in `text`.
    starts: Vec<usize>,
}

impl Framer {
    /// How many of the bytes that were fed are not yet part of a frame. A new framer that is fed the stream from
    /// that far back goes on exactly as this one would.
    pub fn undecided(&self) -> usize {
        self.partial.len() + self.spread.bytes
    }

    pub fn feed(&mut self, mut bytes: &[u8], mut emit: impl FnMut(Frame)) -> Result<(), FrameTooLarge> {
        while let Some(end) = memchr::memchr(b'\n', bytes) {
            if self.partial.len() + end > MAX_FRAME_BYTES {
                return Err(FrameTooLarge);
            }
            if self.partial.is_empty() {
                self.line(&bytes[..end], &mut emit);
            } else {
                let mut line = std::mem::take(&mut self.partial);
                line.extend_from_slice(&bytes[..end]);
                self.line(&line, &mut emit);
            }
            bytes = &bytes[end + 1..];
        }
        if self.partial.len() + bytes.len() > MAX_FRAME_BYTES {
            return Err(FrameTooLarge);
        }
        self.partial.extend_from_slice(bytes);
        Ok(())
    }

    /// Gives up what is held back, since the stream has ended.
    pub fn finish(&mut self, mut emit: impl FnMut(Frame)) {
        let line = std::mem::take(&mut self.partial);
        self.line(&line, &mut emit);
        self.spread.abandon(&mut emit);
    }

    fn line(&mut self, bytes: &[u8], emit: &mut impl FnMut(Frame)) {
        let text = repair::mend(bytes);
        let text = text.trim_end();
        // An indented line of a pretty-printed message may look like a message by itself.
        let nested = self.spread.bytes > 0 && text.starts_with([' ', '\t']) && !text.contains(r#""jsonrpc""#);
        if !nested && self.whole_frames(text, emit) {
            return;
        }
        let opening = starts(text).next().filter(|_| !nested);
        if self.spread.bytes == 0 && opening.is_none() {
            return noise(text, emit);
        }
        self.spread.add(text, opening, bytes.len() + 1, emit);
    }

    /// Emits the messages on one line, which may have escape codes or half a log line glued to either end.
    fn whole_frames(&mut self, line: &str, emit: &mut impl FnMut(Frame)) -> bool {
        if let Some(message) = Message::parse(line) {
            self.spread.abandon(emit);
            emit(Frame::Message(message));
            return true;
        }
        let mut rest = line;
        while let Some((start, end, message)) = find_message(rest) {
            self.spread.abandon(emit);
            noise(&rest[..start], emit);
            emit(Frame::Message(message));
            rest = &rest[end..];
        }
        let found = rest.len() < line.len();
        if found {
            noise(rest, emit);
        }
        found
    }
}

/// Where a message may begin. One that follows `sent:` or an arrow is only being quoted by a log line.
fn starts(text: &str) -> impl Iterator<Item = usize> {
    let quoted = |at: usize| text[..at].trim_end().ends_with([':', '=', '<', '>', '-']);
    text.match_indices('{').map(|(at, _)| at).filter(move |at| !quoted(*at)).take(MAX_STARTS)
}

fn find_message(text: &str) -> Option<(usize, usize, Message<'_>)> {
    starts(text).find_map(|start| {
        let end = start + value_length(&text[start..]).ok()?;
        Some((start, end, Message::parse(&text[start..end])?))
    })
}

fn value_length(text: &str) -> serde_json::Result<usize> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    values.next().transpose().map(|_| values.byte_offset())
}

fn noise(text: &str, emit: &mut impl FnMut(Frame)) {
    if !text.trim().is_empty() {
        emit(Frame::Noise(text));
    }
}

impl Spread {
    fn add(&mut self, line: &str, opening: Option<usize>, bytes: usize, emit: &mut impl FnMut(Frame)) {
        if let Some(at) = opening {
            if self.starts.len() == MAX_STARTS {
                self.starts.remove(1);
            }
            self.starts.push(self.text.len() + at);
        }
        self.text.push_str(line);
        self.text.push(' ');
        self.bytes += bytes;
        if self.bytes > MAX_REASSEMBLED_BYTES {
            return self.abandon(emit);
        }
        // Parsing after every line would take quadratic time, and an indented line closes nothing at the top.
        if line.starts_with([' ', '\t']) && self.text.len() > 4096 {
            return;
        }
        let mut unfinished = false;
        for &start in &self.starts {
            match value_length(&self.text[start..]) {
                Ok(length) => {
                    if let Some(message) = Message::parse(&self.text[start..start + length]) {
                        noise(&self.text[..start], emit);
                        emit(Frame::Message(message));
                        noise(&self.text[start + length..], emit);
                        *self = Self::default();
                        return;
                    }
                }
                Err(error) => unfinished |= error.is_eof(),
            }
        }
        if !unfinished {
            self.abandon(emit);
        }
    }

    fn abandon(&mut self, emit: &mut impl FnMut(Frame)) {
        if self.bytes > 0 {
            noise(std::mem::take(self).text.trim_end(), emit);
        }
    }
}

#[cfg(test)]
mod tests;
