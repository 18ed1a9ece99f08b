//! The keeper's process: one `poll` loop, entered before any runtime or argument parser.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::{Duration, Instant};

use bytes::{Bytes, BytesMut};
use rustix::event::{PollFd, PollFlags, Timespec};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM, SIGXFSZ};

use crate::child::{self, Child};
use crate::protocol::{VERSION, decode, encode};
use crate::revive::Reviver;
use crate::{Address, Order, Report, Streams, tree};

const READ_BYTES: usize = 64 << 10;
const SEND_BYTES: usize = 128 << 10;

/// A process that has closed its end of a dialogue is ended if it has not left after this long.
const MUTE_GRACE: Duration = Duration::from_secs(2);

struct Keeper {
    address: Address,
    listener: UnixListener,
    child_exits: UnixStream,
    termination: UnixStream,
    child: Child,
    stash: Bytes,
    daemon: Option<UnixStream>,
    exchange: Exchange,
    reviver: Reviver,
    mute_until: Option<Instant>,
    release_at: Option<Instant>,
    scratch: Vec<u8>,
}

/// How far the conversation with the present daemon has got.
#[derive(Default)]
struct Exchange {
    incoming: BytesMut,
    outgoing: Vec<u8>,
    output_sent: u64,
    stderr_sent: u64,
    exit_sent: bool,
}

/// Runs a keeper with the arguments that a [`crate::Nursery`] gave it, on the listener that is its stdin.
pub fn main(mut args: impl Iterator<Item = OsString>) -> io::Result<()> {
    let (dir, id) = args.next().zip(args.next()).ok_or(io::ErrorKind::InvalidInput)?;
    let id = id.to_string_lossy().into_owned();
    #[cfg(target_os = "linux")]
    let Some(id) = (if id == crate::nursery::NO_ID { crate::nursery::forking::serve()? } else { Some(id) }) else {
        return Ok(());
    };
    let listener = UnixListener::from(io::stdin().as_fd().try_clone_to_owned()?);
    listener.set_nonblocking(true)?;
    rustix::process::setsid()?;
    tree::adopt_orphans();
    let mut keeper = Keeper {
        address: Address { dir: dir.into(), id },
        listener,
        // A file size limit must fail a write, not kill the keeper.
        child_exits: signals(&[SIGCHLD, SIGXFSZ])?,
        termination: signals(&[SIGTERM, SIGINT, SIGHUP])?,
        child: Child::default(),
        stash: Bytes::new(),
        daemon: None,
        exchange: Exchange::default(),
        reviver: Reviver::new(args.collect()),
        mute_until: None,
        release_at: None,
        scratch: Vec::with_capacity(READ_BYTES),
    };
    let released = keeper.run();
    keeper.end_tree();
    // Otherwise the files stay, and tell the daemon that this process was started and lost.
    if let Ok(true) = released {
        keeper.address.remove_files();
    }
    released.map(drop)
}

fn signals(numbers: &[i32]) -> io::Result<UnixStream> {
    let (reader, writer) = UnixStream::pair()?;
    for number in numbers {
        signal_hook::low_level::pipe::register(*number, writer.try_clone()?)?;
    }
    Ok(reader)
}

impl Keeper {
    /// Returns whether it was released, as opposed to terminated.
    fn run(&mut self) -> io::Result<bool> {
        loop {
            let [terminated, exits, knock, daemon, stderr, stdout, _stdin] = self.wait()?;
            if terminated {
                return Ok(false);
            }
            if daemon {
                self.take_orders();
            }
            if knock {
                self.accept()?;
            }
            self.child.feed();
            if stdout {
                self.child.read_stdout(&mut self.scratch);
            }
            if exits {
                let _ = self.child_exits.read(&mut [0; 64])?;
                self.child.collect();
            }
            // Read last and reported first, so that an error line arrives before the reply that followed it.
            if stderr || stdout || exits {
                self.child.read_stderr(&mut self.scratch);
            }
            self.report()?;
            if self.is_finished() {
                return Ok(true);
            }
        }
    }

