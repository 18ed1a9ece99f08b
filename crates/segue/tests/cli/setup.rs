//! Getting an agent to work: its command, installing it, signing in, finding out what is wrong, and reaching it afar.

use std::sync::mpsc::Receiver;

use serde_json::json;
use sha2::{Digest, Sha256};

use crate::http::{self, Request};
use crate::room::{Room, assert_has, finish};
use crate::script::*;

/// A registry that has one agent, which is the scripted one, under a checksum that is `honest` or not.
pub fn serve_registry(room: &Room, id: &'static str, honest: bool) -> Receiver<Request> {
    room.install("template", "echo \"$* $COLOUR\" > \"$HOME/args\"; exec $AGENT", json!({}));
    let program = room.read("bin/template");
    let digest: String =
        Sha256::digest(if honest { &program } else { "" }).iter().map(|byte| format!("{byte:02x}")).collect();
    let (address, requests) = http::serve(move |address, path| {
        let platform = format!("{}-{}", std::env::consts::OS.replace("macos", "darwin"), std::env::consts::ARCH);
        let binary = json!({"archive": format!("{address}/agent"), "sha256": digest, "cmd": "./agent", "args": ["acp"], "env": {"COLOUR": "red"}});
        let registry = json!({"agents": [{"id": id, "name": "Fetched", "version": "1.2.3", "distribution": {"binary": {platform: binary}}}]});
        if path == "/agent" { program.clone() } else { registry.to_string() }.into_bytes()
    });
    room.ok(&["config", "set", "install.registry", &format!("{address}/registry.json")]);
    requests
}

#[test]
fn an_installed_agent_is_the_fallback_for_one_that_is_not_on_the_path() {
    for id in ["cline", "novel"] {
        let room = Room::empty();
        let _requests = serve_registry(&room, id, true);
        assert_has(&room.segue(&["agents", "install", id]).exits(0).err, "Fetched 1.2.3");
        room.run(&[], json!("hi")).ends("done", 0);
        assert_eq!(room.read("args"), "acp red\n");
        room.install("cline", "echo from-the-path > \"$HOME/args\"; exec $AGENT", json!({}));
        room.run(&["-a", "cline"], json!("hi")).ends("done", 0);
        assert_eq!(room.read("args"), "from-the-path\n");
    }
}

#[test]
fn a_download_with_the_wrong_checksum_is_not_installed() {
    let room = Room::empty();
    let _requests = serve_registry(&room, "novel", false);
    assert_has(&room.segue(&["agents", "install", "novel"]).exits(1).err.to_lowercase().replace('-', ""), "sha256");
    room.run(&["-a", "novel"], json!("hi")).exits(4);
    room.segue(&["agents", "install", "absent"]).fails(4, "no agent named");
}

#[test]
fn command_args_and_their_prefix_are_set_per_agent() {
    let room = Room::empty();
    room.ok(&["config", "set", "tools.own", "false"]);
    ["copilot", "gh"]
        .iter()
        .for_each(|name| room.install(name, "echo \"$(basename $0) $*\" > \"$HOME/args\"; exec $AGENT", json!({})));
    for (key, value, expected) in [
        ("command", "gh", "gh --acp --stdio\n"),
        ("args_prefix", "['copilot', '--']", "gh copilot -- --acp --stdio\n"),
        ("args", "['--acp']", "gh copilot -- --acp\n"),
    ] {
        room.ok(&["config", "set", &format!("agents.copilot.{key}"), value]);
        room.run(&["-a", "copilot", "-t", "one"], json!("hi")).exits(0);
        assert_eq!(room.read("args"), expected);
    }
}

/// An agent that refuses sessions until the file `in` exists.
fn signed_out(room: &Room, methods: serde_json::Value, on_authenticate: serde_json::Value) -> serde_json::Value {
    let new = json!([{"if_exists": [room.path("in"), [{"reply": {"sessionId": "s"}}]]}, refuse(-32000, "Authentication required")]);
    json!({"initialized": {"authMethods": methods}, "on": {"session/new": new, "authenticate": on_authenticate}})
}

