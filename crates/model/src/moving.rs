//! A thread's move to another machine.
//!
//! The source freezes it, the target takes it whole or not at all, and then the source lets go. It thaws only once the
//! target has sworn never to take it. Every step is safe to repeat, so wherever a move is cut off, one place at most can
//! use the thread.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::ThreadInfo;

/// Where a frozen thread is going, or has gone.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Departure {
    /// Tells this move from any other.
    pub transfer: String,
    /// The target as the user names it, and the id of its home.
    pub host: String,
    pub home: String,
    /// The thread's id there, once the target has confirmed.
    pub there: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Departing {
    /// Replies with [`Bearings`].
    Describe,
    /// Replies with the [`Departure`].
    Freeze { host: String, home: String },
    /// Writes over both files, leaving out the commits that are `known`. Replies with the [`Manifest`].
    Pack { known: Vec<String>, log: PathBuf, git: PathBuf },
    /// With the target's word: the thread's id there, or that it will never take it.
    Conclude { transfer: String, there: Option<String> },
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Arriving {
    /// Replies with the id of this home.
    Identify,
    /// Finds the place for a thread, and what is wrong with it. Replies with a [`Berth`].
    Survey { bearings: Bearings, dir: Option<PathBuf>, name: Option<String> },
    /// Replies with the thread.
    Take { manifest: Box<Manifest>, dir: PathBuf, name: Option<String>, log: PathBuf, git: PathBuf },
    /// Replies with the id of the thread, if it has arrived. If not, and with `refuse`, it never will.
    Inquire { transfer: String, refuse: bool },
}

/// What a target needs to know to find a thread's project among its own.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Bearings {
    pub home: String,
    pub checkout: PathBuf,
    /// Some of its commits, the latest first. Outside git, there is no list.
    pub commits: Option<Vec<String>>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Berth {
    pub dir: PathBuf,
    /// Those of the commits that it has.
    pub known: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Manifest {
    /// As it is on the source, frozen.
    pub thread: ThreadInfo,
    pub files: Option<Freight>,
}

/// What is in a move's git bundle.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Freight {
    /// The commit that holds all the rest.
    pub carrier: String,
    pub head: Option<String>,
    pub branch: Option<String>,
    /// The files as they are, and as they were around each turn.
    pub tree: String,
    pub snapshots: Vec<String>,
    /// Where a shallow history ends.
    pub shallow: Vec<String>,
    /// What is ignored, too large for a snapshot, or a repository of its own.
    pub left_behind: Vec<String>,
}

/// Points the paths in a JSON text at another root.
pub fn rehomed(json: &str, from: &std::path::Path, to: &std::path::Path) -> String {
    let inside = |root: &std::path::Path| {
        let quoted = serde_json::Value::from(root.join("").to_string_lossy()).to_string();
        quoted[1..quoted.len() - 1].to_owned()
    };
    let (from, to, mut rest, mut moved) = (inside(from), inside(to), json, String::new());
    while let Some((before, after)) = rest.split_once(&from).filter(|_| from != "/") {
        moved += before;
        // It may be the middle of another path, or of a URL.
        let is_within = moved.ends_with(|c: char| c.is_alphanumeric() || "/._-~".contains(c))
            && !["file://", "\\n", "\\t"].iter().any(|start| moved.ends_with(start));
        moved += if is_within { &from } else { &to };
        rest = after;
    }
    moved + rest
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_whole_paths_are_pointed_elsewhere() {
        let json = r#"["/app/a\n/app/b file:///app/c", "src/app/d https://e.example/app/f /apple/g"]"#;
        assert_eq!(super::rehomed(json, "/app".as_ref(), "/w".as_ref()), json.replacen("/app/", "/w/", 3));
    }
}
