use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{Event, Millis, Outcome};

const TITLE_BYTES: usize = 120;

/// What an agent may do without asking.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", try_from = "String")]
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
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Settings {
    pub agent: String,
    pub allow: Allow,
    pub cwd: PathBuf,
    /// The worktree that holds `cwd`, or `cwd` itself outside git.
    pub root: PathBuf,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub add_dirs: Vec<PathBuf>,
}

/// An agent's own conversation, which a later process may pick up again.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SessionRef {
    pub agent: String,
    pub id: String,
    pub cwd: PathBuf,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    #[default]
    Idle,
    Queued,
    Running,
    /// An ask is waiting for a person.
    Waiting,
    Closed,
}

impl std::fmt::Display for Status {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// A thread at a glance, folded from its events.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ThreadInfo {
    pub id: String,
    pub name: Option<String>,
    pub title: String,
    pub project: PathBuf,
    #[serde(flatten)]
    pub settings: Settings,
    pub status: Status,
    /// How the latest finished turn ended.
    pub outcome: Option<Outcome>,
    pub turns: u32,
    pub running: Option<u32>,
    pub queued: u32,
    pub asks: u32,
    pub closed: bool,
    pub session: Option<SessionRef>,
    #[serde(with = "crate::rfc3339")]
    pub created: Millis,
    #[serde(with = "crate::rfc3339")]
    pub updated: Millis,
}

/// Where a turn lies in the log.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TurnInfo {
    pub turn: u32,
    pub first: u64,
    /// The `seq` of its `turn_ended`.
    pub last: Option<u64>,
}

impl ThreadInfo {
    /// Folds one event in, and tells whether it changed anything.
    pub fn apply(&mut self, time: Millis, turn: Option<u32>, event: &Event) -> bool {
        match event {
            Event::ThreadCreated { name, project, settings } => {
                (self.name, self.project, self.settings) = (name.clone(), project.clone(), settings.clone());
                self.created = time;
            }
            Event::Prompt { content, settings, .. } => {
                if self.title.is_empty() {
                    let text = content.iter().find_map(|block| block["text"].as_str()).unwrap_or_default();
                    self.title = crate::head(text.trim().lines().next().unwrap_or_default(), TITLE_BYTES).to_owned();
                }
                self.settings = settings.clone();
                self.turns = turn.unwrap_or(self.turns);
                self.queued += 1;
                self.closed = false;
            }
            Event::TurnStarted { .. } => {
                self.queued = self.queued.saturating_sub(1);
                self.running = turn;
            }
            Event::TurnEnded(ending) => {
                if self.running == turn {
                    self.running = None;
                } else {
                    self.queued = self.queued.saturating_sub(1);
                }
                self.outcome = Some(ending.outcome);
            }
            Event::SessionOpened { agent, session, cwd, .. } => {
                self.session = Some(SessionRef { agent: agent.clone(), id: session.clone(), cwd: cwd.clone() });
            }
            Event::AskOpened { .. } => self.asks += 1,
            Event::AskClosed { .. } => self.asks = self.asks.saturating_sub(1),
            Event::ThreadClosed => self.closed = true,
            _ => return false,
        }
        self.updated = time;
        self.status = match self {
            Self { asks: 1.., .. } => Status::Waiting,
            Self { running: Some(_), .. } => Status::Running,
            Self { queued: 1.., .. } => Status::Queued,
            Self { closed: true, .. } => Status::Closed,
            _ => Status::Idle,
        };
        true
    }
}
