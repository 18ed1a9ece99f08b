//! Following one thread's events into a view, with asks answered on the terminal and Ctrl-C attended to.

use std::future::pending;
use std::task::Poll;
use std::time::Duration;

use bytes::Bytes;
use segue_client::Client;
use segue_model::{Command, Ending, Environment, Error, ErrorKind, Event, EventQuery, Header, Outcome, Record, Result};
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::prompter::Prompter;
use crate::view::{self, View};

const FRAME: Duration = Duration::from_millis(100);

pub enum Until {
    /// What is in the log now has been read.
    LogEnds,
    /// Only this turn's events are shown, and Ctrl-C cancels it.
    TurnEnds(u32),
    /// These turns have ended, and any that are prompted meanwhile.
    Idle(Vec<u32>),
    Never,
}

pub struct Follow {
    pub thread: String,
    pub after: u64,
    pub until: Until,
    pub view: Option<View>,
    pub prompter: Option<Prompter>,
    pub interrupts: Option<Interrupts>,
    /// Though nothing else is shown, the user is told of an ask that holds the turn up.
    pub names_asks: bool,
    /// Brought to each daemon that takes over, in case the waiting work has lost its own.
    pub env: Option<Environment>,
}

#[derive(Default)]
pub struct Followed {
    /// The awaited turn's last line, and what it says.
    pub last: Option<(Bytes, Box<Ending>)>,
    interrupted: bool,
    /// The turns that were in the inbox, and that the user has now been shown.
    seen: Vec<u32>,
}

impl Followed {
    pub fn exit_code(&self) -> u8 {
        let unfinished = if self.interrupted { Outcome::Cancelled } else { Outcome::Done };
        self.last.as_ref().map_or(unfinished.exit_code(), |(_, ending)| ending.exit_code())
    }
}

pub struct Interrupts {
    signals: Vec<Signal>,
    /// One came while something else was being awaited.
    held: bool,
}

impl Interrupts {
    pub fn catch() -> Result<Self> {
        Ok(Self { signals: vec![signal(SignalKind::interrupt()).map_err(Error::internal)?], held: false })
    }

    /// CI ends a step with SIGTERM, and then the work is to end too.
    pub fn or_termination(mut self, wanted: bool) -> Result<Self> {
        self.signals.extend(wanted.then(|| signal(SignalKind::terminate())).transpose().map_err(Error::internal)?);
        Ok(self)
    }

    async fn receive(&mut self) {
        let any = |context: &mut std::task::Context| {
            if self.signals.iter_mut().any(|signal| signal.poll_recv(context).is_ready()) {
                Poll::Ready(())
            } else {
                Poll::Pending
            }
        };
        std::future::poll_fn(any).await;
    }

    pub async fn next(&mut self) {
        if !std::mem::take(&mut self.held) {
            self.receive().await;
        }
    }

    /// Awaits a call whose result is needed even after a Ctrl-C. A second one gives up on it.
    pub async fn outlast<T>(&mut self, call: impl Future<Output = T>) -> Option<T> {
        let mut call = std::pin::pin!(call);
        loop {
            tokio::select! {
                result = &mut call => return Some(result),
                () = self.receive() => if std::mem::replace(&mut self.held, true) { return None },
            }
        }
    }
}

impl Follow {
    pub fn new(thread: String, after: u64, until: Until) -> Self {
        Self { thread, after, until, view: None, prompter: None, interrupts: None, names_asks: false, env: None }
    }

    pub async fn run(mut self, client: Client) -> Result<Followed> {
        let (mut other, mut followed) = (client.twin(), self.follow(client).await);
        if let Some(turns) =
            followed.as_mut().ok().map(|followed| std::mem::take(&mut followed.seen)).filter(|turns| !turns.is_empty())
        {
            // At worst they stay in the inbox.
            let _ = other.command::<()>(Command::Seen { thread: self.thread.clone(), turns }).await;
        }
        let flushed = self.view.as_mut().map_or(Ok(()), View::finish);
        followed.and_then(|followed| flushed.map(|()| followed)).map_err(|error| match (&error.hint, &self.until) {
            (None, Until::TurnEnds(_)) if error.kind != ErrorKind::NotFound => {
                error.hint(format!("The turn goes on. Follow it with: segue watch {}", self.thread))
            }
            _ => error,
        })
    }

