//! The prompt, from the arguments and from piped input.

use std::io::Read;
use std::path::Path;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags};
use rustix::fs::FileType;
use segue_model::{Error, MAX_PROMPT_BYTES, Result};
use serde_json::Value;

use super::attach;
use crate::{context, view};

/// A pipe that stays silent this long may have been left open by mistake.
const SILENT_PIPE: Duration = Duration::from_secs(3);

/// The typed text with the files that it names, then the attached files, then the piped input.
pub fn content(words: &[String], files: &[String], cwd: &Path) -> Result<Vec<Value>> {
    let typed = Some(words.join(" ")).filter(|typed| typed != "-" && !typed.trim().is_empty());
    // What is attached is read on this machine, wherever the turn runs.
    let cwd = if context::is_afar() { &context::absolute(".".as_ref())? } else { cwd };
    let mut blocks = attach::mentions(typed.as_deref().unwrap_or_default(), cwd)?;
    for file in files {
        blocks.push(attach::file_or_url(file)?);
    }
    if let Some(text) = piped()?.filter(|text| !text.trim().is_empty()) {
        // Agents join the blocks of a prompt with nothing between them.
        let (at, text) = if typed.is_some() { (blocks.len(), format!("\n\n{text}")) } else { (0, text) };
        blocks.insert(at, attach::text(&text));
    }
    if blocks.is_empty() {
        return Err(Error::usage("the prompt is empty")
            .hint("Give it as an argument, or pipe it in: segue run \"fix the failing test\""));
    }
    if blocks.iter().map(|block| block.to_string().len()).sum::<usize>() > MAX_PROMPT_BYTES {
        return Err(Error::usage(format!(
            "the prompt with its attachments is over the limit of {} MiB",
            MAX_PROMPT_BYTES >> 20
        )));
    }
    Ok(blocks)
}

fn piped() -> Result<Option<String>> {
    let stdin = std::io::stdin();
    let kind = rustix::fs::fstat(&stdin).map(|stat| FileType::from_raw_mode(stat.st_mode));
    if !matches!(kind, Ok(FileType::Fifo | FileType::RegularFile | FileType::Socket)) {
        return Ok(None);
    }
    if rustix::event::poll(&mut [PollFd::new(&stdin, PollFlags::IN)], SILENT_PIPE.try_into().ok().as_ref()) == Ok(0) {
        view::tell("Waiting for piped input. If there is none, add </dev/null.");
    }
    let mut bytes = vec![];
    let read = stdin.lock().take(MAX_PROMPT_BYTES as u64 + 1).read_to_end(&mut bytes);
    if read.map_err(|error| Error::usage(format!("cannot read the piped input: {error}")))? > MAX_PROMPT_BYTES {
        return Err(Error::usage(format!("the piped input is over the limit of {} MiB", MAX_PROMPT_BYTES >> 20)));
    }
    let (text, _, damaged) = encoding_rs::UTF_8.decode(&bytes);
    if text.contains('\0') {
        return Err(Error::usage("the piped input is not text"));
    }
    if damaged {
        view::tell("The piped input is not all UTF-8; the bytes that are not were replaced.");
    }
    Ok(Some(text.into_owned()))
}
