use std::sync::Arc;

use segue_model::{Actor, Ask, Drafts, Ending, HOME_STREAM, Header, OnAsk, Outcome, Settings, Status};

use super::*;

fn store() -> (tempfile::TempDir, Arc<Store>) {
    let dir = tempfile::tempdir().unwrap();
    let store = Arc::new(Store::open(dir.path()).unwrap());
    (dir, store)
}

fn commit(store: &Store, stream: &str, turn: Option<u32>, events: impl IntoIterator<Item = Event>) {
    let mut drafts = Drafts::default();
    events.into_iter().for_each(|event| drafts.push_in(turn, Actor::Segue, event));
    store.commit(Commit { stream, time: 1000, drafts: &drafts.take(), ..Commit::default() }).unwrap();
}

fn diagnostic(bytes: usize) -> Event {
    Event::Diagnostic { text: "x".repeat(bytes) }
}

fn seqs(page: &Page) -> Vec<u64> {
    page.lines.split(|byte| *byte == b'\n').filter_map(Header::peek).map(|header| header.seq).collect()
}

#[test]
fn views_are_a_fold_of_the_log() {
    let (_dir, store) = store();
    let settings = Settings::default;
    let prompt = || Event::Prompt { content: vec![], settings: settings(), on_ask: OnAsk::Wait, queued: false };
    for id in ["a", "b", "gone"] {
        commit(
            &store,
            id,
            None,
            [Event::ThreadCreated { name: Some(id.into()), project: "/p".into(), settings: settings(), job: None }],
        );
        commit(&store, id, Some(1), [prompt(), Event::TurnStarted { settings: settings() }]);
    }
    commit(&store, "a", Some(1), [Event::TurnEnded(Box::new(Ending::new(Outcome::Limit)))]);
    commit(&store, "a", Some(2), [prompt()]);
    commit(&store, "b", Some(1), [Event::AskOpened { ask: Ask { id: "k".into(), ..Ask::default() }.into() }]);
    commit(&store, HOME_STREAM, None, [Event::ThreadRemoved { id: "gone".into() }]);
    let views =
        || (store.threads(&ThreadFilter::default()).unwrap(), store.asks().unwrap(), store.turn("a", 1).unwrap());
    let before = views();
    let summary: Vec<_> = before.0.iter().map(|thread| (thread.id.as_str(), thread.status, thread.outcome)).collect();
    assert_eq!(summary, [("a", Status::Queued, Some(Outcome::Limit)), ("b", Status::Waiting, None)]);
    store.rebuild_views().unwrap();
    assert_eq!(views(), before);
}

#[test]
fn removing_a_thread_frees_its_files_but_not_its_numbers() {
    let (dir, store) = store();
    commit(&store, "a", None, [diagnostic(1), diagnostic(1 << 20)]);
    assert!(store.event(2).unwrap().unwrap().len() > 1 << 20);
    assert!(dir.path().join("blobs/a/2").exists());
    commit(&store, HOME_STREAM, None, [Event::ThreadRemoved { id: "a".into() }]);
    drop(store);
    let store = Store::open(dir.path()).unwrap();
    store.sweep(&|| false).unwrap();
    assert!(!dir.path().join("blobs/a").exists() && store.unlisted().unwrap().is_empty());
    commit(&store, "b", None, [diagnostic(1)]);
    assert_eq!(seqs(&store.read(&[], 0).unwrap().unwrap()), [3, 4]);
}

fn created() -> Event {
    Event::ThreadCreated { name: None, project: "/p".into(), settings: Settings::default(), job: None }
}

#[test]
fn a_sweep_spares_a_new_thread_with_a_removed_ones_id() {
    let (_dir, store) = store();
    commit(&store, "a", None, [created(), diagnostic(1)]);
    commit(&store, HOME_STREAM, None, [Event::ThreadRemoved { id: "a".into() }]);
    commit(&store, "a", None, [created(), diagnostic(1)]);
    store.sweep(&|| false).unwrap();
    assert_eq!(seqs(&store.read(&["a".into()], 0).unwrap().unwrap()), [4, 5]);
}

