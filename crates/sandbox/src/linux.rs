//! Landlock, which needs no privileges and no helper program.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetStatus,
    Scope, path_beneath_rules,
};

use crate::Bounds;

/// Before this version, any file could still be truncated.
const LEAST: ABI = ABI::V3;
const DEVICES: [&str; 7] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/urandom", "/dev/tty", "/dev/ptmx", "/dev/pts"];
const NAME_SERVICES: [&str; 4] = ["/run/nscd", "/run/systemd/resolve", "/run/systemd/userdb", "/var/lib/sss/pipes"];

fn supports(access: BitFlags<AccessFs>) -> bool {
    Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(access)
        .and_then(Ruleset::create)
        .is_ok()
}

/// Tells what this system cannot confine, or why it can confine nothing.
pub fn check() -> Result<Option<&'static str>, &'static str> {
    match (supports(AccessFs::from_all(LEAST)), supports(AccessFs::ResolveUnix.into())) {
        (false, _) => Err("it needs Linux 6.2 or later, with Landlock enabled"),
        (true, false) => Ok(Some(
            "This kernel lets a sandbox reach Unix sockets, such as Docker's or the desktop's, which could act for it.",
        )),
        (true, true) => Ok(None),
    }
}

pub fn confined(bounds: &Bounds, program: OsString) -> io::Result<Command> {
    check().map_err(io::Error::other)?;
    let (read, socket) = (AccessFs::from_read(LEAST), AccessFs::ResolveUnix);
    let all = AccessFs::from_all(LEAST) | socket;
    let restrict = || {
        let ruleset = Ruleset::default().handle_access(all)?.scope(Scope::from_all(ABI::V6))?.create()?;
        ruleset
            .add_rules(path_beneath_rules(["/"], AccessFs::ReadDir))?
            .add_rules(path_beneath_rules(all_but("/".as_ref(), &bounds.hidden), read))?
            .add_rules(path_beneath_rules(DEVICES, AccessFs::WriteFile | AccessFs::Truncate))?
            .add_rules(path_beneath_rules(NAME_SERVICES, socket))?
            .add_rules(path_beneath_rules(&bounds.visible, read | socket))?
            // With a device of its own making, root could reach the whole disk.
            .add_rules(path_beneath_rules(&bounds.writable, all & !(AccessFs::MakeBlock | AccessFs::MakeChar)))?
            .restrict_self()
    };
    match restrict().map_err(io::Error::other)?.ruleset {
        RulesetStatus::NotEnforced => Err(io::Error::other("the kernel does not enforce it")),
        _ => Ok(Command::new(program)),
    }
}

/// Landlock can only allow, so what is hidden is left out by naming all that lies beside it.
fn all_but(dir: &Path, hidden: &[PathBuf]) -> Vec<PathBuf> {
    let entries = dir.read_dir().into_iter().flatten().flatten();
    let real = entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink())).map(|entry| entry.path());
    let beside = |path: PathBuf| {
        if hidden.iter().any(|hidden| hidden.starts_with(&path)) { all_but(&path, hidden) } else { vec![path] }
    };
    real.filter(|path| !hidden.contains(path)).flat_map(beside).collect()
}
