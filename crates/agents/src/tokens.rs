//! One turn's tokens, from agents that each count in their own way.

use segue_config::Counting;
use segue_model::{Dollars, Usage};
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Tokens {
    /// The session's total before this turn, or what this turn's chunks have added up to.
    so_far: Option<Usage>,
    session_cost: Option<Dollars>,
    /// Each request reads all of the context. This is its size at those before the latest, summed, and at the latest.
    earlier_contexts: u64,
    context: u64,
    /// A tool call has ended since, so the next size is of another request.
    has_moved_on: bool,
}

/// What an agent has shown of its spending since it was prompted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Meter {
    pub least_tokens: u64,
    pub session_cost: Option<Dollars>,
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
    pub fn begin_turn(&mut self) {
        *self = Self { so_far: self.so_far, ..Self::default() };
    }

    /// A cost of nothing is how an agent says that it does not know the model's price.
    pub fn note(&mut self, context: Option<u64>, cost: &Value) {
        let dollars = cost["amount"].as_f64().filter(|amount| *amount > 0.0 && cost["currency"] == "USD");
        self.session_cost = dollars.map(Dollars::from).or(self.session_cost);
        if let Some(context) = context {
            let earlier = if std::mem::take(&mut self.has_moved_on) { self.context } else { 0 };
            (self.earlier_contexts, self.context) = (self.earlier_contexts.saturating_add(earlier), context);
        }
    }

    pub fn note_tool_call(&mut self) {
        self.has_moved_on = true;
    }

    pub fn meter(&self) -> Meter {
        Meter { least_tokens: self.earlier_contexts.saturating_add(self.context), session_cost: self.session_cost }
    }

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
