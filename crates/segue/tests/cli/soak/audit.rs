//! Holds a thread's log against what its user was told, and against what its agents were sent and did.

mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::Value;

use super::errand::{Errand, Kind};
use super::stage::Stage;
use crate::room::Ran;

/// What a user sent and was told.
#[derive(Default)]
pub struct Notes {
    pub errands: BTreeMap<String, Errand>,
    /// The turn that each detached prompt was said to have become.
    pub accepted: BTreeMap<String, u64>,
    pub sightings: Vec<Sighting>,
}

/// What one viewer printed.
pub struct Sighting {
    scope: Scope,
    lines: Vec<Mark>,
    /// `None` if it ended in an error, and so may have shown only a beginning.
    code: Option<i32>,
}

#[derive(Debug)]
pub enum Scope {
    /// `run`, of the errand with this tag.
    Turn(String),
    /// `watch`.
    After(u64),
    /// `wait`.
    Ending,
}

/// A line's `seq` and its hash, since a long soak shows gigabytes.
type Mark = (u64, u64);

/// What is known from outside Segue.
#[derive(Default)]
pub struct World {
    deliveries: BTreeMap<String, Vec<Delivery>>,
    /// How often each errand's command ran.
    runs: BTreeMap<String, usize>,
    victims: BTreeSet<u32>,
}

/// An errand's prompt, as an agent's process received it.
struct Delivery {
    agent: u32,
    under_brief: bool,
}

struct Line {
    mark: Mark,
    event: Value,
}

impl Sighting {
    pub fn of(scope: Scope, ran: &Ran, failed: bool) -> Self {
        Self { scope, lines: ran.out.lines().map(mark).collect(), code: (!failed).then_some(ran.code) }
    }

    pub fn last_seq(&self) -> Option<u64> {
        self.lines.last().map(|(seq, _)| *seq)
    }
}

impl World {
    pub fn of(stage: &Stage) -> Self {
        let mut world = Self { victims: stage.victims.lock().unwrap().clone(), ..Self::default() };
        for journal in std::fs::read_dir(stage.room.path("journals")).unwrap().map(Result::unwrap) {
            let agent =
                journal.file_name().to_str().unwrap().trim_matches(|c: char| !c.is_ascii_digit()).parse().unwrap();
            for frame in std::fs::read_to_string(journal.path()).unwrap().lines() {
                // The last line of a killed agent may be cut.
                let frame: Value = serde_json::from_str(frame).unwrap_or_default();
                if let Some(tag) = Errand::tag_in(&frame["params"]["prompt"]) {
                    let under_brief = frame["params"]["prompt"].to_string().contains("<brief>");
                    world.deliveries.entry(tag).or_default().push(Delivery { agent, under_brief });
                }
            }
        }
        stage.room.read("commands").lines().for_each(|tag| *world.runs.entry(tag.into()).or_default() += 1);
        world
    }
}

