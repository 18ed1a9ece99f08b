//! Which keeper, if any, a process descends from.

use std::io;
use std::path::Path;

use crate::tree::Record;
use crate::{Address, SUBCOMMAND};

const MAX_GENERATIONS: usize = 4096;

/// The ids of the keepers in `dir` above this process, the nearest first. Any process can pose as one, but none can
/// hide the true one above it, which is the last. It fails if the process has gone, and then it may be anyone's.
pub fn keepers_above(pid: u32, dir: &Path) -> io::Result<Vec<String>> {
    // An ancestor that exits meanwhile leaves its children to another.
    climb(pid, dir).or_else(|_| climb(pid, dir)).or_else(|_| climb(pid, dir))
}

fn climb(mut pid: u32, dir: &Path) -> io::Result<Vec<String>> {
    let mut keepers = vec![];
    for _ in 0..MAX_GENERATIONS {
        // A daemon that a keeper revived is below it, and so are that daemon's own keepers.
        if pid <= 1 || pid == std::process::id() {
            return Ok(keepers);
        }
        let (parent, command) = look(pid)?;
        if let [_, role, home, id, ..] = &command[..]
            && role == SUBCOMMAND
            && Path::new(home) == dir
            && id.bytes().all(|byte| byte.is_ascii_alphanumeric())
        {
            keepers.push(id.clone());
            // One above it has only adopted it, from a daemon that it had revived.
            if Record::read(&Address { dir: dir.into(), id: id.clone() }).is_some_and(|record| record.is_of_keeper(pid))
            {
                return Ok(keepers);
            }
        }
        pid = parent;
    }
    Err(io::Error::other("its ancestry is too long"))
}

/// A process's parent, and its arguments if it could be a keeper. This is on the path of every command.
#[cfg(target_os = "linux")]
fn look(pid: u32) -> io::Result<(u32, Vec<String>)> {
    use std::io::Read;

    use crate::nursery::NO_ID;
    use crate::nursery::forking::NAME_PREFIX;
    let mut buffer = [0; 256];
    let length = match std::fs::File::open(format!("/proc/{pid}/stat")) {
        Ok(mut file) => file.read(&mut buffer)?,
        // Where /proc hides other users' processes, such as `sshd`, the user's own ancestry ends here.
        Err(_)
            if rustix::process::Pid::from_raw(pid as i32).map(rustix::process::test_kill_process)
                == Some(Err(rustix::io::Errno::PERM)) =>
        {
            return Ok((0, vec![]));
        }
        Err(error) => return Err(error),
    };
    let status = String::from_utf8_lossy(&buffer[..length]);
    let mut numbers =
        status.rsplit(')').next().unwrap_or_default().split(' ').skip(2).map(|number| number.parse::<u32>().ok());
    let (parent, session) = numbers.next().flatten().zip(numbers.nth(1).flatten()).ok_or(io::ErrorKind::InvalidData)?;
    let command = if session == pid { std::fs::read(format!("/proc/{pid}/cmdline"))? } else { vec![] };
    let mut command: Vec<_> =
        command.split(|byte| *byte == 0).map(|word| String::from_utf8_lossy(word).into_owned()).collect();
    if let Some(id) = command.get_mut(3).filter(|id| *id == NO_ID) {
        *id = status.split(')').next().and_then(|name| name.split(NAME_PREFIX).nth(1)).unwrap_or_default().into();
    }
    Ok((parent, command))
}

#[cfg(not(target_os = "linux"))]
fn look(pid: u32) -> io::Result<(u32, Vec<String>)> {
    use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};
    let (mut system, pid) = (System::new().map_err(io::Error::other)?, Pid::from_u32(pid));
    system.refresh_processes_specifics(
        ProcessesToUpdate::Some(&[pid]),
        true,
        ProcessRefreshKind::nothing().with_cmd(UpdateKind::Always),
    );
    let process = system.process(pid).ok_or(io::ErrorKind::NotFound)?;
    Ok((
        process.parent().map_or(0, Pid::as_u32),
        process.cmd().iter().map(|word| word.to_string_lossy().into_owned()).collect(),
    ))
}
