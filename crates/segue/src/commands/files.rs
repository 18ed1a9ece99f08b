//! `diff` and `undo`.

use std::io::IsTerminal;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use segue_client::Client;
use segue_model::{Command, Diff, Error, Others, Result, Undid, Undo};

use crate::prompter::Prompter;
use crate::view::{self, Paint, changes};
use crate::{args, context, stdio};

pub async fn fetch_diff(client: &mut Client, thread: String, args: &args::Diff) -> Result<Diff> {
    client
        .command(Command::Diff { thread, turn: args.turn, without_patch: args.stat, env: context::environment() })
        .await
}

pub async fn diff(mut client: Client, thread: Option<String>, args: args::Diff, json: bool) -> Result<()> {
    let thread = context::thread(&mut client, thread).await?.id;
    let diff = fetch_diff(&mut client, thread, &args).await?;
    if json {
        return stdio::json(&diff);
    }
    changes::remarks(&diff).iter().for_each(|remark| view::tell(remark));
    match (&diff.patch, &diff.patch_base64) {
        (Some(_), Some(exact)) => print_patch(&STANDARD.decode(exact).map_err(Error::internal)?),
        (Some(patch), None) => print_patch(patch.as_bytes()),
        (None, _) => stdio::out(changes::stat(&diff, Paint::of(std::io::stdout()))),
    }
}

/// Anything but a terminal gets the exact bytes, which `git apply` needs.
pub fn print_patch(patch: &[u8]) -> Result<()> {
    let stdout = std::io::stdout();
    match stdout.is_terminal() {
        true => stdio::out(changes::patch(&String::from_utf8_lossy(patch), Paint::of(stdout))),
        false => stdio::out(patch),
    }
}

pub fn undo_of(thread: String, args: &args::Undo) -> Undo {
    let others = match (args.yes, args.keep_others) {
        (true, _) => Others::Take,
        (_, true) => Others::Spare,
        _ => Others::Ask,
    };
    Undo { thread, turn: args.turn, redo: args.redo, others, env: context::environment() }
}

pub async fn undo(mut client: Client, thread: Option<String>, args: args::Undo, json: bool) -> Result<()> {
    let mut undo = undo_of(context::thread(&mut client, thread).await?.id, &args);
    let mut undid: Undid = client.command(Command::Undo(undo.clone())).await?;
    if !undid.done && !json {
        let question =
            format!("{}\nTake them back too (y), keep them (k), or do nothing (n)? ", changes::unaccounted(&undid));
        undo.others = match Prompter::ask(&question).await.as_deref() {
            Some("y" | "yes") => Others::Take,
            Some("k" | "keep") => Others::Spare,
            Some(_) => return Err(Error::internal("nothing was undone")),
            None => return Err(changes::undecided(&undid)),
        };
        undo.turn = Some(undid.turn);
        undid = client.command(Command::Undo(undo.clone())).await?;
    }
    if json {
        stdio::json(&undid)?;
    } else {
        view::tell(&changes::undid(&undid, &undo));
    }
    if undid.done { Ok(()) } else { Err(changes::undecided(&undid)) }
}
