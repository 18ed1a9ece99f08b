//! The arguments of the commands about memory, projects, tools and spend.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use segue_model::MemoryKind;

use super::Json;

#[derive(Subcommand)]
pub enum Memory {
    /// List yours and this project's
    List {
        /// Include those that are superseded
        #[arg(long)]
        all: bool,
    },
    /// Remember something for this project and all its worktrees
    Add {
        /// What to remember
        #[arg(required = true)]
        text: Vec<String>,
        /// For every project
        #[arg(long)]
        user: bool,
        /// A preference is pinned unless you say otherwise [default: fact]
        #[arg(long, value_name = "decision|preference|fact")]
        kind: Option<MemoryKind>,
        #[command(flatten)]
        pin: Pin,
        /// An entry that this one replaces; repeats
        #[arg(long, value_name = "ID")]
        supersedes: Vec<String>,
        /// The thread that it came from
        #[arg(short, long)]
        thread: Option<String>,
    },
    /// Change an entry; with only its id, in $VISUAL or $EDITOR
    Edit {
        /// The entry's id
        id: String,
        /// Its new text
        text: Vec<String>,
        #[command(flatten)]
        pin: Pin,
    },
    /// Delete entries
    #[command(alias = "remove")]
    Rm {
        /// The entries' ids
        #[arg(required = true, value_name = "ID")]
        ids: Vec<String>,
    },
    /// Find entries, the best first
    Search {
        /// What to look for
        #[arg(required = true)]
        words: Vec<String>,
    },
}

#[derive(Args)]
pub struct Pin {
    /// Send it to every session, whatever the prompt
    #[arg(long, conflicts_with = "unpin")]
    pin: bool,
    /// Send it only with prompts that it bears on
    #[arg(long)]
    unpin: bool,
}

impl Pin {
    pub fn get(&self) -> Option<bool> {
        (self.pin || self.unpin).then_some(self.pin)
    }
}

#[derive(Subcommand)]
pub enum Projects {
    /// Tell what has happened since you last ran this
    CatchUp {
        /// Only in this project
        #[arg(long)]
        here: bool,
        /// Look back this far instead, such as 2d, and do not count it as a look
        #[arg(long, value_name = "TIME", value_parser = segue_model::parse_duration)]
        since: Option<u64>,
    },
}

#[derive(Subcommand)]
pub enum Mcp {
    /// List the servers that sessions get here
    List,
    /// Take over the servers that you have set up for Claude, Gemini, Cursor or VS Code
    Import {
        /// The servers to take [default: all]
        #[arg(value_name = "NAME")]
        names: Vec<String>,
        /// Do not ask
        #[arg(short, long)]
        yes: bool,
    },
    /// Call one of Segue's own tools, or list them
    Call {
        /// The tool's name
        tool: Option<String>,
        /// Its arguments
        #[arg(value_name = "JSON", value_parser = super::values::object)]
        arguments: Option<serde_json::Map<String, serde_json::Value>>,
    },
}

#[derive(Subcommand)]
pub enum Skills {
    /// Print one
    Show {
        /// The skill's name
        name: String,
    },
    /// Write them all into an agent's directory of skills, such as ~/.claude/skills
    Install {
        /// The agent's directory of skills
        dir: PathBuf,
    },
}

#[derive(Args)]
pub struct Usage {
    /// How many days, today included
    #[arg(long, value_name = "N", default_value_t = 30, value_parser = clap::value_parser!(u32).range(1..))]
    pub days: u32,
    /// Only in this project
    #[arg(long)]
    pub here: bool,
    #[command(flatten)]
    pub json: Json,
}
