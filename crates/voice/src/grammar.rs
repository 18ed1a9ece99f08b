//! What an utterance asks for. A command must be the whole of it, so that "stop using unwrap" is a prompt.

use std::path::PathBuf;

use segue_model::Intent;

use crate::sounds::{Word, leading, letters, likeness, words};

#[derive(Debug, Clone, PartialEq)]
pub enum Place {
    Project(PathBuf),
    Thread(String),
}

/// What can be named, each by the words for it. Of two that sound the same, the first is meant.
#[derive(Default)]
pub struct Names {
    pub agents: Vec<(String, String)>,
    pub places: Vec<(String, Place)>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Order {
    Plain(Intent),
    /// It begins with Segue's own words, which may be an echo or the user's.
    Mingled,
    /// Nothing has that name.
    Go(Result<Place, String>),
    Switch(Result<String, String>),
    Task {
        agent: Option<String>,
        place: Option<Place>,
        text: String,
    },
    Race {
        agents: Vec<String>,
        text: String,
    },
    Remember(String),
    Prompt(String),
}

impl Order {
    pub fn intent(&self) -> Intent {
        match self {
            Self::Plain(intent) => *intent,
            Self::Mingled => Intent::Hush,
            Self::Go(_) => Intent::Go,
            Self::Switch(_) => Intent::Switch,
            Self::Task { .. } => Intent::Task,
            Self::Race { .. } => Intent::Race,
            Self::Remember(_) => Intent::Remember,
            Self::Prompt(_) => Intent::Prompt,
        }
    }
}

const PHRASES: [(Intent, &str); 10] = [
    (Intent::Needs, "what needs me|what needs my attention|whats waiting|what is waiting|does anything need me|inbox"),
    (Intent::Status, "status|whats the status|what is the status|status report|whats running|what is running"),
    (Intent::CatchUp, "catch me up|catch up|what did i miss"),
    (Intent::Stop, "stop|stop it|stop that|stop now|stop working|stop the agent|cancel|cancel that|cancel it"),
    (Intent::Undo, "undo|undo that|undo it|undo the last turn"),
    (Intent::Approve, "approve|approve it|approve that|approved|allow it|allow that"),
    (Intent::Deny, "deny|deny it|deny that|denied|reject|reject it|reject that"),
    (Intent::Repeat, "repeat|repeat that|say that again|say again"),
    (Intent::Hush, "hush|quiet|be quiet|stop talking"),
    (Intent::Confirm, "confirm|confirmed|i confirm|yes confirm|confirm it|confirm that"),
];

/// For the speech model, which hears better what it has just been shown.
pub const KEYWORDS: [&str; 9] =
    ["Status", "Undo", "Approve", "Deny", "Catch me up", "Go to thread", "Switch to", "Start a task", "Race"];
const MOST_EXPECTED: usize = 12;

pub fn capitalized(name: &str) -> String {
    name.chars().take(1).flat_map(char::to_uppercase).chain(name.chars().skip(1)).collect()
}

/// What the speech model is to favour. The word that confirms is not among them: it must be heard as it is.
pub fn expected(names: &Names, wake: Option<&str>) -> Vec<String> {
    let whole = "What needs me.|Status.|Catch me up.|Stop.|Undo.|Approve.|Deny.|Repeat.|Go to thread|Go to project|Remember that";
    let mut phrases: Vec<_> = whole.split('|').chain(["Start a task"]).map(String::from).collect();
    let agents: Vec<_> = names.agents.iter().take(MOST_EXPECTED).map(|(name, _)| capitalized(name)).collect();
    for agent in &agents {
        phrases.extend([format!("Switch to {agent}."), format!("Start a task with {agent}")]);
        phrases.extend(agents.iter().filter(|other| *other != agent).map(|other| format!("Race {agent} and {other}")));
    }
    let short = names.places.iter().filter(|(name, _)| name.split_whitespace().count() <= 2).take(4 * MOST_EXPECTED);
    phrases.extend(short.map(|(name, place)| {
        format!("Go to {} {name}.", if matches!(place, Place::Project(_)) { "project" } else { "thread" })
    }));
    let Some(wake) = wake.map(|wake| capitalized(wake.trim())).filter(|wake| !wake.is_empty()) else { return phrases };
    let woken: Vec<_> =
        phrases.iter().map(|phrase| format!("{wake}, {}", &phrase[..1].to_lowercase()) + &phrase[1..]).collect();
    [phrases, woken].concat()
}

const BEFORE: [&str; 9] = ["ok", "okay", "please", "hey", "uh", "um", "so", "now", "segue"];
const AFTER: [&str; 2] = ["please", "thanks"];
const CLOSE: f64 = 0.8;

/// The words that follow one of these phrases. The longest that fits counts.
fn after<'a>(words: &'a [Word], phrases: &str) -> Option<&'a [Word]> {
    let fits = |phrase: &str| {
        let (count, meant) = (phrase.split(' ').count(), phrase.replace(' ', ""));
        let tries = (count.max(2) - 1..=count + 1).filter(|taken| *taken <= words.len());
        let scored = tries.map(|taken| (likeness(&letters(&words[..taken]), &meant), taken));
        let best = scored.filter(|(score, _)| *score == 1.0 || (meant.len() > 5 && *score > CLOSE));
        best.max_by(|a, b| a.0.total_cmp(&b.0))
    };
    let best = phrases.split('|').filter_map(fits).max_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
    best.map(|(_, taken)| &words[taken..])
}

