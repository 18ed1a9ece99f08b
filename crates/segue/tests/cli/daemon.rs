//! There is one daemon, and users never have to think about it.

use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;

use serde_json::{Value, json};

use crate::room::{Room, Running, SEGUE, assert_has, finish, wait_until};
use crate::script::*;

#[test]
fn twenty_first_calls_start_one_daemon_and_make_one_thread() {
    let room = Room::new();
    room.stop_and_leave_nothing();
    let calls: Vec<_> =
        (0..20).map(|n| room.run_command(&["-t", "shared"], json!([say(&n.to_string())])).spawn().unwrap()).collect();
    for (n, call) in calls.into_iter().enumerate() {
        assert_eq!(finish(call).ends("done", 0).said(), n.to_string());
    }
    assert_eq!((room.pids("__daemon").len(), room.calls("initialize").len()), (1, 1));
    assert_eq!(
        room.json(&["threads"]).as_array().unwrap().iter().map(|thread| &thread["turns"]).collect::<Vec<_>>(),
        [20]
    );
}

#[test]
fn no_background_process_holds_a_callers_pipe_open() {
    let room = Room::new();
    room.stop_and_leave_nothing();
    let script = format!("{SEGUE} run --detach '[\"hang\"]' 3>&1 7>&2");
    // Reading both pipes to their end is the check.
    finish(room.command_of("/bin/sh".as_ref(), &["-c", &script]).spawn().unwrap()).exits(0);
    assert_eq!(room.json(&["threads"])[0]["status"], "running");
}

#[test]
fn a_newer_binary_replaces_the_daemon_under_a_running_turn_and_an_older_one_does_not() {
    let room = Room::new();
    let mut running = room.start(&[], json!([say("one "), wait_at(room.path("go")), say("two")]));
    running.until("agent_message_chunk");
    let (old, agents, newer) = (room.daemon_pid(), room.pids("scripted-agent"), room.path("segue-newer"));
    // In another process, since a descriptor that is open for writing would leak into other tests' children.
    assert!(std::process::Command::new("cp").arg(SEGUE).arg(&newer).status().unwrap().success());
    finish(room.command_of(&newer, &["threads"]).spawn().unwrap()).exits(0);
    let new = room.daemon_pid();
    room.open_gate("go");
    assert_eq!(running.finish().ends("done", 0).said(), "one two");
    assert!(new != old && room.daemon_pid() == new && room.pids("scripted-agent") == agents);
    assert_eq!(room.path("home/run/segue").read_link().unwrap(), newer);
}

#[test]
fn an_upgrade_in_place_loses_no_turn_ask_command_or_queued_prompt() {
    let room = Room::new();
    room.stop_and_leave_nothing();
    let (installed, go) = (room.path("bin/segue"), room.path("go"));
    // As an installer does it, so that the old file is gone while its processes run on.
    let install = || room.sh(&format!("cp {SEGUE} ../bin/fresh; mv ../bin/fresh ../bin/segue"));
    let segue = |args: &[&str]| room.command_of(&installed, args);
    let start = |flags: &[&str], script: Value| {
        Running::new(segue(&[&["run", "--format", "json"], flags, &[&script.to_string()]].concat()))
    };
    install();
    let mut talking = start(&["-t", "talking"], json!([say("one "), wait_at(&go), say("two")]));
    talking.until("agent_message_chunk");
    let mut queued = start(&["-t", "talking"], json!([say("queued")]));
    queued.until("prompt");
    let line = json!({"command": "echo ran >> runs; echo begun; until [ -e ../go ]; do sleep 0.01; done; echo ended"});
    let mut commanding = start(&["--allow", "all"], json!([run_in_terminal(line)]));
    commanding.until("terminal_output_chunk");
    start(&["-t", "asking", "--detach"], json!([ask_to_run("make"), "report"])).finish().exits(0);
    let (ask, old) = (room.next_ask(), room.daemon_pid());

    install();
    finish(segue(&["threads"]).spawn().unwrap()).exits(0);
    assert!(room.daemon_pid().is_some_and(|new| Some(new) != old));
    assert_eq!(room.asks(), std::slice::from_ref(&ask));
    room.ok(&["approve", ask["id"].as_str().unwrap()]);
    room.open_gate("go");

    assert_eq!(talking.finish().ends("done", 0).said(), "one two");
    assert_eq!(queued.finish().ends("done", 0).said(), "queued");
    assert_eq!(commanding.finish().ends("done", 0).reports()[0]["output"], "begun\nended\n");
    room.ok(&["wait", "asking"]);
    assert_eq!(room.log("asking").reports(), [chose("o0")]);
    assert_eq!((room.calls("initialize").len(), room.calls("session/prompt").len()), (3, 4));
    assert_eq!(room.read("project/runs"), "ran\n");
    room.stop_and_leave_nothing();
}

