//! Brings a daemon back when the last one has died.

use std::ffi::OsString;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

const FIRST_WAIT: Duration = Duration::from_millis(100);
const LONGEST_WAIT: Duration = Duration::from_secs(30);

/// A daemon that lived this long was not failing at every start.
const STEADY: Duration = Duration::from_secs(3);

pub struct Reviver {
    command: Vec<OsString>,
    wait: Duration,
    attached: Instant,
    /// When to try next, while there is no daemon.
    pub due: Option<Instant>,
}

impl Reviver {
    pub fn new(command: Vec<OsString>) -> Self {
        Self { command, wait: FIRST_WAIT, attached: Instant::now(), due: None }
    }

    pub fn daemon_attached(&mut self) {
        (self.attached, self.due) = (Instant::now(), None);
    }

    pub fn daemon_left(&mut self) {
        if self.attached.elapsed() > STEADY {
            self.wait = FIRST_WAIT;
        }
        self.due = Some(Instant::now() + self.wait);
    }

    pub fn try_now(&mut self) {
        if let Some((program, args)) = self.command.split_first() {
            // The keeper collects all its children, and a failure here is tried again.
            let _ = Command::new(program).args(args).stdin(Stdio::null()).spawn();
        }
        self.wait = (self.wait * 2).min(LONGEST_WAIT);
        self.due = Some(Instant::now() + self.wait);
    }
}
