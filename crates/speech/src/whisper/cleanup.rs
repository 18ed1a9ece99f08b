//! Removes what the model writes and nobody said.

use super::Token;

/// A phrase is a loop once its repeats run to this many tokens, and there are three of it.
const LOOP_TOKENS: usize = 16;

/// How many of the last tokens only repeat a phrase, if they are a loop.
pub fn looping_tail(tokens: &[Token]) -> Option<usize> {
    (1..=tokens.len() / 3).find_map(|period| {
        let repeated = tokens.iter().rev().zip(tokens.iter().rev().skip(period)).take_while(|(a, b)| a == b).count();
        (repeated >= LOOP_TOKENS.max(2 * period)).then_some(repeated)
    })
}

/// The text without tags such as `[BLANK_AUDIO]`, or nothing if no word is left.
pub fn spoken(text: &str) -> String {
    let (mut rest, mut kept) = (text, String::new());
    while let Some((before, tag)) = rest.split_once(['[', '(', '*', '♪']) {
        kept += before;
        rest = tag.split_once([']', ')', '*', '♪']).map_or(tag, |(_, after)| after);
    }
    kept += rest;
    let words = kept.split(|letter: char| letter.is_whitespace() || letter.is_control());
    let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    if kept.contains(char::is_alphanumeric) { words.join(" ") } else { String::new() }
}

/// The phrase, if the text is nothing but that phrase again and again. It loses the comma that it took from the hints.
pub fn once(text: &str) -> String {
    let words: Vec<_> = text.split(' ').collect();
    let bare = |word: &&str| word.trim_matches(|letter: char| !letter.is_alphanumeric()).to_lowercase();
    let bare: Vec<_> = words.iter().map(bare).collect();
    let period = (1..=words.len() / 2).find(|period| bare.starts_with(&bare[*period..])).unwrap_or(words.len());
    words[..period].join(" ").trim_end_matches(',').to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loop_is_cut_to_its_first_round() {
        assert_eq!(looping_tail(&[&[9][..], &[1, 2].repeat(9)].concat()), Some(16));
        assert_eq!(looping_tail(&[1, 2].repeat(4)), None);
        assert_eq!(looping_tail(&(0..20).collect::<Vec<_>>().repeat(2)), None);
    }

    #[test]
    fn tags_are_not_words() {
        let texts = [" [BLANK_AUDIO]", "♪ la la ♪", " ...", " (coughs) Go\non. *music*"];
        assert_eq!(texts.map(spoken), ["", "", "", "Go on."]);
    }

    #[test]
    fn only_a_whole_stutter_is_shortened() {
        let texts = ["deny, Deny,", "Go on. Go on. Go", "that is that", "no, no, stop", ""];
        assert_eq!(texts.map(once), ["deny", "Go on.", "that is that", "no, no, stop", ""]);
    }
}
