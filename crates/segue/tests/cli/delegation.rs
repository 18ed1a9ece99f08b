//! One agent setting another to work.

use serde_json::{Value, json};

use crate::room::{Room, SEGUE, assert_has, wait_for};
use crate::script::*;

fn start(script: Value, more: Value) -> Value {
    let mut arguments = json!({"agent": "mock", "prompt": script.to_string()});
    more.as_object().into_iter().flatten().for_each(|(name, value)| arguments[name] = value.clone());
    let words = [SEGUE, "mcp", "call", "start_agent", &arguments.to_string()];
    probe(&format!("{} 2>&1 | tee -a ../started", shlex::try_join(words).unwrap()))
}

/// Calls a tool on the child that was started last.
fn on_child(tool: &str, rest: &str) -> Value {
    probe(&format!(r#"{SEGUE} mcp call {tool} '{{"thread": "'$(tail -1 ../started | cut -d' ' -f2)'"{rest}}}' 2>&1"#))
}

fn children(room: &Room) -> Vec<Value> {
    room.json(&["threads"]).as_array().unwrap().iter().filter(|thread| !thread["parent"].is_null()).cloned().collect()
}

#[test]
fn a_parent_starts_messages_and_waits_for_a_child() {
    let room = Room::new().in_git("true");
    let child = start(json!([write(room.path("project/made"), "x"), say("First.")]), Value::Null);
    let script = json!([
        child,
        on_child("wait_for_agent", ""),
        on_child("message_agent", r#", "prompt": "more""#),
        on_child("wait_for_agent", "")
    ]);
    assert_has(&room.run(&["--allow", "edit"], json!([child])).ends("needs_approval", 5).said(), "Permission denied");
    let said = room.run(&["--allow", "edit", "--allow-command", "segue run"], script).ends("done", 0).texts();
    ["ended as `done`, and changed made", "First."].iter().for_each(|part| assert_has(&said[1], part));
    assert_has(&said[3], "can only repeat you: more");
    assert_eq!((&children(&room)[0]["allow"], room.json(&["inbox"])), (&json!("edit"), json!([])));
    assert_has(
        &room.run(&["--allow", "all"], json!([on_child("wait_for_agent", "")])).said(),
        "you have started no agent",
    );
}

#[test]
fn a_child_has_no_more_than_its_parent() {
    let room = Room::new();
    let flags = ["--allow-command", "segue run", "--budget", "5k"];
    assert_has(
        &room.run(&flags, json!([start(json!([]), json!({"allow": "edit"}))])).said(),
        "more permissions or budget than its own",
    );
    let spend = |tokens: u64| json!({"reply": {"stopReason": "end_turn", "usage": {"inputTokens": tokens, "outputTokens": 0, "totalTokens": tokens}}});
    let spender = start(json!([say("Spent."), spend(3000)]), Value::Null);
    let ran = room.run(
        &flags,
        json!([spender, on_child("wait_for_agent", ""), spender, on_child("wait_for_agent", ""), spend(1)]),
    );
    assert_has(&ran.texts()[3], "6000 tokens is over the shared budget of 5000 tokens");
    ran.ends("limit", 7);
}

#[test]
fn depth_and_number_are_capped() {
    let room = Room::new();
    room.configure("[limits]\ndelegations = 2\ndelegation_depth = 1");
    let (nested, plain) =
        (start(json!([start(json!([]), Value::Null)]), Value::Null), start(json!([say("Hi.")]), Value::Null));
    let said = room.run(&["--allow", "all"], json!([nested, "report", plain, plain])).texts();
    assert_has(said.last().unwrap(), "limits.delegations, which is 2");
    wait_for("the nested try", || room.read("started").contains("limits.delegation_depth, which is 1").then_some(()));
}

#[test]
fn cancelling_the_parent_ends_its_children_and_theirs() {
    let room = Room::new();
    let child = json!([start(json!(["hang"]), Value::Null), "hang"]);
    let parent = room.detach(&["--allow", "all"], json!([start(child, Value::Null), "hang"]));
    let family = wait_for("both", || {
        Some(children(&room)).filter(|all| all.iter().filter(|child| child["status"] == "running").count() == 2)
    });
    room.kill_daemon();
    room.ok(&["cancel", &parent]);
    family.iter().for_each(|child| drop(room.segue(&["wait", child["id"].as_str().unwrap()]).exits(130)));
}
