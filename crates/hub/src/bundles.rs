//! A thread in one file, which can be continued elsewhere.
//!
//! A bundle is JSON lines: a heading, the log, the patch, and last the SHA-256 of all the lines before.

mod export;
mod import;
mod masking;

pub use import::read;
use segue_model::Caveats;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

const MAGIC: &[u8] = br#"{"segueBundle":"#;
/// Raise it when a reader of an earlier version would misread the file, and go on reading the earlier ones.
const VERSION: u32 = 1;
const MAX_BUNDLE_BYTES: u64 = 2 << 30;
/// Room for the largest event, and for the largest patch in base64.
const MAX_LINE_BYTES: u64 = 128 << 20;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Heading {
    segue_bundle: u32,
    #[serde(default)]
    title: String,
    #[serde(flatten)]
    caveats: Caveats,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Trailer {
    /// In base64.
    Patch(String),
    Sha256(String),
}

pub fn hex(digest: Sha256) -> String {
    digest.finalize().iter().map(|byte| format!("{byte:02x}")).collect()
}
