//! Short ways to write the scripted agent's steps.

use std::path::Path;

use serde_json::{Value, json};

pub fn say(text: &str) -> Value {
    json!({"say": text})
}

pub fn wait_at(gate: impl AsRef<Path>) -> Value {
    json!({"wait_for": gate.as_ref()})
}

pub fn call(method: &str, params: Value) -> Value {
    json!({"call": {"method": method, "params": params}})
}

pub fn tool(id: &str, mut fields: Value) -> Value {
    fields["sessionUpdate"] = "tool_call_update".into();
    fields["toolCallId"] = id.into();
    json!({"update": fields})
}

pub fn end_turn() -> Value {
    json!({"reply": {"stopReason": "end_turn"}})
}

/// A permission request with options of these kinds, whose ids are `o0`, `o1` and so on.
pub fn ask_with(mut tool_call: Value, kinds: &[&str]) -> Value {
    tool_call["toolCallId"] = "asked".into();
    let option = |(at, kind): (usize, &&str)| json!({"optionId": format!("o{at}"), "name": format!("Option {at}"), "kind": kind});
    call(
        "session/request_permission",
        json!({"toolCall": tool_call, "options": kinds.iter().enumerate().map(option).collect::<Vec<_>>()}),
    )
}

/// A permission request to which `o0` says yes and `o1` says no.
pub fn ask(tool_call: Value) -> Value {
    ask_with(tool_call, &["allow_once", "reject_once"])
}

pub fn ask_to_run(command: &str) -> Value {
    ask(json!({"kind": "execute", "title": "Shell", "rawInput": {"command": command}}))
}

pub fn ask_to(kind: &str, path: impl AsRef<Path>) -> Value {
    ask(json!({"kind": kind, "title": kind, "locations": [{"path": path.as_ref()}]}))
}

pub fn chose(option: &str) -> Value {
    json!({"outcome": {"outcome": "selected", "optionId": option}})
}

pub fn write(path: impl AsRef<Path>, content: &str) -> Value {
    call("fs/write_text_file", json!({"path": path.as_ref(), "content": content}))
}

pub fn read(path: impl AsRef<Path>) -> Value {
    call("fs/read_text_file", json!({"path": path.as_ref()}))
}

pub fn terminal(verb: &str) -> Value {
    call(&format!("terminal/{verb}"), json!({}))
}

/// Runs a command to its end in a terminal, and reports its output.
pub fn run_in_terminal(params: Value) -> Value {
    json!({"repeat": [1, [call("terminal/create", params), terminal("wait_for_exit"), terminal("output"), "report", terminal("release")]]})
}

/// Runs a shell line as the agent itself, and reports what it printed.
pub fn probe(line: &str) -> Value {
    json!({"repeat": [1, [{"shell": line}, "report"]]})
}

/// A `session/update` as it is on the wire, without its newline.
pub fn chunk_frame(escaped: &str) -> String {
    let update = format!(r#"{{"sessionUpdate":"agent_message_chunk","content":{{"type":"text","text":"{escaped}"}}}}"#);
    format!(r#"{{"jsonrpc":"2.0","method":"session/update","params":{{"sessionId":"s","update":{update}}}}}"#)
}

/// A config option with these values, of which the first is current.
pub fn select(id: &str, category: &str, values: &[&str]) -> Value {
    let options: Vec<_> = values.iter().map(|value| json!({"value": value, "name": value})).collect();
    json!({"id": id, "configId": id, "name": id, "category": category, "type": "select", "currentValue": values[0], "options": options})
}

pub fn refuse(code: i64, message: &str) -> Value {
    json!({"fail": {"code": code, "message": message}})
}

pub const PNG: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR";
pub const WAV: &[u8] = b"RIFF\x24\0\0\0WAVEfmt ";

/// Calls one of Segue's own tools as the agent's shell would, and reports what it printed.
pub fn own_tool(name: &str, arguments: Value) -> Value {
    let words = [crate::room::SEGUE, "mcp", "call", name, &arguments.to_string()];
    probe(&format!("{} 2>&1", shlex::try_join(words).unwrap()))
}
