//! Messages for a turn that is running, and the prompts that wait behind it.

use serde_json::{Value, json};

use crate::room::{Ran, Room, assert_has};
use crate::script::{say, wait_at};
use crate::switching::prompts;

fn steerable() -> Room {
    Room::with(json!({"initialized": {"_meta": {"steering": {"supported": true}}}}))
}

/// Steers a turn once it has begun, and returns what the turn's own `run` saw.
fn steer(room: &Room, then: Value) -> Ran {
    let mut running = room.start(&[], json!([say("Working."), {"repeat": [1, then]}]));
    running.until("agent_message_chunk");
    room.run(&["--steer"], json!("go left")).ends("done", 0);
    let ran = running.finish().ends("done", 0);
    assert_eq!((ran.of("steered").len(), ran.of("turn_ended").len()), (1, 1));
    ran
}

#[test]
fn the_extension_takes_a_message_without_a_cancel() {
    let room = steerable();
    let ran = steer(&room, json!([{"take": {"outcome": "injected"}}, say("Left.")]));
    assert_eq!(room.methods()[2..], ["session/prompt", "_session/steering"]);
    assert_eq!(
        (ran.said(), &room.calls("_session/steering")[0]["prompt"][0]["text"]),
        ("Working.Left.".into(), &json!("go left"))
    );
}

#[test]
fn version_two_takes_it_as_a_prompt_at_once_or_after_its_work() {
    let room = Room::with(json!({"protocols": [2]}));
    assert_eq!(steer(&room, json!([{"take": {"messageId": "m"}}, say("Left.")])).said(), "Working.Left.");
    let room = Room::with(json!({"protocols": [2]}));
    let held = format!("until grep -q '[g]o left' {}; do sleep 0.01; done", room.path("journal").display());
    assert_has(&steer(&room, json!([{"shell": held}])).said(), "repeat you: go left");
    assert_eq!(prompts(&room).len(), 2);
}

#[test]
fn an_agent_that_cannot_or_will_not_take_it_is_cancelled_and_goes_on() {
    for (room, then) in
        [(Room::new(), json!(["hang"])), (steerable(), json!([{"take": {"outcome": "promptRequired"}}, "hang"]))]
    {
        let ran = steer(&room, then);
        assert_has(&ran.notes("fallback")[0], "takes no message mid-turn");
        assert_eq!((prompts(&room)[1].as_str(), room.calls("session/cancel").len()), ("go left", 1));
    }
}

#[test]
fn with_no_turn_it_is_a_prompt_and_it_cannot_change_a_running_turns_settings() {
    let room = Room::new();
    room.run(&[], json!("first")).ends("done", 0);
    assert_eq!(room.run(&["--steer"], json!("second")).ends("done", 0).ending()["turn"], 2);
    room.start(&["-c"], json!([say("Working."), "hang"])).until("agent_message_chunk");
    room.run(&["--steer", "--allow", "all"], json!("third")).fails(2, "cannot change");
}

#[test]
fn waiting_prompts_are_listed_edited_moved_and_removed() {
    let room = Room::new();
    let thread = room.detach(&[], json!([wait_at(room.path("gate")), say("ok")]));
    ["two", "three", "four"].iter().for_each(|text| drop(room.detach(&["-c"], json!(text))));
    room.ok(&["queue", "edit", "2", "TWO"]);
    room.ok(&["queue", &thread, "move", "4", "1"]);
    room.ok(&["queue", "rm", "3"]);
    room.segue(&["queue", "rm", "1"]).fails(4, "not waiting");
    room.segue(&["queue", "move", "2", "3"]).fails(2, "places 1 to 2");
    room.segue(&["queue", "edit", "2", " "]).fails(2, "empty");
    room.kill_daemon();
    let expected = json!([{"turn": 4, "agent": "mock", "text": "four"}, {"turn": 2, "agent": "mock", "text": "TWO"}]);
    assert_eq!(room.json(&["queue"]), expected);
    room.open_gate("gate");
    room.ok(&["wait"]);
    assert_eq!(prompts(&room)[1..], ["four", "TWO"]);
}

#[test]
fn work_that_fails_ahead_of_a_held_message_is_not_done() {
    let room = Room::with(json!({"protocols": [2]}));
    let held = format!("until grep -q '[g]o left' {}; do sleep 0.01; done", room.path("journal").display());
    let mut running =
        room.start(&[], json!([say("Working."), {"shell": held}, {"reply": {"stopReason": "max_tokens"}}]));
    running.until("agent_message_chunk");
    room.run(&["--steer"], json!("go left")).ends("truncated", 8);
}

#[test]
fn a_message_that_was_cancelled_before_any_answer_is_sent_again() {
    let room = Room::empty();
    let script = json!([{"shell": "echo >> count; [ $(wc -l < count) -lt 3 ] || touch ../gate"}, wait_at(room.path("gate")), say("ok")]);
    room.add_agent("mock", json!({"on": {"session/prompt": script}}));
    room.detach(&[], json!("job"));
    for (sent, message) in [(1, "one"), (2, "two")] {
        crate::room::wait_until("the prompt", || prompts(&room).len() == sent);
        room.detach(&["--steer"], json!(message));
    }
    room.ok(&["wait"]);
    assert!(prompts(&room)[2].ends_with("job\n\none\n\ntwo"), "{:?}", prompts(&room));
}
