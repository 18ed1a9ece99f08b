use segue_model::ContentKind::{self, Ask, Diff, Digest, Failure, Image, News, Prose};
use segue_model::{Abilities, Focus, Form, Millis, Presence, Urgency};

use crate::{Dispatcher, Piece, Rules, check, hold};

const MINUTE: Millis = 60_000;
const BERLIN: &str = "CET-1CEST,M3.5.0,M10.5.0/3";

fn at(time: &str) -> Millis {
    time.parse::<jiff::Timestamp>().unwrap().as_millisecond() as Millis
}

fn seat(name: &str, form: Form, can: &str, used: Millis) -> Presence {
    let can = Abilities { speak: can.contains("speak"), show: can.contains("show"), notify: can.contains("notify") };
    Presence {
        seat: name.into(),
        device: Some(name.into()),
        name: name.into(),
        form,
        can,
        looking_at: None,
        only_views: false,
        used: Some(used),
    }
}

fn piece(id: &str, kind: ContentKind, time: Millis) -> Piece {
    Piece { project: Some("/shop".into()), ..Piece::new(id.into(), kind, Some("t"), ["title", id], time) }
}

/// A dispatcher on a clock that jumps to whenever it asks to be woken.
struct World {
    dispatcher: Dispatcher,
    present: Vec<Presence>,
    rules: Rules,
    inbox: Vec<Piece>,
    now: Millis,
}

impl World {
    fn at(time: &str) -> Self {
        let now = at(time);
        let present = vec![
            seat("tv", Form::Screen, "show", now - 60 * MINUTE),
            seat("pixel", Form::Phone, "show notify", now - 10 * MINUTE),
            seat("buds", Form::Desk, "speak", now - 5 * MINUTE),
        ];
        let rules = Rules { escalate_after: MINUTE, ..Rules::default() };
        Self { dispatcher: Dispatcher::default(), present, rules, inbox: vec![], now }
    }

    fn give(&mut self, kind: ContentKind) -> Option<String> {
        self.dispatcher.give(piece("p", kind, self.now), &self.present, &self.rules, self.now).map(|sent| sent.to.name)
    }

    fn add(&mut self, id: &str, kind: ContentKind) -> Vec<String> {
        self.inbox.push(piece(id, kind, self.now));
        self.review()
    }

    /// An alert ends in `!`.
    fn review(&mut self) -> Vec<String> {
        let sent = self.dispatcher.review(&self.inbox, &self.present, &self.rules, self.now);
        let mark = |how: Abilities| if how.notify || how.speak { "!" } else { "" };
        sent.iter()
            .map(|sent| format!("{:?} {}{}", sent.delivery.kind, sent.to.name, mark(sent.delivery.how)))
            .collect()
    }

    fn wake(&mut self) -> Vec<String> {
        self.now = self.dispatcher.again().unwrap();
        self.review()
    }

    fn why(&self) -> String {
        self.dispatcher.routed()[0].why.clone()
    }
}

const NONE: [&str; 0] = [];

#[test]
fn each_kind_has_its_device_and_moves_on_when_that_goes() {
    let mut world = World::at("2027-01-04T12:00Z");
    assert_eq!([Prose, Image, Diff].map(|kind| world.give(kind).unwrap()), ["buds", "tv", "pixel"]);
    world.present.remove(0);
    assert_eq!(world.review(), ["Image pixel"]);
    world.present.remove(0);
    assert_eq!((world.review(), world.give(Image)), (vec![], None));
    assert_eq!(world.why(), "no device fits routes.image (screen, phone), so it waits in the thread");

    world.present.push(seat("Kitchen", Form::Desk, "show", 0));
    world.rules.routes.image = vec!["earpiece".into(), "kitchen".into()];
    assert_eq!(world.give(Image).unwrap(), "Kitchen");
}

