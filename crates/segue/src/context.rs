//! What the process knows of its surroundings. The libraries are handed these, and never look them up.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::SystemTime;

pub use segue_client::surroundings::absolute;
use segue_client::{Binary, Client, surroundings};
use segue_model::{Build, Caller, Environment, Error, Millis, Result, ThreadInfo, ThreadQuery, ThreadRef};

/// With `--host`, the client of that machine and the directory there. Nothing of this process's then goes to it.
static AFAR: OnceLock<Afar> = OnceLock::new();

struct Afar {
    client: Client,
    dir: PathBuf,
    /// The user named it. Otherwise it is the listener's.
    is_chosen: bool,
}

pub async fn turn_to(host: Option<String>) -> Result<()> {
    if let Some(host) = host.filter(|host| host != crate::hosts::HERE) {
        let (client, about, dir) = crate::hosts::reach(&host).await?;
        let _ = AFAR.set(Afar { client, is_chosen: dir.is_some(), dir: dir.unwrap_or(about.cwd) });
    }
    Ok(())
}

pub fn is_afar() -> bool {
    AFAR.get().is_some()
}

/// Refuses what needs the daemon's own machine.
pub fn only_here(what: &str) -> Result<()> {
    let Some(host) = AFAR.get().and_then(|afar| afar.client.host()) else { return Ok(()) };
    Err(Error::usage(format!("{what} works only on the machine itself"))
        .hint(format!("Run it on {}, or without --host.", host.name)))
}

pub fn cwd() -> Result<PathBuf> {
    AFAR.get().map_or_else(surroundings::cwd, |afar| Ok(afar.dir.clone()))
}

/// A path on the daemon's machine.
pub fn at_daemon(path: &Path) -> Result<PathBuf> {
    AFAR.get().map_or_else(|| absolute(path), |afar| Ok(afar.dir.join(path)))
}

pub fn environment() -> Environment {
    if is_afar() { Environment::default() } else { surroundings::environment() }
}

pub fn caller() -> Result<Caller> {
    Ok(Caller { cwd: cwd()?, env: environment() })
}

pub fn machine_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().split('.').next().unwrap_or_default().to_owned()
}

pub fn binary() -> Result<Binary> {
    let path =
        std::env::current_exe().map_err(|error| Error::internal(format!("cannot find Segue's own binary: {error}")))?;
    // Once an upgrade has replaced the file, Linux marks its path so, and has the one that is running elsewhere.
    let replaced = path.to_str().and_then(|path| path.strip_suffix(" (deleted)")).filter(|_| !path.exists());
    let path = replaced.map_or(path.clone(), PathBuf::from);
    let running = std::fs::metadata("/proc/self/exe").or_else(|_| path.metadata());
    let written = running.and_then(|file| file.modified()).map_or(0, millis);
    Ok(Binary { path, build: Build { version: env!("CARGO_PKG_VERSION").into(), written } })
}

pub fn client() -> Result<Client> {
    AFAR.get().map_or_else(own_client, |afar| Ok(afar.client.twin()))
}

pub fn own_client() -> Result<Client> {
    Client::of_user(binary()?)
}

pub fn search_path() -> String {
    std::env::var("PATH").ok().filter(|_| !is_afar()).unwrap_or_default()
}

/// On a host where no directory was named, a thread's name holds across its projects, and becomes its id.
pub async fn widen(client: &mut Client, name: &mut Option<String>) -> Result<()> {
    if name.is_none() || AFAR.get().is_none_or(|afar| afar.is_chosen) {
        return Ok(());
    }
    let mut threads = client.threads(&ThreadQuery { closed: true, ..ThreadQuery::default() }).await?;
    threads.retain(|thread| thread.name == *name);
    if threads.iter().any(|thread| !thread.closed) {
        threads.retain(|thread| !thread.closed);
    }
    match &threads[..] {
        [] => {}
        [only] => *name = Some(only.id.clone()),
        several => {
            let places: Vec<_> =
                several.iter().map(|thread| format!("{} in {}", thread.id, thread.project.display())).collect();
            return Err(Error::usage(format!("several threads have that name: {}", places.join(", ")))
                .hint("Give its id, or --host HOST:DIR."));
        }
    }
    Ok(())
}

/// The thread that a THREAD argument means here.
pub async fn thread(client: &mut Client, mut thread: Option<String>) -> Result<ThreadInfo> {
    widen(client, &mut thread).await?;
    client.thread(&ThreadRef { thread, cwd: cwd().ok().filter(|cwd| cwd.to_str().is_some()) }).await
}

pub fn now() -> Millis {
    millis(SystemTime::now())
}

fn millis(time: SystemTime) -> Millis {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis() as Millis
}
