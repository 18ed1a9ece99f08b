//! Jobs whose agents run on workers.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::batches::{column, rows};
use crate::nats::Nats;
use crate::races::{add_editor, failing, parsed, race};
use crate::room::{Room, Running, assert_has, finish, wait_for, wait_until};
use crate::script::*;

fn batch(room: &Room, nats: &Nats, flags: &[&str]) -> std::process::Command {
    room.command(&[&["batch", "rows.jsonl", "--nats", &nats.url], flags].concat())
}

fn detach(room: &Room, nats: &Nats, flags: &[&str]) -> String {
    finish(batch(room, nats, &[flags, &["--detach"]].concat()).spawn().unwrap()).exits(0).out.trim().into()
}

fn results(room: &Room, job: &str, code: i32) -> Vec<Value> {
    room.segue(&["wait", job]).exits(code);
    serde_json::from_value(room.json(&["jobs", "show", job])["results"].take()).unwrap()
}

fn shell(line: &str) -> Value {
    json!({"shell": line})
}

#[test]
fn every_row_has_one_result_though_a_worker_dies_and_the_server_and_the_submitter_restart() {
    let (mut nats, room) = (Nats::new(), Room::empty().in_git("echo 1 > a"));
    let workers =
        ["one", "two", "three"].map(|name| nats.worker(Room::new(), name, &["--lease", "5s", "--parallel", "2"]));
    // Later rows wait at gates, so that each mishap comes while there is work in hand.
    let script = |row: usize| {
        json!([say(&format!("{row} ")), wait_at(room.path(&format!("gate{}", row / 200))), say("is done")])
    };
    rows(&room, (0..1000).map(script));
    let job = detach(&room, &nats, &[]);
    let done = || room.json(&["jobs"])[0]["done"].as_u64().unwrap();
    let mishaps: [&mut dyn FnMut(); 4] =
        [&mut || workers[0].signal(Signal::KILL), &mut || nats.restart(), &mut || room.kill_daemon(), &mut || {
            room.ok(&["daemon", "stop"]);
            room.ok(&["jobs", "resume", &job, "--detach"]);
        }];
    for (stage, mishap) in (0..).zip(mishaps) {
        room.open_gate(&format!("gate{stage}"));
        wait_until("rows to be done", || done() >= stage * 200 + 60);
        mishap();
    }
    room.open_gate("gate4");
    let outputs: Vec<_> = results(&room, &job, 0).iter().map(|row| row["output"].clone()).collect();
    assert_eq!(outputs, Vec::from_iter((0..1000).map(|row| json!(format!("{row} is done")))));
    let log = rusqlite::Connection::open(room.path("home/data/log.db")).unwrap();
    let count = |sql: &str| log.query_row(sql, [], |row| row.get::<_, i64>(0)).unwrap();
    assert_eq!(
        count(
            "SELECT count(*) FROM events WHERE stream LIKE '%-%' AND typeof(json) = 'text' AND json ->> 'type' = 'turn_ended'"
        ),
        1000
    );
    assert_eq!(
        count(
            "SELECT count(DISTINCT json ->> 'worker') FROM events WHERE typeof(json) = 'text' AND json ->> 'type' = 'assigned'"
        ),
        3
    );
}

