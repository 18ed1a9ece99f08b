//! Flows.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::races::{add_editor, add_racer, parsed};
use crate::room::{Ran, Room, assert_has, finish, kill, wait_until};
use crate::script::*;

fn flow(room: &Room, text: &str, flags: &[&str]) -> Ran {
    room.write("flow.toml", text);
    room.segue(&[&["flow", "../flow.toml"], flags].concat())
}

fn example(name: &str) -> String {
    format!("{}/../../examples/{name}.toml", env!("CARGO_MANIFEST_DIR"))
}

/// Kills each daemon at a random time until the command has ended.
pub fn under_fire(room: &Room, args: &[&str], seed: u64) -> Ran {
    let mut command = room.command(args);
    let (mut random, running) =
        (fastrand::Rng::with_seed(seed), std::thread::spawn(move || finish(command.spawn().unwrap())));
    for kills in 0..40 {
        std::thread::sleep(std::time::Duration::from_millis(random.u64(..60 + 10 * kills)));
        if running.is_finished() {
            break;
        }
        room.daemon_pid().into_iter().for_each(|pid| kill(pid, Signal::KILL));
    }
    running.join().unwrap()
}

pub fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("SEGUE_TEST_SEEDS").map_or(2, |seeds| seeds.parse::<u64>().unwrap().div_ceil(6))
}

#[test]
fn steps_take_inputs_and_outputs_which_never_become_shell_text() {
    let room = Room::new();
    let text = r#"
        output = "{{ steps.shout | join('+') }} {{ steps.skipped }}{{ steps.pick.n }}"
        [inputs]
        word = { help = "any" }
        [steps.shout]
        each = "steps.list"
        env.WORD = "{{ item }}"
        run = 'printf %s "$WORD" | tr a-z A-Z; echo noise >&2'
        [steps.list]
        env.WORD = "{{ inputs.word }}"
        run = 'echo first; echo "$WORD"'
        [steps.pick]
        prompt = 'Then {"n": {{ steps.list | length }}}'
        schema = { type = "object", required = ["n"] }
        [steps.skipped]
        if = "steps.pick.n < 0"
        run = "touch pwned"
    "#;
    let hostile = "$(touch pwned); `touch pwned` {{ 7 * 7 }}";
    let ran = flow(&room, &format!("\u{feff}{}", text.replace('\n', "\r\n")), &[hostile]).exits(0);
    assert_eq!(ran.out, format!("FIRST+{} {}\n", hostile.to_uppercase(), hostile.len() + 6));
    assert!(!room.path("project/pwned").exists());
    assert_has(&flow(&room, text, &["--graph"]).exits(0).out, "→ shout      list");
    flow(&room, text, &[]).fails(2, "needs the input `word` (any)");
}

#[test]
fn what_is_wrong_is_named_by_its_line_before_anything_starts() {
    let room = Room::new();
    for (rest, code, fault) in [
        (
            "[steps.b]\nneeds = 'c'\nrun = 'x'\n[steps.c]\nprompt = '{{ steps.b }}'",
            2,
            "line 4: these steps wait for each other: c → b → c",
        ),
        ("[steps.b]\nrun = 'x'\nneeds = ['a', 'bild']", 2, "line 5: there is no step `bild`"),
        ("[steps.b]\nprompt = '''\nfine\n{{ steps.nope }}'''", 2, "line 6: there is no step `nope`"),
        ("[steps.b]\nprompt = '{{ inputs.x }}'", 2, "line 4: there is no input `x`"),
        ("[steps.b]\nprompt = '{{ item }}'", 2, "line 4: `item` means nothing here"),
        ("[steps.b]\nprompt = '{% if %}'", 2, "line 4: syntax error"),
        ("[steps.b]\nrun = 'echo {{ steps.a }}'", 2, "line 4: `run`: a value cannot be put into a shell line"),
        ("[steps.b]\nrun = 'x'\nagent = 'mock'", 2, "line 5: `agent` has no meaning in step `b`"),
        ("[steps.b]\nprompt = 'x'\nschema = { type = 'maybe' }", 2, "line 5: `schema`: the schema is not valid"),
        ("[steps.b]\nprompt = 'x'\nagent = 'nobody'", 4, "line 3: step `b`"),
        ("[steps.b]\nloop = ['a']", 2, "line 3: a loop needs"),
        ("[steps.b]\nland = 'a'", 2, "line 4: step `a` has no worktree"),
        ("[steps.b]\nrun = 'x", 2, "line 4"),
    ] {
        flow(&room, &format!("[steps.a]\nrun = 'touch ran'\n{rest}"), &[]).fails(code, fault);
    }
    assert!(!room.path("project/ran").exists() && room.json(&["jobs"]) == json!([]));
}

