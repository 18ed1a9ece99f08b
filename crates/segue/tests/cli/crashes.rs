//! A killed daemon loses nothing and repeats nothing.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::room::{Ran, Room, Running, assert_has, finish, kill, wait_until};
use crate::script::*;

/// The log without what may rightly differ between two runs: ids, times, and where the chunks were cut.
fn transcript(room: &Room, log: &Ran) -> Vec<Value> {
    let mut events: Vec<Value> = vec![];
    for line in log.out.replace(room.dir.to_str().unwrap(), "ROOM").lines() {
        let mut event: Value = serde_json::from_str(line).unwrap();
        for name in ["seq", "thread", "time", "durationMs", "session", "id"] {
            event.as_object_mut().unwrap().remove(name);
        }
        event.pointer_mut("/ask/id").map(Value::take);
        let at = if event["type"] == "terminal_output_chunk" { "/text" } else { "/content/text" };
        match events.last_mut().filter(|last| last["type"] == event["type"]).and_then(|last| last.pointer_mut(at)) {
            Some(Value::String(text)) if event["type"] != "note" => {
                *text += event.pointer(at).unwrap().as_str().unwrap()
            }
            _ => events.push(event),
        }
    }
    events
}

/// Two turns that stream, ask, write and run commands. `disturb` is called at each point of interest.
fn scenario(room: &Room, disturb: &mut dyn FnMut()) -> Vec<Value> {
    let stream = |name: &str| -> Vec<_> {
        (0..40).flat_map(|n| [say(&format!("{name}{n} ")), json!({"sleep": n % 2})]).collect()
    };
    let file = room.project.join("file.txt");
    let command =
        "echo started >> runs; seq 3000; touch ../running; until [ -e ../finish ]; do sleep 0.01; done; echo done";
    let first = [
        stream("a"),
        vec![json!({"shell": "touch ../streaming"})],
        stream("b"),
        vec![ask_to_run(command), json!("report"), run_in_terminal(json!({"command": command}))],
        (0..8).flat_map(|n| [write(&file, &format!("version {n}\n")), read(&file), json!("report")]).collect(),
        vec![run_in_terminal(
            json!({"command": "echo again >> runs; echo $NOTE", "env": [{"name": "NOTE", "value": "kept"}]}),
        )],
        stream("c"),
    ];
    let thread = room.detach(&["--allow", "edit"], json!(first.concat()));
    let mut viewer = Running::new(room.command(&["watch", &thread, "--after", "0", "--json"]));
    wait_until("the prompt", || !room.calls("session/prompt").is_empty());
    disturb();
    wait_until("the stream", || room.path("streaming").exists());
    disturb();
    let ask = room.next_ask();
    viewer.until("ask_opened");
    room.detach(&["-t", &thread], json!(stream("queued")));
    disturb();
    room.ok(&["approve", ask["id"].as_str().unwrap()]);
    wait_until("the command", || room.path("running").exists());
    disturb();
    room.open_gate("finish");
    let ask = room.next_ask();
    disturb();
    room.ok(&["approve", ask["id"].as_str().unwrap()]);
    let (seen, log) = (viewer.finish().ends("done", 0), room.log(&thread));
    assert!(
        log.out.strip_prefix(&seen.out).is_some_and(|rest| rest.lines().all(|line| line.contains("\"seen\""))),
        "the viewer saw something other than the log"
    );
    assert_eq!((room.calls("initialize").len(), room.calls("session/prompt").len()), (1, 2));
    assert_eq!(
        (room.read("project/runs"), room.read("project/file.txt")),
        ("started\nagain\n".into(), "version 7\n".into())
    );
    assert_eq!(std::fs::read_dir(&room.project).unwrap().count(), 2);
    let answered: Vec<_> =
        room.journal().iter().filter(|frame| frame.get("method").is_none()).map(|frame| frame["id"].clone()).collect();
    assert_eq!(answered, (1..=25).map(|number| format!("r{number}")).collect::<Vec<_>>());
    transcript(room, &log)
}

