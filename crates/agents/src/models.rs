//! From what a user types after `-m` to one entry of an agent's catalog.

use segue_config::Tiers;
use segue_model::{Choices, Error, Result};

use crate::options::Choice;
use crate::preset::Preset;

const SUGGESTED: usize = 8;

/// The words that mark each tier in most vendors' names, for a catalog that the preset's do not fit.
const USUAL_TIERS: Tiers<&[&str]> =
    Tiers { fast: &["haiku", "flash-lite", "mini", "nano"], standard: &["sonnet", "flash"], premium: &["opus", "pro"] };

/// How one agent's tiers are chosen.
pub struct Tiering<'a> {
    pub agent: &'a str,
    pub preset: &'a Preset,
    pub configured: &'a Tiers,
}

impl Tiering<'_> {
    /// The name to start an agent with, when it has no catalog to look in.
    pub fn blind(&self, wanted: &str) -> Result<String> {
        let Some(tier) = Choices::tier(wanted) else { return Ok(wanted.to_owned()) };
        self.configured
            .get(tier)
            .clone()
            .or(self.preset.tiers.get(tier).last().cloned())
            .ok_or_else(|| self.untiered(tier, &[]))
    }

    pub fn resolve<'a>(&self, wanted: &str, catalog: &'a [Choice]) -> Result<&'a Choice> {
        let what = format!("{} has no model", self.agent);
        let tier = Choices::tier(wanted).filter(|_| catalog.iter().all(|choice| choice.value != wanted));
        let Some(tier) = tier else { return pick(wanted, catalog, &what) };
        match self.configured.get(tier) {
            Some(name) => pick(name, catalog, &what),
            None => self.by_words(tier, catalog).ok_or_else(|| self.untiered(tier, catalog)),
        }
    }

    /// The newest model of the first family that the catalog has.
    fn by_words<'a>(&self, tier: &str, catalog: &'a [Choice]) -> Option<&'a Choice> {
        let words =
            |tier| self.preset.tiers.get(tier).iter().map(String::as_str).chain(USUAL_TIERS.get(tier).iter().copied());
        let has = |choice: &Choice, word: &str| {
            format!("-{}-", plain(&choice.value).1).contains(&format!("-{}-", plain(word).1))
        };
        // The name of a small model often holds that of a larger one, as flash-lite holds flash.
        let fits = |choice: &&Choice| {
            tier == "fast" || !words("fast").any(|word| has(choice, word) && !words(tier).any(|own| own == word))
        };
        words(tier).find_map(|word| {
            catalog.iter().filter(fits).filter(|choice| has(choice, word)).rev().max_by_key(|choice| age(&choice.value))
        })
    }

    fn untiered(&self, tier: &str, catalog: &[Choice]) -> Error {
        let choices = if catalog.is_empty() { String::new() } else { format!(" It has: {}", names(catalog.iter())) };
        Error::usage(format!("no model of {} is known as {tier}", self.agent))
            .hint(format!("Name one with `segue config set agents.{}.tiers.{tier} MODEL`.{choices}", self.agent))
    }
}

/// The numbers of a version. Larger ones are dates or sizes.
fn age(name: &str) -> Vec<u32> {
    name.split(|c: char| !c.is_ascii_digit())
        .filter_map(|digits| digits.parse().ok())
        .filter(|number| *number < 100)
        .collect()
}

/// A name's vendor, and the rest in one spelling: `anthropic/claude-opus-4.6` and `Opus 4.6` are the same model.
fn plain(name: &str) -> (Option<String>, String) {
    let name = name.trim().to_lowercase();
    let (vendor, model) =
        name.rsplit_once('/').map_or((None, name.as_str()), |(vendor, model)| (Some(vendor.to_owned()), model));
    let words: Vec<_> = model.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    (vendor, words.strip_prefix(&["claude"]).filter(|rest| !rest.is_empty()).unwrap_or(&words).join("-"))
}

