//! The last of what went between Segue and the agent, for finding out what is wrong with one. It is not in the log.

use std::collections::VecDeque;
use std::path::PathBuf;

use bytes::Bytes;
use segue_model::{Environment, Home};
use serde_json::Value;

const KEPT_BYTES: usize = 64 << 10;
const MAX_FILES: usize = 500;
const LINE_BYTES: usize = 8 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Way {
    Sent,
    Received,
}

#[derive(Default)]
pub struct Traffic {
    pieces: VecDeque<(Way, Bytes)>,
    bytes: usize,
}

/// Where a thread's traffic is left when its agent ends.
pub fn file(home: &Home, thread: &str) -> PathBuf {
    home.data_dir().join("wire").join(thread)
}

/// Keeps the files of the latest threads only, since each is as large as a short thread's log.
pub fn forget_old(home: &Home) {
    let mut files: Vec<_> = file(home, "").read_dir().into_iter().flatten().flatten().collect();
    if files.len() > MAX_FILES {
        files.sort_by_cached_key(|file| std::cmp::Reverse(file.metadata().and_then(|file| file.modified()).ok()));
        files[MAX_FILES / 2..].iter().for_each(|file| drop(std::fs::remove_file(file.path())));
    }
}

impl Traffic {
    pub fn sent(&mut self, frame: &str) {
        self.add(Way::Sent, [segue_model::head(frame, LINE_BYTES), "\n"].concat().into());
    }

    pub fn add(&mut self, way: Way, bytes: Bytes) {
        self.bytes += bytes.len();
        self.pieces.push_back((way, bytes));
        while let Some((_, old)) = self.pieces.pop_front_if(|(_, old)| self.bytes - old.len() >= KEPT_BYTES) {
            self.bytes -= old.len();
        }
    }

    /// One frame a line, after `>` if Segue sent it and `<` if the agent did.
    pub fn text(&self, env: &Environment) -> String {
        let (mut text, mut open) = (String::new(), vec![]);
        let mut show = |mark: char, line: &[u8]| {
            text += &format!("{mark} {}\n", masked(String::from_utf8_lossy(line).trim_end(), env))
        };
        for (way, bytes) in &self.pieces {
            for part in bytes.split_inclusive(|byte| *byte == b'\n') {
                if *way == Way::Sent {
                    show('>', part);
                    continue;
                }
                open.extend(part);
                if part.ends_with(b"\n") {
                    show('<', &std::mem::take(&mut open));
                }
            }
        }
        if !open.is_empty() {
            show('<', &open);
        }
        text
    }
}

fn masked(line: &str, env: &Environment) -> String {
    let mut frame =
        (line.contains(r#""env""#) || line.contains(r#""headers""#)).then(|| serde_json::from_str(line).ok()).flatten();
    let hidden = frame.as_mut().map(|frame| {
        hide_values(frame, false);
        frame.to_string()
    });
    let line = hidden.as_deref().unwrap_or(line);
    let shown = segue_agents::mask(segue_model::head(line, LINE_BYTES), env);
    if line.len() > LINE_BYTES { shown + "…" } else { shown }
}

/// Hides the values in every list or map of variables and headers.
fn hide_values(value: &mut Value, inside: bool) {
    match value {
        Value::String(text) if inside => *text = "***".into(),
        Value::Array(items) => items.iter_mut().for_each(|item| hide_values(item, inside)),
        Value::Object(fields) => {
            for (name, field) in fields.iter_mut().filter(|(name, _)| !inside || *name != "name") {
                hide_values(field, inside || name == "env" || name == "headers");
            }
        }
        _ => {}
    }
}
