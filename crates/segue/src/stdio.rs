//! Writing to stdout and stderr without the print macros, which panic when the reader has gone.

use std::os::fd::AsFd;

use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;
use segue_model::{Error, Result};

pub fn out(bytes: impl AsRef<[u8]>) -> Result<()> {
    write_all(rustix::stdio::stdout(), bytes.as_ref()).map_err(|error| match error {
        Errno::PIPE => Error::internal("stdout was closed before all was written"),
        error => Error::internal(format!("cannot write to stdout: {error}")),
    })
}

/// There is nowhere to report that this failed.
pub fn err(text: impl AsRef<[u8]>) {
    let _ = write_all(rustix::stdio::stderr(), text.as_ref());
}

pub fn json(value: &impl serde::Serialize) -> Result<()> {
    out(crate::view::json_inert(&serde_json::to_string_pretty(value)?).into_owned() + "\n")
}

fn write_all(fd: impl AsFd, mut bytes: &[u8]) -> Result<(), Errno> {
    while !bytes.is_empty() {
        match rustix::io::write(&fd, bytes) {
            Ok(count) => bytes = &bytes[count..],
            Err(Errno::INTR) => {}
            // A parent such as Node may hand down a pipe that does not block.
            Err(Errno::AGAIN) => drop(rustix::event::poll(&mut [PollFd::new(&fd, PollFlags::OUT)], None)),
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
