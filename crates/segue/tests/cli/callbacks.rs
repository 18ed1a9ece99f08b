//! The files and terminals that Segue offers to agents.

use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::json;

use crate::room::{Room, assert_has, wait_until};
use crate::script::*;

const ALL: [&str; 2] = ["--allow", "all"];

#[test]
fn nothing_leads_out_of_the_root_even_when_all_is_allowed() {
    let room = Room::new();
    room.write("outside/secret", "hidden");
    let inside = |name| room.project.join(name);
    symlink(room.path("outside"), inside("link")).unwrap();
    symlink("../outside/new", inside("dangling")).unwrap();
    symlink("loop", inside("loop")).unwrap();
    let paths = [
        room.path("outside/secret"),
        inside("../outside/secret"),
        inside("link/secret"),
        inside("no/../../outside/secret"),
        inside("link/../x"),
        inside("dangling"),
        inside("loop"),
    ];
    let mut script: Vec<_> =
        paths.iter().flat_map(|path| [read(path), json!("report"), write(path, "x"), json!("report")]).collect();
    script.extend([call("terminal/create", json!({"command": "touch new", "cwd": inside("link")})), json!("report")]);
    let reports = room.run(&ALL, json!(script)).reports();
    assert_eq!(reports.len(), 15);
    reports.iter().for_each(|report| assert_has(report["message"].as_str().unwrap(), "outside"));
    assert_eq!(
        (room.read("outside/secret"), room.path("outside/new").exists(), room.path("x").exists()),
        ("hidden".into(), false, false)
    );
    let widened = room.run(&["--add-dir", "../outside"], json!([read(inside("link/secret")), "report"]));
    assert_eq!(widened.reports(), [json!({"content": "hidden"})]);
}

#[test]
fn the_root_is_the_whole_worktree() {
    let room = Room::new();
    room.write("project/.git/HEAD", "");
    room.write("project/src/keep", "");
    room.run(&["--cwd", "src", "--allow", "edit"], json!([write(room.project.join("top.txt"), "x")])).ends("done", 0);
    assert_eq!(room.read("project/top.txt"), "x");
}

