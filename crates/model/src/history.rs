//! Finding conversations, and making a thread of one that began elsewhere.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Millis, ThreadInfo};

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Prune {
    /// For how long a thread must have been left alone.
    pub older_than_ms: Millis,
    /// Only the threads of the project that holds this directory.
    pub within: Option<PathBuf>,
    /// Removes nothing, and only names the threads.
    #[serde(default)]
    pub dry_run: bool,
    #[serde(default)]
    pub env: crate::Environment,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Pruned {
    /// The ids of the threads and jobs.
    pub threads: Vec<String>,
    /// How many saved copies of removed threads' worktrees were as old, and are gone too.
    pub copies: usize,
    /// What became of worktrees, and what could not be freed.
    pub notes: Vec<String>,
}

/// Where a thread's first turns came from.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Origin {
    Fork {
        thread: String,
        turn: u32,
    },
    Bundle,
    Session {
        agent: String,
    },
    /// `thread` is its id on the machine that it left, and `tree` the files that it came with.
    Moved {
        transfer: String,
        thread: String,
        tree: Option<String>,
    },
}

impl std::fmt::Display for Origin {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Fork { thread, turn } => write!(f, "Forked from {thread} after turn {turn}"),
            Self::Bundle => write!(f, "Imported from a bundle"),
            Self::Session { agent } => write!(f, "Adopted from {agent}"),
            Self::Moved { .. } => write!(f, "Moved here from another machine"),
        }
    }
}

/// A session that an agent has, and no thread.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct OwnSession {
    pub agent: String,
    pub session: String,
    pub cwd: PathBuf,
    pub title: String,
    #[serde(with = "crate::rfc3339::optional")]
    #[schemars(with = "Option<String>")]
    pub updated: Option<Millis>,
}

impl OwnSession {
    /// How a user names it.
    pub fn id(&self) -> String {
        format!("{}/{}", self.agent, self.session)
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct OwnSessions {
    /// The latest first.
    pub sessions: Vec<OwnSession>,
    /// Why an agent's are missing.
    pub problems: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Exported {
    pub file: PathBuf,
    pub turns: u32,
    /// How many events had something masked.
    pub masked: u64,
    /// The size of the patch, which is absent outside git.
    pub patch: Option<usize>,
    #[serde(flatten)]
    pub caveats: Caveats,
}

/// How a bundle's patch falls short of the work.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Caveats {
    /// The commit that it applies to, and how many commits up to there were on no remote.
    pub base: Option<String>,
    pub unpushed: u64,
    /// Files that hold secrets or are too large, and are not in it.
    pub left_out: Vec<String>,
    /// Files that have `***` in place of a secret.
    pub masked_files: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct BundledPatch {
    pub base64: String,
    #[serde(flatten)]
    pub caveats: Caveats,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Imported {
    pub thread: ThreadInfo,
    /// The size of the bundle's patch.
    pub patch: usize,
    #[serde(flatten)]
    pub caveats: Caveats,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SearchQuery {
    /// Words, all of which a passage must have. Double quotes make a phrase.
    pub words: String,
    /// Only the threads of the project that holds this directory.
    pub within: Option<PathBuf>,
    pub limit: Option<u32>,
}

/// A thread's latest passage that has the words.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Hit {
    pub thread: String,
    pub name: Option<String>,
    pub title: String,
    pub project: PathBuf,
    /// Absent if the words are in the name or title.
    pub turn: Option<u32>,
    #[serde(with = "crate::rfc3339")]
    #[schemars(with = "String")]
    pub updated: Millis,
    pub snippet: String,
    /// Where the words are in the snippet, as ranges of bytes.
    pub matches: Vec<(usize, usize)>,
}
