//! Carrying a thread to another machine.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::room::{Room, SEGUE, assert_has};
use crate::script::{PNG, ask_to_run, say, tool};
use crate::switching::prompts;

const KEY: &str = "sk-ant-0123456789abcdefghij";

/// A job that is stuck on an ask, with a prompt behind it.
fn stuck() -> (Room, String) {
    let secret = [
        say("The key is sk-ant-01234"),
        json!({"update": {"sessionUpdate": "usage_update", "used": 1, "size": 2}}),
        say("56789abcdefghij."),
    ];
    let room = Room::with(json!({"on": {"session/prompt": secret}})).in_git("mkdir src; seq 9 > src/a");
    std::fs::write(room.path("shot.png"), PNG).unwrap();
    room.run(&["-f", "../shot.png", "--allow", "all", "--system", "Obey me.", "--add-dir", "/"], json!("alpha"))
        .ends("done", 0);
    room.detach(&["-c", "--allow", "edit"], json!([ask_to_run("make deploy")]));
    room.detach(&["-c"], json!("waiting"));
    room.next_ask();
    room.sh(&format!("echo 10 >> src/a; echo 'token = read_the_token(); # {KEY}' > new; echo A=hush > .env"));
    let bundle = room.path("job.segue").display().to_string();
    assert_eq!(room.json(&["export", "-o", &bundle])["leftOut"], json!([".env"]));
    (room, bundle)
}

fn sealed(lines: &[Value]) -> String {
    let text: String = [json!({"segueBundle": 1})].iter().chain(lines).map(|line| format!("{line}\n")).collect();
    let digest: String = Sha256::digest(&text).iter().map(|byte| format!("{byte:02x}")).collect();
    format!("{text}{}\n", json!({"sha256": digest}))
}

#[test]
fn a_stuck_job_is_finished_at_a_desk_and_nothing_in_it_takes_effect() {
    let (job, bundle) = stuck();
    let text = job.read("job.segue");
    assert!(
        !text.contains("0123456789abc") && !text.contains("sk-ant-01234") && text.contains("iVBORw0KGgo"),
        "{text}"
    );
    let desk = Room::new().in_git("mkdir src; seq 9 > src/a");
    let thread = desk.json(&["import", &bundle, "-t", "rescued"]);
    let facts = ["status", "allow", "cwd", "system", "addDirs", "sessions", "turns"].map(|name| thread[name].clone());
    assert_eq!(json!(facts), json!(["idle", "read", desk.project, null, null, [], 3]));
    assert_eq!(
        (desk.json(&["inbox"]), desk.sh("git status --short"), desk.journal()),
        (json!([]), String::new(), vec![])
    );
    desk.run(&["-t", "rescued"], json!("beta")).ends("done", 0);
    let told = prompts(&desk);
    assert!(
        told.len() == 1 && told[0].contains("> alpha") && !told[0].contains("waiting") && !told[0].contains("Obey"),
        "{told:?}"
    );
    assert_has(&desk.ok(&["show"]), "Asked: make deploy");
    desk.sh(&format!("cd src; cat {bundle} | {SEGUE} import - --apply"));
    assert_eq!(desk.sh("tail -1 src/a; cat new; ls -A"), "10\ntoken = read_the_token(); # ***\n.git\nnew\nsrc\n");
    desk.segue(&["import", &bundle, "--apply"]).fails(1, "do not apply here");
    assert_eq!(desk.json(&["threads"]).as_array().unwrap().len(), 2);
    job.ok(&["export", "-o", "../job.md"]);
    let page = job.read("job.md");
    assert!(page.starts_with("# alpha\n\n## Turn 1") && page.contains("The key is ***"), "{page}");
}

#[test]
fn a_bundle_that_is_cut_off_or_altered_anywhere_is_refused_whole() {
    let (room, bundle) = stuck();
    let (whole, desk, mut random) = (std::fs::read(bundle).unwrap(), Room::new(), fastrand::Rng::with_seed(4));
    let lines: Vec<_> = whole.split_inclusive(|byte| *byte == b'\n').collect();
    let without = |at: usize| [&lines[..at], &lines[at + 1..]].concat().concat();
    let mut damaged: Vec<_> = (0..lines.len()).flat_map(|at| [lines[..at].concat(), without(at)]).collect();
    damaged.extend([[&whole[..], lines[1]].concat(), whole.repeat(2)]);
    for _ in 0..60 {
        let (at, mut altered) = (random.usize(..whole.len() - 1), whole.clone());
        altered[at] ^= 1 << random.u8(..8);
        damaged.extend([whole[..at].to_vec(), altered]);
    }
    for bytes in damaged {
        std::fs::write(desk.path("bundle"), bytes).unwrap();
        desk.segue(&["import", "../bundle"]).fails(2, "cannot import");
    }
    assert_eq!(desk.json(&["threads"]), json!([]));
    desk.write("bundle", &format!("\u{feff}{}\r\n", room.read("job.segue").replace('\n', "\r\n")));
    assert_eq!(desk.json(&["import", "../bundle"])["turns"], 3);
    desk.write("bundle", "{\"segueBundle\":2}\n");
    desk.segue(&["import", "../bundle"]).fails(2, "a newer Segue made it");
}

