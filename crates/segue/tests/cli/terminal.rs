//! What a person sees and types, on a real pseudo-terminal.

use serde_json::json;

use crate::pty::Terminal;
use crate::room::{Room, assert_has};
use crate::script::*;

const TEXT: [&str; 2] = ["--format", "text"];

#[test]
fn an_ask_shows_the_command_or_diff_and_the_real_options() {
    let room = Room::new();
    let diff = json!({"kind": "edit", "title": "Edit a", "content": [{"type": "diff", "path": "a", "oldText": "old\n", "newText": "new\n"}]});
    let script = json!([
        wait_at(room.path("go")),
        ask_to_run("ls\x1b[2K\rrm -rf x"),
        "report",
        ask_with(diff, &["reject_once", "allow_always", "allow_once"]),
        "report"
    ]);
    let mut terminal = Terminal::run(room.run_command(&TEXT, script));
    // Typed ahead of the ask, this must not answer it.
    terminal.press("y\n");
    terminal.until("y\r\n");
    room.open_gate("go");
    assert_has(&terminal.until("y or n: "), "$ ls␛[2K␍rm -rf x");
    terminal.press("maybe\n");
    terminal.until("y or n: ");
    terminal.press("n\n");
    let card = terminal.until("y or n: ");
    ["\x1b[31m-old", "\x1b[32m+new", "Option 2"].iter().for_each(|part| assert_has(&card, part));
    terminal.press("2\n");
    assert_eq!(terminal.finish().0, Some(0));
    assert_eq!(room.segue(&["show", "--json"]).reports(), [chose("o1"), chose("o1")]);
}

#[test]
fn an_answer_from_elsewhere_clears_the_prompt() {
    let room = Room::new();
    let mut terminal = Terminal::run(room.run_command(&["--format", "quiet"], json!([ask_to_run("make"), "report"])));
    terminal.until("y or n: ");
    room.ok(&["approve", room.next_ask()["id"].as_str().unwrap()]);
    let (code, rest) = terminal.finish();
    assert_eq!((code, rest.trim().parse().ok()), (Some(0), Some(chose("o0"))));
}

#[test]
fn closing_the_terminal_leaves_the_turn_running_and_its_ask_in_the_inbox() {
    let room = Room::new();
    let mut terminal = Terminal::run(room.run_command(&TEXT, json!([ask_to_run("make"), "report"])));
    terminal.until("y or n: ");
    drop(terminal.master);
    terminal.child.wait().unwrap();
    room.ok(&["approve", room.next_ask()["id"].as_str().unwrap()]);
    room.ok(&["wait"]);
}

#[test]
fn markdown_streams_above_a_status_line_and_ctrl_c_cancels() {
    let room = Room::new();
    let mut terminal = Terminal::run(
        room.run_command(&TEXT, json!([say("Not **yet** a line"), tool("t", json!({"title": "Compiling"})), "hang"])),
    );
    assert_has(&terminal.until("s · Compiling"), "Not \x1b[1myet\x1b[0m a line");
    terminal.press("\x03");
    let (code, rest) = terminal.finish();
    assert_eq!(code, Some(130));
    assert_has(&rest, "cancelled");
}

#[test]
fn no_color_means_no_escape_code() {
    let room = Room::new();
    let mut command = room.run_command(
        &TEXT,
        json!([say("**hi**\n"), tool("t", json!({"title": "Compiling"})), wait_at(room.path("go"))]),
    );
    command.env("NO_COLOR", "1");
    let mut terminal = Terminal::run(command);
    let start = terminal.until("s · Compiling");
    room.open_gate("go");
    let (code, rest) = terminal.finish();
    assert!(code == Some(0) && start.contains("**hi**") && !(start + &rest).contains('\x1b'));
}

#[test]
fn a_form_is_filled_in_field_by_field() {
    let room = Room::new();
    let form = json!({"type": "object", "required": ["count"], "properties": {"count": {"type": "integer"}, "note": {"type": "string"}}});
    let ask = call("elicitation/create", json!({"mode": "form", "message": "How many?", "requestedSchema": form}));
    let mut terminal = Terminal::run(room.run_command(&TEXT, json!([ask, "report"])));
    for (question, keys) in
        [("or n: ", "1\n"), ("count (integer): ", "many\n"), ("cannot be `many`", "3\n"), ("optional): ", "\n")]
    {
        terminal.until(question);
        terminal.press(keys);
    }
    assert_eq!(terminal.finish().0, Some(0));
    assert_eq!(room.segue(&["show", "--json"]).reports(), [json!({"action": "accept", "content": {"count": 3}})]);
}

#[test]
fn first_use_offers_to_install_and_downloads_nothing_without_a_yes() {
    let room = Room::empty();
    let downloads = crate::setup::serve_registry(&room, "cline", true);
    room.run(&["-a", "cline"], json!("hi")).fails(4, "segue agents install cline");
    for (keys, code, fetched) in [("\n", 4, 0), ("y\n", 0, 1)] {
        let mut terminal = Terminal::run(room.run_command(&["-a", "cline"], json!("hi")));
        terminal.until("[y/N] ");
        terminal.press(keys);
        assert_eq!(
            (terminal.finish().0, downloads.try_iter().filter(|request| request.path == "/agent").count()),
            (Some(code), fetched)
        );
    }
}
