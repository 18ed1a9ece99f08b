//! The vocabulary that every part of Segue shares. Nothing here does I/O or reads the clock.

mod agent;
mod ask;
pub mod brief;
mod caller;
mod command;
mod delegation;
mod device;
mod draft;
mod editor;
mod error;
mod event;
mod files;
pub mod form;
mod history;
mod home;
mod job;
pub mod markdown;
pub mod media;
mod memory;
mod moving;
mod outcome;
mod presence;
mod project;
mod prompt;
mod query;
mod rule;
mod speech;
mod spend;
mod story;
mod thread;
pub mod timeline;
mod tools;
pub mod transcript;
mod voice;
mod workers;

pub use agent::{AgentRow, Answers, Availability, Capabilities, Checkup, CheckupStep, Login, ModelRow, findings};
pub use ask::{Answer, Ask, AskOption, InboxRow, OpenAsk, OptionKind, UnseenTurn};
pub use caller::{Caller, Environment};
pub use command::{
    Cancelled, Command, MAX_BODY_BYTES, MAX_PROMPT_BYTES, NewAgent, PolicyQuestion, QueueChange, QueuedPrompt, Request,
    Trusted,
};
pub use delegation::{Delegate, Delegation, Parent};
pub use device::{
    About, Access, Credential, DEVICE_HEADER, Device, Invitation, Offer, Pairing, PushMessage, Subscription,
    SubscriptionKeys,
};
pub use draft::{Draft, Drafts};
pub use editor::{FileOffer, FileRequest, Served};
pub use error::{Error, ErrorKind, Result};
pub use event::{Actor, Event, HOME_STREAM, Header, Opening, Record, Topic};
pub use files::{Diff, FileChange, Others, Snapshot, Undid, Undo};
pub use history::{
    BundledPatch, Caveats, Exported, Hit, Imported, Origin, OwnSession, OwnSessions, Prune, Pruned, SearchQuery,
};
pub use home::{DAEMON_SUBCOMMAND, Home, REVIVE_SUBCOMMAND, SPEECH_SUBCOMMAND};
pub use job::{
    Batch, Document, Flow, JobInfo, JobKind, JobResult, JobSpec, Landing, Outline, Plan, Product, Proof, Race,
    ResultsFormat, Standing, StepOutline, Tally, TaskInfo, TaskKind,
};
pub use memory::{Memories, Memory, MemoryKind, MemoryRequest, NewMemory, Proposal};
pub use moving::{Arriving, Bearings, Berth, Departing, Departure, Freight, Manifest, rehomed};
pub use outcome::{Ending, Outcome, Ran, Usage};
pub use presence::{
    Abilities, Attention, ContentKind, Delivery, Focus, FocusChange, Form, Presence, Push, Report, Routed, Routes,
    Urgency,
};
pub use project::{News, ProjectRow, ThreadNews};
pub use prompt::{Accepted, Assignment, Inner, OnAsk, Prompt, Target, Upload, Warmed, Work};
pub use query::{Build, DaemonStatus, EventQuery, Setting, ThreadQuery, ThreadRef};
pub use rule::{Action, Effect, Explanation, Finding, PolicyInfo, Retrial, Rule, Scope, Source, StatedRule};
pub use speech::{Heard, SpeechReply, SpeechRequest};
pub use spend::{Budget, Dollars, KnownLimit, Spent, UsageQuery, UsageReport, UsageRow};
pub use story::Story;
pub use thread::{Allow, Choices, Enforcement, SessionRef, Settings, Status, ThreadInfo, TurnInfo, Worktree, title_of};
pub use tools::{
    Consultation, Consulted, OWN_SERVER, OWN_TOOLS, Passage, Server, ServerRow, Servers, TOOLS_SUBCOMMAND,
};
pub use voice::{Hearing, Intent, Response, Utterance};
pub use workers::{Nats, WorkerRow};

/// Milliseconds since the Unix epoch.
pub type Millis = u64;

/// A century, in milliseconds. Longer durations are cut to this, so that adding one to a time cannot overflow.
pub const LONGEST_DURATION: u64 = 100 * 365 * 24 * 3600 * 1000;

/// The most that one task hands to another, or to a parent.
pub const MAX_OUTPUT_BYTES: usize = 1 << 20;

/// The longest start of `text` that fits in `limit` bytes.
pub fn head(text: &str, limit: usize) -> &str {
    &text[..text.floor_char_boundary(limit)]
}

/// The longest end of `text` that fits in `limit` bytes.
pub fn tail(text: &str, limit: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(limit))..]
}

/// As much of `text` as is worth showing to a person, with a word on what was left out.
pub fn excerpt(text: &str) -> String {
    cut(text, 32 << 10)
}

