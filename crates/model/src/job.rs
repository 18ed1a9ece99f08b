//! Jobs. Each is a stream like a thread's, whose turns are its runs, and whose tasks have threads of their own.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Ask, Dollars, Millis, Outcome, Prompt, Status};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum JobKind {
    Race,
    Flow,
    Batch,
    Landing,
}

impl std::fmt::Display for JobKind {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(f)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JobSpec {
    pub plan: Plan,
    /// What its tasks run with. In the log it has no environment.
    #[serde(default)]
    pub flags: Prompt,
    /// How many tasks run at once, in all and on one agent.
    pub parallel: Option<usize>,
    pub per_agent: Option<usize>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Plan {
    Race(Race),
    Flow(Flow),
    Batch(Batch),
    Landing(Landing),
}

impl Plan {
    pub fn kind(&self) -> JobKind {
        match self {
            Self::Race(_) => JobKind::Race,
            Self::Flow(_) => JobKind::Flow,
            Self::Batch(_) => JobKind::Batch,
            Self::Landing(_) => JobKind::Landing,
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Race {
    pub agents: Vec<String>,
    /// Globs, or `none`. Without any, the usual tests and their settings are protected.
    pub protect: Vec<String>,
    pub first: bool,
    pub judge: Option<String>,
    /// The agent that reconciles the attempts. The empty name stands for the judge, or else the first.
    pub blend: Option<String>,
}

/// A file as the user wrote it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Document {
    pub name: String,
    pub text: String,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Flow {
    pub file: Document,
    pub inputs: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Batch {
    pub file: Document,
    /// Without one, each row has a `prompt`.
    pub template: Option<String>,
    /// Those that share the rows which name none.
    pub agents: Vec<String>,
    pub schema: Option<Value>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Landing {
    /// The id of a thread with a worktree, or of a race.
    pub thread: String,
    /// An attempt's agent or number, in place of the winner.
    pub attempt: Option<String>,
    pub branch: Option<String>,
    pub message: Option<String>,
    /// The agent that a conflict is handed to.
    pub resolve: Option<String>,
    pub no_check: bool,
}

/// What a job will do, as far as that is known before it starts.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Outline {
    pub title: String,
    /// How many attempts, steps or rows it has.
    pub total: u64,
    /// How many of them earlier runs have done.
    pub done_before: u64,
    /// A flow's, each after those that it needs.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<StepOutline>,
}

impl Outline {
    /// The key of the `job_memo` that has it, at the start of each run.
    pub const MEMO: &str = "outline";
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct StepOutline {
    pub name: String,
    pub does: String,
    pub needs: Vec<String>,
    /// The loop that runs it.
    pub within: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TaskKind {
    Attempt,
    Step,
    Row,
    /// Something that one of those needs, such as a check.
    #[default]
    Part,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct TaskInfo {
    /// Unique within its job.
    pub key: String,
    pub label: String,
    pub kind: TaskKind,
    /// The job's run that last worked on it.
    pub run: u32,
    /// Absent until it has ended.
    pub outcome: Option<Outcome>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worker: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thread: Option<String>,
    /// Absent between two tries.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub turn: Option<u32>,
    /// What it is doing, other than the work itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub phase: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ask: Option<Box<Ask>>,
    /// An agent's last message or a command's stdout, as text unless a schema was given.
    #[serde(skip_serializing_if = "Value::is_null")]
    pub output: Value,
    #[serde(with = "crate::rfc3339")]
    #[schemars(with = "String")]
    pub started: Millis,
    pub duration_ms: u64,
    pub cost: Option<Dollars>,
    pub tokens: Option<u64>,
    /// How many turns it has had in all, and how many of this run's have had to be followed by another.
    pub tries: u32,
    pub setbacks: u32,
    /// What the next try is told of the last.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry: Option<String>,
    #[serde(flatten)]
    pub proof: Option<Proof>,
    /// What there is to land.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub products: Vec<Product>,
}

impl TaskInfo {
    /// An attempt has an outcome before that is examined, and may yet lose it.
    pub fn ended_as(&self) -> Option<Outcome> {
        self.outcome.filter(|_| self.phase.is_none())
    }

    pub fn is_done(&self) -> bool {
        self.outcome == Some(Outcome::Done)
    }
}

/// What a race found out about an attempt.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Proof {
    /// Whether the check passed with the protected paths restored.
    pub check: Option<bool>,
    /// The protected paths that it changed, and whether the check passed with its own versions of them.
    pub protected: Vec<String>,
    pub own_check: Option<bool>,
    pub files: u64,
    pub added: u64,
    pub removed: u64,
    /// How much there is to read outside the protected paths, in lines, and whether it changed one that was there.
    pub size: u64,
    pub edits_tests: bool,
    /// Why it cannot win by itself, whatever the check says.
    pub barred: Option<String>,
}

/// The changes in a thread's worktree, less the files that a check left there.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Product {
    pub thread: String,
    /// The trees before and after the check ran on the base.
    pub litter: Option<(String, String)>,
}

/// What a run came to, besides its outcome.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct JobResult {
    /// An agent as it was given, or `blend`.
    pub winner: Option<String>,
    /// The key of that attempt.
    pub attempt: Option<String>,
    /// A race's merged answer, a flow's output, or the files that were landed.
    pub output: Value,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Tally {
    pub done: u64,
    pub failed: u64,
    pub cost: Option<Dollars>,
    pub tokens: Option<u64>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JobInfo {
    pub id: String,
    pub kind: JobKind,
    pub project: std::path::PathBuf,
    pub status: Status,
    pub runs: u32,
    /// How its latest run ended.
    pub outcome: Option<Outcome>,
    pub detail: Option<String>,
    pub hint: Option<String>,
    pub duration_ms: u64,
    #[serde(with = "crate::rfc3339")]
    #[schemars(with = "String")]
    pub updated: Millis,
    #[serde(flatten)]
    pub outline: Outline,
    #[serde(flatten)]
    pub tally: Tally,
    #[serde(flatten)]
    pub result: JobResult,
    /// A list of jobs has neither of these. Of a batch, only the first rows that are not done are among the tasks.
    pub attempts: Vec<TaskInfo>,
    pub tasks: Vec<TaskInfo>,
}

/// An agent's record in a project's races.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Standing {
    pub agent: String,
    pub races: u64,
    pub wins: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ResultsFormat {
    /// A batch's rows, each with its result.
    Csv,
    Tsv,
    JsonLines,
    /// Any job's attempts, steps or rows, as a [`TaskInfo`] on each line.
    Tasks,
}
