use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Answers, Ask, AskOption, Choices, Ending, Millis, OnAsk, Origin, Rule, Scope, Settings, Snapshot};

/// The stream of events that belong to no thread.
pub const HOME_STREAM: &str = "home";

/// Who caused an event.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Actor {
    User,
    Agent,
    Rule,
    #[serde(other)]
    Segue,
}

impl Actor {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::User => "user",
            Self::Agent => "agent",
            Self::Rule => "rule",
            Self::Segue => "segue",
        }
    }
}

/// An event with its place in the log.
#[derive(Debug, Clone, PartialEq, Deserialize)]
pub struct Record {
    pub seq: u64,
    pub thread: String,
    #[serde(with = "crate::rfc3339")]
    pub time: Millis,
    pub actor: Actor,
    /// Absent for what happens between turns.
    #[serde(default)]
    pub turn: Option<u32>,
    #[serde(flatten)]
    pub event: Event,
}

/// The fields that lead every line of the log, read without touching the rest, which may be megabytes.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
pub struct Header<'a> {
    pub seq: u64,
    #[serde(default)]
    pub turn: Option<u32>,
    #[serde(skip)]
    pub kind: &'a str,
}

impl<'a> Header<'a> {
    /// The names that an agent's own fields must never take.
    pub const FIELDS: [&'static str; 7] = ["seq", "thread", "time", "actor", "turn", "type", "subagent"];

    pub fn peek(line: &'a [u8]) -> Option<Self> {
        const TYPE: &[u8] = br#","type":""#;
        let at = line.windows(TYPE.len()).position(|window| window == TYPE)?;
        let rest = &line[at + TYPE.len()..];
        let kind = std::str::from_utf8(&rest[..memchr::memchr(b'"', rest)?]).ok()?;
        let lead = [&line[..at], b"}"].concat();
        let Header { seq, turn, .. } = serde_json::from_slice(&lead).ok()?;
        Some(Self { seq, turn, kind })
    }
}

/// What the log holds. The agent's own updates have the names and fields of ACP v2.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum Event {
    ThreadCreated {
        name: Option<String>,
        project: PathBuf,
        settings: Settings,
        /// The job that it is a task of.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        job: Option<String>,
    },
    /// This stream is a job's, and this is what its runs do from here on.
    JobPlanned {
        spec: Box<crate::JobSpec>,
    },
    /// Something that a job has found out or decided, and must not find out anew after a crash.
    JobMemo {
        key: String,
        value: Value,
    },
    /// The whole of a task, in place of what it was.
    TaskUpdate {
        task: Box<crate::TaskInfo>,
    },
    /// For the agents' record, which outlasts the race. A later one for the same race takes its place.
    Raced {
        race: String,
        project: PathBuf,
        agents: Vec<String>,
        winner: Option<String>,
    },
    /// What is left out stays, and the empty name takes the thread's away.
    Renamed {
        name: Option<String>,
        title: Option<String>,
    },
    /// The agent's own title for the conversation.
    Titled {
        title: String,
    },
    /// All before this is history that came from elsewhere. The thread goes on with these settings.
    Inherited {
        origin: Origin,
        settings: Settings,
    },
    /// It is frozen for a move, has moved, or without a departure, is thawed.
    Moving {
        departure: Option<crate::Departure>,
    },
    /// This home will never take the thread of that move.
    MoveRefused {
        transfer: String,
    },
    /// A worker has taken the turn.
    Assigned {
        worker: String,
    },
    ThreadClosed,
    ThreadRemoved {
        id: String,
    },
    /// `digest` is the SHA-256 of its token.
    DeviceAdded {
        device: Box<crate::Device>,
        digest: String,
    },
    DeviceRemoved {
        id: String,
    },
    ConfigChanged {
        key: String,
    },
    /// What an agent said of itself, when that differs from the last time.
    AgentSeen {
        agent: String,
        answers: Box<Answers>,
    },
    /// A project's configuration is trusted for as long as it has this digest, or without one, no longer.
    ProjectTrusted {
        file: PathBuf,
        digest: Option<String>,
    },
    Prompt {
        content: Vec<Value>,
        settings: Settings,
        on_ask: OnAsk,
        queued: bool,
    },
    /// What a queued prompt now says.
    PromptEdited {
        content: Vec<Value>,
    },
    QueueReordered {
        turns: Vec<u32>,
    },
    TurnStarted {
        settings: Settings,
    },
    /// A message for the turn that is running.
    Steered {
        content: Vec<Value>,
    },
    /// One leg of the turn has ended, and another begins.
    Continued {
        ending: Box<Ending>,
        settings: Settings,
    },
    Switched {
        from: String,
        to: String,
        reason: String,
    },
    /// The exact text that led the prompt.
    Briefed {
        agent: String,
        text: String,
    },
    /// How long all threads take an agent to be at its limit, and how often in a row it has hit it.
    Limited {
        agent: String,
        #[serde(with = "crate::rfc3339")]
        until: Millis,
        strikes: u32,
        /// The agent named that time.
        #[serde(default)]
        stated: bool,
    },
    SessionOpened {
        agent: String,
        session: String,
        cwd: PathBuf,
        how: Opening,
    },
    /// The agent took the user's choices. `model` is what the choice of a model came to.
    Configured {
        agent: String,
        choices: Choices,
        model: Option<String>,
    },
    /// The instructions went with the prompt, since the agent has no other way to take them.
    Instructed {
        digest: String,
    },
    AskOpened {
        ask: Box<Ask>,
    },
    /// The answer to an ask. Without an option, the ask was withdrawn. `by` names the person, or the rule.
    AskClosed {
        id: String,
        option: Option<AskOption>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        by: Option<String>,
        /// What was passed on to one of Segue's own tools, which reads it here.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        said: Option<String>,
    },
    /// The exact text that went before the prompt, and the digest of each memory in it. One that is gone has none.
    Reminded {
        agent: String,
        text: String,
        entries: std::collections::BTreeMap<String, Option<u32>>,
    },
    MemoryProposed {
        proposal: Box<crate::Proposal>,
    },
    /// `memory` is the entry that it became, if it was accepted.
    ProposalClosed {
        id: String,
        memory: Option<String>,
        by: String,
    },
    CaughtUp {
        projects: Vec<PathBuf>,
        #[serde(with = "crate::rfc3339")]
        until: Millis,
    },
    RulesSaved {
        rules: Vec<Rule>,
        scope: Scope,
    },
    RuleRemoved {
        rule: Box<Rule>,
    },
    /// The user has looked at these turns, which leave the inbox.
    Seen {
        turns: Vec<u32>,
    },
    /// A request that a rule answered at once.
    Decision {
        subject: String,
        tool_call_id: Option<String>,
        allowed: bool,
        rule: String,
    },
    /// A file that Segue wrote for the agent.
    FileWritten {
        path: PathBuf,
        patch: String,
    },
    /// Something that the user should know.
    Note {
        topic: Topic,
        text: String,
    },
    /// Output of the agent that is not part of the conversation.
    Diagnostic {
        text: String,
    },
    ScriptStarted {
        command: String,
        setup: bool,
    },
    ScriptEnded(Box<crate::Ran>),
    Snapshot(Box<Snapshot>),
    /// A job has merged this snapshot of the thread's worktree into the checkout.
    Landed {
        job: String,
        tree: String,
    },
    TurnEnded(Box<Ending>),
    /// The turn is no longer part of the conversation. `spared` files were left as it had left them.
    Undone {
        files: usize,
        spared: bool,
    },
    Redone {
        files: usize,
    },

