//! Bringing a worktree's changes into a checkout or onto a branch. Nothing is written there until all has passed.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use segue_hub::{Hub, blocking, toolchain};
use segue_model::{
    Allow, Ending, Error, Event, HOME_STREAM, JobKind, Landing, Outcome, Outline, Plan, Product, Prompt, Result,
    TaskInfo, TaskKind, ThreadInfo, Worktree, some_of,
};
use segue_repo::{Kind, Restored, Snapshots, Source};
use serde::{Deserialize, Serialize};

use crate::run::{self, Finish, Run};
use crate::task::{Order, named, on_agent};
use crate::trees::Work;
use crate::{queries, quoted, text_block};

/// The variables by which a user tells git who they are, and how to sign.
const IDENTITY: [&str; 6] = ["GIT_AUTHOR_", "GIT_COMMITTER_", "EMAIL", "GNUPGHOME", "SSH_AUTH_SOCK", "GPG_"];

pub struct Delivery<'a> {
    /// What the keys of its tasks begin with.
    pub prefix: String,
    pub products: Vec<Product>,
    /// Its `check` is run on the merged tree, in its `cwd`.
    pub flags: Prompt,
    pub resolve: Option<&'a str>,
    /// The branch, and the message of its commit.
    pub branch: Option<(String, String)>,
}

/// The thread whose worktree is meant, and the race's attempt that it is, if it is one.
fn source_of(hub: &Hub, landing: &Landing) -> Result<(ThreadInfo, Option<TaskInfo>)> {
    let named = hub.existing(&landing.thread)?;
    let attempt = match (named.kind, &named.job, &landing.attempt) {
        (Some(JobKind::Race), ..) => Some(queries::attempt(hub, &named.id, landing.attempt.as_deref())?),
        (Some(kind), ..) => {
            let error = Error::usage(format!("{} is a {kind}, which has no worktree of its own", named.id));
            return Err(error.hint(format!("Name the thread of one of its tasks, such as {0}-1 for a batch's first row. `segue show {0}` has a flow's.", named.id)));
        }
        (None, _, Some(_)) => return Err(Error::usage(format!("{} is not a race, so it has no attempts", named.id))),
        (None, Some(job), _) => {
            named.id.split_once('-').map(|(_, key)| hub.store().task(job, key)).transpose()?.flatten()
        }
        (None, None, _) => None,
    };
    let thread = attempt
        .as_ref()
        .and_then(|attempt| attempt.thread.as_ref())
        .map_or(Ok(named), |thread| hub.existing(thread))?;
    Ok((thread, attempt))
}

fn worktree_of(thread: &ThreadInfo) -> Result<&Worktree> {
    thread.settings.worktree.as_ref().ok_or_else(|| {
        Error::usage(format!("thread {} has no worktree, so its changes are in place already", thread.id))
            .hint("`segue run --worktree` and `segue race` work apart.")
    })
}

pub fn prepare(hub: &Hub, landing: &mut Landing, flags: &mut Prompt) -> Result<Outline> {
    let (thread, _) = source_of(hub, landing)?;
    let (worktree, here) = (worktree_of(&thread)?, segue_repo::locate(&flags.cwd));
    if thread.running.is_some() || thread.queued > 0 {
        return Err(
            Error::usage(format!("thread {} is still working", thread.id)).hint("Wait for it with `segue wait`.")
        );
    }
    if here.project != thread.project || here.root == worktree.dir {
        flags.cwd = segue_hub::directory(&worktree.started_in)?;
    }
    flags.check = flags.check.take().or(thread.last_check.clone()).filter(|_| !landing.no_check);
    flags.content = vec![text_block(&format!("Land {}: {}", thread.id, thread.title))];
    flags.allow = Some(Allow::Edit);
    landing.resolve.iter().try_for_each(|agent| hub.settings_for(on_agent(flags.clone(), agent)).map(drop))?;
    if let Some(name) = &landing.branch
        && check_branch_name(flags, name)?
    {
        return Err(Error::usage(format!("the branch {name} exists already")));
    }
    let title = thread.job.as_ref().filter(|_| landing.thread != thread.id).map(|job| hub.existing(job)).transpose()?;
    landing.message.get_or_insert(title.map_or(thread.title.clone(), |job| job.title));
    Ok(Outline { title: segue_model::title_of(&format!("Land {}: {}", thread.id, thread.title)), ..Outline::default() })
}

/// Tells whether there is such a branch.
pub fn check_branch_name(flags: &Prompt, name: &str) -> Result<bool> {
    let root = segue_repo::locate(&flags.cwd).root;
    let branch = Source::open(&root, &toolchain(&flags.env)?, "").and_then(|source| source.branch(name));
    Ok(branch.map_err(Error::usage)?.is_some())
}

