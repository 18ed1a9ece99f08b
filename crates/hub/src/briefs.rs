//! Reads a thread's log into its story and its transcript file.

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use segue_model::brief::Transcriber;
use segue_model::transcript::Fold;
use segue_model::{Error, Header, Record, Result, Story};

use crate::Hub;

/// A story is stored again once this many events may have come since, so that a brief never has many more to read.
const STORY_LAG: u64 = 2000;
/// Those who follow the turn that has just ended have the log to themselves for this long.
const STORY_PAUSE: Duration = Duration::from_secs(1);

impl Hub {
    /// The thread's story as far as `until`.
    pub(crate) fn story(&self, thread: &str, until: u64) -> Result<Story> {
        // One that another version stored is folded afresh.
        let stored = self.store.story(thread)?.filter(|(cursor, _)| *cursor <= until);
        let stored = stored.and_then(|(cursor, json)| Some((cursor, serde_json::from_str::<Story>(&json).ok()?)));
        let (cursor, mut story) = stored.unwrap_or_default();
        self.replay(thread, cursor, until, |record| {
            story.apply(record);
            Ok(())
        })?;
        Ok(story)
    }

    /// Brings the stored story up to the end of `turn` in the background, if it lags.
    pub(crate) fn keep_story(self: &Arc<Self>, thread: &str, turn: u32) -> Result<()> {
        let Some(until) = self.turn(thread, turn)?.last else { return Ok(()) };
        if until < self.store.story_cursor(thread)? + STORY_LAG {
            return Ok(());
        }
        let (hub, thread, errand) = (self.clone(), thread.to_owned(), self.errand());
        tokio::spawn(async move {
            let pause = async {
                while !hub.is_halting() {
                    tokio::time::sleep(STORY_PAUSE / 20).await
                }
            };
            let _ = tokio::time::timeout(STORY_PAUSE, pause).await;
            tokio::task::spawn_blocking(move || -> Result<()> {
                let _errand = errand;
                if hub.is_halting() || until < hub.store.story_cursor(&thread)? + STORY_LAG {
                    return Ok(());
                }
                hub.store.keep_story(&thread, until, &serde_json::to_string(&hub.story(&thread, until)?)?)
            });
        });
        Ok(())
    }

    pub(crate) fn transcript_file(&self, thread: &str) -> PathBuf {
        self.home.data_dir().join("transcripts").join(format!("{thread}.md"))
    }

    /// Writes the transcript in the background, while the agent reads its brief. A brief stands without it.
    pub(crate) fn write_transcript(self: &Arc<Self>, thread: &str) {
        let (hub, thread, errand) = (self.clone(), thread.to_owned(), self.errand());
        tokio::task::spawn_blocking(move || {
            let (_errand, file) = (errand, hub.transcript_file(&thread));
            let draft = file.with_extension(crate::random_id(8));
            if hub.transcribe(&thread, &draft).is_err() || std::fs::rename(&draft, &file).is_err() {
                let _ = std::fs::remove_file(&draft);
            }
            if matches!(hub.store.thread(&thread), Ok(None)) {
                let _ = std::fs::remove_file(&file);
            }
        });
    }

    fn transcribe(&self, thread: &str, path: &std::path::Path) -> Result<()> {
        let failed = |error| Error::file("write", path, error);
        path.parent().map_or(Ok(()), std::fs::create_dir_all).map_err(failed)?;
        let mut file = std::io::BufWriter::new(std::fs::File::create(path).map_err(failed)?);
        let mut write = |text: &str| file.write_all(text.as_bytes()).map_err(failed);
        let (mut fold, mut transcriber) = (Fold::default(), Transcriber::default());
        write(Transcriber::HEADING)?;
        self.replay(thread, 0, self.store.last_seq(), |record| {
            let turn = record.turn;
            fold.apply(record).into_iter().try_for_each(|entry| write(&transcriber.write(turn, entry)))
        })?;
        write(&transcriber.finish())?;
        file.flush().map_err(failed)
    }

    /// Hands over the events after `cursor` and up to `until` that are part of the conversation.
    fn replay(
        &self,
        thread: &str,
        mut cursor: u64,
        until: u64,
        mut take: impl FnMut(Record) -> Result<()>,
    ) -> Result<()> {
        let wanted = |line: &&[u8]| {
            Header::peek(line).is_some_and(|header| {
                header.seq <= until && !matches!(header.kind, "agent_thought_chunk" | "diagnostic")
            })
        };
        while let Some(page) = self.store.read(&[thread.to_owned()], cursor)?.filter(|page| page.first <= until) {
            cursor = page.last;
            let lines = page.lines.split(|byte| *byte == b'\n').filter(wanted);
            // An update that is malformed has nothing to tell.
            lines.filter_map(|line| serde_json::from_slice(line).ok()).try_for_each(&mut take)?;
        }
        Ok(())
    }
}
