//! A failure is never called done.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::room::{Room, assert_has, wait_until};
use crate::script::*;

#[test]
fn each_way_to_end_has_its_outcome_and_exit_code() {
    let room = Room::new();
    let stop = |reason: &str| json!([say("so far"), {"reply": {"stopReason": reason}}]);
    let fail =
        |code: i64, message: &str, data: Value| json!([{"fail": {"code": code, "message": message, "data": data}}]);
    let hidden = |reason: &str, meta: Value| json!([say("hm"), {"reply": {"stopReason": reason, "_meta": meta}}]);
    let cases = [
        (json!([say("HTTP 429 and 401 Unauthorized: Error: quota exceeded")]), "done", 0, ""),
        (json!([]), "empty", 8, "without saying or doing anything"),
        (json!([say(" \n"), {"think": "hm"}, tool("t", json!({"status": "failed"}))]), "empty", 8, "without saying"),
        (json!([say("HTTP 400 Bad Request: no such model")]), "failed", 1, "no such model"),
        (json!([tool("t", json!({"status": "completed"})), {"stderr": "Error: 429\n"}]), "limit", 7, "Error: 429"),
        (json!([ask_to("read", "a"), {"fail": {"code": -32603, "message": "a session is busy"}}]), "failed", 1, "busy"),
        (
            json!([{"raw": "{\"jsonrpc\":\"2.0\",\"id\":null,\"error\":{\"code\":-32700,\"message\":\"Parse error\"}}\n"}, "hang"]),
            "failed",
            1,
            "Parse error",
        ),
        (stop("refusal"), "refused", 8, "refused"),
        (stop("max_tokens"), "truncated", 8, "output tokens"),
        (stop("max_turn_requests"), "truncated", 8, "model requests"),
        (stop("error"), "failed", 1, "`error`"),
        (stop("cancelled"), "cancelled", 130, "itself"),
        (hidden("refusal", json!({"vendor/errorMessage": "429"})), "limit", 7, "429"),
        (hidden("end_turn", json!({"vendor": {"error": {"message": "model gone"}}})), "failed", 1, "model gone"),
        (hidden("end_turn", json!({"error": null, "toolErrors": 2})), "done", 0, ""),
        (fail(-32000, "Authentication required", Value::Null), "sign_in", 6, "Authentication required"),
        (fail(-32000, "Quota exceeded", Value::Null), "limit", 7, "Quota exceeded"),
        (
            json!([{"stderr": "error: quota exhausted\n"}, {"fail": {"code": -32000, "message": "Sign in"}}]),
            "limit",
            7,
            "Sign in",
        ),
        (
            fail(-32603, "Internal error", json!({"details": "invalid API key"})),
            "sign_in",
            6,
            "Internal error: invalid API key",
        ),
        (fail(-32603, "Internal error", json!({"why": "disk"})), "failed", 1, r#"{"why":"disk"}"#),
        (json!([say("so far"), {"exit": 0}]), "crashed", 1, "mock exited with status 0"),
    ];
    for (script, outcome, code, words) in cases {
        let ran = room.run(&[], script).ends(outcome, code);
        assert_eq!(ran.events().last().unwrap()["type"], "turn_ended");
        assert_has(&ran.err, words);
        assert_eq!(ran.ending()["hint"].is_string(), !matches!(code, 0 | 130), "{}", ran.ending());
        room.segue(&["wait"]).exits(code);
    }
}

#[test]
fn a_local_slash_command_may_say_nothing() {
    let commands =
        json!({"update": {"sessionUpdate": "available_commands_update", "availableCommands": [{"name": "compact"}]}});
    let room = Room::with(json!({"on": {"session/new": [commands], "session/prompt": []}}));
    room.run(&[], json!("/compact now")).ends("done", 0);
    room.run(&[], json!("/tmp is full")).ends("empty", 8);
}

#[test]
fn an_error_in_prose_is_judged_by_the_rules_of_the_agent_that_is_reporting() {
    let alarm = json!({"update": {"sessionUpdate": "session_info_update", "_meta": {"codex": {"threadStatus": {"type": "systemError"}}}}});
    let cases = [
        ("Copilot", json!([say("Error: 400 bad request")]), "failed", 1),
        (
            "Copilot",
            json!([say("Info: Request failed. Retrying..."), say("Error: Authentication failed (HTTP 401).")]),
            "sign_in",
            6,
        ),
        ("Copilot", json!([say("The server said Error: 429, so wait.")]), "done", 0),
        ("codex-acp", json!([alarm, say("last status: 429 Too Many Requests")]), "limit", 7),
        ("codex-acp", json!([say("last status: 429 Too Many Requests")]), "done", 0),
        (
            "pi-acp",
            json!([say("Retrying (attempt 1/3, waiting 2s)..."), say("Retry finished, resuming.")]),
            "failed",
            1,
        ),
        ("pi-acp", json!([say("Retrying (attempt 1/3, waiting 2s)..."), say("It worked.")]), "done", 0),
    ];
    for (name, script, outcome, code) in cases {
        Room::with(json!({"name": name})).run(&["--allow", "all", "--no-sandbox"], script).ends(outcome, code);
    }
}

#[test]
fn a_banner_is_no_answer() {
    let opened = json!({"reply": {"sessionId": "s", "_meta": {"piAcp": {"startupInfo": "pi v1\n---\n"}}}});
    let room = Room::with(json!({"name": "pi-acp", "on": {"session/new": [opened]}}));
    assert_eq!(room.run(&["--allow", "all", "--no-sandbox"], json!([say("pi v1\n---\n")])).ends("empty", 8).said(), "");
}

#[test]
fn text_that_comes_just_after_the_reply_belongs_to_the_turn() {
    let room = Room::new();
    assert_eq!(room.run(&[], json!([end_turn(), {"sleep": 50}, say("late")])).ends("done", 0).said(), "late");
    room.ok(&["config", "set", "agents.mock.settle", "1s"]);
    assert_eq!(
        room.run(&[], json!([say("cut "), end_turn(), {"sleep": 200}, say("short")])).ends("done", 0).said(),
        "cut short"
    );
}

#[test]
fn work_outside_any_turn_is_logged_and_judged_by_the_policy() {
    let room = Room::new();
    let late = [
        tool("late", json!({"title": "Background", "status": "completed"})),
        write(room.project.join("late.txt"), "x"),
    ];
    let thread = room
        .run(&[], json!([say("bye"), end_turn(), wait_at(room.path("go")), late[0], late[1]]))
        .ends("done", 0)
        .thread();
    room.open_gate("go");
    room.ok(&["approve", room.next_ask()["id"].as_str().unwrap()]);
    assert_eq!(room.read("project/late.txt"), "x");
    let update = &room.log(&thread).of("tool_call_update")[0];
    assert_eq!((&update["title"], update.get("turn")), (&json!("Background"), None));
}

#[test]
fn tool_calls_without_a_start_or_an_end_are_shown_for_what_they_are() {
    let room = Room::new();
    let (stray, open) =
        (json!({"title": "Stray", "status": "completed"}), json!({"title": "Open", "status": "in_progress"}));
    let script = json!([
        tool("a", stray),
        tool("b", open),
        end_turn(),
        wait_at(room.path("go")),
        tool("b", json!({"status": "completed"}))
    ]);
    assert_eq!(room.run(&["--format", "text"], script).exits(0).out, "✓ Stray\n… Open (unfinished)\n");
    room.open_gate("go");
    wait_until("the late update to close the call", || room.ok(&["show"]).contains("✓ Open"));
}

#[test]
fn ctrl_c_cancels_the_turn_and_keeps_the_agent() {
    let room = Room::new();
    let mut running = room.start(&[], json!([say("working"), "hang"]));
    running.until("agent_message_chunk").signal(Signal::INT);
    running.finish().ends("cancelled", 130);
    room.run(&["-c"], json!([say("again")])).ends("done", 0);
    assert_eq!(room.methods(), ["initialize", "session/new", "session/prompt", "session/cancel", "session/prompt"]);
}

#[test]
fn an_agent_that_ignores_the_cancel_is_ended_and_its_session_resumed() {
    let room = Room::new();
    let thread = room.detach(&[], json!(["ignore_cancel", ask_to_run("make"), "report", "hang"]));
    room.next_ask();
    room.ok(&["cancel"]);
    assert_eq!(room.log(&thread).reports(), [json!({"outcome": {"outcome": "cancelled"}})]);
    assert_eq!((room.json(&["inbox"]), room.pids("scripted-agent")), (json!([]), vec![]));
    room.segue(&["wait"]).exits(130);
    assert_eq!(room.run(&["-c"], json!([say("back")])).ends("done", 0).of("session_opened")[0]["how"], "resumed");
}

#[test]
fn a_timeout_cancels_and_tells_of_a_limit_that_was_being_retried() {
    let room = Room::with(json!({"name": "gemini-cli"}));
    room.run(&[], json!([say("warm")])).exits(0);
    assert_has(
        &room.run(&["-c", "--timeout", "1s"], json!([say("slow"), "hang"])).ends("timed_out", 3).detail(),
        "after 1s",
    );
    let retrying = json!([{"think": "[Retry 1/10] rate_limit_error. Retrying in 5s..."}, "hang"]);
    assert_has(&room.run(&["-c", "--timeout", "1"], retrying).ends("limit", 7).detail(), "rate_limit_error");
}

#[test]
fn a_prompt_that_a_busy_agent_turns_away_is_kept_and_sent_again() {
    let room = Room::new();
    let busy = json!({"fail": {"code": -32603, "message": "Refused", "data": {"reason": "session_busy"}}});
    let mut running = room.start(&[], json!([{"if_exists": [room.path("free"), [say("served"), end_turn()]]}, busy]));
    running.until("Queued: mock is busy");
    room.open_gate("free");
    assert_eq!(running.finish().ends("done", 0).said(), "served");
}

#[test]
fn a_long_silence_is_shown_and_kills_nothing() {
    let room = Room::new();
    room.ok(&["config", "set", "limits.silence_notice", "100ms"]);
    let mut running =
        room.start(&[], json!([tool("t", json!({"title": "Think"})), wait_at(room.path("go")), say("there")]));
    running.until("has been silent for").until("has been silent for");
    room.open_gate("go");
    assert_eq!(running.finish().ends("done", 0).said(), "there");
}

#[test]
fn tokens_are_those_of_the_turn_even_when_the_agent_adds_them_up() {
    let room = Room::with(json!({"name": "Copilot"}));
    for (flags, total) in [(&[][..], 100), (&["-c"], 200)] {
        let usage = json!({"inputTokens": total - 10, "outputTokens": total / 10, "totalTokens": total});
        let ran = room.run(flags, json!([say("hi"), {"reply": {"stopReason": "end_turn", "usage": usage}}]));
        assert_eq!(ran.ending()["usage"]["totalTokens"], 100);
    }
    assert_eq!(room.run(&["-c"], json!([say("hi")])).ending().get("usage"), None);
}

#[test]
fn a_key_that_the_reply_quotes_is_not_stored() {
    let room = Room::new();
    let reply = json!({"reply": {"stopReason": "refusal", "_meta": {"v/errorMessage": "401 bad key correct-horse"}}});
    room.add_agent("mock", json!({"on": {"session/prompt": [reply]}}));
    let ran = crate::room::finish(room.run_command(&[], json!("hi")).env("MY_KEY", "correct-horse").spawn().unwrap());
    assert_eq!(ran.ends("sign_in", 6).ending()["_meta"], json!({"v/errorMessage": "401 bad key ***"}));
}
