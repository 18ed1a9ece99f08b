//! The real binary, daemon and keepers against the scripted agent. `docs/faults.md` maps the known faults to these.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod agents;
mod callbacks;
mod crashes;
mod daemon;
mod errors;
mod framing;
mod outcomes;
mod permissions;
mod processes;
mod room;
mod script;
mod sessions;
mod terminal;
mod threads;
