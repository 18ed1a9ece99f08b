//! The prompt, from the arguments and from piped input.

use std::io::Read;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags};
use rustix::fs::FileType;
use segue_model::{Error, MAX_PROMPT_BYTES, Result};
use serde_json::{Value, json};

use crate::view;

/// A pipe that stays silent this long may have been left open by mistake.
const SILENT_PIPE: Duration = Duration::from_secs(3);

pub fn content(words: &[String]) -> Result<Vec<Value>> {
    let typed = Some(words.join(" ")).filter(|typed| typed != "-");
    let texts: Vec<_> = [typed, piped()?].into_iter().flatten().filter(|text| !text.trim().is_empty()).collect();
    if texts.is_empty() {
        return Err(Error::usage("the prompt is empty")
            .hint("Give it as an argument, or pipe it in: segue run \"fix the failing test\""));
    }
    // Agents join the blocks of a prompt with nothing between them.
    let apart = |(at, text): (usize, String)| if at == 0 { text } else { format!("\n\n{text}") };
    Ok(texts.into_iter().enumerate().map(apart).map(|text| json!({"type": "text", "text": text})).collect())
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
