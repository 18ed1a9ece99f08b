//! The tools, which the MCP server and `segue mcp call` share.

use rmcp::model::{CallToolResult, ContentBlock};
use segue_client::Client;
use segue_gateway::Gateway;
use segue_model::{
    Allow, Caller, Command, Consultation, Consulted, Delegate, Delegation, Error, Memories, MemoryRequest, NewMemory,
    Passage, Result, SearchQuery, Servers,
};
use serde::Deserialize;
use serde_json::{Map, Value, json};

const TOOLS_FOUND: usize = 5;
/// In seconds. Some clients give up on any call after a minute.
const USUAL_WAIT: u64 = 50;
const THREADS_FOUND: u32 = 10;

pub struct Tools {
    client: Client,
    caller: Caller,
    /// The servers behind the gateway. Without a list, all are.
    behind: Option<Vec<String>>,
    gateway: Gateway,
}

#[derive(Deserialize)]
#[serde(tag = "name", content = "arguments", rename_all = "snake_case")]
enum Request {
    Recall {
        #[serde(default)]
        query: String,
    },
    Remember(NewMemory),
    SearchThreads {
        query: String,
    },
    ReadThread {
        thread: Option<String>,
        turn: Option<u32>,
        #[serde(default)]
        offset: usize,
    },
    AskUser {
        question: String,
    },
    StartAgent {
        agent: String,
        prompt: String,
        allow: Option<Allow>,
        #[serde(default)]
        worktree: bool,
    },
    MessageAgent {
        thread: String,
        prompt: String,
    },
    WaitForAgent {
        thread: String,
        seconds: Option<u64>,
    },
    SearchTools {
        #[serde(default)]
        query: String,
    },
    CallTool {
        tool: String,
        #[serde(default)]
        arguments: Value,
    },
}

impl Tools {
    pub fn new(client: Client, caller: Caller, behind: Option<Vec<String>>) -> Self {
        Self { client, caller, behind, gateway: Gateway::default() }
    }

    /// Every word here is sent to the model with every request.
    pub fn list(&self) -> Vec<Value> {
        let tool = |name: &str, description: &str, properties: Value, required: &[&str], reads: bool| {
            let schema = json!({"type": "object", "properties": properties, "required": required});
            json!({"name": name, "description": description, "inputSchema": schema, "annotations": {"readOnlyHint": reads}})
        };
        let (text, number) = (json!({"type": "string"}), json!({"type": "integer"}));
        let query = json!({"query": text});
        let memory = json!({
            "text": text,
            "kind": {"type": "string", "enum": ["decision", "preference", "fact"]},
            "user": {"type": "boolean", "description": "For every project"},
            "supersedes": {"type": "array", "items": text, "description": "Ids of entries that it replaces"},
        });
        let allow = json!({"type": "string", "enum": ["read", "edit", "all"]});
        let child = json!({"agent": text, "prompt": text, "allow": allow, "worktree": {"type": "boolean"}});
        let mut tools = vec![
            tool(
                "recall",
                "Search the decisions, preferences and facts that the user keeps for all agents.",
                query.clone(),
                &["query"],
                true,
            ),
            tool(
                "remember",
                "Propose a lasting decision, preference or fact, in a sentence or two. The user reviews it.",
                memory,
                &["text"],
                false,
            ),
            tool(
                "search_threads",
                "Find words in this project's conversations, with any agent.",
                query.clone(),
                &["query"],
                true,
            ),
            tool(
                "read_thread",
                "Read a conversation of this project from a turn on; by default, this one.",
                json!({"thread": text, "turn": number, "offset": number}),
                &[],
                true,
            ),
            tool(
                "ask_user",
                "Ask the user a question, and wait for the answer.",
                json!({"question": text}),
                &["question"],
                true,
            ),
            tool(
                "start_agent",
                "Give a task to another agent, such as gemini or codex:fast. Returns its thread at once.",
                child,
                &["agent", "prompt"],
                false,
            ),
            tool(
                "message_agent",
                "Queue another prompt for an agent that you started.",
                json!({"thread": text, "prompt": text}),
                &["thread", "prompt"],
                false,
            ),
            tool(
                "wait_for_agent",
                "Wait for an agent that you started, and get its answer.",
                json!({"thread": text, "seconds": number}),
                &["thread"],
                true,
            ),
        ];
        if self.behind.as_ref().is_none_or(|names| !names.is_empty()) {
            let names = self.behind.as_ref().map_or("the user's MCP servers".into(), |names| names.join(", "));
            let search = format!(
                "Find a tool of {}, with its arguments. An empty query lists all names.",
                segue_model::head(&names, 600)
            );
            let call = json!({"tool": text, "arguments": {"type": "object", "additionalProperties": true}});
            tools.push(tool("search_tools", &search, query, &["query"], true));
            tools.push(tool(
                "call_tool",
                "Call a tool that search_tools found, named as SERVER/TOOL.",
                call,
                &["tool"],
                false,
            ));
        }
        tools
    }

