//! Models, modes and other options behind the same flags on every agent.

use serde_json::{Value, json};

use crate::room::{Room, assert_has, wait_until};
use crate::script::*;

const MODELS: [&str; 3] = ["vendor/claude-sonnet-4-6", "vendor/claude-haiku-4-5", "vendor/claude-opus-4-6"];

fn with_options(mut profile: Value) -> Room {
    let flag = json!({"id": "web", "name": "Web", "type": "boolean", "currentValue": false});
    let options = [
        select("model", "model", &MODELS),
        select("effort", "thought_level", &["low", "high"]),
        select("mode", "mode", &["ask", "plan", "yolo"]),
        flag,
    ];
    profile["opened"] = json!({"configOptions": options});
    Room::with(profile)
}

fn changes(room: &Room) -> Vec<String> {
    let sets = room
        .journal()
        .into_iter()
        .filter(|frame| frame["method"].as_str().is_some_and(|method| method.starts_with("session/set_")));
    let value = |params: &Value| {
        ["value", "modelId", "modeId"].iter().find_map(|name| params.get(name)).unwrap().to_string().replace('"', "")
    };
    sets.map(|frame| {
        format!(
            "{}={}",
            frame["params"]["configId"].as_str().or(frame["method"].as_str()).unwrap(),
            value(&frame["params"])
        )
    })
    .collect()
}

#[test]
fn choices_are_set_once_and_again_after_a_resume_that_lists_no_options() {
    let room = with_options(json!({}));
    let ran = room
        .run(
            &[
                "-a",
                "mock:Haiku",
                "--mode",
                "plan",
                "--set",
                "thought_level=HIGH",
                "--set",
                "web=on",
                "--format",
                "text",
            ],
            json!("hi"),
        )
        .exits(0);
    ["mock · Haiku · mode plan · thought_level=HIGH · web=on", "model vendor/claude-haiku-4-5"]
        .iter()
        .for_each(|part| assert_has(&ran.err, part));
    room.run(&["-c"], json!("hi")).exits(0);
    let expected = ["model=vendor/claude-haiku-4-5", "effort=high", "web=true", "mode=plan"];
    assert_eq!(changes(&room), expected);
    room.ok(&["daemon", "stop"]);
    room.run(&["-c"], json!("hi")).exits(0);
    assert_eq!(changes(&room), [expected, expected].concat());
}

#[test]
fn an_unknown_choice_lists_the_near_ones_and_the_thread_keeps_its_last_good_one() {
    let room = with_options(json!({}));
    room.run(&["-m", "opus"], json!("hi")).exits(0);
    for (flags, words) in [
        (["-m", "claude-hiaku"], "The nearest are: vendor/claude-haiku-4-5, "),
        (["-m", "4-6"], "could mean vendor/claude-sonnet-4-6, vendor/claude-opus-4-6"),
        (["--set", "speed=up"], "It has: model, effort, mode, web"),
        (["--set", "web=perhaps"], "It is on or off"),
        (["--mode", "calm"], "has no mode `calm`"),
    ] {
        assert_has(&room.run(&[&["-c"], &flags[..]].concat(), json!("hi")).ends("failed", 2).err, words);
    }
    assert_eq!(room.run(&["-c"], json!("hi")).ends("done", 0).of("configured")[0]["model"], MODELS[2]);
    assert_eq!(room.calls("session/prompt").len(), 2);
}

#[test]
fn a_mode_or_option_that_stops_the_asking_needs_allow_all() {
    let room = with_options(json!({}));
    for flags in [["--mode", "yolo"], ["--set", "mode=yolo"]] {
        assert_has(
            &room.run(&[&["--allow", "edit"], &flags[..]].concat(), json!("hi")).ends("failed", 2).err,
            "--allow all",
        );
    }
    room.run(&["--allow", "all", "--mode", "yolo"], json!("hi")).ends("done", 0);
    room.run(&["-c", "--allow", "read"], json!("hi")).ends("failed", 2);
    let room = Room::with(
        json!({"name": "Copilot", "opened": {"configOptions": [select("allow_all", "permissions", &["on", "off"])]}}),
    );
    room.run(&["--set", "allow_all=on"], json!("hi")).ends("failed", 2);
    room.run(&[], json!("hi")).ends("done", 0);
    assert_eq!(changes(&room)[0], "allow_all=off");
}

#[test]
fn a_model_goes_by_the_older_method_or_by_flag_when_it_must() {
    let models = json!({"currentModelId": "a", "availableModels": [{"modelId": "a"}, {"modelId": "b"}]});
    let room = Room::with(json!({"opened": {"models": models}}));
    room.run(&["-m", "b"], json!("hi")).exits(0);
    assert_eq!(changes(&room), ["session/set_model=b"]);

    let missing = json!([refuse(-32601, "Method not found")]);
    let room = with_options(json!({"on": {"session/set_config_option": missing}}));
    room.run(&["-m", "fast"], json!("hi")).exits(0);
    assert_eq!(changes(&room), ["model=vendor/claude-haiku-4-5", "session/set_model=vendor/claude-haiku-4-5"]);

    let room = Room::empty();
    room.install("copilot", "echo \"$*\" >> \"$HOME/args\"; exec $AGENT", json!({}));
    room.ok(&["config", "set", "tools.own", "false"]);
    for model in ["fast", "fast", "gpt-5.4"] {
        assert!(
            room.run(&["-a", "copilot", "-t", "one", "-m", model], json!("hi"))
                .ends("done", 0)
                .notes("context_rebuilt")
                .is_empty()
        );
    }
    assert_eq!(room.read("args"), "--acp --stdio --model claude-haiku-4.5\n--acp --stdio --model gpt-5.4\n");
    room.run(&["-a", "copilot", "--model=--allow-all"], json!("hi")).ends("failed", 2);
}

