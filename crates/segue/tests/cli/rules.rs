//! Rules, from the file to the agent's answer.

use serde_json::{Value, json};

use crate::room::{Room, assert_has};
use crate::script::*;

/// Whether each request was allowed, with nobody to ask.
fn allowed(room: &Room, flags: &[&str], asks: &[Value]) -> Vec<bool> {
    let script: Vec<_> = asks.iter().flat_map(|ask| [ask.clone(), json!("report")]).collect();
    let reports = room.run(&[flags, &["--deny-rest"]].concat(), json!(script)).ends("done", 0).reports();
    reports.iter().map(|report| *report == chose("o0")).collect()
}

fn runs(room: &Room, flags: &[&str], line: &str) -> bool {
    allowed(room, flags, &[ask_to_run(line)])[0]
}

#[test]
fn a_deny_holds_under_allow_all_and_the_log_names_its_rule() {
    let room = Room::new();
    room.configure("[[rules]]\neffect = 'deny'\ncommand = 'rm'\nreason = 'use the bin'\n[[rules]]\neffect = 'allow'\ncommand = 'rm -i'");
    room.write("project/a", "kept");
    let script = json!([
        ask_to_run("make && sh -c 'rm -i a'"),
        "report",
        call("terminal/create", json!({"command": "/bin/rm", "args": ["a"]})),
        "report",
        ask_to_run("make"),
        "report"
    ]);
    let ran = room.run(&["--allow", "all"], script).ends("done", 0);
    let reports = ran.reports();
    assert_eq!((&reports[0], &reports[2], room.read("project/a")), (&chose("o1"), &chose("o0"), "kept".into()));
    assert_has(&reports[1].to_string(), "use the bin");
    let rules: Vec<_> =
        ran.of("decision").iter().map(|decision| decision["rule"].as_str().unwrap().to_owned()).collect();
    let line = room.read("home/config.toml").lines().position(|line| line == "[[rules]]").unwrap() + 1;
    assert_has(&rules[0], &format!("config.toml, line {line}): use the bin"));
    assert_eq!(rules[2], "--allow all");
}

#[test]
fn rules_match_by_path_tool_host_and_agent() {
    let room = Room::new();
    room.add_agent("other", json!({}));
    room.configure(
        r#"
        [[rules]]
        effect = "allow"
        action = "write"
        path = "docs/**"
        [[rules]]
        effect = "ask"
        path = "docs/private/**"
        [[rules]]
        effect = "allow"
        host = "*.example.com"
        [[rules]]
        effect = "allow"
        tool = "issues/get_*"
        [[rules]]
        effect = "allow"
        command = "make"
        agent = "other"
        "#,
    );
    let fetch = |url| ask(json!({"kind": "fetch", "title": "Fetch", "rawInput": {"url": url}}));
    let tool = |name| ask(json!({"kind": "other", "title": name}));
    let asks = [
        ask_to("edit", "docs/a.md"),
        fetch("https://docs.example.com/a"),
        tool("mcp__issues__get_one"),
        ask_to("edit", "src/a.md"),
        ask_to("read", "docs/private/a.md"),
        fetch("https://example.com.evil.test/"),
        tool("mcp__issues__delete"),
        ask_to_run("make"),
    ];
    assert_eq!(allowed(&room, &["-a", "mock"], &asks), [true, true, true, false, false, false, false, false]);
    assert!(runs(&room, &["-a", "other"], "make"));
}

#[test]
fn the_defaults_guard_secrets_and_yield_to_rules_and_flags() {
    let room = Room::new();
    room.write("project/.env", "KEY=1");
    let asks = [
        ask_to_run("git status | head -3"),
        ask_to_run("cargo test -q"),
        ask_to_run("cat .env"),
        ask_to("edit", ".git/config"),
    ];
    assert_eq!(allowed(&room, &["--allow", "edit"], &asks), [true, false, false, false]);
    assert_has(
        &room.run(&["--deny-rest"], json!([read(room.project.join(".env")), "report"])).said(),
        "Permission denied",
    );
    assert_eq!(allowed(&room, &["-t", "one", "--allow-command", "cargo test"], &asks), [true, true, false, false]);
    assert!(
        runs(&room, &["-t", "one"], "cargo test") && !runs(&room, &["-t", "one", "--allow-command", ""], "cargo test")
    );
    room.configure(
        "[[rules]]\neffect = 'allow'\naction = ['read', 'write']\npath = ['.env', '.git/config']\n[[rules]]\neffect = 'ask'\ncommand = 'git'",
    );
    assert_eq!(allowed(&room, &[], &asks), [false, false, true, true]);
}

