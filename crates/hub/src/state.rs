//! A thread's work in progress, which is committed with its events.
//!
//! A newer daemon reads what an older one wrote, so a new field needs a default. Environments are never in here: they
//! are named by fingerprint, and live in the memory of the daemon and a keeper.

use std::collections::VecDeque;
use std::path::PathBuf;

use segue_acp::RequestId;
use segue_agents::{Attempt, Session};
use segue_config::Limits;
use segue_keeper::Exit;
use segue_model::{Ask, Ending, Millis, OnAsk, Settings};
use segue_repo::Toolchain;
use segue_sandbox::Bounds;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

pub type EnvKey = u64;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    pub queue: VecDeque<Job>,
    pub turn: Option<Turn>,
    /// A turn that is over but for its last snapshot. The next waits for it.
    pub closing: Option<Closing>,
    pub agent: Option<LiveAgent>,
    /// Keepers that were told to end, or were lost, and whose trees are not yet known to be gone.
    pub leaving: Vec<Leaving>,
    pub limits: Limits,
    /// The user was told that the work waits for an environment.
    pub stranded: bool,
}

/// A prompt that is to run. Its content is in the log.
#[derive(Debug, Serialize, Deserialize)]
pub struct Job {
    pub turn: u32,
    /// Those of the agent that it runs on.
    pub settings: Settings,
    /// The agent that was chosen, and then its fallbacks. It is empty if the turn has nowhere to go.
    pub chain: Vec<Settings>,
    pub wait_for_reset: bool,
    pub on_ask: OnAsk,
    pub detached: bool,
    /// A job follows it, and tells the user itself how it ended.
    pub is_task: bool,
    pub keeps_stdout: bool,
    pub timeout: Option<u64>,
    pub env: EnvKey,
    pub meta: serde_json::Map<String, serde_json::Value>,
    pub trace: Option<crate::spans::Trace>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Turn {
    pub job: Job,
    pub started: Millis,
    /// Since when it has had a process that fits, if it has one.
    pub placed: Option<Millis>,
    /// From here on the prompt may have acted, and is never sent again.
    pub sent: bool,
    pub attempt: Attempt,
    /// A launch of this leg was struck from the attempt, but its notes are in the log.
    #[serde(default)]
    pub started_over: bool,
    pub stop: Option<Stop>,
    /// The first thing that was rejected because nobody could be asked.
    pub rejected: Option<String>,
    /// How long a silence the user was last told of.
    pub silence_told: Millis,
    /// How it ends, once the processes that are leaving have gone.
    pub ending: Option<Box<Ending>>,

    /// Its place in the chain, the places that have failed, and those of them that hit a limit.
    pub at: usize,
    pub spent: Vec<usize>,
    pub limited: Vec<usize>,
    /// It waits until then for a limit to lift.
    pub parked: Option<Millis>,
    /// It was told to stop, so no leg follows this one.
    pub last_leg: bool,
    /// This leg is not the first.
    pub continuing: bool,
    /// This leg is only for messages that the last one could not take.
    pub follows_up: bool,
    /// Messages that steer it, of which the agent has the first `carried`.
    pub steers: Vec<Vec<serde_json::Value>>,
    pub carried: usize,
    pub briefed: bool,
    /// The session is owed a brief that could not go with this prompt.
    pub uninformed: bool,
    pub watch: Option<Watch>,
    /// The agent turned the prompt away, and with it the memory that the log says it was sent.
    pub turned_away: bool,
    /// By the legs that have ended.
    pub spent_so_far: segue_model::Spent,
    pub script: Option<Script>,
    /// This leg's check has run, and this many failures have gone back to the agent.
    pub proven: bool,
    pub retried: u32,
}

/// A worktree's setup or a turn's check, while it runs.
#[derive(Debug, Serialize, Deserialize)]
pub struct Script {
    pub process: Process,
    pub line: String,
    pub started: Millis,
    /// The end of it.
    pub output: Vec<u8>,
    pub exit: Option<Exit>,
    /// How the leg ends if it passes. A setup has none.
    pub proves: Option<Box<Ending>>,
}

/// How a turn's changes to its worktree are found out.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Watch {
    pub toolchain: Toolchain,
    /// The first snapshot. Until it is in, no prompt goes out.
    pub before: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Closing {
    pub job: Job,
    pub ending: Box<Ending>,
    pub watch: Watch,
}

impl Turn {
    pub fn new(job: Job, started: Millis, at: usize) -> Self {
        Self {
            job,
            started,
            placed: None,
            sent: false,
            attempt: Attempt::default(),
            started_over: false,
            stop: None,
            rejected: None,
            silence_told: 0,
            ending: None,
            at,
            spent: vec![],
            limited: vec![],
            parked: None,
            last_leg: false,
            continuing: false,
            follows_up: false,
            steers: vec![],
            carried: 0,
            briefed: false,
            uninformed: false,
            watch: None,
            turned_away: false,
            script: None,
            proven: false,
            retried: 0,
            spent_so_far: Default::default(),
        }
    }

