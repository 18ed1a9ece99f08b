//! The Whisper model.
//!
//! The encoder is bound by arithmetic, and runs on candle's matrix products. The decoder reads all its weights for
//! each token and is bound by memory, so it keeps them in 8 bits.

mod cleanup;
mod config;
mod context;
mod decoder;
mod encoder;
mod kernels;
mod layers;
mod mel;
pub mod phrases;
mod search;
mod vocabulary;
mod weights;

use std::fs;
use std::path::Path;

use segue_model::{Error, Result};

pub use self::config::Config;
pub use self::context::Context;
use self::decoder::Decoder;
use self::encoder::Encoder;
use self::mel::Mel;
pub use self::search::Reading;
use self::vocabulary::Vocabulary;
use self::weights::Weights;

pub const CONFIG: &str = "config.json";
const TOKENIZER: &str = "tokenizer.json";
const WEIGHTS: &str = "model.safetensors";
/// The configuration is first, so that another kind of model is refused before its weights are fetched.
pub const FILES: [&str; 3] = [CONFIG, TOKENIZER, WEIGHTS];

/// The most samples that the model takes at once.
pub const WINDOW: usize = 30 * crate::RATE;
/// The width of an attention head, in every size of the model.
const HEAD: usize = 64;
const SOUND_POSITIONS: usize = 1500;
const TEXT_POSITIONS: usize = 448;

pub type Token = usize;

pub struct Whisper {
    pub vocabulary: Vocabulary,
    suppressed: Vec<Token>,
    mel: Mel,
    encoder: Encoder,
    decoder: Decoder,
}

impl Whisper {
    pub fn load(folder: &Path) -> Result<Self> {
        let unusable = |file: &str, cause: String| {
            let hint = "if it is damaged, remove it: a downloaded model's files are fetched again";
            Error::usage(format!("cannot use {}: {cause}", folder.join(file).display())).hint(hint)
        };
        let config = Config::read(&folder.join(CONFIG)).map_err(|cause| unusable(CONFIG, cause))?;
        let network = || {
            let weights = Weights::open(&folder.join(WEIGHTS))?;
            let (encoder, decoder) =
                rayon::join(|| Encoder::load(&weights, &config), || Decoder::load(&weights, &config));
            Ok((encoder?, decoder?))
        };
        let (network, vocabulary) =
            rayon::join(network, || Vocabulary::read(&folder.join(TOKENIZER), config.vocab_size));
        let (encoder, decoder) = network.map_err(|cause| unusable(WEIGHTS, cause))?;
        Ok(Self {
            vocabulary: vocabulary.map_err(|cause| unusable(TOKENIZER, cause))?,
            suppressed: config.suppress_tokens.unwrap_or_default(),
            mel: Mel::new(config.num_mel_bins).map_err(Error::internal)?,
            encoder,
            decoder,
        })
    }
}

/// Whether the copy of `file` at `path` ends where its own content says that it does.
pub fn is_whole(file: &str, path: &Path) -> bool {
    match file {
        WEIGHTS => Weights::open(path).is_ok(),
        _ => fs::read(path).is_ok_and(|json| serde_json::from_slice::<serde::de::IgnoredAny>(&json).is_ok()),
    }
}
