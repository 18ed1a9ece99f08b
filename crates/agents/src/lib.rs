//! Everything that depends on which agent is running: how it is found and started, how its session is driven, and how
//! its words are judged. What differs between agents is data, in `presets.toml` and `probed.json`.

mod agent;
mod answers;
mod calls;
mod catalog;
mod content;
mod environment;
mod held;
mod judge;
mod lift;
mod mcp;
mod models;
mod options;
mod own_tools;
mod patch;
mod preset;
mod reset;
mod secrets;
mod session;
mod tokens;

pub use agent::{Agent, Attempt, TOKEN_VARIABLE};
pub use answers::Lesson;
pub use calls::ask_for_tool;
pub use catalog::Catalog;
pub use environment::{digest, fingerprint};
pub use mcp::{has_stand_ins, reveal};
pub use patch::unified_diff;
pub use preset::settings_paths;
pub use secrets::{Masker, conceal, disclose, mask, masked};
pub use session::{Exit, Out, Place, Purpose, Session, Signal, Steering, TRACE_KEYS, Wanted};
pub use tokens::Meter;
