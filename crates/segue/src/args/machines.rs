//! The arguments for other machines: paired hosts, and workers on NATS.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use segue_model::Allow;

use super::Json;

#[derive(Subcommand)]
pub enum Hosts {
    /// Pair with another machine's Segue, by the command that `segue pair` prints there
    Add {
        /// What --host is to call it
        name: String,
        /// The link from `segue pair`; or the listener's address, with a token in SEGUE_TOKEN
        #[arg(value_name = "LINK")]
        link: String,
        /// The SHA-256 of a certificate that no authority vouches for
        #[arg(long, value_name = "SHA256")]
        fingerprint: Option<String>,
    },
    /// Forget a host. `segue devices rm` there revokes the token
    #[command(alias = "remove")]
    Rm {
        /// The host
        name: String,
    },
}

#[derive(Args)]
#[command(override_usage = "segue move [THREAD] HOST[:DIR]")]
pub struct Move {
    /// The thread, and the host with perhaps a directory [default: its clone of the repository]. With --host, `here` is this machine
    #[arg(value_name = "THREAD HOST", num_args = 1..=2, required = true)]
    pub words: Vec<String>,
    /// Its name there [default: the one that it has]
    #[arg(short = 't', long, value_name = "NAME")]
    pub name: Option<String>,
    /// Call off a move that was cut off, unless the thread has arrived
    #[arg(long, conflicts_with = "name")]
    pub abort: bool,
    #[command(flatten)]
    pub json: Json,
}

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Workers")]
pub struct Nats {
    /// The NATS server of the workers, such as nats://HOST:4222 or tls://USER:PASSWORD@HOST
    #[arg(long, value_name = "URL", global = true)]
    pub nats: Option<String>,
    /// Its credentials, or an NKey seed
    #[arg(long, value_name = "FILE", env = "NATS_CREDS", global = true)]
    pub nats_creds: Option<PathBuf>,
    /// The authority of its certificate [default: the system's]
    #[arg(long, value_name = "FILE", env = "NATS_CA", global = true)]
    pub nats_ca: Option<PathBuf>,
    /// A certificate to show it
    #[arg(long, value_name = "FILE", env = "NATS_CERT", requires = "nats_key", global = true)]
    pub nats_cert: Option<PathBuf>,
    /// That certificate's private key
    #[arg(long, value_name = "FILE", env = "NATS_KEY", requires = "nats_cert", global = true)]
    pub nats_key: Option<PathBuf>,
}

#[derive(Args)]
pub struct Worker {
    #[command(subcommand)]
    pub command: Option<WorkerCommand>,
    /// The agents to take tasks for [default: all that are installed]
    #[arg(short, long, value_name = "AGENT,...", value_delimiter = ',')]
    pub agent: Vec<String>,
    /// The most that a task may do here, even if its submitter approves more
    #[arg(long, value_name = "read|edit|all", default_value = "edit")]
    pub allow: Allow,
    /// Let a task also run commands that begin with these words; repeats
    #[arg(long, value_name = "PATTERN")]
    pub allow_command: Vec<String>,
    /// Have the system confine every agent
    #[arg(long)]
    pub sandbox: bool,
    /// How many tasks run at once
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = clap::value_parser!(u16).range(1..=256))]
    pub parallel: u16,
    /// The worker's name [default: this machine's]
    #[arg(long)]
    pub name: Option<String>,
    /// How long a worker can be silent before its tasks go to another
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = segue_model::parse_duration)]
    pub lease: u64,
    #[command(flatten)]
    pub nats: Nats,
}

#[derive(Subcommand)]
pub enum WorkerCommand {
    /// List the workers
    List {
        #[command(flatten)]
        json: Json,
    },
    /// Have a worker finish its tasks, take no more, and leave
    Drain {
        /// Its name or id
        worker: String,
    },
}