fn mark(line: &str) -> Mark {
    let seq = line.strip_prefix(r#"{"seq":"#).and_then(|rest| rest.split(',').next()?.parse().ok());
    let mut hasher = DefaultHasher::new();
    line.hash(&mut hasher);
    (seq.unwrap_or_else(|| panic!("this is no event: {line:.300}")), hasher.finish())
}

pub fn outcomes(log: &str) -> impl Iterator<Item = String> {
    let endings = log.lines().filter(|line| line.contains(r#""type":"turn_ended""#));
    endings.map(|line| serde_json::from_str::<Value>(line).unwrap()["outcome"].as_str().unwrap().to_owned())
}

/// All that is wrong with a thread that has come to rest.
pub fn thread(log: &str, notes: &Notes, world: &World) -> Vec<String> {
    let log: Vec<_> =
        log.lines().map(|line| Line { mark: mark(line), event: serde_json::from_str(line).unwrap() }).collect();
    let mut problems = vec![];
    if !log.is_sorted_by(|one, next| one.mark.0 < next.mark.0) {
        problems.push("the log's `seq` does not rise".into());
    }
    let mut turns = BTreeMap::<u64, Vec<&Line>>::new();
    for line in &log {
        line.event["turn"].as_u64().into_iter().for_each(|turn| turns.entry(turn).or_default().push(line));
    }
    let mut turn_of = BTreeMap::new();
    for (number, lines) in &turns {
        let errand = Errand::tag_in(&lines[0].event["content"]).and_then(|tag| notes.errands.get(&tag));
        let checked = errand.ok_or("it does not begin with a prompt that was sent".into()).and_then(|errand| {
            require(turn_of.insert(&errand.tag, *number).is_none(), "its prompt became a turn before")?;
            check_turn(lines, errand, world).map_err(|problem| format!("{problem}, of {errand:?}"))
        });
        problems.extend(checked.err().map(|problem| format!("turn {number}: {problem}\n{}", outline(lines))));
    }
    for tag in notes.errands.keys() {
        let turn = turn_of.get(tag);
        if notes.accepted.get(tag).is_some_and(|promised| turn != Some(promised)) {
            problems.push(format!("{tag} was accepted, and is not the turn that it was said to be"));
        } else if turn.is_none() && world.deliveries.contains_key(tag) {
            problems.push(format!("{tag} reached an agent, and is not in the log"));
        }
    }
    for sighting in &notes.sightings {
        let from = |seq| log.iter().skip(log.partition_point(|line| line.mark.0 < seq));
        let due: Vec<&Line> = match &sighting.scope {
            Scope::Turn(tag) => turn_of.get(tag).map(|turn| turns[turn].clone()).unwrap_or_default(),
            Scope::After(cursor) => from(cursor + 1).take(sighting.lines.len()).collect(),
            Scope::Ending => from(sighting.last_seq().unwrap_or_default()).take(1).collect(),
        };
        let checked = check_sighting(sighting, &due);
        problems.extend(checked.err().map(|problem| format!("the viewer of {:?} {problem}", sighting.scope)));
    }
    problems
}

fn check_turn(lines: &[&Line], errand: &Errand, world: &World) -> Result<(), String> {
    let of = |kind: &'static str| lines.iter().map(|line| &line.event).filter(move |event| event["type"] == kind);
    require(of("turn_ended").count() == 1, "it does not end exactly once")?;
    require(of("prompt").count() == 1 && of("turn_started").count() <= 1, "it begins twice")?;
    require(of("ask_opened").count() <= 1, "its ask is doubled")?;
    require(of("ask_opened").count() == of("ask_closed").count(), "its ask is not closed exactly once")?;

    let deliveries = world.deliveries.get(&errand.tag).map_or(&[][..], Vec::as_slice);
    let legs: Vec<_> = lines.split(|line| line.event["type"] == "continued").collect();
    require(legs.len() <= errand.legs(), "it has a leg too many")?;
    require(deliveries.len() <= legs.len(), "its prompt reached an agent twice")?;
    require(deliveries.iter().filter(|delivery| !delivery.under_brief).count() <= 1, "it was sent twice as new")?;
    let runs = world.runs.get(&errand.tag).copied().unwrap_or_default();
    require(runs <= 1, "its command ran twice")?;

    let outcome = of("turn_ended").next().unwrap()["outcome"].as_str().unwrap();
    // Nothing tells which process was meant for a prompt that never arrived.
    let was_hurt = deliveries.iter().any(|delivery| world.victims.contains(&delivery.agent))
        || deliveries.len() < legs.len() && !world.victims.is_empty();
    let is_excused = was_hurt && ["crashed", "interrupted"].contains(&outcome);
    require(outcome == errand.outcome() || is_excused, &format!("it ends as {outcome} for no reason"))?;

    let is_whole = !is_excused && !errand.is_cut_short();
    for (leg, (kind, place, whole)) in legs.iter().flat_map(|leg| errand.output().map(|output| (leg, output))) {
        let pieces = leg.iter().filter(|line| line.event["type"] == kind);
        let logged: String = pieces.filter_map(|line| line.event.pointer(place)?.as_str()).collect();
        require(whole.starts_with(&logged), &format!("its {kind}s have a gap or a repeat"))?;
        require(!is_whole || logged == whole, &format!("its {kind}s lack their end"))?;
    }
    if is_whole {
        require(deliveries.len() == errand.legs(), "its prompt reached no agent")?;
        require(errand.kind != Kind::Command || runs == 1, "its command did not run")?;
        require(errand.kind != Kind::Ask || of("ask_opened").count() == 1, "nobody was asked")?;
    }
    Ok(())
}

fn check_sighting(sighting: &Sighting, due: &[&Line]) -> Result<(), String> {
    for (at, shown) in sighting.lines.iter().enumerate() {
        match due.get(at).map(|line| line.mark) {
            Some(logged) if logged == *shown => {}
            Some((seq, _)) if seq == shown.0 => return Err(format!("was shown event {seq}, which has changed since")),
            Some((seq, _)) => return Err(format!("was shown event {} where the log has {seq}", shown.0)),
            None => return Err(format!("was shown event {}, which is lost", shown.0)),
        }
    }
    let Some(code) = sighting.code else { return Ok(()) };
    if matches!(sighting.scope, Scope::After(_)) {
        return require(code == 0, &format!("exited with {code}"));
    }
    let last = sighting.lines.len().checked_sub(1).map(|at| &due[at].event);
    let ending = last.filter(|event| event["type"] == "turn_ended").ok_or("left before the turn's end")?;
    let outcome = ending["outcome"].as_str().unwrap();
    require(code == exit_code(outcome), &format!("exited with {code} from a turn that is {outcome}"))
}

/// As documented, rather than as the product has it.
fn exit_code(outcome: &str) -> i32 {
    match outcome {
        "done" => 0,
        "timed_out" => 3,
        "needs_approval" => 5,
        "refused" | "empty" | "truncated" => 8,
        "check_failed" => 9,
        "cancelled" => 130,
        _ => 1,
    }
}

fn require(holds: bool, problem: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(problem.into()) }
}

/// A turn without its output.
fn outline(lines: &[&Line]) -> String {
    let shown = lines.iter().filter(|line| !line.event["type"].as_str().unwrap().ends_with("_chunk"));
    let brief = |line: &&Line| {
        let mut event = line.event.as_object().unwrap().clone();
        event.retain(|name, _| !["content", "settings", "thread", "turn"].contains(&name.as_str()));
        format!("  {:.400}\n", Value::from(event).to_string())
    };
    shown.map(brief).collect()
}
