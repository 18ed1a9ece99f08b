//! Seatbelt, through `sandbox-exec`. This has never been run.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::Bounds;

const PROGRAM: &str = "/usr/bin/sandbox-exec";

/// Tells what this system cannot confine, or why it can confine nothing.
pub fn check() -> Result<Option<&'static str>, &'static str> {
    Path::new(PROGRAM)
        .exists()
        .then_some(Some("The sandbox is untested on macOS."))
        .ok_or("this system has no sandbox-exec")
}

pub fn confined(bounds: &Bounds, program: OsString) -> io::Result<Command> {
    let (mut command, mut count) = (Command::new(PROGRAM), 0);
    // Paths go as parameters, so that none can be read as part of the profile. A later rule outranks an earlier one.
    let mut rules = |verb: &str, dirs: &[PathBuf]| -> String {
        let rule = |dir: &PathBuf| {
            count += 1;
            command.arg("-D").arg(format!("P{count}={}", dir.display()));
            format!(r#"({verb} (subpath (param "P{count}")))"#)
        };
        dirs.iter().map(rule).collect()
    };
    let profile = [
        r#"(version 1)(allow default)(deny file-write*)(allow file-write-data (subpath "/dev"))"#.into(),
        rules("deny file-read-data network-outbound", &bounds.hidden),
        rules("allow file-read-data network-outbound", &bounds.visible),
        rules("allow file-read-data file-write* network-outbound", &bounds.writable),
    ];
    command.arg("-p").arg(profile.concat()).arg(program);
    Ok(command)
}
