//! Each test plays both the client and the server, step by step, with a bridge between them.

mod http;
mod server;
mod websocket;

use std::io::{BufRead, BufReader, PipeWriter, Write};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use crate::endpoint::Endpoint;
use crate::frame::MAX_MESSAGE_BYTES;
use crate::remote::{Pace, Remote};
use crate::trust::Trust;
use crate::{LINK_LOST, relay};
use server::Server;

const TOKEN: &str = "secret-token";
const DEADLINE: Duration = Duration::from_secs(60);

/// Nothing happens by the clock, but for the end of a goodbye.
const CALM: Pace = Pace { heartbeat: DEADLINE, patience: DEADLINE, grace: Duration::from_secs(1) };
const ANXIOUS: Pace = Pace { heartbeat: Duration::from_millis(200), ..CALM };

struct Bridge {
    input: Option<PipeWriter>,
    lines: Receiver<String>,
    outcome: Receiver<(u8, String)>,
}

impl Bridge {
    /// Starts a bridge, and offers version 2 through it.
    fn start(url: &str, trust: Trust, pace: Pace) -> Self {
        let remote = Remote::new(Endpoint::parse(url, Some(TOKEN)).unwrap(), trust, pace);
        let ((stdin, input), (output, stdout)) = (std::io::pipe().unwrap(), std::io::pipe().unwrap());
        let ((line_read, lines), (ended, outcome)) = (mpsc::sync_channel(0), mpsc::channel());
        thread::spawn(move || BufReader::new(output).lines().try_for_each(|line| line_read.send(line.unwrap())));
        thread::spawn(move || {
            let failure = relay::run(remote, stdin, stdout).err();
            ended.send(failure.map(|failure| (failure.status(), failure.to_string())).unwrap_or_default())
        });
        let bridge = Self { input: Some(input), lines, outcome };
        bridge.send(&initialize(2));
        bridge
    }

    fn send(&self, message: &impl ToString) {
        // A bridge that has failed stops reading.
        let _ = self.input.as_ref().unwrap().write_all((message.to_string() + "\n").as_bytes());
    }

    fn line(&self) -> String {
        self.lines.recv_timeout(DEADLINE).unwrap()
    }

    fn receive(&self) -> Value {
        serde_json::from_str(&self.line()).unwrap()
    }

    fn end_input(&mut self) {
        self.input = None;
    }

    #[track_caller]
    fn assert_exit(&self, status: u8, cause: &str) {
        let outcome = self.outcome.recv_timeout(DEADLINE).unwrap();
        assert!(outcome.0 == status && outcome.1.contains(cause) && !outcome.1.contains("secret"), "{outcome:?}");
    }
}

fn request(id: u64, method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
}

fn result(id: u64, result: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "result": result})
}

fn initialize(version: u64) -> Value {
    request(0, "initialize", json!({"protocolVersion": version}))
}

fn initialized() -> Value {
    result(0, json!({"protocolVersion": 1}))
}

fn update(session: &str, update: Value) -> Value {
    json!({"jsonrpc": "2.0", "method": "session/update", "params": {"sessionId": session, "update": update}})
}

fn message_of_size(bytes: usize) -> String {
    let empty = r#"{"method":"_big","params":""}"#;
    format!(r#"{{"method":"_big","params":"{}"}}"#, "x".repeat(bytes - empty.len()))
}

#[test]
fn a_refusal_names_its_status_and_no_secret() {
    let refusals = [(401, " 401 Unauthorized"), (403, " 403 Forbidden"), (307, "redirects are not followed")];
    for scheme in ["ws", "http"] {
        for (status, cause) in refusals {
            let server = Server::plain();
            let url = format!("{scheme}://me:secret@{}/acp?key=secret", server.address);
            let bridge = Bridge::start(&url, Trust::Public, CALM);
            let call = server.call();
            assert_eq!(call.target, "/acp?key=secret");
            assert_eq!(call.header("authorization"), Some("Bearer secret-token"));
            call.reply(status, &format!("location: {url}\r\n"), TOKEN);
            bridge.assert_exit(1, cause);
        }
    }
}

#[test]
fn a_server_that_never_answers_is_given_up() {
    for scheme in ["ws", "wss", "http", "https"] {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("{scheme}://{}/?secret", listener.local_addr().unwrap());
        Bridge::start(&url, Trust::Public, Pace { patience: Duration::from_millis(50), ..CALM }).assert_exit(1, "time");
    }
}

#[test]
fn an_unknown_certificate_is_refused() {
    for scheme in ["wss", "https"] {
        let server = Server::encrypted();
        Bridge::start(&format!("{scheme}://{}", server.address), Trust::Public, CALM).assert_exit(1, "certificate");
    }
}
