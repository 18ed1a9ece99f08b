//! `--report` and `--trust`, as CI uses them.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::races::{add_editor, failing, race};
use crate::room::{Room, assert_has, finish, wait_until};
use crate::script::*;

fn report(room: &Room) -> Value {
    serde_json::from_str(&room.read("out/report.json")).unwrap()
}

/// The name of each element, if the XML is well formed.
fn elements(room: &Room) -> Vec<String> {
    let (xml, mut names) = (room.read("out/junit.xml"), vec![]);
    assert!(!xml.contains(|c: char| c.is_control() && c != '\n'), "{xml}");
    let mut reader = quick_xml::Reader::from_str(&xml);
    loop {
        match reader.read_event().unwrap() {
            quick_xml::events::Event::Start(start) => names.push(AsRef::<str>::as_ref(&start.name()).to_owned()),
            quick_xml::events::Event::Eof => return names,
            _ => {}
        }
    }
}

#[test]
fn a_stuck_run_leaves_its_files_a_bundle_and_no_process() {
    let room = Room::new().in_git("echo 1 > file");
    let script = json!([{"shell": "echo 2 > file; sleep 1000 >/dev/null 2>&1 &"}, say("<b>|\u{1b}[2J ]]> "), probe("echo $MY_API_KEY")]);
    let mut run = room.run_command(&["--report", "../out", "--allow", "all", "--check", "false"], script);
    let ran = finish(run.env("MY_API_KEY", "hunter2-hunter2").spawn().unwrap()).ends("check_failed", 9);
    wait_until("no process to be left", || room.processes().is_empty());
    let bundle = format!("{}.segue", ran.thread());
    assert_eq!((&report(&room)["exitCode"], &report(&room)["bundles"]), (&json!(9), &json!([bundle])));
    assert_eq!(elements(&room), ["testsuites", "testsuite", "testcase", "failure", "system-out"]);
    assert_has(&room.read("out/summary.md"), "## check_failed");
    assert_eq!(room.sh("grep -rl hunter2 ../out || true"), "");
    assert_has(&room.ok(&["import", "--patch", &format!("../out/{bundle}")]), "+2");

    room.segue(&["run", "--report", "../out", "-a", "nobody", "Hi."]).exits(4);
    assert_has(report(&room)["detail"].as_str().unwrap(), "nobody");
}

#[test]
fn a_race_reports_its_losers_as_skipped_and_spares_the_work_of_others() {
    let room = failing();
    add_editor(&room, "wrong", "echo 6 > answer");
    add_editor(&room, "right", "echo 5 > answer");
    race(&room, "wrong,right", &["--report", "../out"]).exits(0);
    wait_until("no process to be left", || room.processes().is_empty());
    assert_eq!((&report(&room)["winner"], &report(&room)["bundles"]), (&json!("right"), &json!([])));
    assert!(elements(&room).contains(&"skipped".into()) && !elements(&room).contains(&"failure".into()));

    let other = room.detach(&["-a", "right"], json!([wait_at(room.path("gate")), say("Late.")]));
    let mut run = room.start(&["--report", "../out"], json!([say("Begun."), "hang"]));
    run.until("Begun.").signal(Signal::TERM);
    run.finish().ends("cancelled", 130);
    assert_eq!((&report(&room)["outcome"], room.pids("scripted-agent").len()), (&json!("cancelled"), 1));
    room.open_gate("gate");
    room.ok(&["wait", &other]);
}

#[test]
fn trust_holds_for_one_command() {
    let room = Room::new().in_git("mkdir .segue; printf '[worktree]\nsetup = \"touch ready\"\n[[rules]]\neffect = \"allow\"\ncommand = \"deploy\"\n' > .segue/config.toml");
    let script = json!([ask_to_run("deploy"), {"shell": "echo 5 > answer"}, say("Done.")]);
    room.run(&["-t", "ci", "--trust"], script.clone()).ends("done", 0);
    room.run(&["-t", "ci"], script.clone()).ends("needs_approval", 5);
    room.sh("rm answer");
    let race = ["race", "-a", "mock", "--check", "test -e ready", &script.to_string()];
    room.ok(&[&race[..], &["--trust"]].concat());
    room.segue(&race).exits(9);
    let tried = room
        .run(&["--allow", "all"], json!([probe(&format!("{} run --trust hi 2>&1 </dev/null", crate::room::SEGUE))]));
    assert_has(&tried.said(), "an agent cannot grant trust");
}
