//! Starting a job, seeing it through, and looking at it.

use std::io::Read;
use std::path::{Path, PathBuf};

use segue_client::Client;
use segue_model::{
    Accepted, Batch, Command, Document, Error, Flow, JobInfo, JobKind, JobSpec, Landing, MAX_PROMPT_BYTES, Outcome,
    Outline, Plan, Prompt, Race, Result, ResultsFormat, ThreadInfo, ThreadQuery,
};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::report::Report;
use super::{attach, bundles, input, run, threads};
use crate::args::Flags;
use crate::args::jobs::{self as args, Attending, JobsCommand, Pace, Results, Tasks};
use crate::args::machines::Nats;
use crate::follow::{Follow, Interrupts, Until};
use crate::prompter::Prompter;
use crate::view::{self, View};
use crate::{context, stdio};

const LISTED: u32 = 30;

fn flags_of(flags: Flags, nats: Nats) -> Result<Prompt> {
    if flags.latest {
        return Err(
            Error::usage("a job does not continue a thread").hint("To go on with a job, use: segue jobs resume")
        );
    }
    let mut prompt = run::prompt_of(flags)?;
    prompt.nats = super::worker::server(nats, &mut prompt.env)?;
    Ok(prompt)
}

fn agents_in(flags: &mut Flags) -> Vec<String> {
    flags
        .agent
        .take()
        .iter()
        .flat_map(|list| list.split(','))
        .map(str::trim)
        .filter(|agent| !agent.is_empty())
        .map(Into::into)
        .collect()
}

fn spec(plan: Plan, flags: Prompt, Pace { parallel, per_agent }: Pace) -> Box<JobSpec> {
    JobSpec { plan, flags, parallel, per_agent }.into()
}

fn document(path: &Path, encoding: Option<&str>) -> Result<Document> {
    let name = if path == "-" { "stdin".into() } else { path.display().to_string() };
    let (mut bytes, unreadable) = (vec![], |error| Error::usage(format!("cannot read {name}: {error}")));
    let file: Box<dyn Read> =
        if path == "-" { Box::new(std::io::stdin()) } else { Box::new(std::fs::File::open(path).map_err(unreadable)?) };
    if file.take(MAX_PROMPT_BYTES as u64 / 2 + 1).read_to_end(&mut bytes).map_err(unreadable)? > MAX_PROMPT_BYTES / 2 {
        return Err(Error::usage(format!("{name} is over the limit of {} MiB", MAX_PROMPT_BYTES >> 21)));
    }
    let chosen = encoding_rs::Encoding::for_label(encoding.unwrap_or("utf-8").as_bytes());
    let (text, used, is_damaged) = chosen
        .ok_or_else(|| Error::usage(format!("there is no encoding `{}`", encoding.unwrap_or_default())))?
        .decode(&bytes);
    if let Some(at) = text.find(|c| c == '\0' || is_damaged && c == char::REPLACEMENT_CHARACTER) {
        let error = Error::usage(format!(
            "{name}, line {}: this is not {} text",
            text[..at].matches('\n').count() + 1,
            used.name()
        ));
        return Err(error.hint(
            "Save it as UTF-8. For a batch, --encoding names another, such as windows-1252 for Excel's plain CSV.",
        ));
    }
    Ok(Document { name, text: text.into_owned() })
}

pub async fn race(client: Client, args: args::Race) -> Result<u8> {
    let Tasks { pace, attending, mut flags, nats } = args.tasks;
    let (agents, files) = (agents_in(&mut flags), flags.file.clone());
    let flags = Prompt { check: args.checking.check, retries: args.checking.retries, ..flags_of(flags, nats)? };
    let flags = Prompt { content: input::content(&args.prompt, &files, &flags.cwd)?, ..flags };
    let race = Race { agents, protect: args.protect, first: args.first, judge: args.judge, blend: args.blend };
    start(client, spec(Plan::Race(race), flags, pace), attending, Results::default()).await
}

