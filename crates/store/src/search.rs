//! Full-text search. A commit only notes that a turn is to be indexed, so that no turn waits for the index.

use std::collections::HashSet;
use std::path::Path;
use std::sync::PoisonError;

use rusqlite::params;
use segue_model::transcript::{Entry, Fold};
use segue_model::{Error, Hit, Result, ThreadInfo, head};

use crate::{Attempt, Inner, Store, execute, text};

/// A turn is cut into passages of about this size, and all the words of a query must be in one.
const PASSAGE_BYTES: usize = 32 << 10;
/// One transaction holds about this much, so that it holds up no turn.
const BATCH_BYTES: usize = 128 << 10;
const PATCH_BYTES: usize = 4 << 10;
const MAX_QUERY_BYTES: usize = 1000;
/// A shorter word would begin too many others.
const SHORTEST_PREFIX: usize = 3;

/// These mark a match in a snippet, and are taken out of what is indexed.
const MARKS: [char; 2] = ['\u{1}', '\u{2}'];
/// Makes a word of each character in scripts that have no spaces.
const JOINT: char = '\u{3}';

enum Change {
    Clear,
    Add(String),
    Done,
}

struct Indexer<'a> {
    store: &'a Store,
    batch: Vec<(String, u32, Change)>,
    bytes: usize,
}

impl Indexer<'_> {
    fn push(&mut self, thread: &str, turn: u32, change: Change) -> Result<()> {
        self.bytes += 100 + if let Change::Add(text) = &change { text.len() } else { 0 };
        self.batch.push((thread.to_owned(), turn, change));
        if self.bytes > BATCH_BYTES { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        let batch = std::mem::take(&mut self.batch);
        if std::mem::take(&mut self.bytes) == 0 {
            return Ok(());
        }
        let write =
            |inner: &Inner| batch.iter().try_for_each(|(thread, turn, change)| inner.index(thread, *turn, change));
        // The index moves its words about, and a copy left behind would outlive the thread's removal.
        self.store.with(|inner| inner.erasing(|inner| inner.transact(write)))
    }

    /// A turn that has not ended is indexed as far as it has got, and again later.
    fn turn(&mut self, thread: &str, turn: u32, also_open: bool, stop: &dyn Fn() -> bool) -> Result<()> {
        let store = self.store;
        if turn == 0 {
            return self.push(thread, turn, Change::Done);
        }
        let Some(place) = store.turn(thread, turn)?.filter(|place| also_open || place.last.is_some()) else {
            return Ok(());
        };
        self.push(thread, turn, Change::Clear)?;
        let (mut fold, mut passage) = (Fold::default(), String::new());
        let range = place.first..=place.last.unwrap_or(store.last_seq());
        store.replay(
            thread,
            range,
            |header| header.turn == Some(turn),
            |record| {
                fold.apply(record).into_iter().for_each(|entry| add_words(entry, &mut passage));
                let mut rest = passage.as_str();
                while rest.len() > PASSAGE_BYTES {
                    let most = head(rest, PASSAGE_BYTES);
                    let (full, tail) =
                        rest.split_at(most.rfind(char::is_whitespace).filter(|at| *at > 0).unwrap_or(most.len()));
                    self.push(thread, turn, Change::Add(prepared(full)))?;
                    rest = tail;
                }
                passage.drain(..passage.len() - rest.len());
                if stop() { Err(Error::internal("indexing was stopped")) } else { Ok(()) }
            },
        )?;
        self.push(thread, turn, Change::Add(prepared(&passage)))?;
        place.last.map_or(Ok(()), |_| self.push(thread, turn, Change::Done))
    }
}

