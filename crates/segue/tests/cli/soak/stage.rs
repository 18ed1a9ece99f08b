//! What all parts of a soak share: the room, the binary under test, and the record of what was done and found.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::process::Command;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Instant;

use rustix::process::Signal;
use serde_json::json;

use super::census;
use super::client::Client;
use super::disk::Tmpfs;
use super::plan::Plan;
use crate::room::{Ran, Room, kill, wait_until};

/// One speaks each version of ACP.
pub const AGENTS: [&str; 2] = ["one", "two"];
const PROBLEMS_SHOWN: usize = 20;

pub struct Stage {
    /// It comes first, so as to be unmounted before the room is removed.
    pub tmpfs: Option<Tmpfs>,
    pub room: Room,
    pub threads: usize,
    /// The agents that were killed, or whose keepers were.
    pub victims: Mutex<BTreeSet<u32>>,
    pub daemon_kills: Mutex<Vec<Instant>>,
    original: PathBuf,
    over: AtomicBool,
    problems: AtomicUsize,
    tally: Mutex<BTreeMap<String, usize>>,
}

impl Stage {
    pub fn new(plan: &Plan) -> Self {
        let room = Room::empty();
        let (victims, daemon_kills, over, problems, tally) = Default::default();
        let (tmpfs, original) = (Tmpfs::mount(&room.path("home")), plan.binary.clone());
        let stage = Self { tmpfs, room, threads: plan.threads, victims, daemon_kills, original, over, problems, tally };
        stage.install_binary();
        stage.room.sh("mkdir plain ../journals; git init -q repository; echo text > repository/file");
        stage.room.configure("[limits]\nidle_timeout = \"2s\"");
        for (version, name) in (1..).zip(AGENTS) {
            let profile = json!({"protocols": [version], "journals": stage.room.path("journals")}).to_string();
            let binary = stage.binary();
            stage.segue(&["agents", "add", name, "--", binary.to_str().unwrap(), "scripted-agent", &profile]).exits(0);
        }
        stage
    }

    fn binary(&self) -> PathBuf {
        self.room.path("bin/segue")
    }

    /// As an installer does it. The copy is later than the one before, and so counts as newer.
    pub fn install_binary(&self) {
        let fresh = self.room.path("bin/fresh");
        // In another process, since a descriptor that is open for writing would leak into this one's children.
        assert!(Command::new("cp").arg(&self.original).arg(&fresh).status().unwrap().success());
        std::fs::rename(fresh, self.binary()).unwrap();
    }

    pub fn start(&self, args: &[&str]) -> Client {
        Client::start(self.room.command_of(&self.binary(), args))
    }

    pub fn segue(&self, args: &[&str]) -> Ran {
        self.start(args).finish()
    }

    pub fn log(&self, thread: &str) -> String {
        self.segue(&["show", thread, "--json"]).exits(0).out
    }

    /// Tells whether a command ended in an error of Segue's own, and complains unless a fault explains that.
    pub fn has_failed(&self, what: &str, ran: &Ran) -> bool {
        let failed = ran.err.contains("error:") || ran.code < 0;
        match self.excuse(ran) {
            Some(excuse) => self.count(excuse),
            None if failed => self.complain(format!("`{what}` exited with {}: {}", ran.code, ran.err)),
            None => {}
        }
        failed
    }

    pub fn excuse(&self, ran: &Ran) -> Option<&'static str> {
        let says = |words: &str| ran.code == 1 && ran.err.contains("error:") && ran.err.contains(words);
        if ["disk is full", "disk may be full", "No space left"].into_iter().any(says) {
            return Some("commands that met a full disk");
        }
        // On a starved machine, no daemon may live long enough to answer within a client's 30 s.
        let recent = self.daemon_kills.lock().unwrap().iter().filter(|kill| kill.elapsed().as_secs() < 45).count();
        (says("keeps going away") && recent >= 4).then_some("commands whose every daemon was killed")
    }

    /// Does work whose end, even by a panic, is the end for all.
    pub fn leading(&self, work: impl FnOnce()) {
        let worked = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
        self.over.store(true, Ordering::Relaxed);
        worked.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    }

    pub fn is_over(&self) -> bool {
        self.over.load(Ordering::Relaxed)
    }

    /// It is printed at once, since a hang may yet cut the soak short.
    pub fn complain(&self, problem: String) {
        if self.problems.fetch_add(1, Ordering::Relaxed) < PROBLEMS_SHOWN {
            println!("problem: {problem}");
        }
    }

    pub fn problems(&self) -> usize {
        self.problems.load(Ordering::Relaxed)
    }

    pub fn count(&self, what: &str) {
        *self.tally.lock().unwrap().entry(what.into()).or_default() += 1;
    }

    pub fn tally(&self) -> BTreeMap<String, usize> {
        self.tally.lock().unwrap().clone()
    }

    pub fn stop(&self) {
        self.segue(&["daemon", "stop"]).exits(0);
        wait_until("no process to be left", || census::processes(self).is_empty());
        let log = self.room.read("home/run/daemon.log");
        if let Some(at) = log.find("panicked") {
            self.complain(log[at..].lines().take(3).collect::<Vec<_>>().join("\n"));
        }
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        // After a hang, nothing may be left that would answer a request to stop.
        census::processes(self).iter().for_each(|process| kill(process.pid, Signal::KILL));
    }
}
