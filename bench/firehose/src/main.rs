//! An ACP v1 agent that answers as fast as its pipe allows.
//!
//! It obeys the last `@verb N` in a prompt's text:
//! `@stream N` message chunks, `@tools N` edits with diffs, `@ask N` permission
//! round trips, `@paced N` timestamped chunks 5 ms apart, `@blob N` MiB of tool output,
//! `@wait N` milliseconds of nothing.
//! Every turn ends with the text `END`.

use std::io::{self, BufRead, BufWriter, Lines, StdinLock, StdoutLock, Write};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};

struct Agent {
    input: Lines<StdinLock<'static>>,
    output: BufWriter<StdoutLock<'static>>,
    next_id: u64,
}

impl Agent {
    fn receive(&mut self) -> io::Result<Option<Value>> {
        self.output.flush()?;
        let line = self.input.next().transpose()?;
        Ok(line.map(|line| serde_json::from_str(&line)).transpose()?)
    }

    fn send(&mut self, frame: &Value) -> io::Result<()> {
        serde_json::to_writer(&mut self.output, frame)?;
        self.output.write_all(b"\n")
    }

    fn fresh_id(&mut self) -> String {
        self.next_id += 1;
        format!("{}-{}", std::process::id(), self.next_id)
    }

    fn update(&mut self, session: &str, update: &Value) -> io::Result<()> {
        let params = json!({"sessionId": session, "update": update});
        self.send(&json!({"jsonrpc": "2.0", "method": "session/update", "params": params}))
    }

    /// Formats by hand, as this is the hot path: `text` must already be JSON-escaped.
    fn say(&mut self, session: &str, text: std::fmt::Arguments) -> io::Result<()> {
        writeln!(
            self.output,
            r#"{{"jsonrpc":"2.0","method":"session/update","params":{{"sessionId":"{session}","update":{{"sessionUpdate":"agent_message_chunk","content":{{"type":"text","text":"{text}"}}}}}}}}"#
        )
    }

    fn finished_tool(&mut self, session: &str, kind: &str, content: &Value) -> io::Result<()> {
        let id = self.fresh_id();
        let start =
            json!({"sessionUpdate": "tool_call", "toolCallId": id, "title": format!("{kind} {id}"), "kind": kind});
        let end =
            json!({"sessionUpdate": "tool_call_update", "toolCallId": id, "status": "completed", "content": [content]});
        self.update(session, &start)?;
        self.update(session, &end)
    }

    fn allowed(&mut self, session: &str) -> io::Result<bool> {
        let id = self.fresh_id();
        let params = json!({
            "sessionId": session,
            "toolCall": {"toolCallId": id, "title": "git status", "kind": "execute", "rawInput": {"command": "git status"}},
            "options": [
                {"optionId": "yes", "name": "Allow", "kind": "allow_once"},
                {"optionId": "no", "name": "Reject", "kind": "reject_once"},
            ],
        });
        self.send(&json!({"jsonrpc": "2.0", "id": id, "method": "session/request_permission", "params": params}))?;
        while let Some(frame) = self.receive()? {
            if frame["id"] == id {
                return Ok(frame["result"]["outcome"]["optionId"] == "yes");
            }
        }
        Ok(false)
    }

    fn turn(&mut self, params: &Value) -> io::Result<()> {
        let session = params["sessionId"].as_str().unwrap_or_default();
        let blocks = params["prompt"].as_array().into_iter().flatten();
        let text = blocks.filter_map(|block| block["text"].as_str()).collect::<Vec<_>>().join(" ");
        let mut words = text.rsplit('@').next().unwrap_or_default().split_whitespace();
        let verb = words.next().unwrap_or_default();
        let count: usize = words.next().and_then(|word| word.parse().ok()).unwrap_or(0);
        match verb {
            "stream" => {
                for n in 0..count {
                    self.say(session, format_args!("chunk {n:08} of a long streamed answer\\n"))?;
                }
            }
            "tools" => {
                for n in 0..count {
                    let old: String = (0..40).map(|line| format!("let value_{line} = {n};\n")).collect();
                    let new = old.replace("value_20", "renamed");
                    let diff =
                        json!({"type": "diff", "path": format!("/src/file_{n}.rs"), "oldText": old, "newText": new});
                    self.finished_tool(session, "edit", &diff)?;
                }
            }
            "ask" => {
                let mut allowed = 0;
                for _ in 0..count {
                    allowed += usize::from(self.allowed(session)?);
                }
                self.say(session, format_args!("allowed {allowed}\\n"))?;
            }
            "paced" => {
                for _ in 0..count {
                    std::thread::sleep(Duration::from_millis(5));
                    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
                    self.say(session, format_args!("sent {}\\n", now.as_nanos()))?;
                    self.output.flush()?;
                }
            }
            "wait" => std::thread::sleep(Duration::from_millis(count as u64)),
            "blob" => {
                let log = "a line of build output, 32 bytes\n".repeat(count << 15);
                self.finished_tool(
                    session,
                    "execute",
                    &json!({"type": "content", "content": {"type": "text", "text": log}}),
                )?;
            }
            _ => {}
        }
        self.say(session, format_args!("END"))
    }
}

fn main() -> io::Result<()> {
    let mut agent = Agent {
        input: io::stdin().lock().lines(),
        output: BufWriter::with_capacity(1 << 16, io::stdout().lock()),
        next_id: 0,
    };
    while let Some(frame) = agent.receive()? {
        let (Some(method), Some(id)) = (frame["method"].as_str(), frame.get("id")) else { continue };
        let result = match method {
            "initialize" => json!({
                "protocolVersion": 1,
                "agentInfo": {"name": "firehose", "version": "1"},
                "agentCapabilities": {"loadSession": true, "sessionCapabilities": {"resume": {}}},
                "authMethods": [],
            }),
            "session/new" => json!({"sessionId": agent.fresh_id()}),
            "session/load" | "session/resume" => json!({}),
            "session/prompt" => {
                agent.turn(&frame["params"])?;
                json!({"stopReason": "end_turn"})
            }
            _ => {
                agent.send(
                    &json!({"jsonrpc": "2.0", "id": id, "error": {"code": -32601, "message": "Method not found"}}),
                )?;
                continue;
            }
        };
        agent.send(&json!({"jsonrpc": "2.0", "id": id, "result": result}))?;
    }
    Ok(())
}
