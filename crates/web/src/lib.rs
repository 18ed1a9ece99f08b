//! A listener: the web app, and the API for devices.
//!
//! It is a client of the daemon like any other, in the process of `segue ui`, `serve` or `pair`. So it has that command's
//! environment to lend, outlives any daemon, and keeps strangers' bytes out of the one that holds the log.

mod acp;
mod address;
mod bundle;
mod guards;
mod push;
mod relay;
mod tls;
mod transfers;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

pub use address::{Listening, invitation, qr_lines};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use segue_client::Client;
use segue_model::{Caller, Error, Result};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio_rustls::TlsAcceptor;

const MAX_CONNECTIONS: usize = 2048;
/// How long a stranger may take over a handshake, or over a request's headers.
const GREETING: Duration = Duration::from_secs(20);

#[derive(Debug, Clone, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Options {
    /// The user's own certificate and key, as PEM.
    pub certificate: Option<(PathBuf, PathBuf)>,
    /// The address by which devices reach it, such as a reverse proxy's.
    pub url: Option<String>,
}

pub struct Listener {
    socket: TcpListener,
    tls: Option<TlsAcceptor>,
    site: Arc<Site>,
    pub listening: Listening,
    _notice: address::Notice,
}

/// What every request is served with.
struct Site {
    client: Client,
    caller: Caller,
    /// The names that it answers to, besides addresses.
    hosts: Vec<String>,
    public_url: Option<String>,
    is_self_signed: bool,
    push_key: push::Key,
    editors: acp::Editors,
}

impl Listener {
    /// Beyond loopback, it speaks TLS alone.
    pub async fn bind(mut client: Client, caller: Caller, address: SocketAddr, options: Options) -> Result<Self> {
        let public = options.url.as_deref().map(address::Public::parse).transpose()?;
        let refused = |error| {
            Error::usage(format!("cannot listen on {address}: {error}")).hint("Choose another address with --listen.")
        };
        let socket = TcpListener::bind(address).await.map_err(refused)?;
        let address = socket.local_addr().map_err(refused)?;
        // That also makes the directories that the rest is kept in.
        client.start().await?;
        let home = client.home().clone();
        let mut hosts = address::own_names();
        hosts.extend(public.iter().map(|public| public.host.clone()));
        let (tls, fingerprint) = match &options.certificate {
            Some((certificate, key)) => (Some(tls::given(certificate, key)?), None),
            None if address.ip().is_loopback() => (None, None),
            None => tls::generated(&home, &hosts).map(|(tls, fingerprint)| (Some(tls), Some(fingerprint)))?,
        };
        let public_url = public.map(|public| public.url);
        let listening = Listening::new(address, tls.is_some(), public_url.clone(), fingerprint, options);
        let (push_key, is_self_signed) = (push::Key::load(&home)?, listening.fingerprint.is_some());
        let site =
            Arc::new(Site { client, caller, hosts, public_url, is_self_signed, push_key, editors: Default::default() });
        Ok(Self { socket, tls, site, _notice: listening.post(&home)?, listening })
    }

    /// Never returns.
    pub async fn serve(self) {
        let (router, room) = (relay::router(self.site.clone()), Arc::new(Semaphore::new(MAX_CONNECTIONS)));
        let _pushing = tokio::spawn(push::announce(self.site.clone()));
        loop {
            let (Ok(seat), Ok((socket, _))) = (room.clone().acquire_owned().await, self.socket.accept().await) else {
                // Out of descriptors, most likely, which only time mends.
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            let (router, tls, _) = (router.clone(), self.tls.clone(), socket.set_nodelay(true));
            tokio::spawn(async move {
                match tls {
                    None => converse(socket, router).await,
                    Some(tls) => {
                        if let Ok(Ok(socket)) = tokio::time::timeout(GREETING, tls.accept(socket)).await {
                            converse(socket, router).await;
                        }
                    }
                }
                drop(seat);
            });
        }
    }
}

async fn converse(socket: impl AsyncRead + AsyncWrite + Send + Unpin + 'static, router: axum::Router) {
    let mut builder = http1::Builder::new();
    let builder = builder.timer(TokioTimer::new()).header_read_timeout(GREETING);
    let _ = builder.serve_connection(TokioIo::new(socket), TowerToHyperService::new(router)).with_upgrades().await;
}

/// Only the user can read it, and no reader sees half of it.
pub fn write_private(path: &std::path::Path, content: &[u8]) -> Result<()> {
    use std::io::Write;
    use std::os::unix::fs::OpenOptionsExt;
    let draft = path.with_extension(std::process::id().to_string());
    let write = || {
        path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
        std::fs::File::options()
            .write(true)
            .create(true)
            .truncate(true)
            .mode(0o600)
            .open(&draft)?
            .write_all(content)?;
        std::fs::rename(&draft, path)
    };
    write().map_err(|error| Error::file("write", path, error))
}
