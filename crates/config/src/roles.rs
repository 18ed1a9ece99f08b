//! Roles: instructions in a Markdown file, Segue's own or one that was written for a vendor's agent.

use std::path::{Path, PathBuf};

use segue_model::{Error, Result};

/// Where roles are kept, in a project or a home directory, and how their files' names end.
const PLACES: [(&str, &str); 6] = [
    (".segue/roles", ".md"),
    (".claude/agents", ".md"),
    (".gemini/agents", ".md"),
    (".github/agents", ".agent.md"),
    (".copilot/agents", ".agent.md"),
    ("", ".agent.md"),
];

/// The instructions of the first role of this name under any of `tops`.
pub fn role(name: &str, tops: &[&Path]) -> Result<String> {
    let all: Vec<_> =
        tops.iter().flat_map(|top| PLACES.iter().flat_map(move |(dir, ending)| roles_in(top, dir, ending))).collect();
    let Some((_, file)) = all.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)) else {
        let names: Vec<_> = all.iter().map(|(name, _)| name.as_str()).collect();
        let hint = if names.is_empty() {
            format!("Write it in .segue/roles/{name}.md")
        } else {
            format!("There are: {}", names.join(", "))
        };
        return Err(Error::usage(format!("there is no role `{name}`")).hint(hint));
    };
    let text = crate::read(file)?.replace("\r\n", "\n");
    match without_front_matter(&text).trim() {
        "" => Err(Error::usage(format!("the role in {} has no instructions", file.display()))),
        instructions => Ok(instructions.to_owned()),
    }
}

fn roles_in(top: &Path, dir: &str, ending: &str) -> Vec<(String, PathBuf)> {
    let files = std::fs::read_dir(top.join(dir)).into_iter().flatten().flatten();
    // A cloned repository could otherwise link a role to any file of the user's, and have it sent to a model.
    let is_role = |file: &PathBuf| {
        file.canonicalize().is_ok_and(|real| real.extension().is_some_and(|extension| extension == "md"))
    };
    let named =
        files.filter_map(|file| Some((file.file_name().to_str()?.strip_suffix(ending)?.to_owned(), file.path())));
    let mut roles: Vec<_> = named.filter(|(_, file)| is_role(file)).collect();
    roles.sort();
    roles
}

fn without_front_matter(text: &str) -> &str {
    let mut lines = text.trim_start().split_inclusive('\n');
    if lines.next().is_none_or(|first| first.trim_end() != "---") || !lines.any(|line| line.trim_end() == "---") {
        return text;
    }
    &text[text.len() - lines.map(str::len).sum::<usize>()..]
}
