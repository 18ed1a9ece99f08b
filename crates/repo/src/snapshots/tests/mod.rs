//! These run real git in temporary repositories.

mod history;
mod restore;
mod round_trip;
mod take;
mod uncommitted;

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;
use std::process::Command;
use std::time::{Duration, SystemTime};
use std::{env, fs};

use super::*;

/// Settings under which a checkout would not give back the bytes that were added.
const CONVERSIONS: &str = r"git config core.autocrlf true; git config core.fileMode false; git config core.symlinks false
    for key in filter.lfs.clean filter.lfs.smudge diff.lfs.textconv diff.lfs.command diff.external; do
        git config $key 'touch ../ran; echo'
    done
    echo '* text eol=crlf ident filter=lfs diff=lfs' > .gitattributes";

struct Repo {
    temp: tempfile::TempDir,
    snapshots: Snapshots,
}

impl Repo {
    fn new(setup: &str) -> Self {
        Self::made_by(&format!("git init -q --template= work; cd work; {setup}"))
    }

    /// The script must leave a worktree at `work`.
    fn made_by(script: &str) -> Self {
        let temp = tempfile::tempdir().unwrap();
        sh(temp.path(), script);
        Self { snapshots: open(&temp.path().join("work"), &temp.path().join("private")).unwrap(), temp }
    }

    fn sh(&self, script: &str) -> String {
        sh(&self.snapshots.root, script)
    }

    fn take(&self) -> TreeId {
        self.snapshots.take().unwrap()
    }

    /// As if the files were old enough to be cached.
    fn take_later(&self) -> TreeId {
        self.snapshots.take_at(SystemTime::now() + Duration::from_secs(60)).unwrap()
    }

    fn turn(&self, script: &str) -> (TreeId, TreeId) {
        let before = self.take();
        self.sh(script);
        (before, self.take())
    }

    fn restore(&self, from: &TreeId, to: &TreeId) -> Restored {
        self.snapshots.restore(from, to, |_| true).unwrap()
    }

    fn names(&self) -> String {
        self.sh(&format!("git ls-tree -r --name-only {}", self.take())).trim().replace('\n', " ")
    }

    fn files(&self) -> Files {
        files(&self.snapshots.root, ".git")
    }
}

fn open(root: &Path, private: &Path) -> Result<Snapshots> {
    Snapshots::open(root, private, &toolchain(root.parent().unwrap()))
}

fn toolchain(home: &Path) -> Toolchain {
    let (path, home) = (env::var("PATH").unwrap(), home.to_str().unwrap().into());
    Toolchain::find(&[("PATH".into(), path), ("HOME".into(), home)].into(), 0o027).unwrap()
}

fn sh(dir: &Path, script: &str) -> String {
    let commit = "commit() { git add -A; git commit -q --allow-empty -m work; }";
    let mut command = Command::new("sh");
    command.args(["-ec", &format!("{commit}\n{script}")]).current_dir(dir).env_clear();
    command.env("PATH", env::var_os("PATH").unwrap()).env("EMAIL", "t@example.com");
    let output = command.env("GIT_AUTHOR_NAME", "t").env("GIT_COMMITTER_NAME", "t").output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

type Files = BTreeMap<PathBuf, (Mode, Vec<u8>)>;

fn files(dir: &Path, except: &str) -> Files {
    let mut all = Files::new();
    for entry in dir.read_dir().unwrap().map(Result::unwrap).filter(|entry| entry.file_name() != except) {
        let path = entry.path();
        match Mode::of(&entry.metadata().unwrap()) {
            None => all.extend(files(&path, except)),
            Some(Mode::Link) => {
                all.extend([(path.clone(), (Mode::Link, path.read_link().unwrap().as_os_str().as_bytes().into()))])
            }
            Some(mode) => all.extend([(path.clone(), (mode, fs::read(path).unwrap()))]),
        }
    }
    all
}

fn paths(names: &str) -> Vec<PathBuf> {
    names.split(' ').map(PathBuf::from).collect()
}
