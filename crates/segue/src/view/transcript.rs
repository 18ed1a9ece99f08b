//! The text format: a transcript that scrolls, above a status line.

use std::io::{stderr, stdout};

use segue_model::transcript::{Entry, ToolCall};
use segue_model::{Actor, Event, Millis, Outcome, Record, Result, Settings, Topic};

use super::markdown::Markdown;
use super::paint::{self, Paint, inert, one_line};
use super::screen::Screen;
use super::{Purpose, cards};
use super::{count, rough_time};
use crate::context;

const SPINNER: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];
const SILENT_AFTER: Millis = 10_000;
const PROMPT_LINES: usize = 20;
const PIPED_WIDTH: usize = 300;

pub struct Transcript {
    purpose: Purpose,
    pub screen: Screen,
    /// For the agent's work, which goes to stdout.
    paint: Paint,
    /// For Segue's remarks, which go to stderr unless the whole thread is being shown.
    remark_paint: Paint,
    markdown: Markdown,
    /// What was printed last, which decides whether a blank line comes next.
    last: Option<Block>,
    thread: String,
    /// The model as the heading named it.
    model: Option<String>,

    status: Status,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Block {
    Message,
    Work,
    Remark,
}

#[derive(Default)]
struct Status {
    activity: Option<&'static str>,
    started: Millis,
    heard: Millis,
    open_asks: u32,
    line: Option<String>,
}

impl Transcript {
    pub fn new(purpose: Purpose) -> Self {
        let paint = Paint::of(stdout());
        let remark_paint = if purpose == Purpose::Run { Paint::of(stderr()) } else { paint };
        let (screen, (markdown, thread, status)) = (Screen::new(purpose == Purpose::Chat), Default::default());
        Self { purpose, screen, paint, remark_paint, markdown, last: None, thread, model: None, status }
    }

    fn width(&self) -> usize {
        if paint::is_capable(stdout()) { paint::size(stdout()).0 } else { PIPED_WIDTH }
    }

    /// Keeps the status line up to date.
    pub fn note(&mut self, record: &Record) {
        let status = &mut self.status;
        self.thread.clone_from(&record.thread);
        status.activity = match &record.event {
            Event::Prompt { queued: true, .. } => status.activity.or(Some("queued")),
            Event::TurnStarted { .. } | Event::Continued { .. } => Some("waiting for the agent"),
            Event::ScriptStarted { setup, .. } => Some(if *setup { "setting up" } else { "checking" }),
            Event::AgentThoughtChunk { .. } => Some("thinking"),
            Event::AgentMessageChunk { .. } | Event::ToolCallUpdate(_) => Some("working"),
            Event::TurnEnded(_) => None,
            _ => status.activity,
        }
        .filter(|_| record.turn.is_some());
        match record.event {
            Event::TurnStarted { .. } => status.started = record.time,
            Event::Prompt { .. } if status.started == 0 => status.started = record.time,
            Event::AskOpened { .. } => status.open_asks += 1,
            Event::AskClosed { .. } => status.open_asks = status.open_asks.saturating_sub(1),
            Event::Note { topic: Topic::Silence, .. } | Event::Other => return,
            _ => {}
        }
        status.heard = record.time;
    }