fn past<'a>(words: &'a [Word], phrases: &str) -> &'a [Word] {
    after(words, phrases).unwrap_or(words)
}

fn whole<'a, T>(words: &[Word], names: &'a [(String, T)]) -> Option<&'a T> {
    leading(words, names).filter(|(_, taken)| *taken == words.len()).map(|(meaning, _)| meaning)
}

/// What follows the wake phrase, if the utterance begins with it.
pub fn after_wake<'a>(text: &'a str, phrase: &str) -> Option<&'a str> {
    let (heard, names) = (words(text), [(phrase.to_owned(), ())]);
    let fillers = heard.iter().take(2).take_while(|word| BEFORE.contains(&&*word.text)).count();
    let taken = (0..=fillers).find_map(|skipped| Some(skipped + leading(&heard[skipped..], &names)?.1))?;
    Some(heard.get(taken).map_or("", |next| &text[next.start..]))
}

pub fn parse(text: &str, names: &Names) -> Order {
    let all = words(text);
    let start = all.iter().take_while(|word| BEFORE.contains(&&*word.text)).count();
    let end = all.len() - all[start..].iter().rev().take_while(|word| AFTER.contains(&&*word.text)).count();
    let heard = &all[start..end];
    let rest = |words: &[Word]| words.first().map_or("", |first| text[first.start..].trim()).to_owned();
    if all.is_empty() {
        return Order::Plain(Intent::Ignored);
    }
    (plain(heard).map(Order::Plain))
        .or_else(|| switch(heard, names))
        .or_else(|| go(heard, names))
        .or_else(|| task(heard, names, rest))
        .or_else(|| race(heard, names, rest))
        .or_else(|| after(heard, "remember this|remember that").map(|words| Order::Remember(rest(words))))
        .unwrap_or_else(|| Order::Prompt(text.trim().into()))
}

fn plain(heard: &[Word]) -> Option<Intent> {
    let heard = letters(heard);
    let phrases = PHRASES
        .iter()
        .flat_map(|(intent, phrases)| phrases.split('|').map(|phrase| (*intent, phrase.replace(' ', ""))));
    // A near miss of a short word is another word, and nothing but the words themselves answer, stop or undo.
    let is_close = |(intent, phrase, score): &(Intent, String, f64)| {
        *score
            >= if matches!(intent, Intent::Confirm | Intent::Deny | Intent::Stop | Intent::Undo) || phrase.len() < 6 {
                1.0
            } else {
                CLOSE
            }
    };
    let scored = phrases.map(|(intent, phrase)| (intent, phrase.clone(), likeness(&heard, &phrase)));
    scored.filter(is_close).max_by(|a, b| a.2.total_cmp(&b.2)).map(|(intent, ..)| intent)
}

