//! An editor that drives `segue acp` on stdio.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use serde_json::{Value, json};

use crate::room::{Room, wait_until};

pub struct Editor<'a> {
    room: &'a Room,
    version: u64,
    child: Child,
    frames: Receiver<Value>,
    /// What has come since it was last cleared.
    pub seen: Vec<Value>,
    asked: Option<File>,
    requests: u64,
    pub session: String,
}

/// Runs a test in each version, in a room whose agent has this profile.
pub fn in_both(profile: Value, test: impl Fn(&Room, u64)) {
    for version in [1, 2] {
        test(&Room::with(profile.clone()), version);
    }
}

pub fn text(script: Value) -> Value {
    json!([{"type": "text", "text": script.as_str().map_or_else(|| script.to_string(), str::to_owned)}])
}

pub fn files() -> Value {
    json!({"fs": {"readTextFile": true, "writeTextFile": true}})
}

impl<'a> Editor<'a> {
    pub fn start(room: &'a Room, version: u64, flags: &[&str]) -> Self {
        let mut child = room.command(&[&["acp"], flags].concat()).stdin(Stdio::piped()).spawn().unwrap();
        // CI checks all that is collected there against the protocol's schemas.
        let [asked, mut told] = ["asked", "told"].map(|side| {
            let dir = std::env::var_os("SEGUE_TEST_FRAMES")?;
            Some(File::create(Path::new(&dir).join(format!("editor-{}.{side}", child.id()))).unwrap())
        });
        let (lines, (sender, frames)) = (BufReader::new(child.stdout.take().unwrap()).lines(), channel());
        std::thread::spawn(move || {
            for line in lines.map_while(Result::ok) {
                told.iter_mut().for_each(|told| writeln!(told, "{line}").unwrap());
                let _ = sender.send(serde_json::from_str(&line).unwrap());
            }
        });
        Self { room, version, child, frames, seen: vec![], asked, requests: 0, session: String::new() }
    }

    pub fn connect(room: &'a Room, version: u64, flags: &[&str], can: Value) -> Self {
        let mut editor = Self::start(room, version, flags);
        let params = match version {
            1 => json!({"protocolVersion": 1, "clientCapabilities": can}),
            _ => json!({"protocolVersion": 2, "info": {"name": "test", "version": "1"}, "capabilities": can}),
        };
        assert_eq!(editor.ok("initialize", params)["protocolVersion"], version);
        editor
    }

    /// One with a new session.
    pub fn with(room: &'a Room, version: u64, flags: &[&str], can: Value) -> Self {
        let mut editor = Self::connect(room, version, flags, can);
        editor.open("session/new", json!({}));
        editor
    }

    pub fn new(room: &'a Room, version: u64) -> Self {
        Self::with(room, version, &[], json!({}))
    }

    /// Another, which loads a session with its history.
    pub fn load(room: &'a Room, version: u64, session: &str) -> Self {
        let mut editor = Self::connect(room, version, &[], json!({}));
        match version {
            1 => editor.open("session/load", json!({"sessionId": session})),
            _ => editor.open("session/resume", json!({"sessionId": session, "replayFrom": {"type": "start"}})),
        };
        editor
    }

    #[track_caller]
    pub fn open(&mut self, method: &str, mut params: Value) -> Value {
        params["cwd"] = json!(self.room.project);
        params["mcpServers"] = params["mcpServers"].as_array().cloned().unwrap_or_default().into();
        let opened = self.ok(method, params.clone());
        self.session = opened["sessionId"].as_str().or(params["sessionId"].as_str()).unwrap().into();
        opened
    }