    pub fn show(&mut self, entry: Entry) -> Result<()> {
        let (paint, remark) = (self.paint, self.remark_paint);
        match entry {
            Entry::Message { text, starts } => self.message(&text, starts),
            Entry::Thought { .. } | Entry::Changed(_) => Ok(()),
            Entry::Attachment(what) => self.block(Block::Work, &(paint.dim(&what) + "\n")),
            Entry::ToolCall(call) => self.block(Block::Work, &cards::tool_call(&call, self.width(), paint)),
            Entry::Subagent { title, state } => {
                self.block(Block::Work, &(paint.dim(&format!("↳ {} ({state})", one_line(&title, PIPED_WIDTH))) + "\n"))
            }
            Entry::Model(model) if self.model.as_ref() == Some(&model) => Ok(()),
            Entry::Model(model) => {
                self.aside(&(remark.dim(&format!("model {}", one_line(&model, PIPED_WIDTH))) + "\n"))
            }
            Entry::Plan(steps) => self.block(Block::Work, &cards::plan(&steps, paint)),
            Entry::Prompt { queued, .. } if self.purpose == Purpose::Run => match queued {
                true => self.block(Block::Remark, &(remark.dim("Queued: the thread is busy.") + "\n")),
                false => Ok(()),
            },
            Entry::Prompt { text, queued } => {
                // Sets one turn apart from the last.
                self.last = self.last.and(Some(Block::Work));
                self.block(Block::Remark, &prompt(&text, queued, remark))
            }
            Entry::TurnStarted(settings) => {
                self.model.clone_from(&settings.choices.model);
                self.block(Block::Remark, &self.heading(&settings))
            }
            Entry::Steered(text) => self.block(Block::Remark, &prompt(&text, false, remark)),
            Entry::Continued { ending, .. } if matches!(ending.outcome, Outcome::Done | Outcome::Cancelled) => Ok(()),
            Entry::Continued { ending, .. } => self.block(Block::Remark, &cards::closing(&ending, None, remark)),
            Entry::Briefed { agent, text } | Entry::Reminded { agent, text, .. } if self.purpose == Purpose::Show => {
                let lines = text.trim_end().lines().map(|line| remark.dim(&format!("  {line}")) + "\n");
                self.aside(&format!("{}\n{}", remark.dim(&format!("{agent} was told:")), lines.collect::<String>()))
            }
            Entry::Reminded { entries, .. } if entries.is_empty() => Ok(()),
            Entry::Reminded { agent, entries, .. } => self.aside(
                &(remark.dim(&format!("{agent} was told of these memories: {}.", segue_model::some_of(&entries)))
                    + "\n"),
            ),
            Entry::Briefed { agent, text } => {
                let size = count(text.len(), "byte");
                self.aside(&(remark.dim(&format!("{agent} got a brief of {size}; `segue show` has it.")) + "\n"))
            }
            Entry::Asked(ask) => {
                let how = remark.dim(&format!("(segue approve {0}, or segue deny {0})", ask.id));
                self.aside(&format!("{} {} {how}\n", remark.yellow("?"), one_line(ask.subject(), PIPED_WIDTH)))
            }
            Entry::Answered { option, by, rule, .. } => {
                let answer =
                    option.map_or(if by == Actor::User { "denied" } else { "withdrawn" }.into(), |option| option.name);
                self.aside(
                    &(remark.dim(&format!(
                        "→ {}",
                        one_line(&rule.map_or(answer.clone(), |rule| format!("{answer} ({rule})")), PIPED_WIDTH)
                    )) + "\n"),
                )
            }
            Entry::Rejected { subject, rule } => self.aside(&format!(
                "{} {} {}\n",
                remark.yellow("rejected:"),
                one_line(&subject, PIPED_WIDTH),
                remark.dim(&format!("({rule})"))
            )),
            Entry::Note { topic, text } => {
                let warns = matches!(
                    topic,
                    Topic::Background
                        | Topic::Files
                        | Topic::Policy
                        | Topic::ContextRebuilt
                        | Topic::Fallback
                        | Topic::Unasked
                        | Topic::Silence
                );
                let text = one_line(&text, 2 * PIPED_WIDTH);
                self.aside(&(if warns { remark.yellow(&text) } else { remark.dim(&text) } + "\n"))
            }
            Entry::TurnEnded { ending, files_changed } => {
                self.block(Block::Remark, &cards::closing(&ending, Some(files_changed), remark))
            }
        }
    }

    fn heading(&self, settings: &Settings) -> String {
        let cwd = settings.remote_cwd.as_ref().unwrap_or(&settings.cwd);
        let dirs: Vec<_> = std::iter::once(cwd).chain(&settings.add_dirs).map(|dir| dir.to_string_lossy()).collect();
        let choices = &settings.choices;
        let chosen = (choices.model.iter().cloned())
            .chain(choices.mode.iter().map(|mode| format!("mode {mode}")))
            .chain(choices.options.iter().map(|(name, value)| format!("{name}={value}")))
            .chain((!settings.budget.is_none()).then(|| format!("budget {}", settings.budget)));
        let facts = chosen.chain([
            format!(
                "allow {}{}, {}",
                settings.allow,
                settings.allow_commands.iter().map(|pattern| format!(" + `{pattern}`")).collect::<String>(),
                settings.enforcement
            ),
            format!("thread {}", self.thread),
            dirs.join(" + "),
        ]);
        let facts: String = facts.map(|fact| format!(" · {fact}")).collect();
        format!(
            "{}{}\n",
            self.remark_paint.bold(if settings.agent.is_empty() { "a command" } else { &settings.agent }),
            self.remark_paint.dim(&facts)
        )
    }

