//! What a word of a line comes to, as far as that can be told without running anything.

use std::path::{Path, PathBuf};

use brush_parser::ParserOptions;
use brush_parser::word::{self, TildeExpr, WordPiece, WordPieceWithSource};

use super::{Walker, effort};
use crate::steps::Word;

const MAX_MATCHES: usize = 500;

/// A word as it is put together.
#[derive(Default)]
struct Pieces {
    text: String,
    /// The same as a glob, in which what was quoted is escaped.
    glob: String,
    is_glob: bool,
    unknown: bool,
    printed: bool,
}

impl Pieces {
    fn quoted(&mut self, text: &str) {
        self.text += text;
        self.glob.extend(text.chars().flat_map(|c| "*?[]{}\\!".contains(c).then_some('\\').into_iter().chain([c])));
    }
}

impl Walker<'_> {
    /// Also walks the commands that are substituted into it.
    pub(super) fn expand(&mut self, raw: &str) -> Vec<Word> {
        if raw.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:,@%+".contains(c)) {
            return vec![Word::Known(raw.into())];
        }
        if let Err(why) = self.effort.spend(effort::of_word(raw)) {
            self.opaque(why);
            return vec![Word::Unknown];
        }
        let mut pieces = Pieces::default();
        match std::panic::catch_unwind(|| word::parse(raw, &ParserOptions::default())) {
            Ok(Ok(parsed)) => self.pieces(raw, &parsed, false, &mut pieces),
            _ => self.opaque(format!("`{raw}` cannot be read")),
        }
        let has_braces = pieces.glob.match_indices('{').any(|(at, _)| {
            !pieces.glob[..at].ends_with('\\') && (pieces.glob[at..].contains(',') || pieces.glob[at..].contains(".."))
        });
        match pieces {
            // In zsh, a leading `=` stands for a program's path.
            _ if pieces.unknown || has_braces || (raw.starts_with('=') && raw.contains(char::is_alphabetic)) => {
                vec![Word::Unknown]
            }
            Pieces { printed: true, .. } => vec![Word::Printed],
            Pieces { is_glob: true, text, glob, .. } => self.matches(&glob).map_or(vec![Word::Unknown], |names| {
                (if names.is_empty() { vec![text] } else { names }).into_iter().map(Word::Known).collect()
            }),
            Pieces { text, .. } => vec![Word::Known(text)],
        }
    }

    pub(super) fn expand_document(&mut self, text: &str) {
        if let Err(why) = self.effort.spend(effort::of_word(text)) {
            return self.opaque(why);
        }
        // A shell joins such lines first, which can make a substitution or the document's end.
        if text.contains("\\\n") {
            self.opaque("a line of its here-document ends in a backslash");
        }
        let mut pieces = Pieces::default();
        match std::panic::catch_unwind(|| word::parse_heredoc(text, &ParserOptions::default())) {
            Ok(Ok(parsed)) => self.pieces(text, &parsed, true, &mut pieces),
            _ => self.opaque("its here-document cannot be read"),
        }
        if pieces.unknown {
            self.run(vec![Word::Known("echo".into()), Word::Unknown]);
        }
    }

    fn pieces(&mut self, raw: &str, parsed: &[WordPieceWithSource], quoted: bool, pieces: &mut Pieces) {
        for WordPieceWithSource { piece, start_index, end_index } in parsed {
            match piece {
                // What the parser took for text and a shell might not: another shell's syntax, or something unclosed.
                WordPiece::Text(text)
                    if ["$(", "${", "$[", "`"].iter().any(|start| text.contains(start))
                        || (!quoted && text.contains('(')) =>
                {
                    self.opaque(format!("`{text}` is not plain shell"));
                }
                // A substitution that the parser gave up on, as when a comment in it has a quote. A shell runs it.
                WordPiece::Text(text)
                    if text == "$" && raw.get(*end_index..).is_none_or(|rest| rest.starts_with(['(', '{', '['])) =>
                {
                    self.opaque("it has a substitution that cannot be read");
                }
                WordPiece::Text(text) if !quoted => {
                    pieces.is_glob |= text.contains(['*', '?']) || (text.contains('[') && raw.contains(']'));
                    pieces.unknown |= text.contains('$') && !raw.ends_with('$');
                    pieces.text += text;
                    pieces.glob += text;
                }
                WordPiece::Text(text) | WordPiece::SingleQuotedText(text) => pieces.quoted(text),
                WordPiece::AnsiCQuotedText(text) if !text.contains('\\') => pieces.quoted(text),
                WordPiece::EscapeSequence(text) if text == "\\\n" => {}
                WordPiece::EscapeSequence(text) => pieces.quoted(text.get(1..).unwrap_or_default()),
                WordPiece::DoubleQuotedSequence(inner) | WordPiece::GettextDoubleQuotedSequence(inner) => {
                    self.pieces(raw, inner, true, pieces)
                }
                WordPiece::TildeExpansion(TildeExpr::Home) => self.variable("HOME", true, pieces),
                WordPiece::ParameterExpansion(_) => {
                    let written = raw.get(*start_index..*end_index).unwrap_or("$(");
                    if written[1..].contains(['$', '`', '[', '!', '=', '(']) && written != "$$"
                        || written.starts_with("${") && !is_simple(written)
                    {
                        self.opaque(format!("`{written}` can run commands"));
                    }
                    self.variable(written.trim_matches(['$', '{', '}']), quoted, pieces);
                }
                WordPiece::CommandSubstitution(line) | WordPiece::BackquotedCommandSubstitution(line) => {
                    if matches!(piece, WordPiece::BackquotedCommandSubstitution(_)) && raw.contains('\\') {
                        self.opaque("it has escapes inside backquotes");
                    }
                    if ends_in_comment(line) {
                        self.opaque("a comment hides where its substitution ends");
                    }
                    self.apart(|walker| walker.line(line));
                    pieces.printed = true;
                }
                WordPiece::ArithmeticExpression(sum) => {
                    self.arithmetic(&sum.value);
                    pieces.printed = true;
                }
                WordPiece::AnsiCQuotedText(_) | WordPiece::TildeExpansion(_) => pieces.unknown = true,
            }
        }
    }

    fn variable(&self, name: &str, quoted: bool, pieces: &mut Pieces) {
        let value = match (name, &self.dirs[..]) {
            ("?" | "#", _) => return pieces.printed = true,
            ("HOME", _) => self.ground.home.as_ref(),
            ("PWD", [only]) => only.as_ref(),
            _ => None,
        };
        let whole = |value: &&str| quoted || !value.contains([' ', '*', '?', '[']);
        match value.filter(|_| !self.has_assigned).and_then(|path| path.to_str()).filter(whole) {
            Some(value) => pieces.quoted(value),
            None => pieces.unknown = true,
        }
    }

    /// The names that a glob stands for, from each directory that the shell may be in.
    fn matches(&self, glob: &str) -> Option<Vec<String>> {
        fast_glob::validate(glob).ok().filter(|()| {
            !self.has_written && !glob.contains("**") && !glob.contains(['{', '!']) && !glob.contains("[:")
        })?;
        let mut all = vec![];
        for dir in &self.dirs {
            let mut found = vec![PathBuf::from(if glob.starts_with('/') { "/" } else { "" })];
            for part in glob.split('/').filter(|part| !part.is_empty()) {
                found = self.narrowed(dir.as_deref()?, found, part)?;
            }
            all.extend(found.iter().map(|path| path.to_string_lossy().into_owned()));
        }
        Some(all)
    }

    fn narrowed(&self, cwd: &Path, dirs: Vec<PathBuf>, part: &str) -> Option<Vec<PathBuf>> {
        if !part.contains(['*', '?', '[', '\\']) {
            return Some(dirs.into_iter().map(|dir| dir.join(part)).collect());
        }
        let mut found = vec![];
        for dir in dirs {
            let names = self.world.list(&cwd.join(&dir))?.into_iter().chain([".".into(), "..".into()]);
            // The matcher counts bytes where a shell counts characters, so it is not trusted with other alphabets.
            let fits =
                |name: &String| fast_glob::glob_match(part, name) || (!name.is_ascii() && part.contains(['?', '[']));
            found.extend(
                names
                    .filter(|name| (!name.starts_with('.') || part.starts_with('.')) && fits(name))
                    .map(|name| dir.join(name)),
            );
        }
        found.sort();
        (found.len() <= MAX_MATCHES).then_some(found)
    }
}

/// The parser ends a substitution at a bracket in a comment, where a shell reads on. It errs towards yes.
fn ends_in_comment(line: &str) -> bool {
    let last = line.rsplit('\n').next().unwrap_or_default();
    let begins_word = |at: usize| at == 0 || last[..at].ends_with([' ', '\t', ';', '&', '|', '(', ')', '<', '>']);
    last.match_indices('#').any(|(at, _)| begins_word(at))
}

/// `${NAME}`, perhaps with a default or a pattern to trim. An offset is arithmetic, and `@P` runs what it finds.
fn is_simple(written: &str) -> bool {
    let rest = written[2..].trim_start_matches(|c: char| c.is_ascii_alphanumeric() || "_#".contains(c));
    ["}", ":-", ":+", ":?", "-", "%", "/", "*"].iter().any(|start| rest.starts_with(start))
}
