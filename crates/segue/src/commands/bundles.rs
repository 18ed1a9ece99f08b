//! `export` and `import`. The daemon reads and writes plain files, so a pipe goes through a temporary one.

use std::fs::File;
use std::io::{BufRead, BufReader, IsTerminal, Read, Write};
use std::path::Path;
use std::process::Stdio;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use segue_client::Client;
use segue_model::{BundledPatch, Caveats, Command, Error, Exported, Imported, Result};
use tempfile::NamedTempFile;

use super::{files, history};
use crate::args::{Export, Import};
use crate::{context, stdio, view};

/// A little over what the daemon takes, so that it is the one to name the limit.
const MOST_PIPED_BYTES: u64 = (2 << 30) + 1;

pub async fn export(mut client: Client, Export { thread, output, markdown, json }: Export) -> Result<()> {
    let thread = context::thread(&mut client, thread).await?.id;
    let output = output.filter(|path| path != Path::new("-")).map(|path| context::absolute(&path)).transpose()?;
    let markdown = markdown
        || output.as_ref().and_then(|path| path.extension()).is_some_and(|ending| ending.eq_ignore_ascii_case("md"));
    let failed = |error| {
        Error::usage(format!(
            "cannot write {}: {error}",
            output.as_deref().unwrap_or("a temporary file".as_ref()).display()
        ))
    };
    // Not beside the output, where it would be among the uncommitted changes.
    let draft = NamedTempFile::new().map_err(failed)?;
    let export = |file| Command::Export { thread, file, markdown, env: context::environment() };
    let mut exported: Exported = client.command_into(draft.path(), export).await?;
    match &output {
        Some(path) => deliver(draft, path).map_err(failed)?,
        None => print(draft.path())?,
    }
    exported.file = output.unwrap_or("stdout".into());
    if json {
        return stdio::json(&exported);
    }
    let patch = match exported.patch {
        Some(0) => ", and no uncommitted changes".into(),
        Some(bytes) => format!(" and a patch of {}", view::count(bytes, "byte")),
        None => String::new(),
    };
    view::tell(&format!("Wrote {}{patch} to {}.", view::count(exported.turns, "turn"), exported.file.display()));
    tell_caveats(&exported.caveats);
    view::tell(&format!(
        "Masked known secrets in {}. Others may remain: read it before you share it.",
        view::count(exported.masked, "event")
    ));
    Ok(())
}

fn tell_caveats(Caveats { base, unpushed, left_out, masked_files }: &Caveats) {
    if let Some(base) = base.as_ref().filter(|_| *unpushed > 0) {
        view::tell(&format!(
            "Not in the bundle, and on no remote when it was made: {}, up to {base}.",
            view::count(*unpushed, "commit")
        ));
    }
    for (files, what) in
        [(left_out, "Left out of the patch, as secret or too large"), (masked_files, "With *** in place of a secret")]
    {
        if !files.is_empty() {
            view::tell(&format!("{what}: {}.", segue_model::some_of(files)));
        }
    }
}

/// Replaces a plain file whole or not at all.
pub fn deliver(mut draft: NamedTempFile, path: &Path) -> std::io::Result<()> {
    if path.symlink_metadata().is_ok_and(|found| !found.is_file()) {
        return std::io::copy(&mut draft, &mut File::create(path)?).map(drop);
    }
    let mut copy = NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    std::io::copy(draft.as_file_mut(), copy.as_file_mut())?;
    copy.as_file().sync_data()?;
    copy.persist(path).map(drop).map_err(|failed| failed.error)
}

pub fn print(path: &Path) -> Result<()> {
    let (failed, terminal) = (|error| Error::file("read", path, error), std::io::stdout().is_terminal());
    for line in BufReader::new(File::open(path).map_err(failed)?).split(b'\n') {
        let line = [line.map_err(failed)?, b"\n".into()].concat();
        if terminal { stdio::out(&*view::inert(&String::from_utf8_lossy(&line)))? } else { stdio::out(line)? }
    }
    Ok(())
}

pub async fn import(mut client: Client, Import { file, name, apply, patch, json }: Import) -> Result<()> {
    apply.then(|| context::only_here("--apply")).transpose()?;
    let given = if file == Path::new("-") { "/dev/stdin".into() } else { context::absolute(&file)? };
    let unreadable = |error| Error::usage(format!("cannot read {}: {error}", file.display()));
    let mut copy = None;
    let mut path = given.canonicalize().unwrap_or_default();
    if !path.is_file() {
        let (mut from, to) = (
            File::open(&given).map_err(unreadable)?.take(MOST_PIPED_BYTES),
            copy.insert(NamedTempFile::new().map_err(unreadable)?),
        );
        std::io::copy(&mut from, to).map_err(unreadable)?;
        path = to.path().into();
    }
    let (mut changes, mut base) = (vec![], None);
    if apply || patch {
        let BundledPatch { base64, caveats } = client.command_on(&path, |file| Command::BundledPatch { file }).await?;
        changes = STANDARD.decode(base64).map_err(Error::internal)?;
        if patch {
            tell_caveats(&caveats);
            return files::print_patch(&changes);
        }
        base = caveats.base;
    }
    let hint = format!(
        "Nothing was imported. They were made on {}; check that out, or leave out --apply.",
        base.as_deref().unwrap_or("an empty repository")
    );
    git_apply(&changes, true).map_err(|error| error.hint(hint))?;
    let caller = context::caller()?;
    let Imported { thread, patch, caveats } =
        client.command_on(&path, |file| Command::Import { file, name, caller }).await?;
    git_apply(&changes, false)?;
    tell_caveats(&caveats);
    let changes = match (patch, apply) {
        (0, _) => "",
        (_, true) => " Its uncommitted changes were applied.",
        (_, false) => {
            " Its uncommitted changes were not applied: `segue import FILE --patch` prints them, for `git apply`."
        }
    };
    history::introduce(&thread, &format!("Imported {}.{changes}", view::count(thread.turns, "turn")), json.json)
}

/// Git refuses a patch that reaches outside the worktree or into `.git`, and applies all of it or none.
fn git_apply(patch: &[u8], only_check: bool) -> Result<()> {
    if patch.is_empty() {
        return Ok(());
    }
    // In a subdirectory, git would pass over the rest of the patch without a word.
    let root = segue_repo::locate(&context::cwd()?).root;
    let mut git = std::process::Command::new("git");
    git.args(["apply", "--whitespace=nowarn"]).args(only_check.then_some("--check")).current_dir(root);
    let ran = git.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().and_then(|mut git| {
        // If git has stopped reading, its status says why.
        let _ = git.stdin.take().map(|mut stdin| stdin.write_all(patch));
        git.wait_with_output()
    });
    match ran.map_err(|error| Error::internal(format!("cannot run git: {error}")))? {
        output if output.status.success() => Ok(()),
        output => {
            let said =
                String::from_utf8_lossy(&output.stderr).lines().next().unwrap_or_default().replace("error: ", "");
            Err(Error::internal(format!("the bundle's changes do not apply here: {said}")))
        }
    }
}
