use segue_model::Intent;

use crate::grammar::{Names, Order, Place, after_wake, parse};
use crate::sounds::without_echo;

fn heard(text: &str) -> Order {
    let agents = ["claude", "codex", "gemini", "qwen", "pi"].map(|agent| (agent.to_owned(), agent.to_owned()));
    let places = vec![("web-shop".into(), shop()), ("Fix the login".into(), Place::Thread("t1".into()))];
    parse(text, &Names { agents: agents.into(), places })
}

fn shop() -> Place {
    Place::Project("/web-shop".into())
}

#[test]
fn commands_are_understood_as_a_model_writes_them() {
    for (intent, texts) in [
        (Intent::Needs, "What needs me?|what need's me|Okay, what's waiting?"),
        (Intent::Status, "Status.|STATUS, please|What’s the status?"),
        (Intent::CatchUp, "Catch me up.|Ketch me up"),
        (Intent::Stop, "Stop!|Cancel that."),
        (Intent::Undo, "Undo.|Un-do that"),
        (Intent::Approve, "Approve.|A prove."),
        (Intent::Confirm, "Confirm.|Yes, confirm."),
        (Intent::Deny, "Deny.|Reject it."),
        (Intent::Repeat, "Repeat.|Say that again?"),
        (Intent::Hush, "Stop talking."),
        (Intent::Ignored, "|...| ♪ "),
    ] {
        texts.split('|').for_each(|text| assert_eq!(heard(text), Order::Plain(intent), "{text}"));
    }
    let task =
        |agent: Option<&str>, place, text: &str| Order::Task { agent: agent.map(Into::into), place, text: text.into() };
    let race = Order::Race { agents: vec!["claude".into(), "codex".into()], text: "fix cart.rs.".into() };
    for (text, order) in [
        ("Switch to Code X.", Order::Switch(Ok("codex".into()))),
        ("Use cloud", Order::Switch(Ok("claude".into()))),
        ("Switch agent to Quinn.", Order::Switch(Ok("qwen".into()))),
        ("Switch agent to Bob.", Order::Switch(Err("bob".into()))),
        ("Go to the web shop project.", Order::Go(Ok(shop()))),
        ("Go to thread fix the log in", Order::Go(Ok(Place::Thread("t1".into())))),
        ("Go to project blog.", Order::Go(Err("blog".into()))),
        ("Start a task: Add a README.", task(None, None, "Add a README.")),
        ("Start a task with Gemini in webshop to add tests", task(Some("gemini"), Some(shop()), "add tests")),
        ("New task.", task(None, None, "")),
        ("Race Claude and codecs to fix cart.rs.", race),
        ("Remember this: we deploy on Fridays.", Order::Remember("we deploy on Fridays.".into())),
    ] {
        assert_eq!(heard(text), order, "{text}");
    }
}

#[test]
fn a_sentence_that_only_begins_like_a_command_is_a_prompt() {
    for text in [
        "Stop using unwrap.",
        "Set up.",
        "Improve it.",
        "Remove that.",
        "Undo the change to the README only.",
        "I approve of that design.",
        "Confirm that the tests pass.",
        "Conform.",
        "No, do it.",
        "Done it.",
        "New thread pool should have four workers.",
        "New tasks should go last.",
        "Yes.",
        "Okay.",
        "Go to the definition of total.",
        "Switch to tabs.",
        "Use Claude's approach.",
        "Race conditions in the login need a test.",
        "Remember to run the tests.",
        "Start a test server.",
        "New tests are failing.",
    ] {
        assert_eq!(heard(text), Order::Prompt(text.into()));
    }
}

#[test]
fn the_wake_phrase_must_come_first() {
    assert_eq!(after_wake("Hey, Segway. Status?", "hey Segue"), Some("Status?"));
    assert_eq!(after_wake("Okay segue", "Segue"), Some(""));
    assert_eq!(after_wake("Pass the salt, Segue.", "Segue"), None);
    assert_eq!(after_wake("Sky is blue.", "Segue"), None);
}

#[test]
fn its_own_voice_is_not_the_users() {
    let spoken = ["I fixed two bugs in the cart.".to_owned(), "Say confirm if you want to let it go ahead.".to_owned()];
    for echo in ["I fix two bucks in the", "Confirm.", "the cart. Say confirm", "go ahead"] {
        assert_eq!(without_echo(echo, &spoken), None, "{echo}");
    }
    assert_eq!(without_echo("It sums up rises.", &["It sums the prices.".into()]), None);
    assert_eq!(without_echo("Stop.", &spoken), Some("Stop."));
    assert_eq!(without_echo("I fixed two bugs, now add a test.", &spoken), Some("now add a test."));
    assert_eq!(without_echo("\"Quoted\" words.", &[]), Some("\"Quoted\" words."));
}

#[test]
fn no_text_makes_it_panic() {
    let parts = "go to|the|project|race|and|claude|start a task|with|in|to|remember this|switch agent|please|ok|é|’|好|İ|.|\n|-";
    let parts: Vec<_> = parts.split('|').collect();
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..5000 {
        let mut some = || Vec::from_iter((0..random.usize(..7)).map(|_| parts[random.usize(..parts.len())])).join(" ");
        let (text, other) = (some(), some());
        assert!(after_wake(&text, &other).is_none_or(|rest| text.ends_with(rest)));
        assert!(without_echo(&text, &[other]).is_none_or(|rest| text.ends_with(rest)));
        assert_ne!(heard(&text).intent(), Intent::Confirm);
    }
}

#[test]
fn fuzz_grammar() {
    segue_fuzz::check("grammar", |bytes| {
        // After a bar comes what serves as a wake phrase, as the device's own words, and as a name.
        let input = String::from_utf8_lossy(bytes);
        let (text, other) = input.split_once('|').unwrap_or((&input, "hey segue"));
        let other = segue_model::head(other, 200);
        assert!(after_wake(text, other).is_none_or(|rest| text.ends_with(rest)));
        assert!(without_echo(text, &[other.into()]).is_none_or(|rest| text.ends_with(rest)));
        let names = Names { agents: vec![(other.into(), "a".into())], places: vec![(other.into(), shop())] };
        assert!(crate::grammar::expected(&names, Some(other)).iter().all(|phrase| !phrase.is_empty()));
        let letters = crate::sounds::letters(&crate::sounds::words(text));
        let says = |words: &[&str]| words.iter().any(|word| letters.contains(word));
        for order in [heard(text), parse(text, &names)] {
            match order {
                Order::Prompt(prompt) => assert_eq!(prompt, text.trim()),
                Order::Task { text: rest, .. } | Order::Race { text: rest, .. } | Order::Remember(rest) => {
                    assert!(text.trim_end().ends_with(&rest));
                }
                Order::Plain(Intent::Confirm) => assert!(says(&["confirm"])),
                Order::Plain(Intent::Undo) => assert!(says(&["undo"])),
                Order::Plain(Intent::Stop) => assert!(says(&["stop", "cancel"])),
                Order::Plain(Intent::Deny) => assert!(says(&["deny", "denied", "reject"])),
                _ => {}
            }
        }
    });
}
