//! Spoken commands, as words; and recordings, with the real model. These need `espeak-ng`.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::room::{Room, assert_has, wait_until};
use crate::script::*;
use crate::site::Device;

impl Device<'_> {
    fn utter(self, mut fields: Value) -> Value {
        fields["type"] = "say".into();
        self.command(fields).ok()
    }

    /// The intent, and then what is said back.
    fn hears(self, text: &str) -> String {
        let response = self.utter(json!({"text": text}));
        let say = response["say"].as_array().unwrap().iter().map(|sentence| sentence.as_str().unwrap());
        format!("{}: {}", response["intent"].as_str().unwrap(), Vec::from_iter(say).join(" "))
    }
}

fn prompts(room: &Room) -> Vec<String> {
    let text = |call: &Value| call["prompt"].as_array().unwrap().last().unwrap()["text"].as_str().unwrap().to_owned();
    room.calls("session/prompt").iter().map(text).collect()
}

#[test]
fn a_days_work_is_done_by_voice() {
    let room = Room::new().in_git("echo one > a");
    room.add_agent("other", json!({}));
    let (site, token) = (room.serve(&[]), room.token(&["buds"]));
    let buds = site.device(&token);
    assert_eq!(buds.hears("Status."), "status: Nothing is running.");
    assert_has(&buds.hears("Stop."), "That did not work: no thread is in hand");
    assert_has(&buds.hears("Start a task with mock to tidy the cart."), "with mock.");
    room.ok(&["wait"]);
    assert_eq!(buds.hears("Switch to other."), "switch: other takes the next prompt.");
    assert_eq!(buds.hears("Stop using unwrap."), "prompt: ");
    room.ok(&["wait"]);
    assert_eq!(prompts(&room), ["tidy the cart.", "Stop using unwrap."]);
    assert_eq!(buds.hears("Status."), "status: tidy the cart, other has finished.");
    assert_eq!(buds.hears("Repeat."), "repeat: tidy the cart, other has finished.");
    assert_has(&buds.hears("Catch me up."), "tidy the cart, other has finished.");
    assert_has(&buds.hears("Remember that we deploy on Fridays."), "Noted");
    assert_has(&room.ok(&["memory"]), "we deploy on Fridays.");

    room.run(&["-t", "prices", "--allow", "edit"], json!([write(room.project.join("a"), "two"), say("ok")])).exits(0);
    assert_has(&buds.hears("Undo."), "That would undo the last turn of prices.");
    assert_eq!(room.sh("cat a"), "two");
    assert_eq!(buds.hears("Undo."), "undo: Took back turn 1, and 1 file.");
    assert_eq!(room.sh("cat a").trim(), "one");

    room.detach(&["-t", "prices"], json!([say("working"), "hang"]));
    assert_has(&buds.hears("Go to tidy the cart."), "tidy the cart, other has finished.");
    assert_has(&buds.hears("Go to thread prices."), "In project: prices,");
    assert_eq!(buds.hears("Stop."), "stop: Stopped prices.");
    room.segue(&["wait", "prices"]).exits(130);

    assert_eq!(buds.hears("Race mock and other to fix it."), "race: mock and other are racing.");
    assert_eq!(room.json(&["jobs"])[0]["kind"], "race");
}

#[test]
fn only_a_confirmed_read_back_of_something_routine_approves() {
    let room = Room::new();
    let (site, token, other, viewer) =
        (room.serve(&[]), room.token(&["buds"]), room.token(&["tv"]), room.token(&["v", "--view"]));
    let buds = site.device(&token);
    let edit = |path: std::path::PathBuf| {
        let change = json!([{"type": "diff", "path": path, "oldText": "a", "newText": "b"}]);
        ask(json!({"kind": "edit", "title": "Edit", "locations": [{"path": path}], "content": change}))
    };
    let asks = [
        ask_to_run("cargo test"),
        edit(room.project.join("a")),
        ask_to_run("git push"),
        edit("/etc/hosts".into()),
        ask_to("delete", room.project.join("a")),
    ];
    let thread = room.detach(&[], json!(asks.map(|ask| [ask, json!("report")]).concat()));
    let first = room.next_ask();
    site.device(&viewer).command(json!({"type": "say", "text": "deny"})).refused(403, "may only view");
    assert_has(&buds.hears("What needs me?"), "1 ask. In project, mock wants to run: cargo test.");
    assert_has(&buds.hears("Confirm."), "wants to run: cargo test. Say confirm");
    for unconfirmed in [
        json!({"text": ""}),
        json!({"text": "Yes."}),
        json!({"text": "Approve."}),
        json!({"text": "Confirm.", "over": ["Say confirm if you want to let it go ahead."]}),
        json!({"text": "Confirm.", "over": ["In project, mock wants to run: cargo test."]}),
    ] {
        buds.utter(unconfirmed);
    }
    assert_eq!(site.device(&other).hears("Confirm."), "ignored: ");
    buds.hears("Status.");
    assert_has(&buds.hears("Confirm."), "Say confirm");
    assert_eq!(room.asks(), std::slice::from_ref(&first));
    assert_eq!(buds.hears("Confirm."), "confirm: It goes ahead.");

    let next = |last: &Value| {
        crate::room::wait_for("the next ask", || room.asks().pop().filter(|ask| ask["id"] != last["id"]))
    };
    let mut last = next(&first);
    assert_has(&buds.hears("Approve."), "wants to change project/a. Say confirm");
    buds.hears("Confirm.");
    for _ in 0..3 {
        last = next(&last);
        assert_has(&buds.hears("Approve."), "needs a tap");
        assert_eq!(buds.utter(json!({"text": "Confirm."}))["ask"], last["id"]);
        assert_eq!(buds.hears("Deny."), "deny: mock was told no.");
    }
    room.segue(&["wait"]);
    assert_eq!(room.log(&thread).reports(), ["o0", "o0", "o1", "o1", "o1"].map(chose));
    assert_eq!(room.log(&thread).of("ask_closed")[0]["by"], "the device buds");
}

