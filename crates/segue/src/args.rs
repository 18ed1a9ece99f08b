use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};
use segue_model::Allow;
use serde_json::{Map, Value};

const HELP: &str = "\
{about}

{usage-heading} {usage}

Start here:
  run       Run one turn on an agent
  threads   List the threads
  inbox     List what waits for you
  demo      See a turn, with no account

Threads:
  show      Print a thread
  watch     Follow a thread while it works
  wait      Wait for a thread's turn, and exit as its `run` would have
  cancel    Cancel a thread's turn and its queue
  queue     List, edit, reorder and remove waiting prompts
  close     End a thread's session and hide it
  rm        Delete threads for good

Asks:
  approve   Say yes to an ask
  deny      Say no to an ask
  answer    Answer a question, or fill in a form

Setting up:
  agents    List, add, install, probe and sign in to agents
  doctor    Find out at which step an agent fails
  trust     Use all of this project's .segue/config.toml
  config    Show and change the settings
  daemon    Look at, stop or restart the daemon
  completions  Print completions for a shell

Options:
{options}

`segue COMMAND --help` tells more. THREAD is an id, or a name within the project; left out, it is the latest here.
";

#[derive(Parser)]
#[command(name = "segue", version, about, help_template = HELP, arg_required_else_help = true)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run one turn on an agent
    Run(Box<Run>),
    /// List the threads, the latest first
    Threads {
        /// Include closed threads
        #[arg(long)]
        all: bool,
        /// Only those of this project
        #[arg(long)]
        here: bool,
        /// At most this many [default: 30, or all with --json]
        #[arg(short = 'n', long, value_name = "N")]
        limit: Option<u32>,
        #[command(flatten)]
        json: Json,
    },
    /// List what waits for you
    Inbox(Json),
    /// See a turn, with no account: one scripted agent hits its limit, and another finishes
    Demo,
    /// Print a thread
    Show {
        #[command(flatten)]
        view: ThreadView,
        /// Only the last N turns
        #[arg(long, value_name = "N", conflicts_with = "after", value_parser = clap::value_parser!(u32).range(1..))]
        last: Option<u32>,
        /// Write the images, sounds and files that the agent sent into this directory
        #[arg(long, value_name = "DIR")]
        save: Option<PathBuf>,
        /// Print the last frames between Segue and the agent instead, with secrets masked
        #[arg(long, conflicts_with_all = ["save", "last", "after"])]
        wire: bool,
    },
    /// Follow a thread from the start of its present turn until it is idle
    Watch {
        #[command(flatten)]
        view: ThreadView,
        /// Stay for later turns too
        #[arg(long)]
        forever: bool,
    },
    /// Wait for a thread's turn, and exit as its `run` would have
    Wait {
        thread: Option<String>,
        /// Print the turn's `turn_ended` event
        #[arg(long)]
        json: bool,
    },
    /// Cancel a thread's turn and its queue
    Cancel { thread: Option<String> },
    /// List, edit, reorder and remove waiting prompts
    Queue {
        thread: Option<String>,
        #[command(subcommand)]
        command: Option<Queue>,
        #[command(flatten)]
        json: Json,
    },
    /// End a thread's session and hide it; a new prompt opens it again
    Close { thread: Option<String> },
    /// Delete threads for good
    Rm {
        #[arg(value_name = "THREAD")]
        threads: Vec<String>,
    },
    /// Say yes to an ask, this once
    Approve {
        ask: String,
        /// Choose one of the agent's own options, by number, name or id
        #[arg(long)]
        option: Option<String>,
    },
    /// Say no to an ask
    Deny { ask: String },
    /// Answer a question with one of its options, or fill in a form
    Answer {
        ask: String,
        /// An option's number, name or id; or a form's fields as NAME=VALUE, or as one JSON object
        #[arg(required = true)]
        answer: Vec<String>,
    },
    /// Find out at which step an agent fails, and how to mend it
    Doctor {
        /// [default: all that are installed]
        agent: Option<String>,
        #[command(flatten)]
        json: Json,
    },
    /// Use all of this project's .segue/config.toml, until it changes
    Trust {
        /// Stop trusting it
        #[arg(long)]
        revoke: bool,
    },
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
    /// List the agents and what each can do; add, install, probe and sign in to them
    Agents {
        /// Print the whole matrix as a Markdown page
        #[arg(long)]
        markdown: bool,
        #[command(subcommand)]
        command: Option<Agents>,
        #[command(flatten)]
        json: Json,
    },
    /// Show and change the settings
    Config {
        #[command(subcommand)]
        command: Option<Config>,
        #[command(flatten)]
        json: Json,
    },
    /// Look at, stop or restart the daemon
    Daemon {
        #[command(subcommand)]
        command: Option<Daemon>,
        #[command(flatten)]
        json: Json,
    },
    /// Be an ACP agent that follows a script, with no model behind it
    #[command(name = segue_scripted::SUBCOMMAND)]
    Scripted {
        /// What kind of agent to be, as JSON
        profile: Option<String>,
    },
}

