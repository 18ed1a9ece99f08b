//! Parsers for the values of flags.

use serde_json::{Map, Value};

pub fn scope(text: &str) -> Result<segue_model::Scope, &'static str> {
    serde_json::from_value(text.to_lowercase().into()).map_err(|_| "expected thread, project or user")
}

pub fn variable(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or("expected NAME=VALUE")?;
    Ok((name.into(), value.into()))
}

pub fn object(text: &str) -> Result<Map<String, Value>, String> {
    serde_json::from_str(text).map_err(|error| format!("expected a JSON object: {error}"))
}

/// A bare number would be seconds, which is hardly what was meant.
pub fn long_time(text: &str) -> Result<u64, String> {
    match text.trim().parse::<f64>() {
        Ok(number) if number != 0.0 => Err(format!("give a unit, as in {number}m or {number}d")),
        _ => segue_model::parse_duration(text),
    }
}
