//! What the editor is asked for: answers and files.

use serde_json::{Value, json};

use super::editor::{Editor, files, in_both};
use crate::room::{Room, assert_has};
use crate::script::{ask_to_run, call, chose, read, say, write};

#[test]
fn an_ask_takes_the_first_answer_and_the_other_place_loses_it() {
    in_both(json!({}), |room, version| {
        let (mut editor, script) = (Editor::new(room, version), json!([ask_to_run("make"), "report"]));
        let prompt = editor.prompt(script.clone());
        let (request, ask) = (editor.called("session/request_permission"), room.next_ask());
        assert_has(&request.to_string(), "make");
        editor.answer(&request, chose("o0"));
        editor.finish(prompt);
        assert_eq!((editor.reports(), room.asks()), (vec![chose("o0")], vec![]));
        assert_ne!(room.segue(&["deny", ask["id"].as_str().unwrap()]).code, 0);
        let states: Value = editor.updates("state_update").iter().map(|update| update["state"].clone()).collect();
        assert!(version == 1 || states == json!(["running", "requires_action", "running", "idle"]), "{states}");

        let prompt = editor.prompt(script.clone());
        let request = editor.called("session/request_permission");
        room.ok(&["deny", room.next_ask()["id"].as_str().unwrap()]);
        assert_eq!(editor.called("$/cancel_request")["params"]["requestId"], request["id"]);
        editor.answer(&request, chose("o0"));
        editor.ending(prompt);
        assert_eq!(editor.reports(), [chose("o1")]);

        // Neither an error nor an option that was not offered is a yes.
        for wrong in [json!({"code": -32601, "message": "no"}), chose("other")] {
            let prompt = editor.prompt(script.clone());
            let request = editor.called("session/request_permission");
            editor.answer(&request, wrong);
            editor.hears("segue inbox");
            editor.cancel();
            assert_eq!(editor.ending(prompt), "cancelled");
        }

        let prompt = editor.prompt(json!([ask_to_run("make"), "report", ask_to_run("make"), "report"]));
        let request = editor.called("session/request_permission");
        editor.answer(&request, chose("segue:thread"));
        editor.finish(prompt);
        assert_eq!(editor.reports(), [chose("o0"), chose("o0")]);
    });
}

#[test]
fn a_form_goes_to_an_editor_that_takes_forms_and_else_waits_in_the_inbox() {
    let form = json!({"type": "object", "required": ["count"], "properties": {"count": {"type": "integer"}}});
    let fill = call("elicitation/create", json!({"mode": "form", "message": "How many?", "requestedSchema": form}));
    let link = json!({"mode": "url", "message": "Connect", "elicitationId": "e", "url": "https://example.com/a"});
    in_both(json!({}), |room, version| {
        let mut editor = Editor::with(room, version, &[], json!({"elicitation": {"form": {}, "url": {}}}));
        let prompt = editor.prompt(json!([fill, "report", call("elicitation/create", link.clone()), "report"]));
        let answers = [json!({"action": "accept", "content": {"count": 3}}), json!({"action": "decline"})];
        for ((field, value), answer) in [("requestedSchema", &form), ("url", &link["url"])].into_iter().zip(&answers) {
            let request = editor.called("elicitation/create");
            assert_eq!(request["params"][field], *value);
            editor.answer(&request, answer.clone());
        }
        editor.ending(prompt);
        assert_eq!(editor.reports(), answers);

        let mut editor = Editor::new(room, version);
        let prompt = editor.prompt(json!([fill, "report"]));
        editor.hears("segue inbox");
        room.ok(&["answer", room.next_ask()["id"].as_str().unwrap(), "count=3"]);
        editor.finish(prompt);
        assert_eq!(editor.reports(), answers[..1]);
    });
}

#[test]
fn files_go_to_the_editor_once_the_policy_allows() {
    let room = Room::new();
    let [saved, unsaved, secret] = ["a.txt", "new.txt", ".env"].map(|name| room.project.join(name));
    room.write("project/a.txt", "on disk");
    let mut editor = Editor::with(&room, 1, &[], files());
    let prompt = editor.prompt(json!([
        read(&unsaved),
        "report",
        read(&saved),
        "report",
        write(&saved, "mine"),
        "report",
        write(&saved, "again"),
        "report",
        write(&saved, "denied"),
        "report",
        read(&secret),
        "report"
    ]));
    let failure = json!({"code": -32603, "message": "busy"});
    for answer in [json!({"content": "in a buffer"}), failure.clone()] {
        let request = editor.called("fs/read_text_file");
        editor.answer(&request, answer);
    }
    for (content, answer) in [("mine", Value::Null), ("again", failure)] {
        let request = editor.called("session/request_permission");
        assert_has(&request["params"]["toolCall"]["content"].to_string(), content);
        editor.answer(&request, chose(request["params"]["options"][0]["optionId"].as_str().unwrap()));
        let request = editor.called("fs/write_text_file");
        assert_eq!((&request["params"]["path"], &request["params"]["content"]), (&json!(saved), &json!(content)));
        editor.answer(&request, answer);
    }
    for _ in 0..2 {
        let request = editor.called("session/request_permission");
        editor.answer(&request, json!({"outcome": {"outcome": "cancelled"}}));
    }
    editor.ending(prompt);
    let reports = editor.reports();
    assert_eq!(reports[..3], [json!({"content": "in a buffer"}), json!({"content": "on disk"}), json!({})]);
    assert!(reports[3..].iter().all(|report| report["code"].is_i64()), "{reports:?}");
    assert!(editor.seen.iter().all(|frame| !frame["method"].as_str().unwrap_or_default().starts_with("fs/")));
    assert_eq!(room.read("project/a.txt"), "on disk");
}

#[test]
fn the_disk_serves_outside_the_editors_directories_and_when_it_has_gone() {
    let room = Room::new();
    room.write("far/a.txt", "");
    let mut editor = Editor::with(&room, 1, &["--allow", "all", "--add-dir", "../far"], files());
    editor.turn(json!([write(room.path("far/a.txt"), "far"), read(room.path("far/a.txt")), "report"]));
    assert_eq!(editor.reports(), [json!({"content": "far"})]);

    let prompt = editor.prompt(json!([write(room.project.join("cancelled.txt"), "0"), "hang"]));
    editor.called("fs/write_text_file");
    editor.cancel();
    assert_eq!(editor.ending(prompt), "cancelled");

    editor.prompt(json!([write(room.project.join("a.txt"), "1"), write(room.project.join("b.txt"), "2"), say("ok")]));
    editor.called("fs/write_text_file");
    room.ok(&["wait", &editor.leave()]);
    assert_eq!((room.sh("cat *.txt"), room.calls("initialize").len()), ("12".into(), 1));
}