/// `SEGUE_TEST_SEEDS` sets how many seeds are tried.
#[test]
fn killing_the_daemon_at_random_points_changes_nothing() {
    let expected = scenario(&Room::new(), &mut || {});
    for seed in 0..std::env::var("SEGUE_TEST_SEEDS").map_or(6, |seeds| seeds.parse().unwrap()) {
        let (room, over) = (Room::new(), AtomicBool::new(false));
        let (mut chosen, mut random) = (fastrand::Rng::with_seed(seed), fastrand::Rng::with_seed(!seed));
        let seen = std::thread::scope(|scope| {
            scope.spawn(|| {
                for _ in (0..60).take_while(|_| !over.load(Ordering::Relaxed)) {
                    let daemon = room.daemon_pid();
                    std::thread::sleep(Duration::from_micros(random.u64(..20_000)));
                    daemon.into_iter().for_each(|daemon| kill(daemon, Signal::KILL));
                }
            });
            let seen = scenario(&room, &mut || {
                room.daemon_pid()
                    .filter(|_| chosen.u8(..4) > 0)
                    .into_iter()
                    .for_each(|daemon| kill(daemon, Signal::KILL))
            });
            over.store(true, Ordering::Relaxed);
            seen
        });
        for (seen, expected) in seen.iter().zip(&expected) {
            assert_eq!(seen, expected, "seed {seed}");
        }
        assert_eq!(seen.len(), expected.len(), "seed {seed}");
        room.stop_and_leave_nothing();
    }
}

#[test]
fn a_foreground_run_rides_out_a_killed_daemon() {
    let room = Room::new();
    let mut running = room.start(&[], json!([say("one "), wait_at(room.path("go")), say("two")]));
    running.until("agent_message_chunk");
    room.kill_daemon();
    room.open_gate("go");
    assert_eq!(running.finish().ends("done", 0).said(), "one two");
}

#[test]
fn a_keeper_brings_the_daemon_back_and_the_queue_keeps_its_environments() {
    let room = Room::new();
    room.detach(&[], json!([wait_at(room.path("go")), say("first")]));
    let mut queued = room.run_command(&["-c", "--detach"], json!([{"shell": "echo $COLOUR > colour"}, say("second")]));
    finish(queued.env("COLOUR", "teal").spawn().unwrap()).exits(0);
    room.kill_daemon();
    room.open_gate("go");
    // No command is given from here on, so only the keeper can have started a daemon. That one must survive the
    // keeper's own end, which the change of environment brings.
    wait_until("the queued turn", || room.read("project/colour") == "teal\n");
    room.ok(&["wait"]);
    room.stop_and_leave_nothing();
}

#[test]
fn a_queue_whose_environment_is_gone_waits_for_a_command_that_brings_one() {
    let room = Room::new();
    let thread = room.detach(&[], json!([say("first"), "hang"]));
    let mut queued = room.start(&["-c"], json!([probe("echo $COLOUR")]));
    queued.until("prompt");
    room.ok(&["daemon", "stop"]);
    assert_has(&queued.finish().exits(1).err, "the daemon was stopped");
    assert_eq!(room.log(&thread).ending()["outcome"], "interrupted");
    assert_eq!(room.json(&["threads"])[0]["status"], "queued");
    finish(room.command(&["wait"]).env("COLOUR", "plum").spawn().unwrap()).exits(0);
    assert!(room.log(&thread).said().ends_with("\"plum\"\n"));
}

#[test]
fn a_state_that_this_version_cannot_read_ends_its_turn_instead_of_hanging() {
    let room = Room::new();
    room.detach(&[], json!([ask_to_run("make")]));
    room.next_ask();
    let daemon = room.daemon_pid().unwrap();
    let log = rusqlite::Connection::open(room.path("home/data/log.db")).unwrap();
    assert_eq!(log.execute("UPDATE checkpoints SET state = '{\"turn\": 1}'", []).unwrap(), 1);
    drop(log);
    kill(daemon, Signal::KILL);
    assert_has(&room.segue(&["wait"]).exits(1).err, "interrupted");
    assert_eq!(room.json(&["inbox"]), json!([]));
    wait_until("the stray agent to be ended", || room.pids("scripted-agent").is_empty());
}

