//! How a flow's steps depend on each other: by what they say, and by what they refer to.

use segue_model::{Error, Result, StepOutline};

use super::file::{Action, File, Step, Text, fault};
use crate::template;

/// The names that a template can begin with.
pub const ROOTS: [&str; 5] = ["inputs", "steps", "item", "round", "failure"];

fn unknown<'a>(file: &File, line: usize, what: &str, name: &str, known: impl Iterator<Item = &'a str>) -> Error {
    let error = fault(&file.name, line, format!("there is no {what} `{name}`"));
    match known.min_by_key(|known| strsim::levenshtein(known, &name.to_lowercase())) {
        Some(nearest) => error.hint(format!("The nearest is `{nearest}`.")),
        None => error,
    }
}

fn find<'a>(file: &'a File, name: &Text) -> Result<&'a Step> {
    file.step(&name.source)
        .ok_or_else(|| unknown(file, name.line, "step", &name.source, file.steps.iter().map(|step| &*step.name)))
}

/// The steps that a text refers to. `locals` are the other names that mean something there.
fn references(file: &File, text: &Text, is_expression: bool, locals: &[&str]) -> Result<Vec<Text>> {
    let mut steps = vec![];
    for path in template::names(&text.source, is_expression).map_err(|why| file.explain(text, why))? {
        let line = text.line + text.source.lines().position(|line| line.contains(&path)).unwrap_or_default();
        match path.split('.').collect::<Vec<_>>()[..] {
            ["steps", name, ..] => {
                steps.push(Text { source: find(file, &Text { source: name.into(), line })?.name.clone(), line })
            }
            ["inputs", name, ..] if file.inputs.contains_key(name) => {}
            ["inputs", name, ..] => {
                return Err(unknown(file, line, "input", name, file.inputs.keys().map(String::as_str)));
            }
            [name, ..] if locals.contains(&name) || template::is_global(name) => {}
            _ => {
                let hint = "Write inputs.NAME or steps.NAME. With `each` there is `item`, and a loop's steps have `round` and `failure`.";
                return Err(fault(&file.name, line, format!("`{path}` means nothing here")).hint(hint));
            }
        }
    }
    Ok(steps)
}

fn needs_of(file: &File, step: &Step) -> Result<Vec<Text>> {
    let looping: &[&str] =
        if step.within.is_some() || matches!(step.action, Action::Loop { .. }) { &ROOTS[3..] } else { &[] };
    let locals = [looping, if step.each.is_some() { &["item"] } else { &[] }].concat();
    let (mut needs, mut templates, mut expressions) =
        (step.needs.clone(), vec![&step.options.agent], vec![&step.condition, &step.each]);
    let mut own = None;
    match &step.action {
        Action::Prompt(text) | Action::Ask(text) | Action::Race(text, _) => own = Some(text),
        Action::Land { step: source, branch, message } => {
            let source_step = find(file, source)?;
            if !source_step.options.worktree && !matches!(source_step.action, Action::Race(..)) {
                return Err(fault(
                    &file.name,
                    source.line,
                    format!("step `{}` has no worktree to land", source.source),
                ));
            }
            needs.push(source.clone());
            templates.extend([branch, message]);
        }
        Action::Loop { until, .. } => expressions.push(until),
        Action::Run(_) => {}
    }
    for text in templates.into_iter().flatten().chain(own).chain(step.env.iter().map(|(_, text)| text)) {
        needs.extend(references(file, text, false, &locals)?);
    }
    for text in expressions.into_iter().flatten() {
        needs.extend(references(file, text, true, looping)?);
    }
    Ok(needs)
}

