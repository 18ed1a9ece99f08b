//! Runs the model on one window, and takes the likeliest token at each step.

use super::decoder::{Memory, Past};
use super::phrases::{self, Phrase};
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

    pub fn read(&self, sound: &Sound, prompt: &[Token], phrases: &[Phrase], language: Option<Token>) -> Reading {
        let language = language.or(sound.language);
        let mut writer = Writer::new(self, sound, &[prompt, &self.vocabulary.opening(language)].concat());
        let own = writer.finish();
        writer.rewind(0);
        let expected = phrases::nearest(&mut writer, phrases, &own.log_odds);
        let expected = expected.map(|phrase| (phrase.tokens.clone(), phrase.is_whole));
        let favoured = expected.filter(|(tokens, _)| !own.tokens.starts_with(tokens)).and_then(|(tokens, is_whole)| {
            let other = tokens.iter().all(|token| writer.write(*token)).then(|| writer.finish())?;
            let goes_on = self.vocabulary.decode(other.tokens.get(tokens.len()..)?).contains(char::is_alphanumeric);
            let [ours, theirs] = [&other, &own].map(|draft| draft.log_odds.iter().sum::<f32>());
            (ours >= theirs - phrases::FAVOUR && !other.looped && !(is_whole && goes_on)).then_some(other.tokens)
        });
        // Whether it is speech at all is judged without favour.
        let confidence = (own.log_odds.iter().sum::<f32>() / own.log_odds.len() as f32).exp();
        let confidence = if confidence.is_nan() { 0.0 } else { confidence.min(1.0) };
        let text = cleanup::spoken(&self.vocabulary.decode(&own.tokens));
        let text = favoured
            .filter(|_| !text.is_empty())
            .map_or(text, |tokens| cleanup::spoken(&self.vocabulary.decode(&tokens)));
        let text = if sound.brief { cleanup::once(&text) } else { text };
        Reading { text, language, confidence, looped: own.looped }
    }
}

/// A transcript, token by token.
pub struct Writer<'a> {
    model: &'a Whisper,
    sound: &'a Sound,
    past: Past,
    opening: usize,
    most: usize,
    tokens: Vec<Token>,
    log_odds: Vec<f32>,
    /// The odds of the first token, and of the next. They are among all tokens, so they are low where the model would
    /// rather have described a sound.
    first: Vec<f32>,
    next: Vec<f32>,
}

struct Draft {
    tokens: Vec<Token>,
    log_odds: Vec<f32>,
    looped: bool,
}

impl<'a> Writer<'a> {
    fn new(model: &'a Whisper, sound: &'a Sound, opening: &[Token]) -> Self {
        let most = (TOKENS_PER_SECOND * (1 + sound.samples / RATE)).min(TEXT_POSITIONS - opening.len());
        let (past, (tokens, log_odds, first, next)) = (model.decoder.start(opening.len() + most), Default::default());
        let mut writer = Self { model, sound, past, opening: opening.len(), most, tokens, log_odds, first, next };
        writer.advance(opening);
        Self { first: writer.next.clone(), ..writer }
    }

    fn advance(&mut self, tokens: &[Token]) {
        let Whisper { decoder, vocabulary, suppressed, .. } = self.model;
        self.next = decoder.advance(&self.sound.memories, &mut self.past, tokens);
        self.next.truncate(vocabulary.end + 1);
        kernels::softmax(&mut self.next, 1.0);
        suppressed.iter().filter(|token| **token < vocabulary.end).for_each(|token| self.next[*token] = 0.0);
    }

    /// After a rewind, only the first token's are known.
    pub fn log_odds_of(&self, token: Token) -> f32 {
        let odds = if self.tokens.is_empty() { &self.first } else { &self.next };
        odds.get(token).map_or(f32::NEG_INFINITY, |odds| odds.ln())
    }

    /// False if there is no more room.
    pub fn write(&mut self, token: Token) -> bool {
        let has_room = self.tokens.len() < self.most;
        if has_room {
            self.log_odds.push(self.log_odds_of(token));
            self.tokens.push(token);
            self.advance(&[token]);
        }
        has_room
    }

    pub fn rewind(&mut self, written: usize) {
        self.tokens.truncate(written);
        self.log_odds.truncate(written);
        self.past.rewind(self.opening + written);
    }

    /// Takes the likeliest token until that is the end.
    fn finish(&mut self) -> Draft {
        let end = self.model.vocabulary.end;
        let (kept, last) = loop {
            let best = |best: (Token, f32), next: (Token, f32)| if next.1 > best.1 { next } else { best };
            let (token, odds) = self.next.iter().copied().enumerate().fold((end, 0.0), best);
            if token == end || !self.write(token) {
                break (self.tokens.len(), (token == end).then(|| odds.ln()));
            }
            if let Some(excess) = cleanup::looping_tail(&self.tokens) {
                break (self.tokens.len() - excess, None);
            }
        };
        let log_odds = self.log_odds[..kept].iter().copied().chain(last).collect();
        Draft { tokens: self.tokens[..kept].to_vec(), log_odds, looped: last.is_none() }
    }
}
