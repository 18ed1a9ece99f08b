//! Many threads at work while all around them fails. `docs/reliability.md` says what is done and what is checked.
#![allow(clippy::print_stdout)]

mod audit;
mod census;
mod client;
mod disk;
mod errand;
mod havoc;
mod plan;
mod stage;
mod user;

use std::collections::BTreeMap;
use std::time::Instant;

use audit::World;
use census::AtRest;
use havoc::Fault;
use plan::Plan;
use stage::Stage;
use user::User;

const TEST: &str = "soak::nothing_is_lost_doubled_or_wrongly_called_done";

#[test]
fn nothing_is_lost_doubled_or_wrongly_called_done() {
    if disk::rerun_in_namespaces(TEST) {
        return;
    }
    let plan = Plan::from_environment();
    println!("{plan}");
    let stage = Stage::new(&plan);
    let mut random = fastrand::Rng::with_seed(plan.seed);
    let mut users: Vec<_> = (0..plan.threads).map(|number| User::new(&stage, number, random.fork())).collect();

    std::thread::scope(|scope| users.iter_mut().for_each(|user| drop(scope.spawn(|| user.begin()))));
    let before = AtRest::await_first(&stage);

    let began = Instant::now();
    std::thread::scope(|scope| {
        let (stage, truce, end) = (&stage, began + plan.length * 2 / 3, began + plan.length);
        for user in &mut users {
            scope.spawn(move || stage.leading(|| user.work()));
        }
        let mut alongside = |faults: Vec<Fault>, end| {
            let mut random = random.fork();
            scope.spawn(move || havoc::wreak(stage, &faults, end, &mut random))
        };
        let (disk, upgrades) = (alongside(Fault::of_disk(stage), end), alongside(vec![Fault::ReplaceBinary], truce));
        stage.leading(|| {
            havoc::wreak(stage, Fault::OF_ALL_PROCESSES, truce, &mut random);
            upgrades.join().unwrap();
            // One daemon lives through the rest, since a killed one takes its leaks with it.
            havoc::wreak(stage, Fault::SPARING_THE_DAEMON, end, &mut random);
            disk.join().unwrap();
        });
    });

    let after = before.await_again(&stage);
    println!("at rest before: {before}\nat rest after:  {after}");
    judge(&stage, &users);
    stage.stop();
    assert_eq!(stage.problems(), 0, "problems were found");
}

fn judge(stage: &Stage, users: &[User]) {
    let (world, mut outcomes) = (World::of(stage), BTreeMap::<String, usize>::new());
    for user in users {
        let log = stage.log(&user.thread);
        audit::thread(&log, &user.notes, &world).into_iter().for_each(|problem| {
            stage.complain(format!("thread {}: {problem}", user.thread));
        });
        audit::outcomes(&log).for_each(|outcome| *outcomes.entry(outcome).or_default() += 1);
    }
    let sightings: usize = users.iter().map(|user| user.notes.sightings.len()).sum();
    println!("faults: {:?}\noutcomes: {outcomes:?}\nviewers: {sightings}", stage.tally());
}
