//! The real binary, daemon and keepers against the scripted agent. `docs/faults.md` maps the known faults to these.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod adoption;
mod agents;
mod bundles;
mod callbacks;
mod capabilities;
mod chat;
mod content;
mod crashes;
mod daemon;
mod errors;
mod failover;
mod forks;
mod framing;
mod http;
mod inbox;
mod models;
mod outcomes;
mod permissions;
mod processes;
mod pty;
mod reuse;
mod room;
mod rules;
mod sandbox;
mod script;
mod search;
mod sessions;
mod setup;
mod steering;
mod switching;
mod terminal;
mod threads;
mod tracing;
mod undo;
mod version_two;
