//! One binary in many roles: the command line, the daemon, a keeper, a sandbox's door, a session's MCP server, the bridge
//! to a remote agent, and the scripted agent.

mod args;
mod chat;
mod commands;
mod context;
mod daemon;
mod dialogue;
mod follow;
mod hosts;
mod prompter;
mod stdio;
mod view;

use std::process::ExitCode;

use segue_model::{DAEMON_SUBCOMMAND, Error, Home, REVIVE_SUBCOMMAND, Result};

fn main() -> ExitCode {
    let mut args = std::env::args_os().skip(1);
    let home = |args| Home::from_args(args).ok_or_else(|| Error::usage("this subcommand is for Segue's own use"));
    // Background roles are entered before the argument parser, and a keeper before any runtime, to stay small.
    let result = match args.next().as_ref().and_then(|role| role.to_str()) {
        Some(segue_keeper::SUBCOMMAND) => segue_keeper::main(args).map(|()| 0).map_err(Error::internal),
        Some(segue_sandbox::SUBCOMMAND) => Err(Error::internal(segue_sandbox::enter(args))),
        Some(DAEMON_SUBCOMMAND) => home(args).and_then(daemon::main),
        Some(segue_remote::SUBCOMMAND) => {
            let (url, token) = (args.next().unwrap_or_default(), std::env::var(segue_agents::TOKEN_VARIABLE).ok());
            Ok(segue_remote::bridge(&url.to_string_lossy(), token.as_deref()))
        }
        Some(segue_model::TOOLS_SUBCOMMAND) => home(args).and_then(|home| {
            let behind = std::env::args_os().skip(4).map(|name| name.to_string_lossy().into_owned());
            block_on(commands::mcp::for_session(home, behind.collect()))
        }),
        Some(REVIVE_SUBCOMMAND) => home(args).and_then(|home| block_on(daemon::revive(home))),
        _ => command_line(),
    };
    ExitCode::from(result.unwrap_or_else(|error| {
        view::print_error(&error);
        error.exit_code()
    }))
}

/// Inlined, its large futures would be on the stack of every keeper.
#[inline(never)]
fn command_line() -> Result<u8> {
    let args::Cli { command, chat, host } = args::Cli::read();
    block_on(async {
        context::turn_to(host.filter(|_| !command.as_ref().is_some_and(args::Command::needs_no_daemon))).await?;
        if let Some(command) = command { commands::dispatch(command).await } else { chat::chat(chat).await }
    })
}

#[inline(never)]
fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Error::internal)?;
    let result = runtime.block_on(work);
    // A thread may still be waiting for a line from the terminal.
    runtime.shutdown_background();
    result
}
