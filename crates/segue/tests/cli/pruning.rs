//! Removing threads really frees their space.

use serde_json::json;

use crate::room::{Room, assert_has, wait_until};
use crate::script::*;

fn kib(room: &Room, dir: &str) -> u64 {
    room.sh(&format!("du -sk {dir} | cut -f1")).trim().parse().unwrap()
}

const MAKE: &str = "head -c 3000000 /dev/urandom > made";

#[test]
fn rm_frees_the_log_and_the_snapshots() {
    let room = Room::new().in_git("echo 1 > a");
    room.run(&["-t", "stays", "--allow", "all"], json!([probe("echo 2 > a")])).ends("done", 0);
    room.ok(&["daemon", "stop"]);
    let (log, git) = (kib(&room, "../home/data"), kib(&room, ".git"));
    let script = json!([probe(MAKE), probe("base64 made | head -c 900000")]);
    room.run(&["-t", "goes", "--allow", "all"], script).ends("done", 0);
    room.sh("rm made");
    room.ok(&["daemon", "stop"]);
    assert!(kib(&room, "../home/data") > log + 500 && kib(&room, ".git") > git + 2000);
    room.ok(&["rm", "goes"]);
    wait_until("git's objects to go", || {
        room.sh("du -sk .git 2>&- | cut -f1").trim().parse::<u64>().unwrap() < git + 200
    });
    room.ok(&["daemon", "stop"]);
    assert!(kib(&room, "../home/data") < log + 100);
    room.ok(&["undo", "stays", "--yes"]);
    assert_eq!(room.sh("cat a; git fsck --no-dangling"), "1\n");
}

#[test]
fn prune_asks_first_spares_what_is_in_use_and_frees_worktrees() {
    let room = Room::new().in_git("echo 1 > a");
    let git = kib(&room, ".git");
    let old = room.run(&["--worktree", "--allow", "all"], json!([probe(MAKE)])).ends("done", 0).thread();
    let unseen = room.detach(&[], json!("hi"));
    wait_until("the inbox", || room.json(&["inbox"])[0]["thread"] == unseen);
    assert_eq!(room.json(&["prune", "--yes"])["threads"], json!([]));
    assert_has(&room.segue(&["prune", "--older-than", "30"]).exits(2).err, "give a unit, as in 30m or 30d");
    room.segue(&["prune", "--older-than", "0s"]).fails(2, "this would delete 1 thread unused for 0s");

    let mut running = room.start(&["--cwd", "../bin"], json!([say("begun"), wait_at(room.path("gate")), say("ended")]));
    running.until("agent_message_chunk");
    assert_eq!(room.ok(&["prune", "--older-than", "0s", "--dry-run"]), format!("{old}\n"));
    let said = room.segue(&["prune", "--older-than", "0s", "--yes"]).exits(0).err;
    assert_has(&said, &format!("kept in refs/segue/recovery/{old}.\nRemoved 1 thread.\n"));
    assert_eq!(room.sh(&format!("git cat-file -s refs/segue/recovery/{old}:made")), "3000000\n");
    assert_has(&room.segue(&["prune", "--older-than", "0s", "--yes"]).err, "Removed 0 threads, and 1 saved worktree.");
    assert_eq!(room.sh("ls ../home/worktrees; git for-each-ref refs/segue"), "");
    assert!(kib(&room, ".git") < git + 200);
    room.open_gate("gate");
    running.finish().ends("done", 0);
    assert_eq!(room.json(&["threads"]).as_array().unwrap().len(), 2);
}
