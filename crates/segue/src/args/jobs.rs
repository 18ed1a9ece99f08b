//! The arguments of races, landings, flows and batches.

use std::path::PathBuf;

use clap::{Args, Subcommand};

use super::machines::Nats;
use super::run::{Checking, PROMPT, REPORT, Trusting};
use super::{Flags, Json, variable};

const JOB: &str = "An id or a name [default: the project's latest]";

// How a command sees its job through.
#[derive(Args, Clone, Default)]
pub struct Attending {
    /// Print the job's id and leave it running
    #[arg(long)]
    pub detach: bool,
    #[arg(long, value_name = "DIR", help = REPORT, conflicts_with = "detach")]
    pub report: Option<PathBuf>,
    /// Print the job as JSON when it has ended
    #[arg(long)]
    pub json: bool,
}

#[derive(Args, Clone, Default)]
pub struct Pace {
    /// How many tasks run at once [default: 4, all of a race's, or on workers up to 256]
    #[arg(long, value_name = "N")]
    pub parallel: Option<usize>,
    /// How many of them on one agent
    #[arg(long, value_name = "N")]
    pub per_agent: Option<usize>,
}

// What a race, a flow and a batch all take.
#[derive(Args, Default)]
#[command(mut_args(for_job))]
pub struct Tasks {
    #[command(flatten)]
    pub pace: Pace,
    #[command(flatten)]
    pub attending: Attending,
    #[command(flatten)]
    pub flags: Flags,
    #[command(flatten)]
    pub nats: Nats,
}

#[derive(Args, Default)]
#[command(mut_arg("check", |arg| arg.help("A shell line that an attempt must pass to win")))]
#[command(mut_arg("agent", |arg| arg.required(true).value_name("AGENT,...").help("The agents, each perhaps as AGENT:MODEL")))]
#[command(mut_arg("allow", |arg| arg.help("What needs no asking; with read it is a question, and needs no git [default: edit]")))]
#[command(mut_arg("fallback", |arg| arg.hide(true)))]
pub struct Race {
    #[arg(help = PROMPT)]
    pub prompt: Vec<String>,
    #[command(flatten)]
    pub checking: Checking,
    /// Paths that the check sees as they were; repeats [default: the usual tests and their settings]
    #[arg(long, value_name = "GLOB|default|none")]
    pub protect: Vec<String>,
    /// Stop at the first attempt that passes
    #[arg(long, conflicts_with_all = ["judge", "blend"])]
    pub first: bool,
    /// Have this agent choose among the passing diffs, without their names
    #[arg(long, value_name = "AGENT")]
    pub judge: Option<String>,
    /// Have an agent reconcile the diffs into one more attempt [default: the judge, or the first]
    #[arg(long, value_name = "AGENT", num_args = 0..=1, require_equals = true, default_missing_value = "")]
    pub blend: Option<String>,
    #[command(flatten)]
    pub tasks: Tasks,
}

#[derive(Args, Default)]
pub struct Land {
    /// A race, or a thread that has a worktree [default: the latest here]
    #[arg(value_name = "THREAD|JOB")]
    pub source: Option<String>,
    /// The race's attempt, by agent or number [default: the winner]
    #[arg(value_name = "AGENT")]
    pub attempt: Option<String>,
    /// Commit to this new branch, on top of HEAD, and leave the checkout as it is
    #[arg(long, value_name = "NAME")]
    pub branch: Option<String>,
    /// The commit's message [default: the title]
    #[arg(short, long, value_name = "TEXT", requires = "branch")]
    pub message: Option<String>,
    /// What the merged files must pass first [default: the check that the work had]
    #[arg(long, value_name = "COMMAND")]
    pub check: Option<String>,
    /// Land without a check
    #[arg(long, conflicts_with = "check")]
    pub no_check: bool,
    /// Hand a conflict to this agent
    #[arg(long, value_name = "AGENT")]
    pub resolve: Option<String>,
    #[command(flatten)]
    pub trust: Trusting,
    #[command(flatten)]
    pub attending: Attending,
}

