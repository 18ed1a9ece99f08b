//! A server on streamable HTTP, or on the older pair of an event stream and posts.

use std::io::{BufReader, Read};
use std::sync::{Arc, Mutex};

use rmcp::RoleClient;
use rmcp::service::{RxJsonRpcMessage, TxJsonRpcMessage};
use rmcp::transport::Transport;
use segue_model::Environment;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};
use ureq::http::{Response, Uri};
use ureq::{Body, RequestBuilder};

use crate::link::Signs;
use crate::{MAX_MESSAGE_BYTES, lock};

const EVENT_STREAM: &str = "text/event-stream";
const SESSION: &str = "mcp-session-id";
const BACKLOG: usize = 4;

pub struct Http {
    wire: Arc<Wire>,
    /// Where messages are posted.
    url: String,
    incoming: mpsc::Receiver<Option<RxJsonRpcMessage<RoleClient>>>,
}

struct Wire {
    agent: ureq::Agent,
    /// The user's, and then those that the server's first reply calls for.
    headers: Mutex<Vec<(String, String)>>,
    /// `None` ends the link.
    received: mpsc::Sender<Option<RxJsonRpcMessage<RoleClient>>>,
    signs: Arc<Signs>,
}

struct Metered<'a, R>(R, &'a Signs);

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let length = self.0.read(buffer)?;
        self.1.receive(length).map(|()| length)
    }
}

pub async fn connect(spec: &Value, env: &Environment, signs: Arc<Signs>) -> Result<Http, String> {
    let (mut url, (received, incoming)) = (spec["url"].as_str().unwrap_or_default().to_owned(), mpsc::channel(BACKLOG));
    let headers = crate::pairs(&spec["headers"]).map(|(name, value)| (name.into(), value.into())).collect();
    let agent = segue_remote::http_agent(env.get("SSL_CERT_FILE"))?;
    let wire = Arc::new(Wire { agent, headers: Mutex::new(headers), received, signs });
    if spec["type"] == "sse" {
        let (found, endpoint) = oneshot::channel();
        let (listener, stream) = (wire.clone(), url.clone());
        wire.clone().aside(move || listener.listen(&stream, found));
        url = same_origin(&url, &endpoint.await.map_err(|_| "its event stream ended at once")??)?;
    }
    Ok(Http { wire, url, incoming })
}

/// The user's headers may hold a token, so the server cannot have them sent elsewhere.
fn same_origin(stream: &str, endpoint: &str) -> Result<String, String> {
    let uri: Uri = stream.parse().map_err(|_| "its URL is not valid")?;
    let origin =
        format!("{}://{}/", uri.scheme_str().unwrap_or_default(), uri.authority().map_or("", |host| host.as_str()));
    match endpoint.trim() {
        whole if whole.starts_with(&origin) => Ok(whole.into()),
        path if path.starts_with('/') => Ok(format!("{origin}{}", &path[1..])),
        query if query.starts_with('?') => Ok(format!("{origin}{}{query}", uri.path().trim_start_matches('/'))),
        _ => Err("it wants its messages sent to another host".into()),
    }
}

impl Wire {
    /// Does blocking work on a thread that nobody has to wait for. A failure ends the link.
    fn aside(self: Arc<Self>, work: impl FnOnce() -> Result<(), String> + Send + 'static) {
        let _ = std::thread::Builder::new().spawn(move || {
            if let Err(why) = work() {
                self.signs.note(&why);
                let _ = self.received.blocking_send(None);
            }
        });
    }

    fn addressed<B>(&self, request: RequestBuilder<B>) -> RequestBuilder<B> {
        lock(&self.headers).iter().fold(request, |request, (name, value)| request.header(name, value))
    }

    fn events(&self, body: Body) -> impl Iterator<Item = Result<Vec<u8>, String>> {
        segue_remote::server_sent_events(BufReader::new(Metered(body.into_reader(), &self.signs)))
    }

    fn listen(&self, url: &str, found: oneshot::Sender<Result<String, String>>) -> Result<(), String> {
        let opened = accepted(self.addressed(self.agent.get(url)).header("accept", EVENT_STREAM).call());
        let mut events = match opened {
            Ok(response) => self.events(response.into_body()),
            Err(why) => return found.send(Err(why)).map_err(|_| String::new()),
        };
        let first = events.next().ok_or("its event stream is empty")?;
        let _ = found.send(first.map(|endpoint| String::from_utf8_lossy(&endpoint).into_owned()));
        events.try_for_each(|message| self.pass_on(&message?).map(drop))?;
        Err("its event stream has ended".into())
    }

    fn post(&self, url: &str, message: &Value, sent: oneshot::Sender<()>) -> Result<(), String> {
        let request =
            self.addressed(self.agent.post(url)).header("accept", format!("application/json, {EVENT_STREAM}"));
        // A notification must arrive before what follows it, and a request must hold up nothing.
        let is_request = message.get("id").is_some() && message.get("method").is_some();
        let _sent = Some(sent).filter(|_| !is_request);
        let response = accepted(request.content_type("application/json").send(message.to_string()))?;
        if let Some(session) = response
            .headers()
            .get(SESSION)
            .and_then(|id| id.to_str().ok())
            .filter(|_| message["method"] == "initialize")
        {
            lock(&self.headers).push((SESSION.into(), session.into()));
        }
        match response.body().mime_type() {
            _ if !is_request || response.status() == 202 => Ok(()),
            Some(EVENT_STREAM) => {
                let answered = self
                    .events(response.into_body())
                    .map(|message| self.pass_on(&message?))
                    .find(|last| *last != Ok(false));
                answered.ok_or("its reply was cut off")?.map(drop)
            }
            Some("application/json") => {
                let body = response.into_body().into_with_config().limit(MAX_MESSAGE_BYTES as u64).read_to_vec();
                self.pass_on(&body.map_err(segue_remote::cause)?).map(drop)
            }
            _ => Ok(()),
        }
    }

    /// Tells whether the message was a reply.
    fn pass_on(&self, bytes: &[u8]) -> Result<bool, String> {
        let message: Value = serde_json::from_slice(bytes).unwrap_or_default();
        if let Some(version) =
            message["result"]["protocolVersion"].as_str().filter(|_| message["result"].get("serverInfo").is_some())
        {
            lock(&self.headers).push(("mcp-protocol-version".into(), version.into()));
        }
        let is_reply = message.get("method").is_none();
        let Ok(message) = serde_json::from_value(message) else { return Ok(false) };
        self.received.blocking_send(Some(message)).map(|()| is_reply).map_err(|_| "the link is closed".into())
    }
}

fn accepted(response: Result<Response<Body>, ureq::Error>) -> Result<Response<Body>, String> {
    let response = response.map_err(segue_remote::cause)?;
    if response.status().is_success() { Ok(response) } else { Err(format!("it answered HTTP {}", response.status())) }
}

impl Transport<RoleClient> for Http {
    type Error = std::io::Error;

    fn send(
        &mut self,
        message: TxJsonRpcMessage<RoleClient>,
    ) -> impl Future<Output = Result<(), Self::Error>> + Send + 'static {
        let (wire, url, (sent, done)) = (self.wire.clone(), self.url.clone(), oneshot::channel());
        self.wire.clone().aside(move || wire.post(&url, &serde_json::json!(message), sent));
        async move { done.await.or(Ok(())) }
    }

    async fn receive(&mut self) -> Option<RxJsonRpcMessage<RoleClient>> {
        self.incoming.recv().await?
    }

    async fn close(&mut self) -> Result<(), Self::Error> {
        self.incoming.close();
        Ok(())
    }
}
