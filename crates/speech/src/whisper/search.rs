//! Runs the model on one window, and takes the likeliest token at each step.

use super::decoder::Memory;
use super::mel::HOP;
use super::{TEXT_POSITIONS, Token, Whisper, kernels};
use crate::RATE;

/// More than anyone says, even in a script that takes several tokens for a letter.
const TOKENS_PER_SECOND: usize = 16;
/// A phrase is a loop once its repeats run to this many tokens, and there are three of them.
const LOOP_TOKENS: usize = 16;

/// A window, encoded.
pub struct Sound {
    memories: Vec<Memory>,
    samples: usize,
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
    /// Encodes the samples, padded with silence to the length `context`.
    pub fn listen(&self, samples: &[f32], context: usize) -> candle_core::Result<Sound> {
        let spectrogram = self.mel.spectrogram(samples, context / HOP)?;
        let memories = self.decoder.memorize(&self.encoder.encode(&spectrogram)?)?;
        // Asked with no prompt, which would sway both answers.
        let mut odds = self.decoder.advance(&memories, &mut self.decoder.start(1), &[self.vocabulary.start]);
        kernels::softmax(&mut odds, 1.0);
        let language = self.vocabulary.languages.keys().copied().max_by(|a, b| odds[*a].total_cmp(&odds[*b]));
        Ok(Sound { memories, samples: samples.len(), language, no_speech: odds[self.vocabulary.no_speech] })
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
            if let Some(excess) = looping_tail(&tokens) {
                tokens.truncate(tokens.len() - excess);
                break;
            }
            input = vec![token];
        }
        let confidence = (log_odds.iter().sum::<f32>() / log_odds.len() as f32).exp();
        let confidence = if confidence.is_nan() { 0.0 } else { confidence.min(1.0) };
        Reading { text: spoken(&self.vocabulary.decode(&tokens)), language, confidence, looped }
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

impl Reading {
    /// Whether a word or phrase comes twice in a row.
    pub fn repeats(&self) -> bool {
        let text = self.text.to_lowercase();
        let words: Vec<_> = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
        (1..=words.len() / 2).any(|length| words.windows(2 * length).any(|pair| pair[..length] == pair[length..]))
    }
}

/// How many of the last tokens only repeat a phrase, if they are a loop.
fn looping_tail(tokens: &[Token]) -> Option<usize> {
    (1..=tokens.len() / 3).find_map(|period| {
        let repeated = tokens.iter().rev().zip(tokens.iter().rev().skip(period)).take_while(|(a, b)| a == b).count();
        (repeated >= LOOP_TOKENS.max(2 * period)).then_some(repeated)
    })
}

/// The text without tags such as `[BLANK_AUDIO]`, or nothing if no word is left.
fn spoken(text: &str) -> String {
    let (mut rest, mut kept) = (text, String::new());
    while let Some((before, tag)) = rest.split_once(['[', '(', '*', '♪']) {
        kept += before;
        rest = tag.split_once([']', ')', '*', '♪']).map_or(tag, |(_, after)| after);
    }
    kept += rest;
    let words = kept.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    if kept.contains(char::is_alphanumeric) { words.collect::<Vec<_>>().join(" ") } else { String::new() }
}
