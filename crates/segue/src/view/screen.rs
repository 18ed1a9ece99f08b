//! Stdout and stderr, with a few lines at the bottom of a terminal that are redrawn in place.

use segue_model::Result;

use super::paint::{self, columns};
use crate::stdio;

#[derive(Default)]
pub struct Screen {
    unwritten: String,
    /// Whether stdout has stopped in the middle of a line.
    pub mid_line: bool,
    /// How many rows are being redrawn, and how wide the last is.
    live: Option<(usize, usize)>,
}

impl Screen {
    pub fn out(&mut self, text: &str) {
        self.unwritten += text;
        self.mid_line = text.chars().next_back().map_or(self.mid_line, |last| last != '\n');
    }

    pub fn err(&mut self, text: &str) -> Result<()> {
        self.flush()?;
        self.clear();
        stdio::err(text);
        Ok(())
    }

    pub fn flush(&mut self) -> Result<()> {
        if !self.unwritten.is_empty() {
            self.clear();
        }
        stdio::out(std::mem::take(&mut self.unwritten))
    }

    /// Replaces the live lines. The cursor stays on the last.
    pub fn draw(&mut self, lines: &str) {
        let width = paint::size(std::io::stderr()).0;
        let rows = lines.split('\n').map(|line| columns(line).div_ceil(width).max(1)).sum();
        let erase = self.erase();
        self.live = Some((rows, columns(lines.rsplit('\n').next().unwrap_or_default())));
        stdio::err(erase + lines);
    }

    pub fn clear(&mut self) {
        stdio::err(self.erase());
    }

    fn erase(&mut self) -> String {
        match self.live.take() {
            None => String::new(),
            // A lone status line needs no escape codes, so it works under NO_COLOR too.
            Some((1, width)) => format!("\r{:width$}\r", ""),
            Some((rows, _)) => format!("\r\x1b[{}A\x1b[J", rows - 1),
        }
    }
}
