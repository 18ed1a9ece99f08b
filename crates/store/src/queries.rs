//! What the views are asked about threads, turns and agents.

use std::path::Path;

use rusqlite::{Connection, OptionalExtension, Params, params};
use segue_model::{Answers, Millis, OpenAsk, ProjectRow, Result, ThreadInfo, TurnInfo, UnseenTurn};
use serde::de::DeserializeOwned;

use crate::{Attempt, Store, execute, seq, text, texts};

pub(crate) fn one<T: DeserializeOwned>(db: &Connection, sql: &str, params: impl Params) -> Attempt<Option<T>> {
    Ok(text(db, sql, params)?.map(|json| serde_json::from_str(&json)).transpose()?)
}

pub(crate) fn all<T: DeserializeOwned>(db: &Connection, sql: &str, params: impl Params) -> Attempt<Vec<T>> {
    texts(db, sql, params)?.iter().map(|json| Ok(serde_json::from_str(json)?)).collect()
}

const TURNS: &str = "SELECT turn, first, last, ran, snapshot, spared FROM turns WHERE thread = ?";

fn read_turn(row: &rusqlite::Row) -> rusqlite::Result<TurnInfo> {
    let last = row.get::<_, Option<i64>>(2)?.map(|last| last as u64);
    let snapshot = row.get::<_, Option<String>>(4)?.and_then(|json| serde_json::from_str(&json).ok());
    Ok(TurnInfo { turn: row.get(0)?, first: seq(row, 1)?, last, ran: row.get(3)?, snapshot, spared: row.get(5)? })
}

#[derive(Debug, Default)]
pub struct ThreadFilter<'a> {
    pub project: Option<&'a Path>,
    pub closed: bool,
    pub limit: Option<u32>,
    /// Only those that have work, or that changed after this.
    pub active_since: Option<Millis>,
}

impl Store {
    pub fn thread(&self, id: &str) -> Result<Option<ThreadInfo>> {
        self.with(|inner| one(&inner.db, "SELECT info FROM threads WHERE id = ?", [id]))
    }

    pub fn thread_named(&self, project: &Path, name: &str) -> Result<Option<ThreadInfo>> {
        let sql = "SELECT info FROM threads WHERE project = ? AND name = ?";
        self.with(|inner| one(&inner.db, sql, [&project.to_string_lossy(), name]))
    }

    /// Never a job's task.
    pub fn latest_thread_in(&self, cwd: &Path, or_job: bool) -> Result<Option<ThreadInfo>> {
        let sql = "SELECT info FROM threads WHERE cwd = ? AND job IS NULL AND NOT closed
                   AND (? OR id NOT IN (SELECT thread FROM jobs)) ORDER BY touched DESC LIMIT 1";
        self.with(|inner| one(&inner.db, sql, params![cwd.to_string_lossy(), or_job]))
    }

    /// The agent of the thread that was prompted last.
    pub fn last_agent(&self) -> Result<Option<String>> {
        let sql = "SELECT info ->> 'agent' AS agent FROM threads WHERE job IS NULL AND agent != '' ORDER BY touched DESC LIMIT 1";
        self.with(|inner| text(&inner.db, sql, []))
    }

    /// The most recently prompted come first. A job stands for its tasks.
    pub fn threads(&self, filter: &ThreadFilter) -> Result<Vec<ThreadInfo>> {
        Ok(serde_json::from_str(&self.threads_as_json(filter, &[])?)?)
    }

    /// The same as an array with one on each line, where those that are `amended` take the place of what is stored.
    pub fn threads_as_json(&self, filter: &ThreadFilter, amended: &[ThreadInfo]) -> Result<String> {
        let sql =
            "SELECT id, info FROM threads WHERE job IS NULL AND (?1 IS NULL OR project = ?1) AND (?2 OR NOT closed)
                   AND (?4 IS NULL OR busy OR updated > ?4) ORDER BY touched DESC LIMIT ?3";
        let (project, limit) = (filter.project.map(Path::to_string_lossy), filter.limit.map_or(-1, i64::from));
        self.with(|inner| {
            let (mut query, mut array) = (inner.db.prepare_cached(sql)?, String::from("["));
            let mut rows =
                query.query(params![project, filter.closed, limit, filter.active_since.map(|time| time as i64)])?;
            while let Some(row) = rows.next()? {
                let text = |column| row.get_ref(column).and_then(|value| Ok(value.as_str()?));
                let id = text(0)?;
                array += if array.len() > 1 { ",\n" } else { "" };
                match amended.iter().find(|thread| thread.id == id) {
                    Some(thread) => array += &serde_json::to_string(thread)?,
                    None => array += text(1)?,
                }
            }
            Ok(array + "]")
        })
    }

