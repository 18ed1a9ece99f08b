use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Budget, Dollars, Ending, Event, Millis, Opening, Origin, Outcome, Rule, Snapshot};

const TITLE_BYTES: usize = 120;
/// Beyond this many, a session may be told of a memory twice.
const MAX_MEMORIES: usize = 500;

/// What an agent may do without asking.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", try_from = "String")]
#[schemars(!try_from)]
pub enum Allow {
    #[default]
    Read,
    Edit,
    All,
}

impl std::str::FromStr for Allow {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().to_lowercase().as_str() {
            "read" => Ok(Self::Read),
            "edit" => Ok(Self::Edit),
            "all" => Ok(Self::All),
            _ => Err(format!("`{text}` is not one of read, edit and all")),
        }
    }
}

impl TryFrom<String> for Allow {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl std::fmt::Display for Allow {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// What a thread keeps from turn to turn.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Settings {
    /// A job has none, and neither has a turn that only runs its check.
    pub agent: String,
    pub allow: Allow,
    pub cwd: PathBuf,
    /// The worktree that holds `cwd`, or `cwd` itself outside git.
    pub root: PathBuf,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub add_dirs: Vec<PathBuf>,
    #[serde(flatten)]
    pub choices: Choices,
    /// Instructions that add to the agent's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub system: Option<String>,
    /// Files that list MCP servers. Their content may be secret, so it is read anew for each turn.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub mcp_configs: Vec<PathBuf>,
    /// Where a remote agent works, on its own machine.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remote_cwd: Option<PathBuf>,
    /// Agents to move on to after a limit, a sign-in failure or a crash.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub fallback: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub allow_commands: Vec<String>,
    /// The user's choice. Without one, only an agent that never asks is confined.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sandbox: Option<bool>,
    pub enforcement: Enforcement,
    /// For each turn.
    #[serde(skip_serializing_if = "Budget::is_none")]
    pub budget: Budget,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worktree: Option<Worktree>,
    /// A shell line that must pass, and how often a failure goes back to the agent. The next turn keeps neither.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub check: Option<String>,
    #[serde(skip_serializing_if = "is_zero")]
    pub retries: u32,
    /// The digest of a project's configuration that is trusted for this turn alone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trusted: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<crate::Parent>,
    /// For this turn alone.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub turn_rules: Vec<Rule>,
    /// A worker runs the turn, and its events are passed on here.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub on_worker: bool,
}

fn is_zero(number: &u32) -> bool {
    *number == 0
}

/// One that Segue made for a thread.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Worktree {
    pub dir: PathBuf,
    /// The top of the checkout that it came from, and where in that the user was.
    pub checkout: PathBuf,
    pub started_in: PathBuf,
    pub port: u16,
    /// The snapshot that it started from.
    pub base: String,
}

/// What holds an agent to the policy.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Enforcement {
    /// Only that the agent asks.
    #[default]
    Asking,
    /// The system holds the outer boundary, and the finer rules hold as far as the agent asks.
    Sandbox,
    /// The system holds the outer boundary, and the agent never asks.
    SandboxOnly,
    Nothing,
}

impl Enforcement {
    pub fn is_confined(self) -> bool {
        matches!(self, Self::Sandbox | Self::SandboxOnly)
    }
}

impl std::fmt::Display for Enforcement {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(match self {
            Self::Asking => "as far as it asks",
            Self::Sandbox => "in a sandbox",
            Self::SandboxOnly => "in a sandbox, with no finer rules",
            Self::Nothing => "with nothing enforced",
        })
    }
}

impl Settings {
    /// The agent with its model, as a user writes them. A limit may hold for one model only.
    pub fn runner(&self) -> String {
        self.choices.model.as_ref().map_or(self.agent.clone(), |model| format!("{}:{model}", self.agent))
    }
}

/// What the user chose among the agent's options, as they typed it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Choices {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub options: BTreeMap<String, String>,
}

