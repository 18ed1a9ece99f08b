//! Sends finished spans to an OpenTelemetry collector, as OTLP over HTTP.
//!
//! The settings are a caller's variables, passed in. Those of this process count for nothing.

mod otlp;
mod parent;
mod send;
mod settings;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::time::Duration;

pub use parent::Parent;
use ureq::http::{HeaderMap, Uri};

#[derive(Debug, Clone, PartialEq)]
pub struct Span {
    pub name: String,
    pub id: u64,
    pub parent: Option<u64>,
    /// Since the Unix epoch.
    pub start_ms: u64,
    pub end_ms: u64,
    pub error: Option<String>,
    /// One whose value is null is left out.
    pub attributes: Vec<(&'static str, serde_json::Value)>,
}

#[derive(Clone)]
pub struct Collector {
    endpoint: Uri,
    headers: HeaderMap,
    encoding: otlp::Encoding,
    timeout: Duration,
    resource: BTreeMap<String, String>,
}

impl Collector {
    /// `None` unless the standard variables name an endpoint and do not switch tracing off. An error is a setting that
    /// cannot be honoured.
    pub fn from_env(env: &BTreeMap<String, String>) -> Result<Option<Collector>, String> {
        settings::read(env)
    }

    /// Blocks for at most the configured timeout, retries included. An error never holds a header's value.
    pub fn export(&self, trace_id: u128, spans: &[Span]) -> Result<(), String> {
        if spans.is_empty() {
            return Ok(());
        }
        let body = self.encoding.request(&self.resource, trace_id, spans)?;
        self.send(&body).map_err(|cause| format!("cannot send spans to {}: {cause}", self.origin()))
    }

    /// The rest of the endpoint may hold a token.
    fn origin(&self) -> String {
        let (scheme, host) = (self.endpoint.scheme_str().unwrap_or_default(), self.endpoint.host().unwrap_or_default());
        format!("{scheme}://{host}{}", self.endpoint.port().map(|port| format!(":{port}")).unwrap_or_default())
    }
}

impl std::fmt::Debug for Collector {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("Collector").field("origin", &self.origin()).finish_non_exhaustive()
    }
}