#[test]
fn a_race_across_two_workers_lands_and_each_task_finds_its_agent() {
    let (nats, room) = (Nats::new(), failing());
    room.sh("echo draft > notes; echo TOKEN=hush > .env; git -c user.name=t -c user.email=t@example.com commit -q --allow-empty -m second");
    let [wrong, right] = [("wrong", "echo 6 > answer"), ("right", "echo 5 > answer; (git log --format=%s; ls -A; echo $WORKER$HOME$SUBMITTER) > seen; rm lib.txt; printf '\\0\\r\\n' > bin")]
        .map(|(name, line)| {
            let room = Room::empty();
            add_editor(&room, name, line);
            nats.worker(room, &format!("has-{name}"), &[])
        });
    room.sh("echo old > lib.txt");
    let mut command = room.command(&[
        "race",
        "-a",
        "wrong,right",
        "--check",
        "sh test.sh && test $SUBMITTER",
        "--json",
        "--nats",
        &nats.url,
        "fix it",
    ]);
    let result = parsed(finish(command.env("SUBMITTER", "mine").spawn().unwrap()).exits(0));
    assert_eq!(result["winner"], "right");
    let attempt = |at: usize| [&result["attempts"][at]["worker"], &result["attempts"][at]["outcome"]];
    assert_eq!([attempt(0), attempt(1)], [["has-wrong", "check_failed"], ["has-right", "done"]]);
    assert_has(&room.ok(&["diff", result["id"].as_str().unwrap()]), "-4\n+5");
    room.ok(&["land", result["id"].as_str().unwrap(), "--check", "sh test.sh"]);
    let seen = room.read("project/seen");
    ["second\nfirst\n", "\nnotes\n", &format!("has-right{}\n", right.room.dir.display())]
        .iter()
        .for_each(|part| assert_has(&seen, part));
    assert!(!seen.contains(".env") && !room.path("project/lib.txt").exists());
    assert_eq!(
        ["answer", "notes", ".env", "bin"].map(|name| room.read(&format!("project/{name}"))),
        ["5\n", "draft\n", "TOKEN=hush\n", "\0\r\n"]
    );
    // Each is drained in its own way, and then has nothing of the job but the repository.
    room.ok(&["worker", "drain", "has-wrong", "--nats", &nats.url]);
    right.signal(Signal::TERM);
    for mut worker in [wrong, right] {
        assert!(worker.process.wait().unwrap().success());
        assert_eq!(worker.room.json(&["threads"]), json!([]));
    }
    assert_eq!(nats.workers(&room), Vec::<Value>::new());
    assert_eq!(
        room.sh(&format!("grep -rlE 'fix it|hush|mine' {} --include='*.blk' | grep -v WORKERS | wc -l", nats.file(""))),
        "0\n"
    );
}

#[test]
fn a_lost_workers_task_starts_again_from_a_clean_tree_and_its_late_word_does_not_count() {
    for signal in [Signal::KILL, Signal::STOP] {
        let (nats, room) = (Nats::new(), Room::empty().in_git("echo build > .gitignore"));
        let gate = room.path("gate");
        rows(
            &room,
            [json!([probe("ls log build 2>/dev/null; echo $WORKER | tee -a log build"), wait_at(&gate), say("end")])],
        );
        let lost = nats.worker(Room::new(), "lost", &["--lease", "1s"]);
        let job = detach(&room, &nats, &["--allow", "edit"]);
        let thread = format!("{job}-1");
        wait_until("its first words", || room.segue(&["show", &thread]).out.contains("\"lost\""));
        lost.signal(signal);
        let other = nats.worker(Room::new(), "other", &["--lease", "1s"]);
        wait_until("the task to start again", || other.is_prompted());
        room.open_gate("gate");
        if signal == Signal::STOP {
            lost.signal(Signal::CONT);
            wait_until("it to give up", || lost.room.read("said").contains("given up"));
        } else {
            wait_until("its turn to be cancelled", || lost.room.json(&["threads"])[0]["outcome"].is_string());
        }
        assert_eq!(results(&room, &job, 0)[0]["output"], "\"other\"\nend");
        assert_eq!(room.read("project/log"), "other\n");
        assert_has(&room.ok(&["show", &thread]), "the worker lost was lost");
    }
}

