//! One task: its turn here, the reports of that, and what it has made.

use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime};

use segue_fleet::{Claim, Delivery, End, Instructions, Made, Orders, ROLL_CALL, Reporter, Task};
use segue_model::{
    Accepted, Allow, Answer, Ask, Cancelled, Command, Ending, Error, ErrorKind, Event, EventQuery, Header, InboxRow,
    OptionKind, Outcome, Prompt, Record, Result, ThreadRef, Topic, rehomed, some_of,
};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::benches::{Bench, LeftBehind, remove_thread};
use crate::gate::Verdict;
use crate::{RETRY_PAUSE, Rest, Worker, lock};

/// After this many tasks in a row that found an agent signed out, it rests for this long.
const SIGNED_OUT: (u32, Duration) = (3, Duration::from_secs(300));
const MAX_WRITTEN: usize = 10_000;
/// After it has given a task up, a worker rests for up to this long, or it would spoil those that others could do.
const LONGEST_REST: Duration = Duration::from_secs(60);
/// A task that this many workers could not read fails.
const MAX_UNREAD: i64 = 3;
/// The submitter has no use for these, and some tell of this machine.
const KEPT_HERE: [&str; 13] = [
    "prompt",
    "turn_started",
    "session_opened",
    "configured",
    "instructed",
    "reminded",
    "briefed",
    "diagnostic",
    "snapshot",
    "state_update",
    "available_commands_update",
    "config_option_update",
    "user_message",
];

struct Turn<'a> {
    worker: &'a Worker,
    task: &'a Task,
    /// Its prompt, with the paths of this machine.
    sent: Prompt,
    /// The files that its tools say they have written.
    written: Vec<PathBuf>,
    bench: &'a mut Bench,
    cwd: PathBuf,
    /// The agent of the present leg.
    agent: String,
    /// What is to go with the next report.
    events: Vec<Box<RawValue>>,
    /// The asks that wait for the submitter.
    passed_on: Vec<Ask>,
    /// The first thing that it needed and could not have.
    stuck: Option<String>,
    is_cancelled: bool,
}

/// An event of the worker's own, as a line of a log.
fn line_of(actor: &str, event: Event) -> Option<Box<RawValue>> {
    let mut line = json!(event);
    let header = json!({"seq": 0, "thread": "", "time": segue_model::rfc3339::format(0).to_string(), "actor": actor});
    line.as_object_mut()?.extend(header.as_object()?.clone());
    serde_json::value::to_raw_value(&line).ok()
}

fn note(text: String) -> Vec<Box<RawValue>> {
    Vec::from_iter(line_of("segue", Event::Note { topic: Topic::Other, text }))
}

/// The prompt's words and rules, with the submitter's root as this machine's. An attachment stays as it is.
fn with_paths(prompt: &Prompt, from: &Path, to: &Path) -> Result<Prompt> {
    let mut prompt = prompt.clone();
    for text in prompt
        .content
        .iter_mut()
        .flat_map(Value::as_object_mut)
        .flatten()
        .filter(|(name, _)| matches!(name.as_str(), "text" | "uri"))
    {
        *text.1 = serde_json::from_str(&rehomed(&text.1.to_string(), from, to))?;
    }
    prompt.rules = serde_json::from_str(&rehomed(&serde_json::to_string(&prompt.rules)?, from, to))?;
    Ok(prompt)
}

fn written_in(line: &str) -> Vec<PathBuf> {
    let event: Value = serde_json::from_str(line).unwrap_or_default();
    let changes =
        event["content"].as_array().into_iter().flatten().filter_map(|item| item["changes"].as_array()).flatten();
    changes.chain([&event]).filter_map(|change| change["path"].as_str()).map(Into::into).collect()
}

