//! Branching a thread.

use serde_json::json;

use crate::room::{Room, assert_has};
use crate::script::{ask_to_run, refuse};
use crate::switching::prompts;

fn forking(on: serde_json::Value) -> Room {
    let room = Room::with(json!({"capabilities": {"sessionCapabilities": {"resume": {}, "fork": {}}}, "on": on}));
    for word in ["alpha", "beta"] {
        room.run(&["-t", "trunk", "--allow", "edit"], json!(word)).ends("done", 0);
    }
    room
}

#[test]
fn a_fork_at_the_last_turn_is_the_agents_own_copy_from_that_moment() {
    let room = forking(json!({}));
    let fork = room.json(&["fork", "-t", "branch"]);
    assert_eq!((&fork["turns"], &fork["allow"], &fork["origin"]["turn"]), (&json!(2), &json!("edit"), &json!(2)));
    room.run(&["-t", "trunk"], json!("gamma")).ends("done", 0);
    room.run(&["-t", "branch"], json!("delta")).ends("done", 0);
    let calls = room.calls("session/prompt");
    assert_eq!((&prompts(&room)[3][..], &calls[3]["sessionId"]), ("delta", &fork["sessions"][0]["id"]));
    assert!(
        calls[3]["sessionId"] != calls[2]["sessionId"]
            && room.calls("session/fork")[0]["sessionId"] == calls[2]["sessionId"]
    );
    room.ok(&["rm", "trunk"]);
    assert_has(&room.ok(&["show", "branch"]), "> alpha");
    room.segue(&["fork", "-t", "branch"]).fails(2, "already names thread");
}

#[test]
fn an_earlier_turn_or_a_refusal_makes_it_a_brief() {
    let room = forking(json!({"session/fork": [refuse(-32603, "no")]}));
    for (turn, has_beta) in [("1", false), ("2", true)] {
        let fork = room.ok(&["fork", "trunk", "--turn", turn]);
        room.run(&["-t", fork.trim()], json!("gamma")).ends("done", 0);
        let told = prompts(&room).pop().unwrap();
        assert!(told.contains("> alpha") && told.contains("> beta") == has_beta, "{told}");
    }
    room.segue(&["fork", "trunk", "--turn", "9"]).fails(4, "no turn 9");
}

#[test]
fn a_fork_leaves_behind_what_is_undone_running_or_waiting() {
    let room = forking(json!({}));
    room.ok(&["undo", "--turn", "1"]);
    room.detach(&["-t", "trunk"], json!([ask_to_run("make")]));
    room.detach(&["-t", "trunk"], json!("queued"));
    let ask = room.next_ask();
    let fork = room.json(&["fork"]);
    assert_eq!((&fork["turns"], &fork["status"], room.json(&["inbox"])), (&json!(2), &json!("idle"), json!([ask])));
    room.run(&["-t", fork["id"].as_str().unwrap()], json!("gamma")).ends("done", 0);
    let told = prompts(&room).pop().unwrap();
    assert!(told.contains("> beta") && !told.contains("alpha"), "{told}");
}
