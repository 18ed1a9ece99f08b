//! Runs the model on one window, and takes the likeliest token at each step.

use super::decoder::Memory;
use super::{Context, TEXT_POSITIONS, Token, Whisper, cleanup, kernels};
use crate::RATE;

/// More than anyone says, even in a script that takes several tokens for a letter.
const TOKENS_PER_SECOND: usize = 16;

/// A window, encoded.
pub struct Sound {
    memories: Vec<Memory>,
    samples: usize,
    brief: bool,
    language: Option<Token>,
    /// The model's odds that nobody speaks.
    pub no_speech: f32,
}

pub struct Reading {
    pub text: String,
    pub language: Option<Token>,
    /// The geometric mean of the tokens' odds.
    pub confidence: f32,
    /// The model did not end by itself.
    pub looped: bool,
}

impl Whisper {
    /// It is `brief` if it holds no more than a word or two.
    pub fn listen(&self, samples: &[f32], context: &Context, brief: bool) -> candle_core::Result<Sound> {
        let spectrogram = self.mel.spectrogram(samples, 2 * context.positions.len())?;
        let memories = self.decoder.memorize(&self.encoder.encode(&spectrogram, context)?, context)?;
        // Asked with no prompt, which would sway both answers.
        let mut odds = self.decoder.advance(&memories, &mut self.decoder.start(1), &[self.vocabulary.start]);
        kernels::softmax(&mut odds, 1.0);
        // A word or two can sound like any language, so English has the benefit of the doubt.
        let sure = if brief { 0.9 } else { 0.6 };
        let mut languages = self.vocabulary.languages.keys().copied();
        let language = languages.find(|language| odds[*language] > sure).or(self.vocabulary.token_of("en"));

        Ok(Sound { memories, samples: samples.len(), brief, language, no_speech: odds[self.vocabulary.no_speech] })
    }

    pub fn read(&self, sound: &Sound, prompt: &[Token], language: Option<Token>) -> Reading {
        let language = language.or(sound.language);
        let mut input = [prompt, &self.vocabulary.opening(language)].concat();
        let most = (TOKENS_PER_SECOND * (1 + sound.samples / RATE)).min(TEXT_POSITIONS - input.len());
        let mut past = self.decoder.start(input.len() + most);
        let (mut tokens, mut log_odds, mut looped) = (Vec::new(), Vec::new(), true);
        while tokens.len() < most {
            let (token, odds) = self.likeliest(self.decoder.advance(&sound.memories, &mut past, &input));
            log_odds.push(odds.ln());
            if token == self.vocabulary.end {
                looped = false;
                break;
            }
            tokens.push(token);
            if let Some(excess) = cleanup::looping_tail(&tokens) {
                tokens.truncate(tokens.len() - excess);
                log_odds.truncate(tokens.len());
                break;
            }
            input = vec![token];
        }
        let confidence = (log_odds.iter().sum::<f32>() / log_odds.len() as f32).exp();
        let confidence = if confidence.is_nan() { 0.0 } else { confidence.min(1.0) };
        let text = cleanup::spoken(&self.vocabulary.decode(&tokens));
        let text = if sound.brief { cleanup::once(&text) } else { text };
        Reading { text, language, confidence, looped }
    }

    /// Its odds are among all tokens, so they are low where the model would rather have described a sound.
    fn likeliest(&self, mut odds: Vec<f32>) -> (Token, f32) {
        odds.truncate(self.vocabulary.end + 1);
        kernels::softmax(&mut odds, 1.0);
        for token in self.suppressed.iter().filter(|token| **token < self.vocabulary.end) {
            odds[*token] = 0.0;
        }
        let best = |best: (Token, f32), next: (Token, f32)| if next.1 > best.1 { next } else { best };
        odds.into_iter().enumerate().fold((self.vocabulary.end, 0.0), best)
    }
}
