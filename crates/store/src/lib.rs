//! The log: every event in one SQLite file, with the views that are folded from it.

mod blobs;
mod feed;
mod jobs;
mod ledger;
mod lines;
mod packing;
mod queries;
mod schema;
mod search;
mod unlisted;
mod usage;
mod views;

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use blobs::Blobs;
use bytes::Bytes;
pub use feed::Follower;
pub use queries::ThreadFilter;
use rusqlite::{Connection, OpenFlags, OptionalExtension, Params, params};
use segue_model::{Draft, Error, Event, Header, Millis, Record, Result};

/// A repeat of a command gets its first result for as long as this many later commands have not come.
const REMEMBERED_COMMANDS: i64 = 10_000;
const PAGE_BYTES: usize = 512 << 10;

pub struct Store {
    path: PathBuf,
    inner: Mutex<Inner>,
    /// Held by whoever is bringing the search index up to date.
    indexing: Mutex<()>,
    sweeping: Mutex<()>,
}

struct Inner {
    db: Connection,
    blobs: Blobs,
    feed: feed::Feed,
    last_seq: u64,
}

/// What is stored in one transaction.
#[derive(Default)]
pub struct Commit<'a> {
    pub stream: &'a str,
    pub time: Millis,
    pub drafts: &'a [Draft],
    pub checkpoint: Checkpoint<'a>,
    /// A command's id and its result as JSON.
    pub reply: Option<(&'a str, &'a str)>,
}

/// A stream's work in progress, which the store does not look into.
#[derive(Default, Clone, Copy)]
pub enum Checkpoint<'a> {
    #[default]
    Unchanged,
    Save(&'a str),
    Clear,
}

/// Whole lines of JSON, one event each.
#[derive(Debug, Clone)]
pub struct Page {
    pub lines: Bytes,
    pub first: u64,
    pub last: u64,
}

/// A failure below, before it is put into words.
enum Fault {
    Sql(rusqlite::Error),
    Io(std::io::Error),
    Json(serde_json::Error),
    Refused(Error),
}

type Attempt<T> = std::result::Result<T, Fault>;

impl From<rusqlite::Error> for Fault {
    fn from(error: rusqlite::Error) -> Self {
        Self::Sql(error)
    }
}

impl From<std::io::Error> for Fault {
    fn from(error: std::io::Error) -> Self {
        Self::Io(error)
    }
}

impl From<serde_json::Error> for Fault {
    fn from(error: serde_json::Error) -> Self {
        Self::Json(error)
    }
}

impl Fault {
    fn explain(self, path: &Path) -> Error {
        use rusqlite::ErrorCode::{DiskFull, SystemIoFailure};
        let (cause, space) = match self {
            Self::Refused(error) => return error,
            Self::Json(error) => (error.to_string(), false),
            Self::Io(error) if error.kind() == std::io::ErrorKind::StorageFull => ("the disk is full".into(), true),
            Self::Io(error) => (error.to_string(), false),
            Self::Sql(error) => match error.sqlite_error_code() {
                Some(DiskFull) => ("the disk is full".into(), true),
                Some(SystemIoFailure) => (format!("{error}; the disk may be full"), true),
                _ => (error.to_string(), false),
            },
        };
        let error = Error::file("use the log", path, cause);
        if space {
            error.hint("Free some space. The log is whole, and a running turn goes on by itself.")
        } else {
            error
        }
    }
}

impl Store {
    /// Opens the log in `dir`, and migrates it if it is older. One that is newer is refused untouched.
    pub fn open(dir: &Path) -> Result<Self> {
        let path = dir.join("log.db");
        let open = || -> Attempt<Inner> {
            let db = schema::open(&path, schema::MIGRATIONS)?;
            let last_seq = db.query_row("SELECT coalesce(max(seq), 0) FROM events", [], |row| seq(row, 0))?;
            Ok(Inner { db, blobs: Blobs::beside(&path), feed: feed::Feed::default(), last_seq })
        };
        let inner = Mutex::new(open().map_err(|fault| fault.explain(&path))?);
        Ok(Self { indexing: Mutex::default(), sweeping: Mutex::default(), inner, path })
    }

    fn lock(&self) -> MutexGuard<'_, Inner> {
        // A transaction that was cut short has rolled back, so what is behind the lock is still sound.
        self.inner.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn with<T>(&self, work: impl FnOnce(&mut Inner) -> Attempt<T>) -> Result<T> {
        work(&mut self.lock()).map_err(|fault| fault.explain(&self.path))
    }

    /// Every event that is still to be committed has a higher `seq` than this.
    pub fn last_seq(&self) -> u64 {
        self.lock().last_seq
    }

    /// Commits, and only then shows the events to followers. A commit that ends a turn is synced first.
    pub fn commit(&self, commit: Commit) -> Result<()> {
        self.with(|inner| inner.commit(&commit))
    }

