//! The API over HTTP: commands in, events out by cursor. It holds no logic of its own.

#[cfg(test)]
mod openapi;
mod routes;

use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use segue_jobs::Jobs;
use segue_model::Build;
use tokio::net::UnixListener;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

/// How long a daemon with nothing to do stays for the next command of a script.
const LINGER: Duration = Duration::from_secs(5);

/// How long replies that are under way have to get out. Followers never finish, and reconnect to the next daemon.
const FAREWELL: Duration = Duration::from_millis(100);

/// `for_sessions` is what sandboxes can reach. Serves until the daemon is told to leave, or has had no client and no live thread for a while.
pub async fn serve(jobs: Arc<Jobs>, listener: UnixListener, for_sessions: UnixListener, build: Build) {
    let (hub, service) = (jobs.hub(), TowerToHyperService::new(routes::router(jobs.clone(), build)));
    let (closing, mut connections) = (watch::Sender::new(false), JoinSet::new());
    let mut check = std::pin::pin!(sleep(LINGER));
    loop {
        tokio::select! {
            biased;
            () = hub.told_to_leave() => break,
            (accepted, by_session_socket) = async {
                tokio::select! { accepted = listener.accept() => (accepted, false), accepted = for_sessions.accept() => (accepted, true) }
            } => {
                let Ok((caller, socket)) = accepted.and_then(|(socket, _)| Ok((socket.peer_cred()?, socket))) else {
                    // Out of descriptors, most likely, which only time mends.
                    sleep(FAREWELL).await;
                    continue;
                };
                let pid = caller.pid().and_then(|pid| u32::try_from(pid).ok()).filter(|pid| *pid > 0);
                let (peer, service) = (hub.peer(caller.uid(), pid, by_session_socket), service.clone());
                let service = service_fn(move |mut request: hyper::Request<hyper::body::Incoming>| {
                    request.extensions_mut().insert(peer.clone());
                    service.call(request)
                });
                let connection = http1::Builder::new().auto_date_header(false).serve_connection(TokioIo::new(socket), service);
                let mut closing = closing.subscribe();
                connections.spawn(async move {
                    let mut connection = std::pin::pin!(connection);
                    tokio::select! {
                        _ = &mut connection => return,
                        _ = closing.changed() => connection.as_mut().graceful_shutdown(),
                    }
                    let _ = connection.await;
                });
            }
            Some(_) = connections.join_next() => check.as_mut().reset(Instant::now() + LINGER),
            () = &mut check => {
                if connections.is_empty() && !hub.is_needed() {
                    break;
                }
                check.as_mut().reset(Instant::now() + LINGER);
            }
        }
    }
    drop((listener, for_sessions));
    closing.send_replace(true);
    let _ = timeout(FAREWELL, connections.join_all()).await;
}
