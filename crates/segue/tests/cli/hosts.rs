//! Commands given to another machine, and threads that move there.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::batches::{column, rows};
use crate::room::{Room, Running, assert_has, finish, kill};
use crate::script::*;
use crate::site::Site;

const COMMIT: &str = "git -c user.name=t -c user.email=t@example.com commit -q";

fn pair(room: &Room, name: &str, url: &str, token: &str) {
    finish(room.command(&["hosts", "add", name, url]).env("SEGUE_TOKEN", token).spawn().unwrap()).exits(0);
}

/// A second machine, which `room` knows as `desk`.
fn desk(room: &Room, setup: &str) -> (Room, Site) {
    let desk = Room::new();
    desk.sh(setup);
    let site = desk.serve(&[]);
    pair(room, "desk", &site.url, &desk.token(&["laptop"]));
    (desk, site)
}

fn clone_of(room: &Room) -> String {
    format!("git clone -q {:?} .", room.project)
}

fn edit(line: &str) -> Value {
    json!([{"shell": line}, say("Edited.")])
}

#[test]
fn any_command_goes_to_a_host_and_none_of_this_machines_environment() {
    let room = Room::empty();
    let (desk, _site) = desk(&room, "mkdir sub");
    room.write("project/local.txt", "from the laptop");
    let mut command = room.run_command(&["--host", "desk:sub", "-t", "far", "-f", "local.txt"], json!("hello"));
    finish(command.env("LOCAL", "1").spawn().unwrap()).ends("done", 0);
    let link = desk.calls("session/prompt")[0]["prompt"][2]["uri"]
        .as_str()
        .unwrap()
        .replace(&format!("file://{}/", desk.dir.display()), "");
    assert_eq!(desk.read(&link), "from the laptop");
    let mut command = room.run_command(&["--cwd", "sub"], json!([probe("echo $PWD $HOME$LOCAL")]));
    let ran = finish(command.env("LOCAL", "1").env("SEGUE_HOST", "DESK").spawn().unwrap()).ends("done", 0);
    assert_eq!(ran.texts(), [format!("{}/sub {}", desk.project.display(), desk.dir.display())]);

    let afar = |args: &[&str]| room.segue(&[&["--host", "desk:sub"], args].concat());
    afar(&["export", "far", "-o", "far.segue"]).exits(0);
    afar(&["import", "far.segue", "-t", "copy"]).exits(0);
    assert_has(&afar(&["show", "copy"]).exits(0).out, "hello");
    rows(&room, [json!([say("one")])]);
    assert_eq!(column(&afar(&["batch", "rows.jsonl"]).exits(0).out, "output"), ["one"]);
    assert_has(&afar(&["agents"]).exits(0).out, "mock");
    room.detach(&["--host", "desk"], json!([ask_to_run("make")]));
    afar(&["approve", desk.next_ask()["id"].as_str().unwrap()]).exits(0);
    let before = desk.daemon_pid();
    afar(&["daemon", "restart"]).exits(0);
    assert_ne!(desk.daemon_pid(), before);
    for args in
        [&["ui"][..], &["config", "edit"], &["agents", "install", "claude"], &["import", "far.segue", "--apply"]]
    {
        afar(args).fails(2, "works only on the machine itself");
    }
    assert_eq!((room.daemon_pid(), desk.sh("ls ../home/data/transfers")), (None, String::new()));
    assert_eq!(room.sh("stat -c %a ../home/data/hosts.json"), "600\n");
}

