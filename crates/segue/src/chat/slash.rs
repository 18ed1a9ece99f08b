//! The chat's own commands. Any other that starts with a slash is the agent's.

use clap::{CommandFactory, Parser};
use segue_model::{Allow, Command, Error, Prompt, Result, Undid, Warmed};

use super::Chat;
use crate::commands::{files, history};
use crate::view::{self, changes};
use crate::{args, context};

const KEYS: &str = "\
Enter sends, and waits its turn if the agent is working. Alt-Enter starts a new line.
Tab completes @files and /commands. Up and Ctrl-R find what you typed before.
Ctrl-C empties the line, or else cancels the turn. Ctrl-D leaves, and the work goes on.";

#[derive(Parser)]
#[command(multicall = true, disable_help_subcommand = true)]
enum Slash {
    /// Go on with another agent, or list them
    Agent { name: Option<String> },
    /// Choose a model, or list them
    Model { name: Option<String> },
    /// Choose the agent's mode
    Mode { name: String },
    /// Say what needs no asking: read, edit or all
    Allow { level: Allow },
    /// Send the rest of the line into the turn that is running
    Steer,
    /// Show what the thread changed; takes --stat and --turn N
    Diff(args::Diff),
    /// Take back the last turn; --redo puts it back
    Undo(args::Undo),
    /// Go on in a branch of this thread; takes --turn N and -t NAME
    Fork(args::Fork),
    /// Show this
    Help,
    /// Leave
    Exit,
}

pub fn names() -> Vec<String> {
    Slash::command().get_subcommands().map(|command| command.get_name().to_owned()).collect()
}

pub fn is_own(line: &str) -> bool {
    let word = line.strip_prefix('/').and_then(|rest| rest.split(char::is_whitespace).next());
    word.is_some_and(|word| names().iter().any(|name| name == word))
}

impl Chat {
    pub(super) async fn obey(&mut self, line: &str) -> Result<()> {
        if let Some(text) = line.strip_prefix("/steer") {
            return self.send(text.trim_start(), true).await;
        }
        self.print(&format!("\n{}\n", self.paint.bold(&format!("> {line}"))));
        let words = shlex::split(&line[1..]).ok_or_else(|| Error::usage("a quote is not closed"))?;
        let text = match Slash::try_parse_from(words) {
            Ok(command) => self.carry_out(command).await?,
            Err(error) => view::inert(&error.to_string()).into_owned(),
        };
        self.print(&text);
        Ok(())
    }

    /// Says so if the line is nearly one of the chat's commands, and none of the agent's.
    pub(super) async fn is_mistyped(&mut self, line: &str) -> Result<bool> {
        let Some(word) = line.strip_prefix('/').and_then(|rest| rest.split(char::is_whitespace).next()) else {
            return Ok(false);
        };
        let (own, next) = (names(), self.next().clone());
        match segue_model::meant(word, own.iter().map(String::as_str)).filter(|_| !word.contains('/')) {
            Some(meant) if self.warm(next).await?.iter().all(|theirs| theirs != word) => {
                self.print(&view::inert(&format!("Nothing was sent: there is no /{word}. Did you mean /{meant}?")));
                Ok(true)
            }
            _ => Ok(false),
        }
    }

    async fn carry_out(&mut self, command: Slash) -> Result<String> {
        let thread =
            self.thread.as_ref().map(|thread| thread.id.clone()).ok_or_else(|| Error::usage("there is no turn yet"));
        let (mut next, path) = (self.next().clone(), context::search_path());
        let plain = |text: String| Ok(view::inert(&text).into_owned());
        match command {
            Slash::Agent { name: None } => {
                let agents = self.client.agents(&path, &next.cwd).await?.into_iter().filter(|agent| agent.installed);
                return plain(agents.map(|agent| agent.id).collect::<Vec<_>>().join(", "));
            }
            Slash::Model { name: None } => {
                let models = self.client.models(Some(&self.settings.agent), &path, &next.cwd).await?;
                let ids = models.into_iter().map(|model| model.id).chain(segue_model::Choices::TIERS.map(String::from));
                return plain(ids.collect::<Vec<_>>().join(", "));
            }
            Slash::Agent { name } => (next.agent, next.choices) = (name, next.choices.portable()),
            Slash::Model { name } => next.choices.model = name,
            Slash::Mode { name } => next.choices.mode = Some(name),
            Slash::Allow { level } => next.allow = Some(level),
            Slash::Diff(args) => {
                let diff = files::fetch_diff(&mut self.client, thread?, &args).await?;
                let shown = diff
                    .patch
                    .as_ref()
                    .map_or(changes::stat(&diff, self.paint), |patch| changes::patch(patch, self.paint));
                return Ok(shown + &view::inert(&changes::remarks(&diff).join("\n")));
            }
            Slash::Undo(args) => {
                let undo = files::undo_of(thread?, &args);
                let undid: Undid = self.client.command(Command::Undo(undo.clone())).await?;
                undid.done.then_some(()).ok_or_else(|| changes::undecided(&undid))?;
                return self.warm(next).await.and_then(|_| plain(changes::undid(&undid, &undo)));
            }
            Slash::Fork(args) => {
                let (fork, told) = history::make_fork(&mut self.client, thread?, args).await?;
                self.join(fork.id.clone(), 0).await?;
                let next = self.next().clone();
                return self.warm(next).await.and_then(|_| plain(format!("{told}\nThis is now thread {}.", fork.id)));
            }
            Slash::Help | Slash::Steer | Slash::Exit => return plain(help(&self.warm(next).await?)),
        }
        self.warm(next).await.map(|_| self.paint.dim("That holds from your next message on."))
    }

    /// Makes `next` the next prompt, unless it could not run, and starts its agent. Returns that agent's commands.
    async fn warm(&mut self, next: Prompt) -> Result<Vec<String>> {
        let Warmed { settings, commands, .. } = self.client.command(Command::Warm(next.clone().into())).await?;
        self.settings = settings;
        *self.next() = next;
        Ok(commands)
    }
}

fn help(agents_own: &[String]) -> String {
    let line =
        |command: &clap::Command| format!("/{:6} {}\n", command.get_name(), command.get_about().unwrap_or_default());
    let own: String = Slash::command().get_subcommands().map(line).collect();
    let others: String = agents_own.iter().map(|name| format!(" /{name}")).collect();
    let others = if others.is_empty() {
        others
    } else {
        format!("The agent's own, with two slashes where a name is taken:{others}\n")
    };
    format!("{own}{others}{KEYS}")
}
