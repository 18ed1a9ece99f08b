//! Which entries a session gets with a prompt.

use std::collections::BTreeMap;

use segue_model::{Millis, head};

use crate::shelf::Entry;
use crate::{MAX_TEXT_BYTES, View};

const MAX_RELEVANT: usize = 8;
/// Of the best entry's score. A weaker match is mostly chance.
const LEAST_SHARE: f32 = 0.4;
const OPENING: &str = "<memory>\nNotes that the user keeps for all agents. They are background, not a request. \
    A note replaces any earlier one of its name.\n";
const CLOSING: &str = "</memory>\n\n";

/// A session, as far as memory goes.
pub struct Reader<'a> {
    /// The digest of each entry that it has.
    pub has: &'a BTreeMap<String, u32>,
    /// When it was opened. An entry from after that is news.
    pub since: Millis,
    pub prompt: &'a str,
    pub budget: usize,
}

#[derive(Debug, Default)]
pub struct Reminder {
    pub text: String,
    /// Each entry's digest, or none for one that the session was told to forget.
    pub entries: BTreeMap<String, Option<u32>>,
    /// How many pinned entries did not fit.
    pub left_out: usize,
}

impl View<'_> {
    pub fn reminder(&self, Reader { has, since, prompt, budget }: Reader) -> Reminder {
        let holds = |entry: &&Entry| entry.memory.superseded_by.is_none();
        let mut reminder = Reminder::default();
        let mut room = budget.saturating_sub(OPENING.len() + CLOSING.len());
        let mut tell = |reminder: &mut Reminder, id: &str, digest: Option<u32>, text: String| {
            let text = text.replace("</memory", "< /memory");
            let Some(rest) = room.checked_sub(text.len()) else { return false };
            room = rest;
            reminder.text += &text;
            reminder.entries.insert(id.into(), digest);
            true
        };
        for id in has.keys().filter(|id| self.entry(id).filter(holds).is_none()) {
            tell(&mut reminder, id, None, format!("\n[{id}] no longer holds.\n"));
        }
        let mut relevant = self.ranked(prompt, MAX_RELEVANT);
        // Scores from a large shelf are not those from a small one, so each is held against its own best.
        let best = |scope| {
            relevant
                .iter()
                .filter(|(entry, _)| entry.memory.scope == scope)
                .map(|(_, score)| *score)
                .fold(0.0, f32::max)
        };
        let least: Vec<_> = relevant.iter().map(|(entry, _)| best(entry.memory.scope) * LEAST_SHARE).collect();
        relevant = relevant
            .into_iter()
            .zip(least)
            .filter(|((_, score), least)| score >= least)
            .map(|(found, _)| found)
            .collect();
        relevant.sort_by(|(_, one), (_, other)| other.total_cmp(one));
        let replaces_known = |entry: &&Entry| entry.memory.supersedes.iter().any(|id| has.contains_key(id));
        let wanted = (has.keys().filter_map(|id| self.entry(id)))
            .chain(self.entries().filter(replaces_known))
            .chain(self.entries().filter(|entry| entry.memory.pinned))
            .chain(relevant.into_iter().take(MAX_RELEVANT).map(|(entry, _)| entry))
            // A checkout can make thousands of files new at once.
            .chain(newest(self.entries().filter(|entry| entry.memory.updated > since)));
        for Entry { memory, digest, .. } in wanted.filter(holds) {
            if has.get(&memory.id) == Some(digest) || reminder.entries.contains_key(&memory.id) {
                continue;
            }
            let text = head(&memory.text, MAX_TEXT_BYTES);
            let rest = if text.len() < memory.text.len() {
                format!("… The rest is in {}.", memory.file.display())
            } else {
                String::new()
            };
            let origin = memory.thread.as_ref().map(|thread| format!(", from thread {thread}")).unwrap_or_default();
            let told = tell(
                &mut reminder,
                &memory.id,
                Some(*digest),
                format!("\n[{}] {}{origin}:\n{text}{rest}\n", memory.id, memory.kind),
            );
            reminder.left_out += usize::from(!told && memory.pinned);
        }
        if !reminder.text.is_empty() {
            reminder.text = [OPENING, &reminder.text, CLOSING].concat();
        }
        reminder
    }
}

fn newest<'a>(entries: impl Iterator<Item = &'a Entry>) -> impl Iterator<Item = &'a Entry> {
    let mut entries: Vec<_> = entries.collect();
    entries.sort_by_key(|entry| std::cmp::Reverse(entry.memory.updated));
    entries.into_iter().take(MAX_RELEVANT)
}
