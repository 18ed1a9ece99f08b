use segue_client::Client;
use segue_model::{Command, Memories, Memory, MemoryRequest, NewMemory, Result};

use crate::args::context::Memory as Args;
use crate::{context, stdio, view};

pub async fn memory(mut client: Client, command: Option<Args>, json: bool) -> Result<()> {
    let (request, done) = match command.unwrap_or(Args::List { all: false }) {
        Args::List { all } => (MemoryRequest::List { superseded: all }, None),
        Args::Search { words } => (MemoryRequest::Search { words: words.join(" ") }, None),
        Args::Add { text, user, kind, pin, supersedes, thread } => {
            let thread = if thread.is_some() { Some(context::thread(&mut client, thread).await?.id) } else { None };
            let new = NewMemory {
                text: text.join(" "),
                kind: kind.unwrap_or_default(),
                user,
                pinned: pin.get(),
                supersedes,
                thread,
            };
            (MemoryRequest::Add(new), Some("Remembered in"))
        }
        Args::Edit { id, text, pin } if text.is_empty() && pin.get().is_none() => {
            let found = send(&mut client, MemoryRequest::Edit { id, text: None, pinned: None }).await?.entries;
            found.iter().try_for_each(|memory| super::config::edit(&memory.file))?;
            send(&mut client, MemoryRequest::Search { words: String::new() })
                .await?
                .problems
                .iter()
                .for_each(|problem| view::tell(problem));
            return Ok(());
        }
        Args::Edit { id, text, pin } => (
            MemoryRequest::Edit { id, text: Some(text.join(" ")).filter(|_| !text.is_empty()), pinned: pin.get() },
            Some("Changed"),
        ),
        Args::Rm { ids } => {
            for id in ids {
                let removed = send(&mut client, MemoryRequest::Remove { id }).await?.entries;
                removed.iter().for_each(|memory| view::tell(&format!("Removed {}: {}", memory.id, memory.text)));
            }
            return Ok(());
        }
    };
    let is_search = matches!(request, MemoryRequest::Search { .. });
    let Memories { entries, problems, proposal } = send(&mut client, request).await?;
    problems.iter().for_each(|problem| view::tell(problem));
    match (done, entries.first()) {
        (Some(_), None) => {
            view::tell(
                &proposal
                    .map_or("A rule has accepted it.".into(), |id| format!("It waits in the user's inbox as {id}.")),
            );
            Ok(())
        }
        (Some(_), Some(memory)) if json => stdio::json(memory),
        (Some(done), Some(memory)) => {
            view::tell(&format!("{done} {}.", memory.file.display()));
            stdio::out(format!("{}\n", view::inert(&memory.id)))
        }
        (None, _) if json => stdio::json(&entries),
        (None, _) if is_search => table(entries, "Nothing was found."),
        (None, _) => table(entries, "Nothing is remembered here. Add something with: segue memory add TEXT"),
    }
}

async fn send(client: &mut Client, request: MemoryRequest) -> Result<Memories> {
    client.command(Command::Memory { cwd: context::cwd()?, request }).await
}

fn table(entries: Vec<Memory>, empty: &str) -> Result<()> {
    let row = |Memory { id, kind, pinned, superseded_by, thread, text, .. }| {
        let state = superseded_by.map(|newer| format!(", superseded by {newer}")).or(pinned.then(|| ", pinned".into()));
        [id, format!("{kind}{}", state.unwrap_or_default()), thread.unwrap_or_default(), text]
    };
    view::table(["ID", "KIND", "THREAD", "TEXT"], entries.into_iter().map(row).collect(), empty)
}
