//! A flow: checking it whole, and then running each step once those that it needs are done.

mod file;
mod graph;
mod steps;

use std::collections::BTreeMap;
use std::sync::Mutex;

use file::{Action, File, Step, Text, fault};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use minijinja::Value;
use segue_hub::Hub;
use segue_model::{Allow, Ending, Error, Flow, Outcome, Outline, Prompt, Result, TaskInfo, TaskKind};

use crate::run::{Finish, Run};
use crate::task::{named, on_agent};
use crate::{landing, lock, race, template, text_block};

/// What a step's templates see, besides the inputs and the other steps.
type Locals = Vec<(&'static str, Value)>;

struct Values<'a> {
    file: &'a File,
    inputs: Value,
    /// The latest result of each step that has one, with its output as templates take it.
    ended: Mutex<BTreeMap<String, (TaskInfo, Value)>>,
}

impl<'a> Values<'a> {
    fn new(file: &'a File, given: &BTreeMap<String, String>) -> Result<Self> {
        let names = || file.inputs.keys().cloned().collect::<Vec<_>>().join(", ");
        if let Some(name) = given.keys().find(|name| !file.inputs.contains_key(*name)) {
            return Err(
                Error::usage(format!("{} has no input `{name}`", file.name)).hint(format!("It has: {}.", names()))
            );
        }
        let input = |(name, input): (&String, &file::Input)| match (given.get(name), &input.default) {
            (Some(text), Some(default)) if !default.is_string() => serde_json::from_str(text)
                .map(|value| (name.clone(), template::value(&value)))
                .map_err(|_| Error::usage(format!("the input `{name}` takes JSON such as {default}"))),
            (Some(text), _) => Ok((name.clone(), text.as_str().into())),
            (None, Some(default)) => Ok((name.clone(), template::value(default))),
            (None, None) => {
                let help = input.help.as_ref().map(|help| format!(" ({help})")).unwrap_or_default();
                Err(Error::usage(format!("{} needs the input `{name}`{help}", file.name))
                    .hint(format!("Give it with: -i {name}=VALUE")))
            }
        };
        let inputs = Value::from_pairs(file.inputs.iter().map(input).collect::<Result<Vec<_>>>()?);
        Ok(Self { file, inputs, ended: Mutex::default() })
    }

    fn context(&self, locals: &Locals) -> Value {
        let steps =
            Value::from_pairs(lock(&self.ended).iter().map(|(name, (_, output))| (name.clone(), output.clone())));
        Value::from_pairs([("inputs", self.inputs.clone()), ("steps", steps)].into_iter().chain(locals.iter().cloned()))
    }

    fn render(&self, text: &Text, locals: &Locals) -> Result<String> {
        template::render(&text.source, self.context(locals)).map_err(|why| self.file.explain(text, why))
    }

    /// A misspelt field must not pass for false.
    fn evaluate(&self, text: &Text, locals: &Locals) -> Result<Value> {
        let value =
            template::evaluate(&text.source, self.context(locals)).map_err(|why| self.file.explain(text, why))?;
        if value.is_undefined() {
            Err(fault(&self.file.name, text.line, format!("`{}` has no value", text.source)))
        } else {
            Ok(value)
        }
    }

    fn prompt(&self, step: &Step, flags: &Prompt, locals: &Locals) -> Result<Prompt> {
        let mut prompt = self.settings(step, flags, locals)?;
        for (name, text) in &step.env {
            prompt.env.0.insert(name.clone(), self.render(text, locals)?);
        }
        Ok(prompt)
    }

    /// What a step runs with, but for its variables. The command's `--allow` is both the default and the most.
    fn settings(&self, step: &Step, flags: &Prompt, locals: &Locals) -> Result<Prompt> {
        let (own, mut prompt) = (&step.options, flags.clone());
        let usual = matches!(step.action, Action::Race(..)).then_some(Allow::Edit);
        prompt.allow = own.allow.into_iter().chain(flags.allow).min().or(usual);
        prompt.allow_commands =
            flags.allow_commands.iter().chain(&own.allow_commands).cloned().reduce(|all, more| [all, more].concat());
        (prompt.system, prompt.role) = (own.system.clone().or(prompt.system), own.role.clone().or(prompt.role));
        (prompt.check, prompt.retries, prompt.worktree) = (own.check.clone(), own.retries, own.worktree);
        prompt.timeout_ms = own.timeout_ms.or(prompt.timeout_ms);
        let agent = own.agent.as_ref().map(|agent| self.render(agent, locals)).transpose()?;
        Ok(match agent.filter(|agent| !agent.trim().is_empty()) {
            Some(agent) => on_agent(prompt, agent.trim()),
            None => prompt,
        })
    }
}

