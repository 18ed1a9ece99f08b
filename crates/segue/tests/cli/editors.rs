//! Segue as an ACP agent, on stdio and at `/acp`, in both versions.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::room::{Room, assert_has, wait_until};
use crate::script::{
    PNG, WAV, ask_to_run, call, chose, read, refuse, run_in_terminal, say, select, terminal, tool, wait_at, write,
};
use crate::switching::prompts;

struct Editor<'a> {
    room: &'a Room,
    version: u64,
    child: Child,
    frames: Receiver<Value>,
    /// What has come since it was last cleared.
    seen: Vec<Value>,
    asked: Option<File>,
    requests: u64,
    session: String,
}

/// Runs a test in each version, in a room whose agent has this profile.
fn in_both(profile: Value, test: impl Fn(&Room, u64)) {
    for version in [1, 2] {
        test(&Room::with(profile.clone()), version);
    }
}

fn text(script: Value) -> Value {
    json!([{"type": "text", "text": script.as_str().map_or_else(|| script.to_string(), str::to_owned)}])
}

fn files() -> Value {
    json!({"fs": {"readTextFile": true, "writeTextFile": true}})
}

impl<'a> Editor<'a> {
    fn start(room: &'a Room, version: u64, flags: &[&str]) -> Self {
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

    fn connect(room: &'a Room, version: u64, flags: &[&str], can: Value) -> Self {
        let mut editor = Self::start(room, version, flags);
        let params = match version {
            1 => json!({"protocolVersion": 1, "clientCapabilities": can}),
            _ => json!({"protocolVersion": 2, "info": {"name": "test", "version": "1"}, "capabilities": can}),
        };
        assert_eq!(editor.ok("initialize", params)["protocolVersion"], version);
        editor
    }

    /// One with a new session.
    fn with(room: &'a Room, version: u64, flags: &[&str], can: Value) -> Self {
        let mut editor = Self::connect(room, version, flags, can);
        editor.open("session/new", json!({}));
        editor
    }

    fn new(room: &'a Room, version: u64) -> Self {
        Self::with(room, version, &[], json!({}))
    }

    /// Another, which loads a session with its history.
    fn load(room: &'a Room, version: u64, session: &str) -> Self {
        let mut editor = Self::connect(room, version, &[], json!({}));
        match version {
            1 => editor.open("session/load", json!({"sessionId": session})),
            _ => editor.open("session/resume", json!({"sessionId": session, "replayFrom": {"type": "start"}})),
        };
        editor
    }

    #[track_caller]
    fn open(&mut self, method: &str, mut params: Value) -> Value {
        params["cwd"] = json!(self.room.project);
        params["mcpServers"] = params["mcpServers"].as_array().cloned().unwrap_or_default().into();
        let opened = self.ok(method, params.clone());
        self.session = opened["sessionId"].as_str().or(params["sessionId"].as_str()).unwrap().into();
        opened
    }

    fn send(&mut self, line: impl std::fmt::Display) {
        self.asked.iter_mut().for_each(|asked| writeln!(asked, "{line}").unwrap());
        self.child.stdin.as_mut().unwrap().write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    /// It is for the open session unless it names another.
    fn request(&mut self, method: &str, mut params: Value) -> u64 {
        if method != "session/new" && !self.session.is_empty() && params.get("sessionId").is_none() {
            params["sessionId"] = self.session.clone().into();
        }
        self.requests += 1;
        self.send(json!({"jsonrpc": "2.0", "id": self.requests, "method": method, "params": params}));
        self.requests
    }

    /// The first frame that fits, of those seen or to come.
    #[track_caller]
    fn until(&mut self, fits: impl Fn(&Value) -> bool) -> Value {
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
    fn hears(&mut self, part: &str) -> Value {
        self.until(|frame| {
            let update = &frame["params"]["update"];
            update.to_string().contains(part) && update["sessionUpdate"].as_str().is_some_and(is_agents)
        })
    }

    /// Takes the next call of this method.
    #[track_caller]
    fn called(&mut self, method: &str) -> Value {
        let frame = self.until(|frame| frame["method"] == method);
        self.seen.retain(|seen| *seen != frame);
        frame
    }

    fn answer(&mut self, request: &Value, result: Value) {
        let field = if result.get("code").is_some() { "error" } else { "result" };
        self.send(json!({"jsonrpc": "2.0", "id": request["id"], field: result}));
    }

    #[track_caller]
    fn reply(&mut self, id: u64) -> Value {
        self.until(|frame| frame["id"] == id)
    }

    #[track_caller]
    fn ok(&mut self, method: &str, params: Value) -> Value {
        let id = self.request(method, params);
        let reply = self.reply(id);
        reply.get("result").unwrap_or_else(|| panic!("{method}: {reply}")).clone()
    }

    #[track_caller]
    fn refused(&mut self, method: &str, params: Value, code: i64) -> String {
        let id = self.request(method, params);
        let reply = self.reply(id);
        assert_eq!(reply["error"]["code"], code, "{method}: {reply}");
        reply["error"]["message"].as_str().unwrap().into()
    }

    fn prompt(&mut self, script: Value) -> u64 {
        self.seen.clear();
        self.request("session/prompt", json!({"prompt": text(script)}))
    }

    /// The stop reason of a prompt's turn, or the outcome that its error names.
    #[track_caller]
    fn ending(&mut self, prompt: u64) -> String {
        let reply = self.reply(prompt);
        let end = match reply.get("result") {
            Some(_) if self.version == 2 => self.idle(),
            result => result.unwrap_or(&reply).clone(),
        };
        let reason = end["error"]["data"]["outcome"].as_str().or(end["stopReason"].as_str());
        reason.unwrap_or_else(|| panic!("{end}")).into()
    }

    #[track_caller]
    fn idle(&mut self) -> Value {
        self.until(|frame| frame["params"]["update"]["stopReason"].is_string())["params"]["update"].clone()
    }

    #[track_caller]
    fn finish(&mut self, prompt: u64) -> String {
        assert_eq!(self.ending(prompt), "end_turn");
        self.said()
    }

    #[track_caller]
    fn turn(&mut self, script: Value) -> String {
        let prompt = self.prompt(script);
        self.finish(prompt)
    }

    /// The session answers this without the daemon, once it has done all that its last frame led to.
    fn settle(&mut self) {
        self.refused("session/unknown", json!({}), -32601);
    }

    fn cancel(&mut self) {
        self.send(json!({"jsonrpc": "2.0", "method": "session/cancel", "params": {"sessionId": self.session}}));
    }

    /// Returns the current value of each option.
    #[track_caller]
    fn choose(&mut self, option: &str, value: &str) -> Vec<String> {
        let options = self.ok("session/set_config_option", json!({"configId": option, "type": "id", "value": value}));
        let current = |option: &Value| option["currentValue"].as_str().unwrap().to_owned();
        options["configOptions"].as_array().unwrap().iter().map(current).collect()
    }

    fn updates(&self, kind: &str) -> Vec<Value> {
        let updates = self.seen.iter().map(|frame| &frame["params"]["update"]);
        updates
            .filter(|update| update["sessionUpdate"].as_str().is_some_and(|own| own.starts_with(kind)))
            .cloned()
            .collect()
    }

    fn said(&self) -> String {
        self.updates("agent_message_chunk").iter().map(|chunk| chunk["content"]["text"].as_str().unwrap()).collect()
    }

    fn reports(&self) -> Vec<Value> {
        self.said().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    fn listed(&mut self) -> Vec<Value> {
        self.ok("session/list", json!({"cwd": self.room.project}))["sessions"].as_array().unwrap().clone()
    }

    /// Closes its input, and returns the session.
    #[track_caller]
    fn leave(mut self) -> String {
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

#[test]
fn a_session_is_a_thread_that_is_listed_loaded_and_resumed() {
    in_both(json!({}), |room, version| {
        let mut editor = Editor::new(room, version);
        assert_eq!((editor.listed(), room.json(&["threads"])), (vec![], json!([])));
        assert_has(&editor.turn(json!("first words")), "repeat you: first words");
        assert_eq!(editor.updates("user_message").len() as u64, version - 1);
        let listed = editor.listed();
        assert_eq!((&listed[0]["sessionId"], &listed[0]["title"]), (&json!(editor.session), &json!("first words")));
        editor.ok("session/set_title", json!({"title": "Better"}));
        assert_eq!(editor.listed()[0]["title"], "Better");
        let session = editor.leave();
        room.run(&["-t", &session], json!([say("From the terminal.")])).ends("done", 0);

        let mut editor = Editor::load(room, version, &session);
        assert!(editor.said().ends_with("first wordsFrom the terminal."), "{}", editor.said());
        assert_eq!(
            (editor.updates("user_message").len(), editor.updates("replay_complete").len() as u64),
            (2, version - 1)
        );
        editor.seen.clear();
        editor.open("session/resume", json!({"sessionId": session}));
        assert_eq!((editor.said(), editor.updates("user_message")), (String::new(), vec![]));
        room.run(&["-t", &session], json!([say("Live.")])).ends("done", 0);
        editor.hears("Live.");
        assert_eq!((editor.updates("user_message").len(), room.calls("session/new").len()), (1, 1));
    });
}

#[test]
fn a_fork_has_the_history_and_goes_its_own_way() {
    in_both(json!({}), |room, version| {
        let mut editor = Editor::new(room, version);
        editor.open("session/fork", json!({}));
        editor.turn(json!("marmalade"));
        let source = editor.session.clone();
        editor.seen.clear();
        editor.open("session/fork", json!({}));
        assert_eq!((editor.session != source, editor.said()), (true, String::new()));
        assert_eq!(editor.turn(json!([say("Forked.")])), "Forked.");
        assert_has(prompts(room).last().unwrap(), "marmalade");
        assert_eq!((editor.listed().len(), room.log(&source).of("turn_ended").len()), (2, 1));
    });
}

#[test]
fn cancel_and_close_end_the_turn_and_its_calls() {
    in_both(json!({}), |room, version| {
        let mut editor = Editor::new(room, version);
        let script = json!([tool("t", json!({"title": "Slow", "status": "in_progress"})), "hang"]);
        for closes in [false, true] {
            let prompt = editor.prompt(script.clone());
            editor.hears("Slow");
            if closes {
                drop(editor.ok("session/close", json!({})))
            } else {
                editor.cancel()
            }
            assert_eq!(editor.ending(prompt), "cancelled");
            let status = if version == 1 { "failed" } else { "cancelled" };
            assert_eq!(editor.updates("tool_call").last().unwrap()["status"], status);
        }
        editor.refused("session/prompt", json!({"prompt": text(json!("hi"))}), -32002);
        editor.open("session/resume", json!({"sessionId": editor.session}));
        let prompt = editor.prompt(script);
        editor.cancel();
        assert_eq!(editor.ending(prompt), "cancelled");
        assert_eq!(editor.turn(json!([say("Back.")])), "Back.");
    });
}

#[test]
fn a_deleted_session_is_gone_whoever_deleted_it() {
    in_both(json!({}), |room, version| {
        let mut editor = Editor::with(room, version, &[], files());
        for by_editor in [true, false] {
            editor.open("session/new", json!({}));
            let prompt = editor.prompt(json!([say("Working."), "hang"]));
            editor.hears("Working.");
            if by_editor {
                drop(editor.ok("session/delete", json!({})))
            } else {
                drop(room.ok(&["rm", &editor.session]))
            }
            assert_ne!(editor.ending(prompt), "end_turn");
            editor.refused("session/prompt", json!({"prompt": text(json!("hi"))}), -32002);
            editor.refused("session/resume", json!({"cwd": room.project}), -32002);
            editor.ok("session/close", json!({}));
            assert_eq!(room.json(&["threads"]), json!([]));
        }
    });
}

#[test]
fn a_message_steers_the_running_turn() {
    in_both(json!({"initialized": {"_meta": {"steering": {"supported": true}}}}), |room, version| {
        let mut editor = Editor::with(room, version, &["--timeout", "10m"], json!({}));
        let prompt = editor.prompt(json!([say("Working."), {"take": {"outcome": "injected"}}, say("Left.")]));
        editor.hears("Working.");
        let method = if version == 1 { "_session/steering" } else { "session/prompt" };
        let steered = editor.ok(method, json!({"prompt": text(json!("go left")), "_meta": {"traceparent": "t"}}));
        assert_eq!(editor.finish(prompt), "Working.Left.");
        match version {
            1 => assert_eq!(steered["outcome"], "injected"),
            _ => assert_eq!(editor.updates("user_message")[1]["messageId"], steered["messageId"]),
        }
        assert_eq!(room.log(&editor.session).of("turn_ended").len(), 1);
    });
}

#[test]
fn version_one_queues_prompts_and_can_take_one_back() {
    let room = Room::new();
    let mut editor = Editor::new(&room, 1);
    let idle = json!({"prompt": text(json!("hi")), "_meta": {"steering": {"idleBehavior": "promptRequired"}}});
    assert_eq!(editor.ok("_session/steering", idle)["outcome"], "promptRequired");
    let [first, second, third] = [json!([wait_at(room.path("gate")), say("1")]), json!([say("2")]), json!([say("3")])]
        .map(|script| editor.prompt(script));
    editor.send(json!({"jsonrpc": "2.0", "method": "$/cancel_request", "params": {"requestId": second}}));
    assert_eq!(editor.ending(second), "cancelled");
    room.open_gate("gate");
    assert_eq!((editor.finish(first), editor.finish(third)), ("1".into(), "13".into()));
}

#[test]
fn every_kind_of_content_reaches_the_agent_and_is_replayed() {
    let can = json!({"promptCapabilities": {"image": true, "audio": true, "embeddedContext": true}});
    in_both(json!({"capabilities": can}), |room, version| {
        let content = json!([
            {"type": "text", "text": "look"},
            {"type": "image", "mimeType": "image/png", "data": STANDARD.encode([PNG, &[7; 1 << 20]].concat())},
            {"type": "audio", "mimeType": "audio/wav", "data": STANDARD.encode(WAV)},
            {"type": "resource", "resource": {"uri": "file:///unsaved.rs", "text": "fn main() {}"}},
            {"type": "resource_link", "uri": "file:///other.rs", "name": "other.rs"},
        ]);
        let mut editor = Editor::new(room, version);
        let prompt = editor.request("session/prompt", json!({"prompt": content}));
        editor.finish(prompt);
        assert_eq!(room.calls("session/prompt")[0]["prompt"], content);
        let replayed = Editor::load(room, version, &editor.session).updates("user_message");
        let blocks: Value = replayed.iter().map(|update| update["content"].clone()).collect();
        assert_eq!(if version == 1 { &blocks } else { &blocks[0] }, &content);
    });
}

#[test]
fn the_pickers_switch_agent_model_mode_and_allow_in_the_middle_of_a_thread() {
    in_both(json!({}), |room, version| {
        let options = [select("model", "model", &["small", "large"]), select("mode", "mode", &["ask", "plan"])];
        room.add_agent("other", json!({"opened": {"configOptions": options}}));
        let mut editor = Editor::with(room, version, &["-a", "mock"], json!({}));
        editor.turn(json!("marmalade"));
        editor.seen.clear();
        // An agent's models are known once it has started.
        if editor.choose("agent", "other").len() < 4 {
            editor.hears("large");
        }
        editor.choose("model", "large");
        editor.choose("mode", "plan");
        assert_eq!(editor.choose("allow", "all"), ["other", "large", "plan", "all"]);
        assert_has(
            &editor.refused("session/set_config_option", json!({"configId": "model", "value": "x"}), -32602),
            "small",
        );
        editor.refused("session/set_config_option", json!({"configId": "x", "value": "x"}), -32602);
        editor.turn(json!([ask_to_run("make"), "report"]));
        assert_eq!(editor.reports(), [chose("o0")]);
        assert_has(prompts(room).last().unwrap(), "marmalade");
        let set = json!(room.calls("session/set_config_option")).to_string();
        ["large", "plan"].iter().for_each(|value| assert_has(&set, value));
        assert_eq!(editor.choose("mode", "segue"), ["other", "large", "segue", "all"]);
        editor.turn(json!("again"));
        editor.seen.clear();
        room.run(&["-t", &editor.session, "-a", "mock"], json!("back")).ends("done", 0);
        editor.hears(r#""currentValue":"mock""#);
    });
}

#[test]
fn a_failover_is_told() {
    in_both(json!({"on": {"session/prompt": [refuse(-32603, "usageLimitExceeded")]}}), |room, version| {
        room.add_agent("spare", json!({}));
        let mut editor = Editor::with(room, version, &["-a", "mock", "--fallback", "spare"], json!({}));
        assert_has(&editor.turn(json!("job")), "I am scripted");
        assert_has(&json!(editor.updates(if version == 1 { "agent_thought" } else { "notice" })).to_string(), "spare");
    });
}

#[test]
fn a_failure_is_never_the_end_of_a_turn() {
    in_both(json!({}), |room, version| {
        let mut editor = Editor::new(room, version);
        let stop = |reason| json!({"reply": {"stopReason": reason}});
        for (script, ending) in [
            (json!([refuse(-32603, "broken")]), "failed"),
            (json!([say("Half"), {"exit": 3}]), "crashed"),
            (json!([stop("end_turn")]), "empty"),
            (json!([say("Half"), stop("max_tokens")]), "max_tokens"),
            (json!([say("No."), stop("refusal")]), "refusal"),
            (json!([refuse(-32000, "Authentication required")]), "sign_in"),
            (json!([refuse(429, "slow down")]), "limit"),
        ] {
            let prompt = editor.prompt(script);
            assert_eq!(editor.ending(prompt), ending);
        }
    });
}

#[test]
fn an_ask_takes_the_first_answer_and_the_other_place_loses_it() {
    in_both(json!({}), |room, version| {
        let (mut editor, script) = (Editor::new(room, version), json!([ask_to_run("make"), "report"]));
        let prompt = editor.prompt(script.clone());
        let (request, ask) = (editor.called("session/request_permission"), room.next_ask());
        assert_has(&request.to_string(), "make");
        editor.answer(&request, chose("o0"));
        editor.finish(prompt);
        assert_eq!((editor.reports(), room.asks()), (vec![chose("o0")], vec![]));
        assert_ne!(room.segue(&["deny", ask["id"].as_str().unwrap()]).code, 0);
        let states: Value = editor.updates("state_update").iter().map(|update| update["state"].clone()).collect();
        assert!(version == 1 || states == json!(["running", "requires_action", "running", "idle"]), "{states}");

        let prompt = editor.prompt(script.clone());
        let request = editor.called("session/request_permission");
        room.ok(&["deny", room.next_ask()["id"].as_str().unwrap()]);
        assert_eq!(editor.called("$/cancel_request")["params"]["requestId"], request["id"]);
        editor.answer(&request, chose("o0"));
        editor.ending(prompt);
        assert_eq!(editor.reports(), [chose("o1")]);

        // Neither an error nor an option that was not offered is a yes.
        for wrong in [json!({"code": -32601, "message": "no"}), chose("other")] {
            let prompt = editor.prompt(script.clone());
            let request = editor.called("session/request_permission");
            editor.answer(&request, wrong);
            editor.hears("segue inbox");
            editor.cancel();
            assert_eq!(editor.ending(prompt), "cancelled");
        }

        let prompt = editor.prompt(json!([ask_to_run("make"), "report", ask_to_run("make"), "report"]));
        let request = editor.called("session/request_permission");
        editor.answer(&request, chose("segue:thread"));
        editor.finish(prompt);
        assert_eq!(editor.reports(), [chose("o0"), chose("o0")]);
    });
}

#[test]
fn a_form_goes_to_an_editor_that_takes_forms_and_else_waits_in_the_inbox() {
    let form = json!({"type": "object", "required": ["count"], "properties": {"count": {"type": "integer"}}});
    let fill = call("elicitation/create", json!({"mode": "form", "message": "How many?", "requestedSchema": form}));
    let link = json!({"mode": "url", "message": "Connect", "elicitationId": "e", "url": "https://example.com/a"});
    in_both(json!({}), |room, version| {
        let mut editor = Editor::with(room, version, &[], json!({"elicitation": {"form": {}, "url": {}}}));
        let prompt = editor.prompt(json!([fill, "report", call("elicitation/create", link.clone()), "report"]));
        let answers = [json!({"action": "accept", "content": {"count": 3}}), json!({"action": "decline"})];
        for ((field, value), answer) in [("requestedSchema", &form), ("url", &link["url"])].into_iter().zip(&answers) {
            let request = editor.called("elicitation/create");
            assert_eq!(request["params"][field], *value);
            editor.answer(&request, answer.clone());
        }
        editor.ending(prompt);
        assert_eq!(editor.reports(), answers);

        let mut editor = Editor::new(room, version);
        let prompt = editor.prompt(json!([fill, "report"]));
        editor.hears("segue inbox");
        room.ok(&["answer", room.next_ask()["id"].as_str().unwrap(), "count=3"]);
        editor.finish(prompt);
        assert_eq!(editor.reports(), answers[..1]);
    });
}

#[test]
fn the_editors_servers_and_meta_reach_the_agent_and_no_secret_is_stored() {
    in_both(json!({"capabilities": {"mcpCapabilities": {"http": true}}}), |room, version| {
        let pairs = json!([{"name": "KEY", "value": "hush-${HOME}"}]);
        let mut servers = json!([
            {"name": "local", "command": "/bin/cat", "args": ["-u"], "env": pairs, "_meta": {"by": "editor"}},
            {"type": "http", "name": "web", "url": "http://127.0.0.1:9/mcp", "headers": pairs},
        ]);
        (version == 2).then(|| servers[0]["type"] = "stdio".into());
        let mut editor = Editor::connect(room, version, &[], json!({}));
        editor.open("session/new", json!({"mcpServers": servers, "_meta": {"session": 1}}));
        let script = json!([say("ok"), {"reply": {"stopReason": "end_turn", "_meta": {"agents": 3}}}]);
        let prompt = editor.request("session/prompt", json!({"prompt": text(script), "_meta": {"turn": 2}}));
        editor.finish(prompt);
        let end = if version == 1 { editor.reply(prompt)["result"].clone() } else { editor.idle() };
        let given = room.servers("session/new");
        assert_eq!((&given[0]["env"], &given[1]["headers"], &end["_meta"]["agents"]), (&pairs, &pairs, &json!(3)));
        assert_eq!(room.calls("session/new").pop().unwrap()["_meta"]["session"], 1);
        assert_eq!(room.calls("session/prompt")[0]["_meta"]["turn"], 2);
        assert_eq!(room.sh("grep -rlD skip hush ../home || true"), "");
    });
}

#[test]
fn files_go_to_the_editor_once_the_policy_allows() {
    let room = Room::new();
    let [saved, unsaved, secret] = ["a.txt", "new.txt", ".env"].map(|name| room.project.join(name));
    room.write("project/a.txt", "on disk");
    let mut editor = Editor::with(&room, 1, &[], files());
    let prompt = editor.prompt(json!([
        read(&unsaved),
        "report",
        read(&saved),
        "report",
        write(&saved, "mine"),
        "report",
        write(&saved, "again"),
        "report",
        write(&saved, "denied"),
        "report",
        read(&secret),
        "report"
    ]));
    let failure = json!({"code": -32603, "message": "busy"});
    for answer in [json!({"content": "in a buffer"}), failure.clone()] {
        let request = editor.called("fs/read_text_file");
        editor.answer(&request, answer);
    }
    for (content, answer) in [("mine", Value::Null), ("again", failure)] {
        let request = editor.called("session/request_permission");
        assert_has(&request["params"]["toolCall"]["content"].to_string(), content);
        editor.answer(&request, chose(request["params"]["options"][0]["optionId"].as_str().unwrap()));
        let request = editor.called("fs/write_text_file");
        assert_eq!((&request["params"]["path"], &request["params"]["content"]), (&json!(saved), &json!(content)));
        editor.answer(&request, answer);
    }
    for _ in 0..2 {
        let request = editor.called("session/request_permission");
        editor.answer(&request, json!({"outcome": {"outcome": "cancelled"}}));
    }
    editor.ending(prompt);
    let reports = editor.reports();
    assert_eq!(reports[..3], [json!({"content": "in a buffer"}), json!({"content": "on disk"}), json!({})]);
    assert!(reports[3..].iter().all(|report| report["code"].is_i64()), "{reports:?}");
    assert!(editor.seen.iter().all(|frame| !frame["method"].as_str().unwrap_or_default().starts_with("fs/")));
    assert_eq!(room.read("project/a.txt"), "on disk");
}

#[test]
fn the_disk_serves_outside_the_editors_directories_and_when_it_has_gone() {
    let room = Room::new();
    room.write("far/a.txt", "");
    let mut editor = Editor::with(&room, 1, &["--allow", "all", "--add-dir", "../far"], files());
    editor.turn(json!([write(room.path("far/a.txt"), "far"), read(room.path("far/a.txt")), "report"]));
    assert_eq!(editor.reports(), [json!({"content": "far"})]);

    let prompt = editor.prompt(json!([write(room.project.join("cancelled.txt"), "0"), "hang"]));
    editor.called("fs/write_text_file");
    editor.cancel();
    assert_eq!(editor.ending(prompt), "cancelled");

    editor.prompt(json!([write(room.project.join("a.txt"), "1"), write(room.project.join("b.txt"), "2"), say("ok")]));
    editor.called("fs/write_text_file");
    room.ok(&["wait", &editor.leave()]);
    assert_eq!((room.sh("cat *.txt"), room.calls("initialize").len()), ("12".into(), 1));
}

#[test]
fn diffs_terminals_and_plans_have_each_versions_shape() {
    in_both(json!({}), |room, version| {
        let mut editor = Editor::with(room, version, &["--allow", "all"], json!({}));
        let diff = json!({"type": "diff", "path": room.project.join("a"), "oldText": "old\n", "newText": "new\n"});
        let plan =
            json!({"sessionUpdate": "plan", "entries": [{"content": "Do", "priority": "high", "status": "pending"}]});
        editor.turn(json!([
            tool("e", json!({"title": "Edit", "kind": "edit", "status": "completed", "content": [diff]})),
            call("terminal/create", json!({"command": "echo", "args": ["printed"]})),
            tool("r", json!({"title": "Run", "content": [{"type": "terminal", "terminalId": "$TERMINAL"}]})),
            terminal("wait_for_exit"),
            tool("r", json!({"status": "completed"})),
            {"update": plan},
            {"update": {"sessionUpdate": "usage_update", "used": 1, "size": 2}},
            {"update": {"sessionUpdate": "available_commands_update", "availableCommands": [{"name": "x", "description": "X", "input": {"hint": "h"}}]}},
            run_in_terminal(json!({"command": "true"})),
        ]));
        for editor in [&editor, &Editor::load(room, version, &editor.session)] {
            let (calls, commands) = (editor.updates("tool_call"), editor.updates("available_commands").pop().unwrap());
            assert_eq!(commands["availableCommands"][0]["description"], "X");
            if version == 1 {
                assert_eq!((&calls[0]["sessionUpdate"], &calls[0]["content"][0]), (&json!("tool_call"), &diff));
                assert_has(&json!(calls).to_string(), r"```\nprinted\n```");
                assert_eq!((editor.updates("plan"), editor.updates("terminal")), (vec![plan.clone()], vec![]));
            } else {
                assert_has(calls[0]["content"][0]["patch"]["text"].as_str().unwrap(), "-old\n+new\n");
                assert_has(&json!(editor.updates("terminal")).to_string(), &STANDARD.encode("printed\n"));
                assert_eq!(editor.updates("plan_update")[0]["plan"]["entries"], plan["entries"]);
            }
        }
    });
}

#[test]
fn a_whole_message_of_version_two_is_said_once_in_version_one() {
    let room = Room::with(json!({"protocols": [2]}));
    let update = |kind, content| json!({"update": {"sessionUpdate": kind, "messageId": "m", "content": content}});
    let script = json!([
        update("agent_message_chunk", text(json!("Hé"))[0].clone()),
        update("agent_message", text(json!("Héllo")))
    ]);
    assert_eq!(Editor::new(&room, 1).turn(script), "Héllo");
}

#[test]
fn a_killed_daemon_costs_the_editor_nothing() {
    in_both(json!({}), |room, version| {
        let mut editor = Editor::with(room, version, &[], files());
        room.write("project/a.txt", "on disk");
        let prompt = editor.prompt(json!([
            say("1"),
            ask_to_run("make"),
            say("2"),
            wait_at(room.path("gate")),
            read(room.project.join("a.txt")),
            "report"
        ]));
        let request = editor.called("session/request_permission");
        room.kill_daemon();
        editor.answer(&request, chose("o0"));
        editor.hears(r#""text":"2""#);
        editor.settle();
        room.open_gate("gate");
        if version == 1 {
            let request = editor.called("fs/read_text_file");
            editor.answer(&request, json!({"content": "in a buffer"}));
        }
        let content = if version == 1 { "in a buffer" } else { "on disk" };
        assert_eq!(editor.finish(prompt), format!("12{}\n", json!({"content": content})));
    });
}

#[test]
fn a_stopped_daemon_ends_the_turn_and_stays_stopped_until_the_next_prompt() {
    in_both(json!({}), |room, version| {
        let mut editor = Editor::with(room, version, &[], files());
        let prompt = editor.prompt(json!([say("Working."), "hang"]));
        editor.hears("Working.");
        room.ok(&["daemon", "stop"]);
        assert_ne!(editor.ending(prompt), "end_turn");
        editor.settle();
        assert_eq!(room.daemon_pid(), None);
        assert_eq!(editor.turn(json!([say("Back.")])), "Back.");
    });
}

#[test]
fn a_turn_outlives_its_editor_and_the_next_one_joins_it() {
    in_both(json!({}), |room, version| {
        let mut editor = Editor::new(room, version);
        editor.prompt(json!([say("Before."), ask_to_run("make"), say("After.")]));
        editor.called("session/request_permission");
        let mut editor = Editor::load(room, version, &editor.leave());
        assert!(version == 1 || editor.updates("state_update")[0]["state"] == "requires_action");
        let request = editor.called("session/request_permission");
        editor.answer(&request, chose("o0"));
        editor.hears("After.");
        assert_eq!(editor.said(), "Before.After.");
        assert!(version == 1 || editor.idle()["stopReason"] == "end_turn");
    });
}

#[test]
fn a_prompt_with_a_known_key_is_not_run_again() {
    let room = Room::new();
    let params = json!({"prompt": text(json!([wait_at(room.path("gate")), say("Once.")])), "idempotencyKey": "k"});
    let mut editor = Editor::new(&room, 2);
    let [first, second] = [(); 2].map(|()| editor.request("session/prompt", params.clone()));
    let message = editor.reply(first)["result"].clone();
    assert_eq!(editor.reply(second)["result"], message);
    room.open_gate("gate");
    assert_eq!(editor.finish(first), "Once.");
    let mut editor = Editor::load(&room, 2, &editor.leave());
    assert_eq!((editor.ok("session/prompt", params), prompts(&room).len()), (message, 1));
    editor.refused("session/prompt", json!({"prompt": text(json!("hi")), "idempotencyKey": ""}), -32602);
    editor.ok("session/close", json!({}));
}

#[test]
fn bad_input_gets_an_error_and_the_connection_goes_on() {
    in_both(json!({}), |room, version| {
        let mut early = Editor::start(room, version, &[]);
        early.refused("session/list", json!({}), -32600);
        early.refused("initialize", json!({"protocolVersion": "1"}), -32602);
        assert_eq!(early.ok("initialize", json!({"protocolVersion": 99}))["protocolVersion"], 2);

        let mut editor = Editor::new(room, version);
        for (line, code) in [("junk", -32700), (r#"[{"jsonrpc":"2.0","id":1,"method":"session/list"}]"#, -32600)] {
            editor.send(line);
            assert_eq!(editor.until(|frame| frame["error"]["code"] == code)["id"], Value::Null);
        }
        editor.send(json!({"jsonrpc": "2.0", "method": "_unknown", "params": 1}));
        editor.send(json!({"jsonrpc": "2.0", "id": format!("{}/ask/none", editor.session), "result": 1}));
        editor.send(json!({"jsonrpc": "2.0", "id": 1000, "method": "session/new", "params": [1]}));
        assert_eq!(editor.reply(1000)["error"]["code"], -32602);
        room.run(&["-t", "named"], json!("hi")).ends("done", 0);
        for (method, params, code) in [
            ("unknown", json!({}), -32601),
            ("session/new", json!({"cwd": "relative"}), -32602),
            ("session/new", json!({"cwd": room.path("none")}), -32602),
            ("session/new", json!({"cwd": room.project, "mcpServers": [{"name": 1}]}), -32602),
            ("session/resume", json!({"sessionId": "a\"/b", "cwd": room.project}), -32002),
            ("session/resume", json!({"sessionId": "named", "cwd": room.project}), -32002),
            ("session/resume", json!({"sessionId": "", "cwd": room.project}), -32002),
            ("session/resume", json!({"cwd": "relative"}), -32602),
            ("session/resume", json!({"cwd": room.project, "replayFrom": {"type": "_middle"}}), -32602),
            ("session/delete", json!({"sessionId": "named"}), -32002),
            ("session/delete", json!({"sessionId": ""}), -32002),
            ("session/list", json!({"cursor": "x"}), -32602),
            ("session/prompt", json!({"sessionId": "none", "prompt": []}), -32002),
            ("session/prompt", json!({"prompt": "hi"}), -32602),
            ("session/prompt", json!({"prompt": []}), -32602),
            ("session/prompt", json!({"prompt": [1]}), -32602),
        ] {
            editor.refused(method, params, code);
        }
        let flood: Vec<_> = (0..100).map(|_| editor.request("session/list", json!({}))).collect();
        assert!(flood.into_iter().all(|id| editor.reply(id)["result"].is_object()));
        assert_eq!(editor.turn(json!([say("Fine.")])), "Fine.");
        editor.leave();
    });
    Room::new().segue(&["acp", "-c"]).fails(2, "the editor chooses");
}

fn message(id: u64, method: &str, params: Value) -> Option<String> {
    Some(json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}).to_string())
}

/// A connection over streamable HTTP.
struct Link<'a> {
    site: &'a crate::site::Site,
    bearer: String,
    id: String,
}

impl<'a> Link<'a> {
    fn new(site: &'a crate::site::Site, token: &str) -> Self {
        let (bearer, hello) = (format!("Bearer {token}"), message(0, "initialize", json!({"protocolVersion": 1})));
        let id = site.call("/acp", &[("authorization", &bearer)], hello).header("acp-connection-id").into();
        Self { site, bearer, id }
    }

    fn send(&self, body: Option<String>) -> crate::site::Reply {
        self.site.call("/acp", &[("authorization", &self.bearer), ("acp-connection-id", &self.id)], body)
    }

    fn stream(&self, session: Option<&str>) -> impl Iterator<Item = Value> + use<> {
        let mut headers = vec![("authorization", &*self.bearer), ("acp-connection-id", &self.id)];
        headers.extend(session.map(|session| ("acp-session-id", session)));
        let lines = BufReader::new(self.site.open("/acp", &headers, None).into_body().into_reader()).lines();
        lines.map_while(Result::ok).filter_map(|line| serde_json::from_str(line.strip_prefix("data: ")?).ok())
    }

    /// Returns its answer, and all that came before it.
    fn ask(&self, stream: &mut impl Iterator<Item = Value>, method: &str, params: Value) -> (Value, String) {
        assert_eq!(self.send(message(1, method, params)).status, 202);
        let mut before = String::new();
        (stream.inspect(|frame| before += &frame.to_string()).find(|frame| frame["id"] == 1).unwrap(), before)
    }
}

#[test]
fn the_endpoint_is_for_paired_devices_and_each_connection_for_its_own() {
    let room = Room::new();
    let (site, token, other) = (room.serve(&[]), room.token(&["laptop"]), room.token(&["other"]));
    let (bearer, hello) = (format!("Bearer {token}"), message(0, "initialize", json!({"protocolVersion": 1})));
    for (more, body) in [(("accept", "*/*"), hello), (("upgrade", "websocket"), None)] {
        assert_eq!(site.call("/acp", &[more], body.clone()).status, 401);
        assert_eq!(site.call("/acp", &[more, ("authorization", "Bearer wrong")], body.clone()).status, 401);
        let foreign = [more, ("authorization", &bearer), ("origin", "https://example.com")];
        site.call("/acp", &foreign, body).refused(403, "another site");
    }
    site.device(&token).send("/acp", Some(json!({}))).refused(400, "initialize");
    let link = Link::new(&site, &token);
    Link { id: "none".into(), ..Link::new(&site, &token) }.send(None).refused(404, "no such connection");
    Link { id: link.id.clone(), ..Link::new(&site, &other) }.send(None).refused(404, "no such connection");
    let mut main = link.stream(None);
    link.send(None).refused(409, "a reader already");

    let opened = link.ask(&mut main, "session/new", json!({"cwd": room.project, "mcpServers": []})).0;
    let session = opened["result"]["sessionId"].as_str().unwrap();
    let (mut own, prompt) = (link.stream(Some(session)), json!({"sessionId": session, "prompt": text(json!("hi"))}));
    assert_has(&link.ask(&mut own, "session/prompt", prompt.clone()).1, "repeat you: hi");

    room.ok(&["devices", "rm", "laptop"]);
    assert_eq!(link.send(message(2, "session/prompt", prompt)).status, 401);
    room.run(&["-t", session], json!("private")).ends("done", 0);
    assert!(own.chain(main).all(|frame| !frame.to_string().contains("private")));
}

#[test]
fn a_device_that_only_views_can_follow_a_session_and_change_nothing() {
    let room = Room::new();
    let thread = room.detach(&[], json!([say("Before."), ask_to_run("make"), "report"]));
    let (site, token, ask) = (room.serve(&[]), room.token(&["wall", "--view"]), room.next_ask());
    let link = Link::new(&site, &token);
    let (mut own, params) = (link.stream(Some(&thread)), json!({"sessionId": thread, "cwd": room.project}));
    let (loaded, before) = link.ask(&mut own, "session/load", params.clone());
    assert!(loaded["result"].is_object() && before.contains(r#""text":"Before.""#), "{loaded} {before}");
    let id = format!("{thread}/ask/{}", ask["id"].as_str().unwrap());
    link.send(Some(json!({"jsonrpc": "2.0", "id": id, "result": chose("o0")}).to_string()));
    let prompt = json!({"sessionId": thread, "prompt": text(json!("hi"))});
    for (method, params) in [("session/prompt", &prompt), ("session/fork", &params), ("session/delete", &params)] {
        assert_has(&link.ask(&mut own, method, params.clone()).0["error"].to_string(), "view");
    }
    assert_eq!(link.ask(&mut own, "session/close", params).0["result"], json!({}));
    assert_eq!(room.asks(), [ask]);
}
