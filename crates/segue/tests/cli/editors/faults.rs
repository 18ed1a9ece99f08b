//! A daemon or an editor that goes away, repeats itself or talks nonsense.

use serde_json::{Value, json};

use super::editor::{Editor, files, in_both, text};
use crate::room::Room;
use crate::script::{ask_to_run, chose, read, say, wait_at};
use crate::switching::prompts;

#[test]
fn a_killed_daemon_costs_the_editor_nothing() {
    in_both(json!({}), |room, version| {
        let mut editor = Editor::with(room, version, &[], files());
        room.write("project/a.txt", "on disk");
        let prompt = editor.prompt(json!([
            say("1"),
            ask_to_run("make"),
            say("2"),
            wait_at(room.path("gate")),
            read(room.project.join("a.txt")),
            "report"
        ]));
        let request = editor.called("session/request_permission");
        room.kill_daemon();
        editor.answer(&request, chose("o0"));
        editor.hears(r#""text":"2""#);
        editor.settle();
        room.open_gate("gate");
        if version == 1 {
            let request = editor.called("fs/read_text_file");
            editor.answer(&request, json!({"content": "in a buffer"}));
        }
        let content = if version == 1 { "in a buffer" } else { "on disk" };
        assert_eq!(editor.finish(prompt), format!("12{}\n", json!({"content": content})));
    });
}

#[test]
fn a_stopped_daemon_ends_the_turn_and_stays_stopped_until_the_next_prompt() {
    in_both(json!({}), |room, version| {
        let mut editor = Editor::with(room, version, &[], files());
        let prompt = editor.prompt(json!([say("Working."), "hang"]));
        editor.hears("Working.");
        room.ok(&["daemon", "stop"]);
        assert_ne!(editor.ending(prompt), "end_turn");
        editor.settle();
        assert_eq!(room.daemon_pid(), None);
        assert_eq!(editor.turn(json!([say("Back.")])), "Back.");
    });
}

#[test]
fn a_turn_outlives_its_editor_and_the_next_one_joins_it() {
    in_both(json!({}), |room, version| {
        let mut editor = Editor::new(room, version);
        editor.prompt(json!([say("Before."), ask_to_run("make"), say("After.")]));
        editor.called("session/request_permission");
        let mut editor = Editor::load(room, version, &editor.leave());
        assert!(version == 1 || editor.updates("state_update")[0]["state"] == "requires_action");
        let request = editor.called("session/request_permission");
        editor.answer(&request, chose("o0"));
        editor.hears("After.");
        assert_eq!(editor.said(), "Before.After.");
        assert!(version == 1 || editor.idle()["stopReason"] == "end_turn");
    });
}

#[test]
fn a_prompt_with_a_known_key_is_not_run_again() {
    let room = Room::new();
    let params = json!({"prompt": text(json!([wait_at(room.path("gate")), say("Once.")])), "idempotencyKey": "k"});
    let mut editor = Editor::new(&room, 2);
    let [first, second] = [(); 2].map(|()| editor.request("session/prompt", params.clone()));
    let message = editor.reply(first)["result"].clone();
    assert_eq!(editor.reply(second)["result"], message);
    room.open_gate("gate");
    assert_eq!(editor.finish(first), "Once.");
    let mut editor = Editor::load(&room, 2, &editor.leave());
    assert_eq!((editor.ok("session/prompt", params), prompts(&room).len()), (message, 1));
    editor.refused("session/prompt", json!({"prompt": text(json!("hi")), "idempotencyKey": ""}), -32602);
    editor.ok("session/close", json!({}));
}

#[test]
fn bad_input_gets_an_error_and_the_connection_goes_on() {
    in_both(json!({}), |room, version| {
        let mut early = Editor::start(room, version, &[]);
        early.refused("session/list", json!({}), -32600);
        early.refused("initialize", json!({"protocolVersion": "1"}), -32602);
        assert_eq!(early.ok("initialize", json!({"protocolVersion": 99}))["protocolVersion"], 2);

        let mut editor = Editor::new(room, version);
        for (line, code) in [("junk", -32700), (r#"[{"jsonrpc":"2.0","id":1,"method":"session/list"}]"#, -32600)] {
            editor.send(line);
            assert_eq!(editor.until(|frame| frame["error"]["code"] == code)["id"], Value::Null);
        }
        editor.send(json!({"jsonrpc": "2.0", "method": "_unknown", "params": 1}));
        editor.send(json!({"jsonrpc": "2.0", "id": format!("{}/ask/none", editor.session), "result": 1}));
        editor.send(json!({"jsonrpc": "2.0", "id": 1000, "method": "session/new", "params": [1]}));
        assert_eq!(editor.reply(1000)["error"]["code"], -32602);
        room.run(&["-t", "named"], json!("hi")).ends("done", 0);
        for (method, params, code) in [
            ("unknown", json!({}), -32601),
            ("session/new", json!({"cwd": "relative"}), -32602),
            ("session/new", json!({"cwd": room.path("none")}), -32602),
            ("session/new", json!({"cwd": room.project, "mcpServers": [{"name": 1}]}), -32602),
            ("session/resume", json!({"sessionId": "a\"/b", "cwd": room.project}), -32002),
            ("session/resume", json!({"sessionId": "named", "cwd": room.project}), -32002),
            ("session/resume", json!({"sessionId": "", "cwd": room.project}), -32002),
            ("session/resume", json!({"cwd": "relative"}), -32602),
            ("session/resume", json!({"cwd": room.project, "replayFrom": {"type": "_middle"}}), -32602),
            ("session/delete", json!({"sessionId": "named"}), -32002),
            ("session/delete", json!({"sessionId": ""}), -32002),
            ("session/list", json!({"cursor": "x"}), -32602),
            ("session/prompt", json!({"sessionId": "none", "prompt": []}), -32002),
            ("session/prompt", json!({"prompt": "hi"}), -32602),
            ("session/prompt", json!({"prompt": []}), -32602),
            ("session/prompt", json!({"prompt": [1]}), -32602),
        ] {
            editor.refused(method, params, code);
        }
        let flood: Vec<_> = (0..100).map(|_| editor.request("session/list", json!({}))).collect();
        assert!(flood.into_iter().all(|id| editor.reply(id)["result"].is_object()));
        assert_eq!(editor.turn(json!([say("Fine.")])), "Fine.");
        editor.leave();
    });
    Room::new().segue(&["acp", "-c"]).fails(2, "the editor chooses");
}
