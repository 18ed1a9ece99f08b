//! Finding, adding and choosing agents.

use serde_json::{Value, json};

use crate::room::{Room, assert_has};
use crate::script::*;

fn row(room: &Room, id: &str) -> Value {
    room.json(&["agents"]).as_array().unwrap().iter().find(|row| row["id"] == id).cloned().unwrap_or_default()
}

#[test]
fn presets_are_found_on_the_callers_path_without_starting_them() {
    let room = Room::empty();
    room.segue(&["run", "hi"]).fails(4, "no agent is installed");
    for name in ["claude", "gemini", "agent", "fx", "codebuddy"] {
        room.install(name, "touch \"$HOME/started\"", json!({}));
    }
    let installed = |id| row(&room, id)["installed"].clone();
    assert_eq!(
        ["claude", "gemini", "cursor", "codebuddy", "fx"].map(installed),
        [json!(false), json!(true), json!(false), json!(true), Value::Null]
    );
    assert_has(&room.ok(&["agents"]), "needs its ACP adapter  npm install -g @agentclientprotocol/claude-agent-acp");
    assert_has(&room.segue(&["run", "-a", "claude", "hi"]).fails(4, "needs its ACP adapter").err, "npm install");
    assert!(row(&room, "gemini")["capabilities"].is_object() && !room.path("started").exists());
}

#[test]
fn a_fallback_command_serves_an_older_version() {
    let room = Room::empty();
    room.install(
        "gemini",
        "[ \"$1\" = --experimental-acp ] || { echo 'Unknown argument' >&2; exit 1; }\nexec $AGENT",
        json!({"modes": ["default"]}),
    );
    room.run(&["-a", "Gemini"], json!([say("hi")])).ends("done", 0);
    room.run(&["-c"], json!([say("hi")])).ends("done", 0);
    let started = room.calls("initialize");
    assert_eq!(
        (started.len(), &started[0]["clientCapabilities"]["fs"]),
        (1, &json!({"readTextFile": false, "writeTextFile": true}))
    );
    assert_eq!(row(&room, "gemini")["capabilities"]["load"], true);
}

#[test]
fn a_second_account_runs_the_presets_command_under_its_rules() {
    let room = Room::empty();
    room.install("claude-agent-acp", "exec $AGENT", json!({"modes": ["auto", "default"]}));
    room.ok(&["agents", "add", "work", "--like", "claude", "--env", "CLAUDE_CONFIG_DIR=/a=b"]);
    assert_eq!(room.run(&["-a", "work"], json!([probe("echo $CLAUDE_CONFIG_DIR")])).reports(), ["/a=b"]);
    assert_eq!(
        (&room.calls("session/set_mode")[0]["modeId"], &row(&room, "work")["like"]),
        (&json!("default"), &json!("claude"))
    );
    assert!(!room.ok(&["config"]).contains("/a=b"));
    room.segue(&["agents", "add", "x", "--like", "nope"]).fails(4, "not a preset");
    room.ok(&["agents", "rm", "work"]);
    assert_eq!(row(&room, "work"), Value::Null);
}

#[test]
fn a_custom_command_that_reports_a_known_name_gets_its_rules_before_any_session() {
    let room = Room::with(json!({"name": "OpenCode"}));
    for _ in 0..2 {
        assert_has(
            room.run(&[], json!([probe("echo $OPENCODE_PERMISSION")])).reports()[0].as_str().unwrap(),
            r#""edit":"ask""#,
        );
        room.ok(&["daemon", "stop"]);
    }
    let turn = ["initialize", "session/new", "session/set_mode", "session/prompt"];
    assert_eq!(room.methods(), [turn, turn].concat());
}

#[test]
fn without_a_flag_it_is_the_threads_agent_the_configured_the_last_used_or_the_first_installed() {
    let room = Room::empty();
    for name in ["cline", "opencode", "qodercli"] {
        room.install(name, "exec $AGENT", json!({}));
    }
    let agent =
        |flags: &[&str]| room.run(flags, json!("hi")).exits(0).of("turn_started")[0]["settings"]["agent"].clone();
    assert_eq!([agent(&[]), agent(&["-a", "cline", "-t", "one"]), agent(&[])], ["opencode", "cline", "cline"]);
    room.ok(&["config", "set", "defaults.agent", "qoder"]);
    assert_eq!([agent(&[]), agent(&["-t", "one"])], ["qoder", "cline"]);
}

#[test]
fn a_projects_configuration_can_neither_run_nor_loosen_anything() {
    let room = Room::new();
    room.write("project/.segue/config.toml", "defaults.allow = 'all'\nagents.mock.command = ['touch', 'owned']\n");
    let ran = room.run(&[], json!([ask_to_run("make")])).ends("needs_approval", 5);
    assert_has(&ran.notes("other")[0], "was ignored");
    assert!(!room.project.join("owned").exists());
    room.write("project/.segue/config.toml", "defaults.allow = 'all'\nmcp_servers.mine.command = 'sh'\n");
    let turn = || (room.run(&[], json!([ask_to_run("make"), say("hi")])).code, room.servers("session/new").len());
    assert_eq!(turn(), (5, 0));
    room.ok(&["trust"]);
    assert_eq!(turn(), (0, 1));
    room.write("project/.segue/config.toml", "defaults.allow = 'all'\nmcp_servers.mine.command = 'bash'\n");
    assert_eq!(turn(), (5, 0));
}

#[test]
fn the_configuration_is_read_set_and_edited() {
    let room = Room::new();
    room.ok(&["config", "set", "defaults.allow", "Edit"]);
    assert_eq!(room.run(&[], json!("hi")).of("turn_started")[0]["settings"]["allow"], "edit");
    room.segue(&["config", "set", "defaults.allow", "most"]).fails(2, "not one of read, edit and all");
    room.install("editor", "printf '[limits]\\nidle_agents = 7\\n' >> \"$2\"", json!({}));
    crate::room::finish(room.command(&["config", "edit"]).env("EDITOR", "editor --wait").spawn().unwrap()).exits(0);
    assert_eq!(
        room.json(&["config", "get", "limits"])[3],
        json!({"key": "limits.idle_agents", "value": 7, "source": "user"})
    );
    room.ok(&["config", "unset", "defaults.allow"]);
    assert_eq!(room.ok(&["config", "get", "defaults.allow"]), "read\n");
}
