//! `/acp`: Segue as an ACP agent, over a WebSocket or streamable HTTP.

mod http;

use std::sync::Arc;
use std::time::Duration;

use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::extract::{FromRequestParts, Request, State};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use futures_util::{SinkExt, StreamExt};
use segue_acp::MAX_FRAME_BYTES;
use segue_client::Client;
use segue_editor::Frames;
use segue_model::{Device, Error, ErrorKind, Prompt, Result};
use tokio::sync::{Semaphore, mpsc};

use crate::Site;
use crate::relay::failure;

const MAX_EDITORS: usize = 256;
const BACKLOG: usize = 16;
/// How often a quiet link is shown to be alive.
const PULSE: Duration = Duration::from_secs(15);
/// An editor that takes nothing for this long has gone. Its turns go on, and it can load them again.
const STALL: Duration = Duration::from_secs(60);

pub struct Editors {
    room: Arc<Semaphore>,
    over_http: http::Connections,
}

impl Default for Editors {
    fn default() -> Self {
        Self { room: Semaphore::new(MAX_EDITORS).into(), over_http: Default::default() }
    }
}

type Face = (mpsc::Sender<Vec<u8>>, mpsc::Receiver<Frames>);

/// The face ends when both of these are dropped.
fn open_face(site: &Site, client: Client) -> Result<Face> {
    let full =
        |_| Error::new(ErrorKind::Unavailable, format!("{MAX_EDITORS} editors are connected, which is the limit"));
    let seat = site.editors.room.clone().try_acquire_owned().map_err(full)?;
    let ((input, received), (out, frames)) = (mpsc::channel(BACKLOG), mpsc::channel(BACKLOG));
    let flags = Prompt { env: site.caller.env.clone(), ..Prompt::default() };
    tokio::spawn(async move { (segue_editor::serve(client, flags, received, out).await, seat).0 });
    Ok((input, frames))
}

/// Lets the face do what it was sent before the end, such as a last cancel.
async fn finish(mut frames: mpsc::Receiver<Frames>) {
    while frames.recv().await.is_some() {}
}

/// In JSON, a line break is only ever space.
fn as_line(message: &[u8]) -> Vec<u8> {
    message.iter().map(|byte| if *byte == b'\n' { b' ' } else { *byte }).chain([b'\n']).collect()
}

pub async fn serve(State(site): State<Arc<Site>>, request: Request) -> Response {
    let served = async {
        let mut client = site.client_for(request.headers())?;
        let device: Device = client.get("/api/device").await?;
        if !request.headers().contains_key(header::UPGRADE) {
            return http::serve(&site, client, device, request).await;
        }
        let upgrade =
            WebSocketUpgrade::from_request_parts(&mut request.into_parts().0, &()).await.map_err(Error::usage)?;
        let face = open_face(&site, client)?;
        Ok(upgrade
            .max_message_size(MAX_FRAME_BYTES)
            .max_frame_size(MAX_FRAME_BYTES)
            .on_upgrade(|socket| carry(socket, face))
            .into_response())
    };
    served.await.unwrap_or_else(failure)
}

async fn carry(socket: WebSocket, (input, mut frames): Face) {
    let (mut sink, mut source) = socket.split();
    let receive = async {
        while let Some(Ok(message)) = source.next().await {
            if let Message::Text(text) = message
                && input.send(as_line(text.as_bytes())).await.is_err()
            {
                return;
            }
        }
    };
    let send = async {
        loop {
            let messages = match tokio::time::timeout(PULSE, frames.recv()).await {
                Ok(Some(Frames { lines, .. })) => lines.lines().map(|line| Ok(Message::text(line))).collect(),
                Ok(None) => return,
                Err(_) => vec![Ok(Message::Ping(Default::default()))],
            };
            if !matches!(
                tokio::time::timeout(STALL, sink.send_all(&mut futures_util::stream::iter(messages))).await,
                Ok(Ok(()))
            ) {
                return;
            }
        }
    };
    tokio::select! { () = receive => {}, () = send => {} }
    drop(input);
    let _ = tokio::time::timeout(PULSE, sink.close()).await;
    finish(frames).await;
}
