//! The app's files, which are built from `web/` and kept in the binary.

use std::collections::HashMap;
use std::io::Write;
use std::sync::{LazyLock, Mutex, PoisonError};

use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use base64::Engine;
use bytes::Bytes;

#[derive(rust_embed::Embed)]
#[folder = "bundle"]
struct Bundle;

static GZIPPED: LazyLock<Mutex<HashMap<String, Bytes>>> = LazyLock::new(Mutex::default);

fn gzipped(name: &str, content: &[u8]) -> std::io::Result<Bytes> {
    let mut known = GZIPPED.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(bytes) = known.get(name) {
        return Ok(bytes.clone());
    }
    let mut encoder = flate2::write::GzEncoder::new(vec![], flate2::Compression::best());
    encoder.write_all(content)?;
    Ok(known.entry(name.into()).or_insert(encoder.finish()?.into()).clone())
}

pub async fn file(uri: Uri, asked: HeaderMap) -> Response {
    let name = Some(uri.path().trim_start_matches('/')).filter(|name| !name.is_empty()).unwrap_or("index.html");
    let Some(file) = Bundle::get(name) else { return StatusCode::NOT_FOUND.into_response() };
    let tag = format!(
        "W/\"{}\"",
        base64::engine::general_purpose::URL_SAFE_NO_PAD.encode(&file.metadata.sha256_hash()[..12])
    );
    let has = |name, part: &str| {
        asked.get(name).and_then(|value| value.to_str().ok()).is_some_and(|value| value.contains(part))
    };
    let kind = file.metadata.mimetype();
    let kind = if kind.starts_with("text/") { format!("{kind}; charset=utf-8") } else { kind.into() };
    let headers = [
        (header::ETAG, &*tag),
        (header::CONTENT_TYPE, &kind),
        (header::CACHE_CONTROL, "no-cache"),
        (header::VARY, "accept-encoding"),
    ];
    if has(header::IF_NONE_MATCH, &tag) {
        return (StatusCode::NOT_MODIFIED, headers).into_response();
    }
    match has(header::ACCEPT_ENCODING, "gzip").then(|| gzipped(name, &file.data)) {
        Some(Ok(bytes)) => (headers, [(header::CONTENT_ENCODING, "gzip")], bytes).into_response(),
        _ => (headers, file.data).into_response(),
    }
}
