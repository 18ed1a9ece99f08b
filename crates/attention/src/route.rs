//! The one function that says where a piece goes.

use segue_model::{Abilities, ContentKind, Focus, Form, Millis, Presence, Routes, Urgency, format_duration};

use crate::{Piece, hold};

#[derive(Debug, Clone, Default)]
pub struct Rules {
    pub focus: Focus,
    pub routes: Routes,
    /// How long the nearest device has something to itself.
    pub escalate_after: Millis,
    pub in_hand: Option<String>,
}

#[derive(Debug, Default)]
pub struct Routing<'a> {
    pub to: Vec<(&'a Presence, Abilities)>,
    pub why: String,
    pub is_held: bool,
    /// When time alone may change this.
    pub again: Option<Millis>,
}

const SHOW: Abilities = Abilities { speak: false, show: true, notify: false };
const SPEAK: Abilities = Abilities { speak: true, show: false, notify: false };

fn is_called(seat: &Presence, name: &str) -> bool {
    seat.name.eq_ignore_ascii_case(name.trim()) || seat.device.as_deref() == Some(name)
}

/// The pinned device, and then the one that was used last.
pub fn by_nearness<'a>(present: &'a [Presence], focus: &Focus) -> Vec<&'a Presence> {
    let is_pinned = |seat| focus.pin.as_deref().is_some_and(|pin| is_called(seat, pin));
    let mut seats: Vec<_> = present.iter().collect();
    seats.sort_by_key(|seat| std::cmp::Reverse((is_pinned(seat), seat.used, seat.looking_at.is_some())));
    seats
}

fn has_in_view(seat: &Presence, piece: &Piece) -> bool {
    seat.looking_at.is_some() && [&piece.delivery.thread, &piece.job].contains(&&seat.looking_at)
}

/// A terminal shows its own thread and nothing else.
fn abilities(seat: &Presence) -> Abilities {
    Abilities { show: seat.can.show && seat.form != Form::Terminal, ..seat.can }
}

/// The nearest seat that fits the first name that any does.
fn first_of<'a, 'n>(names: &'n [String], seats: &[&'a Presence], need: Abilities) -> Option<(&'a Presence, &'n str)> {
    let fits = |seat: &Presence, name: &str| match &*name.trim().to_lowercase() {
        "nearest" => true,
        "earpiece" => seat.can.speak,
        "screen" => seat.form == Form::Screen,
        "phone" => seat.form == Form::Phone,
        "desk" => seat.form == Form::Desk,
        _ => is_called(seat, name),
    };
    let able = || seats.iter().filter(|seat| if need.speak { seat.can.speak } else { abilities(seat).show });
    names.iter().find_map(|name| Some((*able().find(|seat| fits(seat, name))?, name.as_str())))
}

pub fn route<'a>(piece: &Piece, present: &'a [Presence], rules: &Rules, now: Millis) -> Routing<'a> {
    let seats = by_nearness(present, &rules.focus);
    let (key, names, need) = match piece.delivery.kind {
        ContentKind::Prose => ("prose", &rules.routes.prose, SPEAK),
        ContentKind::Image => ("image", &rules.routes.image, SHOW),
        ContentKind::Diff => ("diff", &rules.routes.diff, SHOW),
        _ => {
            let mut routing = alert(piece, &seats, rules, now);
            let is_new = |seat: &&Presence| {
                !routing.is_held && routing.to.iter().all(|(other, how)| other.seat != seat.seat || !how.speak)
            };
            if let Some(seat) = listener(piece, &seats, rules).filter(is_new) {
                routing.to.retain(|(other, _)| other.seat != seat.seat);
                routing.to.push((seat, if has_in_view(seat, piece) { SPEAK } else { abilities(seat) }));
                routing.why += &format!(", and {} is listening to it", seat.name);
            }
            return routing;
        }
    };
    let (to, why) = match first_of(names, &seats, need) {
        None => (None, format!("no device fits routes.{key} ({}), so it waits in the thread", names.join(", "))),
        Some((seat, _)) if need.show && has_in_view(seat, piece) => {
            (None, format!("{} has the thread in view", seat.name))
        }
        Some((seat, name)) => (Some((seat, need)), format!("routes.{key} names {name}")),
    };
    Routing { to: Vec::from_iter(to), why, ..Routing::default() }
}