#[test]
fn others_commit_while_a_stream_is_staged_and_it_is_no_thread_until_revealed() {
    let (_dir, store) = store();
    let mut drafts = Drafts::default();
    std::iter::once(created()).chain((0..20).map(|_| diagnostic(200_000))).for_each(|it| drafts.push(Actor::User, it));
    let events = drafts.take().into_iter().map(|draft| {
        commit(&store, "other", None, [diagnostic(1)]);
        Ok((1000, draft))
    });
    let staged = store.stage("a", events).unwrap();
    store.sweep(&|| false).unwrap();
    assert_eq!((store.thread("a").unwrap(), store.unlisted().unwrap()), (None, vec!["a".to_owned()]));
    store.reveal(staged, ("command", "a")).unwrap();
    let mut count = 0;
    store
        .each_line("a", 0..=u64::MAX, |_, _| {
            count += 1;
            Ok(())
        })
        .unwrap();
    assert_eq!((count, store.last_seq(), store.unlisted().unwrap().len()), (21, 42, 0));
    assert!(store.thread("a").unwrap().is_some() && store.reply("command").unwrap().is_some());
}

#[tokio::test]
async fn a_follower_that_falls_behind_misses_nothing() {
    let (_dir, store) = store();
    let mut follower = store.follow(vec!["a".into(), "c".into()], 0);
    tokio::select! {
        biased;
        _ = follower.next() => panic!("nothing was committed"),
        () = std::future::ready(()) => {}
    }
    for round in 0..3000 {
        commit(&store, ["a", "b", "c"][round % 3], None, [diagnostic(4000)]);
    }
    store.interrupt(Some("a"), &Error::internal("the end"));
    let mut seen = vec![];
    while let Ok(page) = follower.next().await {
        seen.extend(seqs(&page));
    }
    assert_eq!(seen, (1..=3000).filter(|seq| seq % 3 != 2).collect::<Vec<_>>());
}

#[test]
fn a_commit_that_does_not_fit_leaves_no_trace() {
    let (_dir, store) = store();
    commit(&store, "a", None, [diagnostic(1)]);
    store.lock().db.execute_batch("PRAGMA max_page_count = 1").unwrap();
    let mut drafts = Drafts::default();
    (0..100).for_each(|_| drafts.push(Actor::Segue, diagnostic(900)));
    let (checkpoint, reply) = (Checkpoint::Save("{}"), Some(("id", "1")));
    let error = store.commit(Commit { stream: "a", time: 0, drafts: &drafts.take(), checkpoint, reply }).unwrap_err();
    assert!(error.message.ends_with("the disk is full"), "{error}");
    assert_eq!((store.last_seq(), store.checkpoint("a").unwrap(), store.reply("id").unwrap()), (1, None, None));
}

#[test]
fn a_removed_threads_words_leave_the_file_whether_erased_or_merged_away() {
    for others in [1, 300] {
        let (dir, store) = store();
        let named = |name: String| Event::Renamed { name: Some(name), title: None };
        for id in (0..others).map(|number| format!("t{number}")) {
            commit(&store, &id, None, [created(), named(format!("{id} stays"))]);
        }
        commit(&store, "gone", None, [created(), named("zebrafish".into())]);
        assert_eq!(store.search("zebraf", None, 10).unwrap().len(), 1);
        commit(&store, HOME_STREAM, None, [Event::ThreadRemoved { id: "gone".into() }]);
        assert!(store.search("zebrafish", None, 10).unwrap().is_empty());
        store.sweep(&|| false).unwrap();
        for file in ["log.db", "log.db-wal"] {
            assert!(!String::from_utf8_lossy(&std::fs::read(dir.path().join(file)).unwrap()).contains("ebrafish"));
        }
        assert_eq!(store.search("stays", None, 1000).unwrap().len(), others);
        store.lock().db.execute("INSERT INTO words (words, rank) VALUES ('integrity-check', 1)", []).unwrap();
    }
}
