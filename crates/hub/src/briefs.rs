//! Reads a thread's log into its story and its transcript file.

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use segue_model::brief::Transcriber;
use segue_model::transcript::{Entry, Fold};
use segue_model::{Error, Header, Result, Story, ThreadInfo, TurnInfo};

use crate::Hub;

/// A story is stored again once this many events may have come since, so that a brief never has many more to read.
const STORY_LAG: u64 = 2000;

impl Hub {
    /// The thread's story as far as `until`.
    pub(crate) fn story(&self, thread: &ThreadInfo, until: u64) -> Result<Story> {
        let undone = thread.undone_up_to(u32::MAX);
        // One that another version stored is folded afresh.
        let stored = self.store.story(&thread.id)?.filter(|(cursor, _)| *cursor <= until);
        let stored = stored.and_then(|(cursor, json)| Some((cursor, serde_json::from_str::<Story>(&json).ok()?)));
        let (cursor, mut story) =
            stored.filter(|(_, story)| story.leaves_out() == undone).unwrap_or((0, Story::without(undone)));
        self.store.replay(
            &thread.id,
            cursor + 1..=until,
            |_| true,
            |record| {
                story.apply(record);
                Ok(())
            },
        )?;
        Ok(story)
    }

    /// Brings the stored story up to the end of `turn`, if it lags.
    pub(crate) fn keep_story(&self, thread: &str, turn: u32) -> Result<()> {
        let Some(until) = self.turn(thread, turn)?.last else { return Ok(()) };
        if until < self.store.story_cursor(thread)? + STORY_LAG {
            return Ok(());
        }
        self.store.keep_story(thread, until, &serde_json::to_string(&self.story(&self.existing(thread)?, until)?)?)
    }

    /// The start of a turn's last message.
    pub fn last_message(&self, thread: &str, turn: &TurnInfo, limit: usize) -> Result<String> {
        let (mut fold, mut message) = (Fold::default(), String::new());
        let wanted = |header: &Header| header.turn == Some(turn.turn) && header.kind.starts_with("agent_message");
        self.store.replay(thread, turn.first..=turn.last.unwrap_or(u64::MAX), wanted, |record| {
            for entry in fold.apply(record) {
                if let Entry::Message { text, starts } = entry {
                    message.truncate(if starts { 0 } else { message.len() });
                    message += segue_model::head(&text, limit.saturating_sub(message.len()));
                }
            }
            Ok(())
        })?;
        Ok(message)
    }

    pub(crate) fn transcript_file(&self, thread: &str) -> PathBuf {
        self.thread_dir(thread).join("transcript.md")
    }

    /// Writes the transcript in the background, while the agent reads its brief. A brief stands without it.
    pub(crate) fn write_transcript(self: &Arc<Self>, thread: &ThreadInfo) {
        let (hub, thread, errand) = (self.clone(), thread.clone(), self.errand());
        tokio::task::spawn_blocking(move || {
            let (_errand, file) = (errand, hub.transcript_file(&thread.id));
            let draft = file.with_extension(crate::random_id(8));
            if hub.save_transcript(&thread, &draft).is_err() || std::fs::rename(&draft, &file).is_err() {
                let _ = std::fs::remove_file(&draft);
            }
            if matches!(hub.store.thread(&thread.id), Ok(None)) {
                let _ = std::fs::remove_dir_all(hub.thread_dir(&thread.id));
            }
        });
    }

    fn save_transcript(&self, thread: &ThreadInfo, path: &std::path::Path) -> Result<()> {
        let failed = |error| Error::file("write", path, error);
        path.parent().map_or(Ok(()), std::fs::create_dir_all).map_err(failed)?;
        let mut file = std::io::BufWriter::new(std::fs::File::create(path).map_err(failed)?);
        self.transcribe(thread, 0, |text| file.write_all(text.as_bytes()).map_err(failed))?;
        file.flush().map_err(failed)
    }

    /// From the event `first` on.
    pub(crate) fn transcribe(
        &self,
        thread: &ThreadInfo,
        first: u64,
        mut write: impl FnMut(&str) -> Result<()>,
    ) -> Result<()> {
        let (mut fold, mut transcriber) = (Fold::default(), Transcriber::default());
        write(Transcriber::HEADING)?;
        let stands = |header: &Header| header.turn.is_none_or(|turn| !thread.undone.contains(&turn));
        self.store.replay(&thread.id, first..=self.store.last_seq(), stands, |record| {
            let turn = record.turn;
            fold.apply(record).into_iter().try_for_each(|entry| write(&transcriber.write(turn, entry)))
        })?;
        write(&transcriber.finish())
    }
}