#[test]
fn an_ask_goes_to_the_nearest_then_to_the_others_and_never_twice() {
    let mut world = World::at("2027-01-04T12:00Z");
    assert_eq!(world.add("a", Ask), ["Ask buds!", "Ask pixel"]);
    assert_eq!(world.review(), NONE);
    assert_eq!(world.wake(), ["Ask pixel!", "Ask tv"]);
    assert_eq!((world.now, world.review(), world.dispatcher.again()), (at("2027-01-04T12:01Z"), vec![], None));

    world.rules.focus.pin = Some("Pixel".into());
    assert_eq!(world.add("b", Ask), ["Ask pixel!"]);
    assert_eq!(world.why(), "pixel is pinned");
    world.inbox.clear();
    assert_eq!(world.wake(), NONE);
}

#[test]
fn nobody_is_buzzed_about_what_they_are_looking_at() {
    let mut world = World::at("2027-01-04T12:00Z");
    (world.present[1].looking_at, world.present[1].used) = (Some("t".into()), Some(world.now));
    assert_eq!(world.add("a", Ask), NONE);
    assert_eq!(world.why(), "pixel has it in view");
    world.present[1].used = Some(world.now + MINUTE / 2);
    assert_eq!(world.wake(), NONE);
    // They have walked away from it.
    assert_eq!(world.wake(), ["Ask buds!", "Ask tv"]);
}

#[test]
fn quiet_hours_follow_the_wall_clock_through_both_changes_and_end_in_one_digest() {
    for (evening, morning) in [("2027-03-27T21:00Z", "2027-03-28T05:00Z"), ("2027-10-30T20:00Z", "2027-10-31T06:00Z")] {
        let mut world = World::at(evening);
        world.rules.focus = Focus { quiet: Some("22:00-07:00".into()), zone: Some(BERLIN.into()), ..Focus::default() };
        assert!(hold(&world.rules.focus, None, world.now - 1).is_none());
        assert_eq!([world.add("a", Ask), world.add("b", Failure), world.add("c", News), world.wake()].concat(), NONE);
        assert_eq!((world.why(), world.dispatcher.held()), ("held by quiet hours until 07:00".into(), 3));

        world.inbox.pop();
        world.now = at(morning) - 1;
        assert_eq!(world.review(), NONE);
        assert_eq!((world.wake(), world.now), (vec!["Digest buds!".to_owned()], at(morning)));
        assert_eq!(world.wake(), ["Digest pixel!", "Digest tv"]);
        assert_eq!((world.review(), world.dispatcher.held()), (vec![], 0));
        assert_eq!(world.dispatcher.routed().iter().filter(|routed| routed.kind == Digest).count(), 2);
    }
}

#[test]
fn an_hour_that_is_skipped_or_repeated_ends_the_quiet_once() {
    let focus = Focus { quiet: Some("23:00-02:30".into()), zone: Some(BERLIN.into()), ..Focus::default() };
    let until = |time| hold(&focus, None, at(time)).and_then(|hold| hold.until);
    assert_eq!(until("2027-03-28T00:00Z"), Some(at("2027-03-28T01:30Z")));
    assert_eq!(until("2027-10-31T00:00Z"), Some(at("2027-10-31T00:30Z")));
    assert_eq!(until("2027-10-31T01:15Z"), None);
}

#[test]
fn escalation_takes_a_real_minute_while_the_clocks_change() {
    let mut world = World::at("2027-10-31T00:59:30Z");
    world.rules.focus.zone = Some(BERLIN.into());
    world.add("a", Ask);
    assert_eq!((world.wake().len(), world.now), (2, at("2027-10-31T01:00:30Z")));
}