impl Inner {
    fn index(&self, thread: &str, turn: u32, change: &Change) -> Attempt<()> {
        let (db, key) = (&self.db, params![thread, turn]);
        match change {
            Change::Clear => execute(db, "DELETE FROM passages WHERE thread = ? AND turn = ?", key),
            // The thread may have been removed since it was read.
            Change::Add(words) => execute(
                db,
                "INSERT INTO passages SELECT NULL, id, ?2, ?3 FROM threads WHERE id = ?1",
                params![thread, turn, crate::packing::pack(words)?],
            ),
            Change::Done => {
                let sql = "SELECT concat_ws(char(10), name, info ->> 'title') FROM threads WHERE id = ?1 AND ?2 = 0";
                if let Some(words) = text(db, sql, key)? {
                    self.index(thread, turn, &Change::Clear)?;
                    self.index(thread, turn, &Change::Add(prepared(&words)))?;
                }
                execute(db, "DELETE FROM unindexed WHERE thread = ? AND turn = ?", key)
            }
        }
    }
}

impl Store {
    /// Indexes the turns that have ended, and perhaps the rest. It blocks, and gives up when told to `stop`.
    pub fn index(&self, also_open: bool, stop: &dyn Fn() -> bool) -> Result<()> {
        let _alone = self.indexing.lock().unwrap_or_else(PoisonError::into_inner);
        let due: Vec<(String, u32)> = self.with(|inner| {
            // Hits come in the order of their passages, so those are added in the order of their turns.
            let sql = "SELECT u.thread, u.turn FROM unindexed u JOIN threads ON id = u.thread
                       LEFT JOIN turns t ON (t.thread, t.turn) = (u.thread, u.turn) ORDER BY coalesce(first, touched - 1)";
            let mut query = inner.db.prepare_cached(sql)?;
            Ok(query.query_map([], |row| Ok((row.get(0)?, row.get(1)?)))?.collect::<Result<_, _>>()?)
        })?;
        let mut indexer = Indexer { store: self, batch: vec![], bytes: 0 };
        due.iter().try_for_each(|(thread, turn)| indexer.turn(thread, *turn, also_open, stop))?;
        indexer.flush()
    }

    /// The threads that have the words, with the latest mention first. It blocks while it catches up.
    pub fn search(&self, words: &str, project: Option<&Path>, limit: usize) -> Result<Vec<Hit>> {
        let (whole, beginnings) = (expression(words, false)?, expression(words, true)?);
        self.index(true, &|| false)?;
        // A whole word is read only as far as it is needed, and a beginning through all of the index.
        match self.hits(&whole, project, limit, whole == beginnings)? {
            Some(hits) => Ok(hits),
            None => Ok(self.hits(&beginnings, project, limit, true)?.unwrap_or_default()),
        }
    }

    fn hits(&self, expression: &str, project: Option<&Path>, limit: usize, even_few: bool) -> Result<Option<Vec<Hit>>> {
        self.with(|inner| {
            let sql = "SELECT p.id, p.thread, p.turn FROM words CROSS JOIN passages p ON p.id = words.rowid
                       CROSS JOIN threads t ON t.id = p.thread WHERE words MATCH ?1 AND (?2 IS NULL OR project = ?2)
                       ORDER BY words.rowid DESC";
            let mut query = inner.db.prepare_cached(sql)?;
            let mut rows = query.query(params![expression, project.map(Path::to_string_lossy)])?;
            let (mut seen, mut hits) = (HashSet::new(), vec![]);
            while let Some(row) = rows.next()?.filter(|_| hits.len() < limit) {
                let thread: String = row.get(1)?;
                if seen.insert(thread.clone()) {
                    hits.push((row.get::<_, i64>(0)?, thread, row.get::<_, u32>(2)?));
                }
            }
            if hits.len() < limit && !even_few {
                return Ok(None);
            }
            // One query for all, since each would gather the words that a prefix begins anew.
            let sql = "SELECT rowid, snippet(words, 0, char(1), char(2), '…', 18) FROM words
                       WHERE words MATCH ?1 AND rowid >= ?2 AND +rowid IN (SELECT value FROM json_each(?3)) ORDER BY rowid DESC";
            let ids: Vec<_> = hits.iter().map(|(id, ..)| *id).collect();
            let mut query = inner.db.prepare_cached(sql)?;
            let arguments = params![expression, ids.last().unwrap_or(&i64::MAX), serde_json::to_string(&ids)?];
            let snippets = query.query_map(arguments, |row| row.get::<_, String>(1))?;
            let hit = |((_, thread, turn), marked): ((i64, String, u32), rusqlite::Result<String>)| {
                let info = text(&inner.db, "SELECT info FROM threads WHERE id = ?", [&thread])?.unwrap_or_default();
                let ThreadInfo { name, title, project, updated, .. } = serde_json::from_str(&info)?;
                let (snippet, matches) = unmarked(&marked?);
                Ok(Hit { thread, name, title, project, turn: (turn > 0).then_some(turn), updated, snippet, matches })
            };
            hits.into_iter().zip(snippets).map(hit).collect::<Attempt<_>>().map(Some)
        })
    }
}

