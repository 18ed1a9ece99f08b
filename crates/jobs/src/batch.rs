//! One prompt for each row of a file.

mod results;
mod rows;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

use futures_util::{StreamExt, TryStreamExt};
pub use results::write_results;
use rows::{Row, Table, plain_name};
use segue_hub::Hub;
use segue_model::{Batch, Ending, Error, MAX_PROMPT_BYTES, Outcome, Outline, Prompt, Result, TaskInfo, TaskKind};

use crate::run::{Finish, Run};
use crate::schema::Schema;
use crate::task::{Order, named, on_agent};
use crate::{lock, template, text_block};

const MAX_ROWS: u64 = 100_000;
const MAX_AGENTS: usize = 16;
/// How far ahead a row is looked for whose own agent is free.
const LOOKAHEAD: usize = 256;
/// After this many rows in a row that never got to work, the rest would fare no better.
const HOPELESS: usize = 8;

/// How rows become prompts.
struct Recipe<'a> {
    batch: &'a Batch,
    table: Table<'a>,
    /// What the template refers to.
    names: BTreeSet<String>,
    schema: Option<Schema>,
}

impl<'a> Recipe<'a> {
    fn new(batch: &'a Batch) -> Result<Self> {
        let table = Table::read(&batch.file)?;
        let hint = "A column is put in as {{ name }}, with _ for each space in its name.";
        let names = batch.template.as_ref().map(|source| template::names(source, false)).transpose();
        let names = names.map_err(|fault| Error::usage(format!("the template: {}", fault.why)).hint(hint))?;
        if names.as_ref().is_some_and(BTreeSet::is_empty) {
            return Err(Error::usage("the template names no column, so every row would get the same prompt").hint(hint));
        }
        let names =
            names.into_iter().flatten().map(|path| path.split('.').next().unwrap_or_default().to_owned()).collect();
        let schema = batch.schema.clone().map(Schema::new).transpose().map_err(Error::usage)?;
        Ok(Self { batch, table, names, schema })
    }

    fn text(&self, row: &Row) -> Result<String> {
        let columns = || {
            format!("It has: {}.", row.fields.iter().map(|(name, _)| plain_name(name)).collect::<Vec<_>>().join(", "))
        };
        let wrong = |why: &str| self.table.fault(row.line, why);
        let text = match &self.batch.template {
            None => row
                .text("prompt")
                .ok_or_else(|| wrong("it has no `prompt`, and no template is given").hint(columns()))?
                .into(),
            Some(source) => {
                let whole = minijinja::Value::from_pairs(
                    row.fields.iter().map(|(name, value)| (name.clone(), template::value(value))),
                );
                let known = self.names.iter().filter_map(|name| Some((name.clone(), template::value(row.get(name)?))));
                let context = minijinja::Value::from_pairs([("row".to_owned(), whole)].into_iter().chain(known));
                template::render(source, context).map_err(|fault| wrong(&fault.why).hint(columns()))?
            }
        };
        match text.trim().len() {
            0 => Err(wrong("its prompt is empty")),
            MAX_PROMPT_BYTES.. => {
                Err(wrong(&format!("its prompt is over the limit of {} MiB", MAX_PROMPT_BYTES >> 20)))
            }
            _ => Ok(text),
        }
    }

    /// A row's own agent counts only if the command names none. Otherwise such a column is data like any other.
    fn own_agent<'r>(&self, row: &'r Row) -> Option<&'r str> {
        row.text("agent").map(str::trim).filter(|agent| !agent.is_empty() && self.batch.agents.is_empty())
    }

    /// How many rows there are, and each agent as its limits are remembered. The empty name is for rows that name none.
    fn survey(&self, hub: &Hub, flags: &Prompt) -> Result<(u64, BTreeMap<String, Vec<String>>)> {
        let runner = |agent: &str| {
            let prompt = Prompt { content: vec![text_block("?")], ..flags.clone() };
            hub.settings_for(if agent.is_empty() { prompt } else { on_agent(prompt, agent) })
                .map(|settings| settings.runner())
        };
        let (mut count, mut pools) = (0, BTreeMap::new());
        for row in self.table.rows() {
            let row = row?;
            count += 1;
            self.text(&row)?;
            let own = self.own_agent(&row).unwrap_or_default();
            if !pools.contains_key(own) {
                let pool = match &self.batch.agents[..] {
                    [] if own.is_empty() => vec![runner("")?],
                    [] => vec![runner(own).map_err(|error| Error {
                        message: self.table.fault(row.line, &error.message).message,
                        ..error
                    })?],
                    agents => agents.iter().map(|agent| runner(agent.trim())).collect::<Result<_>>()?,
                };
                pools.insert(own.to_owned(), pool);
            }
            if count > MAX_ROWS || pools.values().flatten().count() > MAX_AGENTS {
                return Err(self
                    .table
                    .fault(row.line, &format!("a batch has up to {MAX_ROWS} rows and {MAX_AGENTS} agents")));
            }
        }
        if count == 0 { Err(Error::usage(format!("{} has no rows", self.batch.file.name))) } else { Ok((count, pools)) }
    }
}

