//! Finds a model's files: in a folder, among earlier downloads, or on Hugging Face.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use segue_model::{Error, Result};
use ureq::config::RedirectAuthHeaders;
use ureq::http::Uri;
use ureq::{Body, Proxy};

use crate::whisper::{self, Config, FILES};
use crate::{DEFAULT_MODEL, Progress, Source};

/// How long the server may take to accept the connection, or to send anything more.
const PATIENCE: Duration = Duration::from_secs(120);
const PROGRESS_INTERVAL: Duration = Duration::from_millis(200);
const MAX_FILE_BYTES: u64 = 8 << 30;

pub struct Hub {
    pub endpoint: String,
    pub token: Option<String>,
    pub certificates: Option<String>,
}

impl Hub {
    pub fn from_env() -> Self {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        Self {
            endpoint: variable("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".to_owned()),
            token: variable("HF_TOKEN"),
            certificates: variable("SSL_CERT_FILE"),
        }
    }

    /// A folder that holds all of [`FILES`].
    pub fn folder(&self, source: &Source, progress: Progress) -> Result<PathBuf> {
        let model = &source.model;
        if Path::new(model).is_dir() {
            return match missing(Path::new(model)).as_slice() {
                [] => Ok(model.into()),
                files => Err(Error::usage(format!("the folder {model} lacks {}", files.join(", ")))
                    .hint(format!("it needs a Whisper model's {}", FILES.join(", ")))),
            };
        }
        if !is_name(model) {
            return Err(Error::usage(format!("`{model}` is neither a folder nor the name of a model"))
                .hint(format!("a name on Hugging Face looks like {DEFAULT_MODEL}")));
        }
        let folder = source.cache.join(model.replace('/', "--"));
        if missing(&folder).is_empty() {
            return Ok(folder);
        }
        let _lock = lock(&source.cache).map_err(|error| Error::file("write to", &source.cache, error))?;
        for file in missing(&folder) {
            self.download(model, file, &folder, progress)?;
        }
        Ok(folder)
    }

    /// The file gets its name only once it is whole.
    fn download(&self, model: &str, file: &str, folder: &Path, progress: Progress) -> Result<()> {
        let body = self.request(model, file)?;
        let partial = folder.join(format!("{file}.partial"));
        let unwritable = |error| Error::file("write", &partial, error);
        let save = || {
            let mut sink = fs::create_dir_all(folder).and_then(|()| File::create(&partial)).map_err(unwritable)?;
            let total = body.content_length();
            let mut body = body.into_with_config().limit(MAX_FILE_BYTES).reader();
            let (mut buffer, mut done, mut reported) = (vec![0; 1 << 16], 0, Instant::now());
            progress(file, 0, total);
            while let count @ 1.. = body.read(&mut buffer).map_err(|error| failed(model, file, error.into()))? {
                sink.write_all(&buffer[..count]).map_err(unwritable)?;
                done += count as u64;
                if reported.elapsed() >= PROGRESS_INTERVAL {
                    reported = Instant::now();
                    progress(file, done, total);
                }
            }
            // With no length given, only the content shows a cut.
            if !whisper::is_whole(file, &partial) {
                return Err(failed(model, file, io::Error::from(io::ErrorKind::UnexpectedEof).into()));
            }
            if file == whisper::CONFIG {
                Config::read(&partial).map_err(|cause| Error::usage(format!("cannot use {model}: {cause}")))?;
            }
            progress(file, done, Some(done));
            sink.sync_all().and_then(|()| fs::rename(&partial, folder.join(file))).map_err(unwritable)
        };
        save().inspect_err(|_| drop(fs::remove_file(&partial)))
    }

    fn request(&self, model: &str, file: &str) -> Result<Body> {
        let endpoint = self.endpoint.trim_end_matches('/');
        let uri = format!("{endpoint}/{model}/resolve/main/{file}").parse::<Uri>().ok();
        let uri = uri.filter(|uri| uri.scheme_str() == Some("https") || is_loopback(uri)).ok_or_else(|| {
            Error::usage(format!("HF_ENDPOINT is {endpoint}, but only https is used, or plain http to this machine"))
        })?;
        let local = is_loopback(&uri);
        let mut request = segue_remote::http_agent(self.certificates.as_deref()).map_err(Error::usage)?.get(uri);
        if let Some(token) = &self.token {
            request = request.header("authorization", format!("Bearer {}", token.trim()));
        }
        let request = request
            .config()
            .https_only(!local)
            .proxy(Proxy::try_from_env().filter(|_| !local))
            .max_redirects(10)
            .redirect_auth_headers(RedirectAuthHeaders::SameHost)
            .timeout_resolve(Some(PATIENCE))
            .timeout_connect(Some(PATIENCE))
            .timeout_per_read(Some(PATIENCE));
        let response = request.build().call().map_err(|error| failed(model, file, error))?;
        match response.status().as_u16() {
            200 => Ok(response.into_body()),
            // Hugging Face does not tell a private model from one that does not exist.
            401 | 403 | 404 => Err(Error::not_found(match file {
                whisper::CONFIG => format!("{endpoint} has no model {model}, and there is no such folder"),
                _ => format!("the model {model} has no {file}"),
            })
            .hint(format!("try {DEFAULT_MODEL}, or set HF_TOKEN if the model is private"))),
            status => Err(failed(model, file, ureq::Error::StatusCode(status))),
        }
    }
}

fn missing(folder: &Path) -> Vec<&'static str> {
    FILES.into_iter().filter(|file| !folder.join(file).is_file()).collect()
}

fn is_name(model: &str) -> bool {
    let is_part = |part: &str| {
        part.starts_with(|first: char| first.is_ascii_alphanumeric())
            && part.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter))
    };
    model.split_once('/').is_some_and(|(owner, name)| is_part(owner) && is_part(name))
}

fn is_loopback(uri: &Uri) -> bool {
    let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

/// Waits for any other process that is downloading, which may be fetching the same files.
fn lock(cache: &Path) -> io::Result<File> {
    fs::create_dir_all(cache)?;
    let file = File::create(cache.join("download.lock"))?;
    file.lock().map(|()| file)
}

fn failed(model: &str, file: &str, error: ureq::Error) -> Error {
    let cause = match error {
        ureq::Error::Io(error) if error.kind() == io::ErrorKind::UnexpectedEof => "it was cut off".to_owned(),
        ureq::Error::Io(error) => error.to_string(),
        ureq::Error::Timeout(_) => format!("the server sent nothing for {PATIENCE:?}"),
        ureq::Error::StatusCode(status) => format!("the server answered with status {status}"),
        error => error.to_string(),
    };
    Error::internal(format!("cannot download {file} of {model}: {cause}"))
        .hint("check the network and try again, or name a folder that holds the model")
}
