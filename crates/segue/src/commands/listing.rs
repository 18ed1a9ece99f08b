//! Finding a conversation: the list of them, and search.

use segue_client::Client;
use segue_model::{
    Command, Hit, Millis, OwnSession, OwnSessions, Result, SearchQuery, Status, ThreadInfo, ThreadQuery,
};
use serde::Serialize;

use crate::args::Search;
use crate::view::{self, Paint};
use crate::{context, stdio};

const LISTED: u32 = 30;

#[derive(Serialize)]
#[serde(untagged)]
enum Row {
    Thread(Box<ThreadInfo>),
    Own {
        id: String,
        status: &'static str,
        #[serde(flatten)]
        session: OwnSession,
    },
}

impl Row {
    fn updated(&self) -> Option<Millis> {
        match self {
            Self::Thread(thread) => Some(thread.updated),
            Self::Own { session, .. } => session.updated,
        }
    }

    fn cells(self) -> [String; 7] {
        let age = self.updated().map(age).unwrap_or_default();
        match self {
            Self::Own { id, status, session } => {
                [id, String::new(), status.into(), session.agent, age, last_part(&session.cwd), session.title]
            }
            Self::Thread(thread) => {
                let ThreadInfo { id, name, title, settings, status, outcome, working, running, kind, .. } = *thread;
                let state = outcome
                    .filter(|_| status == Status::Idle)
                    .map_or(status.to_string(), |outcome| outcome.to_string());
                let agent = kind
                    .map(|kind| format!("({kind})"))
                    .or(working.filter(|_| running.is_some()))
                    .unwrap_or(settings.agent);
                [id, name.unwrap_or_default(), state, agent, age, last_part(&settings.root), title]
            }
        }
    }
}

fn age(time: Millis) -> String {
    view::rough_time(context::now().saturating_sub(time))
}

fn last_part(path: &std::path::Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

pub async fn list(mut client: Client, all: bool, here: bool, limit: Option<u32>, json: bool) -> Result<()> {
    let cut = (limit.is_none() && !json).then_some(LISTED);
    let query = ThreadQuery { within: here.then(context::cwd).transpose()?, closed: all, limit: limit.or(cut) };
    if json && !all {
        let array = client.threads_as_json(&query).await?;
        stdio::out(&*view::json_inert(str::from_utf8(&array).map_err(segue_model::Error::internal)?))?;
        return stdio::out("\n");
    }
    let mut rows: Vec<_> = client.threads(&query).await?.into_iter().map(|thread| Row::Thread(thread.into())).collect();
    if all {
        let OwnSessions { sessions, problems } =
            client.command(Command::Sessions { here, caller: context::caller()? }).await?;
        problems.iter().for_each(|problem| view::tell(problem));
        rows.extend(sessions.into_iter().map(|session| Row::Own { id: session.id(), status: "external", session }));
        rows.sort_by_key(|row| std::cmp::Reverse(row.updated()));
        rows.truncate(query.limit.map_or(usize::MAX, |limit| limit as usize));
    }
    if json {
        return stdio::json(&rows);
    }
    let (count, external) = (rows.len() as u32, rows.iter().any(|row| matches!(row, Row::Own { .. })));
    let header = ["THREAD", "NAME", "STATE", "AGENT", "AGE", "IN", "TITLE"];
    view::table(
        header,
        rows.into_iter().map(Row::cells).collect(),
        "No threads yet. Start one with: segue run PROMPT",
    )?;
    if cut == Some(count) {
        view::tell(&format!("These are the latest {LISTED}; --limit shows more."));
    }
    if external {
        view::tell("Take over an external one with: segue adopt AGENT/ID");
    }
    Ok(())
}

pub async fn search(mut client: Client, Search { words, here, limit, json }: Search) -> Result<()> {
    let query = SearchQuery { words: words.join(" "), within: here.then(context::cwd).transpose()?, limit };
    let hits = client.search(&query).await?;
    if json.json {
        return stdio::json(&hits);
    }
    if hits.is_empty() {
        view::tell("No thread has those words.");
    }
    let paint = Paint::of(std::io::stdout());
    stdio::out(hits.iter().map(|hit| card(hit, paint)).collect::<String>())
}

fn card(hit: &Hit, paint: Paint) -> String {
    let facts = [
        hit.name.clone(),
        hit.turn.map(|turn| format!("turn {turn}")),
        Some(age(hit.updated)),
        Some(last_part(&hit.project)),
    ];
    let facts: Vec<_> = facts.into_iter().flatten().collect();
    let mut card =
        format!("{}  {}  {}\n  ", paint.bold(&hit.thread), view::inert(&hit.title), paint.dim(&facts.join(" · ")));
    let mut from = 0;
    for &(start, end) in &hit.matches {
        let part = |range| hit.snippet.get(range).unwrap_or_default();
        card.extend([&view::inert(part(from..start)), &*paint.yellow(part(start..end))]);
        from = end;
    }
    card + &view::inert(hit.snippet.get(from..).unwrap_or_default()) + "\n"
}
