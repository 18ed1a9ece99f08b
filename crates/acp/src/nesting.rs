//! Following the brackets of JSON without parsing it.

/// Parsed, an object of a few bytes takes most of a kilobyte.
pub const MAX_CONTAINERS: usize = 500_000;

/// Whether the text opens more objects and arrays than are safe to parse.
pub fn has_too_many_containers(json: &[u8]) -> bool {
    let mut nesting = Nesting::default();
    // The first two tests spare nearly every message the slow one.
    json.len() > MAX_CONTAINERS
        && memchr::memchr2_iter(b'{', b'[', json).nth(MAX_CONTAINERS).is_some()
        && json.iter().filter(|byte| nesting.step(**byte) > 0).nth(MAX_CONTAINERS).is_some()
}

pub fn is_deeper_than(levels: usize, json: &[u8]) -> bool {
    let mut nesting = Nesting::default();
    memchr::memchr2_iter(b'{', b'[', json).nth(levels).is_some()
        && json.iter().any(|byte| nesting.step(*byte) > 0 && nesting.depth > levels as isize)
}

#[derive(Debug, Default)]
pub struct Nesting {
    depth: isize,
    in_string: bool,
    escaped: bool,
}

impl Nesting {
    /// Reads on, and says whether the first bracket has been closed.
    pub fn closes_in(&mut self, more: &[u8]) -> bool {
        more.iter().any(|byte| self.step(*byte) < 0 && self.depth == 0)
    }

    /// How the byte changes the depth.
    fn step(&mut self, byte: u8) -> isize {
        let mut change = 0;
        match byte {
            _ if self.escaped => self.escaped = false,
            b'"' => self.in_string = !self.in_string,
            _ if self.in_string => self.escaped = byte == b'\\',
            b'{' | b'[' => change = 1,
            b'}' | b']' => change = -1,
            _ => {}
        }
        self.depth += change;
        change
    }
}
