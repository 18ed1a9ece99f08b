//! The nursery's process. Each request on its stdin is a keeper's id, with that keeper's listener attached.

use std::ffi::CString;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
};

/// A forked keeper has its parent's arguments, so its id follows this in the name of its process.
pub const NAME_PREFIX: &str = "segue:";

const ROOM: usize = rustix::cmsg_space!(ScmRights(1));

pub fn request(nursery: &UnixStream, id: &str, listener: &OwnedFd) -> io::Result<()> {
    let (mut room, attached) = ([MaybeUninit::uninit(); ROOM], [listener.as_fd()]);
    let mut control = SendAncillaryBuffer::new(&mut room);
    control.push(SendAncillaryMessage::ScmRights(&attached));
    rustix::net::sendmsg(nursery, &[IoSlice::new(id.as_bytes())], &mut control, SendFlags::NOSIGNAL)?;
    Ok(())
}

/// Returns an id in each new keeper, whose stdin is then its listener, and none in the nursery once its daemon has gone.
#[allow(unsafe_code)]
pub fn serve() -> io::Result<Option<String>> {
    // SAFETY: no handler is installed. The system then collects the keepers, and each puts in a handler of its own.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_IGN) };
    while let Some((id, listener)) = next_request()? {
        // SAFETY: this process has only ever had one thread.
        match unsafe { libc::fork() } {
            -1 => return Err(io::Error::last_os_error()),
            0 => {
                rustix::stdio::dup2_stdin(listener)?;
                rustix::thread::set_name(&CString::new(format!("{NAME_PREFIX}{id}"))?)?;
                return Ok(Some(id));
            }
            _ => {}
        }
    }
    Ok(None)
}

/// A read ends with the bytes that had a descriptor attached, so it takes one request.
fn next_request() -> io::Result<Option<(String, OwnedFd)>> {
    let (mut id, mut room) = ([0; 64], [MaybeUninit::uninit(); ROOM]);
    let mut control = RecvAncillaryBuffer::new(&mut room);
    let read = rustix::io::retry_on_intr(|| {
        rustix::net::recvmsg(io::stdin(), &mut [IoSliceMut::new(&mut id)], &mut control, RecvFlags::CMSG_CLOEXEC)
    })?;
    let listener = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut attached) => attached.next(),
        _ => None,
    });
    Ok(listener.map(|listener| (String::from_utf8_lossy(&id[..read.bytes]).into_owned(), listener)))
}
