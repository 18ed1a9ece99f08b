//! The real binary, daemon and keepers against the scripted agent. `docs/faults.md` maps the known faults to these.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod agents;
mod callbacks;
mod capabilities;
mod content;
mod crashes;
mod daemon;
mod errors;
mod failover;
mod framing;
mod http;
mod models;
mod outcomes;
mod permissions;
mod processes;
mod room;
mod script;
mod sessions;
mod setup;
mod steering;
mod switching;
mod terminal;
mod threads;
mod tracing;
mod version_two;
