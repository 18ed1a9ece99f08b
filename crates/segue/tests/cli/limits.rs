//! What happens past a limit, and that `docs/limits.md` has them all.

use std::path::{Path, PathBuf};

use serde_json::json;

use crate::room::{Room, assert_has};

fn long(bytes: usize) -> String {
    "x".repeat(bytes)
}

fn nested(levels: usize) -> String {
    format!("{}1{}", r#"{"a":"#.repeat(levels), "}".repeat(levels))
}

#[test]
fn a_refusal_names_the_limit_and_its_value() {
    let room = Room::new().in_git("true");
    room.run(&["-t", "old"], json!("hello")).ends("done", 0);
    let step = "[steps.a]\nrun = 'true'\n";
    let columns = Vec::from_iter((0..50_000).map(|number| format!("c{number}"))).join(",");
    for (name, text) in [
        ("large.toml", format!("{step}#{}", long(1 << 20))),
        ("steps.toml", (0..201).map(|number| format!("[steps.s{number}]\nrun = 'true'\n")).collect()),
        ("name.toml", format!("[steps.{}]\nrun = 'true'", long(41))),
        ("rounds.toml", format!("{step}[steps.b]\nloop = ['a']\ncheck = 'true'\nlimit = 101")),
        ("chain.toml", format!("output = '{{{{ 1{} }}}}'\n{step}", "+1".repeat(100_000))),
        ("row.jsonl", "{\"a\": \"b\"}\n".into()),
        ("rows.jsonl", "\"a\"\n".repeat(100_001)),
        ("wide.csv", format!("{columns}\n{columns}\n")),
        ("schema.json", json!({"title": long(64 << 10)}).to_string()),
        ("heading.segue", json!({"segueBundle": 1, "title": long(8 << 20)}).to_string()),
        ("objects.segue", format!("{{\"segueBundle\":1}}\n[{}0]", "{},".repeat(500_000))),
        (".segue/roles/long.md", long(257 << 10)),
    ] {
        room.write(&format!("project/{name}"), &text);
    }
    let (many, meta) = (["mock"; 17].join(","), json!({"a": long(64 << 10)}).to_string());
    let fallbacks = Vec::from_iter((0..17).map(|number| format!("mock:m{number}"))).join(",");
    let cases: &[(&[&str], &str)] = &[
        (&["run", "-t", &long(101), "hi"], "name is one line of 1 to 100 bytes"),
        (&["rename", "old", "--title", &long(121)], "title is one line of 1 to 120 bytes"),
        (&["devices", "add", &long(101)], "name is one line of 1 to 100 bytes"),
        (&["agents", "add", &long(65), "--", "true"], "up to 64 letters"),
        (&["run", "--role", "long", "hi"], "instructions are over the limit of 256 KiB"),
        (&["run", "--meta", &meta, "hi"], "--meta is over the limit of 64 KiB"),
        (&["run", "--meta", &nested(126), "hi"], "over the limit of 100 levels"),
        (&["run", "--allow-command", &long(64 << 10), "hi"], "flags are over the limit of 64 KiB"),
        (&["run", "--check", &long(8193), "hi"], "a check has 1 byte to 8 KiB"),
        (&["run", "--check", "true", "--retries", "21", "hi"], "--retries is over the limit of 20"),
        (&["run", "--fallback", &fallbacks, "hi"], "more than 16 fallbacks"),
        (&["run", "--mcp-config", "large.toml", "hi"], "at most 1 MiB"),
        (&["search", &long(1001)], "query is over the limit of 1000 bytes"),
        (&["show", &long(100_000)], "over the limit of 60 KiB"),
        (&["memory", "add", &long(4097)], "a memory has at most 4 KiB"),
        (&["race", "-a", &many, "hi"], "a race has 1 to 16 agents"),
        (&["flow", "/dev/zero"], "over the limit of 8 MiB"),
        (&["flow", "large.toml"], "limit of 1 MiB"),
        (&["flow", "steps.toml"], "1 to 200 steps"),
        (&["flow", "name.toml"], "up to 40 letters"),
        (&["flow", "rounds.toml"], "1 to 100 rounds"),
        (&["flow", "chain.toml"], "over the limit of 500 operators"),
        (&["batch", "rows.jsonl"], "up to 100000 rows"),
        (&["batch", "wide.csv", "{{ c1 }}"], "over the limit of 1000 columns"),
        (&["batch", "row.jsonl", "{{ a }}", "--parallel", "257"], "1 to 256 tasks"),
        (&["batch", "row.jsonl", "{{ a }}", "--schema", "schema.json"], "up to 64 KiB"),
        (&["batch", "row.jsonl", "{{ a * 99000000 }}"], "over the limit of 1000000 steps"),
        (&["batch", "row.jsonl", "{{ [a] * 1000001 }}"], "over the limit of 1000000"),
        (&["worker", "--nats", "nats://127.0.0.1:1", "--nats-creds", "/dev/zero"], "at most 1 MiB"),
        (&["import", "heading.segue"], "line 1 is over the limit of 8 MiB"),
        (&["import", "objects.segue"], "line 2 is over the limit of 500000 objects and arrays"),
    ];
    let wrong = cases.iter().map(|(args, expected)| (expected, room.segue(args)));
    let wrong = Vec::from_iter(wrong.filter(|(expected, ran)| ran.code != 2 || !ran.err.contains(**expected)));
    assert!(wrong.is_empty(), "{wrong:#?}");
    room.run(&["-t", "old", "--meta", &nested(99)], json!("hello")).ends("done", 0);
}

#[test]
fn a_message_of_too_many_objects_fails_its_turn() {
    let script = json!([{"repeat": [501, [{"raw": "{},".repeat(1000)}]]}, {"raw": "\n"}, "hang"]);
    assert_has(&Room::new().run(&[], script).ends("failed", 1).detail(), "limit of 500000 objects and arrays");
}

fn sources(dir: &Path) -> Vec<PathBuf> {
    let paths = dir.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let paths = paths.filter(|path| path.file_stem().is_some_and(|name| name != "tests" && name != "whisper"));
    let paths = paths.flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] });
    paths.filter(|path| path.extension().is_some_and(|ending| ending == "rs")).collect()
}