/// Whoever hears a thread's prose must also hear why it has stopped.
fn listener<'a>(piece: &Piece, seats: &[&'a Presence], rules: &Rules) -> Option<&'a Presence> {
    let is_in_hand = rules.in_hand.is_some() && [&piece.delivery.thread, &piece.job].contains(&&rules.in_hand);
    first_of(&rules.routes.prose, seats, SPEAK).filter(|_| is_in_hand).map(|(seat, _)| seat)
}

fn held(piece: &Piece, seats: &[&Presence], rules: &Rules, now: Millis) -> Option<crate::Hold> {
    let breaks_through = match piece.delivery.kind {
        ContentKind::Ask => piece.is_pressing || rules.focus.through.contains(&Urgency::Asks),
        ContentKind::Failure => rules.focus.through.contains(&Urgency::Failures),
        _ => false,
    };
    let project = if piece.delivery.kind == ContentKind::Digest { &rules.focus.project } else { &piece.project };
    hold(&rules.focus, project.as_deref(), now).filter(|_| !breaks_through && listener(piece, seats, rules).is_none())
}

/// What waits in the inbox goes to the nearest device, and if it stays there, to all.
fn alert<'a>(piece: &Piece, seats: &[&'a Presence], rules: &Rules, now: Millis) -> Routing<'a> {
    if let Some(hold) = held(piece, seats, rules, now) {
        return Routing { why: format!("held by {}", hold.why), is_held: true, again: hold.until, to: vec![] };
    }
    let (wait, is_ask) =
        (if piece.is_pressing { 0 } else { rules.escalate_after }, piece.delivery.kind == ContentKind::Ask);
    let due = piece.time.saturating_add(wait);
    let how = |seat: &Presence| match has_in_view(seat, piece) {
        true => Abilities { speak: seat.can.speak, ..Abilities::default() },
        // The desktop is reached in the environment of a waiting turn.
        false if seat.device.is_none() && !is_ask && piece.delivery.kind != ContentKind::Digest => Abilities::default(),
        false => abilities(seat),
    };
    // Until all are told, only those count who could answer.
    let seats = &Vec::from_iter(seats.iter().copied().filter(|seat| !seat.only_views || now >= due));
    let mut reachable = seats.iter().map(|seat| (*seat, how(seat))).filter(|(_, how)| *how != Abilities::default());
    let watched = seats.iter().enumerate().filter(|(_, seat)| has_in_view(seat, piece) && !seat.only_views).map(
        |(place, seat)| {
            let after_use = seat.used.map_or(0, |used| used.saturating_add(wait));
            (if place == 0 { after_use.max(due) } else { after_use }, seat)
        },
    );
    if let Some((until, seat)) = watched.filter(|(until, _)| *until > now).max_by_key(|(until, _)| *until) {
        let to = reachable.filter(|(seat, how)| how.speak && has_in_view(seat, piece)).take(1).collect();
        return Routing { to, why: format!("{} has it in view", seat.name), again: Some(until), is_held: false };
    }
    if now >= due {
        let to: Vec<_> = reachable.collect();
        let why = match to.is_empty() {
            true => "no device can take it, so it waits in the inbox".into(),
            false => format!("it has waited {}", format_duration(wait)),
        };
        return Routing { to, why, ..Routing::default() };
    }
    let mut to = Vec::from_iter(reachable.next());
    let mut why = to.first().map_or("no device can take it, so it waits in the inbox".into(), |(seat, _)| {
        let is_pinned = rules.focus.pin.as_deref().is_some_and(|pin| is_called(seat, pin));
        format!("{} is {}", seat.name, if is_pinned { "pinned" } else { "the nearest" })
    });
    let is_other = |seat: &Presence| to.iter().all(|(other, _)| other.seat != seat.seat) && !has_in_view(seat, piece);
    if let Some((seat, name)) = first_of(&rules.routes.ask, seats, SHOW).filter(|(seat, _)| is_ask && is_other(seat)) {
        why += &format!(", and routes.ask names {name}");
        to.push((seat, SHOW));
    }
    Routing { to, why, again: Some(due), is_held: false }
}
