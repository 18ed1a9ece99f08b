//! Snapshots, `diff` and `undo`.

use serde_json::{Value, json};

use crate::pty::Terminal;
use crate::room::{Room, assert_has, wait_until};
use crate::script::{say, wait_at, write};
use crate::switching::prompts;

const ALL: [&str; 4] = ["-t", "work", "--allow", "all"];

fn repo() -> Room {
    Room::new().in_git("echo 1 | tee a b mine")
}

fn edit(room: &Room, file: &str, text: &str) -> Value {
    room.run(&ALL, json!([write(room.project.join(file), text), say("Edited.")]))
        .ends("done", 0)
        .of("snapshot")
        .remove(0)
}

#[test]
fn diff_shows_a_turn_or_the_thread_and_never_the_users_own_edits() {
    let room = repo();
    room.sh("echo 2 > mine; git add mine; echo 3 > mine");
    let untouched = || room.sh("git ls-files --stage; git branch -a; git stash list; git log --all --oneline");
    let at_first = untouched();
    assert_eq!(edit(&room, "a", "2\n")["paths"], json!(["a"]));
    room.sh("echo 4 > mine");
    room.run(&ALL, json!([{"shell": r"echo 3 > a; printf 'caf\351\n' > new"}, say("Ran.")])).ends("done", 0);
    let files = room.json(&["diff", "--stat"])["files"].clone();
    let row = |path, change, removed| json!({"path": path, "change": change, "added": 1, "removed": removed});
    assert_eq!(files, json!([row("a", "modified", 1), row("new", "added", 0)]));
    assert_has(&room.ok(&["diff", "--turn", "1"]), "-1\n+2\n");
    assert_has(&room.ok(&["show"]), "2 files changed");
    assert_eq!(untouched(), at_first);
    assert_eq!(room.sh(&format!("{} diff | git apply -R; cat a mine; ls", crate::room::SEGUE)), "1\n4\na\nb\nmine\n");
}

#[test]
fn diff_shows_a_running_turn_whose_snapshots_outlive_the_daemon() {
    let room = repo();
    room.detach(
        &ALL,
        json!([{"shell": "echo 2 > a"}, wait_at(room.path("go")), {"shell": "echo 2 > b"}, say("Done.")]),
    );
    wait_until("the edit", || room.ok(&["diff"]).contains("+2"));
    room.segue(&["undo"]).fails(2, "still working");
    room.kill_daemon();
    room.open_gate("go");
    room.ok(&["wait"]);
    assert_eq!(room.log("work").of("snapshot")[0]["paths"], json!(["a", "b"]));
}

#[test]
fn a_turn_that_the_daemons_stop_cuts_short_can_be_undone() {
    let room = repo();
    room.detach(&ALL, json!([write(room.project.join("a"), "2\n"), "hang"]));
    wait_until("the edit", || room.read("project/a") == "2\n");
    room.stop_and_leave_nothing();
    assert_eq!((room.json(&["undo"])["files"].clone(), room.read("project/a")), (json!(["a"]), "1\n".into()));
}

#[test]
fn undo_takes_back_files_and_conversation_and_redo_returns_both() {
    let room = repo();
    edit(&room, "a", "kept\n");
    edit(&room, "dir/new", "regretted\n");
    let session = |at: usize| room.calls("session/prompt")[at]["sessionId"].clone();
    room.ok(&["undo"]);
    assert_eq!(room.sh("ls"), "a\nb\nmine\n");
    room.ok(&["undo", "--redo"]);
    room.run(&ALL, json!("still there?")).ends("done", 0);
    assert_eq!((session(2), &prompts(&room)[2][..]), (session(0), "still there?"));
    assert_eq!(
        room.sh("cat dir/new; stat -c %a dir dir/new"),
        room.sh("echo regretted; mkdir ../d; touch ../f; stat -c %a ../d ../f")
    );
    assert_eq!(room.json(&["undo", "--turn", "2"])["files"], json!(["dir/new"]));
    room.run(&ALL, json!("again")).ends("done", 0);
    let told = &prompts(&room)[3];
    assert!(session(3) != session(0) && told.contains("kept") && told.contains("still there?"), "{told}");
    assert!(
        !told.contains("regretted") && !told.contains("dir/new") && !room.ok(&["diff"]).contains("regretted"),
        "{told}"
    );
    room.segue(&["undo", "--turn", "2"]).fails(2, "undone already");
    assert_has(&room.ok(&["show"]), "Turn 2 was undone.");
}

#[test]
fn a_session_that_never_heard_of_the_undone_turn_is_kept() {
    let room = repo();
    room.add_agent("other", json!({}));
    room.run(&["-a", "mock"], json!("alpha")).ends("done", 0);
    room.run(&["-c", "-a", "other"], json!("beta")).ends("done", 0);
    room.ok(&["undo"]);
    assert_eq!(room.run(&["-c", "-a", "mock"], json!("gamma")).of("session_opened")[0]["how"], "resumed");
    assert_eq!(prompts(&room)[2], "gamma");
}

