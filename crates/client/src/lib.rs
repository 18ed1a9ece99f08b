//! The client of Segue's API. It starts the daemon when there is none, and reconnects when it goes away.

mod daemon;
mod events;
mod files;
mod host;
pub mod surroundings;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
pub use events::{Events, Lines};
pub use host::{Host, fingerprint_of};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::http1::{self, SendRequest};
use hyper::{Method, Response};
use segue_model::{
    AgentRow, Build, Command, Error, ErrorKind, Home, InboxRow, Request, Result, Setting, ThreadInfo, ThreadQuery,
    ThreadRef, TurnInfo,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncWrite};

/// How long a call goes on trying while daemons come and go.
const PATIENCE: Duration = Duration::from_secs(30);

/// The `segue` binary that daemons are started from.
#[derive(Debug, Clone)]
pub struct Binary {
    pub path: PathBuf,
    pub build: Build,
}

pub struct Client {
    home: Home,
    binary: Binary,
    /// It runs in a sandbox, which can reach this socket alone and start no daemon.
    session: Option<PathBuf>,
    /// The token of the device that it speaks for.
    device: Option<String>,
    /// It speaks to another machine, and not to the daemon of its home.
    host: Option<Arc<host::Link>>,
    connection: Option<Connection>,
}

type Connection = SendRequest<Full<Bytes>>;

#[derive(Deserialize)]
struct Failure {
    error: Error,
}

#[derive(Clone)]
struct Call {
    method: Method,
    path: String,
    body: Bytes,
    /// Whether an older daemon should refuse the call, and so be replaced.
    insist: bool,
}

impl Call {
    fn of(method: Method, path: impl Into<String>, body: Bytes) -> Self {
        Self { method, path: path.into(), body, insist: true }
    }

    fn get(path: &str, query: impl Serialize) -> Result<Self> {
        let query = serde_urlencoded::to_string(query).map_err(Error::usage)?;
        Ok(Self::of(Method::GET, format!("{path}?{query}"), Bytes::new()))
    }

    fn post(path: &str, body: &impl Serialize) -> Result<Self> {
        Ok(Self::of(Method::POST, path, serde_json::to_vec(body).map_err(Error::usage)?.into()))
    }

    fn command(command: Command) -> Result<Self> {
        Self::post("/api/commands", &Request { id: format!("{:032x}", fastrand::u128(..)), command })
    }
}

impl Client {
    pub fn new(home: Home, binary: Binary) -> Self {
        Self { home, binary, session: None, device: None, host: None, connection: None }
    }

    pub fn through(self, session: Option<PathBuf>) -> Self {
        Self { session, ..self }
    }

    pub fn on_behalf_of(self, token: String) -> Self {
        Self { device: Some(token), ..self }
    }

    /// The certificates in that file, if one is named, are trusted in place of the public authorities.
    pub fn of_host(self, host: Host, certificates: Option<&str>) -> Result<Self> {
        Ok(Self { host: Some(host::Link::new(host, certificates)?.into()), connection: None, ..self })
    }

    pub fn host(&self) -> Option<&Host> {
        self.host.as_ref().map(|link| &link.host)
    }

    /// What a host's listener says of itself and of this device. It fails soon if there is none.
    pub async fn about(&mut self) -> Result<segue_model::About> {
        self.greet(&Call::get("/api/about", ())?).await
    }

    pub async fn pair(&mut self, pairing: &segue_model::Pairing) -> Result<segue_model::Credential> {
        self.greet(&Call::post("/api/pair", pairing)?).await
    }

    async fn greet<T: DeserializeOwned>(&mut self, call: &Call) -> Result<T> {
        let link = self.host.clone().ok_or_else(|| Error::usage("only a listener answers that"))?;
        self.connect().await?;
        let answer = tokio::time::timeout(host::GREETING, async { read_json(self.send(call).await?).await }).await;
        match answer.map_err(|_| link.unreachable("it does not answer"))? {
            Err(error)
                if error.hint.is_none() && matches!(error.kind, ErrorKind::Internal | ErrorKind::Unavailable) =>
            {
                Err(link.unreachable(format!("it does not answer as Segue does ({error})")))
            }
            answer => answer.inspect(|_| link.note_answer()),
        }
    }

    /// Another client of the same daemon.
    pub fn twin(&self) -> Self {
        Self {
            device: self.device.clone(),
            host: self.host.clone(),
            ..Self::new(self.home.clone(), self.binary.clone()).through(self.session.clone())
        }
    }

    pub fn home(&self) -> &Home {
        &self.home
    }

