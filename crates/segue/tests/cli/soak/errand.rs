//! One prompt: what the agent is to do, and so what the log must say.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::script::{ask_to_run, call, refuse, say, terminal};

const THOUGHT_BYTES: usize = 4000;
const PRINTED_LINES: usize = 2000;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    Talk,
    /// It says more than a stalled viewer's pipes hold, and now and then more than the daemon keeps for one.
    Flood,
    Command,
    /// It waits for a yes, so it is detached.
    Ask,
    /// The same with nobody to ask, so it runs in the foreground.
    Unanswered,
    Crash,
    /// It crashes, goes on with the other agent, and crashes again.
    Handoff,
    Error,
    Refusal,
    Truncation,
    Silence,
    Overrun,
    FailedCheck,
    /// It goes on until it is cancelled.
    Endless,
}

#[derive(Debug, Clone)]
pub struct Errand {
    /// It is in no other errand.
    pub tag: String,
    pub kind: Kind,
    pub words: usize,
    pub thoughts: usize,
    pub longest_sleep_ms: u64,
}

impl Errand {
    pub fn new(tag: String, kind: Kind, random: &mut Rng) -> Self {
        let words = if kind == Kind::Silence { 0 } else { random.usize(2..60) };
        let thoughts = match kind {
            Kind::Flood if random.u8(..16) == 0 => 800,
            Kind::Flood => 80,
            _ => 0,
        };
        Self { tag, kind, words, thoughts, longest_sleep_ms: random.u64(1..200) }
    }

    pub fn prompt(&self) -> String {
        let speak = |number: usize| {
            let sleep = number.is_multiple_of(5).then(|| json!({"sleep": number as u64 * 37 % self.longest_sleep_ms}));
            [say(&self.word(number))].into_iter().chain(sleep)
        };
        let middle = match self.kind {
            Kind::Flood => vec![json!({"repeat": [self.thoughts, [{"think": "x".repeat(THOUGHT_BYTES)}]]})],
            Kind::Command => {
                let line = format!("echo {} >> ../../commands; seq {PRINTED_LINES}", self.tag);
                vec![call("terminal/create", json!({"command": line})), terminal("wait_for_exit"), terminal("release")]
            }
            Kind::Ask | Kind::Unanswered => vec![ask_to_run("make")],
            _ => vec![],
        };
        let end = match self.kind {
            Kind::Crash | Kind::Handoff => Some(json!({"exit": 3})),
            Kind::Error => Some(refuse(-32603, "it broke")),
            Kind::Refusal => Some(json!({"reply": {"stopReason": "refusal"}})),
            Kind::Truncation => Some(json!({"reply": {"stopReason": "max_tokens"}})),
            Kind::Overrun | Kind::Endless => Some(json!("hang")),
            _ => None,
        };
        let (first, second) = ((0..self.words / 2).flat_map(speak), (self.words / 2..self.words).flat_map(speak));
        Value::from_iter([json!({"stderr": self.tag})].into_iter().chain(first).chain(middle).chain(second).chain(end))
            .to_string()
    }

    /// The tag of the errand whose prompt this is. A brief only quotes prompts, and has none.
    pub fn tag_in(content: &Value) -> Option<String> {
        let tag =
            |block: &Value| Some(block["text"].as_str()?.strip_prefix(r#"[{"stderr":""#)?.split('"').next()?.into());
        content.as_array()?.iter().find_map(tag)
    }

    pub fn flags(&self) -> &'static [&'static str] {
        match self.kind {
            Kind::Command => &["--allow", "all"],
            Kind::Overrun => &["--allow", "read", "--timeout", "1s"],
            Kind::FailedCheck => &["--allow", "read", "--check", "sleep 0.2; false"],
            _ => &["--allow", "read"],
        }
    }

    /// How it ends unless its agent is killed.
    pub fn outcome(&self) -> &'static str {
        match self.kind {
            Kind::Talk | Kind::Flood | Kind::Command | Kind::Ask => "done",
            Kind::Unanswered => "needs_approval",
            Kind::Crash | Kind::Handoff => "crashed",
            Kind::Error => "failed",
            Kind::Refusal => "refused",
            Kind::Truncation => "truncated",
            Kind::Silence => "empty",
            Kind::Overrun => "timed_out",
            Kind::FailedCheck => "check_failed",
            Kind::Endless => "cancelled",
        }
    }

    pub fn legs(&self) -> usize {
        if self.kind == Kind::Handoff { 2 } else { 1 }
    }

    /// Whether Segue may stop it before it has said all.
    pub fn is_cut_short(&self) -> bool {
        matches!(self.kind, Kind::Overrun | Kind::Endless)
    }

    fn word(&self, number: usize) -> String {
        format!("{}/{number} ", self.tag)
    }

    /// The kinds of event that carry its output, where in them that is, and the whole of it for one leg.
    pub fn output(&self) -> [(&'static str, &'static str, String); 3] {
        let printed = (1..=PRINTED_LINES).filter(|_| self.kind == Kind::Command).map(|line| format!("{line}\n"));
        [
            ("agent_message_chunk", "/content/text", (0..self.words).map(|number| self.word(number)).collect()),
            ("agent_thought_chunk", "/content/text", "x".repeat(self.thoughts * THOUGHT_BYTES)),
            ("terminal_output_chunk", "/text", printed.collect()),
        ]
    }
}