#[test]
fn a_failed_flow_resumes_without_redoing_what_is_done() {
    let room = Room::new();
    let text = "[steps.a]\nrun = 'echo a >> log; echo kept'\n[steps.b]\nneeds = 'a'\nrun = 'echo b >> log; cat fixed'\n\
        [steps.aside]\nrun = 'echo x >> aside'\n[steps.c]\nprompt = '{{ steps.a }} {{ steps.b }}'";
    assert_has(&flow(&room, text, &["-t", "mine"]).exits(1).err, "b: `echo b >> log; cat fixed` exited with status 1");
    room.segue(&["jobs", "resume"]).exits(1);
    let ran = flow(&room, &text.replace("cat fixed", "echo mended"), &["--resume", "mine"]).exits(0);
    assert_has(&ran.out, "kept mended");
    assert_eq!((room.read("project/log"), room.read("project/aside")), ("a\nb\nb\nb\n".into(), "x\n".into()));
    room.segue(&["jobs", "resume", "mine"]).fails(2, "nothing to resume");
}

#[test]
fn an_answer_that_does_not_fit_is_asked_for_again_and_then_fails() {
    let room = Room::new();
    let second = room.path("second");
    add_racer(
        &room,
        "sloppy",
        json!([{"if_exists": [second, [say("[1]"), end_turn()]]}, {"shell": format!("touch {}", second.display())}, say("{}")]),
    );
    let text = "[steps.a]\nagent = 'sloppy'\nprompt = 'List.'\nschema = '{\"type\": \"array\"}'";
    assert_eq!(parsed(flow(&room, text, &["--json"]).exits(0))["output"], json!([1]));
    assert_has(&flow(&room, &text.replace("array", "string"), &[]).exits(1).err, "does not fit its schema");
    assert_eq!(room.calls("session/prompt").len(), 2 + 3);
}

#[test]
fn a_loop_ends_when_its_check_passes_or_at_its_limit() {
    let room = Room::new();
    let text = "[steps.mend]\nloop = ['add']\ncheck = 'wc -l < log; test $(wc -l < log) -ge 5'\n\
        [steps.add]\nenv.WHY = '{{ round }} {{ failure[-1:] }}'\nrun = 'echo \"$WHY\" | tee -a log'\n[steps.last]\nprompt = '{{ steps.add }}'";
    assert_has(&flow(&room, text, &[]).exits(9).err, "after 3 rounds");
    assert_has(&room.ok(&["jobs", "resume"]), "5 4");
    assert_eq!(room.read("project/log"), "1 \n2 1\n3 2\n4 3\n5 4\n");
}

#[test]
fn a_gate_waits_for_a_person_through_a_dead_daemon_and_never_says_yes_by_itself() {
    let room = Room::new();
    let text = "[steps.gate]\nask = 'Where to?'\nschema = { type = 'object', properties.place = { type = 'string' }, required = ['place'] }\n\
        [steps.ship]\nenv.PLACE = '{{ steps.gate.place }}'\nrun = 'echo $PLACE >> shipped'";
    flow(&room, text, &[]).exits(5);
    room.ok(&["jobs", "resume", "--detach"]);
    room.ok(&["deny", room.next_ask()["id"].as_str().unwrap(), "not", "today"]);
    assert_has(&room.segue(&["wait"]).exits(8).err, "not today");
    room.ok(&["jobs", "resume", "--detach"]);
    let ask = room.next_ask();
    room.kill_daemon();
    room.segue(&["approve", ask["id"].as_str().unwrap()]).fails(2, "place");
    room.ok(&["answer", ask["id"].as_str().unwrap(), "place=moon"]);
    room.ok(&["wait"]);
    assert_eq!(room.read("project/shipped"), "moon\n");
}

#[test]
fn a_stopped_daemon_interrupts_a_flow_and_an_agent_cannot_start_one() {
    let room = Room::new();
    let text = "[steps.a]\nrun = 'echo a >> log'\n[steps.b]\nneeds = 'a'\nrun = 'touch begun; until test -e go; do sleep 0.01; done'";
    flow(&room, text, &["--detach"]).exits(0);
    wait_until("the second step", || room.path("project/begun").exists());
    room.stop_and_leave_nothing();
    assert_eq!(room.json(&["inbox"])[0]["outcome"], "interrupted");
    room.write("project/go", "");
    room.ok(&["jobs", "resume"]);
    assert_eq!((room.read("project/log"), room.json(&["inbox"])), ("a\n".into(), json!([])));
    let tried =
        room.run(&["--allow", "all"], json!([probe(&format!("{} flow ../flow.toml 2>&1", crate::room::SEGUE))]));
    assert_has(&tried.said(), "an agent cannot run a job");
}