#[derive(Args)]
pub struct Json {
    /// Print JSON
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Args, Clone, Default)]
pub struct Run {
    /// What to do. Piped input is attached to it, or is the prompt if there is none
    pub prompt: Vec<String>,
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
    /// Reject what --allow does not cover, and judge the turn as usual
    #[arg(long)]
    pub deny_rest: bool,
    /// Agents to move on to after a limit, a sign-in failure or a crash; "" takes the thread's away
    #[arg(long, value_name = "AGENT,...", value_delimiter = ',')]
    pub fallback: Option<Vec<String>>,
    /// When every agent is at its limit, wait for the first to lift
    #[arg(long)]
    pub wait_for_reset: bool,
    /// Send the prompt into the turn that is running, instead of queueing it
    #[arg(long, conflicts_with_all = ["timeout", "wait_for_reset", "meta"])]
    pub steer: bool,
    /// Cancel the turn when it has run this long, such as 90s or 10m
    #[arg(long, value_name = "TIME", value_parser = segue_model::parse_duration)]
    pub timeout: Option<u64>,
    /// Print the thread's id and leave the turn running
    #[arg(long)]
    pub detach: bool,
    #[command(flatten)]
    pub format: Formatting,
}

#[derive(Args)]
pub struct ThreadView {
    pub thread: Option<String>,
    /// Start after the event with this `seq`
    #[arg(long, value_name = "SEQ")]
    pub after: Option<u64>,
    #[command(flatten)]
    pub format: Formatting,
}

#[derive(Args, Clone, Default)]
pub struct Formatting {
    /// A transcript, one JSON event a line, or only the agent's message text
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: Format,
    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
}

impl Formatting {
    pub fn get(&self) -> Format {
        if self.json { Format::Json } else { self.format }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
    Quiet,
}

#[derive(Subcommand)]
pub enum Agents {
    /// Add an agent of your own, or a second account of a known one
    Add {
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
    Rm { name: String },
    /// Show all that is known of one agent
    Show { name: String },
    /// Start agents side by side, and store what they say of themselves
    Probe {
        /// [default: all that are installed]
        agents: Vec<String>,
    },
    /// List the models, the last used first
    Models {
        /// [default: all that are installed]
        agent: Option<String>,
    },
    /// Download a pinned version of an agent, for use when it is not on your PATH
    Install { name: String },
    /// Sign in by the agent's own method
    Login {
        name: String,
        /// Which of its methods, if it has several
        #[arg(long)]
        method: Option<String>,
    },
}

#[derive(Subcommand)]
pub enum Queue {
    /// Replace a waiting prompt's text; its attachments stay
    Edit {
        turn: u32,
        #[arg(required = true)]
        prompt: Vec<String>,
    },
    /// Move a waiting prompt; place 1 runs next
    Move { turn: u32, place: usize },
    /// Cancel a waiting prompt
    Rm { turn: u32 },
}

#[derive(Subcommand)]
pub enum Config {
    /// Print one setting, or all under a prefix
    Get { key: Option<String> },
    /// Change a setting in your config.toml
    Set { key: String, value: String },
    /// Take a setting out of your config.toml
    Unset { key: String },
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

fn object(text: &str) -> Result<Map<String, Value>, String> {
    serde_json::from_str(text).map_err(|error| format!("expected a JSON object: {error}"))
}

pub fn variable(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or("expected NAME=VALUE")?;
    Ok((name.into(), value.into()))
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn the_help_has_every_command() {
        let command = Cli::command();
        for name in
            command.get_subcommands().map(clap::Command::get_name).filter(|name| *name != segue_scripted::SUBCOMMAND)
        {
            assert!(HELP.contains(&format!("\n  {name} ")), "{name}");
        }
        command.debug_assert();
    }
}
