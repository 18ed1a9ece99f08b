//! Following the log by cursor. New commits are served from memory; whoever falls behind reads the database.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use segue_model::{Error, Result};
use tokio::sync::{mpsc, watch};

use crate::{PAGE_BYTES, Page, Store, lines};

/// How much may wait in memory for one follower.
const BACKLOG_BYTES: usize = 2 << 20;
const BACKLOG_PAGES: usize = 256;

#[derive(Default)]
pub struct Feed {
    seats: Vec<Arc<Seat>>,
    pub changes: watch::Sender<()>,
}

struct Seat {
    is_viewer: bool,
    streams: Vec<String>,
    /// `None` while the follower is reading the database.
    live: std::sync::Mutex<Option<mpsc::Sender<Page>>>,
    backlog: AtomicUsize,
    interruption: std::sync::OnceLock<Error>,
}

impl Seat {
    fn wants(&self, stream: &str) -> bool {
        self.streams.is_empty() || self.streams.iter().any(|wanted| wanted == stream)
    }

    fn live(&self) -> std::sync::MutexGuard<'_, Option<mpsc::Sender<Page>>> {
        self.live.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }
}

impl Feed {
    pub fn publish(&mut self, stream: &str, page: impl FnOnce() -> Page) {
        self.seats.retain(|seat| Arc::strong_count(seat) > 1);
        let page = std::cell::LazyCell::new(page);
        for seat in self.seats.iter().filter(|seat| seat.wants(stream)) {
            seat.live().take_if(|sender| {
                seat.backlog.load(Ordering::Relaxed) > BACKLOG_BYTES || {
                    seat.backlog.fetch_add(page.lines.len(), Ordering::Relaxed);
                    sender.try_send(page.clone()).is_err()
                }
            });
        }
    }

    /// Sends the followers of a stream to the database, which has events that they were not given.
    pub fn rouse(&self, stream: &str) {
        self.seats.iter().filter(|seat| seat.wants(stream)).for_each(|seat| drop(seat.live().take()));
    }

    pub fn interrupt(&mut self, stream: Option<&str>, error: &Error) {
        let named = |seat: &Seat, stream| seat.streams.iter().any(|wanted| wanted == stream);
        for seat in self.seats.iter().filter(|seat| stream.is_none_or(|stream| named(seat, stream))) {
            let _ = seat.interruption.set(error.clone());
            seat.live().take();
        }
    }
}

pub struct Follower {
    store: Arc<Store>,
    seat: Arc<Seat>,
    cursor: u64,
    live: Option<mpsc::Receiver<Page>>,
}

impl Store {
    /// Tells of each commit that may have changed a view.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.lock().feed.changes.subscribe()
    }

    /// Whether anyone is following this stream by name.
    pub fn is_followed(&self, stream: &str) -> bool {
        self.lock().feed.seats.iter().any(|seat| Arc::strong_count(seat) > 1 && seat.is_viewer && seat.wants(stream))
    }

    /// Follows `streams`, or all if none is named, from just after `after`.
    pub fn follow(self: &Arc<Self>, streams: Vec<String>, after: u64) -> Follower {
        self.seat(!streams.is_empty(), streams, after)
    }

    /// Follows a stream for the daemon itself, which is not anyone's looking at it.
    pub fn follow_unseen(self: &Arc<Self>, stream: &str, after: u64) -> Follower {
        self.seat(false, vec![stream.into()], after)
    }

    fn seat(self: &Arc<Self>, is_viewer: bool, streams: Vec<String>, after: u64) -> Follower {
        let seat = Arc::new(Seat {
            is_viewer,
            streams,
            live: None.into(),
            backlog: 0.into(),
            interruption: Default::default(),
        });
        self.lock().feed.seats.push(seat.clone());
        Follower { store: self.clone(), seat, cursor: after, live: None }
    }
}

impl Follower {
    /// Waits for the next events. An interruption is told only after all that was committed before it.
    pub async fn next(&mut self) -> Result<Page> {
        loop {
            let page = match &mut self.live {
                Some(receiver) => receiver.recv().await.inspect(|page| {
                    self.seat.backlog.fetch_sub(page.lines.len(), Ordering::Relaxed);
                }),
                None => match self.catch_up()? {
                    None => continue,
                    page => page,
                },
            };
            match page.filter(|page| page.first > self.cursor) {
                Some(page) => {
                    self.cursor = page.last;
                    return Ok(page);
                }
                None => self.live = None,
            }
        }
    }

    /// The same, with whatever else has been committed by now.
    pub async fn all_ready(&mut self) -> Result<Vec<Page>> {
        let mut pages = vec![self.next().await?];
        while self.live.as_ref().is_some_and(|receiver| !receiver.is_empty())
            && let Some(Ok(page)) = futures_util::FutureExt::now_or_never(tokio::task::unconstrained(self.next()))
        {
            pages.push(page);
        }
        Ok(pages)
    }

    /// Reads a page, or goes live. Both happen under the lock that commits take, so nothing falls between them.
    fn catch_up(&mut self) -> Result<Option<Page>> {
        self.store.with(|inner| {
            let page = lines::read(&inner.db, &inner.blobs, &self.seat.streams, self.cursor..u64::MAX, PAGE_BYTES)?;
            if page.is_none() {
                if let Some(error) = self.seat.interruption.get() {
                    return Err(crate::Fault::Refused(error.clone()));
                }
                let (sender, receiver) = mpsc::channel(BACKLOG_PAGES);
                self.seat.backlog.store(0, Ordering::Relaxed);
                (*self.seat.live(), self.live) = (Some(sender), Some(receiver));
            }
            Ok(page)
        })
    }
}
