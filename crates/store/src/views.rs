//! The tables that answer questions quickly. Each is a fold of the log and nothing more.

use std::path::Path;

use rusqlite::{Connection, OptionalExtension, Params, ToSql, params};
use segue_model::{Answers, Event, Millis, OpenAsk, Record, Result, ThreadInfo, TurnInfo, UnseenTurn};
use serde::de::DeserializeOwned;

use crate::{Attempt, PAGE_BYTES, Store, execute, lines, seq, text, texts};

const PER_THREAD: [&str; 11] =
    ["jobs", "memos", "tasks", "asked", "unseen", "turns", "stories", "asks", "sessions", "unindexed", "passages"];

/// Applies one commit's events, reading and writing the thread's row once at most.
pub struct Folding<'a> {
    db: &'a Connection,
    stream: &'a str,
    thread: Option<ThreadInfo>,
    /// The `seq` of the latest event that makes this the thread that was used last.
    touched: Option<i64>,
}

impl<'a> Folding<'a> {
    pub fn new(db: &'a Connection, stream: &'a str) -> Self {
        Self { db, stream, thread: None, touched: None }
    }

    pub fn apply(&mut self, seq: u64, time: Millis, turn: Option<u32>, event: &Event) -> Attempt<()> {
        let (db, stream, seq) = (self.db, self.stream, seq as i64);
        if ThreadInfo::default().apply(time, turn, event) {
            self.thread()?.apply(time, turn, event);
        }
        let to_index = |turn: Option<u32>| {
            execute(db, "INSERT OR IGNORE INTO unindexed VALUES (?, ?)", params![stream, turn.unwrap_or_default()])
        };
        let set_of_turn = |assignment: &str, value: &dyn ToSql| {
            execute(
                db,
                &format!("UPDATE turns SET {assignment} WHERE thread = ? AND turn = ?"),
                params![value, stream, turn],
            )
        };
        if let Event::Continued { ending, .. } | Event::TurnEnded(ending) = event {
            crate::ledger::end_leg(db, stream, turn, time, ending)?;
        }
        if let Event::Continued { settings, .. } | Event::TurnStarted { settings } = event
            && !settings.agent.is_empty()
        {
            let sql = "INSERT INTO spend (thread, turn, project, agent, started) VALUES (?, ?, ?, ?, ?)";
            execute(
                db,
                sql,
                params![stream, turn, self.thread()?.project.to_string_lossy(), settings.agent, time as i64],
            )?;
        }
        crate::jobs::fold(db, stream, seq, turn, event)?;
        match event {
            Event::MemoryProposed { proposal } => {
                execute(
                    db,
                    "INSERT OR REPLACE INTO proposals VALUES (?, ?)",
                    [&proposal.id, &serde_json::to_string(proposal)?],
                )?;
            }
            Event::ProposalClosed { id, .. } => execute(db, "DELETE FROM proposals WHERE id = ?", [id])?,
            Event::CaughtUp { projects, until } => projects.iter().try_for_each(|project| {
                execute(
                    db,
                    "INSERT OR REPLACE INTO caught_up VALUES (?, ?)",
                    params![project.to_string_lossy(), *until as i64],
                )
            })?,
            Event::ThreadCreated { name, .. } => {
                self.touched = Some(seq);
                name.iter().try_for_each(|_| to_index(None))?;
            }
            Event::Titled { .. } => to_index(None)?,
            Event::Renamed { .. } => {
                execute(db, "UPDATE threads SET name = ? WHERE id = ?", params![self.thread()?.name, stream])?;
                to_index(None)?;
            }
            Event::Inherited { .. } => {
                self.touched = Some(seq);
                // Its history was paid for elsewhere.
                execute(db, "DELETE FROM spend WHERE thread = ?", [stream])?;
            }
            Event::Prompt { .. } => {
                self.touched = Some(seq);
                execute(db, "INSERT INTO turns (thread, turn, first) VALUES (?, ?, ?)", params![stream, turn, seq])?;
                to_index(turn)?;
            }
            Event::TurnStarted { .. } => set_of_turn("ran = ?", &true)?,
            Event::Snapshot(snapshot) => set_of_turn("snapshot = ?", &serde_json::to_string(snapshot)?)?,
            Event::Undone { .. } | Event::Redone { .. } => {
                set_of_turn("spared = ?", &matches!(event, Event::Undone { spared: true, .. }))?;
                execute(db, "DELETE FROM stories WHERE thread = ?", [stream])?;
            }
            Event::SessionOpened { agent, session, .. } => {
                execute(db, "INSERT OR IGNORE INTO sessions VALUES (?, ?, ?)", [agent, session, stream])?;
            }
            Event::PromptEdited { .. } => set_of_turn("edited = ?", &seq)?,
            Event::Limited { agent, until, strikes, stated } => {
                execute(
                    db,
                    "INSERT OR REPLACE INTO limits VALUES (?, ?, ?, ?)",
                    params![agent, *until as i64, strikes, stated],
                )?;
            }
            Event::TurnEnded(ending) => {
                set_of_turn(if ending.misuse && ending.unheard { "last = ?, ran = 0" } else { "last = ?" }, &seq)?;
                if let Some(turn) = turn.filter(|_| ending.unseen) {
                    let ThreadInfo { title, working, kind, .. } = self.thread()?.clone();
                    let working = kind.map(|kind| kind.to_string()).or(working);
                    let (id, thread, agent) = (format!("{stream}:{turn}"), stream.into(), working.unwrap_or_default());
                    let row = UnseenTurn {
                        id,
                        thread,
                        turn,
                        agent,
                        title,
                        outcome: ending.outcome,
                        detail: ending.detail.clone(),
                        time,
                    };
                    execute(
                        db,
                        "INSERT OR REPLACE INTO unseen VALUES (?, ?, ?)",
                        params![stream, turn, serde_json::to_string(&row)?],
                    )?;
                }
            }
            Event::Seen { turns } => turns.iter().try_for_each(|turn| {
                execute(db, "DELETE FROM unseen WHERE thread = ? AND turn = ?", params![stream, turn])
            })?,
            Event::ThreadClosed => execute(db, "DELETE FROM unseen WHERE thread = ?", [stream])?,
            Event::AskOpened { ask } => {
                let ThreadInfo { working, kind, job, .. } = self.thread()?.clone();
                let (agent, job) =
                    kind.map_or((working.unwrap_or_default(), job), |kind| (kind.to_string(), Some(stream.into())));
                let row = serde_json::to_string(&OpenAsk {
                    ask: (**ask).clone(),
                    thread: stream.into(),
                    agent,
                    job,
                    more: 0,
                    time,
                })?;
                execute(db, "INSERT OR REPLACE INTO asks VALUES (?, ?, ?)", [&ask.id, stream, &row])?;
                execute(db, "INSERT INTO asked VALUES (?, ?, ?, NULL)", params![seq, stream, ask.id])?;
            }
            Event::AskClosed { id, option, .. } => {
                execute(db, "DELETE FROM asks WHERE id = ?", [id])?;
                let approved = option.as_ref().map(|option| option.kind.allows());
                execute(
                    db,
                    "UPDATE asked SET approved = ? WHERE thread = ? AND id = ?",
                    params![approved, stream, id],
                )?;
            }
            Event::AgentSeen { agent, answers } => {
                execute(db, "INSERT OR REPLACE INTO agents VALUES (?, ?)", [agent, &serde_json::to_string(answers)?])?;
            }
            Event::Configured { agent, model: Some(model), .. } => {
                execute(db, "INSERT OR REPLACE INTO models VALUES (?, ?, ?)", params![agent, model, seq])?;
            }
            Event::DeviceAdded { device, digest } => {
                execute(
                    db,
                    "INSERT INTO devices VALUES (?, ?, ?)",
                    [&device.id, digest, &serde_json::to_string(device)?],
                )?;
            }
            Event::DeviceRemoved { id } => execute(db, "DELETE FROM devices WHERE id = ?", [id])?,
            Event::ProjectTrusted { file, digest } => {
                execute(db, "INSERT OR REPLACE INTO trust VALUES (?, ?)", params![file.to_string_lossy(), digest])?;
            }
            Event::ThreadRemoved { id } => {
                execute(db, "DELETE FROM threads WHERE id = ?", [id])?;
                for view in PER_THREAD {
                    execute(db, &format!("DELETE FROM {view} WHERE thread = ?"), [id])?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn thread(&mut self) -> Attempt<&mut ThreadInfo> {
        let thread = match self.thread.take() {
            Some(thread) => Some(thread),
            None => one(self.db, "SELECT info FROM threads WHERE id = ?", [self.stream])?,
        };
        Ok(self.thread.insert(thread.unwrap_or_else(|| ThreadInfo { id: self.stream.into(), ..ThreadInfo::default() })))
    }

    pub fn finish(self) -> Attempt<()> {
        let Some(thread) = &self.thread else { return Ok(()) };
        let (id, info) = (&thread.id, serde_json::to_string(thread)?);
        let Some(touched) = self.touched else {
            return execute(
                self.db,
                "UPDATE threads SET closed = ?, info = ? WHERE id = ?",
                params![thread.closed, info, id],
            );
        };
        // A thread in a worktree is looked for where the user started it.
        let cwd = thread.settings.worktree.as_ref().map_or(&thread.settings.cwd, |worktree| &worktree.started_in);
        let (project, cwd) = (thread.project.to_string_lossy(), cwd.to_string_lossy());
        execute(
            self.db,
            "INSERT INTO threads VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)
             ON CONFLICT (id) DO UPDATE SET cwd = ?4, closed = ?5, touched = ?6, info = ?7",
            params![id, project, thread.name, cwd, thread.closed, touched, info, thread.job],
        )
    }
}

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
        let sql = "SELECT info FROM threads WHERE job IS NULL AND (?1 IS NULL OR project = ?1) AND (?2 OR NOT closed)
                   ORDER BY touched DESC LIMIT ?3";
        let (project, limit) = (filter.project.map(Path::to_string_lossy), filter.limit.map_or(-1, i64::from));
        self.with(|inner| all(&inner.db, sql, params![project, filter.closed, limit]))
    }

    pub fn turn(&self, thread: &str, turn: u32) -> Result<Option<TurnInfo>> {
        self.row(&format!("{TURNS} AND turn = ?"), params![thread, turn], read_turn)
    }

    /// In the order in which they ended, and then those that have not.
    pub fn turns(&self, thread: &str) -> Result<Vec<TurnInfo>> {
        self.with(|inner| {
            let mut query = inner.db.prepare_cached(&format!("{TURNS} ORDER BY last NULLS LAST"))?;
            Ok(query.query_map([thread], read_turn)?.collect::<Result<_, _>>()?)
        })
    }

    /// The threads that have a turn running.
    pub fn running(&self) -> Result<Vec<ThreadInfo>> {
        let sql = "SELECT info FROM checkpoints CROSS JOIN threads ON id = stream WHERE info ->> 'running' IS NOT NULL";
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
                   SELECT json ->> '$.content[0].text' AS text FROM recent JOIN turns ON thread = id JOIN events ON seq = first
                   WHERE info ->> '$.origin.kind' IS NOT 'bundle' AND octet_length(json) < 16384
                   AND json_array_length(json, '$.content') = 1 AND text IS NOT NULL ORDER BY seq DESC LIMIT 200";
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
        self.with(|inner| {
            let mut query = inner.db.prepare_cached(sql)?;
            Ok(query
                .query_map(params![project.to_string_lossy(), limit], |row| Ok((seq(row, 0)?, row.get(1)?)))?
                .collect::<Result<_, _>>()?)
        })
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

    /// Throws the views away and folds them again from the log, as a migration that changes one must.
    pub fn rebuild_views(&self) -> Result<()> {
        self.with(|inner| {
            inner.transact(|inner| {
                // What removed threads spent still counts, and is nowhere else.
                inner.db.execute_batch("DELETE FROM spend WHERE thread IN (SELECT stream FROM events)")?;
                for view in [
                    "threads",
                    "agents",
                    "models",
                    "trust",
                    "limits",
                    "proposals",
                    "caught_up",
                    "entries",
                    "delegations",
                    "devices",
                ]
                .into_iter()
                .chain(PER_THREAD)
                {
                    inner.db.execute_batch(&format!("DELETE FROM {view}"))?;
                }
                let mut cursor = 0;
                while let Some(page) = lines::read(&inner.db, &inner.blobs, &[], cursor..u64::MAX, PAGE_BYTES)? {
                    cursor = page.last;
                    // An agent's update may be malformed, and no view is made from those.
                    let lines = page.lines.split(|byte| *byte == b'\n');
                    for record in lines.filter_map(|line| serde_json::from_slice::<Record>(line).ok()) {
                        let mut folding = Folding::new(&inner.db, &record.thread);
                        folding.apply(record.seq, record.time, record.turn, &record.event)?;
                        folding.finish()?;
                    }
                }
                Ok(())
            })
        })
    }
}
