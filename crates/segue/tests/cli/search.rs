//! Search, names and titles.

use serde_json::{Value, json};

use crate::room::{Room, assert_has, wait_until};
use crate::script::{say, tool};

fn found(room: &Room, words: &str) -> Vec<Value> {
    room.json(&["search", words]).as_array().unwrap().iter().map(|hit| hit["name"].clone()).collect()
}

#[test]
fn search_finds_what_was_asked_said_and_done_with_the_latest_first() {
    let call = tool("t", json!({"title": "cargo build", "status": "failed", "rawOutput": "E0502 in Überweisung"}));
    let room = Room::with(
        json!({"on": {"session/prompt": [say("The gar"), {"think": "hidden"}, call, say("日本語の文 retry_policy \u{1b}[2J")]}}),
    );
    room.run(&["-t", "first"], json!("fix the flaky websocket test")).ends("done", 0);
    room.run(&["-t", "second"], json!("test the parser")).ends("done", 0);
    for (words, names) in [
        ("TEST", vec!["second", "first"]),
        ("websock fix", vec!["first"]),
        ("\"the parser\"", vec!["second"]),
        ("\"parser the test\"", vec![]),
        ("e0502 uberweisung 本語 retry_policy flaky", vec!["first"]),
        ("flaky OR -parser* NEAR( text:", vec![]),
        ("second", vec!["second"]),
        ("hidden", vec![]),
    ] {
        assert_eq!(found(&room, words), names, "{words}");
    }
    let hit = &room.json(&["search", "flaky"])[0];
    assert_eq!((&hit["turn"], &hit["matches"]), (&json!(1), &json!([[8, 13]])));
    assert_has(&room.ok(&["search", "retry_policy"]), "日本語の文 retry_policy ␛[2J");
    room.segue(&["search", "***"]).fails(2, "no word");
    assert_eq!(room.json(&["search", "test", "-n", "1"]).as_array().unwrap().len(), 1);
}

#[test]
fn a_running_turn_is_found_and_a_removed_thread_leaves_no_word_behind() {
    let room = Room::new();
    room.detach(&["-t", "open"], json!([say("zebra"), say("fish"), "hang"]));
    wait_until("the word", || found(&room, "zebrafish") == ["open"]);
    room.ok(&["cancel"]);
    assert_eq!(found(&room, "zebrafish"), ["open"]);
    room.ok(&["rm", "open"]);
    assert_eq!(found(&room, "zebrafish"), [""; 0]);
    assert_eq!(room.sh("grep -rl zebrafish ../home/data || true"), "");
}

#[test]
fn a_title_comes_from_the_prompt_then_the_agent_then_the_user() {
    let room = Room::new();
    let titled = |title| json!([{"update": {"sessionUpdate": "session_info_update", "title": title}}, say("Yes.")]);
    let title = || room.json(&["threads"])[0]["title"].clone();
    room.run(&["-t", "taken"], json!("other")).ends("done", 0);
    room.run(&["-t", "old"], json!("First line\nsecond")).ends("done", 0);
    assert_eq!(title(), "First line");
    room.run(&["-c"], titled("The agent's")).ends("done", 0);
    assert_eq!(title(), "The agent's");
    room.ok(&["rename", "old", "new", "--title", "Quokka"]);
    room.run(&["-t", "new"], titled("Ignored")).ends("done", 0);
    assert_eq!((title(), found(&room, "quokka")), (json!("Quokka"), vec![json!("new")]));
    room.segue(&["show", "old"]).fails(4, "no thread");
    room.segue(&["rename", "taken"]).fails(2, "already names thread");
    room.ok(&["rename", ""]);
    assert_eq!(room.json(&["threads"])[0]["name"], Value::Null);
}
