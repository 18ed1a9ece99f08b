//! The arguments of the inbox, and of the answers to what is in it.

use clap::Args;

use super::Json;
use super::values::scope;

const ASK: &str = "Its id, as `segue inbox` lists it";

#[derive(Args)]
pub struct Inbox {
    /// Only print it, even on a terminal
    #[arg(long)]
    pub list: bool,
    /// Take the turns that have ended out of it
    #[arg(long, conflicts_with_all = ["list", "json"])]
    pub clear: bool,
    #[command(flatten)]
    pub json: Json,
}

#[derive(Args)]
pub struct Approve {
    #[arg(help = ASK)]
    pub ask: String,
    /// Choose one of the agent's own options, by number, name or id
    #[arg(long)]
    pub option: Option<String>,
    /// Also save the rule that the ask shows, for every agent [default: thread]
    #[arg(long, value_name = "thread|project|user", num_args = 0..=1, default_missing_value = "thread", conflicts_with = "option", value_parser = scope)]
    pub always: Option<segue_model::Scope>,
}

#[derive(Args)]
pub struct Deny {
    #[arg(help = ASK)]
    pub ask: String,
    /// What to tell the agent
    pub message: Vec<String>,
    #[arg(short = 'm', long = "message", hide = true, conflicts_with = "message")]
    pub flagged: Option<String>,
}

#[derive(Args)]
pub struct Answer {
    #[arg(help = ASK)]
    pub ask: String,
    /// An option's number, name or id; or a form's fields as NAME=VALUE, or as one JSON object
    #[arg(required = true)]
    pub answer: Vec<String>,
}
