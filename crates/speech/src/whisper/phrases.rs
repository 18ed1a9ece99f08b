//! Finds the expected phrase that a recording most nearly says. A word or two give the model no context to go by, so
//! it writes "And do." for "Undo.", though it finds the second nearly as likely.

use super::search::Writer;
use super::{Token, Vocabulary};

/// How much less likely than the model's own reading a phrase may be, as a natural logarithm.
pub const FAVOUR: f32 = 4.0;
/// Of two openings that fit, the longer says more.
const PER_TOKEN: f32 = 0.7;
const MOST_STEPS: usize = 48;
const MOST_PHRASES: usize = 2000;
const MAX_PHRASE_BYTES: usize = 100;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Phrase {
    pub tokens: Vec<Token>,
    /// Nothing follows it.
    pub is_whole: bool,
}

pub fn encode(vocabulary: &Vocabulary, texts: &[String]) -> Vec<Phrase> {
    let phrase = |text: &String| Phrase {
        tokens: vocabulary.encode(&format!(" {}", text.trim_end_matches('.').trim())),
        is_whole: text.ends_with('.'),
    };
    let mut phrases: Vec<_> =
        texts.iter().filter(|text| text.len() <= MAX_PHRASE_BYTES).take(MOST_PHRASES).map(phrase).collect();
    phrases.sort();
    phrases
}

struct Search<'a, 'w> {
    writer: &'a mut Writer<'w>,
    /// The logarithm of the odds of each token of the model's own reading.
    own: &'a [f32],
    steps: usize,
    best: Option<(f32, &'a Phrase)>,
}

/// The writer must have written nothing, and is left so.
pub fn nearest<'a>(writer: &'a mut Writer, phrases: &'a [Phrase], own: &'a [f32]) -> Option<&'a Phrase> {
    let mut search = Search { writer, own, steps: 0, best: None };
    search.descend(phrases, 0, 0.0);
    search.best.map(|(_, phrase)| phrase)
}

impl<'a> Search<'a, '_> {
    /// What the model's own reading scores over as much of the recording.
    fn par(&self, phrase: &Phrase) -> f32 {
        self.own.iter().take(if phrase.is_whole { usize::MAX } else { phrase.tokens.len() }).sum()
    }

    /// `phrases` share their first `depth` tokens, which the writer has written.
    fn descend(&mut self, phrases: &'a [Phrase], depth: usize, score: f32) {
        let mut branches = vec![];
        for branch in phrases.chunk_by(|a, b| a.tokens.get(depth) == b.tokens.get(depth)) {
            let Some(token) = branch[0].tokens.get(depth) else { continue };
            let score = score + self.writer.log_odds_of(*token);
            branches.extend(
                branch.iter().any(|phrase| score >= self.par(phrase) - FAVOUR).then_some((score, *token, branch)),
            );
        }
        branches.sort_by(|a, b| b.0.total_cmp(&a.0));
        for (score, token, branch) in branches {
            for phrase in branch.iter().filter(|phrase| phrase.tokens.len() == depth + 1) {
                let par = self.par(phrase);
                let merit = score - par + PER_TOKEN * phrase.tokens.len() as f32;
                if score >= par - FAVOUR && self.best.is_none_or(|(best, _)| merit > best) {
                    self.best = Some((merit, phrase));
                }
            }
            if self.steps < MOST_STEPS
                && branch.iter().any(|phrase| phrase.tokens.len() > depth + 1)
                && self.writer.write(token)
            {
                self.steps += 1;
                self.descend(branch, depth + 1, score);
                self.writer.rewind(depth);
            }
        }
    }
}