impl Choices {
    pub const TIERS: [&str; 3] = ["fast", "standard", "premium"];

    pub fn tier(model: &str) -> Option<&'static str> {
        Self::TIERS.into_iter().find(|tier| tier.eq_ignore_ascii_case(model))
    }

    /// What still means something to another agent.
    pub fn portable(&self) -> Self {
        Self { model: self.model.clone().filter(|model| Self::tier(model).is_some()), ..Self::default() }
    }

    /// The empty mode takes the older one away.
    pub fn overlaid(mut self, mut newer: Self) -> Self {
        // These two can be written either way, and the later way must win.
        newer.model = newer.options.remove("model").or(newer.model);
        newer.mode = newer.options.remove("mode").or(newer.mode);
        self.options.extend(newer.options);
        let mode = newer.mode.or(self.mode).filter(|mode| !mode.is_empty());
        Self { model: newer.model.or(self.model), mode, options: self.options }
    }
}

/// An agent's own conversation, which a later process may pick up again.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SessionRef {
    pub agent: String,
    pub id: String,
    pub cwd: PathBuf,
    /// A hash of the instructions that it was last given in a message.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub instructed: Option<String>,
    /// The last leg that it ran. It was told of all before that.
    #[serde(default)]
    pub knows: u32,
    /// It may have heard of the turns up to this one, `without` those that were undone at the time.
    #[serde(default)]
    pub horizon: u32,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub without: Vec<u32>,
    #[serde(default)]
    pub opened: Millis,
    /// The digest of each memory that it was told of.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub memories: BTreeMap<String, u32>,
    /// What it has cost so far, unless it began elsewhere and has not said since.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost: Option<Dollars>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    #[default]
    Idle,
    Queued,
    Running,
    /// An ask is waiting for a person.
    Waiting,
    /// It is frozen for a move that has not finished.
    Moving,
    Closed,
}

impl std::fmt::Display for Status {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// A thread at a glance, folded from its events.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ThreadInfo {
    pub id: String,
    pub name: Option<String>,
    pub title: String,
    /// The user chose the title, so no agent changes it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub retitled: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<Origin>,
    /// What it is, if it is a job.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kind: Option<crate::JobKind>,
    /// The job that it is a task of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job: Option<String>,
    pub project: PathBuf,
    #[serde(flatten)]
    pub settings: Settings,
    pub status: Status,
    /// How the latest finished turn ended.
    pub outcome: Option<Outcome>,
    pub turns: u32,
    pub running: Option<u32>,
    pub queued: u32,
    /// The turns that wait, in the order in which they will run.
    pub queue: Vec<u32>,
    /// The turns that were taken back, the latest of them last.
    #[serde(default)]
    pub undone: Vec<u32>,
    /// How many legs have begun. A leg is one agent's stretch of one turn.
    pub legs: u32,
    /// The agent of the latest leg, which may be a fallback.
    pub working: Option<String>,
    pub asks: u32,
    /// Those that an "always" saved for this thread.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rules: Vec<Rule>,
    pub closed: bool,
    /// With one, it takes no more work here.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub departure: Option<crate::Departure>,
    /// The worktree whose setup has passed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub set_up: Option<PathBuf>,
    #[serde(default)]
    pub set_up_at: Millis,
    /// The latest check that a prompt has had, which a landing runs too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_check: Option<String>,
    /// The job that last landed its worktree in the checkout, and the snapshot that it took from there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub landed: Option<(String, String)>,
    /// Each agent's latest session, with the one that was opened last at the end.
    pub sessions: Vec<SessionRef>,
    /// The choices that the agent last accepted, to which the thread returns after one that it refused.
    #[serde(default)]
    pub accepted: Choices,
    #[serde(with = "crate::rfc3339")]
    #[schemars(with = "String")]
    pub created: Millis,
    #[serde(with = "crate::rfc3339")]
    #[schemars(with = "String")]
    pub updated: Millis,
}

