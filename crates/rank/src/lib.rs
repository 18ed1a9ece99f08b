//! BM25 over English stems. Words of other languages match as they are written, and scripts with no spaces by pairs.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use rust_stemmers::{Algorithm, Stemmer};

const SATURATION: f32 = 1.2;
const LENGTH_WEIGHT: f32 = 0.5;
const MAX_QUERY_TERMS: usize = 200;
const COMMON: &str = "a about after all also always an and any are as at be been before but by can could did do does \
    for from had has have how i if in into is it its just let make me more must my never new no not now of on once only or \
    our out please s should so some t than that the their them then there these they this to too up us use used uses using \
    was we were what when where which while who why will with would you your";

/// The words of a text that tell it from others.
#[derive(Debug, Clone, Default)]
pub struct Terms(Vec<u64>);

impl Terms {
    pub fn of(text: &str) -> Self {
        let stemmer = Stemmer::create(Algorithm::English);
        let (mut terms, add) = (vec![], |terms: &mut Vec<u64>, word: &str| {
            let (word, mut hasher) = (word.to_lowercase(), DefaultHasher::new());
            if word.len() > 6 || !COMMON.split(' ').any(|common| common == word) {
                stemmer.stem(&word).hash(&mut hasher);
                terms.push(hasher.finish());
            }
        });
        for word in text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()) {
            add(&mut terms, word);
            parts(word).into_iter().filter(|part| *part != word).for_each(|part| add(&mut terms, part));
        }
        Self(terms)
    }
}

/// The humps of `getUserName`, or the neighbouring pairs of a script with no spaces.
fn parts(word: &str) -> Vec<&str> {
    let letters: Vec<_> = word.char_indices().collect();
    let start = |at: usize| letters.get(at).map_or(word.len(), |(start, _)| *start);
    if letters.iter().any(|(_, c)| ('\u{3040}'..='\u{9fff}').contains(c)) {
        return (1..letters.len()).map(|at| &word[start(at - 1)..start(at + 1)]).collect();
    }
    let humps = (1..letters.len()).filter(|at| letters[*at].1.is_uppercase() && letters[at - 1].1.is_lowercase());
    let cuts: Vec<_> = [0].into_iter().chain(humps.map(start)).chain([word.len()]).collect();
    cuts.windows(2).map(|cut| &word[cut[0]..cut[1]]).collect()
}

#[derive(Debug, Default)]
pub struct Index {
    /// For each term, the texts that have it and how often.
    postings: HashMap<u64, Vec<(u32, u32)>>,
    lengths: Vec<f32>,
}

impl Index {
    pub fn new<'a>(texts: impl IntoIterator<Item = &'a Terms>) -> Self {
        let mut index = Self::default();
        for (Terms(terms), text) in texts.into_iter().zip(0..) {
            index.lengths.push(terms.len() as f32);
            for term in terms {
                let texts = index.postings.entry(*term).or_default();
                match texts.last_mut().filter(|(last, _)| *last == text) {
                    Some((_, count)) => *count += 1,
                    None => texts.push((text, 1)),
                }
            }
        }
        index
    }

    /// The places of the best texts with their scores, the best first.
    pub fn best(&self, query: &Terms, limit: usize) -> Vec<(usize, f32)> {
        let total = self.lengths.len() as f32;
        let usual = (self.lengths.iter().sum::<f32>() / total).max(1.0);
        let (mut scores, mut seen) = (vec![0.0; self.lengths.len()], std::collections::HashSet::new());
        let known = query.0.iter().filter(|term| seen.insert(**term)).filter_map(|term| self.postings.get(term));
        for texts in known.take(MAX_QUERY_TERMS) {
            let rarity = (1.0 + (total - texts.len() as f32 + 0.5) / (texts.len() as f32 + 0.5)).ln();
            for &(text, count) in texts {
                let damping = SATURATION * (1.0 - LENGTH_WEIGHT + LENGTH_WEIGHT * self.lengths[text as usize] / usual);
                scores[text as usize] += rarity * count as f32 * (SATURATION + 1.0) / (count as f32 + damping);
            }
        }
        let mut best: Vec<_> = scores.into_iter().enumerate().filter(|(_, score)| *score > 0.0).collect();
        best.sort_by(|(_, one), (_, other)| f32::total_cmp(other, one));
        best.truncate(limit);
        best
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rare_words_count_in_any_form_and_common_ones_do_not() {
        let texts =
            ["Run the tests with nextest", "The tests of migrations", "getUserName is cached", "数据库用迁移脚本"];
        let index = Index::new(&texts.map(Terms::of));
        let found = |query| index.best(&Terms::of(query), 9).into_iter().map(|(at, _)| at).collect::<Vec<_>>();
        assert_eq!(
            [found("testing a migration"), found("user_name"), found("迁移"), found("with the")],
            [vec![1, 0], vec![2], vec![3], vec![]]
        );
    }
}
