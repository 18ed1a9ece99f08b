use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Allow, Answer, Choices, Settings, Undo};

/// Half of the largest frame, which leaves room for the rest of the request.
pub const MAX_PROMPT_BYTES: usize = 16 << 20;

/// A prompt, with room for its caller's environment.
pub const MAX_BODY_BYTES: usize = MAX_PROMPT_BYTES + (4 << 20);

/// A command with the id that makes it safe to repeat.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Request {
    pub id: String,
    #[serde(flatten)]
    pub command: Command,
}

impl Request {
    /// Its id is then set apart from other devices' and other kinds of command's, so that only a true repeat is one.
    pub fn parse(json: &[u8], device: Option<&crate::Device>) -> crate::Result<Self> {
        const MAX_BYTES: usize = 200;
        #[derive(Deserialize)]
        struct Kind {
            r#type: String,
        }
        let malformed = |error| crate::Error::usage(format!("the command is malformed: {error}"));
        let Self { id, command } = serde_json::from_slice(json).map_err(malformed)?;
        let Kind { r#type } = serde_json::from_slice(json).map_err(malformed)?;
        match id.len() {
            1..=MAX_BYTES => {
                Ok(Self { id: format!("{type}-{}-{id}", device.map_or("", |device| &device.id)), command })
            }
            _ => Err(crate::Error::usage(format!("a command's id has 1 to {MAX_BYTES} bytes"))),
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum Command {
    /// Replies with [`Accepted`]. The others reply with `null`, unless they say otherwise.
    Prompt(Box<Prompt>),
    /// Starts the agent that this prompt would run on, and sends nothing. Replies with [`Warmed`].
    Warm(Box<Prompt>),
    /// Brings an environment to queued prompts that lost theirs.
    /// With a `turn`, it does so only while that turn has not ended.
    Wake {
        thread: String,
        turn: Option<u32>,
        #[serde(default)]
        env: Environment,
    },
    /// Cancels one turn, or the running one and all that are queued. Replies with [`Cancelled`].
    Cancel {
        thread: String,
        turn: Option<u32>,
    },
    /// Changes the waiting prompts, or only looks. Replies with each [`QueuedPrompt`], in order.
    Queue {
        thread: String,
        change: Option<QueueChange>,
    },
    Close {
        thread: String,
    },
    /// With an environment that has git, the thread's snapshots and worktree go too. Replies with what became of that, if it had one.
    Remove {
        thread: String,
        #[serde(default)]
        env: Environment,
    },
    /// What is left out stays, and the empty name takes the thread's away.
    Rename {
        thread: String,
        name: Option<String>,
        title: Option<String>,
    },
    /// What one turn did to the files, or all that stand. Replies with a [`crate::Diff`].
    Diff {
        thread: String,
        turn: Option<u32>,
        #[serde(default)]
        without_patch: bool,
        #[serde(default)]
        env: Environment,
    },
    /// Replies with [`crate::Undid`].
    Undo(Undo),
    /// Makes a thread of another's turns up to `turn`, or the last that ended. Replies with the new thread.
    Fork {
        thread: String,
        turn: Option<u32>,
        name: Option<String>,
        #[serde(default)]
        caller: Caller,
    },
    /// Asks the installed agents for their sessions. Replies with [`crate::OwnSessions`].
    Sessions {
        #[serde(default)]
        here: bool,
        #[serde(default)]
        caller: Caller,
    },
    /// Makes a thread of an agent's own session, and replies with it. `session` is `AGENT/ID`, or `AGENT` or nothing for
    /// the latest in the caller's project.
    Adopt {
        session: Option<String>,
        name: Option<String>,
        #[serde(default)]
        caller: Caller,
    },
    /// Writes over `file`, which exists. Replies with [`crate::Exported`].
    Export {
        thread: String,
        file: PathBuf,
        #[serde(default)]
        markdown: bool,
        #[serde(default)]
        env: Environment,
    },
    /// Replies with [`crate::Imported`].
    Import {
        file: PathBuf,
        name: Option<String>,
        #[serde(default)]
        caller: Caller,
    },
    /// Checks a bundle, and replies with [`crate::BundledPatch`].
    BundledPatch {
        file: PathBuf,
    },
    Answer {
        ask: String,
        answer: Answer,
    },
    /// Takes turns of a thread out of the inbox.
    Seen {
        thread: String,
        turns: Vec<u32>,
    },
    /// Looks at the policy that a prompt would run under, or takes a rule out of it.
    Policy {
        under: Box<Prompt>,
        question: PolicyQuestion,
    },
    /// In the project at `cwd`, or for an agent's process, in its thread's. Replies with [`crate::Memories`].
    Memory {
        #[serde(default)]
        cwd: PathBuf,
        request: crate::MemoryRequest,
    },
    /// Replies with the [`crate::News`] of each project that has any.
    CatchUp {
        within: Option<PathBuf>,
        span_ms: Option<u64>,
    },
    /// Waits for a rule or a person, and replies with [`crate::Consulted`].
    Consult {
        #[serde(default)]
        cwd: PathBuf,
        about: crate::Consultation,
    },
    /// Replies with [`crate::Servers`]. `listed` is one of them and its tools, for the cache.
    Servers {
        #[serde(default)]
        caller: Caller,
        listed: Option<(String, Vec<Value>)>,
    },
    /// Replies with a [`crate::Passage`] of one of the project's threads.
    Read {
        #[serde(default)]
        cwd: PathBuf,
        thread: Option<String>,
        turn: Option<u32>,
        #[serde(default)]
        offset: usize,
    },
    /// From an agent's process. Replies with a [`crate::Delegate`].
    Delegate {
        request: crate::Delegation,
    },
    /// Replies with [`Accepted`], whose thread is the job.
    StartJob(Box<crate::JobSpec>),
    /// Checks a job without starting it, and replies with its [`crate::Outline`].
    OutlineJob(Box<crate::JobSpec>),
    /// Runs a job again, less what is done. Of `flags`, only the environment, `onAsk`, `detached` and `trust` count.
    /// A flow may come with a mended file. Replies with [`Accepted`].
    ResumeJob {
        job: String,
        flags: Box<Prompt>,
        flow: Option<crate::Flow>,
    },
    /// Writes over `file`, which exists. With a `turn`, a thread may stand for a job of that one task.
    JobResults {
        job: String,
        turn: Option<u32>,
        file: PathBuf,
        format: crate::ResultsFormat,
    },
    /// Removes the worktrees of a job that has ended, and replies with how many there were.
    PruneJob {
        job: String,
        #[serde(default)]
        env: Environment,
    },
    /// Ends the processes of a thread or job that has no work left, and the daemon if nothing else needs it.
    /// Replies with whether that is leaving.
    Release {
        thread: String,
    },
    AddAgent(Box<NewAgent>),
    /// Tries agents, or all that are installed, as far as a new session. Replies with a [`crate::Checkup`] of each.
    /// With `refresh`, it replies at once with none, and tries only those whose answers are old.
    Probe {
        agents: Vec<String>,
        #[serde(default)]
        caller: Caller,
        #[serde(default)]
        refresh: bool,
    },
    /// Replies with a [`crate::Login`]. What the agent says meanwhile appears as notes in the home stream.
    Login {
        agent: String,
        method: Option<String>,
        #[serde(default)]
        caller: Caller,
    },
    /// Replies with the end of the thread's traffic, as lines of text.
    Wire {
        thread: String,
    },
    /// Trusts the configuration of the project at `cwd` as it is now, or stops to. Replies with [`Trusted`].
    Trust {
        #[serde(default)]
        cwd: PathBuf,
        #[serde(default)]
        revoke: bool,
    },
    RemoveAgent {
        name: String,
    },
    /// Sets a key of the user's configuration, or removes it when there is no value.
    SetConfig {
        key: String,
        value: Option<String>,
    },
    /// Replies with a [`crate::ServerRow`] of each MCP server.
    ListServers {
        #[serde(default)]
        caller: Caller,
    },
    /// Replies with a [`crate::Credential`], which is not kept: a repeat adds another device.
    AddDevice {
        name: String,
        access: crate::Access,
    },
    /// By its id or its name.
    RemoveDevice {
        device: String,
    },
    /// Replies with an [`crate::Offer`].
    OfferPairing {
        access: crate::Access,
    },
    /// Trades an offer's code for a [`crate::Credential`].
    Pair(crate::Pairing),
    /// Has the device that sends it get push messages, or without a subscription, no more.
    Subscribe {
        subscription: Option<crate::Subscription>,
    },
    /// Ends every agent, then the daemon.
    StopDaemon,
    /// Ends the daemon alone, so that another can take over its agents.
    ExitDaemon,
}

impl Command {
    pub fn prompt_mut(&mut self) -> Option<&mut Prompt> {
        match self {
            Self::Prompt(prompt)
            | Self::Warm(prompt)
            | Self::Policy { under: prompt, .. }
            | Self::ResumeJob { flags: prompt, .. } => Some(prompt),
            Self::StartJob(spec) | Self::OutlineJob(spec) => Some(&mut spec.flags),
            _ => None,
        }
    }

    /// Gives a device's command its listener's environment, and its directory unless it names one.
    pub fn stand_in(&mut self, listener: &Caller) {
        let (cwd, env) = match self {
            Self::Wake { env, .. }
            | Self::Remove { env, .. }
            | Self::Diff { env, .. }
            | Self::Export { env, .. }
            | Self::PruneJob { env, .. }
            | Self::Undo(Undo { env, .. }) => (None, Some(env)),
            Self::Fork { caller, .. }
            | Self::Sessions { caller, .. }
            | Self::Adopt { caller, .. }
            | Self::Import { caller, .. }
            | Self::Servers { caller, .. }
            | Self::ListServers { caller }
            | Self::Probe { caller, .. }
            | Self::Login { caller, .. } => (Some(&mut caller.cwd), Some(&mut caller.env)),
            Self::Memory { cwd, .. } | Self::Consult { cwd, .. } | Self::Read { cwd, .. } | Self::Trust { cwd, .. } => {
                (Some(cwd), None)
            }
            other => other.prompt_mut().map(|prompt| (&mut prompt.cwd, &mut prompt.env)).unzip(),
        };
        cwd.into_iter().filter(|cwd| cwd.as_os_str().is_empty()).for_each(|cwd| cwd.clone_from(&listener.cwd));
        env.into_iter().for_each(|env| env.clone_from(&listener.env));
    }

    /// Whether it changes nothing, starts nothing and shows no setting.
    pub fn only_looks(&self) -> bool {
        use crate::MemoryRequest::{List, Search};
        matches!(
            self,
            Self::Diff { .. }
                | Self::Queue { change: None, .. }
                | Self::Read { .. }
                | Self::Memory { request: List { .. } | Search { .. }, .. }
        )
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Prompt {
    pub target: Target,
    /// ACP content blocks.
    pub content: Vec<Value>,
    /// Files from a device, which are stored and go after the content.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub uploads: Vec<Upload>,
    /// The caller's directory.
    pub cwd: PathBuf,
    /// Whether `cwd` was asked for by name, so that it moves a thread that works elsewhere.
    pub cwd_chosen: bool,
    pub add_dirs: Vec<PathBuf>,
    pub agent: Option<String>,
    pub allow: Option<Allow>,
    /// The empty list takes the thread's away.
    pub allow_commands: Option<Vec<String>>,
    pub sandbox: Option<bool>,
    pub budget: Option<crate::Budget>,
    pub worktree: bool,
    pub check: Option<String>,
    pub retries: u32,
    #[serde(flatten)]
    pub choices: Choices,
    /// Instructions. The empty string takes the thread's away.
    pub system: Option<String>,
    pub role: Option<String>,
    pub mcp_configs: Vec<PathBuf>,
    pub remote_cwd: Option<PathBuf>,
    /// For the `_meta` of this turn's requests.
    pub meta: serde_json::Map<String, Value>,
    /// Agents to move on to, each perhaps with a model. The empty list takes the thread's away.
    pub fallback: Option<Vec<String>>,
    pub wait_for_reset: bool,
    /// The prompt is for the turn that is running, if one is.
    pub steer: bool,
    pub on_ask: OnAsk,
    /// Nobody will follow the turn, so its end goes to the inbox.
    pub detached: bool,
    pub timeout_ms: Option<u64>,
    /// The checkout's configuration is trusted for this turn, as it is now.
    pub trust: bool,
    pub env: Environment,
    #[serde(skip)]
    pub inner: Inner,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Upload {
    pub name: String,
    /// Base64.
    pub data: String,
}

/// The part of a prompt that only the daemon can fill in.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Inner {
    /// The digest of a configuration that is trusted for it.
    pub trusted: Option<String>,
    pub parent: Option<crate::Parent>,
    pub assignment: Option<Assignment>,
}

/// What makes a prompt a job's task.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Assignment {
    pub job: String,
    /// The id of its thread, which is made if it is new.
    pub thread: String,
    pub work: Work,
    /// The snapshot that a new worktree starts from, in place of the checkout as it is.
    pub from: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Work {
    #[default]
    Agent,
    /// No agent is started, and only the check runs.
    Check,
    /// The same, and its stdout is kept whole.
    Command,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    #[default]
    New,
    /// A thread's id, or a name within the project, which is made if it is new.
    Named(String),
    /// The latest thread in the caller's directory.
    Latest,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct NewAgent {
    pub name: String,
    pub command: Vec<String>,
    pub like: Option<String>,
    pub env: BTreeMap<String, String>,
    pub url: Option<String>,
    pub token_env: Option<String>,
    pub remote_cwd: Option<PathBuf>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum QueueChange {
    /// Replaces the text. Attachments stay.
    Edit {
        turn: u32,
        text: String,
    },
    /// Place 1 runs next.
    Move {
        turn: u32,
        place: usize,
    },
    Remove {
        turn: u32,
    },
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum PolicyQuestion {
    /// Replies with [`crate::PolicyInfo`].
    List,
    /// Replies with an [`crate::Explanation`].
    Explain { ask: Box<crate::Ask> },
    /// Adds the rules of a file, and replies with a [`crate::Retrial`] of each of the project's latest asks.
    Try { file: PathBuf },
    /// By its place in the list, from 1. Replies with the rule.
    Remove { number: usize },
    /// Adds a rule to the user's configuration.
    Add { rule: Box<crate::Rule> },
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct QueuedPrompt {
    pub turn: u32,
    pub agent: String,
    pub text: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Trusted {
    pub file: PathBuf,
    /// What in it needs trust.
    pub grants: Vec<String>,
}

/// Where a command comes from.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Caller {
    pub cwd: PathBuf,
    pub env: Environment,
}

/// What becomes of a request that no rule allows.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnAsk {
    /// It waits for a person.
    #[default]
    Wait,
    /// Nobody can answer: it is rejected and the turn ends as `needs_approval`.
    Reject,
    /// It is rejected on purpose, and the turn is judged as usual.
    DenyRest,
}

/// A caller's variables. They are held in memory only, and never shown.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Environment(pub BTreeMap<String, String>);

impl Environment {
    /// The caller's mask for new files travels among its variables, in octal, and is taken out before a process starts.
    pub const UMASK: &str = "SEGUE_UMASK";

    /// So do a session's MCP servers, as JSON, since they hold secrets too.
    pub const MCP_SERVERS: &str = "SEGUE_MCP_SERVERS";

    /// Inside a sandbox, the only socket of Segue's that can be reached.
    pub const SOCKET: &str = "SEGUE_SOCKET";

    pub fn umask(&self) -> Option<u16> {
        u16::from_str_radix(self.get(Self::UMASK)?, 8).ok()
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }
}

impl std::fmt::Debug for Environment {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "Environment({} variables)", self.0.len())
    }
}

/// The prompt is in the log and will run.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Accepted {
    pub thread: String,
    pub turn: u32,
    /// A cursor that lies just before the turn's first event.
    pub after: u64,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Warmed {
    /// The thread that the prompt would go to, unless it would make one.
    pub thread: Option<String>,
    pub settings: Settings,
    /// The names of the agent's own slash commands, once it has told them.
    pub commands: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Cancelled {
    pub turns: Vec<u32>,
    /// The agent was at work outside any turn.
    pub background: bool,
}

/// A thread as a person names it: an id, a name within the project of `cwd`, or else the latest in `cwd`.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct ThreadRef {
    pub thread: Option<String>,
    pub cwd: Option<PathBuf>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ThreadQuery {
    /// Only the threads of the project that holds this directory.
    pub within: Option<PathBuf>,
    pub closed: bool,
    pub limit: Option<u32>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct EventQuery {
    /// Stream ids, joined by commas. Empty means every stream.
    pub streams: String,
    pub after: u64,
    /// Whether to stay and receive new events.
    pub follow: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DaemonStatus {
    pub running: bool,
    pub pid: Option<u32>,
    pub version: Option<String>,
    /// Threads with a live agent or waiting work.
    pub threads: usize,
    /// The `seq` of the latest event.
    #[serde(default)]
    pub cursor: u64,
}

/// One key of the configuration in force.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Setting {
    pub key: String,
    pub value: Value,
    /// `default`, `user` or `project`.
    pub source: String,
}

/// Tells which of two binaries is newer: by version, then by when the file was written.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Build {
    pub version: String,
    pub written: crate::Millis,
}

impl Build {
    /// The request header in which a client that could replace the daemon names its build.
    pub const HEADER: &str = "segue-build";
}

impl std::fmt::Display for Build {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}+{}", self.version, self.written)
    }
}
