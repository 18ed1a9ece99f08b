//! One entry's file: optional front matter of plain `key: value` lines, then the text.

use std::io::Write;
use std::path::Path;

use segue_model::{Error, NewMemory, Result};

use crate::USER_PREFIX;

pub const MAX_FILE_BYTES: u64 = 64 << 10;
const NAME_WORDS: usize = 5;
const NAME_BYTES: usize = 48;

fn decode(path: &Path) -> Result<String, String> {
    match encoding_rs::UTF_8.decode(&std::fs::read(path).map_err(|error| error.to_string())?) {
        (_, _, true) => Err("it is not UTF-8 text".into()),
        (text, ..) => Ok(text.replace("\r\n", "\n").replace('\r', "\n")),
    }
}

/// The lines of the front matter, and the rest. Text between two rules is no front matter.
fn split(whole: &str) -> (Vec<&str>, &str) {
    let mut lines = whole.trim_start().split_inclusive('\n');
    let opens = lines.next().is_some_and(|line| line.trim() == "---");
    let front: Vec<_> = lines.clone().take_while(|line| line.trim() != "---").collect();
    let is_field = |line: &&str| {
        line.trim().is_empty()
            || line.starts_with([' ', '\t', '-', '#'])
            || line.split_once(':').is_some_and(|(key, _)| !key.trim().contains(' '))
    };
    match lines.nth(front.len()) {
        Some(_) if opens && front.iter().all(is_field) => {
            (front, &whole[whole.len() - lines.map(str::len).sum::<usize>()..])
        }
        _ => (vec![], whole),
    }
}

fn key_of(line: &str) -> Option<String> {
    Some(line.split_once(':').filter(|_| !line.starts_with([' ', '\t', '-', '#']))?.0.trim().to_lowercase())
}

pub fn read(path: &Path) -> Result<NewMemory, String> {
    let whole = decode(path)?;
    let ((front, text), mut key) = (split(&whole), String::new());
    let mut memory = NewMemory { text: text.trim().into(), ..NewMemory::default() };
    for line in front.iter().filter(|line| !line.trim_start().starts_with('#')) {
        let value = match key_of(line) {
            Some(next) => {
                key = next;
                line.split_once(':').unwrap_or_default().1
            }
            None => line.trim().trim_start_matches('-'),
        };
        let plain = |text: &'_ str| text.trim().trim_matches(['"', '\'', '[', ']']).to_owned();
        let value = plain(value.split(" #").next().unwrap_or_default());
        match (&*key, &*value.to_lowercase()) {
            (_, "") => {}
            ("kind", kind) => memory.kind = kind.parse()?,
            ("pinned" | "pin", "true" | "yes" | "on") => memory.pinned = Some(true),
            ("pinned" | "pin", "false" | "no" | "off") => memory.pinned = Some(false),
            ("pinned" | "pin", _) => return Err(format!("`pinned` is true or false, not `{value}`")),
            ("thread", _) => memory.thread = Some(value),
            ("supersedes", _) => memory.supersedes.extend(value.split(',').map(plain)),
            _ => {}
        }
    }
    Ok(memory)
}

pub fn compose(new: &NewMemory) -> String {
    let replaced: Vec<_> = new.supersedes.iter().map(|id| id.trim_start_matches(USER_PREFIX)).collect();
    let fields = [
        ("kind", Some(new.kind.to_string())),
        ("pinned", Some(new.is_pinned().to_string())),
        ("thread", new.thread.clone()),
        ("supersedes", (!replaced.is_empty()).then(|| format!("[{}]", replaced.join(", ")))),
    ];
    let front: String =
        fields.into_iter().filter_map(|(key, value)| Some(format!("{key}: {}\n", value?.replace('\n', " ")))).collect();
    format!("---\n{front}---\n\n{}\n", new.text)
}

/// Keeps the rest of the front matter as it was written.
pub fn rewrite(path: &Path, text: Option<&str>, pinned: Option<bool>) -> Result<()> {
    let whole = decode(path).map_err(|why| Error::usage(format!("cannot read {}: {why}", path.display())))?;
    let (front, old) = split(&whole);
    let kept =
        front.into_iter().filter(|line| pinned.is_none() || !matches!(key_of(line).as_deref(), Some("pinned" | "pin")));
    let front: String = kept.map(str::to_owned).chain(pinned.map(|pinned| format!("pinned: {pinned}\n"))).collect();
    let replace = || {
        let real = path.canonicalize()?;
        let draft =
            draft(real.parent().unwrap_or(&real), &format!("---\n{front}---\n\n{}\n", text.unwrap_or(old.trim())))?;
        draft.as_file().set_permissions(real.metadata()?.permissions())?;
        draft.persist(&real).map(drop).map_err(|failure| failure.error)
    };
    replace().map_err(|error| Error::file("write", path, error))
}

pub fn draft(dir: &Path, content: &str) -> std::io::Result<tempfile::NamedTempFile> {
    let mut draft = tempfile::NamedTempFile::new_in(dir)?;
    draft.write_all(content.as_bytes())?;
    draft.as_file().sync_data().map(|()| draft)
}

/// The first few words.
pub fn name_for(text: &str) -> String {
    let words: Vec<_> =
        text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).take(NAME_WORDS).collect();
    let name = segue_model::head(&words.join("-").to_lowercase(), NAME_BYTES).trim_end_matches('-').to_owned();
    if name.is_empty() { "memory".into() } else { name }
}