/// The same for a diff that a person may have to approve.
pub fn patch_excerpt(patch: &str) -> String {
    cut(patch, 512 << 10)
}

fn cut(text: &str, bytes: usize) -> String {
    match head(text, bytes) {
        whole if whole.len() == text.len() => whole.to_owned(),
        start => format!("{start}\n… and {} more bytes\n", text.len() - start.len()),
    }
}

/// A whole number, with commas between its thousands.
pub fn grouped(number: impl std::fmt::Display) -> String {
    number.to_string().as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect::<Vec<_>>().join(",")
}

pub fn count(number: impl std::fmt::Display, noun: &str) -> String {
    let number = grouped(number);
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}

/// The known name that a slip of the fingers would have made this one.
pub fn meant<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = head(typed, 100).to_lowercase();
    let slips = known.into_iter().map(|name| (strsim::osa_distance(&typed, name), name));
    slips.min().filter(|(slips, name)| *slips <= 1 + name.len() / 8).map(|(_, name)| name)
}

/// The first few of a list.
pub fn some_of(names: &[String]) -> String {
    const NAMED: usize = 10;
    let first = names[..names.len().min(NAMED)].join(", ").replace('\n', " ");
    if names.len() > NAMED { format!("{first} and {} more", names.len() - NAMED) } else { first }
}

/// Changes every string in a value.
pub fn each_text(value: &mut serde_json::Value, change: &impl Fn(&mut String)) {
    match value {
        serde_json::Value::String(text) => change(text),
        serde_json::Value::Array(items) => items.iter_mut().for_each(|item| each_text(item, change)),
        serde_json::Value::Object(fields) => fields.values_mut().for_each(|item| each_text(item, change)),
        _ => {}
    }
}

/// Reads a duration as people type it (`10m`, `1h 30m`, or a bare number of seconds), in milliseconds.
pub fn parse_duration(text: &str) -> Result<u64, String> {
    let text = text.trim().to_lowercase();
    let unit = if text.parse::<f64>().is_ok() { "s" } else { "" };
    let duration = humantime::parse_duration(&format!("{text}{unit}"));
    let duration = duration.map_err(|_| format!("`{text}` is not a duration such as 30s, 10m or 2h"))?;
    Ok(duration.as_millis().min(LONGEST_DURATION.into()) as u64)
}

/// The same for a string or a number in a file.
pub fn duration_in(value: &serde_json::Value) -> Result<u64, String> {
    parse_duration(&value.as_str().map_or_else(|| value.to_string(), str::to_owned))
}

pub fn format_duration(millis: u64) -> String {
    humantime::format_duration(std::time::Duration::from_millis(millis)).to_string()
}

/// RFC 3339 in UTC, the form that times take in JSON.
pub mod rfc3339 {
    use std::time::{Duration, UNIX_EPOCH};

    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    pub fn format(time: super::Millis) -> impl std::fmt::Display {
        humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_millis(time))
    }

    pub fn serialize<S: Serializer>(time: &super::Millis, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format(*time))
    }

    /// Reads a time that an agent wrote, in any zone.
    pub fn parse(text: &str) -> Option<super::Millis> {
        let (local, zone) =
            text.split_at(text.rfind(['+', '-']).filter(|at| *at > "2027-01-02".len()).unwrap_or(text.len()));
        let offset = zone.split_once(':').and_then(|(hours, minutes)| {
            let minutes =
                hours.get(1..)?.parse::<u8>().ok().map(i64::from)? * 60 + i64::from(minutes.parse::<u8>().ok()?);
            Some(minutes * if zone.starts_with('-') { -60_000 } else { 60_000 })
        });
        let time = humantime::parse_rfc3339_weak(local).ok()?.duration_since(UNIX_EPOCH).ok()?;
        (time.as_millis() as u64).checked_add_signed(-offset.unwrap_or_default())
    }

    /// The same for a time that may be unknown.
    pub mod optional {
        use serde::{Deserialize, Serialize};

        #[derive(Serialize, Deserialize)]
        struct Time(#[serde(with = "super")] crate::Millis);

        pub fn serialize<S: serde::Serializer>(time: &Option<crate::Millis>, serializer: S) -> Result<S::Ok, S::Error> {
            time.map(Time).serialize(serializer)
        }

        pub fn deserialize<'de, D: serde::Deserializer<'de>>(
            deserializer: D,
        ) -> Result<Option<crate::Millis>, D::Error> {
            Ok(Option::<Time>::deserialize(deserializer)?.map(|time| time.0))
        }
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<super::Millis, D::Error> {
        let time = humantime::parse_rfc3339(&String::deserialize(deserializer)?).map_err(D::Error::custom)?;
        Ok(time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64)
    }
}