#[test]
fn with_a_wake_phrase_all_else_is_ignored_and_a_repeat_sends_nothing_twice() {
    let room = Room::new();
    let (site, token) = (room.serve(&[]), room.token(&["buds"]));
    let buds = site.device(&token);
    let intent = |text: &str| buds.utter(json!({"text": text, "wake": "Hey Segue"}))["intent"].clone();
    assert_eq!(
        ["Pass the salt.", "Hey Segway.", "Status.", "Status."].map(intent),
        ["ignored", "wake", "status", "ignored"]
    );
    let again = json!({"id": "one", "type": "say", "text": "Hey Segue, add a test.", "wake": "Hey Segue"});
    assert_eq!(buds.send("/api/commands", Some(again.clone())).ok(), buds.send("/api/commands", Some(again)).ok());
    room.ok(&["wait"]);
    assert_eq!(prompts(&room), ["add a test."]);
}

/// The model is fetched once, with the environment of whoever runs the tests.
fn with_model(room: Room) -> Room {
    let home = || std::path::Path::new(&std::env::var_os("HOME").unwrap()).join(".cache");
    let models = std::env::var_os("XDG_CACHE_HOME").map_or_else(home, Into::into).join("segue-ci/models");
    std::fs::create_dir_all(&models).unwrap();
    std::fs::create_dir_all(room.path("home/data")).unwrap();
    std::os::unix::fs::symlink(models, room.path("home/data/models")).unwrap();
    room.configure("[speech]\nmodel = 'openai/whisper-tiny'");
    room.sh("espeak-ng -v en-us -s 150 -w note.wav 'Please add a test for the shopping cart.'");
    let mut first = room.command(&["transcribe", "note.wav"]);
    first.envs(std::env::vars().filter(|(name, _)| !name.starts_with("SEGUE_")));
    assert_has(&crate::room::finish(first.spawn().unwrap()).exits(0).out.to_lowercase(), "test for the shopping cart");
    room
}

#[test]
fn a_recording_is_transcribed_for_a_device_and_for_an_agent_that_takes_no_audio() {
    let room = with_model(Room::new());
    room.sh("echo nonsense > bad.wav; : > empty.wav");
    room.segue(&["transcribe", "bad.wav"]).fails(2, "recording");
    room.segue(&["transcribe", "empty.wav"]).fails(2, "empty");

    let ran = room.run(&["-f", "note.wav"], json!("Do as I say.")).ends("done", 0);
    assert_has(&ran.notes("fallback")[0], "note.wav was transcribed");
    assert_has(&prompts(&room)[0], "shopping cart");

    let (site, token) = (room.serve(&[]), room.token(&["buds"]));
    let (buds, audio) = (site.device(&token), STANDARD.encode(std::fs::read(room.project.join("note.wav")).unwrap()));
    buds.command(json!({"type": "say", "audio": STANDARD.encode("nonsense")})).refused(400, "recording");
    room.pids("speech-server").into_iter().for_each(|pid| crate::room::kill(pid, rustix::process::Signal::KILL));
    wait_until("the speech process to end", || room.pids("speech-server").is_empty());
    assert_eq!(buds.utter(json!({"audio": audio}))["intent"], "prompt");
    room.ok(&["wait"]);
    assert_has(&prompts(&room)[1], "shopping cart");
    drop(site);
    room.stop_and_leave_nothing();
}
