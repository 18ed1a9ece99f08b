//! A thread as a Markdown document.

use crate::story::call_line;
use crate::transcript::Entry;

/// One entry. Messages are Markdown already; all else that came from outside is fenced or escaped.
pub fn entry(turn: Option<u32>, entry: Entry) -> String {
    let turn = turn.unwrap_or_default();
    match entry {
        Entry::Prompt { text, .. } => format!("\n\n## Turn {turn}\n\n{}", quoted(&text)),
        Entry::Steered(text) => format!("\n\n{}", quoted(&text)),
        Entry::TurnStarted(settings) => remark(&format!("On {}", settings.runner())),
        Entry::Message { text, starts } => [if starts { "\n\n" } else { "" }, &text].concat(),
        Entry::Attachment(what) => remark(&what),
        Entry::ToolCall(call) => {
            let patches: String = call.patches.iter().map(|patch| fenced("diff", patch)).collect();
            format!("\n\n**{}**{patches}{}", escaped(&call_line(&call)), fenced("text", &call.output))
        }
        Entry::Plan(steps) => {
            let mark = |status: &str| if status == "completed" { 'x' } else { ' ' };
            let lines = steps.iter().map(|step| format!("\n- [{}] {}", mark(&step.status), escaped(&step.text)));
            format!("\n{}", lines.collect::<String>())
        }
        Entry::Asked(ask) => remark(&format!("Asked: {}", ask.subject())),
        Entry::Answered { option: Some(option), .. } => remark(&format!("Answered: {}", option.name)),
        Entry::Rejected { subject, rule } => remark(&format!("Rejected: {subject} ({rule})")),
        Entry::Note { text, .. } => remark(&text),
        Entry::Continued { ending, .. } | Entry::TurnEnded { ending, .. } => {
            remark(&format!("Ended as {}", ending.outcome)) + &fenced("text", &ending.detail.unwrap_or_default())
        }
        _ => String::new(),
    }
}

/// Text on one line, in which nothing is markup.
pub fn escaped(text: &str) -> String {
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    line.chars().flat_map(|c| "\\`*_[]<>#|~&!".contains(c).then_some('\\').into_iter().chain([c])).collect()
}

fn remark(text: &str) -> String {
    format!("\n\n*{}*", escaped(text))
}

fn quoted(text: &str) -> String {
    fenced("text", text)
        .trim_start()
        .split(['\n', '\r'])
        .map(|line| format!("> {line}\n"))
        .collect::<String>()
        .trim_end()
        .into()
}

fn fenced(language: &str, text: &str) -> String {
    if text.trim().is_empty() {
        return String::new();
    }
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or_default();
    let fence = "`".repeat(longest.max(2) + 1);
    format!("\n\n{fence}{language}\n{}\n{fence}", text.trim_end())
}
