//! The faults. A pause here is part of a fault, and waits for nothing.

use std::time::{Duration, Instant};

use fastrand::Rng;
use rustix::process::{Pid, Resource, Rlimit, Signal, prlimit};

use super::census::{self, Process};
use super::stage::Stage;
use crate::room::{kill, wait_for};

/// Less than the log, and more than an agent that starts under the limit writes to its journal.
const FILE_LIMIT: u64 = 128 << 10;

#[derive(Debug, Clone, Copy)]
pub enum Fault {
    KillDaemon,
    /// And the next ones too, while they take over.
    KillDaemons,
    RestartDaemon,
    ReplaceBinary,
    KillKeeper,
    KillAgent,
    /// Between them they hold the environments of what is queued.
    KillKeeperAndDaemon,
    FillDisk,
    LimitFiles,
}

impl Fault {
    pub const OF_ALL_PROCESSES: &[Self] = &[
        Self::KillDaemon,
        Self::KillDaemons,
        Self::RestartDaemon,
        Self::KillKeeper,
        Self::KillAgent,
        Self::KillKeeperAndDaemon,
    ];
    pub const SPARING_THE_DAEMON: &[Self] = &[Self::KillKeeper, Self::KillAgent];

    pub fn of_disk(stage: &Stage) -> Vec<Self> {
        stage.tmpfs.iter().map(|_| Self::FillDisk).chain([Self::LimitFiles]).collect()
    }

    fn longest_lull_ms(self) -> u64 {
        match self {
            // The disk is mostly free, or little work would be done.
            Self::FillDisk | Self::LimitFiles => 8000,
            Self::ReplaceBinary => 6000,
            _ => 1200,
        }
    }
}

/// Deals all of these faults in some order, again and again until `end`.
pub fn wreak(stage: &Stage, faults: &[Fault], end: Instant, random: &mut Rng) {
    let mut deck = faults.to_vec();
    for round in 0.. {
        random.shuffle(&mut deck);
        for fault in &deck {
            if stage.is_over() || round > 0 && Instant::now() >= end {
                return;
            }
            pause(random, fault.longest_lull_ms());
            deal(stage, *fault, random);
            stage.count(&format!("{fault:?}"));
        }
    }
}

fn deal(stage: &Stage, fault: Fault, random: &mut Rng) {
    match fault {
        Fault::KillDaemon => kill_daemon(stage, random),
        Fault::KillDaemons => (0..3).for_each(|_| {
            kill_daemon(stage, random);
            pause(random, 150);
        }),
        Fault::RestartDaemon => drop(stage.has_failed("daemon restart", &stage.segue(&["daemon", "restart"]))),
        Fault::ReplaceBinary => stage.install_binary(),
        Fault::KillKeeper => kill_one(stage, census::keepers, random),
        Fault::KillAgent => kill_one(stage, census::agents, random),
        Fault::KillKeeperAndDaemon => {
            kill_daemon(stage, random);
            (0..stage.threads.div_ceil(10)).for_each(|_| kill_one(stage, census::keepers, random));
        }
        Fault::FillDisk => {
            let tmpfs = stage.tmpfs.as_ref().unwrap();
            tmpfs.fill();
            pause(random, 4000);
            tmpfs.free();
        }
        Fault::LimitFiles => {
            for daemon in census::daemons(&census::processes(stage)) {
                limit_files(daemon, Some(FILE_LIMIT));
            }
            pause(random, 2500);
            // Children inherit the limit, even one that is born while it is being lifted.
            while census::processes(stage).iter().filter(|process| limit_files(process, None)).count() > 0 {}
        }
    }
}

fn kill_daemon(stage: &Stage, random: &mut Rng) {
    kill_one(stage, census::daemons, random);
    stage.daemon_kills.lock().unwrap().push(Instant::now());
}

fn kill_one(stage: &Stage, kind: fn(&[Process]) -> Vec<&Process>, random: &mut Rng) {
    let (signal, choice) = (if random.u8(..4) == 0 { Signal::TERM } else { Signal::KILL }, random.usize(..));
    wait_for("a process to kill", || {
        let all = census::processes(stage);
        let candidates = kind(&all);
        let Some(chosen) = candidates.get(choice % candidates.len().max(1)) else {
            return stage.is_over().then_some(());
        };
        let hurt = census::agents(&all).into_iter().filter(|agent| [agent.pid, agent.parent].contains(&chosen.pid));
        stage.victims.lock().unwrap().extend(hurt.map(|agent| agent.pid));
        kill(chosen.pid, signal);
        Some(())
    });
}

/// Tells whether it had a limit. One that has just exited has none.
fn limit_files(process: &Process, current: Option<u64>) -> bool {
    let earlier = prlimit(Pid::from_raw(process.pid as i32), Resource::Fsize, Rlimit { current, maximum: None });
    earlier.is_ok_and(|earlier| earlier.current.is_some())
}

pub fn pause(random: &mut Rng, longest_ms: u64) {
    std::thread::sleep(Duration::from_millis(random.u64(..=longest_ms)));
}
