//! The commands. The arguments of each are in the module for its job.

pub mod asks;
pub mod attention;
mod cli;
pub mod context;
pub mod devices;
#[cfg(test)]
mod examples;
mod history;
pub mod jobs;
pub mod machines;
mod output;
pub mod policy;
#[cfg(test)]
mod reference;
mod run;
mod setup;
pub mod threads;
mod values;

use clap::Subcommand;
pub use cli::Cli;
pub use history::{Adopt, Diff, Export, Fork, Import, Prune, Search, Undo};
pub use output::{Format, Formatting, Json};
pub use run::{Flags, Run};
pub use setup::{Agents, Config, Daemon};
pub use threads::{Queue, ThreadView};
pub use values::variable;

const THREAD: &str = "An id, or a name within the project [default: the latest here]";

// Deferred, so that a start builds only the arguments of the command that was named. A doc comment on a struct of
// arguments would then replace the command's own.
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
    Acp(Box<run::Acp>),
    /// List the threads, the latest first
    Threads(threads::Threads),
    /// List what waits for you
    ///
    /// That is every ask and proposed memory, and every turn that ended in the background. On a terminal, it goes through them with you.
    Inbox(asks::Inbox),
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
    Usage(context::Usage),
    /// Be an MCP server on stdio, with this project's memory and threads and the gateway to your other servers
    Mcp {
        #[command(subcommand)]
        command: Option<context::Mcp>,
        #[command(flatten)]
        json: Json,
    },
    /// List, show and install the skills with which an agent adds or diagnoses another
    Skills {
        #[command(subcommand)]
        command: Option<context::Skills>,
        #[command(flatten)]
        json: Json,
    },
    /// Show what a thread changed in the files, as a patch
    Diff {
        #[arg(help = THREAD)]
        thread: Option<String>,
        #[command(flatten)]
        args: Diff,
        #[command(flatten)]
        json: Json,
    },
    /// Take back a turn: its files and its conversation. Later edits are never overwritten
    Undo {
        #[arg(help = THREAD)]
        thread: Option<String>,
        #[command(flatten)]
        args: Undo,
        #[command(flatten)]
        json: Json,
    },
    /// Branch a thread at any turn, and print the new thread's id. The files stay as they are
    Fork {
        #[arg(help = THREAD)]
        thread: Option<String>,
        #[command(flatten)]
        args: Fork,
        #[command(flatten)]
        json: Json,
    },
    /// Find words in all threads, the latest mention first
    Search(Search),
    /// Change a thread's name or title
    Rename(threads::Rename),
    /// Take over a session that began in an agent itself, and print the new thread's id
    Adopt(Adopt),
    /// Write a thread to one file with its attachments and the uncommitted changes, with known secrets masked
    Export(Export),
    /// Make a thread of a bundle, and print its id. The bundle is history only: nothing in it runs
    Import(Import),
    /// See Segue at work, with no account: a scripted agent hits its limit and another finishes, and then three race
    Demo(devices::Demo),
    /// Open the web app in a browser, and serve it until Ctrl-C
    Ui(devices::Ui),
    /// Serve the web app and the API until Ctrl-C. Beyond loopback, it speaks TLS alone
    Serve(devices::Listen),
    /// Show a QR code with which a phone gets in, and serve it until Ctrl-C unless a listener is running
    Pair(devices::Pair),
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
    Show(threads::Show),
    /// Follow a thread from the start of its present turn until it is idle
    Watch(threads::Watch),
    /// Wait for a thread's turn, and exit as its `run` would have
    Wait(threads::Wait),
    /// Cancel a thread's turn and its queue
    Cancel {
        #[arg(help = THREAD)]
        thread: Option<String>,
    },
    /// List, edit, reorder and remove waiting prompts
    Queue {
        #[arg(help = THREAD)]
        thread: Option<String>,
        #[command(subcommand)]
        command: Option<Queue>,
        #[command(flatten)]
        json: Json,
    },
    /// End a thread's session and hide it; a new prompt opens it again
    Close {
        #[arg(help = THREAD)]
        thread: Option<String>,
    },
    /// Delete threads for good
    #[command(alias = "remove")]
    Rm {
        /// Ids, or names within the project [default: the latest here]
        #[arg(value_name = "THREAD")]
        threads: Vec<String>,
    },
    /// Delete the threads and jobs that are long out of use, and free their space
    ///
    /// Those that have work or something in the inbox stay. A worktree's files are first saved in its repository, and
    /// that copy goes once it is as old.
    Prune(Prune),
    /// Say yes to an ask
    Approve(asks::Approve),
    /// Say no to an ask
    Deny(asks::Deny),
    /// Answer a question with one of its options, or fill in a form
    Answer(asks::Answer),
    /// Find out at which step an agent fails, and how to mend it
    Doctor {
        /// The agent to try [default: all that are installed]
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
    Completions {
        /// The shell to print them for
        shell: clap_complete::Shell,
    },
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