#[test]
fn focus_lets_through_what_it_names_its_project_and_the_thread_that_is_talked_to() {
    let mut world = World::at("2027-01-04T12:00Z");
    world.present.remove(1);
    world.rules.focus =
        Focus { until: Some(world.now + 30 * MINUTE), through: vec![Urgency::Asks], ..Focus::default() };
    assert_eq!([world.add("a", Ask), world.add("b", Failure), world.wake()].concat(), ["Ask buds!"]);

    world.inbox.clear();
    world.rules.focus = Focus { project: Some("/shop".into()), ..Focus::default() };
    assert_eq!(world.add("c", Ask), ["Ask buds!"]);
    world.rules.focus.project = Some("/blog".into());
    assert_eq!(world.add("d", Ask), NONE);
    world.rules.focus.project = None;
    assert_eq!(world.review(), ["Digest buds!"]);

    world.inbox.clear();
    (world.rules.focus.project, world.rules.in_hand) = (Some("/blog".into()), Some("t".into()));
    assert_eq!(world.add("e", Ask), ["Ask buds!"]);
    world.rules.focus.pin = Some("tv".into());
    assert_eq!(world.add("f", Ask), ["Ask tv", "Ask tv", "Ask buds!"]);
}

#[test]
fn a_new_dispatcher_repeats_nothing_old_and_floods_nobody() {
    let mut world = World::at("2027-01-04T12:00Z");
    world.dispatcher.begin(world.now);
    world.inbox.push(piece("old", Ask, world.now - 5 * MINUTE));
    assert_eq!(world.review(), NONE);
    world.inbox.extend((0..500).map(|number| piece(&number.to_string(), News, world.now)));
    assert_eq!((world.review().len(), world.wake().len()), (0, 10));
}

#[test]
fn hours_are_taken_as_people_write_them() {
    let with = |quiet: &str| Focus { quiet: Some(quiet.into()), zone: Some("UTC0".into()), ..Focus::default() };
    for quiet in ["22:00-07:00", "22-7", " 22.00 – 7.00 ", "10pm-7am", "10:00 PM - 7:00 am"] {
        let until = hold(&with(quiet), None, at("2027-01-04T22:00Z")).and_then(|hold| hold.until);
        assert_eq!(until, Some(at("2027-01-05T07:00Z")), "{quiet}");
    }
    for quiet in ["", "22", "25-7", "7-7", "night"] {
        assert!(check(&with(quiet)).unwrap_err().contains("such as 22:00-07:00"));
    }
}

#[test]
fn prose_is_the_same_however_it_is_cut() {
    let reply = "# Done\r\nI fixed **two** bugs, e.g. in `cart.rs`. See [the docs](https://example.com/a?b=c) or \
        https://example.com. Run `a. B` now!\n\n```rust\nfn main() { panic!(\"No. Never.\") }\n```\n\
        1. First step.\n\n    Its second line.\n\nThen:\n\n| a | b |\n|---|---|\n| 1 | 2 |\n\n    let x = 1;\n    let y = 2;\n\n\
        diff --git a/x b/x\nindex 1..2\n--- a/x\n+++ b/x\n@@ -1 +1 @@\n-old\n+new\n````diff\n```\n-a\n````\nÇa va. 好。再见";
    let expected = [
        "Done",
        "I fixed two bugs, e.g. in cart.rs.",
        "See the docs or a link",
        "Run a. B now!",
        "A block of rust code.",
        "First step.",
        "Its second line.",
        "Then:",
        "A table.",
        "A block of code.",
        "A diff.",
        "A diff.",
        "Ça va.",
        "好。",
        "再见",
    ];
    for size in [1, 2, 7, 50, 10_000] {
        let (mut prose, mut said) = (crate::prose::Prose::default(), vec![]);
        Vec::from_iter(reply.chars()).chunks(size).for_each(|chunk| prose.add(&String::from_iter(chunk), &mut said));
        prose.finish(&mut said);
        assert_eq!(said, expected, "in chunks of {size}");
    }
}

#[test]
fn a_sentence_is_spoken_as_soon_as_the_next_begins() {
    let (mut prose, mut said) = (crate::prose::Prose::default(), vec![]);
    prose.add("The tests pass now. Nex", &mut said);
    assert_eq!(said, ["The tests pass now."]);
}
