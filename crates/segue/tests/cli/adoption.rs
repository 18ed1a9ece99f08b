//! Sessions that began in an agent itself.

use serde_json::{Value, json};

use crate::room::{Room, assert_has};
use crate::script::{refuse, say, tool};
use crate::switching::prompts;

fn user(text: &str) -> Value {
    json!({"update": {"sessionUpdate": "user_message_chunk", "content": {"type": "text", "text": text}}})
}

fn with_sessions(load: Value) -> Room {
    let room = Room::empty();
    std::fs::create_dir(room.path("elsewhere")).unwrap();
    let row = |id, dir, time| json!({"sessionId": id, "cwd": room.path(dir), "title": format!("About {id}"), "updatedAt": time});
    let sessions = [
        row("here-old", "project", "2026-05-01T12:00:00+02:00"),
        row("here-new", "project", "2026-05-01T11:00:00.5Z"),
        row("far", "elsewhere", "2026-06-01T00:00:00Z"),
    ];
    let capabilities = json!({"loadSession": true, "sessionCapabilities": {"list": {}, "resume": {}}});
    let on = json!({"session/list": [{"reply": {"sessions": sessions}}], "session/load": load});
    room.add_agent("mock", json!({"capabilities": capabilities, "on": on}));
    room
}

fn history() -> Value {
    let call = tool("t", json!({"title": "cargo test", "kind": "execute", "status": "completed"}));
    json!([user("al"), user("pha"), say("One."), call, user("beta"), say("Two.")])
}

fn ids(rows: Value) -> Vec<String> {
    rows.as_array().unwrap().iter().map(|row| row["id"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn own_sessions_are_listed_until_they_are_adopted_with_their_history_and_directory() {
    let room = with_sessions(history());
    room.add_agent("other", json!({}));
    assert_eq!(ids(room.json(&["threads", "--all"])), ["mock/far", "mock/here-new", "mock/here-old"]);
    assert_eq!(ids(room.json(&["threads", "--all", "--here"])), ["mock/here-new", "mock/here-old"]);
    let thread = room.json(&["adopt", "mock/fa"]);
    assert_eq!(
        (&thread["cwd"], &thread["turns"], &thread["title"]),
        (&json!(room.path("elsewhere")), &json!(2), &json!("About far"))
    );
    let id = thread["id"].as_str().unwrap();
    assert_eq!(ids(room.json(&["threads", "--all"])), [id, "mock/here-new", "mock/here-old"]);
    room.segue(&["adopt", "mock", "far"]).fails(2, "is already thread");
    assert_eq!(room.run(&["-t", id], json!("gamma")).ends("done", 0).of("session_opened")[0]["session"], "far");
    room.run(&["-t", id, "-a", "other"], json!("delta")).ends("done", 0);
    assert_eq!(prompts(&room)[0], "gamma");
    assert_has(&prompts(&room)[1], "> alpha\n| One.\n| tool (done): cargo test\n\n## Turn 2, on mock\n> beta\n| Two.");
}

#[test]
fn without_an_id_it_takes_the_latest_here_and_a_late_replay_counts() {
    let room = with_sessions(json!([{"reply": {}}, {"repeat": [1, history()]}]));
    room.segue(&["adopt", "mock/here"]).fails(2, "2 sessions of mock begin with");
    let thread = room.json(&["adopt", "-t", "mine"]);
    assert_eq!(
        (&thread["sessions"][0]["id"], &thread["turns"], &thread["outcome"]),
        (&json!("here-new"), &json!(2), &json!("adopted"))
    );
    assert_eq!(room.json(&["adopt", "mock/unlisted"])["cwd"], json!(room.project));
}

#[test]
fn a_session_that_does_not_load_makes_no_thread() {
    for (load, why) in [(json!([refuse(-32002, "gone")]), "gone"), (json!([]), "showed no history")] {
        let room = with_sessions(load);
        room.segue(&["adopt"]).fails(4, why);
        assert_eq!((room.json(&["threads"]), room.calls("session/new")), (json!([]), vec![]));
        room.stop_and_leave_nothing();
    }
}