    /// The command is carried out once, however often it has to be sent.
    pub async fn command<T: DeserializeOwned>(&mut self, mut command: Command) -> Result<T> {
        command.prompt_mut().into_iter().filter(|_| self.host.is_some()).for_each(segue_model::Prompt::upload_files);
        self.json(&Call::command(command)?).await
    }

    /// The same under an id of the caller's, so that a repeat from anywhere is known as one.
    pub async fn request<T: DeserializeOwned>(&mut self, request: &Request) -> Result<T> {
        self.json(&Call::post("/api/commands", request)?).await
    }

    /// A query that takes no parameters.
    pub async fn get<T: DeserializeOwned>(&mut self, path: &str) -> Result<T> {
        self.json(&Call::get(path, ())?).await
    }

    /// Another's request, whose reply is handed on as it comes.
    pub async fn relay(&mut self, method: Method, path: &str, body: Bytes) -> Result<Response<Incoming>> {
        self.persist(&Call::of(method, path, body), Instant::now()).await
    }

    pub async fn threads(&mut self, query: &ThreadQuery) -> Result<Vec<ThreadInfo>> {
        self.json(&Call::get("/api/threads", query)?).await
    }

    /// The same, for a caller that only hands them on.
    pub async fn threads_as_json(&mut self, query: &ThreadQuery) -> Result<Bytes> {
        self.fetch(&Call::get("/api/threads", query)?).await
    }

    pub async fn thread(&mut self, wanted: &ThreadRef) -> Result<ThreadInfo> {
        self.json(&Call::get("/api/thread", wanted)?).await
    }

    pub async fn turn(&mut self, thread: &ThreadInfo, turn: u32) -> Result<TurnInfo> {
        self.json(&Call::get(&format!("/api/threads/{}/turns/{turn}", thread.id), ())?).await
    }

    pub async fn jobs(&mut self, query: &ThreadQuery) -> Result<Vec<segue_model::JobInfo>> {
        self.json(&Call::get("/api/jobs", query)?).await
    }

    pub async fn job(&mut self, id: &str) -> Result<segue_model::JobInfo> {
        self.json(&Call::get(&format!("/api/jobs/{id}"), ())?).await
    }

    pub async fn standings(&mut self, cwd: &Path) -> Result<Vec<segue_model::Standing>> {
        self.json(&Call::get("/api/standings", [("cwd", cwd)])?).await
    }

    pub async fn search(&mut self, query: &segue_model::SearchQuery) -> Result<Vec<segue_model::Hit>> {
        self.json(&Call::get("/api/search", query)?).await
    }

    pub async fn projects(&mut self) -> Result<Vec<segue_model::ProjectRow>> {
        self.json(&Call::get("/api/projects", ())?).await
    }

    pub async fn usage(&mut self, query: &segue_model::UsageQuery) -> Result<segue_model::UsageReport> {
        self.json(&Call::get("/api/usage", query)?).await
    }

    pub async fn prompts(&mut self, cwd: &Path) -> Result<Vec<String>> {
        self.json(&Call::get("/api/prompts", [("cwd", cwd)])?).await
    }

    /// The cursor after which only events to come lie.
    pub async fn cursor(&mut self) -> Result<u64> {
        Ok(self.json::<segue_model::DaemonStatus>(&Call::get("/api/daemon", ())?).await?.cursor)
    }

    pub async fn inbox(&mut self) -> Result<Vec<InboxRow>> {
        self.json(&Call::get("/api/inbox", ())?).await
    }

    /// The agents that are found on `path` from `cwd`.
    pub async fn agents(&mut self, path: &str, cwd: &Path) -> Result<Vec<AgentRow>> {
        self.json(&Call::get("/api/agents", [("path", path), ("cwd", &cwd.to_string_lossy())])?).await
    }

    pub async fn models(&mut self, agent: Option<&str>, path: &str, cwd: &Path) -> Result<Vec<segue_model::ModelRow>> {
        self.json(&Call::get("/api/models", [("agent", agent), ("path", Some(path)), ("cwd", cwd.to_str())])?).await
    }

    pub async fn config(&mut self, cwd: &Path) -> Result<Vec<Setting>> {
        self.json(&Call::get("/api/config", [("cwd", cwd)])?).await
    }

    async fn json<T: DeserializeOwned>(&mut self, call: &Call) -> Result<T> {
        Ok(serde_json::from_slice(&self.fetch(call).await?)?)
    }

    async fn fetch(&mut self, call: &Call) -> Result<Bytes> {
        let began = Instant::now();
        loop {
            match read(self.persist(call, began).await?).await {
                Err(error) if error.kind == ErrorKind::Unavailable => {}
                result => return result,
            }
        }
    }

