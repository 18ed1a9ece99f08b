use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::rejection::PathRejection;
use axum::extract::{FromRequestParts, Path, Request, State};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use bytes::Bytes;
use segue_hub::{Follower, Hub, Peer};
use segue_jobs::Jobs;
use segue_model::{
    Access, AgentRow, Build, DaemonStatus, Error, ErrorKind, EventQuery, FileOffer, MAX_BODY_BYTES, Result,
    ResultsFormat, SearchQuery, ThreadQuery, ThreadRef,
};
use segue_voice::Voice;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;

type Hubbed = State<Arc<Hub>>;
type Jobbed = State<Arc<Jobs>>;
type Called = Extension<Peer>;

pub fn router(jobs: Arc<Jobs>, build: Build) -> Router {
    let voice = Arc::new(Voice::new(jobs.clone()));
    let (hub, version) = (jobs.hub().clone(), build.version.clone());
    Router::new()
        .route("/api/jobs", get(async |State(jobs): Jobbed, Query::<ThreadQuery>(query)| reply(jobs.list(&query))))
        .route("/api/jobs/{job}", get(async |State(jobs): Jobbed, Path::<String>(job)| reply(jobs.info(&job))))
        .route("/api/jobs/{job}/results", get(results))
        .route(
            "/api/standings",
            get(async |State(jobs): Jobbed, Query::<Caller>(caller)| reply(jobs.standings(&caller.cwd))),
        )
        .with_state(jobs.clone())
        .route(
            "/api/threads",
            get(async |State(hub): Hubbed, Query::<ThreadQuery>(query)| written(hub.threads_as_json(&query))),
        )
        .route("/api/projects", get(async |State(hub): Hubbed| reply(hub.projects())))
        .route(
            "/api/usage",
            get(async |State(hub): Hubbed, Query::<segue_model::UsageQuery>(query)| reply(hub.usage(&query))),
        )
        .route("/api/prompts", get(async |State(hub): Hubbed, Query::<Caller>(caller)| reply(hub.prompts(&caller.cwd))))
        .route("/api/inbox", get(async |State(hub): Hubbed| reply(hub.inbox())))
        .route(
            "/api/agents",
            get(async |State(hub): Hubbed, Extension(peer): Called, Query::<Caller>(caller)| {
                reply(agents(&hub, &peer, &caller))
            }),
        )
        .route(
            "/api/findings",
            get(async |State(hub): Hubbed, Extension(peer): Called, Query::<Caller>(caller)| {
                reply(
                    agents(&hub, &peer, &caller)
                        .map(|rows| segue_model::findings(rows.iter().filter(|row| row.installed))),
                )
            }),
        )
        .route(
            "/api/config",
            get(async |State(hub): Hubbed, Extension(peer): Called, Query::<Caller>(caller)| {
                reply(peer.may_control().and_then(|()| hub.config(&caller.cwd)))
            }),
        )
        .route(
            "/api/devices",
            get(async |State(hub): Hubbed, Extension(peer): Called| {
                reply(peer.may_control().and_then(|()| hub.devices()))
            }),
        )
        .route("/api/device", get(async |Extension(peer): Called| Json(peer.device().cloned())))
        .route(
            "/api/items",
            get(async |State(hub): Hubbed, Query::<Viewed>(viewed)| {
                reply(hub.items(viewed.thread.unwrap_or_default(), viewed.before).await)
            }),
        )
        .route("/api/live", get(live))
        .route(
            "/api/attention",
            get(async |State(hub): Hubbed, Extension(peer): Called| {
                reply(peer.may_act_for_user().and_then(|()| hub.attention()))
            }),
        )
        .route("/api/hearing", get(async |State(hub): Hubbed| Json(hub.hearing())))
        .route("/api/pushes", get(pushes))
        .route("/api/editor", get(editor))
        .route("/api/media/{seq}/{index}", get(media))
        .route(
            "/api/models",
            get(async |State(hub): Hubbed, Query::<Caller>(caller)| {
                reply(hub.models(caller.agent.as_deref(), &caller.path, &caller.cwd))
            }),
        )
        .route_layer(middleware::from_fn(refuse_sandboxes))
        // These see for themselves who is calling.
        .route("/api/commands", post(command).with_state(voice))
        .route("/api/search", get(search))
        .route("/api/events", get(events))
        .route("/api/thread", get(thread))
        .route("/api/threads/{thread}/turns/{turn}", get(turn))
        .route("/api/daemon", get(async move |State(hub): Hubbed| Json(status(&hub, version.clone()))))
        .route(
            "/api/openapi.json",
            get(async || ([(header::CONTENT_TYPE, "application/json")], include_str!("../openapi.json"))),
        )
        .fallback(async || failure(Error::usage("the API has no such path")))
        .method_not_allowed_fallback(async || failure(Error::usage("that path takes another method")))
        .layer(middleware::from_fn_with_state(hub.clone(), know_device))
        .layer(middleware::from_fn_with_state(build, refuse_newer_clients))
        .with_state(hub)
}