impl Worker {
    pub(crate) async fn attend(&self, delivery: Delivery) {
        let task = match tokio::select! { task = delivery.task() => task, never = delivery.renew_lease() => never } {
            Ok(task) => task,
            Err(error) if error.kind != ErrorKind::Unavailable && delivery.count() >= MAX_UNREAD => {
                if let Some(ticket) = delivery.ticket()
                    && let Ok(Claim::Won(mut reporter)) =
                        self.fleet.claim(&ticket, (self.id.clone(), self.terms.name.clone())).await
                {
                    let ending = Ending::because(
                        Outcome::Failed,
                        format!("the worker {} cannot read the task: {error}", self.terms.name),
                    );
                    let _ = reporter
                        .send(vec![], Some(End { ending: ending.hint("Upgrade Segue there."), made: None }))
                        .await;
                }
                return delivery.finish().await;
            }
            Err(error) => {
                (self.tell)(&format!("A task cannot be read, and is left for another worker: {error}."));
                return delivery.hand_back(Some(ROLL_CALL)).await;
            }
        };
        // Its lease ran out while the server was away, and it is still running here.
        if !lock(&self.ledger).running.insert(task.ticket.clone()) {
            return;
        }
        self.changed.notify_one();
        let given_up = async {
            self.quitting.cancelled().await;
            tokio::time::sleep(2 * ROLL_CALL).await;
            Err(Error::internal("the worker was stopped"))
        };
        let result = tokio::select! { result = self.carry_out(&task) => result, result = given_up => result, never = delivery.renew_lease() => never };
        lock(&self.ledger).running.remove(&task.ticket);
        let name = &task.ticket.thread;
        match result {
            Ok(outcome) => {
                outcome.iter().for_each(|outcome| (self.tell)(&format!("{name}: {outcome}")));
                lock(&self.ledger).finished += u64::from(outcome.is_some());
                lock(&self.ledger).pause = Duration::ZERO;
                delivery.finish().await;
            }
            Err(error) => {
                (self.tell)(&format!("{name}: given up, since {error}"));
                if error.kind != ErrorKind::Forbidden {
                    self.rest();
                    delivery.hand_back((!self.quitting.is_cancelled()).then_some(RETRY_PAUSE)).await;
                }
            }
        }
    }

    /// Returns how it has ended, unless it had before. After an error, it is for another worker to start afresh.
    async fn carry_out(&self, task: &Task) -> Result<Option<Outcome>> {
        let Claim::Won(mut reporter) =
            self.fleet.claim(&task.ticket, (self.id.clone(), self.terms.name.clone())).await?
        else {
            return Ok(None);
        };
        let (events, end) = match self.work(task, &mut reporter).await {
            Ok(done) => done,
            Err(error) if matches!(error.kind, ErrorKind::Usage | ErrorKind::NotFound) => {
                (vec![], End { ending: error.into(), made: None })
            }
            Err(error) => {
                return reporter
                    .send(note(format!("The worker {} gave it up: {error}.", self.terms.name)), None)
                    .await
                    .and(Err(error));
            }
        };
        let outcome = end.ending.outcome;
        reporter.send(events, Some(end)).await.map(|()| Some(outcome))
    }

