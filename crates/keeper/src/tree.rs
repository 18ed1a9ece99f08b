//! Finds and ends a process tree, including the members that left its group or lost their parent.

use std::collections::HashSet;
use std::ffi::OsString;
use std::time::{Duration, Instant, SystemTime};

use rustix::process::Signal;
use segue_model::{DAEMON_SUBCOMMAND, REVIVE_SUBCOMMAND};
use sysinfo::{Pid, Process, ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

use crate::{Address, SUBCOMMAND};

/// Every process that a keeper starts has this variable, set to the keeper's id, and hands it down.
pub const MARKER: &str = "SEGUE_KEEPER";

const ADOPTS_ORPHANS: bool = cfg!(target_os = "linux");
const TERM_GRACE: Duration = Duration::from_millis(500);
/// A process that is stuck in the kernel cannot be ended, and is not waited for beyond this.
const GIVE_UP: Duration = Duration::from_secs(5);
const RECHECK: Duration = Duration::from_millis(10);

/// What is written down about a tree, for the case that its keeper is killed.
pub struct Record {
    /// The first process.
    pid: u32,
    /// The keeper's own id, which names the session that the tree starts in.
    session: u32,
    /// Tells these from later processes with the same ids.
    started: u64,
}

impl Record {
    /// Start times are known to about this many seconds.
    const SLACK: u64 = 2;

    pub fn just_started(pid: u32) -> Self {
        Self {
            pid,
            session: std::process::id(),
            started: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs(),
        }
    }

    pub fn is_of_keeper(&self, pid: u32) -> bool {
        self.session == pid
    }

    pub fn read(address: &Address) -> Option<Self> {
        let record = std::fs::read_to_string(address.record()).ok()?;
        let mut numbers = record.split(' ');
        let (pid, session, started) = (numbers.next()?, numbers.next()?, numbers.next()?);
        let record = Self { pid: pid.parse().ok()?, session: session.parse().ok()?, started: started.parse().ok()? };
        System::boot_time().is_ok_and(|booted| booted <= record.started).then_some(record)
    }

    fn covers(&self, process: &Process, system: &System) -> bool {
        let (started, session) = (process.start_time(), Pid::from_u32(self.session));
        let reused = system.process(session).is_some_and(|leader| leader.start_time() > self.started + Self::SLACK);
        (process.pid().as_u32() == self.pid && started.abs_diff(self.started) <= Self::SLACK)
            || (process.session_id() == Some(session) && !reused && started + Self::SLACK >= self.started)
    }
}

impl std::fmt::Display for Record {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} {} {}", self.pid, self.session, self.started)
    }
}

fn is_marked(process: &Process, address: &Address) -> bool {
    process.environ().contains(&OsString::from(format!("{MARKER}={}", address.id)))
}

/// Where the system can, orphans of the tree become this process's children, so none can get away.
pub fn adopt_orphans() {
    #[cfg(target_os = "linux")]
    let _ = rustix::process::set_child_subreaper(Some(rustix::process::getpid()));
}

/// Ends a keeper's tree from within. `collect` reaps its children and tells whether any is left.
pub fn end_own(address: &Address, group: Option<rustix::process::Pid>, mut collect: impl FnMut() -> bool) {
    let mut may_have_members = || collect() || !ADOPTS_ORPHANS;
    // Most trees are one group, and ending that spares reading the process table.
    if let Some(group) = group {
        let _ = rustix::process::kill_process_group(group, Signal::TERM);
        std::thread::sleep(Duration::from_millis(1));
    }
    let keeper = Pid::from_u32(std::process::id());
    let is_root = |process: &Process, _: &System| {
        let strayed = || process.session_id() == Some(keeper) || is_marked(process, address);
        process.parent() == Some(keeper) || (!ADOPTS_ORPHANS && strayed())
    };
    end(|known| if may_have_members() { members(address, known, ADOPTS_ORPHANS, is_root) } else { HashSet::new() });
    may_have_members();
}

/// Ends what a dead keeper left behind, then removes its files. It blocks while it does.
pub fn reap(address: &Address) {
    if address.has_started() {
        let record = Record::read(address);
        let is_root = |process: &Process, system: &System| {
            is_marked(process, address) || record.as_ref().is_some_and(|record| record.covers(process, system))
        };
        end(|known| members(address, known, false, is_root));
    }
    address.remove_files();
}

/// Whether the tree has a process besides the first that may have started at `time` or later. It blocks a moment.
pub fn has_grown_since(address: &Address, time: Duration) -> bool {
    let Some(record) = Record::read(address) else { return true };
    let is_root = |process: &Process, _: &System| {
        process.parent() == Some(Pid::from_u32(record.session)) || is_marked(process, address)
    };
    let is_new = |(pid, started): &Member| pid.as_u32() != record.pid && started + Record::SLACK >= time.as_secs();
    members(address, &HashSet::new(), false, is_root).iter().any(is_new)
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

/// The processes that are known or a root, with all that descend from them or are in a session that one leads.
///
/// One shows as a zombie once its first thread has ended, while others may hold its children and its locks. So zombies
/// are worth waiting for, but only where something is sure to collect them.
fn members(
    address: &Address,
    known: &HashSet<Member>,
    with_zombies: bool,
    is_root: impl Fn(&Process, &System) -> bool,
) -> HashSet<Member> {
    let details =
        ProcessRefreshKind::nothing().without_tasks().with_environ(UpdateKind::Always).with_cmd(UpdateKind::Always);
    let Ok(mut system) = System::new() else { return HashSet::new() };
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, details);
    let mut others: Vec<_> = system.processes().values().filter(|process| !is_ours(process, address)).collect();
    let (mut found, mut pids) = (HashSet::new(), HashSet::new());
    loop {
        let belongs = |process: &mut &Process| {
            is_root(process, &system)
                || known.contains(&(process.pid(), process.start_time()))
                || process.parent().is_some_and(|parent| pids.contains(&parent))
                || process.session_id().is_some_and(|session| pids.contains(&session))
        };
        let joined: Vec<_> = others.extract_if(.., belongs).collect();
        if joined.is_empty() {
            return found;
        }
        for process in joined {
            pids.insert(process.pid());
            if with_zombies || process.status() != sysinfo::ProcessStatus::Zombie {
                found.insert((process.pid(), process.start_time()));
            }
        }
    }
}

/// A daemon that this keeper revived is its descendant, and so are that daemon's keepers, but none is of its tree.
fn is_ours(process: &Process, address: &Address) -> bool {
    let [_, subcommand, path, ..] = process.cmd() else { return false };
    [SUBCOMMAND, DAEMON_SUBCOMMAND, REVIVE_SUBCOMMAND].iter().any(|role| subcommand == role)
        && address.dir.starts_with(path)
}