#[test]
fn a_wrong_address_certificate_or_token_is_named_at_once() {
    let (room, desk) = (Room::empty(), Room::new());
    let mut pairing =
        Running::new(desk.command(&["pair", "--listen", "127.0.0.1:0", "--json", "--url", "https://desk.example"]));
    let code =
        serde_json::from_str::<Value>(pairing.until("code").seen()).unwrap()["code"].as_str().unwrap().to_owned();
    desk.sh(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=desk -keyout key -out cert",
    );
    let fingerprint = desk.sh("openssl x509 -in cert -noout -fingerprint -sha256 | cut -d= -f2");
    let site = desk.serve(&["--cert", "cert", "--key", "key"]);
    let add = |link: &str, flags: &[&str]| room.segue(&[&["hosts", "add", "desk", link], flags].concat());
    let link = format!("{}/#pair={code}", site.url);
    add(&link, &[]).fails(2, "certificate of desk is not trusted");
    add(&link, &["--fingerprint", &"0".repeat(64)]).fails(2, "not the one that was paired");
    add(&link.replace("https", "http"), &[]).fails(1, "does not answer as Segue does");
    add("http://desk.example/#pair=A", &[]).fails(2, "unencrypted");
    add(&format!("{link}X"), &["--fingerprint", &fingerprint]).fails(2, "code is wrong");
    add(&link, &["--fingerprint", &fingerprint]).exits(0);
    assert_eq!(room.json(&["threads", "--host", "desk"]), json!([]));
    assert!(!room.ok(&["hosts", "--json"]).contains("segue_"));

    room.segue(&["threads", "--host", "disk"]).fails(4, "no host is named `disk`");
    desk.ok(&["devices", "rm", desk.json(&["devices"])[0]["id"].as_str().unwrap()]);
    room.segue(&["threads", "--host", "desk"]).fails(2, "desk refuses this machine");
    drop(site);
    room.segue(&["threads", "--host", "desk"]).fails(1, "cannot reach desk");
    room.ok(&["hosts", "rm", "desk"]);
    assert_eq!(room.json(&["hosts"]), json!([]));
    pairing.signal(Signal::TERM);
    pairing.finish();
}

#[test]
fn a_move_carries_the_log_the_commits_and_the_changes_and_can_come_back() {
    let room = Room::new().in_git("mkdir src; echo 1 > src/a; echo 1 > gone");
    let (desk, _site) = desk(&room, &format!("{}; echo own > mine", clone_of(&room)));
    room.sh(&format!("git checkout -qb feature; echo b > b; git add b; {COMMIT} -m unpushed; rm gone"));
    let id = room
        .run(&["-t", "work", "--cwd", "src", "--allow", "edit"], edit("echo 2 > a; printf 'x\\r\\n' > new # giraffe"))
        .ends("done", 0)
        .thread();
    let moved = room.json(&["move", "work", "desk"]);
    assert_eq!([&moved["id"], &moved["name"], &moved["allow"]], [&id, "work", "edit"]);
    let cwd = moved["cwd"].as_str().unwrap();
    let state = "git log --format=%s; git branch --show-current; git status --porcelain; cat a new";
    assert_eq!(desk.sh(&format!("cd {cwd}; {state}")), room.sh(&format!("cd src; {state}")));
    assert_eq!(desk.sh("git status --porcelain; cat src/a"), "?? mine\n1\n");
    assert_has(&desk.ok(&["diff", "work"]), "-1\n+2");
    room.run(&["-t", "work"], json!("more")).fails(2, "has moved to desk");
    room.segue(&["undo", "work"]).fails(2, "has moved to desk");
    assert_eq!(room.ok(&["move", "work", "desk"]).trim(), id);

    room.run(&["--host", "desk", "-t", "work"], json!("go on")).ends("done", 0);
    assert_has(&desk.calls("session/prompt")[0].to_string(), "giraffe");
    desk.run(&["-t", "work"], edit("echo 3 > a")).ends("done", 0);
    let back = room.json(&["--host", "desk", "move", "work", "here"]);
    assert_eq!((&back["turns"], back["id"] == id), (&json!(3), false));
    desk.run(&["-t", "work"], json!("more")).fails(2, "has moved");
    room.ok(&["land", "work"]);
    assert_eq!(room.read("project/src/a"), "3\n");
}

#[test]
fn a_move_finds_a_place_or_leaves_the_thread_as_it_was() {
    let origin = Room::empty().in_git(&format!("echo 0 > a; git add a; {COMMIT} -m older; echo 1 > a"));
    let room = Room::new();
    room.sh(&format!("git clone -q --depth 1 file://{} .", origin.project.display()));
    let (desk, _site) = desk(&room, &format!("git init -q; touch b; git add b; {COMMIT} -m other"));
    room.run(&["-t", "work"], json!("hello")).ends("done", 0);
    room.segue(&["move", "work", "desk:."]).fails(2, "is not a clone");
    room.segue(&["move", "work", "here"]).fails(2, "has the thread already");
    room.segue(&["move", "work", "desk", "--abort"]).fails(2, "is not on its way");
    room.segue(&["move", "work", "desk:/proc/nowhere"]).fails(1, "cannot take the files");
    room.detach(&["-t", "work"], json!([wait_at(room.path("gate")), say("ok")]));
    room.segue(&["move", "work", "desk:~/fresh"]).fails(2, "still working");
    room.open_gate("gate");
    room.ok(&["wait", "work"]);
    let id = room.ok(&["move", "work", "desk:~/fresh"]);
    assert_eq!(
        desk.sh("cd ../fresh; git log --format=%s; git status --porcelain; git fsck >/dev/null; cat a"),
        "first\n1\n"
    );
    assert_eq!(room.run(&["--host", "desk", "-t", "work"], json!("more")).ends("done", 0).thread(), id.trim());
}

