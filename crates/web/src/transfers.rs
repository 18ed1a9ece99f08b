//! Files between a command on another machine and the daemon, which reads and writes only its own disk.

use std::fs::File;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::extract::{Path, Request, State};
use axum::http::Method;
use axum::response::{IntoResponse, Response};
use segue_model::{Access, Device, Error, ErrorKind, MAX_BODY_BYTES, Result};

use crate::Site;
use crate::relay::{bytes_of, failure};

const MAX_FILE_BYTES: u64 = 8 << 30;
/// What a command that was cut off has left goes after this long.
const LIFE: Duration = Duration::from_secs(24 * 3600);

pub async fn file(State(site): State<Arc<Site>>, Path(name): Path<String>, request: Request) -> Response {
    serve(&site, &name, request).await.unwrap_or_else(failure)
}

async fn serve(site: &Site, name: &str, request: Request) -> Result<Response> {
    let device: Device = site.client_for(request.headers())?.get("/api/device").await?;
    if device.access != Access::Control {
        return Err(Error::new(ErrorKind::Forbidden, "this device may only view"));
    }
    if name.len() != 32 || !name.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Err(Error::usage("a file's name has 32 hexadecimal digits"));
    }
    let path = site.client.home().transfers_dir().join(name);
    match *request.method() {
        Method::PUT => put(path, request).await,
        Method::DELETE => std::fs::remove_file(&path)
            .map(|()| Json(()).into_response())
            .map_err(|error| Error::file("remove", &path, error)),
        _ => {
            let file = tokio::fs::File::open(&path).await.map_err(|error| Error::file("read", &path, error))?;
            Ok(Body::from_stream(tokio_util::io::ReaderStream::with_capacity(file, 256 << 10)).into_response())
        }
    }
}

/// Each part names its place, so it is safe to send again.
async fn put(path: PathBuf, request: Request) -> Result<Response> {
    #[derive(serde::Deserialize)]
    struct Place {
        offset: u64,
    }
    let Place { offset } =
        serde_urlencoded::from_str(request.uri().query().unwrap_or_default()).map_err(Error::usage)?;
    if offset >= MAX_FILE_BYTES {
        return Err(Error::usage(format!("the file is over the limit of {} GiB", MAX_FILE_BYTES >> 30)));
    }
    let part = bytes_of(request.into_body(), MAX_BODY_BYTES).await?;
    let write = move || {
        let dir = path.parent().unwrap_or(&path);
        let is_old = |entry: &std::fs::DirEntry| {
            entry
                .metadata()
                .and_then(|file| file.modified())
                .is_ok_and(|time| time.elapsed().is_ok_and(|age| age > LIFE))
        };
        dir.read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .filter(is_old)
            .for_each(|entry| drop(std::fs::remove_file(entry.path())));
        let file = std::fs::create_dir_all(dir)
            .and_then(|()| File::options().write(true).create(offset == 0).truncate(false).mode(0o600).open(&path));
        file.and_then(|file| file.write_all_at(&part, offset))
            .map_err(|error| Error::file("write", &path, error))
            .map(|()| Json(&path).into_response())
    };
    tokio::task::spawn_blocking(write).await.map_err(Error::internal)?
}
