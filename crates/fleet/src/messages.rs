//! The messages. Workers and submitters may be of different versions, so a new field needs a default.

use std::path::PathBuf;

use segue_model::{Answer, Ending, Prompt};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

/// Names one piece of work for a worker: a turn of a job's thread, or what follows its failed check.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Ticket {
    /// The job, in a form that no other submitter's has.
    pub lane: String,
    pub thread: String,
    pub turn: u32,
    pub round: u32,
}

impl Ticket {
    pub(crate) fn subject(&self, kind: &str) -> String {
        format!("segue.job.{}.{kind}.{}.{}.{}", self.lane, self.thread, self.turn, self.round)
    }

    pub(crate) fn in_subject(subject: &str) -> Option<Self> {
        let [_, _, lane, _, thread, turn, round] = subject.split('.').collect::<Vec<_>>()[..] else { return None };
        Some(Self { lane: lane.into(), thread: thread.into(), turn: turn.parse().ok()?, round: round.parse().ok()? })
    }
}

#[derive(Serialize, Deserialize)]
pub struct Task {
    pub ticket: Ticket,
    /// It has no environment.
    pub prompt: Prompt,
    /// Where the submitter has the files, so that paths can be put in either's terms, and where in that it works.
    pub root: PathBuf,
    pub below: PathBuf,
    /// Outside git there are none.
    pub files: Option<Files>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Files {
    /// Tells repositories apart, so that a worker can keep what it has of each.
    pub repository: String,
    /// The bundles that lead to the commit, each with the commit that it holds. They are objects in the store.
    pub bundles: Vec<(String, String)>,
    pub shallow: Vec<String>,
    /// Its tree is the files to begin with.
    pub commit: String,
    /// What is to be checked out.
    pub head: String,
}

#[derive(Serialize, Deserialize)]
pub struct Report {
    /// Tells one worker's go at the task from another's. Its parts count from 0.
    pub delivery: String,
    pub part: u64,
    /// The first part has the worker's id and name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub worker: Option<(String, String)>,
    /// Lines of the worker's log.
    #[serde(default)]
    pub events: Vec<Box<RawValue>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub end: Option<End>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct End {
    pub ending: Ending,
    /// Absent if no file has changed.
    pub made: Option<Made>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Made {
    pub bundle: String,
    pub commit: String,
}

/// All that the submitter has to say about a task, in place of what it said before.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Orders {
    pub cancel: bool,
    pub answers: Vec<(String, Answer)>,
}
