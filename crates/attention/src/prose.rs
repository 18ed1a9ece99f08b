//! Cuts streaming Markdown into sentences that can be spoken. Code, diffs and tables are named instead.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use unicode_segmentation::UnicodeSegmentation;

/// A line is spoken once it is this long, even with no end of a sentence in it.
const LONGEST_BYTES: usize = 600;
/// So much of a line tells what kind it is.
const TELLING_BYTES: usize = 12;
const INLINE_CODE_BYTES: usize = 40;

#[derive(Default)]
pub struct Prose {
    line: String,
    /// The start of this line has been dealt with: spoken, or with `Some(false)`, passed over.
    rest_is_spoken: Option<bool>,
    within: Within,
}

#[derive(Default, PartialEq)]
enum Within {
    /// A blank line, or nothing.
    #[default]
    Gap,
    Text,
    List,
    Fence(String),
    Unspoken(&'static str),
}

impl Prose {
    pub fn add(&mut self, text: &str, said: &mut Vec<String>) {
        for part in text.split_inclusive('\n') {
            if self.rest_is_spoken != Some(false) {
                self.line.push_str(part);
            }
            self.advance(part.ends_with('\n'), said);
        }
    }

    pub fn finish(mut self, said: &mut Vec<String>) {
        self.advance(true, said);
    }

    fn advance(&mut self, is_whole: bool, said: &mut Vec<String>) {
        let is_long = self.line.len() > LONGEST_BYTES;
        let start = self.line.trim_start();
        let can_tell = is_whole || is_long || (start.len() >= TELLING_BYTES && !start.starts_with(['`', '~']));
        if self.rest_is_spoken.is_none() && can_tell {
            self.rest_is_spoken = Some(self.begin_line(said));
        }
        if self.rest_is_spoken == Some(true) {
            let (mut from, mut in_code) = (0, false);
            for (at, sentence) in self.line.split_sentence_bound_indices() {
                let end = at + sentence.len();
                in_code ^= sentence.matches('`').count() % 2 == 1;
                let is_over = match end == self.line.len() {
                    true => is_whole || end - from > LONGEST_BYTES,
                    false => !in_code && sentence.ends_with(|last: char| last.is_whitespace() || !last.is_ascii()),
                };
                if is_over {
                    said.extend(aloud(&self.line[std::mem::replace(&mut from, end)..end]));
                }
            }
            self.line.drain(..from);
        }
        if is_whole {
            (self.line, self.rest_is_spoken) = Default::default();
        }
    }

    /// Returns whether the line is to be spoken.
    fn begin_line(&mut self, said: &mut Vec<String>) -> bool {
        let line = self.line.trim().trim_start_matches(['>', ' ']);
        let fence = ['`', '~'].map(|mark| &line[..line.len() - line.trim_start_matches(mark).len()]);
        let fence = fence.into_iter().find(|fence| fence.len() >= 3 && !line[fence.len()..].contains('`'));
        let is_item = line.trim_start_matches(|c: char| c.is_ascii_digit()).starts_with(['-', '*', '+', '.', ')']);
        let begins = |starts: &[&str]| starts.iter().any(|start| line.starts_with(start));
        let now = match (&self.within, fence) {
            (Within::Fence(open), Some(fence)) if line == fence && fence.starts_with(open.as_str()) => Within::Gap,
            (Within::Fence(_), _) => return false,
            (_, Some(fence)) => {
                said.push(match line[fence.len()..].split_whitespace().next() {
                    Some("diff" | "patch") => "A diff.".into(),
                    Some(language) if language.len() < TELLING_BYTES => format!("A block of {language} code."),
                    _ => "A block of code.".into(),
                });
                Within::Fence(fence.into())
            }
            (Within::List, _) if line.is_empty() => Within::List,
            _ if line.is_empty() => Within::Gap,
            (Within::Unspoken("A diff."), _) if self.line.starts_with(['+', '-', ' ', '@', '\\']) => return false,
            (Within::Unspoken("A diff."), _) if begins(&["index ", "new file", "deleted file"]) => return false,
            (Within::Unspoken("A table."), _) if line.contains('|') => return false,
            _ if begins(&["diff --git", "--- a/", "+++ ", "@@ "]) => Within::Unspoken("A diff."),
            _ if line.starts_with('|') || (line.contains('|') && !line.contains(char::is_alphanumeric)) => {
                Within::Unspoken("A table.")
            }
            (Within::Gap | Within::Unspoken(_), _) if self.line.starts_with("    ") || self.line.starts_with('\t') => {
                Within::Unspoken("A block of code.")
            }
            (Within::List, _) if self.line.starts_with(' ') => Within::List,
            _ if is_item => Within::List,
            _ => Within::Text,
        };
        if let Within::Unspoken(name) = now
            && now != self.within
        {
            said.push(name.into());
        }
        self.within = now;
        matches!(self.within, Within::Text | Within::List)
    }
}

fn aloud(markdown: &str) -> Option<String> {
    let (mut text, mut is_hidden) = (String::new(), false);
    for event in Parser::new_ext(markdown.trim(), Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS) {
        match event {
            Event::Start(Tag::Image { .. }) => (is_hidden, text) = (true, text + "an image"),
            Event::End(TagEnd::Image) => is_hidden = false,
            Event::Code(code) if code.len() > INLINE_CODE_BYTES => text.push_str("some code"),
            Event::Text(part) | Event::Code(part) if !is_hidden => text.push_str(&part),
            _ => {}
        }
    }
    // Emphasis that spans sentences is left open in each.
    let words =
        text.split_whitespace().map(|word| if word.contains("://") { "a link" } else { word.trim_matches('*') });
    let sentence = Vec::from_iter(words).join(" ");
    sentence.contains(char::is_alphanumeric).then(|| segue_model::head(&sentence, 2 * LONGEST_BYTES).into())
}
