//! What `--report` leaves behind for CI: four kinds of file, with secrets masked, and no process.

use std::io::{self, BufReader};
use std::path::{Path, PathBuf};

use quick_xml::events::{BytesDecl, BytesText, Event};
use segue_client::Client;
use segue_model::markdown::escaped;
use segue_model::{Accepted, Command, Error, Exported, Outcome, Result, ResultsFormat, TaskInfo, TaskKind};
use serde::Serialize;

use super::jobs::fetch_results;
use crate::{context, view};

const MAX_BUNDLES: usize = 10;
const SUMMARY_ROWS: usize = 100;

pub struct Report {
    dir: PathBuf,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Facts {
    id: Option<String>,
    /// `run`, or the kind of job.
    kind: String,
    title: String,
    outcome: Option<Outcome>,
    exit_code: u8,
    detail: Option<String>,
    duration_ms: u64,
    winner: Option<String>,
    tasks: Vec<TaskInfo>,
    bundles: Vec<String>,
}

impl Report {
    pub fn open(dir: Option<&Path>) -> Result<Option<Self>> {
        let Some(dir) = dir.map(context::absolute).transpose()? else { return Ok(None) };
        std::fs::create_dir_all(&dir)
            .map_err(|error| Error::usage(format!("cannot make {}: {error}", dir.display())))?;
        Ok(Some(Self { dir }))
    }

    /// Passes the command's result on, unless it had none but the report cannot be made.
    pub async fn close(
        report: Option<Self>,
        mut client: Client,
        accepted: Option<Accepted>,
        result: Result<u8>,
    ) -> Result<u8> {
        let Some(report) = report else { return result };
        let written = report.write(&mut client, accepted.as_ref(), &result).await;
        let released = client.release(accepted.map(|accepted| accepted.thread).unwrap_or_default()).await;
        result.and_then(|code| written.and(released).map(|()| code))
    }