    /// The result of an earlier command with this id.
    pub fn reply(&self, command: &str) -> Result<Option<String>> {
        self.with(|inner| text(&inner.db, "SELECT reply FROM commands WHERE id = ?", [command]))
    }

    pub fn checkpoint(&self, stream: &str) -> Result<Option<String>> {
        self.with(|inner| text(&inner.db, "SELECT state FROM checkpoints WHERE stream = ?", [stream]))
    }

    /// The streams that have work in progress.
    pub fn checkpointed(&self) -> Result<Vec<String>> {
        self.with(|inner| texts(&inner.db, "SELECT stream FROM checkpoints", []))
    }

    /// The next events after `after` in `streams`, or in all if none is named.
    pub fn read(&self, streams: &[String], after: u64) -> Result<Option<Page>> {
        self.with(|inner| lines::read(&inner.db, &inner.blobs, streams, after..u64::MAX, PAGE_BYTES))
    }

    /// Hands over each line of a stream whose `seq` is in `range`.
    pub fn each_line(
        &self,
        stream: &str,
        range: RangeInclusive<u64>,
        mut take: impl FnMut(Header, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let (mut cursor, until, streams) = (range.start().saturating_sub(1), *range.end(), [stream.to_owned()]);
        let (mut own, mut full) = (None, false);
        loop {
            // A long read gets a connection of its own, or it would hold up every commit.
            if full && own.is_none() {
                own = Connection::open_with_flags(&self.path, OpenFlags::SQLITE_OPEN_READ_ONLY).ok();
            }
            let read =
                |db: &Connection| lines::read(db, &Blobs::beside(&self.path), &streams, cursor..until, PAGE_BYTES);
            let page = own.as_ref().map_or_else(|| read(&self.lock().db), read);
            let Some(page) = page.map_err(|fault| fault.explain(&self.path))? else { return Ok(()) };
            full = page.lines.len() > PAGE_BYTES;
            cursor = page.last;
            for line in page.lines.split(|byte| *byte == b'\n') {
                Header::peek(line).map_or(Ok(()), |header| take(header, line))?;
            }
        }
    }

    /// The same for the events that are `wanted`, less thoughts and stray output.
    pub fn replay(
        &self,
        stream: &str,
        range: RangeInclusive<u64>,
        wanted: impl Fn(&Header) -> bool,
        mut take: impl FnMut(Record) -> Result<()>,
    ) -> Result<()> {
        self.each_line(stream, range, |header, line| {
            let told = !matches!(header.kind, "agent_thought_chunk" | "diagnostic") && wanted(&header);
            // An update that is malformed has nothing to tell.
            told.then(|| serde_json::from_slice(line).ok()).flatten().map_or(Ok(()), &mut take)
        })
    }

    /// The `seq` of the event that is `count` before `end` in a stream, unless that is its first or it has fewer.
    pub fn seq_before(&self, stream: &str, end: u64, count: u32) -> Result<Option<u64>> {
        let sql = "SELECT max(seq) FROM (SELECT seq FROM events WHERE stream = ? AND seq < ? ORDER BY seq DESC LIMIT 2 OFFSET ?)
                   HAVING count(*) = 2";
        self.row(sql, params![stream, i64::try_from(end).unwrap_or(i64::MAX), count.saturating_sub(1)], |row| {
            seq(row, 0)
        })
    }

    /// The one event that has this `seq`, as a line.
    pub fn event(&self, seq: u64) -> Result<Option<Bytes>> {
        let page = self.with(|inner| lines::read(&inner.db, &inner.blobs, &[], seq.saturating_sub(1)..seq, 0))?;
        Ok(page.map(|page| page.lines))
    }

    /// Ends the following of `stream`, or of everything, with an error that cannot be told through the log.
    pub fn interrupt(&self, stream: Option<&str>, error: &Error) {
        self.lock().feed.interrupt(stream, error);
    }

    /// Leaves the log as one file, so that the next start has nothing to recover.
    pub fn tidy(&self) {
        let _ = self.lock().db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(()));
    }
}

impl Inner {
    fn commit(&mut self, commit: &Commit) -> Attempt<()> {
        let lasting = |draft: &Draft| {
            matches!(
                draft.event,
                Some(
                    Event::TurnEnded(_)
                        | Event::Undone { .. }
                        | Event::Redone { .. }
                        | Event::Moving { .. }
                        | Event::MoveRefused { .. }
                )
            )
        };
        let removes = commit.drafts.iter().any(|draft| matches!(draft.event, Some(Event::ThreadRemoved { .. })));
        let first = self.last_seq + 1;
        let write =
            |inner: &mut Self| inner.synced(commit.drafts.iter().any(lasting), |inner| inner.write(commit, first));
        let written = if removes { self.erasing(write) } else { write(self) };
        if written.is_err() {
            (first..).zip(commit.drafts).for_each(|(seq, _)| self.blobs.discard(commit.stream, seq));
            return written;
        }
        self.last_seq += commit.drafts.len() as u64;
        if !commit.drafts.is_empty() {
            self.feed.publish(commit.stream, || lines::of_commit(commit, first));
        }
        let is_frequent = |event: &Event| {
            matches!(
                event,
                Event::Decision { .. }
                    | Event::FileWritten { .. }
                    | Event::Diagnostic { .. }
                    | Event::TerminalOutputChunk { .. }
                    | Event::TerminalUpdate { .. }
            )
        };
        if commit.drafts.iter().any(|draft| draft.event.as_ref().is_some_and(|event| !is_frequent(event))) {
            self.feed.changes.send_replace(());
        }
        for draft in commit.drafts {
            if let Some(Event::ThreadRemoved { id }) = &draft.event {
                self.feed.interrupt(Some(id), &Error::not_found(format!("thread {id} was removed")));
            }
        }
        Ok(())
    }

