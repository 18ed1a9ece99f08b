//! The arguments of the commands that list, follow and name threads.

use std::path::PathBuf;

use clap::{Args, Subcommand};

use super::{Formatting, Json, THREAD};

#[derive(Args)]
pub struct Threads {
    /// Include closed threads, and the agents' own sessions, which takes starting them
    #[arg(long)]
    pub all: bool,
    /// Only in this project
    #[arg(long)]
    pub here: bool,
    /// At most this many threads [default: 30, or all with --json]
    #[arg(short = 'n', long, value_name = "N")]
    pub limit: Option<u32>,
    #[command(flatten)]
    pub json: Json,
}

#[derive(Args)]
pub struct ThreadView {
    #[arg(help = THREAD)]
    pub thread: Option<String>,
    /// Start after the event with this `seq`
    #[arg(long, value_name = "SEQ")]
    pub after: Option<u64>,
    #[command(flatten)]
    pub format: Formatting,
}

#[derive(Args)]
pub struct Show {
    #[command(flatten)]
    pub view: ThreadView,
    /// Only the last N turns
    #[arg(long, value_name = "N", conflicts_with = "after", value_parser = clap::value_parser!(u32).range(1..))]
    pub last: Option<u32>,
    /// Write the images, sounds and files that the agent sent into this directory
    #[arg(long, value_name = "DIR")]
    pub save: Option<PathBuf>,
    /// Print the last frames between Segue and the agent instead, with secrets masked
    #[arg(long, conflicts_with_all = ["save", "last", "after"])]
    pub wire: bool,
}

#[derive(Args)]
pub struct Watch {
    #[command(flatten)]
    pub view: ThreadView,
    /// Stay for later turns too
    #[arg(long)]
    pub forever: bool,
}

#[derive(Args)]
pub struct Wait {
    #[arg(help = THREAD)]
    pub thread: Option<String>,
    /// Print the turn's `turn_ended` event
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
#[command(override_usage = "segue rename [THREAD] NAME\n       segue rename [THREAD] --title TEXT")]
pub struct Rename {
    /// The thread and its new name; "" takes the name away
    #[arg(value_name = "THREAD NAME", num_args = 0..=2, required_unless_present = "title")]
    pub words: Vec<String>,
    /// A new title
    #[arg(long, value_name = "TEXT")]
    pub title: Option<String>,
}

#[derive(Subcommand)]
pub enum Queue {
    /// Replace a waiting prompt's text; its attachments stay
    Edit {
        /// The prompt's turn, as the list shows it
        turn: u32,
        /// The new text
        #[arg(required = true)]
        prompt: Vec<String>,
    },
    /// Move a waiting prompt; place 1 runs next
    Move {
        /// The prompt's turn, as the list shows it
        turn: u32,
        /// Its new place, from 1
        place: usize,
    },
    /// Cancel a waiting prompt
    #[command(alias = "remove")]
    Rm {
        /// The prompt's turn, as the list shows it
        turn: u32,
    },
}
