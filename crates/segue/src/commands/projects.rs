use segue_client::Client;
use segue_model::{Command, News, Outcome, ProjectRow, Result, Status, ThreadNews};

use crate::args::context::Projects;
use crate::view::{self, Paint, count, one_line};
use crate::{context, stdio};

const LINE_COLUMNS: usize = 200;

fn ago(time: u64) -> String {
    view::rough_time(context::now().saturating_sub(time))
}

pub async fn projects(mut client: Client, command: Option<Projects>, json: bool) -> Result<()> {
    let Some(Projects::CatchUp { here, since }) = command else {
        let rows = client.projects().await?;
        if json {
            return stdio::json(&rows);
        }
        let some = |number: u32| if number == 0 { "-".into() } else { number.to_string() };
        let row = |ProjectRow { project, threads, running, waiting, latest, updated }| {
            [project.display().to_string(), some(threads), some(running), some(waiting), ago(updated), latest]
        };
        let header = ["PROJECT", "THREADS", "RUNNING", "WAITING", "AGE", "TITLE"];
        return view::table(
            header,
            rows.into_iter().map(row).collect(),
            "There are no threads yet. Start one with: segue run PROMPT",
        );
    };
    let all: Vec<News> =
        client.command(Command::CatchUp { within: here.then(context::cwd).transpose()?, span_ms: since }).await?;
    if json {
        return stdio::json(&all);
    }
    if all.is_empty() {
        view::tell("Nothing has happened since.");
    }
    let paint = Paint::of(std::io::stdout());
    stdio::out(all.iter().map(|news| card(news, paint)).collect::<Vec<_>>().join("\n"))
}

fn card(News { project, since, threads, memories, waiting }: &News, paint: Paint) -> String {
    let heading = format!(
        "{} {}\n",
        paint.bold(&one_line(&project.to_string_lossy(), LINE_COLUMNS)),
        paint.dim(&format!("· in the last {}", ago(*since)))
    );
    let remembered = memories
        .iter()
        .take(10)
        .map(|memory| format!("  {} {}\n", paint.cyan("remembered"), one_line(&memory.text, LINE_COLUMNS)));
    let more = (memories.len() > 10).then(|| format!("  and {} more in `segue memory`\n", memories.len() - 10));
    let waits = (*waiting > 0)
        .then(|| format!("  {}\n", paint.yellow(&format!("{} in `segue inbox`", count(waiting, "item")))));
    [heading]
        .into_iter()
        .chain(threads.iter().map(|thread| thread_card(thread, paint)))
        .chain(remembered)
        .chain(more)
        .chain(waits)
        .collect()
}

fn thread_card(
    ThreadNews { thread, name, title, agent, status, outcomes, files, last }: &ThreadNews,
    paint: Paint,
) -> String {
    let state = match (status, outcomes.last()) {
        (Status::Running | Status::Waiting | Status::Queued, _) | (_, None) => paint.yellow(&status.to_string()),
        (_, Some(Outcome::Done | Outcome::Adopted)) => paint.green("done"),
        (_, Some(outcome)) => paint.red(&outcome.to_string()),
    };
    let unfinished = outcomes.iter().filter(|outcome| outcome.exit_code() != 0).count();
    let turns = count(outcomes.len(), "turn")
        + &if unfinished > 0 { format!(", {unfinished} not done") } else { String::new() };
    let facts = paint.dim(&format!("· thread {} · {agent} · {turns}", name.as_ref().unwrap_or(thread)));
    let changed = (!files.is_empty()).then(|| format!("Changed {}", segue_model::some_of(files)));
    let details = changed
        .iter()
        .chain([last])
        .filter(|text| !text.is_empty())
        .map(|text| format!("    {}\n", one_line(text, LINE_COLUMNS)));
    format!("  {state} {} {facts}\n{}", one_line(title, LINE_COLUMNS), details.collect::<String>())
}
