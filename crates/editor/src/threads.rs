//! The calls that make, list, name and remove threads, and the part of a prompt that a session's opening gives.

use std::path::PathBuf;

use segue_acp::RpcError;
use segue_client::Client;
use segue_model::{Caller, Command, Environment, Prompt, ThreadInfo, ThreadQuery, ThreadRef, rfc3339};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tokio::sync::mpsc;

use crate::{Call, Frames, Reply, invalid, refusal};

const PAGE: usize = 100;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Opening {
    cwd: PathBuf,
    additional_directories: Option<Vec<PathBuf>>,
    mcp_servers: Option<Vec<Map<String, Value>>>,
    system_prompt: Option<Instructions>,
    #[serde(rename = "_meta")]
    meta: Option<Map<String, Value>>,
}

#[derive(Deserialize)]
struct Instructions {
    mode: String,
    content: Vec<Value>,
}

/// `flags`, with what the editor says of a session as it opens it.
pub fn as_opened(mut flags: Prompt, params: &Value) -> Result<Prompt, RpcError> {
    let Opening { cwd, additional_directories, mcp_servers, system_prompt, meta } =
        Opening::deserialize(params).map_err(invalid)?;
    if let Some(dir) = additional_directories.iter().flatten().chain([&cwd]).find(|dir| dir.is_relative()) {
        return Err(invalid(format!("the path `{}` is not absolute", dir.display())));
    }
    if let Some(Instructions { mode, content }) = system_prompt {
        if mode != "append" {
            return Err(invalid("instructions can only be added to an agent's own"));
        }
        let text = content.iter().map(segue_model::media::describe).collect();
        flags.system = flags.system.into_iter().chain([text]).reduce(|first, more| format!("{first}\n\n{more}"));
    }
    flags.env.0.remove(Environment::MCP_SERVERS);
    let servers = mcp_servers.filter(|servers| !servers.is_empty());
    flags.env.0.extend(servers.map(|servers| (Environment::MCP_SERVERS.into(), json!(servers).to_string())));
    flags.add_dirs.extend(additional_directories.unwrap_or_default());
    flags.meta.extend(meta.unwrap_or_default());
    Ok(Prompt { cwd, ..flags })
}

/// Only a thread's id will do, since the editor knows the session by it.
pub async fn find(client: &mut Client, params: &Value) -> Result<ThreadInfo, RpcError> {
    let id = params["sessionId"].as_str().ok_or_else(|| invalid("`sessionId` is missing"))?;
    match client.thread(&ThreadRef { thread: Some(id.into()), cwd: None }).await {
        Ok(job) if job.kind.is_some() => Err(invalid(format!("{id} is a job, and has no conversation of its own"))),
        found => found.map_err(|error| RpcError { data: json!({"sessionId": id}), ..refusal(error) }),
    }
}

/// Answers a call, or hands it back with the id of the thread that it has made.
pub async fn serve(mut client: Client, flags: Prompt, mut call: Call, out: mpsc::Sender<Frames>) -> Option<Call> {
    let reply = match call.method.as_str() {
        "session/list" => list(client, &call.params).await,
        "session/new" | "session/fork" => match make(&mut client, flags, &call).await {
            Ok(thread) => {
                call.params["sessionId"] = thread.id.into();
                return Some(call);
            }
            Err(error) => Err(error),
        },
        _ => change(client, flags.env, &call).await,
    };
    let _ = out.send(call.answer(reply)).await;
    None
}

async fn make(client: &mut Client, flags: Prompt, call: &Call) -> Result<ThreadInfo, RpcError> {
    let prompt = as_opened(flags, &call.params)?;
    let command = match call.method.as_str() {
        "session/new" => Command::Open(prompt.into()),
        _ => match find(client, &call.params).await? {
            empty if empty.turns == 0 => {
                Command::Open(Prompt { agent: Some(empty.settings.runner()), ..prompt }.into())
            }
            source => Command::Fork {
                thread: source.id,
                turn: None,
                name: None,
                caller: Caller { cwd: prompt.cwd, env: prompt.env },
            },
        },
    };
    client.command(command).await.map_err(refusal)
}

pub async fn change(mut client: Client, env: Environment, call: &Call) -> Reply {
    let thread = find(&mut client, &call.params).await?.id;
    let (command, reply) = match call.method.as_str() {
        "session/delete" => (Command::Remove { thread, env }, json!({})),
        _ => {
            let title = segue_model::title_of(call.params["title"].as_str().unwrap_or_default());
            (Command::Rename { thread, name: None, title: Some(title.clone()) }, json!({"title": title}))
        }
    };
    client.command::<Value>(command).await.map(|_| reply).map_err(refusal)
}

/// With a directory, those of its project, since any of them can be opened from there.
async fn list(mut client: Client, params: &Value) -> Reply {
    let skipped = params["cursor"]
        .as_str()
        .map_or(Ok(0), str::parse::<usize>)
        .map_err(|_| invalid("that is not a cursor of this list"))?;
    let within = params["cwd"].as_str().map(PathBuf::from);
    let limit = u32::try_from(skipped.saturating_add(PAGE + 1)).ok();
    let threads = match client.threads(&ThreadQuery { within: within.clone(), closed: false, limit }).await {
        // No thread can go on in a directory that is not there.
        Err(error) if error.kind == segue_model::ErrorKind::Usage => vec![],
        threads => threads.map_err(refusal)?,
    };
    let row = |thread: &ThreadInfo| {
        let cwd = within.as_ref().unwrap_or(&thread.settings.cwd);
        json!({"sessionId": thread.id, "cwd": cwd, "title": thread.title, "updatedAt": rfc3339::format(thread.updated).to_string()})
    };
    let sessions: Vec<_> =
        threads.iter().skip(skipped).take(PAGE).filter(|thread| thread.kind.is_none()).map(row).collect();
    let mut page = json!({"sessions": sessions});
    if threads.len() > skipped.saturating_add(PAGE) {
        page["nextCursor"] = (skipped + PAGE).to_string().into();
    }
    Ok(page)
}
