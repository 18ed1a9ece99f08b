use sha2::{Digest, Sha256};

use super::*;
use crate::bundles;

/// Those of Segue's own events that only tell what happened.
const CONVERSATION: [&str; 13] = [
    "briefed",
    "continued",
    "decision",
    "file_written",
    "note",
    "prompt",
    "prompt_edited",
    "redone",
    "steered",
    "switched",
    "turn_ended",
    "turn_started",
    "undone",
];

fn sealed(log: &[u8]) -> Vec<u8> {
    let lines = log.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii_end).filter(|line| !line.is_empty());
    let body = Vec::from_iter([&br#"{"segueBundle":1}"#[..]].into_iter().chain(lines)).join(&b'\n');
    let seal = bundles::hex(Sha256::new().chain_update(&body).chain_update("\n"));
    [body, format!("\n{{\"sha256\":\"{seal}\"}}").into()].concat()
}

fn import(bundle: &[u8]) -> Result<Vec<Spooled>> {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(bundle).unwrap();
    let mut history = History::spooled_to(tempfile::tempfile().unwrap());
    bundles::read(file.path(), |line| history.add_line(line))?;
    Ok(history.finish().expect("what was accepted can be closed").map(Result::unwrap).collect())
}

#[test]
fn fuzz_bundle() {
    segue_fuzz::check("bundle", |log| {
        assert!(import(log).is_err(), "it needs no seal");
        let mut bundle = sealed(log);
        let Ok(events) = import(&bundle) else { return };
        let (mut prompted, mut ended) = (vec![], vec![]);
        for (time, actor, turn, is_own, json) in events {
            let fields: Map<String, Value> = serde_json::from_str(&json).unwrap();
            let kind = fields["type"].as_str().unwrap();
            assert!(time < END_OF_TIME && turn.unwrap_or_default() as usize <= prompted.len() + 1);
            assert!(
                ["seq", "thread", "time", "actor", "turn"].iter().all(|name| !fields.contains_key(*name)),
                "{json}"
            );
            match is_own {
                true => assert!(CONVERSATION.contains(&kind) && serde_json::from_str::<Event>(&json).is_ok(), "{json}"),
                false => assert!(UPDATES.contains(&kind) && actor == Actor::Agent, "{json}"),
            }
            prompted.extend((kind == "prompt").then_some(turn));
            ended.extend((kind == "turn_ended").then_some(turn));
        }
        ended.sort();
        assert_eq!(prompted, ended, "each turn ends once, so that none runs here");

        let at = segue_fuzz::random_of(log).usize(..bundle.len());
        assert!(import(&bundle[..at]).is_err(), "a part passes for the whole");
        bundle[at] ^= 0x40;
        assert!(import(&bundle).is_err(), "damage passes");
    });
}