pub async fn run(run: &Run, landing: &Landing) -> Result<Finish> {
    let (thread, attempt) = source_of(&run.hub, landing)?;
    let (worktree, known) =
        (worktree_of(&thread)?, attempt.as_ref().and_then(|attempt| attempt.products.first().cloned()));
    let cwd = run.root.join(worktree.started_in.strip_prefix(&worktree.checkout).unwrap_or("".as_ref()));
    let delivery = Delivery {
        prefix: String::new(),
        products: vec![known.unwrap_or(Product { thread: thread.id.clone(), litter: None })],
        flags: Prompt { cwd: if cwd.is_dir() { cwd } else { run.root.clone() }, ..run.flags.clone() },
        resolve: landing.resolve.as_deref(),
        branch: landing.branch.clone().zip(landing.message.clone()),
    };
    let (mut finish, change) = deliver(run, delivery).await?;
    if let Some((before, after)) = change {
        run.note_change(before, after).await?;
        finish.ending.hint = Some(format!("`segue undo {}` takes it back.", run.job));
    }
    if let Some(why) = attempt
        .as_ref()
        .filter(|_| finish.ending.outcome == Outcome::Done)
        .and_then(|attempt| attempt.proof.as_ref()?.barred.clone().or(attempt.detail.clone()))
    {
        finish
            .ending
            .detail
            .get_or_insert_default()
            .push_str(&format!("\nIn its race it could not win: {}", segue_model::title_of(&why)));
    }
    // The user's choice is the one that counts in the agents' record.
    if let Some((race, attempt)) = thread.job.zip(attempt).filter(|_| finish.ending.outcome == Outcome::Done)
        && let Plan::Race(plan) = run::spec_of(&run.hub, &race)?.plan
    {
        let raced = Event::Raced { race, project: thread.project, agents: plan.agents, winner: Some(attempt.label) };
        run::persist(&run.hub, || run.hub.append(HOME_STREAM, None, vec![raced.clone()], None)).await?;
    }
    Ok(finish)
}

fn shown(paths: &[PathBuf]) -> Vec<String> {
    paths.iter().map(|path| path.to_string_lossy().into_owned()).collect()
}

