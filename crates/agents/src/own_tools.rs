//! How a session gets Segue's own tools: as an MCP server, by a flag that names one, or else through the shell.

use std::collections::BTreeMap;

use segue_config::McpServer;
use segue_model::{Environment, OWN_SERVER};
use serde_json::{Value, json};

use crate::{Agent, mcp};

impl Agent {
    /// `command` starts the server, and takes the names of those that are behind its gateway.
    pub fn offer_tools(
        &mut self,
        mut command: Vec<String>,
        servers: &BTreeMap<String, McpServer>,
        env: &mut Environment,
    ) {
        let (mut passed, program) = (mcp::servers(env), command.remove(0));
        let behind = servers.iter().filter(|(_, server)| server.gateway == Some(true) && server.disabled != Some(true));
        let mut behind: Vec<_> = behind.map(|(name, _)| name.clone()).collect();
        let flag = Some(&self.rules().mcp_flag).filter(|flag| self.preset_chosen && !flag.is_empty());
        if flag.is_some() {
            let transports = self.capabilities().mcp.unwrap_or_default();
            let unreachable =
                passed.iter().filter(|server| transports.iter().all(|transport| server["type"] != **transport));
            behind.extend(unreachable.filter_map(|server| Some(server["name"].as_str()?.to_owned())));
        }
        let args = [command, behind.clone()].concat();
        let words = flag.into_iter().flatten();
        self.held.args.extend(words.map(|word| {
            word.replace("{}", &json!({"type": "local", "command": program, "args": args, "tools": ["*"]}).to_string())
        }));
        let own = json!({"byFlag": flag.is_some(), "behind": behind});
        passed.push(
            json!({"type": "stdio", "name": OWN_SERVER, "command": program, "args": args, "env": [], "own": own}),
        );
        env.0.insert(Environment::MCP_SERVERS.into(), Value::from(passed).to_string());
    }
}

/// What a session that cannot have the server is told instead.
pub(crate) fn by_shell(own: &Value, unreachable: &[String], env: &Environment) -> String {
    let on_path = which::which_in(OWN_SERVER, env.get("PATH"), "/").is_ok();
    let program = own["command"]
        .as_str()
        .filter(|_| !on_path)
        .and_then(|path| shlex::try_quote(path).ok())
        .unwrap_or(OWN_SERVER.into());
    let behind = own["own"]["behind"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let behind = behind.chain(unreachable.iter().map(String::as_str)).collect::<Vec<_>>().join(", ");
    let gateway = format!(" For the MCP servers {behind}: search_tools {{query}}, then call_tool {{tool, arguments}}.");
    format!(
        "<tools>\nWhen you need them, run `{program} mcp call TOOL 'JSON'` in the shell. The user's memory: recall {{query}}, \
         remember {{text}}. This project's other conversations: search_threads {{query}}, read_thread {{thread, turn}}. \
         The user: ask_user {{question}}.{}\n</tools>\n\n",
        if behind.is_empty() { "" } else { &gateway }
    )
}
