//! One process serving one thread after another.

use serde_json::{Value, json};

use crate::room::{Room, wait_until};
use crate::script::{ask_to_run, probe, refuse, say, tool, wait_at};

fn reusing(profile: Value) -> Room {
    let room = Room::with(profile);
    room.ok(&["config", "set", "agents.mock.reuse", "true"]);
    room
}

/// The process that takes a turn of this thread.
fn pid(room: &Room, flags: &[&str]) -> Value {
    room.run(flags, json!([probe("echo $PPID")])).ends("done", 0).reports().remove(0)
}

#[test]
fn an_idle_process_takes_the_next_thread_and_each_keeps_its_own_session() {
    let room = reusing(json!({}));
    let first = pid(&room, &["-t", "a"]);
    for name in ["b", "c", "a", "b"] {
        assert_eq!(pid(&room, &["-t", name]), first);
        if name == "c" {
            room.kill_daemon();
            room.ok(&["wait", "c"]);
        }
    }
    let sessions: Vec<_> = room.calls("session/prompt").iter().map(|call| call["sessionId"].clone()).collect();
    assert!(sessions[3..] == sessions[..2] && sessions[0] != sessions[1] && sessions[1] != sessions[2], "{sessions:?}");
    assert_eq!((room.calls("session/close").len(), room.pids("scripted-agent").len()), (4, 1));
    room.ok(&["rm", "a"]);
    assert_eq!(pid(&room, &["-t", "b"]), first);
    room.stop_and_leave_nothing();
}

#[test]
fn a_process_that_differs_or_is_busy_stays_where_it_is() {
    let room = reusing(json!({}));
    room.sh("mkdir sub");
    let mut pids = vec![pid(&room, &["--cwd", "sub"]), pid(&room, &["--system", "Be brief."])];
    let mut command = room.run_command(&[], json!([probe("echo $PPID")]));
    pids.push(crate::room::finish(command.env("ACCOUNT", "other").spawn().unwrap()).reports().remove(0));
    let background = tool("t", json!({"title": "watch", "status": "in_progress"}));
    let steps = json!([probe("echo $PPID"), crate::script::end_turn(), background]);
    pids.push(room.run(&["-t", "busy"], steps).reports().remove(0));
    wait_until("the work in the background", || !room.log("busy").of("tool_call_update").is_empty());
    pids.push(pid(&room, &[]));
    assert_eq!(pids.iter().map(Value::to_string).collect::<std::collections::BTreeSet<_>>().len(), 5);
}

#[test]
fn stragglers_from_the_last_session_do_not_reach_the_next_thread() {
    let room = reusing(json!({}));
    room.run(&[], json!("alpha")).ends("done", 0);
    let old = room.calls("session/prompt")[0]["sessionId"].clone();
    let chunk = json!({"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": "theirs"}});
    let mut request = json!({"jsonrpc": "2.0", "id": "late", "method": "session/request_permission", "params": ask_to_run("make")["call"]["params"]});
    request["params"]["sessionId"] = old.clone();
    let ran = room
        .run(&["--allow", "all"], json!([{"update_in": [old, chunk]}, {"raw": format!("{request}\n")}, say("ours")]));
    assert_eq!((ran.said(), ran.of("decision")), ("ours".into(), vec![]));
}

#[test]
fn a_borrowed_process_that_fails_before_the_prompt_is_replaced() {
    for failure in [json!({"exit": 1}), refuse(-32603, "one session only")] {
        let room = Room::empty();
        let once = json!([{"if_exists": [room.path("used"), [{"shell": "rm ../used"}, failure]]}]);
        room.add_agent("mock", json!({"on": {"session/new": once}}));
        room.ok(&["config", "set", "agents.mock.reuse", "true"]);
        let first = pid(&room, &[]);
        room.open_gate("used");
        assert_ne!(pid(&room, &[]), first);
    }
}

#[test]
fn a_process_that_cannot_close_is_not_given_a_session_of_which_it_has_an_old_copy() {
    let room = reusing(json!({"capabilities": {"sessionCapabilities": {"resume": {}}}}));
    let first = pid(&room, &["-t", "a"]);
    let mut holder = room.start(&["-t", "b"], json!([say("Held."), wait_at(room.path("b"))]));
    holder.until("agent_message_chunk");
    let second = pid(&room, &["-t", "a"]);
    let mut other = room.start(&["-t", "c"], json!([say("Held."), wait_at(room.path("c"))]));
    other.until("agent_message_chunk");
    room.open_gate("b");
    holder.finish().ends("done", 0);
    assert!(![first, second].contains(&pid(&room, &["-t", "a"])));
    room.open_gate("c");
    other.finish().ends("done", 0);
}

#[test]
fn a_process_stays_with_the_thread_whose_command_is_still_running() {
    let room = reusing(json!({}));
    let after = |line: &str| {
        let call = tool("t", json!({"kind": "execute", "status": "completed"}));
        room.run(&["--allow", "all"], json!([call, {"shell": line}, probe("echo $PPID")])).reports().remove(0)
    };
    let first = after("true");
    assert_eq!(after("sleep 600 >/dev/null 2>&1 &"), first);
    assert_ne!(pid(&room, &[]), first);
    room.stop_and_leave_nothing();
}
