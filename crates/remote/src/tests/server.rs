//! A server on loopback that hands each HTTP request to the test to answer.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::thread;

use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use tungstenite::WebSocket;
use tungstenite::handshake::derive_accept_key;
use tungstenite::protocol::{Role, WebSocketConfig};

use super::{Bridge, DEADLINE};
use crate::remote::Pace;
use crate::trust::{Trust, provider};

pub trait Wire: Read + Write + Send {}
impl<T: Read + Write + Send> Wire for T {}

pub type Peer = WebSocket<Box<dyn Wire>>;

pub struct Server {
    pub address: SocketAddr,
    certificate: Option<CertificateDer<'static>>,
    calls: Receiver<Call>,
}

pub struct Call {
    pub method: String,
    pub target: String,
    pub body: String,
    headers: HashMap<String, String>,
    wire: Box<dyn Wire>,
}

pub struct EventStream(Box<dyn Wire>);

impl Server {
    pub fn plain() -> Self {
        Self::listen(None, |tcp| Box::new(tcp))
    }

    pub fn encrypted() -> Self {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let key = PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into());
        let config = ServerConfig::builder_with_provider(provider());
        let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let config = Arc::new(config.with_single_cert(vec![made.cert.der().clone()], key).unwrap());
        Self::listen(Some(made.cert.der().clone()), move |tcp| {
            Box::new(StreamOwned::new(ServerConnection::new(Arc::clone(&config)).unwrap(), tcp))
        })
    }

    fn listen(
        certificate: Option<CertificateDer<'static>>,
        wrap: impl Fn(TcpStream) -> Box<dyn Wire> + Send + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let (called, calls) = mpsc::channel();
        thread::spawn(move || {
            for tcp in listener.incoming().flatten() {
                tcp.set_read_timeout(Some(DEADLINE)).unwrap();
                tcp.set_write_timeout(Some(DEADLINE)).unwrap();
                let _ = Call::read(wrap(tcp)).map(|call| called.send(call).is_ok());
            }
        });
        Self { address, certificate, calls }
    }

    /// A bridge to this server, for `ws` or `http` or their encrypted forms.
    pub fn bridge(&self, scheme: &str, pace: Pace) -> Bridge {
        let secure = if self.certificate.is_some() { "s" } else { "" };
        let trust = Trust::Only(self.certificate.iter().cloned().collect());
        Bridge::start(&format!("{scheme}{secure}://{}/acp", self.address), trust, pace)
    }

    pub fn call(&self) -> Call {
        self.calls.recv_timeout(DEADLINE).unwrap()
    }
}

impl Call {
    fn read(wire: Box<dyn Wire>) -> io::Result<Self> {
        let mut reader = BufReader::new(wire);
        let lines = (&mut reader).lines().take_while(|line| !line.as_ref().is_ok_and(String::is_empty));
        let head = lines.collect::<io::Result<Vec<_>>>()?;
        let mut words = head.first().ok_or(io::ErrorKind::UnexpectedEof)?.split(' ').map(str::to_owned);
        let (method, target) = (words.next().unwrap(), words.next().unwrap());
        let pairs = head.iter().filter_map(|line| line.split_once(": "));
        let headers: HashMap<_, _> = pairs.map(|(name, value)| (name.to_lowercase(), value.to_owned())).collect();
        let length = headers.get("content-length").map_or(0, |length| length.parse().unwrap());
        let body = io::read_to_string((&mut reader).take(length))?;
        Ok(Self { method, target, body, headers, wire: reader.into_inner() })
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(String::as_str)
    }

    pub fn reply(self, status: u16, headers: &str, body: &str) {
        let head = format!("{headers}connection: close\r\ncontent-length: {}\r\n", body.len());
        self.start(status, &head, body);
    }

    pub fn accept(self) {
        self.reply(202, "", "");
    }

    pub fn stream(self) -> EventStream {
        EventStream(self.start(200, "content-type: text/event-stream\r\ntransfer-encoding: chunked\r\n", ""))
    }

    pub fn upgrade(self, headers: &str) -> Peer {
        let key = derive_accept_key(self.header("sec-websocket-key").unwrap().as_bytes());
        let head = format!("{headers}connection: upgrade\r\nupgrade: websocket\r\nsec-websocket-accept: {key}\r\n");
        let config = WebSocketConfig::default().max_frame_size(None);
        WebSocket::from_raw_socket(self.start(101, &head, ""), Role::Server, Some(config))
    }

    fn start(mut self, status: u16, headers: &str, body: &str) -> Box<dyn Wire> {
        let response = format!("HTTP/1.1 {status} Whatever\r\n{headers}\r\n{body}");
        let _ = self.wire.write_all(response.as_bytes()).and_then(|()| self.wire.flush());
        self.wire
    }
}

impl EventStream {
    pub fn send(&mut self, message: &impl ToString) {
        self.chunk(&format!("data: {}\n\n", message.to_string()));
    }

    pub fn end(mut self) {
        self.chunk("");
    }

    pub fn chunk(&mut self, text: &str) {
        let _ = self.0.write_all(format!("{:x}\r\n{text}\r\n", text.len()).as_bytes()).and_then(|()| self.0.flush());
    }
}
