//! Runs git as a caller would, except that no variable redirects it and it runs no hook.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::{self, BufRead, BufReader, Error, ErrorKind, Read, Result, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::thread::{self, JoinHandle};

use serde::{Deserialize, Serialize};

const SETTINGS: [&str; 4] =
    ["core.hooksPath=/dev/null", "core.fsmonitor=", "core.logAllRefUpdates=false", "core.filesRefLockTimeout=1000"];
const STDERR_KEPT: u64 = 4096;

/// The variables that lead git to the user's configuration, and so to their own ignore rules. None holds a secret.
const LEADS: [&str; 5] = ["HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM"];

/// A caller's git, in a form that may be stored.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Toolchain {
    program: PathBuf,
    leads: BTreeMap<String, String>,
    pub(crate) umask: u32,
}

impl Toolchain {
    pub fn find(env: &BTreeMap<String, String>, umask: u32) -> Result<Self> {
        let missing = |_| Error::new(ErrorKind::NotFound, "git is not on the PATH");
        let program = which::which_in("git", env.get("PATH"), "/").map_err(missing)?;
        let leads = LEADS.iter().filter_map(|name| Some((name.to_string(), env.get(*name)?.clone()))).collect();
        Ok(Self { program, leads, umask })
    }
}

#[derive(Debug, Clone)]
pub struct Git {
    program: PathBuf,
    variables: BTreeMap<OsString, OsString>,
    worktree: PathBuf,
    /// The permissions of what it writes into the repository, which our own umask would make private.
    sharing: String,
}

impl Git {
    /// Starts no process.
    pub fn open(root: &Path, toolchain: &Toolchain) -> Result<Self> {
        let own = root.join(".git").metadata();
        let own =
            own.map_err(|_| Error::new(ErrorKind::InvalidInput, format!("{root:?} is not the top of a worktree")))?;
        let git = Self {
            program: toolchain.program.clone(),
            variables: toolchain.leads.iter().map(|(name, value)| (name.into(), value.into())).collect(),
            worktree: root.to_owned(),
            sharing: format!("core.sharedRepository=0{:o}", own.mode() & 0o666 | 0o600),
        };
        Ok(git.moved_to(root).with("GIT_NO_LAZY_FETCH", "1").with("GIT_NO_REPLACE_OBJECTS", "1"))
    }

    /// With a ceiling, a `.git` that has gone does not send us to an enclosing repository.
    pub fn moved_to(&self, root: &Path) -> Self {
        let git = self.with("GIT_CEILING_DIRECTORIES", root.parent().unwrap_or(root)).with("GIT_WORK_TREE", root);
        Self { worktree: root.to_owned(), ..git }
    }

    pub fn with(&self, name: &str, value: impl AsRef<OsStr>) -> Self {
        let mut git = self.clone();
        git.variables.insert(name.into(), value.as_ref().into());
        git
    }

    /// For commits that are not the user's.
    pub fn as_segue(&self) -> Self {
        ["AUTHOR", "COMMITTER"].iter().fold(self.clone(), |git, role| {
            git.with(&format!("GIT_{role}_NAME"), "Segue").with(&format!("GIT_{role}_EMAIL"), "")
        })
    }

    pub fn with_worktree(&self, worktree: &Path) -> Result<Self> {
        let git = self.with("GIT_DIR", self.locate(&["--absolute-git-dir"])?).with("GIT_WORK_TREE", worktree);
        Ok(Self { worktree: worktree.to_owned(), ..git })
    }

    pub fn size_of(&self, path: &Path) -> u64 {
        self.worktree.join(path).symlink_metadata().map_or(0, |found| found.len())
    }

    /// The path that `rev-parse` prints for a query.
    pub fn locate(&self, query: &[&str]) -> Result<PathBuf> {
        let line = self.run(&[&["rev-parse"], query].concat(), b"")?;
        Ok(self.worktree.join(as_path(line.strip_suffix(b"\n").unwrap_or(&line))))
    }

    pub fn run(&self, args: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        self.start(args)?.finish(input, u64::MAX, &[0])
    }

    /// The one line that a command prints.
    pub fn line(&self, args: &[&str], input: &[u8]) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.run(args, input)?).trim_end().to_owned())
    }

    pub fn start(&self, args: &[&str]) -> Result<Process> {
        let mut command = Command::new(&self.program);
        command.env_clear().envs(&self.variables).current_dir(&self.worktree);
        command.args(SETTINGS.into_iter().chain([&*self.sharing]).flat_map(|setting| ["-c", setting])).args(args);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().map_err(crate::at("run git in", &self.worktree))?;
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
