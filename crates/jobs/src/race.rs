//! One prompt on several agents, each in a worktree of its own, and the choice among what they did.

mod proof;
mod review;

use std::time::Duration;

use futures_util::future::{try_join, try_join_all};
use futures_util::{FutureExt, TryFutureExt};
use segue_hub::Hub;
use segue_model::{
    Allow, Ending, Error, Event, HOME_STREAM, JobResult, Outcome, Outline, Product, Prompt, Race, Result, TaskInfo,
    TaskKind,
};
use tokio_util::sync::CancellationToken;

use crate::run::{self, Finish, Run};
use crate::task::{Order, named, on_agent};
use crate::trees::Work;

const MAX_ATTEMPTS: usize = 16;
const BASE_GRACE: Duration = Duration::from_millis(500);
pub const BLEND: &str = "blend";

/// The trees before and after the check on the base.
type Litter = Option<(String, String)>;

struct Heat<'a> {
    run: &'a Run,
    /// What the keys of its tasks begin with.
    prefix: &'a str,
    race: &'a Race,
    flags: Prompt,
    /// The snapshot that every attempt starts from. Those that only read have none.
    base: Option<String>,
}

pub fn prepare(hub: &Hub, race: &mut Race, flags: &mut Prompt) -> Result<Outline> {
    race.agents = race.agents.iter().map(|agent| agent.trim().to_owned()).filter(|agent| !agent.is_empty()).collect();
    if !(1..=MAX_ATTEMPTS).contains(&race.agents.len()) {
        return Err(
            Error::usage(format!("a race has 1 to {MAX_ATTEMPTS} agents")).hint("Name them with: -a claude,codex")
        );
    }
    let writes = *flags.allow.get_or_insert(Allow::Edit) > Allow::Read;
    if writes && !segue_repo::is_checkout(&segue_repo::locate(&flags.cwd).root) {
        let error = Error::usage("each attempt needs a worktree, and this directory is not in a git repository");
        return Err(error.hint("For a question, use --allow read."));
    }
    if !writes && flags.check.is_some() {
        return Err(Error::usage("with --allow read, the attempts can change nothing for a check to test"));
    }
    if writes {
        proof::settle_globs(&mut race.protect, flags)?;
    }
    let reviewers = race.judge.iter().chain(&race.blend).filter(|agent| !agent.is_empty());
    for agent in race.agents.iter().chain(reviewers) {
        if hub.settings_for(on_agent(flags.clone(), agent))?.remote_cwd.is_some() && writes {
            return Err(Error::usage(format!("{agent} works on another machine, and an attempt's worktree is here")));
        }
    }
    Ok(Outline { title: segue_model::title_of(&request(flags)), total: race.agents.len() as u64, ..Outline::default() })
}

fn request(flags: &Prompt) -> String {
    flags.content.iter().map(segue_model::media::describe).collect()
}

fn has_diff(attempt: &TaskInfo) -> bool {
    attempt.proof.as_ref().is_some_and(|proof| proof.files > 0)
}

fn can_win(attempt: &TaskInfo) -> bool {
    attempt.is_done() && attempt.proof.as_ref().is_some_and(|proof| proof.barred.is_none())
}

