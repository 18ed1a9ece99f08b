//! Carries out what `segue_attention` decides. Its task runs only while a device could be told of something.

use std::sync::Arc;
use std::time::Duration;

use segue_attention::{Narrator, Piece, Rules, Sent, by_nearness, hold};
use segue_config::Config;
use segue_model::{Attention, ContentKind, Delivery, InboxRow, Millis, Presence, Push, Result};
use segue_store::{Follower, Page};
use tokio::time::{Instant, sleep_until};

use crate::presence::{BY_PUSH, DESKTOP, House};
use crate::{Hub, Peer, blocking, lock, now};

/// The inbox and a thread's events are read at most this often.
const REVIEWS: Duration = Duration::from_millis(100);
const READINGS: Duration = Duration::from_millis(30);
/// A timer stands still while the machine sleeps, and quiet hours do not.
const LONGEST_NAP: Millis = 60_000;
const SENTENCES_KEPT: usize = 40;

struct Narration {
    thread: String,
    follower: Follower,
    narrator: Narrator,
    /// Some of this turn's prose has not reached the user.
    has_gap: bool,
}

impl House {
    fn deliver(&mut self, Sent { to, delivery }: Sent, now: Millis) {
        if delivery.how.speak {
            self.note_spoken(to.device.clone(), &delivery.speech, now);
        }
        match (to.seat.rsplit_once('/'), to.device) {
            (Some((_, DESKTOP)), None) => self.desktop.tell(&delivery),
            (Some((_, BY_PUSH)), Some(device)) => {
                self.pushes.iter().for_each(|pushes| {
                    _ = pushes.try_send(Push { device: device.clone(), message: delivery.card.clone() })
                });
            }
            _ => self.enqueue(&to.seat, delivery),
        }
    }

    fn note_spoken(&mut self, device: Option<String>, sentence: &str, now: Millis) {
        self.spoken.drain(..self.spoken.len().saturating_sub(SENTENCES_KEPT - 1));
        self.spoken.push_back((now, device, sentence.into()));
    }
}

impl Hub {
    /// Has all that waits looked at again.
    pub(crate) fn stir(self: &Arc<Self>) {
        if !std::mem::replace(&mut lock(&self.audience.house).is_directed, true) {
            tokio::spawn(self.clone().direct(self.cursor()));
        }
        self.audience.stirred.send_replace(());
    }

    pub fn in_hand(&self) -> Option<String> {
        lock(&self.audience.house).rules.in_hand.clone()
    }

    pub fn take_in_hand(&self, thread: Option<&str>) {
        let (cursor, mut house) = (self.cursor(), lock(&self.audience.house));
        if house.rules.in_hand.as_deref() != thread {
            (house.rules.in_hand, house.in_hand_since) = (thread.map(Into::into), cursor);
            self.audience.stirred.send_replace(());
        }
    }

    /// What devices were given to speak, the latest last.
    pub fn spoken(&self) -> Vec<(Millis, Option<String>, String)> {
        lock(&self.audience.house).spoken.iter().cloned().collect()
    }

    pub fn note_spoken(&self, device: Option<String>, sentence: &str) {
        lock(&self.audience.house).note_spoken(device, sentence, now());
    }

    async fn direct(self: Arc<Self>, mut since: u64) {
        let (mut changes, mut stirred) = (self.store.changes(), self.audience.stirred.subscribe());
        let mut narration: Option<Narration> = None;
        lock(&self.audience.house).dispatcher.begin(now());
        loop {
            stirred.mark_unchanged();
            changes.mark_unchanged();
            let hub = self.clone();
            let again = blocking(move || hub.review()).await.unwrap_or(Some(now() + LONGEST_NAP));
            let (wanted, in_hand_since) = {
                let mut house = lock(&self.audience.house);
                house.is_directed = house.has_browsers() || house.pushes.is_some() || house.desktop.has_any();
                if !house.is_directed {
                    return;
                }
                (house.rules.in_hand.clone().filter(|_| house.has_browsers()), house.in_hand_since)
            };
            if narration.as_ref().map(|narration| &narration.thread) != wanted.as_ref() {
                narration = wanted.and_then(|thread| self.narration(thread, in_hand_since.max(since)).ok());
            }
            since =
                if narration.is_some() || lock(&self.audience.house).has_browsers() { since } else { self.cursor() };
            let (began, nap) = (Instant::now(), again.map(|again| again.saturating_sub(now()).min(LONGEST_NAP)));
            let mut next_reading = began;
            loop {
                let news = async {
                    sleep_until(began + REVIEWS).await;
                    tokio::select! { _ = changes.changed() => {}, _ = stirred.changed() => {} }
                };
                let pages = async {
                    sleep_until(next_reading).await;
                    Some(narration.as_mut()?.follower.all_ready().await)
                };
                let pages = tokio::select! {
                    () = news => break,
                    () = sleep_until(began + Duration::from_millis(nap.unwrap_or_default())), if nap.is_some() => break,
                    Some(pages) = pages => pages,
                };
                let (hub, so_far) = (self.clone(), narration.take());
                next_reading = Instant::now() + READINGS;
                narration = blocking(move || so_far.map(|so_far| hub.narrate(so_far, &pages?)).transpose())
                    .await
                    .ok()
                    .flatten();
                since = if narration.is_some() { since } else { self.cursor() };
            }
        }
    }

