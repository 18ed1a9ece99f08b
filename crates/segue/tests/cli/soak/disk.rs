//! A disk that is the soak's own to fill.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::room::wait_until;

const INSIDE: &str = "SEGUE_SOAK_IN_NAMESPACES";
const ROOMY: u64 = 4 << 30;

/// Runs a test again where it may mount, and tells whether the system allows that. With process ids of its own as
/// well, it can signal no stranger and leave nothing behind.
pub fn rerun_in_namespaces(test: &str) -> bool {
    let unshare = || {
        let mut command = Command::new("unshare");
        command.args(["--map-root-user", "--mount", "--pid", "--kill-child", "--mount-proc"]);
        command
    };
    if std::env::var_os(INSIDE).is_some() {
        return false;
    }
    if !unshare().args(["mount", "-t", "tmpfs", "soak", "/tmp"]).output().is_ok_and(|ran| ran.status.success()) {
        println!("No namespaces are allowed here, so only a limit on the size of files stands in for a full disk.");
        return false;
    }
    // The shell stays as the first process, to collect the orphans.
    let mut command = unshare();
    command.args(["sh", "-c", r#""$@" 2>&1; exit"#, "sh"]).arg(std::env::current_exe().unwrap());
    command.args(["--exact", test, "--nocapture"]).env(INSIDE, "1");
    let mut inner = command.stdout(Stdio::piped()).spawn().unwrap();
    let mut passed = false;
    for line in BufReader::new(inner.stdout.take().unwrap()).lines().map(Result::unwrap) {
        passed |= line.starts_with("test result: ok. 1 passed");
        println!("{line}");
    }
    assert!(inner.wait().unwrap().success() && passed, "the soak failed, as is told above");
    true
}

pub struct Tmpfs {
    dir: PathBuf,
}

impl Tmpfs {
    /// `None` outside the namespaces.
    pub fn mount(dir: &Path) -> Option<Self> {
        std::env::var_os(INSIDE)?;
        assert!(mount(&["-t", "tmpfs", "-o", &format!("size={ROOMY},mode=700"), "soak"], dir));
        Some(Self { dir: dir.to_owned() })
    }

    pub fn fill(&self) {
        // Shrinking it first spares writing gigabytes. That is refused if the log has outgrown the size meanwhile.
        wait_until("the disk to shrink", || {
            let disk = rustix::fs::statvfs(&self.dir).unwrap();
            self.resize((disk.f_blocks - disk.f_bfree) * disk.f_frsize + (1 << 20))
        });
        let mut ballast = std::fs::File::create(self.dir.join("ballast")).unwrap();
        let refusal = std::iter::repeat_with(|| ballast.write_all(&[0; 4096])).find_map(Result::err).unwrap();
        assert_eq!(refusal.kind(), std::io::ErrorKind::StorageFull);
    }

    pub fn free(&self) {
        std::fs::remove_file(self.dir.join("ballast")).unwrap();
        assert!(self.resize(ROOMY));
    }

    fn resize(&self, bytes: u64) -> bool {
        mount(&["--options-mode", "ignore", "-o", &format!("remount,size={bytes}")], &self.dir)
    }
}

impl Drop for Tmpfs {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("--lazy").arg(&self.dir).output();
    }
}

fn mount(args: &[&str], dir: &Path) -> bool {
    Command::new("mount").args(args).arg(dir).output().unwrap().status.success()
}
