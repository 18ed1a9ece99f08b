//! The files that need asking unless a rule says otherwise.

use std::path::Path;

/// Writing to these would run code later, or loosen the rules.
pub const GUARDED: [&str; 7] =
    [".git", ".segue", ".envrc", ".husky", ".githooks", ".vscode/tasks.json", ".github/workflows"];

/// The names of files that hold keys or passwords.
pub const SECRETS: [&str; 19] = [
    ".env",
    ".env.*",
    "*.env",
    ".envrc",
    ".netrc",
    ".npmrc",
    ".pgpass",
    ".pypirc",
    ".git-credentials",
    "credentials.json",
    "*.pem",
    "*.key",
    "*.p12",
    "*.pfx",
    "*.keystore",
    "*.tfvars",
    "id_rsa*",
    "id_ed25519*",
    "id_ecdsa*",
];
const HARMLESS_ENDINGS: [&str; 5] = [".example", ".sample", ".template", ".dist", ".pub"];

pub fn is_secret(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    SECRETS.iter().any(|pattern| crate::patterns::wild(pattern, &name))
        && !HARMLESS_ENDINGS.iter().any(|ending| name.ends_with(ending))
}

/// `path` is relative to a root. A root itself is guarded too, since it holds all the rest.
pub fn is_guarded(path: &Path, guarded: &[&str]) -> bool {
    let path = format!("/{}/", path.to_string_lossy().to_lowercase());
    let is_whole = |at: usize, name: &str| path[..at].ends_with('/') && path[at + name.len()..].starts_with('/');
    path == "//" || guarded.iter().any(|name| path.match_indices(name).any(|(at, _)| is_whole(at, name)))
}

/// However the agent joins the server's name to the tool's.
pub fn is_own_tool(name: &str) -> bool {
    let tool = name.strip_prefix(segue_model::OWN_SERVER).and_then(|rest| rest.strip_prefix(['/', '_', '-']));
    tool.is_some_and(|tool| segue_model::OWN_TOOLS.contains(&tool))
}
