//! Mends the damage that agents do to their own frames.

use std::borrow::Cow;

/// Bad UTF-8 and unpaired surrogate escapes become U+FFFD. Both come from text that was cut in the middle of a
/// character, and a strict parser would drop the whole frame for them.
pub fn mend(bytes: &[u8]) -> Cow<'_, str> {
    let mut text = match std::str::from_utf8(bytes) {
        Ok(text) => Cow::Borrowed(text),
        Err(_) => String::from_utf8_lossy(bytes),
    };
    let mut from = 0;
    while let Some(found) = next_unicode_escape(&text.as_bytes()[from..]) {
        let at = from + found;
        from = at + 2;
        let backslashes = text.as_bytes()[..=at].iter().rev().take_while(|byte| **byte == b'\\').count();
        if backslashes % 2 == 0 {
            continue;
        }
        match (code_unit(&text, at), code_unit(&text, at + 6)) {
            (Some(0xD800..=0xDBFF), Some(0xDC00..=0xDFFF)) => from = at + 12,
            (Some(0xD800..=0xDFFF), _) => text.to_mut().replace_range(at..at + 6, r"\ufffd"),
            _ => {}
        }
    }
    text
}

fn next_unicode_escape(bytes: &[u8]) -> Option<usize> {
    static FINDER: std::sync::LazyLock<memchr::memmem::Finder> =
        std::sync::LazyLock::new(|| memchr::memmem::Finder::new(br"\u"));
    FINDER.find(bytes)
}

fn code_unit(text: &str, at: usize) -> Option<u16> {
    u16::from_str_radix(text.get(at..at + 6)?.strip_prefix(r"\u")?, 16).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_unpaired_surrogates_change() {
        let cases = [
            (r"ok \ud83d", r"ok \ufffd"),
            (r"\uDE00 \ud83d\ud83d\ude00", r"\ufffd \ufffd\ud83d\ude00"),
            (r"\\ud83d \\\ud83d", r"\\ud83d \\\ufffd"),
            (r"\u00e9 \u12", r"\u00e9 \u12"),
        ];
        for (broken, mended) in cases {
            assert_eq!(mend(broken.as_bytes()), mended);
        }
    }
}
