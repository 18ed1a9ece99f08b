//! Browsers, phones and programs that reach the API over TCP, each with a token of its own.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Millis;

/// The header in which a listener hands the daemon the token that a request came with.
pub const DEVICE_HEADER: &str = "segue-device";

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Access {
    /// It can read everything but the settings, and change nothing.
    #[default]
    View,
    /// It can do all that the user can.
    Control,
}

impl std::fmt::Display for Access {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(f)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Device {
    pub id: String,
    pub name: String,
    pub access: Access,
    #[serde(with = "crate::rfc3339")]
    #[schemars(with = "String")]
    pub added: Millis,
    /// Whether it gets push messages.
    #[serde(default)]
    pub push: bool,
}

impl Device {
    pub fn unknown() -> crate::Error {
        crate::Error::new(crate::ErrorKind::Unauthorized, "this device has no token, or one that was revoked")
            .hint("Pair it with `segue ui` or `segue pair`, or get a token with `segue devices add NAME`.")
    }
}

/// The only time that a token is shown.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Credential {
    pub device: Device,
    pub token: String,
}

/// A code that one device can trade for a token.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Offer {
    pub code: String,
    #[serde(with = "crate::rfc3339")]
    #[schemars(with = "String")]
    pub expires: Millis,
}

/// An offer as a phone takes it.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Invitation {
    #[serde(flatten)]
    pub offer: Offer,
    /// Absent while nothing listens that a phone could reach.
    pub url: Option<String>,
    /// The URL's QR code, a row of `1` and `0` to a string, with no margin.
    pub qr: Vec<String>,
}

/// As a browser's `PushSubscription.toJSON()` gives it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Subscription {
    pub endpoint: String,
    pub keys: SubscriptionKeys,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SubscriptionKeys {
    pub p256dh: String,
    pub auth: String,
}

/// What a push message holds. `path` is the place in the app that it opens.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PushMessage {
    pub title: String,
    pub body: String,
    pub tag: String,
    pub path: String,
}

/// What a device needs to know of the listener that it has reached.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct About {
    pub version: String,
    /// Where a command works that names no directory, and the user's home.
    pub cwd: std::path::PathBuf,
    pub home: Option<String>,
    pub device: Device,
    /// The `applicationServerKey` for push, in base64url.
    pub push_key: String,
    /// The certificate is Segue's own, which no phone trusts enough to install the app or take push.
    pub self_signed: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Pairing {
    pub code: String,
    pub name: String,
}
