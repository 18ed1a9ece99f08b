//! Streams that no view names: one that is still being copied in, or one whose thread was removed.
//!
//! Either may have millions of events. They are written and deleted a little at a time, so that no turn waits for them.

use std::path::PathBuf;
use std::sync::PoisonError;
use std::time::{Duration, Instant};

use rusqlite::{Connection, params};
use segue_model::{Draft, Millis, Record, Result};

use crate::views::Folding;
use crate::{Attempt, Commit, Inner, Store, execute, lines, text, texts};

const STAGED_BYTES: usize = 512 << 10;
/// One transaction deletes for about this long, and then others have the log for a moment.
const SLICE: Duration = Duration::from_millis(10);
const PAUSE: Duration = Duration::from_millis(1);
const MERGED_PAGES: i32 = 64;
/// Erasing a passage's words from the index takes about this many times as long as copying them in a merge.
const ERASING_OVER_MERGING: i32 = 100;

const EVENTS: &str = "DELETE FROM events WHERE seq IN (SELECT seq FROM events WHERE stream = ? LIMIT ?)";
const PASSAGES: &str = "DELETE FROM passages WHERE id IN (SELECT id FROM passages WHERE thread = ? LIMIT ?)";

/// A stream's events, which are stored and not yet a thread.
pub struct Staged {
    stream: String,
    /// The `seq` of each that the views are made from.
    own: Vec<u64>,
}

impl Store {
    /// Stores a new stream, whose id is unused, with the times that its events had elsewhere. Unless it is revealed, it is
    /// to be removed as a thread would be. It blocks.
    pub fn stage(&self, stream: &str, events: impl Iterator<Item = Result<(Millis, Draft)>>) -> Result<Staged> {
        self.with(|inner| execute(&inner.db, "INSERT INTO unlisted VALUES (?, 0)", [stream]))?;
        let (mut events, mut own) = (events.peekable(), vec![]);
        while events.peek().is_some() {
            let (mut batch, mut bytes) = (vec![], 0);
            while let Some(event) = events.next_if(|_| bytes < STAGED_BYTES).transpose()? {
                bytes += event.1.json.len();
                batch.push(event);
            }
            self.with(|inner| {
                let numbered = (inner.last_seq + 1..).zip(&batch);
                inner.transact(|inner| {
                    numbered.clone().try_for_each(|(seq, (time, draft))| inner.insert(stream, seq, *time, draft))
                })?;
                own.extend(numbered.filter(|(_, (_, draft))| draft.event.is_some()).map(|(seq, _)| seq));
                inner.last_seq += batch.len() as u64;
                inner.feed.rouse(stream);
                Ok(())
            })?;
        }
        Ok(Staged { stream: stream.into(), own })
    }

    /// Makes a thread of it in one step, and syncs.
    pub fn reveal(&self, Staged { stream, own }: Staged, reply: (&str, &str)) -> Result<()> {
        self.with(|inner| {
            inner.synced(true, |inner| {
                execute(&inner.db, "DELETE FROM unlisted WHERE stream = ?", [&stream])?;
                let mut folding = Folding::new(&inner.db, &stream);
                for seq in own {
                    let line = lines::read(&inner.db, &inner.blobs, &[], seq - 1..seq, 0)?.map(|page| page.lines);
                    let Record { time, turn, event, .. } = serde_json::from_slice(&line.unwrap_or_default())?;
                    folding.apply(seq, time, turn, &event)?;
                }
                folding.finish()?;
                inner.write(&Commit { stream: &stream, reply: Some(reply), ..Commit::default() }, 0)
            })?;
            inner.feed.changes.send_replace(());
            Ok(())
        })
    }

    /// The streams that were staged and never revealed, or that are not yet swept.
    pub fn unlisted(&self) -> Result<Vec<String>> {
        self.with(|inner| texts(&inner.db, "SELECT stream FROM unlisted", []))
    }

    /// The project and the id of each thread that is gone.
    pub fn removed(&self) -> Result<Vec<(PathBuf, String)>> {
        self.rows("SELECT project, thread FROM removed", [], |row| Ok((row.get::<_, String>(0)?.into(), row.get(1)?)))
    }

    /// Whether no thread has this id, has had it, or is about to.
    pub fn is_unused(&self, id: &str) -> Result<bool> {
        let sql = "SELECT id FROM threads WHERE id = ?1 UNION ALL SELECT thread FROM removed WHERE thread = ?1
                   UNION ALL SELECT stream FROM unlisted WHERE stream = ?1";
        self.with(|inner| Ok(text(&inner.db, sql, [id])?.is_none()))
    }