/// Also returns the checkout's snapshots before and after, if it was changed.
pub async fn deliver(run: &Run, delivery: Delivery<'_>) -> Result<(Finish, Option<(String, String)>)> {
    let key = |part: &str| format!("{}{}", delivery.prefix, run.fresh(part));
    let bench = run.hub.home().worktrees_dir().join(format!("{}-{}", run.job, key("branch")));
    let ours = match &delivery.branch {
        None => run.once(&key("ours"), run.take_checkout()).await?,
        Some(_) => {
            let (checkout, started_in) = (run.root.clone(), run.root.clone());
            run.discard_later(Some(Worktree {
                dir: bench.clone(),
                checkout,
                started_in,
                port: 0,
                base: String::new(),
            }));
            run.once(&key("ours"), check_out_head(run, bench.clone())).await?
        }
    };
    let (mut tree, mut flags, mut left_out, mut taken) = (ours.clone(), delivery.flags.clone(), vec![], vec![]);
    for (product, number) in delivery.products.iter().zip(1..) {
        if run.hub.existing(&product.thread)?.settings.enforcement.is_confined() {
            flags.sandbox = Some(true);
        }
        let merging = merge(run, tree.clone(), product, delivery.branch.is_none());
        let Merge { tree: merged, conflicts, theirs, left_out: more } =
            run.once(&key(&format!("merge{number}")), merging).await?;
        left_out.extend(more);
        taken.push((&product.thread, theirs));
        tree = match delivery.resolve {
            _ if conflicts.is_empty() => merged,
            None => {
                let ending = Ending::because(
                    Outcome::Failed,
                    format!("nothing was changed, since these conflict: {}", some_of(&conflicts)),
                );
                let hint = format!(
                    "Hand the conflict to an agent with: segue land {}{} --resolve AGENT",
                    product.thread,
                    delivery.branch.iter().map(|(name, _)| format!(" --branch {name}")).collect::<String>()
                );
                return Ok((ending.hint(hint).into(), None));
            }
            Some(agent) => {
                let task = named(&key(&format!("resolve{number}")), "resolve", TaskKind::Part);
                match resolve(run, task, on_agent(flags.clone(), agent), product, (tree, merged), conflicts).await? {
                    Ok((resolved, kept)) => {
                        left_out.extend(kept.iter().map(|path| format!("{path} (it conflicts, and yours was kept)")));
                        resolved
                    }
                    Err(failure) => return Ok((failure, None)),
                }
            }
        };
    }
    let left_out =
        if left_out.is_empty() { String::new() } else { format!("\nLeft in the worktree: {}", some_of(&left_out)) };
    if tree == ours {
        return Ok((
            Ending::because(Outcome::Empty, format!("there is nothing to land that is not there already{left_out}"))
                .hint("Nothing was changed.")
                .into(),
            None,
        ));
    }
    if let Some(line) = &flags.check {
        let checked = run
            .perform(Order::check(named(&key("check"), "check", TaskKind::Part), line, Some(tree.clone()), &flags))
            .await?;
        run.discard_later(checked.thread.as_ref().and_then(|thread| run.hub.existing(thread).ok()?.settings.worktree));
        if !checked.is_done() {
            let hint = "Nothing was changed. The check ran on the merged files; --no-check lands them anyway.";
            return Ok((Finish::failed(&checked).ending.hint(hint).into(), None));
        }
    }
    if run.stop.is_cancelled() {
        return Ok((Ending::new(Outcome::Cancelled).into(), None));
    }
    let checked = flags.check.as_ref().map_or("with no check".into(), |line| format!("and `{line}` passes"));
    let (files, place, change) = match delivery.branch {
        None => (
            run.once(&key("landed"), apply(run, run.root.clone(), &ours, &tree)).await?,
            "as uncommitted changes".into(),
            Some((ours, tree)),
        ),
        Some((name, message)) => {
            let files = run.once(&key("landed"), apply(run, bench.clone(), &ours, &tree)).await?;
            let (paths, variables) = (files.iter().map(PathBuf::from).collect::<Vec<_>>(), run.flags.env.0.clone());
            let commit = with_source(run, bench, move |source| {
                let identity =
                    variables.iter().filter(|(name, _)| IDENTITY.iter().any(|start| name.starts_with(start)));
                source.commit(
                    &paths,
                    &format!("{}\n", message.trim()),
                    identity.map(|(name, value)| (&**name, &**value)),
                )
            });
            let (commit, branch) = (run.once(&key("commit"), commit).await?, name.clone());
            with_source(run, run.root.clone(), move |source| source.create_branch(&branch, &commit)).await?;
            (files, format!("on the branch {name}"), None)
        }
    };
    let ending = Ending::because(Outcome::Done, format!("landed {place}, {checked}: {}{left_out}", some_of(&files)));
    for (thread, tree) in taken.into_iter().filter(|_| change.is_some()) {
        let landed = Event::Landed { job: run.job.clone(), tree };
        run::persist(&run.hub, || run.hub.append(thread, None, vec![landed.clone()], None)).await?;
    }
    Ok((Finish { ending, ..Finish::done(files) }, change))
}

async fn with_source<T: Send + 'static>(
    run: &Run,
    root: PathBuf,
    work: impl FnOnce(Source) -> io::Result<T> + Send + 'static,
) -> Result<T> {
    let (toolchain, path) = (toolchain(&run.flags.env)?, run.flags.env.get("PATH").unwrap_or_default().to_owned());
    blocking(move || Source::open(&root, &toolchain, &path).and_then(work).map_err(Error::internal)).await
}

/// A branch starts from the present commit, without the user's uncommitted changes.
async fn check_out_head(run: &Run, dir: PathBuf) -> Result<String> {
    let made = dir.clone();
    with_source(run, run.root.clone(), move |source| {
        let _ = std::fs::remove_dir_all(&made);
        source.add(&made)
    })
    .await?;
    // Where git sees no change, the user's own bytes stand, as the work began from those: a checkout may convert line endings.
    let dirty: HashSet<_> = with_source(run, run.root.clone(), |source| source.dirty()).await?.into_iter().collect();
    let present = run.git(Snapshots::take).await?;
    let tree = run.git_in(dir, move |snapshots| {
        let tree = snapshots.revert(&snapshots.take()?, &present, |path| dirty.contains(path))?;
        snapshots.mirror(&tree).map(|_| tree)
    });
    let tree = tree.await?;
    run.kept(|_| Ok(tree)).await
}

#[derive(Serialize, Deserialize)]
struct Merge {
    tree: String,
    conflicts: Vec<String>,
    theirs: String,
    left_out: Vec<String>,
}