pub async fn land(mut client: Client, args: args::Land) -> Result<u8> {
    let mut source = context::thread(&mut client, args.source.clone()).await.map_err(|error| match &args.source {
        Some(name) if error.kind == segue_model::ErrorKind::NotFound && args.attempt.is_none() => error
            .hint(format!("`segue jobs` lists the races. To land an agent's attempt in one: segue land JOB {name}")),
        _ => error,
    })?;
    // After a landing that failed, the latest here is that landing, and not what the user means.
    if args.source.is_none() && source.kind == Some(JobKind::Landing) {
        let query = ThreadQuery { within: Some(context::cwd()?), ..ThreadQuery::default() };
        let can_land = |thread: &ThreadInfo| thread.kind == Some(JobKind::Race) || thread.settings.worktree.is_some();
        source = client.threads(&query).await?.into_iter().find(can_land).unwrap_or(source);
    }
    let args::Land { attempt, branch, message, check, no_check, resolve, trust, attending, .. } = args;
    let flags = Prompt { check, ..run::prompt_of(Flags { trust, ..Flags::default() })? };
    let landing = Landing { thread: source.id, attempt, branch, message, resolve, no_check };
    start(client, spec(Plan::Landing(landing), flags, Pace::default()), attending, Results::default()).await
}

pub async fn flow(mut client: Client, args: args::Flow) -> Result<u8> {
    let Tasks { pace, attending, flags, nats } = args.tasks;
    if !flags.file.is_empty() {
        return Err(Error::usage("a flow takes no attachments").hint("Name the file in a step's prompt."));
    }
    let words = (!args.words.is_empty()).then(|| (String::new(), args.words.join(" ")));
    let flow = Flow { file: document(&args.path, None)?, inputs: args.input.into_iter().chain(words).collect() };
    let flags = flags_of(flags, nats)?;
    if args.graph {
        let outline: Outline = client.command(Command::OutlineJob(spec(Plan::Flow(flow), flags, pace))).await?;
        return if attending.json { stdio::json(&outline) } else { view::jobs::graph(&outline, None) }.map(|()| 0);
    }
    match args.resume {
        Some(job) => resume(client, Some(job), flags, Some(flow), attending, Results::default()).await,
        None => start(client, spec(Plan::Flow(flow), flags, pace), attending, Results::default()).await,
    }
}

pub async fn batch(mut client: Client, args: args::Batch) -> Result<u8> {
    let Tasks { pace, attending, mut flags, nats } = args.tasks;
    let schema = args.schema.as_deref().map(|path| {
        let file = document(path, None)?;
        serde_json::from_str::<Value>(&file.text).map_err(|error| Error::usage(format!("{}: {error}", file.name)))
    });
    let template = (!args.template.is_empty()).then(|| args.template.join(" "));
    let file = document(&args.path, args.encoding.as_deref())?;
    let batch = Batch { file, template, agents: agents_in(&mut flags), schema: schema.transpose()? };
    let content = flags.file.iter().map(|file| attach::file_or_url(file)).collect::<Result<_>>()?;
    let (check, retries, worktree) = (args.checking.check, args.checking.retries, args.worktree);
    let spec = spec(Plan::Batch(batch), Prompt { content, check, retries, worktree, ..flags_of(flags, nats)? }, pace);
    if args.results.output.as_ref().is_some_and(|output| {
        output.canonicalize().is_ok_and(|real| args.path.canonicalize().is_ok_and(|own| own == real))
    }) {
        return Err(Error::usage("the results would replace the file of rows"));
    }
    if !args.dry_run {
        return start(client, spec, attending, args.results).await;
    }
    let outline: Outline = client.command(Command::OutlineJob(spec)).await?;
    if attending.json {
        stdio::json(&outline)
    } else {
        stdio::out(format!("{} would run.\n", view::count(outline.total, "row")))
    }
    .map(|()| 0)
}

pub async fn start(client: Client, mut spec: Box<JobSpec>, attending: Attending, results: Results) -> Result<u8> {
    let (kind, flags) = (spec.plan.kind(), std::mem::take(&mut spec.flags));
    attend(client, kind, flags, attending, results, |flags| Command::StartJob(JobSpec { flags, ..*spec }.into())).await
}

async fn resume(
    mut client: Client,
    job: Option<String>,
    flags: Prompt,
    flow: Option<Flow>,
    attending: Attending,
    results: Results,
) -> Result<u8> {
    let JobInfo { id: job, kind, .. } = find(&mut client, job).await?;
    attend(client, kind, flags, attending, results, |flags| Command::ResumeJob { job, flags: flags.into(), flow }).await
}

