use serde::de::IgnoredAny;

use crate::nesting::Nesting;
use crate::{MAX_CONTAINERS, Message, has_too_many_containers, repair};

pub const MAX_FRAME_BYTES: usize = 32 << 20;

/// A message that is spread over lines is put together again only up to this size.
const MAX_REASSEMBLED_BYTES: usize = 1 << 20;

/// Up to this many lines, what has begun like a message is parsed again after each.
const EAGER_LINES: usize = 16;

/// How many places in a line are tried in vain as the start of a frame, which keeps a long line of junk cheap.
const MAX_STARTS: usize = 8;

#[derive(Debug)]
pub enum Frame<'a> {
    Message(Message<'a>),
    /// Anything else that the agent printed.
    Noise(&'a str),
}

#[derive(Debug, PartialEq, Eq)]
pub enum FrameTooLarge {
    Bytes,
    Containers,
}

impl std::fmt::Display for FrameTooLarge {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Bytes => write!(f, "it sent a message over the limit of {} MiB", MAX_FRAME_BYTES >> 20),
            Self::Containers => write!(f, "it sent a message over the limit of {MAX_CONTAINERS} objects and arrays"),
        }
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
    lines: usize,
    /// Where in `text` each line begins that could still start a message, and how deep the text is from there.
    starts: Vec<(usize, Nesting)>,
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
                return Err(FrameTooLarge::Bytes);
            }
            if self.partial.is_empty() {
                self.line(&bytes[..end], &mut emit)?;
            } else {
                let mut line = std::mem::take(&mut self.partial);
                line.extend_from_slice(&bytes[..end]);
                self.line(&line, &mut emit)?;
            }
            bytes = &bytes[end + 1..];
        }
        if self.partial.len() + bytes.len() > MAX_FRAME_BYTES {
            return Err(FrameTooLarge::Bytes);
        }
        self.partial.extend_from_slice(bytes);
        Ok(())
    }

    /// Gives up what is held back, since the stream has ended.
    pub fn finish(&mut self, mut emit: impl FnMut(Frame)) {
        let line = std::mem::take(&mut self.partial);
        if let Err(error) = self.line(&line, &mut emit) {
            emit(Frame::Noise(&error.to_string()));
        }
        self.spread.abandon(&mut emit);
    }

    fn line(&mut self, bytes: &[u8], emit: &mut impl FnMut(Frame)) -> Result<(), FrameTooLarge> {
        if has_too_many_containers(bytes) {
            return Err(FrameTooLarge::Containers);
        }
        let text = repair::mend(bytes);
        let text = text.trim_end();
        // An indented line of a pretty-printed message may look like a message by itself.
        let nested = self.spread.bytes > 0 && text.starts_with([' ', '\t']) && !text.contains(r#""jsonrpc""#);
        if !nested && self.whole_frames(text, emit) {
            return Ok(());
        }
        match starts(text).next().filter(|_| !nested) {
            None if self.spread.bytes == 0 => noise(text, emit),
            opening => self.spread.add(text, opening, bytes.len() + 1, emit),
        }
        Ok(())
    }

    /// Emits the messages on one line, which may have escape codes or half a log line glued to either end.
    fn whole_frames(&mut self, line: &str, emit: &mut impl FnMut(Frame)) -> bool {
        if let Some(message) = Message::parse(line) {
            self.spread.abandon(emit);
            emit(Frame::Message(message));
            return true;
        }
        let (mut rest, mut tries) = (line, MAX_STARTS);
        while let Some((start, end, message)) = find_message(rest, &mut tries) {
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
    text.match_indices('{').map(|(at, _)| at).filter(move |at| !quoted(*at))
}

/// A false start may read the whole of the text, so each uses up one of the line's `tries`.
fn find_message<'a>(text: &'a str, tries: &mut usize) -> Option<(usize, usize, Message<'a>)> {
    starts(text).take(*tries).find_map(|start| {
        let found = message_at(text, start).map(|(end, message)| (start, end, message));
        *tries -= usize::from(found.is_none());
        found
    })
}

fn message_at(text: &str, start: usize) -> Option<(usize, Message<'_>)> {
    let end = start + value_length(&text[start..]).ok()?;
    Some((end, Message::parse(&text[start..end])?))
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
        let from = self.text.len();
        if let Some(at) = opening {
            if self.starts.len() == MAX_STARTS {
                self.starts.remove(1);
            }
            self.starts.push((from + at, Nesting::default()));
        }
        self.text.push_str(line);
        self.text.push(' ');
        self.bytes += bytes;
        self.lines += 1;
        if self.bytes > MAX_REASSEMBLED_BYTES {
            return self.abandon(emit);
        }
        // Parsing after every line would take quadratic time. So a start is parsed when its brace closes, and ever
        // more rarely before that, to see whether it is JSON at all.
        let is_due = self.lines <= EAGER_LINES || self.lines.is_power_of_two();
        let (text, mut found) = (&self.text, None);
        self.starts.retain_mut(|(start, nesting)| {
            if nesting.closes_in(&text.as_bytes()[from.max(*start)..]) {
                found = found.take().or_else(|| Some((*start, message_at(text, *start)?)));
                return false;
            }
            !is_due || value_length(&text[*start..]).is_err_and(|error| error.is_eof())
        });
        if let Some((start, (end, message))) = found {
            noise(&text[..start], emit);
            emit(Frame::Message(message));
            noise(&text[end..], emit);
            *self = Self::default();
        } else if self.starts.is_empty() {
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
