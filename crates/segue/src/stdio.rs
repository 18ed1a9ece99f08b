//! Writing to stdout and stderr without the print macros, which panic when the reader has gone.

use std::os::fd::AsFd;

use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;
use segue_model::{Error, Result};

/// Rust's runtime puts `/dev/null` in the place of a closed stdout, which would swallow the output without a word. This
/// runs before it, and puts a pipe there that nobody reads.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
#[used]
#[unsafe(link_section = ".init_array")]
static KEEP_STDOUT_CLOSED: extern "C" fn() = {
    extern "C" fn keep_closed() {
        if rustix::io::fcntl_getfd(rustix::stdio::stdout()).is_err()
            && let Ok((reader, writer)) = std::io::pipe()
        {
            // One of the two has taken stdout's number.
            let _ = rustix::stdio::dup2_stdout(&writer);
            match std::os::fd::AsRawFd::as_raw_fd(&reader) {
                1 => std::mem::forget(reader),
                _ => std::mem::forget(writer),
            }
        }
    }
    keep_closed
};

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
