//! How things look. Nothing that an agent wrote gets out of here without having been made inert.

mod board;
mod cards;
pub mod changes;
pub mod jobs;
mod markdown;
pub mod matrix;
mod paint;
mod screen;
mod table;
mod transcript;
mod words;

pub use cards::{always, ask_card, output_tail};
pub use paint::{Paint, columns, inert, is_capable, json_inert, one_line, size};
pub use screen::{Screen, rows};
use segue_model::transcript::{Entry, Fold};
use segue_model::{Ending, Error, Outcome, Record, Result, Topic};
pub use segue_model::{count, grouped};
pub use table::table;
use transcript::Transcript;
pub use words::{downloaded, exact_time, rough_time};

use crate::args::Format;
use crate::stdio;

const FLUSH_BYTES: usize = 128 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// The user has just typed the prompt. Only the agent's work goes to stdout.
    Run,
    Watch,
    Show,
    /// Nothing is written: the chat takes each frame, and prints it above the line that is being typed.
    Chat,
}

pub struct View {
    purpose: Purpose,
    fold: Fold,
    form: Form,
}

enum Form {
    Json { unwritten: Vec<u8>, terminal: bool },
    Quiet { unwritten: String, mid_line: bool },
    Text(Box<Transcript>),
    Job(Box<board::Board>),
}

impl View {
    pub fn new(format: Format, purpose: Purpose) -> Self {
        let form = match format {
            Format::Json => {
                Form::Json { unwritten: vec![], terminal: std::io::IsTerminal::is_terminal(&std::io::stdout()) }
            }
            Format::Quiet => Form::Quiet { unwritten: String::new(), mid_line: false },
            Format::Text => Form::Text(Transcript::new(purpose).into()),
        };
        Self { purpose, fold: Fold::default(), form }
    }

    pub fn of_job(kind: segue_model::JobKind) -> Self {
        Self { purpose: Purpose::Watch, fold: Fold::default(), form: Form::Job(board::Board::new(kind).into()) }
    }

    /// Shows one line of the log. `asked_here` says that asks are put to the user in another way.
    pub fn show(&mut self, kind: &str, line: &[u8], asked_here: bool) -> Result<()> {
        match &mut self.form {
            Form::Json { unwritten, terminal: true } => {
                unwritten.extend(json_inert(&String::from_utf8_lossy(line)).as_bytes())
            }
            Form::Json { unwritten, .. } if unwritten.is_empty() && line.len() > FLUSH_BYTES => stdio::out(line)?,
            Form::Json { unwritten, .. } => unwritten.extend(line),
            _ => {}
        }
        let matters = match self.form {
            Form::Json { .. } => kind == "turn_ended",
            Form::Quiet { .. } => {
                matches!(kind, "agent_message_chunk" | "agent_message" | "note" | "switched" | "turn_ended")
            }
            Form::Text(_) | Form::Job(_) => true,
        };
        // An update that is malformed has nothing to show.
        let Some(record) = matters.then(|| serde_json::from_slice::<Record>(line).ok()).flatten() else {
            return Ok(());
        };
        match &mut self.form {
            Form::Text(transcript) => transcript.note(&record),
            Form::Job(board) => return board.note(record.time, record.event),
            _ => {}
        }
        self.fold.apply(record).into_iter().try_for_each(|entry| self.entry(entry, asked_here))
    }

    fn entry(&mut self, entry: Entry, asked_here: bool) -> Result<()> {
        let running = self.purpose == Purpose::Run;
        match (&mut self.form, entry) {
            (Form::Text(_), Entry::Asked(_)) if asked_here => {}
            (Form::Text(transcript), entry) => transcript.show(entry)?,
            (Form::Quiet { unwritten, mid_line }, Entry::Message { text, starts }) if !text.is_empty() => {
                unwritten.extend([if starts && *mid_line { "\n" } else { "" }, &inert(&text)]);
                *mid_line = !text.ends_with('\n');
            }
            (
                _,
                Entry::Note {
                    topic: Topic::ContextRebuilt | Topic::Fallback | Topic::Background | Topic::Files | Topic::Policy,
                    text,
                },
            ) if running => tell(&text),
            (_, Entry::TurnEnded { ending, .. }) => {
                self.finish()?;
                if running && ending.outcome != Outcome::Done {
                    print_ending(&ending);
                }
            }
            _ => {}
        }
        Ok(())
    }

    pub fn flush(&mut self) -> Result<()> {
        match &mut self.form {
            Form::Json { unwritten, .. } => stdio::out(unwritten.drain(..)),
            Form::Quiet { unwritten, .. } => stdio::out(std::mem::take(unwritten)),
            Form::Text(transcript) => transcript.flush(),
            Form::Job(board) => board.flush(),
        }
    }

    /// Writes all that is held back, and leaves the cursor at the start of an empty line.
    pub fn finish(&mut self) -> Result<()> {
        match &mut self.form {
            Form::Quiet { unwritten, mid_line: mid_line @ true } => {
                unwritten.push('\n');
                *mid_line = false;
            }
            Form::Text(transcript) => transcript.end_message()?,
            _ => {}
        }
        self.flush()?;
        self.clear();
        Ok(())
    }

    pub fn is_of_job(&self) -> bool {
        matches!(self.form, Form::Job(_))
    }

    pub fn is_animated(&self) -> bool {
        matches!(self.form, Form::Text(_) | Form::Job(_)) && is_capable(std::io::stderr())
    }

    pub fn animate(&mut self) {
        match &mut self.form {
            Form::Text(transcript) => transcript.animate(self.fold.running()),
            Form::Job(board) => board.animate(),
            _ => {}
        }
    }

    /// For a chat: the finished lines since the last frame, and those that are still changing.
    pub fn frame(&mut self) -> (String, String) {
        self.animate();
        if let Form::Text(transcript) = &mut self.form { transcript.screen.frame() } else { Default::default() }
    }

    /// Takes the status line off the screen.
    pub fn clear(&mut self) {
        match &mut self.form {
            Form::Text(transcript) => transcript.clear(),
            Form::Job(board) => board.clear(),
            _ => {}
        }
    }
}

/// A remark for the person, which is not data.
pub fn tell(text: &str) {
    stdio::err(format!("{}\n", inert(text)));
}

pub fn print_error(error: &Error) {
    stdio::err(error_card(error, Paint::of(std::io::stderr())));
}

pub fn error_card(error: &Error, paint: Paint) -> String {
    let hint = error.hint.as_ref().map(|hint| format!("{}\n", inert(hint))).unwrap_or_default();
    // The system's words say it all.
    let numbered = error.message.rsplit_once(" (os error ").filter(|(_, number)| number.len() <= 4);
    format!("{} {}\n{hint}", paint.red("error:"), inert(numbered.map_or(&error.message, |(words, _)| words)))
}

pub fn print_ending(ending: &Ending) {
    stdio::err(cards::closing(ending, None, Paint::of(std::io::stderr())));
}