#[test]
fn a_session_is_tried_first_and_a_refusal_is_followed_by_one_sign_in() {
    let room = Room::empty();
    room.add_agent(
        "mock",
        signed_out(&room, json!([{"id": "saved", "name": "Saved login"}]), json!([{"shell": "touch \"$HOME/in\""}])),
    );
    room.segue(&["agents", "probe"]).exits(0);
    assert!(room.calls("authenticate").is_empty());
    let before = room.methods().len();
    (0..2).for_each(|_| drop(room.run(&[], json!("hi")).ends("done", 0)));
    assert_eq!(
        room.methods()[before..],
        [
            "initialize",
            "session/new",
            "authenticate",
            "session/new",
            "session/prompt",
            "initialize",
            "session/new",
            "session/prompt"
        ]
    );
}

#[test]
fn a_sign_in_that_only_a_new_process_notices_keeps_the_prompt() {
    let room = Room::empty();
    let profile =
        signed_out(&room, json!([{"id": "saved", "name": "Saved login"}]), json!([{"shell": "touch \"$HOME/saved\""}]));
    room.install("agent-of-mine", "[ -e \"$HOME/saved\" ] && touch \"$HOME/in\"; exec $AGENT", profile);
    room.ok(&["agents", "add", "mock", "--", "agent-of-mine"]);
    assert_eq!(room.run(&[], json!([say("hi")])).ends("done", 0).said(), "hi");
    assert_eq!(
        [room.calls("authenticate"), room.calls("session/new"), room.calls("session/prompt")].map(|calls| calls.len()),
        [1, 3, 1]
    );
}

#[test]
fn a_sign_in_that_would_need_a_person_is_never_started_by_a_turn() {
    let cases = [
        ("gemini-cli", json!([{"id": "oauth-personal", "name": "Google"}])),
        ("mine", json!([{"id": "t", "name": "T", "type": "terminal"}])),
    ];
    for (name, methods) in cases {
        let room = Room::empty();
        let mut profile = signed_out(&room, methods, json!([]));
        profile["name"] = name.into();
        room.add_agent("mock", profile);
        assert_has(&room.run(&[], json!("hi")).ends("sign_in", 6).err, "segue agents login mock");
        assert!(room.calls("authenticate").is_empty());
    }
}

#[test]
fn login_runs_the_agents_own_method_on_the_wire_or_on_the_terminal() {
    let room = Room::empty();
    let methods = json!([{"id": "web", "name": "Browser"}, {"id": "cli", "name": "Terminal", "type": "terminal", "args": ["--login"], "env": {"WHO": "me"}}]);
    let profile =
        signed_out(&room, methods, json!([{"stderr": "Open https://example.com/device\n"}, wait_at(room.path("in"))]));
    room.install("agent-of-mine", "[ \"$1\" = --login ] && { echo $WHO > \"$HOME/in\"; exit; }; exec $AGENT", profile);
    room.ok(&["agents", "add", "mock", "--", "agent-of-mine"]);
    room.segue(&["agents", "login", "mock"]).fails(2, "--method: web, cli");
    assert_has(&room.segue(&["agents", "login", "mock", "--method", "cli"]).exits(0).err, "Signed in");
    assert_eq!((room.read("in").as_str(), room.calls("authenticate").len()), ("me\n", 0));
    std::fs::remove_file(room.path("in")).unwrap();
    let mut login = room.command(&["agents", "login", "mock", "--method", "web"]).spawn().unwrap();
    let mut said = std::io::BufRead::lines(std::io::BufReader::new(login.stderr.take().unwrap()));
    assert_eq!(said.next().unwrap().unwrap(), "Open https://example.com/device");
    room.open_gate("in");
    assert_eq!((said.next().unwrap().unwrap().as_str(), finish(login).code), ("Signed in to mock.", 0));
}

#[test]
fn doctor_names_the_step_that_fails_and_how_to_mend_it() {
    let room = Room::new();
    room.add_agent("crashing", json!({"on": {"initialize": [{"stderr": "Node 22 is required\n"}, {"exit": 1}]}}));
    room.add_agent("out", signed_out(&room, json!([]), json!([])));
    assert_has(&room.ok(&["doctor", "mock"]), "✓ session/new");
    for (agent, words) in [
        ("claude", ["✗ find", "segue agents install claude"]),
        ("crashing", ["✗ initialize", "Node 22 is required"]),
        ("out", ["✗ session/new  Authentication required", "segue agents login out"]),
    ] {
        let out = room.segue(&["doctor", agent]).exits(1).out;
        words.iter().for_each(|part| assert_has(&out, part));
    }
    room.add_agent("stuck", json!({"on": {"initialize": ["hang"]}}));
    room.ok(&["config", "set", "limits.startup_timeout", "200ms"]);
    assert_has(&room.segue(&["doctor", "stuck"]).exits(1).out, "✗ initialize   there was no answer in 200ms");
    assert!(room.pids("scripted-agent").is_empty());
}

