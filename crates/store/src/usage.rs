//! What was spent, summed in four ways in one pass over the legs.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use rusqlite::params;
use segue_model::{Dollars, Millis, Result, UsageRow};

use crate::ledger::DAY_START;
use crate::{Store, seq, text};

/// No time zone changes its date within a quarter of an hour.
const QUARTER: Millis = 15 * 60_000;

/// Each name's row, and the turn that it counted last.
type Sums = BTreeMap<Option<String>, (UsageRow, u64)>;

fn add(sums: &mut Sums, name: Option<String>, leg: &UsageRow, turn: u64) {
    let (row, counted) = sums.entry(name).or_default();
    let sum = |sum: Option<u64>, more: Option<u64>| sum.into_iter().chain(more).reduce(u64::saturating_add);
    row.turns += u64::from(std::mem::replace(counted, turn) != turn);
    row.input_tokens = sum(row.input_tokens, leg.input_tokens);
    row.output_tokens = sum(row.output_tokens, leg.output_tokens);
    row.total_tokens = sum(row.total_tokens, leg.total_tokens);
    row.tokens_partial |= leg.tokens_partial;
    row.cost = sum(row.cost.map(|cost| cost.0), leg.cost.map(|cost| cost.0)).map(Dollars);
    row.cost_partial |= leg.cost.is_none();
    row.duration_ms += leg.duration_ms;
}

impl Store {
    /// By day, the earliest first; then by project, by agent and by model, those with the most tokens first.
    pub fn usage(&self, days: u32, now: Millis, project: Option<&Path>) -> Result<[Vec<UsageRow>; 4]> {
        let sql = format!(
            "SELECT thread, turn, ended, project, agent, model, input, output, total, partial, cost, max(ended - started, 0)
             FROM spend WHERE ended >= {DAY_START} AND (?3 IS NULL OR project = ?3) ORDER BY thread, turn"
        );
        let (mut sums, mut dates) = (<[Sums; 4]>::default(), HashMap::new());
        self.with(|inner| {
            let mut query = inner.db.prepare_cached(&sql)?;
            let mut legs =
                query.query(params![days.saturating_sub(1), now as i64, project.map(Path::to_string_lossy)])?;
            let (mut last, mut turns) = (None, 0);
            while let Some(row) = legs.next()? {
                let turn: (String, Option<u32>) = (row.get(0)?, row.get(1)?);
                turns += u64::from(last.as_ref() != Some(&turn));
                last = Some(turn);
                let figure = |at| row.get::<_, Option<i64>>(at).map(|figure| figure.map(|figure| figure as u64));
                let leg = UsageRow {
                    input_tokens: figure(6)?,
                    output_tokens: figure(7)?,
                    total_tokens: figure(8)?,
                    tokens_partial: row.get(9)?,
                    cost: figure(10)?.map(Dollars),
                    duration_ms: seq(row, 11)?,
                    ..UsageRow::default()
                };
                let quarter = seq(row, 2)? / QUARTER;
                let date = dates.entry(quarter).or_insert(None);
                if date.is_none() {
                    let seconds = (quarter * QUARTER / 1000) as i64;
                    *date = text(&inner.db, "SELECT date(?, 'unixepoch', 'localtime')", [seconds])?;
                }
                let names = [date.clone(), row.get(3)?, row.get(4)?, row.get(5)?];
                sums.iter_mut().zip(names).for_each(|(sums, name)| add(sums, name, &leg, turns));
            }
            Ok(())
        })?;
        let mut tables =
            sums.map(|sums| Vec::from_iter(sums.into_iter().map(|(name, (row, _))| UsageRow { name, ..row })));
        tables[1..].iter_mut().for_each(|rows| rows.sort_by_key(|row| std::cmp::Reverse(row.total_tokens)));
        Ok(tables)
    }
}