pub async fn run(run: &Run, prefix: &str, race: &Race, mut flags: Prompt) -> Result<Finish> {
    // An attempt that moved on to another agent would be credited to the wrong one.
    flags.fallback = Some(vec![]);
    let base = match flags.allow {
        Some(Allow::Read) => None,
        _ => Some(run.once(&format!("{prefix}base"), run.take_checkout()).await?),
    };
    let heat = Heat { run, prefix, race, flags, base };
    let others = run.stop.child_token();
    let litter = heat.check_base(&others).boxed().shared();
    let attempts = race.agents.iter().zip(1..).map(async |(agent, number): (&String, u32)| {
        let attempt = heat
            .attempt(&number.to_string(), agent, on_agent(heat.flags.clone(), agent), litter.clone(), &others)
            .await?;
        if race.first && can_win(&attempt) {
            others.cancel();
        }
        Ok(attempt)
    });
    let (litter, mut attempts) = try_join(litter.clone(), try_join_all(attempts)).await?;
    if let Some(prompt) = heat.blending(&attempts).await? {
        attempts.push(heat.attempt(&run.fresh(BLEND), BLEND, prompt, async { Ok(litter) }, &run.stop).await?);
    }
    if run.stop.is_cancelled() {
        return Ok(Ending::new(Outcome::Cancelled).into());
    }
    if heat.flags.check.is_none() && !attempts.iter().any(has_diff) && attempts.iter().any(TaskInfo::is_done) {
        return heat.merge_answers(&attempts).await;
    }
    let (winner, why) = heat.decide(&attempts).await?;
    let (project, agents) = (run.hub.existing(&run.job)?.project, race.agents.clone());
    let result = JobResult {
        winner: winner.map(|won| won.label.clone()),
        attempt: winner.map(|won| won.key.clone()),
        output: winner.map(|won| won.output.clone()).unwrap_or_default(),
    };
    let raced = Event::Raced { race: format!("{}{prefix}", run.job), project, agents, winner: result.winner.clone() };
    run::persist(&run.hub, || run.hub.append(HOME_STREAM, None, vec![raced.clone()], None)).await?;
    let ending = match winner {
        Some(_) => Ending::because(Outcome::Done, why)
            .hint(format!("Look at it with `segue diff {0}`, and take it with `segue land {0}`.", run.job)),
        None if attempts.iter().any(has_diff) => Ending::because(Outcome::CheckFailed, why).hint(format!(
            "Look at one with `segue diff THREAD`, and take it anyway with `segue land {} AGENT`.",
            run.job
        )),
        None => Ending::because(Outcome::CheckFailed, why),
    };
    Ok(Finish { ending, result, products: winner.map(|won| won.products.clone()).unwrap_or_default() })
}

