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