/// The one choice that has this value or name, or else the one that has it as a part. `what` starts the error.
pub fn pick<'a>(wanted: &str, choices: &'a [Choice], what: &str) -> Result<&'a Choice> {
    let (vendor, model) = plain(wanted);
    let spellings = |choice: &Choice| {
        let (own_vendor, value) = plain(&choice.value);
        let other_vendor = vendor.is_some() && own_vendor.is_some() && vendor != own_vendor;
        if other_vendor || model.is_empty() { vec![] } else { vec![value, plain(&choice.name).1] }
    };
    // A part that ends in a number must end where the number does, or gpt-5 would be taken for gpt-5.5.
    let holds = |name: &String| {
        let ends_number = |rest: &str| !rest.trim_start_matches('-').starts_with(|c: char| c.is_ascii_digit());
        name.match_indices(&model)
            .any(|(at, _)| !model.ends_with(|c: char| c.is_ascii_digit()) || ends_number(&name[at + model.len()..]))
    };
    let tests: [&dyn Fn(&Choice) -> bool; 3] = [
        &|choice| choice.value.eq_ignore_ascii_case(wanted),
        &|choice| spellings(choice).contains(&model),
        &|choice| spellings(choice).iter().any(holds),
    ];
    for test in tests {
        match choices.iter().filter(|choice| test(choice)).collect::<Vec<_>>()[..] {
            [] => {}
            [only] => return Ok(only),
            ref several => {
                return Err(Error::usage(format!("`{wanted}` could mean {}", names(several.iter().copied()))));
            }
        }
    }
    let mut near: Vec<_> = choices.iter().collect();
    let likeness = |choice: &Choice| strsim::jaro_winkler(&model, &plain(&choice.value).1);
    near.sort_by(|a, b| likeness(b).total_cmp(&likeness(a)));
    Err(Error::usage(format!("{what} `{wanted}`")).hint(format!("The nearest are: {}", names(near.into_iter()))))
}

fn names<'a>(choices: impl Iterator<Item = &'a Choice>) -> String {
    choices.take(SUGGESTED).map(|choice| choice.value.as_str()).collect::<Vec<_>>().join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolve(agent: &str, catalog: &str, wanted: &str) -> String {
        let choice = |entry: &str| {
            let (value, name) = entry.split_once('=').unwrap_or((entry, entry));
            Choice { value: value.into(), name: name.into() }
        };
        let catalog: Vec<_> = catalog.split(',').map(choice).collect();
        let tiering = Tiering { agent, preset: Preset::or_plain(Some(agent)), configured: &Tiers::default() };
        tiering.resolve(wanted, &catalog).map_or_else(|error| error.message, |choice| choice.value.clone())
    }

    #[test]
    fn a_name_is_matched_whole_in_part_and_across_vendor_prefixes() {
        let mixed =
            "anthropic/claude-haiku-4-5,anthropic/claude-opus-4-6,openai/gpt-5.5,openai/gpt-5.5-mini,local:lab-b=lab-b";
        for (wanted, expected) in [
            ("Haiku", "anthropic/claude-haiku-4-5"),
            ("claude-opus-4.6", "anthropic/claude-opus-4-6"),
            ("gpt-5.5", "openai/gpt-5.5"),
            ("lab-b", "local:lab-b"),
            ("gpt", "`gpt` could mean openai/gpt-5.5, openai/gpt-5.5-mini"),
            ("opus-4", "x has no model `opus-4`"),
            ("azure/gpt-5.5", "x has no model `azure/gpt-5.5`"),
            ("--", "x has no model `--`"),
        ] {
            assert_eq!(resolve("x", mixed, wanted), expected);
        }
        assert_eq!(resolve("claude", "default,opus=Opus 5.5", "anthropic/claude-opus-5-5"), "opus");
        assert_eq!(
            resolve("claude", "default,opus=Opus 5.5", "claude-opus-4-6"),
            "claude has no model `claude-opus-4-6`"
        );
    }

    #[test]
    fn a_tier_is_the_newest_of_its_family() {
        let gemini =
            "auto,gemini-3.1-pro-preview,gemini-3-flash-preview,gemini-2.5-pro,gemini-3.8-flash,gemini-3.9-flash-lite";
        let tiers = |agent, catalog| Choices::TIERS.map(|tier| resolve(agent, catalog, tier));
        assert_eq!(tiers("gemini", gemini), ["gemini-3.9-flash-lite", "gemini-3.8-flash", "gemini-3.1-pro-preview"]);
        assert_eq!(
            tiers("codex", "gpt-6.3-astra,gpt-6.2-sol,gpt-6-astra,gpt-6-luna,gpt-5.6-luna"),
            ["gpt-6-luna", "gpt-6.2-sol", "gpt-6.3-astra"]
        );
        assert_eq!(
            tiers("codex", "gpt-5.4,gpt-5.3-codex,gpt-5.1-codex-mini"),
            ["gpt-5.1-codex-mini", "gpt-5.3-codex", "gpt-5.4"]
        );
        assert_eq!(resolve("pi", "lab/a", "fast"), "no model of pi is known as fast");
    }
}
