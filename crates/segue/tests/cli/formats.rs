//! What earlier versions stored opens whole. `tests/fixtures/make` wrote each of the fixtures.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::room::{Room, assert_has};
use crate::switching::prompts;

fn fixtures() -> Vec<PathBuf> {
    let all = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").read_dir().unwrap();
    let fixtures: Vec<_> = all.map(|entry| entry.unwrap().path()).filter(|path| path.is_dir()).collect();
    assert!(!fixtures.is_empty());
    fixtures
}

/// Later versions may add fields.
fn keeps(now: &Value, then: &Value) -> bool {
    match (now, then) {
        (Value::Object(_), Value::Object(then)) => then.iter().all(|(name, value)| keeps(&now[name], value)),
        (Value::Array(now), Value::Array(then)) => {
            now.len() == then.len() && now.iter().zip(then).all(|(now, then)| keeps(now, then))
        }
        _ => now == then,
    }
}

#[test]
fn every_stored_home_opens_whole_and_goes_on() {
    for fixture in fixtures() {
        let (room, from) = (Room::empty(), fixture.display());
        room.sh(&format!(
            "mkdir ../home/data; cd ../home/data; gzip -dc '{from}/log.db.gz' >log.db; cp -r '{from}/blobs' ."
        ));
        room.sh(&format!("cp '{from}/config.toml' ../home; ln -s '{}' ../bin/segue", crate::room::SEGUE));
        let then = |listing: &str| -> Vec<Value> {
            serde_json::from_slice(&std::fs::read(fixture.join(format!("{listing}.json"))).unwrap()).unwrap()
        };
        let id = |name: &str| {
            then("threads").iter().find(|row| row["name"] == name).unwrap()["id"].as_str().unwrap().to_owned()
        };
        for listing in ["threads", "jobs", "devices"] {
            let now = room.json(&[listing]);
            for row in then(listing).iter().filter(|row| row["name"] != "cut") {
                assert!(now.as_array().unwrap().iter().any(|now| keeps(now, row)), "{row} is not in {now}");
            }
        }
        let now: Vec<_> =
            then("threads").iter().flat_map(|row| room.log(row["id"].as_str().unwrap()).events()).collect();
        for line in room.sh(&format!("gzip -dc '{from}/events.jsonl.gz'")).lines() {
            let event: Value = serde_json::from_str(line).unwrap();
            assert!(now.iter().any(|now| keeps(now, &event)), "event {} has changed", event["seq"]);
        }
        assert_eq!(room.json(&["search", "zebrafish"]).as_array().unwrap().len(), 3);

        // Its state was read, or the ending would say that Segue had lost track.
        let cut = room.segue(&["wait", &id("cut")]);
        let endings = room.log(&id("cut")).of("turn_ended");
        assert_eq!((&endings[0]["outcome"], endings.len()), (&json!("interrupted"), 2), "{cut:?}");
        assert_has(endings[0]["detail"].as_str().unwrap(), "the machine restarted");

        room.add_agent("new", json!({}));
        room.run(&["-t", &id("kept"), "-a", "new", "--cwd", "."], json!("more")).ends("done", 0);
        assert_has(&prompts(&room)[0], "Grüße.");
    }
}

#[test]
fn every_stored_bundle_imports_with_its_patch() {
    for fixture in fixtures() {
        let room = Room::new().in_git("echo one > file");
        room.ok(&["import", fixture.join("kept.segue").to_str().unwrap(), "-t", "kept", "--apply"]);
        let (log, thread) = (room.log("kept"), room.json(&["threads"])[0].clone());
        assert_eq!(
            (&thread["turns"], &thread["undone"], room.read("project/file")),
            (&json!(3), &json!([3]), "one\ntwo\n".into())
        );
        assert_has(&log.said(), "Grüße.");
        assert_has(&log.out, &"zebrafish ".repeat(200));
    }
}
