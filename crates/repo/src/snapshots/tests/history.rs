use super::*;

#[test]
fn leaves_the_repository_alone_and_runs_nothing_of_its() {
    let repo = Repo::new(&format!(
        r"echo 1 > file; commit; echo 2 > file; git stash -q; echo 3 > file; git add file; {CONVERSIONS}
        mkdir .git/hooks; printf '#!/bin/sh\ntouch ../ran' > ../hook; chmod +x ../hook
        for hook in reference-transaction post-index-change post-checkout; do cp ../hook .git/hooks/$hook; done
        git config core.fsmonitor $PWD/../hook; git config core.logAllRefUpdates always"
    ));
    let state = || files(&repo.snapshots.root.join(".git"), "objects");
    let shown = || repo.sh("git branch -a; git log --all --oneline 2>&1; git stash list; git tag");
    let at_first = (state(), shown());
    let (before, after) = repo.turn("echo 4 > file; echo x > .gitignore");
    repo.snapshots.keep("t", &[&after]).unwrap();
    assert_eq!(shown(), at_first.1);
    repo.snapshots.changes(&before, &after).unwrap();
    repo.snapshots.patch(&before, &after, u64::MAX).unwrap();
    assert_eq!(repo.restore(&after, &before), Restored::Done(paths(".gitignore file")));
    repo.snapshots.forget("t").unwrap();
    assert_eq!(state(), at_first.0);
    assert!(!repo.temp.path().join("ran").exists());
}

#[test]
fn kept_snapshots_of_a_linked_worktree_survive_gc_until_forgotten() {
    let repo = Repo::made_by("git init -q main; cd main; commit; git worktree add -q ../work; echo 1 > ../work/file");
    let (before, after) = repo.turn("echo 2 > file");
    repo.snapshots.keep("a", &[&before]).unwrap();
    repo.snapshots.keep("ab", &[&after]).unwrap();
    repo.sh("cd ../main; git gc -q --prune=now; git fsck --strict");
    assert_eq!(repo.restore(&after, &before), Restored::Done(paths("file")));
    for _ in 0..2 {
        repo.snapshots.forget("a").unwrap();
    }
    repo.sh(&format!("git gc -q --prune=now; git cat-file -e {after}; ! git cat-file -e {before}"));
}

#[test]
fn reclaiming_frees_only_what_nothing_else_needs() {
    let repo = Repo::new("echo base > base; git add base; commit; echo dangling | git hash-object -w --stdin");
    let (before, after) = repo.turn("for name in ours stashed staged present kept; do echo $name > $name; done");
    repo.sh("git add stashed; git -c user.name=t -c user.email=t@example.com stash -q; git stash drop -q");
    repo.sh("git add staged; rm ours staged");
    repo.snapshots.keep("other", &[&repo.take()]).unwrap();
    repo.sh("rm kept");
    let stored = || {
        let names = "ours stashed staged present kept dangling base";
        repo.sh(&format!(
            "for name in {names}; do git cat-file -p $(echo $name | git hash-object --stdin) 2>&- || true; done"
        ))
    };
    let trees = [before, after, "1".repeat(40).parse().unwrap()];
    repo.snapshots.reclaim(&trees, SystemTime::now() - Duration::from_secs(600)).unwrap();
    assert!(stored().starts_with("ours\n"), "a turn that is running may have begun with it");
    repo.snapshots.reclaim(&trees, SystemTime::now() + Duration::from_secs(600)).unwrap();
    assert_eq!(stored(), "stashed\nstaged\npresent\nkept\ndangling\nbase\n");
    assert_eq!(repo.sh("git fsck --no-dangling; find .git/objects -type f -mtime +1"), "");
}

#[test]
fn reclaiming_a_rescue_spares_the_commits_below_it() {
    let repo =
        Repo::new("commit; git checkout -q --detach; echo mine > mine; git add mine; commit; echo saved > saved");
    let mine = repo.sh("git rev-parse HEAD");
    repo.snapshots.rescue("t").unwrap();
    repo.sh("rm saved; git checkout -q -; git reflog expire --expire=now --all");
    let (rescues, later) =
        (repo.snapshots.forget_where(|name, _| name == "t").unwrap(), SystemTime::now() + Duration::from_secs(600));
    repo.snapshots.reclaim(&rescues, later).unwrap();
    assert_eq!(repo.sh(&format!("git show {}:mine; ! git cat-file -e {}", mine.trim(), rescues[0])), "mine\n");
    repo.sh("find .git/objects -type f -exec touch -t 197001020000 {} +");
    assert!(repo.snapshots.reclaim(&rescues, later).is_err());
}

#[test]
fn a_stale_lock_on_a_name_is_cleared() {
    let repo = Repo::new("touch file");
    let tree = repo.take();
    repo.sh(&format!("mkdir -p .git/refs/segue/name; touch .git/refs/segue/name/{tree}.lock"));
    repo.snapshots.keep("name", &[&tree]).unwrap();
    assert_eq!(repo.sh(&format!("git ls-tree --name-only refs/segue/name/{tree}")), "file\n");
}

#[test]
fn changes_and_the_patch_describe_a_turn() {
    let repo = Repo::new("seq 9 > old; seq 3 > edited; echo bye > gone; echo run > script");
    let (before, after) = repo.turn(r"mv old :new; seq 2 5 > edited; rm gone; chmod +x script; printf '\0\377' > bin");
    let change = |path: &str, kind, lines: Option<(u64, u64)>| Change {
        path: path.into(),
        kind,
        lines: lines.map(|(added, removed)| Lines { added, removed }),
    };
    let expected = [
        change(":new", Kind::Renamed { from: "old".into() }, Some((0, 0))),
        change("bin", Kind::Added, None),
        change("edited", Kind::Modified, Some((2, 1))),
        change("gone", Kind::Deleted, Some((0, 1))),
        change("script", Kind::Modified, Some((0, 0))),
    ];
    assert_eq!(repo.snapshots.changes(&before, &after).unwrap(), expected);
    assert_eq!(repo.snapshots.patch(&before, &after, 10).unwrap_err().kind(), ErrorKind::FileTooLarge);
    fs::write(repo.temp.path().join("patch"), repo.snapshots.patch(&after, &before, u64::MAX).unwrap()).unwrap();
    assert_eq!(repo.turn("git apply ../patch").1, before);
}

#[test]
fn the_net_change_leaves_out_what_happened_between_turns() {
    let repo = Repo::new("echo 1 | tee twice mine swapped");
    let first = repo.turn("echo 2 > twice; touch passing; rm swapped");
    repo.sh("echo 2 > mine");
    let second = repo.turn("echo 3 > twice; rm passing; mkdir swapped; touch swapped/file");
    let (from, to, mixed) = repo.snapshots.net(&[first, second]).unwrap();
    assert!(mixed.is_empty());
    assert_eq!(repo.sh(&format!("git diff --name-only {from} {to}")), "swapped\nswapped/file\ntwice\n");
    assert_eq!(repo.sh(&format!("git show {from}:twice {to}:twice")), "1\n3\n");
}
