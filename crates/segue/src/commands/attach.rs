//! The caller's files as content blocks. The daemon then fits each to what the agent takes.

use std::io::Read;
use std::path::{Path, PathBuf};

use segue_model::media::{self, MAX_FILE_BYTES};
use segue_model::{Error, Result};
use serde_json::{Value, json};

use crate::context;

/// After `@`, these mark a file even if there is none, so that a slip is caught rather than sent as text.
const FILE_ENDINGS: [&str; 24] = [
    "c", "csv", "gif", "go", "html", "java", "jpeg", "jpg", "js", "json", "md", "mp3", "pdf", "png", "py", "rs", "sh",
    "svg", "toml", "ts", "txt", "wav", "webp", "yaml",
];

pub fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

/// Cuts a prompt at each `@path` or `@"a path"`. An `@word` that is no file stays text, and so does `\@`.
pub fn mentions(prompt: &str, cwd: &Path) -> Result<Vec<Value>> {
    let (mut blocks, mut from) = (vec![], 0);
    let plain = |part: &str| (!part.is_empty()).then(|| text(&part.replace("\\@", "@")));
    for (at, _) in prompt.match_indices('@') {
        let starts_word =
            at >= from && prompt[..at].chars().next_back().is_none_or(|before| before.is_whitespace() || before == '(');
        let Some((file, length)) = starts_word.then(|| mentioned(&prompt[at + 1..], cwd)).flatten() else { continue };
        blocks.extend(plain(&prompt[from..at]));
        blocks.push(file_block(&file).map_err(|error| error.hint("If it is not meant as a file, write \\@."))?);
        from = at + 1 + length;
    }
    blocks.extend(plain(&prompt[from..]));
    Ok(blocks)
}

/// The file that `rest` starts with, and how many bytes name it.
fn mentioned(rest: &str, cwd: &Path) -> Option<(PathBuf, usize)> {
    let locate = |name: &str| {
        name.strip_prefix("~/").zip(std::env::home_dir()).map_or(cwd.join(name), |(name, home)| home.join(name))
    };
    if let Some((name, _)) = rest.strip_prefix('"').and_then(|quoted| quoted.split_once('"')) {
        return Some((locate(name), name.len() + 2));
    }
    let word = rest.split(char::is_whitespace).next()?;
    let name = Some(word.trim_end_matches(['.', ',', ';', ':', '!', '?', ')'])).filter(|name| !name.is_empty())?;
    let known_ending = Path::new(name)
        .extension()
        .is_some_and(|ending| FILE_ENDINGS.iter().any(|known| ending.eq_ignore_ascii_case(known)));
    // Import aliases such as `@/lib/x.ts` are prose.
    let meant =
        (known_ending && !name.starts_with('/')) || ["./", "../", "~/"].iter().any(|start| name.starts_with(start));
    let missing_in_real_dir =
        known_ending && locate(name).parent().is_some_and(|dir| dir.parent().is_some() && dir.is_dir());
    (meant || missing_in_real_dir || locate(name).exists()).then(|| (locate(name), name.len()))
}

pub fn file_or_url(name: &str) -> Result<Value> {
    match name.split_once("://") {
        Some(("file", path)) => {
            file_block(&PathBuf::from(&*percent_encoding::percent_decode_str(path).decode_utf8_lossy()))
        }
        // Segue downloads nothing: the agent fetches it, under its own permissions.
        Some((scheme, _)) if scheme.chars().all(char::is_alphanumeric) => {
            Ok(json!({"type": "resource_link", "uri": name, "name": name}))
        }
        _ => file_block(&context::absolute(name.as_ref())?),
    }
}

fn file_block(path: &Path) -> Result<Value> {
    let refused = |why: &dyn std::fmt::Display| Error::usage(format!("cannot attach {}: {why}", path.display()));
    if path.is_dir() {
        return Ok(
            json!({"type": "resource_link", "uri": media::file_uri(path), "name": path.file_name().unwrap_or_default().to_string_lossy()}),
        );
    }
    let mut bytes = vec![];
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| refused(&error))?;
    if bytes.len() > MAX_FILE_BYTES {
        return Err(refused(&format!("it is over the limit of {} MiB", MAX_FILE_BYTES >> 20)));
    }
    Ok(media::file_block(path, &bytes))
}
