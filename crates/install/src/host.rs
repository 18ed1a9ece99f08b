//! What an install takes from the machine that it runs on.

use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

use crate::cannot;
use crate::download::Limits;

pub struct Host {
    /// Where npm and uv are looked for.
    pub path: OsString,
    /// The epoch if it is not known, which keeps every replaced release.
    pub booted: SystemTime,
    pub download: Limits,
    pub max_unpacked_bytes: u64,
}

impl Host {
    pub fn current() -> Self {
        Self {
            path: std::env::var_os("PATH").unwrap_or_default(),
            booted: SystemTime::UNIX_EPOCH + Duration::from_secs(sysinfo::System::boot_time().unwrap_or(0)),
            download: Limits { bytes: 2 << 30, silence: Duration::from_secs(60), total: Duration::from_secs(3600) },
            max_unpacked_bytes: 8 << 30,
        }
    }

    /// A package manager that runs in `dir`, away from any project's settings, and writes only to stderr.
    pub fn tool(&self, name: &str, remedy: &str, dir: &Path) -> Result<Command, String> {
        let program = which::which_in(name, Some(&self.path), dir)
            .map_err(|_| format!("this agent is installed with {name}, which is not on the PATH; {remedy}"))?;
        let mut command = Command::new(program);
        command.current_dir(dir).stdin(Stdio::null()).stdout(std::io::stderr());
        Ok(command)
    }
}

pub fn run(command: &mut Command) -> Result<(), String> {
    let program = PathBuf::from(command.get_program());
    let status = command.status().map_err(cannot("run", &program))?;
    if status.success() { Ok(()) } else { Err(format!("{} failed ({status})", program.display())) }
}

/// Follows `program` to a plain file inside `dir`, which is canonical, and makes that executable: zip files often
/// carry no modes.
pub fn make_runnable(program: &Path, dir: &Path) -> Result<PathBuf, String> {
    let name = program.strip_prefix(dir).unwrap_or(program);
    let file = program.canonicalize().ok().filter(|file| file.starts_with(dir) && file.is_file());
    let file = file.ok_or_else(|| format!("what was downloaded holds no program {name:?}"))?;
    add_mode(&file, 0o700).map_err(cannot("change the mode of", &file))?;
    Ok(file)
}

/// Also takes away setuid and its kin, and everyone else's right to write.
pub fn add_mode(path: &Path, bits: u32) -> std::io::Result<()> {
    let mode = path.metadata()?.permissions().mode();
    std::fs::set_permissions(path, PermissionsExt::from_mode((mode | bits) & 0o755))
}
