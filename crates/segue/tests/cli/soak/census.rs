//! The processes of a soak, and what Segue holds on to when it has nothing to do.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use super::stage::Stage;
use crate::room::{wait_for, wait_until};

/// What the allocator and SQLite's cache may keep of a busy time.
const SPARE_KIB: u64 = 24 << 10;
/// SQLite keeps the descriptor of a reader that has finished for the next, since closing it would drop its locks.
const SPARE_READERS: usize = 8;
const SETTLING: Duration = Duration::from_secs(90);

pub struct Process {
    pub pid: u32,
    pub parent: u32,
    /// Its first argument.
    role: String,
}

/// Those that run the stage's binary or work in its room.
pub fn processes(stage: &Stage) -> Vec<Process> {
    let read = |pid: u32| {
        let is_here =
            |link| std::fs::read_link(format!("/proc/{pid}/{link}")).is_ok_and(|to| to.starts_with(&stage.room.dir));
        if !is_here("exe") && !is_here("cwd") {
            return None;
        }
        let role = std::fs::read_to_string(format!("/proc/{pid}/cmdline")).ok()?.split('\0').nth(1)?.to_owned();
        Some(Process { pid, parent: status(pid, "PPid:")? as u32, role })
    };
    let entries = std::fs::read_dir("/proc").unwrap().flatten();
    entries.filter_map(|entry| read(entry.file_name().to_str()?.parse().ok()?)).collect()
}

fn status(pid: u32, field: &str) -> Option<u64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    status.lines().find_map(|line| line.strip_prefix(field))?.split_whitespace().next()?.parse().ok()
}

pub fn agents(all: &[Process]) -> Vec<&Process> {
    all.iter().filter(|process| process.role == "scripted-agent").collect()
}

/// The parents of the agents, unless that is a stranger who has adopted an orphan.
pub fn keepers(all: &[Process]) -> Vec<&Process> {
    let agents = agents(all);
    all.iter().filter(|process| agents.iter().any(|agent| agent.parent == process.pid)).collect()
}

/// Those that are still starting too, but not a child that one has just forked.
pub fn daemons(all: &[Process]) -> Vec<&Process> {
    let named = || all.iter().filter(|process| process.role == "__daemon");
    named().filter(|process| named().all(|other| other.pid != process.parent)).collect()
}

#[derive(Debug)]
pub struct AtRest {
    processes: Vec<String>,
    run_files: BTreeSet<String>,
    /// Of all those processes together, by what they lead to.
    descriptors: BTreeMap<String, usize>,
    memory_kib: u64,
}

impl AtRest {
    pub fn await_first(stage: &Stage) -> Self {
        let _visitor = keep_daemon(stage);
        let has_no_keeper = |now: &Self| now.run_files.iter().all(|name| !name.starts_with("k-"));
        let mut last = Self::now(stage);
        wait_until("the first rest", || {
            std::thread::sleep(Duration::from_millis(200));
            let earlier = std::mem::replace(&mut last, Self::now(stage));
            has_no_keeper(&earlier)
                && (earlier.processes, earlier.descriptors) == (last.processes.clone(), last.descriptors.clone())
        });
        last
    }

    /// Complains if Segue does not come back to this.
    pub fn await_again(&self, stage: &Stage) -> Self {
        let (_visitor, began) = (keep_daemon(stage), Instant::now());
        loop {
            let now = Self::now(stage);
            if now.processes.iter().all(|role| now.count(role) <= self.count(role))
                && now.count("__daemon") > 0
                && now.run_files.is_subset(&self.run_files)
                && now.descriptors.iter().all(|(target, count)| *count <= self.allowance(target))
                && now.memory_kib <= self.memory_kib + SPARE_KIB
            {
                return now;
            }
            if began.elapsed() > SETTLING {
                stage.complain(format!("something was not given back:\nbefore: {self:?}\nafter: {now:?}"));
                return now;
            }
            std::thread::sleep(Duration::from_millis(100));
        }
    }

    fn allowance(&self, target: &str) -> usize {
        self.descriptors.get(target).copied().unwrap_or_default() + if target == "log.db" { SPARE_READERS } else { 0 }
    }

    fn count(&self, role: &str) -> usize {
        self.processes.iter().filter(|other| *other == role).count()
    }

    fn now(stage: &Stage) -> Self {
        let (all, files) = (processes(stage), std::fs::read_dir(stage.room.path("home/run")).unwrap());
        let mut descriptors = BTreeMap::new();
        let open = all.iter().flat_map(|process| std::fs::read_dir(format!("/proc/{}/fd", process.pid)));
        for target in open.flatten().flatten().flat_map(|descriptor| descriptor.path().read_link()) {
            // A socket or a pipe is named with its number.
            let name = target.file_name().unwrap_or_default().to_str().unwrap().split(':').next().unwrap().to_owned();
            *descriptors.entry(name).or_default() += 1;
        }
        Self {
            run_files: files.flatten().map(|file| file.file_name().into_string().unwrap()).collect(),
            descriptors,
            memory_kib: all.iter().filter_map(|process| status(process.pid, "RssAnon:")).sum(),
            processes: all.into_iter().map(|process| process.role).collect(),
        }
    }
}

/// A daemon with no client would leave, and so hide what it has leaked.
fn keep_daemon(stage: &Stage) -> UnixStream {
    wait_for("a daemon", || {
        stage.segue(&["threads"]).exits(0);
        UnixStream::connect(stage.room.path("home/run/daemon.sock")).ok()
    })
}

impl std::fmt::Display for AtRest {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Self { processes, run_files, descriptors, memory_kib } = self;
        write!(f, "{processes:?}, {} files, {memory_kib} KiB, descriptors {descriptors:?}", run_files.len())
    }
}
