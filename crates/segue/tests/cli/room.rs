//! A sealed room for one test: its own home, project and daemon, an empty environment, and no terminal.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal};
use serde_json::{Value, json};
use sysinfo::{ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

pub const SEGUE: &str = env!("CARGO_BIN_EXE_segue");

pub struct Room {
    _temp: tempfile::TempDir,
    pub dir: PathBuf,
    pub project: PathBuf,
}

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

pub struct Process {
    pub pid: u32,
    pub command: String,
    pub memory: u64,
}

impl Room {
    /// A room with no agent.
    pub fn empty() -> Self {
        // Not in $TMPDIR, which may be too long a path for a socket.
        let temp = tempfile::tempdir_in("/tmp").unwrap();
        let dir = temp.path().canonicalize().unwrap();
        for name in ["bin", "home", "project"] {
            std::fs::create_dir(dir.join(name)).unwrap();
        }
        Self { _temp: temp, project: dir.join("project"), dir }
    }

    /// A room whose only agent, `mock`, is the scripted one as it comes.
    pub fn new() -> Self {
        Self::with(json!({}))
    }

    pub fn with(profile: Value) -> Self {
        let room = Self::empty();
        room.add_agent("mock", profile);
        room
    }

    /// Makes the project a repository whose one commit has what `setup` made.
    pub fn in_git(self, setup: &str) -> Self {
        self.sh(&format!("git init -q; {setup}; git add -A; git -c user.name=t -c user.email=t@example.com commit -q --allow-empty -m first"));
        self
    }

    /// Runs a shell line in the project, as the user.
    #[track_caller]
    pub fn sh(&self, line: &str) -> String {
        finish(self.command_of("sh".as_ref(), &["-ec", line]).spawn().unwrap()).exits(0).out
    }

    /// The command of a scripted agent that keeps this room's journal.
    pub fn agent_command(&self, mut profile: Value) -> [String; 3] {
        profile["journal"] = json!(self.path("journal"));
        // CI checks all that is collected there against the protocol's schemas.
        profile["journals"] = json!(std::env::var("SEGUE_TEST_FRAMES").ok());
        [SEGUE.into(), "scripted-agent".into(), profile.to_string()]
    }

    /// Lets a scripted agent keep its journals from inside a sandbox.
    pub fn with_open_journal(self) -> Self {
        self.write("journal", "");
        let places: Vec<_> = [self.path("journal")]
            .into_iter()
            .chain(std::env::var_os("SEGUE_TEST_FRAMES").map(PathBuf::from))
            .collect();
        self.ok(&["config", "set", "sandbox.write", &json!(places).to_string()]);
        self
    }

    /// Adds to the user's configuration.
    pub fn configure(&self, toml: &str) {
        self.write("home/config.toml", &format!("{}\n{toml}\n", self.read("home/config.toml")));
    }

    pub fn add_agent(&self, name: &str, profile: Value) {
        let [program, role, profile] = self.agent_command(profile);
        self.ok(&["agents", "add", name, "--", &program, &role, &profile]);
    }

    /// Puts a shell script on the PATH. `$AGENT` in it stands for the command of a scripted agent.
    pub fn install(&self, name: &str, script: &str, profile: Value) {
        let agent = shlex::try_join(self.agent_command(profile).iter().map(String::as_str)).unwrap();
        let path = self.dir.join("bin").join(name);
        std::fs::write(&path, format!("#!/bin/sh\n{}\n", script.replace("$AGENT", &agent))).unwrap();
        std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o755)).unwrap();
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), text).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    /// Lets a script that waits for this file go on.
    pub fn open_gate(&self, name: &str) {
        self.write(name, "");
    }

    pub fn command(&self, args: &[&str]) -> Command {
        self.command_of(SEGUE.as_ref(), args)
    }

    #[allow(unsafe_code)]
    pub fn command_of(&self, program: &Path, args: &[&str]) -> Command {
        let mut command = Command::new(program);
        command
            .args(args)
            .current_dir(&self.project)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command.env_clear().env("HOME", &self.dir).env("SEGUE_HOME", self.path("home"));
        command.env("PATH", format!("{}:/usr/bin:/bin", self.path("bin").display()));
        // SAFETY: `setsid` is async-signal-safe. It keeps the terminal of whoever runs the tests out of reach.
        unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
        command
    }

    pub fn segue(&self, args: &[&str]) -> Ran {
        finish(self.command(args).spawn().unwrap())
    }

    #[track_caller]
    pub fn ok(&self, args: &[&str]) -> String {
        self.segue(args).exits(0).out
    }

    #[track_caller]
    pub fn json(&self, args: &[&str]) -> Value {
        serde_json::from_str(&self.ok(&[args, &["--json"]].concat())).unwrap()
    }

    pub fn run_command(&self, flags: &[&str], script: Value) -> Command {
        let prompt = script.as_str().map_or_else(|| script.to_string(), str::to_owned);
        let format: &[&str] = if flags.contains(&"--format") { &[] } else { &["--format", "json"] };
        self.command(&[&["run"], format, flags, &[&prompt]].concat())
    }

    /// One turn in the foreground. The script is a list of steps, or plain text.
    pub fn run(&self, flags: &[&str], script: Value) -> Ran {
        finish(self.run_command(flags, script).spawn().unwrap())
    }

    pub fn start(&self, flags: &[&str], script: Value) -> Running {
        Running::new(self.run_command(flags, script))
    }

    /// One turn in the background. Returns the thread's id.
    pub fn detach(&self, flags: &[&str], script: Value) -> String {
        self.run(&[flags, &["--detach", "--format", "text"]].concat(), script).exits(0).out.trim().to_owned()
    }

    pub fn log(&self, thread: &str) -> Ran {
        self.segue(&["show", thread, "--json"]).exits(0)
    }

    pub fn next_ask(&self) -> Value {
        wait_for("an ask", || self.asks().into_iter().next())
    }

    pub fn asks(&self) -> Vec<Value> {
        self.json(&["inbox"]).as_array().unwrap().iter().filter(|row| row["kind"] == "ask").cloned().collect()
    }

    /// The frames that scripted agents have received, less the offers of version 2.
    pub fn journal(&self) -> Vec<Value> {
        self.whole_journal().into_iter().filter(|frame| frame["params"]["protocolVersion"] != 2).collect()
    }

    /// The version of each `initialize`.
    pub fn offers(&self) -> Vec<u64> {
        self.whole_journal().iter().filter_map(|frame| frame["params"]["protocolVersion"].as_u64()).collect()
    }

    fn whole_journal(&self) -> Vec<Value> {
        self.read("journal").lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    /// The user's MCP servers in the latest request of this kind.
    pub fn servers(&self, method: &str) -> Vec<Value> {
        let all = self.calls(method).pop().unwrap()["mcpServers"].as_array().unwrap().clone();
        all.into_iter().filter(|server| server["name"] != "segue").collect()
    }

    pub fn methods(&self) -> Vec<String> {
        self.journal().iter().filter_map(|frame| Some(frame["method"].as_str()?.to_owned())).collect()
    }

    pub fn calls(&self, method: &str) -> Vec<Value> {
        self.journal()
            .into_iter()
            .filter(|frame| frame["method"] == method)
            .map(|frame| frame["params"].clone())
            .collect()
    }

    pub fn daemon_pid(&self) -> Option<u32> {
        self.json(&["daemon", "status"])["pid"].as_u64().map(|pid| pid as u32)
    }

    pub fn kill_daemon(&self) {
        kill(wait_for("a daemon", || self.daemon_pid()), Signal::KILL);
    }

    /// The living processes that were started from this room.
    pub fn processes(&self) -> Vec<Process> {
        let details = ProcessRefreshKind::nothing().without_tasks().with_memory();
        let mut system = System::new().unwrap();
        system.refresh_processes_specifics(
            ProcessesToUpdate::All,
            true,
            details.with_cmd(UpdateKind::Always).with_environ(UpdateKind::Always),
        );
        let dir = self.dir.to_str().unwrap();
        let here = |process: &&sysinfo::Process| {
            process.cmd().iter().chain(process.environ()).any(|word| word.to_string_lossy().contains(dir))
        };
        let living =
            system.processes().values().filter(|process| process.status() != ProcessStatus::Zombie).filter(here);
        let command = |process: &sysinfo::Process| process.cmd().join(" ".as_ref()).to_string_lossy().into_owned();
        living
            .map(|process| Process { pid: process.pid().as_u32(), command: command(process), memory: process.memory() })
            .collect()
    }

    /// Those whose first argument is `role`.
    pub fn pids(&self, role: &str) -> Vec<u32> {
        self.processes()
            .iter()
            .filter(|process| process.command.split(' ').nth(1) == Some(role))
            .map(|process| process.pid)
            .collect()
    }

    /// Each leads a session, which their nursery does not.
    pub fn keepers(&self) -> Vec<u32> {
        let leads = |pid: &u32| rustix::process::getsid(Pid::from_raw(*pid as i32)).ok() == Pid::from_raw(*pid as i32);
        self.pids("__keeper").into_iter().filter(leads).collect()
    }

    #[track_caller]
    pub fn assert_only_the_daemon_runs(&self) {
        let (daemon, nurseries) = (self.daemon_pid().unwrap(), self.pids("__keeper"));
        let mut others = self.processes();
        others.retain(|process| process.pid != daemon && !nurseries.contains(&process.pid));
        assert_eq!((others.first().map(|process| &process.command), self.keepers()), (None, vec![]));
    }

    /// Whether any file of Segue's has this text, as it is or compressed.
    pub fn has_stored(&self, text: &str) -> bool {
        let log = rusqlite::Connection::open(self.path("home/data/log.db")).unwrap();
        let mut query = log.prepare("SELECT json FROM events WHERE typeof(json) = 'blob'").unwrap();
        let packed = query.query_map([], |row| row.get::<_, Vec<u8>>(0)).unwrap().map(Result::unwrap);
        let blobs = self.sh("find ../home/data -path '*/blobs/*' -type f");
        let mut frames = packed.chain(blobs.lines().map(|file| std::fs::read(self.project.join(file)).unwrap()));
        frames.any(|frame| String::from_utf8_lossy(&zstd::decode_all(&frame[..]).unwrap()).contains(text))
            || !self.sh(&format!("grep -rlF -D skip '{text}' ../home || true")).is_empty()
    }

    pub fn stop_and_leave_nothing(&self) {
        self.ok(&["daemon", "stop"]);
        wait_until("no process to be left", || self.processes().is_empty());
    }
}

