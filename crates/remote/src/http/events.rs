//! Cuts a stream of server-sent events into messages. Event names and ids mean nothing in ACP.

use std::io::BufRead;

use crate::failure::Failure;
use crate::frame::MAX_MESSAGE_BYTES;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
const MAX_LINE_BYTES: usize = BYTE_ORDER_MARK.len() + "data: ".len() + MAX_MESSAGE_BYTES;

#[derive(Debug, PartialEq, Eq)]
pub enum Event {
    Message(Vec<u8>),
    KeepAlive,
}

pub struct Events<R> {
    source: R,
    data: Vec<u8>,
    /// A line feed that comes next belongs to the line before.
    after_carriage_return: bool,
}

impl<R: BufRead> Events<R> {
    pub fn new(source: R) -> Self {
        Self { source, data: Vec::new(), after_carriage_return: false }
    }

    /// `None` at the end of the stream, where an unfinished event is dropped.
    pub fn next(&mut self) -> Result<Option<Event>, Failure> {
        while let Some(line) = self.line()? {
            let line = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&line);
            if line.starts_with(b":") {
                return Ok(Some(Event::KeepAlive));
            }
            if line.is_empty() && self.data.pop().is_some() {
                return Ok(Some(Event::Message(std::mem::take(&mut self.data))));
            }
            if let Some(value) = line.strip_prefix(b"data:") {
                self.data.extend_from_slice(value.strip_prefix(b" ").unwrap_or(value));
                if self.data.len() > MAX_MESSAGE_BYTES {
                    return Err(Failure::TooLarge);
                }
                self.data.push(b'\n');
            }
        }
        Ok(None)
    }

    fn line(&mut self) -> Result<Option<Vec<u8>>, Failure> {
        let mut line = Vec::new();
        loop {
            let bytes = self.source.fill_buf().map_err(Failure::lost)?;
            let Some(&first) = bytes.first() else { return Ok(None) };
            if std::mem::take(&mut self.after_carriage_return) && first == b'\n' {
                self.source.consume(1);
                continue;
            }
            let end = memchr::memchr2(b'\n', b'\r', bytes);
            let length = end.unwrap_or(bytes.len());
            line.extend_from_slice(&bytes[..length]);
            self.after_carriage_return = bytes.get(length) == Some(&b'\r');
            self.source.consume(length + usize::from(end.is_some()));
            if line.len() > MAX_LINE_BYTES {
                return Err(Failure::TooLarge);
            }
            if end.is_some() {
                return Ok(Some(line));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::BufReader;

    use super::*;

    #[test]
    fn any_line_ending_and_any_cut_give_the_same_events() {
        let stream = "\u{feff}data: a\n\n:\n\nid: 1\nevent: message\ndata:b\n: note\ndata:  c\n\n\n\ndata: cut off\n";
        let message = |text: &str| Event::Message(text.into());
        for ending in ["\n", "\r\n", "\r"] {
            for capacity in [1, 2, 3, 100] {
                let stream = stream.replace('\n', ending);
                let mut events = Events::new(BufReader::with_capacity(capacity, stream.as_bytes()));
                let events: Vec<_> = std::iter::from_fn(|| events.next().unwrap()).collect();
                assert_eq!(events, [message("a"), Event::KeepAlive, Event::KeepAlive, message("b\n c")]);
            }
        }
    }
}