    fn narration(&self, thread: String, after: u64) -> Result<Narration> {
        let info = self.existing(&thread)?;
        let running = info.running.map(|turn| self.turn(&thread, turn)).transpose()?;
        let has_gap = running.is_some_and(|turn| turn.first <= after);
        let agent = info.kind.map_or(info.working.unwrap_or(info.settings.agent), |kind| format!("The {kind}"));
        let (follower, narrator) = (self.store.follow_unseen(&thread, after), Narrator::new(thread.clone(), agent));
        Ok(Narration { thread, follower, narrator, has_gap })
    }

    fn narrate(&self, mut narration: Narration, pages: &[Page]) -> Result<Narration> {
        let time = now();
        let pieces: Vec<_> = pages.iter().flat_map(|page| narration.narrator.read(&page.lines, time)).collect();
        if pieces.is_empty() {
            return Ok(narration);
        }
        let (devices, mut heard) = (self.devices()?, vec![]);
        let mut house = lock(&self.audience.house);
        let (present, rules) = (house.present(&devices, time), house.rules.clone());
        for piece in pieces {
            let Delivery { id, kind, speech, .. } = &piece.delivery;
            // The reply has been read out, and there is no more to say of its end.
            let ended =
                id.rsplit_once(':').and_then(|(_, turn)| turn.parse::<u32>().ok()).filter(|_| speech.is_empty());
            let is_prose = *kind == ContentKind::Prose;
            if ended.is_some() && std::mem::take(&mut narration.has_gap) {
                continue;
            }
            let sent = house.dispatcher.give(piece, &present, &rules, time);
            let is_heard = sent.as_ref().is_some_and(|sent| !sent.to.only_views);
            match ended {
                Some(turn) => heard.extend(is_heard.then_some(turn)),
                None => {
                    narration.has_gap |= is_prose && !is_heard;
                    sent.into_iter().for_each(|sent| house.deliver(sent, time));
                }
            }
        }
        drop(house);
        if !heard.is_empty() {
            self.mark_seen(&narration.thread, heard, &Peer::User { uid: 0, device: None })?;
        }
        Ok(narration)
    }

    /// Who is there, and under what rules. While the configuration has a mistake, the last good one holds.
    fn scene(&self, time: Millis) -> Result<(Vec<Presence>, Rules)> {
        let (config, devices) = (Config::load(&self.home.config_file), self.devices()?);
        let mut house = lock(&self.audience.house);
        if let Ok(Config { focus, routes, asks, .. }) = config {
            house.rules =
                Rules { focus, routes, escalate_after: asks.escalation(), in_hand: house.rules.in_hand.take() };
        }
        Ok((house.present(&devices, time), house.rules.clone()))
    }

    /// Returns when to look again.
    fn review(&self) -> Result<Option<Millis>> {
        let (time, inbox) = (now(), self.inbox()?);
        let (present, rules) = self.scene(time)?;
        let piece =
            |row: &InboxRow| Piece::of(row, rules.focus.project.as_ref().and_then(|_| self.project_of_row(row).ok()));
        let pieces: Vec<_> = inbox.iter().map(piece).collect();
        let known = lock(&self.audience.house).desktop.asks();
        let answered: Vec<_> = known.into_iter().filter(|id| matches!(self.store.ask(id), Ok(None))).collect();
        let mut house = lock(&self.audience.house);
        house.desktop.forget(&answered);
        for sent in house.dispatcher.review(&pieces, &present, &rules, time) {
            house.deliver(sent, time);
        }
        Ok(house.dispatcher.again().into_iter().chain(house.next_leaving(time)).min())
    }

    pub fn attention(&self) -> Result<Attention> {
        let time = now();
        let (present, Rules { focus, routes, in_hand, .. }) = self.scene(time)?;
        let house = lock(&self.audience.house);
        Ok(Attention {
            present: by_nearness(&present, &focus).into_iter().cloned().collect(),
            holding: hold(&focus, None, time).map(|hold| hold.why),
            held: house.dispatcher.held(),
            routed: house.dispatcher.routed(),
            thread: in_hand,
            focus,
            routes,
        })
    }
}
