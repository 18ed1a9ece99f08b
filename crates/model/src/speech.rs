//! What the speech process is asked, and what it answers.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Error;

/// One line of JSON on the speech process's stdin, followed by exactly `bytes` bytes of a recording.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SpeechRequest {
    pub bytes: usize,
    /// Names and words that are likely to be said, the most likely first.
    pub hints: Vec<String>,
    /// Each is heard wherever it is nearly as likely as what else would be: as the whole recording if it ends in a full
    /// stop, and else as its beginning.
    pub phrases: Vec<String>,
    /// A code such as `en`. Without one, the model tells the language.
    pub language: Option<String>,
    /// With no recording, this only loads the model.
    pub warm: bool,
}

/// One line of JSON on its stdout. A request gets any number of `Downloading`, then one `Heard` or `Failed`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum SpeechReply {
    Downloading { file: String, done: u64, total: Option<u64> },
    Heard(Heard),
    Failed { error: Error },
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Heard {
    /// Empty for silence or noise.
    pub text: String,
    /// The length of the recording.
    pub seconds: f32,
    /// From 0 to 1.
    pub confidence: f32,
    /// A code such as `en`. Empty if nothing was said and none was asked for.
    pub language: String,
}
