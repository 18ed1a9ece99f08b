//! The views of jobs, of their tasks, and of what agents have delegated.

use std::path::Path;

use rusqlite::{Connection, params};
use segue_model::{
    Dollars, Event, HOME_STREAM, Origin, Result, Spent, Standing, Tally, TaskInfo, TaskKind, ThreadInfo,
};
use serde::de::DeserializeOwned;

use crate::queries::{all, one};
use crate::{Attempt, Store, execute, seq, texts};

pub(crate) fn fold(db: &Connection, stream: &str, seq: i64, turn: Option<u32>, event: &Event) -> Attempt<()> {
    match event {
        Event::JobPlanned { .. } => execute(db, "INSERT OR REPLACE INTO jobs VALUES (?, ?, 0)", params![stream, seq]),
        Event::TurnStarted { .. } | Event::TurnEnded(_) => {
            let running = matches!(event, Event::TurnStarted { .. });
            execute(db, "UPDATE jobs SET running = ? WHERE thread = ?", params![running, stream])
        }
        Event::JobMemo { key, value } => {
            execute(db, "INSERT OR REPLACE INTO memos VALUES (?, ?, ?)", [stream, key, &value.to_string()])
        }
        // What became of a move is remembered under its id, even when its thread has gone.
        Event::Inherited { origin: Origin::Moved { transfer, .. }, .. } => {
            execute(db, "INSERT OR REPLACE INTO memos VALUES (?, ?, json_quote(?))", [HOME_STREAM, transfer, stream])
        }
        Event::MoveRefused { transfer } => {
            execute(db, "INSERT OR IGNORE INTO memos VALUES (?, ?, 'null')", [HOME_STREAM, transfer])
        }
        Event::TaskUpdate { task } => {
            let sql = "INSERT INTO tasks VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)
                       ON CONFLICT DO UPDATE SET (counted, done, cost, tokens, info) = (?3, ?4, ?5, ?6, ?7)";
            let figure = |figure: Option<u64>| figure.map(|figure| figure.min(1 << 40) as i64);
            let (cost, tokens) = (figure(task.cost.map(|cost| cost.0)), figure(task.tokens));
            let (counted, done) = (task.kind != TaskKind::Part, task.outcome.map(|_| task.is_done()));
            execute(db, sql, params![stream, task.key, counted, done, cost, tokens, serde_json::to_string(task)?])
        }
        Event::Raced { race, project, agents, winner } => agents.iter().try_for_each(|agent| {
            let row = params![project.to_string_lossy(), agent, race, winner.as_ref() == Some(agent)];
            execute(db, "INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?)", row)
        }),
        Event::Prompt { settings, .. } => settings.parent.iter().try_for_each(|parent| {
            let row = params![parent.origin.0, parent.origin.1, stream, turn];
            execute(db, "INSERT OR REPLACE INTO delegations VALUES (?, ?, ?, ?)", row)
        }),
        _ => Ok(()),
    }
}

impl Store {
    /// The most recently started come first.
    pub fn jobs(&self, project: Option<&Path>, limit: Option<u32>) -> Result<Vec<ThreadInfo>> {
        let sql = "SELECT info FROM jobs CROSS JOIN threads ON id = thread WHERE ?1 IS NULL OR project = ?1
                   ORDER BY touched DESC LIMIT ?2";
        let (project, limit) = (project.map(Path::to_string_lossy), limit.map_or(-1, i64::from));
        self.with(|inner| all(&inner.db, sql, params![project, limit]))
    }

    pub fn running_jobs(&self) -> Result<Vec<String>> {
        self.with(|inner| texts(&inner.db, "SELECT thread FROM jobs WHERE running", []))
    }

    /// The event that has a job's latest plan.
    pub fn plan(&self, job: &str) -> Result<Option<bytes::Bytes>> {
        let found = self.row("SELECT plan FROM jobs WHERE thread = ?", [job], |row| seq(row, 0))?;
        found.map_or(Ok(None), |seq| self.event(seq))
    }

    pub fn memo<T: DeserializeOwned>(&self, job: &str, key: &str) -> Result<Option<T>> {
        self.with(|inner| one(&inner.db, "SELECT value FROM memos WHERE thread = ? AND key = ?", [job, key]))
    }

    pub fn task(&self, job: &str, key: &str) -> Result<Option<TaskInfo>> {
        self.with(|inner| one(&inner.db, "SELECT info FROM tasks WHERE thread = ? AND key = ?", [job, key]))
    }

    /// In the order in which they began.
    pub fn tasks(&self, job: &str, with_done: bool, limit: u32) -> Result<Vec<TaskInfo>> {
        let sql = "SELECT info FROM tasks WHERE thread = ? AND (? OR done IS NOT 1) ORDER BY rowid LIMIT ?";
        self.with(|inner| all(&inner.db, sql, params![job, with_done, limit]))
    }

    pub fn tally(&self, job: &str) -> Result<Tally> {
        let sql = "SELECT count(*) FILTER (WHERE counted AND done), count(*) FILTER (WHERE counted AND NOT done),
                   sum(cost), sum(tokens) FROM tasks WHERE thread = ?";
        let read = |row: &rusqlite::Row| {
            let sum = |at| row.get::<_, Option<i64>>(at).map(|sum| sum.map(|sum| sum as u64));
            Ok(Tally { done: seq(row, 0)?, failed: seq(row, 1)?, cost: sum(2)?.map(Dollars), tokens: sum(3)? })
        };
        Ok(self.row(sql, [job], read)?.unwrap_or_default())
    }

    /// The ids of the threads of a job's tasks.
    pub fn task_threads(&self, job: &str) -> Result<Vec<String>> {
        self.with(|inner| texts(&inner.db, "SELECT id FROM threads WHERE job = ?", [job]))
    }

    pub fn standings(&self, project: &Path) -> Result<Vec<Standing>> {
        let sql = "SELECT json_object('agent', agent, 'races', count(*), 'wins', sum(won)) FROM entries
                   WHERE project = ? GROUP BY agent ORDER BY sum(won) DESC, count(*)";
        self.with(|inner| all(&inner.db, sql, [project.to_string_lossy()]))
    }

    /// The thread of each turn that descends from this one.
    pub fn descendants(&self, (thread, turn): (&str, u32)) -> Result<Vec<String>> {
        let sql = "SELECT thread FROM delegations WHERE origin = ? AND origin_turn = ?";
        self.with(|inner| texts(&inner.db, sql, params![thread, turn]))
    }

    /// What the ended legs of a turn and of its descendants have spent.
    pub fn spent_with_descendants(&self, (thread, turn): (&str, u32)) -> Result<Spent> {
        let sql = "SELECT coalesce(sum(coalesce(estimate, total)), 0), coalesce(sum(cost), 0) FROM spend
                   WHERE (thread, turn) IN (SELECT ?1, ?2 UNION
                   SELECT thread, turn FROM delegations WHERE origin = ?1 AND origin_turn = ?2)";
        let read = |row: &rusqlite::Row| Ok(Spent { tokens: seq(row, 0)?, cost: Dollars(seq(row, 1)?) });
        Ok(self.row(sql, params![thread, turn], read)?.unwrap_or_default())
    }
}
