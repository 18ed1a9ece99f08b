//! Writing a thread as a bundle or as Markdown, with its secrets masked.

use std::fs::File;
use std::io::{BufWriter, Read, Write};
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use segue_agents::Masker;
use segue_model::transcript::Fold;
use segue_model::{Caveats, Environment, Error, Exported, Record, Result, ThreadInfo, markdown};
use segue_repo::{Checkout, Uncommitted};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Heading, MAGIC, MAX_BUNDLE_BYTES, Trailer, VERSION, hex, masking};
use crate::Hub;
use crate::snapshots::{MAX_PATCH_BYTES, shown, toolchain};

struct Output<'a> {
    path: &'a Path,
    file: BufWriter<File>,
    digest: Sha256,
    bytes: u64,
}

impl<'a> Output<'a> {
    fn over(path: &'a Path) -> Result<Self> {
        let file =
            File::options().write(true).truncate(true).open(path).map_err(|error| Error::file("write", path, error))?;
        Ok(Self { path, file: BufWriter::new(file), digest: Sha256::new(), bytes: 0 })
    }

    fn seal(&mut self) -> Result<()> {
        self.line(&Trailer::Sha256(hex(self.digest.clone())))
    }

    fn finish(mut self) -> Result<()> {
        self.file
            .flush()
            .and_then(|()| self.file.get_ref().sync_data())
            .map_err(|error| Error::file("write", self.path, error))
    }

    fn write(&mut self, text: &str) -> Result<()> {
        self.digest.update(text);
        self.bytes += text.len() as u64;
        if self.bytes > MAX_BUNDLE_BYTES {
            return Err(Error::usage(format!("the thread is over the limit of {} GiB", MAX_BUNDLE_BYTES >> 30)));
        }
        self.file.write_all(text.as_bytes()).map_err(|error| Error::file("write", self.path, error))
    }

    fn line(&mut self, value: &impl Serialize) -> Result<()> {
        self.write(&(serde_json::to_string(value)? + "\n"))
    }
}

impl Hub {
    pub(crate) fn export(&self, thread: &str, path: &Path, as_markdown: bool, env: &Environment) -> Result<Exported> {
        let (thread, masker) = (self.existing(thread)?, Masker::new(env));
        let mut out = Output::over(path)?;
        let mut exported =
            Exported { file: path.into(), turns: thread.turns, masked: 0, patch: None, caveats: Caveats::default() };
        let title = masker.text(&thread.title).into_owned();
        if as_markdown {
            let mut fold = Fold::default();
            out.write(&format!("# {}", markdown::escaped(&title)))?;
            exported.masked = self.each_masked(&thread, &masker, |event| {
                let Ok(record) = Record::deserialize(event) else { return Ok(()) };
                let turn = record.turn;
                fold.apply(record).into_iter().try_for_each(|entry| out.write(&markdown::entry(turn, entry)))
            })?;
            out.write("\n")?;
        } else {
            let patch = uncommitted(&thread, env)?.map(|Uncommitted { base, unpushed, patch, left_out }| {
                let left_out = left_out.iter().map(|path| shown(path)).collect();
                exported.caveats = Caveats { base, unpushed, left_out, masked_files: vec![] };
                masking::patch(&patch, env, &mut exported.caveats)
            });
            out.line(&Heading { segue_bundle: VERSION, title, caveats: exported.caveats.clone() })?;
            exported.masked = self.each_masked(&thread, &masker, |event| out.line(&event))?;
            exported.patch = patch.as_ref().map(Vec::len);
            patch.into_iter().try_for_each(|patch| out.line(&Trailer::Patch(STANDARD.encode(patch))))?;
            out.seal()?;
        }
        out.finish().map(|()| exported)
    }

    /// For another of the user's own machines, so nothing is masked.
    pub(crate) fn export_log(&self, thread: &str, path: &Path) -> Result<()> {
        let mut out = Output::over(path)?;
        out.line(&Heading { segue_bundle: VERSION, title: String::new(), caveats: Caveats::default() })?;
        self.store
            .each_line(thread, 0..=self.cursor(), |_, line| out.write(&(String::from_utf8_lossy(line) + "\n")))?;
        out.seal().and_then(|()| out.finish())
    }
}

fn uncommitted(thread: &ThreadInfo, env: &Environment) -> Result<Option<Uncommitted>> {
    let root = &thread.settings.root;
    if !segue_repo::is_checkout(root) || thread.settings.remote_cwd.is_some() {
        return Ok(None);
    }
    let checkout = Checkout::open(root, &toolchain(env)?, env.get("PATH").unwrap_or_default());
    let changes = checkout.and_then(|checkout| {
        checkout.uncommitted(|path| segue_policy::is_secret(path) || is_bundle(&root.join(path)), MAX_PATCH_BYTES)
    });
    changes.map(Some).map_err(|error| Error::internal(format!("cannot gather the uncommitted changes: {error}")))
}

fn is_bundle(path: &Path) -> bool {
    let mut start = [0; MAGIC.len()];
    path.is_file() && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == MAGIC
}