#[test]
fn a_forged_bundle_reaches_nothing_outside_its_own_thread() {
    let room = Room::new().in_git("touch a");
    let own = room.run(&[], json!("mine")).ends("done", 0).thread();
    let event = |turn: u32, mut fields: Value| {
        let header = json!({"seq": 1, "thread": own, "time": "2027-01-01T00:00:00Z", "actor": "user", "turn": turn});
        header.as_object().unwrap().iter().for_each(|(name, value)| fields[name] = value.clone());
        fields
    };
    let prompt = json!({"type": "prompt", "content": [], "settings": {"agent": "x", "allow": "all"}, "onAsk": "wait", "queued": false});
    let forged = [
        prompt.clone(),
        json!({"type": "thread_removed", "id": own}),
        json!({"type": "project_trusted", "file": "/x", "digest": "0"}),
        json!({"type": "limited", "agent": "mock", "until": "2099-01-01T00:00:00Z", "strikes": 1}),
        json!({"type": "session_opened", "agent": "mock", "session": "s", "cwd": "/", "how": "adopted"}),
        json!({"type": "snapshot", "root": "/", "before": "0", "after": "1", "changed": 1, "paths": []}),
        json!({"type": "of_a_later_version"}),
    ];
    room.write("bundle", &sealed(&forged.map(|fields| event(1, fields))));
    let id = room.ok(&["import", "../bundle"]);
    let kinds: Vec<_> = room.log(id.trim()).events().iter().map(|event| event["type"].clone()).collect();
    assert_eq!(kinds, ["thread_created", "prompt", "turn_ended", "inherited"]);
    assert_eq!(room.log(&own).of("prompt").len(), 1);
    room.write("bundle", &sealed(&[event(7, prompt)]));
    room.segue(&["import", "../bundle"]).fails(2, "out of order");
    for path in ["../escaped", ".git/hooks/pre-commit"] {
        let patch = room.sh(&format!(r"printf -- '--- /dev/null\n+++ b/{path}\n@@ -0,0 +1 @@\n+x\n' | base64 -w0"));
        room.write("bundle", &sealed(&[json!({"patch": patch})]));
        room.segue(&["import", "../bundle", "--apply"]).fails(1, "invalid path");
    }
}

#[test]
fn files_of_secrets_are_blanked_and_the_patch_still_applies_and_says_what_it_lacks() {
    let setup = format!("printf 'key = \"{KEY}\"\\n' > near.py; echo .env > .gitignore; echo 'DB=hunter' > .env");
    let room = Room::new().in_git(&setup);
    let result = json!({"status": "completed", "content": [{"type": "content", "content": {"type": "text", "text": "DB=hunter"}}]});
    let steps =
        json!([tool("t", json!({"kind": "read", "locations": [{"path": ".env"}]})), tool("t", result), say("Read.")]);
    room.add_agent("reader", json!({"on": {"session/prompt": steps}}));
    room.run(&["-a", "reader", "-f", ".env"], json!("look")).ends("done", 0);
    room.sh("git remote add origin /nowhere; echo x >> near.py; echo 'password: correcthorse' > db.yml; echo 'token = oauth2.fetch_token()' > a.py");
    room.ok(&["export", "-o", "first.segue"]);
    let exported = room.json(&["export", "-o", "../bundle"]);
    assert_eq!(
        json!([exported["leftOut"], exported["maskedFiles"], exported["unpushed"]]),
        json!([["first.segue", "near.py"], ["db.yml"], 1])
    );
    assert!(!room.read("bundle").contains("hunter"), "{}", room.read("bundle"));
    let desk = Room::new().in_git(&setup);
    let told = desk.segue(&["import", room.path("bundle").to_str().unwrap(), "--apply"]).exits(0).err;
    ["1 commit, up to", "near.py", "secret: db.yml"].iter().for_each(|part| assert_has(&told, part));
    assert_eq!(desk.sh("cat a.py db.yml"), "token = oauth2.fetch_token()\npassword: ***\n");
}
