//! These need `espeak-ng` and `sox`, and download `openai/whisper-tiny` once.

mod downloads;
mod hearing;
mod recordings;

use std::path::{Path, PathBuf};
use std::process::Command;

use segue_model::{Heard, Result, SpeechReply, SpeechRequest};

use crate::hub::Hub;
use crate::transcriber::Transcriber;
use crate::{Source, server};

fn tiny() -> Source {
    let home = || Path::new(&std::env::var_os("HOME").unwrap()).join(".cache");
    let cache = std::env::var_os("XDG_CACHE_HOME").map_or_else(home, PathBuf::from);
    Source { model: "openai/whisper-tiny".to_owned(), cache: cache.join("segue-ci/models") }
}

/// The file that a shell line leaves as `name`.
fn made(name: &str, line: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let output = Command::new("sh").args(["-ec", line]).current_dir(&folder).output().unwrap();
    assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
    std::fs::read(folder.path().join(name)).unwrap()
}

fn wav(rate: u32, samples: impl IntoIterator<Item = f32>) -> Vec<u8> {
    let data: Vec<u8> = samples.into_iter().flat_map(|sample| ((sample * 32767.0) as i16).to_le_bytes()).collect();
    let words = |words: &[u32]| words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>();
    let (length, format) = (data.len() as u32, words(&[16, 0x0001_0001, rate, 2 * rate, 0x0010_0002]));
    [b"RIFF", &words(&[36 + length])[..], b"WAVEfmt ", &format, b"data", &words(&[length]), &data].concat()
}

fn framed(request: &SpeechRequest, recording: &[u8]) -> Vec<u8> {
    let request = SpeechRequest { bytes: recording.len(), ..request.clone() };
    [&serde_json::to_vec(&request).unwrap(), &b"\n"[..], recording].concat()
}

/// The last reply to each request, and how the server ended.
fn served(source: &Source, input: &[u8]) -> (Vec<Result<Heard>>, Result<()>) {
    let mut output = Vec::new();
    let ending = server::serve(Transcriber::new(source.clone(), Hub::from_env()), input, &mut output);
    let answer = |line| match serde_json::from_str(line).unwrap() {
        SpeechReply::Downloading { .. } => None,
        SpeechReply::Heard(heard) => Some(Ok(heard)),
        SpeechReply::Failed { error } => Some(Err(error)),
    };
    (std::str::from_utf8(&output).unwrap().lines().filter_map(answer).collect(), ending)
}