    pub fn send(&mut self, line: impl std::fmt::Display) {
        self.asked.iter_mut().for_each(|asked| writeln!(asked, "{line}").unwrap());
        self.child.stdin.as_mut().unwrap().write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    /// It is for the open session unless it names another.
    pub fn request(&mut self, method: &str, mut params: Value) -> u64 {
        if method != "session/new" && !self.session.is_empty() && params.get("sessionId").is_none() {
            params["sessionId"] = self.session.clone().into();
        }
        self.requests += 1;
        self.send(json!({"jsonrpc": "2.0", "id": self.requests, "method": method, "params": params}));
        self.requests
    }

    /// The first frame that fits, of those seen or to come.
    #[track_caller]
    pub fn until(&mut self, fits: impl Fn(&Value) -> bool) -> Value {
        while !self.seen.iter().any(&fits) {
            let Ok(frame) = self.frames.recv_timeout(Duration::from_secs(120)) else {
                panic!(
                    "it did not come after:\n{}",
                    String::from_iter(self.seen.iter().map(|seen| format!("{seen}\n")))
                )
            };
            self.seen.push(frame);
        }
        self.seen.iter().find(|frame| fits(frame)).unwrap().clone()
    }

    #[track_caller]
    pub fn hears(&mut self, part: &str) -> Value {
        self.until(|frame| {
            let update = &frame["params"]["update"];
            update.to_string().contains(part) && update["sessionUpdate"].as_str().is_some_and(is_agents)
        })
    }

    /// Takes the next call of this method.
    #[track_caller]
    pub fn called(&mut self, method: &str) -> Value {
        let frame = self.until(|frame| frame["method"] == method);
        self.seen.retain(|seen| *seen != frame);
        frame
    }

    pub fn answer(&mut self, request: &Value, result: Value) {
        let field = if result.get("code").is_some() { "error" } else { "result" };
        self.send(json!({"jsonrpc": "2.0", "id": request["id"], field: result}));
    }

    #[track_caller]
    pub fn reply(&mut self, id: u64) -> Value {
        self.until(|frame| frame["id"] == id)
    }

    #[track_caller]
    pub fn ok(&mut self, method: &str, params: Value) -> Value {
        let id = self.request(method, params);
        let reply = self.reply(id);
        reply.get("result").unwrap_or_else(|| panic!("{method}: {reply}")).clone()
    }

    #[track_caller]
    pub fn refused(&mut self, method: &str, params: Value, code: i64) -> String {
        let id = self.request(method, params);
        let reply = self.reply(id);
        assert_eq!(reply["error"]["code"], code, "{method}: {reply}");
        reply["error"]["message"].as_str().unwrap().into()
    }

    pub fn prompt(&mut self, script: Value) -> u64 {
        self.seen.clear();
        self.request("session/prompt", json!({"prompt": text(script)}))
    }

    /// The stop reason of a prompt's turn, or the outcome that its error names.
    #[track_caller]
    pub fn ending(&mut self, prompt: u64) -> String {
        let reply = self.reply(prompt);
        let end = match reply.get("result") {
            Some(_) if self.version == 2 => self.idle(),
            result => result.unwrap_or(&reply).clone(),
        };
        let reason = end["error"]["data"]["outcome"].as_str().or(end["stopReason"].as_str());
        reason.unwrap_or_else(|| panic!("{end}")).into()
    }

    #[track_caller]
    pub fn idle(&mut self) -> Value {
        self.until(|frame| frame["params"]["update"]["stopReason"].is_string())["params"]["update"].clone()
    }

    #[track_caller]
    pub fn finish(&mut self, prompt: u64) -> String {
        assert_eq!(self.ending(prompt), "end_turn");
        self.said()
    }

    #[track_caller]
    pub fn turn(&mut self, script: Value) -> String {
        let prompt = self.prompt(script);
        self.finish(prompt)
    }

    /// The session answers this without the daemon, once it has done all that its last frame led to.
    pub fn settle(&mut self) {
        self.refused("session/unknown", json!({}), -32601);
    }

    pub fn cancel(&mut self) {
        self.send(json!({"jsonrpc": "2.0", "method": "session/cancel", "params": {"sessionId": self.session}}));
    }

    /// Returns the current value of each option.
    #[track_caller]
    pub fn choose(&mut self, option: &str, value: &str) -> Vec<String> {
        let options = self.ok("session/set_config_option", json!({"configId": option, "type": "id", "value": value}));
        let current = |option: &Value| option["currentValue"].as_str().unwrap().to_owned();
        options["configOptions"].as_array().unwrap().iter().map(current).collect()
    }

    pub fn updates(&self, kind: &str) -> Vec<Value> {
        let updates = self.seen.iter().map(|frame| &frame["params"]["update"]);
        updates
            .filter(|update| update["sessionUpdate"].as_str().is_some_and(|own| own.starts_with(kind)))
            .cloned()
            .collect()
    }

    pub fn said(&self) -> String {
        self.updates("agent_message_chunk").iter().map(|chunk| chunk["content"]["text"].as_str().unwrap()).collect()
    }

    pub fn reports(&self) -> Vec<Value> {
        self.said().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    pub fn listed(&mut self) -> Vec<Value> {
        self.ok("session/list", json!({"cwd": self.room.project}))["sessions"].as_array().unwrap().clone()
    }

    /// Closes its input, and returns the session.
    #[track_caller]
    pub fn leave(mut self) -> String {
        drop(self.child.stdin.take());
        wait_until("its exit", || self.child.try_wait().unwrap().is_some());
        let errors = std::io::read_to_string(self.child.stderr.take().unwrap()).unwrap();
        assert_eq!((self.child.wait().unwrap().code(), errors.as_str()), (Some(0), ""));
        self.session.clone()
    }
}

/// A script is in the user's message and in the title too.
fn is_agents(kind: &str) -> bool {
    !kind.starts_with("user") && kind != "session_info_update"
}

impl Drop for Editor<'_> {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}
