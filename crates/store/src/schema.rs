//! The format of the database. Its version is the number of migrations that have been applied.

use std::path::Path;

use rusqlite::Connection;
use rusqlite::config::DbConfig;
use segue_model::Error;

use crate::{Attempt, Fault};

/// Once released, a migration never changes: add another.
pub const MIGRATIONS: &[&str] = &["
    -- `json` is packed, or null when the event is large and kept in a file.
    CREATE TABLE events (
        seq INTEGER PRIMARY KEY, stream TEXT NOT NULL, time INTEGER NOT NULL, actor TEXT NOT NULL, turn INTEGER, json ANY
    ) STRICT;
    CREATE INDEX events_by_stream ON events (stream);

    -- Streams that are being copied in, or that were removed and are being deleted. With `removed` at 2,
    -- some of their words are in the index until it is merged.
    CREATE TABLE unlisted (stream TEXT PRIMARY KEY, removed INTEGER NOT NULL) STRICT, WITHOUT ROWID;

    -- Every thread that is gone. Its project may still hold a copy of its worktree, so its id is not used again.
    CREATE TABLE removed (thread TEXT PRIMARY KEY, project TEXT NOT NULL) STRICT, WITHOUT ROWID;

    -- Work in progress, and the results of recent commands.
    CREATE TABLE checkpoints (stream TEXT PRIMARY KEY, state TEXT NOT NULL) STRICT;
    CREATE TABLE commands (id TEXT PRIMARY KEY, reply TEXT NOT NULL) STRICT;

    -- Views, which can be rebuilt from `events`. `touched` is the `seq` of the thread's latest prompt.
    CREATE TABLE threads (
        id TEXT PRIMARY KEY, project TEXT NOT NULL, name TEXT, cwd TEXT NOT NULL, closed INTEGER NOT NULL,
        touched INTEGER NOT NULL, job TEXT, busy INTEGER NOT NULL, updated INTEGER NOT NULL, info TEXT NOT NULL
    ) STRICT;
    CREATE UNIQUE INDEX threads_by_name ON threads (project, name);
    CREATE INDEX threads_by_cwd ON threads (cwd, touched) WHERE job IS NULL;
    CREATE INDEX threads_by_age ON threads (touched) WHERE job IS NULL;
    CREATE INDEX threads_by_job ON threads (job) WHERE job IS NOT NULL;
    CREATE TABLE turns (
        thread TEXT NOT NULL, turn INTEGER NOT NULL, first INTEGER NOT NULL, last INTEGER, edited INTEGER,
        ran INTEGER NOT NULL DEFAULT 0, snapshot TEXT, spared INTEGER NOT NULL DEFAULT 0,
        PRIMARY KEY (thread, turn)
    ) STRICT, WITHOUT ROWID;
    CREATE TABLE asks (id TEXT PRIMARY KEY, thread TEXT NOT NULL, info TEXT NOT NULL) STRICT;
    CREATE TABLE asked (seq INTEGER PRIMARY KEY, thread TEXT NOT NULL, id TEXT NOT NULL, approved INTEGER) STRICT;
    CREATE INDEX asked_by_thread ON asked (thread, id);
    CREATE TABLE unseen (thread TEXT, turn INTEGER, info TEXT NOT NULL, PRIMARY KEY (thread, turn)) STRICT;
    CREATE TABLE agents (name TEXT PRIMARY KEY, answers TEXT NOT NULL) STRICT;
    CREATE TABLE models (agent TEXT, model TEXT, used INTEGER NOT NULL, PRIMARY KEY (agent, model)) STRICT;
    CREATE TABLE limits (agent TEXT PRIMARY KEY, until INTEGER NOT NULL, strikes INTEGER NOT NULL, stated INTEGER NOT NULL) STRICT;
    -- A long thread's fold as far as `cursor`, which is only a head start.
    CREATE TABLE stories (thread TEXT PRIMARY KEY, cursor INTEGER NOT NULL, story TEXT NOT NULL) STRICT;
    CREATE TABLE sessions (agent TEXT, id TEXT, thread TEXT, PRIMARY KEY (agent, id, thread)) STRICT, WITHOUT ROWID;
    CREATE INDEX sessions_by_thread ON sessions (thread);

    -- Search. Turn 0 is a thread's name and title.
    CREATE TABLE unindexed (thread TEXT, turn INTEGER, PRIMARY KEY (thread, turn)) STRICT, WITHOUT ROWID;
    CREATE TABLE passages (id INTEGER PRIMARY KEY, thread TEXT NOT NULL, turn INTEGER NOT NULL, text ANY NOT NULL) STRICT;
    CREATE VIEW passage_texts AS SELECT id, unpack(text) AS text FROM passages;
    CREATE INDEX passages_by_turn ON passages (thread, turn);
    CREATE VIRTUAL TABLE words USING fts5 (
        text, content = passage_texts, content_rowid = id, columnsize = 0, tokenize = 'unicode61 remove_diacritics 2'
    );
    INSERT INTO words (words, rank) VALUES ('secure-delete', 1);
    CREATE TRIGGER passage_added AFTER INSERT ON passages BEGIN
        INSERT INTO words (rowid, text) VALUES (new.id, unpack(new.text));
    END;
    CREATE TRIGGER passage_removed AFTER DELETE ON passages BEGIN
        INSERT INTO words (words, rowid, text) VALUES ('delete', old.id, unpack(old.text));
    END;

    -- One row for each leg of a turn. It outlasts its thread.
    CREATE TABLE spend (
        thread TEXT NOT NULL, turn INTEGER, project TEXT NOT NULL, agent TEXT NOT NULL, started INTEGER NOT NULL, ended INTEGER,
        model TEXT, input INTEGER, output INTEGER, total INTEGER, partial INTEGER, cost INTEGER, estimate INTEGER
    ) STRICT;
    CREATE INDEX spend_by_turn ON spend (thread, turn);
    CREATE INDEX spend_by_time ON spend (ended);
    CREATE TABLE proposals (id TEXT PRIMARY KEY, info TEXT NOT NULL) STRICT;
    CREATE TABLE caught_up (project TEXT PRIMARY KEY, time INTEGER NOT NULL) STRICT;

    -- In the first three, `thread` is a job. `plan` is a `seq`.
    CREATE TABLE jobs (thread TEXT PRIMARY KEY, plan INTEGER NOT NULL, running INTEGER NOT NULL) STRICT;
    CREATE TABLE memos (thread TEXT, key TEXT, value TEXT NOT NULL, PRIMARY KEY (thread, key)) STRICT;
    CREATE TABLE tasks (
        thread TEXT, key TEXT, counted INTEGER NOT NULL, done INTEGER, cost INTEGER, tokens INTEGER, info TEXT NOT NULL,
        PRIMARY KEY (thread, key)
    ) STRICT;
    CREATE TABLE entries (
        project TEXT, agent TEXT, race TEXT, won INTEGER NOT NULL, PRIMARY KEY (project, agent, race)
    ) STRICT, WITHOUT ROWID;
    CREATE TABLE delegations (
        origin TEXT, origin_turn INTEGER, thread TEXT, turn INTEGER, PRIMARY KEY (origin, origin_turn, thread, turn)
    ) STRICT, WITHOUT ROWID;

    CREATE TABLE devices (id TEXT PRIMARY KEY, digest TEXT NOT NULL UNIQUE, info TEXT NOT NULL) STRICT;
    CREATE TABLE trust (file TEXT PRIMARY KEY, digest TEXT) STRICT;
"];

pub fn open(path: &Path, migrations: &[&str]) -> Attempt<Connection> {
    let mut db = Connection::open(path)?;
    // Closing would otherwise move a newer version's write-ahead log into its database.
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    let version: u32 = db.pragma_query_value(None, "user_version", |row| row.get(0))?;
    let Some(missing) = migrations.get(version as usize..) else {
        let known = migrations.len();
        let message =
            format!("{} was written by a newer Segue (format {version}; this one reads up to {known})", path.display());
        return Err(Fault::Refused(Error::internal(message).hint("Upgrade Segue. The file was not changed.")));
    };
    crate::packing::teach(&db)?;
    db.set_prepared_statement_cache_capacity(64);
    db.execute_batch(
        "PRAGMA synchronous = NORMAL; PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = WAL;
         PRAGMA journal_size_limit = 16777216; PRAGMA temp_store = MEMORY; PRAGMA checkpoint_fullfsync = ON;
         PRAGMA fullfsync = ON;",
    )?;
    if !missing.is_empty() {
        let transaction = db.transaction()?;
        missing.iter().try_for_each(|migration| transaction.execute_batch(migration))?;
        transaction.pragma_update(None, "user_version", migrations.len() as u32)?;
        transaction.commit()?;
    }
    Ok(db)
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIRST: &str = "CREATE TABLE t (a); INSERT INTO t VALUES (7)";

    fn version(path: &Path) -> u32 {
        Connection::open(path).unwrap().pragma_query_value(None, "user_version", |row| row.get(0)).unwrap()
    }

    #[test]
    fn migrations_run_once_and_all_or_nothing() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("log.db");
        assert!(open(&path, &[FIRST]).is_ok());
        assert!(open(&path, &[FIRST, "UPDATE t SET a = 0", "not sql"]).is_err());
        assert_eq!(version(&path), 1);
        let db = open(&path, &[FIRST, "UPDATE t SET a = a + 1"]).ok().unwrap();
        assert_eq!(db.query_row("SELECT a FROM t", [], |row| row.get::<_, i64>(0)).unwrap(), 8);
        assert_eq!(version(&path), 2);
    }

    #[test]
    fn a_newer_database_and_its_write_ahead_log_are_left_as_they_are() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("log.db");
        drop(open(&path, &[FIRST, "SELECT 1"]).ok().unwrap());
        let files = || ["log.db", "log.db-wal"].map(|name| std::fs::read(dir.path().join(name)).unwrap());
        let before = files();
        assert!(matches!(open(&path, &[FIRST]), Err(Fault::Refused(error)) if error.message.contains("newer Segue")));
        assert!(files() == before);
    }
}
