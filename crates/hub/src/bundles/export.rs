//! Writing a thread as a bundle or as Markdown, with its secrets masked.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use segue_agents::Masker;
use segue_model::transcript::Fold;
use segue_model::{Environment, Error, Exported, Record, Result, ThreadInfo, markdown};
use segue_repo::{Checkout, Uncommitted};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::{Heading, MAX_BUNDLE_BYTES, Trailer, VERSION, hex};
use crate::Hub;
use crate::snapshots::{MAX_PATCH_BYTES, shown, toolchain};

/// Chunks are joined up to about this size, and then up to the end of a line.
const JOINED_BYTES: usize = 1 << 20;

struct Output<'a> {
    path: &'a Path,
    file: BufWriter<File>,
    digest: Sha256,
    bytes: u64,
}

impl Output<'_> {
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
        let file =
            File::options().write(true).truncate(true).open(path).map_err(|error| Error::file("write", path, error))?;
        let mut out = Output { path, file: BufWriter::new(file), digest: Sha256::new(), bytes: 0 };
        let mut exported =
            Exported { file: path.into(), turns: thread.turns, masked: 0, patch: None, left_out: vec![] };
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
            let changes = uncommitted(&thread, env)?;
            let base = changes.as_ref().and_then(|changes| changes.base.clone());
            out.line(&Heading { segue_bundle: VERSION, title, base })?;
            exported.masked = self.each_masked(&thread, &masker, |event| out.line(&event))?;
            if let Some(Uncommitted { patch, left_out, .. }) = changes {
                let (patch, masked) = masked_patch(&patch, env);
                (exported.patch, exported.masked) = (Some(patch.len()), exported.masked + masked);
                exported.left_out = left_out.iter().map(|path| shown(path)).collect();
                out.line(&Trailer::Patch(STANDARD.encode(patch)))?;
            }
            out.line(&Trailer::Sha256(hex(out.digest.clone())))?;
        }
        let synced = out.file.flush().and_then(|()| out.file.get_ref().sync_data());
        synced.map(|()| exported).map_err(|error| Error::file("write", path, error))
    }

    /// Hands over each event, and counts those that had something masked. A secret may be spread over chunks, so each
    /// run of them becomes one.
    fn each_masked(
        &self,
        thread: &ThreadInfo,
        masker: &Masker,
        mut take: impl FnMut(Value) -> Result<()>,
    ) -> Result<u64> {
        let (mut open, mut masked) = (Vec::<Value>::new(), 0);
        let mut emit = |mut event: Value| {
            masked += u64::from(masker.value(&mut event));
            take(event)
        };
        self.store.each_line(&thread.id, 0..=self.store.last_seq(), |header, line| {
            let Ok(mut event) = serde_json::from_slice::<Value>(line) else { return Ok(()) };
            let Some(new) = chunk_text(&mut event).map(std::mem::take) else {
                // What is not conversation may come in the middle of a word.
                if !matches!(
                    header.kind,
                    "usage_update" | "diagnostic" | "unknown_update" | "session_info_update" | "titled"
                ) {
                    open.drain(..).try_for_each(&mut emit)?;
                }
                return emit(event);
            };
            let same = |run: &Value| {
                ["type", "turn", "messageId", "terminalId", "subagent"].iter().all(|name| run[name] == event[name])
            };
            let at = open.iter().position(same).unwrap_or_else(|| {
                open.push(event.clone());
                open.len() - 1
            });
            let is_long =
                |text: &String| text.len() > JOINED_BYTES && (text.ends_with('\n') || text.len() > 16 * JOINED_BYTES);
            let full = chunk_text(&mut open[at]).is_some_and(|text| {
                text.push_str(&new);
                is_long(text)
            });
            if full || open.len() > 16 { open.drain(..).try_for_each(&mut emit) } else { Ok(()) }
        })?;
        open.into_iter().try_for_each(&mut emit).map(|()| masked)
    }
}

fn chunk_text(event: &mut Value) -> Option<&mut String> {
    let at = match event["type"].as_str()? {
        "agent_message_chunk" | "agent_thought_chunk" => "/content/text",
        "terminal_output_chunk" => "/text",
        _ => return None,
    };
    if let Value::String(text) = event.pointer_mut(at)? { Some(text) } else { None }
}

fn uncommitted(thread: &ThreadInfo, env: &Environment) -> Result<Option<Uncommitted>> {
    let root = &thread.settings.root;
    if !segue_repo::is_checkout(root) || thread.settings.remote_cwd.is_some() {
        return Ok(None);
    }
    let checkout = Checkout::open(root, &toolchain(env)?, env.get("PATH").unwrap_or_default());
    let changes = checkout.and_then(|checkout| checkout.uncommitted(segue_policy::is_secret, MAX_PATCH_BYTES));
    changes.map(Some).map_err(|error| Error::internal(format!("cannot gather the uncommitted changes: {error}")))
}

/// The patch, and how many of its lines were masked. Bytes that are not UTF-8 stay as they are.
fn masked_patch(patch: &[u8], env: &Environment) -> (Vec<u8>, u64) {
    let (masker, mut masked, mut count) = (Masker::for_code(env), Vec::with_capacity(patch.len()), 0);
    for chunk in patch.utf8_chunks() {
        for file in chunk.valid().split_inclusive("\ndiff --git ") {
            // Masking would only ruin a binary file's encoding.
            let text = if file.contains("\nGIT binary patch\n") { file.into() } else { masker.text(file) };
            count += file.lines().zip(text.lines()).filter(|(plain, masked)| plain != masked).count() as u64;
            masked.extend(text.as_bytes());
        }
        masked.extend(chunk.invalid());
    }
    (masked, count)
}
