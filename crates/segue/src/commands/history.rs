//! New threads with a past: `fork` and `adopt`.

use segue_client::Client;
use segue_model::{Command, Result, ThreadInfo};

use crate::args::Fork;
use crate::{context, stdio, view};

/// The new thread, and what to tell of it.
pub async fn make_fork(client: &mut Client, thread: String, Fork { turn, name }: Fork) -> Result<(ThreadInfo, String)> {
    let fork: ThreadInfo = client.command(Command::Fork { thread, turn, name, caller: context::caller()? }).await?;
    let how = fork
        .sessions
        .first()
        .map_or("The agent will get a brief".into(), |session| format!("{} copied its session", session.agent));
    let told = format!("{}. {how}. The files are shared, and stay as they are.", origin(&fork));
    Ok((fork, told))
}

pub async fn fork(mut client: Client, thread: Option<String>, args: Fork, json: bool) -> Result<()> {
    let thread = context::thread(&mut client, thread).await?.id;
    let (fork, told) = make_fork(&mut client, thread, args).await?;
    introduce(&fork, &told, json)
}

pub async fn adopt(mut client: Client, words: Vec<String>, name: Option<String>, json: bool) -> Result<()> {
    let session = Some(words.join("/")).filter(|session| !session.is_empty());
    let thread: ThreadInfo = client.command(Command::Adopt { session, name, caller: context::caller()? }).await?;
    let turns = view::count(thread.turns, "turn");
    introduce(&thread, &format!("{}: {turns} in {}.", origin(&thread), thread.settings.cwd.display()), json)
}

fn origin(thread: &ThreadInfo) -> String {
    thread.origin.as_ref().map(ToString::to_string).unwrap_or_default()
}

pub fn introduce(thread: &ThreadInfo, told: &str, json: bool) -> Result<()> {
    if json {
        return stdio::json(thread);
    }
    view::tell(&format!("{told}\nGo on with: segue run -t {} PROMPT", thread.id));
    stdio::out(format!("{}\n", thread.id))
}
