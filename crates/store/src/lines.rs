//! Events as viewers get them: one line of JSON each, led by the fields of [`segue_model::Header`].

use std::borrow::Cow;
use std::io::Write;
use std::ops::Range;

use rusqlite::types::ValueRef;
use rusqlite::{Connection, params};
use segue_model::{Millis, rfc3339};

use crate::blobs::Blobs;
use crate::{Attempt, Commit, Page, packing, seq};

struct Line<'a> {
    seq: u64,
    stream: &'a str,
    time: Millis,
    actor: &'a str,
    turn: Option<u32>,
    json: &'a [u8],
}

impl Line<'_> {
    fn append_to(&self, out: &mut Vec<u8>) {
        let Self { seq, stream, actor, .. } = self;
        let time = rfc3339::format(self.time);
        // Writing to a vector cannot fail.
        let _ = write!(out, r#"{{"seq":{seq},"thread":"{stream}","time":"{time}","actor":"{actor}","#);
        if let Some(turn) = self.turn {
            let _ = write!(out, r#""turn":{turn},"#);
        }
        out.reserve(self.json.len());
        out.extend_from_slice(self.json.get(1..).unwrap_or_default());
        out.push(b'\n');
    }
}

pub fn of_commit(commit: &Commit, first: u64) -> Page {
    let mut lines = Vec::with_capacity(commit.drafts.iter().map(|draft| draft.json.len() + 128).sum());
    for (seq, draft) in (first..).zip(commit.drafts) {
        let (stream, time, actor) = (commit.stream, commit.time, draft.actor.as_str());
        Line { seq, stream, time, actor, turn: draft.turn, json: draft.json.as_bytes() }.append_to(&mut lines);
    }
    Page { lines: lines.into(), first, last: first + commit.drafts.len() as u64 - 1 }
}

/// At least one event if there is any after `span.start` and up to `span.end`, and no more once `budget` bytes are passed.
pub fn read(
    db: &Connection,
    blobs: &Blobs,
    streams: &[String],
    span: Range<u64>,
    budget: usize,
) -> Attempt<Option<Page>> {
    let (filter, argument) = match streams {
        [] => ("?2 = ''", String::new()),
        [stream] => ("stream = ?2", stream.clone()),
        // The plus keeps SQLite from sorting all that is left of each stream for every page.
        many => ("+stream IN (SELECT value FROM json_each(?2))", serde_json::to_string(many)?),
    };
    let sql = format!(
        "SELECT seq, stream, time, actor, turn, json FROM events WHERE seq > ?1 AND seq <= ?3 AND {filter} ORDER BY seq"
    );
    let mut query = db.prepare_cached(&sql)?;
    let [after, until] = [span.start, span.end].map(|seq| i64::try_from(seq).unwrap_or(i64::MAX));
    let mut rows = query.query(params![after, argument, until])?;
    let (mut lines, mut range) = (vec![], None);
    while let Some(row) = rows.next()? {
        let text = |column| row.get_ref(column).and_then(|value| Ok(value.as_str_or_null()?));
        let (number, stream) = (seq(row, 0)?, text(1)?.unwrap_or_default());
        let json: Cow<[u8]> = match row.get_ref(5)? {
            ValueRef::Text(json) => json.into(),
            ValueRef::Blob(frame) => packing::decompress(frame)?.into(),
            _ => blobs.read(stream, number)?.into(),
        };
        let (time, actor) = (seq(row, 2)?, text(3)?.unwrap_or_default());
        Line { seq: number, stream, time, actor, turn: row.get(4)?, json: &json }.append_to(&mut lines);
        range = Some((range.map_or(number, |(first, _)| first), number));
        if lines.len() > budget {
            break;
        }
    }
    Ok(range.map(|(first, last)| Page { lines: lines.into(), first, last }))
}