/// Where a caller is, and where it finds programs.
#[derive(Deserialize)]
struct Caller {
    cwd: PathBuf,
    #[serde(default)]
    path: String,
    agent: Option<String>,
}

#[derive(Deserialize)]
struct Viewed {
    thread: Option<String>,
    before: Option<u64>,
    seat: Option<String>,
}

/// A query string whose mistakes are reported like any other error.
struct Query<T>(T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Response> {
        let query = axum::extract::Query::try_from_uri(&parts.uri).map_err(|error| failure(Error::usage(error)))?;
        Ok(Self(query.0))
    }
}

/// A command may hold a key, so a device that only views is not shown it.
fn agents(hub: &Hub, peer: &Peer, caller: &Caller) -> Result<Vec<AgentRow>> {
    let mut rows = hub.agents(&caller.path, &caller.cwd)?;
    rows.iter_mut().filter(|_| peer.may_control().is_err()).for_each(|row| row.command.clear());
    Ok(rows)
}

fn status(hub: &Hub, version: String) -> DaemonStatus {
    DaemonStatus {
        running: true,
        pid: Some(std::process::id()),
        version: Some(version),
        threads: hub.live_threads(),
        cursor: hub.cursor(),
    }
}

/// What comes through a listener is the device's whose token it bears, and is refused without one.
async fn know_device(State(hub): Hubbed, mut request: Request, next: Next) -> Response {
    let Some(token) = request.headers().get(segue_model::DEVICE_HEADER) else { return next.run(request).await };
    let known = hub.authenticate(token.to_str().unwrap_or_default());
    let only_views = known.as_ref().is_ok_and(|known| known.access == Access::View);
    match (known, request.extensions_mut().get_mut()) {
        (Ok(known), Some(Peer::User { device, .. })) => *device = Some(known.into()),
        (Ok(_), _) => return failure(Error::new(ErrorKind::Forbidden, "an agent cannot serve devices")),
        (Err(error), _) => return failure(error),
    }
    let response = next.run(request).await;
    // The message about a mistake in the settings quotes them.
    if only_views && response.status() == StatusCode::BAD_REQUEST {
        return failure(Error::usage(
            "the request or the settings have a mistake, which only a device in control is told",
        ));
    }
    response
}

async fn live(State(hub): Hubbed, Extension(peer): Called, Query(viewed): Query<Viewed>) -> Response {
    let frames = |live| {
        futures_util::stream::unfold(Some(live), async |live: Option<segue_hub::Live>| {
            let mut live = live?;
            Some(match live.next().await {
                Ok(text) => (Ok::<_, Infallible>(text), Some(live)),
                Err(error) => (Ok(format!("{}\n", json!(segue_model::timeline::Frame::Error { error })).into()), None),
            })
        })
    };
    match hub.live(viewed.thread, viewed.seat.as_deref(), peer).await {
        Ok(live) => ([(header::CONTENT_TYPE, "application/x-ndjson")], Body::from_stream(frames(live))).into_response(),
        Err(error) => failure(error),
    }
}

