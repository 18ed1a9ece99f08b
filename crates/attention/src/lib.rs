//! What reaches the user, on which device and when. It does no I/O, and is told the time.

mod dispatch;
mod focus;
mod narration;
mod piece;
mod prose;
mod route;
#[cfg(test)]
mod tests;

pub use dispatch::{Dispatcher, Sent};
pub use focus::{Hold, check, hold};
pub use narration::Narrator;
pub use piece::{Piece, plainly, wish};
pub use route::{Rules, by_nearness};