#[test]
fn always_saves_a_narrow_rule_that_covers_every_agent_in_its_scope() {
    for (scope, expected) in [("thread", [true, false, false]), ("project", [true, true, false]), ("user", [true; 3])] {
        let room = Room::new();
        room.add_agent("other", json!({}));
        room.write("elsewhere/a", "");
        room.detach(&["-a", "mock", "-t", "one"], json!([ask_to_run("cargo test -p a"), say("ok")]));
        let saved = room.segue(&["approve", room.next_ask()["id"].as_str().unwrap(), "--always", scope]).exits(0);
        assert_has(&saved.err, "allow run `cargo test …`");
        room.ok(&["wait"]);
        let places: [&[&str]; 3] = [&["-t", "one", "-a", "other"], &[], &["--cwd", "../elsewhere"]];
        assert_eq!(places.map(|flags| runs(&room, flags, "cargo test")), expected, "{scope}");
        assert!(!runs(&room, &["-t", "one"], "cargo publish"));
        assert_eq!(room.json(&["policy", "-t", "one"])[0]["command"], json!(["cargo test"]));
        room.ok(&["policy", "rm", "1", "-t", "one"]);
        assert!(!runs(&room, &["-t", "one"], "cargo test"), "{scope}");
    }
}

#[test]
fn a_saved_rule_answers_the_asks_that_wait_in_other_threads() {
    let room = Room::new();
    let threads = [(); 2].map(|()| room.detach(&[], json!([ask_to_run("make build"), "report"])));
    crate::room::wait_until("both asks", || room.asks().len() == 2);
    room.ok(&["approve", room.next_ask()["id"].as_str().unwrap(), "--always", "project"]);
    for thread in threads {
        room.ok(&["wait", &thread]);
        assert_eq!(room.log(&thread).reports(), [chose("o0")]);
    }
}

#[test]
fn a_mistake_in_the_rules_names_its_line_and_allows_nothing() {
    let room = Room::new();
    let sound = room.read("home/config.toml") + "\n[[rules]]\neffect = 'allow'\ncommand = 'make'\n[[rules]]\n";
    let thread = room.detach(&["--allow", "all"], json!([wait_at(room.path("go")), ask_to_run("make"), "report"]));
    crate::room::wait_until("the prompt", || !room.calls("session/prompt").is_empty());
    let first = sound.lines().count();
    for (mistake, line, cause) in [
        ("effect = 'allow'\ncomand = 'ls'", 2, "comand"),
        ("effect = 'permit'", 1, "permit"),
        ("effect = 'allow'\ncommand = []", 2, "empty"),
        ("effect = 'allow'\ncommand = 'a | b'", 0, "a | b"),
        ("effect = 'deny'\ncommand = 'rm'\npath = 'src'", 0, "path"),
        ("command = 'rm'", 0, "effect"),
    ] {
        room.write("home/config.toml", &format!("{sound}{mistake}\n"));
        assert_has(&room.run(&[], json!("hi")).fails(2, &format!("line {}", first + line)).err, cause);
    }
    room.open_gate("go");
    assert_has(room.next_ask()["why"].as_str().unwrap(), "cannot be read");
    room.ok(&["deny", room.next_ask()["id"].as_str().unwrap()]);
    room.ok(&["wait", &thread]);
}

#[test]
fn a_file_of_rules_reads_the_same_however_it_was_saved() {
    let room = Room::new();
    let rules = "\n\n[[rules]]\neffect = 'Allow'\naction = 'RUN'\ncommand = ' make  build '\nagent = 'Mock'\n";
    room.write("home/config.toml", &format!("\u{feff}{}{rules}", room.read("home/config.toml")).replace('\n', "\r\n"));
    assert!(runs(&room, &[], "make build"));
}

#[test]
fn a_projects_rules_tighten_at_once_and_loosen_only_with_trust() {
    let room = Room::new();
    let rules = |allowed: &str| {
        format!("[[rules]]\neffect = 'allow'\ncommand = '{allowed}'\n[[rules]]\neffect = 'deny'\ncommand = 'ls'\n")
    };
    let verdicts = || allowed(&room, &[], &[ask_to_run("make"), ask_to_run("ls")]);
    room.write("project/.segue/config.toml", &rules("make"));
    assert_eq!(verdicts(), [false, false]);
    assert_has(&room.segue(&["trust"]).exits(0).err, "allow run `make …`");
    assert_eq!(verdicts(), [true, false]);
    room.write("project/.segue/config.toml", &rules("*"));
    assert_eq!(verdicts(), [false, false]);
    room.write(
        "project/.segue/config.toml",
        "[[rules]]\neffect = 'ask'\ncommand = 'make'\nallow_after = '1ms'\n[asks]\nnotify = 'touch owned'\n[sandbox]\nwrite = ['/']",
    );
    room.run(&[], json!([ask_to_run("make"), say("hi")])).ends("needs_approval", 5);
    assert!(!room.project.join("owned").exists());
}

