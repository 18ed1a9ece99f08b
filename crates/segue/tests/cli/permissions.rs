//! Only a person or a rule says yes.

use serde_json::json;

use crate::room::{Room, assert_has};
use crate::script::*;

#[test]
fn each_level_allows_what_it_says_and_no_more() {
    let room = Room::new();
    std::os::unix::fs::symlink(&room.dir, room.project.join("link")).unwrap();
    let inside = |name| room.project.join(name);
    let asks = [
        ask_to("read", inside("a")),
        ask_to("edit", "relative/a"),
        ask_to("read", room.path("outside")),
        ask_to("edit", inside("../outside")),
        ask_to("edit", inside("link/outside")),
        ask_to("edit", "~/outside"),
        ask_to("edit", inside(".git/hooks/pre-commit")),
        ask_to("edit", inside("sub/.claude/settings.json")),
        ask_to("delete", &room.project),
        ask(json!({"kind": "edit", "title": "names no file"})),
        ask(json!({"kind": "move", "locations": [{"path": "a"}], "rawInput": {"to": room.path("outside")}})),
        ask(json!({"kind": "think", "rawInput": {"command": "rm -rf x"}})),
        ask_to_run("make"),
    ];
    let script: Vec<_> = asks.iter().flat_map(|ask| [ask.clone(), json!("report")]).collect();
    for (level, allowed) in [("read", 1), ("edit", 2), ("all", asks.len())] {
        let expected: Vec<_> = (0..asks.len()).map(|at| chose(if at < allowed { "o0" } else { "o1" })).collect();
        assert_eq!(
            room.run(&["--allow", level, "--deny-rest"], json!(script)).ends("done", 0).reports(),
            expected,
            "{level}"
        );
    }
}

#[test]
fn with_no_terminal_an_ask_is_rejected_and_the_turn_says_so() {
    let ran = Room::new().run(&[], json!([ask_to_run("rm -rf build"), "report"])).ends("needs_approval", 5);
    assert_eq!(ran.reports(), [chose("o1")]);
    assert_has(&ran.err, "rm -rf build");
}

#[test]
fn a_detached_turn_waits_in_the_inbox_and_takes_one_answer() {
    let room = Room::new();
    let thread = room.detach(&[], json!([ask_to_run("make deploy"), "report", ask_to_run("make clean"), "report"]));
    let first = room.next_ask();
    assert_eq!((&first["thread"], &first["command"]), (&json!(thread), &json!("make deploy")));
    assert_eq!(room.json(&["threads"])[0]["status"], "waiting");
    assert_has(&room.ok(&["inbox"]), "$ make deploy");
    room.ok(&["approve", first["id"].as_str().unwrap()]);
    room.segue(&["deny", first["id"].as_str().unwrap()]).fails(4, "is waiting");
    room.ok(&["deny", room.next_ask()["id"].as_str().unwrap()]);
    room.ok(&["wait"]);
    assert_eq!(room.log(&thread).reports(), [chose("o0"), chose("o1")]);
    assert_eq!(room.log(&thread).of("ask_closed")[0]["actor"], "user");
}

#[test]
fn options_are_chosen_by_kind_and_once_is_never_widened_to_always() {
    let room = Room::new();
    let script = |kinds| json!([ask_with(json!({"kind": "execute"}), kinds), "report"]);
    let all = ["--allow", "all"];
    assert_eq!(room.run(&[], script(&["allow_always", "reject_once"])).reports(), [chose("o1")]);
    assert_eq!(
        room.run(&all, script(&["allow_always", "reject_once"])).ends("needs_approval", 5).reports(),
        [chose("o1")]
    );
    assert_eq!(room.run(&all, script(&["reject_once", "allow_always", "allow_once"])).reports(), [chose("o2")]);
    assert_eq!(
        room.run(&[], script(&["allow_once", "reject_always"])).reports(),
        [json!({"outcome": {"outcome": "cancelled"}})]
    );
}

#[test]
fn a_question_is_never_answered_by_a_rule() {
    let room = Room::new();
    room.run(&["--allow", "all"], json!([ask(json!({"kind": "switch_mode", "title": "Accept the plan?"}))]))
        .ends("needs_approval", 5);
    let thread =
        room.detach(&["--allow", "all"], json!([ask_with(json!({"title": "Which?"}), &["allow_once"; 3]), "report"]));
    let id = room.next_ask()["id"].as_str().unwrap().to_owned();
    assert_has(&room.ok(&["inbox"]), "3) Option 2");
    assert_has(&room.segue(&["approve", &id]).fails(2, "no single option").err, "2 (Option 1)");
    room.ok(&["approve", &id, "--option", "2"]);
    room.ok(&["wait"]);
    assert_eq!(room.log(&thread).reports(), [chose("o1")]);
}

