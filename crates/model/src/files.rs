//! What turns did to the files of a git worktree, and taking that back.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Environment;

/// The worktree before and after a turn, as git trees.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Snapshot {
    pub root: PathBuf,
    pub before: String,
    pub after: String,
    pub changed: usize,
    /// The first of the files that changed, relative to the root.
    pub paths: Vec<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Diff {
    pub files: Vec<FileChange>,
    /// For `git apply`. Bytes that are not UTF-8 are replaced here, and then `patch_base64` has the exact ones.
    pub patch: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub patch_base64: Option<String>,
    /// Turns that ran with no snapshot, whose changes are missing.
    pub uncovered: Vec<u32>,
    /// Files that were changed and are not in the patch: ignored, outside the worktree, or too large.
    pub missed: Vec<String>,
    /// Files whose part of the patch includes edits that were made between turns.
    pub mixed: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct FileChange {
    pub path: String,
    /// `added`, `deleted`, `modified`, `renamed`, or `oversized` for a file that is too large to be held.
    pub change: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    /// Lines, unless the file is binary.
    pub added: Option<u64>,
    pub removed: Option<u64>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Undo {
    pub thread: String,
    /// Without one, the latest that stands; or with `redo`, the one that was undone last.
    pub turn: Option<u32>,
    pub redo: bool,
    pub others: Others,
    pub env: Environment,
}

/// What becomes of files that changed during the turn, and that its tool calls do not account for.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Others {
    /// If there are any, nothing is done and the reply names them.
    #[default]
    Ask,
    Take,
    Spare,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Undid {
    pub turn: u32,
    /// If not, `others` wait for a decision.
    pub done: bool,
    /// Whether the turn has a snapshot. Without one, only the conversation changes.
    pub covered: bool,
    pub files: Vec<String>,
    pub others: Vec<String>,
    /// Files that stay changed, since they are ignored, outside the worktree, or too large.
    pub missed: Vec<String>,
    /// Files of which the commit that is checked out has the undone version.
    pub committed: Vec<String>,
}