    /// The ids of the threads and jobs that have not changed after `time`, and have nothing in the inbox.
    pub fn dormant(&self, project: Option<&Path>, time: Millis) -> Result<Vec<String>> {
        let sql =
            "SELECT id FROM threads WHERE job IS NULL AND (?1 IS NULL OR project = ?1) AND NOT busy AND updated <= ?2
                   AND id NOT IN (SELECT thread FROM unseen) AND id NOT IN (SELECT job FROM threads WHERE job IS NOT NULL
                   AND (busy OR updated > ?2 OR id IN (SELECT thread FROM unseen))) ORDER BY touched";
        self.with(|inner| texts(&inner.db, sql, params![project.map(Path::to_string_lossy), time as i64]))
    }

    /// A thread that works in this directory. A job's task counts only while it runs.
    pub fn rooted_in(&self, project: &Path, root: &Path) -> Result<Option<String>> {
        let sql = "SELECT id FROM threads WHERE project = ? AND (job IS NULL OR busy) AND info ->> 'root' = ?";
        self.with(|inner| text(&inner.db, sql, [project.to_string_lossy(), root.to_string_lossy()]))
    }

    /// The one that was active last comes first. What is waiting is not counted.
    pub fn projects(&self) -> Result<Vec<ProjectRow>> {
        let sql = "SELECT project, open, busy, latest, (SELECT info ->> 'title' FROM threads WHERE id = newest)
                   FROM (SELECT project, sum(NOT closed) AS open, sum(busy) AS busy, max(updated) AS latest, id AS newest
                   FROM threads NOT INDEXED WHERE job IS NULL GROUP BY project) ORDER BY latest DESC";
        let read = |row: &rusqlite::Row| {
            let (project, threads, running) = (row.get::<_, String>(0)?.into(), row.get(1)?, row.get(2)?);
            Ok(ProjectRow { project, threads, running, updated: seq(row, 3)?, latest: row.get(4)?, waiting: 0 })
        };
        self.rows(sql, [], read)
    }

    pub fn turn(&self, thread: &str, turn: u32) -> Result<Option<TurnInfo>> {
        self.row(&format!("{TURNS} AND turn = ?"), params![thread, turn], read_turn)
    }

    /// In the order in which they ended, and then those that have not.
    pub fn turns(&self, thread: &str) -> Result<Vec<TurnInfo>> {
        self.rows(&format!("{TURNS} ORDER BY last NULLS LAST"), [thread], read_turn)
    }

    /// The threads that have a turn running.
    pub fn running(&self) -> Result<Vec<ThreadInfo>> {
        let sql = "SELECT info FROM checkpoints CROSS JOIN threads ON id = stream WHERE busy AND info ->> 'running' IS NOT NULL";
        self.with(|inner| all(&inner.db, sql, []))
    }

    /// The thread that has, or once had, this session of an agent.
    pub fn owner_of(&self, agent: &str, session: &str) -> Result<Option<String>> {
        self.with(|inner| text(&inner.db, "SELECT thread FROM sessions WHERE agent = ? AND id = ?", [agent, session]))
    }

    /// The event that has a turn's prompt as it stands now.
    pub fn prompt(&self, thread: &str, turn: u32) -> Result<Option<bytes::Bytes>> {
        let sql = "SELECT coalesce(edited, first) FROM turns WHERE thread = ? AND turn = ?";
        self.row(sql, params![thread, turn], |row| seq(row, 0))?.map_or(Ok(None), |seq| self.event(seq))
    }