#[test]
fn callbacks_pass_the_policy_and_can_be_turned_off() {
    let room = Room::new();
    let script = json!([
        write(room.project.join("a"), "x"),
        "report",
        call("terminal/create", json!({"command": "touch b"})),
        "report"
    ]);
    let ran = room.run(&[], script.clone()).ends("needs_approval", 5);
    ran.reports().iter().for_each(|report| assert_has(report["message"].as_str().unwrap(), "Permission denied"));
    room.ok(&["config", "set", "agents.mock.offer", r#"["read"]"#]);
    assert!(room.run(&ALL, script).reports().iter().all(|report| report["code"] == -32601));
    assert_eq!(std::fs::read_dir(&room.project).unwrap().count(), 0);
    let offered: Vec<_> = room.calls("initialize").iter().map(|params| json!({"fs": params["clientCapabilities"]["fs"], "terminal": params["clientCapabilities"]["terminal"]})).collect();
    let offer = |more| json!({"fs": {"readTextFile": true, "writeTextFile": more}, "terminal": more});
    assert_eq!(offered, [offer(true), offer(false)]);
}

#[test]
fn an_approval_covers_the_callback_that_carries_it_out_and_nothing_else() {
    let room = Room::new();
    let file = room.project.join("a");
    let wrapped =
        json!({"command": "/bin/sh", "args": ["-c", format!("cd '{}' && printenv HOME", room.project.display())]});
    let script = json!([
        ask_to("edit", &file),
        write(&file, "once"),
        ask_to_run("printenv HOME"),
        run_in_terminal(wrapped),
        write(&file, "twice")
    ]);
    let thread = room.detach(&[], script);
    for (verb, title) in [("approve", "edit"), ("approve", "Shell"), ("deny", "Write /")] {
        let ask = room.next_ask();
        assert_has(ask["title"].as_str().unwrap(), title);
        assert_eq!(ask["patch"].as_str().is_some_and(|patch| patch.contains("-once\n")), verb == "deny");
        room.ok(&[verb, ask["id"].as_str().unwrap()]);
    }
    room.ok(&["wait"]);
    assert_eq!(
        (room.read("project/a"), room.log(&thread).reports()[0]["output"].clone()),
        ("once".into(), json!(format!("{}\n", room.dir.display())))
    );
}

#[test]
fn a_missing_file_is_an_error_in_known_words_and_its_directories_are_made() {
    let room = Room::new();
    let file = room.project.join("new/dir/file.txt");
    let part = call("fs/read_text_file", json!({"path": file, "line": 2, "limit": 1}));
    let reports = room
        .run(&["--allow", "edit"], json!([read(&file), "report", write(&file, "a\r\nb\r\nc"), part, "report"]))
        .reports();
    assert_eq!(
        reports,
        [
            json!({"code": -32002, "message": format!("Resource not found: {}", file.display())}),
            json!({"content": "b\r\n"})
        ]
    );
}

#[test]
fn a_write_keeps_modes_and_links_and_odd_files_are_refused() {
    let room = Room::new();
    room.write("project/run.sh", "old");
    let inside = |name| room.project.join(name);
    std::fs::set_permissions(inside("run.sh"), std::fs::Permissions::from_mode(0o750)).unwrap();
    std::fs::write(inside("latin1"), b"caf\xe9").unwrap();
    symlink(inside("run.sh"), inside("alias")).unwrap();
    let script = json!([write(inside("alias"), "new"), {"shell": "mkfifo pipe"}, read(inside("pipe")), "report", read(inside("latin1")), "report", write(&room.project, "x"), "report"]);
    let messages = json!(room.run(&ALL, script).reports()).to_string();
    ["not a plain file", "not UTF-8", "cannot write"].iter().for_each(|part| assert_has(&messages, part));
    assert_eq!((room.read("project/run.sh"), inside("alias").is_symlink()), ("new".into(), true));
    assert_eq!(inside("run.sh").metadata().unwrap().permissions().mode() & 0o777, 0o750);
    assert_eq!(std::fs::read_dir(&room.project).unwrap().count(), 4);
}

#[test]
fn a_terminal_takes_a_shell_line_or_a_program_with_arguments() {
    let room = Room::new();
    let script = json!([
        run_in_terminal(json!({"command": "echo $WHO && pwd >&2; exit 3", "env": [{"name": "WHO", "value": "me"}]})),
        run_in_terminal(json!({"command": "echo", "args": ["$HOME; ls"]})),
        run_in_terminal(json!({"command": "no-such-program", "args": ["x"]})),
        run_in_terminal(json!({"command": "printf aéé", "outputByteLimit": 3})),
        terminal("output"),
        "report",
    ]);
    let reports = room.run(&ALL, script).ends("done", 0).reports();
    let ended = |output: &str, code, truncated| json!({"output": output, "truncated": truncated, "exitStatus": {"exitCode": code, "signal": null}});
    assert_eq!(reports[0], ended(&format!("me\n{}\n", room.project.display()), 3, false));
    assert_eq!(reports[1], ended("$HOME; ls\n", 0, false));
    assert_eq!(reports[2], ended("no-such-program x: No such file or directory (os error 2)\n", 127, false));
    assert_eq!((&reports[3], &reports[4]["code"]), (&ended("é", 0, true), &json!(-32002)));
}

#[test]
fn the_policy_sees_the_whole_shell_line() {
    let room = Room::new();
    room.detach(&[], json!([call("terminal/create", json!({"command": "ls && rm -rf x"}))]));
    assert_eq!(room.next_ask()["command"], "ls && rm -rf x");
}

#[test]
fn killing_a_terminal_ends_its_tree_and_keeps_its_output() {
    let room = Room::new();
    let create = call("terminal/create", json!({"command": "sleep 1000 & echo up; touch ../up; wait"}));
    let mut running = room.start(
        &ALL,
        json!([
            create,
            wait_at(room.path("up")),
            terminal("kill"),
            terminal("output"),
            "report",
            wait_at(room.path("go"))
        ]),
    );
    running.until("agent_message_chunk");
    assert!(room.pids("1000").is_empty());
    room.open_gate("go");
    let expected = json!({"output": "up\n", "truncated": false, "exitStatus": {"exitCode": null, "signal": "SIGTERM"}});
    assert_eq!(running.finish().reports(), [expected]);
}

#[test]
fn cancelling_a_turn_ends_its_commands() {
    let room = Room::new();
    room.detach(&ALL, json!([run_in_terminal(json!({"command": "sleep", "args": ["1000"]}))]));
    wait_until("the command", || room.pids("1000").len() == 1);
    room.ok(&["cancel"]);
    assert_eq!((room.pids("1000").len(), room.pids("scripted-agent").len()), (0, 1));
}

#[test]
fn a_flood_of_output_is_bounded_in_the_log_and_ends_right_for_the_agent() {
    let room = Room::new();
    let ran = room.run(
        &ALL,
        json!([run_in_terminal(json!({"command": "yes | head -c 50000000; echo end", "outputByteLimit": 6}))]),
    );
    assert_eq!(ran.reports()[0]["output"], "y\nend\n");
    assert!(ran.out.len() < 8 << 20 && ran.out.contains("is not logged"));
}

#[test]
fn only_a_persons_yes_to_that_very_path_leads_out_of_the_root() {
    let room = Room::new();
    room.run(&["--allow", "edit"], json!([write(room.path("a"), "x"), say("Done.")])).ends("needs_approval", 5);
    room.detach(&[], json!([ask_to("edit", room.path("a")), write(room.path("a"), "x"), write(room.path("b"), "x")]));
    room.ok(&["approve", room.next_ask()["id"].as_str().unwrap()]);
    room.ok(&["wait"]);
    assert_eq!((room.read("a"), room.path("b").exists()), ("x".into(), false));
}

#[test]
fn nothing_overtakes_a_write_whose_reply_is_not_awaited() {
    let room = Room::new();
    let request = |id, step: serde_json::Value| json!({"jsonrpc": "2.0", "id": id, "method": step["call"]["method"], "params": step["call"]["params"]});
    let frames = format!("{}\n{}\n", request("w", write("a", "new")), request("r", read("a")));
    let ran = room.run(&ALL, json!([{"raw": frames}])).ends("done", 0);
    assert_eq!((ran.of("file_written").len(), room.read("project/a")), (1, "new".into()));
    wait_until("the read", || room.journal().iter().any(|frame| frame["result"]["content"] == "new"));
}

#[test]
fn new_files_follow_the_callers_umask() {
    let room = Room::new();
    for (umask, mode) in [("077", 0o600), ("002", 0o664)] {
        let script = json!([write(format!("{umask}/a"), "x"), {"shell": format!("touch {umask}/b")}]);
        let line = format!("umask {umask}; exec {} run --allow edit \"$0\"", crate::room::SEGUE);
        crate::room::finish(room.command_of("/bin/sh".as_ref(), &["-c", &line, &script.to_string()]).spawn().unwrap())
            .exits(0);
        let modes =
            ["a", "b"].map(|name| room.project.join(umask).join(name).metadata().unwrap().permissions().mode() & 0o777);
        assert_eq!(modes, [mode; 2]);
    }
}
