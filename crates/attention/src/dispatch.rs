//! Routing over time: who has been told what, what is held, and what must move on.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use segue_model::{Abilities, ContentKind, Delivery, Millis, Presence, Routed};

use crate::route::{Routing, route};
use crate::{Piece, Rules};

/// Whoever is following a turn has marked it as seen by then.
const NEWS_GRACE: Millis = 2000;
/// What came this long before a dispatcher began was dealt with by an earlier one.
const OVERLAP: Millis = 5000;
/// For this long, an image or a diff moves on when its seat goes.
const FRESH: Millis = 10 * 60_000;
/// A seat is told of so much news at once, and for so long after all have been.
const MOST_NEWS: usize = 10;
const STILL_NEWS: Millis = 60_000;
const REASONS_KEPT: usize = 100;

pub struct Sent {
    pub to: Presence,
    pub delivery: Delivery,
}

#[derive(Default)]
pub struct Dispatcher {
    began: Millis,
    waiting: BTreeMap<String, Waiting>,
    /// The latest digest, with the rows that it stands for.
    digest: Option<(Piece, Vec<String>)>,
    /// The latest piece of each kind of content that reached a seat.
    given: Vec<(Piece, Presence)>,
    routed: VecDeque<Routed>,
    again: Option<Millis>,
}

#[derive(Default)]
struct Waiting {
    /// Each with whether it was alerted or only given a card.
    told: BTreeSet<(Channel, bool)>,
    is_held: bool,
    is_done: bool,
    why: String,
}

/// A device, and whether by a page of its own. One that was told on a page that has gone may never have got it.
type Channel = (Option<String>, bool);

fn channel(seat: &Presence) -> Channel {
    (seat.device.clone(), seat.can.show || seat.can.speak)
}

impl Dispatcher {
    pub fn begin(&mut self, now: Millis) {
        self.began = now;
    }

    /// When `review` has something to do even if nothing else changes.
    pub fn again(&self) -> Option<Millis> {
        self.again
    }

    pub fn held(&self) -> usize {
        self.waiting.values().filter(|waiting| waiting.is_held).count()
    }

    pub fn routed(&self) -> Vec<Routed> {
        self.routed.iter().cloned().collect()
    }

    /// Routes prose, an image or a diff.
    pub fn give(&mut self, piece: Piece, present: &[Presence], rules: &Rules, now: Millis) -> Option<Sent> {
        let routing = route(&piece, present, rules, now);
        self.explain(&piece, &routing, now);
        self.given.retain(|(other, _)| other.delivery.kind != piece.delivery.kind);
        let (seat, how) = *routing.to.first()?;
        self.given.push((piece.clone(), seat.clone()));
        Some(Sent { to: seat.clone(), delivery: Delivery { how, ..piece.delivery } })
    }

    /// Looks at all that is in the inbox, and at who is still there.
    pub fn review(&mut self, inbox: &[Piece], present: &[Presence], rules: &Rules, now: Millis) -> Vec<Sent> {
        let has_gone = |(piece, seat): &mut (Piece, Presence)| {
            piece.delivery.kind != ContentKind::Prose && present.iter().all(|other| other.seat != seat.seat)
        };
        let stranded: Vec<_> =
            self.given.extract_if(.., has_gone).filter(|(piece, _)| now < piece.time + FRESH).collect();
        let mut sent: Vec<_> =
            stranded.into_iter().filter_map(|(piece, _)| self.give(piece, present, rules, now)).collect();

        let ids: BTreeSet<_> = inbox.iter().map(|piece| &piece.delivery.id).collect();
        self.digest.take_if(|(_, rows)| !rows.iter().any(|row| ids.contains(row)));
        let digest = self.digest.as_ref().map(|(piece, _)| &piece.delivery.id);
        self.waiting.retain(|id, _| ids.contains(id) || Some(id) == digest);
        self.again = None;
        let released: Vec<_> = inbox.iter().filter(|piece| self.alert(piece, present, rules, now, &mut sent)).collect();
        if !released.is_empty() {
            let rows = released.iter().map(|piece| piece.delivery.id.clone()).collect();
            self.digest = Some((Piece::digest(&released, now), rows));
        }
        if let Some((digest, _)) = self.digest.clone() {
            self.alert(&digest, present, rules, now, &mut sent);
        }
        sent
    }

