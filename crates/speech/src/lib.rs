//! Speech to text on the user's own machine, with Whisper.

use std::io::{BufRead, Write};
use std::path::{Path, PathBuf};

use segue_model::{Error, Heard, Result};

pub const DEFAULT_MODEL: &str = "openai/whisper-base";
pub const MAX_SECONDS: u32 = 30 * 60;

#[derive(Debug, Clone)]
pub struct Source {
    pub model: String,
    pub cache: PathBuf,
}

pub fn serve(_: &Source, _: impl BufRead, _: impl Write) -> Result<()> {
    Err(Error::internal("speech is not built yet"))
}

pub fn transcribe_file(
    _: &Source,
    _: &Path,
    _: &[String],
    _: Option<&str>,
    _: &mut dyn FnMut(&str, u64, Option<u64>),
) -> Result<Heard> {
    Err(Error::internal("speech is not built yet"))
}