pub fn outline(flow: &Flow) -> Result<Outline> {
    Ok(outline_of(&File::read(&flow.file)?))
}

fn outline_of(file: &File) -> Outline {
    let total = file.steps.iter().filter(|step| step.within.is_none()).count() as u64;
    Outline {
        title: segue_model::title_of(&file.title),
        total,
        steps: file.steps.iter().map(graph::outline).collect(),
        done_before: 0,
    }
}

pub fn prepare(hub: &Hub, flow: &mut Flow, flags: &mut Prompt) -> Result<Outline> {
    let file = File::read(&flow.file)?;
    let mut outline = outline_of(&file);
    if let Some(words) = flow.inputs.remove("") {
        let mut open =
            file.inputs.iter().filter(|(name, input)| input.default.is_none() && !flow.inputs.contains_key(*name));
        let (Some((name, _)), None) = (open.next(), open.next()) else {
            return Err(Error::usage("it is not clear which input the words after the file are for")
                .hint("Name it with: -i NAME=VALUE"));
        };
        outline.title = segue_model::title_of(&format!("{}: {words}", file.title));
        flow.inputs.insert(name.clone(), words);
    }
    let (values, is_in_git) =
        (Values::new(&file, &flow.inputs)?, segue_repo::is_checkout(&segue_repo::locate(&flags.cwd).root));
    for step in &file.steps {
        let at_step = |error: Error| Error {
            message: fault(&file.name, step.line, format!("step `{}`: {error}", step.name)).message,
            ..error
        };
        // What depends on other steps is known only when they have run.
        let Ok(prompt) = values.settings(step, flags, &vec![]) else { continue };
        let mut prompt = Prompt { content: vec![text_block("?")], ..prompt };
        match &step.action {
            _ if prompt.worktree && !is_in_git => {
                return Err(at_step(Error::usage("a worktree needs a git repository")));
            }
            Action::Race(_, plan) => drop(race::prepare(hub, &mut plan.clone(), &mut prompt).map_err(at_step)?),
            Action::Prompt(_) if prompt.agent.is_none() => {
                flags.agent = Some(hub.settings_for(prompt).map_err(at_step)?.agent)
            }
            Action::Prompt(_) => drop(hub.settings_for(prompt).map_err(at_step)?),
            Action::Land { branch, .. } => {
                step.options
                    .agent
                    .iter()
                    .try_for_each(|_| hub.settings_for(prompt.clone()).map(drop))
                    .map_err(at_step)?;
                let name = branch.as_ref().and_then(|name| values.render(name, &vec![]).ok());
                name.iter().try_for_each(|name| landing::check_branch_name(flags, name).map(drop)).map_err(at_step)?;
            }
            _ => {}
        }
    }
    Ok(outline)
}

pub async fn run(run: &Run, flow: &Flow) -> Result<Finish> {
    let file = File::read(&flow.file)?;
    let values = Values::new(&file, &flow.inputs)?;
    let runner = steps::Runner { run, values: &values };
    let (mut waiting, mut running): (Vec<_>, _) =
        (file.steps.iter().filter(|step| step.within.is_none()).collect(), FuturesUnordered::new());
    loop {
        let is_done = |need: &Text| lock(&values.ended).get(&need.source).is_some_and(|(task, _)| task.is_done());
        for step in waiting.extract_if(.., |step| !run.stop.is_cancelled() && step.needs.iter().all(is_done)) {
            running.push(runner.step(step, named(&step.name, &step.name, TaskKind::Step), vec![]));
        }
        let Some(ended) = running.next().await else { break };
        ended?;
    }
    let top = || file.steps.iter().filter(|step| step.within.is_none());
    let result_of = |step: &Step| lock(&values.ended).get(&step.name).map(|(task, _)| task.clone());
    match (top().filter_map(result_of).find(|task| !task.is_done()), &file.output) {
        (Some(failed), _) => Ok(Finish::failed(&failed)),
        _ if !waiting.is_empty() => Ok(Ending::new(Outcome::Cancelled).into()),
        (None, Some(output)) => Ok(Finish::done(segue_hub::conceal(&values.render(output, &vec![])?, &run.flags.env))),
        (None, None) => Ok(Finish::done(top().next_back().and_then(result_of).map(|last| last.output))),
    }
}
