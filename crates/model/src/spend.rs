//! What turns cost, and the most that they may.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Millis;

/// US dollars, kept in millionths so that sums are exact.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(from = "f64", into = "f64")]
pub struct Dollars(pub u64);

impl From<f64> for Dollars {
    fn from(amount: f64) -> Self {
        Self((amount.min(1e9) * 1e6).round() as u64)
    }
}

impl From<Dollars> for f64 {
    fn from(Dollars(millionths): Dollars) -> Self {
        millionths as f64 / 1e6
    }
}

impl fmt::Display for Dollars {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let digits = if self.0 < 100_000 && !self.0.is_multiple_of(10_000) { 4 } else { 2 };
        write!(f, "${:.digits$}", f64::from(*self))
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "serde_json::Value", into = "String")]
#[schemars(with = "String")]
pub enum Budget {
    #[default]
    None,
    Tokens(u64),
    Cost(Dollars),
}

/// What is known to have been spent.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Spent {
    pub tokens: u64,
    pub cost: Dollars,
}

impl std::ops::Add for Spent {
    type Output = Self;

    fn add(self, more: Self) -> Self {
        Self { tokens: self.tokens.saturating_add(more.tokens), cost: Dollars(self.cost.0.saturating_add(more.cost.0)) }
    }
}

impl Budget {
    pub fn is_none(&self) -> bool {
        *self == Self::None
    }

    /// Whether it allows no more than `other` does.
    pub fn is_within(self, other: Self) -> bool {
        match (self, other) {
            (Self::Tokens(own), Self::Tokens(most)) => own <= most,
            (Self::Cost(own), Self::Cost(most)) => own <= most,
            _ => other.is_none(),
        }
    }

    /// What was spent in this budget's own measure, if that is more than it.
    pub fn exceeded_by(self, spent: Spent) -> Option<Self> {
        match self {
            Self::Tokens(most) if spent.tokens > most => Some(Self::Tokens(spent.tokens)),
            Self::Cost(most) if spent.cost > most => Some(Self::Cost(spent.cost)),
            _ => None,
        }
    }
}

impl std::str::FromStr for Budget {
    type Err = String;

    fn from_str(written: &str) -> Result<Self, String> {
        let text = written.to_lowercase().replace([' ', '_'], "");
        let (number, unit) = match text.strip_prefix('$') {
            Some(number) => (number, "$"),
            None => text.split_at(text.find(|c: char| !c.is_ascii_digit() && !".,".contains(c)).unwrap_or(text.len())),
        };
        let wrong = || format!("`{written}` is not a budget such as 2.50usd, 200k (tokens) or none");
        if text == "none" {
            return Ok(Self::None);
        }
        // In `2,50` the comma is a decimal point, which must not make it 250.
        let is_grouped = number.split('.').next().unwrap_or_default().split(',').skip(1).all(|group| group.len() == 3);
        let amount = number.replace(',', "").parse::<f64>().ok();
        let amount = amount.filter(|amount| is_grouped && *amount >= 1e-6 && amount.is_finite()).ok_or_else(wrong)?;
        let tokens = |scale: f64| Ok(Self::Tokens((amount * scale).round().max(1.0) as u64));
        match unit.trim_end_matches("tokens").trim_end_matches("token") {
            "$" | "usd" => Ok(Self::Cost(amount.into())),
            "" if unit.is_empty() && amount < 1000.0 => Ok(Self::Cost(amount.into())),
            "" => tokens(1.0),
            "k" => tokens(1e3),
            "m" => tokens(1e6),
            _ => Err(wrong()),
        }
    }
}

impl TryFrom<serde_json::Value> for Budget {
    type Error = String;

    fn try_from(value: serde_json::Value) -> Result<Self, String> {
        value.as_str().map_or_else(|| value.to_string().parse(), str::parse)
    }
}

impl From<Budget> for String {
    fn from(budget: Budget) -> Self {
        if let Budget::Cost(cost) = budget { format!("${}", f64::from(cost)) } else { budget.to_string() }
    }
}

impl fmt::Display for Budget {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::None => write!(f, "none"),
            Self::Tokens(tokens) => write!(f, "{tokens} tokens"),
            Self::Cost(cost) => cost.fmt(f),
        }
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct UsageQuery {
    /// Only the project that holds this directory.
    pub within: Option<std::path::PathBuf>,
    /// How many days, today included.
    pub days: Option<u32>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct UsageReport {
    pub days: Vec<UsageRow>,
    pub projects: Vec<UsageRow>,
    pub agents: Vec<UsageRow>,
    pub models: Vec<UsageRow>,
    pub limits: Vec<KnownLimit>,
}

/// A sum is absent if no turn told its part, and at least this much if only some did.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct UsageRow {
    pub name: Option<String>,
    pub turns: u64,
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
    pub total_tokens: Option<u64>,
    pub tokens_partial: bool,
    pub cost: Option<Dollars>,
    pub cost_partial: bool,
    pub duration_ms: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct KnownLimit {
    pub agent: String,
    #[serde(with = "crate::rfc3339")]
    #[schemars(with = "String")]
    pub until: Millis,
    /// The agent named that time. Otherwise it is only when Segue will try it again.
    pub stated: bool,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_budget_is_read_as_people_write_it() {
        let cost = Budget::Cost(Dollars(2_500_000));
        for (written, expected) in [
            ("$2.50", cost),
            ("2.5 USD", cost),
            ("2.5", cost),
            ("200K", Budget::Tokens(200_000)),
            ("1,500", Budget::Tokens(1500)),
            ("500 tokens", Budget::Tokens(500)),
            ("None", Budget::None),
        ] {
            assert_eq!((written.parse(), String::from(expected).parse()), (Ok(expected), Ok(expected)), "{written}");
        }
        assert!(["", "0", "2,50", "-1", "5 eur", "$inf"].iter().all(|wrong| wrong.parse::<Budget>().is_err()));
    }
}
