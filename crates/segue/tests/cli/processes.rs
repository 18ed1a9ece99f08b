//! Starting agents, and leaving nothing of them behind.

use rustix::process::Signal;
use serde_json::json;

use crate::room::{Room, assert_has, finish, kill, wait_for, wait_until};
use crate::script::*;

/// An agent whose wrapper leaves three children that ignore the end of stdin: one that ignores SIGTERM too, one in a
/// group of its own, and one that has lost its parent.
fn wrapped() -> Room {
    let room = Room::empty();
    let script = "(trap '' TERM; exec sleep 1000) &\nbash -c 'set -m; sleep 1000 & wait' &\nbash -c 'set -m; sleep 1000 &'\n$AGENT";
    room.install("wrapper", script, json!({}));
    room.ok(&["agents", "add", "mock", "--", "wrapper"]);
    room
}

#[test]
fn closing_a_thread_ends_the_whole_tree() {
    let room = wrapped();
    room.run(&[], json!([say("hi")])).ends("done", 0);
    wait_until("the children", || room.pids("1000").len() == 3);
    room.ok(&["close"]);
    assert_eq!(room.methods().last().unwrap(), "session/close");
    room.assert_only_the_daemon_runs();
}

#[cfg(target_os = "linux")]
#[test]
fn a_child_that_cuts_every_tie_is_still_ended() {
    let room = Room::new();
    room.install("hermit", "while :; do sleep 1; done", json!({}));
    let escape = format!("setsid -f env -i {} </dev/null >/dev/null 2>&1", room.path("bin/hermit").display());
    room.run(&[], json!([{"shell": escape}, say("hi")])).ends("done", 0);
    wait_until("the hermit", || room.processes().iter().any(|process| process.command.ends_with("hermit")));
    room.stop_and_leave_nothing();
}

#[test]
fn a_killed_keeper_interrupts_its_turn_and_its_tree_is_reaped() {
    for daemon_too in [false, true] {
        let room = wrapped();
        let mut running = room.start(&[], json!([say("so far"), "hang"]));
        running.until("agent_message_chunk");
        wait_until("the children", || room.pids("1000").len() == 3);
        let (daemon, keeper) = (room.daemon_pid().unwrap(), room.keepers()[0]);
        if daemon_too {
            kill(daemon, Signal::STOP);
        }
        kill(keeper, Signal::KILL);
        if daemon_too {
            kill(daemon, Signal::KILL);
        }
        assert_eq!(running.finish().ends("interrupted", 1).said(), "so far");
        room.assert_only_the_daemon_runs();
        assert_eq!(room.calls("session/prompt").len(), 1);
        room.run(&["-c"], json!([say("back")])).ends("done", 0);
    }
}

#[test]
fn an_agent_that_closes_its_stdout_and_stays_is_ended() {
    let room = Room::empty();
    room.install("mute", "$AGENT\nexec sleep 1000 >&-", json!({}));
    room.ok(&["agents", "add", "mute", "--", "mute"]);
    room.run(&[], json!([say("so far"), {"exit": 0}])).ends("crashed", 1);
    assert!(room.pids("1000").is_empty());
}

#[test]
fn a_slow_start_is_waited_for_and_one_that_never_ends_names_its_step() {
    let room = Room::empty();
    room.add_agent("mock", json!({"on": {"initialize": [wait_at(room.path("go"))], "session/new": [{"if_exists": [room.path("stuck"), ["hang"]]}]}}));
    assert_eq!(room.ok(&["config", "get", "limits.startup_timeout"]), "2m\n");
    room.ok(&["config", "set", "limits.silence_notice", "100ms"]);
    let mut running = room.start(&[], json!([say("hi")]));
    running.until("has not answered `initialize`");
    room.open_gate("go");
    running.finish().ends("done", 0);
    room.open_gate("stuck");
    room.ok(&["config", "set", "limits.startup_timeout", "2s"]);
    assert_eq!(
        room.run(&[], json!([say("hi")])).ends("timed_out", 3).detail(),
        "mock has not answered `session/new` after 2s"
    );
    assert_eq!(room.pids("scripted-agent").len(), 1);
}

#[test]
fn an_agent_that_dies_at_the_start_is_shown_in_its_own_words() {
    let ran = Room::with(json!({"on": {"initialize": [{"stderr": "Node 22 is required\n"}, {"exit": 3}]}}))
        .run(&[], json!("hi"));
    let ran = ran.ends("crashed", 1);
    assert_eq!(ran.detail(), "mock exited with status 3 before it answered `initialize`");
    assert_has(&ran.err, "Node 22 is required");
}

