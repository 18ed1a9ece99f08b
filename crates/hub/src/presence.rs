//! The seats at which the user can be reached. None of this is stored: each says again where it is to a new daemon.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::{Arc, Mutex};

use segue_attention::{Dispatcher, Rules};
use segue_model::{Abilities, Access, Delivery, Device, Error, Form, Millis, Presence, Push, Report, Result};
use tokio::sync::{Notify, mpsc, watch};

use crate::announcing::Desktop;
use crate::{Hub, Peer, lock, now, random_id};

/// A browser opens a new stream for each thread that it turns to.
const REOPENING: Millis = 2000;
/// A device that is out of range closes nothing.
const SILENCE: Millis = 40_000;
const MAX_SEATS: usize = 1000;
const MAX_ID_BYTES: usize = 100;
const MAX_QUEUED: usize = 256;
pub const DESKTOP: &str = "desktop";
pub const BY_PUSH: &str = "push";

#[derive(Default)]
pub struct Audience {
    pub house: Mutex<House>,
    pub stirred: watch::Sender<()>,
}

#[derive(Default)]
pub struct House {
    seats: BTreeMap<String, Seat>,
    /// When each device, and this machine's terminals, were last used.
    used: HashMap<Option<String>, Millis>,
    pub pushes: Option<mpsc::Sender<Push>>,
    pub desktop: Desktop,
    pub dispatcher: Dispatcher,
    pub rules: Rules,
    /// The cursor at which the thread in hand became that.
    pub in_hand_since: u64,
    /// What was last given to be spoken: when, to which device, and the words.
    pub spoken: VecDeque<(Millis, Option<String>, String)>,
    pub is_directed: bool,
}

#[derive(Default)]
struct Seat {
    presence: Presence,
    reported: Millis,
    /// Its latest stream, or since when it has had none.
    stream: Option<Arc<Notify>>,
    left: Millis,
    queue: VecDeque<Delivery>,
}

impl Seat {
    fn lasts_until(&self) -> Millis {
        match self.stream {
            Some(_) if self.presence.form == Form::Terminal => Millis::MAX,
            Some(_) => self.reported + SILENCE,
            None => self.left + REOPENING,
        }
    }
}

/// A stream's hold on its seat.
pub struct Seated {
    hub: Arc<Hub>,
    key: String,
    bell: Arc<Notify>,
}

impl Seated {
    /// Dropping the future loses nothing.
    pub async fn next(&self) -> Vec<Delivery> {
        loop {
            let taken = self.with_seat(|seat| Vec::from(std::mem::take(&mut seat.queue)));
            match taken.filter(|taken| !taken.is_empty()) {
                Some(deliveries) => return deliveries,
                None => self.bell.notified().await,
            }
        }
    }

    fn with_seat<T>(&self, change: impl FnOnce(&mut Seat) -> T) -> Option<T> {
        let is_own = |seat: &&mut Seat| seat.stream.as_ref().is_some_and(|bell| Arc::ptr_eq(bell, &self.bell));
        lock(&self.hub.audience.house).seats.get_mut(&self.key).filter(is_own).map(change)
    }
}

impl Drop for Seated {
    fn drop(&mut self) {
        let is_terminal = self.with_seat(|seat| {
            (seat.stream, seat.left) = (None, now());
            seat.presence.form == Form::Terminal
        });
        if is_terminal == Some(true) {
            lock(&self.hub.audience.house).seats.remove(&self.key);
        }
        self.hub.audience.stirred.send_replace(());
    }
}

impl House {
    fn seat(&mut self, peer: &Peer, id: &str) -> Result<&mut Seat> {
        let device = peer.device();
        let (key, time) = (format!("{}/{id}", device.map_or("", |device| &device.id)), now());
        if id.is_empty() || id.len() > MAX_ID_BYTES {
            return Err(Error::usage(format!("a seat's id has 1 to {MAX_ID_BYTES} bytes")));
        }
        if self.seats.len() >= MAX_SEATS && !self.seats.contains_key(&key) {
            return Err(Error::usage(format!("{MAX_SEATS} tabs and terminals are open, which is the limit")));
        }
        let presence = Presence {
            seat: key.clone(),
            device: device.map(|device| device.id.clone()),
            name: device.map_or("a terminal", |device| &device.name).into(),
            only_views: peer.may_control().is_err(),
            ..Presence::default()
        };
        Ok(self.seats.entry(key).or_insert(Seat { presence, reported: time, left: time, ..Seat::default() }))
    }

    pub fn has_browsers(&self) -> bool {
        self.seats.values().any(|seat| seat.presence.form != Form::Terminal)
    }

    /// When the next seat will have gone, unless it is heard from.
    pub fn next_leaving(&self, now: Millis) -> Option<Millis> {
        self.seats.values().map(Seat::lasts_until).filter(|until| (now + 1..Millis::MAX).contains(until)).min()
    }

