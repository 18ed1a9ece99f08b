//! Keeping a thread's memory when its agent comes and goes.

use serde_json::json;

use crate::room::{Room, assert_has, finish};
use crate::script::*;

/// Two turns with the agent gone in between, and the second's result.
fn second_turn(room: &Room) -> crate::room::Ran {
    room.run(&[], json!([say("old")])).ends("done", 0);
    room.ok(&["daemon", "stop"]);
    room.run(&["-c"], json!([say("new")]))
}

#[test]
fn resume_is_preferred_and_names_the_same_session() {
    let room = Room::new();
    let ran = second_turn(&room).ends("done", 0);
    assert_eq!(
        room.methods(),
        ["initialize", "session/new", "session/prompt", "initialize", "session/resume", "session/prompt"]
    );
    assert_eq!(room.calls("session/resume")[0]["sessionId"], room.calls("session/prompt")[0]["sessionId"]);
    assert!(ran.notes("context_rebuilt").is_empty());
}

#[test]
fn a_replay_stays_out_of_the_log_whether_it_comes_before_or_after_the_reply() {
    let replay = [say("old"), tool("t", json!({"status": "completed"}))];
    for steps in [json!([replay[0], replay[1], {"reply": null}]), json!([{"reply": {}}, replay[0], replay[1]])] {
        let room = Room::with(json!({"capabilities": {"loadSession": true}, "on": {"session/load": steps}}));
        let ran = second_turn(&room).ends("done", 0);
        assert_eq!(
            (ran.of("session_opened")[0]["how"].clone(), ran.notes("context_rebuilt").len()),
            (json!("loaded"), 0)
        );
        assert_eq!((room.log(&ran.thread()).said(), ran.of("tool_call_update").len()), ("oldnew".into(), 0));
    }
}

#[test]
fn a_session_that_cannot_be_had_is_replaced_and_the_user_is_told() {
    let load = |steps| json!({"capabilities": {"loadSession": true}, "on": {"session/load": steps}});
    let cases = [
        (json!({"capabilities": {}}), "cannot resume or load"),
        (load(json!([{"fail": {"code": -32603, "message": "ruined"}}])), "could not reopen its session (ruined)"),
        (load(json!([{"exit": 1}])), "crashed while reopening"),
        (load(json!([])), "showed none of it"),
    ];
    for (profile, why) in cases {
        let room = Room::with(profile);
        let ran = second_turn(&room).ends("done", 0);
        assert_has(&ran.notes("context_rebuilt")[0], why);
        assert_eq!(room.log(&ran.thread()).said(), "oldnew");
        assert!(room.calls("session/load").len() <= 1);
    }
}

#[test]
fn being_signed_out_does_not_cost_the_session() {
    let room = Room::empty();
    let signed_out =
        json!({"if_exists": [room.path("out"), [{"fail": {"code": -32000, "message": "Authentication required"}}]]});
    room.add_agent("mock", json!({"on": {"session/resume": [signed_out]}}));
    room.open_gate("out");
    second_turn(&room).ends("sign_in", 6);
    std::fs::remove_file(room.path("out")).unwrap();
    assert_eq!(room.run(&["-c"], json!([say("in")])).ends("done", 0).of("session_opened")[0]["how"], "resumed");
}

#[test]
fn viewers_are_served_from_the_log_and_never_through_the_agent() {
    let room = Room::new();
    let mut running = room.start(&[], json!([say("so far"), "hang"]));
    running.until("agent_message_chunk");
    for _ in 0..2 {
        assert_eq!(room.ok(&["show", "--format", "quiet"]), "so far\n");
        room.ok(&["daemon", "restart"]);
    }
    room.ok(&["cancel"]);
    running.finish().ends("cancelled", 130);
    assert_eq!(room.methods(), ["initialize", "session/new", "session/prompt", "session/cancel"]);
}

#[test]
fn a_live_agent_is_reused_only_while_its_environment_and_directory_match() {
    let room = Room::new();
    room.write("project/.git/HEAD", "");
    room.write("project/sub/keep", "");
    let turn = |dir: &str, name: &str, value: &str| {
        let mut command = room.run_command(&["-t", "one"], json!([probe("echo $COLOUR $(basename $PWD)")]));
        let ran = finish(command.current_dir(room.path(dir)).env(name, value).spawn().unwrap()).ends("done", 0);
        (ran.reports()[0].clone(), room.calls("initialize").len())
    };
    assert_eq!(turn("project", "SHLVL", "1"), (json!("project"), 1));
    assert_eq!(turn("project", "TRACEPARENT", "00-1"), (json!("project"), 1));
    assert_eq!(turn("project", "COLOUR", "red"), (json!("red project"), 2));
    assert_eq!(turn("project/sub", "COLOUR", "red"), (json!("red sub"), 3));
    assert_eq!((room.calls("session/resume").len(), room.pids("scripted-agent").len()), (2, 1));
}

#[test]
fn a_thread_that_is_prompted_from_afar_stays_in_its_own_directory() {
    let room = Room::new();
    let thread = room.run(&["--allow", "edit"], json!([say("hi")])).thread();
    let from_afar = |flags: &[&str]| {
        let mut command = room.run_command(&[&["-t", &thread], flags].concat(), json!([probe("basename $PWD")]));
        finish(command.current_dir(room.path("bin")).spawn().unwrap()).reports()
    };
    assert_eq!((from_afar(&[]), from_afar(&["--cwd", "."])), (vec![json!("project")], vec![json!("bin")]));
}
