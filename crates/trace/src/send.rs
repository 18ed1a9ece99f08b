//! Posts a request, and repeats it while that is worthwhile and the timeout allows.

use std::time::{Duration, Instant};

use ureq::http::header::{CONTENT_TYPE, RETRY_AFTER};
use ureq::http::{HeaderValue, Request};
use ureq::tls::TlsConfig;
use ureq::{Agent, Error};

use crate::Collector;

/// Few and short, so that a collector that is simply not running holds the caller up for under a second.
const PAUSES_MS: [u64; 3] = [50, 100, 200];
const MAX_REPLY_BYTES: u64 = 64 << 10;

struct Failure {
    /// In our own words: a collector's may repeat the headers.
    cause: String,
    /// The least pause before another try. `None` if one would not help.
    retry_after: Option<Duration>,
}

impl Collector {
    pub(crate) fn send(&self, body: &[u8]) -> Result<(), String> {
        let deadline = Instant::now() + self.timeout;
        let time_left = || deadline.saturating_duration_since(Instant::now());
        let mut backoff = PAUSES_MS.into_iter().map(|ms| Duration::from_millis(fastrand::u64(ms..ms * 2)));
        loop {
            let Err(Failure { cause, retry_after }) = self.post(body, time_left()) else { return Ok(()) };
            let pause = retry_after.zip(backoff.next()).map(|(asked, own)| asked.max(own));
            std::thread::sleep(pause.filter(|pause| *pause < time_left()).ok_or(cause)?);
        }
    }

    fn post(&self, body: &[u8], timeout: Duration) -> Result<(), Failure> {
        let config = Agent::config_builder()
            // The default would come from this process's environment.
            .proxy(None)
            // A redirect would take the headers to a host that the caller did not name.
            .max_redirects(0)
            .http_status_as_error(false)
            .tls_config(tls())
            .user_agent(concat!("segue/", env!("CARGO_PKG_VERSION")))
            .timeout_global(Some(timeout));
        let (mut head, ()) = Request::new(()).into_parts();
        (head.method, head.uri, head.headers) = (ureq::http::Method::POST, self.endpoint.clone(), self.headers.clone());
        head.headers.insert(CONTENT_TYPE, HeaderValue::from_static(self.encoding.content_type()));
        let response = config.build().new_agent().run(Request::from_parts(head, body));
        let mut response = response.map_err(|error| self.explain(error))?;

        let status = response.status();
        if !status.is_success() {
            let asked = response.headers().get(RETRY_AFTER).and_then(|seconds| seconds.to_str().ok()?.parse().ok());
            let retry_after =
                matches!(status.as_u16(), 429 | 502..=504).then(|| Duration::from_secs(asked.unwrap_or(0)));
            return Err(Failure { cause: format!("it answered {status}"), retry_after });
        }
        let reply = response.body_mut().with_config().limit(MAX_REPLY_BYTES).read_to_vec().unwrap_or_default();
        match self.encoding.rejected_spans(&reply) {
            Some(count @ 1..) => Err(Failure { cause: format!("it rejected {count} of them"), retry_after: None }),
            _ => Ok(()),
        }
    }

    fn explain(&self, error: Error) -> Failure {
        let (cause, passing) = match error {
            Error::Timeout(_) => (format!("it did not answer within {:?}", self.timeout), false),
            Error::Io(error) => (error.to_string(), true),
            Error::HostNotFound | Error::ConnectionFailed => (error.to_string(), true),
            Error::Tls(_) | Error::Rustls(_) => (error.to_string(), false),
            // These may quote a header.
            _ => ("the exchange was not valid HTTP/1.1; check the port and the headers".to_owned(), false),
        };
        Failure { cause, retry_after: passing.then_some(Duration::ZERO) }
    }
}

#[allow(deprecated, reason = "ring has no post-quantum key exchange, but aws-lc would swell every process")]
fn tls() -> TlsConfig {
    TlsConfig::builder().unversioned_rustls_crypto_provider(rustls::crypto::ring::default_provider().into()).build()
}