impl Heat<'_> {
    fn task(&self, key: &str, label: &str, kind: TaskKind) -> TaskInfo {
        named(&format!("{}{key}", self.prefix), label, if self.prefix.is_empty() { kind } else { TaskKind::Part })
    }

    /// Runs the check in a new worktree of a snapshot.
    async fn check(
        &self,
        key: &str,
        label: &str,
        tree: String,
        sandbox: Option<bool>,
        stop: &CancellationToken,
    ) -> Result<TaskInfo> {
        let (task, line) =
            (self.task(&self.run.fresh(key), label, TaskKind::Part), self.flags.check.as_deref().unwrap_or_default());
        let checked = self
            .run
            .perform(Order {
                stop: Some(stop),
                ..Order::check(task, line, Some(tree), &Prompt { sandbox, ..self.flags.clone() })
            })
            .await?;
        let thread = checked.thread.as_ref().and_then(|thread| self.run.hub.existing(thread).ok());
        self.run.discard_later(thread.and_then(|thread| thread.settings.worktree));
        Ok(checked)
    }

    async fn check_base(&self, stop: &CancellationToken) -> Result<Litter> {
        let Some(base) = self.base.clone().filter(|_| self.flags.check.is_some()) else { return Ok(None) };
        let checked = self.check("base", "base", base, self.flags.sandbox, stop).await?;
        let turn =
            checked.thread.zip(checked.turn).map(|(thread, turn)| self.run.hub.turn(&thread, turn)).transpose()?;
        Ok(turn.and_then(|turn| turn.snapshot).map(|shot| (shot.before, shot.after)))
    }

    async fn attempt(
        &self,
        key: &str,
        label: &str,
        prompt: Prompt,
        litter: impl Future<Output = Result<Litter>>,
        stop: &CancellationToken,
    ) -> Result<TaskInfo> {
        let (task, prompt) =
            (self.task(key, label, TaskKind::Attempt), Prompt { worktree: self.base.is_some(), ..prompt });
        let mut attempt = self
            .run
            .perform(Order {
                from: self.base.clone(),
                stop: Some(stop),
                then: Some("being examined"),
                ..Order::new(task, prompt)
            })
            .await?;
        if attempt.phase.take().is_none() {
            return Ok(attempt);
        }
        let Some((thread, base)) = attempt.thread.clone().zip(self.base.clone()) else {
            attempt.proof = Some(Default::default());
            return self.run.record(&attempt).await.map(|()| attempt);
        };
        let is_confined = self.run.hub.existing(&thread)?.settings.enforcement.is_confined();
        // A check that passes on the base too takes about as long there, so one that is far slower says nothing of this.
        let patience = if self.race.first { BASE_GRACE } else { Duration::MAX };
        let product = Product { thread, litter: tokio::time::timeout(patience, litter).await.unwrap_or(Ok(None))? };
        let examined = self.run.work_of(product.clone()).and_then(|Work { from, to, .. }| {
            let protect = self.race.protect.clone();
            self.run.git(move |snapshots| proof::examine(snapshots, &base.parse()?, &from, &to, &protect))
        });
        // An agent can leave its worktree in any state, which must not end the race for the others.
        let (mut proof, restored) = examined.await.unwrap_or_else(|error| {
            (
                segue_model::Proof {
                    barred: Some(format!("its changes cannot be read: {error}")),
                    ..Default::default()
                },
                None,
            )
        });
        if self.flags.check.is_some() && matches!(attempt.outcome, Some(Outcome::Done | Outcome::CheckFailed)) {
            proof.check = Some(attempt.is_done());
            if let Some(tree) = restored {
                let label = format!("{label}, with the protected paths restored");
                let checked =
                    self.check(&format!("{key}-check"), &label, tree, is_confined.then_some(true), stop).await?;
                proof.own_check = proof.check.replace(checked.is_done());
                if !checked.is_done() {
                    let why = format!("with the protected paths restored: {}", checked.detail.unwrap_or_default());
                    (attempt.outcome, attempt.detail) = (checked.outcome, Some(why));
                }
            }
        }
        (attempt.proof, attempt.products) = (Some(proof), vec![product]);
        self.run.record(&attempt).await.map(|()| attempt)
    }

    /// The winner, and why it won or why none did.
    async fn decide<'t>(&self, attempts: &'t [TaskInfo]) -> Result<(Option<&'t TaskInfo>, String)> {
        let mut passing: Vec<_> = attempts.iter().filter(|attempt| can_win(attempt)).collect();
        let size = |attempt: &TaskInfo| attempt.proof.as_ref().map(|proof| (proof.edits_tests, proof.size));
        passing.sort_by_key(|attempt| (attempt.label != BLEND, size(attempt), attempt.duration_ms));
        let (passes, is_checked) =
            (if self.flags.check.is_some() { "passes" } else { "is done" }, self.flags.check.is_some());
        let won = |attempt: &'t TaskInfo, why: &str| (Some(attempt), format!("{} wins: {why}", attempt.label));
        let Some(&best) = passing.first() else {
            return Ok((None, format!("no attempt wins: none {passes} with a diff that can be trusted")));
        };
        if self.race.first {
            let first = passing.iter().min_by_key(|attempt| attempt.started + attempt.duration_ms);
            return Ok(won(first.unwrap_or(&best), &format!("it is the first that {passes}")));
        }

        let mut remark = String::new();
        if let Some(judge) = &self.race.judge {
            match self.judge(judge, &passing).await? {
                Ok((Some(chosen), reason)) => return Ok(won(chosen, &format!("{judge} chose it blind. {reason}"))),
                Ok((None, reason)) => return Ok((None, format!("no attempt wins: {judge} would take none. {reason}"))),
                Err(failure) => remark = format!(" The judge failed: {failure}"),
            }
        }
        Ok(match best.label == BLEND {
            true => won(best, &format!("it reconciles the others, and {passes}.{remark}")),
            false if passing.len() == 1 && (is_checked || remark.is_empty()) => {
                won(best, &format!("it is the only one that {passes} and can be trusted.{remark}"))
            }
            false if is_checked => {
                let among = if passing
                    .iter()
                    .any(|other| size(other).unwrap_or_default().0 != size(best).unwrap_or_default().0)
                {
                    "pass and leave the tests alone"
                } else {
                    "pass"
                };
                won(best, &format!("of those that {among}, it changes least, tests aside.{remark}"))
            }
            false => (None, format!("no attempt wins: without --check or --judge, nothing tells them apart.{remark}")),
        })
    }
}
