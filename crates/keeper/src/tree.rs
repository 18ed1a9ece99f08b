//! Finds and ends a process tree, including the members that left its group or lost their parent.

use std::collections::HashSet;
use std::ffi::OsString;
use std::time::{Duration, Instant, SystemTime};

use rustix::process::Signal;
use sysinfo::{Pid, Process, ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

use crate::{Address, SUBCOMMAND};

/// Every process that a keeper starts has this variable, set to the keeper's id, and hands it down.
pub const MARKER: &str = "SEGUE_KEEPER";

const TERM_GRACE: Duration = Duration::from_millis(500);
/// A process that is stuck in the kernel cannot be ended, and is not waited for beyond this.
const GIVE_UP: Duration = Duration::from_secs(5);
const RECHECK: Duration = Duration::from_millis(10);

/// The first process of a tree. Its start time tells it from a later process with the same id.
pub struct Leader {
    pid: u32,
    started: u64,
}

impl Leader {
    pub fn just_started(pid: u32) -> Self {
        Self { pid, started: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() }
    }

    fn recorded(address: &Address) -> Option<Self> {
        let record = std::fs::read_to_string(address.record()).ok()?;
        let (pid, started) = record.split_once(' ')?;
        Some(Self { pid: pid.parse().ok()?, started: started.parse().ok()? })
    }

    fn is(&self, process: &Process) -> bool {
        process.pid().as_u32() == self.pid && process.start_time().abs_diff(self.started) <= 2
    }
}

impl std::fmt::Display for Leader {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} {}", self.pid, self.started)
    }
}

/// Where the system can, orphans of the tree become this process's children, so none can get away.
pub fn adopt_orphans() {
    #[cfg(target_os = "linux")]
    let _ = rustix::process::set_child_subreaper(Some(rustix::process::getpid()));
}

/// Ends a keeper's tree from within. `collect` reaps its children and tells whether any is left.
pub fn end_own(address: &Address, group: Option<rustix::process::Pid>, mut collect: impl FnMut() -> bool) {
    let mut may_have_members = || collect() || !cfg!(target_os = "linux");
    // Most trees are one group, and ending that spares reading the process table.
    if let Some(group) = group {
        let _ = rustix::process::kill_process_group(group, Signal::TERM);
        std::thread::sleep(Duration::from_millis(1));
    }
    let keeper = Pid::from_u32(std::process::id());
    let is_child = |process: &Process| process.parent() == Some(keeper);
    end(|known| if may_have_members() { members(address, known, is_child) } else { HashSet::new() });
    may_have_members();
}

/// Ends what a dead keeper left behind, then removes its files. It blocks while it does.
pub fn reap(address: &Address) {
    if address.has_started() {
        let leader = Leader::recorded(address);
        end(|known| members(address, known, |process| leader.as_ref().is_some_and(|leader| leader.is(process))));
    }
    address.remove_files();
}

/// A process's id and start time.
type Member = (Pid, u64);

fn end(mut find: impl FnMut(&HashSet<Member>) -> HashSet<Member>) {
    let began = Instant::now();
    let mut known = HashSet::new();
    while began.elapsed() < GIVE_UP {
        let found = find(&known);
        if found.is_empty() {
            return;
        }
        let overdue = began.elapsed() > TERM_GRACE;
        for (pid, _) in found.iter().filter(|member| overdue || !known.contains(member)) {
            if let Some(pid) = rustix::process::Pid::from_raw(pid.as_u32() as i32) {
                let _ = rustix::process::kill_process(pid, if overdue { Signal::KILL } else { Signal::TERM });
            }
        }
        known = found;
        std::thread::sleep(RECHECK);
    }
}

/// The living processes that are known, marked or a root, with all that descend from them or share their session.
fn members(address: &Address, known: &HashSet<Member>, is_root: impl Fn(&Process) -> bool) -> HashSet<Member> {
    let details =
        ProcessRefreshKind::nothing().without_tasks().with_environ(UpdateKind::Always).with_cmd(UpdateKind::Always);
    let Ok(mut system) = System::new() else { return HashSet::new() };
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, details);
    let marker = OsString::from(format!("{MARKER}={}", address.id));
    let mut others: Vec<_> = system.processes().values().filter(|process| !is_ours(process, address)).collect();
    let (mut found, mut pids, mut sessions) = (HashSet::new(), HashSet::new(), HashSet::new());
    loop {
        let belongs = |process: &mut &Process| {
            is_root(process)
                || known.contains(&(process.pid(), process.start_time()))
                || process.environ().contains(&marker)
                || process.parent().is_some_and(|parent| pids.contains(&parent))
                || process.session_id().is_some_and(|session| sessions.contains(&session))
        };
        let joined: Vec<_> = others.extract_if(.., belongs).collect();
        if joined.is_empty() {
            return found;
        }
        for process in joined.into_iter().filter(|process| process.status() != sysinfo::ProcessStatus::Zombie) {
            pids.insert(process.pid());
            sessions.extend(process.session_id());
            found.insert((process.pid(), process.start_time()));
        }
    }
}

/// A daemon that this keeper revived is its descendant, and so are that daemon's keepers, but none is of its tree.
/// Segue's own processes are known by a hidden subcommand that is followed by a path of this home.
fn is_ours(process: &Process, address: &Address) -> bool {
    let [_, subcommand, path, ..] = process.cmd() else { return false };
    subcommand.as_encoded_bytes().starts_with(&SUBCOMMAND.as_bytes()[..2]) && address.dir.starts_with(path)
}
