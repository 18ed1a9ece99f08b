//! The line editor, on a thread of its own, and printing above it.
//!
//! Just above the line that is being typed are a few live lines, which each print erases and writes again.

use std::time::Instant;

use rustix::termios::{OptionalActions, Termios, tcgetattr, tcsetattr};
use rustyline::error::ReadlineError;
use rustyline::history::MemHistory;
use rustyline::{
    Cmd, ConditionalEventHandler, Config, Event, EventContext, EventHandler, ExternalPrinter, KeyCode, KeyEvent,
    Modifiers, Movement, RepeatCount,
};
use segue_model::{Error, Result};
use tokio::sync::mpsc;

use super::helper::Helper;
use crate::{stdio, view};

const PROMPT: &str = "> ";
const REMEMBERED_LINES: usize = 1000;

pub enum Typed {
    /// With the time of its first key.
    Line(String, Instant),
    Interrupt,
    End,
}

pub struct Editor {
    typed: mpsc::UnboundedReceiver<Result<Typed>>,
    printer: Box<dyn ExternalPrinter>,
    live: Option<String>,
    /// The terminal as it was, for a chat that fails while a line is being typed.
    original: Termios,
}

/// Ctrl-C empties the line first.
struct ClearOrInterrupt;

impl ConditionalEventHandler for ClearOrInterrupt {
    fn handle(&self, _: &Event, _: RepeatCount, _: bool, context: &EventContext) -> Option<Cmd> {
        (!context.line().is_empty()).then_some(Cmd::Kill(Movement::WholeBuffer))
    }
}

impl Editor {
    pub fn start(helper: Helper, history: Vec<String>) -> Result<Self> {
        let failed = |error: ReadlineError| Error::internal(format!("cannot use the terminal: {error}"));
        let original = tcgetattr(std::io::stdin()).map_err(|error| failed(std::io::Error::from(error).into()))?;
        let config = Config::builder().max_history_size(REMEMBERED_LINES).map_err(failed)?.build();
        let mut editor =
            rustyline::Editor::<Helper, MemHistory>::with_history(config.clone(), MemHistory::with_config(&config))
                .map_err(failed)?;
        editor.set_helper(Some(helper));
        editor.bind_sequence(KeyEvent::ctrl('C'), EventHandler::Conditional(Box::new(ClearOrInterrupt)));
        editor.bind_sequence(KeyEvent(KeyCode::Enter, Modifiers::ALT), Cmd::Newline);
        history
            .iter()
            .rev()
            .try_for_each(|line| editor.add_history_entry(view::inert(line)).map(drop))
            .map_err(failed)?;
        let (printer, (sender, typed)) =
            (Box::new(editor.create_external_printer().map_err(failed)?), mpsc::unbounded_channel());
        std::thread::spawn(move || {
            let last = loop {
                let read = editor.readline(PROMPT);
                erase_echo(read.as_deref().unwrap_or_default());
                let _ = sender.send(Ok(match read {
                    Ok(line) if matches!(line.trim(), "/exit" | "/quit") => break Ok(Typed::End),
                    Ok(line) => {
                        // One key answers an ask.
                        let _ = (line.len() > 1).then(|| editor.add_history_entry(&line));
                        Typed::Line(
                            line,
                            editor.helper().and_then(|helper| helper.begun.take()).unwrap_or_else(Instant::now),
                        )
                    }
                    Err(ReadlineError::Interrupted) => Typed::Interrupt,
                    Err(ReadlineError::Eof) => break Ok(Typed::End),
                    Err(error) => break Err(failed(error)),
                }));
            };
            let _ = sender.send(last);
        });
        Ok(Self { typed, printer, live: None, original })
    }

    pub async fn next(&mut self) -> Result<Typed> {
        self.typed.recv().await.unwrap_or(Ok(Typed::End))
    }

    /// Adds whole lines to the scrollback, and replaces the live ones.
    pub fn print(&mut self, done: &str, live: &str) {
        if !done.is_empty() || self.live.as_deref() != Some(live) {
            let end = if done.is_empty() || done.ends_with('\n') { "" } else { "\n" };
            let text = [&self.erase_live(), done, end, live, "\n"].concat();
            // A terminal that has gone ends the reading too.
            let _ = self.printer.print(text);
            self.live = Some(live.to_owned());
        }
    }

    fn erase_live(&mut self) -> String {
        self.live.take().map(|live| erase(view::rows(&live, view::size(std::io::stdout()).0))).unwrap_or_default()
    }
}

impl Drop for Editor {
    fn drop(&mut self) {
        const END_BRACKETED_PASTE: &str = "\x1b[?2004l";
        let _ = stdio::out(self.erase_live() + END_BRACKETED_PASTE);
        let _ = tcsetattr(std::io::stdin(), OptionalActions::Drain, &self.original);
    }
}

/// The transcript will show the line, in its place among what the agent has done.
fn erase_echo(line: &str) {
    let width = view::size(std::io::stdout()).0;
    let rows = [PROMPT, line].concat().split('\n').map(|line| view::columns(line) / width + 1).sum();
    let _ = stdio::out(erase(rows));
}

fn erase(rows: usize) -> String {
    format!("\r\x1b[{rows}A\x1b[J")
}
