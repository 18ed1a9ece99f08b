//! Segue as an ACP agent, on stdio and at `/acp`, in both versions.

mod callbacks;
mod content;
mod editor;
mod endpoint;
mod faults;
mod sessions;
mod turns;
