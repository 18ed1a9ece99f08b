//! ACP v2, and what both versions have beyond a plain turn: work of the agent's own, subagents and elicitation.

use serde_json::{Value, json};

use crate::room::{Room, assert_has, wait_until};
use crate::script::*;

fn both() -> Value {
    json!({"protocols": [1, 2]})
}

fn state(name: &str) -> Value {
    json!({"update": {"sessionUpdate": "state_update", "state": name, "stopReason": (name == "idle").then_some("end_turn")}})
}

fn accept() -> Value {
    json!({"reply": {"messageId": "m"}})
}

#[test]
fn version_two_is_preferred_and_the_choice_is_remembered_or_pinned() {
    let turns = |room: &Room| {
        (0..2).for_each(|_| drop(room.run(&[], json!([say("hi")])).ends("done", 0)));
        room.offers()
    };
    assert_eq!(turns(&Room::with(both())), [2, 2]);
    assert_eq!(turns(&Room::new()), [2, 1, 1]);
    let room = Room::with(both());
    room.ok(&["config", "set", "agents.mock.protocol", "1"]);
    assert_eq!(turns(&room), [1, 1]);
    let room = Room::new();
    room.ok(&["config", "set", "agents.mock.protocol", "2"]);
    assert_has(&room.run(&[], json!("hi")).ends("failed", 2).detail(), "chose 1");
}

#[test]
fn an_agent_that_balks_at_the_offer_or_at_a_second_initialize_is_started_again() {
    let cases = [
        ("-le 2", json!({"exit": 1}), &[2, 2, 1, 1][..]),
        ("= 1", json!({"exit": 1}), &[2, 2, 1, 1]),
        ("= 1", refuse(-32602, "bad params"), &[2, 1, 1]),
        ("= 2", refuse(-32600, "already initialized"), &[2, 1, 1, 1]),
    ];
    for (balks_at, how, offers) in cases {
        let room = Room::empty();
        let count = format!("echo >> ../count; rm -f ../balk; [ $(wc -l < ../count) {balks_at} ] && touch ../balk");
        room.add_agent(
            "mock",
            json!({"on": {"initialize": [{"shell": count}, {"if_exists": [room.path("balk"), [how]]}]}}),
        );
        (0..2).for_each(|_| drop(room.run(&[], json!([say("hi")])).ends("done", 0)));
        assert_eq!(room.offers(), offers);
    }
}

#[test]
fn a_turn_ends_at_its_own_idle_in_whatever_order_things_come() {
    let orders = [
        json!([accept(), state("running"), say("hi"), state("idle")]),
        json!([state("running"), say("hi"), state("idle"), accept()]),
        json!([state("idle"), accept(), state("running"), say("hi"), state("idle")]),
        json!([accept(), state("idle"), state("running"), state("unknown"), {"sleep": 700}, say("hi"), state("idle"), state("idle")]),
        json!([accept(), {"update": {"sessionUpdate": "agent_message", "messageId": "a", "content": [{"type": "text", "text": "hi"}]}}, state("idle")]),
    ];
    for steps in orders {
        let room = Room::with(json!({"protocols": [2], "on": {"session/prompt": steps}}));
        for flags in [&["--format", "quiet"][..], &["-c", "--format", "quiet"]] {
            assert_eq!(room.run(flags, json!("go")).exits(0).out, "hi\n", "{steps}");
        }
    }
}

#[test]
fn failures_cancels_asks_and_resuming_work_as_in_version_one() {
    let room = Room::with(both());
    room.run(&[], json!([say("so far"), refuse(-32603, "429 slow down")])).ends("limit", 7);
    room.run(&["-c"], json!([])).ends("empty", 8);
    let options = ask_to_run("")["call"]["params"]["options"].clone();
    let ask = |subject| {
        call("session/request_permission", json!({"title": "May I?", "subject": subject, "options": options}))
    };
    let edit = |path| {
        ask(
            json!({"type": "tool_call", "toolCall": {"toolCallId": "t", "kind": "edit", "content": [{"type": "diff", "changes": [{"operation": "move", "path": "a", "oldPath": path}]}]}}),
        )
    };
    let command = ask(json!({"type": "command", "command": "make", "cwd": "/"}));
    let ran = room.run(
        &["-c", "--allow", "edit"],
        json!([edit("b"), "report", edit("/etc/b"), "report", command, "report", read("a"), "report"]),
    );
    assert_eq!(
        ran.reports(),
        [chose("o0"), chose("o1"), chose("o1"), json!({"code": -32601, "message": "Method not found"})]
    );
    room.detach(&["-c"], json!([command]));
    assert_eq!(room.next_ask()["command"], "make");
    room.kill_daemon();
    room.ok(&["cancel"]);
    room.segue(&["wait"]).exits(130);
    room.ok(&["daemon", "stop"]);
    assert_eq!(room.run(&["-c"], json!([say("back")])).ends("done", 0).of("session_opened")[0]["how"], "resumed");
}

#[test]
fn upserts_and_terminals_are_shown() {
    let room = Room::with(both());
    let update = |kind: &str, mut fields: Value| {
        fields["sessionUpdate"] = kind.into();
        json!({"update": fields})
    };
    let text = |text| json!({"type": "text", "text": text});
    let script = json!([
        update("agent_message_chunk", json!({"messageId": "m", "content": text("One")})),
        update("agent_message", json!({"messageId": "m", "content": [text("One, two")]})),
        tool("t", json!({"title": "make"})),
        update(
            "tool_call_content_chunk",
            json!({"toolCallId": "t", "content": {"type": "terminal", "terminalId": "x"}})
        ),
        // "café", cut in the middle of its last letter.
        update("terminal_output_chunk", json!({"terminalId": "x", "data": "Y2Fmww=="})),
        update("terminal_output_chunk", json!({"terminalId": "x", "data": "qQ=="})),
        tool("t", json!({"status": "failed", "rawInput": null})),
    ]);
    assert_eq!(room.run(&["--format", "text"], script).exits(0).out, "One, two\n\n✗ make (failed)\n  café\n");
    assert_eq!(room.segue(&["show", "--json"]).of("tool_call_update")[1].get("rawInput"), Some(&Value::Null));
}

