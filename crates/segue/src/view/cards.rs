//! The blocks of a transcript, as finished lines of text.

use std::fmt::Write;

use segue_model::transcript::{CallStatus, PlanStep, ToolCall};
use segue_model::{Ask, Ending, Outcome};

use super::paint::{Paint, inert, one_line};
use super::{count, exact_time};

const DIFF_LINES: usize = 40;
const OUTPUT_LINES: usize = 6;
const LINE_COLUMNS: usize = 300;

fn indented(lines: impl Iterator<Item = String>) -> String {
    lines.map(|line| format!("  {line}\n")).collect()
}

/// The last lines that a program printed, without its colours.
pub fn output_tail(output: &str, paint: Paint) -> String {
    let plain = strip_ansi_escapes::strip_str(output);
    let lines: Vec<_> = plain.lines().filter(|line| !line.trim().is_empty() && !line.starts_with("```")).collect();
    indented(
        lines[lines.len().saturating_sub(OUTPUT_LINES)..].iter().map(|line| paint.dim(&one_line(line, LINE_COLUMNS))),
    )
}

pub fn patch_line(line: &str, paint: Paint) -> String {
    match line.as_bytes().first() {
        Some(b'+') => paint.green(line),
        Some(b'-') => paint.red(line),
        Some(b'@') => paint.cyan(line),
        _ => paint.dim(line),
    }
}

/// A unified diff without its headings, up to `limit` lines of it.
fn diff(patch: &str, limit: usize, paint: Paint) -> String {
    let body =
        patch.find("\n@@ ").filter(|_| patch.matches("\n+++ ").count() == 1).map_or(patch, |at| &patch[at + 1..]);
    let is_markup = |line: &str| {
        ["\\ No newline", "diff --git ", "*** Begin Patch", "*** End Patch"].iter().any(|start| line.starts_with(start))
    };
    let lines = || body.lines().filter(|line| !is_markup(line));
    let painted = lines().take(limit).map(|line| patch_line(line, paint));
    let rest = lines().count().saturating_sub(limit) as u64;
    indented(painted.chain((rest > 0).then(|| paint.dim(&format!("… {}", count(rest, "more line"))))))
}

pub fn tool_call(call: &ToolCall, width: usize, paint: Paint) -> String {
    let (mark, remark) = match call.status {
        CallStatus::Completed => (paint.green("✓"), ""),
        CallStatus::Failed => (paint.red("✗"), " (failed)"),
        CallStatus::Cancelled => (paint.yellow("✗"), " (cancelled)"),
        CallStatus::Unfinished => (paint.yellow("…"), " (unfinished)"),
    };
    let mut title =
        [&call.title, &call.kind, &call.id].into_iter().find(|text| !text.is_empty()).cloned().unwrap_or_default();
    if call.paths.iter().any(|path| path.ends_with(&title)) && !call.kind.is_empty() {
        title = format!("{} {title}", call.kind);
    }
    // Titles such as "Editing files" leave out what the reader wants to know.
    let names = call.paths.iter().filter_map(|path| path.rsplit('/').next()).filter(|name| !call.title.contains(name));
    names.take(3).for_each(|name| title.extend([" ", name]));
    let mark = if call.by_subagent { format!("  {mark}") } else { mark };
    let mut card =
        format!("{mark} {}{}\n", one_line(&title, width.saturating_sub(2 + remark.len())), paint.dim(remark));
    match call.status {
        CallStatus::Completed => card.extend(call.patches.iter().map(|patch| diff(patch, DIFF_LINES, paint))),
        CallStatus::Failed => card += &output_tail(&call.output, paint),
        _ => {}
    }
    card + &indented(call.attachments.iter().map(|what| paint.dim(&one_line(what, LINE_COLUMNS))))
}

pub fn plan(steps: &[PlanStep], paint: Paint) -> String {
    let line = |step: &PlanStep| {
        let text = one_line(&step.text, LINE_COLUMNS);
        match step.status.as_str() {
            "completed" => paint.dim(&format!("[x] {text}")),
            "in_progress" => paint.cyan(&format!("[>] {text}")),
            _ => format!("[ ] {text}"),
        }
    };
    format!("{}\n{}", paint.bold("Plan"), indented(steps.iter().map(line)))
}

