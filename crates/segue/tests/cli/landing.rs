//! Landing a worktree's changes.

use serde_json::json;

use crate::races::{add_editor, add_racer, failing, parsed, race};
use crate::room::{Room, assert_has};
use crate::script::*;

/// A thread `fix` whose worktree has changed the first of nine lines, and added a file.
fn worked() -> Room {
    let room = Room::new().in_git("seq 9 > list; git config user.name t; git config user.email t@example.com");
    let work = json!([{"shell": "sed -i.old 1s/.*/one/ list; rm list.old; echo new > added"}, say("Done.")]);
    room.run(&["-t", "fix", "--worktree", "--allow", "edit"], work).ends("done", 0);
    room
}

#[test]
fn a_winner_lands_beside_uncommitted_edits_and_can_be_undone() {
    let room = failing();
    add_editor(&room, "right", "echo 5 > answer");
    room.sh("echo before > mine; echo staged >> lib.rs; git add lib.rs");
    race(&room, "right", &[]).exits(0);
    room.sh("echo after >> mine");
    assert_has(
        &room.segue(&["land"]).exits(0).err,
        "as uncommitted changes, and `test ! -e test.sh || sh test.sh` passes: answer",
    );
    assert_eq!(
        (room.sh("git status --short"), room.read("project/mine")),
        (" M answer\nM  lib.rs\n?? mine\n".into(), "before\nafter\n".into())
    );
    room.segue(&["land"]).exits(8);
    room.ok(&["undo", room.json(&["jobs"])[1]["id"].as_str().unwrap()]);
    assert_eq!(room.sh("git status --short"), "M  lib.rs\n?? mine\n");
}

#[test]
fn edits_to_one_file_are_merged_and_the_merged_files_are_what_is_checked() {
    let room = worked();
    room.sh("echo ten >> list");
    let refused = room.segue(&["land", "fix", "--check", "! (grep -q one list && grep -q ten list)"]).exits(9);
    assert_has(&refused.err, "Nothing was changed");
    assert_eq!(room.sh("git status --short; head -1 list"), " M list\n1\n");
    room.ok(&["land", "--check", "grep -q one list && grep -q ten list && touch litter"]);
    assert_eq!(room.sh("git status --short; head -1 list; tail -1 list"), " M list\n?? added\none\nten\n");
    room.ok(&["undo"]);
    assert_eq!(room.sh("git status --short; head -1 list; tail -1 list"), " M list\n1\nten\n");
}

#[test]
fn a_conflict_changes_nothing_until_an_agent_has_settled_it() {
    let room = worked();
    room.sh("sed -i.old 1s/.*/uno/ list; rm list.old");
    let refused = room.segue(&["land", "fix"]).exits(1);
    ["these conflict: list", "--resolve AGENT"].iter().for_each(|part| assert_has(&refused.err, part));
    add_racer(&room, "lazy", json!([say("Settled.")]));
    assert_has(&room.segue(&["land", "fix", "--resolve", "lazy"]).exits(1).err, "markers are left in: list");
    assert_eq!(room.sh("git status --short; head -1 list"), " M list\nuno\n");
    add_editor(&room, "settler", "grep -v '^[<=>]' list > new; mv new list");
    room.ok(&["land", "fix", "--resolve", "settler"]);
    assert_eq!(room.sh("head -3 list; cat added"), "uno\none\n2\nnew\n");
}

#[test]
fn a_file_that_is_edited_during_the_check_is_not_overwritten() {
    let room = worked();
    let meddle = format!("echo late >> {}", room.path("project/list").display());
    assert_has(&room.segue(&["land", "fix", "--check", &meddle]).exits(1).err, "edited meanwhile");
    assert_eq!(room.sh("git status --short; tail -1 list"), " M list\nlate\n");
}

#[test]
fn a_branch_gets_the_work_alone_and_the_checkout_stays_as_it_is() {
    let room = worked();
    room.sh("echo ten >> list; echo mine > mine");
    let landed = parsed(room.segue(&["land", "fix", "--branch", "fix/list", "-m", "Spell one", "--json"]).exits(0));
    assert_eq!(landed["output"], json!(["added", "list"]));
    assert_eq!(
        room.sh("git log --format=%s/%an fix/list; git diff --name-only HEAD fix/list"),
        "Spell one/t\nfirst/t\nadded\nlist\n"
    );
    assert_eq!(room.sh("git show fix/list:list | sed -n '1p;$p'; git status --short"), "one\n9\n M list\n?? mine\n");
    room.segue(&["land", "fix", "--branch", "fix/list"]).fails(2, "exists already");
    room.segue(&["land", "fix", "--branch", "a..b"]).fails(2, "cannot name a branch");
    room.run(&["-t", "plain"], json!([say("Hi.")])).ends("done", 0);
    room.segue(&["land", "plain"]).fails(2, "has no worktree");
}

fn work(room: &Room, flags: &[&str], line: &str) {
    room.run(&[&["-t", "fix", "--worktree", "--allow", "all"], flags].concat(), json!([{"shell": line}, say("Done.")]));
}

#[test]
fn tidying_up_in_a_worktree_takes_none_of_the_users_work_and_leaks_no_ignored_file() {
    let room = Room::new()
        .in_git("seq 9 > list; echo .env > .gitignore; git config user.name t; git config user.email t@example.com");
    room.configure("[worktree]\ncopy = ['.env']");
    room.sh("echo ten >> list; echo mine > notes; echo KEY=1 > .env");
    work(&room, &[], "git stash -q; git clean -fdq; echo 0 > first; echo build > .gitignore");
    assert_has(&room.segue(&["land", "fix", "--branch", "pr"]).exits(0).err, "Left in the worktree: .env (ignored)");
    assert_eq!(room.sh("git diff --name-only HEAD pr"), ".gitignore\nfirst\n");
    room.ok(&["land", "fix"]);
    assert_eq!(room.sh("tail -1 list; cat notes first; git stash list"), "ten\nmine\n0\n");
}

#[test]
fn a_thread_lands_again_on_its_own_landing_and_keeps_its_check() {
    let room = Room::new().in_git("echo 4 > answer");
    work(&room, &["--check", "grep '[56]' answer"], "echo 5 > answer; touch draft");
    room.ok(&["land", "fix"]);
    work(&room, &[], "echo 6 > answer; rm draft");
    room.ok(&["land", "fix"]);
    assert_eq!(room.sh("cat answer; git status --short"), "6\n M answer\n");
    work(&room, &[], "echo 7 > answer");
    room.segue(&["land", "fix"]).exits(9);
}

#[test]
fn line_endings_that_git_converts_are_no_conflict_for_a_branch() {
    let room = Room::new().in_git(
        "git config core.autocrlf true; seq 9 > list; git config user.name t; git config user.email t@example.com",
    );
    work(&room, &[], "echo ten >> list");
    room.ok(&["land", "fix", "--branch", "pr"]);
    assert_eq!(room.sh("git diff --numstat HEAD pr"), "1\t0\tlist\n");
}

#[test]
fn work_in_a_nested_repository_is_named_and_never_removed() {
    let room = Room::new().in_git("true");
    work(&room, &[], "touch top; git init -q lib; echo work > lib/code");
    assert_has(&room.segue(&["land", "fix"]).exits(0).err, "lib (a repository of its own)");
    assert_has(&room.segue(&["rm", "fix"]).exits(0).err, "is kept: lib is a repository of its own");
    assert_eq!(room.sh("cat ../home/worktrees/*/lib/code"), "work\n");
}