pub fn prepare(hub: &Hub, batch: &mut Batch, flags: &mut Prompt) -> Result<Outline> {
    let (total, pools) = Recipe::new(batch)?.survey(hub, flags)?;
    if flags.worktree && !segue_repo::is_checkout(&segue_repo::locate(&flags.cwd).root) {
        return Err(Error::usage("there can be no worktrees here: it is not in a git repository"));
    }
    // The default agent may be another by the time of a later run.
    flags.agent = pools.get("").and_then(|pool| pool.first().cloned());
    flags.allow = Some(
        hub.settings_for(Prompt {
            content: vec![text_block("?")],
            agent: pools.into_values().flatten().next(),
            ..flags.clone()
        })?
        .allow,
    );
    let title = format!("{}: {}", batch.file.name, batch.template.as_deref().unwrap_or("a prompt for each row"));
    Ok(Outline { title: segue_model::title_of(&title), total, ..Outline::default() })
}

#[derive(Default)]
struct Failures {
    count: u64,
    first: Option<(u64, TaskInfo)>,
    is_mixed: bool,
    streak: usize,
}

impl Failures {
    fn note(&mut self, number: u64, task: TaskInfo) {
        let is_stuck = matches!(task.outcome, Some(Outcome::SignIn | Outcome::Limit)) || task.thread.is_none();
        self.streak = if is_stuck { self.streak + 1 } else { 0 };
        if !task.is_done() {
            self.count += 1;
            self.is_mixed |= self.first.as_ref().is_some_and(|(_, first)| first.outcome != task.outcome);
            self.first = self.first.take().filter(|(first, _)| *first < number).or(Some((number, task)));
        }
    }
}

pub async fn run(run: &Run, batch: &Batch) -> Result<Finish> {
    let (hub, plan, flags) = (run.hub.clone(), batch.clone(), run.flags.clone());
    let (total, pools) = segue_hub::blocking(move || Recipe::new(&plan)?.survey(&hub, &flags)).await?;
    let (recipe, failures) = (Recipe::new(batch)?, Mutex::new(Failures::default()));
    let has_fallback = run.flags.fallback.as_ref().is_some_and(|chain| !chain.is_empty());
    let perform = async |row: Row| {
        let pool = &pools[recipe.own_agent(&row).unwrap_or_default()];
        let content = [text_block(&recipe.text(&row)?)].into_iter().chain(run.flags.content.clone()).collect();
        // With a chain of its own, a turn sees to limits by itself.
        let (fallback, wait_for_reset) = (run.flags.fallback.clone().or(Some(vec![])), has_fallback);
        let prompt = Prompt {
            content,
            fallback,
            wait_for_reset,
            agent: pool.get(row.number as usize % pool.len()).cloned(),
            ..run.flags.clone()
        };
        let (task, pool) = (row.task(), if has_fallback { &[] } else { &pool[..] });
        let task = run.perform(Order { pool, schema: recipe.schema.as_ref(), ..Order::new(task, prompt) }).await?;
        lock(&failures).note(row.number, task);
        Ok(())
    };
    let is_hopeless = || lock(&failures).streak >= HOPELESS;
    let rows = recipe.table.rows().take_while(|_| !run.stop.is_cancelled() && !is_hopeless());
    let window = if pools.len() > 1 { LOOKAHEAD } else { run.slots.parallel };
    futures_util::stream::iter(rows).boxed().try_for_each_concurrent(window, &perform).await?;
    let (tally, failures) = (run.hub.store().tally(&run.job)?, lock(&failures));
    let Some((_, first)) = &failures.first else {
        let outcome = if tally.done == total { Outcome::Done } else { Outcome::Cancelled };
        return Ok(Ending::new(outcome).into());
    };
    let Ending { outcome, detail, .. } = Finish::failed(first).ending;
    let untried = total.saturating_sub(tally.done + failures.count);
    let rest = if untried > 0 { format!(", and {untried} were not tried") } else { String::new() };
    let detail =
        format!("{} of {total} rows failed{rest}. The first is {}", failures.count, detail.unwrap_or_default());
    let hint = format!("Run only those again with: segue jobs resume {}", run.job);
    Ok(Ending::because(if failures.is_mixed { Outcome::Failed } else { outcome }, detail).hint(hint).into())
}

impl Row {
    fn task(&self) -> TaskInfo {
        named(&self.number.to_string(), &format!("line {}", self.line), TaskKind::Row)
    }
}