    /// Returns whether it has just been let go, and so belongs in a digest.
    fn alert(&mut self, piece: &Piece, present: &[Presence], rules: &Rules, now: Millis, sent: &mut Vec<Sent>) -> bool {
        let Delivery { id, kind, .. } = &piece.delivery;
        let from = piece.time + if matches!(kind, ContentKind::News | ContentKind::Failure) { NEWS_GRACE } else { 0 };
        if now < from {
            self.wake_at(Some(from));
            return false;
        }
        if self.waiting.get(id).is_some_and(|waiting| waiting.is_done) {
            return false;
        }
        let mut routing = route(piece, present, rules, now);
        self.wake_at(routing.again);
        let waiting = self.waiting.entry(id.clone()).or_insert_with(|| {
            let was_spoken = self.given.iter().filter(|(spoken, _)| spoken.delivery.id == *id);
            let told = was_spoken.map(|(_, seat)| (channel(seat), true)).collect();
            let is_old = piece.time.saturating_add(rules.escalate_after).saturating_add(OVERLAP) < self.began;
            Waiting { told, is_done: is_old && !routing.is_held, ..Waiting::default() }
        });
        let was_held = std::mem::replace(&mut waiting.is_held, routing.is_held && waiting.told.is_empty());
        let is_released = was_held && !routing.is_held && *kind != ContentKind::Digest;
        waiting.is_done |= is_released;
        if waiting.is_done {
            return is_released;
        }
        routing.to.retain(|(seat, how)| {
            let alerts = *how != Abilities { show: true, ..Abilities::default() };
            let is_new = !waiting.told.contains(&(channel(seat), true)) && waiting.told.insert((channel(seat), alerts));
            is_new
                && (*kind != ContentKind::News
                    || sent.iter().filter(|sent| sent.to.seat == seat.seat).count() < MOST_NEWS)
        });
        // An ask goes on to whatever device turns up, but news does not stay news.
        let is_stale =
            routing.again.is_none() && now > piece.time.saturating_add(rules.escalate_after).saturating_add(STILL_NEWS);
        waiting.is_done = matches!(kind, ContentKind::News | ContentKind::Failure) && !routing.is_held && is_stale;
        // It may have been kept from all only by being in view.
        routing.to.retain(|_| !waiting.is_done || waiting.why != routing.why);
        let is_notable = !routing.to.is_empty() || (waiting.told.is_empty() && waiting.why != routing.why);
        waiting.why.clone_from(&routing.why);
        if is_notable {
            self.explain(piece, &routing, now);
        }
        sent.extend(
            routing
                .to
                .into_iter()
                .map(|(seat, how)| Sent { to: seat.clone(), delivery: Delivery { how, ..piece.delivery.clone() } }),
        );
        false
    }

    fn wake_at(&mut self, time: Option<Millis>) {
        self.again = self.again.into_iter().chain(time).min();
    }

    fn explain(&mut self, piece: &Piece, routing: &Routing, time: Millis) {
        let Delivery { kind, thread, card, .. } = piece.delivery.clone();
        let (to, why) = (routing.to.iter().map(|(seat, _)| seat.name.clone()).collect(), routing.why.clone());
        let routed = Routed { time, kind, thread, what: card.body, to, why };
        // A reply is many sentences, and one line says it.
        let is_more = |last: &Routed| {
            (last.kind, &last.thread, &last.to, &last.why) == (kind, &routed.thread, &routed.to, &routed.why)
        };
        if kind != ContentKind::Prose || !self.routed.front().is_some_and(is_more) {
            self.routed.truncate(REASONS_KEPT - 1);
            self.routed.push_front(routed);
        }
    }
}
