//! Hands MCP servers to an agent without their secrets passing through the log.
//!
//! The servers travel in the environment. A frame holds only a stand-in for each, until it is written to the agent.

use segue_acp::{Capabilities, Version};
use segue_model::Environment;
use serde_json::Value;

const STAND_IN: &str = "segue-mcp-server";

pub fn servers(env: &Environment) -> Vec<Value> {
    env.get(Environment::MCP_SERVERS).and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
}

/// Stand-ins for the servers that the agent can reach, and the names and transports of the rest.
pub fn stand_ins(env: &Environment, can: &Capabilities, version: Version) -> (Vec<Value>, Vec<String>) {
    let (mut passed, mut left) = (vec![], vec![]);
    for server in servers(env) {
        let (name, transport) =
            (server["name"].as_str().unwrap_or_default(), server["type"].as_str().unwrap_or_default());
        if [("stdio", can.stdio), ("http", can.http), ("sse", can.sse)].contains(&(transport, true)) {
            passed.push(format!("{STAND_IN} {} {name}", version as u8).into());
        } else {
            left.push(format!("{name} ({transport})"));
        }
    }
    (passed, left)
}

/// A frame as it goes to the agent, if that differs from how it is stored.
pub fn reveal(frame: &str, env: &Environment) -> Option<String> {
    env.get(Environment::MCP_SERVERS).filter(|_| frame.contains(STAND_IN))?;
    let (mut frame, servers) = (serde_json::from_str::<Value>(frame).ok()?, servers(env));
    for entry in frame.pointer_mut("/params/mcpServers")?.as_array_mut()? {
        let (version, name) = entry.as_str()?.strip_prefix(STAND_IN)?.trim_start().split_once(' ')?;
        let mut server = servers.iter().find(|server| server["name"] == name)?.clone();
        server.as_object_mut()?.remove("secrets");
        *entry = Version::try_from(version.parse::<u8>().ok()?).ok()?.mcp_server(server);
    }
    Some(frame.to_string())
}
