//! The process that a keeper owns, and what goes in and out of it.

use std::collections::VecDeque;
use std::io::{self, PipeReader, PipeWriter, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use bytes::{Buf, Bytes};
use rustix::process::{Pid, WaitOptions};

use crate::tree::{self, Record};
use crate::{Address, Exit, Launch, Streams};

/// More than the largest frame that a daemon accepts, so that a whole one always gets through.
const RETAINED_BYTES: u64 = 36 << 20;
const STDERR_TAIL: usize = 4 << 10;

#[derive(Default)]
pub struct Child {
    pub pid: Option<Pid>,
    pub streams: Option<Streams>,
    /// How it ended, and how much output it had written by then.
    pub exit: Option<(Exit, u64)>,
    pub stdin: Option<PipeWriter>,
    pub stdout: Option<PipeReader>,
    pub stderr: Option<PipeReader>,
    /// Output that the daemon has not confirmed, as pieces with their offsets.
    retained: VecDeque<(u64, Bytes)>,
    pub end: u64,
    pub stderr_tail: Vec<u8>,
    pub stderr_total: u64,
    writes: VecDeque<(u64, Bytes)>,
    taken: u64,
    pub fed: u64,
}

impl Child {
    pub fn start(&mut self, launch: &Launch, address: &Address) {
        if self.streams.replace(launch.streams).is_none()
            && let Err(error) = self.spawn(launch, address)
        {
            self.exit = Some((Exit::NotStarted(error.to_string()), 0));
        }
    }

    fn spawn(&mut self, launch: &Launch, address: &Address) -> io::Result<()> {
        let (program, args) = launch.command.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        let mut command = Command::new(program);
        command.args(args).current_dir(&launch.cwd).env_clear().envs(&launch.env).env(tree::MARKER, &address.id);
        let (stdout, output) = io::pipe()?;
        let (mut stdin, mut stderr) = (None, None);
        if launch.streams == Streams::Dialogue {
            let (input, errors) = (io::pipe()?, io::pipe()?);
            command.stdin(input.0).stderr(errors.1);
            (stdin, stderr) = (Some(nonblocking(input.1)?), Some(nonblocking(errors.0)?));
        } else {
            command.stdin(Stdio::null()).stderr(output.try_clone()?);
        }
        let mut record = std::fs::File::create(address.record())?;
        let stdout = nonblocking(stdout)?;
        rustix::process::umask(rustix::fs::Mode::from_raw_mode(launch.umask as _));
        let child = command.stdout(output).process_group(0).spawn()?;
        self.pid = Some(Pid::from_child(&child));
        (self.stdin, self.stdout, self.stderr) = (stdin, Some(stdout), stderr);
        // On a full disk the marker in its environment still finds it.
        let _ = write!(record, "{}", Record::just_started(child.id()));
        Ok(())
    }

    pub fn is_running(&self) -> bool {
        self.pid.is_some() && self.exit.is_none()
    }

    /// Collects every child that has exited, adopted orphans too, and tells whether any is left.
    pub fn collect(&mut self) -> bool {
        loop {
            match rustix::process::wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if Some(pid) == self.pid && self.exit.is_none() => {
                    let signal = || Exit::Signal(status.terminating_signal().unwrap_or_default());
                    let unread = self.stdout.as_ref().and_then(|pipe| rustix::io::ioctl_fionread(pipe).ok());
                    self.exit =
                        Some((status.exit_status().map_or_else(signal, Exit::Code), self.end + unread.unwrap_or(0)));
                }
                Ok(Some(_)) | Err(rustix::io::Errno::INTR) => {}
                Ok(None) => return true,
                Err(_) => return false,
            }
        }
    }

    pub fn take_write(&mut self, number: u64, bytes: Bytes) {
        if number > self.taken {
            self.taken = number;
            self.writes.push_back((number, bytes));
        }
    }

    pub fn has_writes(&self) -> bool {
        !self.writes.is_empty()
    }

    pub fn feed(&mut self) {
        while let Some((number, bytes)) = self.writes.front_mut().filter(|_| self.streams.is_some()) {
            match self.stdin.as_mut().map_or(Ok(bytes.len()), |pipe| pipe.write(bytes)) {
                Ok(count) => bytes.advance(count),
                Err(error) if retryable(&error) => return,
                Err(_) => self.stdin = None,
            }
            if bytes.is_empty() {
                self.fed = *number;
                self.writes.pop_front();
            }
        }
    }

    pub fn has_room(&self) -> bool {
        self.retained.front().is_none_or(|(offset, _)| self.end - offset < RETAINED_BYTES)
    }

    pub fn read_stdout(&mut self, scratch: &mut Vec<u8>) {
        if read(&mut self.stdout, scratch) {
            self.retained.push_back((self.end, Bytes::copy_from_slice(scratch)));
            self.end += scratch.len() as u64;
        }
    }

    pub fn read_stderr(&mut self, scratch: &mut Vec<u8>) {
        if read(&mut self.stderr, scratch) {
            self.stderr_total += scratch.len() as u64;
            self.stderr_tail.extend(&scratch[scratch.len().saturating_sub(STDERR_TAIL)..]);
            self.stderr_tail.drain(..self.stderr_tail.len().saturating_sub(STDERR_TAIL));
        }
    }

    /// The first retained piece that starts at `offset` or later.
    pub fn output_from(&self, offset: u64) -> Option<&(u64, Bytes)> {
        self.retained.get(self.retained.partition_point(|(start, _)| *start < offset))
    }

    pub fn confirm(&mut self, offset: u64) {
        while self.retained.pop_front_if(|(start, bytes)| *start + bytes.len() as u64 <= offset).is_some() {}
    }
}

fn nonblocking<T: AsFd>(pipe: T) -> io::Result<T> {
    rustix::io::ioctl_fionbio(&pipe, true)?;
    Ok(pipe)
}

pub fn retryable(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted)
}

/// Reads what is there into `scratch`, and tells whether there was anything. At its end, the source becomes `None`.
pub fn read(source: &mut Option<impl AsFd>, scratch: &mut Vec<u8>) -> bool {
    let Some(open) = source else { return false };
    scratch.clear();
    match rustix::io::read(open, rustix::buffer::spare_capacity(scratch)).map_err(io::Error::from) {
        Ok(1..) => return true,
        Err(error) if retryable(&error) => {}
        _ => *source = None,
    }
    false
}
