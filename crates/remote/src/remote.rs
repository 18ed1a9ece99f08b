//! What all links to one agent have in common.

use std::sync::Mutex;
use std::time::Duration;

use ureq::http::header::{AUTHORIZATION, COOKIE, USER_AGENT};
use ureq::http::{HeaderMap, HeaderValue};

use crate::cookies::Cookies;
use crate::endpoint::Endpoint;
use crate::lock;
use crate::trust::Trust;

/// How many heartbeats may pass in silence before a link counts as dead.
pub const MISSED_BEATS: u32 = 3;

#[derive(Clone, Copy)]
pub struct Pace {
    /// How long a link may be quiet before it is tested.
    pub heartbeat: Duration,
    /// How long a server may take over connecting or over one HTTP request.
    pub patience: Duration,
    /// How long to wait for something that can be done without, such as a goodbye.
    pub grace: Duration,
}

impl Default for Pace {
    fn default() -> Self {
        // The SDKs' servers send keep-alives every 15 seconds, so their event streams never need testing.
        Self { heartbeat: Duration::from_secs(20), patience: Duration::from_secs(60), grace: Duration::from_secs(1) }
    }
}

pub struct Remote {
    pub endpoint: Endpoint,
    pub trust: Trust,
    pub pace: Pace,
    cookies: Mutex<Cookies>,
}

impl Remote {
    pub fn new(endpoint: Endpoint, trust: Trust, pace: Pace) -> Self {
        Self { endpoint, trust, pace, cookies: Mutex::default() }
    }

    pub fn identify(&self, request: &mut HeaderMap) {
        request.insert(USER_AGENT, HeaderValue::from_static(concat!("segue/", env!("CARGO_PKG_VERSION"))));
        request.extend(self.endpoint.authorization.clone().map(|value| (AUTHORIZATION, value)));
        request.extend(lock(&self.cookies).header().map(|value| (COOKIE, value)));
    }

    pub fn keep_cookies(&self, response: &HeaderMap) {
        lock(&self.cookies).keep(response);
    }
}
