//! One turn's tokens, from agents that each count in their own way.

use segue_config::Counting;
use segue_model::Usage;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Tokens {
    /// The session's total before this turn, or what this turn's chunks have added up to.
    so_far: Option<Usage>,
}

fn combine(a: Usage, b: Usage, operation: fn(u64, u64) -> u64) -> Usage {
    Usage {
        input_tokens: operation(a.input_tokens, b.input_tokens),
        output_tokens: operation(a.output_tokens, b.output_tokens),
        total_tokens: operation(a.total_tokens, b.total_tokens),
        partial: false,
    }
}

impl Tokens {
    pub fn add(&mut self, usage: Usage) {
        self.so_far = Some(combine(self.so_far.unwrap_or_default(), usage, u64::saturating_add));
    }

    pub fn of_turn(&self, reply: &Value, counting: Counting, used_tools: bool) -> Option<Usage> {
        let stated = Usage::deserialize(&reply["usage"]).ok();
        match counting {
            Counting::Turn => stated,
            // A count that has gone down was begun afresh.
            Counting::Session => Some(combine(stated?, self.so_far.unwrap_or_default(), |now, before| {
                now.checked_sub(before).unwrap_or(now)
            })),
            Counting::LastRequest => Some(Usage { partial: used_tools, ..stated? }),
            Counting::Chunks => stated.or(self.so_far),
        }
    }

    pub fn end_turn(&mut self, reply: &Value, counting: Counting) {
        self.so_far =
            Usage::deserialize(&reply["usage"]).ok().or(self.so_far).filter(|_| counting == Counting::Session);
    }
}