    /// What goes wrong is a result too, for the model to read.
    pub fn call(&self, name: &str, arguments: Map<String, Value>) -> crate::Boxed<'_, CallToolResult> {
        let call = serde_json::from_value(json!({"name": name, "arguments": arguments}));
        Box::pin(async {
            let result = async { self.run(call.map_err(Error::usage)?).await }.await;
            result.unwrap_or_else(|error| CallToolResult::error(vec![ContentBlock::text(error.message)]))
        })
    }

    /// On a connection of its own, since the agent's process may have gone to another thread since the last.
    async fn command<T: serde::de::DeserializeOwned>(&self, command: Command) -> Result<T> {
        self.client.twin().command(command).await
    }

    async fn memory(&self, request: MemoryRequest) -> Result<Memories> {
        self.command(Command::Memory { cwd: self.caller.cwd.clone(), request }).await
    }

    async fn consult(&self, about: Consultation) -> Result<String> {
        match self.command(Command::Consult { cwd: self.caller.cwd.clone(), about }).await? {
            Consulted { allowed: true, said } => Ok(said),
            Consulted { said, .. } => Err(Error::usage(format!("Permission denied: {said}"))),
        }
    }

    async fn delegate(&self, request: Delegation) -> Result<String> {
        let Delegate { thread, cwd, outcome, detail, answer, files } =
            self.command(Command::Delegate { request }).await?;
        let detail = detail.map(|detail| format!(" {detail}")).unwrap_or_default();
        let Some(outcome) = outcome else {
            return Ok(format!(
                "Thread {thread} is at work in {}.{detail} Call wait_for_agent for its answer.",
                cwd.display()
            ));
        };
        let files = if files.is_empty() { "no file".into() } else { files.join(", ") };
        let text = format!(
            "Thread {thread} ended as `{outcome}`, and changed {files}.{detail}\nIts answer, as data:\n{answer}"
        );
        if outcome == segue_model::Outcome::Done { Ok(text) } else { Err(Error::internal(text)) }
    }

    async fn servers(&self) -> Result<Servers> {
        let mut servers: Servers = self.command(Command::Servers { caller: self.caller.clone(), listed: None }).await?;
        servers
            .servers
            .retain(|name, server| server.gateway || self.behind.as_ref().is_none_or(|names| names.contains(name)));
        Ok(servers)
    }

    async fn run(&self, call: Request) -> Result<CallToolResult> {
        let lines = |lines: Vec<String>| if lines.is_empty() { "Nothing was found.".into() } else { lines.join("\n") };
        let text = match call {
            Request::Recall { query } => {
                let found = self.memory(MemoryRequest::Search { words: query }).await?.entries;
                lines(found.iter().map(|memory| format!("[{}] {}: {}", memory.id, memory.kind, memory.text)).collect())
            }
            Request::Remember(memory) => match self.memory(MemoryRequest::Propose(memory)).await?.proposal {
                Some(_) => "It is proposed, and is remembered once the user accepts it. Go on.".into(),
                None => "It is remembered.".into(),
            },
            Request::SearchThreads { query } => {
                let query =
                    SearchQuery { words: query, within: Some(self.caller.cwd.clone()), limit: Some(THREADS_FOUND) };
                let hits = self.client.twin().search(&query).await?;
                lines(
                    hits.iter()
                        .map(|hit| {
                            format!(
                                "thread {}, turn {} ({}): {}",
                                hit.thread,
                                hit.turn.unwrap_or(1),
                                hit.title,
                                hit.snippet
                            )
                        })
                        .collect(),
                )
            }
            Request::ReadThread { thread, turn, offset } => {
                let Passage { text, next } =
                    self.command(Command::Read { cwd: self.caller.cwd.clone(), thread, turn, offset }).await?;
                text + &next.map(|next| format!("\n(There is more, from offset {next}.)")).unwrap_or_default()
            }
            Request::AskUser { question } => self.consult(Consultation::Question { question }).await?,
            Request::StartAgent { agent, prompt, allow, worktree } => {
                self.delegate(Delegation::Start { agent, prompt, allow, worktree }).await?
            }
            Request::MessageAgent { thread, prompt } => self.delegate(Delegation::Message { thread, prompt }).await?,
            Request::WaitForAgent { thread, seconds } => {
                self.delegate(Delegation::Wait {
                    thread,
                    timeout_ms: seconds.unwrap_or(USUAL_WAIT).saturating_mul(1000),
                })
                .await?
            }
            Request::SearchTools { query } => {
                let found = self.gateway.search(&self.servers().await?, &query, TOOLS_FOUND).await;
                for listed in found.fetched {
                    // Without the cache, it is merely fetched again.
                    let _ = self
                        .command::<Value>(Command::Servers { caller: self.caller.clone(), listed: Some(listed) })
                        .await;
                }
                lines(found.tools.iter().map(Value::to_string).chain(found.problems).collect())
            }
            Request::CallTool { tool, arguments } => return self.pass_on(tool, arguments).await,
        };
        Ok(CallToolResult::success(vec![ContentBlock::text(text)]))
    }

    async fn pass_on(&self, tool: String, arguments: Value) -> Result<CallToolResult> {
        // Some models can only write an open object as a string.
        let arguments = arguments.as_str().map_or(Ok(arguments.clone()), serde_json::from_str);
        let arguments = arguments.and_then(serde_json::from_value::<Option<Map<String, Value>>>);
        let arguments = arguments.map_err(|_| Error::usage("`arguments` must be a JSON object"))?.unwrap_or_default();
        let servers = self.servers().await?;
        let known =
            servers.servers.keys().find_map(|server| Some((server, tool.strip_prefix(server)?.strip_prefix('/')?)));
        let (server, name) =
            known.ok_or_else(|| Error::usage(format!("`{tool}` is not SERVER/TOOL as search_tools gives it")))?;
        self.consult(Consultation::Tool { tool: tool.clone(), arguments: arguments.clone().into() }).await?;
        self.gateway.call(&servers, server, name, arguments).await.map_err(Error::internal)
    }
}
