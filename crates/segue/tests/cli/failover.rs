//! Moving on to another agent, and waiting for a limit to lift.

use serde_json::{Value, json};

use crate::room::{Ran, Room, assert_has};
use crate::script::{refuse, say, tool};
use crate::switching::prompts;

fn with_spare(steps: Value) -> Room {
    let room = Room::with(json!({"on": {"session/prompt": steps}}));
    room.add_agent("spare", json!({}));
    room
}

fn edit() -> Value {
    tool("e", json!({"kind": "edit", "title": "Edit", "status": "completed", "locations": [{"path": "half.rs"}]}))
}

fn run(room: &Room, prompt: &str) -> Ran {
    room.run(&["-a", "mock", "--fallback", "spare", "--allow", "all"], json!(prompt))
}

#[test]
fn a_limit_a_sign_in_failure_or_a_crash_hands_the_turn_on_with_what_was_done() {
    let cases = [
        (refuse(-32603, "usageLimitExceeded"), "limit"),
        (refuse(-32000, "Authentication required"), "sign_in"),
        (json!({"exit": 3}), "crashed"),
    ];
    for (failure, outcome) in cases {
        let room = with_spare(json!([{"shell": "echo $PPID > old.pid"}, edit(), failure]));
        let alive = json!([{"shell": "kill -0 $(cat old.pid) && echo alive || echo gone"}, "report"]);
        room.add_agent("watcher", json!({"on": {"session/prompt": alive}}));
        let ran =
            room.run(&["-a", "mock", "--fallback", "watcher", "--allow", "all"], json!("the job")).ends("done", 0);
        assert_eq!((ran.of("turn_ended").len(), &ran.of("continued")[0]["ending"]["outcome"]), (1, &json!(outcome)));
        assert_eq!(ran.reports(), [json!("gone")]);
        ["| half.rs", "do not repeat", "the job"].iter().for_each(|part| assert_has(&prompts(&room)[1], part));
    }
}

#[test]
fn other_failures_stay_put_and_the_last_agents_failure_is_the_turns() {
    let room = with_spare(json!([refuse(-32603, "broken")]));
    assert!(run(&room, "job").ends("failed", 1).of("continued").is_empty());
    let room = with_spare(json!([{"exit": 1}]));
    let ran = room.run(&["-a", "mock", "--fallback", "spare"], json!([refuse(429, "slow down")])).ends("limit", 7);
    assert_eq!((ran.of("continued").len(), prompts(&room).len()), (1, 2));
}

#[test]
fn a_limit_with_no_reset_time_is_remembered_by_other_threads_and_daemons() {
    let room = with_spare(json!([refuse(-32603, "usageLimitExceeded")]));
    run(&room, "first").ends("done", 0);
    room.ok(&["daemon", "stop"]);
    let ran = run(&room, "second").ends("done", 0);
    assert_eq!(ran.of("turn_started")[0]["settings"]["agent"], "spare");
    assert_has(ran.of("switched")[0]["reason"].as_str().unwrap(), "limit for another ");
    assert_eq!(prompts(&room), ["first", "first", "second"]);
    let again = room.run(&["-a", "mock"], json!("alone")).ends("limit", 7);
    assert_eq!(again.of("limited")[0]["strikes"], 2);
}

fn limited_once(room: &Room, words: &str) -> Value {
    let once = room.path("once");
    room.write("once", "");
    json!([{"if_exists": [once, [{"shell": format!("rm {}", once.display())}, edit(), refuse(429, words)]]}, say("Back.")])
}

#[test]
fn the_thread_returns_to_its_agent_after_the_reset() {
    let room = Room::empty();
    room.add_agent("mock", json!({"on": {"session/prompt": limited_once(&room, "Retry in 300ms")}}));
    room.add_agent("spare", json!({}));
    run(&room, "first").ends("done", 0);
    crate::room::wait_until("the return", || room.run(&["-c"], json!("again")).said() == "Back.");
    assert_has(prompts(&room).last().unwrap(), "## Turn 1, on spare");
}

#[test]
fn a_parked_turn_goes_on_in_its_own_session_after_the_reset() {
    let room = Room::empty();
    room.add_agent("mock", json!({"on": {"session/prompt": limited_once(&room, "Retry in 300ms")}}));
    let ran = room.run(&["--wait-for-reset", "--allow", "all"], json!("job")).ends("done", 0);
    assert_eq!((ran.said(), room.calls("session/resume").len()), ("Back.".into(), 1));
    assert_has(&prompts(&room)[1], "You were interrupted");
}

#[test]
fn a_parked_turn_outlives_its_daemon_and_can_be_cancelled_but_never_outwaits_its_timeout() {
    let room = with_spare(json!([refuse(429, "Try again in 2 hours")]));
    room.run(&["-a", "mock", "--wait-for-reset", "--timeout", "1h"], json!("job")).ends("limit", 7);
    let mut running = room.start(&["-a", "mock", "--wait-for-reset"], json!("job"));
    running.until("Waiting until");
    room.kill_daemon();
    room.ok(&["cancel"]);
    running.finish().ends("cancelled", 130);
    assert_eq!(prompts(&room).len(), 1);
}

#[test]
fn an_agent_that_shows_its_retries_is_not_waited_for_and_a_silent_one_is_hurried() {
    let room = Room::empty();
    room.add_agent("spare", json!({}));
    room.install("gemini", "exec $AGENT", json!({"on": {"session/prompt": [{"think": "[Retry 1/10] 429"}, "hang"]}}));
    let steps = json!([{"shell": "echo $CLAUDE_CODE_MAX_RETRIES"}, "report"]);
    room.install("claude-agent-acp", "exec $AGENT", json!({"on": {"session/prompt": steps}}));
    let ran = room.run(&["-a", "gemini", "--fallback", "claude,spare", "--allow", "all"], json!("job")).ends("done", 0);
    assert_eq!(ran.reports(), [json!("2")]);
    assert_eq!(room.run(&["-a", "claude", "--allow", "all"], json!("job")).reports(), [json!("")]);
}

#[test]
fn a_named_fallback_must_be_usable_and_a_configured_one_is_left_out_aloud() {
    let room = with_spare(json!([{"exit": 1}]));
    room.install("pi-acp", "exec $AGENT", json!({}));
    room.run(&["-a", "mock", "--fallback", "nobody"], json!("job")).fails(4, "nobody");
    room.ok(&["config", "set", "defaults.sandbox", "false"]);
    room.run(&["-a", "mock", "--fallback", "pi"], json!("job")).fails(2, "never asks");
    room.ok(&["config", "set", "defaults.fallback", r#"["pi", "spare"]"#]);
    assert_has(&room.run(&["-a", "mock"], json!("job")).ends("done", 0).notes("fallback")[0], "pi is left out");
    room.run(&["-c", "--fallback", ""], json!("job")).ends("crashed", 1);
}
