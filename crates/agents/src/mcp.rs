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

/// How a session's servers get to it.
#[derive(Default)]
pub struct Handing {
    pub stand_ins: Vec<Value>,
    /// The names of those whose transport the agent lacks.
    pub unreachable: Vec<String>,
    /// Segue's own, if it is on offer, and whether the agent can have it as a server.
    pub own: Option<(Value, bool)>,
}

pub fn hand(env: &Environment, can: &Capabilities, version: Version) -> Handing {
    let mut handing = Handing::default();
    // Segue's own comes last, and bridges the rest.
    for server in servers(env) {
        let (name, transport) =
            (server["name"].as_str().unwrap_or_default(), server["type"].as_str().unwrap_or_default());
        let (is_own, by_flag) = (server.get("own").is_some(), server["own"]["byFlag"] == true);
        let reachable = [("stdio", can.stdio), ("http", can.http), ("sse", can.sse)].contains(&(transport, true));
        let bridged: String = handing.unreachable.iter().filter(|_| is_own).map(|name| format!("\n{name}")).collect();
        handing
            .stand_ins
            .extend((reachable && !by_flag).then(|| format!("{STAND_IN} {} {name}{bridged}", version as u8).into()));
        handing.unreachable.extend((!reachable && !is_own).then(|| name.into()));
        handing.own = is_own.then_some((server, reachable || by_flag));
    }
    handing
}

/// Whether a stored frame makes sense only once it is revealed.
pub fn has_stand_ins(frame: &str) -> bool {
    frame.contains(&format!(r#""mcpServers":["{STAND_IN} "#))
}

/// A frame as it goes to the agent, if that differs from how it is stored.
pub fn reveal(frame: &str, env: &Environment) -> Option<String> {
    env.get(Environment::MCP_SERVERS).filter(|_| frame.contains(STAND_IN))?;
    let (mut frame, servers) = (serde_json::from_str::<Value>(frame).ok()?, servers(env));
    for entry in frame.pointer_mut("/params/mcpServers")?.as_array_mut()? {
        let (version, names) = entry.as_str()?.strip_prefix(STAND_IN)?.trim_start().split_once(' ')?;
        let mut names = names.split('\n');
        let name = names.next()?;
        let mut server = servers.iter().find(|server| server["name"] == name)?.clone();
        server.as_object_mut()?.retain(|key, _| key != "secrets" && key != "own");
        server
            .get_mut("args")
            .and_then(Value::as_array_mut)
            .into_iter()
            .for_each(|args| args.extend(names.by_ref().map(Value::from)));
        *entry = Version::try_from(version.parse::<u8>().ok()?).ok()?.mcp_server(server);
    }
    Some(frame.to_string())
}
