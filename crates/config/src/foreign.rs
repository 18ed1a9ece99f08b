//! The MCP servers that the user has set up in other tools.

use std::path::Path;

use segue_model::{Error, OWN_SERVER, Result};
use serde::Deserialize;
use serde_json::Value;

use crate::McpServer;

/// Claude keeps its history in the same file.
const MAX_BYTES: u64 = 64 << 20;

/// Only the user's own files. Anyone may have written a project's.
const FILES: [(&str, &str); 9] = [
    ("Claude", ".claude.json"),
    ("Claude", ".config/Claude/claude_desktop_config.json"),
    ("Claude", "Library/Application Support/Claude/claude_desktop_config.json"),
    ("Gemini", ".gemini/settings.json"),
    ("Cursor", ".cursor/mcp.json"),
    ("VS Code", ".config/Code/User/mcp.json"),
    ("VS Code", ".config/Code/User/settings.json"),
    ("VS Code", "Library/Application Support/Code/User/mcp.json"),
    ("VS Code", "Library/Application Support/Code/User/settings.json"),
];

pub struct ForeignServer {
    pub name: String,
    pub tool: &'static str,
    pub server: McpServer,
}

/// Those that Segue could run, the first of each name; and why any file or server was passed over.
pub fn foreign_servers(home: &Path) -> (Vec<ForeignServer>, Vec<String>) {
    let (mut found, mut problems) = (Vec::<ForeignServer>::new(), vec![]);
    for (tool, file) in FILES {
        let settings = json_in(&home.join(file), MAX_BYTES).unwrap_or_else(|error| {
            problems.push(error.message);
            Value::Null
        });
        let tables = [&settings["mcpServers"], &settings["servers"], &settings["mcp"]["servers"]];
        for (name, written) in tables.into_iter().filter_map(Value::as_object).flatten() {
            match translated(tool, written) {
                _ if name == OWN_SERVER || found.iter().any(|known| known.name == *name) => {}
                Ok(server) => found.push(ForeignServer { name: name.clone(), tool, server }),
                Err(why) => problems.push(format!("{tool}'s server {name} is passed over: {why}")),
            }
        }
    }
    (found, problems)
}

/// Editors allow comments and trailing commas. A file that is not there is null.
pub(crate) fn json_in(path: &Path, limit: u64) -> Result<Value> {
    jsonc_parser::parse_to_serde_value(&crate::read_up_to(path, limit)?, &Default::default())
        .map_err(|error| Error::usage(format!("{}: {error}", path.display())))
}

fn translated(tool: &str, written: &Value) -> Result<McpServer, String> {
    let mut server = McpServer::deserialize(written).map_err(|error| error.to_string())?;
    let text = written.to_string();
    if let Some(special) = [
        "${input:",
        "${workspaceFolder",
        "${userHome",
        "\"envFile\"",
        "\"cwd\"",
        "\"excludeTools\"",
        "\"includeTools\"",
    ]
    .iter()
    .find(|mark| text.contains(**mark))
    {
        return Err(format!("it needs `{}`, which only that tool knows", special.trim_matches(['$', '{', ':', '"'])));
    }
    if tool == "Gemini" {
        server.kind = server.kind.or((written.get("url").is_some()).then(|| "sse".into()));
        let variable = regex_lite::Regex::new(r"\$([A-Za-z_]\w*)").map_err(|error| error.to_string())?;
        for value in server
            .env
            .values_mut()
            .chain(server.headers.values_mut())
            .chain(&mut server.args)
            .chain(&mut server.command)
            .chain(&mut server.url)
        {
            *value = variable.replace_all(value, "$${$1}").into_owned();
        }
    }
    (server.command.is_some() != server.url.is_some())
        .then_some(McpServer { gateway: Some(true), ..server })
        .ok_or("it needs either a command or a URL".into())
}

impl McpServer {
    /// As the value of a setting.
    pub fn to_toml(&self) -> Result<String> {
        let mut table = toml::Table::try_from(self).map_err(Error::internal)?;
        table.retain(|_, value| {
            !value.as_array().is_some_and(Vec::is_empty) && !value.as_table().is_some_and(toml::Table::is_empty)
        });
        Ok(toml::Value::Table(table).to_string())
    }
}
