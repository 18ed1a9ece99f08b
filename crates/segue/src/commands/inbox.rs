//! The inbox, as a list or one item after another.

use segue_client::Client;
use segue_model::{Answer, Command, ErrorKind, InboxRow, Outcome, Result, UnseenTurn};

use super::threads;
use crate::dialogue::Dialogue;
use crate::prompter::Prompter;
use crate::view::{self, Paint};
use crate::{context, stdio};

const SKIP_OR_QUIT: &str = "Enter skips, q quits.";

pub async fn inbox(mut client: Client, list: bool, clear: bool, json: bool) -> Result<()> {
    let (rows, paint) = (client.inbox().await?, Paint::of(std::io::stdout()));
    if json {
        return stdio::json(&rows);
    }
    if clear {
        let turns: Vec<_> =
            rows.iter().filter_map(|row| if let InboxRow::Turn(turn) = row { Some(turn) } else { None }).collect();
        for turn in &turns {
            mark_seen(&mut client, turn).await?;
        }
        view::tell(&format!("Cleared {}.", view::count(turns.len(), "turn")));
    } else if rows.is_empty() {
        view::tell("Nothing is waiting.");
    } else if !list && view::is_capable(std::io::stdin()) && view::is_capable(std::io::stdout()) {
        work_through(client, paint).await?;
    } else {
        stdio::out(rows.iter().map(|row| card(row, paint) + "\n").collect::<String>())?;
        view::tell(
            "Reply with `segue approve ASK`, `segue deny ASK` or `segue answer ASK ...`. `segue show THREAD` clears a turn.",
        );
    }
    Ok(())
}

fn card(row: &InboxRow, paint: Paint) -> String {
    let facts = |thread: &str, agent: &str, time| {
        paint.dim(&format!("thread {thread} · {agent} · {}", view::rough_time(context::now().saturating_sub(time))))
    };
    match row {
        InboxRow::Ask(open) => format!(
            "{}  {}{}\n{}",
            paint.bold(&open.ask.id),
            facts(&open.thread, &open.agent, open.time),
            if open.more > 0 { paint.dim(&format!(" · its job has {} more", open.more)) } else { String::new() },
            view::ask_card(&open.ask, paint)
        ),
        InboxRow::Proposal(proposal) => {
            let segue_model::Proposal { id, thread, agent, project, memory, time } = &**proposal;
            let scope = if memory.user { "every project".into() } else { project.display().to_string() };
            let kind = format!("{}{}", if memory.is_pinned() { "pinned " } else { "" }, memory.kind);
            let replaced =
                (!memory.supersedes.is_empty()).then(|| format!("\nIt supersedes {}.", memory.supersedes.join(", ")));
            let (title, description) = (
                format!("Remember this {kind} for {scope}"),
                Some(memory.text.clone() + &replaced.unwrap_or_default()),
            );
            let facts = facts(thread.as_deref().unwrap_or("none"), agent.as_deref().unwrap_or("an MCP client"), *time);
            format!(
                "{}  {facts}\n{}",
                paint.bold(id),
                view::ask_card(&segue_model::Ask { title, description, ..Default::default() }, paint)
            )
        }
        InboxRow::Turn(UnseenTurn { thread, turn, agent, title, outcome, detail, time, .. }) => {
            let outcome = if *outcome == Outcome::Done { paint.green("done") } else { paint.red(&outcome.to_string()) };
            let lines: String =
                [title].into_iter().chain(detail).map(|text| format!("  {}\n", view::one_line(text, 300))).collect();
            format!("{outcome}  {} {}\n{lines}", facts(thread, agent, *time), paint.dim(&format!("· turn {turn}")))
        }
    }
}

async fn mark_seen(client: &mut Client, turn: &UnseenTurn) -> Result<()> {
    client.command(Command::Seen { thread: turn.thread.clone(), turns: vec![turn.turn] }).await
}

/// The inbox is read again before each item, since answers may come from elsewhere and bring new asks.
async fn work_through(mut client: Client, paint: Paint) -> Result<()> {
    let id = |row: &InboxRow| row.id().to_owned();
    let mut skipped = vec![];
    'items: while let Some(row) = client.inbox().await?.into_iter().find(|row| !skipped.contains(&id(row))) {
        stdio::out(format!("\n{}", card(&row, paint)))?;
        let mut dialogue = Dialogue::default();
        let mut question = match &row {
            InboxRow::Ask(open) => format!("{SKIP_OR_QUIT} {}", Dialogue::question(&open.ask)),
            InboxRow::Proposal(_) => format!("{SKIP_OR_QUIT} Remember it? y or n: "),
            InboxRow::Turn(_) => format!("{SKIP_OR_QUIT} Show it (s), or clear it (c): "),
        };
        let answered = loop {
            let Some(line) = Prompter::ask_line(&question).await else { return Ok(()) };
            match (&row, line.trim().to_lowercase().as_str()) {
                (_, "q") if !dialogue.has_begun() => return Ok(()),
                (_, "") if !dialogue.has_begun() => {
                    skipped.push(id(&row));
                    continue 'items;
                }
                (InboxRow::Turn(turn), "s") => break threads::show_turn(client.twin(), &turn.thread, turn.turn).await,
                (InboxRow::Turn(turn), "c") => break mark_seen(&mut client, turn).await,
                (InboxRow::Proposal(_), word @ ("y" | "yes" | "n" | "no")) => {
                    let answer = if word.starts_with('y') { Answer::Approve } else { Answer::Deny };
                    break client.command(Command::Answer { ask: id(&row), answer }).await;
                }
                (InboxRow::Turn(_) | InboxRow::Proposal(_), _) => {}
                (InboxRow::Ask(open), _) => match dialogue.step(&open.ask, &line) {
                    Ok(answer) => break client.command(Command::Answer { ask: open.ask.id.clone(), answer }).await,
                    Err(next) => question = next,
                },
            }
        };
        match answered {
            Err(error) if error.kind == ErrorKind::NotFound => view::tell("That was answered elsewhere first."),
            answered => answered?,
        }
    }
    view::tell(&if skipped.is_empty() {
        "Nothing else is waiting.".into()
    } else {
        format!("{} left.", view::count(skipped.len(), "item"))
    });
    Ok(())
}