    async fn work(&self, task: &Task, reporter: &mut Reporter) -> Result<(Vec<Box<RawValue>>, End)> {
        let mut instructions = self.fleet.instructions(&task.ticket).await?;
        if instructions.latest().await.cancel {
            return Ok((vec![], End { ending: Ending::new(Outcome::Cancelled), made: None }));
        }
        let (mut bench, start) = self.benches.take(&self.fleet, task.files.as_ref()).await?;
        let (began, former) = (SystemTime::now(), bench.thread.take());
        let below = task.below.components().filter(|part| matches!(part, Component::Normal(_)));
        let cwd = below.fold(bench.dir.clone(), |dir, part| dir.join(part));
        let (agent, events, passed_on) = (task.prompt.agent.clone().unwrap_or_default(), vec![], vec![]);
        let sent = with_paths(&task.prompt, &task.root, &bench.dir)?;
        let mut turn = Turn {
            worker: self,
            task,
            sent,
            written: vec![],
            bench: &mut bench,
            cwd,
            agent,
            events,
            passed_on,
            stuck: None,
            is_cancelled: false,
        };
        let (ran, events, written) = (turn.run(reporter, &mut instructions).await, turn.events, turn.written);
        let ended = async {
            let (ending, mut events) = (ran?, events);
            let Some(files) = task.files.as_ref().filter(|_| bench.is_soiled()) else {
                return Ok((events, End { ending, made: None }));
            };
            let (harvest, left_behind) = bench.harvest(start, files.commit.clone(), began).await?;
            let made = match harvest {
                Some(harvest) => {
                    Some(Made { bundle: reporter.upload(harvest.bundle.path()).await?, commit: harvest.commit })
                }
                None => None,
            };
            let LeftBehind { mut lost, ignored } = left_behind;
            let is_ignored = |path: &&PathBuf| ignored.iter().any(|ignored| path.starts_with(bench.dir.join(ignored)));
            lost.extend(
                written
                    .iter()
                    .filter(is_ignored)
                    .filter_map(|path| Some(path.strip_prefix(&bench.dir).ok()?.display().to_string())),
            );
            lost.dedup();
            if !ignored.is_empty() {
                events.extend(note(format!("What git ignores has stayed on the worker: {}.", some_of(&ignored))));
            }
            if lost.is_empty() {
                return Ok((events, End { ending, made }));
            }
            let why = format!(
                "these are ignored by git, too large, or repositories of their own, and cannot come back: {}",
                some_of(&lost)
            );
            events.extend(note(format!("The work is not whole, since {why}.")));
            let ending = if ending.outcome == Outcome::Done {
                Ending { outcome: Outcome::Failed, detail: Some(why), ..ending }
            } else {
                ending
            };
            Ok::<_, Error>((events, End { ending, made }))
        };
        let ended = ended.await;
        // A turn that was given up may still be writing.
        let stray = bench.thread.take_if(|_| ended.is_err());
        for thread in [former, stray].into_iter().flatten() {
            remove_thread(&self.client, thread, &self.caller.env).await;
        }
        self.benches.put_back(bench);
        ended
    }

    fn rest(&self) {
        let mut ledger = lock(&self.ledger);
        ledger.pause = (ledger.pause * 2).clamp(2 * RETRY_PAUSE, LONGEST_REST);
        let until = Some(SystemTime::now() + ledger.pause);
        for agent in &self.terms.agents {
            let rest = ledger.rests.entry(agent.clone()).or_default();
            rest.until = rest.until.max(until);
        }
    }

    fn note_outcome(&self, agent: &str, outcome: Outcome) {
        let mut ledger = lock(&self.ledger);
        let rest = ledger.rests.entry(agent.into()).or_default();
        rest.signed_out = if outcome == Outcome::SignIn { rest.signed_out + 1 } else { 0 };
        if rest.signed_out >= SIGNED_OUT.0 && rest.left().is_none() {
            rest.until = Some(SystemTime::now() + SIGNED_OUT.1);
            (self.tell)(&format!(
                "{agent} is signed out, and takes no task for five minutes. Sign in with: segue agents login {agent}"
            ));
            self.changed.notify_one();
        }
    }
}

