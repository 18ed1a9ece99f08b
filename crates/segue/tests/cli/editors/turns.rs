//! Prompts, and how their turns are steered, switched and ended.

use serde_json::json;

use super::editor::{Editor, in_both, text};
use crate::room::{Room, assert_has};
use crate::script::{ask_to_run, chose, refuse, say, select, tool, wait_at};
use crate::switching::prompts;

#[test]
fn cancel_and_close_end_the_turn_and_its_calls() {
    in_both(json!({}), |room, version| {
        let mut editor = Editor::new(room, version);
        let script = json!([tool("t", json!({"title": "Slow", "status": "in_progress"})), "hang"]);
        for closes in [false, true] {
            let prompt = editor.prompt(script.clone());
            editor.hears("Slow");
            if closes {
                drop(editor.ok("session/close", json!({})))
            } else {
                editor.cancel()
            }
            assert_eq!(editor.ending(prompt), "cancelled");
            let status = if version == 1 { "failed" } else { "cancelled" };
            assert_eq!(editor.updates("tool_call").last().unwrap()["status"], status);
        }
        editor.refused("session/prompt", json!({"prompt": text(json!("hi"))}), -32002);
        editor.open("session/resume", json!({"sessionId": editor.session}));
        let prompt = editor.prompt(script);
        editor.cancel();
        assert_eq!(editor.ending(prompt), "cancelled");
        assert_eq!(editor.turn(json!([say("Back.")])), "Back.");
    });
}

#[test]
fn a_message_steers_the_running_turn() {
    in_both(json!({"initialized": {"_meta": {"steering": {"supported": true}}}}), |room, version| {
        let mut editor = Editor::with(room, version, &["--timeout", "10m"], json!({}));
        let prompt = editor.prompt(json!([say("Working."), {"take": {"outcome": "injected"}}, say("Left.")]));
        editor.hears("Working.");
        let method = if version == 1 { "_session/steering" } else { "session/prompt" };
        let steered = editor.ok(method, json!({"prompt": text(json!("go left")), "_meta": {"traceparent": "t"}}));
        assert_eq!(editor.finish(prompt), "Working.Left.");
        match version {
            1 => assert_eq!(steered["outcome"], "injected"),
            _ => assert_eq!(editor.updates("user_message")[1]["messageId"], steered["messageId"]),
        }
        assert_eq!(room.log(&editor.session).of("turn_ended").len(), 1);
    });
}

#[test]
fn version_one_queues_prompts_and_can_take_one_back() {
    let room = Room::new();
    let mut editor = Editor::new(&room, 1);
    let idle = json!({"prompt": text(json!("hi")), "_meta": {"steering": {"idleBehavior": "promptRequired"}}});
    assert_eq!(editor.ok("_session/steering", idle)["outcome"], "promptRequired");
    let [first, second, third] = [json!([wait_at(room.path("gate")), say("1")]), json!([say("2")]), json!([say("3")])]
        .map(|script| editor.prompt(script));
    editor.send(json!({"jsonrpc": "2.0", "method": "$/cancel_request", "params": {"requestId": second}}));
    assert_eq!(editor.ending(second), "cancelled");
    room.open_gate("gate");
    assert_eq!((editor.finish(first), editor.finish(third)), ("1".into(), "13".into()));
}

#[test]
fn the_pickers_switch_agent_model_mode_and_allow_in_the_middle_of_a_thread() {
    in_both(json!({}), |room, version| {
        let options = [select("model", "model", &["small", "large"]), select("mode", "mode", &["ask", "plan"])];
        room.add_agent("other", json!({"opened": {"configOptions": options}}));
        let mut editor = Editor::with(room, version, &["-a", "mock"], json!({}));
        editor.turn(json!("marmalade"));
        editor.seen.clear();
        // An agent's models are known once it has started.
        if editor.choose("agent", "other").len() < 4 {
            editor.hears("large");
        }
        editor.choose("model", "large");
        editor.choose("mode", "plan");
        assert_eq!(editor.choose("allow", "all"), ["other", "large", "plan", "all"]);
        assert_has(
            &editor.refused("session/set_config_option", json!({"configId": "model", "value": "x"}), -32602),
            "small",
        );
        editor.refused("session/set_config_option", json!({"configId": "x", "value": "x"}), -32602);
        editor.turn(json!([ask_to_run("make"), "report"]));
        assert_eq!(editor.reports(), [chose("o0")]);
        assert_has(prompts(room).last().unwrap(), "marmalade");
        let set = json!(room.calls("session/set_config_option")).to_string();
        ["large", "plan"].iter().for_each(|value| assert_has(&set, value));
        assert_eq!(editor.choose("mode", "segue"), ["other", "large", "segue", "all"]);
        editor.turn(json!("again"));
        editor.seen.clear();
        room.run(&["-t", &editor.session, "-a", "mock"], json!("back")).ends("done", 0);
        editor.hears(r#""currentValue":"mock""#);
    });
}

#[test]
fn a_failover_is_told() {
    in_both(json!({"on": {"session/prompt": [refuse(-32603, "usageLimitExceeded")]}}), |room, version| {
        room.add_agent("spare", json!({}));
        let mut editor = Editor::with(room, version, &["-a", "mock", "--fallback", "spare"], json!({}));
        assert_has(&editor.turn(json!("job")), "I am scripted");
        assert_has(&json!(editor.updates(if version == 1 { "agent_thought" } else { "notice" })).to_string(), "spare");
    });
}

#[test]
fn a_failure_is_never_the_end_of_a_turn() {
    in_both(json!({}), |room, version| {
        let mut editor = Editor::new(room, version);
        let stop = |reason| json!({"reply": {"stopReason": reason}});
        for (script, ending) in [
            (json!([refuse(-32603, "broken")]), "failed"),
            (json!([say("Half"), {"exit": 3}]), "crashed"),
            (json!([stop("end_turn")]), "empty"),
            (json!([say("Half"), stop("max_tokens")]), "max_tokens"),
            (json!([say("No."), stop("refusal")]), "refusal"),
            (json!([refuse(-32000, "Authentication required")]), "sign_in"),
            (json!([refuse(429, "slow down")]), "limit"),
        ] {
            let prompt = editor.prompt(script);
            assert_eq!(editor.ending(prompt), ending);
        }
    });
}