/// Where a turn lies in the log.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TurnInfo {
    pub turn: u32,
    pub first: u64,
    /// The `seq` of its `turn_ended`.
    pub last: Option<u64>,
    /// It was neither cancelled in the queue nor refused for its flags.
    pub ran: bool,
    pub snapshot: Option<Snapshot>,
    /// Its undo left the files that its tool calls do not account for.
    pub spared: bool,
}

/// A text's first line, cut to the size of a title.
pub fn title_of(text: &str) -> String {
    crate::head(text.trim().lines().next().unwrap_or_default(), TITLE_BYTES).trim_end().to_owned()
}

impl ThreadInfo {
    /// Folds one event in, and tells whether it changed anything.
    pub fn apply(&mut self, time: Millis, turn: Option<u32>, event: &Event) -> bool {
        match event {
            Event::JobPlanned { spec } => self.kind = Some(spec.plan.kind()),
            Event::ThreadCreated { name, project, settings, job } => {
                self.job.clone_from(job);
                (self.name, self.project, self.settings) = (name.clone(), project.clone(), settings.clone());
                self.created = time;
            }
            Event::Prompt { content, settings, .. } => {
                if self.title.is_empty() {
                    let text = content.iter().find_map(|block| block["text"].as_str()).unwrap_or_default();
                    self.title = title_of(text);
                }
                if self.settings.agent != settings.agent {
                    self.accepted = self.accepted.portable();
                }
                self.settings = settings.clone();
                self.last_check = settings.check.clone().or(self.last_check.take());
                self.turns = turn.unwrap_or(self.turns);
                self.queue.extend(turn);
                self.closed = false;
            }
            Event::Renamed { name, title } => {
                self.name = name.clone().or(self.name.take()).filter(|name| !name.is_empty());
                self.retitled |= title.is_some();
                self.title = title.clone().unwrap_or(std::mem::take(&mut self.title));
            }
            Event::Titled { title } if !self.retitled => self.title.clone_from(title),
            Event::Inherited { origin, settings } => {
                (self.origin, self.settings) = (Some(origin.clone()), settings.clone());
                // A command from a bundle must never run.
                (self.accepted, self.last_check) = Default::default();
            }
            Event::Undone { .. } => self.undone.extend(turn),
            Event::Redone { .. } => self.undone.retain(|undone| Some(*undone) != turn),
            Event::QueueReordered { turns } => self.queue.clone_from(turns),
            Event::TurnStarted { settings } => {
                self.queue.retain(|queued| Some(*queued) != turn);
                self.running = turn;
                self.begin_leg(settings);
            }
            Event::Continued { ending, settings } => {
                self.end_leg(ending);
                self.begin_leg(settings);
            }
            Event::TurnEnded(ending) => {
                if self.running.take_if(|running| Some(*running) == turn).is_some() {
                    self.end_leg(ending);
                }
                self.queue.retain(|queued| Some(*queued) != turn);
                self.outcome = Some(ending.outcome);
                if ending.misuse && turn == Some(self.turns) {
                    self.settings.choices = self.accepted.clone();
                }
            }
            Event::SessionOpened { agent, session, cwd, how } => {
                let old = self.session_on(agent).filter(|_| matches!(how, Opening::Resumed | Opening::Loaded));
                let (instructed, knows) = old.map(|old| (old.instructed.clone(), old.knows)).unwrap_or_default();
                let has_past = matches!(how, Opening::Forked | Opening::Adopted);
                let fresh = (time, BTreeMap::new(), (!has_past).then(Dollars::default));
                let (opened, memories, cost) = old.map_or(fresh, |old| (old.opened, old.memories.clone(), old.cost));
                let knows = if has_past { self.legs } else { knows };
                let (agent, id, cwd) = (agent.clone(), session.clone(), cwd.clone());
                let (horizon, without) = (self.turns, self.undone_up_to(self.turns));
                self.sessions.retain(|old| old.agent != agent);
                self.sessions.push(SessionRef {
                    agent,
                    id,
                    cwd,
                    instructed,
                    knows,
                    horizon,
                    without,
                    opened,
                    memories,
                    cost,
                });
            }
            Event::Reminded { agent, entries, .. } => {
                for SessionRef { memories, .. } in self.sessions.iter_mut().filter(|session| session.agent == *agent) {
                    memories.retain(|id, _| !entries.contains_key(id));
                    let room = MAX_MEMORIES.saturating_sub(memories.len());
                    memories
                        .extend(entries.iter().filter_map(|(id, digest)| Some((id.clone(), (*digest)?))).take(room));
                }
            }
            Event::Instructed { digest } => {
                self.sessions.last_mut().into_iter().for_each(|session| session.instructed = Some(digest.clone()))
            }
            Event::Configured { agent, choices, .. } => {
                if *agent == self.settings.agent {
                    self.accepted = choices.clone();
                }
            }
            Event::RulesSaved { rules, scope: crate::Scope::Thread } => self.rules.extend(rules.iter().cloned()),
            Event::RuleRemoved { rule } => self.rules.retain(|kept| kept != &**rule),
            Event::ScriptEnded(ran) if ran.setup && ran.passed => {
                self.set_up = self.settings.worktree.as_ref().map(|worktree| worktree.dir.clone());
                self.set_up_at = time + 1;
            }
            Event::Landed { job, tree } => self.landed = Some((job.clone(), tree.clone())),
            Event::AskOpened { .. } => self.asks += 1,
            Event::AskClosed { .. } => self.asks = self.asks.saturating_sub(1),
            Event::ThreadClosed => self.closed = true,
            Event::Moving { departure } => {
                self.closed = departure.as_ref().is_some_and(|departure| departure.there.is_some());
                self.departure.clone_from(departure);
            }
            _ => return false,
        }
        (self.updated, self.queued) = (time, self.queue.len() as u32);
        self.status = match self {
            Self { asks: 1.., .. } => Status::Waiting,
            Self { running: Some(_), .. } => Status::Running,
            Self { queued: 1.., .. } => Status::Queued,
            Self { closed: true, .. } => Status::Closed,
            Self { departure: Some(_), .. } => Status::Moving,
            _ => Status::Idle,
        };
        true
    }