fn add_words(entry: Entry, passage: &mut String) {
    let lines = match entry {
        Entry::Message { text, starts } => return passage.extend([if starts { "\n" } else { "" }, &text]),
        Entry::Prompt { text, .. } | Entry::Steered(text) | Entry::Attachment(text) => vec![text],
        Entry::ToolCall(call) => {
            let added = |patch: &String| {
                let lines = head(patch, PATCH_BYTES).split_inclusive('\n').filter(|line| !line.starts_with("+++"));
                lines.filter_map(|line| line.strip_prefix('+')).collect()
            };
            [vec![call.title], call.paths, call.patches.iter().map(added).collect(), vec![call.output]].concat()
        }
        Entry::Plan(steps) => steps.into_iter().map(|step| step.text).collect(),
        Entry::Continued { ending, .. } | Entry::TurnEnded { ending, .. } => ending.detail.into_iter().collect(),
        _ => return,
    };
    lines.iter().filter(|line| !line.is_empty()).for_each(|line| passage.extend(["\n", line, "\n"]));
}

fn prepared(text: &str) -> String {
    let mut prepared = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\0'..=JOINT => prepared.push(' '),
            '\u{e00}'..='\u{eff}' | '\u{3040}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}' => {
                prepared.extend([JOINT, c, JOINT])
            }
            _ => prepared.push(c),
        }
    }
    prepared
}

/// Every word is quoted, so that none is taken for one of the index's operators.
fn expression(words: &str, as_prefixes: bool) -> Result<String> {
    if words.len() > MAX_QUERY_BYTES {
        return Err(Error::usage(format!("the query is over the limit of {MAX_QUERY_BYTES} bytes")));
    }
    let mut terms = vec![];
    for (part, is_phrase) in words.split(['"', '“', '”']).zip([false, true].into_iter().cycle()) {
        let pieces = if is_phrase { vec![part] } else { part.split_whitespace().collect() };
        for piece in pieces.into_iter().filter(|piece| piece.contains(char::is_alphanumeric)) {
            let last_word = piece.chars().rev().take_while(|c| c.is_alphanumeric()).count();
            terms.push(format!(
                "\"{}\"{}",
                prepared(piece),
                if as_prefixes && !is_phrase && last_word >= SHORTEST_PREFIX { "*" } else { "" }
            ));
        }
    }
    if terms.is_empty() {
        return Err(Error::usage("there is no word to search for"));
    }
    Ok(terms.join(" "))
}

/// A snippet on one line, and where its matches are.
fn unmarked(marked: &str) -> (String, Vec<(usize, usize)>) {
    let line = marked.replace(JOINT, "").split_whitespace().collect::<Vec<_>>().join(" ");
    let (mut snippet, mut matches) = (String::new(), vec![]);
    for (part, is_match) in line.split(MARKS).zip([false, true].into_iter().cycle()) {
        matches.extend(is_match.then_some((snippet.len(), snippet.len() + part.len())));
        snippet += part;
    }
    (snippet, matches)
}