    /// Makes a call, and whatever it takes to have a daemon that answers it.
    async fn persist(&mut self, call: &Call, mut began: Instant) -> Result<Response<Incoming>> {
        loop {
            let connected = if self.connection.is_some() { Ok(true) } else { self.connect().await };
            if connected == Ok(false) && self.session.is_none() {
                self.start().await?;
            }
            let sent = Instant::now();
            let result = if let Err(error) = connected { Err(error) } else { self.send(call).await };
            // A daemon that held the call for this long, as for a person's answer, was not going away.
            if sent.elapsed() > PATIENCE / 3 {
                began = Instant::now();
            }
            let error = match result {
                Err(error) if began.elapsed() < PATIENCE => error,
                result => return result,
            };
            match error.kind {
                ErrorKind::Outdated => self.upgrade().await?,
                ErrorKind::Unavailable => {
                    tokio::time::sleep((began.elapsed() / 4).min(Duration::from_millis(200))).await
                }
                _ => return Err(error),
            }
        }
    }

    /// Makes a call once, on the connection that there is.
    async fn send(&mut self, call: &Call) -> Result<Response<Incoming>> {
        const MAX_PATH_BYTES: usize = 60 << 10;
        if call.path.len() > MAX_PATH_BYTES {
            return Err(Error::usage(format!("a name or a query is over the limit of {} KiB", MAX_PATH_BYTES >> 10)));
        }
        let mut request = hyper::Request::builder().method(call.method.clone()).uri(&call.path);
        request = if let Some(link) = &self.host { link.address(request) } else { request.header("host", "segue") };
        if call.insist && self.session.is_none() && self.host.is_none() {
            request = request.header(Build::HEADER, self.binary.build.to_string());
        }
        if let Some(token) = &self.device {
            request = request.header(segue_model::DEVICE_HEADER, token);
        }
        let request = request.body(Full::new(call.body.clone())).map_err(Error::usage)?;
        let mut connection = self.connection.take().ok_or_else(|| lost("no connection"))?;
        connection.ready().await.map_err(lost)?;
        let response = connection.send_request(request).await.map_err(lost)?;
        if !response.status().is_success() {
            let status = response.status();
            return Err(match (read_json::<Failure>(response).await, &self.host) {
                (Ok(Failure { error }), Some(link)) if error.kind == ErrorKind::Unauthorized => Error {
                    message: format!("{} refuses this machine: {error}", link.host.name),
                    ..error.hint("Run `segue pair` there, and then here the command that it prints.")
                },
                (Ok(Failure { error }), _) => error,
                // A proxy speaks for a listener that has gone.
                (Err(_), Some(link)) => link.unreachable(format!("the answer is {status}")),
                (Err(error), None) => error,
            });
        }
        self.connection = Some(connection);
        Ok(response)
    }

    /// Tells whether a daemon is listening.
    async fn connect(&mut self) -> Result<bool> {
        use std::io::ErrorKind::{ConnectionRefused, ConnectionReset, InvalidInput, NotFound, WouldBlock};
        if let Some(link) = &self.host {
            self.connection = Some(link.connect().await?);
            return Ok(true);
        }
        let path = self.session.clone().unwrap_or_else(|| self.home.socket());
        let socket = match tokio::net::UnixStream::connect(&path).await {
            Ok(socket) => socket,
            Err(error) if matches!(error.kind(), NotFound | ConnectionRefused | ConnectionReset) => return Ok(false),
            // Its backlog is full, so the call is tried again.
            Err(error) if error.kind() == WouldBlock => return Ok(true),
            Err(error) if error.kind() == InvalidInput => {
                let length = path.as_os_str().len();
                let message =
                    format!("the socket path {} is too long for this system ({length} bytes)", path.display());
                return Err(
                    Error::usage(message).hint("Set SEGUE_HOME to a directory whose path has at most 80 bytes.")
                );
            }
            Err(error) => return Err(Error::file("reach the daemon at", &path, error)),
        };
        self.connection = Some(handshake(socket).await.map_err(lost)?);
        Ok(true)
    }
}

async fn handshake(socket: impl AsyncRead + AsyncWrite + Send + Unpin + 'static) -> std::io::Result<Connection> {
    let (sender, connection) =
        http1::handshake(hyper_util::rt::TokioIo::new(socket)).await.map_err(std::io::Error::other)?;
    tokio::spawn(connection);
    Ok(sender)
}

async fn read_json<T: DeserializeOwned>(response: Response<Incoming>) -> Result<T> {
    Ok(serde_json::from_slice(&read(response).await?)?)
}

async fn read(response: Response<Incoming>) -> Result<Bytes> {
    Ok(response.into_body().collect().await.map_err(lost)?.to_bytes())
}

fn lost(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Unavailable, format!("the daemon keeps going away: {cause}"))
}
