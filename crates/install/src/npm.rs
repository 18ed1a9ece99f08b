//! An agent that comes as npm packages.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::host::{Host, make_runnable, run};
use crate::names::is_word;
use crate::{Progress, cannot};

#[derive(Debug, Clone)]
pub struct Packages {
    first: Package,
    others: Vec<Package>,
    /// If there is none, the bin that npx would run for the first package.
    bin: Option<String>,
}

#[derive(Debug, Clone)]
struct Package {
    name: String,
    version: String,
}

impl Packages {
    pub fn pinned(first: &str, others: &[String], bin: &str) -> Result<Self, String> {
        if !is_bin_name(bin) {
            return Err(format!("{bin:?} is not the name of a bin"));
        }
        let parse = |spec: &str| {
            let (name, version) = split(spec);
            Package::new(name, version)
        };
        let others = others.iter().map(|spec| parse(spec)).collect::<Result<_, _>>()?;
        Ok(Self { first: parse(first)?, others, bin: Some(bin.to_owned()) })
    }

    /// A registry's package. `version` takes the place of a tag, of a range, or of nothing.
    pub fn listed(spec: &str, version: &str) -> Result<Self, String> {
        let (name, wanted) = split(spec);
        // A URL, a path or an alias means some other package than the one that npm has under this name.
        if wanted.contains([':', '/']) || wanted.starts_with('.') {
            return Err(format!("{spec:?} is not the name of an npm package"));
        }
        let first = Package::new(name, if is_exact(wanted) { wanted } else { version })?;
        Ok(Self { first, others: vec![], bin: None })
    }

    pub fn version(&self) -> &str {
        &self.first.version
    }

    pub fn specs(&self) -> Vec<String> {
        self.all().map(|package| format!("{}@{}", package.name, package.version)).collect()
    }

    pub fn install(&self, host: &Host, dir: &Path, progress: &mut dyn FnMut(Progress)) -> Result<PathBuf, String> {
        let mut npm = host.tool("npm", "install Node.js, which brings it", dir)?;
        progress(Progress::Step(format!("installing {} with npm", self.specs().join(" and "))));
        fs::write(dir.join("package.json"), r#"{"private":true}"#).map_err(cannot("write in", dir))?;
        npm.args(["install", "--prefix"]).arg(dir);
        npm.args(["--global=false", "--save-exact", "--no-audit", "--no-fund", "--no-update-notifier", "--"]);
        run(npm.args(self.specs()))?;

        let modules = dir.join("node_modules");
        let (name, declared) = self.find_bin(&modules)?;
        let file = make_runnable(&declared, dir)?;
        // The link lies beside the other packages' bins, which an adapter may need. A dependency can have taken it.
        let link = modules.join(".bin").join(name);
        Ok(if link.canonicalize().is_ok_and(|target| target == file) { link } else { file })
    }

    fn all(&self) -> impl Iterator<Item = &Package> {
        std::iter::once(&self.first).chain(&self.others)
    }

    fn find_bin(&self, modules: &Path) -> Result<(String, PathBuf), String> {
        let mut bins = BTreeMap::new();
        for package in self.all() {
            for (name, file) in package.bins(modules)? {
                bins.entry(name).or_insert(file);
            }
        }
        let wanted = self.bin.as_deref().unwrap_or(self.first.unscoped());
        let all_alike = self.bin.is_none() && bins.values().min() == bins.values().max();
        let found = bins.get_key_value(wanted).or(bins.first_key_value().filter(|_| all_alike));
        found.map(|(name, file)| (name.clone(), file.clone())).ok_or_else(|| {
            format!("there is no bin `{wanted}` in {}; the bins are {:?}", self.specs().join(" or "), bins.keys())
        })
    }
}

impl Package {
    fn new(name: &str, version: &str) -> Result<Self, String> {
        let valid = match name.strip_prefix('@').and_then(|scoped| scoped.split_once('/')) {
            Some((scope, rest)) => is_word(scope, "-_.") && is_word(rest, "-_."),
            None => is_word(name, "-_."),
        };
        if !valid {
            return Err(format!("{name:?} is not the name of an npm package"));
        }
        if !is_exact(version) {
            return Err(format!("{name} needs an exact version such as 1.2.3, not {version:?}"));
        }
        Ok(Self { name: name.to_owned(), version: version.to_owned() })
    }

    fn unscoped(&self) -> &str {
        self.name.rsplit('/').next().unwrap_or_default()
    }

    fn bins(&self, modules: &Path) -> Result<Vec<(String, PathBuf)>, String> {
        let root = modules.join(&self.name);
        let path = root.join("package.json");
        let text = fs::read_to_string(&path).map_err(cannot("read", &path))?;
        let manifest: Value =
            serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(cannot("read", &path))?;
        let bins = match &manifest["bin"] {
            Value::Object(bins) => bins.iter().map(|(name, file)| (name.as_str(), file)).collect(),
            file => vec![(self.unscoped(), file)],
        };
        let named = bins.into_iter().filter(|(name, _)| is_bin_name(name));
        Ok(named.filter_map(|(name, file)| Some((name.to_owned(), root.join(file.as_str()?)))).collect())
    }
}

/// The name and whatever follows its `@`. An `@` at the very start belongs to a scope.
fn split(spec: &str) -> (&str, &str) {
    let at = spec.match_indices('@').map(|(at, _)| at).find(|at| *at > 0);
    at.map_or((spec, ""), |at| (&spec[..at], &spec[at + 1..]))
}

fn is_exact(version: &str) -> bool {
    semver::Version::parse(version).is_ok()
}

fn is_bin_name(name: &str) -> bool {
    is_word(name, "-_.")
}
