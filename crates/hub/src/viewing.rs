//! A thread for a page: its items a page at a time, and then as they change.

use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use segue_model::media::{Data, Media};
use segue_model::timeline::{Frame, ItemPage, Timeline};
use segue_model::{Error, Header, Record, Result};
use segue_store::{Follower, Page};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};

use crate::{Hub, Peer, blocking};

/// A page has the items that begin in this many events. As many before it are folded too, for what they began.
const PAGE_EVENTS: u32 = 400;
/// How far past its end a page is read, for the end of what it has begun.
const LOOKAHEAD_EVENTS: u32 = 200_000;
/// It is read this far in any case, since an agent may amend a tool call that has just ended.
const AFTERTHOUGHT_EVENTS: u32 = 100;
const HEARTBEAT: Duration = Duration::from_secs(10);
/// A viewer gets frames at most this often, and word of other changes less often still.
const FRAME: Duration = Duration::from_millis(30);
const CHANGES: Duration = Duration::from_millis(200);

pub struct Live {
    hub: Arc<Hub>,
    peer: Peer,
    first: Option<ItemPage>,
    thread: Option<(Folded, Follower)>,
    seated: Option<crate::Seated>,
    changes: watch::Receiver<()>,
    next_frame: Instant,
    next_change: Instant,
}

fn lines(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split(|byte| *byte == b'\n')
}

/// A fold of one thread's events from `since` on.
struct Folded {
    thread: String,
    timeline: Timeline,
    since: u64,
    /// From here on it has read the agent's text too.
    spoken: u64,
    /// A turn that it is known to have seen whole.
    checked: Option<u32>,
}

impl Hub {
    /// Where a fold must begin instead, to have seen the whole of a turn.
    fn missed_start(&self, folded: &Folded, turn: Option<u32>) -> Result<Option<u64>> {
        let turn = turn.map(|turn| self.store.turn(&folded.thread, turn)).transpose()?;
        Ok(turn.flatten().map(|turn| turn.first).filter(|first| *first < folded.since))
    }

    /// Folds events only for what they leave open. No text from before `spoken` is still growing.
    fn fold_quietly(&self, thread: &str, events: std::ops::Range<u64>, spoken: u64) -> Result<Folded> {
        let (mut timeline, mut frames, since) = (Timeline::default(), vec![], events.start);
        if !events.is_empty() {
            self.store.each_line(thread, since..=events.end - 1, |header, line| {
                if header.seq >= spoken || !matches!(header.kind, "agent_message_chunk" | "agent_thought_chunk") {
                    timeline.apply_line(line, &mut frames);
                    frames.clear();
                }
                Ok(())
            })?;
        }
        timeline.take_orphan();
        Ok(Folded { thread: thread.into(), timeline, since, spoken, checked: None })
    }

    /// The items that begin just before `end`, and the fold as far as it has read, which is `until` at most.
    fn fold_page(&self, thread: &str, end: u64, until: u64) -> Result<(ItemPage, Folded)> {
        let (mut size, mut earliest) = (PAGE_EVENTS, u64::MAX);
        loop {
            let start = self.store.seq_before(thread, end, size)?;
            let from = start.map(|start| self.store.seq_before(thread, start, size)).transpose()?.flatten();
            let spoken = from.unwrap_or(0);
            let mut folded = self.fold_quietly(thread, earliest.min(spoken)..spoken, spoken)?;
            let (timeline, mut frames, mut ahead, mut is_over) = (&mut folded.timeline, vec![], 0, false);
            let read = self.store.each_line(thread, spoken..=until, |header, line| {
                ahead += u32::from(header.seq >= end);
                is_over = ahead > AFTERTHOUGHT_EVENTS
                    && (timeline.oldest_open().is_none_or(|at| at >= end) || ahead > LOOKAHEAD_EVENTS);
                if is_over {
                    return Err(Error::internal("the page is whole"));
                }
                timeline.apply_line(line, &mut frames);
                if start.is_some_and(|start| header.seq < start) {
                    timeline.take_orphan();
                }
                Ok(())
            });
            read.or_else(|error| if is_over { Ok(()) } else { Err(error) })?;
            let orphan = folded.timeline.take_orphan();
            if let Some(first) = self.missed_start(&folded, orphan)? {
                earliest = first;
                continue;
            }
            let (mut page, timeline) = (ItemPage::of(frames), &folded.timeline);
            let is_shown = |item: &segue_model::timeline::Item| item.id != "context";
            // What is open may yet change, and must be known by then.
            let first =
                start.unwrap_or(0).min(if end > until { timeline.oldest_open().unwrap_or(u64::MAX) } else { u64::MAX });
            page.items.retain(|item| item.at < end && (item.at >= first || !is_shown(item)));
            // One message may be longer than a page, and then where it begins is not known yet.
            let is_cut = from.is_some_and(|from| timeline.speaks_since().is_some_and(|since| since <= from))
                || !page.items.iter().any(is_shown);
            if start.is_none() || !is_cut {
                page.items.retain(|item| end > until || is_shown(item));
                return Ok((ItemPage { before: start, ..page }, folded));
            }
            size = size.saturating_mul(8);
        }
    }