/// All that a person needs in order to decide. The command is never cut short.
pub fn ask_card(ask: &Ask, paint: Paint) -> String {
    let title = if ask.command.as_ref() == Some(&ask.title) { "Run a command" } else { &ask.title };
    let mut card = format!("{} {}\n", paint.yellow("?"), paint.bold(&one_line(title, LINE_COLUMNS)));
    card += &indented(
        ask.command
            .iter()
            .flat_map(|command| command.split('\n'))
            .filter(|line| !line.trim().is_empty())
            .map(|line| paint.cyan(&format!("$ {line}"))),
    );
    card += &indented(ask.paths.iter().filter(|path| !title.contains(*path)).map(|path| one_line(path, usize::MAX)));
    card += &indented(
        ask.tool.iter().filter(|tool| !title.contains(*tool)).map(|tool| paint.cyan(&one_line(tool, LINE_COLUMNS))),
    );
    card += &indented(ask.description.iter().flat_map(|text| text.lines()).map(|line| paint.dim(line)));
    card += &indented(ask.url.iter().chain(&ask.urls).map(|url| paint.cyan(&url.replace('\n', " "))));
    let fields = ask.form.iter().flat_map(segue_model::form::fields);
    card +=
        &indented(fields.map(|field| {
            format!("{} {}", paint.bold(field.name), paint.dim(&one_line(&field.describe(), usize::MAX)))
        }));
    card.extend(ask.patch.iter().map(|patch| diff(patch, usize::MAX, paint)));
    let option = |(option, number): (&segue_model::AskOption, u32)| {
        format!("{} {}", paint.bold(&format!("{number})")), one_line(&option.name, LINE_COLUMNS))
    };
    let left = |time: u64| super::rough_time(time.saturating_sub(crate::context::now()) + 999);
    let remarks = [
        ask.why.as_ref().map(|why| format!("Asked because {why}")),
        ask.allows_at.map(|time| format!("Allowed in {} unless you say no", left(time))),
        ask.rejects_at.map(|time| format!("Rejected in {} unless you answer", left(time))),
    ];
    card += &indented(remarks.iter().flatten().map(|remark| paint.dim(&one_line(remark, 2 * LINE_COLUMNS))));
    let lasting = (!ask.always.is_empty())
        .then(|| format!("{} Always, on every agent: {}", paint.bold("a)"), one_line(&always(ask), usize::MAX)));
    card + &indented(ask.options.iter().zip(1..).map(option).chain(lasting))
}

/// The rules that an "always" would save.
pub fn always(ask: &Ask) -> String {
    ask.always.iter().map(ToString::to_string).collect::<Vec<_>>().join("; ")
}

pub fn closing(ending: &Ending, files_changed: Option<usize>, paint: Paint) -> String {
    let mut card = match ending.outcome {
        Outcome::Adopted => return paint.dim("ran outside Segue") + "\n",
        Outcome::Done => paint.green("done"),
        outcome @ (Outcome::Cancelled | Outcome::NeedsApproval) => paint.yellow(&outcome.to_string()),
        outcome => paint.red(&outcome.to_string()),
    };
    let files = files_changed.map(|files| count(files, "file") + " changed");
    let tokens = match ending.usage {
        Some(usage) => {
            Some(format!("{}{}", if usage.partial { "at least " } else { "" }, count(usage.total_tokens, "token")))
        }
        None => ending.stop_reason.as_ref().map(|_| "tokens unknown".into()),
    };
    for fact in [Some(exact_time(ending.duration_ms)), files, tokens, ending.cost.map(|cost| cost.to_string())]
        .into_iter()
        .flatten()
    {
        card += &paint.dim(&format!(" · {fact}"));
    }
    card.push('\n');
    card += &indented(ending.detail.iter().flat_map(|detail| detail.lines()).map(|line| inert(line).into_owned()));
    // Where the cause is known, stderr is mostly a stack trace that buries it. The event still has it.
    if let Some(stderr) = ending.stderr.as_ref().filter(|_| !matches!(ending.outcome, Outcome::SignIn | Outcome::Limit))
    {
        let _ = write!(
            card,
            "  {}\n{}",
            paint.dim("Its stderr ended:"),
            indented(output_tail(stderr, paint).lines().map(str::to_owned))
        );
    }
    card + &indented(ending.hint.iter().map(|hint| paint.bold(hint)))
}
