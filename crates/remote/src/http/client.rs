//! The three kinds of request, and what their statuses mean.

use std::io::{self, Read};
use std::sync::Arc;
use std::time::Duration;

use ureq::http::{HeaderValue, Response, StatusCode};
use ureq::{Agent, Body, RequestBuilder};

use crate::failure::{Failure, answered, denies_access};
use crate::remote::Remote;

const CONNECTION_ID: &str = "acp-connection-id";
const SESSION_ID: &str = "acp-session-id";
const EVENT_STREAM: &str = "text/event-stream";

/// A POST cannot be repeated safely, so a socket is given up well before a server would close it as idle.
const MAX_IDLE: Duration = Duration::from_secs(2);

pub enum Setback {
    /// The server turned down this one request, and the connection goes on.
    Refused(StatusCode),
    Failed(Failure),
}

impl From<Failure> for Setback {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl From<Setback> for Failure {
    fn from(setback: Setback) -> Self {
        match setback {
            Setback::Refused(status) => Self::Lost(answered(status)),
            Setback::Failed(failure) => failure,
        }
    }
}

pub struct Client {
    agent: Agent,
    remote: Arc<Remote>,
    url: String,
    connection_id: Option<HeaderValue>,
}

pub fn careful(trust: &crate::trust::Trust) -> ureq::config::ConfigBuilder<ureq::typestate::AgentScope> {
    Agent::config_builder()
        .tls_config(trust.for_http())
        .http_status_as_error(false)
        .max_redirects(0)
        // A proxy from the environment would see a token that was meant for loopback.
        .proxy(None)
        .max_idle_age(MAX_IDLE)
}

impl Client {
    pub fn new(remote: Arc<Remote>) -> Self {
        let patience = Some(remote.pace.patience);
        let config = careful(&remote.trust)
            .timeout_connect(patience)
            .timeout_per_write(patience)
            .timeout_recv_response(patience)
            .timeout_recv_body(patience);
        Self { agent: config.build().into(), url: remote.endpoint.http_url(), remote, connection_id: None }
    }

    pub fn initialize(&mut self, message: &str) -> Result<Response<Body>, ureq::Error> {
        let response = self.address(self.agent.post(&self.url), None).content_type("application/json").send(message)?;
        self.remote.keep_cookies(response.headers());
        self.connection_id = response.headers().get(CONNECTION_ID).filter(|_| response.status().is_success()).cloned();
        Ok(response)
    }

    pub fn is_connected(&self) -> bool {
        self.connection_id.is_some()
    }

    pub fn post(&self, session: Option<&str>, message: &str) -> Result<(), Setback> {
        let request = self.address(self.agent.post(&self.url), session).content_type("application/json");
        let body = self.accepted(request.send(message))?;
        // A socket is used again only once the body has been read.
        let _ = io::copy(&mut body.into_reader().take(4096), &mut io::sink());
        Ok(())
    }

    pub fn subscribe(&self, session: Option<&str>) -> Result<Body, Setback> {
        let request = self.address(self.agent.get(&self.url), session).header("accept", EVENT_STREAM);
        let body = self.accepted(request.config().timeout_recv_body(None).build().call())?;
        match body.mime_type() {
            Some(kind) if kind.trim().eq_ignore_ascii_case(EVENT_STREAM) => Ok(body),
            _ => Err(Failure::lost("the server sent something other than an event stream").into()),
        }
    }

    pub fn delete(&self) {
        let request = self.address(self.agent.delete(&self.url), None);
        let _ = request.config().timeout_global(Some(self.remote.pace.grace)).build().call();
    }

    fn address<B>(&self, mut request: RequestBuilder<B>, session: Option<&str>) -> RequestBuilder<B> {
        if let Some(headers) = request.headers_mut() {
            self.remote.identify(headers);
        }
        if let Some(id) = &self.connection_id {
            request = request.header(CONNECTION_ID, id);
        }
        match session {
            Some(id) => request.header(SESSION_ID, id),
            None => request,
        }
    }

    fn accepted(&self, response: Result<Response<Body>, ureq::Error>) -> Result<Body, Setback> {
        let response = response.map_err(|error| Failure::Lost(cause(error)))?;
        self.remote.keep_cookies(response.headers());
        match response.status() {
            status if status.is_success() => Ok(response.into_body()),
            status if ends_connection(status) => Err(Failure::Lost(answered(status)).into()),
            status => Err(Setback::Refused(status)),
        }
    }
}

/// The server has forgotten the connection or the client, or a gateway has lost the server.
fn ends_connection(status: StatusCode) -> bool {
    denies_access(status) || status.is_redirection() || matches!(status.as_u16(), 404 | 410 | 502..=504)
}

pub fn cause(error: ureq::Error) -> String {
    match error {
        ureq::Error::Io(error) => error.to_string(),
        ureq::Error::Timeout(_) => "the server did not answer in time".into(),
        // Its text would quote the query.
        ureq::Error::BadUri(_) => "the URL is not valid".into(),
        error => error.to_string(),
    }
}
