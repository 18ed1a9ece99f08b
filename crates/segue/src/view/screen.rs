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
    /// The live lines of a screen that writes nothing itself.
    held: Option<String>,
}

impl Screen {
    pub fn new(held: bool) -> Self {
        Self { held: held.then(String::new), ..Self::default() }
    }

    /// Takes the whole lines that are held, and gives the rest with the live lines.
    pub fn frame(&mut self) -> (String, String) {
        let whole = self.unwritten.rfind('\n').map_or(0, |at| at + 1);
        let (width, height) = paint::size(std::io::stdout());
        // What has scrolled off the screen cannot be redrawn.
        let whole = if self.unwritten.len() - whole > width * height / 2 { self.unwritten.len() } else { whole };
        (self.unwritten.drain(..whole).collect(), [&*self.unwritten, self.held.as_deref().unwrap_or_default()].concat())
    }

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
        if self.held.is_some() {
            return Ok(());
        }
        if !self.unwritten.is_empty() {
            self.clear();
        }
        stdio::out(std::mem::take(&mut self.unwritten))
    }

    /// Replaces the live lines. The cursor stays on the last.
    pub fn draw(&mut self, lines: &str) {
        if let Some(held) = &mut self.held {
            return lines.clone_into(held);
        }
        let rows = rows(lines, paint::size(std::io::stderr()).0);
        let erase = self.erase();
        self.live = Some((rows, columns(lines.rsplit('\n').next().unwrap_or_default())));
        stdio::err(erase + lines);
    }

    pub fn clear(&mut self) {
        self.held.iter_mut().for_each(String::clear);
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

/// How many rows of a terminal these lines take.
pub fn rows(lines: &str, width: usize) -> usize {
    lines.split('\n').map(|line| columns(line).div_ceil(width).max(1)).sum()
}
