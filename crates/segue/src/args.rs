pub mod attention;
pub mod context;
pub mod devices;
mod history;
pub mod jobs;
pub mod machines;
pub mod policy;
mod run;

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};
pub use history::{Diff, Export, Fork, Import, Prune, Search, Undo};
pub use run::{Flags, Run};

const HELP: &str = "\
{about}

{usage-heading} segue COMMAND ...
       segue [run's flags]    Chat in this directory; with -t or -c, join that thread

Start here:
  run       Run one turn on an agent
  threads   List the threads
  inbox     List what waits for you
  diff      Show what a thread changed in the files
  undo      Take back a turn: its files and its conversation
  race      Give one task to several agents, and test what each did
  land      Merge the winner, or a thread's worktree, into the checkout
  ui        Open the web app
  demo      See a turn and a race, with no account

Threads:
  show      Print a thread
  watch     Follow a thread while it works
  wait      Wait for a thread's turn, and exit as its `run` would have
  cancel    Cancel a thread's turn and its queue
  queue     List, edit, reorder and remove waiting prompts
  search    Find words in all threads
  rename    Change a thread's name or title
  fork      Branch a thread at any turn
  close     End a thread's session and hide it
  rm        Delete threads for good
  prune     Delete the threads that are long out of use, and free their space

Jobs:
  flow      Run a file of steps
  batch     Run a prompt for each row of a file
  jobs      List, show, resume, cancel and prune jobs
  worker    Run other machines' tasks from NATS; list and drain workers

Coming and going:
  adopt     Take over a session that began in an agent itself
  export    Write a thread to one file, to go on elsewhere or to read
  import    Make a thread of such a file
  move      Carry a thread and its files to another machine

Asks and rules:
  approve   Say yes to an ask
  deny      Say no to an ask
  answer    Answer a question, or fill in a form
  policy    List the rules, explain a verdict, or try a draft
  focus     Hold back what would disturb you: for a time, at night, or but for one project

Context and spend:
  memory    List, add, edit and search what every agent is to know
  projects  See what you have going, and catch up on it
  usage     Show tokens, cost and time, and the agents' limits
  mcp       Be an MCP server; list and import others
  skills    Show or install the skills with which an agent sets up Segue

Editors, devices and machines:
  acp       Be an agent for an editor, with threads as its sessions
  pair      Let a phone in, by a QR code
  serve     Serve the web app and the API
  devices   See which are near; pin, revoke or add one
  hosts     List, pair with and forget other machines
  transcribe  Turn a recording into text, on this machine

Setting up:
  agents    List, add, install, probe and sign in to agents
  doctor    Find out at which step an agent fails
  trust     Use all of this project's .segue/config.toml
  config    Show and change the settings
  daemon    Look at, stop or restart the daemon
  completions  Print completions for a shell

Options:
      --host HOST[:DIR]  Give any command to another machine's Segue
  -h, --help             Print help
  -V, --version          Print the version

`segue COMMAND --help` tells more. THREAD is an id, or a name within the project; left out, it is the latest here.
";

#[derive(Parser)]
#[command(name = "segue", version, about, help_template = HELP, args_conflicts_with_subcommands = true)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub chat: Flags,
    /// Give the command to another machine's Segue, in its listener's directory or in DIR
    #[arg(long, value_name = "HOST[:DIR]", env = "SEGUE_HOST", global = true, hide_env_values = true)]
    pub host: Option<String>,
}

impl Cli {
    /// Any other flag before a command makes it a chat's, so a leading --host is read apart.
    pub fn read() -> Self {
        let mut words: Vec<_> = std::env::args_os().collect();
        let host = match words.get(1).and_then(|first| first.to_str()) {
            Some("--host") if words.len() > 2 => {
                words.drain(1..3).next_back().map(|host| host.to_string_lossy().into_owned())
            }
            Some(first) if first.starts_with("--host=") => {
                Some(words.remove(1).to_string_lossy().replacen("--host=", "", 1))
            }
            _ => None,
        };
        let cli = Self::parse_from(words);
        Self { host: host.or(cli.host).filter(|host| !host.is_empty()), ..cli }
    }
}