    /// A page is quick because it folds little. What follows it must know all that its turn has left open.
    fn fold_on(&self, mut folded: Folded, pages: &[Page]) -> Result<(Vec<Frame>, Folded)> {
        let (mut frames, events) = (vec![], pages.iter().flat_map(|page| lines(&page.lines)));
        for (header, line) in events.filter_map(|line| Header::peek(line).zip(Some(line))) {
            if header.turn != folded.checked {
                if let Some(first) = self.missed_start(&folded, header.turn)? {
                    folded = self.fold_quietly(&folded.thread, first..header.seq, folded.spoken)?;
                }
                folded.checked = header.turn;
            }
            folded.timeline.apply_line(line, &mut frames);
        }
        Ok((frames, folded))
    }

    pub async fn items(self: &Arc<Self>, thread: String, before: Option<u64>) -> Result<ItemPage> {
        let (hub, until) = (self.clone(), self.cursor());
        blocking(move || Ok(hub.fold_page(&hub.existing(&thread)?.id, before.unwrap_or(u64::MAX), until)?.0)).await
    }

    pub async fn live(self: &Arc<Self>, thread: Option<String>, seat: Option<&str>, peer: Peer) -> Result<Live> {
        let (hub, until, now) = (self.clone(), self.cursor(), Instant::now());
        let mut live = Live {
            hub: hub.clone(),
            seated: seat.filter(|_| matches!(peer, Peer::User { .. })).map(|seat| self.sit(&peer, seat)).transpose()?,
            peer,
            first: None,
            thread: None,
            changes: self.store.changes(),
            next_frame: now,
            next_change: now,
        };
        live.changes.mark_changed();
        if let Some(thread) = thread {
            let follower = self.store.follow(vec![self.existing(&thread)?.id], until);
            let (page, folded) = blocking(move || hub.fold_page(&thread, u64::MAX, until)).await?;
            (live.first, live.thread) = (Some(page), Some((folded, follower)));
        }
        Ok(live)
    }

    /// The type and the bytes of an image, a sound or a file in an event.
    pub fn media(&self, seq: u64, index: usize) -> Result<(Option<String>, Vec<u8>)> {
        let missing = || Error::not_found("there is no such attachment");
        let record: Record = serde_json::from_slice(&self.store.event(seq)?.ok_or_else(missing)?)?;
        let Media { mime_type, data, .. } =
            Media::with_prompts(&record.event).into_iter().nth(index).ok_or_else(missing)?;
        let bytes = match data {
            Data::Base64(encoded) => {
                STANDARD.decode(encoded).map_err(|_| Error::usage("the attachment is not valid base64"))?
            }
            Data::Text(text) => text.into(),
        };
        Ok((mime_type.map(Into::into), bytes))
    }
}

impl Live {
    /// The next frames, one on each line. A viewer that falls behind is caught up from the log.
    pub async fn next(&mut self) -> Result<Vec<u8>> {
        if let Some(page) = self.first.take() {
            return encode(&[Frame::Page(page)]);
        }
        sleep_until(self.next_frame).await;
        let (thread, changes, next_change) = (&mut self.thread, &mut self.changes, self.next_change);
        let events = async {
            if let Some((_, follower)) = thread { follower.all_ready().await } else { std::future::pending().await }
        };
        let changed = async {
            sleep_until(next_change).await;
            changes.changed().await
        };
        let pages = tokio::select! {
            biased;
            _ = changed => {
                self.next_change = Instant::now() + CHANGES;
                return self.hub.check_standing(&self.peer).and_then(|()| encode(&[Frame::Changed]));
            }
            Some(deliveries) = async { Some(self.seated.as_ref()?.next().await) } => {
                self.hub.check_standing(&self.peer)?;
                return encode(&Vec::from_iter(deliveries.into_iter().map(|it| Frame::Delivery { delivery: it.into() })));
            }
            pages = events => pages?,
            () = sleep(HEARTBEAT) => return encode(&[Frame::Heartbeat]),
        };
        self.next_frame = Instant::now() + FRAME;
        let Some((folded, follower)) = self.thread.take() else { return Ok(vec![]) };
        // Off the daemon's own thread, so that no number of viewers slows an agent.
        let hub = self.hub.clone();
        let fold = move || hub.fold_on(folded, &pages).and_then(|(frames, folded)| Ok((encode(&frames)?, folded)));
        let (text, folded) = blocking(fold).await?;
        self.thread = Some((folded, follower));
        Ok(text)
    }
}

fn encode(frames: &[Frame]) -> Result<Vec<u8>> {
    let mut text = vec![];
    for frame in frames {
        serde_json::to_writer(&mut text, frame)?;
        text.push(b'\n');
    }
    Ok(text)
}
