use std::hash::Hasher;

use segue_model::Environment;
use serde_json::Value;

/// An agent that finds these believes that it runs inside itself, and refuses to start or changes its ways.
const NESTING_MARKERS: [&str; 7] = [
    "CLAUDECODE",
    "CLAUDE_CODE_ENTRYPOINT",
    "CLAUDE_CODE_SSE_PORT",
    "CODEX_THREAD_ID",
    "GEMINI_CLI",
    "OPENCODE",
    "QWEN_CODE",
];

/// These differ between two commands, or two windows, of one user without meaning anything to an agent.
const BOOKKEEPING: [&str; 21] = [
    "_",
    "BAGGAGE",
    "COLUMNS",
    "GNOME_TERMINAL_SCREEN",
    "GPG_TTY",
    "ITERM_SESSION_ID",
    "KITTY_WINDOW_ID",
    "LINES",
    "OLDPWD",
    "PWD",
    "SEGUE_KEEPER",
    "SHLVL",
    "SSH_TTY",
    "STARSHIP_SESSION_KEY",
    "TERM_SESSION_ID",
    "TMUX_PANE",
    "TRACEPARENT",
    "TRACESTATE",
    "WEZTERM_PANE",
    "WINDOWID",
    "ZELLIJ_PANE_ID",
];

pub fn without_nesting_markers(caller: &Environment) -> Environment {
    let mut env = caller.clone();
    env.0.remove(Environment::MCP_SERVERS);
    env.0.retain(|name, _| !NESTING_MARKERS.contains(&name.as_str()));
    env
}

/// Sets a variable. If both the old and the new value are JSON objects, as whole configurations are, they are merged.
pub fn overlay(env: &mut Environment, name: &str, value: &str) {
    let object = |text: &str| serde_json::from_str::<Value>(text).ok().filter(Value::is_object);
    let merged = env.get(name).and_then(object).zip(object(value)).map(|(mut old, new)| {
        merge(&mut old, new);
        old.to_string()
    });
    env.0.insert(name.into(), merged.unwrap_or_else(|| value.into()));
}

/// Lays `new` over `old`, object by object.
pub fn merge(old: &mut Value, new: Value) {
    match (old, new) {
        (Value::Object(old), Value::Object(new)) => {
            new.into_iter().for_each(|(name, value)| merge(old.entry(name).or_insert(Value::Null), value));
        }
        (old, new) => *old = new,
    }
}

/// Equal for environments that an agent could not usefully tell apart, and the same in every version.
pub fn fingerprint(env: &Environment) -> u64 {
    let mut hasher = twox_hash::XxHash3_64::new();
    for (name, value) in env.0.iter().filter(|(name, _)| !BOOKKEEPING.contains(&name.as_str())) {
        [name, "=", value, "\0"].iter().for_each(|part| hasher.write(part.as_bytes()));
    }
    hasher.finish()
}

/// A short hash that tells whether a text has changed. It is the same in every version.
pub fn digest(text: &str) -> String {
    format!("{:016x}", twox_hash::XxHash3_64::oneshot(text.as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn env(pairs: &[(&str, &str)]) -> Environment {
        Environment(pairs.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect())
    }

    #[test]
    fn bookkeeping_does_not_change_a_fingerprint() {
        let plain = fingerprint(&env(&[("A", "1")]));
        assert_eq!(fingerprint(&env(&[("A", "1"), ("SHLVL", "3"), ("TRACEPARENT", "x")])), plain);
        assert_ne!(fingerprint(&env(&[("A", "2")])), plain);
    }
}
