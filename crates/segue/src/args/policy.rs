//! The arguments of `segue policy`.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use segue_model::Allow;

use super::Json;

#[derive(Args)]
pub struct Policy {
    #[command(subcommand)]
    pub command: Option<Question>,
    /// Under this thread's settings and rules [default: those of a new thread here]
    #[arg(short, long, global = true)]
    pub thread: Option<String>,
    /// Under those of the latest thread in this directory
    #[arg(short = 'c', long = "continue", global = true, conflicts_with = "thread")]
    pub latest: bool,
    /// On this agent
    #[arg(short, long, global = true)]
    pub agent: Option<String>,
    /// At this level
    #[arg(long, value_name = "read|edit|all", global = true)]
    pub allow: Option<Allow>,
    /// With commands that begin with these words allowed too; repeats
    #[arg(long, value_name = "PATTERN", global = true)]
    pub allow_command: Option<Vec<String>>,
    #[command(flatten)]
    pub json: Json,
}

#[derive(Subcommand)]
pub enum Question {
    /// List the rules
    List,
    /// Tell what would become of a shell line or another action, and why
    Explain(Deed),
    /// Show what the rules of a draft file would have made of this project's past asks
    Try {
        /// A TOML file of rules
        file: PathBuf,
    },
    /// Remove a rule of yours or of the thread's
    #[command(alias = "remove")]
    Rm {
        /// Its number in the list
        number: usize,
    },
}

#[derive(Args)]
#[group(required = true, multiple = false)]
pub struct Deed {
    /// A shell line
    pub line: Vec<String>,
    /// Reading this file
    #[arg(long, value_name = "PATH")]
    pub read: Option<String>,
    /// Writing this file
    #[arg(long, value_name = "PATH")]
    pub write: Option<String>,
    /// Fetching this page
    #[arg(long, value_name = "URL")]
    pub fetch: Option<String>,
    /// Calling this MCP tool
    #[arg(long, value_name = "SERVER/TOOL")]
    pub tool: Option<String>,
}
