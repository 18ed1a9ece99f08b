//! The audit passes a sound record, and notices each way of doctoring it.

use serde_json::{Value, json};

use super::*;

const AGENT: u32 = 7;

struct Case {
    log: Vec<Value>,
    /// What `run` printed, if that is not the log.
    shown: Option<Vec<Value>>,
    code: i32,
    errand: Errand,
    world: World,
}

fn errand(kind: Kind) -> Errand {
    Errand { tag: "t".into(), kind, words: 3, thoughts: 0, longest_sleep_ms: 1 }
}

fn print(events: &[Value]) -> String {
    let line = |(at, event): (usize, &Value)| {
        let mut event = event.clone();
        event.as_object_mut().unwrap().entry("turn").or_insert(1.into());
        format!("{{\"seq\":{},{}\n", at + 1, &event.to_string()[1..])
    };
    events.iter().enumerate().map(line).collect()
}

fn problems(doctor: impl FnOnce(&mut Case)) -> String {
    let errand = errand(Kind::Talk);
    let chunk = |number| json!({"type": "agent_message_chunk", "content": {"text": format!("t/{number} ")}});
    let prompt = json!({"type": "prompt", "content": [{"text": errand.prompt()}]});
    let log = vec![prompt, chunk(0), chunk(1), chunk(2), json!({"type": "turn_ended", "outcome": "done"})];
    let world = World {
        deliveries: [("t".into(), vec![Delivery { agent: AGENT, under_brief: false }])].into(),
        ..World::default()
    };
    let mut case = Case { log, shown: None, code: 0, errand, world };
    doctor(&mut case);
    let ran = Ran { code: case.code, out: print(case.shown.as_ref().unwrap_or(&case.log)), err: String::new() };
    let notes = Notes {
        errands: [("t".into(), case.errand)].into(),
        accepted: [("t".into(), 1)].into(),
        sightings: vec![Sighting::of(Scope::Turn("t".into()), &ran, false)],
    };
    thread(&print(&case.log), &notes, &case.world).join("\n")
}

#[track_caller]
fn notices(problem: &str, doctor: impl FnOnce(&mut Case)) {
    crate::room::assert_has(&problems(doctor), problem);
}

fn deliver_again(case: &mut Case, under_brief: bool) {
    case.world.deliveries.get_mut("t").unwrap().push(Delivery { agent: AGENT + 1, under_brief });
}

fn hand_off(case: &mut Case, under_brief: bool) {
    (case.errand, case.log[4]["outcome"], case.code) = (errand(Kind::Handoff), "crashed".into(), 1);
    case.log = [&case.log[..4], &[json!({"type": "continued"})], &case.log[1..]].concat();
    deliver_again(case, under_brief);
}

fn crash(case: &mut Case) {
    case.log.remove(3);
    (case.log[3]["outcome"], case.code) = ("crashed".into(), 1);
}

#[test]
fn a_sound_turn_passes_and_so_do_a_handoff_and_the_crash_of_a_killed_agent() {
    assert_eq!(problems(|_| {}), "");
    assert_eq!(problems(|case| hand_off(case, true)), "");
    let killed = |case: &mut Case| {
        crash(case);
        case.world.victims.insert(AGENT);
    };
    assert_eq!(problems(killed), "");
}

#[test]
fn lost_and_doubled_work_is_noticed() {
    notices("a gap or a repeat", |case| drop(case.log.remove(2)));
    notices("a gap or a repeat", |case| case.log.insert(2, case.log[1].clone()));
    notices("reached an agent twice", |case| deliver_again(case, true));
    notices("twice as new", |case| hand_off(case, false));
    notices("ran twice", |case| case.world.runs = [("t".into(), 2)].into());
    notices("was accepted", |case| case.log.clear());
    notices("became a turn before", |case| {
        case.log.push(case.log[0].clone());
        case.log[5]["turn"] = 2.into();
    });
    notices("crashed for no reason", |case| {
        crash(case);
        case.world.victims.insert(AGENT + 1);
    });
}

#[test]
fn a_wrong_ending_is_noticed() {
    notices("does not end exactly once", |case| drop(case.log.pop()));
    notices("does not end exactly once", |case| case.log.push(case.log[4].clone()));
    notices("ends as done", |case| case.errand = errand(Kind::Crash));
    notices("not closed", |case| case.log.insert(2, json!({"type": "ask_opened"})));
    notices("lack their end", |case| {
        case.log.remove(3);
        case.world.victims.insert(AGENT);
    });
    notices("exited with 0 from a turn that is crashed", |case| {
        crash(case);
        case.code = 0;
    });
}

#[test]
fn a_viewer_that_saw_something_else_is_noticed() {
    notices("has changed since", |case| {
        case.shown = Some(case.log.clone());
        case.log[2]["changed"] = true.into();
    });
    notices("was shown", |case| case.shown = Some([&case.log[..2], &case.log[3..]].concat()));
    notices("which is lost", |case| case.shown = Some([&case.log[..], &case.log[1..2]].concat()));
    notices("left before", |case| case.shown = Some(case.log[..4].to_vec()));
}
