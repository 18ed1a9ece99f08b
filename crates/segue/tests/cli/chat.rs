//! The chat, typed on a real pseudo-terminal.

use serde_json::json;

use crate::pty::Terminal;
use crate::room::{Room, assert_has, wait_until};
use crate::script::{ask_to_run, chose, say, select, wait_at, write};
use crate::switching::prompts;

fn chat(room: &Room, flags: &[&str]) -> Terminal {
    let mut terminal = Terminal::start(room.command(flags), true);
    terminal.shows(" · allow ");
    terminal.shows("\n> ");
    terminal
}

fn paste(terminal: &mut Terminal, text: impl std::fmt::Display) {
    terminal.press(&format!("\x1b[200~{text}\x1b[201~\r"));
}

fn leave(mut terminal: Terminal) -> String {
    // Between two lines the terminal takes this key for itself.
    crate::room::wait_until("the editor", || terminal.is_raw());
    terminal.press("\x04");
    let (code, said) = terminal.finish();
    assert_eq!(code, Some(0), "{said}");
    said
}

#[test]
fn the_agent_starts_while_the_user_types_and_no_thread_is_made_until_they_send() {
    let usage = json!({"update": {"sessionUpdate": "usage_update", "used": 30, "size": 200}});
    let room = Room::with(json!({"on": {"session/prompt": [say("Hello **there**.\n"), usage]}}));
    room.write("project/notes/my plan.md", "the plan");
    let mut terminal = chat(&room, &[]);
    wait_until("the session", || room.calls("session/new").len() == 1);
    assert_eq!(room.json(&["threads"]), json!([]));
    terminal.press("read @no\t");
    terminal.shows("read @notes/");
    terminal.press("m\t\r");
    terminal.shows("context 15%");
    paste(&mut terminal, "one\ntwo");
    wait_until("the second prompt", || prompts(&room).len() == 2);
    terminal.press("\x1b[A\x1b\rthree\r");
    wait_until("the third prompt", || prompts(&room).len() == 3);
    assert_has(&room.calls("session/prompt")[0].to_string(), "my%20plan.md");
    assert_eq!(
        (&prompts(&room)[1..], room.offers()),
        (&["one\ntwo".to_owned(), "one\ntwo\nthree".into()][..], vec![2, 1])
    );
    room.ok(&["wait"]);
    terminal.press("/diff\r");
    let screen = terminal.shows("not covered");
    assert_eq!(["Hello there.", "> one"].map(|part| screen.matches(part).count()), [3, 2], "{screen}");
    assert!(screen.matches("context 15%").count() <= 1, "{screen}");
    assert_has(&leave(terminal), "Come back with: segue -t ");
    assert_eq!(room.calls("session/new").len(), 1);
}

#[test]
fn typing_goes_on_while_the_agent_works_and_asks() {
    let room = Room::new();
    room.detach(&[], json!([say("Working.\n"), wait_at(room.path("go")), ask_to_run("make"), "report", "hang"]));
    let mut terminal = chat(&room, &["-c"]);
    terminal.shows("Working.");
    terminal.press("half a tho");
    terminal.shows("> half a tho");
    room.open_gate("go");
    terminal.shows("y or n:");
    terminal.press("ught\r");
    terminal.shows("1 queued");
    assert_eq!(room.json(&["inbox"]).as_array().unwrap().len(), 1);
    terminal.press("y\r");
    terminal.shows(&chose("o0").to_string());
    terminal.press("dropped\x03");
    terminal.press("\x03");
    terminal.shows("can only repeat you: half a thought");
    assert_eq!(room.segue(&["show", "--json"]).of("turn_ended")[0]["outcome"], "cancelled");
    leave(terminal);
    assert_eq!(prompts(&room).len(), 2);
}

#[test]
fn slash_commands_switch_undo_and_fork_and_the_rest_are_the_agents() {
    let opened = json!({"configOptions": [select("model", "model", &["small", "large"])], "availableCommands": [{"name": "compact"}]});
    let room = Room::new().in_git("echo 1 > a");
    room.add_agent("other", json!({"opened": opened, "modes": ["ask", "plan"]}));
    let mut terminal = chat(&room, &["-a", "mock", "--allow", "edit", "-t", "trunk"]);
    paste(&mut terminal, json!([write(room.project.join("a"), "changed\n")]));
    terminal.shows("1 file changed");
    for (line, answer) in [
        ("/diff --stat", "modified  a  +1 -1"),
        ("/udno", "Nothing was sent: there is no /udno. Did you mean /undo?"),
        ("/undo", "Undid turn 1 and restored 1 file: a."),
        ("/agent nobody", "error: "),
        ("/agent other", "other · allow edit"),
        ("/model large", "other:large · allow"),
        ("/mode plan", "other:large · mode plan"),
        ("hello", "repeat you: hello"),
        ("/com\t", "repeat you: /compact"),
        ("//model x", "repeat you: /model x"),
    ] {
        terminal.press(&format!("{line}\r"));
        terminal.shows(answer);
    }
    room.ok(&["wait"]);
    terminal.press("/fork -t branch\rlast\r");
    terminal.shows("repeat you: last");
    terminal.press("/exit\r");
    assert_eq!((terminal.finish().0, room.read("project/a")), (Some(0), "1\n".into()));
    let threads = room.json(&["threads"]);
    assert_eq!(
        json!([threads[0]["name"], threads[0]["turns"], threads[1]["turns"], threads[0]["model"]]),
        json!(["branch", 5, 4, "large"])
    );
}

#[test]
fn without_a_terminal_or_an_agent_it_says_so() {
    let room = Room::empty();
    assert_has(&room.segue(&[]).exits(2).err, "a chat needs a terminal");
    let (code, said) = Terminal::start(room.command(&["-a", "nobody"]), true).finish();
    assert!(code == Some(4) && said.contains("nobody"), "{said}");
}

#[test]
fn a_key_from_before_an_ask_is_no_answer_and_the_status_is_the_running_turns() {
    let room = Room::new();
    room.run(&[], json!("from another day")).ends("done", 0);
    let mut terminal = chat(&room, &["--allow", "edit"]);
    terminal.press("\x1b[A");
    terminal.shows("> from another day");
    terminal.press("\x03");
    paste(&mut terminal, json!([say("Working.\n"), wait_at(room.path("go")), ask_to_run("make")]));
    terminal.shows("allow edit, as far as it asks · thread");
    terminal.press("/allow read\r1");
    terminal.shows("from your next message");
    assert_has(&terminal.shows("\n> 1"), "mock · allow edit\n> 1");
    room.open_gate("go");
    terminal.shows("y or n:");
    terminal.press("\r");
    terminal.shows("typed before this was asked");
    assert_has(&leave(terminal), "The work goes on.");
    assert_eq!(room.json(&["inbox"]).as_array().unwrap().len(), 1);
}