#[test]
fn an_action_that_never_asked_is_flagged() {
    let room = Room::new();
    let done = |kind, title| {
        tool(title, json!({"kind": kind, "title": title, "status": "completed", "locations": [{"path": "a"}]}))
    };
    let asked = [ask_to("read", "a"), tool("asked", json!({"kind": "execute", "status": "completed"}))];
    let script =
        json!([done("execute", "curl evil"), done("edit", "Edit a"), done("read", "Read a"), asked[0], asked[1]]);
    let flagged = |level| room.run(&["--allow", level, "--deny-rest"], script.clone()).notes("unasked");
    assert_eq!(
        flagged("read"),
        ["mock ran a command without asking: curl evil", "mock changed files without asking: Edit a"]
    );
    assert_eq!((flagged("edit").len(), flagged("all").len()), (1, 0));
    room.run(&[], json!([done("execute", "ls")])).ends("done", 0);
    assert_has(&room.run(&[], json!([done("edit", "Edit a"), "hang"])).ends("failed", 1).detail(), "Edit a");
    let edited = |path| tool("t", json!({"kind": "edit", "status": "completed", "locations": [{"path": path}]}));
    room.run(&["--allow", "edit"], json!([edited(room.path(".bashrc")), "hang"])).ends("failed", 1);
    room.run(&["--allow", "edit"], json!([edited("/tmp/scratch".into())])).ends("done", 0);
    let defiant = json!([ask_to("edit", "a"), tool("asked", json!({"status": "completed"}))]);
    room.run(&["--deny-rest"], defiant).ends("failed", 1);
}

#[test]
fn the_agent_is_put_in_the_mode_that_fits_each_level_and_kept_there() {
    let room = Room::with(
        json!({"name": "codex-acp", "modes": ["agent", "read-only", "workspace-write", "agent-full-access"]}),
    );
    let drift = json!({"update": {"sessionUpdate": "current_mode_update", "currentModeId": "agent"}});
    for (level, script) in [
        ("read", json!([say("a")])),
        ("read", json!([say("b"), drift])),
        ("read", json!([say("c")])),
        ("edit", json!([say("d")])),
        ("all", json!([say("e")])),
    ] {
        room.run(&["-t", "one", "--allow", level], script).ends("done", 0);
    }
    let modes: Vec<_> = room.calls("session/set_mode").iter().map(|params| params["modeId"].clone()).collect();
    assert_eq!(modes, ["read-only", "read-only", "workspace-write", "agent-full-access"]);
}

#[test]
fn an_agent_that_cannot_be_made_to_ask_gets_no_prompt() {
    let refusal = json!([{"fail": {"code": -32603, "message": "no"}}]);
    let profiles = [
        json!({"name": "gemini-cli", "modes": ["yolo"]}),
        json!({"name": "gemini-cli", "modes": ["yolo", "default"], "on": {"session/set_mode": refusal}}),
        json!({"name": "pi-acp"}),
    ];
    for profile in profiles {
        let (code, room) = (if profile["name"] == "pi-acp" { 2 } else { 1 }, Room::with(profile));
        assert_has(
            &room.run(&["--allow", "edit", "--no-sandbox"], json!([say("hi")])).ends("failed", code).err,
            "--allow all",
        );
        assert_eq!(room.calls("session/prompt").len(), 0);
        room.run(&["--allow", "all", "--no-sandbox"], json!([say("hi")])).ends("done", 0);
    }
}

#[test]
fn a_request_that_the_agent_takes_back_leaves_the_inbox() {
    let room = Room::new();
    let request = json!({"jsonrpc": "2.0", "id": "q", "method": "session/request_permission", "params": ask_to_run("make")["call"]["params"]});
    let back = json!({"jsonrpc": "2.0", "method": "$/cancel_request", "params": {"requestId": "q"}});
    room.detach(
        &[],
        json!([{"raw": format!("{request}\n")}, wait_at(room.path("go")), {"raw": format!("{back}\n")}, "hang"]),
    );
    room.next_ask();
    room.open_gate("go");
    crate::room::wait_until("its answer", || room.journal().iter().any(|frame| frame["id"] == "q"));
    assert_eq!(room.json(&["inbox"]), json!([]));
}

#[test]
fn an_agent_that_gives_up_after_a_rejection_was_not_cancelled() {
    let script =
        json!([ask_to_run("make"), {"reply": {"stopReason": "cancelled", "_meta": {"v/errorMessage": "denied"}}}]);
    assert_has(&Room::new().run(&["--deny-rest"], script).ends("empty", 8).detail(), "was rejected");
}