    /// Overwrites and frees all that removed threads have left. It blocks, and gives up when told to `stop`.
    pub fn sweep(&self, stop: &dyn Fn() -> bool) -> Result<()> {
        let _alone = self.sweeping.lock().unwrap_or_else(PoisonError::into_inner);
        let removed = self.with(|inner| texts(&inner.db, "SELECT stream FROM unlisted WHERE removed", []))?;
        let sql =
            "SELECT count(*) * ? > (SELECT count(*) FROM passages) OR EXISTS (SELECT * FROM unlisted WHERE removed = 2)
                   FROM unlisted JOIN passages ON thread = stream WHERE removed";
        let in_bulk = self.row(sql, [ERASING_OVER_MERGING], |row| row.get(0))? == Some(true);
        let of_each = |step: &dyn Fn(&Inner, &str) -> Attempt<bool>| {
            let mut left = removed.iter().peekable();
            self.in_slices(stop, |inner| {
                let Some(stream) = left.peek() else { return Ok(true) };
                let still = text(&inner.db, "SELECT stream FROM unlisted WHERE stream = ? AND removed", [stream])?;
                if still.is_none() || step(inner, stream)? {
                    left.next();
                }
                Ok(false)
            })
        };
        let mut pages = -MERGED_PAGES;
        let merge = |inner: &Inner| {
            let before = inner.db.total_changes();
            // A negative number begins a merge of everything, and a positive one goes on with it.
            execute(
                &inner.db,
                "INSERT INTO words (words, rank) VALUES ('merge', ?)",
                [std::mem::replace(&mut pages, MERGED_PAGES)],
            )?;
            Ok(inner.db.total_changes() - before < 2)
        };
        let _is_done = of_each(&|inner, stream| delete(&inner.db, EVENTS, stream, 200))?
            && of_each(&|inner, stream| delete_passages(&inner.db, stream, in_bulk))?
            && (!in_bulk || self.in_slices(stop, merge)?)
            && of_each(&|inner, stream| {
                inner.blobs.remove(stream);
                execute(&inner.db, "DELETE FROM unlisted WHERE stream = ?", [stream]).map(|()| true)
            })?;
        // Leaves no old page in the write-ahead log.
        self.tidy();
        Ok(())
    }

    /// Repeats a step until it says that it was the last, and tells whether that was before `stop`.
    fn in_slices(&self, stop: &dyn Fn() -> bool, mut step: impl FnMut(&Inner) -> Attempt<bool>) -> Result<bool> {
        let mut is_done = false;
        while !is_done && !stop() {
            let slice = |inner: &Inner| {
                let began = Instant::now();
                while !is_done && began.elapsed() < SLICE {
                    is_done = step(inner)?;
                }
                Ok(())
            };
            self.with(|inner| inner.erasing(|inner| inner.transact(slice)))?;
            std::thread::sleep(if is_done { Duration::ZERO } else { PAUSE });
        }
        Ok(is_done)
    }
}

/// Tells whether the stream had none left. A negative limit is none.
fn delete(db: &Connection, sql: &str, stream: &str, limit: i64) -> Attempt<bool> {
    Ok(db.prepare_cached(sql)?.execute(params![stream, limit])? == 0)
}

/// In bulk, their words stay in the index until it is merged.
fn delete_passages(db: &Connection, stream: &str, in_bulk: bool) -> Attempt<bool> {
    if !in_bulk {
        return delete(db, PASSAGES, stream, 1);
    }
    let erase = |at_once: bool| execute(db, "INSERT INTO words (words, rank) VALUES ('secure-delete', ?)", [at_once]);
    execute(db, "UPDATE unlisted SET removed = 2 WHERE stream = ?", [stream])?;
    erase(false)?;
    let had_none = delete(db, PASSAGES, stream, 8)?;
    erase(true).map(|()| had_none)
}

/// Keeps a sweep that is still to come from taking a new thread for the removed one whose id it has.
pub(crate) fn reclaim_id(db: &Connection, stream: &str) -> Attempt<()> {
    if db.prepare_cached("DELETE FROM unlisted WHERE stream = ?")?.execute([stream])? > 0 {
        delete(db, EVENTS, stream, -1)?;
        delete(db, PASSAGES, stream, -1)?;
    }
    Ok(())
}
