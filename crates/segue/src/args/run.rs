//! The flags of a turn, which `run`, the chat, editors and jobs share.

use std::path::PathBuf;

use clap::Args;
use segue_model::Allow;
use serde_json::{Map, Value};

use super::Formatting;
use super::values::{object, variable};

pub const PROMPT: &str = "What to do. Piped input is attached to it, or is the prompt if there is none";
pub const REPORT: &str =
    "For CI: write report.json, junit.xml, summary.md and, when stuck, a bundle here, and leave no process behind";

#[derive(Args, Clone, Default)]
pub struct Run {
    #[arg(help = PROMPT)]
    pub prompt: Vec<String>,
    #[command(flatten)]
    pub flags: Flags,
    /// Send the prompt into the turn that is running, instead of queueing it
    #[arg(long, conflicts_with_all = ["timeout", "wait_for_reset", "meta", "worktree", "check"])]
    pub steer: bool,
    /// Work in a git worktree of the thread's own, made from the files as they are now
    #[arg(long)]
    pub worktree: bool,
    #[command(flatten)]
    pub checking: Checking,
    /// Print the thread's id and leave the turn running
    #[arg(long)]
    pub detach: bool,
    #[arg(long, value_name = "DIR", help = REPORT, conflicts_with = "detach")]
    pub report: Option<PathBuf>,
    #[command(flatten)]
    pub format: Formatting,
}

#[derive(Args, Clone, Default)]
pub struct Flags {
    /// The agent, or AGENT:MODEL [default: the thread's, the configured one, the last used, the first installed]
    #[arg(short, long)]
    pub agent: Option<String>,
    /// The model: a name, a unique part of one, or fast, standard or premium
    #[arg(short, long)]
    pub model: Option<String>,
    /// The agent's mode, such as plan
    #[arg(long)]
    pub mode: Option<String>,
    /// Set another of the agent's options; repeats
    #[arg(long, value_name = "OPTION=VALUE", value_parser = variable)]
    pub set: Vec<(String, String)>,
    /// Instructions that add to the agent's own
    #[arg(long, value_name = "TEXT")]
    pub system: Option<String>,
    /// Instructions from .segue/roles/NAME.md, or from a vendor's agent file
    #[arg(long, value_name = "NAME")]
    pub role: Option<String>,
    /// Attach a file or a URL; repeats. @path in the prompt places a file there
    #[arg(short, long, value_name = "FILE")]
    pub file: Vec<String>,
    /// MCP servers, as the usual `mcpServers` JSON; repeats, and "" takes the thread's away
    #[arg(long, value_name = "FILE")]
    pub mcp_config: Vec<String>,
    /// A JSON object for the `_meta` of this turn's requests
    #[arg(long, value_name = "JSON", value_parser = object)]
    pub meta: Option<Map<String, Value>>,
    /// Where a remote agent works, on its own machine
    #[arg(long, value_name = "DIR")]
    pub remote_cwd: Option<PathBuf>,
    /// The thread, by id or by name; a new name makes one
    #[arg(short, long, value_name = "NAME")]
    pub thread: Option<String>,
    /// Continue the latest thread in this directory
    #[arg(short = 'c', long = "continue", conflicts_with = "thread")]
    pub latest: bool,
    /// Work in this directory
    #[arg(long, value_name = "DIR")]
    pub cwd: Option<PathBuf>,
    /// Let the agent work in this directory too; repeats
    #[arg(long, value_name = "DIR")]
    pub add_dir: Vec<PathBuf>,
    /// What needs no asking: reading inside the root, also writing there, or everything [default: read]
    #[arg(long, value_name = "read|edit|all", overrides_with = "allow")]
    pub allow: Option<Allow>,
    /// Let commands that begin with these words run unasked; repeats, and "" takes the thread's away
    #[arg(long, value_name = "PATTERN")]
    pub allow_command: Option<Vec<String>>,
    /// Have the system confine the agent, so that it can write only where --allow permits
    #[arg(long, overrides_with = "no_sandbox")]
    pub sandbox: bool,
    /// Take the thread's sandbox away
    #[arg(long)]
    pub no_sandbox: bool,
    #[command(flatten)]
    pub trust: Trusting,
    /// Reject what no rule allows, and judge the turn as usual
    #[arg(long)]
    pub deny_rest: bool,
    /// Agents to move on to after a limit, a sign-in failure or a crash; "" takes the thread's away
    #[arg(long, value_name = "AGENT,...", value_delimiter = ',')]
    pub fallback: Option<Vec<String>>,
    /// When every agent is at its limit, wait for the first to lift
    #[arg(long)]
    pub wait_for_reset: bool,
    /// End a turn as `limit` once it has cost more than this, such as 2.50usd or 200k (tokens); none takes it away
    #[arg(long, value_name = "AMOUNT")]
    pub budget: Option<segue_model::Budget>,
    /// Cancel the turn when it has run this long, such as 90s or 10m
    #[arg(long, value_name = "TIME", value_parser = segue_model::parse_duration)]
    pub timeout: Option<u64>,
}

#[derive(Args)]
#[command(mut_args(for_editor))]
pub struct Acp {
    #[command(flatten)]
    pub flags: Flags,
}

/// The editor chooses each session's thread, directory and attachments.
fn for_editor(arg: clap::Arg) -> clap::Arg {
    if ["thread", "latest", "file", "cwd"].contains(&arg.get_id().as_str()) { arg.hide(true) } else { arg }
}

#[derive(Args, Clone, Default)]
pub struct Checking {
    /// A shell line that must pass afterwards for the turn to be done
    #[arg(long, value_name = "COMMAND")]
    pub check: Option<String>,
    /// Hand a failure of the check back to the agent up to this many times
    #[arg(long, value_name = "N", requires = "check", default_value_t, hide_default_value = true)]
    pub retries: u32,
}

#[derive(Args, Clone, Copy, Default)]
pub struct Trusting {
    /// Use all of this checkout's .segue/config.toml, for this command alone
    #[arg(long = "trust")]
    pub is_given: bool,
}