#[test]
fn starts_that_are_lost_with_their_daemons_do_not_count_against_the_agent() {
    let room = Room::empty();
    room.add_agent("mock", json!({"protocols": [2], "on": {"initialize": [wait_at(room.path("go"))]}}));
    let running = room.start(&[], json!([say("at last")]));
    for start in 1..=9 {
        wait_until("the next start", || room.offers().len() == start);
        let (daemon, agent) = (room.daemon_pid().unwrap(), room.pids("scripted-agent")[0]);
        // A keeper leads its agent's session.
        let keeper = rustix::process::getsid(rustix::process::Pid::from_raw(agent as i32)).unwrap();
        kill(daemon, Signal::STOP);
        kill(keeper.as_raw_pid() as u32, Signal::KILL);
        kill(daemon, Signal::KILL);
    }
    room.open_gate("go");
    assert_eq!(running.finish().ends("done", 0).said(), "at last");
}

/// A thread whose commit has failed takes its next command and its overdue timers in one step.
#[cfg(target_os = "linux")]
#[test]
fn a_prompt_that_is_queued_in_the_step_that_ends_the_last_turn_runs() {
    use rustix::process::{Pid, Resource, Rlimit, prlimit};
    let room = Room::new();
    room.ok(&["config", "set", "agents.mock.settle", "1s"]);
    crate::room::wait_for("a turn whose end cannot be committed", || {
        let mut running = room.start(&["-t", "one"], json!([end_turn(), say("late")]));
        running.until("agent_message_chunk");
        let daemon = Pid::from_raw(room.daemon_pid().unwrap() as i32);
        let limit = |current| prlimit(daemon, Resource::Fsize, Rlimit { current, maximum: None }).unwrap();
        limit(Some(1));
        let ran = running.finish();
        limit(None);
        ran.err.contains("the disk may be full").then_some(())
    });
    assert_eq!(room.run(&["-t", "one"], json!([say("next")])).ends("done", 0).said(), "next");
}

/// Only a debug build can be made to panic.
#[cfg(debug_assertions)]
mod panics {
    use super::*;

    fn panicking_at(text: &str, mut command: std::process::Command) -> std::process::Command {
        command.env("SEGUE_TEST_PANIC_AT", text);
        command
    }

    fn assert_recovers(room: &Room, thread: &str) {
        assert_eq!(room.asks(), [] as [Value; 0]);
        wait_until("the agent to be ended", || room.pids("scripted-agent").is_empty());
        assert_eq!(room.run(&["-t", thread], json!([say("again")])).ends("done", 0).said(), "again");
        assert_eq!(room.read("home/run/daemon.log").matches("a test asked for this").count(), 1);
        // The room takes any panic for a failure.
        room.write("home/run/daemon.log", "");
    }

    #[test]
    fn a_panic_over_an_agents_output_ends_the_turn_and_the_queue_and_no_other_thread() {
        let room = Room::new();
        let mut other = room.start(&[], json!([say("one "), wait_at(room.path("later")), say("two")]));
        other.until("agent_message_chunk");
        let script = json!([say("so far"), wait_at(room.path("go")), probe("printf 'poi%s' son"), "hang"]);
        let mut running = Running::new(panicking_at("poison", room.run_command(&["-t", "doomed"], script)));
        running.until("agent_message_chunk");
        let mut queued = room.start(&["-t", "doomed"], json!("next"));
        queued.until("prompt");
        room.open_gate("go");
        let ran = running.finish().ends("interrupted", 1);
        assert_eq!(ran.said(), "so far");
        assert_has(&ran.detail(), "a bug");
        queued.finish().ends("interrupted", 1);
        room.open_gate("later");
        let other = other.finish().ends("done", 0);
        assert_eq!(other.said(), "one two");
        room.ok(&["close", &other.thread()]);
        assert_recovers(&room, &ran.thread());
    }

    #[test]
    fn a_panic_over_a_command_fails_it_once_and_ends_the_running_turn() {
        let room = Room::new();
        let thread = room.detach(&[], json!([ask_to_run("make")]));
        room.next_ask();
        let mut viewer = Running::new(room.command(&["watch", "--json"]));
        viewer.until("ask_opened");
        let mut poisoned = panicking_at("poison", room.run_command(&["-c"], json!("poison")));
        finish(poisoned.spawn().unwrap()).fails(1, "a bug");
        viewer.finish().ends("interrupted", 0);
        assert_recovers(&room, &thread);
    }
}