    /// The turn that a worker is running for it.
    pub fn away(&self) -> Option<u32> {
        self.running.filter(|_| self.settings.on_worker)
    }

    /// The agent's session, unless an undo or a redo has changed the turns that it remembers.
    pub fn session_on(&self, agent: &str) -> Option<&SessionRef> {
        self.sessions
            .iter()
            .find(|session| session.agent == agent && session.without == self.undone_up_to(session.horizon))
    }

    pub fn undone_up_to(&self, horizon: u32) -> Vec<u32> {
        let mut turns: Vec<_> = self.undone.iter().copied().filter(|turn| *turn <= horizon).collect();
        turns.sort_unstable();
        turns
    }

    fn begin_leg(&mut self, settings: &Settings) {
        self.legs += 1;
        self.working = Some(settings.agent.clone());
    }

    fn end_leg(&mut self, ending: &Ending) {
        // A session that an undo has put out of date was not the one that ran.
        let Some(ran) = self.working.as_ref().and_then(|agent| self.session_on(agent)).cloned() else { return };
        let without = self.undone_up_to(self.turns);
        for session in self.sessions.iter_mut().filter(|session| **session == ran) {
            session.knows = if ending.unheard { session.knows } else { self.legs };
            session.cost = ending.session_cost.or(session.cost);
            // What it may have missed now counts as changed, and is sent again.
            session.memories.values_mut().filter(|_| ending.unheard).for_each(|digest| *digest = 0);
            (session.horizon, session.without) = (self.turns, without.clone());
        }
    }
}
