//! What waits for a person, and how it stops waiting.

use serde_json::json;

use crate::pty::Terminal;
use crate::room::{Room, assert_has, finish, wait_until};
use crate::script::*;

#[test]
fn answers_at_once_give_the_agent_one_reply() {
    let room = Room::new();
    let thread = room.detach(&[], json!([{"repeat": [5, [ask_to_run("make"), "report"]]}]));
    let winners = [(); 5].map(|()| {
        let id = room.next_ask()["id"].as_str().unwrap().to_owned();
        let rivals = ["approve", "deny", "approve", "deny"].map(|verb| room.command(&[verb, &id]).spawn().unwrap());
        let codes = rivals.map(|rival| finish(rival).code);
        assert_eq!(codes.iter().filter(|code| **code == 4).count(), 3, "{codes:?}");
        chose(["o0", "o1"][codes.iter().position(|code| *code == 0).unwrap() % 2])
    });
    room.ok(&["wait"]);
    assert_eq!(room.log(&thread).reports(), winners);
    assert_eq!(room.journal().iter().filter(|frame| frame.get("method").is_none()).count(), 5);
    assert!(room.log(&thread).of("ask_closed")[0]["by"].as_str().is_some_and(|person| !person.is_empty()));
}

#[test]
fn a_background_turn_stays_until_it_is_looked_at() {
    let room = Room::new();
    room.run(&[], json!("in the foreground")).ends("done", 0);
    let threads =
        [json!("fine"), json!([refuse(-32603, "boom")]), json!("third")].map(|script| room.detach(&[], script));
    let rows = || room.json(&["inbox"]).as_array().unwrap().clone();
    wait_until("three turns", || rows().len() == 3);
    room.ok(&["daemon", "stop"]);
    let failed = rows().into_iter().find(|row| row["thread"] == threads[1]).unwrap();
    assert_eq!(
        (&failed["kind"], &failed["outcome"], failed["id"].is_string()),
        (&json!("turn"), &json!("failed"), true)
    );
    assert_has(&room.ok(&["inbox"]), "boom");
    room.ok(&["show", &threads[0]]);
    room.segue(&["wait", &threads[1]]).exits(1);
    assert_eq!(rows().iter().map(|row| &row["thread"]).collect::<Vec<_>>(), [&threads[2]]);
    room.ok(&["inbox", "--clear"]);
    assert_eq!(rows().len(), 0);
}

#[test]
fn the_inbox_is_worked_through_by_keyboard() {
    let room = Room::new();
    let asking = room.detach(
        &[],
        json!([
            ask_to_run("make build"),
            "report",
            wait_at(room.path("go")),
            ask_to_run("make deploy"),
            "report",
            "hang"
        ]),
    );
    room.next_ask();
    let mut terminal = Terminal::start(room.command(&["inbox"]), true);
    assert_has(&terminal.until("y or n: "), "$ make build");
    terminal.press("a\n");
    assert_has(&terminal.until("(u)? "), "allow run `make build …`");
    terminal.press("t\n");
    assert_has(&terminal.finish().1, "Nothing else is waiting.");
    room.open_gate("go");
    room.next_ask();
    room.detach(&[], json!([say("A finished turn.")]));
    wait_until("the turn", || room.json(&["inbox"]).as_array().unwrap().len() == 2);
    let mut terminal = Terminal::start(room.command(&["inbox"]), true);
    assert_has(&terminal.until("y or n: "), "$ make deploy");
    terminal.press("n\n");
    terminal.until("(c): ");
    terminal.press("s\n");
    assert_has(&terminal.finish().1, "\nA finished turn.");
    wait_until("both answers", || room.log(&asking).reports() == [chose("o0"), chose("o1")]);
    assert_eq!(room.json(&["inbox"]), json!([]));
}

#[test]
fn a_denial_can_carry_a_message_to_the_agent() {
    let room = Room::new();
    let thread = room.detach(&[], json!([write(room.project.join("a"), "x"), "report", ask_to_run("make"), "hang"]));
    for message in ["write to b", "use ninja"] {
        room.ok(&["deny", room.next_ask()["id"].as_str().unwrap(), message]);
    }
    room.ok(&["wait"]);
    assert_has(&room.log(&thread).said(), "write to b");
    assert_has(&room.calls("session/prompt")[1].to_string(), "use ninja");
}

#[test]
fn silence_rejects_unless_a_rule_gives_a_window_to_say_no() {
    let room = Room::new();
    room.configure(
        "[asks]\ntimeout = '50ms'\n[[rules]]\neffect = 'ask'\ncommand = 'make'\nallow_after = '100ms'\n[[rules]]\neffect = 'ask'\ncommand = 'ninja'\nallow_after = '1h'",
    );
    let lines = ["deploy", "make", "make; deploy", "ninja"];
    let thread = room.detach(&[], json!(lines.map(|line| [ask_to_run(line), json!("report")]).concat()));
    let vetoed =
        crate::room::wait_for("the last ask", || room.asks().into_iter().find(|ask| ask["command"] == "ninja"));
    room.ok(&["deny", vetoed["id"].as_str().unwrap()]);
    room.segue(&["wait"]).exits(5);
    let log = room.log(&thread);
    assert_eq!(log.reports(), ["o1", "o0", "o1", "o1"].map(chose));
    let by = |at: usize| log.of("ask_closed")[at]["by"].as_str().unwrap().to_owned();
    assert_has(&by(0), "asks.timeout");
    assert_has(&by(1), "allow after 100ms");
}

#[test]
fn a_waiting_ask_is_announced_and_its_text_stays_text() {
    let room = Room::new();
    let line = "make <b>$(touch owned)";
    room.install(
        "notify-send",
        "printf '%s\\n' \"$@\" > \"$HOME/.shown\"; mv \"$HOME/.shown\" \"$HOME/shown\"",
        json!({}),
    );
    room.detach(&[], json!([ask_to_run(line)]));
    wait_until("the desktop's note", || room.path("shown").exists());
    assert_has(&room.read("shown"), "mock is waiting\nmake &lt;b&gt;$(touch owned)\n");
    room.ok(&["cancel"]);
    room.configure(
        r#"[asks]
        notify = 'echo "$SEGUE_ASK $SEGUE_SUBJECT" > "$HOME/told"'"#,
    );
    room.detach(&[], json!([ask_to_run(line)]));
    wait_until("the user's command", || room.read("told").ends_with('\n'));
    assert_eq!(room.read("told"), format!("{} {line}\n", room.next_ask()["id"].as_str().unwrap()));
    assert!(!room.project.join("owned").exists());
}
