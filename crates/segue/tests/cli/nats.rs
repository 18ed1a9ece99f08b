//! A NATS server of a test's own, and workers on it, each in a room of its own.

use std::process::{Child, Command, Stdio};

use rustix::process::Signal;
use serde_json::Value;

use crate::room::{Room, kill, wait_for, wait_until};

pub struct Nats {
    dir: tempfile::TempDir,
    server: Child,
    pub port: u16,
    pub url: String,
}

pub struct Worker {
    pub room: Room,
    pub process: Child,
}

impl Nats {
    pub fn new() -> Self {
        Self::with(|_| "jetstream {}".into())
    }

    /// `config` is given the directory for its files.
    pub fn with(config: impl FnOnce(&std::path::Path) -> String) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let config =
            config(dir.path()).replace("jetstream {}", &format!("jetstream {{ store_dir: {:?} }}", dir.path()));
        std::fs::write(dir.path().join("config"), config).unwrap();
        let (server, port) = Self::start(dir.path(), "-1");
        Self { dir, server, port, url: format!("nats://127.0.0.1:{port}") }
    }

    fn start(dir: &std::path::Path, port: &str) -> (Child, u16) {
        let (log, path) = (dir.join("log"), format!("{}:/usr/sbin", std::env::var("PATH").unwrap()));
        let _ = std::fs::remove_file(&log);
        let mut command = Command::new("nats-server");
        command.env("PATH", path).current_dir(dir).args(["-c", "config", "-a", "127.0.0.1", "-p", port, "-l", "log"]);
        let mut server = command.spawn().expect("these tests need `nats-server`");
        let log = wait_for("the NATS server", || {
            assert!(server.try_wait().unwrap().is_none(), "{:?}", std::fs::read_to_string(&log));
            std::fs::read_to_string(&log).ok().filter(|log| log.contains("Server is ready"))
        });
        let port = log.split("client connections on 127.0.0.1:").nth(1).unwrap().lines().next().unwrap();
        (server, port.parse().unwrap())
    }

    pub fn kill(&mut self) {
        let _ = (self.server.kill(), self.server.wait());
    }

    pub fn restart(&mut self) {
        self.kill();
        self.server = Self::start(self.dir.path(), &self.port.to_string()).0;
    }

    pub fn file(&self, name: &str) -> String {
        self.dir.path().join(name).to_str().unwrap().into()
    }

    /// Returns once it takes tasks.
    pub fn worker(&self, room: Room, name: &str, flags: &[&str]) -> Worker {
        let place: &[&str] = if flags.contains(&"--nats") { &[] } else { &["--nats", &self.url] };
        let mut command = room.command(&[&["worker", "--name", name], place, flags].concat());
        command.env("WORKER", name).stdout(Stdio::null()).stderr(std::fs::File::create(room.path("said")).unwrap());
        let mut worker = Worker { process: command.spawn().unwrap(), room };
        wait_until("the worker", || {
            assert!(worker.process.try_wait().unwrap().is_none(), "{}", worker.room.read("said"));
            worker.room.read("said").contains("takes tasks")
        });
        worker
    }

    pub fn workers(&self, room: &Room) -> Vec<Value> {
        serde_json::from_value(room.json(&["worker", "list", "--nats", &self.url])).unwrap()
    }
}

impl Drop for Nats {
    fn drop(&mut self) {
        self.kill();
    }
}

impl Worker {
    pub fn signal(&self, signal: Signal) {
        kill(self.process.id(), signal);
    }

    pub fn is_prompted(&self) -> bool {
        !self.room.calls("session/prompt").is_empty()
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = (self.process.kill(), self.process.wait());
    }
}
