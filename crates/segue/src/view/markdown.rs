//! Markdown as it streams in, a line at a time, so that what was printed never has to change.

use anstyle::{AnsiColor, Style};
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use super::paint::{Paint, columns};
use super::table::pad;

const PAINT: Paint = Paint { colour: true };
const MAX_TABLE_ROWS: usize = 200;

#[derive(Default)]
pub struct Markdown {
    /// The line that is being written.
    open: String,
    /// The fence of the code block that it is in.
    fence: Option<String>,
    /// Rows that wait for the rest of their table, so that the columns can be aligned.
    table: Vec<String>,
}

impl Markdown {
    /// Returns the lines that `text` completes. A line longer than `longest` bytes is broken, to get it on the screen.
    pub fn push(&mut self, text: &str, width: usize, longest: usize) -> String {
        let mut done = String::new();
        for piece in text.split_inclusive('\n') {
            self.open.push_str(piece);
            if piece.ends_with('\n') {
                let line = std::mem::take(&mut self.open);
                done += &self.complete(line.trim_end_matches(['\r', '\n']), width);
            }
        }
        if self.open.len() > longest {
            let rest = self.open.split_off(self.open.rfind(' ').map_or(self.open.len(), |at| at + 1));
            let line = std::mem::replace(&mut self.open, rest);
            done += &self.complete(&line, width);
        }
        done
    }

    /// How the open line looks so far.
    pub fn preview(&self, width: usize) -> String {
        if self.open.is_empty() || self.open.starts_with('|') { String::new() } else { self.render(&self.open, width) }
    }

    pub fn finish(&mut self, width: usize) -> String {
        let last = if self.open.is_empty() { String::new() } else { self.push("\n", width, usize::MAX) };
        self.fence = None;
        last + &self.end_table(width)
    }

    fn complete(&mut self, line: &str, width: usize) -> String {
        let bare = line.trim();
        if self.fence.is_none() && bare.starts_with('|') && self.table.len() < MAX_TABLE_ROWS {
            self.table.push(bare.to_owned());
            return String::new();
        }
        let table = self.end_table(width);
        let marks = &bare[..bare.len() - bare.trim_start_matches(['`', '~']).len()];
        match &self.fence {
            Some(fence) if marks == bare && marks.starts_with(fence) => self.fence = None,
            None if marks.len() >= 3 && !bare[marks.len()..].contains('`') => self.fence = Some(marks.to_owned()),
            _ => return table + &self.render(line, width),
        }
        table
    }

    fn render(&self, line: &str, width: usize) -> String {
        if self.fence.is_some() {
            // Not wrapped, so that it can be copied.
            return format!("  {}\n", PAINT.cyan(line));
        }
        let text = line.trim_start();
        let indent = &line[..line.len() - text.len()];
        let (marker, body) = styled(text);
        let (first, rest) = (format!("{indent}{marker}"), format!("{indent}{}", " ".repeat(columns(&marker))));
        let options = textwrap::Options::new(width).initial_indent(&first).subsequent_indent(&rest).break_words(false);
        textwrap::fill(&body, options.word_splitter(textwrap::WordSplitter::NoHyphenation)) + "\n"
    }

    fn end_table(&mut self, width: usize) -> String {
        let lines = std::mem::take(&mut self.table);
        let is_rule = |line: &&String| line.chars().all(|c| "|-: ".contains(c));
        let cells = |line: &String| {
            line.trim_matches('|').replace("\\|", "¦").split('|').map(|cell| inline(cell.trim())).collect()
        };
        let rows: Vec<Vec<String>> = lines.iter().filter(|line| !is_rule(line)).map(cells).collect();
        let column = |at| rows.iter().filter_map(|row| row.get(at)).map(|cell: &String| columns(cell) + 2).max();
        let widths: Vec<usize> = (0..).map_while(column).collect();
        let row = |cells: &Vec<String>| {
            cells.iter().zip(&widths).map(|(cell, width)| pad(cell.clone(), *width)).collect::<String>()
        };
        let mut shown: Vec<_> = rows.iter().map(|cells| row(cells).trim_end().to_owned() + "\n").collect();
        if rows.len() < lines.len() {
            shown.insert(
                rows.len().min(1),
                PAINT.dim(&"─".repeat(widths.iter().sum::<usize>().saturating_sub(2).min(width))) + "\n",
            );
        }
        shown.concat()
    }
}

fn inline(text: &str) -> String {
    let (marker, body) = styled(text);
    if marker.is_empty() { body } else { super::inert(text).into_owned() }
}

/// One line's list or quote marker, and the rest of it.
fn styled(text: &str) -> (String, String) {
    let (mut marker, mut body, mut styles, mut links) = (String::new(), String::new(), vec![Style::new()], vec![]);
    for event in Parser::new_ext(text, Options::ENABLE_STRIKETHROUGH) {
        let style = styles.last().copied().unwrap_or_default();
        match event {
            Event::Start(tag) => styles.push(match tag {
                Tag::Heading { .. } | Tag::Strong => style.bold(),
                Tag::Emphasis => style.italic(),
                Tag::Strikethrough => style.strikethrough(),
                Tag::List(number) => {
                    marker += &number.map_or("• ".into(), |number| format!("{number}. "));
                    style
                }
                Tag::BlockQuote(_) => {
                    marker += &PAINT.dim("│ ");
                    style
                }
                Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                    links.push((dest_url, body.len()));
                    style.underline()
                }
                _ => style,
            }),
            Event::End(tag) => {
                styles.pop();
                // Where a link leads is always shown.
                if matches!(tag, TagEnd::Link | TagEnd::Image)
                    && let Some((url, _)) = links.pop().filter(|(url, start)| !body[*start..].contains(&**url))
                {
                    body += &PAINT.dim(&format!(" ({url})"));
                }
            }
            Event::Code(code) => body += &PAINT.with(style.fg_color(Some(AnsiColor::Cyan.into())), &code),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => body += &PAINT.with(style, &text),
            Event::Rule => body += &PAINT.dim(&"─".repeat(20)),
            _ => {}
        }
    }
    // A link definition, for one, has no events.
    if body.is_empty() && marker.is_empty() { (marker, super::inert(text).into_owned()) } else { (marker, body) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rendered(text: &str, piece: usize) -> String {
        let (mut markdown, characters) = (Markdown::default(), text.chars().collect::<Vec<_>>());
        let shown: String =
            characters.chunks(piece).map(|piece| markdown.push(&String::from_iter(piece), 24, 1000)).collect();
        shown + &markdown.finish(24)
    }

    #[test]
    fn blocks_are_laid_out_the_same_however_the_text_is_cut() {
        let text = "# Title\n\n- a **bold** item that is long enough to wrap\n  2. [docs](http://x)\n```sh\n# *not* a title\n```\n\
            | a | long |\n|---|---|\n| wider | `b` |\n\nVec<T> &#27;[2J";
        let expected = "Title\n\n• a bold item that is\n  long enough to wrap\n  2. docs (http://x)\n  # *not* a title\n\
            a      long\n───────────\nwider  b\n\nVec<T> ␛[2J\n";
        assert_eq!(strip_ansi_escapes::strip_str(rendered(text, 1000)), expected);
        assert!(rendered(text, 1000).contains("\x1b[1mbold\x1b[0m"));
        assert!((1..20).all(|piece| rendered(text, piece) == rendered(text, 1000)));
    }
}