fn said(words: &[Word]) -> String {
    Vec::from_iter(words.iter().map(|word| &*word.text)).join(" ")
}

fn switch(heard: &[Word], names: &Names) -> Option<Order> {
    let agent = |words| whole(words, &names.agents).cloned();
    let named = || after(heard, "switch agent to|switch agents to|switch the agent to|switch to agent|switch agent");
    match after(heard, "switch to|change to|use").and_then(agent) {
        Some(agent) => Some(Order::Switch(Ok(agent))),
        None => named().filter(|words| words.len() <= 2).map(|words| Order::Switch(agent(words).ok_or(said(words)))),
    }
}

fn go(heard: &[Word], names: &Names) -> Option<Order> {
    let target = past(after(heard, "go to|go back to|switch to")?, "the");
    let is_kind = |word: &Word| ["project", "thread"].into_iter().find(|kind| likeness(&word.text, kind) >= CLOSE);
    let (kind, name) = match target {
        [first, name @ ..] if is_kind(first).is_some() => (is_kind(first), name),
        [name @ .., last] if is_kind(last).is_some() => (is_kind(last), name),
        name => (None, name),
    };
    let fits = |place: &Place| kind.is_none_or(|kind| (kind == "project") == matches!(place, Place::Project(_)));
    let places: Vec<_> = names.places.iter().filter(|(_, place)| fits(place)).cloned().collect();
    match whole(name, &places) {
        Some(place) => Some(Order::Go(Ok(place.clone()))),
        None => (kind.is_some() && name.len() <= 3).then(|| Order::Go(Err(said(name)))),
    }
}

fn task(heard: &[Word], names: &Names, rest: impl Fn(&[Word]) -> String) -> Option<Order> {
    // "New thread pool" and "new tasks" begin ordinary sentences.
    let is_apart = |words: &&[Word]| {
        words.first().is_none_or(|next| next.follows_pause || after(words, "to|with|on|in|for").is_some())
    };
    let tersely = || after(heard, "start task|new task|start a new thread|new thread").filter(is_apart);
    let mut words = after(heard, "start a task|start a new task").or_else(tersely)?;
    let projects: Vec<_> =
        names.places.iter().filter(|(_, place)| matches!(place, Place::Project(_))).cloned().collect();
    let (mut agent, mut place) = (None, None);
    while let Some(next) = after(words, "with|on|in|for") {
        words = match (leading(next, &names.agents), leading(past(next, "project"), &projects)) {
            (Some((found, taken)), _) if agent.is_none() => {
                agent = Some(found.clone());
                &next[taken..]
            }
            (_, Some((found, taken))) if place.is_none() => {
                place = Some(found.clone());
                &past(next, "project")[taken..]
            }
            _ => break,
        };
    }
    Some(Order::Task { agent, place, text: rest(past(words, "to")) })
}

fn race(heard: &[Word], names: &Names, rest: impl Fn(&[Word]) -> String) -> Option<Order> {
    // The two agents that must follow vouch for a verb that was misheard.
    let verb = || heard.split_first().filter(|(verb, _)| likeness(&verb.text, "race") >= 0.7).map(|(_, rest)| rest);
    let (mut words, mut agents) = (after(heard, "start a race between|start a race with").or_else(verb)?, vec![]);
    while let Some((agent, taken)) = leading(past(words, "and|against|versus"), &names.agents) {
        agents.push(agent.clone());
        words = &past(words, "and|against|versus")[taken..];
    }
    (agents.len() > 1).then(|| Order::Race { agents, text: rest(past(words, "to|on")) })
}