impl Drop for Room {
    fn drop(&mut self) {
        let _ = self.command(&["daemon", "stop"]).output();
        if !std::thread::panicking() {
            assert!(!self.read("home/run/daemon.log").contains("panicked"), "{}", self.read("home/run/daemon.log"));
        }
    }
}

pub fn finish(child: Child) -> Ran {
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran { code: output.status.code().unwrap_or(-1), out: text(output.stdout), err: text(output.stderr) }
}

pub fn kill(pid: u32, signal: Signal) {
    // It may have just exited by itself.
    let _ = rustix::process::kill_process(Pid::from_raw(pid as i32).unwrap(), signal);
}

#[track_caller]
pub fn wait_for<T>(what: &str, mut found: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = found() {
            return found;
        }
        assert!(began.elapsed() < Duration::from_secs(120), "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{}", &text[..text.floor_char_boundary(4000)]);
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(
            self.code,
            code,
            "\n{}\n{}",
            &self.out[self.out.ceil_char_boundary(self.out.len().saturating_sub(3000))..],
            self.err
        );
        self
    }

    /// Checks the outcome and its exit code together.
    #[track_caller]
    pub fn ends(self, outcome: &str, code: i32) -> Self {
        let ran = self.exits(code);
        assert_eq!(ran.ending()["outcome"], outcome, "{}", ran.ending());
        ran
    }

    /// Checks that it failed with one message, which has `part` in it.
    #[track_caller]
    pub fn fails(self, code: i32, part: &str) -> Self {
        let ran = self.exits(code);
        assert_has(&ran.err, part);
        assert!(ran.err.matches("error:").count() == 1 && ran.err.lines().count() <= 2, "{}", ran.err);
        ran
    }

    pub fn events(&self) -> Vec<Value> {
        self.out.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    pub fn of(&self, kind: &str) -> Vec<Value> {
        self.events().into_iter().filter(|event| event["type"] == kind).collect()
    }

    pub fn ending(&self) -> Value {
        self.of("turn_ended").pop().unwrap_or_else(|| panic!("no turn ended: {self:?}"))
    }

    pub fn detail(&self) -> String {
        self.ending()["detail"].as_str().unwrap().to_owned()
    }

    pub fn thread(&self) -> String {
        self.events()[0]["thread"].as_str().unwrap().to_owned()
    }

    pub fn said(&self) -> String {
        self.of("agent_message_chunk").iter().map(|chunk| chunk["content"]["text"].as_str().unwrap()).collect()
    }

    /// The answers that a script reported.
    pub fn reports(&self) -> Vec<Value> {
        self.said().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    pub fn texts(&self) -> Vec<String> {
        self.reports().iter().map(|report| report.as_str().unwrap().to_owned()).collect()
    }

    pub fn notes(&self, topic: &str) -> Vec<String> {
        self.of("note")
            .iter()
            .filter(|note| note["topic"] == topic)
            .map(|note| note["text"].as_str().unwrap().to_owned())
            .collect()
    }
}

/// A command whose output is read while it runs.
pub struct Running {
    child: Child,
    stdout: BufReader<ChildStdout>,
    seen: String,
}

impl Running {
    pub fn new(mut command: Command) -> Self {
        let mut child = command.spawn().unwrap();
        Self { stdout: BufReader::new(child.stdout.take().unwrap()), child, seen: String::new() }
    }

    /// Reads up to the next line that has `part` in it.
    #[track_caller]
    pub fn until(&mut self, part: &str) -> &mut Self {
        loop {
            let from = self.seen.len();
            assert!(self.stdout.read_line(&mut self.seen).unwrap() > 0, "it ended without {part:?}:\n{}", self.seen);
            if self.seen[from..].contains(part) {
                return self;
            }
        }
    }

    pub fn seen(&self) -> &str {
        &self.seen
    }

    pub fn signal(&self, signal: Signal) {
        kill(self.child.id(), signal);
    }

    pub fn finish(mut self) -> Ran {
        let rest = std::io::read_to_string(&mut self.stdout).unwrap();
        Ran { out: self.seen + &rest, ..finish(self.child) }
    }
}
