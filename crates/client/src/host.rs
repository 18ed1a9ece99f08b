//! Another machine's Segue, reached through its listener.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use hyper::http::request::Builder;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, SignatureScheme};
use segue_model::{Error, ErrorKind, Result};
use segue_remote::{Endpoint, Trust};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio::net::TcpStream;

use crate::{Connection, handshake};

/// How long a machine has to answer at all.
pub const GREETING: Duration = Duration::from_secs(10);

#[derive(Clone, Serialize, Deserialize)]
pub struct Host {
    pub name: String,
    pub url: String,
    pub token: String,
    /// The SHA-256 of the one certificate that it may have. Without it, an authority must vouch for it.
    pub fingerprint: Option<String>,
}

pub struct Link {
    pub host: Host,
    endpoint: Endpoint,
    tls: Option<Arc<ClientConfig>>,
    /// One that has answered before is worth waiting for. Otherwise the address is likely to be wrong.
    has_answered: AtomicBool,
}

impl Link {
    pub fn new(host: Host, certificates: Option<&str>) -> Result<Self> {
        let wrong = |why: String| Error::usage(format!("the host {}: {why}", host.name));
        let endpoint = Endpoint::parse(&host.url, Some(&host.token)).map_err(wrong)?;
        let tls = match &host.fingerprint {
            _ if !endpoint.encrypted => None,
            Some(fingerprint) => Some(pinned(fingerprint).map_err(wrong)?),
            None => Some(Trust::named(certificates).map_err(wrong)?.for_socket().map_err(Error::internal)?),
        };
        Ok(Self { host, endpoint, tls, has_answered: AtomicBool::new(false) })
    }

    pub fn address(&self, request: Builder) -> Builder {
        let Endpoint { host, port, authorization, .. } = &self.endpoint;
        let request = request
            .header("host", if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") });
        authorization.iter().fold(request, |request, token| request.header("authorization", token))
    }

    pub fn note_answer(&self) {
        self.has_answered.store(true, Ordering::Relaxed);
    }

    pub fn unreachable(&self, cause: impl std::fmt::Display) -> Error {
        let kind = if self.has_answered.load(Ordering::Relaxed) { ErrorKind::Unavailable } else { ErrorKind::Internal };
        let Endpoint { host, port, .. } = &self.endpoint;
        Error::new(kind, format!("cannot reach {} at {host}:{port}: {cause}", self.host.name))
            .hint("Check the address, and that `segue serve` or `segue pair` is running there.")
    }

    pub async fn connect(&self) -> Result<Connection> {
        let dialled =
            tokio::time::timeout(GREETING, self.dial()).await.unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into()));
        dialled.map_err(|error| match error.get_ref().and_then(|inner| inner.downcast_ref()) {
            Some(rustls::Error::InvalidCertificate(_)) => {
                let why = if self.host.fingerprint.is_some() {
                    "it is not the one that was paired".into()
                } else {
                    error.to_string()
                };
                Error::usage(format!("the certificate of {} is not trusted: {why}", self.host.name))
                    .hint("Pair with the whole command that `segue pair` prints there, which names its fingerprint.")
            }
            _ => self.unreachable(error),
        })
    }

    async fn dial(&self) -> io::Result<Connection> {
        let socket = TcpStream::connect((self.endpoint.host.as_str(), self.endpoint.port)).await?;
        socket.set_nodelay(true)?;
        // A machine that vanishes says nothing, and a turn can be silent for long.
        let probes = socket2::TcpKeepalive::new().with_time(GREETING).with_interval(GREETING / 2).with_retries(3);
        socket2::SockRef::from(&socket).set_tcp_keepalive(&probes)?;
        #[cfg(target_os = "linux")]
        socket2::SockRef::from(&socket).set_tcp_user_timeout(Some(3 * GREETING))?;
        let Some(tls) = self.tls.clone() else { return handshake(socket).await };
        let name = ServerName::try_from(self.endpoint.host.clone()).map_err(io::Error::other)?;
        handshake(tokio_rustls::TlsConnector::from(tls).connect(name, socket).await?).await
    }
}

/// As browsers show it.
pub fn fingerprint_of(certificate: &[u8]) -> String {
    Sha256::digest(certificate).iter().map(|byte| format!("{byte:02X}")).collect::<Vec<_>>().join(":")
}

fn digits(fingerprint: &str) -> String {
    fingerprint.trim().replace([':', ' '], "").to_uppercase()
}

fn pinned(fingerprint: &str) -> Result<Arc<ClientConfig>, String> {
    let (digits, provider) = (digits(fingerprint), segue_remote::provider());
    if digits.len() != 64 || !digits.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Err("a fingerprint is a SHA-256, which has 64 hexadecimal digits".into());
    }
    let pin = Arc::new(Pin { digits, algorithms: provider.signature_verification_algorithms });
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    Ok(builder
        .map_err(|error| error.to_string())?
        .dangerous()
        .with_custom_certificate_verifier(pin)
        .with_no_client_auth()
        .into())
}

/// Believes one certificate, under any name, since a machine's addresses change.
#[derive(Debug)]
struct Pin {
    digits: String,
    algorithms: WebPkiSupportedAlgorithms,
}

type Verified<T> = Result<T, rustls::Error>;

impl ServerCertVerifier for Pin {
    fn verify_server_cert(
        &self,
        own: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Verified<ServerCertVerified> {
        let is_pinned = digits(&fingerprint_of(own)) == self.digits;
        is_pinned.then(ServerCertVerified::assertion).ok_or(rustls::CertificateError::UnknownIssuer.into())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Verified<HandshakeSignatureValid> {
        verify_tls12_signature(message, own, signed, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Verified<HandshakeSignatureValid> {
        verify_tls13_signature(message, own, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
