//! Installs a pinned agent, from the ACP registry or from npm, into a directory of its own.
//!
//! Whatever a registry or an archive says is checked before it becomes a path or an argument.

mod address;
mod archive;
mod binary;
mod download;
mod host;
mod names;
mod npm;
mod registry;
mod shelf;
#[cfg(test)]
mod tests;
mod uv;

use std::collections::BTreeMap;
use std::path::Path;

use host::Host;
use serde::{Deserialize, Serialize};
use shelf::Shelf;
pub use shelf::{all_installed, installed};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Installed {
    pub name: String,
    pub version: String,
    /// Starts with an absolute path. The other programs of the same install usually lie beside it.
    pub command: Vec<String>,
    pub env: BTreeMap<String, String>,
}

/// An install that has not begun, so that a person can be asked first.
#[derive(Debug, Clone)]
pub struct Plan {
    pub id: String,
    pub name: String,
    pub version: String,
    origin: Origin,
    args: Vec<String>,
    env: BTreeMap<String, String>,
}

#[derive(Debug, Clone)]
enum Origin {
    Binary(binary::Binary),
    Npm(npm::Packages),
    Uv(uv::Tool),
}

#[derive(Debug, Clone, PartialEq)]
pub enum Progress {
    Step(String),
    Bytes { done: u64, total: Option<u64> },
    Warning(String),
}

impl Plan {
    /// Each package is pinned, as in `name@1.2.3`, and the first gives the plan its version. The command starts with
    /// the name of a bin that one of them has.
    pub fn from_npm(id: &str, name: &str, packages: &[String], command: &[String]) -> Result<Plan, String> {
        let (bin, args) = command.split_first().ok_or("the command is empty")?;
        let (first, others) = packages.split_first().ok_or("there is no package to install")?;
        let packages = npm::Packages::pinned(first, others, bin)?;
        Ok(Plan {
            id: names::id(id)?.to_owned(),
            name: name.to_owned(),
            version: packages.version().to_owned(),
            origin: Origin::Npm(packages),
            args: args.to_vec(),
            env: BTreeMap::new(),
        })
    }

    /// `None` if the registry has no such agent.
    pub fn from_registry(registry_url: &str, id: &str) -> Result<Option<Plan>, String> {
        registry::look_up(registry_url, names::id(id)?)
    }

    /// For a person: what would be downloaded, and from where.
    pub fn source(&self) -> String {
        match &self.origin {
            Origin::Binary(binary) => binary.address.to_string(),
            Origin::Npm(packages) => format!("{} from npm", packages.specs().join(" and ")),
            Origin::Uv(tool) => format!("{} from PyPI, with uv", tool.requirement),
        }
    }

    /// Installs under `dir/<id>`. Until this succeeds, [`installed`] goes on giving the earlier version.
    pub fn install(&self, dir: &Path, progress: &mut dyn FnMut(Progress)) -> Result<Installed, String> {
        self.install_on(&Host::current(), dir, progress)
    }

    fn install_on(&self, host: &Host, dir: &Path, progress: &mut dyn FnMut(Progress)) -> Result<Installed, String> {
        let shelf = Shelf::lock(dir, &self.id, progress)?;
        shelf.sweep(host.booted);
        let release = shelf.begin(&self.version)?;
        let files = release.files();
        let program = match &self.origin {
            Origin::Binary(binary) => binary.install(host, &files, progress),
            Origin::Npm(packages) => packages.install(host, &files, progress),
            Origin::Uv(tool) => tool.install(host, &files, progress),
        }?;
        let program = program.to_str().ok_or_else(|| format!("the path {} is not UTF-8", program.display()))?;
        let installed = Installed {
            name: self.name.clone(),
            version: self.version.clone(),
            command: std::iter::once(program.to_owned()).chain(self.args.iter().cloned()).collect(),
            env: self.env.clone(),
        };
        shelf.switch_to(release, &installed)?;
        Ok(installed)
    }
}

fn cannot<E: std::fmt::Display>(verb: &str, path: &Path) -> impl Fn(E) -> String {
    move |cause| format!("cannot {verb} {}: {cause}", path.display())
}
