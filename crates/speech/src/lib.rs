//! Speech to text on the user's own machine, with Whisper.

mod activity;
mod hub;
mod recording;
mod resample;
mod server;
mod transcriber;
mod whisper;

use std::fs::File;
use std::io::{BufRead, Write};
use std::path::{Path, PathBuf};

use segue_model::{Error, Heard, Result};

use crate::hub::Hub;
use crate::transcriber::Transcriber;

pub const DEFAULT_MODEL: &str = "openai/whisper-base";
pub const MAX_SECONDS: u32 = 30 * 60;

/// Samples a second, as Whisper takes them.
const RATE: usize = 16_000;

/// Is told a file's name, how many of its bytes have come, and how many it has.
type Progress<'a> = &'a mut dyn FnMut(&str, u64, Option<u64>);

#[derive(Debug, Clone)]
pub struct Source {
    /// A name on Hugging Face, or a folder.
    pub model: String,
    /// Where downloads are kept.
    pub cache: PathBuf,
}

/// Answers each [`segue_model::SpeechRequest`] until the input ends, and keeps the model loaded in between.
pub fn serve(source: &Source, input: impl BufRead, output: impl Write) -> Result<()> {
    server::serve(Transcriber::new(source.clone(), Hub::from_env()), input, output)
}

/// Judges the recording before it loads or downloads a model.
pub fn transcribe_file(
    source: &Source,
    file: &Path,
    hints: &[String],
    language: Option<&str>,
    progress: &mut dyn FnMut(&str, u64, Option<u64>),
) -> Result<Heard> {
    let failure = |cause: &dyn std::fmt::Display| format!("cannot read {}: {cause}", file.display());
    match file.metadata() {
        Ok(metadata) if metadata.is_file() => {}
        Ok(_) => return Err(Error::usage(failure(&"it is not a regular file"))),
        Err(error) => return Err(Error::not_found(failure(&error))),
    }
    let samples = recording::decode(|| File::open(file).map_err(|error| Error::usage(failure(&error))))?;
    Transcriber::new(source.clone(), Hub::from_env()).transcribe(&samples, hints, &[], language, progress)
}

#[cfg(test)]
mod tests;
