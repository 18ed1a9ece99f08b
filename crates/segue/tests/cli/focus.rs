//! Presence, routing and focus through the daemon. What depends on the clock is tested in `segue-attention`.

use serde_json::{Value, json};

use crate::room::{Room, assert_has, wait_until};
use crate::script::*;
use crate::site::Device;

impl Device<'_> {
    /// Returns what is delivered to it.
    fn sits(self, form: &str, can: Value, idle_ms: u64) -> impl Iterator<Item = Value> + use<> {
        let frames = self.lines("/api/live?seat=tab");
        self.command(json!({"type": "report", "seat": "tab", "form": form, "can": can, "idleMs": idle_ms})).ok();
        frames.filter(|frame| frame["type"] == "delivery").map(|frame| frame["delivery"].clone())
    }
}

#[test]
fn one_turns_prose_image_and_diff_part_ways_and_the_user_can_ask_why() {
    let room = Room::new();
    let (site, tokens) = (room.serve(&[]), ["buds", "tv", "pixel"].map(|name| room.token(&[name])));
    let mut buds = site.device(&tokens[0]).sits("desk", json!({"speak": true}), 0);
    let mut tv = site.device(&tokens[1]).sits("screen", json!({"show": true}), 600_000);
    let mut pixel = site.device(&tokens[2]).sits("phone", json!({"show": true}), 60_000);
    let nearest = |row: &&Value| row["nearest"] == true;
    assert_eq!(room.json(&["devices"]).as_array().unwrap().iter().find(nearest).unwrap()["name"], "buds");

    let image = json!({"type": "image", "mimeType": "image/png", "data": "iVBORw0KGgo="});
    let change = json!([{"type": "diff", "path": "/a", "oldText": "old\n", "newText": "new\n"}]);
    let script = json!([
        say("Here it is. Look:\n```sh\nls\n```\n"),
        {"update": {"sessionUpdate": "agent_message_chunk", "content": image}},
        tool("t", json!({"title": "Edit", "kind": "edit", "status": "completed", "content": change})),
        say("That is all."),
    ]);
    room.detach(&["--allow", "all"], script);
    let spoken: Vec<_> = buds.by_ref().take(4).map(|delivery| delivery["speech"].clone()).collect();
    assert_eq!(spoken, ["Here it is.", "Look:", "A block of sh code.", "That is all."]);
    assert_eq!(tv.next().unwrap()["image"]["mimeType"], "image/png");
    assert_has(pixel.next().unwrap()["patch"].as_str().unwrap(), "+new");
    wait_until("the turn that was heard to leave the inbox", || room.json(&["inbox"]) == json!([]));
    assert_has(&room.ok(&["devices", "why"]), "routes.image names screen");

    room.ok(&["devices", "rm", "tv"]);
    assert_eq!(pixel.next().unwrap()["kind"], "image");
    room.ok(&["devices", "pin", "pixel"]);
    assert_has(&room.ok(&["devices"]), "nearest,pinned");
    room.detach(&[], json!([ask_to_run("make")]));
    assert_eq!(pixel.next().unwrap()["id"], room.next_ask()["id"]);
    assert_eq!(buds.next().unwrap()["speech"], "mock wants to run: make.");
    let rules = "[asks]\nescalate_after = '1ms'\n[routes]\nprose = []";
    room.configure(rules);
    room.detach(&[], json!([ask_to_run("ninja")]));
    assert_eq!(buds.next().unwrap()["speech"], "mock wants to run: ninja.");
}

#[test]
fn what_focus_holds_comes_as_one_digest_even_to_the_desktop() {
    let room = Room::new();
    room.configure("# mine\n[asks]\nnotify = 'echo \"$SEGUE_SUBJECT\" >> \"$HOME/told\"'");
    assert_has(&room.ok(&["focus", "--for", "2h"]), "Now: a time of focus until");
    ["make", "ninja"].iter().for_each(|line| drop(room.detach(&[], json!([ask_to_run(line)]))));
    wait_until("both to be held", || room.json(&["focus"])["held"] == 2);
    assert_eq!(room.read("told"), "");
    assert_eq!(room.ok(&["focus", "off"]), "Nothing is held back now.\n");
    wait_until("the digest", || room.read("told").contains("ninja"));
    assert!(room.read("told").starts_with("Held for you: 2 asks."));

    room.ok(&["focus", "--project", "/", "--through", "Asks"]);
    room.detach(&[], json!([ask_to_run("just")]));
    wait_until("the ask that breaks through", || room.read("told").ends_with("just\n"));
    assert_has(&room.read("home/config.toml"), "# mine");
}

#[test]
fn a_mistake_in_a_rule_is_named_and_changes_nothing() {
    let room = Room::new();
    assert_has(
        &room.ok(&["focus", "--quiet", "10pm-7am", "--zone", "Europe/Berlin"]),
        "Quiet hours: 10pm-7am Europe/Berlin",
    );
    let before = room.read("home/config.toml");
    room.segue(&["focus", "--quiet", "night"]).fails(2, "such as 22:00-07:00");
    room.segue(&["focus", "--quiet", "1-2", "--zone", "Mars/Base"]).fails(2, "not a time zone");
    room.segue(&["focus", "--for", "9999d"]).fails(2, "up to a year");
    room.segue(&["devices", "pin", "nobody"]).fails(4, "no device `nobody`");
    assert_eq!(room.read("home/config.toml"), before);
    assert_eq!(room.json(&["focus", "--quiet", "none"])["focus"]["quiet"], Value::Null);
}
