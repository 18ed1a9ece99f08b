use std::fmt;

use ureq::http::StatusCode;

use crate::LINK_LOST;
use crate::frame::MAX_MESSAGE_BYTES;

/// Why a bridge stops early. No cause quotes the server, which could repeat a secret.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Failure {
    Connect(String),
    /// The server answered the attempt to connect with this status.
    Refused(StatusCode),
    Lost(String),
    /// Not a lost link, because a new one would meet the same message in the replay.
    TooLarge,
    /// A fault on this side of the link.
    Local(String),
}

impl Failure {
    pub fn status(&self) -> u8 {
        if matches!(self, Self::Lost(_)) { LINK_LOST } else { 1 }
    }

    pub fn connect(cause: impl fmt::Display) -> Self {
        Self::Connect(cause.to_string())
    }

    pub fn lost(cause: impl fmt::Display) -> Self {
        Self::Lost(cause.to_string())
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Connect(cause) => write!(f, "cannot connect to the remote agent: {cause}"),
            Self::Refused(status) => write!(f, "cannot connect to the remote agent: {}", answered(*status)),
            Self::Lost(cause) => write!(f, "lost the link to the remote agent: {cause}"),
            Self::TooLarge => write!(f, "a message is over the limit of {} MiB", MAX_MESSAGE_BYTES >> 20),
            Self::Local(cause) => f.write_str(cause),
        }
    }
}

pub fn answered(status: StatusCode) -> String {
    let note = if status.is_redirection() { ", and redirects are not followed" } else { "" };
    format!("the server answered {status}{note}")
}

pub fn denies_access(status: StatusCode) -> bool {
    matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN)
}