#[test]
fn an_agent_gets_its_callers_variables_but_no_nesting_marker_and_none_is_stored() {
    let room = Room::empty();
    room.install("claude-agent-acp", "exec $AGENT", json!({"modes": ["default"]}));
    finish(room.command(&["threads"]).env("ONLY_AT_START", "yes").spawn().unwrap()).exits(0);
    let in_terminal = run_in_terminal(json!({"command": "test -n \"$ANTHROPIC_API_KEY\""}));
    let mut command = room.run_command(
        &["-a", "claude", "--allow", "all"],
        json!([probe("echo $HOME:$CLAUDECODE:$ONLY_AT_START:${#ANTHROPIC_API_KEY}"), in_terminal]),
    );
    let ran =
        finish(command.env("CLAUDECODE", "1").env("ANTHROPIC_API_KEY", "very-secret").spawn().unwrap()).ends("done", 0);
    assert_eq!(
        (&ran.reports()[0], &ran.reports()[1]["exitStatus"]["exitCode"]),
        (&json!(format!("{}:::11", room.dir.display())), &json!(0))
    );
    assert_has(&ran.notes("billing")[0], "ANTHROPIC_API_KEY");
    assert!(!room.has_stored("very-secret"));
}

#[test]
fn idle_agents_are_bounded_in_number_and_in_time_and_wake_on_demand() {
    let room = Room::new();
    for number in 0..10 {
        room.run(&["-t", &format!("t{number}")], json!([say("hi")])).ends("done", 0);
    }
    wait_until("four to be left", || room.pids("scripted-agent").len() == 4);
    assert!(room.run(&["-t", "t9"], json!([say("hi")])).of("session_opened").is_empty());
    room.ok(&["config", "set", "limits.idle_agents", "1"]);
    room.ok(&["config", "set", "limits.idle_timeout", "50ms"]);
    assert_eq!(room.run(&["-t", "t0"], json!([say("hi")])).of("session_opened")[0]["how"], "resumed");
    wait_until("the agents, and then the daemon, to leave", || room.processes().is_empty());
}

#[test]
fn memory_does_not_grow_with_a_million_updates() {
    let room = Room::new();
    let line = format!("{}\n", "x".repeat(99));
    room.run(&[], json!([say(&line)])).exits(0);
    let daemon = room.daemon_pid().unwrap();
    let memory =
        || wait_for("the daemon", || room.processes().into_iter().find(|process| process.pid == daemon)).memory;
    let at_first = memory();
    room.detach(&[], json!([{"repeat": [1_000_000, [say(&line)]]}]));
    room.ok(&["wait"]);
    assert_eq!(room.ok(&["show", "--format", "quiet"]).len(), 100_000_000);
    assert!(memory() < at_first + (20 << 20), "from {at_first} to {}", memory());
}

#[test]
fn a_command_that_outlasts_its_turn_outlasts_the_idle_timeout() {
    let room = Room::new();
    room.ok(&["config", "set", "limits.idle_timeout", "1s"]);
    let build = call("terminal/create", json!({"command": "until [ -e ../go ]; do sleep 0.01; done; touch built"}));
    room.run(&["--allow", "all"], json!([build])).ends("done", 0);
    // Once an agent that fell idle later has gone, the timeout has passed.
    room.run(&[], json!([say("hi")])).ends("done", 0);
    wait_until("the idle agent to go", || room.pids("scripted-agent").len() == 1);
    room.open_gate("go");
    wait_until("the build", || room.project.join("built").exists());
}

#[test]
fn a_killed_keepers_child_is_found_even_without_its_variables() {
    let room = Room::new();
    room.install("hermit", "while :; do sleep 1; done", json!({}));
    let start = format!("env -i {} </dev/null >/dev/null 2>&1 &", room.path("bin/hermit").display());
    let mut running = room.start(&[], json!([{"shell": start}, say("hi"), "hang"]));
    running.until("agent_message_chunk");
    kill(room.keepers()[0], Signal::KILL);
    running.finish().ends("interrupted", 1);
    room.assert_only_the_daemon_runs();
}

#[cfg(target_os = "linux")]
#[test]
fn a_killed_nursery_costs_no_turn_and_is_replaced() {
    let room = Room::new();
    let mut running = room.start(&["-t", "first"], json!([say("so far"), wait_at(room.path("gate")), say(", and on")]));
    running.until("agent_message_chunk");
    let nursery = room.pids("__keeper").into_iter().find(|pid| !room.keepers().contains(pid)).unwrap();
    kill(nursery, Signal::KILL);
    wait_until("it to be gone", || !room.pids("__keeper").contains(&nursery));
    room.run(&["-t", "second"], json!("hi")).ends("done", 0);
    room.open_gate("gate");
    assert_eq!(running.finish().ends("done", 0).said(), "so far, and on");
    room.stop_and_leave_nothing();
}

#[test]
fn an_agent_is_known_by_its_own_keeper_after_another_has_adopted_that() {
    let room = Room::new();
    room.detach(&[], json!([say("the first"), "hang"]));
    wait_until("the first agent", || room.calls("session/prompt").len() == 1);
    let first = room.daemon_pid();
    room.kill_daemon();
    wait_until("the keeper to revive the daemon", || room.daemon_pid().is_some_and(|pid| Some(pid) != first));
    let script = json!([say("the second"), wait_at(room.path("gate")), own_tool("read_thread", json!({}))]);
    let mut running = room.start(&["--allow", "all"], script);
    running.until("agent_message_chunk");
    room.kill_daemon();
    room.open_gate("gate");
    let said = running.finish().ends("done", 0).said();
    assert!(said.matches("the second").count() > 1 && !said.contains("the first"), "{said}");
}