    async fn follow(&mut self, client: Client) -> Result<Followed> {
        // Commands are sent from tasks, so that Ctrl-C is heard even if the daemon does not answer.
        let (commands, mut calls) = (client.twin(), tokio::task::JoinSet::new());
        let live = !matches!(self.until, Until::LogEnds);
        let mut events = client.events(EventQuery::of(&self.thread, self.after, live));
        if let (Some(env), Until::TurnEnds(turn)) = (self.env.take(), &self.until) {
            events = events.on_reconnect(Command::Wake { thread: self.thread.clone(), turn: Some(*turn), env });
        }
        let mut followed = Followed::default();
        let mut frames = tokio::time::interval_at(tokio::time::Instant::now() + FRAME, FRAME);
        frames.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Skip);
        let animated = live && self.view.as_ref().is_some_and(View::is_animated);
        loop {
            let asking = self.prompter.as_ref().is_some_and(Prompter::is_asking);
            tokio::select! {
                biased;
                () = async { if let Some(interrupts) = &mut self.interrupts { interrupts.next().await } else { pending().await } } => {
                    let again = std::mem::replace(&mut followed.interrupted, true);
                    let (Until::TurnEnds(turn), false) = (&self.until, again) else { return Ok(followed) };
                    self.view.iter_mut().for_each(View::clear);
                    view::tell(&format!("{}Cancelling. Press Ctrl-C again to leave without waiting.", if asking { "\n" } else { "" }));
                    let (mut client, cancel) = (commands.twin(), Command::Cancel { thread: self.thread.clone(), turn: Some(*turn) });
                    calls.spawn(async move { client.command::<segue_model::Cancelled>(cancel).await.map(drop) });
                }
                (ask, answer) = async { if let Some(prompter) = &mut self.prompter { prompter.answer().await } else { pending().await } } => {
                    let mut client = commands.twin();
                    calls.spawn(async move { client.command(Command::Answer { ask, answer }).await });
                }
                Some(Ok(Err(error))) = calls.join_next() => {
                    // An ask that is not found was answered elsewhere first, as the next events will show.
                    if error.kind != ErrorKind::NotFound {
                        return Err(error);
                    }
                }
                _ = frames.tick(), if animated && !asking => self.view.iter_mut().for_each(View::animate),
                lines = events.next() => {
                    let Some(lines) = lines? else { return Ok(followed) };
                    if self.take(&lines, &mut followed)? {
                        return Ok(followed);
                    }
                    if let Some(prompter) = self.prompter.as_mut().filter(|prompter| prompter.has_news()) {
                        self.view.as_mut().map_or(Ok(()), View::finish)?;
                        prompter.show_next();
                    }
                }
            }
        }
    }

    /// Shows whole lines of events, and tells whether the last one that matters was among them.
    fn take(&mut self, lines: &Bytes, followed: &mut Followed) -> Result<bool> {
        let (mut start, mut over, mut waiting) = (0, false, vec![]);
        for end in memchr::memchr_iter(b'\n', lines) {
            let line = &lines[std::mem::replace(&mut start, end + 1)..=end];
            let Some(header) = Header::peek(line) else { continue };
            if matches!(self.until, Until::TurnEnds(turn) if header.turn != Some(turn)) {
                continue;
            }
            let event = || serde_json::from_slice::<Record>(line).map(|record| record.event);
            if let Some(prompter) =
                self.prompter.as_mut().filter(|_| header.kind.starts_with("ask_") || header.kind == "task_update")
            {
                prompter.note(event()?);
            }
            match (self.names_asks && header.kind.starts_with("ask_")).then(event).transpose()? {
                Some(Event::AskOpened { ask }) => waiting.push(ask),
                Some(Event::AskClosed { id, .. }) => waiting.retain(|ask| ask.id != id),
                _ => {}
            }
            if let Some(view) = &mut self.view {
                view.show(header.kind, line, self.prompter.as_ref().is_some_and(Prompter::can_ask))?;
            }
            if header.kind == "turn_ended" && matches!(event(), Ok(Event::TurnEnded(ending)) if ending.unseen) {
                followed.seen.extend(header.turn);
            }
            match (&mut self.until, header.kind) {
                (Until::TurnEnds(_), "turn_ended") => {
                    let Event::TurnEnded(ending) = event()? else { continue };
                    followed.last = Some((lines.slice_ref(line), ending));
                    over = true;
                }
                (Until::Idle(open), "prompt") => open.extend(header.turn),
                (Until::Idle(open), "turn_ended") => {
                    open.retain(|turn| Some(*turn) != header.turn);
                    over = open.is_empty();
                }
                _ => {}
            }
            if over {
                break;
            }
        }
        for ask in waiting {
            view::tell(&format!(
                "It waits for your answer: {}\nSee `segue inbox`, or: segue approve {}",
                ask.subject(),
                ask.id
            ));
        }
        // A job's other tasks go on while one is asking, and what they print must wait.
        let asking = self.prompter.as_ref().is_some_and(Prompter::is_asking);
        self.view.as_mut().filter(|view| !(asking && view.is_of_job())).map_or(Ok(()), View::flush).map(|()| over)
    }
}
