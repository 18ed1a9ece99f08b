//! What the system itself keeps an agent from.

use serde_json::{Value, json};

use crate::room::{Room, SEGUE, assert_has};
use crate::script::*;

/// Whether each shell line worked, when the agent ran it without asking.
fn work(room: &Room, flags: &[&str], lines: &[&str]) -> Vec<bool> {
    let script: Vec<_> = lines.iter().map(|line| probe(&format!("({line}) > /dev/null 2>&1; echo $?"))).collect();
    room.run(flags, json!(script)).ends("done", 0).reports().iter().map(|status| status == "0").collect()
}

#[test]
fn it_writes_only_where_its_level_permits() {
    let room = Room::new().with_open_journal();
    room.write("outside/old", "kept");
    room.write("added/a", "");
    room.sh("ln -s ../outside link");
    let inside = ["echo a > \"$TMPDIR/a\"", "cat ../outside/old", "echo a > a", "echo a > ../added/a"];
    let outside = [
        "echo a > ../outside/new",
        "true > link/old",
        "rm ../outside/old",
        "ln ../outside/old hard",
        "touch \"$HOME/.profile\"",
    ];
    for (level, allowed) in [("read", 2), ("edit", 4), ("all", 4)] {
        let worked =
            work(&room, &["--sandbox", "--allow", level, "--add-dir", "../added"], &[&inside[..], &outside].concat());
        assert_eq!(worked, (0..9).map(|at| at < allowed).collect::<Vec<_>>(), "{level}");
    }
    assert_eq!((room.read("outside/old"), room.sh("ls ../outside")), ("kept".into(), "old\n".into()));
}

#[test]
fn a_thread_keeps_its_sandbox_and_a_live_agent_does_not_outlast_a_change() {
    let room = Room::new().with_open_journal();
    let escapes =
        |flags: &[&str]| work(&room, &[&["-t", "one", "--allow", "all"], flags].concat(), &["echo > ../out"])[0];
    assert_eq!(
        [escapes(&[]), escapes(&["--sandbox"]), escapes(&[]), escapes(&["--no-sandbox"])],
        [true, false, false, true]
    );
    assert_has(&room.run(&["--sandbox", "--format", "text"], json!("hi")).exits(0).err, "allow read, in a sandbox");
    room.ok(&["config", "set", "defaults.sandbox", "true"]);
    assert_eq!(work(&room, &["--allow", "all"], &["echo > ../out"]), [false]);
}

#[test]
fn its_terminals_and_callbacks_are_confined_alike() {
    let room = Room::new().with_open_journal();
    let script = json!([
        run_in_terminal(json!({"command": "touch in; touch ../out"})),
        write(room.path("out"), "a"),
        "report",
        read(room.path("home/config.toml")),
        "report",
        write(room.project.join("file"), "a"),
    ]);
    let reports = room.run(&["--sandbox", "--allow", "all"], script).ends("done", 0).reports();
    reports.iter().for_each(|report| assert_has(&report.to_string(), "Permission denied"));
    assert_eq!((reports.len(), room.sh("ls"), room.path("out").exists()), (3, "file\nin\n".into(), false));
}

#[test]
fn it_reads_its_own_thread_and_nothing_else_of_segues() {
    let room = Room::new().with_open_journal();
    room.add_agent("other", json!({}));
    room.detach(&["-a", "other", "-t", "secret"], json!([ask_to_run("make")]));
    let ask = room.next_ask()["id"].as_str().unwrap().to_owned();
    let own = room.run(&["-a", "other", "-t", "own"], json!("marmalade")).thread();
    let secret =
        room.json(&["threads"]).as_array().unwrap().iter().find(|row| row["name"] == "secret").unwrap()["id"].clone();
    let lines = [
        format!("{SEGUE} show {own} | grep marmalade"),
        format!("grep marmalade $SEGUE_HOME/data/threads/{own}/transcript.md"),
        format!("{SEGUE} show {}", secret.as_str().unwrap()),
        format!("{SEGUE} inbox"),
        format!("{SEGUE} approve {ask}"),
        format!("SEGUE_SOCKET= {SEGUE} approve {ask}"),
        format!("SEGUE_SOCKET=$SEGUE_HOME/run/sock {SEGUE} run --detach --no-sandbox hi"),
        format!("{SEGUE} daemon stop"),
        "cat $SEGUE_HOME/data/*.db".into(),
        "cat $SEGUE_HOME/config.toml".into(),
    ];
    assert_has(&room.sh("ls ../home/data ../home/run"), ".db\n");
    let flags = ["-a", "mock", "-t", "own", "--sandbox", "--allow", "all"];
    assert_eq!(
        work(&room, &flags, &lines.each_ref().map(String::as_str)),
        (0..10).map(|at| at < 2).collect::<Vec<_>>()
    );
    assert_eq!(room.asks().len(), 1);
}

#[test]
fn a_sandbox_that_would_hold_segues_own_files_is_refused() {
    let room = Room::new();
    assert_has(
        &room.run(&["--sandbox", "--allow", "edit", "--cwd", ".."], json!("hi")).exits(2).err,
        "could reach Segue's own",
    );
    assert_eq!(room.journal(), [Value::Null; 0]);
}

#[test]
fn an_agent_that_never_asks_gets_a_sandbox_by_itself() {
    let room = Room::with(json!({"name": "pi-acp"})).with_open_journal();
    room.install("pi-acp", "exec $AGENT", json!({}));
    for agent in ["pi", "mock"] {
        assert_eq!(work(&room, &["-a", agent], &["echo > a", "touch ~/.pi/state"]), [false, true]);
        assert_eq!(work(&room, &["-a", agent, "--allow", "edit"], &["echo > a", "touch ../a"]), [true, false]);
    }
    room.configure("[[rules]]\neffect = 'deny'\ncommand = 'rm'");
    let said = room.run(&["-a", "pi", "--format", "text"], json!("hi")).exits(0).err;
    ["with no finer rules", "not enforced: deny run `rm …`"].into_iter().for_each(|part| assert_has(&said, part));
    room.run(&["-a", "pi", "--no-sandbox", "--allow", "edit"], json!("hi")).fails(2, "never asks");
}
