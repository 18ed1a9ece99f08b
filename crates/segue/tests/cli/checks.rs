//! A turn is done only once its check passes.

use serde_json::json;

use crate::room::{Room, SEGUE, assert_has, wait_until};
use crate::script::*;

#[test]
fn the_check_decides_between_done_and_check_failed_for_that_turn_alone() {
    let room = Room::new();
    let check = ["-t", "one", "--check", "echo looking; test -e made"];
    let failed = room.run(&check, json!([say("Done!")])).ends("check_failed", 9);
    assert_has(&failed.detail(), "exited with status 1\nlooking");
    room.run(&["-t", "one"], json!("hi")).ends("done", 0);
    assert_eq!(room.run(&check, json!([refuse(-32603, "boom")])).ends("failed", 1).of("script_started").len(), 0);
    assert_eq!(
        room.run(&check, json!([{"shell": "touch made"}, say("Done.")])).ends("done", 0).of("script_ended")[0]["passed"],
        true
    );
    assert_has(&room.ok(&["show"]), "check passed");
}

#[test]
fn a_failure_goes_back_to_the_agent_as_often_as_it_may() {
    for (retries, outcome, code, prompts) in [("1", "check_failed", 9, 2), ("5", "done", 0, 3)] {
        let room = Room::with(json!({"on": {"session/prompt": [{"shell": "echo >> tries"}, say("Tried.")]}}));
        room.run(&["--check", "echo too few; test $(wc -l < tries) = 3", "--retries", retries], json!("work"))
            .ends(outcome, code);
        let sent = room.calls("session/prompt");
        assert_eq!(sent.len(), prompts);
        assert_has(&sent[1].to_string(), "| too few");
    }
}

#[test]
fn the_agent_may_run_the_check_and_cannot_name_its_own() {
    let room = Room::new();
    room.install("lint", "true", json!({}));
    let script = json!([
        ask_to_run("lint -q 2>&1 | tail"),
        "report",
        ask_to_run("lint --fix"),
        "report",
        probe(&format!("{SEGUE} run --check id hi 2>&1"))
    ]);
    let reports = room.run(&["--deny-rest", "--check", "true && lint -q"], script).ends("done", 0).reports();
    assert_eq!(reports[..2], [chose("o0"), chose("o1")]);
    assert_has(reports[2].as_str().unwrap(), "an agent cannot");
}

#[test]
fn a_check_outlives_the_daemon_and_ends_with_its_turn() {
    let room = Room::new();
    let check = ["--check", "echo >> ../runs; until [ -e ../go ]; do sleep 0.01; done"];
    room.detach(&check, json!("hi"));
    wait_until("the check", || room.read("runs") == "\n");
    room.ok(&["cancel"]);
    room.segue(&["wait"]).exits(130);
    assert!(room.processes().iter().all(|process| !process.command.contains("until")));
    room.detach(&check, json!("hi"));
    wait_until("the second check", || room.read("runs") == "\n\n");
    room.kill_daemon();
    room.open_gate("go");
    room.ok(&["wait"]);
    assert_eq!(room.read("runs"), "\n\n");
    room.run(&["--check", "sleep 1000", "--timeout", "1s"], json!("hi")).ends("timed_out", 3);
    room.stop_and_leave_nothing();
}

#[test]
fn a_sandbox_confines_the_check_too() {
    let room = Room::new().with_open_journal();
    room.run(&["--sandbox", "--allow", "all", "--check", "echo > in && echo > ../out"], json!("hi"))
        .ends("check_failed", 9);
    assert!(room.project.join("in").exists() && !room.path("out").exists());
}
