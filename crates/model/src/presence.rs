//! Where the user is, what may reach them, and what goes to which device.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::timeline::Attachment;
use crate::{Millis, PushMessage};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Form {
    #[default]
    Desk,
    Phone,
    /// A browser in screen mode.
    Screen,
    Terminal,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Abilities {
    pub speak: bool,
    pub show: bool,
    pub notify: bool,
}

/// What a browser's tab or a terminal says of itself: when any of it changes, and every 15 s besides.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Report {
    /// An id of its own choosing, which it also gives to `/api/live`.
    pub seat: String,
    pub form: Form,
    pub can: Abilities,
    /// The thread or job that is in view.
    pub looking_at: Option<String>,
    /// How long ago a person last used it, if one has.
    pub idle_ms: Option<u64>,
}

/// One place at which the user can be reached.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Presence {
    pub seat: String,
    /// The id of its device. A terminal has none.
    pub device: Option<String>,
    pub name: String,
    pub only_views: bool,
    pub form: Form,
    pub can: Abilities,
    pub looking_at: Option<String>,
    #[serde(with = "crate::rfc3339::optional")]
    #[schemars(with = "Option<String>")]
    pub used: Option<Millis>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ContentKind {
    Prose,
    Image,
    Diff,
    Ask,
    /// A turn that ended unseen, or a memory that an agent proposes.
    News,
    /// A turn that ended unseen, and not as `done`.
    Failure,
    Digest,
}

/// Something for one seat.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Delivery {
    /// For an ask or news, that of its row in the inbox. One that comes again takes the place of the first.
    pub id: String,
    pub kind: ContentKind,
    pub thread: Option<String>,
    /// What its card says, and where in the app that leads.
    pub card: PushMessage,
    /// Plain words, for speech synthesis.
    pub speech: String,
    pub image: Option<Attachment>,
    /// A unified diff.
    pub patch: Option<String>,
    /// What the seat is to do with it.
    pub how: Abilities,
}

/// A push message that a listener is to send.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Push {
    pub device: String,
    pub message: PushMessage,
}

/// Where something went, and why.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Routed {
    #[serde(with = "crate::rfc3339")]
    #[schemars(with = "String")]
    pub time: Millis,
    pub kind: ContentKind,
    pub thread: Option<String>,
    pub what: String,
    /// The names of the devices.
    pub to: Vec<String>,
    pub why: String,
}

/// For each kind of content, the devices to try in turn: by name, or as `earpiece`, `screen`, `phone`, `desk` or `nearest`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Routes {
    /// Where the agent's words go.
    pub prose: Vec<String>,
    /// Where its images go.
    pub image: Vec<String>,
    /// Where its diffs go.
    pub diff: Vec<String>,
    /// Where an ask's silent card goes, besides the nearest device.
    pub ask: Vec<String>,
}

impl Default for Routes {
    fn default() -> Self {
        let list = |names: &[&str]| names.iter().map(|name| name.to_string()).collect();
        Self {
            prose: list(&["earpiece"]),
            image: list(&["screen", "phone"]),
            diff: list(&["phone", "screen"]),
            ask: list(&["phone"]),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Urgency {
    Asks,
    Failures,
}

/// When the user is not to be disturbed.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Focus {
    /// The hours of each day in which everything is held, such as `22:00-07:00`.
    pub quiet: Option<String>,
    /// The time zone of those hours, in place of the machine's.
    pub zone: Option<String>,
    /// Everything is held until this time, in RFC 3339.
    #[serde(with = "crate::rfc3339::optional")]
    #[schemars(with = "Option<String>")]
    pub until: Option<Millis>,
    /// All projects but the one at this path are held.
    pub project: Option<PathBuf>,
    /// What is never held.
    pub through: Vec<Urgency>,
    /// The device that counts as the nearest whenever it can be reached.
    pub pin: Option<String>,
}

/// What is left out stays. The empty string, or zero, takes a rule away.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct FocusChange {
    pub quiet: Option<String>,
    pub zone: Option<String>,
    pub for_ms: Option<u64>,
    pub project: Option<PathBuf>,
    pub through: Option<Vec<Urgency>>,
    pub pin: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Attention {
    /// The nearest comes first.
    pub present: Vec<Presence>,
    pub focus: Focus,
    /// The rule that holds things back now, in words, and how many it has held.
    pub holding: Option<String>,
    pub held: usize,
    pub routes: Routes,
    /// The thread in hand, whose prose, images and diffs are routed, and to which speech goes.
    pub thread: Option<String>,
    /// The latest come first.
    pub routed: Vec<Routed>,
}
