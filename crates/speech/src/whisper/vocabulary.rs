//! Between text and tokens. The `tokenizers` crate would add megabytes to the binary for these few lines.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use segue_model::{Error, Result};
use serde::Deserialize;

use super::Token;

/// Each costs time, and the more there are the less each one counts.
const MAX_PROMPT_TOKENS: usize = 96;
const MAX_HINT_BYTES: usize = 80;
/// A model with fewer tokens knows only English.
const MULTILINGUAL_TOKENS: usize = 51_865;

pub struct Vocabulary {
    /// The bytes of each token of text. Those come before all others.
    pieces: Vec<Vec<u8>>,
    tokens: HashMap<Vec<u8>, Token>,
    /// Empty if the model knows only English.
    pub languages: BTreeMap<Token, String>,
    pub start: Token,
    pub end: Token,
    pub no_speech: Token,
    previous: Token,
    transcribe: Token,
    no_timestamps: Token,
}

#[derive(Deserialize)]
struct Tokenizer {
    added_tokens: Vec<Added>,
    model: Model,
}

#[derive(Deserialize)]
struct Added {
    id: Token,
    content: String,
}

#[derive(Deserialize)]
struct Model {
    vocab: HashMap<String, Token>,
}

impl Vocabulary {
    pub fn read(path: &Path, size: usize) -> Result<Self, String> {
        let json = std::fs::read(path).map_err(|error| error.to_string())?;
        let Tokenizer { added_tokens, model } = serde_json::from_slice(&json).map_err(|error| error.to_string())?;
        let added = added_tokens.iter().filter(|added| added.id < size);
        let special: HashMap<&str, Token> =
            added.map(|added| (added.content.trim_matches(['<', '|', '>']), added.id)).collect();
        let named = |name: &str| special.get(name).copied().ok_or_else(|| format!("it has no token <|{name}|>"));
        let end = named("endoftext")?;

        let bytes = bytes_by_letter();
        let spell = |letters: &str| letters.chars().filter_map(|letter| bytes.get(&letter).copied()).collect();
        let text = model.vocab.iter().filter(|(_, token)| **token < end);
        let tokens: HashMap<Vec<u8>, Token> = text.map(|(letters, token)| (spell(letters), *token)).collect();
        let mut pieces = vec![Vec::new(); end];
        for (piece, token) in &tokens {
            pieces[*token].clone_from(piece);
        }
        let is_language = |name: &str| name.len() <= 3 && size >= MULTILINGUAL_TOKENS;
        let languages = special.iter().filter(|(name, _)| is_language(name));
        Ok(Self {
            pieces,
            tokens,
            languages: languages.map(|(code, token)| (*token, (*code).to_owned())).collect(),
            start: named("startoftranscript")?,
            end,
            no_speech: named("nospeech").or_else(|_| named("nocaptions"))?,
            previous: named("startofprev")?,
            transcribe: named("transcribe")?,
            no_timestamps: named("notimestamps")?,
        })
    }

    /// The token for a code such as `en` or `en-GB`. None leaves it to the model.
    pub fn language(&self, tag: Option<&str>) -> Result<Option<Token>> {
        let Some(tag) = tag.filter(|tag| !["", "auto"].contains(tag)) else { return Ok(None) };
        let code = tag.split(['-', '_']).next().unwrap_or(tag).to_lowercase();
        match self.token_of(&code) {
            Some(token) => Ok(Some(token)),
            None if code == "en" => Ok(None),
            None if self.languages.is_empty() => {
                Err(Error::usage(format!("the model knows only English, not `{tag}`")))
            }
            None => {
                Err(Error::usage(format!("the model knows no language `{tag}`")).hint("use a code such as en or de"))
            }
        }
    }

    pub fn token_of(&self, code: &str) -> Option<Token> {
        self.languages.iter().find(|(_, known)| *known == code).map(|(token, _)| *token)
    }

    pub fn code(&self, language: Option<Token>) -> &str {
        language.and_then(|token| self.languages.get(&token)).map_or("en", String::as_str)
    }

    /// As many hints as fit, posing as what was said before.
    pub fn prompt(&self, hints: &[String]) -> Vec<Token> {
        let (mut prompt, mut seen) = (vec![self.previous], HashSet::new());
        let hints = hints.iter().map(|hint| hint.split_whitespace().collect::<Vec<_>>().join(" "));
        for hint in hints.filter(|hint| (1..=MAX_HINT_BYTES).contains(&hint.len()) && seen.insert(hint.clone())) {
            let tokens = self.encode(&format!(" {hint},"));
            if prompt.len() + tokens.len() > MAX_PROMPT_TOKENS {
                break;
            }
            prompt.extend(tokens);
        }
        // A list that ends in a comma would be continued.
        prompt.pop();
        if !prompt.is_empty() {
            prompt.extend(self.encode("."));
        }
        prompt
    }

    /// What comes before a transcript's first word.
    pub fn opening(&self, language: Option<Token>) -> Vec<Token> {
        match language {
            Some(language) => vec![self.start, language, self.transcribe, self.no_timestamps],
            None => vec![self.start, self.no_timestamps],
        }
    }

    pub fn decode(&self, tokens: &[Token]) -> String {
        let bytes: Vec<u8> = tokens.iter().filter_map(|token| self.pieces.get(*token)).flatten().copied().collect();
        String::from_utf8_lossy(&bytes).replace(char::REPLACEMENT_CHARACTER, "")
    }

    /// Byte-pair encoding of each run of letters, digits or signs, with the space before it.
    pub fn encode(&self, text: &str) -> Vec<Token> {
        let kind = |byte: &u8| (byte.is_ascii_alphabetic() || !byte.is_ascii(), byte.is_ascii_digit());
        let words = text.as_bytes().chunk_by(|a, b| *b != b' ' && (*a == b' ' || kind(a) == kind(b)));
        words.flat_map(|word| self.encode_word(word)).collect()
    }

    /// Tokens are numbered in the order in which their pairs merge.
    fn encode_word(&self, word: &[u8]) -> Vec<Token> {
        let mut cuts: Vec<usize> = (0..=word.len()).collect();
        let token = |from: usize, to: usize| self.tokens.get(&word[from..to]).copied();
        while let Some((_, cut)) = (2..cuts.len()).filter_map(|at| Some((token(cuts[at - 2], cuts[at])?, at - 1))).min()
        {
            cuts.remove(cut);
        }
        cuts.windows(2).filter_map(|ends| token(ends[0], ends[1])).collect()
    }
}

/// The file writes a printable byte as itself, and the others as the letters from U+0100 on.
fn bytes_by_letter() -> HashMap<char, u8> {
    let (printable, others): (Vec<u8>, Vec<u8>) =
        (0..=u8::MAX).partition(|byte| matches!(byte, b'!'..=b'~' | 0xA1..=0xAC | 0xAE..));
    printable.into_iter().map(|byte| (char::from(byte), byte)).chain(('\u{100}'..).zip(others)).collect()
}