    /// What is deleted meanwhile is overwritten too.
    fn erasing(&mut self, work: impl FnOnce(&mut Self) -> Attempt<()>) -> Attempt<()> {
        self.db.execute_batch("PRAGMA secure_delete = ON")?;
        let done = work(self);
        // If this fails, later commits merely take longer.
        let _ = self.db.execute_batch("PRAGMA secure_delete = OFF");
        done
    }

    fn synced(&mut self, sync: bool, work: impl FnOnce(&Self) -> Attempt<()>) -> Attempt<()> {
        if sync {
            self.db.execute_batch("PRAGMA synchronous = FULL")?;
        }
        let written = self.transact(work);
        if sync {
            // If this fails, later commits are merely synced too.
            let _ = self.db.execute_batch("PRAGMA synchronous = NORMAL");
        }
        written
    }

    fn transact(&mut self, work: impl FnOnce(&Self) -> Attempt<()>) -> Attempt<()> {
        execute(&self.db, "BEGIN IMMEDIATE", [])?;
        let done = work(self).and_then(|()| execute(&self.db, "COMMIT", []));
        if !self.db.is_autocommit() {
            self.db.execute_batch("ROLLBACK")?;
        }
        done
    }

    fn insert(&self, stream: &str, seq: u64, time: Millis, draft: &Draft) -> Attempt<()> {
        let inline = self.blobs.keep_if_large(stream, seq, &draft.json)?;
        let row = params![seq as i64, stream, time as i64, draft.actor.as_str(), draft.turn, inline];
        execute(&self.db, "INSERT INTO events VALUES (?, ?, ?, ?, ?, ?)", row)
    }

    fn write(&self, commit: &Commit, first: u64) -> Attempt<()> {
        let (db, stream) = (&self.db, commit.stream);
        let mut folding = views::Folding::new(db, stream);
        for (seq, draft) in (first..).zip(commit.drafts) {
            if let Some(Event::ThreadCreated { .. }) = draft.event {
                unlisted::reclaim_id(db, stream)?;
            }
            self.insert(stream, seq, commit.time, draft)?;
            if let Some(event) = &draft.event {
                folding.apply(seq, commit.time, draft.turn, event)?;
            }
            if let Some(Event::ThreadRemoved { id }) = &draft.event {
                execute(
                    db,
                    "INSERT INTO unlisted VALUES (?, 1) ON CONFLICT DO UPDATE SET removed = max(removed, 1)",
                    [id],
                )?;
                execute(db, "DELETE FROM checkpoints WHERE stream = ?", [id])?;
            }
        }
        folding.finish()?;
        match commit.checkpoint {
            Checkpoint::Unchanged => {}
            Checkpoint::Save(state) => execute(
                db,
                "INSERT INTO checkpoints VALUES (?1, ?2) ON CONFLICT DO UPDATE SET state = ?2",
                [stream, state],
            )?,
            Checkpoint::Clear => execute(db, "DELETE FROM checkpoints WHERE stream = ?", [stream])?,
        }
        if let Some((id, reply)) = commit.reply {
            execute(db, "INSERT OR IGNORE INTO commands VALUES (?, ?)", [id, reply])?;
            execute(
                db,
                "DELETE FROM commands WHERE rowid <= (SELECT max(rowid) FROM commands) - ?",
                [REMEMBERED_COMMANDS],
            )?;
        }
        Ok(())
    }
}

fn execute(db: &Connection, sql: &str, params: impl Params) -> Attempt<()> {
    db.prepare_cached(sql)?.execute(params)?;
    Ok(())
}

fn text(db: &Connection, sql: &str, params: impl Params) -> Attempt<Option<String>> {
    Ok(db.prepare_cached(sql)?.query_row(params, |row| row.get(0)).optional()?)
}

fn texts(db: &Connection, sql: &str, params: impl Params) -> Attempt<Vec<String>> {
    Ok(db.prepare_cached(sql)?.query_map(params, |row| row.get(0))?.collect::<Result<_, _>>()?)
}

fn seq(row: &rusqlite::Row, column: usize) -> rusqlite::Result<u64> {
    row.get::<_, i64>(column).map(|number| number as u64)
}

#[cfg(test)]
mod tests;
