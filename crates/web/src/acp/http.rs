//! Streamable HTTP: messages are posted, and come back on one event stream for the connection and one for each session.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::body::Body;
use axum::extract::Request;
use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use segue_acp::{MAX_FRAME_BYTES, Message};
use segue_client::Client;
use segue_editor::Frames;
use segue_model::{Device, Error, Result};
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::{BACKLOG, PULSE, STALL, as_line, open_face};
use crate::Site;
use crate::relay::{bytes_of, failure};

const CONNECTION_ID: &str = "acp-connection-id";
const SESSION_ID: &str = "acp-session-id";
const MAX_STREAMS: usize = 1024;

#[derive(Default)]
pub struct Connections(Mutex<HashMap<String, Arc<Connection>>>);

struct Connection {
    device: String,
    input: mpsc::Sender<Vec<u8>>,
    streams: Mutex<HashMap<Option<Arc<str>>, Stream>>,
    ended: CancellationToken,
}

/// What is sent before the editor reads, or between two readers, waits here.
#[derive(Clone)]
struct Stream {
    sender: mpsc::Sender<String>,
    reader: Arc<tokio::sync::Mutex<mpsc::Receiver<String>>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Connection {
    fn stream(&self, session: Option<Arc<str>>) -> Option<Stream> {
        let mut streams = lock(&self.streams);
        if streams.len() >= MAX_STREAMS {
            streams.retain(|_, stream| stream.reader.try_lock().map_or(true, |unread| !unread.is_empty()));
        }
        let has_room = streams.len() < MAX_STREAMS || streams.contains_key(&session);
        let new = || {
            let (sender, reader) = mpsc::channel(BACKLOG);
            Stream { sender, reader: Arc::new(reader.into()) }
        };
        has_room.then(|| streams.entry(session).or_insert_with(new).clone())
    }

    /// Returns when the editor has stopped reading.
    async fn route(&self, frames: &mut mpsc::Receiver<Frames>) -> Option<()> {
        loop {
            match timeout(STALL, frames.recv()).await {
                Ok(frames) => {
                    let Frames { session, lines } = frames?;
                    let events: String = lines.lines().flat_map(|line| ["data: ", line, "\n\n"]).collect();
                    if !events.is_empty() {
                        timeout(STALL, self.stream(session)?.sender.send(events)).await.ok()?.ok()?;
                    }
                }
                Err(_) if lock(&self.streams).values().all(|stream| stream.reader.try_lock().is_ok()) => return None,
                Err(_) => {}
            }
        }
    }
}

pub async fn serve(site: &Arc<Site>, client: Client, device: Device, request: Request) -> Result<Response> {
    let [id, session] = [CONNECTION_ID, SESSION_ID]
        .map(|name| request.headers().get(name).and_then(|value| value.to_str().ok()).map(Arc::<str>::from));
    let Some(id) = id.as_deref() else { return initialize(site, client, device, request).await };
    let connection =
        lock(&site.editors.over_http.0).get(id).filter(|connection| connection.device == device.id).cloned();
    let gone =
        || Error::not_found("there is no such connection").hint("Send `initialize` again, and load the session.");
    let connection = connection.ok_or_else(gone)?;
    match *request.method() {
        Method::POST => connection
            .input
            .send(as_line(&bytes_of(request.into_body(), MAX_FRAME_BYTES).await?))
            .await
            .map_err(|_| gone())?,
        Method::DELETE => {
            lock(&site.editors.over_http.0).remove(id);
            connection.ended.cancel();
        }
        _ => return read(&connection, session),
    }
    Ok(StatusCode::ACCEPTED.into_response())
}

async fn initialize(site: &Arc<Site>, client: Client, device: Device, request: Request) -> Result<Response> {
    let message = as_line(&bytes_of(request.into_body(), 1 << 20).await?);
    if !matches!(str::from_utf8(&message).ok().and_then(Message::parse), Some(Message::Request { method, .. }) if method == "initialize")
    {
        return Err(Error::usage("a connection begins with a WebSocket upgrade, or a POST of `initialize`"));
    }
    let (input, mut frames) = open_face(site, client)?;
    input.send(message).await.map_err(Error::internal)?;
    let answer = frames.recv().await.ok_or_else(|| Error::internal("the connection has ended"))?.lines;
    let id = format!(
        "{:016x}{:016x}",
        getrandom::u64().map_err(Error::internal)?,
        getrandom::u64().map_err(Error::internal)?
    );
    let connection =
        Arc::new(Connection { device: device.id, input, streams: Mutex::default(), ended: CancellationToken::new() });
    lock(&site.editors.over_http.0).insert(id.clone(), connection.clone());
    let (site, key) = (site.clone(), id.clone());
    tokio::spawn(async move {
        connection.ended.run_until_cancelled(connection.route(&mut frames)).await;
        connection.ended.cancel();
        lock(&site.editors.over_http.0).remove(&key);
        drop(connection);
        super::finish(frames).await;
    });
    Ok(([(header::CONTENT_TYPE.as_str(), "application/json"), (CONNECTION_ID, &id)], answer).into_response())
}

fn read(connection: &Connection, session: Option<Arc<str>>) -> Result<Response> {
    let stream = connection
        .stream(session)
        .ok_or_else(|| Error::usage(format!("a connection has up to {MAX_STREAMS} streams")))?;
    let Ok(reader) = stream.reader.try_lock_owned() else {
        return Ok((StatusCode::CONFLICT, failure(Error::usage("that stream has a reader already"))).into_response());
    };
    let events = futures_util::stream::unfold((reader, connection.ended.clone()), async |(mut reader, ended)| {
        let next = ended.run_until_cancelled(timeout(PULSE, reader.recv())).await?;
        Some((Ok::<_, Infallible>(next.unwrap_or(Some(":\n\n".into()))?), (reader, ended)))
    });
    Ok(([(header::CONTENT_TYPE, "text/event-stream")], Body::from_stream(events)).into_response())
}