#[test]
fn no_other_model_ever_runs_in_silence() {
    let stuck = json!([{"reply": {"configOptions": [select("model", "model", &MODELS)]}}]);
    let rooms = [
        (Room::new(), "cannot switch its model"),
        (
            with_options(json!({"on": {"session/set_config_option": [refuse(-32603, "not on your plan")]}})),
            "not on your plan",
        ),
        (with_options(json!({"on": {"session/set_config_option": stuck}})), "it stays at"),
    ];
    for (room, why) in rooms {
        assert_has(&room.run(&["-m", "opus"], json!("hi")).ends("failed", 2).detail(), why);
        assert!(room.calls("session/prompt").is_empty());
    }
}

#[test]
fn a_tier_carries_over_to_another_agent_and_a_name_does_not() {
    let room = with_options(json!({}));
    room.add_agent("other", json!({"opened": {"configOptions": [select("model", "model", &["one", "two"])]}}));
    room.ok(&["config", "set", "agents.other.tiers.premium", "two"]);
    let model = |flags: &[&str]| {
        room.run(flags, json!("hi")).exits(0).of("configured").first().map(|event| event["model"].clone())
    };
    assert_eq!(
        [model(&["-a", "mock", "-m", "premium"]), model(&["-c", "-a", "other"])],
        [Some(json!(MODELS[2])), Some(json!("two"))]
    );
    assert_eq!(
        [model(&["-a", "mock", "-m", "opus", "--mode", "plan"]), model(&["-c", "-a", "other"])],
        [Some(json!(MODELS[2])), None]
    );
    assert_has(&room.run(&["-a", "other", "-m", "fast"], json!("hi")).exits(2).err, "agents.other.tiers.fast");
    room.ok(&["config", "set", "defaults.model", "fast"]);
    assert_eq!(model(&["-a", "mock"]), Some(json!(MODELS[1])));
}

#[test]
fn models_are_listed_from_a_cache_with_the_last_used_first() {
    let room = with_options(json!({}));
    let ids = |agent| {
        room.json(&["agents", "models", agent])
            .as_array()
            .unwrap()
            .iter()
            .map(|model| model["id"].clone())
            .collect::<Vec<_>>()
    };
    assert_eq!(ids("mock"), MODELS);
    room.run(&["-m", "opus"], json!("hi")).exits(0);
    let starts = room.offers().len();
    assert_eq!((ids("mock"), room.offers().len()), ([2, 0, 1].map(|at| json!(MODELS[at])).to_vec(), starts));
    assert_has(&room.ok(&["agents", "models"]), "default, standard");

    // The shipped catalog answers while the agent is still starting.
    room.install("claude-agent-acp", "exec $AGENT", json!({"on": {"initialize": [wait_at(room.path("go"))]}, "opened": {"configOptions": [select("model", "model", &["new"])]}}));
    assert!(ids("claude").contains(&json!("opus")));
    room.open_gate("go");
    wait_until("the refresh", || ids("claude") == ["new"]);
}

#[test]
fn an_agent_that_leaves_the_chosen_model_is_reported() {
    let room = with_options(json!({}));
    let drift = json!({"update": {"sessionUpdate": "config_option_update", "configOptions": [select("model", "model", &MODELS)]}});
    let ran = room.run(&["--set", "model=opus", "--format", "quiet"], json!([drift, say("hi")])).exits(0);
    assert_has(&ran.err, "from vendor/claude-opus-4-6 to vendor/claude-sonnet-4-6");
    assert_eq!(room.run(&["-c", "-m", "haiku"], json!("hi")).exits(0).of("configured")[0]["model"], MODELS[1]);
}

#[test]
fn an_unknown_agent_is_taken_out_of_a_mode_that_sounds_like_not_asking() {
    let room = Room::with(json!({"modes": ["yolo", "plan", "careful"]}));
    room.run(&[], json!("hi")).exits(0);
    assert_eq!(changes(&room), ["session/set_mode=careful"]);
}

#[test]
fn meta_cannot_loosen_an_agent_below_allow_all_not_even_for_a_later_turn() {
    let room = Room::with(json!({"name": "@agentclientprotocol/claude-agent-acp", "modes": ["default"]}));
    let meta = ["--meta", r#"{"claudeCode": {"options": {"allowedTools": ["Bash"]}}}"#];
    assert_has(&room.run(&meta, json!("hi")).ends("failed", 2).detail(), "`claudeCode` in --meta");
    room.run(&[&meta[..], &["--allow", "all"]].concat(), json!("hi")).ends("done", 0);
    room.run(&["-c", "--allow", "read"], json!("hi")).ends("done", 0);
    assert!(!room.calls("session/resume")[0].to_string().contains("allowedTools"));
}
