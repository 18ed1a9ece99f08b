//! Checks on outside text that is about to become part of a path or an argument.

use std::path::{Component, Path};

const MAX_WORD_BYTES: usize = 214;

/// Letters, digits and the given marks, with no mark first: neither an option, nor `..`, nor a hidden file.
pub fn is_word(text: &str, marks: &str) -> bool {
    text.len() <= MAX_WORD_BYTES
        && text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text.chars().all(|each| each.is_ascii_alphanumeric() || marks.contains(each))
}

pub fn id(text: &str) -> Result<&str, String> {
    is_word(text, "-_.").then_some(text).ok_or_else(|| format!("{text:?} is not an agent's id"))
}

pub fn version(text: &str) -> Result<&str, String> {
    is_word(text, "-_.+").then_some(text).ok_or_else(|| format!("{text:?} is not a version"))
}

/// Whether the path, by its spelling alone, stays in the directory that it is joined to.
pub fn stays_inside(path: &Path) -> bool {
    path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}
