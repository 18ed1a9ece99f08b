//! The manual's examples, tried for real. `src/args/examples.rs` parses all its command lines, and `flows.rs` runs the
//! flows in `examples`.

use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag, TextMergeStream};
use rustix::process::Signal;
use serde_json::json;

use crate::pty::Terminal;
use crate::room::{Room, Running, SEGUE, assert_has, wait_until};
use crate::script::{PNG, say, select, tool};

fn files_in(dir: &str, extension: &str) -> impl Iterator<Item = PathBuf> {
    let paths = repository().join(dir).read_dir().unwrap().map(|entry| entry.unwrap().path());
    paths.filter(move |path| path.extension().is_some_and(|own| own == extension))
}

fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn blocks(page: &Path, wanted: &str) -> Vec<String> {
    let text = std::fs::read_to_string(page).unwrap();
    let events: Vec<_> = TextMergeStream::new(Parser::new(&text)).collect();
    let block = |pair: &[Event]| match pair {
        [Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language))), Event::Text(code)] if **language == *wanted => {
            Some(code.to_string())
        }
        _ => None,
    };
    events.windows(2).filter_map(block).collect()
}

/// A room in which the agents that the manual names are scripted ones. Claude answers, and the others add a line to `work`.
fn room_of_the_manual() -> Room {
    let room = Room::empty().in_git("touch work");
    let edit = tool("edit", json!({"kind": "edit", "locations": [{"path": "work"}], "status": "completed"}));
    let edits = json!({"on": {"session/prompt": [{"shell": "echo done >> work"}, edit, say("Done.")]}});
    let answers = json!({
        "capabilities": {"promptCapabilities": {"image": true}},
        "opened": {"configOptions": [select("model", "model", &["sonnet", "haiku"])]},
    });
    for (program, profile) in [("claude-agent-acp", answers), ("codex-acp", edits.clone()), ("gemini", edits)] {
        room.install(program, "exec $AGENT", profile);
    }
    room
}

#[test]
fn every_toml_example_is_accepted_as_configuration_or_as_a_flow() {
    let room = room_of_the_manual();
    let pages = files_in("docs", "md").chain([repository().join("README.md")]);
    let files = files_in("examples", "toml").map(|file| std::fs::read_to_string(file).unwrap());
    let (flows, settings): (Vec<_>, Vec<_>) =
        pages.flat_map(|page| blocks(&page, "toml")).chain(files).partition(|text| text.contains("[steps."));
    assert!(flows.len() >= 3 && settings.len() >= 6);
    for text in flows {
        room.write("flow.toml", &text);
        let ran = room.segue(&["flow", "../flow.toml", "--graph"]);
        assert_eq!(ran.code, 0, "{text}\n{}", ran.err);
    }
    for text in settings {
        room.write("home/config.toml", &text);
        let ran = room.segue(&["config"]);
        assert_eq!(ran.code, 0, "{text}\n{}", ran.err);
    }
}

#[test]
fn the_tour_in_the_readme_runs() {
    let room = room_of_the_manual();
    std::os::unix::fs::symlink(SEGUE, room.path("bin/segue")).unwrap();
    room.install("cargo", r#"test "$1" = install || test $(wc -l < work) = 2"#, json!({}));
    std::fs::write(room.project.join("shot.png"), PNG).unwrap();
    let tour = blocks(&repository().join("README.md"), "sh").into_iter().find(|block| block.contains("segue run"));
    for line in tour.unwrap().lines() {
        match line.split(" #").next().unwrap().trim() {
            "segue" => {
                let mut chat = Terminal::start(room.command(&[]), true);
                chat.shows("\n> ");
                wait_until("the editor", || chat.is_raw());
                chat.press("\x04");
                assert_eq!(chat.finish().0, Some(0));
            }
            "segue ui" => {
                let mut listener = Running::new(room.command(&["ui", "--no-open", "--listen", "0"]));
                let http = ureq::Agent::config_builder().proxy(None).build().new_agent();
                let page = http.get(listener.until("http://127.0.0.1:").seen().trim()).call();
                let page = page.and_then(|mut page| page.body_mut().read_to_string());
                listener.signal(Signal::TERM);
                listener.finish();
                assert_has(&page.unwrap(), "app.js");
            }
            // `sh -e` lets the first command of an `&&` fail.
            line => drop(room.sh(&format!("{line} || exit"))),
        }
    }
    // Two turns, less the one that was undone, and the race's winner.
    assert_eq!(room.read("project/work"), "done\n".repeat(2));
    assert!(room.calls("session/prompt").iter().any(|call| call["prompt"].to_string().contains("image/png")));
}