#[test]
fn later_edits_are_never_overwritten() {
    let room = repo();
    let (a, b) = (room.project.join("a"), room.project.join("b"));
    room.run(&ALL, json!([write(a, "2\n"), write(b, "2\n")])).ends("done", 0);
    room.sh("echo later > b");
    room.segue(&["undo", "--yes"]).fails(1, "would overwrite later edits to: b");
    assert_eq!((room.sh("cat a b"), room.json(&["threads"])[0]["undone"].clone()), ("2\nlater\n".into(), json!([])));
}

#[test]
fn what_changed_meanwhile_needs_confirming() {
    let room = repo();
    let mut running = room.start(&ALL, json!([write(room.project.join("a"), "2\n"), wait_at(room.path("go"))]));
    running.until("file_written");
    room.sh("echo 2 > mine");
    assert_has(
        &room.run(&["--allow", "edit"], json!("hello")).notes("files")[0],
        "Thread work is writing in this checkout",
    );
    room.open_gate("go");
    running.finish().ends("done", 0);
    room.segue(&["undo", "work"]).fails(2, "do not account for what changed in: mine");
    assert_eq!(room.sh("cat a mine"), "2\n2\n");
    let mut terminal = Terminal::run(room.command(&["undo", "work"]));
    terminal.until("(n)? ");
    terminal.press("k\n");
    assert_eq!((terminal.finish().0, room.sh("cat a mine; echo 3 > mine")), (Some(0), "1\n2\n".into()));
    room.ok(&["undo", "work", "--redo"]);
    assert_eq!(room.sh("cat a mine; echo 2 > mine"), "2\n3\n");
    room.ok(&["undo", "work", "--yes"]);
    assert_eq!(room.sh("cat a mine"), "1\n1\n");
}

#[test]
fn outside_git_only_the_conversation_is_covered() {
    let room = Room::new();
    room.run(&ALL, json!([write(room.project.join("a"), "2\n")])).ends("done", 0);
    room.segue(&["diff"]).fails(2, "files are not covered");
    assert_has(&room.segue(&["undo"]).exits(0).err, "files are not covered");
    room.segue(&["undo"]).fails(2, "has no turn to undo");
    room.run(&ALL, json!("afresh")).ends("done", 0);
    assert_eq!((&prompts(&room)[1][..], &room.read("project/a")[..]), ("afresh", "2\n"));
}

#[test]
fn a_git_that_fails_or_hangs_costs_the_turn_only_its_snapshots() {
    let room = repo();
    room.ok(&["config", "set", "limits.snapshot_timeout", "1s"]);
    for (git, cause) in [("echo broken >&2; exit 1", "broken"), ("exec sleep 5", "took over 1s")] {
        room.install("git", git, json!({}));
        assert_has(&room.run(&ALL, json!("hello")).ends("done", 0).notes("files")[0], cause);
    }
}

#[test]
fn removing_a_thread_lets_go_of_its_snapshots() {
    let room = repo();
    edit(&room, "a", "2\n");
    assert_eq!(room.sh("git for-each-ref refs/segue").lines().count(), 2);
    room.ok(&["rm", "work"]);
    assert_eq!(room.sh("git for-each-ref refs/segue"), "");
}

#[test]
fn the_users_lines_in_a_file_that_the_agent_edited_need_confirming_too() {
    let room = repo();
    edit(&room, "a", "first\n");
    room.sh("echo between >> a");
    let mut running =
        room.start(&ALL, json!([write(room.project.join("a"), "second\nbetween\n"), wait_at(room.path("go"))]));
    running.until("file_written");
    room.sh("echo meanwhile >> a");
    room.open_gate("go");
    running.finish().ends("done", 0);
    room.segue(&["undo"]).fails(2, "do not account for what changed in: a");
    assert_eq!(room.json(&["diff"])["mixed"], json!(["a"]));
}

#[test]
fn what_an_undo_cannot_reach_is_named() {
    let room = Room::new().in_git("echo .env > .gitignore; touch .env");
    edit(&room, ".env", "A=1\n");
    assert_eq!(room.json(&["diff"])["missed"], json!([".env"]));
    assert_has(&room.segue(&["undo"]).exits(0).err, "too large: .env");
    edit(&room, "new", "1\n");
    let room = room.in_git("true");
    let fork = room.ok(&["fork"]);
    room.ok(&["rm", "work"]);
    room.sh("git gc -q --prune=now");
    let undid = room.json(&["undo", fork.trim()]);
    assert_eq!((&undid["files"], &undid["committed"]), (&json!(["new"]), &json!(["new"])));
}