/// Fills in the needs, and puts each step after those that it needs. A loop stands for its steps in both directions.
pub fn connect(file: &mut File) -> Result<()> {
    for at in 0..file.steps.len() {
        let Step { name, action, line, .. } = &file.steps[at];
        if let Some(twin) = file.steps[..at].iter().find(|other| other.name.eq_ignore_ascii_case(name)) {
            return Err(fault(
                &file.name,
                *line,
                format!("`{name}` differs from `{}` only in its letter case", twin.name),
            ));
        }
        let Action::Loop { members, .. } = action else { continue };
        let (name, members, has_check) = (name.clone(), members.clone(), file.steps[at].options.check.is_some());
        for member in members {
            if matches!(find(file, &member)?, Step { within: Some(_), .. } | Step { action: Action::Loop { .. }, .. }) {
                return Err(fault(
                    &file.name,
                    member.line,
                    format!("`{}` is a loop, or is in one already", member.source),
                ));
            }
            if has_check && find(file, &member)?.options.worktree {
                return Err(fault(
                    &file.name,
                    member.line,
                    format!("the loop's check runs in the checkout, and `{}` works in a worktree", member.source),
                )
                .hint("Give that step a `check` and `retries` of its own."));
            }
            file.steps
                .iter_mut()
                .filter(|step| step.name == member.source)
                .for_each(|step| step.within = Some(name.clone()));
        }
    }
    file.output.iter().try_for_each(|output| references(file, output, false, &[]).map(drop))?;
    let owner = |step: &Step| step.within.clone().unwrap_or(step.name.clone());
    let mut edges = vec![];
    for step in &file.steps {
        for need in needs_of(file, step)? {
            let (from, to) = (owner(step), owner(find(file, &need)?));
            let is_inside_loop = from == to && (step.within.is_some() || need.source != step.name);
            edges.extend((!is_inside_loop).then_some((from, Text { source: to, line: need.line })));
        }
    }
    for step in &mut file.steps {
        step.needs.clear();
        for (_, need) in edges.iter().filter(|(from, _)| *from == step.name) {
            if step.needs.iter().all(|known| known.source != need.source) {
                step.needs.push(need.clone());
            }
        }
    }
    sort(file)
}

fn sort(file: &mut File) -> Result<()> {
    let mut waiting = std::mem::take(&mut file.steps);
    while !waiting.is_empty() {
        let is_placed = |name: &String| file.step(name).is_some();
        let is_ready = |step: &Step| step.needs.iter().map(|need| &need.source).chain(&step.within).all(is_placed);
        let Some(ready) = waiting.iter().position(is_ready) else { return Err(cycle(&file.name, &waiting)) };
        file.steps.push(waiting.remove(ready));
    }
    Ok(())
}

/// Each of these steps waits for another of them, so following their needs comes round.
fn cycle(file: &str, stuck: &[Step]) -> Error {
    let mut path: Vec<&Text> = vec![];
    let unmet = |step: &'_ Step| step.needs.iter().position(|need| stuck.iter().any(|other| other.name == need.source));
    let mut next = stuck.iter().find(|step| unmet(step).is_some());
    while let Some(need) = next.and_then(|step| step.needs.get(unmet(step)?)) {
        if let Some(start) = path.iter().position(|earlier| earlier.source == need.source) {
            let names: Vec<_> = path[start..].iter().chain([&need]).map(|need| &*need.source).collect();
            return fault(file, need.line, format!("these steps wait for each other: {}", names.join(" → ")));
        }
        path.push(need);
        next = stuck.iter().find(|step| step.name == need.source);
    }
    fault(file, 1, "the steps wait for each other")
}

pub fn outline(step: &Step) -> StepOutline {
    let (options, quoted) = (&step.options, |text: &str| format!("`{}`", segue_model::title_of(text)));
    let does = match &step.action {
        Action::Prompt(_) => format!("prompt {}", options.agent.as_ref().map_or("the agent", |agent| &agent.source)),
        Action::Run(line) => format!("run {}", quoted(line)),
        Action::Ask(_) => "wait for a person".into(),
        Action::Race(_, race) => format!("race {}", race.agents.join(", ")),
        Action::Land { step, .. } => format!("land {}", step.source),
        Action::Loop { until, limit, .. } => {
            format!(
                "loop up to {limit} times{}",
                until.as_ref().map(|until| format!(", until {}", until.source)).unwrap_or_default()
            )
        }
    };
    let remarks = [
        step.each.as_ref().map(|list| format!("for each of {}", list.source)),
        options.worktree.then(|| "in a worktree".into()),
        options.check.as_ref().map(|line| format!("check {}", quoted(line))),
        step.condition.as_ref().map(|condition| format!("if {}", condition.source)),
    ];
    StepOutline {
        name: step.name.clone(),
        does: [does].into_iter().chain(remarks.into_iter().flatten()).collect::<Vec<_>>().join(", "),
        needs: step.needs.iter().map(|need| need.source.clone()).collect(),
        within: step.within.clone(),
    }
}
