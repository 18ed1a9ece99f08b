//! Many MCP servers behind a search and a call. Each starts on first use, and what goes wrong with one fails only the
//! call that met it.

mod http;
mod link;
mod stdio;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use link::Link;
use rmcp::model::CallToolResult;
use segue_model::{Server, Servers};
use segue_rank::{Index, Terms};
use serde_json::{Map, Value, json};

const MAX_MESSAGE_BYTES: usize = 16 << 20;
/// A server that sends this much and is asked nothing meanwhile has gone wrong.
const FLOOD_BYTES: usize = 48 << 20;
const MAX_TOOLS: usize = 2000;
const LISTING_PATIENCE: u64 = 30_000;
const LISTING_PAUSE: Duration = Duration::from_secs(120);
const DESCRIPTION_BYTES: usize = 1500;

type Slot = Arc<tokio::sync::Mutex<Option<Arc<Link>>>>;

#[derive(Default)]
pub struct Gateway {
    slots: Mutex<HashMap<String, Slot>>,
    /// When and why a server gave no list, so that it does not hold up every search.
    unlisted: Mutex<HashMap<String, (Instant, String)>>,
}

#[derive(Default)]
pub struct Found {
    /// Each with its name as `SERVER/TOOL`, the best first.
    pub tools: Vec<Value>,
    pub problems: Vec<String>,
    /// The lists that had to be fetched, for the caller to keep.
    pub fetched: Vec<(String, Vec<Value>)>,
}

impl Gateway {
    /// With no words, it gives the names of all.
    pub async fn search(&self, servers: &Servers, words: &str, limit: usize) -> Found {
        let listing = servers.servers.iter().map(async |(name, server)| match &server.tools {
            Some(tools) => Ok(tools.clone()),
            None => self.list(servers, name).await,
        });
        let (mut found, mut all) = (Found::default(), vec![]);
        for ((name, server), listed) in servers.servers.iter().zip(futures_util::future::join_all(listing).await) {
            let Ok(mut tools) = listed.map_err(|problem| found.problems.push(problem)) else { continue };
            if tools.len() > MAX_TOOLS {
                found
                    .problems
                    .push(format!("{name}: only its first {MAX_TOOLS} tools are searched, which is the limit"));
            }
            tools.truncate(MAX_TOOLS);
            all.extend(tools.iter().map(|tool| {
                let description =
                    segue_model::head(tool["description"].as_str().unwrap_or_default(), DESCRIPTION_BYTES);
                let name = format!("{name}/{}", tool["name"].as_str().unwrap_or_default());
                json!({"tool": name, "description": description, "arguments": tool["inputSchema"]})
            }));
            found.fetched.extend(server.tools.is_none().then(|| (name.clone(), tools)));
        }
        // A name says more than a description, so it counts twice.
        let terms: Vec<_> = all
            .iter()
            .map(|tool| {
                Terms::of(&format!("{0} {0} {1}", tool["tool"], tool["description"].as_str().unwrap_or_default()))
            })
            .collect();
        let named = all.iter().position(|tool| tool["tool"] == words.trim());
        found.tools = match (named, Index::new(&terms).best(&Terms::of(words), limit)) {
            (Some(at), _) => vec![all.swap_remove(at)],
            (_, best) if best.is_empty() && words.trim().is_empty() => {
                all.iter().map(|tool| tool["tool"].clone()).collect()
            }
            (_, best) => best.into_iter().map(|(at, _)| all[at].take()).collect(),
        };
        found
    }

    async fn list(&self, servers: &Servers, name: &str) -> Result<Vec<Value>, String> {
        if let Some((_, why)) = lock(&self.unlisted).get(name).filter(|(time, _)| time.elapsed() < LISTING_PAUSE) {
            return Err(why.clone());
        }
        let listed = self.using(servers, name, LISTING_PATIENCE, async |link| link.tools().await).await;
        listed.inspect_err(|why| drop(lock(&self.unlisted).insert(name.into(), (Instant::now(), why.clone()))))
    }

    pub async fn call(
        &self,
        servers: &Servers,
        server: &str,
        tool: &str,
        arguments: Map<String, Value>,
    ) -> Result<CallToolResult, String> {
        self.using(servers, server, segue_model::LONGEST_DURATION, async |link| link.call(tool, arguments).await).await
    }

    /// After a failure the link is dropped, which ends the server once no other call is using it.
    async fn using<T>(
        &self,
        servers: &Servers,
        name: &str,
        patience: u64,
        work: impl AsyncFnOnce(&Link) -> Result<T, String>,
    ) -> Result<T, String> {
        let Server { spec, timeout_ms, .. } =
            servers.servers.get(name).ok_or_else(|| format!("there is no MCP server `{name}`"))?;
        let (spec, slot) = (spec.as_ref()?, lock(&self.slots).entry(name.into()).or_default().clone());
        let (mut used, timeout_ms) = (None, patience.min(*timeout_ms));
        let attempt = async {
            let mut held = slot.lock().await;
            let link = match held.take().filter(|link| link.serves(spec)) {
                Some(link) => link,
                None => Arc::new(Link::open(spec, servers).await?),
            };
            (*held, used) = (Some(link.clone()), Some(link.clone()));
            drop(held);
            work(&link).await
        };
        let late = || Err(format!("it did not answer within {}", segue_model::format_duration(timeout_ms)));
        let result = tokio::time::timeout(Duration::from_millis(timeout_ms), attempt).await.unwrap_or_else(|_| late());
        if let Some(used) = used.filter(|_| result.is_err()) {
            slot.lock().await.take_if(|link| Arc::ptr_eq(link, &used));
        }
        result.map_err(|why| format!("The MCP server {name} failed: {}", masked(why, spec)))
    }
}

fn masked(text: String, spec: &Value) -> String {
    let secrets = spec["secrets"].as_array().into_iter().flatten().filter_map(Value::as_str);
    secrets.filter(|secret| secret.len() >= 8).fold(text, |text, secret| text.replace(secret, "***"))
}

/// The `env` or the `headers` of a server as ACP describes it.
fn pairs(list: &Value) -> impl Iterator<Item = (&str, &str)> {
    list.as_array().into_iter().flatten().filter_map(|pair| pair["name"].as_str().zip(pair["value"].as_str()))
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
