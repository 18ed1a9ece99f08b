//! The manual's `segue` lines must parse. `tests/cli/manual.rs` tries its TOML, and runs the README.

use std::path::Path;

use brush_parser::Token;
use clap::error::ErrorKind;
use pulldown_cmark::{CodeBlockKind, Event, Tag};

use super::Cli;

/// Each page's name and text.
fn pages() -> Vec<(String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let docs = root.join("docs").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let paths = docs.filter(|path| path.extension().is_some_and(|kind| kind == "md")).chain([root.join("README.md")]);
    paths
        .map(|path| (path.file_name().unwrap().display().to_string(), std::fs::read_to_string(path).unwrap()))
        .collect()
}

/// The words of each call of `segue` in a script, those in `$(…)` included.
fn calls(script: &str) -> Vec<Vec<String>> {
    let tokens = brush_parser::tokenize_str(script).unwrap_or_else(|error| panic!("{error}: {script}"));
    let mut found = vec![];
    for command in tokens.split(|token| matches!(token, Token::Operator(..))) {
        let words: Vec<_> = command.iter().map(Token::to_str).collect();
        let inner = words.iter().filter_map(|word| Some(word.split_once("$(")?.1.rsplit_once(')')?.0));
        found.extend(inner.flat_map(calls));
        // A variable or a prompt such as `desk$` may come first.
        let words: Vec<_> = words.into_iter().skip_while(|word| word.contains('=') || word.ends_with('$')).collect();
        if words.first() == Some(&"segue") {
            found.push(shlex::split(&words.join(" ")).unwrap());
        }
    }
    found
}

fn mistake(words: &[String]) -> Option<clap::Error> {
    Cli::try_read(words.iter().map(Into::into).collect()).err().filter(clap::Error::use_stderr)
}

#[test]
fn calls_are_found_wherever_a_shell_would_run_them() {
    let found = calls("a | segue x 'b c' && segue y # segue no\nid=$(segue z); desk$ A=1 segue\necho segue no");
    assert_eq!(found, [vec!["segue", "x", "b c"], vec!["segue", "y"], vec!["segue", "z"], vec!["segue"]]);
}

#[test]
fn every_call_in_a_shell_block_parses() {
    let (mut count, mut mistakes) = (0, String::new());
    for (page, text) in pages() {
        let events: Vec<_> = pulldown_cmark::TextMergeStream::new(pulldown_cmark::Parser::new(&text)).collect();
        for pair in events.windows(2) {
            if let [Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language))), Event::Text(script)] = pair
                && **language == *"sh"
            {
                for words in calls(script) {
                    count += 1;
                    mistakes.extend(mistake(&words).map(|error| format!("{page}: {words:?}\n{error}\n")));
                }
            }
        }
    }
    assert!(mistakes.is_empty(), "{mistakes}");
    assert!(count > 50, "only {count} calls were found");
}

/// These may leave arguments out, or have placeholders for them.
#[test]
fn every_call_in_a_sentence_names_real_commands_and_flags() {
    let (mut count, mut mistakes) = (0, String::new());
    for (page, text) in pages() {
        for event in pulldown_cmark::Parser::new(&text) {
            if let Event::Code(code) = event
                && code.starts_with("segue ")
                && !code.contains("COMMAND --help")
            {
                count += 1;
                let is_unknown = |error: &clap::Error| {
                    matches!(
                        error.kind(),
                        ErrorKind::UnknownArgument | ErrorKind::InvalidSubcommand | ErrorKind::ArgumentConflict
                    )
                };
                let wrong = calls(&code).into_iter().filter_map(|words| mistake(&words)).filter(is_unknown);
                mistakes.extend(wrong.map(|error| format!("{page}: {code}\n{error}\n")));
            }
        }
    }
    assert!(mistakes.is_empty(), "{mistakes}");
    assert!(count > 50, "only {count} calls were found");
}
