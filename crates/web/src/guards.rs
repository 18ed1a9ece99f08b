//! What keeps other sites out: the name that a request is for, the page that it is from, and what a reply may do.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderName, HeaderValue, Uri, header};
use axum::middleware::Next;
use axum::response::Response;
use segue_model::{Error, ErrorKind, Result};

use crate::Site;
use crate::relay::failure;

/// Only the app's own files run, and nothing is loaded from elsewhere. An image is an inert one that the app has fetched.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data: blob:; \
    media-src blob: data:; connect-src 'self'; manifest-src 'self'; worker-src 'self'; base-uri 'none'; form-action 'none'; \
    frame-ancestors 'none'";

const HEADERS: [(&str, &str); 6] = [
    ("content-security-policy", POLICY),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "no-referrer"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cache-control", "no-store"),
];

fn check(site: &Site, request: &Request) -> Result<()> {
    let text = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
    let forbidden = |why: &str| Error::new(ErrorKind::Forbidden, why);
    let authority: Authority =
        text(header::HOST).and_then(|host| host.parse().ok()).ok_or_else(|| forbidden("the request names no host"))?;
    let is_named = |host: &str| site.hosts.iter().any(|own| own.eq_ignore_ascii_case(host));
    // Another site can point a name of its own here, but it cannot have an address as its origin and be another site.
    if authority.host().trim_matches(['[', ']']).parse::<IpAddr>().is_err() && !is_named(authority.host()) {
        let error = forbidden(&format!("this listener does not answer to the name {}", authority.host()));
        return Err(error.hint("If it is yours, start the listener with: --url https://NAME"));
    }
    let is_own = |origin: &str| {
        site.public_url.as_ref().is_some_and(|public| public.eq_ignore_ascii_case(origin))
            || origin
                .parse::<Uri>()
                .is_ok_and(|origin| origin.scheme().is_some() && origin.authority() == Some(&authority))
    };
    match text(header::ORIGIN) {
        Some(origin) if !is_own(origin) => Err(forbidden("the request comes from another site")),
        _ => Ok(()),
    }
}

pub async fn guard(State(site): State<Arc<Site>>, request: Request, next: Next) -> Response {
    let mut response = match check(&site, &request) {
        Ok(()) => next.run(request).await,
        Err(error) => failure(error),
    };
    for (name, value) in HEADERS {
        response.headers_mut().entry(HeaderName::from_static(name)).or_insert(HeaderValue::from_static(value));
    }
    response
}
