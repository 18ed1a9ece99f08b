//! The W3C `traceparent`.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// The span that new spans hang from.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Parent {
    pub trace_id: u128,
    pub span_id: u64,
    pub sampled: bool,
}

impl fmt::Display for Parent {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "00-{:032x}-{:016x}-{:02x}", self.trace_id, self.span_id, u8::from(self.sampled))
    }
}

impl FromStr for Parent {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        parse(text.trim()).ok_or_else(|| format!("{text:?} is not a W3C traceparent"))
    }
}

impl From<Parent> for String {
    fn from(parent: Parent) -> Self {
        parent.to_string()
    }
}

impl TryFrom<String> for Parent {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

fn parse(text: &str) -> Option<Parent> {
    let mut fields = text.split('-');
    let mut hex = |digits: usize| {
        let lower_hex = |field: &&str| field.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'));
        u128::from_str_radix(fields.next().filter(|field| field.len() == digits).filter(lower_hex)?, 16).ok()
    };
    let (version, trace_id, span_id, flags) = (hex(2)?, hex(32)?, hex(16)?.try_into().ok()?, hex(2)?);
    // A later version may add fields, and must keep these.
    let well_formed = version != 0xff && (version > 0 || fields.next().is_none());
    (well_formed && trace_id != 0 && span_id != 0).then_some(Parent { trace_id, span_id, sampled: flags & 1 == 1 })
}

#[cfg(test)]
mod tests {
    use super::*;

    const IDS: &str = "000000000000000000000000000000ab-00000000000000cd";

    #[test]
    fn it_is_written_and_stored_as_a_traceparent() {
        for (sampled, flags) in [(true, "01"), (false, "00")] {
            let (parent, text) = (Parent { trace_id: 0xab, span_id: 0xcd, sampled }, format!("00-{IDS}-{flags}"));
            assert_eq!((parent.to_string(), text.parse()), (text.clone(), Ok(parent.clone())));
            assert_eq!(serde_json::to_value(&parent).unwrap(), text);
            assert_eq!(serde_json::from_value::<Parent>(text.into()).unwrap(), parent);
        }
    }

    #[test]
    fn later_versions_and_flags_are_read() {
        for (text, sampled) in
            [("00-IDS-03", true), ("00-IDS-02", false), ("01-IDS-01-more", true), (" 00-IDS-01\n", true)]
        {
            assert_eq!(text.replace("IDS", IDS).parse(), Ok(Parent { trace_id: 0xab, span_id: 0xcd, sampled }));
        }
    }

    #[test]
    fn anything_else_is_refused() {
        let shapes =
            ["", "00-IDS", "00-IDS-1", "00-IDS-+1", "00-IDS-é", "00-IDS-01-more", "01-IDS-01more", "ff-IDS-01"];
        let ids = [IDS.replace("ab", "00"), IDS.replace("cd", "00"), IDS.to_uppercase(), IDS[1..].to_owned()];
        for text in
            shapes.map(|shape| shape.replace("IDS", IDS)).into_iter().chain(ids.map(|ids| format!("00-{ids}-01")))
        {
            assert!(text.parse::<Parent>().is_err(), "{text}");
        }
    }
}
