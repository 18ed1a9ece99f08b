//! A thread that works apart from the user's checkout.

use serde_json::json;

use crate::room::{Room, assert_has};
use crate::script::*;

fn repository() -> Room {
    Room::new().in_git("mkdir src; echo 1 | tee src/a gone; echo '*.env' > .gitignore")
}

#[test]
fn it_starts_from_the_present_state_in_the_same_subdirectory_and_stays_there() {
    let room = repository();
    room.sh("echo 2 > src/a; git add src/a; echo 3 > src/a; rm gone; echo new > src/new");
    let before = room.sh("git status --short");
    let script = json!([probe("echo $(basename $PWD) $(cat a new) $(ls ..); echo 4 > a")]);
    let ran = room.run(&["--worktree", "--cwd", "src", "-t", "one"], script).ends("done", 0);
    assert_eq!(
        (ran.texts(), room.sh("git status --short"), room.read("project/src/a")),
        (vec!["src 3 new src".into()], before, "3\n".into())
    );
    assert_has(&room.sh(&format!("cd src; {} diff", crate::room::SEGUE)), "-3\n+4");
    for flags in [&["-t", "one"][..], &["-t", "one", "--worktree"]] {
        assert_eq!(room.run(flags, json!([probe("cat a")])).texts(), ["4"]);
    }
    room.sh("rm -r ../home/worktrees");
    room.run(&["-t", "one"], json!("hi")).fails(2, "does not exist");
}

#[test]
fn it_is_refused_outside_git_and_a_wrong_prompt_makes_none() {
    Room::new().run(&["--worktree"], json!("hi")).fails(2, "not in a git repository");
    let room = repository();
    room.run(&["--worktree", "-a", "nobody"], json!("hi")).fails(4, "nobody");
    assert_eq!(room.sh("git worktree list").lines().count(), 1);
}

#[test]
fn listed_files_are_copied_and_the_setup_runs_once_it_is_trusted_and_until_it_passes() {
    let room = repository();
    room.sh("echo key | tee src/dev.env prod.env");
    room.write(
        "project/.segue/config.toml",
        "[worktree]\ncopy = ['*dev.env']\nsetup = 'echo $SEGUE_PORT >> ~/ports; test -e $SEGUE_CHECKOUT/../ready'",
    );
    room.run(&["--worktree"], json!("hi")).ends("done", 0);
    room.ok(&["trust"]);
    assert_has(&room.run(&["--worktree"], json!("hi")).ends("failed", 1).detail(), "the worktree's setup failed");
    assert_eq!(room.calls("session/prompt").len(), 1);
    room.open_gate("ready");
    let said = room
        .run(&["-c", "--check", "test -e src/dev.env -a ! -e prod.env"], json!([probe("echo $SEGUE_PORT")]))
        .ends("done", 0)
        .texts();
    room.run(&["-c"], json!("hi")).ends("done", 0);
    assert_eq!(room.read("ports"), format!("{}\n", said[0]).repeat(2));
}

#[test]
fn removal_saves_what_was_not_committed_and_follows_no_link() {
    let room = repository().with_open_journal();
    let work = probe("echo mine > untracked; ln -s $SEGUE_CHECKOUT link");
    let thread = room.run(&["--worktree", "--sandbox", "--allow", "all"], json!([work])).ends("done", 0).thread();
    let fork = room.ok(&["fork"]);
    assert_has(&room.segue(&["rm", fork.trim()]).exits(0).err, "is kept");
    assert_has(&room.segue(&["rm", &thread]).exits(0).err, &format!("refs/segue/recovery/{thread}"));
    assert_eq!(room.sh(&format!("git show refs/segue/recovery/{thread}:untracked; cat src/a; ls ../home/worktrees; git worktree list | wc -l")), "mine\n1\n1\n");
}
