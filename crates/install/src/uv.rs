//! An agent that comes as a Python package.

use std::path::{Path, PathBuf};

use crate::host::{Host, make_runnable, run};
use crate::{Progress, names};

#[derive(Debug, Clone)]
pub struct Tool {
    name: String,
    /// As in `name[extra]==1.2.3`.
    pub requirement: String,
}

impl Tool {
    /// A registry's package, pinned by `==` or `@`. `version` takes the place of `latest`, of a range, or of nothing.
    pub fn listed(spec: &str, version: &str) -> Result<Self, String> {
        let (package, wanted) = spec.split_at(spec.find(['@', '=', '<', '>', '~', '!']).unwrap_or(spec.len()));
        let package = package.trim_end();
        let with_extras = package.strip_suffix(']').and_then(|rest| rest.split_once('['));
        let name = with_extras.map_or(package, |(name, _)| name);
        if !names::is_word(name, "-_.")
            || with_extras.is_some_and(|(_, extras)| !names::is_word(extras, "-_.,"))
            || wanted.contains([':', '/'])
        {
            return Err(format!("{spec:?} is not the name of a Python package"));
        }
        let pin = wanted.strip_prefix("==").or(wanted.strip_prefix('@')).map(str::trim);
        let pin = pin.filter(|pin| *pin != "latest" && names::version(pin).is_ok());
        Ok(Self { name: name.to_owned(), requirement: format!("{package}=={}", pin.unwrap_or(version)) })
    }

    pub fn install(&self, host: &Host, dir: &Path, progress: &mut dyn FnMut(Progress)) -> Result<PathBuf, String> {
        let mut uv = host.tool("uv", "install uv first", dir)?;
        progress(Progress::Step(format!("installing {} with uv", self.requirement)));
        let bins = dir.join("bin");
        // Otherwise uv tells the user to add this directory to the PATH.
        let path = std::env::join_paths(std::env::split_paths(&host.path).chain([bins.clone()]));
        uv.env("PATH", path.as_ref().unwrap_or(&host.path));
        uv.env("UV_TOOL_DIR", dir.join("tools")).env("UV_TOOL_BIN_DIR", &bins);
        run(uv.args(["tool", "install", "--", &self.requirement]))?;

        let all: Vec<_> = std::fs::read_dir(&bins).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
        let program = if let [only] = all.as_slice() { only.clone() } else { bins.join(&self.name) };
        make_runnable(&program, dir)?;
        Ok(program)
    }
}