    /// Notes that the agent has the first `count` steers. A later leg may need them again, but not at the price of
    /// storing a large attachment with every commit.
    pub fn carry(&mut self, count: usize) {
        const KEPT_BYTES: usize = 64 << 10;
        let count = count.min(self.steers.len());
        for block in self.steers.iter_mut().take(count).skip(self.carried).flatten() {
            if block.to_string().len() > KEPT_BYTES {
                let text = segue_model::excerpt(&segue_model::media::describe(block));
                *block = serde_json::json!({"type": "text", "text": text});
            }
        }
        self.carried = count;
    }

    pub fn next_leg(&mut self, follows_up: bool) {
        (self.placed, self.sent, self.stop, self.attempt) = (None, false, None, Attempt::default());
        (self.continuing, self.follows_up, self.silence_told) = (true, follows_up, 0);
        (self.proven, self.started_over) = (false, false);
    }
}

/// The agent was asked to stop.
#[derive(Debug, Serialize, Deserialize)]
pub struct Stop {
    pub ending: Box<Ending>,
    pub force_at: Millis,
}

/// A process under a keeper.
#[derive(Debug, Serialize, Deserialize)]
pub struct Process {
    pub keeper: String,
    pub command: Vec<String>,
    pub cwd: PathBuf,
    pub env: EnvKey,
    /// How much of its output is accounted for in the log.
    pub offset: u64,
}

/// Writes that the process may not have had yet.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Outbox {
    pub last: u64,
    pub frames: VecDeque<(u64, Box<RawValue>)>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct LiveAgent {
    pub process: Process,
    pub outbox: Outbox,
    pub setup: String,
    /// The sandbox of the agent and its terminals.
    pub bounds: Option<Bounds>,
    /// Those of its latest turn, which also govern what it does between turns.
    pub settings: Settings,
    pub on_ask: OnAsk,
    pub session: Session,
    /// How much it had written to stderr when the turn began.
    pub stderr_mark: u64,
    /// The size of the largest message that it was sent in this turn.
    pub largest_write: usize,
    pub asks: Vec<Pending>,
    pub grants: Vec<Grant>,
    pub writes: Vec<PlannedWrite>,
    #[serde(default)]
    pub referrals: Vec<Referral>,
    pub terminals: Vec<Terminal>,
    pub terminals_made: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Leaving {
    pub keeper: String,
    pub grace: Millis,
    pub outbox: Outbox,
}

/// A request that waits for a person.
#[derive(Debug, Serialize, Deserialize)]
pub struct Pending {
    pub request: RequestId,
    pub ask: Ask,
    pub deed: Deed,
}

impl Pending {
    pub fn new(request: RequestId, ask: Ask, deed: Deed) -> Self {
        Self { request, ask, deed }
    }

    /// When something next happens to it by itself.
    pub fn due(&self) -> Option<Millis> {
        [self.ask.allows_at, self.ask.rejects_at].into_iter().flatten().min()
    }
}

/// What a yes sets off.
#[derive(Debug, Serialize, Deserialize)]
pub enum Deed {
    /// The agent acts by itself.
    Permit,
    /// The agent is told what was filled in.
    Elicit(Option<serde_json::Value>),
    /// A process of the agent reads the answer from the log, with what a person wrote.
    Consult(Option<String>),
    Read {
        root: PathBuf,
        path: PathBuf,
        line: Option<usize>,
        limit: Option<usize>,
    },
    Write(FileWrite),
    Run(Box<TerminalPlan>),
}

/// A person's yes, which also covers the callback that carries the action out.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Grant {
    pub what: Granted,
    /// They chose an option that lasts, so it is not used up.
    pub lasting: bool,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Granted {
    Read(PathBuf),
    Write(PathBuf),
    Command(String),
}

/// A write that was allowed. It is committed first, so that a repeat after a crash still knows what it changes.
#[derive(Debug, Serialize, Deserialize)]
pub struct PlannedWrite {
    pub request: RequestId,
    pub write: FileWrite,
    pub patch: String,
}

/// A read or a write that an editor is to do.
#[derive(Debug, Serialize, Deserialize)]
pub struct Referral {
    pub request: RequestId,
    pub deed: Deed,
    pub patch: String,
    /// The id under which this daemon has sent it.
    #[serde(skip)]
    pub sent: Option<u64>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct FileWrite {
    /// The directory that the write cannot leave.
    pub root: PathBuf,
    pub path: PathBuf,
    pub content: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct TerminalPlan {
    pub process: Process,
    /// The command as a person reads it.
    pub line: String,
    pub output_limit: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Terminal {
    pub id: String,
    pub plan: TerminalPlan,
    pub turn: Option<u32>,
    pub exit: Option<Exit>,
    pub killed: bool,
    /// Its keeper died, and is among those that are leaving.
    pub lost: bool,
    pub exit_waiters: Vec<RequestId>,
    pub kill_waiters: Vec<RequestId>,
}

impl Outbox {
    pub fn bytes(&self) -> usize {
        self.frames.iter().map(|(_, frame)| frame.get().len()).sum()
    }
}

impl State {
    pub fn has_processes(&self) -> bool {
        self.agent.is_some() || self.script().is_some() || !self.leaving.is_empty()
    }

    pub fn is_empty(&self) -> bool {
        !self.has_processes() && !self.has_work()
    }

    pub fn has_work(&self) -> bool {
        self.running().is_some() || !self.queue.is_empty()
    }

    /// The job whose turn has started and not ended.
    pub fn running(&self) -> Option<&Job> {
        self.turn.as_ref().map(|turn| &turn.job).or(self.closing.as_ref().map(|closing| &closing.job))
    }

    pub fn watch(&self) -> Option<&Watch> {
        self.closing.as_ref().map(|closing| &closing.watch).or_else(|| self.turn.as_ref()?.watch.as_ref())
    }

    pub fn script(&self) -> Option<&Script> {
        self.turn.as_ref()?.script.as_ref()
    }

    pub fn terminals(&self) -> impl Iterator<Item = &Terminal> {
        self.agent.iter().flat_map(|agent| &agent.terminals).filter(|terminal| !terminal.lost)
    }

    /// Terminals come first: after a restart, their output must be in before the agent can ask for it.
    pub fn keepers(&self) -> impl Iterator<Item = &String> {
        let terminals = self.terminals().map(|terminal| &terminal.plan.process.keeper);
        let agent = self.agent.iter().map(|agent| &agent.process.keeper);
        terminals
            .chain(agent)
            .chain(self.script().map(|script| &script.process.keeper))
            .chain(self.leaving.iter().map(|leaving| &leaving.keeper))
    }

    /// The environments that are still needed.
    pub fn env_keys(&self) -> impl Iterator<Item = EnvKey> {
        let jobs = self.running().into_iter().chain(&self.queue).map(|job| job.env);
        let asked = self.agent.iter().flat_map(|agent| &agent.asks).filter_map(|pending| match &pending.deed {
            Deed::Run(plan) => Some(&plan.process),
            _ => None,
        });
        let running =
            self.terminals().map(|terminal| &terminal.plan.process).chain(self.script().map(|script| &script.process));
        jobs.chain(self.agent.iter().map(|agent| &agent.process).chain(running).chain(asked).map(|process| process.env))
    }
}
