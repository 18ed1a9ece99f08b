//! Sessions as threads: listing, loading, forking and deleting them.

use serde_json::json;

use super::editor::{Editor, files, in_both, text};
use crate::room::assert_has;
use crate::script::say;
use crate::switching::prompts;

#[test]
fn a_session_is_a_thread_that_is_listed_loaded_and_resumed() {
    in_both(json!({}), |room, version| {
        let mut editor = Editor::new(room, version);
        assert_eq!((editor.listed(), room.json(&["threads"])), (vec![], json!([])));
        assert_has(&editor.turn(json!("first words")), "repeat you: first words");
        assert_eq!(editor.updates("user_message").len() as u64, version - 1);
        let listed = editor.listed();
        assert_eq!((&listed[0]["sessionId"], &listed[0]["title"]), (&json!(editor.session), &json!("first words")));
        editor.ok("session/set_title", json!({"title": "Better"}));
        assert_eq!(editor.listed()[0]["title"], "Better");
        let session = editor.leave();
        room.run(&["-t", &session], json!([say("From the terminal.")])).ends("done", 0);

        let mut editor = Editor::load(room, version, &session);
        assert!(editor.said().ends_with("first wordsFrom the terminal."), "{}", editor.said());
        assert_eq!(
            (editor.updates("user_message").len(), editor.updates("replay_complete").len() as u64),
            (2, version - 1)
        );
        editor.seen.clear();
        editor.open("session/resume", json!({"sessionId": session}));
        assert_eq!((editor.said(), editor.updates("user_message")), (String::new(), vec![]));
        room.run(&["-t", &session], json!([say("Live.")])).ends("done", 0);
        editor.hears("Live.");
        assert_eq!((editor.updates("user_message").len(), room.calls("session/new").len()), (1, 1));
    });
}

#[test]
fn a_fork_has_the_history_and_goes_its_own_way() {
    in_both(json!({}), |room, version| {
        let mut editor = Editor::new(room, version);
        editor.open("session/fork", json!({}));
        editor.turn(json!("marmalade"));
        let source = editor.session.clone();
        editor.seen.clear();
        editor.open("session/fork", json!({}));
        assert_eq!((editor.session != source, editor.said()), (true, String::new()));
        assert_eq!(editor.turn(json!([say("Forked.")])), "Forked.");
        assert_has(prompts(room).last().unwrap(), "marmalade");
        assert_eq!((editor.listed().len(), room.log(&source).of("turn_ended").len()), (2, 1));
    });
}

#[test]
fn a_deleted_session_is_gone_whoever_deleted_it() {
    in_both(json!({}), |room, version| {
        let mut editor = Editor::with(room, version, &[], files());
        for by_editor in [true, false] {
            editor.open("session/new", json!({}));
            let prompt = editor.prompt(json!([say("Working."), "hang"]));
            editor.hears("Working.");
            if by_editor {
                drop(editor.ok("session/delete", json!({})))
            } else {
                drop(room.ok(&["rm", &editor.session]))
            }
            assert_ne!(editor.ending(prompt), "end_turn");
            editor.refused("session/prompt", json!({"prompt": text(json!("hi"))}), -32002);
            editor.refused("session/resume", json!({"cwd": room.project}), -32002);
            editor.ok("session/close", json!({}));
            assert_eq!(room.json(&["threads"]), json!([]));
        }
    });
}

#[test]
fn the_editors_servers_and_meta_reach_the_agent_and_no_secret_is_stored() {
    in_both(json!({"capabilities": {"mcpCapabilities": {"http": true}}}), |room, version| {
        let pairs = json!([{"name": "KEY", "value": "hush-${HOME}"}]);
        let mut servers = json!([
            {"name": "local", "command": "/bin/cat", "args": ["-u"], "env": pairs, "_meta": {"by": "editor"}},
            {"type": "http", "name": "web", "url": "http://127.0.0.1:9/mcp", "headers": pairs},
        ]);
        (version == 2).then(|| servers[0]["type"] = "stdio".into());
        let mut editor = Editor::connect(room, version, &[], json!({}));
        editor.open("session/new", json!({"mcpServers": servers, "_meta": {"session": 1}}));
        let script = json!([say("ok"), {"reply": {"stopReason": "end_turn", "_meta": {"agents": 3}}}]);
        let prompt = editor.request("session/prompt", json!({"prompt": text(script), "_meta": {"turn": 2}}));
        editor.finish(prompt);
        let end = if version == 1 { editor.reply(prompt)["result"].clone() } else { editor.idle() };
        let given = room.servers("session/new");
        assert_eq!((&given[0]["env"], &given[1]["headers"], &end["_meta"]["agents"]), (&pairs, &pairs, &json!(3)));
        assert_eq!(room.calls("session/new").pop().unwrap()["_meta"]["session"], 1);
        assert_eq!(room.calls("session/prompt")[0]["_meta"]["turn"], 2);
        assert!(!room.has_stored("hush"));
    });
}
