//! What goes wrong around Segue gives one clear message, and costs nothing that was stored.

use std::io::Write;
use std::process::Stdio;

use serde_json::json;

use crate::room::{Room, assert_has, finish};
use crate::script::*;

fn assert_log_is_whole(room: &Room) {
    room.ok(&["daemon", "stop"]);
    let log = rusqlite::Connection::open(room.path("home/data/log.db")).unwrap();
    assert_eq!(log.query_row("PRAGMA integrity_check", [], |row| row.get::<_, String>(0)).unwrap(), "ok");
}

/// A limit on the size of files stands in for the full disk, which only root could mount.
#[cfg(target_os = "linux")]
#[test]
fn a_turn_is_held_while_the_log_cannot_grow_and_then_goes_on() {
    use rustix::process::{Pid, Resource, Rlimit, prlimit};
    let room = Room::new();
    let mut running = room.start(&[], json!([say("one "), wait_at(room.path("go")), say("two")]));
    running.until("agent_message_chunk");
    let daemon = Pid::from_raw(room.daemon_pid().unwrap() as i32);
    let limit = |current| prlimit(daemon, Resource::Fsize, Rlimit { current, maximum: None }).unwrap();
    limit(Some(1));
    room.open_gate("go");
    let thread = running.finish().fails(1, "the disk may be full").thread();
    room.run(&[], json!("another")).fails(1, "the disk may be full");
    room.run(&["-c"], json!("another")).fails(1, "the disk may be full");
    assert_eq!(room.log(&thread).said(), "one ");
    limit(None);
    room.ok(&["wait"]);
    assert_eq!((room.log(&thread).said(), room.calls("session/prompt").len()), ("one two".into(), 1));
    assert_log_is_whole(&room);
}

#[test]
fn a_broken_configuration_is_named_and_blocks_only_what_needs_it() {
    let room = Room::new();
    room.run(&[], json!([say("kept")])).exits(0);
    let good = room.read("home/config.toml");
    room.write("home/config.toml", "[limits]\nidle_agents = \"many\"\n");
    let place = format!("{}, line 2, key `limits.idle_agents`", room.path("home/config.toml").display());
    for args in [&["run", "hi"][..], &["agents"], &["config"], &["config", "set", "defaults.allow", "edit"]] {
        room.segue(args).fails(2, &place);
    }
    assert_eq!(room.ok(&["show", "--format", "quiet"]), "kept\n");
    room.write("home/config.toml", &good);
    room.write("project/.segue/config.toml", "\n[defaults]\nallow = read\n");
    room.segue(&["run", "hi"]).fails(2, ".segue/config.toml, line 3, key `allow`");
    assert_eq!(room.json(&["threads"]).as_array().unwrap().len(), 1);
}

#[test]
fn a_missing_directory_is_refused_before_anything_is_stored() {
    let room = Room::new();
    room.write("project/file", "");
    room.run(&["--cwd", "nowhere"], json!("hi")).fails(2, "nowhere`: the directory does not exist");
    room.run(&["--add-dir", "file"], json!("hi")).fails(2, "it is not a directory");
    let script = format!("mkdir gone && cd gone && rmdir ../gone && exec {} run hi", crate::room::SEGUE);
    finish(room.command_of("/bin/sh".as_ref(), &["-c", &script]).spawn().unwrap())
        .fails(2, "current directory does not exist");
    assert_eq!(room.json(&["threads"]), json!([]));
    let thread = room.run(&["--cwd", "../bin"], json!("hi")).exits(0).thread();
    std::fs::remove_dir(room.path("bin")).unwrap();
    room.run(&["-t", &thread], json!("hi")).fails(2, "--cwd");
}

#[test]
fn a_socket_path_that_is_too_long_is_named() {
    let room = Room::empty();
    let home = room.path(&"long".repeat(30));
    for args in [&["threads"][..], &["daemon", "restart"]] {
        finish(room.command(args).env("SEGUE_HOME", &home).spawn().unwrap()).fails(2, "is too long");
    }
    assert!(!home.exists());
}

#[test]
fn a_closed_stdout_is_reported_and_the_turn_goes_on() {
    let room = Room::new();
    let closed = || Stdio::from(std::io::pipe().unwrap().1);
    let mut command = room.run_command(&[], json!([say("one "), wait_at(room.path("go")), say("two")]));
    assert_has(&finish(command.stdout(closed()).spawn().unwrap()).fails(1, "stdout was closed").err, "segue watch");
    room.open_gate("go");
    room.ok(&["wait"]);
    assert_eq!(room.ok(&["show", "--format", "quiet"]), "one two\n");
    finish(room.command(&["threads"]).stdout(closed()).spawn().unwrap()).fails(1, "stdout was closed");
    assert_log_is_whole(&room);
}

#[test]
fn a_log_from_a_newer_version_is_refused_untouched() {
    let room = Room::new();
    room.ok(&["daemon", "stop"]);
    let path = room.path("home/data/log.db");
    rusqlite::Connection::open(&path).unwrap().pragma_update(None, "user_version", 999).unwrap();
    let before = std::fs::read(&path).unwrap();
    room.segue(&["threads"]).fails(1, "written by a newer Segue");
    assert!(std::fs::read(&path).unwrap() == before && room.daemon_pid().is_none());
}

#[test]
fn what_does_not_exist_exits_4_and_wrong_usage_exits_2() {
    let room = Room::new();
    for args in [
        &["show"][..],
        &["wait", "nope"],
        &["rm", "nope"],
        &["run", "-c", "hi"],
        &["run", "-a", "nope", "hi"],
        &["approve", "nope"],
        &["agents", "rm", "nope"],
    ] {
        room.segue(args).fails(4, "");
    }
    for args in [
        &["run"][..],
        &["run", " "],
        &["run", "-t", "", "hi"],
        &["config", "get", "nope"],
        &["agents", "add", "a:b", "--", "x"],
    ] {
        room.segue(args).fails(2, "");
    }
    for args in [
        &["run", "--allow", "most", "hi"][..],
        &["run", "--timeout", "soon", "hi"],
        &["run", "-c", "-t", "x", "hi"],
        &["nope"],
    ] {
        room.segue(args).exits(2);
    }
    assert_eq!(room.json(&["threads", "--all"]), json!([]));
}

#[test]
fn endless_or_binary_input_is_refused() {
    let room = Room::new();
    for (byte, why) in [(b'x', "limit of 16 MiB"), (0, "not text")] {
        let mut child = room.command(&["run"]).stdin(Stdio::piped()).spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        while stdin.write_all(&[byte; 65536]).is_ok() && byte != 0 {}
        drop(stdin);
        finish(child).fails(2, why);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_stdout_that_was_never_open_is_reported() {
    let (room, line) = (Room::new(), format!("exec {} run hi >&-", crate::room::SEGUE));
    assert_has(
        &finish(room.command_of("/bin/sh".as_ref(), &["-c", &line]).spawn().unwrap()).exits(1).err,
        "stdout was closed",
    );
}
