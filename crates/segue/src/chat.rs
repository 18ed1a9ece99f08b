//! The chat: a thread's transcript scrolling above a line that can be typed at any time.

mod asks;
mod editor;
mod helper;
mod slash;

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use asks::Asks;
use clap::CommandFactory;
use editor::{Editor, Typed};
use segue_client::{Client, Events};
use segue_model::{
    Accepted, Cancelled, Command, Error, ErrorKind, Event, EventQuery, Header, Prompt, Record, Result, Settings,
    Target, Warmed,
};
use serde_json::Value;
use tokio::signal::unix::{SignalKind, signal};

use crate::args::{Cli, Flags, Format};
use crate::commands::{input, run, threads};
use crate::view::{self, Paint, Purpose, View};
use crate::{context, stdio};

const FRAME: Duration = Duration::from_millis(100);
const TURNS_SHOWN_ON_JOINING: u32 = 3;

struct Chat {
    client: Client,
    /// The next prompt but for its content. The editor has it too, to ask the agent for its commands.
    next: Arc<Mutex<Prompt>>,
    /// Attachments from the command line, which go with the first prompt.
    files: Vec<String>,
    /// What the next prompt will run with.
    settings: Settings,
    thread: Option<Joined>,
    editor: Editor,
    paint: Paint,
}

struct Joined {
    id: String,
    events: Events,
    view: View,
    asks: Asks,
    /// The turns that have not ended, and the one of them that has started.
    open: Vec<u32>,
    running: Option<(u32, Settings)>,
    /// The percentage of the model's context that is in use.
    context: Option<u64>,
}

pub async fn chat(flags: Flags) -> Result<u8> {
    if !view::is_capable(std::io::stdin()) || !view::is_capable(std::io::stdout()) {
        stdio::err(format!("{}\n", Cli::command().render_help()));
        return Err(Error::usage("a chat needs a terminal").hint("Without one, use: segue run PROMPT"));
    }
    let (mut client, files) = (context::client()?, flags.file.clone());
    let next = run::prompt_to_thread(&mut client, flags).await?;
    // The agent starts while the user types.
    let Warmed { thread, settings, .. } = client.command(Command::Warm(next.clone().into())).await?;
    let (next, paint) = (Arc::new(Mutex::new(next)), Paint::of(std::io::stdout()));
    stdio::out(paint.dim("/help lists the commands and keys. Ctrl-D leaves.") + "\n")?;
    let editor = Editor::start(helper::Helper::new(client.twin(), next.clone()), client.prompts(&settings.cwd).await?)?;
    let mut chat = Chat { client, next, files, settings, thread: None, editor, paint };
    if let Some(id) = thread {
        chat.join(id, TURNS_SHOWN_ON_JOINING).await?;
    }
    let ended = chat.converse().await;
    drop(chat.editor);
    if let Some(Joined { id, open, .. }) = chat.thread {
        view::tell(&format!(
            "{}Come back with: segue -t {id}",
            if open.is_empty() { "" } else { "The work goes on. " }
        ));
    }
    ended.map(|()| 0)
}

impl Chat {
    async fn converse(&mut self) -> Result<()> {
        let mut termination = signal(SignalKind::terminate()).map_err(Error::internal)?;
        loop {
            self.print("");
            let busy = self.thread.as_ref().is_some_and(|thread| !thread.open.is_empty());
            let done = tokio::select! {
                biased;
                _ = termination.recv() => return Ok(()),
                typed = self.editor.next() => match typed? {
                    Typed::Line(line, begun) => self.take(line, begun).await,
                    Typed::Interrupt => self.interrupt().await,
                    Typed::End => return Ok(()),
                },
                lines = async { if let Some(thread) = &mut self.thread { thread.events.next().await } else { std::future::pending().await } } => {
                    self.show(&lines?.unwrap_or_default()).await
                }
                () = tokio::time::sleep(FRAME), if busy => Ok(()),
            };
            if let Err(error) = done {
                self.print(&view::error_card(&error, self.paint));
            }
        }
    }

    fn next(&self) -> std::sync::MutexGuard<'_, Prompt> {
        self.next.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Follows a thread from its last few turns on.
    async fn join(&mut self, id: String, turns: u32) -> Result<()> {
        let thread = context::thread(&mut self.client, Some(id)).await?;
        let unfinished = thread.running.iter().chain(&thread.queue).copied();
        let first = unfinished.chain([(thread.turns + 1).saturating_sub(turns)]).min().unwrap_or_default();
        let after = match first > thread.turns {
            true => self.client.cursor().await?,
            false => threads::before(&mut self.client, &thread, first).await?,
        };
        self.follow(thread.id, after);
        Ok(())
    }

    fn follow(&mut self, id: String, after: u64) {
        let wake = Command::Wake { thread: id.clone(), turn: None, env: context::environment() };
        let events = self.client.twin().events(EventQuery::of(&id, after, true)).on_reconnect(wake);
        self.next().target = Target::Named(id.clone());
        let (view, (asks, open, running, context)) = (View::new(Format::Text, Purpose::Chat), Default::default());
        self.thread = Some(Joined { id, events, view, asks, open, running, context });
    }

