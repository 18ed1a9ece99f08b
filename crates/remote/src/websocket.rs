//! One message per text frame.
//!
//! Reading and writing share the protocol's state but wait outside its lock, so neither direction can stall the other.

mod socket;

use std::io::ErrorKind;
use std::net::{Shutdown, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tungstenite::client::{IntoClientRequest, client_with_config};
use tungstenite::protocol::frame::coding::CloseCode;
use tungstenite::protocol::{CloseFrame, WebSocketConfig};
use tungstenite::{Bytes, Error, HandshakeError, Message, WebSocket};

use crate::failure::Failure;
use crate::frame::MAX_MESSAGE_BYTES;
use crate::inbox::Inbox;
use crate::lock;
use crate::relay::Link;
use crate::remote::{MISSED_BEATS, Remote};
use socket::Socket;

struct WebSocketLink {
    protocol: Mutex<WebSocket<Socket>>,
    /// A second handle on the socket, to wait on.
    tcp: TcpStream,
    /// The server has taken bytes that had to wait. That shows life while a ping is stuck behind a long message.
    upload_moved: AtomicBool,
    heartbeat: Duration,
    inbox: Arc<Inbox>,
}

pub fn open(remote: &Remote, inbox: Arc<Inbox>) -> Result<Arc<dyn Link>, Failure> {
    let socket = Socket::connect(remote).map_err(Failure::connect)?;
    let tcp = socket.tcp.try_clone().map_err(Failure::connect)?;
    let protocol = Mutex::new(upgrade(remote, socket)?);
    tcp.set_nonblocking(true).map_err(Failure::connect)?;
    let heartbeat = remote.pace.heartbeat;
    let link = Arc::new(WebSocketLink { protocol, tcp, upload_moved: AtomicBool::new(false), heartbeat, inbox });
    let reading = Arc::clone(&link);
    link.inbox.add_reader(move || reading.read())?;
    Ok(link)
}

fn upgrade(remote: &Remote, socket: Socket) -> Result<WebSocket<Socket>, Failure> {
    let mut request = remote.endpoint.websocket_url().into_client_request().map_err(Failure::connect)?;
    remote.identify(request.headers_mut());
    let limit = Some(MAX_MESSAGE_BYTES);
    let config = WebSocketConfig::default().max_message_size(limit).max_frame_size(limit).read_buffer_size(16 << 10);
    match client_with_config(request, socket, Some(config)) {
        Ok((protocol, response)) => {
            remote.keep_cookies(response.headers());
            Ok(protocol)
        }
        Err(HandshakeError::Failure(Error::Http(response))) => Err(Failure::Refused(response.status())),
        Err(HandshakeError::Failure(error)) => Err(Failure::connect(error)),
        Err(HandshakeError::Interrupted(_)) => Err(Failure::connect("the server did not answer in time")),
    }
}

impl WebSocketLink {
    fn read(&self) -> Result<(), Failure> {
        loop {
            let message = lock(&self.protocol).read();
            match message {
                Ok(Message::Text(text)) => self.inbox.deliver(Bytes::from(text)),
                Ok(Message::Close(frame)) => {
                    let code = frame.map_or(CloseCode::Status, |frame| frame.code);
                    return Err(Failure::Lost(format!("the server closed it with code {code}")));
                }
                Ok(_) => {}
                Err(error) if would_block(&error) => self.await_input()?,
                Err(Error::Capacity(_)) => return Err(Failure::TooLarge),
                Err(error) => return Err(Failure::lost(error)),
            }
        }
    }

    fn await_input(&self) -> Result<(), Failure> {
        let mut missed = 0;
        while !self.is_ready(PollFlags::IN) {
            missed = if self.upload_moved.swap(false, Ordering::Relaxed) { 0 } else { missed + 1 };
            if missed == MISSED_BEATS {
                return Err(Failure::lost("the server has stopped answering pings"));
            }
            let _ = lock(&self.protocol).send(Message::Ping(Bytes::new()));
        }
        Ok(())
    }

    /// False after a heartbeat of waiting. An error counts as ready, and shows in the next read or write.
    fn is_ready(&self, event: PollFlags) -> bool {
        let timeout = Timespec::try_from(self.heartbeat).ok();
        poll(&mut [PollFd::new(&self.tcp, event)], timeout.as_ref()) != Ok(0)
    }
}

impl Link for WebSocketLink {
    /// A broken socket is left for the reader to report, after the messages that came before the break.
    fn send(&self, message: String) -> Result<(), Failure> {
        let mut sent = lock(&self.protocol).send(Message::text(message));
        while sent.as_ref().is_err_and(would_block) {
            if self.is_ready(PollFlags::OUT) {
                self.upload_moved.store(true, Ordering::Relaxed);
            }
            sent = lock(&self.protocol).flush();
        }
        Ok(())
    }

    fn close(&self) {
        let _ = lock(&self.protocol).close(Some(CloseFrame { code: CloseCode::Normal, reason: "".into() }));
        self.inbox.await_readers();
        let _ = self.tcp.shutdown(Shutdown::Both);
    }

    fn inbox(&self) -> &Inbox {
        &self.inbox
    }
}

fn would_block(error: &Error) -> bool {
    matches!(error, Error::Io(error) if error.kind() == ErrorKind::WouldBlock)
}