/// Passes connections on until that many reads have gone through. Then it kills the command that makes them.
struct Wire {
    url: String,
    left: Arc<AtomicI64>,
    victim: Arc<AtomicI64>,
}

impl Wire {
    fn to(site: &Site) -> Self {
        let (listener, target) = (TcpListener::bind("127.0.0.1:0").unwrap(), site.url.replace("http://", ""));
        let wire = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            left: Arc::new(i64::MAX.into()),
            victim: Arc::default(),
        };
        let (left, victim) = (wire.left.clone(), wire.victim.clone());
        std::thread::spawn(move || {
            for near in listener.incoming().flatten() {
                let far = TcpStream::connect(&target).unwrap();
                for (mut from, mut to) in [(near.try_clone().unwrap(), far.try_clone().unwrap()), (far, near)] {
                    let (left, victim, mut bytes) = (left.clone(), victim.clone(), vec![0; 1 << 16]);
                    std::thread::spawn(move || {
                        while let Ok(size @ 1..) = from.read(&mut bytes) {
                            // The last is delivered, so that the target may act on a request whose sender has gone.
                            let is_last = left.fetch_sub(1, Ordering::SeqCst) == 1;
                            if is_last {
                                let pid = crate::room::wait_for("the command", || {
                                    Some(victim.swap(0, Ordering::SeqCst)).filter(|pid| *pid > 0)
                                });
                                kill(pid as u32, Signal::KILL);
                            }
                            if to.write_all(&bytes[..size]).is_err() || is_last {
                                return;
                            }
                        }
                        let _ = to.shutdown(Shutdown::Write);
                    });
                }
            }
        });
        wire
    }
}

#[test]
fn wherever_a_move_is_cut_off_one_place_at_most_has_the_thread_and_a_repeat_finishes_it() {
    let room = Room::new().in_git("echo 1 > a");
    let (desk, site) = desk(&room, &clone_of(&room));
    let (wire, mut seen) = (Wire::to(&site), std::collections::BTreeSet::new());
    pair(&room, "desk", &wire.url, &desk.token(&["wired"]));
    for reads in 1.. {
        let id = room.run(&["--allow", "edit"], edit(&format!("echo {reads} > a"))).ends("done", 0).thread();
        wire.victim.store(0, Ordering::SeqCst);
        wire.left.store(reads, Ordering::SeqCst);
        let command = room.command(&["move", &id, "desk"]).spawn().unwrap();
        wire.victim.store(command.id().into(), Ordering::SeqCst);
        let is_whole = finish(command).code == 0;
        wire.left.store(i64::MAX, Ordering::SeqCst);
        [&room, &desk].into_iter().filter(|_| reads % 2 == 0).for_each(Room::kill_daemon);
        let usable = || {
            [&room, &desk]
                .map(|room| room.segue(&["show", &id]).code == 0 && room.run(&["-t", &id], json!("hi")).code == 0)
        };
        let places = usable();
        assert_ne!(places, [true, true], "after {reads} reads");
        seen.insert(places);
        if reads % 3 == 0 && places != [true, false] {
            room.ok(&["move", &id, "desk", "--abort"]);
            assert_eq!(usable().iter().filter(|usable| **usable).count(), 1, "after {reads} reads");
        }
        let moved = room.json(&["move", &id, "desk"]);
        assert_eq!(usable(), [false, true], "after {reads} reads");
        assert_eq!(desk.sh(&format!("cat {}/a", moved["cwd"])), format!("{reads}\n"));
        assert_eq!(desk.json(&["threads"]).as_array().unwrap().len() as i64, reads);
        if is_whole {
            break;
        }
    }
    assert_eq!(seen.len(), 3, "{seen:?}");
}
