//! A real pseudo-terminal, with a model of its screen.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};

const PATIENCE: i64 = 120;

pub struct Terminal {
    pub master: File,
    pub child: Child,
    seen: Vec<u8>,
    screen: vt100::Parser,
}

impl Terminal {
    /// Runs a command with stdout and stderr on a new controlling terminal. Its stdin is not the terminal.
    pub fn run(command: Command) -> Self {
        Self::start(command, false)
    }

    #[allow(unsafe_code)]
    pub fn start(mut command: Command, with_stdin: bool) -> Self {
        let master = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
        rustix::io::fcntl_setfd(&master, rustix::io::FdFlags::CLOEXEC).unwrap();
        grantpt(&master).and_then(|()| unlockpt(&master)).unwrap();
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let slave = rustix::fs::open(ptsname(&master, vec![]).unwrap(), flags, Mode::empty()).unwrap();
        let size = rustix::termios::Winsize { ws_row: 40, ws_col: 120, ws_xpixel: 0, ws_ypixel: 0 };
        rustix::termios::tcsetwinsize(&slave, size).unwrap();
        if with_stdin {
            command.stdin(Stdio::from(slave.try_clone().unwrap()));
        }
        command.stdout(Stdio::from(slave.try_clone().unwrap())).stderr(Stdio::from(slave)).env("TERM", "xterm");
        // SAFETY: it is one `ioctl`, which is async-signal-safe.
        unsafe { command.pre_exec(|| Ok(rustix::process::ioctl_tiocsctty(rustix::stdio::stdout())?)) };
        Self {
            master: master.into(),
            child: command.spawn().unwrap(),
            seen: vec![],
            screen: vt100::Parser::new(40, 120, 0),
        }
    }

    pub fn is_raw(&self) -> bool {
        !rustix::termios::tcgetattr(&self.master).unwrap().local_modes.contains(rustix::termios::LocalModes::ICANON)
    }

    pub fn read(&mut self) -> bool {
        let (mut buffer, patience) = ([0; 4096], Timespec { tv_sec: PATIENCE, tv_nsec: 0 });
        let ready = poll(&mut [PollFd::new(&self.master, PollFlags::IN)], Some(&patience));
        assert!(ready != Ok(0), "it has gone silent:\n{}", self.screen());
        let count = self.master.read(&mut buffer).unwrap_or(0);
        self.seen.extend(&buffer[..count]);
        self.screen.process(&buffer[..count]);
        count > 0
    }

    /// Reads until `part` appears, and returns all up to there.
    #[track_caller]
    pub fn until(&mut self, part: &str) -> String {
        while !String::from_utf8_lossy(&self.seen).contains(part) {
            assert!(self.read(), "it ended without {part:?}:\n{}", String::from_utf8_lossy(&self.seen));
        }
        String::from_utf8_lossy(&std::mem::take(&mut self.seen)).into_owned()
    }

    pub fn screen(&self) -> String {
        self.screen.screen().contents()
    }

    /// Reads until a person would see `part`, and returns all that they would see.
    #[track_caller]
    pub fn shows(&mut self, part: &str) -> String {
        // A clock on the screen keeps it from ever going silent.
        let began = std::time::Instant::now();
        while !self.screen().contains(part) {
            let goes_on = self.read() && began.elapsed().as_secs() < PATIENCE as u64;
            assert!(goes_on, "it did not show {part:?}:\n{}", self.screen());
        }
        self.screen()
    }

    pub fn press(&mut self, keys: &str) {
        self.master.write_all(keys.as_bytes()).unwrap();
    }

    pub fn finish(mut self) -> (Option<i32>, String) {
        while self.read() {}
        (self.child.wait().unwrap().code(), String::from_utf8_lossy(&self.seen).into_owned())
    }
}
