//! One thread on several agents and sessions, and the briefs that join them.

use serde_json::{Value, json};

use crate::room::{Room, assert_has, wait_until};
use crate::script::{ask_to, chose, read, refuse, say, wait_at};

/// The text of each prompt that any agent has had.
pub fn prompts(room: &Room) -> Vec<String> {
    let text =
        |call: &Value| call["prompt"].as_array().unwrap().iter().filter_map(|block| block["text"].as_str()).collect();
    room.calls("session/prompt").iter().map(text).collect()
}

fn two_agents(other: Value) -> Room {
    let room = Room::with(json!({"on": {"session/prompt": [say("Mock speaks.")]}}));
    room.add_agent("other", other);
    room
}

#[test]
fn another_agent_gets_a_brief_and_the_first_gets_only_what_it_missed() {
    let room = two_agents(json!({"on": {"session/prompt": [say("Other speaks.")]}}));
    room.run(&["-a", "mock"], json!("alpha")).ends("done", 0);
    let away = room.run(&["-c", "-a", "other"], json!("beta")).ends("done", 0);
    let back = room.run(&["-c", "-a", "mock"], json!("gamma")).ends("done", 0);
    room.run(&["-c"], json!("delta")).ends("done", 0);
    let told = prompts(&room);
    assert_has(&told[1], "> alpha\n| Mock speaks.");
    assert_eq!(told[1], format!("{}beta", away.of("briefed")[0]["text"].as_str().unwrap()));
    assert_has(&told[2], "> beta\n| Other speaks.");
    assert!(!told[2].contains("alpha") && !told[2].contains("Mock speaks"), "{}", told[2]);
    assert_eq!(told[3], "delta");
    assert_eq!(back.of("session_opened")[0]["how"], "resumed");
    assert_eq!(room.calls("session/prompt")[2]["sessionId"], room.calls("session/prompt")[0]["sessionId"]);
    let shown = room.ok(&["show"]);
    ["Switched from mock to other", "other was told:", "  > alpha"].iter().for_each(|part| assert_has(&shown, part));
}

#[test]
fn a_session_that_is_gone_or_blank_is_rebuilt_from_the_log() {
    let load = |steps| json!({"capabilities": {"loadSession": true}, "on": {"session/load": steps}});
    let refusals = [-32002, -32602, -32603].map(|code| load(json!([refuse(code, "no")])));
    for profile in refusals.into_iter().chain([load(json!([])), json!({"capabilities": {}})]) {
        let room = Room::with(profile);
        room.run(&["--system", "Be brief."], json!("alpha")).ends("done", 0);
        room.ok(&["daemon", "stop"]);
        assert_eq!(room.run(&["-c"], json!("beta")).ends("done", 0).notes("context_rebuilt").len(), 1);
        ["> alpha", "Be brief."].iter().for_each(|part| assert_has(&prompts(&room)[1], part));
    }
}

#[test]
fn a_brief_that_may_not_have_arrived_is_sent_again() {
    let room = two_agents(json!({}));
    room.run(&["-a", "mock"], json!("alpha")).ends("done", 0);
    room.run(&["-c", "-a", "other"], json!("/compact")).ends("done", 0);
    room.run(&["-c"], json!([refuse(-32603, "broken")])).ends("failed", 1);
    room.run(&["-c"], json!("beta")).ends("done", 0);
    room.run(&["-c"], json!("gamma")).ends("done", 0);
    let briefed: Vec<_> = prompts(&room).iter().map(|prompt| prompt.contains("> alpha")).collect();
    assert_eq!(briefed, [false, false, true, true, false]);
}

#[test]
fn the_agent_may_read_its_own_transcript_which_goes_with_the_thread() {
    let room = two_agents(json!({}));
    let thread = room.run(&["-a", "mock"], json!("alpha")).ends("done", 0).thread();
    let brief = room.run(&["-c", "-a", "other"], json!("beta")).of("briefed")[0]["text"].as_str().unwrap().to_owned();
    let file = std::path::PathBuf::from(brief.rsplit('"').nth(1).unwrap());
    let steps = json!([
        wait_at(&file),
        ask_to("read", &file),
        "report",
        read(&file),
        "report",
        read(file.with_file_name("../log.db")),
        "report"
    ]);
    let reports = room.run(&["-c"], steps).ends("done", 0).reports();
    assert_eq!(reports[0], chose("o0"));
    assert_has(reports[1]["content"].as_str().unwrap(), "| Mock speaks.");
    assert_has(reports[2]["message"].as_str().unwrap(), "Permission denied");
    room.ok(&["rm", &thread]);
    wait_until("the transcript to go", || !file.exists());
}

#[test]
fn an_agent_that_failed_at_once_is_told_the_request_that_another_carried_out() {
    let room = two_agents(json!({"on": {"session/prompt": [{"exit": 1}]}}));
    room.run(&["-a", "other", "--fallback", "mock"], json!("alpha")).ends("done", 0);
    room.run(&["-c"], json!([say("Here.")])).ends("done", 0);
    ["on other, ended as crashed\n> alpha", "| Mock speaks."]
        .iter()
        .for_each(|part| assert_has(&prompts(&room)[2], part));
}
