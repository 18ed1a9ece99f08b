//! Someone who keeps one thread busy through the CLI, and notes all that they are told.

use std::time::Duration;

use fastrand::Rng;
use serde_json::Value;

use super::audit::{Notes, Scope, Sighting};
use super::client::Client;
use super::errand::{Errand, Kind, Kind::*};
use super::havoc::pause;
use super::stage::{AGENTS, Stage};
use crate::room::{Ran, wait_for};

/// The failures are rarer than the rest together.
const ANYWHERE: &[Kind] = &[
    Talk,
    Talk,
    Talk,
    Talk,
    Talk,
    Talk,
    Command,
    Command,
    Command,
    Flood,
    Crash,
    Handoff,
    Error,
    Refusal,
    Truncation,
    Silence,
    Overrun,
    FailedCheck,
];
const LONGEST_STALL_MS: u64 = 3000;
/// So that the load on the machine does not grow with the number of threads.
const LULL_MS_PER_THREAD: u64 = 40;

pub struct User<'a> {
    stage: &'a Stage,
    pub thread: String,
    agent: &'static str,
    other_agent: &'static str,
    dir: &'static str,
    random: Rng,
    pub notes: Notes,
    /// The last event that a `watch` has shown.
    cursor: u64,
}

impl<'a> User<'a> {
    pub fn new(stage: &'a Stage, number: usize, random: Rng) -> Self {
        // Turns in a repository wait for their snapshots.
        let dir = if number.is_multiple_of(5) { "repository" } else { "plain" };
        let (agent, other_agent) = (AGENTS[number % 2], AGENTS[1 - number % 2]);
        Self {
            stage,
            thread: format!("t{number}"),
            agent,
            other_agent,
            dir,
            random,
            notes: Notes::default(),
            cursor: 0,
        }
    }

    /// Makes the thread, in peace.
    pub fn begin(&mut self) {
        let (_, client) = self.prompt(Command, &[]);
        // Its name holds only within its project.
        self.thread = client.finish().exits(0).thread();
    }

    pub fn work(&mut self) {
        while !self.stage.is_over() {
            pause(&mut self.random, LULL_MS_PER_THREAD * self.stage.threads as u64);
            match self.random.u8(..10) {
                0..5 => self.run_in_foreground(),
                5..9 => self.queue_and_watch(),
                _ => self.start_and_cancel(),
            }
        }
    }

    fn run_in_foreground(&mut self) {
        let kind = self.choose(&[Unanswered]);
        let (tag, client) = self.prompt(kind, &[]);
        let ran = view(self.stage, client, &mut self.random);
        let failed = self.stage.has_failed("run", &ran);
        self.notes.sightings.push(Sighting::of(Scope::Turn(tag), &ran, failed));
        if failed {
            self.wait();
        }
    }

    fn queue_and_watch(&mut self) {
        let kinds: Vec<_> = (0..self.random.usize(1..=3)).map(|_| self.choose(&[Ask; 4])).collect();
        kinds.iter().for_each(|kind| self.detach(*kind));
        let viewer = self.stage.start(&["watch", &self.thread, "--json", "--after", &self.cursor.to_string()]);
        let mut random = self.random.fork();
        let ran = std::thread::scope(|scope| {
            let stage = self.stage;
            let viewing = scope.spawn(move || view(stage, viewer, &mut random));
            if kinds.contains(&Ask) {
                self.wait_and_approve()
            } else {
                self.wait()
            }
            viewing.join().unwrap()
        });
        let sighting = Sighting::of(Scope::After(self.cursor), &ran, self.stage.has_failed("watch", &ran));
        self.cursor = sighting.last_seq().unwrap_or(self.cursor);
        self.notes.sightings.push(sighting);
    }

    fn start_and_cancel(&mut self) {
        self.detach(Endless);
        pause(&mut self.random, 1000);
        let verb = if self.random.u8(..4) == 0 { "close" } else { "cancel" };
        self.insist(&[verb, &self.thread]);
        self.wait();
    }

