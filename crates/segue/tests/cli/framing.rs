//! Agents that mangle their side of the wire.

use std::io::Write;
use std::process::Stdio;

use serde_json::json;

use crate::room::{Room, Running, assert_has, finish, wait_until};
use crate::script::*;

const INITIALIZED: &str = r#"{"jsonrpc":"2.0","id":$ID,"result":{"protocolVersion":1}}"#;

fn starting_with(raw: &str) -> Room {
    Room::with(json!({"on": {"initialize": [{"raw": raw}]}}))
}

#[test]
fn logs_on_stdout_are_kept_as_diagnostics() {
    let ran = starting_with("migrating...\n").run(&[], json!([say("hi")])).ends("done", 0);
    assert_eq!((ran.said(), ran.of("diagnostic")[0]["text"].clone()), ("hi".into(), json!("migrating...")));
}

#[test]
fn escape_codes_glued_to_a_frame_do_not_spoil_it() {
    for glued in ["\x1b]0;ready\x07", "\x07"] {
        assert_eq!(
            starting_with(&format!("{glued}{INITIALIZED}\n")).run(&[], json!([say("hi")])).ends("done", 0).said(),
            "hi"
        );
    }
}

#[test]
fn a_pretty_printed_reply_is_put_together_and_a_stray_brace_swallows_nothing() {
    let room = starting_with(
        "{\n  \"jsonrpc\": \"2.0\",\n  \"id\": $ID,\n  \"result\": {\n    \"protocolVersion\": 1\n  }\n}\n",
    );
    assert_eq!(room.run(&[], json!([{"raw": "{\n"}, say("hi")])).ends("done", 0).said(), "hi");
}

#[test]
fn a_huge_update_arrives_whole_and_is_stored_apart() {
    let room = Room::new();
    let start = r#"{"jsonrpc":"2.0","method":"session/update","params":{"sessionId":"s","update":{"sessionUpdate":"tool_call_update","toolCallId":"t","status":"completed","rawOutput":""#;
    let ran = room
        .run(&[], json!([{"raw": start}, {"repeat": [9000, [{"raw": "x".repeat(1000)}]]}, {"raw": "\"}}}\n"}]))
        .ends("done", 0);
    let event = &ran.of("tool_call_update")[0];
    assert_eq!(event["rawOutput"].as_str().unwrap().len(), 9_000_000);
    assert!(room.log(&ran.thread()).of("tool_call_update")[0] == *event);
    assert!(room.path(&format!("home/data/blobs/{}/{}", ran.thread(), event["seq"])).exists());
}

#[test]
fn an_endless_line_ends_the_turn_and_names_the_limit() {
    let room = Room::new();
    let ran =
        room.run(&[], json!([say("before"), {"repeat": [1_000_000, [{"raw": "x".repeat(50_000)}]]}])).ends("failed", 1);
    assert_has(&ran.detail(), "over the limit of 32 MiB");
    assert_eq!((ran.said(), room.pids("scripted-agent")), ("before".into(), vec![]));
}

