//! Everything that depends on which agent is running: how it is found and started, how its session is driven, and how
//! its words are judged. What differs between agents is data, in `presets.toml`.

mod calls;
mod catalog;
mod environment;
mod judge;
mod lift;
mod modes;
mod patch;
mod preset;
mod session;

pub use calls::{Intent, Wish};
pub use catalog::{Agent, Catalog};
pub use environment::{fingerprint, mask};
pub use patch::unified_diff;
pub use preset::settings_paths;
pub use session::{Out, Place, Session, Signal};
