//! The top of the command line: its help, and what may come before a command.

use std::ffi::OsString;

use clap::error::{ContextKind, ContextValue};
use clap::{CommandFactory, Parser};

use super::{Command, Flags};

const HELP: &str = "\
{about}

{usage-heading} segue COMMAND ...
       segue [run's flags]    Chat in this directory; with -t or -c, join that thread

Start here:
  run          Run one turn on an agent
  threads      List the threads
  inbox        List what waits for you
  diff         Show what a thread changed in the files
  undo         Take back a turn: its files and its conversation
  race         Give one task to several agents, and test what each did
  land         Merge the winner, or a thread's worktree, into the checkout
  ui           Open the web app
  demo         See a turn and a race, with no account

Threads:
  show         Print a thread
  watch        Follow a thread while it works
  wait         Wait for a thread's turn, and exit as its `run` would have
  cancel       Cancel a thread's turn and its queue
  queue        List, edit, reorder and remove waiting prompts
  search       Find words in all threads
  rename       Change a thread's name or title
  fork         Branch a thread at any turn
  close        End a thread's session and hide it
  rm           Delete threads for good
  prune        Delete the threads that are long out of use, and free their space

Jobs:
  flow         Run a file of steps
  batch        Run a prompt for each row of a file
  jobs         List, show, resume, cancel and prune jobs
  worker       Run other machines' tasks from NATS; list and drain workers

Coming and going:
  adopt        Take over a session that began in an agent itself
  export       Write a thread to one file, to go on elsewhere or to read
  import       Make a thread of such a file
  move         Carry a thread and its files to another machine

Asks and rules:
  approve      Say yes to an ask
  deny         Say no to an ask
  answer       Answer a question, or fill in a form
  policy       List the rules, explain a verdict, or try a draft
  focus        Hold back what would disturb you: for a time, at night, or but for one project

Context and spend:
  memory       List, add, edit and search what every agent is to know
  projects     See what you have going, and catch up on it
  usage        Show tokens, cost and time, and the agents' limits
  mcp          Be an MCP server; list and import others
  skills       Show or install the skills with which an agent sets up Segue

Editors, devices and machines:
  acp          Be an agent for an editor, with threads as its sessions
  pair         Let a phone in, by a QR code
  serve        Serve the web app and the API
  devices      See which are near; pin, revoke or add one
  hosts        List, pair with and forget other machines
  transcribe   Turn a recording into text, on this machine

Setting up:
  agents       List, add, install, probe and sign in to agents
  doctor       Find out at which step an agent fails
  trust        Use all of this project's .segue/config.toml
  config       Show and change the settings
  daemon       Look at, stop or restart the daemon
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
    pub fn read() -> Self {
        Self::try_read(std::env::args_os().collect()).unwrap_or_else(|error| error.exit())
    }

    /// Any other flag before a command makes it a chat's, so a leading --host is read apart.
    pub(super) fn try_read(mut words: Vec<OsString>) -> Result<Self, clap::Error> {
        let host = match words.get(1).and_then(|first| first.to_str()) {
            Some("--host") if words.len() > 2 => {
                words.drain(1..3).next_back().map(|host| host.to_string_lossy().into_owned())
            }
            Some(first) if first.starts_with("--host=") => {
                Some(words.remove(1).to_string_lossy().replacen("--host=", "", 1))
            }
            _ => None,
        };
        let cli = Self::try_parse_from(words).map_err(with_tip)?;
        Ok(Self { host: host.or(cli.host).filter(|host| !host.is_empty()), ..cli })
    }
}

/// A first word that is no command is most often a slip, or a prompt.
fn with_tip(mut error: clap::Error) -> clap::Error {
    let command = Cli::command();
    let is_of_top = error.get(ContextKind::Usage).is_none_or(|usage| usage.to_string().contains("segue <COMMAND>"));
    if let Some(word) = error.get(ContextKind::InvalidSubcommand).filter(|_| is_of_top).map(ToString::to_string) {
        let tip = match segue_model::meant(&word, command.get_subcommands().map(clap::Command::get_name)) {
            Some(meant) => format!("did you mean `segue {meant}`?"),
            None => "a prompt is sent with `segue run PROMPT`, and `segue --help` lists the commands".into(),
        };
        error.remove(ContextKind::SuggestedSubcommand);
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    }
    error
}

#[cfg(test)]
mod tests {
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

    #[test]
    fn a_first_word_that_is_no_command_gets_a_tip() {
        let said = |words: &[&str]| Cli::try_read(words.iter().map(Into::into).collect()).err().unwrap().to_string();
        assert!(said(&["segue", "rnu"]).contains("did you mean `segue run`?"));
        assert!(said(&["segue", "fix the test"]).contains("`segue run PROMPT`"));
        assert!(!said(&["segue", "daemon", "rnu"]).contains("segue run"));
    }

    #[test]
    fn building_a_command_leaves_its_description() {
        let abouts = |cli: &clap::Command| {
            let about = |command: &clap::Command| command.get_about().map(ToString::to_string);
            cli.get_subcommands().filter(|command| command.get_name() != "help").map(about).collect::<Vec<_>>()
        };
        let mut built = Cli::command();
        built.build();
        assert_eq!(abouts(&built), abouts(&Cli::command()));
    }
}