#[test]
fn the_examples_run() {
    let room = Room::empty().in_git("seq 3 > list");
    let seen = room.path("seen");
    add_editor(&room, "claude", "echo line >> list");
    let verdict =
        |approved: bool| say(&json!({"approved": approved, "issues": ["One more."], "summary": "Fine."}).to_string());
    add_racer(
        &room,
        "codex",
        json!([{"if_exists": [seen, [verdict(true), end_turn()]]}, {"shell": format!("touch {}", seen.display())}, verdict(false)]),
    );
    assert_eq!(room.ok(&["flow", &example("review"), "add", "lines"]), "Fine.\n");
    assert_eq!(room.read("project/list"), "1\n2\n3\nline\nline\n");
    assert_has(&room.calls("session/prompt")[2].to_string(), "- One more.");
    room.ok(&["undo", "--yes"]);
    assert_eq!(room.sh("git status --short"), "");

    add_racer(&room, "planner", json!([say(r#"["left", "right"]"#)]));
    add_editor(&room, "builder", "echo $$ > part${PWD##*-}");
    let inputs = ["-i", "planner=planner", "-i", "builder=builder", "-i", "check=test $(ls part* | wc -l) = 2"];
    room.ok(&[&["flow", &example("build"), "--detach", "both"], &inputs[..]].concat());
    room.ok(&["approve", room.next_ask()["id"].as_str().unwrap()]);
    room.ok(&["wait"]);
    assert_eq!(room.sh("git status --short | cut -c-7"), "?? part\n?? part\n");
}

#[test]
fn killing_the_daemon_at_random_gives_the_same_result_and_does_nothing_twice() {
    for seed in seeds() {
        let room = Room::new().in_git("echo 4 > answer");
        let log = room.path("log");
        let note = |word: &str| format!("echo {word} >> {}", log.display());
        add_editor(&room, "right", &format!("{}; echo 5 > answer", note("right")));
        add_editor(&room, "wrong", &format!("{}; echo 6 > answer", note("wrong")));
        let script: Value = json!([{"shell": note("item{{ item }}")}, say("got {{ item }}")]);
        let text = format!(
            "output = '{{{{ steps.each }}}} {{{{ steps.land }}}} {{{{ steps.count }}}}'\n\
             [steps.list]\nrun = '{}; seq 3'\n[steps.each]\nagent = 'mock'\neach = 'steps.list'\nprompt = '{script}'\n\
             [steps.race]\nrace = ['wrong', 'right']\nprompt = 'fix'\ncheck = 'grep 5 answer'\n\
             [steps.land]\nland = 'race'\ncheck = '{}'\n\
             [steps.again]\nneeds = ['each', 'land']\nloop = ['count']\nuntil = 'steps.count == \"2\"'\n\
             [steps.count]\nrun = '{}; grep -c count {}'",
            note("list"),
            note("check"),
            note("count"),
            log.display()
        );
        room.write("flow.toml", &text);
        let ran = under_fire(&room, &["flow", "../flow.toml"], seed).exits(0);
        assert_eq!(ran.out, "[\"got 1\",\"got 2\",\"got 3\"] [\"answer\"] 2\n", "seed {seed}");
        assert_eq!(
            room.sh("sort ../log | xargs; cat answer"),
            "check count count item1 item2 item3 list right wrong\n5\n",
            "seed {seed}"
        );
        room.stop_and_leave_nothing();
    }
}

#[test]
fn a_fan_out_resumes_by_its_items_and_text_that_says_false_is_false() {
    let room = Room::new();
    let text = "[inputs]\nnames = ['a', 'bad', 'a']\n[steps.all]\neach = '{{ inputs.names }}'\nenv.NAME = '{{ item }}'\n\
        run = 'test $NAME != bad && echo $NAME | tee -a log'\n[steps.no]\nrun = 'echo False'\n[steps.never]\nif = 'steps.no'\nrun = 'echo never >> log'";
    flow(&room, text, &["-t", "mine"]).exits(1);
    flow(&room, text, &["--resume", "mine", "-i", r#"names=["z", "a"]"#]).exits(0);
    assert_eq!(room.read("project/log"), "a\na\nz\n");
}

#[test]
fn a_secret_passes_between_steps_unharmed_and_is_stored_nowhere() {
    let room = Room::new();
    room.write("flow.toml", "[steps.a]\nrun = 'echo $DB_PASSWORD/init.sql'\n[steps.b]\nenv.FILE = '{{ steps.a }}'\nrun = 'echo $FILE | tee got'");
    let ran =
        finish(room.command(&["flow", "../flow.toml"]).env("DB_PASSWORD", "postgresql").spawn().unwrap()).exits(0);
    room.ok(&["daemon", "stop"]);
    assert_eq!(
        (room.read("project/got"), ran.out),
        ("postgresql/init.sql\n".into(), "⟦DB_PASSWORD⟧/init.sql\n".into())
    );
    assert_eq!(room.sh("grep -rl postgresql ../home/data || true"), "");
}

#[test]
fn a_landing_step_runs_the_check_of_the_work_on_the_merged_files() {
    let room = Room::empty().in_git("echo 4 > answer");
    add_editor(&room, "right", &format!("echo 5 > answer; touch {}", room.path("project/veto").display()));
    let text = "[steps.fix]\nprompt = 'fix'\nworktree = true\ncheck = 'test ! -e veto'\n[steps.land]\nland = 'fix'";
    flow(&room, text, &[]).exits(9);
    assert_eq!(room.read("project/answer"), "4\n");
}
