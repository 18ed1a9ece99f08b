//! A request, cut into the parts that rules are about.

use std::path::{Path, PathBuf};

use segue_model::{Action, Ask};

use crate::{Ground, Reach, World, shell};

#[derive(Debug)]
pub enum Step {
    Touch(Touch),
    /// A tool that is judged by itself names this file, to read or to write it.
    Named(Touch),
    Run(Run),
    /// The host, if it can be told.
    Fetch(Option<String>),
    Tool(String),
    Think,
    /// It is understood, and no rule but one for all of its kind allows it.
    Unusual(Action, String),
    /// It could be anything.
    Opaque(String),
}

#[derive(Debug, Clone)]
pub struct Touch {
    pub write: bool,
    /// As it was written, and where that leads, if that can be told.
    pub written: PathBuf,
    pub real: Option<PathBuf>,
    pub reach: Reach,
}

#[derive(Debug)]
pub struct Run {
    /// The program is always known.
    pub words: Vec<Word>,
    pub standing: Standing,
    /// The files and hosts that its arguments seem to name.
    pub touches: Vec<Touch>,
    pub hosts: Vec<Option<String>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    NeedsRule,
    /// It passes if all that it reads may be read.
    ReadOnly,
    /// It does nothing of its own, or is only a guess at what another command runs. A rule can still forbid it.
    Passing,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Word {
    Known(String),
    /// What another command of the line prints.
    Printed,
    Unknown,
}

impl Word {
    pub fn known(&self) -> Option<&str> {
        if let Self::Known(text) = self { Some(text) } else { None }
    }
}

impl Touch {
    pub fn new(write: bool, cwd: Option<&Path>, path: &str, world: &dyn World) -> Self {
        let cwd = cwd.or(path.starts_with('/').then_some(Path::new("/")));
        let written = cwd.map_or(path.into(), |cwd| cwd.join(path));
        Self { write, written, real: cwd.and_then(|cwd| world.resolve(cwd, path.as_ref())), reach: Reach::Nothing }
    }

    pub fn unknown(write: bool) -> Self {
        Self { write, written: "a file that cannot be told".into(), real: None, reach: Reach::Nothing }
    }
}

pub fn of(ask: &Ask, ground: &Ground, world: &dyn World) -> Vec<Step> {
    let named = |write| {
        let reach = if write { Reach::All } else { Reach::Unignored };
        ask.paths.iter().map(move |path| Touch { reach, ..Touch::new(write, Some(&ground.cwd), path, world) })
    };
    let touches =
        |write| named(write).chain(ask.paths.is_empty().then(|| Touch::unknown(write))).map(Step::Touch).collect();
    let mentions = || named(false).map(Step::Named);
    let line = |line| {
        let elsewhere = ask.cwd.as_ref().map(|cwd| Touch::new(false, Some(&ground.cwd), cwd, world));
        let cwd = elsewhere.as_ref().map_or(Some(ground.cwd.clone()), |touch| touch.real.clone());
        let mut steps = shell::steps(line, cwd, &ask.variables, ground, world);
        let is_outside =
            |touch: &Touch| touch.real.as_ref().is_none_or(|dir| crate::within(&ground.roots, dir).is_none());
        steps.extend(elsewhere.filter(is_outside).map(Step::Touch));
        steps
    };
    match (ask.action, &ask.command, &ask.tool) {
        (Action::Read, ..) => touches(false),
        (Action::Write, ..) => touches(true),
        (Action::Run, Some(command), _) => line(command),
        (Action::Run, None, _) => vec![Step::Opaque("the agent does not show its command".into())],
        (Action::Fetch, ..) if ask.urls.is_empty() => vec![Step::Fetch(None)],
        (Action::Fetch, ..) => ask.urls.iter().map(|url| Step::Fetch(host_of(url))).collect(),
        (Action::Tool, _, Some(tool)) => mentions().chain([Step::Tool(tool.clone())]).collect(),
        (Action::Think, ..) => vec![Step::Think],
        // What it shows of a command can only count against it.
        (_, command, _) => {
            let shown = command.iter().flat_map(|command| line(command));
            shown.chain(mentions()).chain([Step::Unusual(Action::Other, ask.title.clone())]).collect()
        }
    }
}

/// Only of a URL that every program would read alike.
pub fn host_of(url: &str) -> Option<String> {
    let authority = url
        .split_once("://")
        .filter(|(scheme, _)| scheme.chars().all(char::is_alphanumeric))?
        .1
        .split(['/', '?', '#'])
        .next()?;
    let host = authority
        .rsplit_once(':')
        .filter(|(_, port)| port.bytes().all(|byte| byte.is_ascii_digit()))
        .map_or(authority, |(host, _)| host);
    let plain = !host.is_empty() && host.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
    plain.then(|| host.trim_end_matches('.').to_ascii_lowercase())
}
