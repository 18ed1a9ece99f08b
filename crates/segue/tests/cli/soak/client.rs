//! A command that can be made to stall, and must end.

use std::process::{Child, Command};
use std::sync::mpsc::channel;
use std::time::Duration;

use rustix::process::Signal;

use crate::room::{Ran, finish, kill};

/// Far more than any command takes on a loaded machine.
const PATIENCE: Duration = Duration::from_secs(120);

/// Nothing reads its output until it is finished.
pub struct Client {
    child: Child,
    line: String,
}

impl Client {
    pub fn start(mut command: Command) -> Self {
        let words: Vec<_> = command.get_args().map(|word| format!("{:.60}", word.display().to_string())).collect();
        Self { child: command.spawn().unwrap(), line: words.join(" ") }
    }

    pub fn suspend_for(&self, time: Duration) {
        kill(self.child.id(), Signal::STOP);
        std::thread::sleep(time);
        kill(self.child.id(), Signal::CONT);
    }

    pub fn finish(self) -> Ran {
        let ((sender, ended), pid) = (channel(), self.child.id());
        std::thread::spawn(move || sender.send(finish(self.child)));
        ended.recv_timeout(PATIENCE).unwrap_or_else(|_| {
            kill(pid, Signal::KILL);
            let Ran { out, err, .. } = ended.recv().unwrap();
            panic!(
                "`{}` hangs after:\n{}{err}",
                self.line,
                &out[out.ceil_char_boundary(out.len().saturating_sub(1500))..]
            )
        })
    }
}
