//! The sizes of a model.

use std::path::Path;

use serde::Deserialize;

use super::{HEAD, Token};

#[derive(Deserialize)]
pub struct Config {
    model_type: String,
    encoder_attention_heads: usize,
    decoder_attention_heads: usize,
    pub d_model: usize,
    pub encoder_layers: usize,
    pub decoder_layers: usize,
    pub num_mel_bins: usize,
    pub vocab_size: usize,
    /// Brackets, notes and the like, with which the model would describe a sound.
    pub suppress_tokens: Option<Vec<Token>>,
}

impl Config {
    pub fn read(path: &Path) -> Result<Self, String> {
        let json = std::fs::read(path).map_err(|error| error.to_string())?;
        let config = serde_json::from_slice(&json).ok().filter(Self::is_whisper);
        config.ok_or_else(|| "it is not a Whisper model".to_owned())
    }

    fn is_whisper(&self) -> bool {
        let heads = self.encoder_attention_heads;
        self.model_type == "whisper"
            && (1..=64).contains(&heads)
            && (self.decoder_attention_heads, self.d_model) == (heads, heads * HEAD)
            && (1..=256).contains(&self.num_mel_bins)
            && (1..=1 << 20).contains(&self.vocab_size)
    }
}
