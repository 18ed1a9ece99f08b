//! Hands a device's requests to the daemon, which alone decides what its token allows.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use bytes::Bytes;
use segue_client::Client;
use segue_model::{About, Access, Command, Credential, Device, Error, Invitation, MAX_BODY_BYTES, Result};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::{Listening, Site, transfers};

const MAX_SMALL_BODY_BYTES: usize = 4 << 10;
const UPLOAD_PATIENCE: Duration = Duration::from_secs(600);

type Sited = State<Arc<Site>>;

pub fn router(site: Arc<Site>) -> Router {
    Router::new()
        .route("/api/about", get(async |State(site): Sited, headers: HeaderMap| reply(about(&site, &headers).await)))
        .route("/acp", get(crate::acp::serve).post(crate::acp::serve).delete(crate::acp::serve))
        .route("/api/files/{name}", get(transfers::file).put(transfers::file).delete(transfers::file))
        .route("/api/pair", post(async |State(site): Sited, body: Body| reply(pair(&site, body).await)))
        .route(
            "/api/invitations",
            post(async |State(site): Sited, request: Request| reply(invite(&site, request).await)),
        )
        .route(
            "/api/commands",
            post(async |State(site): Sited, request: Request| command(&site, request).await.unwrap_or_else(failure)),
        )
        .route(
            "/api/{*rest}",
            get(async |State(site): Sited, request: Request| query(&site, request).await.unwrap_or_else(failure)),
        )
        .method_not_allowed_fallback(async || failure(Error::usage("that path takes another method")))
        .fallback(get(crate::bundle::file))
        .layer(middleware::from_fn_with_state(site.clone(), crate::guards::guard))
        .with_state(site)
}

impl Site {
    /// A request with no token does not even start a daemon.
    pub fn client_for(&self, headers: &HeaderMap) -> Result<Client> {
        let given = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let token = given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, token)| token.trim());
        Ok(self.client.twin().on_behalf_of(token.ok_or_else(Device::unknown)?.into()))
    }
}

pub async fn bytes_of(body: Body, limit: usize) -> Result<Bytes> {
    let bytes =
        tokio::time::timeout(UPLOAD_PATIENCE, axum::body::to_bytes(body, limit)).await.ok().and_then(Result::ok);
    let size = if limit < 1 << 20 { format!("{} KiB", limit >> 10) } else { format!("{} MiB", limit >> 20) };
    bytes.ok_or_else(|| Error::usage(format!("the request is cut off, or over the limit of {size}")))
}

async fn read<T: DeserializeOwned>(body: Body, limit: usize) -> Result<T> {
    serde_json::from_slice(&bytes_of(body, limit).await?)
        .map_err(|error| Error::usage(format!("the request is malformed: {error}")))
}

async fn about(site: &Site, headers: &HeaderMap) -> Result<About> {
    Ok(About {
        device: site.client_for(headers)?.get("/api/device").await?,
        version: env!("CARGO_PKG_VERSION").into(),
        cwd: site.caller.cwd.clone(),
        home: site.caller.env.get("HOME").map(Into::into),
        push_key: site.push_key.public(),
        self_signed: site.is_self_signed,
    })
}

async fn pair(site: &Site, body: Body) -> Result<Credential> {
    site.client.twin().command(Command::Pair(read(body, MAX_SMALL_BODY_BYTES).await?)).await
}

async fn invite(site: &Site, request: Request) -> Result<Invitation> {
    #[derive(Deserialize)]
    struct Wanted {
        access: Access,
    }
    let mut client = site.client_for(request.headers())?;
    let Wanted { access } = read(request.into_body(), MAX_SMALL_BODY_BYTES).await?;
    let reachable = Listening::all(client.home()).into_iter().find_map(|listening| listening.remote_url);
    Ok(crate::invitation(client.command(Command::OfferPairing { access }).await?, reachable.as_deref()))
}

async fn command(site: &Site, request: Request) -> Result<Response> {
    let mut client = site.client_for(request.headers())?;
    // A stranger's body is never read.
    client.get::<Device>("/api/device").await?;
    let mut request: segue_model::Request = read(request.into_body(), MAX_BODY_BYTES).await?;
    request.command.stand_in(&site.caller);
    Ok(client.relay(Method::POST, "/api/commands", serde_json::to_vec(&request)?.into()).await?.map(Body::new))
}

async fn query(site: &Site, request: Request) -> Result<Response> {
    let mut fields: Vec<(String, String)> =
        serde_urlencoded::from_str(request.uri().query().unwrap_or_default()).map_err(Error::usage)?;
    fields.retain(|(name, value)| name != "path" || !value.is_empty());
    for (name, own) in [("cwd", site.caller.cwd.to_str()), ("path", site.caller.env.get("PATH"))] {
        if fields.iter().all(|(given, _)| given != name) {
            fields.extend(own.map(|own| (name.into(), own.into())));
        }
    }
    let (path, query) = (request.uri().path(), serde_urlencoded::to_string(fields).map_err(Error::usage)?);
    let mut client = if path == "/api/openapi.json" { site.client.twin() } else { site.client_for(request.headers())? };
    Ok(client.relay(Method::GET, &format!("{path}?{query}"), Bytes::new()).await?.map(Body::new))
}

fn reply(result: Result<impl serde::Serialize>) -> Response {
    result.map_or_else(failure, |value| Json(value).into_response())
}

pub fn failure(error: Error) -> Response {
    let status = StatusCode::from_u16(error.http_status()).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    (status, Json(serde_json::json!({"error": error}))).into_response()
}