impl Turn<'_> {
    async fn run(&mut self, reporter: &mut Reporter, instructions: &mut Instructions) -> Result<Ending> {
        let (worker, mut prompt) = (self.worker, self.worker.admit(&self.sent, self.cwd.clone())?);
        // The directory may hold only what git ignores, and a link there may lead anywhere.
        let is_inside = |dir: &Path| dir.canonicalize().is_ok_and(|real| real.starts_with(&self.bench.dir));
        if !self.cwd.ancestors().find(|dir| dir.symlink_metadata().is_ok()).is_some_and(is_inside) {
            return Err(Error::usage("the task's directory lies outside its repository"));
        }
        std::fs::create_dir_all(&self.cwd).map_err(|error| Error::file("make", &self.cwd, error))?;
        prompt.upload_files();
        if prompt.allow > Some(Allow::Read) {
            self.bench.soil();
        }
        let Accepted { thread, turn, after } = worker.client.twin().command(Command::Prompt(prompt.into())).await?;
        self.bench.thread = Some(thread.clone());
        let wake = Command::Wake { thread: thread.clone(), turn: Some(turn), env: worker.caller.env.clone() };
        let mut events = worker
            .client
            .twin()
            .events(EventQuery { tether: true, ..EventQuery::of(&thread, after, true) })
            .on_reconnect(wake);
        let mut looks = tokio::time::interval_at(tokio::time::Instant::now() + 2 * ROLL_CALL, 2 * ROLL_CALL);
        looks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        let mut connections = worker.fleet.connections();
        loop {
            let orders = tokio::select! {
                lines = events.next() => {
                    let lines = lines.map_err(|error| Error::internal(error.message))?.unwrap_or_default();
                    if let Some(ending) = self.take(&lines).await? {
                        return self.conclude(ending);
                    }
                    self.report(reporter).await?;
                    continue;
                }
                orders = instructions.next() => orders,
                () = async { tokio::select! { _ = looks.tick() => {}, _ = connections.changed() => {} } } => {
                    reporter.check_standing().await?;
                    self.gate_delegates(&thread, reporter).await?;
                    instructions.latest().await
                }
                () = worker.quitting.cancelled() => return Err(Error::internal("the worker was stopped")),
            };
            self.obey(&thread, orders).await?;
        }
    }

    /// The threads that its agent has set to work ask in this machine's inbox, at which nobody looks.
    async fn gate_delegates(&mut self, thread: &str, reporter: &mut Reporter) -> Result<()> {
        let mut client = self.worker.client.twin();
        for row in client.inbox().await? {
            let InboxRow::Ask(open) = row else { continue };
            let asking = client.thread(&ThreadRef { thread: Some(open.thread), cwd: None }).await;
            let is_own =
                asking.is_ok_and(|asking| asking.settings.parent.is_some_and(|parent| parent.origin.0 == thread));
            if is_own && self.passed_on.iter().all(|ask| ask.id != open.ask.id) {
                self.gate(open.ask).await?;
            }
        }
        self.report(reporter).await
    }

    async fn report(&mut self, reporter: &mut Reporter) -> Result<()> {
        if self.events.is_empty() { Ok(()) } else { reporter.send(std::mem::take(&mut self.events), None).await }
    }

    async fn obey(&mut self, thread: &str, Orders { cancel, answers }: Orders) -> Result<()> {
        for (id, answer) in answers {
            let Some(ask) = self.passed_on.extract_if(.., |ask| ask.id == id).next() else { continue };
            // What was not offered cannot be chosen.
            let answer = match answer {
                Answer::Option(id) if ask.options.iter().any(|option| option.option_id == id) => Answer::Option(id),
                Answer::Option(_) | Answer::Always(_) => Answer::Deny,
                answer => answer,
            };
            self.answer(&id, answer).await?;
        }
        if cancel && !std::mem::replace(&mut self.is_cancelled, true) {
            self.worker
                .client
                .twin()
                .command::<Cancelled>(Command::Cancel { thread: thread.into(), turn: None })
                .await?;
        }
        Ok(())
    }

    async fn answer(&mut self, ask: &str, answer: Answer) -> Result<()> {
        let mut client = self.worker.client.twin();
        let answered = match client.command::<()>(Command::Answer { ask: ask.into(), answer }).await {
            // A rule here forbids it by now.
            Err(error) if error.kind == ErrorKind::Usage => {
                client.command(Command::Answer { ask: ask.into(), answer: Answer::Deny }).await
            }
            answered => answered,
        };
        answered.or_else(|error| if error.kind == ErrorKind::NotFound { Ok(()) } else { Err(error) })
    }

    /// Returns the turn's ending, if that is among the lines.
    async fn take(&mut self, lines: &[u8]) -> Result<Option<Ending>> {
        for line in String::from_utf8_lossy(lines).lines() {
            let Some(Header { kind, .. }) =
                Header::peek(line.as_bytes()).filter(|header| !KEPT_HERE.contains(&header.kind))
            else {
                continue;
            };
            let is_own = matches!(kind, "turn_ended" | "ask_opened" | "ask_closed" | "limited" | "continued");
            match is_own.then(|| serde_json::from_str::<Record>(line)).transpose()?.map(|record| record.event) {
                Some(Event::TurnEnded(ending)) => return Ok(Some(*ending)),
                Some(Event::AskOpened { ask }) => self.gate(*ask).await?,
                Some(Event::AskClosed { id, .. }) if self.passed_on.extract_if(.., |ask| ask.id == id).count() == 0 => {
                }
                Some(Event::Limited { agent, until, .. }) => {
                    let until = Some(SystemTime::UNIX_EPOCH + Duration::from_millis(until));
                    lock(&self.worker.ledger)
                        .rests
                        .insert(agent.split(':').next().unwrap_or_default().into(), Rest { until, signed_out: 0 });
                }
                Some(Event::Continued { ending, settings }) => {
                    self.agent.clone_from(&settings.agent);
                    let settings = segue_model::Settings {
                        agent: settings.agent,
                        choices: settings.choices,
                        ..Default::default()
                    };
                    self.events.extend(line_of("segue", Event::Continued { ending, settings }));
                }
                _ if matches!(kind, "tool_call_update" | "file_written" | "decision") => {
                    // Whatever its permissions, a tool may have written.
                    self.bench.soil();
                    self.written
                        .extend(written_in(line).into_iter().take(MAX_WRITTEN.saturating_sub(self.written.len())));
                    self.events.push(RawValue::from_string(rehomed(line, &self.bench.dir, &self.task.root))?);
                }
                _ => self.events.push(RawValue::from_string(line.into())?),
            }
        }
        Ok(None)
    }

    async fn gate(&mut self, mut ask: Ask) -> Result<()> {
        self.bench.soil();
        let verdict = match self.worker.judge(&ask, &self.sent, &self.agent, &self.cwd).await? {
            Verdict::Allow(_) | Verdict::Ask
                if self.task.files.is_none() && ask.action == segue_model::Action::Write =>
            {
                Verdict::Deny { why: "outside git, no file comes back from a worker".into(), is_stuck: true }
            }
            verdict => verdict,
        };
        let (allowed, rule) = match verdict {
            Verdict::Ask => {
                // A yes that lasts would let later requests pass this gate unseen.
                ask.options.retain(|option| option.kind != OptionKind::AllowAlways);
                self.events.extend(line_of("agent", Event::AskOpened { ask: ask.clone().into() }));
                self.passed_on.push(ask);
                return Ok(());
            }
            Verdict::Allow(rule) => (true, rule),
            Verdict::Deny { why, is_stuck } => {
                self.stuck =
                    self.stuck.take().or(is_stuck.then(|| format!("{why}: {}", segue_model::title_of(ask.subject()))));
                (false, why)
            }
        };
        let decision = Event::Decision {
            subject: segue_model::head(ask.subject(), 500).into(),
            tool_call_id: ask.tool_call_id,
            allowed,
            rule,
        };
        self.events.extend(line_of("rule", decision));
        self.answer(&ask.id, if allowed { Answer::Approve } else { Answer::Deny }).await
    }

    fn conclude(&mut self, ending: Ending) -> Result<Ending> {
        self.worker.note_outcome(&self.agent, ending.outcome);
        match (ending.outcome, self.stuck.take()) {
            (Outcome::Interrupted, _) => {
                Err(Error::internal(ending.detail.unwrap_or("its turn was interrupted".into())))
            }
            (outcome, Some(why))
                if !self.is_cancelled
                    && !matches!(outcome, Outcome::SignIn | Outcome::Limit | Outcome::Crashed | Outcome::TimedOut) =>
            {
                let hint = "A task may do what both its job and its worker allow, with --allow or --allow-command.";
                Ok(Ending { outcome: Outcome::NeedsApproval, detail: Some(why), ..ending }.hint(hint))
            }
            _ => Ok(ending),
        }
    }
}