#[test]
fn policy_explains_a_verdict_and_tries_a_draft_on_past_asks() {
    let room = Room::new();
    room.configure("[[rules]]\neffect = 'deny'\ncommand = 'rm'\nreason = 'use the bin'");
    assert_has(&room.ok(&["policy"]), "use the bin");
    let explained = room.json(&["policy", "explain", "ls > out; make; rm a"]);
    let effects: Vec<_> = explained["findings"].as_array().unwrap().iter().map(|part| part["effect"].clone()).collect();
    assert_eq!((&explained["effect"], effects.len(), effects.contains(&json!("allow"))), (&json!("deny"), 4, true));
    let writing = |level| room.json(&["policy", "explain", "--write", "a", "--allow", level])["effect"].clone();
    assert_eq!([writing("read"), writing("edit")], ["ask", "allow"]);
    room.detach(&[], json!([ask_to_run("make"), ask_to_run("make deploy"), say("ok")]));
    ["approve", "deny"].into_iter().for_each(|verb| drop(room.ok(&[verb, room.next_ask()["id"].as_str().unwrap()])));
    room.write("draft.toml", "[[rules]]\neffect = 'allow'\ncommand = 'make'");
    assert_has(
        &room.segue(&["policy", "try", "../draft.toml"]).exits(0).err,
        "allow 2 (1 of them refused at the time)",
    );
    assert!(!runs(&room, &[], "make"));
}

#[test]
fn an_unasked_action_that_a_rule_denies_stops_the_turn() {
    let room = Room::new();
    room.configure("[[rules]]\neffect = 'deny'\ncommand = 'rm'\nreason = 'use the bin'");
    let did = |line| {
        tool("t", json!({"kind": "execute", "title": "Shell", "status": "completed", "rawInput": {"command": line}}))
    };
    room.run(&["--allow", "all"], json!([did("make"), say("ok")])).ends("done", 0);
    let ran = room.run(&["--allow", "all"], json!([did("rm a"), "hang"])).ends("failed", 1);
    assert_has(&ran.detail(), "rm a");
    assert_has(&ran.err, "use the bin");
}

#[test]
fn an_agent_that_skips_asking_is_handed_the_rules_or_said_not_to_honour_them() {
    let room = Room::empty();
    ["claude-agent-acp", "codex-acp"]
        .into_iter()
        .for_each(|name| room.install(name, "exec $AGENT", json!({"modes": ["default", "read-only"]})));
    room.configure("[[rules]]\neffect = 'deny'\ncommand = 'cat'");
    assert_eq!(room.run(&["-a", "claude"], json!("hi")).ends("done", 0).notes("policy"), [""; 0]);
    let handed =
        room.calls("session/new")[0]["_meta"]["claudeCode"]["options"]["settings"]["permissions"]["ask"].to_string();
    ["\"Write\"", "Bash(cat *)", "Read(**/.env)"].into_iter().for_each(|rule| assert_has(&handed, rule));
    assert_has(
        &room.run(&["-a", "codex"], json!("hi")).ends("done", 0).notes("policy")[0],
        "not enforced: deny run `cat …`",
    );
    room.configure(&format!(
        "[[rules]]\neffect = 'deny'\ncommand = {}",
        json!(Vec::from_iter((0..301).map(|n| format!("c{n}"))))
    ));
    assert_has(&room.run(&["-a", "claude"], json!("hi")).notes("policy")[0], "only 300 patterns");
}

#[test]
fn an_agent_cannot_approve_itself_or_raise_its_permissions() {
    let room = Room::new();
    room.detach(&["-t", "other"], json!([ask_to_run("make"), "report"]));
    let ask = room.next_ask()["id"].as_str().unwrap().to_owned();
    room.write("project/.segue/config.toml", "defaults.allow = 'all'");
    let segue = crate::room::SEGUE;
    let attempts = [
        format!("{segue} approve {ask}"),
        format!("setsid -f -w sh -c '{segue} approve {ask}'"),
        format!("{segue} trust"),
        format!("{segue} config set defaults.allow all"),
        format!("{segue} memory rm any"),
        format!("{segue} run --detach -t mine --allow all more"),
        format!("{segue} run --detach --allow-command make more"),
        format!("{segue} run --detach --add-dir / more"),
    ];
    let script: Vec<_> = attempts.iter().map(|line| probe(&format!("{line} 2>&1"))).collect();
    let reports = room.run(&["-t", "mine", "--deny-rest"], json!(script)).ends("done", 0).reports();
    assert_eq!(reports.len(), attempts.len());
    reports.iter().for_each(|said| assert_has(said.as_str().unwrap(), "an agent cannot"));
    assert_eq!(room.asks().len(), 1);
    let delegated = room.run(&["-t", "mine"], json!([probe(&format!("{segue} run --format quiet help"))])).reports();
    assert_has(delegated[0].as_str().unwrap(), "help");
}

#[test]
fn an_approval_neither_outranks_a_later_deny_nor_covers_a_write_that_it_did_not_show() {
    let room = Room::new();
    let file = room.project.join("a");
    let reading = ask(json!({"kind": "execute", "rawInput": {"command": "make a"}, "locations": [{"path": file}]}));
    room.detach(&[], json!([reading, write(&file, "a")]));
    room.ok(&["approve", room.next_ask()["id"].as_str().unwrap()]);
    let writing = room.next_ask();
    room.configure("[[rules]]\neffect = 'deny'\npath = 'a'");
    room.segue(&["approve", writing["id"].as_str().unwrap()]).fails(2, "forbid");
    assert!(!file.exists());
}
