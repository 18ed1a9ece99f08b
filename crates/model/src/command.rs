use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Answer, Caller, Environment, Prompt, Undo};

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

// `docs/endpoints.md` is made from these comments, and has the type of each reply.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum Command {
    /// Runs or queues a turn.
    Prompt(Box<Prompt>),
    /// Starts the agent that this prompt would run on, and sends nothing.
    Warm(Box<Prompt>),
    /// Makes the thread that this prompt would, and sends nothing. It is closed until it is prompted.
    Open(Box<Prompt>),
    /// An editor's answer to a [`crate::FileRequest`].
    FileServed { request: u64, served: crate::Served },
    /// One step of a thread's move, on the machine that it leaves.
    Depart {
        thread: String,
        step: crate::Departing,
        #[serde(default)]
        env: Environment,
    },
    /// One step of a thread's move, on the machine that it goes to.
    Arrive {
        step: crate::Arriving,
        #[serde(default)]
        caller: Caller,
    },
    /// Brings an environment to queued prompts that lost theirs.
    /// With a `turn`, it does so only while that turn has not ended.
    Wake {
        thread: String,
        turn: Option<u32>,
        #[serde(default)]
        env: Environment,
    },
    /// Cancels one turn, or the running one and all that are queued.
    Cancel { thread: String, turn: Option<u32> },
    /// Changes the waiting prompts, or only looks. The reply has them in order.
    Queue { thread: String, change: Option<QueueChange> },
    /// Ends a thread's session, and hides it.
    Close { thread: String },
    /// Deletes a thread. With an environment that has git, its snapshots and worktree go too, and the reply says what
    /// became of that.
    Remove {
        thread: String,
        #[serde(default)]
        env: Environment,
    },
    /// Removes the threads and jobs that nobody has touched for long, and frees their space.
    Prune(crate::Prune),
    /// Changes a thread's name or title. What is left out stays, and the empty name takes the thread's away.
    Rename { thread: String, name: Option<String>, title: Option<String> },
    /// What one turn did to the files, or all that stand.
    Diff {
        thread: String,
        turn: Option<u32>,
        #[serde(default)]
        without_patch: bool,
        #[serde(default)]
        env: Environment,
    },
    /// Takes back a turn, or puts it back.
    Undo(Undo),
    /// Makes a thread of another's turns up to `turn`, or the last that ended.
    Fork {
        thread: String,
        turn: Option<u32>,
        name: Option<String>,
        #[serde(default)]
        caller: Caller,
    },
    /// Asks the installed agents for their own sessions.
    Sessions {
        #[serde(default)]
        here: bool,
        #[serde(default)]
        caller: Caller,
    },
    /// Makes a thread of an agent's own session. `session` is `AGENT/ID`, or `AGENT` or nothing for the latest in the
    /// caller's project.
    Adopt {
        session: Option<String>,
        name: Option<String>,
        #[serde(default)]
        caller: Caller,
    },
    /// Writes a thread over `file`, which exists.
    Export {
        thread: String,
        file: PathBuf,
        #[serde(default)]
        markdown: bool,
        #[serde(default)]
        env: Environment,
    },
    /// Makes a thread of a bundle.
    Import {
        file: PathBuf,
        name: Option<String>,
        #[serde(default)]
        caller: Caller,
    },
    /// Checks a bundle, and gives its uncommitted changes.
    BundledPatch { file: PathBuf },
    /// Answers an ask.
    Answer { ask: String, answer: Answer },
    /// Takes turns of a thread out of the inbox.
    Seen { thread: String, turns: Vec<u32> },
    /// Looks at the policy that a prompt would run under, or adds or removes a rule.
    Policy { under: Box<Prompt>, question: PolicyQuestion },
    /// Reads or changes the memory of the project at `cwd`, or for an agent's process, of its thread's.
    Memory {
        #[serde(default)]
        cwd: PathBuf,
        request: crate::MemoryRequest,
    },
    /// Gives the news of each project that has any.
    CatchUp { within: Option<PathBuf>, span_ms: Option<u64> },
    /// Waits for a rule or a person to decide on a tool call or a question.
    Consult {
        #[serde(default)]
        cwd: PathBuf,
        about: crate::Consultation,
    },
    /// Gives the MCP servers, and what to start them with. `listed` is one of them and its tools, for the cache.
    Servers {
        #[serde(default)]
        caller: Caller,
        listed: Option<(String, Vec<Value>)>,
    },
    /// Gives a passage of one of the project's threads, as Markdown.
    Read {
        #[serde(default)]
        cwd: PathBuf,
        thread: Option<String>,
        turn: Option<u32>,
        #[serde(default)]
        offset: usize,
    },
    /// From an agent's process: starts, messages or waits for another agent.
    Delegate { request: crate::Delegation },
    /// Starts a job, which is the reply's thread.
    StartJob(Box<crate::JobSpec>),
    /// Checks a job without starting it.
    OutlineJob(Box<crate::JobSpec>),
    /// Runs a job again, less what is done. Of `flags`, only the environment, `onAsk`, `detached` and `trust` count. A
    /// flow may come with a mended file.
    ResumeJob { job: String, flags: Box<Prompt>, flow: Option<crate::Flow> },
    /// Writes a job's results over `file`, which exists. With a `turn`, a thread may stand for a job of that one task.
    JobResults { job: String, turn: Option<u32>, file: PathBuf, format: crate::ResultsFormat },
    /// Removes the worktrees of a job that has ended, and replies with how many there were.
    PruneJob {
        job: String,
        #[serde(default)]
        env: Environment,
    },
    /// Ends the processes of a thread or job that has no work left, and the daemon if nothing else needs it.
    /// Replies with whether that is leaving.
    Release { thread: String },
    /// Adds an agent to the user's configuration.
    AddAgent(Box<NewAgent>),
    /// Tries agents, or all that are installed, as far as a new session. With `refresh`, it replies at once with none,
    /// and tries only those whose answers are old.
    Probe {
        agents: Vec<String>,
        #[serde(default)]
        caller: Caller,
        #[serde(default)]
        refresh: bool,
    },
    /// Signs in to an agent. What the agent says meanwhile appears as notes in the home stream.
    Login {
        agent: String,
        method: Option<String>,
        #[serde(default)]
        caller: Caller,
    },
    /// Gives the end of the thread's traffic, as lines of text.
    Wire { thread: String },
    /// Trusts the configuration of the project at `cwd` as it is now, or stops to.
    Trust {
        #[serde(default)]
        cwd: PathBuf,
        #[serde(default)]
        revoke: bool,
    },
    /// Takes an agent out of the user's configuration.
    RemoveAgent { name: String },
    /// Sets a key of the user's configuration, or removes it when there is no value.
    SetConfig { key: String, value: Option<String> },
    /// Lists the MCP servers, without their secrets.
    ListServers {
        #[serde(default)]
        caller: Caller,
    },
    /// Makes a token, which is not kept: a repeat adds another device.
    AddDevice { name: String, access: crate::Access },
    /// Revokes a device's token, by its id or its name.
    RemoveDevice { device: String },
    /// Makes a code with which a device gets in. A repeat makes another.
    OfferPairing { access: crate::Access },
    /// Trades an offer's code for a token.
    Pair(crate::Pairing),
    /// Has the device that sends it get push messages, or without a subscription, no more.
    Subscribe { subscription: Option<crate::Subscription> },
    /// Says what a seat can do, and when it was used. Send it every 15 s.
    Report(crate::Report),
    /// Changes when the user is not to be disturbed.
    Focus(crate::FocusChange),
    /// Loads the speech model, and first downloads it if need be.
    Listen {
        #[serde(default)]
        caller: Caller,
    },
    /// Does what the user has said.
    Say(Box<crate::Utterance>),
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
            | Self::Open(prompt)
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
            | Self::Depart { env, .. }
            | Self::Diff { env, .. }
            | Self::Export { env, .. }
            | Self::PruneJob { env, .. }
            | Self::Prune(crate::Prune { env, .. })
            | Self::Undo(Undo { env, .. }) => (None, Some(env)),
            Self::Fork { caller, .. }
            | Self::Sessions { caller, .. }
            | Self::Adopt { caller, .. }
            | Self::Import { caller, .. }
            | Self::Arrive { caller, .. }
            | Self::Servers { caller, .. }
            | Self::ListServers { caller }
            | Self::Listen { caller }
            | Self::Probe { caller, .. }
            | Self::Login { caller, .. } => (Some(&mut caller.cwd), Some(&mut caller.env)),
            Self::Say(said) => (Some(&mut said.caller.cwd), Some(&mut said.caller.env)),
            Self::Memory { cwd, .. } | Self::Consult { cwd, .. } | Self::Read { cwd, .. } | Self::Trust { cwd, .. } => {
                (Some(cwd), None)
            }
            other => other.prompt_mut().map(|prompt| (&mut prompt.cwd, &mut prompt.env)).unzip(),
        };
        cwd.into_iter().filter(|cwd| cwd.as_os_str().is_empty()).for_each(|cwd| cwd.clone_from(&listener.cwd));
        if let Some(env) = env {
            let servers = env.0.remove_entry(Environment::MCP_SERVERS);
            env.0 = listener.env.0.clone().into_iter().chain(servers).collect();
        }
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

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Cancelled {
    pub turns: Vec<u32>,
    /// The agent was at work outside any turn.
    pub background: bool,
}
