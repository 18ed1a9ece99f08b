//! The commands that make, list, show and end threads.

use std::io::Write;
use std::process::Stdio;

use rustix::process::Signal;
use serde_json::json;

use crate::room::{Room, Running, assert_has, finish, wait_until};
use crate::script::*;

#[test]
fn json_events_keep_the_contract_and_show_repeats_them() {
    let room = Room::new();
    let ran = room.run(&[], json!([{"think": "hm"}, say("hi")])).ends("done", 0);
    let events = ran.events();
    assert!(events.iter().all(|event| ["thread", "time", "type", "actor"].iter().all(|name| event[name].is_string())));
    assert!(events.is_sorted_by(|a, b| a["seq"].as_u64().unwrap() < b["seq"].as_u64().unwrap()));
    assert_eq!(
        (room.ok(&["show", "--last", "1", "--json"]), room.ok(&["watch", "--json"])),
        (ran.out.clone(), ran.out.clone())
    );
    let last = ran.out.lines().last().unwrap();
    assert_eq!(room.ok(&["show", "--json", "--after", &events[events.len() - 2]["seq"].to_string()]).trim_end(), last);
    assert_eq!((room.ok(&["wait", "--json"]).trim_end(), ran.err.as_str()), (last, ""));
}

#[test]
fn quiet_prints_only_the_message_and_text_keeps_remarks_on_stderr() {
    let room = Room::new();
    let diff = json!({"type": "diff", "path": "/p/a.rs", "oldText": "old\n", "newText": "new\n"});
    let plan = json!({"update": {"sessionUpdate": "plan", "entries": [{"content": "Step", "status": "in_progress"}]}});
    let edit = tool("t", json!({"title": "Edit", "kind": "edit", "status": "completed", "content": [diff]}));
    let usage = json!({"reply": {"stopReason": "end_turn", "usage": {"inputTokens": 1200, "outputTokens": 34, "totalTokens": 1234}}});
    let script = json!([{"think": "hm"}, say("**One**"), plan, edit, say("Two \x1b[2J"), usage]);
    let quiet = room.run(&["--format", "quiet", "--allow", "all"], script.clone()).exits(0);
    assert_eq!((quiet.out.as_str(), quiet.err.as_str()), ("**One**\nTwo ␛[2J\n", ""));
    let text = room.run(&["--format", "text", "--allow", "all"], script).exits(0);
    assert_eq!(text.out, "**One**\n\nPlan\n  [>] Step\n✓ Edit a.rs\n  @@ -1,1 +1,1 @@\n  -old\n  +new\n\nTwo ␛[2J\n");
    ["mock · allow all, as far as it asks · thread ", "is scripted", "done · ", " · 1 file changed · 1,234 tokens\n"]
        .iter()
        .for_each(|part| assert_has(&text.err, part));
}