#[cfg(target_os = "linux")]
#[test]
fn a_command_whose_file_is_replaced_as_it_starts_can_still_start_a_daemon() {
    let room = Room::empty();
    // The descriptor stands for the moment between being run and looking up its own path.
    room.sh(&format!("cd ../bin; cp {SEGUE} segue; exec 3<segue; cp segue fresh; mv fresh segue; /dev/fd/3 threads"));
    assert_eq!(room.path("home/run/segue").read_link().unwrap(), room.path("bin/segue"));
}

#[test]
fn status_and_stop_start_nothing_and_stop_reaches_agents_whose_daemon_died() {
    let room = Room::empty();
    room.ok(&["daemon", "stop"]);
    assert_eq!(
        (room.ok(&["daemon", "status"]).as_str(), room.daemon_pid(), room.path("home/data").exists()),
        ("not running\n", None, false)
    );
    room.add_agent("mock", json!({}));
    room.detach(&[], json!([say("so far"), "hang"]));
    wait_until("the prompt", || !room.calls("session/prompt").is_empty());
    room.kill_daemon();
    room.stop_and_leave_nothing();
    room.segue(&["wait"]).exits(1);
}

#[test]
fn only_the_user_can_open_its_files() {
    let room = Room::new();
    for name in ["config.toml", "data", "run", "run/daemon.sock"] {
        assert_eq!(room.path("home").join(name).metadata().unwrap().permissions().mode() & 0o077, 0, "{name}");
    }
}

#[test]
fn without_segue_home_the_usual_directories_apply() {
    let room = Room::empty();
    for args in [&["config", "set", "defaults.allow", "edit"][..], &["daemon", "stop"]] {
        finish(room.command(args).env_remove("SEGUE_HOME").spawn().unwrap()).exits(0);
    }
    assert!(
        room.read(".config/segue/config.toml").contains("edit") && room.path(".local/share/segue/data/log.db").exists()
    );
}

fn post(room: &Room, body: &str) -> (String, Value) {
    let mut socket = UnixStream::connect(room.path("home/run/daemon.sock")).unwrap();
    write!(
        socket,
        "POST /api/commands HTTP/1.1\r\nhost: x\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    )
    .unwrap();
    let mut response = String::new();
    socket.read_to_string(&mut response).unwrap();
    (response[9..12].to_owned(), serde_json::from_str(response.split_once("\r\n\r\n").unwrap().1).unwrap())
}

#[test]
fn a_repeated_command_gets_its_first_result_even_from_another_daemon() {
    let room = Room::new();
    let prompt =
        json!({"id": "mine", "type": "prompt", "cwd": room.project, "content": [{"type": "text", "text": "hi"}]})
            .to_string();
    let first = post(&room, &prompt);
    room.ok(&["wait"]);
    room.ok(&["daemon", "restart"]);
    assert_eq!((first.0.as_str(), &post(&room, &prompt)), ("200", &first));
    assert_eq!((room.json(&["threads"]).as_array().unwrap().len(), room.calls("session/prompt").len()), (1, 1));
    let (status, reply) = post(&room, r#"{"id": "x", "type": "explode"}"#);
    assert_eq!(status, "400");
    assert_has(reply["error"]["message"].as_str().unwrap(), "explode");
    assert_eq!(post(&room, r#"{"id": "y", "type": "close", "thread": "../nope"}"#).0, "404");
}
