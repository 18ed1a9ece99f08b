//! Races: who may win, and why.

use serde_json::{Value, json};

use crate::room::{Ran, Room, assert_has, wait_until};
use crate::script::*;

const CHECK: &str = "test ! -e test.sh || sh test.sh";

/// A project whose test wants 5 where the code gives 4.
pub fn failing() -> Room {
    Room::empty()
        .in_git(r#"echo 4 > answer; echo '[ "$(cat answer)" = 5 ]' > test.sh; printf '#[test]\nfn it() {}\n' > lib.rs"#)
}

pub fn add_racer(room: &Room, name: &str, steps: Value) {
    room.add_agent(name, json!({"on": {"session/prompt": steps}}));
}

pub fn add_editor(room: &Room, name: &str, line: &str) {
    add_racer(room, name, json!([{"shell": line}, say("Fixed.")]));
}

pub fn race(room: &Room, agents: &str, flags: &[&str]) -> Ran {
    room.segue(&[&["race", "-a", agents, "--check", CHECK, "--json"], flags, &["fix it"]].concat())
}

pub fn parsed(ran: Ran) -> Value {
    serde_json::from_str(&ran.out).unwrap()
}

fn column(race: &Value, field: &str) -> Value {
    race["attempts"].as_array().unwrap().iter().map(|attempt| attempt[field].clone()).collect()
}

#[test]
fn only_the_right_attempt_wins() {
    let room = failing();
    add_editor(&room, "wrong", "echo 6 > answer");
    add_editor(&room, "deleter", "rm test.sh");
    add_editor(&room, "idler", "true");
    add_editor(&room, "bender", "echo true > test.sh");
    add_editor(&room, "gutter", "echo 5 > answer; : > lib.rs");
    add_editor(&room, "right", "echo 5 > answer; seq 50 > notes");
    let result = parsed(race(&room, "wrong,deleter,idler,bender,gutter,right", &[]).exits(0));
    assert_eq!(result["winner"], "right");
    assert_eq!(column(&result, "check"), json!([false, false, false, false, true, true]));
    assert_eq!(column(&result, "ownCheck"), json!([null, true, null, true, null, null]));
    let barred = json!([null, "it deleted test.sh", "it changed nothing", null, "it removed inline tests", null]);
    assert_eq!(column(&result, "barred"), barred);
    assert_eq!((room.read("project/answer"), room.sh("git status --short")), ("4\n".into(), String::new()));

    let id = result["id"].as_str().unwrap();
    assert_eq!(room.json(&["threads"]).as_array().unwrap().len(), 1);
    assert_has(&room.ok(&["diff"]), "+5");
    let shown = room.segue(&["show", id]).exits(0);
    ["fails; passes with its own tests", "+51 -1 in 2", "WINS"].iter().for_each(|part| assert_has(&shown.out, part));
    assert_has(&shown.err, "The check fails on the base.");

    let without = parsed(race(&room, "wrong,deleter,idler,bender,gutter", &[]).exits(9));
    assert_eq!((&without["winner"], &without["outcome"]), (&Value::Null, &json!("check_failed")));
    assert_eq!(parsed(race(&room, "bender,wrong", &["--protect", "none"]).exits(0))["winner"], "bender");
    race(&room, "bender", &["--protect", "tset.*"]).fails(2, "nothing would be protected");
    add_editor(&room, "mover", "echo 5 > answer; mv test.sh off.txt");
    assert_eq!(column(&parsed(race(&room, "mover", &[]).exits(9)), "barred"), json!(["it deleted test.sh"]));
    assert_eq!(room.json(&["jobs", "record"])[0], json!({"agent": "right", "races": 1, "wins": 1}));
}

#[test]
fn what_the_check_leaves_behind_is_nobodys_diff() {
    let room = failing();
    add_editor(&room, "idler", "true");
    add_editor(&room, "writer", "echo new > file");
    let result =
        parsed(room.segue(&["race", "-a", "idler,writer", "--check", "date > cache", "--json", "do it"]).exits(0));
    assert_eq!((&result["winner"], column(&result, "files")), (&json!("writer"), json!([0, 1])));
    room.ok(&["land"]);
    assert_eq!(room.sh("git status --short"), "?? file\n");
}

#[test]
fn the_first_to_pass_stops_the_others() {
    let room = failing();
    add_racer(&room, "slow", json!(["hang"]));
    add_editor(&room, "wrong", "echo 6 > answer");
    add_editor(&room, "right", "echo 5 > answer");
    let result = parsed(race(&room, "slow,wrong,right", &["--first"]).exits(0));
    assert_eq!(result["winner"], "right");
    assert_ne!(column(&result, "outcome")[0], "done");
}

#[test]
fn a_judge_sees_no_names_and_a_blend_is_one_more_attempt() {
    let room = failing();
    add_editor(&room, "terse", "echo 5 > answer");
    add_editor(&room, "wordy", "echo 5 > answer; echo quince > why");
    add_racer(&room, "critic", json!([say(r#"So: {"winner": "B", "reason": "It is B."}"#)]));
    assert_eq!(parsed(race(&room, "wordy,terse", &[]).exits(0))["winner"], "terse");

    let result = parsed(race(&room, "wordy,terse", &["--judge", "critic"]).exits(0));
    let asked = room.calls("session/prompt").pop().unwrap().to_string();
    assert!(!asked.contains("wordy") && !asked.contains("terse"), "{asked}");
    let second = if asked.split("Attempt B").nth(1).unwrap().contains("quince") { "wordy" } else { "terse" };
    assert_eq!(result["winner"], second);

    add_editor(&room, "mixer", "echo 5 > answer; echo both > why");
    let result = parsed(race(&room, "wordy,terse", &["--blend=mixer"]).exits(0));
    assert_eq!((&result["winner"], column(&result, "agent")), (&json!("blend"), json!(["wordy", "terse", "mixer"])));
    assert_has(&room.calls("session/prompt").pop().unwrap().to_string(), "| +quince");

    add_racer(&room, "mute", json!([say("I cannot say.")]));
    let result = parsed(race(&room, "wordy,terse", &["--judge", "mute"]).exits(0));
    assert_has(result["detail"].as_str().unwrap(), "The judge failed");
    room.segue(&["race", "-a", "wordy,terse", "fix it"]).exits(9);
}

#[test]
fn a_question_needs_no_git_and_its_answers_are_merged() {
    let room = Room::empty();
    add_racer(&room, "yes", json!([say("It is safe.")]));
    add_racer(&room, "no", json!([say("It is not.")]));
    add_racer(&room, "chair", json!([say("They disagree.")]));
    room.segue(&["race", "-a", "yes,no", "Is it safe?"]).fails(2, "not in a git repository");
    room.segue(&["race", "-a", "yes,nobody", "--allow", "read", "Is it safe?"]).fails(4, "nobody");
    assert_eq!(room.json(&["jobs"]), json!([]));
    let ran = room.segue(&["race", "-a", "yes,no", "--allow", "read", "--judge", "chair", "Is it safe?"]).exits(0);
    assert_has(&ran.out, "They disagree.");
    let asked = room.calls("session/prompt").pop().unwrap().to_string();
    ["Disagreements", r"of yes:\n| It is safe.", r"of no:\n| It is not."]
        .iter()
        .for_each(|part| assert_has(&asked, part));
}

#[test]
fn a_job_is_one_row_in_the_inbox_and_can_be_cancelled_resumed_and_removed() {
    let room = failing();
    let steps = json!([ask_to_run("deploy"), {"shell": "echo 5 > answer"}, say("Fixed.")]);
    ["one", "two"].iter().for_each(|name| add_racer(&room, name, steps.clone()));
    let id = parsed(race(&room, "one,two", &["--detach"]).exits(0))["id"].as_str().unwrap().to_owned();
    wait_until("both asks", || room.asks().first().is_some_and(|ask| ask["more"] == 1));
    assert_eq!((room.asks().len(), &room.json(&["threads"])[0]["status"]), (1, &json!("waiting")));
    room.segue(&["run", "-t", &id, "hello"]).fails(2, "no conversation of its own");
    room.ok(&["cancel"]);
    room.segue(&["wait"]).exits(130);
    assert_eq!(room.json(&["inbox"]), json!([]));

    room.ok(&["jobs", "resume", "--detach"]);
    (0..2).for_each(|_| drop(room.ok(&["approve", room.next_ask()["id"].as_str().unwrap()])));
    wait_until("the end", || room.json(&["inbox"])[0]["outcome"] == "done");
    assert_eq!((room.json(&["inbox"]).as_array().unwrap().len(), &room.json(&["inbox"])[0]["thread"]), (1, &json!(id)));
    assert_has(&room.calls("session/prompt").pop().unwrap().to_string(), "The last try at this ended as `cancelled`");

    room.ok(&["jobs", "prune"]);
    wait_until("the worktrees to go", || room.sh("git worktree list").lines().count() == 1);
    assert_eq!(room.sh(&format!("git show refs/segue/recovery/{id}-2:answer")), "5\n");
    room.ok(&["land", &id, "two"]);
    assert_eq!(room.read("project/answer"), "5\n");
    room.ok(&["rm", &id]);
    room.segue(&["show", &format!("{id}-1")]).exits(4);
    assert_eq!(room.json(&["jobs", "record"])[0], json!({"agent": "two", "races": 1, "wins": 1}));
    room.stop_and_leave_nothing();
}
