use segue_model::{Result, Setting};
use serde_json::Value;

use crate::Config;

/// Every key in force and where it comes from. Agents' variables often hold keys, so their values are masked.
pub fn settings(user: &Config, merged: &Config) -> Result<Vec<Setting>> {
    let (defaults, user) = (flatten(&Config::default())?, flatten(user)?);
    let source = |entry: &(String, Value)| match (user.contains(entry), defaults.contains(entry)) {
        (false, _) => "project",
        (true, false) => "user",
        (true, true) => "default",
    };
    let merged = flatten(merged)?;
    let setting = |entry @ (key, value): &(String, Value)| Setting {
        key: key.clone(),
        value: value.clone(),
        source: source(entry).into(),
    };
    Ok(merged.iter().map(setting).collect())
}

fn flatten(config: &Config) -> Result<Vec<(String, Value)>> {
    let mut config = config.clone();
    config.defaults.allow.get_or_insert_default();
    config.agents.values_mut().flat_map(|agent| agent.env.values_mut()).for_each(|value| *value = "***".into());
    let secrets =
        config.mcp_servers.values_mut().flat_map(|server| server.env.values_mut().chain(server.headers.values_mut()));
    secrets.for_each(|value| *value = "***".into());
    let mut found = vec![];
    collect("", serde_json::to_value(config)?, &mut found);
    found.retain(|(key, value)| {
        key.starts_with("defaults.") || !(value.is_null() || value.as_array().is_some_and(Vec::is_empty))
    });
    Ok(found)
}

fn collect(key: &str, value: Value, found: &mut Vec<(String, Value)>) {
    match value {
        Value::Object(fields) => {
            fields.into_iter().for_each(|(name, value)| collect(&format!("{key}.{name}"), value, found))
        }
        value => found.push((key.trim_start_matches('.').to_owned(), value)),
    }
}