#[test]
fn a_crash_after_a_huge_line_reports_its_size() {
    let room = Room::with(json!({"longest_line": 65536}));
    room.write("project/big.txt", &"x".repeat(100_000));
    assert_has(
        &room.run(&[], json!([read(room.project.join("big.txt"))])).ends("crashed", 1).detail(),
        "a message of 100 KB",
    );
    let mut child = room.command(&["run", "--json"]).stdin(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(&[b'y'; 200_000]).unwrap();
    assert_has(&finish(child).ends("crashed", 1).detail(), "a message of 200 KB");
}

#[test]
fn a_lone_surrogate_becomes_a_replacement_character() {
    let request = r#"{"jsonrpc":"2.0","id":7,"method":"session/request_permission","params":{"sessionId":"s","toolCall":{"toolCallId":"t","title":"cut \ud83d"},"options":[{"optionId":"y","name":"Yes","kind":"allow_once"}]}}"#;
    let room = Room::new();
    let ran = room
        .run(&["--allow", "all"], json!([{"raw": format!("{}\n{request}\n", chunk_frame(r"ok \ud83d"))}]))
        .ends("done", 0);
    assert_eq!((ran.said(), ran.of("decision")[0]["subject"].clone()), ("ok \u{fffd}".into(), json!("cut \u{fffd}")));
    wait_until("the answer", || room.journal().iter().any(|frame| frame["id"] == 7 && frame["result"] == chose("y")));
}

#[test]
fn unknown_variants_are_kept_and_fail_nothing() {
    let (room, novel) = (Room::new(), json!({"sessionUpdate": "brand_new", "type": "turn_ended", "_meta": {"a": 1}}));
    let script = json!([{"update": novel}, tool("t", json!({"kind": "teleport", "status": "completed"})), {"reply": {"stopReason": "dawn"}}]);
    let ran = room.run(&[], script).ends("done", 0);
    assert_eq!((&ran.of("unknown_update")[0]["update"], &ran.ending()["stopReason"]), (&novel, &json!("dawn")));
    assert_has(&room.ok(&["show"]), "✓ teleport");
}

#[test]
fn an_unknown_request_is_refused_at_once_even_under_the_prompts_own_id() {
    let room = Room::new();
    let vendor = |id| json!({"call": {"method": "_vendor/x", "id": id}});
    let ran = room.run(&[], json!([vendor(0), "report", vendor(4), "report"])).ends("done", 0);
    assert_eq!(room.journal().iter().find(|frame| frame["method"] == "session/prompt").unwrap()["id"], 4);
    assert_eq!(ran.reports(), vec![json!({"code": -32601, "message": "Method not found"}); 2]);
}

#[test]
fn a_stalled_viewer_and_a_waiting_ask_hold_nobody_up() {
    let room = Room::new();
    let request = json!({"jsonrpc": "2.0", "id": 9, "method": "session/request_permission", "params": ask_to_run("make")["call"]["params"]});
    let line = "0123456789".repeat(100);
    let flood = json!({"repeat": [8000, [say(&line)]]});
    let script = json!([say("<"), wait_at(room.path("go")), {"raw": format!("{request}\n")}, flood, {"shell": "touch ../flooded"}, wait_at(room.path("end"))]);
    let thread = room.detach(&[], script);
    let mut stalled = Running::new(room.command(&["watch", "--json"]));
    stalled.until("agent_message_chunk");
    room.open_gate("go");
    wait_until("the flood to get through", || room.path("flooded").exists());
    room.ok(&["approve", room.next_ask()["id"].as_str().unwrap()]);
    room.open_gate("end");
    room.ok(&["wait", &thread]);
    assert!(stalled.finish().exits(0).said() == format!("<{}", line.repeat(8000)));
}

#[test]
fn the_end_of_stderr_explains_an_empty_turn_without_its_secrets() {
    let room = Room::new();
    let script = json!([{"repeat": [2000, [{"stderr": format!("{}\n", "-".repeat(1000))}]]}, {"shell": "echo \"fatal: no model for $MY_TOKEN\" >&2"}]);
    let ran = finish(room.run_command(&[], script).env("MY_TOKEN", "correct-horse").spawn().unwrap()).ends("empty", 8);
    let stderr = ran.ending()["stderr"].as_str().unwrap().to_owned();
    assert!(stderr.ends_with("\nfatal: no model for ***") && stderr.len() <= 2000, "{stderr}");
    assert_has(&ran.err, "fatal: no model for ***");
    // What an earlier turn wrote explains nothing about this one.
    let again = finish(room.run_command(&["-c"], json!([])).env("MY_TOKEN", "correct-horse").spawn().unwrap());
    assert_eq!(again.ends("empty", 8).ending().get("stderr"), None);
}
