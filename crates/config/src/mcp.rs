//! MCP servers, from `config.toml` or from the `mcpServers` JSON that many tools share.

use std::collections::BTreeMap;
use std::path::Path;

use segue_model::{Environment, Error, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// Keys that other tools add are let through, since their files are read as they are.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct McpServer {
    /// `"sse"` for a `url` that speaks the older transport.
    #[serde(rename = "type", alias = "transport")]
    pub kind: Option<String>,
    /// The program of a server on stdio.
    pub command: Option<String>,
    /// Its arguments.
    pub args: Vec<String>,
    /// Its variables.
    pub env: BTreeMap<String, String>,
    /// The address of a server on HTTP.
    #[serde(alias = "httpUrl", alias = "serverUrl")]
    pub url: Option<String>,
    /// The headers to send there.
    pub headers: BTreeMap<String, String>,
    /// Whether it is left out.
    pub disabled: Option<bool>,
    /// Whether agents reach it only through the [gateway](tools.md#the-gateway)'s search and call.
    pub gateway: Option<bool>,
    /// The time for each call through the gateway, its start included. Without one, it is two minutes.
    pub call_timeout: Option<crate::Span>,
    /// It came from a program, so `${…}` in it is no variable.
    #[serde(skip)]
    pub literal: bool,
}

#[derive(Deserialize)]
struct File {
    #[serde(rename = "mcpServers", alias = "servers")]
    servers: BTreeMap<String, McpServer>,
}

pub fn read_mcp_config(path: &Path) -> Result<BTreeMap<String, McpServer>> {
    if !path.exists() {
        return Err(Error::usage(format!("cannot read {}: it does not exist", path.display()))
            .hint("A thread keeps this file until --mcp-config names another, or \"\"."));
    }
    let file: File = serde_path_to_error::deserialize(crate::foreign::json_in(path, crate::MAX_FILE_BYTES)?)
        .map_err(|error| Error::usage(format!("{}: {error}", path.display())))?;
    Ok(file.servers)
}

/// The servers that a caller has brought in its environment, as an editor does.
pub fn brought_servers(env: &Environment) -> Result<BTreeMap<String, McpServer>> {
    let wrong = |error| Error::usage(format!("an MCP server is malformed: {error}"));
    let listed: Vec<serde_json::Map<String, Value>> =
        serde_json::from_str(env.get(Environment::MCP_SERVERS).unwrap_or("[]")).map_err(wrong)?;
    let read = |mut fields: serde_json::Map<String, Value>| {
        for pairs in
            fields.iter_mut().filter(|(key, _)| matches!(key.as_str(), "env" | "headers")).map(|(_, pairs)| pairs)
        {
            let pair = |pair: &Value| Some((pair["name"].as_str()?.to_owned(), pair["value"].clone()));
            *pairs = pairs.as_array().into_iter().flatten().filter_map(pair).collect();
        }
        let name = String::deserialize(fields.remove("name").unwrap_or_default())?;
        Ok((name, McpServer { literal: true, ..McpServer::deserialize(Value::Object(fields))? }))
    };
    listed.into_iter().filter(|fields| !fields.contains_key("own")).map(read).collect::<Result<_, _>>().map_err(wrong)
}

impl McpServer {
    /// The server as ACP describes it, with the caller's variables filled in. Its `type` is always given, and
    /// `secrets` lists the values to mask.
    pub fn resolve(&self, name: &str, env: &Environment) -> Result<Value> {
        let wrong = |problem: String| Error::usage(format!("the MCP server `{name}` {problem}"));
        let secrets = std::cell::RefCell::new(vec![]);
        let fill = |text: &String| {
            if self.literal {
                return Ok(text.clone());
            }
            expand(text, env, &mut secrets.borrow_mut())
                .map_err(|variable| wrong(format!("needs the variable {variable}, which is not set")))
        };
        let pairs = |map: &BTreeMap<String, String>| -> Result<Vec<Value>> {
            map.iter().map(|(name, value)| Ok(json!({"name": name, "value": fill(value)?}))).collect()
        };
        let kind = self.kind.as_ref().map(|kind| kind.to_lowercase().replace(['-', '_'], ""));
        let server = match (kind.as_deref(), &self.command, &self.url) {
            (None | Some("stdio" | "local"), Some(command), None) => {
                let args = self.args.iter().map(fill).collect::<Result<Vec<_>>>()?;
                Ok(
                    json!({"type": "stdio", "name": name, "command": fill(command)?, "args": args, "env": pairs(&self.env)?}),
                )
            }
            (kind @ (None | Some("http" | "streamablehttp" | "sse")), None, Some(url)) => {
                let is_sse = kind.map_or(url.trim_end_matches('/').ends_with("/sse"), |kind| kind == "sse");
                Ok(
                    json!({"type": if is_sse { "sse" } else { "http" }, "name": name, "url": fill(url)?, "headers": pairs(&self.headers)?}),
                )
            }
            _ => Err(wrong("needs either a `command`, or a `url` whose `type` is http or sse".into())),
        };
        let given = self.env.values().chain(self.headers.values()).map(fill).collect::<Result<Vec<_>>>()?;
        server.map(|mut server| {
            server["secrets"] = [secrets.take(), given].concat().into();
            server
        })
    }
}

/// Fills in `${NAME}`, `${env:NAME}` and `${NAME:-otherwise}`. The error is the name of a variable that is not set.
fn expand(text: &str, env: &Environment, values: &mut Vec<String>) -> Result<String, String> {
    let Some((before, (inside, after))) =
        text.split_once("${").and_then(|(before, rest)| Some((before, rest.split_once('}')?)))
    else {
        return Ok(text.to_owned());
    };
    let (name, otherwise) = inside.split_once(":-").map_or((inside, None), |(name, otherwise)| (name, Some(otherwise)));
    let value = env.get(name.strip_prefix("env:").unwrap_or(name)).or(otherwise).ok_or(name)?;
    values.push(value.to_owned());
    Ok(format!("{before}{value}{}", expand(after, env, values)?))
}
