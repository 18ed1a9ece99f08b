//! Runs git so that it obeys no `GIT_*` variable of ours and starts no other program.

use std::ffi::{OsStr, OsString};
use std::io::{self, BufRead, BufReader, Error, ErrorKind, Read, Result, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::thread::{self, JoinHandle};

const SETTINGS: [&str; 4] =
    ["core.hooksPath=/dev/null", "core.fsmonitor=", "core.logAllRefUpdates=false", "core.filesRefLockTimeout=1000"];
const STDERR_KEPT: u64 = 4096;

#[derive(Debug, Clone)]
pub struct Git {
    path: OsString,
    worktree: PathBuf,
    /// Fixed once found, so that deleting `.git` does not send us to an enclosing repository.
    dir: Option<PathBuf>,
}

impl Git {
    pub fn open(root: &Path, path: &OsStr) -> Result<Self> {
        let git = Self { path: path.to_owned(), worktree: root.to_owned(), dir: None };
        let top = git.locate(&["--show-toplevel"])?;
        if top != root {
            return Err(Error::new(
                ErrorKind::InvalidInput,
                format!("{root:?} is not the top of its worktree {top:?}"),
            ));
        }
        Ok(Self { dir: Some(git.locate(&["--absolute-git-dir"])?), ..git })
    }

    pub fn with_worktree(&self, worktree: &Path) -> Self {
        Self { worktree: worktree.to_owned(), ..self.clone() }
    }

    /// The path that `rev-parse` prints for a query.
    pub fn locate(&self, query: &[&str]) -> Result<PathBuf> {
        let line = self.run(&[&["rev-parse"], query].concat(), b"")?;
        Ok(self.worktree.join(as_path(line.strip_suffix(b"\n").unwrap_or(&line))))
    }

    pub fn run(&self, args: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        self.start(args)?.finish(input, u64::MAX, &[0])
    }

    pub fn start(&self, args: &[&str]) -> Result<Process> {
        let mut command = Command::new("git");
        // The rest stays, because HOME leads to the user's own ignore rules.
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_bytes().starts_with(b"GIT_")) {
            command.env_remove(name);
        }
        command.env("PATH", &self.path).env("GIT_NO_LAZY_FETCH", "1").env("GIT_NO_REPLACE_OBJECTS", "1");
        if let Some(dir) = &self.dir {
            command.env("GIT_DIR", dir).env("GIT_WORK_TREE", &self.worktree);
        }
        command.args(SETTINGS.iter().flat_map(|setting| ["-c", setting])).args(args).current_dir(&self.worktree);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().map_err(super::at("run git from PATH in", &self.worktree))?;
        let (stdout, mut stderr) = child.stdout.take().zip(child.stderr.take()).ok_or(ErrorKind::BrokenPipe)?;
        let name = args.first().copied().unwrap_or_default().to_owned();
        let mut process = Process { name, child, stdout: BufReader::new(stdout), stderr: None };
        process.stderr = Some(thread::Builder::new().spawn(move || {
            let mut said = Vec::new();
            _ = (&mut stderr).take(STDERR_KEPT).read_to_end(&mut said);
            _ = io::copy(&mut stderr, &mut io::sink());
            said
        })?);
        Ok(process)
    }
}

pub struct Process {
    name: String,
    child: Child,
    pub stdout: BufReader<ChildStdout>,
    stderr: Option<JoinHandle<Vec<u8>>>,
}

impl Process {
    /// One request to a batch command, and the first line of its answer.
    pub fn ask(&mut self, request: &[u8]) -> Result<String> {
        let mut line = String::new();
        let sent = self.child.stdin.as_mut().is_some_and(|stdin| stdin.write_all(request).is_ok());
        if sent && self.stdout.read_line(&mut line).is_ok() && line.pop() == Some('\n') {
            return Ok(line);
        }
        Err(self.failure())
    }

    /// Sends all the input, and returns at most `limit` bytes of output if git exits with one of `codes`.
    pub fn finish(mut self, input: &[u8], limit: u64, codes: &[i32]) -> Result<Vec<u8>> {
        let mut output = Vec::new();
        thread::scope(|scope| {
            if let Some(mut stdin) = self.child.stdin.take().filter(|_| !input.is_empty()) {
                thread::Builder::new().spawn_scoped(scope, move || stdin.write_all(input))?;
            }
            (&mut self.stdout).take(limit.saturating_add(1)).read_to_end(&mut output)
        })?;
        if output.len() as u64 > limit {
            let message = format!("the output of git {} is over the limit of {limit} bytes", self.name);
            return Err(Error::new(ErrorKind::FileTooLarge, message));
        }
        if self.child.wait()?.code().is_some_and(|code| codes.contains(&code)) {
            Ok(output)
        } else {
            Err(self.failure())
        }
    }

    fn failure(&mut self) -> Error {
        let status = self.child.wait().map_or_else(|error| error.to_string(), |status| status.to_string());
        let said = self.stderr.take().and_then(|drain| drain.join().ok()).unwrap_or_default();
        Error::other(format!("git {} failed ({status}): {}", self.name, String::from_utf8_lossy(&said).trim()))
    }
}

impl Drop for Process {
    /// A command that could hold a lock has been waited for by now.
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

/// The fields of `-z` output.
pub fn fields(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|&byte| byte == 0).filter(|field| !field.is_empty())
}

pub fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}
