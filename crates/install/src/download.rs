//! One download, bounded in size and in time.

use std::io::{Read, Write};
use std::time::{Duration, Instant};

use ureq::http::header::LOCATION;
use ureq::tls::TlsConfig;
use ureq::{Agent, Body, Proxy, Timeout};

use crate::Progress;
use crate::address::Address;

const MAX_REDIRECTS: usize = 10;

pub struct Limits {
    pub bytes: u64,
    /// How long the server may take to accept the connection, or to send anything more.
    pub silence: Duration,
    pub total: Duration,
}

impl Limits {
    pub fn download(
        &self,
        address: &Address,
        sink: &mut dyn Write,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<(), String> {
        let copied = self.open(address).and_then(|body| self.copy(body, sink, progress));
        copied.map_err(|cause| format!("cannot download {address}: {cause}"))
    }

    /// Follows redirects itself, to check each address before it is used.
    fn open(&self, address: &Address) -> Result<Body, String> {
        let (started, mut address) = (Instant::now(), address.clone());
        for _ in 0..=MAX_REDIRECTS {
            let config = Agent::config_builder()
                .proxy(Proxy::try_from_env().filter(|_| !address.is_loopback()))
                .user_agent(concat!("segue/", env!("CARGO_PKG_VERSION")))
                .max_redirects(0)
                .tls_config(tls())
                .http_status_as_error(false)
                .timeout_resolve(Some(self.silence))
                .timeout_connect(Some(self.silence))
                .timeout_per_read(Some(self.silence))
                .timeout_global(Some(self.total.saturating_sub(started.elapsed())));
            let response = config.build().new_agent().get(address.uri()).call().map_err(|error| self.explain(error))?;
            let location = response.headers().get(LOCATION).and_then(|location| location.to_str().ok());
            match (response.status(), location) {
                (status, Some(location)) if status.is_redirection() => address = address.follow(location)?,
                (status, _) if status == 200 => return Ok(response.into_body()),
                (status, _) => return Err(format!("the server answered {status}")),
            }
        }
        Err(format!("it redirects more than {MAX_REDIRECTS} times"))
    }

    fn copy(&self, body: Body, sink: &mut dyn Write, progress: &mut dyn FnMut(Progress)) -> Result<(), String> {
        let total = body.content_length();
        let (mut reader, mut buffer, mut done) = (body.into_reader(), vec![0; 64 << 10], 0);
        while total.unwrap_or(0).max(done) <= self.bytes {
            progress(Progress::Bytes { done, total });
            let count = reader.read(&mut buffer).map_err(|error| self.explain(error.into()))?;
            if count == 0 {
                return Ok(());
            }
            sink.write_all(&buffer[..count]).map_err(|error| format!("it cannot be saved: {error}"))?;
            done += count as u64;
        }
        Err(format!("it is over the limit of {} MiB", self.bytes >> 20))
    }

    fn explain(&self, error: ureq::Error) -> String {
        match error {
            ureq::Error::Timeout(Timeout::Global) => format!("it took longer than the limit of {:?}", self.total),
            ureq::Error::Timeout(Timeout::Resolve | Timeout::Connect) => {
                format!("there was no connection within {:?}", self.silence)
            }
            ureq::Error::Timeout(_) => format!("the server sent nothing for {:?}", self.silence),
            ureq::Error::Io(error) if error.kind() == std::io::ErrorKind::UnexpectedEof => "it was cut off".to_owned(),
            ureq::Error::Io(error) => error.to_string(),
            error => error.to_string(),
        }
    }
}

#[allow(deprecated, reason = "ring has no post-quantum key exchange, but aws-lc would swell every process")]
fn tls() -> TlsConfig {
    TlsConfig::builder().unversioned_rustls_crypto_provider(rustls::crypto::ring::default_provider().into()).build()
}
