//! What parsing may cost. The parser backtracks, so each bracket that it cannot close at once multiplies its work.

/// In bytes that are read, for a line and all the lines inside it.
const MAX_EFFORT: usize = 2_000_000;

#[derive(Default)]
pub struct Effort(usize);

impl Effort {
    pub fn spend(&mut self, cost: usize) -> Result<(), String> {
        let total = self.0.saturating_add(cost);
        if total > MAX_EFFORT {
            return Err(format!("its brackets could take over {MAX_EFFORT} steps to read"));
        }
        self.0 = total;
        Ok(())
    }
}

/// Brackets are plain text until a substitution has begun.
pub fn of_word(word: &str) -> usize {
    let begins = |at: &usize| word[at + 1..].starts_with(['(', '{', '[']) && !closes_at_once(&word[at + 1..]);
    word.match_indices('$').map(|(at, _)| at).find(begins).map_or(0, |at| of_nested(&word[at..]))
}

/// The parser of lines tries each `case` twice, and reads the index of whatever begins like `name[`.
pub fn of_tokens(tokens: &[&str]) -> usize {
    let is_indexed =
        |token: &&&str| token.split_once('[').is_some_and(|(name, _)| !name.is_empty() && name.chars().all(is_in_name));
    let cases = tokens.iter().filter(|token| **token == "case").fold(tokens.len(), |cost, _| cost.saturating_mul(2));
    tokens.iter().filter(is_indexed).map(|token| of_nested(token)).fold(cases, usize::saturating_add)
}

/// No closing bracket is trusted, since a quote may hide it: all that do not close at once count as nested.
fn of_nested(text: &str) -> usize {
    let ways = |(at, bracket): (usize, &str)| match bracket {
        _ if closes_at_once(&text[at..]) => 1,
        "{" if text[..at].ends_with('$') => 8,
        "{" => 1,
        // Each form of `${…}` reads the index anew.
        "[" if text[..at].trim_end_matches(is_in_name).ends_with(['{', '!', '#']) => 32,
        _ => 4,
    };
    text.match_indices(['(', '{', '[']).map(ways).fold(text.len(), usize::saturating_mul)
}

fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

fn closes_at_once(from_bracket: &str) -> bool {
    let next = from_bracket[1..].chars().find(|c| "(){}[]'\"`\\".contains(*c));
    matches!((&from_bracket[..1], next), ("(", Some(')')) | ("{", Some('}')) | ("[", Some(']')))
}
