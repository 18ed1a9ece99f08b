//! The views of what was spent, and of what waits or was looked at outside any thread.

use std::path::Path;

use rusqlite::{Connection, params};
use segue_model::{Device, Dollars, Ending, KnownLimit, Millis, Proposal, Result, Spent};

use crate::queries::{all, one};
use crate::{Attempt, Store, execute, seq};

/// The start of the local day that is `?1` days before that of the time `?2`.
pub(crate) const DAY_START: &str =
    "unixepoch(?2 / 1000, 'unixepoch', 'localtime', 'start of day', -?1 || ' days', 'utc') * 1000";

/// Fills in the leg that is open. One that never reached its agent has cost nothing.
pub(crate) fn end_leg(db: &Connection, thread: &str, turn: Option<u32>, time: Millis, ending: &Ending) -> Attempt<()> {
    let (open, usage) = ("WHERE thread = ?1 AND turn = ?2 AND ended IS NULL", ending.usage);
    if ending.unheard && usage.is_none() && ending.cost.is_none() && ending.estimated_tokens.is_none() {
        return execute(db, &format!("DELETE FROM spend {open}"), params![thread, turn]);
    }
    // An agent's figures could overflow a sum.
    let figure = |figure: Option<u64>| figure.map(|figure| figure.min(1 << 40) as i64);
    let [input, output, total] =
        [usage.map(|u| u.input_tokens), usage.map(|u| u.output_tokens), usage.map(|u| u.total_tokens)].map(figure);
    let (partial, cost) = (usage.is_none_or(|usage| usage.partial), figure(ending.cost.map(|cost| cost.0)));
    execute(
        db,
        &format!(
            "UPDATE spend SET (ended, model, input, output, total, partial, cost, estimate) = (?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10) {open}"
        ),
        params![
            thread,
            turn,
            time as i64,
            ending.model,
            input,
            output,
            total,
            partial,
            cost,
            figure(ending.estimated_tokens)
        ],
    )
}

impl Store {
    pub fn spent_today(&self, now: Millis) -> Result<Spent> {
        let sql = format!(
            "SELECT coalesce(sum(coalesce(estimate, total)), 0), coalesce(sum(cost), 0) FROM spend WHERE ended >= {DAY_START}"
        );
        let read = |row: &rusqlite::Row| Ok(Spent { tokens: seq(row, 0)?, cost: Dollars(seq(row, 1)?) });
        Ok(self.row(&sql, params![0, now as i64], read)?.unwrap_or_default())
    }

    /// Whether any of an agent's latest turns told its tokens, and its cost. `None` if it has had none.
    pub fn has_reported(&self, agent: &str) -> Result<Option<(bool, bool)>> {
        let sql = "SELECT count(total) > 0, count(cost) > 0
                   FROM (SELECT total, cost FROM spend WHERE agent = ? AND ended > 0 ORDER BY ended DESC LIMIT 20) HAVING count(*)";
        self.row(sql, [agent], |row| Ok((row.get(0)?, row.get(1)?)))
    }

    pub fn known_limits(&self, now: Millis) -> Result<Vec<KnownLimit>> {
        let read =
            |row: &rusqlite::Row| Ok(KnownLimit { agent: row.get(0)?, until: seq(row, 1)?, stated: row.get(2)? });
        let sql = "SELECT agent, until, stated FROM limits WHERE until > ? ORDER BY until";
        self.rows(sql, [now as i64], read)
    }

    /// The oldest come first.
    pub fn proposals(&self) -> Result<Vec<Proposal>> {
        self.with(|inner| all(&inner.db, "SELECT info FROM proposals ORDER BY rowid", []))
    }

    pub fn proposal(&self, id: &str) -> Result<Option<Proposal>> {
        self.with(|inner| one(&inner.db, "SELECT info FROM proposals WHERE id = ?", [id]))
    }

    pub fn devices(&self) -> Result<Vec<Device>> {
        self.with(|inner| all(&inner.db, "SELECT info FROM devices ORDER BY rowid", []))
    }

    pub fn device_with(&self, digest: &str) -> Result<Option<Device>> {
        self.with(|inner| one(&inner.db, "SELECT info FROM devices WHERE digest = ?", [digest]))
    }

    pub fn caught_up(&self, project: &Path) -> Result<Option<Millis>> {
        self.row("SELECT time FROM caught_up WHERE project = ?", [project.to_string_lossy()], |row| seq(row, 0))
    }
}