    async fn write(&self, client: &mut Client, accepted: Option<&Accepted>, result: &Result<u8>) -> Result<()> {
        let mut facts = match accepted {
            Some(accepted) => gather(client, accepted).await?,
            None => Facts { kind: "run".into(), outcome: Some(Outcome::Failed), ..Facts::default() },
        };
        facts.exit_code = result.as_ref().map_or_else(Error::exit_code, |code| *code);
        facts.detail = result.as_ref().err().map(|error| error.message.clone()).or(facts.detail);
        let env = segue_client::surroundings::environment();
        let masker = segue_agents::Masker::new(&env);
        let mask = |text: &mut String| *text = masker.text(text).into_owned();
        facts.detail.iter_mut().chain([&mut facts.title]).for_each(mask);
        for task in &mut facts.tasks {
            task.detail.iter_mut().for_each(mask);
            segue_model::each_text(&mut task.output, &mask);
            (task.retry, task.ask) = (None, None);
        }
        let is_stuck = |task: &&TaskInfo| facts.outcome != Some(Outcome::Done) && !task.is_done();
        let mut bundles = vec![];
        // All are made before any is in the directory, which may lie in the checkout that they hold the changes of.
        for thread in facts.tasks.iter().filter(is_stuck).filter_map(|task| task.thread.clone()).take(MAX_BUNDLES) {
            let draft = tempfile::NamedTempFile::new()
                .map_err(|error| Error::file("write in", &std::env::temp_dir(), error))?;
            let export =
                |file| Command::Export { thread: thread.clone(), file, markdown: false, env: context::environment() };
            match client.command_into::<Exported>(draft.path(), export).await {
                Ok(_) => bundles.push((format!("{thread}.segue"), draft)),
                Err(error) => view::tell(&format!("The report has no bundle of {thread}: {error}.")),
            }
        }
        let failed = |error| Error::file("write in", &self.dir, error);
        for (name, draft) in bundles {
            super::bundles::deliver(draft, &self.dir.join(&name)).map_err(failed)?;
            facts.bundles.push(name);
        }
        std::fs::write(self.dir.join("report.json"), serde_json::to_string_pretty(&facts)? + "\n").map_err(failed)?;
        std::fs::write(self.dir.join("junit.xml"), junit(&facts).map_err(failed)?).map_err(failed)?;
        std::fs::write(self.dir.join("summary.md"), summary(&facts)).map_err(failed)
    }
}

async fn gather(client: &mut Client, Accepted { thread: id, turn, .. }: &Accepted) -> Result<Facts> {
    let lines = BufReader::new(fetch_results(client, id, Some(*turn), ResultsFormat::Tasks).await?);
    let tasks: Vec<TaskInfo> = serde_json::Deserializer::from_reader(lines).into_iter().collect::<Result<_, _>>()?;
    let (thread, id) = (context::thread(client, Some(id.clone())).await?, Some(id.clone()));
    if thread.kind.is_none() {
        let TaskInfo { outcome, detail, duration_ms, .. } = tasks.first().cloned().unwrap_or_default();
        return Ok(Facts {
            id,
            kind: "run".into(),
            title: thread.title,
            outcome,
            detail,
            duration_ms,
            tasks,
            ..Facts::default()
        });
    }
    let job = client.job(&thread.id).await?;
    let (kind, title, winner) = (job.kind.to_string(), job.outline.title, job.result.winner);
    Ok(Facts {
        id,
        kind,
        title,
        outcome: job.outcome,
        detail: job.detail,
        duration_ms: job.duration_ms,
        winner,
        tasks,
        ..Facts::default()
    })
}

fn outcome_word(outcome: Option<Outcome>) -> String {
    outcome.map_or("not finished".into(), |outcome| outcome.to_string())
}

fn output_text(task: &TaskInfo) -> String {
    task.output
        .as_str()
        .map_or_else(|| if task.output.is_null() { String::new() } else { task.output.to_string() }, Into::into)
}

/// A job is a case of its own, ahead of its tasks. An attempt that lost to a winner is no failure.
fn junit(facts: &Facts) -> io::Result<Vec<u8>> {
    let whole = TaskInfo {
        label: format!("the whole {}", facts.kind),
        outcome: facts.outcome.or(Some(Outcome::Interrupted)),
        detail: facts.detail.clone(),
        duration_ms: facts.duration_ms,
        ..TaskInfo::default()
    };
    let cases: Vec<_> =
        [&whole].into_iter().filter(|_| facts.kind != "run" || facts.tasks.is_empty()).chain(&facts.tasks).collect();
    let verdict = |task: &TaskInfo| match task.outcome {
        Some(Outcome::Done) => None,
        Some(_) if task.kind != TaskKind::Attempt || !whole.is_done() => Some("failure"),
        _ => Some("skipped"),
    };
    let count = |wanted| cases.iter().filter(|task| verdict(task) == Some(wanted)).count().to_string();
    let seconds = |millis: u64| format!("{:.3}", millis as f64 / 1000.0);
    // XML cannot hold most control characters, even escaped.
    let text = |text: &str| view::inert(&segue_model::excerpt(text)).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    let mut writer = quick_xml::Writer::new_with_indent(vec![], ' ', 2);
    writer.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    writer.create_element("testsuites").write_inner_content(|writer| {
        let figures =
            [("tests", cases.len().to_string()), ("failures", count("failure")), ("skipped", count("skipped"))];
        let attributes = [("name", text(&facts.title)), ("time", seconds(facts.duration_ms))]
            .into_iter()
            .chain(figures)
            .collect::<Vec<_>>();
        let suite = writer
            .create_element("testsuite")
            .with_attributes(attributes.iter().map(|(name, value)| (*name, &**value)));
        suite.write_inner_content(|writer| {
            for task in &cases {
                let (name, class, time) =
                    (text(&task.label), format!("segue.{}", facts.kind), seconds(task.duration_ms));
                let case = writer.create_element("testcase").with_attributes([
                    ("name", &*name),
                    ("classname", &class),
                    ("time", &time),
                ]);
                case.write_inner_content(|writer| {
                    if let Some(verdict) = verdict(task) {
                        let element =
                            writer.create_element(verdict).with_attribute(("message", &*outcome_word(task.outcome)));
                        element
                            .write_text_content(BytesText::new(&text(task.detail.as_deref().unwrap_or_default())))?;
                    }
                    writer
                        .create_element("system-out")
                        .write_text_content(BytesText::new(&text(&output_text(task))))
                        .map(drop)
                })?;
            }
            Ok(())
        })?;
        Ok(())
    })?;
    Ok(writer.into_inner())
}

fn summary(facts: &Facts) -> String {
    let cell = |text: &str| escaped(&view::one_line(text, 200));
    let mut text = format!("## {}: {}\n\n", outcome_word(facts.outcome), cell(&facts.title));
    text.extend(facts.detail.iter().map(|detail| format!("{}\n\n", escaped(&view::one_line(detail, 2000)))));
    text += "| Task | Outcome | Agent | Time | Result |\n| --- | --- | --- | --- | --- |\n";
    let mut tasks: Vec<_> = facts.tasks.iter().collect();
    if tasks.len() > SUMMARY_ROWS {
        tasks.sort_by_key(|task| task.is_done());
    }
    for task in tasks.iter().take(SUMMARY_ROWS) {
        let (agent, result) =
            (task.agent.as_deref().unwrap_or_default(), task.detail.clone().unwrap_or(output_text(task)));
        let cells = [
            cell(&task.label),
            cell(&outcome_word(task.outcome)),
            cell(agent),
            view::exact_time(task.duration_ms),
            cell(&result),
        ];
        text += &format!("| {} |\n", cells.join(" | "));
    }
    text.extend(
        (tasks.len() > SUMMARY_ROWS).then(|| format!("\n{} more are in `report.json`.\n", tasks.len() - SUMMARY_ROWS)),
    );
    text.extend(
        facts.bundles.first().map(|name| format!("\nGo on from where it stuck with: `segue import {name} --apply`\n")),
    );
    text
}
