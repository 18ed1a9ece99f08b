use super::*;

#[test]
fn undo_touches_only_what_the_turn_changed() {
    let repo = Repo::new("echo 1 > edited; echo 1 > other; chmod 600 edited");
    let (before, after) = repo.turn("echo 2 > edited; chmod +x edited; mkdir -p a/b c; touch a/b/new c/new");
    repo.sh("chmod 700 edited; echo later > other; touch c/later; ln edited hard");
    assert_eq!(repo.restore(&after, &before), Restored::Done(paths("a/b/new c/new edited")));
    assert_eq!(
        repo.sh("cat edited other hard; LC_ALL=C ls -A . c"),
        "1\nlater\n2\n.:\n.git\nc\nedited\nhard\nother\n\nc:\nlater\n"
    );
    assert_eq!(repo.snapshots.root.join("edited").metadata().unwrap().mode() & 0o777, 0o600);
}

#[test]
fn undo_changes_nothing_if_it_would_lose_anything() {
    let file_to_dir = "rm file; mkdir file; touch file/new";
    for (turn, later, conflicts) in [
        ("echo 2 > file", "echo 3 > file", "file"),
        ("echo 2 > file", "chmod +x file", "file"),
        ("echo 2 > file", "rm file", "file"),
        ("echo 2 > file", "rm file; mkdir file", "file"),
        ("printf 2 > file", "rm file; ln -s 2 file", "file"),
        ("touch new; rm file", "echo 3 > new; touch file", "file new"),
        (file_to_dir, "touch file/later file/ignored.log", "file/ignored.log file/later"),
        (file_to_dir, "git init -q file/nested", "file/nested/.git"),
        ("rm -r dir", "touch dir", "dir"),
        ("rm -r dir", "mkdir ../out; ln -s ../out dir", "dir"),
        ("echo 2 > dir/file", "mv dir ../out; ln -s ../out dir", "dir/file"),
    ] {
        let repo = Repo::new("echo '*.log' > .gitignore; mkdir dir; echo 1 | tee file dir/file a");
        let (before, after) = repo.turn(&format!("echo 2 > a; {turn}"));
        repo.sh(later);
        let files = repo.files();
        assert_eq!(repo.restore(&after, &before), Restored::Conflicts(paths(conflicts)), "{turn}, then {later}");
        assert_eq!(repo.files(), files);
    }
}

#[test]
fn files_that_a_turn_only_revealed_or_hid_are_spared() {
    let repo = Repo::new(
        r"mkdir -p app/deps; printf '.env\ndeps/\n:*\n' > app/.gitignore; touch app/.env app/deps/a app/notes",
    );
    let at_first = repo.files();
    let (before, after) = repo.turn("echo notes > app/.gitignore; touch app/new ':(x'");
    let at_last = repo.files();
    let done = Restored::Done(paths(":(x app/.gitignore app/new"));
    assert_eq!((repo.restore(&after, &before), repo.files()), (done.clone(), at_first));
    assert_eq!((repo.restore(&before, &after), repo.files()), (done, at_last));
}

#[test]
fn a_failed_write_takes_back_those_before_it() {
    let repo = Repo::new("echo 1 > b; mkdir c; echo lost > c/file");
    let (before, after) = repo.turn("touch a; echo 2 > b; rm -r c");
    repo.sh("rm .git/objects/$(echo lost | git hash-object --stdin | sed 's,..,&/,')");
    let files = repo.files();
    let error = repo.snapshots.restore(&after, &before, |_| true).unwrap_err().to_string();
    assert!(error.starts_with("cannot write \"c/file\": git no longer has"), "{error}");
    assert_eq!((repo.files(), repo.sh("ls")), (files, "a\nb\n".into()));
}

#[test]
fn a_tree_cannot_write_outside_the_worktree() {
    let repo = Repo::new("touch file");
    let tree = repo.take();
    for name in ["..", ".git"] {
        let bad = repo.sh(&format!(r"printf '40000 tree {tree}\t{name}\n' | git mktree")).trim().parse().unwrap();
        assert_eq!(repo.snapshots.restore(&tree, &bad, |_| true).unwrap_err().kind(), ErrorKind::InvalidData);
    }
}

#[test]
fn a_repeat_finishes_a_restore_that_was_cut_short_and_new_files_get_the_callers_umask() {
    let repo = Repo::new("mkdir dir; echo 1 | tee a b dir/c swapped");
    let at_first = repo.files();
    let (before, after) = repo.turn("echo 2 | tee a b new; rm -r dir swapped; mkdir swapped; touch swapped/file");
    let part = |path: &Path| paths("a new swapped swapped/file").iter().any(|done| done == path);
    assert!(matches!(repo.snapshots.restore(&after, &before, part).unwrap(), Restored::Done(_)));
    assert_eq!((repo.restore(&after, &before), repo.files()), (Restored::Done(paths("b dir/c")), at_first));
    let mode = |path| repo.snapshots.root.join(path).metadata().unwrap().mode() & 0o777;
    assert_eq!([mode("dir"), mode("dir/c")], [0o750, 0o640]);
}