#[test]
fn piped_input_is_the_prompt_or_is_attached_to_it() {
    let room = Room::new();
    for args in [&["run"][..], &["run", "explain", "this"]] {
        let mut child = room.command(args).stdin(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all("\u{feff}piped\r\n".as_bytes()).unwrap();
        finish(child).exits(0);
    }
    let block = |text| json!({"type": "text", "text": text});
    let prompts: Vec<_> = room.calls("session/prompt").iter().map(|params| params["prompt"].clone()).collect();
    assert_eq!(prompts, [json!([block("piped\r\n")]), json!([block("explain this"), block("\n\npiped\r\n")])]);
}

#[test]
fn a_name_belongs_to_its_project_and_a_thread_keeps_its_settings() {
    let room = Room::new();
    let first = room.run(&["-t", "fix", "--allow", "edit", "--add-dir", "../bin"], json!("one")).exits(0);
    let other = room.run(&[], json!("two")).thread();
    assert_eq!(room.run(&["-c"], json!("three")).thread(), other);
    let again = room.run(&["-t", "fix"], json!("four"));
    assert_eq!(
        (again.thread(), &again.of("turn_started")[0]["settings"]),
        (first.thread(), &first.of("turn_started")[0]["settings"])
    );
    assert_ne!(room.run(&["-t", "fix", "--cwd", "../bin"], json!("five")).thread(), first.thread());
    let titles =
        |args| room.json(args).as_array().unwrap().iter().map(|thread| thread["title"].clone()).collect::<Vec<_>>();
    assert_eq!(
        (titles(&["threads"]), titles(&["threads", "--here"]).len()),
        (vec![json!("five"), json!("one"), json!("two")], 2)
    );
    assert_has(&room.ok(&["threads"]), &format!("{}  fix   done   mock", first.thread()));
}

#[test]
fn prompts_to_a_busy_thread_run_in_order_and_one_can_be_taken_back() {
    let room = Room::new();
    let thread = room.detach(&[], json!([wait_at(room.path("go")), say("1")]));
    let mut second = room.start(&["-c"], json!([say("2")]));
    second.until("\"queued\":true");
    let mut third = room.start(&["-c"], json!([say("3")]));
    third.until("\"queued\":true").signal(Signal::INT);
    third.finish().ends("cancelled", 130);
    room.detach(&["-c"], json!([say("4"), {"reply": {"stopReason": "refusal"}}]));
    let mut watching = Running::new(room.command(&["watch", "--json"]));
    watching.until("turn_started");
    let waiting = room.command(&["wait"]).spawn().unwrap();
    room.open_gate("go");
    assert_eq!(second.finish().ends("done", 0).said(), "2");
    finish(waiting).exits(8);
    assert_eq!((watching.finish().exits(0).said(), room.log(&thread).said()), ("124".into(), "124".into()));
}

#[test]
fn cancel_empties_the_queue_too() {
    let room = Room::new();
    let thread = room.detach(&[], json!(["hang"]));
    room.detach(&["-c"], json!([say("never")]));
    assert_has(&room.segue(&["cancel"]).exits(0).err, "Cancelled 2 turns");
    assert!(room.log(&thread).of("turn_ended").iter().map(|ended| &ended["outcome"]).eq(["cancelled"; 2].iter()));
    assert_has(&room.segue(&["cancel"]).exits(0).err, "Nothing is running");
}

#[test]
fn close_hides_a_thread_and_a_new_prompt_opens_it_again() {
    let room = Room::new();
    room.detach(&["-t", "one"], json!([ask_to_run("make")]));
    room.next_ask();
    room.ok(&["close"]);
    assert_eq!((room.json(&["threads"]), room.json(&["inbox"])), (json!([]), json!([])));
    assert_eq!(room.json(&["threads", "--all"])[0]["status"], "closed");
    room.segue(&["wait", "one"]).exits(130);
    room.run(&["-t", "one"], json!("hi")).ends("done", 0);
    assert_eq!(room.json(&["threads"])[0]["turns"], 2);
}

#[test]
fn rm_deletes_a_thread_with_its_processes_and_tells_its_viewers() {
    let room = Room::new();
    let thread = room.detach(&["-t", "one"], json!([say("so far"), "hang"]));
    let mut watching = Running::new(room.command(&["watch", "--forever", "--json"]));
    watching.until("agent_message_chunk");
    room.segue(&["rm", "one", "nope"]).fails(4, "nope");
    room.ok(&["rm", "one"]);
    watching.finish().fails(4, "was removed");
    room.segue(&["show", &thread]).fails(4, "no thread");
    assert!(room.pids("scripted-agent").is_empty());
    for file in ["home/data/log.db", "home/data/log.db-wal"] {
        assert!(!String::from_utf8_lossy(&std::fs::read(room.path(file)).unwrap()).contains("so far"), "{file}");
    }
    assert_eq!(room.run(&["-t", "one"], json!("hi")).ending()["turn"], 1);
}

#[test]
fn the_demo_mends_a_repository_and_leaves_nothing() {
    let room = Room::empty();
    let ran = finish(room.command(&["demo"]).env("TMPDIR", room.path("bin")).spawn().unwrap()).exits(0);
    ["expected 5, got -5", "+    total=$((total + number))", "✓ sh test.sh"]
        .iter()
        .for_each(|part| assert_has(&ran.out, part));
    ["is scripted", "Switched from first to second", "1 file changed"]
        .iter()
        .for_each(|part| assert_has(&ran.err, part));
    wait_until("no process to be left", || room.processes().is_empty());
    assert_eq!(["bin", "home"].map(|dir| std::fs::read_dir(room.path(dir)).unwrap().count()), [0, 0]);
}
