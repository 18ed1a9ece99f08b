use super::*;

#[test]
fn covers_untracked_and_tracked_files_but_not_ignored_ones_or_other_repositories() {
    let repo = Repo::new(
        "echo '*.log' > .gitignore; touch kept.log other.log gone excluded; git add -f kept.log gone; rm gone
        mkdir .git/info empty; echo excluded > .git/info/exclude; mkfifo pipe; touch new
        git init -q unborn; touch unborn/file
        git init -q module; (cd module; touch file; commit); git add module",
    );
    assert_eq!(repo.names(), ".gitignore kept.log new");
}

#[test]
fn agrees_with_git_on_a_plain_tree() {
    for format in ["sha1", "sha256"] {
        let repo = Repo::made_by(&format!("git init -q --object-format={format} work"));
        assert_eq!(repo.take().0, repo.sh("git write-tree").trim());
        repo.sh("mkdir -p a/b a.b; touch a/b/c a.b/c a-b a0; chmod +x a0; ln -s nowhere link");
        let expected = repo.sh("git add -A; git write-tree");
        assert_eq!([repo.take_later().0, repo.take_later().0], [expected.trim(); 2]);
    }
}

#[test]
fn does_not_follow_a_link_that_replaced_a_tracked_directory() {
    let repo = Repo::new("mkdir a b ../out; touch a/f b/f ../out/f; commit; rm -r a b; ln -s ../out a; ln -s b b");
    assert_eq!(repo.names(), "a b");
}

#[test]
fn leaves_out_its_own_directory() {
    let mut repo = Repo::new("touch file");
    repo.snapshots = open(&repo.snapshots.root, &repo.snapshots.root.join("state")).unwrap();
    assert_eq!(repo.names(), "file");
}

#[test]
fn sees_edits_that_keep_the_size_and_the_time() {
    let repo = Repo::new("echo 0 > file; touch -t 202001010000 file; commit; git update-index --assume-unchanged file");
    repo.take_later();
    for n in 1..6 {
        let tree = repo.turn(&format!("echo {n} > file; touch -t 202001010000 file")).1;
        assert_eq!(repo.sh(&format!("git cat-file blob {tree}:file")), format!("{n}\n"));
    }
}

#[test]
fn caches_a_file_only_once_its_timestamp_has_passed() {
    let repo = Repo::new("touch file");
    let cache = repo.snapshots.private.join("cache");
    repo.snapshots.take_at(repo.snapshots.root.join("file").metadata().unwrap().modified().unwrap()).unwrap();
    assert!(!cache.exists());
    repo.take_later();
    assert!(cache.exists());
}

#[test]
fn outlives_gc_and_what_a_kill_leaves_behind() {
    let repo = Repo::new("mkdir -p a/b; echo text > a/b/c");
    let tree = repo.take_later();
    for damage in [
        "git gc -q --prune=now",
        "touch .git/index.lock",
        "printf broken | dd of=../private/cache bs=1 seek=20 conv=notrunc",
        "rm -r ../private",
    ] {
        repo.sh(damage);
        assert_eq!(repo.take_later(), tree, "{damage}");
        assert_eq!(repo.sh(&format!("git cat-file blob {tree}:a/b/c")), "text\n");
    }
}

#[test]
fn takers_at_once_agree() {
    let repo = Repo::new("for n in $(seq 40); do ln -s $n $n; done");
    let takers = std::thread::scope(|scope| [(); 4].map(|()| scope.spawn(|| repo.take())).map(|t| t.join().unwrap()));
    assert_eq!(takers.map(|tree| tree.0), [repo.sh("git add -A; git write-tree").trim(); 4]);
}

#[test]
fn obeys_the_users_own_ignore_rules() {
    let repo = Repo::new("mkdir -p ../.config/git; echo .env > ../.config/git/ignore; touch .env file");
    assert_eq!(repo.names(), "file");
}

#[test]
fn the_index_stands_in_only_for_files_that_it_holds_as_they_are() {
    let repo = Repo::new(
        r"git config core.autocrlf true; printf 'a\r\n' > converted; echo 1 | tee edited plain; git add -A
        echo 2 > edited; touch -t 203701010000 .git/index",
    );
    let paths = ["converted", "edited", "plain"].map(str::as_bytes);
    let files = repo.snapshots.stat_all(&paths, SystemTime::now() + Duration::from_secs(60)).unwrap();
    let known = repo.snapshots.indexed(&files).unwrap();
    assert_eq!(known, [(files[2].key.unwrap(), repo.sh("git rev-parse :plain").trim().to_owned())]);
    assert_eq!(repo.sh(&format!("git show {0}:converted {0}:edited", repo.take_later())), "a\r\n2\n");
}

#[test]
fn huge_files_are_only_marked_and_a_huge_heap_is_refused() {
    let repo = Repo::new("truncate -s 65M shrinks; echo 1 > grows");
    let (before, after) = repo.turn("echo 1 > shrinks; truncate -s 65M grows; touch new");
    let kinds: Vec<_> =
        repo.snapshots.changes(&before, &after).unwrap().into_iter().map(|change| change.kind).collect();
    assert_eq!(kinds, [Kind::Oversized, Kind::Added, Kind::Oversized]);
    assert_eq!(repo.restore(&after, &before), Restored::Done(paths("new")));
    repo.sh("truncate -s 60M $(seq 18)");
    assert_eq!(repo.snapshots.take().unwrap_err().kind(), ErrorKind::FileTooLarge);
}

#[test]
fn errors_name_the_cause() {
    let repo = Repo::made_by("git init -q; git init -q work; mkdir work/sub");
    let Snapshots { root, private, .. } = &repo.snapshots;
    let says = |error: Error, text| assert!(error.to_string().contains(text), "{error}");
    says(Toolchain::find(&Default::default(), 0).unwrap_err(), "git is not on the PATH");
    says(open(&root.join("sub"), private).unwrap_err(), "is not the top of a worktree");
    says("--output=x".parse::<TreeId>().unwrap_err(), "is not a snapshot's id");
    says(repo.snapshots.keep("../heads/main", &[&repo.take()]).unwrap_err(), "cannot name a snapshot");
    says(repo.snapshots.forget("").unwrap_err(), "cannot name a snapshot");
    says(repo.snapshots.restore(&"1".repeat(40).parse().unwrap(), &repo.take(), |_| true).unwrap_err(), "11111111");
    repo.sh("rm -r .git");
    says(repo.snapshots.take().unwrap_err(), "git ls-files failed");
}

#[test]
fn the_cache_follows_edits() {
    let repo = Repo::new("mkdir -p a/b; touch a/b/c a/b/d a/e");
    for edit in ["", "echo more >> a/b/c", "chmod +x a/e", "mv a/b a/f", "rm a/f/d", "rm -r a"] {
        repo.sh(edit);
        assert_eq!(repo.take_later().0, repo.sh("git add -A; git write-tree").trim(), "{edit}");
    }
}