    fn wait(&self) -> io::Result<[bool; 7]> {
        fn fd(source: &Option<impl AsFd>) -> Option<BorrowedFd<'_>> {
            source.as_ref().map(AsFd::as_fd)
        }
        let sending = if self.exchange.outgoing.is_empty() { PollFlags::empty() } else { PollFlags::OUT };
        let sources = [
            (Some(self.termination.as_fd()), PollFlags::IN),
            (Some(self.child_exits.as_fd()), PollFlags::IN),
            (Some(self.listener.as_fd()), PollFlags::IN),
            (fd(&self.daemon), PollFlags::IN | sending),
            (fd(&self.child.stderr), PollFlags::IN),
            (fd(&self.child.stdout).filter(|_| self.child.has_room()), PollFlags::IN),
            (fd(&self.child.stdin).filter(|_| self.child.has_writes()), PollFlags::OUT),
        ];
        let mut fds: Vec<_> =
            sources.iter().filter_map(|(fd, flags)| Some(PollFd::from_borrowed_fd((*fd)?, *flags))).collect();
        let due = [self.release_at, self.mute_until, self.reviver.due].into_iter().flatten().min();
        let timeout = due.and_then(|due| Timespec::try_from(due.saturating_duration_since(Instant::now())).ok());
        match rustix::event::poll(&mut fds, timeout.as_ref()) {
            Ok(_) | Err(rustix::io::Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
        let mut ready = fds.iter().map(|fd| !fd.revents().is_empty());
        Ok(sources.map(|(fd, _)| fd.is_some() && ready.next() == Some(true)))
    }

    fn accept(&mut self) -> io::Result<()> {
        let Ok((socket, _)) = self.listener.accept() else { return Ok(()) };
        socket.set_nonblocking(true)?;
        // What the last daemon sent before it died still counts.
        while self.take_orders() {}
        let (started, stash) = (self.child.streams.is_some(), self.stash.clone());
        let hello = Report::Hello { version: VERSION, started, end: self.child.end, stash };
        self.exchange = Exchange { outgoing: encode(&hello, vec![])?, ..Exchange::default() };
        self.daemon = Some(socket);
        self.reviver.daemon_attached();
        Ok(())
    }

    /// Tells whether there was anything to read.
    fn take_orders(&mut self) -> bool {
        let attached = self.daemon.is_some();
        let received = child::read(&mut self.daemon, &mut self.scratch);
        if received {
            self.exchange.incoming.extend_from_slice(&self.scratch);
        }
        loop {
            match decode(&mut self.exchange.incoming) {
                Ok(Some(order)) => self.obey(order),
                Ok(None) => break,
                Err(_) => (self.daemon, self.exchange) = (None, Exchange::default()),
            }
        }
        if self.exchange.incoming.is_empty() {
            self.exchange.incoming = BytesMut::new();
        }
        if attached && self.daemon.is_none() {
            self.reviver.daemon_left();
        }
        received
    }

    fn obey(&mut self, order: Order) {
        match order {
            Order::Start(launch) => self.child.start(&launch, &self.address),
            Order::Write { number, bytes } => self.child.take_write(number, bytes),
            Order::Confirm { offset } => self.child.confirm(offset),
            Order::Stash(stash) => self.stash = stash,
            Order::Kill => self.end_tree(),
            Order::Release { grace_ms } => {
                let at = Instant::now() + Duration::from_millis(grace_ms);
                self.release_at = Some(self.release_at.map_or(at, |earlier| earlier.min(at)));
            }
        }
    }

    fn report(&mut self) -> io::Result<()> {
        while self.daemon.is_some() {
            if self.exchange.outgoing.is_empty() {
                self.exchange.outgoing = self.news()?;
            }
            let (Some(socket), outgoing @ [_, ..]) = (&mut self.daemon, &self.exchange.outgoing[..]) else { break };
            match socket.write(outgoing) {
                Ok(count) => drop(self.exchange.outgoing.drain(..count)),
                Err(error) if child::retryable(&error) => break,
                // The daemon has died. Its last orders are still to be read, and then the end of the connection.
                Err(_) => self.exchange.outgoing.clear(),
            }
        }
        Ok(())
    }

    /// What the daemon has not been told yet.
    fn news(&mut self) -> io::Result<Vec<u8>> {
        let (child, told, mut news) = (&self.child, &mut self.exchange, vec![]);
        if told.stderr_sent < child.stderr_total {
            told.stderr_sent = child.stderr_total;
            news = encode(&Report::Stderr { total: child.stderr_total, tail: child.stderr_tail.clone().into() }, news)?;
        }
        while let Some((offset, bytes)) = child.output_from(told.output_sent) {
            if news.len() >= SEND_BYTES {
                return Ok(news);
            }
            told.output_sent = offset + bytes.len() as u64;
            news.reserve(bytes.len() + 32);
            news = encode(&Report::Output { offset: *offset, fed: child.fed, bytes: bytes.clone() }, news)?;
        }
        if let Some((exit, _)) = child.exit.as_ref().filter(|(_, written)| child.end >= *written && !told.exit_sent) {
            told.exit_sent = true;
            news = encode(&Report::Exited(exit.clone()), news)?;
        }
        Ok(news)
    }

    /// Attends to the timers, and tells whether it is time to leave.
    fn is_finished(&mut self) -> bool {
        let now = Instant::now();
        if let Some(deadline) = self.release_at {
            self.reviver.due = None;
            self.mute_until = None;
            self.child.confirm(u64::MAX);
            if !self.child.has_writes() {
                self.child.stdin = None;
            }
            return !self.child.is_running() || now >= deadline;
        }
        let mute =
            self.child.is_running() && self.child.stdout.is_none() && self.child.streams == Some(Streams::Dialogue);
        self.mute_until = mute.then(|| self.mute_until.unwrap_or(now + MUTE_GRACE));
        if self.mute_until.is_some_and(|deadline| now >= deadline) {
            self.end_tree();
        }
        if self.reviver.due.is_some_and(|due| now >= due) {
            // With its socket gone, no daemon can ever reach this keeper again.
            if !self.address.socket().exists() {
                return true;
            }
            self.reviver.try_now();
        }
        false
    }

    fn end_tree(&mut self) {
        let Some(group) = self.child.pid else { return };
        let leads = self.child.is_running();
        tree::end_own(&self.address, leads.then_some(group), || self.child.collect());
    }
}
