use segue_client::Client;
use segue_model::{Command, Result, ThreadInfo};

use crate::args::{Format, ThreadView};
use crate::follow::{Follow, Interrupts, Until};
use crate::prompter::Prompter;
use crate::view::{self, Purpose, View};
use crate::{context, stdio};

/// The cursor just before a turn. There is no turn 0.
pub async fn before(client: &mut Client, thread: &ThreadInfo, turn: u32) -> Result<u64> {
    Ok(if turn == 0 { 0 } else { client.turn(thread, turn).await?.first - 1 })
}

pub async fn show(
    mut client: Client,
    args: ThreadView,
    last: Option<u32>,
    save: Option<std::path::PathBuf>,
) -> Result<()> {
    let thread = context::thread(&mut client, args.thread).await?;
    if thread.kind.is_some() && args.format.get() != Format::Json {
        return super::jobs::show(&mut client, &thread.id, None, false).await;
    }
    let first = last.map_or(0, |last| (thread.turns + 1).saturating_sub(last));
    let after = args.after.unwrap_or(before(&mut client, &thread, first).await?);
    if let Some(dir) = save {
        return super::save::save(client, thread.id, after, &dir, args.format.get() == Format::Json).await;
    }
    let view = Some(View::new(args.format.get(), Purpose::Show));
    Follow { view, ..Follow::new(thread.id, after, Until::LogEnds) }.run(client).await.map(drop)
}

pub async fn show_turn(mut client: Client, thread: &str, turn: u32) -> Result<()> {
    let thread = context::thread(&mut client, Some(thread.into())).await?;
    if thread.kind.is_some() {
        return super::jobs::show(&mut client, &thread.id, None, false).await;
    }
    let (after, view) = (before(&mut client, &thread, turn).await?, Some(View::new(Format::Text, Purpose::Show)));
    Follow { view, ..Follow::new(thread.id, after, Until::TurnEnds(turn)) }.run(client).await.map(drop)
}

pub async fn wire(mut client: Client, args: ThreadView) -> Result<()> {
    let thread = context::thread(&mut client, args.thread).await?.id;
    let text: String = client.command(Command::Wire { thread }).await?;
    if text.is_empty() {
        view::tell("No frames are kept for this thread.");
    }
    if args.format.get() == Format::Json {
        stdio::json(&text.lines().collect::<Vec<_>>())
    } else {
        stdio::out(&*view::inert(&text))
    }
}

pub async fn watch(mut client: Client, args: ThreadView, forever: bool) -> Result<u8> {
    let thread = context::thread(&mut client, args.thread).await?;
    if let Some(kind) = thread.kind.filter(|_| args.format.get() != Format::Json) {
        return super::jobs::watch(client, thread, kind).await;
    }
    let after = args.after.unwrap_or(before(&mut client, &thread, thread.running.unwrap_or(thread.turns)).await?);
    let until = match unfinished(&thread) {
        _ if forever => Until::Never,
        turns if turns.is_empty() => Until::LogEnds,
        turns => Until::Idle(turns),
    };
    let view = Some(View::new(args.format.get(), Purpose::Watch));
    let follow = Follow {
        view,
        prompter: Prompter::open(),
        interrupts: Some(Interrupts::catch()?),
        ..Follow::new(thread.id, after, until)
    };
    Ok(follow.run(client).await?.exit_code())
}

/// The turns that are running or queued, in order.
fn unfinished(thread: &ThreadInfo) -> Vec<u32> {
    thread.running.iter().chain(&thread.queue).copied().collect()
}

pub async fn wait(mut client: Client, thread: Option<String>, json: bool) -> Result<u8> {
    let thread = context::thread(&mut client, thread).await?;
    let env = context::environment();
    client.command::<()>(Command::Wake { thread: thread.id.clone(), turn: None, env: env.clone() }).await?;
    let turn = unfinished(&thread).pop().unwrap_or(thread.turns);
    let place = client.turn(&thread, turn).await?;
    let follow = Follow {
        env: Some(env),
        names_asks: true,
        ..Follow::new(thread.id, place.last.unwrap_or(place.first) - 1, Until::TurnEnds(turn))
    };
    let followed = follow.run(client).await?;
    match &followed.last {
        Some((line, _)) if json => stdio::out(line)?,
        Some((_, ending)) => view::print_ending(ending),
        None => {}
    }
    Ok(followed.exit_code())
}

pub async fn cancel(mut client: Client, thread: Option<String>) -> Result<()> {
    let thread = context::thread(&mut client, thread).await?;
    let segue_model::Cancelled { turns, background } =
        client.command(Command::Cancel { thread: thread.id.clone(), turn: None }).await?;
    let Some(&first) = turns.first() else {
        view::tell(&format!(
            "{} on {}.",
            if background { "Cancelled the work in the background" } else { "Nothing is running" },
            thread.id
        ));
        return Ok(());
    };
    // Only the first can be running, and the agent has stopped once that has ended.
    let place = client.turn(&thread, first).await?;
    Follow::new(thread.id.clone(), place.last.unwrap_or(place.first) - 1, Until::TurnEnds(first)).run(client).await?;
    view::tell(&format!(
        "Cancelled {} on {}.",
        thread.kind.map_or(view::count(turns.len(), "turn"), |kind| format!("the {kind}")),
        thread.id
    ));
    Ok(())
}

pub async fn close(mut client: Client, thread: Option<String>) -> Result<()> {
    let id = context::thread(&mut client, thread).await?.id;
    client.command::<()>(Command::Close { thread: id.clone() }).await?;
    view::tell(&format!("Closed {id}."));
    Ok(())
}

pub async fn remove(mut client: Client, names: Vec<String>) -> Result<()> {
    let mut ids = vec![];
    // All are found first, so that a mistake in one name removes nothing.
    for name in if names.is_empty() { vec![None] } else { names.into_iter().map(Some).collect() } {
        let id = context::thread(&mut client, name).await?.id;
        if !ids.contains(&id) {
            ids.push(id);
        }
    }
    for id in ids {
        let worktree: Option<String> =
            client.command(Command::Remove { thread: id.clone(), env: context::environment() }).await?;
        view::tell(format!("Removed {id}. {}", worktree.unwrap_or_default()).trim_end());
    }
    Ok(())
}

pub async fn rename(mut client: Client, mut words: Vec<String>, title: Option<String>) -> Result<()> {
    // With --title, a lone word is the thread.
    let name = words.pop_if(|_| title.is_none()).or_else(|| (words.len() == 2).then(|| words.remove(1)));
    let thread = context::thread(&mut client, words.pop()).await?.id;
    client.command::<()>(Command::Rename { thread: thread.clone(), name, title }).await?;
    view::tell(&format!("Renamed {thread}."));
    Ok(())
}
