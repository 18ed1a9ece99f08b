//! Whole installs, from servers on loopback and with scripts in place of npm and uv.

mod archives;
mod downloads;
mod packages;
mod releases;

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::host::Host;
use crate::registry::platform;
use crate::{Installed, Plan, Progress};

const SCRIPT: &str = "#!/bin/sh\necho agent\n";

/// Starts a server that hands each request's path and connection to `answer`, and gives its URL.
fn serve(mut answer: impl FnMut(&str, &mut TcpStream) -> std::io::Result<()> + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for stream in listener.incoming() {
            let (mut stream, mut head) = (BufReader::new(stream.unwrap()), String::new());
            while stream.read_line(&mut head).is_ok_and(|count| count > 2) {}
            let _ = answer(head.split(' ').nth(1).unwrap_or_default(), stream.get_mut());
        }
    });
    url
}

fn reply(stream: &mut TcpStream, status: &str, body: &[u8]) -> std::io::Result<()> {
    write!(stream, "HTTP/1.1 {status}\r\nContent-Length: {}\r\n\r\n", body.len())?;
    stream.write_all(body)
}

fn serve_file(body: impl Into<Vec<u8>>) -> String {
    let body = body.into();
    serve(move |_, stream| reply(stream, "200 OK", &body))
}

/// Looks up an agent in a registry that also has entries and keys that make no sense.
fn listed(version: &str, distribution: Value) -> Result<Plan, String> {
    let entry = json!({"id": "agent", "name": "Agent", "version": version, "distribution": distribution, "new": []});
    let registry = json!({"version": 9, "agents": [null, "agent", {"id": 4}, {"id": "other"}, entry], "new": {}});
    Plan::from_registry(&serve_file(registry.to_string()), "agent").map(Option::unwrap)
}

fn binary(version: &str, url: &str) -> Plan {
    listed(version, json!({"binary": {platform(): {"archive": url, "cmd": "./bin/agent"}}})).unwrap()
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(outcome: Result<T, String>, expected: &str) {
    let error = outcome.unwrap_err();
    assert!(error.contains(expected), "{error}");
}

/// The text of an agent's program, which must be executable.
fn program(installed: &Installed) -> String {
    let path = Path::new(&installed.command[0]);
    assert!(path.is_absolute() && path.metadata().unwrap().permissions().mode() & 0o100 != 0);
    std::fs::read_to_string(path).unwrap()
}

struct Room {
    root: tempfile::TempDir,
    host: Host,
}

impl Room {
    fn new() -> Self {
        let mut host = Host::current();
        let tools = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/tests/tools");
        host.path = std::env::join_paths([tools].into_iter().chain(std::env::split_paths(&host.path))).unwrap();
        Self { root: tempfile::tempdir().unwrap(), host }
    }

    fn dir(&self) -> PathBuf {
        self.root.path().join("my agents")
    }

    fn install(&self, plan: &Plan) -> Result<Installed, String> {
        self.watch(plan).0
    }

    fn watch(&self, plan: &Plan) -> (Result<Installed, String>, Vec<Progress>) {
        let mut seen = vec![];
        (plan.install_on(&self.host, &self.dir(), &mut |progress| seen.push(progress)), seen)
    }

    fn installed(&self) -> Option<Installed> {
        crate::installed(&self.dir(), "agent")
    }

    /// The versions that have files on disk.
    fn releases(&self) -> Vec<String> {
        let names = std::fs::read_dir(self.dir().join("agent")).unwrap().map(|entry| entry.unwrap().file_name());
        let mut versions: Vec<_> = names.filter_map(|name| Some(name.to_str()?.rsplit_once('-')?.0.into())).collect();
        versions.sort();
        versions
    }
}
