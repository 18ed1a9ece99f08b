//! The arguments of the commands that set Segue up: agents, settings and the daemon.

use std::path::PathBuf;

use clap::Subcommand;

use super::variable;

#[derive(Subcommand)]
pub enum Agents {
    /// Add an agent of your own, or a second account of a known one
    Add {
        /// What -a is to call it
        name: String,
        /// Follow this preset's rules, and run its command unless another is given
        #[arg(long, value_name = "AGENT", required_unless_present_any = ["command", "env", "url"])]
        like: Option<String>,
        /// A variable to start it with; repeats
        #[arg(long, value_name = "NAME=VALUE", value_parser = variable)]
        env: Vec<(String, String)>,
        /// The address of a remote agent: ws, wss, http or https
        #[arg(long, conflicts_with = "command")]
        url: Option<String>,
        /// The variable that holds its bearer token
        #[arg(long, value_name = "NAME", requires = "url")]
        token_env: Option<String>,
        /// Where it works on its own machine; this makes any command a remote agent
        #[arg(long, value_name = "DIR")]
        remote_cwd: Option<PathBuf>,
        /// The command that speaks ACP on stdio
        #[arg(last = true)]
        command: Vec<String>,
    },
    /// Remove an agent that you added
    #[command(alias = "remove")]
    Rm {
        /// The agent
        name: String,
    },
    /// Show all that is known of one agent
    Show {
        /// The agent
        name: String,
    },
    /// Start agents side by side, and store what they say of themselves
    Probe {
        /// The agents to start [default: all that are installed]
        #[arg(value_name = "AGENT")]
        agents: Vec<String>,
    },
    /// List the models, the last used first
    Models {
        /// Only those of this agent [default: all that are installed]
        agent: Option<String>,
    },
    /// Download a pinned version of an agent, for use when it is not on your PATH
    Install {
        /// The agent
        name: String,
    },
    /// Sign in by the agent's own method
    Login {
        /// The agent
        name: String,
        /// Which of its methods, if it has several
        #[arg(long)]
        method: Option<String>,
    },
}

#[derive(Subcommand)]
pub enum Config {
    /// Print one setting, or all under a prefix
    Get {
        /// A key such as limits.idle_agents, or a prefix [default: all]
        key: Option<String>,
    },
    /// Change a setting in your config.toml
    Set {
        /// A key such as defaults.agent
        key: String,
        /// Its value, as TOML or as plain text
        value: String,
    },
    /// Take a setting out of your config.toml
    Unset {
        /// A key such as defaults.agent
        key: String,
    },
    /// Open your config.toml in $VISUAL or $EDITOR
    Edit,
    /// Print the path of your config.toml
    Path,
}

#[derive(Subcommand)]
pub enum Daemon {
    /// Tell whether it is running
    Status,
    /// End it, and every agent
    Stop,
    /// Replace it, and leave the agents running
    Restart,
}
