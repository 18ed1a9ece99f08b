//! The arguments of the commands that look back at a thread, or carry it somewhere.

use std::path::PathBuf;

use clap::Args;

use super::{Json, THREAD};

#[derive(Args)]
#[group(skip)]
pub struct Diff {
    /// Only this turn [default: all that are not undone]
    #[arg(long, value_name = "N")]
    pub turn: Option<u32>,
    /// List the files, with the lines added and removed
    #[arg(long)]
    pub stat: bool,
}

#[derive(Args)]
#[group(skip)]
pub struct Undo {
    /// This turn [default: the latest]
    #[arg(long, value_name = "N")]
    pub turn: Option<u32>,
    /// Put an undone turn back
    #[arg(long)]
    pub redo: bool,
    /// Also take back the files that changed meanwhile, and that the turn's tool calls do not account for
    #[arg(short, long)]
    pub yes: bool,
    /// Leave those files as they are
    #[arg(long, conflicts_with_all = ["yes", "redo"])]
    pub keep_others: bool,
}

#[derive(Args)]
#[group(skip)]
pub struct Fork {
    /// The last turn to keep [default: the latest that has ended]
    #[arg(long, value_name = "N", alias = "at")]
    pub turn: Option<u32>,
    /// A name for the new thread
    #[arg(short = 't', long = "name", value_name = "NAME")]
    pub name: Option<String>,
}

#[derive(Args)]
pub struct Search {
    /// A passage must have them all. "Double quotes" inside make a phrase
    #[arg(required = true)]
    pub words: Vec<String>,
    /// Only in this project
    #[arg(long)]
    pub here: bool,
    /// At most this many threads [default: 20]
    #[arg(short = 'n', long, value_name = "N")]
    pub limit: Option<u32>,
    #[command(flatten)]
    pub json: Json,
}

#[derive(Args)]
pub struct Export {
    #[arg(help = THREAD)]
    pub thread: Option<String>,
    /// Where to write it [default: stdout]
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Write Markdown for people to read, as for any FILE that ends in .md
    #[arg(long)]
    pub markdown: bool,
    /// Print what was written, as JSON
    #[arg(long, requires = "output")]
    pub json: bool,
}

#[derive(Args)]
pub struct Import {
    /// A bundle from `segue export`, or - for stdin
    pub file: PathBuf,
    /// A name for the new thread
    #[arg(short = 't', long = "name", value_name = "NAME")]
    pub name: Option<String>,
    /// Also apply its uncommitted changes to this checkout
    #[arg(long)]
    pub apply: bool,
    /// Only print those changes, as a patch
    #[arg(long, conflicts_with_all = ["apply", "name", "json"])]
    pub patch: bool,
    #[command(flatten)]
    pub json: Json,
}

#[derive(Args)]
pub struct Adopt {
    /// AGENT/ID as `segue threads --all` lists it, or AGENT for its latest here [default: the latest here]
    #[arg(value_name = "SESSION", num_args = 0..=2)]
    pub session: Vec<String>,
    /// A name for the new thread
    #[arg(short = 't', long = "name", value_name = "NAME")]
    pub name: Option<String>,
    #[command(flatten)]
    pub json: Json,
}

#[derive(Args)]
pub struct Prune {
    /// For how long a thread must have been left alone
    #[arg(long, value_name = "TIME", default_value = "30d", value_parser = super::values::long_time)]
    pub older_than: u64,
    /// Only in this project
    #[arg(long)]
    pub here: bool,
    /// Only print the ids of the threads
    #[arg(long)]
    pub dry_run: bool,
    /// Do not ask first
    #[arg(short, long)]
    pub yes: bool,
    #[command(flatten)]
    pub json: Json,
}
