//! What a program takes from its own process to act as the user: their home, directory and environment.

use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;
use segue_model::{Build, Caller, Environment, Error, Home, Result};

use crate::{Binary, Client};

impl Client {
    /// For a program other than Segue. It starts the `segue` on the `PATH` if need be, and never replaces a daemon.
    pub fn installed() -> Result<Self> {
        let path = which::which("segue").map_err(|_| Error::usage("there is no `segue` on the PATH"))?;
        Self::of_user(Binary { path, build: Build { version: "0.0.0".into(), written: 0 } })
    }

    pub fn of_user(binary: Binary) -> Result<Self> {
        let home = home()?;
        // One that belongs to another home is none of this one's business.
        let session = std::env::var_os(Environment::SOCKET).map(PathBuf::from);
        Ok(Self::new(home.clone(), binary).through(session.filter(|socket| *socket == home.session_socket())))
    }
}

pub fn home() -> Result<Home> {
    if let Some(dir) = std::env::var_os("SEGUE_HOME").filter(|dir| !dir.is_empty()) {
        return Ok(Home::under(&absolute(dir.as_ref())?));
    }
    let base = etcetera::choose_base_strategy().map_err(|error| Error::usage(error).hint("Set HOME or SEGUE_HOME."))?;
    Ok(Home { config_file: base.config_dir().join("segue/config.toml"), dir: base.data_dir().join("segue") })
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
