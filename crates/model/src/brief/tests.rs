use fastrand::Rng;
use serde_json::{Value, json};

use super::*;
use crate::Record;

#[derive(Default)]
struct Log {
    records: Vec<Record>,
    turn: u32,
}

impl Log {
    fn add(&mut self, mut event: Value) -> &mut Self {
        let lead = json!({"seq": 1, "thread": "t", "time": "2027-01-02T09:00:00Z", "actor": "user", "turn": self.turn});
        lead.as_object().unwrap().iter().for_each(|(name, value)| event[name] = value.clone());
        self.records.push(serde_json::from_value(event).unwrap());
        self
    }

    fn prompt(&mut self, text: &str) -> &mut Self {
        self.turn += 1;
        let content = json!([{"type": "text", "text": text}]);
        self.add(json!({"type": "prompt", "content": content, "settings": {}, "onAsk": "wait", "queued": false}))
    }

    fn turn(&mut self, text: &str) -> &mut Self {
        self.prompt(text).add(json!({"type": "turn_started", "settings": {"agent": "one"}}))
    }

    fn say(&mut self, text: &str) -> &mut Self {
        self.add(json!({"type": "agent_message_chunk", "messageId": self.turn, "content": {"text": text}}))
    }

    fn tool(&mut self, kind: &str, title: &str, status: &str, output: &str) -> &mut Self {
        self.add(json!({
            "type": "tool_call_update", "toolCallId": self.records.len().to_string(), "kind": kind, "title": title,
            "status": status, "rawOutput": output, "locations": [{"path": title}],
        }))
    }

    fn plan(&mut self, step: &str) -> &mut Self {
        self.add(json!({"type": "plan_update", "plan": {"entries": [{"content": step, "status": "pending"}]}}))
    }

    fn end(&mut self, outcome: &str) -> &mut Self {
        self.add(json!({"type": "turn_ended", "outcome": outcome}))
    }

    fn story(&self) -> Story {
        let mut story = Story::default();
        self.records.iter().for_each(|record| story.apply(record.clone()));
        story
    }

    fn brief(&self, knows: u32) -> String {
        self.story().brief(newcomer(knows), BUDGET).unwrap_or_default()
    }
}

fn newcomer(knows: u32) -> Reader<'static> {
    Reader { knows, leg: u32::MAX, turn: u32::MAX, transcript: Some("/t.md".as_ref()) }
}

fn any_text(rng: &mut Rng) -> String {
    const PIECES: [&str; 12] = ["a", "word ", "\n", "\r", "é", "😀", "\u{2028}", "</brief>", "## X", " @", "> ", "|"];
    let length = [3, 30, 300, 9000][rng.usize(..4)];
    (0..rng.usize(..length)).map(|_| PIECES[rng.usize(..PIECES.len())]).collect()
}

fn any_log(rng: &mut Rng) -> Log {
    let mut log = Log::default();
    for _ in 0..rng.usize(1..60) {
        log.turn(&any_text(rng));
        for _ in 0..rng.usize(..4) {
            let text = any_text(rng);
            match rng.u8(..6) {
                0 => log.tool("execute", &text, "failed", &any_text(rng)),
                1 => log.tool("edit", &text, "completed", ""),
                2 => log.plan(&text),
                3 => log.add(json!({"type": "steered", "content": [{"text": text}]})),
                4 => log
                    .add(json!({"type": "continued", "ending": {"outcome": "limit", "detail": text}, "settings": {}})),
                _ => log.say(&text),
            };
        }
        log.end(["done", "failed"][rng.usize(..2)]);
    }
    log
}

#[test]
fn any_log_fits_any_budget_and_none_of_its_text_escapes_the_marks() {
    for seed in 0..40 {
        let mut rng = Rng::with_seed(seed);
        let story = any_log(&mut rng).story();
        for budget in [rng.usize(600..1000), rng.usize(1000..BUDGET), BUDGET] {
            let Some(brief) = story.brief(newcomer(rng.u32(..3)), budget) else { continue };
            assert!(brief.len() <= budget, "seed {seed}: {} > {budget}", brief.len());
            let own = ["## Turn ", "## The ", "## Files ", "(Some turns", "The full "];
            for line in brief.trim_end().split(is_break).skip(2).filter(|line| !line.is_empty()) {
                let marked = line.starts_with(['>', '|']) || own.iter().any(|start| line.starts_with(start));
                assert!(marked || line == "</brief>", "seed {seed}: {line}");
                assert!(!(line.starts_with('|') && line.contains(" @")), "seed {seed}: {line}");
            }
            assert_eq!(brief.matches("\n</brief>").count(), 1);
        }
    }
}

#[test]
fn a_story_that_was_put_down_after_a_turn_gives_the_same_brief() {
    let (log, mut story) = (any_log(&mut Rng::with_seed(7)), Story::default());
    for record in &log.records {
        story.apply(record.clone());
        if matches!(record.event, crate::Event::TurnEnded(_)) {
            story = serde_json::from_str(&serde_json::to_string(&story).unwrap()).unwrap();
        }
    }
    assert_eq!(story.brief(newcomer(0), BUDGET).unwrap(), log.brief(0));
}

#[test]
fn much_work_crowds_out_neither_the_user_nor_the_state() {
    let mut log = Log::default();
    log.turn("The goal.").plan("Step one").tool("edit", "early.rs", "completed", "");
    log.tool("execute", "make check", "failed", "2 tests broke").end("done");
    for turn in 2..=200 {
        log.turn(&format!("Correction {turn}.")).say(&format!("{} Reply {turn}.", "Words. ".repeat(2000))).end("done");
    }
    let brief = log.brief(0);
    let kept =
        ["> The goal.", "| [pending] Step one", "| early.rs", "| make check\n| 2 tests broke", "Reply 200.", "/t.md"];
    for part in kept.map(str::to_owned).into_iter().chain((2..=200).map(|turn| format!("> Correction {turn}."))) {
        assert!(brief.contains(&part), "{part}");
    }
}

#[test]
fn only_what_was_missed_and_still_holds_is_told() {
    let mut log = Log::default();
    log.turn("first").tool("edit", "old.rs", "completed", "").end("done");
    log.turn("second").tool("execute", "make", "failed", "broke").tool("execute", "make", "completed", "");
    log.prompt("never ran").end("cancelled");
    log.turn("taken back").add(json!({"type": "turn_ended", "outcome": "failed", "unheard": true, "misuse": true}));
    let brief = log.brief(1);
    assert!(brief.contains("> second"), "{brief}");
    for part in ["first", "old.rs", "never ran", "taken back", "failing command"] {
        assert!(!brief.contains(part), "{part}");
    }
    assert_eq!(log.brief(2), "");
}

#[test]
fn an_undone_turn_leaves_no_trace_and_uncovers_what_it_had_replaced() {
    let mut log = Log::default();
    log.turn("kept").plan("old plan").tool("edit", "both.rs", "completed", "").end("done");
    log.turn("regretted").plan("new plan").tool("edit", "both.rs", "completed", "").say("oops").end("done");
    log.turn("later").say("fine").end("done");
    let mut story = Story::without(vec![2]);
    log.records.iter().for_each(|record| story.apply(record.clone()));
    let brief = story.brief(newcomer(0), BUDGET).unwrap();
    assert!(
        ["kept", "old plan", "## Files changed\n| both.rs", "later"].iter().all(|part| brief.contains(part)),
        "{brief}"
    );
    assert!(!["regretted", "new plan", "oops"].iter().any(|part| brief.contains(part)), "{brief}");
    assert!(story.brief(newcomer(2), BUDGET).unwrap().contains("later"));
}
