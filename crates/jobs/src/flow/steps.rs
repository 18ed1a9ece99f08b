//! What each kind of step does.

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt, TryStreamExt};
use minijinja::value::ValueKind;
use segue_model::{Consulted, Ending, Event, OnAsk, Outcome, Product, Prompt, Result, TaskInfo, TaskKind, Work};
use serde_json::json;

use super::file::{Action, Step, Text, fault};
use super::{Locals, Values};
use crate::landing::{self, Delivery};
use crate::run::{Finish, Run, memo};
use crate::task::{Order, named};
use crate::{lock, race, template, text_block};

const MAX_ITEMS: usize = 1000;

pub struct Runner<'a> {
    pub run: &'a Run,
    pub values: &'a Values<'a>,
}

impl Runner<'_> {
    /// Runs a step unless it has run, and shows its output to later ones.
    pub fn step<'s>(&'s self, step: &'s Step, task: TaskInfo, locals: Locals) -> BoxFuture<'s, Result<TaskInfo>> {
        async move {
            let task = self.unless_done(step, task, &locals).await?;
            if matches!(step.action, Action::Loop { .. }) {
                for (name, key) in task.output["tasks"].as_object().into_iter().flatten() {
                    self.restore(name, key.as_str().unwrap_or_default())?;
                }
            }
            lock(&self.values.ended).insert(step.name.clone(), (task.clone(), self.output_of(&task)));
            Ok(task)
        }
        .boxed()
    }

    /// With the secrets that the log has only the names of.
    fn output_of(&self, task: &TaskInfo) -> minijinja::Value {
        let mut output = task.output.clone();
        segue_model::each_text(&mut output, &|text| *text = segue_hub::disclose(text, &self.run.flags.env));
        template::value(&output)
    }

    async fn unless_done(&self, step: &Step, task: TaskInfo, locals: &Locals) -> Result<TaskInfo> {
        let (known, stands) = self.run.recall(task.clone())?;
        if stands {
            return Ok(known);
        }
        let is_wanted: Result<bool> = step
            .condition
            .as_ref()
            .map_or(Ok(true), |condition| Ok(template::holds(&self.values.evaluate(condition, locals)?)));
        let (key, thread) = (task.key.clone(), step.name.clone());
        let work = async {
            if !is_wanted.clone()? {
                return Ok(Ending::because(Outcome::Done, "skipped").into());
            }
            let prompt = || self.values.prompt(step, &self.run.flags, locals);
            match (&step.action, &step.each) {
                (_, Some(list)) => self.fan_out(step, &key, list, locals).await,
                (Action::Ask(question), _) => self.gate(step, &task, &self.values.render(question, locals)?).await,
                (Action::Race(text, plan), _) => {
                    let prompt = Prompt { content: vec![text_block(&self.values.render(text, locals)?)], ..prompt()? };
                    race::run(self.run, &format!("{key}-"), plan, prompt).await
                }
                (Action::Land { step: source, branch, message }, _) => {
                    self.land(step, &key, source, [branch, message], locals).await
                }
                (Action::Loop { members, until, limit }, _) => self.repeat(step, members, until, *limit).await,
                // Its order could not be made.
                (Action::Prompt(_) | Action::Run(_), None) => {
                    self.order(step, task.clone(), &thread, locals).map(|_| Finish::done(()))
                }
            }
        };
        let is_single =
            matches!((&step.action, &step.each, &is_wanted), (Action::Prompt(_) | Action::Run(_), None, Ok(true)));
        match is_single.then(|| self.order(step, task.clone(), &thread, locals)) {
            Some(Ok(order)) => self.perform(step, order).await,
            _ => self.run.compound(task.clone(), work).await,
        }
    }

    fn order<'s>(&self, step: &'s Step, task: TaskInfo, thread: &str, locals: &Locals) -> Result<Order<'s>> {
        let prompt = self.values.prompt(step, &self.run.flags, locals)?;
        let order = match &step.action {
            Action::Run(line) => Order { work: Work::Command, ..Order::check(task, line, None, &prompt) },
            Action::Prompt(text) => {
                Order::new(task, Prompt { content: vec![text_block(&self.values.render(text, locals)?)], ..prompt })
            }
            _ => return Err(fault(&self.values.file.name, step.line, "this step has no thread")),
        };
        // No step's name is empty, so a shared thread's id is no step's.
        let thread = step.options.thread.as_ref().map_or(thread.to_owned(), |shared| format!("-{shared}"));
        Ok(Order { thread, schema: step.schema.as_ref(), ..order })
    }

    async fn perform(&self, step: &Step, order: Order<'_>) -> Result<TaskInfo> {
        let mut task = self.run.perform(order).await?;
        task.products = Self::products_of(step, &task);
        Ok(task)
    }

    fn products_of(step: &Step, task: &TaskInfo) -> Vec<Product> {
        let own = task.thread.clone().filter(|_| step.options.worktree).map(|thread| Product { thread, litter: None });
        own.map_or(task.products.clone(), |own| vec![own])
    }

    /// A text counts as the list of its lines.
    async fn fan_out(&self, step: &Step, key: &str, list: &Text, locals: &Locals) -> Result<Finish> {
        let (value, wrong) = (self.values.evaluate(list, locals)?, |why: &str| {
            fault(&self.values.file.name, list.line, format!("`{}` {why}", list.source))
        });
        let items: Vec<minijinja::Value> = match (value.as_str(), value.kind(), value.try_iter()) {
            (Some(text), ..) => {
                text.lines().filter(|line| !line.trim().is_empty()).take(MAX_ITEMS + 1).map(Into::into).collect()
            }
            (_, ValueKind::Seq | ValueKind::Iterable, Ok(items)) => items.take(MAX_ITEMS + 1).collect(),
            _ => return Err(wrong("is not a list")),
        };
        if items.len() > MAX_ITEMS {
            return Err(wrong(&format!("is over the limit of {MAX_ITEMS} items")));
        }
        // A task is known by its item and not by its place, since the list may be another when the flow is resumed.
        let mut seen = std::collections::HashMap::new();
        let order = move |(item, number): (minijinja::Value, u32)| {
            let text = json!(item).to_string();
            let repeats: &u32 = seen.entry(text.clone()).and_modify(|count| *count += 1).or_default();
            let mark = format!("{:010x}", twox_hash::XxHash3_64::oneshot(format!("{repeats} {text}").as_bytes()) >> 24);
            let task = named(&format!("{key}-{mark}"), &format!("{} {number}", step.name), TaskKind::Part);
            let order = self.order(
                step,
                task,
                &format!("{}-{mark}", step.name),
                &[locals.clone(), vec![("item", item)]].concat(),
            );
            async move { self.perform(step, order?).await.map(|task| (number, task)) }.boxed()
        };
        let performed =
            futures_util::stream::iter(items.into_iter().zip(1..)).map(order).buffer_unordered(self.run.slots.parallel);
        let mut tasks: Vec<_> = performed.boxed().try_collect().await?;
        tasks.sort_by_key(|(number, _)| *number);
        if let Some((_, failed)) = tasks.iter().find(|(_, task)| !task.is_done()) {
            return Ok(Finish::failed(failed));
        }
        let (outputs, products): (Vec<_>, Vec<_>) =
            tasks.into_iter().map(|(_, task)| (task.output, task.products)).unzip();
        Ok(Finish { products: products.concat(), ..Finish::done(outputs) })
    }

    async fn gate(&self, step: &Step, task: &TaskInfo, question: &str) -> Result<Finish> {
        let (run, key) = (self.run, format!("/{}", self.run.fresh(&format!("{}-ask", task.key))));
        match run.flags.on_ask {
            OnAsk::Wait => {}
            OnAsk::Reject => {
                return Ok(Ending::because(
                    Outcome::NeedsApproval,
                    format!("there was nobody to ask: {}", segue_model::title_of(question)),
                )
                .into());
            }
            OnAsk::DenyRest => return Ok(Ending::because(Outcome::Refused, "--deny-rest says no").into()),
        }
        let (id, after): (String, u64) = match run.hub.store().memo(&run.job, &key)? {
            Some(opened) => opened,
            None => {
                let ask =
                    Box::new(run.hub.new_gate(question, step.schema.as_ref().map(|schema| schema.source.clone())));
                let (opened, task) = (
                    (ask.id.clone(), run.hub.cursor()),
                    TaskInfo { ask: Some(ask.clone()), ..run.recall(task.clone())?.0 },
                );
                run.append(vec![
                    Event::AskOpened { ask: ask.clone() },
                    Event::TaskUpdate { task: task.into() },
                    memo(&key, &opened),
                ])
                .await?;
                run.hub.announce_gate(&run.job, &ask, &run.flags.env)?;
                opened
            }
        };
        Ok(match run.stop.run_until_cancelled(run.hub.await_answer(&run.job, &id, after)).await.transpose()? {
            None => Ending::new(Outcome::Cancelled).into(),
            Some(Consulted { allowed: true, said }) => Finish::done(serde_json::from_str(&said).unwrap_or(json!(true))),
            Some(Consulted { said, .. }) => {
                Ending::because(Outcome::Refused, format!("the answer was no. {said}").trim()).into()
            }
        })
    }

    async fn land(
        &self,
        step: &Step,
        key: &str,
        source: &Text,
        texts: [&Option<Text>; 2],
        locals: &Locals,
    ) -> Result<Finish> {
        let (mut flags, source_step) =
            (self.values.prompt(step, &self.run.flags, locals)?, self.values.file.step(&source.source));
        if let Some(source) = source_step.filter(|_| flags.check.is_none()) {
            flags.check.clone_from(&source.options.check);
            flags.env.0.extend(
                source
                    .env
                    .iter()
                    .filter_map(|(name, text)| Some((name.clone(), self.values.render(text, locals).ok()?))),
            );
        }
        let [branch, message] =
            texts.map(|text| text.as_ref().map(|text| self.values.render(text, locals)).transpose());
        let message = message?.map_or_else(|| self.run.hub.existing(&self.run.job).map(|job| job.title), Ok)?;
        let made = lock(&self.values.ended).get(&source.source).map(|(task, _)| task.clone());
        let products = source_step.zip(made).map(|(step, task)| Self::products_of(step, &task));
        let resolve = flags.agent.clone().filter(|_| step.options.agent.is_some());
        let delivery = Delivery {
            prefix: format!("{key}-"),
            products: products.unwrap_or_default(),
            flags,
            resolve: resolve.as_deref(),
            branch: branch?.map(|name| (name, message)),
        };
        Ok(landing::deliver(self.run, delivery).await?.0)
    }

    /// Its output names the task of each of its steps in the last round.
    async fn repeat(&self, step: &Step, members: &[Text], until: &Option<Text>, limit: u32) -> Result<Finish> {
        // After a run that used up its rounds, the next has as many again.
        let used = async {
            Ok(self.run.hub.store().memo(&self.run.job, &format!("/{}-rounds", step.name))?.unwrap_or_default())
        };
        let first: u32 = self.run.once(&self.run.fresh(&format!("{}-from", step.name)), used).await?;
        let failure: Option<String> =
            self.run.hub.store().memo(&self.run.job, &format!("/{}-round{first}", step.name))?.flatten();
        let (mut failure, mut round) = (failure.unwrap_or_default(), first);
        for member in members {
            self.restore(&member.source, &format!("{}-round{first}", member.source))?;
        }
        for number in first + 1..=first + limit {
            let (locals, mut keys) =
                (vec![("round", number.into()), ("failure", failure.as_str().into())], serde_json::Map::new());
            for member in members.iter().filter_map(|name| self.values.file.step(&name.source)) {
                let task = named(
                    &format!("{}-round{number}", member.name),
                    &format!("{}, round {number}", member.name),
                    TaskKind::Part,
                );
                let task = self.step(member, task, locals.clone()).await?;
                if !task.is_done() {
                    return Ok(Finish::failed(&task));
                }
                keys.insert(member.name.clone(), task.key.into());
            }
            round = number;
            failure = match self
                .run
                .once(&format!("{}-round{number}", step.name), self.try_round(step, until, number, &locals))
                .await?
            {
                Some(failure) => failure,
                None => return Ok(Finish::done(json!({"rounds": number, "tasks": keys}))),
            };
        }
        self.run.append(vec![memo(&format!("/{}-rounds", step.name), round)]).await?;
        Ok(Ending::because(Outcome::CheckFailed, format!("after {limit} rounds, {failure}")).into())
    }

    /// Why the loop must go on, if it must.
    async fn try_round(
        &self,
        step: &Step,
        until: &Option<Text>,
        round: u32,
        locals: &Locals,
    ) -> Result<Option<String>> {
        if let Some(line) = &step.options.check {
            let task =
                named(&format!("{}-round{round}", step.name), &format!("{}, check {round}", step.name), TaskKind::Part);
            let order = Order::check(task, line, None, &self.values.prompt(step, &self.run.flags, locals)?);
            let checked = self.run.perform(Order { thread: step.name.clone(), ..order }).await?;
            match checked.outcome {
                Some(Outcome::Done) => {}
                Some(Outcome::CheckFailed) => return Ok(checked.detail),
                _ => {
                    return Err(segue_model::Error::internal(
                        Finish::failed(&checked).ending.detail.unwrap_or_default(),
                    ));
                }
            }
        }
        let Some(until) = until else { return Ok(None) };
        Ok((!template::holds(&self.values.evaluate(until, locals)?))
            .then(|| format!("`{}` does not hold", until.source)))
    }

    /// Shows other steps what a loop's step gave in a round that an earlier run may have run.
    fn restore(&self, step: &str, key: &str) -> Result<()> {
        let task = self.run.hub.store().task(&self.run.job, key)?;
        lock(&self.values.ended).extend(task.map(|task| (step.to_owned(), (task.clone(), self.output_of(&task)))));
        Ok(())
    }
}