    fn message(&mut self, text: &str, starts: bool) -> Result<()> {
        let mut text = text;
        if starts || self.last != Some(Block::Message) {
            text = text.trim_start_matches('\n');
            if text.is_empty() {
                return Ok(());
            }
            // Sets one message apart from the last.
            self.last = self.last.map(|last| if last == Block::Message { Block::Work } else { last });
            self.block(Block::Message, "")?;
        }
        if self.paint.colour {
            let (width, height) = paint::size(stdout());
            self.screen.out(&self.markdown.push(text, width, width * height / 2));
        } else {
            self.screen.out(&inert(text));
        }
        Ok(())
    }

    pub fn end_message(&mut self) -> Result<()> {
        self.screen.out(&self.markdown.finish(self.width()));
        if self.screen.mid_line {
            self.screen.out("\n");
        }
        self.status.line = None;
        Ok(())
    }

    /// A remark that belongs with whatever surrounds it.
    fn aside(&mut self, text: &str) -> Result<()> {
        if self.last == Some(Block::Message) {
            self.block(Block::Work, "")?;
        }
        self.remark(text)
    }

    fn remark(&mut self, text: &str) -> Result<()> {
        if self.purpose == Purpose::Run {
            return self.screen.err(text);
        }
        self.screen.out(text);
        Ok(())
    }

    fn block(&mut self, block: Block, text: &str) -> Result<()> {
        self.end_message()?;
        match self.last.replace(block) {
            Some(last) if last != block && (last == Block::Remark || block == Block::Remark) => self.remark("\n")?,
            Some(last) if last != block => self.screen.out("\n"),
            _ => {}
        }
        if block == Block::Remark {
            return self.remark(text);
        }
        self.screen.out(text);
        Ok(())
    }

    pub fn flush(&mut self) -> Result<()> {
        self.screen.flush()?;
        self.draw();
        Ok(())
    }

    fn is_animated(&self) -> bool {
        paint::is_capable(stderr())
    }

    pub fn animate(&mut self, running: Option<&ToolCall>) {
        let (status, now) = (&self.status, context::now());
        let silent = now.saturating_sub(status.heard);
        let doing = match running.map(|call| call.title.as_str()) {
            _ if status.open_asks > 0 => Some("waiting for an answer"),
            title => status.activity.map(|activity| title.unwrap_or(activity)),
        };
        self.status.line = doing.map(|doing| {
            let is_silent = silent > SILENT_AFTER && status.open_asks == 0 && status.activity != Some("queued");
            let silence = if is_silent { format!(" · silent for {}", rough_time(silent)) } else { String::new() };
            let (spinner, elapsed) =
                (SPINNER[(now / 100) as usize % SPINNER.len()], rough_time(now.saturating_sub(status.started)));
            let line = one_line(&format!("{spinner} {elapsed}{silence} · {doing}"), paint::size(stderr()).0 - 1);
            Paint::of(stderr()).dim(&line)
        });
        self.draw();
    }

    fn draw(&mut self) {
        let preview = if self.is_animated() { self.markdown.preview(self.width()) } else { String::new() };
        // Plain text is printed as it comes, and may have left the cursor within a line. So may a pipe that ends here.
        match self.status.line.as_deref().filter(|_| !self.screen.mid_line) {
            None if preview.is_empty() => self.screen.clear(),
            line => self.screen.draw(&(preview + line.unwrap_or_default())),
        }
    }

    pub fn clear(&mut self) {
        self.screen.clear();
    }
}

fn prompt(text: &str, queued: bool, paint: Paint) -> String {
    let rest = text.lines().count().saturating_sub(PROMPT_LINES) as u64;
    let lines = text.lines().take(PROMPT_LINES).map(|line| paint.bold(&format!("> {line}")));
    let remarks = [(rest > 0).then(|| format!("> … {}", count(rest, "more line"))), queued.then(|| "(queued)".into())];
    lines.chain(remarks.into_iter().flatten().map(|remark| paint.dim(&remark))).map(|line| line + "\n").collect()
}
