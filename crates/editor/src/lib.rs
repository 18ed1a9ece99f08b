//! Segue as an ACP agent, in both versions. A session is a thread, and the face is a client of the API like any other.
//!
//! It knows no transport: bytes come in, and frames go out with the session that they belong to.

mod asks;
mod diffs;
mod files;
mod following;
mod lower;
mod options;
mod session;
mod threads;

use std::collections::HashMap;
use std::sync::Arc;

use segue_acp::{Fields, Frame, Framer, Message, Peer, RequestId, RpcError, code};
use segue_client::Client;
use segue_model::{Error, ErrorKind, Prompt};
use serde_json::{Value, json};
use session::Session;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

const MAX_SESSIONS: usize = 256;
const BACKLOG: usize = 64;

/// Whole frames, one on each line.
pub struct Frames {
    pub session: Option<Arc<str>>,
    pub lines: String,
}

/// A request, or without an id a notification.
struct Call {
    id: Option<RequestId>,
    method: String,
    params: Value,
    /// The session that it named when it came, on whose stream its answer goes.
    route: Option<Arc<str>>,
}

enum Incoming {
    Call(Call),
    /// The id of one of Segue's own requests, and its answer.
    Answer(String, Result<Value, RpcError>),
}

type Reply = Result<Value, RpcError>;

impl Call {
    fn answer(&self, reply: Reply) -> Frames {
        Frames { session: self.route.clone(), lines: self.id.iter().map(|id| response(id, reply.clone())).collect() }
    }
}

fn response(id: &RequestId, reply: Reply) -> String {
    reply.map_or_else(|error| segue_acp::error(id, &error), |result| segue_acp::result(id, result)) + "\n"
}

fn invalid(why: impl std::fmt::Display) -> RpcError {
    RpcError::new(code::INVALID_PARAMS, why)
}

fn with_hint(message: String, hint: Option<String>) -> String {
    hint.map_or(message.clone(), |hint| format!("{message}\n{hint}"))
}

fn refusal(Error { kind, message, hint }: Error) -> RpcError {
    let code = match kind {
        ErrorKind::Usage => code::INVALID_PARAMS,
        ErrorKind::NotFound => code::NOT_FOUND,
        _ => code::INTERNAL,
    };
    RpcError::new(code, with_hint(message, hint))
}

struct Connection {
    client: Client,
    flags: Prompt,
    peer: Option<Peer>,
    out: mpsc::Sender<Frames>,
    sessions: HashMap<String, mpsc::Sender<Incoming>>,
    /// Work on calls that need no open session. One that has made a thread is handed back, to be opened.
    errands: JoinSet<Option<Call>>,
    /// They end with the connection, and their turns go on.
    running: JoinSet<segue_model::Result<()>>,
}

/// Serves one editor until its input ends or its device is removed. `flags` are those of new threads, with the environment of all turns.
pub async fn serve(
    client: Client,
    flags: Prompt,
    mut input: mpsc::Receiver<Vec<u8>>,
    out: mpsc::Sender<Frames>,
) -> segue_model::Result<()> {
    let (sessions, errands, running, mut framer) = (HashMap::new(), JoinSet::new(), JoinSet::new(), Framer::default());
    let mut connection = Connection { client, flags, peer: None, out, sessions, errands, running };
    loop {
        tokio::select! {
            bytes = input.recv() => {
                let (Some(bytes), mut messages) = (bytes, vec![]) else { break };
                let fed = framer.feed(&bytes, |frame| messages.extend(read(frame)));
                for message in messages {
                    connection.receive(message).await;
                }
                fed.map_err(|error| Error::usage(format!("the editor: {error}")))?;
            }
            Some(Ok(opening)) = connection.errands.join_next() => if let Some(call) = opening { connection.open(call).await },
            Some(ended) = connection.running.join_next() => {
                ended.map_err(Error::internal)??;
                connection.sessions.retain(|_, session| !session.is_closed());
            }
            () = connection.out.closed() => return Ok(()),
        }
    }
    // What was asked before the end is still done, such as a last cancel.
    while let Some(errand) = connection.errands.join_next().await {
        if let Ok(Some(call)) = errand {
            connection.open(call).await;
        }
    }
    connection.sessions.clear();
    connection.running.join_all().await;
    Ok(())
}