/// Starts a run and follows it to its end.
async fn attend(
    mut client: Client,
    kind: JobKind,
    mut flags: Prompt,
    attending: Attending,
    results: Results,
    command: impl FnOnce(Prompt) -> Command,
) -> Result<u8> {
    let output = results.output.as_deref().map(|path| writable(path, kind, attending.detach)).transpose()?;
    let (prompter, report) = (run::attend(&mut flags, attending.detach), Report::open(attending.report.as_deref())?);
    let (mut interrupts, mut accepted) = (Interrupts::catch()?.or_termination(report.is_some())?, None);
    let attended = async {
        let Some(begun) = interrupts.outlast(client.command::<Accepted>(command(flags))).await.transpose()? else {
            return Ok(Outcome::Cancelled.exit_code());
        };
        let Accepted { thread: job, turn, after } = accepted.insert(begun).clone();
        if attending.detach {
            return if attending.json { stdio::json(&json!({"id": job})) } else { stdio::out(job + "\n") }.map(|()| 0);
        }
        let (view, interrupts) = (Some(View::of_job(kind)), Some(interrupts));
        let follow = Follow { view, prompter, interrupts, ..Follow::new(job.clone(), after, Until::TurnEnds(turn)) };
        let code = follow.run(client.twin()).await?.exit_code();
        let output = output.or((kind == JobKind::Batch && !attending.json).then(|| "-".into()));
        present(&mut client, &job, output, attending.json, false).await.map(|()| code)
    };
    let result = attended.await;
    Report::close(report, client, accepted, result).await
}

/// Finds out before the work whether its results can go there.
fn writable(path: &Path, kind: JobKind, is_detached: bool) -> Result<PathBuf> {
    if kind != JobKind::Batch || is_detached {
        return Err(Error::usage("only a batch that has run has results to write")
            .hint("Get them later with: segue jobs show JOB -o FILE"));
    }
    if path == "-" {
        return Ok(path.into());
    }
    if path
        .extension()
        .is_some_and(|ending| ["xlsx", "xls", "ods", "numbers"].iter().any(|other| ending.eq_ignore_ascii_case(other)))
    {
        return Err(Error::usage("results are written as CSV or JSON Lines")
            .hint("A spreadsheet opens a file that ends in .csv."));
    }
    let path = context::absolute(path)?;
    let tried = match path.metadata() {
        Ok(found) if found.is_dir() => Err(std::io::ErrorKind::IsADirectory.into()),
        Ok(_) => Ok(()),
        Err(_) => tempfile::tempfile_in(path.parent().unwrap_or(&path)).map(drop),
    };
    tried.map_err(|error| Error::usage(format!("cannot write {}: {error}", path.display()))).map(|()| path)
}

pub async fn fetch_results(
    client: &mut Client,
    job: &str,
    turn: Option<u32>,
    format: ResultsFormat,
) -> Result<NamedTempFile> {
    let draft = NamedTempFile::new().map_err(|error| Error::file("write in", &std::env::temp_dir(), error))?;
    client
        .command_into::<()>(draft.path(), |file| Command::JobResults { job: job.into(), turn, file, format })
        .await
        .map(|()| draft)
}

async fn present(client: &mut Client, id: &str, output: Option<PathBuf>, json: bool, is_whole: bool) -> Result<()> {
    let job = client.job(id).await?;
    if let Some(path) = &output {
        let format = match &*path.extension().unwrap_or_default().to_string_lossy().to_lowercase() {
            "csv" => ResultsFormat::Csv,
            "tsv" => ResultsFormat::Tsv,
            _ => ResultsFormat::JsonLines,
        };
        let draft = fetch_results(client, id, None, format).await?;
        match path == "-" {
            true => bundles::print(draft.path())?,
            false => bundles::deliver(draft, path).map_err(|error| Error::file("write", path, error))?,
        }
    }
    if !json {
        let standings =
            if job.kind == JobKind::Race { client.standings(&job.project).await.unwrap_or_default() } else { vec![] };
        return view::jobs::print(&job, &standings, is_whole && output.is_none());
    }
    let mut whole = json!(job);
    if job.kind == JobKind::Batch && output.is_none() {
        let rows = serde_json::Deserializer::from_reader(std::io::BufReader::new(
            fetch_results(client, id, None, ResultsFormat::JsonLines).await?,
        ));
        whole["results"] = rows.into_iter::<Value>().collect::<Result<_, _>>()?;
    }
    stdio::json(&whole)
}