/// For a listener itself, and for no device behind it.
async fn pushes(State(hub): Hubbed, Extension(peer): Called) -> Response {
    if !matches!(peer, Peer::User { device: None, .. }) {
        return failure(Error::new(ErrorKind::Forbidden, "only a listener is given the push messages"));
    }
    let lines = futures_util::stream::unfold(hub.pushes(), async |mut pushes| {
        Some((Ok::<_, Infallible>(format!("{}\n", json!(pushes.recv().await?))), pushes))
    });
    ([(header::CONTENT_TYPE, "application/x-ndjson")], Body::from_stream(lines)).into_response()
}

/// One request a line, for as long as the editor reads them.
async fn editor(State(hub): Hubbed, Extension(peer): Called, Query(offer): Query<FileOffer>) -> Response {
    let seated = peer.may_act_for_user().and_then(|()| hub.seat_editor(offer));
    seated.map_or_else(failure, |editor| {
        let requests = futures_util::stream::unfold((editor, hub, peer), async |(mut editor, hub, peer)| {
            let request = editor.next().await.filter(|_| hub.check_standing(&peer).is_ok())?;
            Some((Ok::<_, Infallible>(format!("{}\n", json!(request))), (editor, hub, peer)))
        });
        ([(header::CONTENT_TYPE, "application/x-ndjson")], Body::from_stream(requests)).into_response()
    })
}

async fn results(State(jobs): Jobbed, Path(job): Path<String>) -> Response {
    let csv = tokio::task::spawn_blocking(move || {
        let mut csv = vec![];
        jobs.write_results(&job, None, ResultsFormat::Csv, &mut csv).map(|()| csv)
    });
    let headers = [(header::CONTENT_TYPE, "text/csv; charset=utf-8"), (header::CONTENT_DISPOSITION, "attachment")];
    csv.await
        .unwrap_or_else(|error| Err(Error::internal(error)))
        .map_or_else(failure, |csv| (headers, csv).into_response())
}

/// An agent chose its type, so it is never shown as a page.
async fn media(State(hub): Hubbed, place: Result<Path<(u64, usize)>, PathRejection>) -> Response {
    place.map_err(Error::usage).and_then(|Path((seq, index))| hub.media(seq, index)).map_or_else(
        failure,
        |(kind, bytes)| {
            let is_plain = |kind: &String| kind.bytes().all(|byte| byte.is_ascii_graphic());
            let kind = kind.filter(is_plain).unwrap_or("application/octet-stream".into());
            let inert = [
                (header::CONTENT_DISPOSITION, "attachment"),
                (header::CONTENT_SECURITY_POLICY, "sandbox; default-src 'none'"),
            ];
            ([(header::CONTENT_TYPE, kind)], inert, bytes).into_response()
        },
    )
}

async fn refuse_sandboxes(Extension(peer): Called, request: Request, next: Next) -> Response {
    match peer.may_read(None) {
        Ok(()) => next.run(request).await,
        Err(error) => failure(error),
    }
}

async fn thread(State(hub): Hubbed, Extension(peer): Called, Query(mut wanted): Query<ThreadRef>) -> Response {
    if let Peer::Confined(own) = &peer {
        wanted.thread = wanted.thread.or(own.clone());
    }
    reply(hub.thread(&wanted).and_then(|thread| peer.may_read(Some(&thread.id)).map(|()| thread)))
}

async fn search(State(hub): Hubbed, Extension(peer): Called, Query(query): Query<SearchQuery>) -> Response {
    reply(hub.search(query, &peer).await)
}

async fn turn(
    State(hub): Hubbed,
    Extension(peer): Called,
    place: Result<Path<(String, u32)>, PathRejection>,
) -> Response {
    reply(
        place
            .map_err(Error::usage)
            .and_then(|Path((thread, turn))| peer.may_read(Some(&thread)).and_then(|()| hub.turn(&thread, turn))),
    )
}

fn check_shape(json: &[u8]) -> Result<&[u8]> {
    /// Parsers stop at 128 levels, and a command's values are put inside events, states and frames.
    const MAX_DEPTH: usize = 100;
    let over = |limit: String| Err(Error::usage(format!("the command is over the limit of {limit}")));
    match (segue_acp::is_deeper_than(MAX_DEPTH, json), segue_acp::has_too_many_containers(json)) {
        (true, _) => over(format!("{MAX_DEPTH} levels of JSON")),
        (_, true) => over(format!("{} objects and arrays", segue_acp::MAX_CONTAINERS)),
        _ => Ok(json),
    }
}

