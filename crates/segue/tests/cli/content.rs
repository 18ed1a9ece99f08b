//! Files, images and instructions on their way to an agent, and files on their way back.

use serde_json::{Value, json};

use crate::room::{Room, assert_has};
use crate::script::*;

fn with_files(takes: Value) -> Room {
    let room = Room::with(json!({"capabilities": {"promptCapabilities": takes}}));
    for (name, bytes) in
        [("my shot.txt", PNG), ("note.wav", WAV), ("a.rs", "\u{feff}fn é() {}\r\n".as_bytes()), ("b.bin", b"\0\x01")]
    {
        std::fs::write(room.project.join(name), bytes).unwrap();
    }
    room
}

/// Each block of the latest prompt as its text, or else its type.
fn outline(room: &Room) -> Vec<String> {
    let prompt = room.calls("session/prompt").pop().unwrap()["prompt"].clone();
    prompt
        .as_array()
        .unwrap()
        .iter()
        .map(|block| block["text"].as_str().or(block["type"].as_str()).unwrap().to_owned())
        .collect()
}

#[test]
fn all_five_types_arrive_in_order_and_by_what_the_file_is() {
    let room = with_files(json!({"image": true, "audio": true, "embeddedContext": true}));
    let prompt = r#"See @"my shot.txt", hear @note.wav and fix (@a.rs). Mail me@a.rs, @team, \@a.rs, @types/node"#;
    let ran = room.run(&["-f", "https://example.com/spec", "-f", "."], json!(prompt)).ends("done", 0);
    let rest = "). Mail me@a.rs, @team, @a.rs, @types/node";
    assert_eq!(
        outline(&room),
        ["See ", "image", ", hear ", "audio", " and fix (", "resource", rest, "resource_link", "resource_link"]
    );
    let blocks = &room.calls("session/prompt")[0]["prompt"];
    assert_eq!(
        (&blocks[1]["mimeType"], &blocks[3]["mimeType"], &blocks[5]["resource"]["text"]),
        (&json!("image/png"), &json!("audio/wav"), &json!("fn é() {}\r\n"))
    );
    assert_eq!(blocks[1]["uri"], format!("file://{}/my%20shot.txt", room.project.display()));
    assert!(ran.notes("fallback").is_empty());
}

#[test]
fn what_the_agent_does_not_take_goes_as_a_link_and_the_user_is_told() {
    let room = with_files(json!({}));
    let ran = room
        .run(&["-f", "my shot.txt", "-f", "note.wav", "-f", "a.rs", "-f", "b.bin", "--format", "quiet"], json!("hi"))
        .exits(0);
    assert_eq!(outline(&room)[1..], ["resource_link"; 4]);
    assert_eq!(ran.err.matches("went as a link").count(), 4);
}

#[test]
fn a_missing_or_oversized_attachment_is_refused_before_the_turn() {
    let room = Room::new();
    for (name, mebibytes) in [("huge", 1000), ("half", 7)] {
        std::fs::File::create(room.project.join(name)).unwrap().set_len(mebibytes << 20).unwrap();
    }
    room.run(&["-f", "nope"], json!("hi")).fails(2, "cannot attach");
    room.run(&[], json!("look at @src/nope.png")).fails(2, "nope.png");
    room.run(&["-f", "huge"], json!("hi")).fails(2, "limit of 12 MiB");
    room.run(&["-f", "half", "-f", "half"], json!("hi")).fails(2, "limit of 16 MiB");
    assert_eq!(room.json(&["threads"]), json!([]));
}

#[test]
fn what_the_agent_sends_is_listed_and_saved_inside_the_directory() {
    let room = Room::new();
    let image = json!({"type": "image", "mimeType": "image/png", "data": "iVBORw0KGgo="});
    let file =
        |uri, text| json!({"type": "content", "content": {"type": "resource", "resource": {"uri": uri, "text": text}}});
    let results = [
        file("file:///x/..%2F..%2F.profile", "one"),
        file("file:///a/notes.txt", "two"),
        file("file:///b/notes.txt", "three"),
    ];
    let script = json!([{"update": {"sessionUpdate": "agent_message_chunk", "content": image}}, tool("t", json!({"status": "completed", "content": results}))]);
    let shown = room.run(&["--format", "text"], script).exits(0).out;
    ["[image image/png, 1 KB]", "[file notes.txt, 1 KB]"].iter().for_each(|part| assert_has(&shown, part));
    let saved = "out/attachment.png\nout/_.._.profile\nout/notes.txt\nout/2-notes.txt\n";
    assert_eq!([0; 2].map(|_| room.ok(&["show", "--save", "out"])), [saved; 2]);
    assert_eq!(
        (std::fs::read(room.project.join("out/attachment.png")).unwrap(), room.read("project/out/2-notes.txt")),
        (PNG[..8].to_vec(), "three".into())
    );
}

#[test]
fn instructions_go_by_the_capability_and_add_to_the_agents_own() {
    let room = Room::with(json!({"capabilities": {"sessionCapabilities": {"resume": {}, "systemPrompt": {}}}}));
    room.write("project/.claude/agents/reviewer.md", "\u{feff}---\r\nname: reviewer\r\n---\r\n\r\nReview.\r\n");
    room.run(&["--role", "Reviewer", "--system", "Briefly."], json!("hi")).exits(0);
    room.run(&["-c", "--system", "At length."], json!("hi")).exits(0);
    let appended = |text| json!({"mode": "append", "content": [{"type": "text", "text": text}]});
    assert_eq!(room.calls("session/new")[0]["systemPrompt"], appended("Review.\n\nBriefly."));
    assert_eq!(
        (&room.calls("session/resume")[0]["systemPrompt"], outline(&room)),
        (&appended("At length."), vec!["hi".into()])
    );
    assert_has(&room.run(&["--role", "../x"], json!("hi")).fails(2, "no role").err, "There are: reviewer");
}

#[test]
fn instructions_go_with_the_first_message_and_again_only_when_they_change() {
    let room = Room::new();
    room.write("project/.github/agents/terse.agent.md", "Be terse.");
    let sent = |flags: &[&str]| {
        room.run(&[&["-t", "one"], flags].concat(), json!("hi")).exits(0);
        outline(&room).concat()
    };
    assert_eq!(sent(&["--role", "terse"]), "<instructions>\nBe terse.\n</instructions>\n\nhi");
    assert_eq!(sent(&[]), "hi");
    room.ok(&["daemon", "stop"]);
    assert_eq!(sent(&[]), "hi");
    assert_has(&sent(&["--system", "Be kind."]), "Be kind.");
    assert_has(&sent(&["--system", ""]), "no longer apply");
    assert_eq!(std::fs::read_dir(&room.project).unwrap().count(), 1);
}