#[derive(Args)]
#[command(mut_arg("agent", |arg| arg.help("The agent of the steps that name none")))]
#[command(mut_arg("allow", |arg| arg.help("For the steps that do not say, and the most for those that do")))]
pub struct Flow {
    /// A TOML file of steps
    #[arg(value_name = "FILE")]
    pub path: PathBuf,
    /// The value of the one input that has no default
    #[arg(value_name = "VALUE")]
    pub words: Vec<String>,
    /// The value of an input; repeats
    #[arg(short, long, value_name = "NAME=VALUE", value_parser = variable)]
    pub input: Vec<(String, String)>,
    /// Only check the file, and print its graph
    #[arg(long, conflicts_with_all = ["resume", "detach", "report"])]
    pub graph: bool,
    /// Go on with this job, by the file as it is now
    #[arg(long, value_name = "JOB", conflicts_with = "words")]
    pub resume: Option<String>,
    #[command(flatten)]
    pub tasks: Tasks,
}

#[derive(Args)]
#[command(mut_arg("agent", |arg| arg.value_name("AGENT,...").help("The agents that share the rows [default: each row's `agent`]")))]
#[command(mut_arg("check", |arg| arg.help("A shell line that must pass after each row")))]
pub struct Batch {
    /// JSON Lines, or CSV with a header; - for stdin
    #[arg(value_name = "FILE")]
    pub path: PathBuf,
    /// The prompt, with {{ column }} for a row's values [default: each row's `prompt`]
    pub template: Vec<String>,
    #[command(flatten)]
    pub results: Results,
    /// A file with the JSON Schema that each answer must fit
    #[arg(long, value_name = "FILE")]
    pub schema: Option<PathBuf>,
    /// The file's encoding, such as windows-1252 [default: UTF-8, or what its byte order mark says]
    #[arg(long, value_name = "NAME")]
    pub encoding: Option<String>,
    #[command(flatten)]
    pub checking: Checking,
    /// Give each row a git worktree of its own
    #[arg(long)]
    pub worktree: bool,
    /// Only check the file, and count its rows
    #[arg(long, conflicts_with_all = ["detach", "report"])]
    pub dry_run: bool,
    #[command(flatten)]
    pub tasks: Tasks,
}

#[derive(Args, Clone, Default)]
pub struct Results {
    /// Write a batch's results here, as CSV if it ends in .csv or .tsv, and else as JSON Lines; - for stdout
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
}

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Jobs {
    #[command(subcommand)]
    pub command: Option<JobsCommand>,
    /// Only in this project
    #[arg(long)]
    pub here: bool,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Subcommand)]
pub enum JobsCommand {
    /// Show a job with its attempts, steps or failed rows
    Show {
        #[arg(help = JOB)]
        job: Option<String>,
        #[command(flatten)]
        results: Results,
        #[command(flatten)]
        json: Json,
    },
    /// Run what is not done: the steps after a failure, or a batch's failed rows
    Resume {
        #[arg(help = JOB)]
        job: Option<String>,
        #[command(flatten)]
        results: Results,
        #[command(flatten)]
        trust: Trusting,
        #[command(flatten)]
        attending: Attending,
        #[command(flatten)]
        nats: Nats,
    },
    /// Stop a job and its tasks
    Cancel {
        #[arg(help = JOB)]
        job: Option<String>,
    },
    /// Remove the worktrees of jobs. Their files are kept under refs
    Prune {
        /// An id or a name [default: all of this project's that have ended]
        job: Option<String>,
    },
    /// Show each agent's wins in this project's races
    Record {
        #[command(flatten)]
        json: Json,
    },
}

/// The flags of a turn, as they read for a job.
fn for_job(arg: clap::Arg) -> clap::Arg {
    match arg.get_id().as_str() {
        "thread" => arg.help("A name for the job"),
        "latest" => arg.hide(true),
        "budget" => arg.help("End a task as `limit` once it has cost more than this, such as 2.50usd or 200k (tokens)"),
        "timeout" => arg.help("Cancel a task when it has run this long, such as 90s or 10m"),
        _ => arg,
    }
}