/// `into_checkout` says that an earlier landing of the same worktree may be part of `ours`.
async fn merge(run: &Run, ours: String, product: &Product, into_checkout: bool) -> Result<Merge> {
    let (Work { from, to, left_out }, job) = (run.work_of(product.clone()).await?, run.job.clone());
    let stands = |(job, _): &(String, String)| run.hub.existing(job).is_ok_and(|job| job.undone.is_empty());
    let landed = run.hub.existing(&product.thread)?.landed.filter(|landed| into_checkout && stands(landed));
    run.git(move |snapshots| {
        if let Some(change) = snapshots.changes(&from, &to)?.into_iter().find(|change| change.kind == Kind::Oversized) {
            return Err(io::Error::other(format!(
                "{} is too large for a snapshot, so nothing was landed",
                change.path.display()
            )));
        }
        let ours = ours.parse()?;
        let mut merged = snapshots.merge(&from, &ours, &to)?;
        if let Some((_, landed)) = landed {
            // What is still as it was landed, or conflicts with the old base, is merged from there.
            let landed = landed.parse()?;
            let since: HashSet<_> = snapshots.paths(&landed, &ours)?.into_iter().collect();
            let base = snapshots.revert(&landed, &from, |path| {
                !since.contains(path) || merged.conflicts.iter().any(|other| other == path)
            })?;
            merged = snapshots.merge(&base, &ours, &to)?;
        }
        snapshots.keep(&job, &[&to])?;
        snapshots.keep(&job, &[&merged.tree])?;
        Ok(Merge {
            tree: merged.tree.to_string(),
            conflicts: shown(&merged.conflicts),
            theirs: to.to_string(),
            left_out,
        })
    })
    .await
}

/// Has an agent settle the conflicts of `merged`, in a worktree of its own. Also returns those that are left as ours.
async fn resolve(
    run: &Run,
    task: TaskInfo,
    flags: Prompt,
    product: &Product,
    (ours, merged): (String, String),
    conflicts: Vec<String>,
) -> Result<Result<(String, Vec<String>), Finish>> {
    let text = format!(
        "Two sets of changes were merged here, and conflict. Between the markers, the first side is what the project has \
         now, and the second is work on this request:\n{}Keep the intent of both and remove every marker, by editing the \
         files alone. Where one side deleted a file, decide whether it stays. The files, from the top of the checkout:\n{}",
        quoted(&run.hub.existing(&product.thread)?.title),
        quoted(&conflicts.join("\n"))
    );
    let allow = flags.allow.max(Some(Allow::Edit));
    let prompt = Prompt { content: vec![text_block(&text)], allow, worktree: true, check: None, retries: 0, ..flags };
    let resolved = run.perform(Order { from: Some(merged.clone()), ..Order::new(task, prompt) }).await?;
    let Some(thread) = resolved.thread.clone().filter(|_| resolved.is_done()) else {
        return Ok(Err(Finish::failed(&resolved)));
    };
    let tree = run
        .once(&resolved.key, async { Ok(merge(run, merged, &Product { thread, litter: None }, false).await?.tree) })
        .await?;
    let result = tree.clone();
    let examined = run.git(move |snapshots| {
        let (ours, result, mut marked) = (ours.parse()?, result.parse()?, vec![]);
        for path in &conflicts {
            let lines = snapshots.gained(&ours, &result, path)?;
            marked.extend(
                lines
                    .iter()
                    .any(|line| line.starts_with("<<<<<<<") || line.starts_with(">>>>>>>"))
                    .then(|| path.clone()),
            );
        }
        let changed = shown(&snapshots.paths(&ours, &result)?);
        Ok((marked, conflicts.into_iter().filter(|path| !changed.contains(path)).collect()))
    });
    let (marked, kept) = examined.await?;
    Ok(match &marked[..] {
        [] => Ok((tree, kept)),
        marked => Err(Ending::because(
            Outcome::Failed,
            format!("nothing was changed, since markers are left in: {}", some_of(marked)),
        )
        .into()),
    })
}

/// Writes only files that are still as they were when the merge was made.
async fn apply(run: &Run, root: PathBuf, ours: &str, merged: &str) -> Result<Vec<String>> {
    let (ours, merged) = (ours.to_owned(), merged.to_owned());
    run.git_in(root, move |snapshots| {
        let (ours, merged) = (ours.parse()?, merged.parse()?);
        match snapshots.restore(&ours, &merged, |_: &Path| true)? {
            Restored::Done(_) => Ok(shown(&snapshots.paths(&ours, &merged)?)),
            Restored::Conflicts(paths) => Err(io::Error::other(format!(
                "nothing was changed, since these were edited meanwhile or are in the way: {}",
                some_of(&shown(&paths))
            ))),
        }
    })
    .await
}