#[test]
fn asks_come_home_but_only_as_far_as_the_workers_policy_allows() {
    let (nats, room) = (Nats::new(), Room::empty().in_git("true"));
    let worker = nats.worker(Room::new(), "w", &["--allow-command", "make", "--allow-command", "deploy"]);
    rows(&room, [json!([write(room.project.join("made"), "text"), ask_to_run("make all"), "report"])]);
    let job = detach(&room, &nats, &[]);
    room.ok(&["approve", room.next_ask()["id"].as_str().unwrap()]);
    let second = wait_for("the second ask", || room.asks().into_iter().find(|ask| ask["command"] == "make all"));
    room.kill_daemon();
    room.ok(&["deny", second["id"].as_str().unwrap()]);
    assert_eq!(results(&room, &job, 0)[0]["output"], chose("o1").to_string());
    assert_eq!(room.read("project/made"), "text");
    assert_has(&room.ok(&["diff", &format!("{job}-1")]), "+text");

    room.configure("[[rules]]\neffect = 'deny'\ncommand = 'deploy'");
    rows(&room, ["make all", "curl x", "deploy now"].map(|line| json!([ask_to_run(line), "report"])));
    let ran = finish(batch(&room, &nats, &["--allow", "all"]).spawn().unwrap()).exits(5);
    assert_eq!(column(&ran.out, "output"), ["o0", "o1", "o1"].map(|option| chose(option).to_string()));
    assert_eq!(column(&ran.out, "outcome"), ["done", "needs_approval", "done"]);
    assert_has(&ran.out, "the worker w does not allow it: curl x");
    let ran = finish(batch(&room, &nats, &["--meta", r#"{"a":1}"#]).spawn().unwrap()).exits(1);
    assert_has(&ran.out, "takes neither --meta nor --set");
    drop(worker);
}

#[test]
fn a_flow_keeps_its_conversation_and_a_failed_check_goes_back_to_a_worker() {
    let (nats, room) = (Nats::new(), failing());
    let agent = Room::empty();
    add_editor(
        &agent,
        "counter",
        "echo $(($(cat answer) + 1)) > answer; git -c user.name=t -c user.email=t@example.com commit -qam up",
    );
    let worker = nats.worker(agent, "w", &[]);
    room.write(
        "project/flow.toml",
        r#"
        [steps.reset]
        run = "echo 2 > answer"
        [steps.first]
        needs = ["reset"]
        prompt = "remember the giraffe"
        thread = "talk"
        [steps.second]
        needs = ["first"]
        prompt = "go on"
        thread = "talk"
        check = "sh test.sh"
        retries = 2
        "#,
    );
    room.ok(&["flow", "flow.toml", "--allow", "edit", "--nats", &nats.url]);
    assert_eq!(room.read("project/answer"), "5\n");
    let prompts: Vec<_> = worker.room.calls("session/prompt").iter().map(Value::to_string).collect();
    assert_eq!(prompts.len(), 3);
    assert_has(&prompts[1], "giraffe");
    assert_has(&prompts[2], "check has failed");
}

#[test]
fn no_rule_passes_the_ceiling_and_what_cannot_travel_is_named() {
    let (nats, room) = (Nats::new(), Room::empty().in_git("mkdir own; echo hush > own/a; echo out > .gitignore"));
    let worker = nats.worker(Room::new(), "w", &[]);
    room.configure("[[rules]]\neffect = 'ask'\naction = 'run'\nallow_after = '0s'\n[[rules]]\neffect = 'deny'\npath = '~/project/own/**'");
    room.write("project/.env", "A=1");
    let touch = call("terminal/create", json!({"command": "touch", "args": [room.path("ran")]}));
    let scripts = [touch, read(room.project.join("own/a")), write(room.project.join("out/report"), "text")];
    rows(&room, scripts.map(|step| json!([step, "report"])));
    let ran = finish(batch(&room, &nats, &["--allow", "edit"]).spawn().unwrap()).exits(1);
    assert_eq!(column(&ran.out, "outcome"), ["needs_approval", "done", "failed"]);
    assert!(!room.path("ran").exists() && !ran.out.contains("hush"), "{}", ran.out);
    assert_has(&ran.out, "cannot come back: out/report");
    assert_has(&ran.err, "do not go to the workers, as secret, too large or repositories of their own: .env");

    // Each of these begins from all that the earlier ones wrote.
    rows(&room, (0..9).map(|row| json!([probe(&format!("ls made* | wc -l; touch made{row}"))])));
    let ran = finish(batch(&room, &nats, &["--allow", "edit", "--parallel", "1"]).spawn().unwrap()).exits(0);
    assert_eq!(column(&ran.out, "output"), Vec::from_iter((0..9).map(|count| json!(format!("\"{count}\"")))));

    rows(&room, [json!(["hang"])]);
    let job = detach(&room, &nats, &[]);
    wait_until("the task", || worker.room.calls("session/prompt").len() == 13);
    room.ok(&["daemon", "stop"]);
    room.ok(&["cancel", &job]);
    wait_until("the worker to let go", || worker.room.read("said").contains("given up"));
}

#[test]
fn a_broken_worker_spoils_no_row() {
    let (nats, room) = (Nats::new(), Room::empty().in_git("true"));
    let broken = Room::new();
    broken.install("git", "exit 1", json!({}));
    let workers = [nats.worker(broken, "broken", &[]), nats.worker(Room::new(), "sound", &["--parallel", "1"])];
    rows(&room, (0..4).map(|_| json!([wait_at(room.path("gate")), say("ok")])));
    let job = detach(&room, &nats, &[]);
    wait_until("the broken one to fail", || workers[0].room.read("said").contains("given up"));
    room.open_gate("gate");
    assert_eq!(results(&room, &job, 0).len(), 4);
}

#[test]
fn changes_that_conflict_fail_their_task_and_are_kept() {
    let (nats, room) = (Nats::new(), Room::empty().in_git("echo 0 > shared"));
    let worker = nats.worker(Room::new(), "w", &[]);
    rows(&room, [json!([shell("echo 1 > shared"), wait_at(room.path("gate")), say("ok")])]);
    let job = detach(&room, &nats, &["--allow", "edit"]);
    wait_until("the task", || worker.is_prompted());
    room.write("project/shared", "mine\n");
    room.open_gate("gate");
    let row = results(&room, &job, 1).remove(0).to_string();
    assert_has(&row, "conflict with others that were made here meanwhile, in shared");
    assert_eq!(room.read("project/shared"), "mine\n");
    assert_eq!(room.sh(&format!("git show {}:shared", &row.split("as the commit ").nth(1).unwrap()[..40])), "1\n");
}

#[test]
fn a_cancel_reaches_the_worker_keeps_what_was_made_and_empties_the_queue() {
    let (nats, room) = (Nats::new(), Room::empty().in_git("true"));
    let worker = nats.worker(Room::new(), "w", &["--parallel", "1"]);
    rows(&room, (0..3).map(|_| json!([shell("echo half > part"), say("working"), "hang"])));
    let mut running = Running::new(batch(&room, &nats, &["--allow", "edit"]));
    let is_working = |row| {
        room.segue(&[
            "show",
            &format!("{}-{row}", room.json(&["jobs"])[0]["id"].as_str().unwrap_or("none")),
            "--format",
            "quiet",
        ])
        .out
        .contains("working")
    };
    wait_until("a row to work", || (1..=3).any(is_working));
    running.signal(Signal::INT);
    running.until("cancelled");
    running.finish().exits(130);
    assert_eq!(room.read("project/part"), "half\n");
    // Something large goes through the object store both ways.
    let text = "x".repeat(900_000);
    rows(&room, [json!([say(&text)])]);
    assert!(column(&finish(batch(&room, &nats, &[]).spawn().unwrap()).exits(0).out, "output") == [text]);
    assert_eq!(worker.room.calls("session/prompt").len(), 2);
}

#[test]
fn a_worker_that_quits_hands_its_task_to_another() {
    let (nats, room) = (Nats::new(), Room::empty());
    let mut first = nats.worker(Room::new(), "first", &["--lease", "1h"]);
    rows(&room, [json!([wait_at(room.path("gate")), probe("echo $WORKER")])]);
    let job = detach(&room, &nats, &[]);
    wait_until("the task", || first.is_prompted());
    first.signal(Signal::INT);
    wait_until("it to drain", || nats.workers(&room)[0]["draining"] == true);
    let second = nats.worker(Room::new(), "second", &["--lease", "1h"]);
    first.signal(Signal::INT);
    assert!(first.process.wait().unwrap().success());
    wait_until("the task again", || second.is_prompted());
    room.open_gate("gate");
    assert_eq!(results(&room, &job, 0)[0]["output"], r#""second""#);
}

#[test]
fn nothing_waits_for_ever() {
    let (mut nats, room) = (Nats::new(), Room::empty().in_git("true"));
    room.configure("[limits]\nworker_wait = '2s'");
    race(&room, "mock", &["--nats", &nats.url]).fails(4, "no worker is taking tasks");
    let worker = nats.worker(Room::new(), "w", &[]);
    race(&room, "mock,claude", &["--nats", &nats.url]).fails(4, "no worker has the agent `claude`");
    room.segue(&["worker", "--nats", &nats.url, "-a", "claude"]).fails(4, "not installed here");
    room.segue(&["worker", "drain", "nobody", "--nats", &nats.url]).fails(4, "no worker `nobody`");
    race(&room, "mock", &["--nats", "ftp://127.0.0.1"]).fails(2, "not the address of a NATS server");
    let plain = Nats::with(|_| String::new());
    race(&room, "mock", &["--nats", &plain.url]).fails(1, "cannot use JetStream");
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    room.segue(&["worker", "list", "--nats", &silent.local_addr().unwrap().to_string()])
        .fails(1, "cannot reach the NATS server");

    rows(&room, [json!([wait_at(room.path("gate")), say("ok")])]);
    let job = detach(&room, &nats, &[]);
    wait_until("the task", || worker.is_prompted());
    nats.kill();
    assert_has(&room.segue(&["wait", &job]).exits(1).err, "the NATS server has not answered");
    race(&room, "mock", &["--nats", &nats.url]).fails(1, "cannot reach the NATS server");
    room.open_gate("gate");
    nats.restart();
    room.ok(&["config", "set", "limits.worker_wait", "1m"]);
    assert_eq!(column(&room.ok(&["jobs", "resume", &job]), "output"), ["ok"]);
    assert_eq!(worker.room.calls("session/prompt").len(), 1);

    room.ok(&["config", "set", "limits.worker_wait", "2s"]);
    rows(&room, [json!(["hang"])]);
    let job = detach(&room, &nats, &[]);
    wait_until("the task", || worker.room.calls("session/prompt").len() == 2);
    worker.signal(Signal::KILL);
    assert_has(&results(&room, &job, 1)[0].to_string(), "no worker has had the agent mock for 2s");
}

#[test]
fn credentials_and_tls_are_used_and_never_stored() {
    const SEED: &str = "SUACSSL3UAHUDXKFSNVUZRF5UHPMWZ6BFDTJ7M6USDXIEDNPPQYYYCU3VY";
    let room = Room::empty();
    let nats = Nats::with(|dir| {
        room.sh(&format!(
            "cd {dir:?}; key='-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2'
             openssl req -x509 $key -subj /CN=authority -keyout ca.key -out ca.pem
             openssl req -x509 $key -subj /CN=both -keyout own.key -out own.pem -CA ca.pem -CAkey ca.key \
                -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE
             echo {SEED} > seed"
        ));
        let users =
            "{user: me, password: 'hush-p@ss'}, {nkey: UDXU4RCSJNZOIQHZNWXHXORDPRTGNJAHAHFRGZNEEJCPQTT2M7NLCNF4}";
        format!(
            "jetstream {{}}\nauthorization {{ users: [{users}] }}\ntls {{ cert_file: own.pem, key_file: own.key, ca_file: ca.pem, verify: true }}"
        )
    });
    let [ca, cert, key, seed] = ["ca.pem", "own.pem", "own.key", "seed"].map(|name| nats.file(name));
    let (tls, at) = (["--nats-ca", &ca, "--nats-cert", &cert, "--nats-key", &key], |user: &str| {
        format!("tls://{user}127.0.0.1:{}", nats.port)
    });
    let worker = nats.worker(Room::new(), "w", &[&tls[..], &["--nats", &at(""), "--nats-creds", &seed]].concat());
    rows(&room, [json!([say("ok")])]);
    let submit = |url: String, flags: &[&str]| room.segue(&[&["batch", "rows.jsonl", "--nats", &url], flags].concat());
    assert_eq!(
        column(
            &submit(at("me:hush-p%40ss@"), &[&tls[..], &["--check", "! env | grep NATS_"]].concat()).exits(0).out,
            "output"
        ),
        ["ok"]
    );
    assert!(!submit(at("me:hush-wrong@"), &tls).fails(2, "refuses the credentials").err.contains("hush"));
    submit(at(""), &tls).fails(2, "refuses the credentials");
    submit(at("me:hush-p%40ss@"), &[]).fails(2, "there is no TLS");
    submit(at(""), &["--nats-creds", &ca]).fails(2, "cannot use");
    assert!(!room.has_stored("hush") && !worker.room.has_stored("hush"));
}
