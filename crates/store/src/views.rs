//! The tables that answer questions quickly. Each is a fold of the log and nothing more.

use rusqlite::{Connection, ToSql, params};
use segue_model::{Event, Millis, OpenAsk, Record, Result, ThreadInfo, UnseenTurn};

use crate::queries::one;
use crate::{Attempt, PAGE_BYTES, Store, execute, lines};

const PER_THREAD: [&str; 10] =
    ["jobs", "memos", "tasks", "asked", "unseen", "turns", "stories", "asks", "sessions", "unindexed"];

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
                execute(db, "INSERT OR IGNORE INTO removed SELECT id, project FROM threads WHERE id = ?", [id])?;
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
        let (busy, updated) = (thread.running.is_some() || thread.queued > 0, thread.updated as i64);
        let Some(touched) = self.touched else {
            return execute(
                self.db,
                "UPDATE threads SET closed = ?, busy = ?, updated = ?, info = ? WHERE id = ?",
                params![thread.closed, busy, updated, info, id],
            );
        };
        // A thread in a worktree is looked for where the user started it.
        let cwd = thread.settings.worktree.as_ref().map_or(&thread.settings.cwd, |worktree| &worktree.started_in);
        let (project, cwd) = (thread.project.to_string_lossy(), cwd.to_string_lossy());
        execute(
            self.db,
            "INSERT INTO threads VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10)
             ON CONFLICT (id) DO UPDATE SET cwd = ?4, closed = ?5, touched = ?6, busy = ?8, updated = ?9, info = ?10",
            params![id, project, thread.name, cwd, thread.closed, touched, thread.job, busy, updated, info],
        )
    }
}

impl Store {
    /// Throws the views away and folds them again from the log, as a migration that changes one must.
    pub fn rebuild_views(&self) -> Result<()> {
        self.sweep(&|| false)?;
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
                    "passages",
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
