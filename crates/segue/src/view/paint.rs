//! Colour, and making text harmless.

use std::borrow::Cow;
use std::os::fd::AsFd;

use anstyle::{AnsiColor, Style};

const DEFAULT_SIZE: (usize, usize) = (80, 24);

/// Styles text for one stream. Every method also makes its text inert.
#[derive(Debug, Clone, Copy)]
pub struct Paint {
    pub colour: bool,
}

impl Paint {
    pub fn of(stream: impl AsFd) -> Self {
        let refused = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        Self { colour: !refused && is_capable(stream) }
    }

    pub fn with(self, style: Style, text: &str) -> String {
        let style = if self.colour { style } else { Style::new() };
        format!("{style}{}{style:#}", inert(text))
    }

    pub fn bold(self, text: &str) -> String {
        self.with(Style::new().bold(), text)
    }

    pub fn dim(self, text: &str) -> String {
        self.with(Style::new().dimmed(), text)
    }

    pub fn red(self, text: &str) -> String {
        self.with(AnsiColor::Red.on_default(), text)
    }

    pub fn green(self, text: &str) -> String {
        self.with(AnsiColor::Green.on_default(), text)
    }

    pub fn yellow(self, text: &str) -> String {
        self.with(AnsiColor::Yellow.on_default(), text)
    }

    pub fn cyan(self, text: &str) -> String {
        self.with(AnsiColor::Cyan.on_default(), text)
    }
}

/// Whether this is a terminal that can do more than print.
pub fn is_capable(stream: impl AsFd) -> bool {
    rustix::termios::isatty(stream) && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}

/// Columns and rows.
pub fn size(terminal: impl AsFd) -> (usize, usize) {
    let size = rustix::termios::tcgetwinsize(terminal).ok().filter(|size| size.ws_col >= 10 && size.ws_row > 0);
    size.map_or(DEFAULT_SIZE, |size| (size.ws_col.into(), size.ws_row.into()))
}

fn drives_terminal(c: char) -> bool {
    let reorders = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    reorders || (c.is_control() && c != '\n' && c != '\t')
}

/// Shows control characters instead of obeying them. They are not dropped, which could hide part of a command.
pub fn inert(text: &str) -> Cow<'_, str> {
    if !text.contains(drives_terminal) {
        return text.into();
    }
    let picture = |c: char| match c {
        c if !drives_terminal(c) => c,
        '\0'..='\x1f' => char::from_u32(0x2400 + c as u32).unwrap_or(char::REPLACEMENT_CHARACTER),
        _ => char::REPLACEMENT_CHARACTER,
    };
    text.replace("\r\n", "\n").chars().map(picture).collect()
}

/// Escapes the control characters that JSON allows as they are.
pub fn json_inert(json: &str) -> Cow<'_, str> {
    let escape = |c: char| if c > '~' && drives_terminal(c) { format!("\\u{:04x}", c as u32) } else { c.into() };
    // JSON has escaped the other control characters, and this search is many times quicker.
    let is_plain = json.is_ascii() && memchr::memchr(0x7f, json.as_bytes()).is_none();
    if !is_plain && json.contains(drives_terminal) { json.chars().map(escape).collect() } else { json.into() }
}

/// `text` on one line of at most `width` columns.
pub fn one_line(text: &str, width: usize) -> String {
    let flat =
        inert(segue_model::head(text, 8 * width.min(4096) + 64)).split_whitespace().collect::<Vec<_>>().join(" ");
    cut(&flat, width)
}

pub fn cut(flat: &str, width: usize) -> String {
    if columns(flat) <= width {
        return flat.into();
    }
    let mut used = 0;
    let fits = |c: &char| {
        used += columns(c.encode_utf8(&mut [0; 4]));
        used < width
    };
    flat.chars().take_while(fits).chain(['…']).collect()
}

/// The width of text on the screen, styles aside.
pub fn columns(text: &str) -> usize {
    textwrap::core::display_width(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_shown_and_not_obeyed() {
        assert_eq!(inert("a\x1b]0;x\x07\u{9b}2J\u{202e}\rb\r\n\tc"), "a␛]0;x␇�2J�␍b\n\tc");
        assert_eq!(json_inert("{\n\"a\": \"\u{9b}é\"}"), "{\n\"a\": \"\\u009bé\"}");
    }

    #[test]
    fn a_line_is_cut_by_columns() {
        assert_eq!(one_line("a\n  b", 10), "a b");
        assert_eq!(one_line("日本語の文", 6), "日本…");
    }
}