async fn find(client: &mut Client, job: Option<String>) -> Result<JobInfo> {
    if job.is_some() {
        let id = context::thread(client, job).await?.id;
        return client.job(&id).await;
    }
    let latest = client.jobs(&ThreadQuery { within: Some(context::cwd()?), closed: true, limit: Some(1) }).await?.pop();
    latest.ok_or_else(|| Error::not_found("there is no job in this project").hint("`segue jobs` lists all."))
}

/// Looking at a job takes it out of the inbox.
pub async fn show(client: &mut Client, job: &str, output: Option<PathBuf>, json: bool) -> Result<()> {
    let JobInfo { runs, outcome, .. } = client.job(job).await?;
    present(client, job, output, json, true).await?;
    client.command(Command::Seen { thread: job.into(), turns: Vec::from_iter(outcome.map(|_| runs)) }).await
}

pub async fn watch(mut client: Client, job: ThreadInfo, kind: JobKind) -> Result<u8> {
    if let Some(turn) = job.running {
        let (after, view) = (threads::before(&mut client, &job, turn).await?, Some(View::of_job(kind)));
        let follow =
            Follow { view, prompter: Prompter::open(), ..Follow::new(job.id.clone(), after, Until::TurnEnds(turn)) };
        follow.run(client.twin()).await?;
    }
    show(&mut client, &job.id, None, false).await.map(|()| 0)
}

pub async fn jobs(mut client: Client, args::Jobs { command, here, json }: args::Jobs) -> Result<u8> {
    match command {
        None => list(client, here, json).await,
        Some(JobsCommand::Show { job, results, json }) => {
            let JobInfo { id, kind, .. } = find(&mut client, job).await?;
            let output = results.output.as_deref().map(|path| writable(path, kind, false)).transpose()?;
            show(&mut client, &id, output, json.json).await
        }
        Some(JobsCommand::Resume { job, results, trust, attending, nats }) => {
            return resume(client, job, flags_of(Flags { trust, ..Flags::default() }, nats)?, None, attending, results)
                .await;
        }
        Some(JobsCommand::Cancel { job }) => {
            let id = find(&mut client, job).await?.id;
            threads::cancel(client, Some(id)).await
        }
        Some(JobsCommand::Prune { job }) => {
            let mut jobs = match job {
                Some(_) => vec![find(&mut client, job.clone()).await?],
                None => client.jobs(&ThreadQuery { within: Some(context::cwd()?), closed: true, limit: None }).await?,
            };
            jobs.retain(|found| found.outcome.is_some() || job.is_some());
            let mut count = 0;
            for JobInfo { id: job, .. } in jobs {
                count += client.command::<u64>(Command::PruneJob { job, env: context::environment() }).await?;
            }
            view::tell(&format!(
                "Removed {}. What one held is in refs/segue/recovery/THREAD.",
                view::count(count, "worktree")
            ));
            Ok(())
        }
        Some(JobsCommand::Record { json }) => match client.standings(&context::cwd()?).await? {
            standings if json.json => stdio::json(&standings),
            standings => {
                let rows = standings.into_iter().map(|row| [row.agent, row.wins.to_string(), row.races.to_string()]);
                view::table(["AGENT", "WINS", "RACES"], rows.collect(), "No race has been run in this project.")
            }
        },
    }
    .map(|()| 0)
}

async fn list(mut client: Client, here: bool, json: bool) -> Result<()> {
    let jobs = client
        .jobs(&ThreadQuery {
            within: here.then(context::cwd).transpose()?,
            closed: true,
            limit: (!json).then_some(LISTED),
        })
        .await?;
    if json {
        return stdio::json(&jobs);
    }
    let cells = |job: JobInfo| {
        let (state, progress) = (view::jobs::job_state(&job), view::jobs::progress(&job));
        [
            job.id,
            job.kind.to_string(),
            state,
            progress,
            view::rough_time(context::now().saturating_sub(job.updated)),
            job.outline.title,
        ]
    };
    let empty = "No jobs yet. Start one with `segue race`, `segue flow` or `segue batch`.";
    view::table(["JOB", "KIND", "STATE", "PROGRESS", "AGE", "TITLE"], jobs.into_iter().map(cells).collect(), empty)
}
