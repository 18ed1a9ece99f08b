//! Decides what an agent may do. It does no I/O: the caller has already found out where each path leads.

mod command;

use std::path::{Path, PathBuf};

pub use command::same_command;
use segue_model::Allow;

/// Writing to these would run code later, or loosen the rules.
pub const GUARDED: [&str; 2] = [".git", ".segue"];

/// Where a thread works.
pub struct Ground<'a> {
    pub roots: &'a [PathBuf],
    /// Relative paths that `--allow edit` does not cover, at whatever depth they lie.
    pub guarded: &'a [&'a str],
}

/// What an agent wants to do. Paths are absolute and free of links.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Action {
    Read(Vec<PathBuf>),
    Write(Vec<PathBuf>),
    /// It changes nothing outside the conversation.
    Think,
    /// A choice that only a person can make.
    Question,
    /// A command, a fetch, or a tool that Segue does not understand.
    Other,
}

/// Whether `allow` covers `action`. What it does not cover is asked.
pub fn allows(allow: Allow, ground: &Ground, action: &Action) -> bool {
    let all = |paths: &[PathBuf], fits: &dyn Fn(&Path) -> bool| {
        !paths.is_empty() && paths.iter().all(|path| within(ground.roots, path).is_some_and(|(_, rest)| fits(rest)))
    };
    match action {
        Action::Question => false,
        _ if allow == Allow::All => true,
        Action::Think => true,
        Action::Read(paths) => all(paths, &|_| true),
        Action::Write(paths) => allow >= Allow::Edit && all(paths, &|path| !is_guarded(path, ground.guarded)),
        Action::Other => false,
    }
}

/// Whether a file is, by its name, one that holds keys or passwords.
pub fn is_secret(path: &Path) -> bool {
    const NAMES: [&str; 8] =
        [".env", ".envrc", ".netrc", ".npmrc", ".pgpass", ".pypirc", ".git-credentials", "credentials.json"];
    const ENDINGS: [&str; 7] = [".env", ".pem", ".key", ".p12", ".pfx", ".keystore", ".tfvars"];
    const HARMLESS: [&str; 5] = [".example", ".sample", ".template", ".dist", ".pub"];
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let starts = [".env.", "id_rsa", "id_ed25519", "id_ecdsa", "id_dsa"].iter().any(|start| name.starts_with(start));
    let ends = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
    (starts || NAMES.contains(&name.as_str()) || ends(&ENDINGS)) && !ends(&HARMLESS)
}

/// The root that holds `path`, and the rest of the path.
pub fn within<'a>(roots: &'a [PathBuf], path: &'a Path) -> Option<(&'a Path, &'a Path)> {
    roots.iter().find_map(|root| Some((root.as_path(), path.strip_prefix(root).ok()?)))
}

/// A root itself is guarded too, since it holds all the rest.
fn is_guarded(path: &Path, guarded: &[&str]) -> bool {
    let path = format!("/{}/", path.to_string_lossy().to_lowercase());
    path == "//" || guarded.iter().any(|name| path.contains(&format!("/{name}/")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lowest_level(action: &Action) -> Option<Allow> {
        let roots = ["/work/app".into(), "/extra".into()];
        [Allow::Read, Allow::Edit, Allow::All]
            .into_iter()
            .find(|allow| allows(*allow, &Ground { roots: &roots, guarded: &GUARDED }, action))
    }

    #[test]
    fn each_action_needs_its_level() {
        let paths = |list: &[&str]| list.iter().map(PathBuf::from).collect::<Vec<_>>();
        let cases = [
            (Action::Think, Some(Allow::Read)),
            (Action::Read(paths(&["/work/app/a", "/extra/b"])), Some(Allow::Read)),
            (Action::Read(paths(&["/work/app2/a"])), Some(Allow::All)),
            (Action::Read(vec![]), Some(Allow::All)),
            (Action::Write(paths(&["/work/app/.gitignore"])), Some(Allow::Edit)),
            (Action::Write(paths(&["/work/app/a", "/etc/passwd"])), Some(Allow::All)),
            (Action::Write(paths(&["/work/app/.GIT/hooks/pre-commit"])), Some(Allow::All)),
            (Action::Write(paths(&["/work/app/.segue/config.toml"])), Some(Allow::All)),
            (Action::Write(paths(&["/work/app"])), Some(Allow::All)),
            (Action::Write(vec![]), Some(Allow::All)),
            (Action::Other, Some(Allow::All)),
            (Action::Question, None),
        ];
        for (action, level) in cases {
            assert_eq!(lowest_level(&action), level, "{action:?}");
        }
    }
}