fn read(frame: Frame) -> Option<Result<Incoming, RpcError>> {
    let call = |id, method: &str, params: Fields| {
        let field = |(name, value): (std::borrow::Cow<str>, &serde_json::value::RawValue)| {
            Ok((name.into_owned(), serde_json::from_str::<Value>(value.get())?))
        };
        let params: Value =
            params.0.into_iter().map(field).collect::<serde_json::Result<_>>().unwrap_or_else(|_| json!({}));
        Ok(Incoming::Call(Call {
            id,
            method: method.into(),
            route: params["sessionId"].as_str().map(Into::into),
            params,
        }))
    };
    Some(match frame {
        Frame::Message(Message::Request { id, method, params }) => call(Some(id), &method, params),
        Frame::Message(Message::Notification { method, params }) => call(None, &method, params),
        Frame::Message(Message::Response { id, result }) => Ok(Incoming::Answer(id.as_str()?.into(), result)),
        Frame::Message(Message::Update { .. }) => return None,
        Frame::Message(Message::Batch) => Err(RpcError::new(code::INVALID_REQUEST, "ACP has no batches")),
        Frame::Noise(_) => Err(RpcError::new(code::PARSE, "that is not a JSON-RPC message")),
    })
}

impl Connection {
    async fn receive(&mut self, message: Result<Incoming, RpcError>) {
        let call = match message {
            Ok(Incoming::Call(call)) => call,
            Ok(Incoming::Answer(id, result)) => {
                if let Some(session) = self.sessions.get(id.split('/').next().unwrap_or_default()) {
                    let _ = session.send(Incoming::Answer(id, result)).await;
                }
                return;
            }
            Err(error) => {
                return drop(self.out.send(Frames { session: None, lines: response(&Value::Null, Err(error)) }).await);
            }
        };
        let session =
            call.route.as_ref().and_then(|id| self.sessions.get(&**id)).filter(|session| !session.is_closed());
        let reply = match (call.method.as_str(), session) {
            ("initialize", _) => Peer::of(&call.params)
                .map(|peer| self.peer.insert(peer).version.introduction(env!("CARGO_PKG_VERSION"))),
            _ if self.peer.is_none() => Err(RpcError::new(code::INVALID_REQUEST, "`initialize` comes first")),
            ("session/load" | "session/resume", _) => return self.open(call).await,
            ("session/new" | "session/fork" | "session/list" | "session/set_title", _) | ("session/delete", None) => {
                // Each holds a connection to the daemon.
                if self.errands.len() >= BACKLOG
                    && let Some(Ok(Some(made))) = self.errands.join_next().await
                {
                    self.open(made).await;
                }
                let (client, flags, out) = (self.client.twin(), self.flags.clone(), self.out.clone());
                return drop(self.errands.spawn(threads::serve(client, flags, call, out)));
            }
            ("$/cancel_request", _) => {
                for session in self.sessions.values() {
                    let copy = Call { id: None, method: call.method.clone(), params: call.params.clone(), route: None };
                    let _ = session.send(Incoming::Call(copy)).await;
                }
                return;
            }
            (_, Some(session)) => match session.send(Incoming::Call(call)).await {
                Err(mpsc::error::SendError(Incoming::Call(call))) => {
                    return drop(self.out.send(call.answer(Err(not_open(&call)))).await);
                }
                _ => return,
            },
            ("session/close", None) => Ok(json!({})),
            (method, None) if session::METHODS.contains(&method) => Err(not_open(&call)),
            _ => Err(RpcError::new(code::METHOD_NOT_FOUND, "Method not found")),
        };
        let _ = self.out.send(call.answer(reply)).await;
    }

    async fn open(&mut self, call: Call) {
        self.sessions.retain(|_, session| !session.is_closed());
        let refused = match (call.params["sessionId"].as_str(), self.peer) {
            (Some(id), Some(peer)) if self.sessions.len() < MAX_SESSIONS || self.sessions.contains_key(id) => {
                let session = self.sessions.entry(id.into()).or_insert_with(|| {
                    let (sender, calls) = mpsc::channel(BACKLOG);
                    self.running
                        .spawn(Session::new(id, self.client.twin(), peer, &self.flags, self.out.clone()).serve(calls));
                    sender
                });
                return drop(session.send(Incoming::Call(call)).await);
            }
            (Some(_), _) => invalid(format!("{MAX_SESSIONS} sessions are open, which is the limit")),
            (None, _) => invalid("`sessionId` is missing"),
        };
        let _ = self.out.send(call.answer(Err(refused))).await;
    }
}

fn not_open(call: &Call) -> RpcError {
    match &call.route {
        Some(id) => RpcError {
            data: json!({"sessionId": **id}),
            ..RpcError::new(code::NOT_FOUND, format!("the session {id} is not open"))
        },
        None => invalid("`sessionId` is missing"),
    }
}
