//! Batches.

use serde_json::{Value, json};

use crate::flows::{seeds, under_fire};
use crate::races::{add_racer, parsed};
use crate::room::{Room, assert_has, wait_until};
use crate::script::*;

pub fn rows(room: &Room, scripts: impl IntoIterator<Item = Value>) {
    room.write(
        "project/rows.jsonl",
        &scripts.into_iter().map(|script| format!("{}\n", json!({"prompt": script.to_string()}))).collect::<String>(),
    );
}

pub fn column(out: &str, name: &str) -> Vec<Value> {
    out.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()[name].clone()).collect()
}

#[test]
fn a_spreadsheet_goes_in_and_comes_back_with_no_formula_in_it() {
    let room = Room::new();
    let template = r#"[{"say": {{ Full_name | tojson }}}]"#;
    let text = "Full Name;Note\r\nZoë;\"a;\r\nb\"\r\n;\r\n=1+1;-5\r\n @x;\r\n";
    let utf16: Vec<u8> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let latin: Vec<u8> = text.chars().map(|c| c as u8).collect();
    for (bytes, flags) in
        [(format!("\u{feff}{text}").into_bytes(), &[][..]), (utf16, &[]), (latin, &["--encoding", "windows-1252"])]
    {
        std::fs::write(room.path("project/rows.csv"), bytes).unwrap();
        room.ok(&[&["batch", "rows.csv", template, "-o", "out.csv"], flags].concat());
        let written = room.read("project/out.csv");
        assert!(written.starts_with("\u{feff}\"Full Name\";\"Note\";\"outcome\";\"output\";"), "{written}");
        for row in [
            "\"Zoë\";\"a;\nb\";\"done\";\"Zoë\";",
            "\"'=1+1\";-5;\"done\";\"'=1+1\";",
            "\"' @x\";\"\";\"done\";\"'@x\";",
        ] {
            assert_has(&written, row);
        }
    }
    room.segue(&["batch", "rows.csv", template]).fails(2, "rows.csv, line 2: this is not UTF-8 text");
}

#[test]
fn a_bad_row_is_named_by_its_line_before_anything_starts() {
    let room = Room::new();
    for (text, template, code, fault) in [
        ("a,b\n1,2\n\n1,2,3\n", "{{ a }}", 2, "line 4: it has 3 cells"),
        ("{\"a\": 1}\n{\"b\": 2}\n", "{{ a }}", 2, "line 2: undefined value"),
        ("a,b\n1,2\n,2\n", "{{ a }}", 2, "line 3: its prompt is empty"),
        ("a,agent\n1,mock\n2,nobody\n", "{{ a }}", 4, "line 3: "),
        ("a,b\n1,2\n", "{a}", 2, "names no column"),
        ("a b,c\n1,2\n", "{{ a b }}", 2, "the template: syntax error"),
        ("a,b\n", "{{ a }}", 2, "has no rows"),
    ] {
        room.write("project/rows", text);
        room.segue(&["batch", "rows", template]).fails(code, fault);
    }
    room.segue(&["batch", "rows", "{{ a }}", "-o", "./rows"]).fails(2, "would replace");
    room.segue(&["batch", "rows", "{{ a }}", "-o", "no/such"]).fails(2, "cannot write");
    assert_eq!((room.journal(), room.json(&["jobs"])), (vec![], json!([])));
}

#[test]
fn only_the_failures_run_again() {
    let room = Room::new();
    let mended = json!({"if_exists": [room.path("mended"), [say("late"), end_turn()]]});
    rows(&room, [json!([say("one")]), json!([mended, refuse(-32603, "It broke.")]), json!([say("three")])]);
    let ran = room.segue(&["batch", "rows.jsonl"]).exits(1);
    assert_eq!(column(&ran.out, "outcome"), ["done", "failed", "done"]);
    assert_has(&ran.err, "1 of 3 rows failed. The first is line 2");
    room.open_gate("mended");
    assert_eq!(column(&room.ok(&["jobs", "resume"]), "output"), ["one", "late", "three"]);
    assert_eq!((room.calls("session/prompt").len(), room.json(&["threads"]).as_array().unwrap().len()), (4, 1));
    assert_eq!(room.json(&["jobs", "show"])["results"][1]["output"], "late");
}

#[test]
fn no_more_run_at_once_than_the_caps_allow() {
    let room = Room::new();
    room.add_agent("other", json!({}));
    let gate = room.path("gate");
    rows(&room, (0..12).map(|_| json!([wait_at(&gate), say("ok")])));
    for (flags, expected) in
        [(["--parallel", "3"], &["mock", "mock", "other"][..]), (["--per-agent", "1"], &["mock", "other"])]
    {
        room.ok(&[&["batch", "rows.jsonl", "-a", "mock,other", "--detach"], &flags[..]].concat());
        let running = || {
            let mut agents: Vec<_> = room.json(&["jobs", "show"])["tasks"]
                .as_array()
                .unwrap()
                .iter()
                .map(|task| task["agent"].to_string())
                .collect();
            agents.sort();
            agents
        };
        wait_until("the first rows", || running().len() >= expected.len());
        assert_eq!(running(), expected.iter().map(|agent| format!("{agent:?}")).collect::<Vec<_>>());
        room.ok(&["jobs", "cancel"]);
        assert_eq!(room.json(&["jobs"])[0]["failed"], expected.len());
    }
    room.open_gate("gate");
    assert_eq!(column(&room.ok(&["jobs", "resume"]), "output"), ["ok"; 12]);
}

#[test]
fn a_limit_is_waited_out_or_its_rows_go_to_another_agent() {
    let room = Room::empty();
    let hit = room.path("hit");
    let once = json!([{"if_exists": [hit, [say("back"), end_turn()]]}, {"shell": format!("touch {}", hit.display())}, refuse(429, "Rate limit reached. Try again in 1 second.")]);
    add_racer(&room, "brief", once);
    add_racer(&room, "spent", json!([refuse(429, "Usage limit reached. Try again in 3 hours.")]));
    room.write("project/rows", "prompt\na\nb\nc\n");
    assert_eq!(column(&room.ok(&["batch", "rows", "-a", "brief", "--parallel", "1"]), "output"), ["back"; 3]);
    assert_eq!(column(&room.ok(&["batch", "rows", "-a", "spent,brief", "--parallel", "1"]), "agent"), ["brief"; 3]);
    assert_eq!(room.calls("session/prompt").len(), 4 + 4);
}

#[test]
fn a_batch_whose_agent_is_signed_out_stops_early() {
    let room = Room::empty();
    add_racer(&room, "out", json!([refuse(-32000, "Authentication required")]));
    room.write("project/rows", &format!("prompt\n{}", "a\n".repeat(100)));
    let job = parsed(room.segue(&["batch", "rows", "--json"]).exits(6));
    assert_has(job["detail"].as_str().unwrap(), "were not tried");
    assert_eq!(job["results"][99]["outcome"], Value::Null);
}

#[test]
fn killing_the_daemon_at_random_gives_each_row_one_result() {
    for seed in seeds() {
        let room = Room::new();
        rows(&room, (1..=60).map(|row| json!([{"shell": format!("echo {row} >> log")}, say(&row.to_string())])));
        let ran = under_fire(&room, &["batch", "rows.jsonl"], seed).exits(0);
        assert_eq!(column(&ran.out, "output"), (1..=60).map(|row| row.to_string()).collect::<Vec<_>>(), "seed {seed}");
        assert_eq!(room.sh("sort -n log"), room.sh("seq 60"), "seed {seed}");
        room.stop_and_leave_nothing();
    }
}
