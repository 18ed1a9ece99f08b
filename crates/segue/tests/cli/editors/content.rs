//! What is said and shown, in each version's shape.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::editor::{Editor, in_both, text};
use crate::room::{Room, assert_has};
use crate::script::{PNG, WAV, call, run_in_terminal, terminal, tool};

#[test]
fn every_kind_of_content_reaches_the_agent_and_is_replayed() {
    let can = json!({"promptCapabilities": {"image": true, "audio": true, "embeddedContext": true}});
    in_both(json!({"capabilities": can}), |room, version| {
        let content = json!([
            {"type": "text", "text": "look"},
            {"type": "image", "mimeType": "image/png", "data": STANDARD.encode([PNG, &[7; 1 << 20]].concat())},
            {"type": "audio", "mimeType": "audio/wav", "data": STANDARD.encode(WAV)},
            {"type": "resource", "resource": {"uri": "file:///unsaved.rs", "text": "fn main() {}"}},
            {"type": "resource_link", "uri": "file:///other.rs", "name": "other.rs"},
        ]);
        let mut editor = Editor::new(room, version);
        let prompt = editor.request("session/prompt", json!({"prompt": content}));
        editor.finish(prompt);
        assert_eq!(room.calls("session/prompt")[0]["prompt"], content);
        let replayed = Editor::load(room, version, &editor.session).updates("user_message");
        let blocks: Value = replayed.iter().map(|update| update["content"].clone()).collect();
        assert_eq!(if version == 1 { &blocks } else { &blocks[0] }, &content);
    });
}

#[test]
fn diffs_terminals_and_plans_have_each_versions_shape() {
    in_both(json!({}), |room, version| {
        let mut editor = Editor::with(room, version, &["--allow", "all"], json!({}));
        let diff = json!({"type": "diff", "path": room.project.join("a"), "oldText": "old\n", "newText": "new\n"});
        let plan =
            json!({"sessionUpdate": "plan", "entries": [{"content": "Do", "priority": "high", "status": "pending"}]});
        editor.turn(json!([
            tool("e", json!({"title": "Edit", "kind": "edit", "status": "completed", "content": [diff]})),
            call("terminal/create", json!({"command": "echo", "args": ["printed"]})),
            tool("r", json!({"title": "Run", "content": [{"type": "terminal", "terminalId": "$TERMINAL"}]})),
            terminal("wait_for_exit"),
            tool("r", json!({"status": "completed"})),
            {"update": plan},
            {"update": {"sessionUpdate": "usage_update", "used": 1, "size": 2}},
            {"update": {"sessionUpdate": "available_commands_update", "availableCommands": [{"name": "x", "description": "X", "input": {"hint": "h"}}]}},
            run_in_terminal(json!({"command": "true"})),
        ]));
        for editor in [&editor, &Editor::load(room, version, &editor.session)] {
            let (calls, commands) = (editor.updates("tool_call"), editor.updates("available_commands").pop().unwrap());
            assert_eq!(commands["availableCommands"][0]["description"], "X");
            if version == 1 {
                assert_eq!((&calls[0]["sessionUpdate"], &calls[0]["content"][0]), (&json!("tool_call"), &diff));
                assert_has(&json!(calls).to_string(), r"```\nprinted\n```");
                assert_eq!((editor.updates("plan"), editor.updates("terminal")), (vec![plan.clone()], vec![]));
            } else {
                assert_has(calls[0]["content"][0]["patch"]["text"].as_str().unwrap(), "-old\n+new\n");
                assert_has(&json!(editor.updates("terminal")).to_string(), &STANDARD.encode("printed\n"));
                assert_eq!(editor.updates("plan_update")[0]["plan"]["entries"], plan["entries"]);
            }
        }
    });
}

#[test]
fn a_whole_message_of_version_two_is_said_once_in_version_one() {
    let room = Room::with(json!({"protocols": [2]}));
    let update = |kind, content| json!({"update": {"sessionUpdate": kind, "messageId": "m", "content": content}});
    let script = json!([
        update("agent_message_chunk", text(json!("Hé"))[0].clone()),
        update("agent_message", text(json!("Héllo")))
    ]);
    assert_eq!(Editor::new(&room, 1).turn(script), "Héllo");
}
