//! Comparing what was heard with what may have been meant.

/// A word of an utterance, in lower case and without punctuation, and where it begins.
#[derive(Debug, Clone)]
pub struct Word {
    pub text: String,
    pub start: usize,
    pub follows_pause: bool,
}

pub fn words(text: &str) -> Vec<Word> {
    let parts = text.split_inclusive(|c: char| !c.is_alphanumeric() && !"'’".contains(c));
    let word = |at: &mut usize, part: &str| {
        let follows_pause = text[..*at].strip_suffix(' ').is_some_and(|before| before.ends_with([',', '.', ':', ';']));
        let text = part.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect();
        Some(Word { text, follows_pause, start: std::mem::replace(at, *at + part.len()) })
    };
    parts.scan(0, word).filter(|word| !word.text.is_empty()).collect()
}

/// Where one word ends and the next begins is what a model hears worst, so letters are compared without it.
pub fn letters(words: &[Word]) -> String {
    words.iter().map(|word| word.text.as_str()).collect()
}

/// Its consonants, with those that sound alike made the same.
pub fn skeleton(letters: &str) -> String {
    let spellings = [("ph", "f"), ("x", "ks"), ("ce", "se"), ("ci", "si"), ("ge", "je"), ("gi", "ji"), ("gh", "")];
    let spelled = spellings.iter().fold(letters.to_owned(), |text, (from, to)| text.replace(from, to));
    let sound = |letter| match letter {
        'c' | 'q' | 'g' => 'k',
        'z' => 's',
        'd' => 't',
        'b' => 'p',
        'v' => 'f',
        'm' => 'n',
        other => other,
    };
    let mut sounds: Vec<_> = spelled.chars().map(sound).collect();
    sounds.dedup();
    sounds.into_iter().filter(|letter| !"aeiouyhw".contains(*letter)).collect()
}

/// From 0 to 1, where 1 is the same letters.
pub fn likeness(heard: &str, meant: &str) -> f64 {
    // Only short things are compared, whatever is passed in.
    if heard.len().abs_diff(meant.len()) > 2 + meant.len() / 2 {
        return 0.0;
    }
    let spelling = strsim::normalized_levenshtein(heard, meant);
    let (theirs, ours) = (skeleton(heard), skeleton(meant));
    if theirs == ours && ours.len() > 1 { spelling.max(0.65 + 0.3 * spelling) } else { spelling }
}

/// The name that the first words sound most like, and how many words that takes.
pub fn leading<'a, T>(words: &[Word], names: &'a [(String, T)]) -> Option<(&'a T, usize)> {
    const CLOSE: f64 = 0.75;
    let tries = names.iter().flat_map(|(name, meaning)| {
        let name = self::words(name);
        let (longest, name) = (words.len().min(name.len() + 2), letters(&name));
        (1..=longest).map(move |taken| (likeness(&letters(&words[..taken]), &name), meaning, taken))
    });
    let best =
        tries.filter(|(score, ..)| *score >= CLOSE).reduce(|best, next| if next.0 > best.0 { next } else { best });
    best.map(|(_, meaning, taken)| (meaning, taken))
}

/// An echo is faint, so its words come out wrong though most of its letters are right.
fn is_garbled(heard: &[Word], spoken: &[Word]) -> bool {
    const ALIKE: f64 = 0.65;
    let (count, heard) = (heard.len(), letters(heard));
    let mut stretches = (count.max(2) - 1..=count + 1).flat_map(|count| spoken.windows(count));
    (10..=100).contains(&heard.len()) && stretches.any(|stretch| likeness(&heard, &letters(stretch)) >= ALIKE)
}

/// What is left of an utterance once the device's own words are taken from its start. Nothing, if it is mostly those.
pub fn without_echo<'a>(text: &'a str, spoken: &[String]) -> Option<&'a str> {
    const RUN: usize = 3;
    const MOSTLY: f64 = 0.6;
    const LOOKED_AT: usize = 400;
    let (heard, spoken) = (words(text), words(segue_model::tail(&spoken.join(" "), 8 * LOOKED_AT)));
    if is_garbled(&heard, &spoken) {
        return None;
    }
    let same = |a: &Word, b: &Word| a.text == b.text || (a.text.len() > 3 && likeness(&a.text, &b.text) >= 0.75);
    let run = |from: usize| heard.iter().zip(&spoken[from..]).take_while(|(a, b)| same(a, b)).count();
    let echoed = (0..spoken.len()).map(run).max().filter(|run| *run >= RUN).unwrap_or(0);
    let rest = &heard[echoed..heard.len().min(echoed + LOOKED_AT)];
    let known = rest.iter().filter(|word| spoken.iter().any(|other| same(word, other))).count();
    let is_own =
        |rest: &&Word| known as f64 >= MOSTLY * heard.iter().filter(|word| word.start >= rest.start).count() as f64;
    rest.first().filter(|first| !is_own(first)).map(|first| &text[if echoed == 0 { 0 } else { first.start }..])
}
