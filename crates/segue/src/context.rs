//! What the process knows of its surroundings. The libraries are handed these, and never look them up.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use etcetera::BaseStrategy;
use segue_client::{Binary, Client};
use segue_model::{Build, Caller, Environment, Error, Home, Millis, Result, ThreadInfo, ThreadRef};

pub fn home() -> Result<Home> {
    if let Some(dir) = std::env::var_os("SEGUE_HOME").filter(|dir| !dir.is_empty()) {
        return Ok(Home::under(&absolute(dir.as_ref())?));
    }
    let base = etcetera::choose_base_strategy().map_err(|error| Error::usage(error).hint("Set HOME or SEGUE_HOME."))?;
    Ok(Home { config_file: base.config_dir().join("segue/config.toml"), dir: base.data_dir().join("segue") })
}

pub fn binary() -> Result<Binary> {
    let path =
        std::env::current_exe().map_err(|error| Error::internal(format!("cannot find Segue's own binary: {error}")))?;
    let written = path.metadata().and_then(|file| file.modified()).map_or(0, millis);
    Ok(Binary { path, build: Build { version: env!("CARGO_PKG_VERSION").into(), written } })
}

pub fn client() -> Result<Client> {
    let home = home()?;
    // One that belongs to another home is none of this one's business.
    let own = |socket: &PathBuf| *socket == home.session_socket();
    Ok(Client::new(home.clone(), binary()?)
        .through(std::env::var_os(Environment::SOCKET).map(PathBuf::from).filter(own)))
}

pub fn cwd() -> Result<PathBuf> {
    absolute(".".as_ref())
}

pub fn absolute(path: &Path) -> Result<PathBuf> {
    std::path::absolute(path).map_err(|error| match error.kind() {
        std::io::ErrorKind::NotFound => Error::usage("the current directory does not exist any more"),
        _ => Error::usage(format!("cannot use `{}`: {error}", path.display())),
    })
}

/// Variables that are not Unicode are left out, since the API is JSON.
pub fn environment() -> Environment {
    let variables =
        std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    // The mask can only be read by setting it.
    let umask = rustix::process::umask(rustix::fs::Mode::all());
    rustix::process::umask(umask);
    Environment(variables.chain([(Environment::UMASK.into(), format!("{:o}", umask.bits()))]).collect())
}

pub fn caller() -> Result<Caller> {
    Ok(Caller { cwd: cwd()?, env: environment() })
}

pub fn search_path() -> String {
    std::env::var("PATH").unwrap_or_default()
}

/// The thread that a THREAD argument means here.
pub async fn thread(client: &mut Client, thread: Option<String>) -> Result<ThreadInfo> {
    client.thread(&ThreadRef { thread, cwd: cwd().ok().filter(|cwd| cwd.to_str().is_some()) }).await
}

pub fn now() -> Millis {
    millis(SystemTime::now())
}

fn millis(time: SystemTime) -> Millis {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis() as Millis
}