/// Each constant that is a number, as `crate/NAME`, and its value unless that is made of others.
fn constants(crates: &Path) -> Vec<(String, Option<u64>)> {
    let number = |text: &str| text.trim().replace('_', "").parse::<u64>().ok();
    let value = |text: &str| match text.split_once("<<") {
        Some((base, shift)) => Some(number(base)? << number(shift)?),
        None => text.split('*').map(number).product(),
    };
    let mut found = vec![];
    for dir in crates.read_dir().unwrap().map(|entry| entry.unwrap()) {
        for text in sources(&dir.path().join("src")).iter().map(|path| std::fs::read_to_string(path).unwrap()) {
            found.extend(text.lines().filter_map(|line| {
                let (name, rest) = line.split_once("const ")?.1.split_once(": ")?;
                let (kind, written) = rest.strip_suffix(';')?.split_once(" = ")?;
                let name = format!("{}/{name}", dir.file_name().display());
                ["usize", "u64", "u32", "u16", "u8", "i64"].contains(&kind).then(|| (name, value(written)))
            }));
        }
    }
    found
}

/// Each number in the text, and if it has a unit, its bytes instead.
fn amounts(text: &str) -> Vec<u64> {
    let words = Vec::from_iter(text.split(' ').map(|word| word.replace([',', ';', '.'], "")));
    let shift =
        |at: usize| ["KiB", "MiB", "GiB"].iter().position(|unit| words.get(at).is_some_and(|word| word == unit));
    let amount = |at: usize| Some(words[at].parse::<u64>().ok()? << shift(at + 1).map_or(0, |unit| 10 * (unit + 1)));
    (0..words.len()).filter_map(amount).collect()
}

#[test]
fn the_page_of_limits_agrees_with_the_code() {
    let crates = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let (page, constants) = (std::fs::read_to_string(crates.join("../docs/limits.md")).unwrap(), constants(crates));
    let rows = page.lines().filter_map(|line| <[&str; 6]>::try_from(Vec::from_iter(line.split('|'))).ok());
    let cited = Vec::from_iter(
        rows.flat_map(|[_, _, limit, _, names, _]| names.split('`').skip(1).step_by(2).map(move |name| (name, limit))),
    );
    let agree = |(name, limit): &(&str, &str), (own, value): &(String, Option<u64>)| {
        name == own && value.is_none_or(|value| amounts(limit).contains(&value))
    };
    let stale = Vec::from_iter(cited.iter().filter(|row| !constants.iter().any(|constant| agree(row, constant))));
    let limits = constants.iter().filter(|(name, _)| name.contains("/MAX_"));
    let missing = Vec::from_iter(limits.filter(|constant| !cited.iter().any(|row| agree(row, constant))));
    assert!(stale.is_empty() && missing.is_empty(), "docs/limits.md misstates {stale:?}, and lacks {missing:?}");
}