    /// `subagent` is the session of the subagent whose words these are.
    AgentMessageChunk {
        message_id: Value,
        content: Value,
        subagent: Option<String>,
    },
    /// A whole message, in place of all that it had.
    AgentMessage {
        message_id: Value,
        content: Option<Vec<Value>>,
        subagent: Option<String>,
    },
    ToolCallContentChunk {
        tool_call_id: String,
        content: Value,
    },
    SubagentUpdate {
        session_id: String,
        title: Option<String>,
        state: Option<Value>,
    },
    Notice {
        title: String,
        description: Option<String>,
    },
    AgentThoughtChunk {
        message_id: Value,
        content: Value,
    },
    ToolCallUpdate(Map<String, Value>),
    PlanUpdate {
        plan: Value,
    },
    TerminalUpdate {
        terminal_id: String,
        command: Option<String>,
        output: Option<String>,
        exit_status: Option<Value>,
    },
    TerminalOutputChunk {
        terminal_id: String,
        text: String,
    },
    /// Any other update, and events of a later version.
    #[serde(other)]
    Other,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Opening {
    New,
    Resumed,
    Loaded,
    /// It was loaded, but showed none of its history.
    Blank,
    /// The agent copied another thread's session.
    Forked,
    /// It was begun outside Segue.
    Adopted,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Topic {
    /// The agent's session is gone, and a brief stands in for it.
    ContextRebuilt,
    Queued,
    Silence,
    /// The agent is retrying a failed call to its model.
    Retry,
    /// The agent did something that `--allow` does not cover, without asking.
    Unasked,
    /// A variable decides who pays for the turn.
    Billing,
    /// Something could not reach the agent in the form that it was given.
    Fallback,
    SignIn,
    /// The agent goes on working after the turn.
    Background,
    /// About what `diff` and `undo` will see.
    Files,
    /// A rule that cannot be enforced on this agent.
    Policy,
    #[serde(other)]
    Other,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_header_ignores_lookalikes_in_the_body() {
        let line = br#"{"seq":7,"thread":"t","time":"x","actor":"agent","type":"plan_update","plan":{"turn":3,"type":"turn_ended"}}"#;
        assert_eq!(Header::peek(line), Some(Header { seq: 7, turn: None, kind: "plan_update" }));
        assert_eq!(Header::peek(br#"{"error":{"kind":"internal"}}"#), None);
    }

    #[test]
    fn an_event_from_a_later_version_is_kept_apart() {
        let line = r#"{"seq":1,"thread":"t","time":"2027-01-02T09:00:00.000Z","actor":"device","type":"new","a":1}"#;
        assert_eq!(serde_json::from_str::<Record>(line).unwrap().event, Event::Other);
    }
}