    /// The latest short prompts in a directory that are text alone, the latest first. None is from a bundle.
    pub fn typed_prompts(&self, cwd: &Path) -> Result<Vec<String>> {
        let sql = "WITH recent AS (SELECT id, info FROM threads WHERE cwd = ? AND job IS NULL ORDER BY touched DESC LIMIT 100)
                   SELECT unpack(json) ->> '$.content[0].text' AS text FROM recent JOIN turns ON thread = id JOIN events ON seq = first
                   WHERE info ->> '$.origin.kind' IS NOT 'bundle' AND octet_length(unpack(json)) < 16384
                   AND json_array_length(unpack(json), '$.content') = 1 AND text IS NOT NULL ORDER BY seq DESC LIMIT 200";
        self.with(|inner| texts(&inner.db, sql, [cwd.to_string_lossy()]))
    }

    /// Until when an agent is taken to be at its limit, and how often in a row it has hit it.
    pub fn limit(&self, agent: &str) -> Result<Option<(Millis, u32)>> {
        self.row("SELECT until, strikes FROM limits WHERE agent = ?", [agent], |row| Ok((seq(row, 0)?, row.get(1)?)))
    }

    pub fn story(&self, thread: &str) -> Result<Option<(u64, String)>> {
        self.row("SELECT cursor, story FROM stories WHERE thread = ?", [thread], |row| Ok((seq(row, 0)?, row.get(1)?)))
    }

    /// How far the stored story goes, or else where the thread begins.
    pub fn story_cursor(&self, thread: &str) -> Result<u64> {
        let sql = "SELECT coalesce((SELECT cursor FROM stories WHERE thread = ?1), first) FROM turns
                   WHERE thread = ?1 AND turn = 1";
        Ok(self.row(sql, [thread], |row| seq(row, 0))?.unwrap_or_default())
    }

    pub fn keep_story(&self, thread: &str, cursor: u64, story: &str) -> Result<()> {
        let sql = "INSERT OR REPLACE INTO stories SELECT id, ?2, ?3 FROM threads WHERE id = ?1";
        self.with(|inner| execute(&inner.db, sql, params![thread, cursor as i64, story]))
    }

    pub(crate) fn row<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnOnce(&rusqlite::Row) -> rusqlite::Result<T>,
    ) -> Result<Option<T>> {
        self.with(|inner| Ok(inner.db.prepare_cached(sql)?.query_row(params, read).optional()?))
    }

    pub(crate) fn rows<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&rusqlite::Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        self.with(|inner| Ok(inner.db.prepare_cached(sql)?.query_map(params, read)?.collect::<Result<_, _>>()?))
    }

    /// The oldest come first.
    pub fn asks(&self) -> Result<Vec<OpenAsk>> {
        self.with(|inner| all(&inner.db, "SELECT info FROM asks ORDER BY rowid", []))
    }

    /// The oldest come first.
    pub fn unseen(&self) -> Result<Vec<UnseenTurn>> {
        self.with(|inner| all(&inner.db, "SELECT info FROM unseen ORDER BY rowid", []))
    }

    /// The `seq` of each of a project's latest asks, and whether the answer was yes.
    pub fn past_asks(&self, project: &Path, limit: u32) -> Result<Vec<(u64, Option<bool>)>> {
        let sql = "SELECT seq, approved FROM asked CROSS JOIN threads ON threads.id = thread WHERE project = ? ORDER BY seq DESC LIMIT ?";
        self.rows(sql, params![project.to_string_lossy(), limit], |row| Ok((seq(row, 0)?, row.get(1)?)))
    }

    pub fn ask(&self, id: &str) -> Result<Option<OpenAsk>> {
        self.with(|inner| one(&inner.db, "SELECT info FROM asks WHERE id = ?", [id]))
    }

    pub fn answers(&self, agent: &str) -> Result<Option<Answers>> {
        self.with(|inner| one(&inner.db, "SELECT answers FROM agents WHERE name = ?", [agent]))
    }

    /// The models that were chosen on an agent, the latest first.
    pub fn models_used(&self, agent: &str) -> Result<Vec<String>> {
        self.with(|inner| texts(&inner.db, "SELECT model FROM models WHERE agent = ? ORDER BY used DESC", [agent]))
    }

    /// The digest that a project's configuration had when it was trusted.
    pub fn trusted(&self, file: &Path) -> Result<Option<String>> {
        let sql = "SELECT digest FROM trust WHERE file = ? AND digest IS NOT NULL";
        self.with(|inner| text(&inner.db, sql, [file.to_string_lossy()]))
    }
}
