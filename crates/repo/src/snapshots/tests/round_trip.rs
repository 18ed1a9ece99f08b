use std::os::unix::fs::{PermissionsExt, symlink};

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::*;
use crate::git::as_path;

/// Few enough that paths collide, and files swap with directories.
const NAMES: &[&[u8]] = &[
    b"a",
    b"a.b",
    b"new\nline\r",
    b"*[a]?",
    b"\"quo\\te\t",
    b"-dash ",
    b":(top)",
    b".gitmodules",
    // macOS refuses names that are not UTF-8.
    if cfg!(target_os = "linux") { b"\xff\xfe" } else { "\u{3b1}".as_bytes() },
];

#[derive(Debug, Clone)]
enum Edit {
    Write(PathBuf, Vec<u8>),
    Link(PathBuf, PathBuf),
    Append(Index),
    Chmod(Index),
    Delete(Index),
    Rename(Index, PathBuf),
}

fn edits() -> impl Strategy<Value = Vec<Edit>> {
    let path = || vec(select(NAMES), 1..4).prop_map(|names| names.into_iter().map(as_path).collect::<PathBuf>());
    let text = vec(select(&["line", "\n", "\r\n", "\r", "$Id: x $"][..]), 0..8).prop_map(|parts| parts.concat().into());
    let edit = prop_oneof![
        3 => (path(), prop_oneof![text, vec(any::<u8>(), 0..300)]).prop_map(|(path, bytes)| Edit::Write(path, bytes)),
        1 => (path(), path()).prop_map(|(path, target)| Edit::Link(path, target)),
        1 => any::<Index>().prop_map(Edit::Append),
        1 => any::<Index>().prop_map(Edit::Chmod),
        1 => any::<Index>().prop_map(Edit::Delete),
        1 => (any::<Index>(), path()).prop_map(|(file, path)| Edit::Rename(file, path)),
    ];
    vec(edit, 0..14)
}

fn apply(repo: &Repo, edit: &Edit) -> Result<()> {
    let (root, files) = (&repo.snapshots.root, Vec::from_iter(repo.files()));
    let clear = |path: &Path| {
        for dir in Vec::from_iter(parents(path)).into_iter().rev() {
            _ = fs::remove_file(root.join(dir));
            _ = fs::create_dir(root.join(dir));
        }
        _ = fs::remove_file(root.join(path)).or_else(|_| fs::remove_dir_all(root.join(path)));
        root.join(path)
    };
    match edit {
        Edit::Write(path, bytes) => fs::write(clear(path), bytes),
        Edit::Link(path, target) => symlink(target, clear(path)),
        _ if files.is_empty() => Ok(()),
        Edit::Delete(file) => fs::remove_file(&file.get(&files).0),
        Edit::Rename(file, path) => {
            let aside = repo.temp.path().join("aside");
            fs::rename(&file.get(&files).0, &aside).and_then(|()| fs::rename(aside, clear(path)))
        }
        Edit::Append(file) | Edit::Chmod(file) => match (edit, file.get(&files)) {
            (_, (_, (Mode::Link, _))) => Ok(()),
            (Edit::Append(_), (path, (_, bytes))) => fs::write(path, [bytes, &b"\r\n"[..]].concat()),
            (_, (path, _)) => fs::set_permissions(path, fs::Permissions::from_mode(path.metadata()?.mode() ^ 0o111)),
        },
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn undo_then_redo_restores_every_byte(start in edits(), turn in edits(), tracked: bool, converting: bool) {
        let repo = Repo::new("");
        start.iter().try_for_each(|edit| apply(&repo, edit))?;
        // Git refuses to track a link named `.gitmodules`.
        repo.sh(if tracked { "git add -A --ignore-errors || true" } else { "" });
        repo.sh(if converting { CONVERSIONS } else { "" });
        let (at_first, before) = (repo.files(), repo.take());
        turn.iter().try_for_each(|edit| apply(&repo, edit))?;
        let (at_last, after) = (repo.files(), repo.take());
        prop_assert_eq!(repo.snapshots.changes(&before, &after)?.is_empty(), at_first == at_last);
        for (from, to, files) in [(&after, &before, at_first), (&before, &after, at_last)] {
            prop_assert!(matches!(repo.restore(from, to), Restored::Done(_)));
            prop_assert_eq!((repo.files(), &repo.take()), (files, to));
        }
        prop_assert!(!repo.temp.path().join("ran").exists());
    }
}