    async fn take(&mut self, line: String, begun: Instant) -> Result<()> {
        match self.thread.as_mut().and_then(|thread| thread.asks.answer(&line, begun)) {
            Some(Ok((ask, answer))) => match self.client.command(Command::Answer { ask, answer }).await {
                // It was answered elsewhere first.
                Err(error) if error.kind == ErrorKind::NotFound => Ok(()),
                answered => answered,
            },
            Some(Err(())) => Ok(()),
            None if line.trim().is_empty() => Ok(()),
            None if slash::is_own(&line) => self.obey(&line).await,
            None if self.is_mistyped(&line).await? => Ok(()),
            // Two slashes reach an agent's command that has the name of one of the chat's.
            None => self.send(line.strip_prefix('/').filter(|rest| slash::is_own(rest)).unwrap_or(&line), false).await,
        }
    }

    async fn send(&mut self, text: &str, steer: bool) -> Result<()> {
        let prompt = self.next().clone();
        let content = input::content(&[text.to_owned()], &self.files, &prompt.cwd)?;
        let prompt = Prompt { content, steer, ..prompt };
        let accepted: Accepted = crate::commands::speech::send(&mut self.client, prompt.clone()).await?;
        self.files.clear();
        // The thread keeps the rest, and gives up a model or a mode that its agent refuses.
        let Prompt { target, cwd, on_ask, timeout_ms, wait_for_reset, meta, env, .. } = prompt;
        *self.next() = Prompt { target, cwd, on_ask, timeout_ms, wait_for_reset, meta, env, ..Prompt::default() };
        if self.thread.is_none() {
            self.follow(accepted.thread, accepted.after);
        }
        Ok(())
    }

    async fn interrupt(&mut self) -> Result<()> {
        match self.thread.as_ref().and_then(|thread| Some((thread.id.clone(), thread.running.as_ref()?.0))) {
            Some((thread, turn)) => {
                self.client.command::<Cancelled>(Command::Cancel { thread, turn: Some(turn) }).await.map(drop)
            }
            None => {
                self.print(&(self.paint.dim("Nothing is running. Ctrl-D leaves.") + "\n"));
                Ok(())
            }
        }
    }

    async fn show(&mut self, lines: &[u8]) -> Result<()> {
        let (Some(thread), mut seen) = (&mut self.thread, vec![]) else { return Ok(()) };
        for (header, line) in
            lines.split_inclusive(|byte| *byte == b'\n').filter_map(|line| Some((Header::peek(line)?, line)))
        {
            thread.view.show(header.kind, line, true)?;
            match header.kind {
                "usage_update" => {
                    let usage: Value = serde_json::from_slice(line).unwrap_or_default();
                    let (used, size) = (usage["used"].as_u64(), usage["size"].as_u64());
                    thread.context = used.zip(size).and_then(|(used, size)| used.saturating_mul(100).checked_div(size));
                }
                "prompt" | "turn_started" | "continued" | "turn_ended" | "ask_opened" | "ask_closed" | "switched"
                | "undone" => match serde_json::from_slice::<Record>(line)?.event {
                    Event::Prompt { settings, .. } => {
                        thread.open.extend(header.turn);
                        let next = self.next.lock().unwrap_or_else(PoisonError::into_inner);
                        if next.agent.is_none() && next.allow.is_none() && next.choices == Default::default() {
                            self.settings = settings;
                        }
                    }
                    Event::TurnStarted { settings } | Event::Continued { settings, .. } => {
                        thread.running = header.turn.map(|turn| (turn, settings))
                    }
                    Event::TurnEnded(ending) => {
                        seen.extend(header.turn.filter(|_| ending.unseen));
                        thread.open.retain(|open| Some(*open) != header.turn);
                        thread.running.take_if(|(running, _)| Some(*running) == header.turn);
                    }
                    Event::Switched { .. } | Event::Undone { .. } => thread.context = None,
                    event => thread.asks.note(event),
                },
                _ => {}
            }
        }
        if seen.is_empty() {
            Ok(())
        } else {
            self.client.command(Command::Seen { thread: thread.id.clone(), turns: seen }).await
        }
    }

    /// Prints what is new, then `remark`, and redraws the lines that change.
    fn print(&mut self, remark: &str) {
        // While a turn runs, what it may do matters more than what the next one may.
        let running = self.thread.as_ref().and_then(|thread| thread.running.as_ref());
        let settings = running.map_or(&self.settings, |(_, settings)| settings);
        let (mut done, mut live, mut facts) = (String::new(), String::new(), vec![settings.runner()]);
        facts.extend(settings.choices.mode.iter().map(|mode| format!("mode {mode}")));
        facts.push(format!("allow {}", settings.allow));
        facts.extend(settings.enforcement.is_confined().then(|| "sandbox".into()));
        if let Some(thread) = &mut self.thread {
            (done, live) = thread.view.frame();
            done += &thread.asks.news(self.paint);
            live = thread.asks.question().map_or(live, |question| self.paint.yellow(&question));
            let queued = thread.open.len().saturating_sub(1);
            facts.extend(thread.context.map(|percent| format!("context {percent}%")));
            facts.extend((queued > 0).then(|| format!("{queued} queued")));
        }
        let status = self.paint.dim(&view::one_line(&facts.join(" · "), view::size(std::io::stdout()).0 - 1));
        self.editor.print(&(done + remark), &[live.trim_end_matches('\n'), "\n", &status].concat());
    }
}
