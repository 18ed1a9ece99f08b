//! One function for each command. Each is a call or two to the API, and a way to print the result.

mod acp;
mod agents;
mod asks;
mod attach;
mod attention;
mod bundles;
mod config;
mod daemon;
mod demo;
mod devices;
mod doctor;
pub mod files;
pub mod history;
mod hosts;
mod inbox;
pub mod input;
mod install;
mod jobs;
mod listing;
mod login;
pub mod mcp;
mod memory;
mod policy;
mod projects;
mod prune;
mod queue;
mod report;
pub mod run;
mod save;
pub mod speech;
pub mod threads;
mod usage;
mod worker;

use segue_model::{Answer, Error, Result};

use crate::args::{self, Command};
use crate::context;

/// Returns the exit status.
pub async fn dispatch(command: Command) -> Result<u8> {
    if let Command::Scripted { profile } = command {
        let profile = serde_json::from_str(profile.as_deref().unwrap_or("{}")).map_err(Error::usage)?;
        return segue_scripted::serve(&profile).map_err(Error::internal);
    }
    if matches!(
        command,
        Command::Demo(_)
            | Command::Ui(_)
            | Command::Serve(_)
            | Command::Pair(_)
            | Command::Worker(_)
            | Command::Mcp { .. }
    ) {
        context::only_here("that command")?;
    }
    let client = context::client;
    match command {
        Command::Acp(args) => return acp::acp(client()?, args.flags).await,
        Command::Worker(args) => worker::worker(client()?, *args).await,
        Command::Hosts { command, json } => hosts::hosts(command, json.json).await,
        Command::Move(args) => hosts::move_thread(client()?, args).await,
        Command::Run(args) => return run::run(client()?, *args).await,
        Command::Race(args) => return jobs::race(client()?, *args).await,
        Command::Land(args) => return jobs::land(client()?, args).await,
        Command::Flow(args) => return jobs::flow(client()?, *args).await,
        Command::Batch(args) => return jobs::batch(client()?, *args).await,
        Command::Jobs(args) => return jobs::jobs(client()?, args).await,
        Command::Demo(args::devices::Demo { ui, no_open }) => return demo::demo(ui, no_open).await,
        Command::Ui(args::devices::Ui { no_open, listen }) => return devices::ui(client()?, listen, no_open).await,
        Command::Serve(listen) => return devices::serve(client()?, listen).await,
        Command::Pair(args::devices::Pair { view, listen, json }) => {
            return devices::pair(client()?, listen, view, json.json).await;
        }
        Command::Devices { command, json } => devices::devices(client()?, command, json.json).await,
        Command::Focus(args) => attention::focus(client()?, args).await,
        Command::Transcribe(args) => speech::transcribe(args),
        Command::SpeechServer(args) => speech::serve(args),
        Command::Wait(args::threads::Wait { thread, json }) => return threads::wait(client()?, thread, json).await,
        Command::Watch(args::threads::Watch { view, forever }) => {
            return threads::watch(client()?, view, forever).await;
        }
        Command::Doctor { agent, json } => return doctor::doctor(client()?, agent, json.json).await,
        Command::Agents { command, markdown, json } => {
            return agents::agents(client()?, command, markdown, json.json).await;
        }
        Command::Mcp { command, json } => return mcp::mcp(client()?, command, json.json).await,
        Command::Skills { command, json } => mcp::skills(command, json.json),
        Command::Memory { command, json } => memory::memory(client()?, command, json.json).await,
        Command::Projects { command, json } => projects::projects(client()?, command, json.json).await,
        Command::Usage(args::context::Usage { days, here, json }) => {
            usage::usage(client()?, days, here, json.json).await
        }
        Command::Show(args::threads::Show { view, wire: true, .. }) => threads::wire(client()?, view).await,
        Command::Show(args::threads::Show { view, last, save, .. }) => threads::show(client()?, view, last, save).await,
        Command::Answer(args::asks::Answer { ask, answer }) => asks::fill(client()?, ask, &answer).await,
        Command::Trust { revoke } => config::trust(client()?, revoke).await,
        Command::Completions { shell } => {
            let mut script = vec![];
            clap_complete::generate(shell, &mut <args::Cli as clap::CommandFactory>::command(), "segue", &mut script);
            crate::stdio::out(script)
        }
        Command::Threads(args::threads::Threads { all, here, limit, json }) => {
            listing::list(client()?, all, here, limit, json.json).await
        }
        Command::Diff { thread, args, json } => files::diff(client()?, thread, args, json.json).await,
        Command::Undo { thread, args, json } => files::undo(client()?, thread, args, json.json).await,
        Command::Fork { thread, args, json } => history::fork(client()?, thread, args, json.json).await,
        Command::Adopt(args::Adopt { session, name, json }) => {
            history::adopt(client()?, session, name, json.json).await
        }
        Command::Search(args) => listing::search(client()?, args).await,
        Command::Rename(args::threads::Rename { words, title }) => threads::rename(client()?, words, title).await,
        Command::Export(args) => bundles::export(client()?, args).await,
        Command::Import(args) => bundles::import(client()?, args).await,
        Command::Cancel { thread } => threads::cancel(client()?, thread).await,
        Command::Queue { thread, command, json } => queue::queue(client()?, thread, command, json.json).await,
        Command::Close { thread } => threads::close(client()?, thread).await,
        Command::Rm { threads } => threads::remove(client()?, threads).await,
        Command::Prune(args) => prune::prune(client()?, args).await,
        Command::Inbox(args::asks::Inbox { list, clear, json }) => {
            inbox::inbox(client()?, list, clear, json.json).await
        }
        Command::Policy(args) => policy::policy(client()?, args).await,
        Command::Approve(args::asks::Approve { ask, option, always }) => {
            asks::answer(
                client()?,
                ask,
                always.map(Answer::Always).or(option.map(Answer::Option)).unwrap_or(Answer::Approve),
            )
            .await
        }
        Command::Deny(args::asks::Deny { ask, message, flagged }) => {
            asks::answer(client()?, ask, Answer::DenyWith(flagged.unwrap_or(message.join(" ")))).await
        }
        Command::Config { command, json } => config::config(client()?, command, json.json).await,
        Command::Daemon { command, json } => daemon::daemon(client()?, command, json.json).await,
        Command::Scripted { .. } => Ok(()),
    }
    .map(|()| 0)
}