    fn choose(&mut self, besides: &[Kind]) -> Kind {
        self.random.choice([ANYWHERE, besides].concat()).unwrap()
    }

    fn prompt(&mut self, kind: Kind, flags: &[&str]) -> (String, Client) {
        let tag = format!("{}.{}", self.thread, self.notes.errands.len());
        // Version 2 has no terminals.
        let kind = if kind == Command && self.agent != AGENTS[0] { Talk } else { kind };
        let errand = Errand::new(tag.clone(), kind, &mut self.random);
        let run = ["run", "--format", "json", "-t", &self.thread, "-a", self.agent, "--cwd", self.dir];
        let fallback = ["--fallback", if kind == Handoff { self.other_agent } else { "" }];
        let client = self.stage.start(&[&run[..], &fallback, flags, errand.flags(), &[&errand.prompt()]].concat());
        self.notes.errands.insert(tag.clone(), errand);
        (tag, client)
    }

    fn detach(&mut self, kind: Kind) {
        let (tag, client) = self.prompt(kind, &["--detach"]);
        let ran = client.finish();
        if !self.stage.has_failed("run --detach", &ran) {
            self.notes.accepted.insert(tag, ran.exits(0).events()[0]["turn"].as_u64().unwrap());
        }
    }

    /// `wait` runs meanwhile, since it brings an environment to a queue that has lost its own.
    fn wait_and_approve(&mut self) {
        let (this, after) = (&*self, self.cursor.to_string());
        let ran = std::thread::scope(|scope| {
            let waiter = scope.spawn(|| this.insist(&["wait", &this.thread, "--json"]));
            while !waiter.is_finished() {
                for ask in open_asks(&this.insist(&["show", &this.thread, "--json", "--after", &after])) {
                    let ran = this.stage.segue(&["approve", &ask]);
                    // It is withdrawn if its agent is killed.
                    if ran.code != 4 {
                        this.stage.has_failed("approve", &ran);
                    }
                }
                std::thread::sleep(Duration::from_millis(500));
            }
            waiter.join().unwrap()
        });
        self.notes.sightings.push(Sighting::of(Scope::Ending, &ran, false));
    }

    fn wait(&mut self) {
        let ran = self.insist(&["wait", &self.thread, "--json"]);
        self.notes.sightings.push(Sighting::of(Scope::Ending, &ran, false));
    }

    /// Repeats a command for as long as a fault explains its failure.
    fn insist(&self, args: &[&str]) -> Ran {
        wait_for(&args.join(" "), || {
            let ran = self.stage.segue(args);
            if !self.stage.has_failed(args[0], &ran) {
                return Some(ran);
            }
            assert!(self.stage.excuse(&ran).is_some(), "{args:?}: {}", ran.err);
            std::thread::sleep(Duration::from_millis(500));
            None
        })
    }
}

/// Reads a viewer to its end, sometimes after a stall.
fn view(stage: &Stage, viewer: Client, random: &mut Rng) -> Ran {
    match random.u8(..8) {
        0 => {
            pause(random, 300);
            viewer.suspend_for(Duration::from_millis(random.u64(..LONGEST_STALL_MS)));
            stage.count("StopViewer");
        }
        1 => {
            pause(random, LONGEST_STALL_MS);
            stage.count("LeaveViewerUnread");
        }
        _ => {}
    }
    viewer.finish()
}

fn open_asks(log: &Ran) -> Vec<String> {
    let mut open = vec![];
    for event in log.out.lines().filter(|line| line.contains(r#""type":"ask_"#)) {
        let event: Value = serde_json::from_str(event).unwrap();
        match event["ask"]["id"].as_str() {
            Some(opened) => open.push(opened.to_owned()),
            None => open.retain(|ask| event["id"] != **ask),
        }
    }
    open
}