    pub fn present(&mut self, devices: &[Device], now: Millis) -> Vec<Presence> {
        let is_known = |id: &Option<String>| id.as_ref().is_none_or(|id| devices.iter().any(|device| device.id == *id));
        self.seats
            .retain(|_, seat| (seat.stream.is_some() || seat.lasts_until() > now) && is_known(&seat.presence.device));
        self.pushes.take_if(|pushes| pushes.is_closed());
        let seats = self.seats.values().filter(|seat| seat.lasts_until() > now);
        let mut present: Vec<_> = seats.map(|seat| seat.presence.clone()).collect();
        let only_notified = |seat: &str, device: Option<String>, name: &str, form| Presence {
            seat: format!("{}/{seat}", device.as_deref().unwrap_or_default()),
            used: self.used.get(&device).copied(),
            can: Abilities { notify: true, ..Abilities::default() },
            name: name.into(),
            looking_at: None,
            only_views: devices.iter().any(|known| Some(&known.id) == device.as_ref() && known.access == Access::View),
            device,
            form,
        };
        for device in devices.iter().filter(|device| device.push && self.pushes.is_some()) {
            let is_own = |seat: &Presence| seat.device.as_ref() == Some(&device.id);
            // A phone freezes a hidden tab, and only a push message gets through.
            if !present.iter().any(|seat| is_own(seat) && (seat.can.show || seat.can.speak)) {
                present.retain(|seat| !is_own(seat));
                present.push(only_notified(BY_PUSH, Some(device.id.clone()), &device.name, Form::Phone));
            }
        }
        present.push(only_notified(DESKTOP, None, "this machine", Form::Terminal));
        present
    }

    pub fn enqueue(&mut self, seat: &str, delivery: Delivery) {
        let Some(seat) = self.seats.get_mut(seat) else { return };
        seat.queue.retain(|queued| queued.id != delivery.id);
        seat.queue.drain(..seat.queue.len().saturating_sub(MAX_QUEUED - 1));
        seat.queue.push_back(delivery);
        seat.stream.iter().for_each(|bell| bell.notify_one());
    }
}

impl Hub {
    pub(crate) fn report(self: &Arc<Self>, peer: &Peer, report: Report) -> Result<()> {
        let Report { seat, form, can, looking_at, idle_ms } = report;
        let (mut house, time) = (lock(&self.audience.house), now());
        let seat = house.seat(peer, &seat)?;
        let used = idle_ms.map(|idle| time.saturating_sub(idle)).max(seat.presence.used);
        let looking_at = looking_at.filter(|thread| thread.len() <= MAX_ID_BYTES);
        let form = if form == Form::Terminal { Form::Desk } else { form };
        seat.presence = Presence { form, can, looking_at, used, ..seat.presence.clone() };
        (seat.reported, seat.left) = (time, time);
        let device = seat.presence.device.clone();
        used.into_iter().for_each(|used| {
            _ = house.used.entry(device.clone()).and_modify(|last| *last = used.max(*last)).or_insert(used)
        });
        drop(house);
        self.stir();
        Ok(())
    }

    pub(crate) fn sit(self: &Arc<Self>, peer: &Peer, id: &str) -> Result<Seated> {
        let seated = self.take_seat(peer, id, |_| ())?;
        self.stir();
        Ok(seated)
    }

    /// Whoever follows a thread's events is looking at it.
    pub fn watch_from_terminal(self: &Arc<Self>, peer: &Peer, thread: &str) -> Option<Seated> {
        let look = |presence: &mut Presence| {
            (presence.form, presence.can.show, presence.used) = (Form::Terminal, true, Some(now()));
            presence.looking_at = Some(thread.into());
        };
        let is_person = matches!(peer, Peer::User { .. }) && thread.len() <= MAX_ID_BYTES;
        is_person.then(|| self.take_seat(peer, &random_id(12), look).ok())?
    }

    fn take_seat(self: &Arc<Self>, peer: &Peer, id: &str, fill: impl FnOnce(&mut Presence)) -> Result<Seated> {
        let (mut house, bell) = (lock(&self.audience.house), Arc::new(Notify::new()));
        let seat = house.seat(peer, id)?;
        (seat.stream, seat.reported) = (Some(bell.clone()), now());
        fill(&mut seat.presence);
        Ok(Seated { hub: self.clone(), key: seat.presence.seat.clone(), bell })
    }

    /// The user has prompted a thread, or answered in it.
    pub(crate) fn note_use(&self, peer: &Peer, thread: &str) {
        let (mut house, device, time) =
            (lock(&self.audience.house), peer.device().map(|device| device.id.clone()), now());
        let seats = house.seats.values_mut().map(|seat| &mut seat.presence);
        let there = seats.filter(|seat| seat.device == device && seat.looking_at.as_deref() == Some(thread));
        there.for_each(|seat| seat.used = Some(time));
        house.used.insert(device, time);
    }

    /// The push messages, for the one listener that sends them.
    pub fn pushes(self: &Arc<Self>) -> mpsc::Receiver<Push> {
        let (sender, receiver) = mpsc::channel(MAX_QUEUED);
        lock(&self.audience.house).pushes = Some(sender);
        self.stir();
        receiver
    }
}
