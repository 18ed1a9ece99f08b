//! Projects, what their turns cost, and budgets.

use serde_json::{Value, json};

use crate::room::{Room, assert_has};
use crate::script::*;

fn metered(used: u64, session_cost: Option<f64>) -> Value {
    let cost = session_cost.map(|amount| json!({"amount": amount, "currency": "USD"}));
    json!({"update": {"sessionUpdate": "usage_update", "used": used, "size": 9000, "cost": cost}})
}

fn costing(tokens: u64, session_cost: f64) -> Value {
    let usage = json!({"inputTokens": tokens - 1, "outputTokens": 1, "totalTokens": tokens});
    json!([say("ok"), metered(1, Some(session_cost)), {"reply": {"stopReason": "end_turn", "usage": usage}}])
}

#[test]
fn usage_adds_up_each_turn_once_and_calls_the_unknown_unknown() {
    let room = Room::with(json!({"opened": {"configOptions": [select("model", "model", &["small"])]}}));
    room.add_agent("mute", json!({}));
    room.write("elsewhere/a", "");
    room.run(&["-a", "mock", "-t", "one"], costing(100, 0.25)).ends("done", 0);
    room.ok(&["daemon", "stop"]);
    assert_eq!(room.run(&["-t", "one"], costing(50, 0.75)).ending()["cost"], 0.5);
    room.ok(&["fork", "one"]);
    room.run(&["-a", "mute", "--cwd", "../elsewhere"], json!([say("ok"), end_turn()])).ends("done", 0);
    room.run(&["-a", "mock"], json!([refuse(-32603, "429 rate limit, try again in 2 hours")])).ends("limit", 7);
    let usage = room.json(&["usage"]);
    let figures = |row: &Value| json!([row["name"], row["turns"], row["totalTokens"], row["cost"]]);
    assert_eq!(
        usage["agents"].as_array().unwrap().iter().map(figures).collect::<Value>(),
        json!([["mock", 2, 150, 0.75], ["mute", 1, null, null]])
    );
    assert_eq!((&usage["models"][0]["name"], &usage["limits"][0]["stated"]), (&json!("small"), &json!(true)));
    assert_eq!(room.json(&["usage", "--here"])["projects"].as_array().unwrap().len(), 1);
    let shown = room.ok(&["usage"]);
    ["at least 150", "at least $0.75", "unknown", "█", "mock is at its limit. It resets in 1h"]
        .into_iter()
        .for_each(|part| assert_has(&shown, part));
}

#[test]
fn a_budget_ends_a_turn_as_limit_and_blames_no_agent() {
    let room = Room::new();
    room.add_agent("spare", json!({}));
    let flags = |budget| ["-a", "mock", "--fallback", "spare", "--budget", budget];
    let ran = room.run(&flags("$1"), json!([say("a"), metered(1, Some(1.5)), "hang"])).ends("limit", 7);
    assert_has(&ran.detail(), "$1.50 is over the turn's budget of $1.00");
    assert_has(&ran.notes("policy")[0], "not known to report its cost");
    assert_eq!((ran.of("switched").len(), &room.json(&["usage"])["limits"]), (0, &json!([])));
    assert_eq!(room.run(&["-c"], costing(10, 2.0)).ends("done", 0).notes("policy").len(), 0);
    assert_has(&room.run(&["-c"], costing(10, 4.0)).ends("limit", 7).detail(), "had finished");
    room.run(&["-c", "--budget", "none"], costing(10, 9.0)).ends("done", 0);
    let round = json!([metered(600, None), tool("t", json!({"status": "completed"}))]);
    assert_has(
        &room.run(&flags("1k"), json!([{"repeat": [2, round]}, "hang"])).ends("limit", 7).detail(),
        "1200 tokens",
    );
    assert_has(&room.run(&["--budget", "2,50"], json!("hi")).exits(2).err, "not a budget");
}

#[test]
fn the_daily_budget_counts_every_thread() {
    let room = Room::new();
    room.ok(&["config", "set", "limits.daily_budget", "1.00"]);
    room.run(&[], costing(10, 0.75)).ends("done", 0);
    assert_has(
        &room.run(&[], json!([say("a"), metered(1, Some(0.5)), "hang"])).ends("limit", 7).detail(),
        "$1.25 is over the daily",
    );
    room.ok(&["rm"]);
    room.run(&[], json!("more")).ends("limit", 7);
    assert_eq!(room.calls("session/prompt").len(), 2);

    let room = Room::new();
    room.ok(&["config", "set", "limits.daily_budget", "1k"]);
    let spending = json!([metered(600, None), say("spent"), "hang"]);
    let mut first = room.start(&["-t", "first"], spending.clone());
    first.until("agent_message_chunk");
    assert_has(&room.run(&[], spending).ends("limit", 7).detail(), "1200 tokens");
    room.ok(&["cancel", "first"]);
    first.finish().exits(130);
    room.run(&[], json!("more")).ends("limit", 7);
}

#[test]
fn a_thread_that_an_agent_starts_has_no_more_budget_than_its_own() {
    let start = |flags| probe(&format!("{} run {flags} hi 2>&1", crate::room::SEGUE));
    let said =
        Room::new().run(&["--allow", "all", "--budget", "1usd"], json!([start(""), start("--budget 2usd")])).texts();
    assert_has(&said[0], "budget $1.00");
    assert_has(&said[1], "an agent cannot");
}

#[test]
fn projects_show_what_runs_and_waits_and_catching_up_tells_each_turn_once() {
    let room = Room::new().in_git("true");
    room.write("elsewhere/a", "");
    room.run(&["-t", "fix", "--allow", "all"], json!([{"shell": "echo > fixed"}, say("The bug is gone.")]))
        .ends("done", 0);
    room.run(&[], json!([refuse(-32603, "boom")])).ends("failed", 1);
    room.ok(&["memory", "add", "A new fact"]);
    room.detach(&["--cwd", "../elsewhere"], json!([ask_to_run("make")]));
    room.next_ask();
    let counts = |row: &Value| json!([row["threads"], row["running"], row["waiting"]]);
    assert_eq!(
        room.json(&["projects"]).as_array().unwrap().iter().map(counts).collect::<Value>(),
        json!([[1, 1, 1], [2, 0, 0]])
    );
    let news = room.ok(&["projects", "catch-up"]);
    for part in
        ["thread fix", "Changed fixed", "The bug is gone.", "boom", "remembered A new fact", "1 item in `segue inbox`"]
    {
        assert_has(&news, part);
    }
    assert_eq!(room.json(&["projects", "catch-up", "--here"]), json!([]));
    room.run(&["-t", "fix"], json!([say("More.")])).ends("done", 0);
    assert_eq!(room.json(&["projects", "catch-up", "--here"])[0]["threads"][0]["outcomes"], json!(["done"]));
    assert_eq!(
        room.json(&["projects", "catch-up", "--here", "--since", "1h"])[0]["threads"].as_array().unwrap().len(),
        2
    );
}
