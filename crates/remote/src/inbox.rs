//! Where the threads of a link leave what the agent sent, and report the link's end.

use std::io::{ErrorKind, Write};
use std::sync::mpsc::Sender;
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use crate::failure::Failure;
use crate::{lock, spawn};

/// The client's side of the bridge, which outlives any one link.
pub struct Outlet {
    writer: Mutex<Option<Box<dyn Write + Send>>>,
    outcomes: Sender<Result<(), Failure>>,
}

impl Outlet {
    pub fn new(writer: impl Write + Send + 'static, outcomes: Sender<Result<(), Failure>>) -> Self {
        Self { writer: Mutex::new(Some(Box::new(writer))), outcomes }
    }

    /// Ends the bridge. Only the first outcome counts.
    pub fn conclude(&self, outcome: Result<(), Failure>) {
        let _ = self.outcomes.send(outcome);
    }

    /// Lets the line that is being written finish, and no other begin.
    pub fn close(&self) {
        lock(&self.writer).take();
    }

    fn write_line(&self, line: &[u8]) {
        let mut writer = lock(&self.writer);
        let Some(open) = writer.as_mut() else { return };
        let Err(error) = open.write_all(line).and_then(|()| open.flush()) else { return };
        *writer = None;
        self.conclude(match error.kind() {
            ErrorKind::BrokenPipe => Ok(()),
            _ => Err(Failure::Local(format!("cannot write to stdout: {error}"))),
        });
    }
}

pub struct Inbox {
    outlet: Arc<Outlet>,
    grace: Duration,
    state: Mutex<State>,
    reader_ended: Condvar,
}

#[derive(Default)]
struct State {
    readers: usize,
    /// The link has failed or is being closed, so further failures are no news.
    over: bool,
}

impl Inbox {
    pub fn new(outlet: Arc<Outlet>, grace: Duration) -> Arc<Self> {
        Arc::new(Self { outlet, grace, state: Mutex::default(), reader_ended: Condvar::new() })
    }

    /// Blocks while the client is behind, which holds back the server in turn.
    pub fn deliver(&self, message: impl Into<Vec<u8>>) {
        let mut line = message.into();
        if line.trim_ascii().is_empty() {
            return;
        }
        // In JSON a raw line break can only be white space.
        line.iter_mut().filter(|byte| matches!(byte, b'\n' | b'\r')).for_each(|byte| *byte = b' ');
        line.push(b'\n');
        self.outlet.write_line(&line);
    }

    /// Runs `read` on a thread of its own. Its error ends the link.
    pub fn add_reader(
        self: &Arc<Self>,
        read: impl FnOnce() -> Result<(), Failure> + Send + 'static,
    ) -> Result<(), Failure> {
        lock(&self.state).readers += 1;
        let inbox = Arc::clone(self);
        spawn(move || {
            let outcome = read();
            lock(&inbox.state).readers -= 1;
            inbox.reader_ended.notify_all();
            if let Err(failure) = outcome {
                inbox.fail(failure);
            }
        })
    }

    pub fn fail(&self, failure: Failure) {
        if !self.expect_end() {
            // An agent's last words may still be on their way through another stream.
            self.await_readers();
            self.outlet.conclude(Err(failure));
        }
    }

    /// Keeps the link's end from being reported. True if it was over already.
    pub fn expect_end(&self) -> bool {
        std::mem::replace(&mut lock(&self.state).over, true)
    }

    pub fn is_over(&self) -> bool {
        lock(&self.state).over
    }

    pub fn await_readers(&self) {
        let waited = self.reader_ended.wait_timeout_while(lock(&self.state), self.grace, |state| state.readers > 0);
        drop(waited);
    }
}