#[test]
fn the_wire_is_a_bounded_tail_with_secrets_masked_that_outlives_the_agent() {
    let room = Room::new();
    let secret = run_in_terminal(json!({"command": "true", "env": [{"name": "ANY", "value": "plain-value"}]}));
    room.add_agent("mock", json!({"on": {"session/prompt": [{"repeat": [5000, [say("filler")]]}, secret, {"shell": "echo $MY_TOKEN"}, "report"]}}));
    let thread =
        finish(room.run_command(&["--allow", "all"], json!("hi")).env("MY_TOKEN", "correct-horse").spawn().unwrap())
            .exits(0)
            .thread();
    for _ in 0..2 {
        let wire = room.ok(&["show", "--wire"]);
        [r#"{"name":"ANY","value":"***"}"#, "\n> {\"jsonrpc\"", "stopReason"]
            .iter()
            .for_each(|part| assert_has(&wire[wire.len() - 3000..], part));
        assert!(wire.len() < 140_000 && !wire.contains("correct-horse") && !wire.contains("plain-value"));
        room.ok(&["daemon", "stop"]);
    }
    room.ok(&["rm"]);
    assert!(!room.path("home/data/wire").join(thread).exists());
}

#[test]
fn a_remote_command_has_its_own_directory_and_none_of_ours() {
    let room = Room::empty();
    room.install("ssh", "exec $AGENT", json!({}));
    room.ok(&["agents", "add", "far", "--remote-cwd", "/srv/app", "--", "ssh", "devbox", "agent"]);
    room.write("project/a.txt", "local");
    let script = json!([
        read(room.project.join("a.txt")),
        "report",
        ask_to("edit", "/srv/app/a"),
        "report",
        ask_to("edit", room.project.join("a")),
        "report"
    ]);
    let ran = room.run(&["--allow", "edit", "--deny-rest", "-f", "a.txt"], script).ends("done", 0);
    assert_eq!(ran.reports(), [json!({"code": -32601, "message": "Method not found"}), chose("o0"), chose("o1")]);
    assert_eq!(
        (&room.calls("session/new")[0]["cwd"], &room.calls("initialize")[0]["clientCapabilities"]["terminal"]),
        (&json!("/srv/app"), &json!(false))
    );
    assert_has(room.calls("session/prompt")[0]["prompt"][1]["text"].as_str().unwrap(), "local");
    assert_has(&room.run(&["-c", "-f", "."], json!("hi")).ends("failed", 2).detail(), "another machine");
    assert_has(
        &room.run(&["-c"], json!([say("so far"), {"exit": 255}])).ends("interrupted", 1).detail(),
        "link to far was lost",
    );
    assert_eq!(room.run(&["-c"], json!([say("back")])).ends("done", 0).of("session_opened")[0]["how"], "resumed");
}

#[test]
fn a_url_is_checked_and_its_token_comes_from_the_named_variable() {
    let room = Room::empty();
    room.segue(&["agents", "add", "far", "--url", "ftp://127.0.0.1/acp"]).exits(2);
    room.segue(&["agents", "add", "far", "--url", "ws://127.0.0.1/acp?token=x"]).fails(2, "--token-env");
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    room.ok(&["agents", "add", "far", "--url", &format!("ws://{closed}/acp"), "--token-env", "FAR_TOKEN"]);
    room.run(&[], json!("hi")).fails(2, "FAR_TOKEN, which is not set");
    assert_has(
        &finish(room.run_command(&[], json!("hi")).env("FAR_TOKEN", "t").spawn().unwrap()).exits(1).err,
        "refused",
    );
}

#[test]
fn completions_name_the_commands() {
    let room = Room::empty();
    ["bash", "zsh", "fish"].iter().for_each(|shell| assert_has(&room.ok(&["completions", shell]), "remote-cwd"));
}
