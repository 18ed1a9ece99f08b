//! The Agent Client Protocol on the wire: cutting bytes into frames, JSON-RPC, and the messages that each side sends.
//!
//! Payloads stay raw JSON and are read leniently, so an agent that is ahead of us, or a little wrong, still works.

mod fields;
mod framing;
mod nesting;
mod repair;
mod rpc;
mod serving;
mod surface;
pub mod v1;

pub use fields::Fields;
pub use framing::{Frame, FrameTooLarge, Framer, MAX_FRAME_BYTES};
pub use nesting::{MAX_CONTAINERS, has_too_many_containers, is_deeper_than};
pub use rpc::{Message, RequestId, RpcError, code, error, notification, request, result};
pub use serving::Peer;
pub use surface::{AuthMethod, Capabilities, TerminalSignIn, Version, elicitation_reply, permission_reply};