async fn command(State(voice): State<Arc<Voice>>, Extension(peer): Called, body: Body) -> Response {
    let execute = async move {
        let too_large =
            |_| Error::usage(format!("the request is cut off, or over the limit of {} MiB", MAX_BODY_BYTES >> 20));
        let json = axum::body::to_bytes(body, MAX_BODY_BYTES).await.map_err(too_large);
        let request = json.and_then(|json| segue_model::Request::parse(check_shape(&json)?, peer.device()))?;
        voice.execute(request, &peer).await
    };
    // In a task of its own, a command is finished even if its client hangs up.
    written(tokio::spawn(execute).await.unwrap_or_else(|error| Err(Error::internal(error))))
}

/// Cancels the work of these threads when it is dropped.
struct Tether(Arc<Hub>, Vec<String>);

impl Drop for Tether {
    fn drop(&mut self) {
        self.0.cut_tether(std::mem::take(&mut self.1));
    }
}

enum Source {
    Live(Follower, Arc<Hub>, Peer),
    Stored { hub: Arc<Hub>, streams: Vec<String>, after: u64 },
    Ended,
}

/// One event a line. If the stream has to end early, its last line is an error instead.
async fn events(State(hub): Hubbed, Extension(peer): Called, Query(query): Query<EventQuery>) -> Response {
    if let Err(error) = if query.tether { peer.may_act_for_user() } else { peer.may_read(Some(&query.streams)) } {
        return failure(error);
    }
    let streams: Vec<_> = query.streams.split(',').filter(|stream| !stream.is_empty()).map(str::to_owned).collect();
    let tether = query.tether.then(|| Tether(hub.clone(), streams.clone()));
    let watched = streams.first().filter(|thread| query.follow && !query.tether && *thread != segue_model::HOME_STREAM);
    let tether = (tether, watched.and_then(|thread| hub.watch_from_terminal(&peer, thread)));
    let source = match query.follow {
        true => Source::Live(hub.follow(streams, query.after), hub, peer),
        false => Source::Stored { hub, streams, after: query.after },
    };
    let pages = futures_util::stream::unfold((source, tether), async |(mut source, tether)| {
        let page = match &mut source {
            Source::Live(follower, hub, peer) => {
                follower.next().await.and_then(|page| hub.check_standing(peer).map(|()| page))
            }
            Source::Stored { hub, streams, after } => {
                hub.read(streams, *after).transpose()?.inspect(|page| *after = page.last)
            }
            Source::Ended => return None,
        };
        Some(match page {
            Ok(page) => (Ok::<_, Infallible>(page.lines), (source, tether)),
            Err(error) => (Ok(Bytes::from(format!("{}\n", json!({"error": error})))), (Source::Ended, tether)),
        })
    });
    ([(header::CONTENT_TYPE, "application/x-ndjson")], Body::from_stream(pages)).into_response()
}

/// Tells a newer client to replace this daemon before it is served.
async fn refuse_newer_clients(State(own): State<Build>, request: Request, next: Next) -> Response {
    let rank = |build: &str| {
        let (version, written) = build.rsplit_once('+')?;
        Some((semver::Version::parse(version).ok()?, written.parse::<u64>().ok()?))
    };
    let theirs = request.headers().get(Build::HEADER).and_then(|build| rank(build.to_str().ok()?));
    if theirs > rank(&own.to_string()) {
        // Reading the request to its end lets the client finish sending, and so see the reply.
        let _ = axum::body::to_bytes(request.into_body(), MAX_BODY_BYTES).await;
        return failure(Error::new(ErrorKind::Outdated, "the daemon is older than its client"));
    }
    next.run(request).await
}

fn reply(result: Result<impl Serialize>) -> Response {
    result.map_or_else(failure, |value| Json(value).into_response())
}

/// A reply that is JSON already.
fn written(json: Result<String>) -> Response {
    json.map_or_else(failure, |json| ([(header::CONTENT_TYPE, "application/json")], json).into_response())
}

fn failure(error: Error) -> Response {
    let status = StatusCode::from_u16(error.http_status()).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    (status, Json(json!({"error": error}))).into_response()
}
