//! What a sandboxed agent may reach.

use std::path::{Path, PathBuf};

use segue_config::Config;
use segue_model::{Allow, Environment, Error, Result, Settings};
use segue_sandbox::Bounds;

use crate::Hub;

/// What the sandbox of this system lets through, or why there is none.
pub fn check() -> Result<Option<&'static str>> {
    segue_sandbox::check().map_err(|why| {
        Error::usage(format!("there can be no sandbox here: {why}"))
            .hint("With --no-sandbox, the policy holds as far as the agent asks.")
    })
}

impl Hub {
    /// A thread's own directory: its transcript, and a sandbox's temporary files.
    pub(crate) fn thread_dir(&self, thread: &str) -> PathBuf {
        self.home.data_dir().join("threads").join(thread)
    }

    /// Makes what the bounds name, since the system can only allow what exists, and points `env` at it.
    pub(crate) fn bounds(
        &self,
        thread: &str,
        agents_state: Vec<PathBuf>,
        settings: &Settings,
        config: &Config,
        env: &mut Environment,
    ) -> Result<Bounds> {
        let (own, socket) = (self.thread_dir(thread), self.home.session_socket());
        let temporary = made(&own.join("tmp"))?;
        let extra = config.sandbox.write.iter().map(|dir| match (dir.strip_prefix("~"), env.get("HOME")) {
            (Ok(rest), Some(home)) => Path::new(home).join(rest),
            _ => settings.root.join(dir),
        });
        let mut writable = agents_state.into_iter().chain(extra).map(|path| made(&path)).collect::<Result<Vec<_>>>()?;
        if settings.allow >= Allow::Edit {
            writable.extend(crate::policies::roots(settings));
        }
        let real = |path: PathBuf| crate::files::resolve("/".as_ref(), &path).unwrap_or(path);
        let hidden = [self.home.data_dir(), self.home.run_dir(), self.home.config_file.clone()].map(real);
        let downloads = real(self.home.agents_dir());
        if let Some((dir, kept)) = writable.iter().find_map(|dir| {
            Some((dir, hidden.iter().chain([&downloads]).find(|kept| kept.starts_with(dir) || dir.starts_with(kept))?))
        }) {
            let error = Error::usage(format!(
                "a sandbox that can write in {} could reach Segue's own {}",
                dir.display(),
                kept.display()
            ));
            return Err(error.hint("Work in a directory below it, or move SEGUE_HOME."));
        }
        for name in ["TMPDIR", "TMP", "TEMP"] {
            env.0.insert(name.into(), temporary.to_string_lossy().into_owned());
        }
        env.0.insert(Environment::SOCKET.into(), socket.to_string_lossy().into_owned());
        writable.push(temporary);
        Ok(Bounds {
            writable,
            hidden: hidden.into(),
            visible: [own].into_iter().chain(socket.parent().map(Path::to_owned)).map(real).collect(),
        })
    }
}

/// The real path of a directory, or of a JSON file, which is made if it is missing.
fn made(path: &Path) -> Result<PathBuf> {
    let make = || match path.parent().filter(|_| path.extension().is_some_and(|ending| ending == "json")) {
        _ if path.exists() => Ok(()),
        Some(dir) => std::fs::create_dir_all(dir).and_then(|()| std::fs::write(path, "{}\n")),
        None => std::fs::create_dir_all(path),
    };
    make().and_then(|()| path.canonicalize()).map_err(|error| Error::file("prepare for the sandbox", path, error))
}

/// Whether a variable can make a program load other code as it starts.
pub fn steers_loader(name: &str) -> bool {
    name.starts_with("LD_") || name.starts_with("DYLD_") || matches!(name, "GCONV_PATH" | "GLIBC_TUNABLES")
}