#[test]
fn work_that_the_agent_starts_by_itself_is_logged_and_its_end_is_not_the_next_turns() {
    let room = Room::empty();
    let echo = json!({"update": {"sessionUpdate": "user_message", "messageId": "u"}});
    let first = json!([{"shell": "touch ../second"}, accept(), state("running"), say("first"), state("idle"), wait_at(room.path("go")), state("running"), say("unprompted")]);
    let second =
        json!([say(" work"), state("idle"), echo, state("running"), accept(), say("second"), state("idle"), "hang"]);
    room.add_agent("mock", json!({"protocols": [2], "on": {"session/prompt": [{"if_exists": [room.path("second"), second]}, {"repeat": [1, first]}]}}));
    let thread = room.run(&[], json!("go")).ends("done", 0).thread();
    room.open_gate("go");
    wait_until("the work", || room.log(&thread).said() == "firstunprompted");
    assert_eq!(room.log(&thread).of("agent_message_chunk")[1].get("turn"), None);
    assert!(room.run(&["-c"], json!("go")).ends("done", 0).said().ends_with("second"));
}

#[test]
fn a_subagent_is_shown_but_neither_speaks_for_the_agent_nor_ends_its_turn() {
    for profile in [json!({}), both()] {
        let room = Room::with(profile);
        let child = |state: &str| json!({"update": {"sessionUpdate": "subagent_update", "sessionId": "child", "title": "Search", "state": {"state": state}}});
        let inside = |step: Value| json!({"update_in": ["child", step["update"]]});
        let words = json!({"update": {"sessionUpdate": "agent_message_chunk", "messageId": "c", "content": {"type": "text", "text": "inner"}}});
        let script = json!([
            child("running"),
            inside(words),
            inside(tool("t", json!({"title": "grep", "status": "completed"}))),
            inside(state("idle")),
            child("idle"),
            say("outer")
        ]);
        assert_eq!(
            room.run(&["--format", "text"], script).exits(0).out,
            "↳ Search (started)\n  ✓ grep\n↳ Search (finished)\n\nouter\n"
        );
        assert_eq!(room.ok(&["show", "--format", "quiet"]), "outer\n");
        assert_eq!(room.segue(&["show", "--json"]).of("agent_message_chunk")[0]["subagent"], "child");
    }
}

#[test]
fn forms_and_links_wait_for_a_person_on_both_versions() {
    let form = json!({"type": "object", "required": ["size"], "properties": {"size": {"type": "string", "enum": ["s", "l"]}, "rush": {"type": "boolean"}}});
    let fill = call("elicitation/create", json!({"mode": "form", "message": "Which?", "requestedSchema": form}));
    let open = call(
        "elicitation/create",
        json!({"mode": "url", "message": "Connect", "elicitationId": "e", "url": "https://example.com/a?b"}),
    );
    for profile in [json!({}), both()] {
        let room = Room::with(profile);
        assert_eq!(
            room.run(&["--allow", "all"], json!([fill, "report"])).ends("needs_approval", 5).reports(),
            [json!({"action": "decline"})]
        );
        let thread = room.detach(&["--allow", "all"], json!([fill, "report", open, "report"]));
        let id = room.next_ask()["id"].as_str().unwrap().to_owned();
        assert_has(&room.ok(&["inbox"]), "size (one of s, l)");
        room.segue(&["approve", &id]).fails(2, "`size` is missing");
        room.segue(&["answer", &id, "size=m"]).fails(2, "cannot be `m`");
        room.ok(&["answer", &id, "size=L", "rush=yes"]);
        let ask = room.next_ask();
        assert_has(&room.ok(&["inbox"]), "https://example.com/a?b");
        room.ok(&["answer", ask["id"].as_str().unwrap(), "accept"]);
        room.ok(&["wait"]);
        assert_eq!(
            room.log(&thread).reports(),
            [json!({"action": "accept", "content": {"size": "l", "rush": true}}), json!({"action": "accept"})]
        );
    }
}

#[test]
fn work_in_the_background_is_announced_held_to_the_level_and_can_be_cancelled() {
    let room = Room::with(both());
    let idle = json!({"reply": {"stopReason": "end_turn", "background": [{"type": "subagent", "sessionId": "c"}]}});
    assert_has(&room.run(&[], json!([say("hi"), idle])).ends("done", 0).notes("background")[0], "segue cancel");
    assert_has(&room.segue(&["cancel"]).exits(0).err, "in the background");
    wait_until("the agent to go", || room.pids("scripted-agent").is_empty());
    let edit = tool("t", json!({"kind": "edit", "status": "completed", "locations": [{"path": "a"}]}));
    room.run(&[], json!([say("hi"), idle, wait_at(room.path("go")), edit])).ends("done", 0);
    room.open_gate("go");
    wait_until("the agent to be ended", || room.pids("scripted-agent").is_empty());
}

#[test]
fn another_sessions_idle_ends_nothing() {
    let stray = json!({"update_in": ["other", state("idle")["update"]]});
    Room::with(both()).run(&[], json!([say("hi"), stray, refuse(-32603, "broken")])).ends("failed", 1);
}