// Building the flags of every command would be a fifth of a prompt's time.
#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Run one turn on an agent
    Run(Box<Run>),
    /// Give one task to several agents, each in a worktree, and test what each did
    Race(Box<jobs::Race>),
    /// Merge a race's winner, or a thread's worktree, into the checkout as it is now
    ///
    /// The merged files are checked first, a conflict changes nothing, and `segue undo` takes it back.
    Land(jobs::Land),
    /// Run a file of steps: prompts, commands, races, gates, fan-outs and loops
    Flow(Box<jobs::Flow>),
    /// Run a prompt for each row of a file, and print a result for each
    Batch(Box<jobs::Batch>),
    /// List, show, resume, cancel and prune jobs
    Jobs(jobs::Jobs),
    /// Take tasks from NATS and run them on this machine's agents, until Ctrl-C; list and drain workers
    Worker(Box<machines::Worker>),
    /// Carry a thread, its commits and its uncommitted changes to another machine, and print its id there
    ///
    /// It is frozen first, and let go once the other has confirmed. If that is cut off, the same command finishes it.
    Move(machines::Move),
    /// List, pair with and forget the machines that --host and `move` can name
    Hosts {
        #[command(subcommand)]
        command: Option<machines::Hosts>,
        #[command(flatten)]
        json: Json,
    },
    /// Be an ACP agent on stdio, for an editor to start. Its sessions are threads, and these flags are those of new ones
    #[command(mut_args(|arg| if ["thread", "latest", "file", "cwd"].contains(&arg.get_id().as_str()) { arg.hide(true) } else { arg }))]
    Acp(Box<Flags>),
    /// List the threads, the latest first
    Threads {
        /// Include closed threads, and the agents' own sessions, which takes starting them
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
    ///
    /// That is every ask and proposed memory, and every turn that ended in the background. On a terminal, it goes through them with you.
    Inbox {
        /// Only print it, even on a terminal
        #[arg(long)]
        list: bool,
        /// Take the turns that have ended out of it
        #[arg(long, conflicts_with_all = ["list", "json"])]
        clear: bool,
        #[command(flatten)]
        json: Json,
    },
    /// List the rules, explain a verdict, or try a draft against past asks
    Policy(policy::Policy),
    /// List, add, edit and search the decisions, preferences and facts that every agent is to know
    Memory {
        #[command(subcommand)]
        command: Option<context::Memory>,
        #[command(flatten)]
        json: Json,
    },
    /// See each project's threads, what runs and what waits
    Projects {
        #[command(subcommand)]
        command: Option<context::Projects>,
        #[command(flatten)]
        json: Json,
    },
    /// Show tokens, cost and time by day, project, agent and model, and the agents' known limits
    Usage {
        /// How many days, today included
        #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(u32).range(1..))]
        days: u32,
        /// Only this project
        #[arg(long)]
        here: bool,
        #[command(flatten)]
        json: Json,
    },
    /// Be an MCP server on stdio, with this project's memory and threads and the gateway to your other servers
    Mcp {
        #[command(subcommand)]
        command: Option<context::Mcp>,
        #[command(flatten)]
        json: Json,
    },
    /// List the skills with which an agent adds or diagnoses another
    Skills {
        #[command(subcommand)]
        command: Option<context::Skills>,
        #[command(flatten)]
        json: Json,
    },
    /// Show what a thread changed in the files, as a patch
    Diff {
        thread: Option<String>,
        #[command(flatten)]
        args: Diff,
        #[command(flatten)]
        json: Json,
    },
    /// Take back a turn: its files and its conversation. Later edits are never overwritten
    Undo {
        thread: Option<String>,
        #[command(flatten)]
        args: Undo,
        #[command(flatten)]
        json: Json,
    },
    /// Branch a thread at any turn, and print the new thread's id. The files stay as they are
    Fork {
        thread: Option<String>,
        #[command(flatten)]
        args: Fork,
        #[command(flatten)]
        json: Json,
    },
    /// Find words in all threads, the latest mention first
    Search(Search),
    /// Change a thread's name or title
    #[command(override_usage = "segue rename [THREAD] NAME\n       segue rename [THREAD] --title TEXT")]
    Rename {
        /// The thread and its new name; "" takes the name away
        #[arg(value_name = "THREAD NAME", num_args = 0..=2, required_unless_present = "title")]
        words: Vec<String>,
        #[arg(long, value_name = "TEXT")]
        title: Option<String>,
    },
    /// Take over a session that began in an agent itself, and print the new thread's id
    Adopt {
        /// AGENT/ID as `segue threads --all` lists it, or AGENT for its latest here [default: the latest here]
        #[arg(value_name = "SESSION", num_args = 0..=2)]
        session: Vec<String>,
        /// A name for the new thread
        #[arg(short = 't', long = "name", value_name = "NAME")]
        name: Option<String>,
        #[command(flatten)]
        json: Json,
    },
    /// Write a thread to one file with its attachments and the uncommitted changes, with known secrets masked
    Export(Export),
    /// Make a thread of a bundle, and print its id. The bundle is history only: nothing in it runs
    Import(Import),
    /// See Segue at work, with no account: a scripted agent hits its limit and another finishes, and then three race
    Demo {
        /// Show it in the web app
        #[arg(long)]
        ui: bool,
        /// Only print the app's address
        #[arg(long, requires = "ui")]
        no_open: bool,
    },
    /// Open the web app in a browser, and serve it until Ctrl-C
    Ui {
        /// Only print its address
        #[arg(long)]
        no_open: bool,
        #[command(flatten)]
        listen: devices::Listen,
    },
    /// Serve the web app and the API until Ctrl-C. Beyond loopback, it speaks TLS alone
    Serve(devices::Listen),
    /// Show a QR code with which a phone gets in, and serve it until Ctrl-C unless a listener is running
    Pair {
        /// Let it only view
        #[arg(long)]
        view: bool,
        #[command(flatten)]
        listen: devices::Listen,
        #[command(flatten)]
        json: Json,
    },
    /// Hold back what would disturb you: for a time, at night, or but for one project
    ///
    /// What was held comes afterwards as one digest, and is in the inbox all along.
    Focus(attention::Focus),
    /// See which devices are near; pin or revoke one, or make a token for a program
    Devices {
        #[command(subcommand)]
        command: Option<devices::Devices>,
        #[command(flatten)]
        json: Json,
    },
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
    /// Delete the threads and jobs that are long out of use, and free their space
    ///
    /// Those that have work or something in the inbox stay. A worktree's files are first saved in its repository, and
    /// that copy goes once it is as old.
    Prune(history::Prune),
    /// Say yes to an ask
    Approve {
        ask: String,
        /// Choose one of the agent's own options, by number, name or id
        #[arg(long)]
        option: Option<String>,
        /// Also save the rule that the ask shows, for every agent [default: thread]
        #[arg(long, value_name = "thread|project|user", num_args = 0..=1, default_missing_value = "thread", conflicts_with = "option", value_parser = scope)]
        always: Option<segue_model::Scope>,
    },
    /// Say no to an ask
    Deny {
        ask: String,
        /// What to tell the agent
        message: Vec<String>,
        #[arg(short = 'm', long = "message", hide = true, conflicts_with = "message")]
        flagged: Option<String>,
    },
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
    /// Turn a recording into text, on this machine
    Transcribe(attention::Transcribe),
    #[command(name = segue_model::SPEECH_SUBCOMMAND, hide = true)]
    SpeechServer(attention::SpeechServer),
    /// Be an ACP agent that follows a script, with no model behind it
    #[command(name = segue_scripted::SUBCOMMAND)]
    Scripted {
        /// What kind of agent to be, as JSON
        profile: Option<String>,
    },
}

impl Command {
    pub fn needs_no_daemon(&self) -> bool {
        matches!(
            self,
            Self::Hosts { .. }
                | Self::Skills { .. }
                | Self::Completions { .. }
                | Self::Scripted { .. }
                | Self::Transcribe(_)
                | Self::SpeechServer(_)
        )
    }
}

#[derive(Args)]
pub struct Json {
    /// Print JSON
    #[arg(long, global = true)]
    pub json: bool,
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

fn scope(text: &str) -> Result<segue_model::Scope, &'static str> {
    serde_json::from_value(text.to_lowercase().into()).map_err(|_| "expected thread, project or user")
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
        let is_for_programs = |name: &&str| [segue_scripted::SUBCOMMAND, segue_model::SPEECH_SUBCOMMAND].contains(name);
        for name in command.get_subcommands().map(clap::Command::get_name).filter(|name| !is_for_programs(name)) {
            assert!(HELP.contains(&format!("\n  {name} ")), "{name}");
        }
        command.debug_assert();
    }
}
