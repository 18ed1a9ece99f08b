//! A flow's file, read into steps. Whatever is wrong is named by its line.

use std::collections::BTreeMap;

use segue_model::{Allow, Document, Error, Race, Result};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use toml::Spanned;

use crate::schema::Schema;
use crate::template;

const MAX_BYTES: usize = 1 << 20;
const MAX_STEPS: usize = 200;
const MAX_NAME_BYTES: usize = 40;
const MAX_ROUNDS: u32 = 100;
const USUAL_ROUNDS: u32 = 3;

type Table = BTreeMap<Spanned<String>, Spanned<Value>>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Raw {
    name: Option<String>,
    output: Option<Spanned<String>>,
    #[serde(default)]
    inputs: Table,
    #[serde(default)]
    steps: BTreeMap<Spanned<String>, Table>,
}

pub struct File {
    pub name: String,
    pub title: String,
    pub output: Option<Text>,
    pub inputs: BTreeMap<String, Input>,
    pub steps: Vec<Step>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Input {
    pub help: Option<String>,
    pub default: Option<Value>,
}

/// A template, an expression or a name, and the line on which it begins.
#[derive(Clone)]
pub struct Text {
    pub source: String,
    pub line: usize,
}

pub struct Step {
    pub name: String,
    pub line: usize,
    pub action: Action,
    /// As written. Those that it refers to are added later.
    pub needs: Vec<Text>,
    pub condition: Option<Text>,
    pub each: Option<Text>,
    pub schema: Option<Schema>,
    pub env: Vec<(String, Text)>,
    pub options: Options,
    /// The loop that runs it.
    pub within: Option<String>,
}

#[derive(Default)]
pub struct Options {
    pub agent: Option<Text>,
    pub thread: Option<String>,
    pub allow: Option<Allow>,
    pub allow_commands: Option<Vec<String>>,
    pub system: Option<String>,
    pub role: Option<String>,
    pub worktree: bool,
    pub check: Option<String>,
    pub retries: u32,
    pub timeout_ms: Option<u64>,
}

pub enum Action {
    Prompt(Text),
    Run(String),
    Ask(Text),
    Race(Text, Race),
    Land { step: Text, branch: Option<Text>, message: Option<Text> },
    Loop { members: Vec<Text>, until: Option<Text>, limit: u32 },
}

pub fn fault(file: &str, line: usize, why: impl std::fmt::Display) -> Error {
    Error::usage(format!("{file}, line {line}: {why}"))
}

/// The keys of one step that have not been read yet.
struct Keys<'a> {
    file: &'a Document,
    table: Table,
    /// Those that its kind of step may have.
    known: Vec<&'static str>,
}

fn line_at(text: &str, offset: usize) -> usize {
    1 + segue_model::head(text, offset).matches('\n').count()
}

/// The line break just after a string's opening quotes is not part of it.
fn text_at(text: &str, offset: usize, source: String) -> Text {
    let opens =
        ["\"\"\"\n", "'''\n"].iter().any(|quotes| text.get(offset..).is_some_and(|rest| rest.starts_with(quotes)));
    Text { source, line: line_at(text, offset) + usize::from(opens) }
}

impl Keys<'_> {
    fn read<T>(
        &mut self,
        key: &'static str,
        read: impl FnOnce(Value, usize) -> Result<T, String>,
    ) -> Result<Option<T>> {
        self.known.push(key);
        let Some(value) = self.table.remove(key) else { return Ok(None) };
        let (offset, file) = (value.span().start, self.file);
        read(value.into_inner(), offset)
            .map(Some)
            .map_err(|why| fault(&file.name, line_at(&file.text, offset), format!("`{key}`: {why}")))
    }

    fn get<T: DeserializeOwned>(&mut self, key: &'static str) -> Result<Option<T>> {
        self.read(key, |value, _| parse(value))
    }

    fn text(&mut self, key: &'static str) -> Result<Option<Text>> {
        let file = self.file;
        self.read(key, |value, offset| Ok(text_at(&file.text, offset, filled(value)?)))
    }

    /// People put braces around these as well.
    fn expression(&mut self, key: &'static str) -> Result<Option<Text>> {
        Ok(self.text(key)?.map(|text| {
            let inner = text.source.trim().strip_prefix("{{").and_then(|rest| rest.strip_suffix("}}"));
            Text { source: inner.unwrap_or(&text.source).trim().into(), ..text }
        }))
    }

    /// One name, or a list of them.
    fn names(&mut self, key: &'static str) -> Result<Option<Vec<Text>>> {
        let file = self.file;
        self.read(key, |value, offset| {
            let names: Vec<String> = if value.is_string() { vec![parse(value)?] } else { parse(value)? };
            Ok(names
                .into_iter()
                .map(|name| Text { source: name.trim().into(), line: line_at(&file.text, offset) })
                .collect())
        })
    }

    fn list(&mut self, key: &'static str) -> Result<Option<Vec<String>>> {
        Ok(self.names(key)?.map(|names| names.into_iter().map(|name| name.source).collect()))
    }

    /// Values never become shell text, so a line that tries to take one is refused.
    fn shell(&mut self, key: &'static str) -> Result<Option<String>> {
        self.read(key, |value, _| {
            let line = filled(value)?;
            let is_value = |rest: &str| {
                let names = template::names(rest.split("}}").next().unwrap_or_default().trim_matches('-'), true);
                names.is_ok_and(|names| {
                    names.iter().any(|name| super::graph::ROOTS.contains(&name.split('.').next().unwrap_or_default()))
                })
            };
            match line.split("{{").skip(1).any(is_value) {
                true => Err("a value cannot be put into a shell line. Set it in `env`, and write \"$NAME\"".into()),
                false => Ok(line),
            }
        })
    }

    fn schema(&mut self) -> Result<Option<Schema>> {
        self.read("schema", |value, _| {
            Schema::new(
                value.as_str().map_or(Ok(value.clone()), serde_json::from_str).map_err(|error| error.to_string())?,
            )
        })
    }

    fn env(&mut self) -> Result<Vec<(String, Text)>> {
        let file = self.file;
        let env = self.read("env", |value, offset| {
            let variable = |(name, value): (String, Value)| {
                let source = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
                check_name(&name, "variable").map(|()| (name, Text { source, line: line_at(&file.text, offset) }))
            };
            parse::<BTreeMap<String, Value>>(value)?.into_iter().map(variable).collect()
        });
        Ok(env?.unwrap_or_default())
    }

    /// What goes for any step that an agent works on.
    fn for_agents(&mut self, options: &mut Options) -> Result<()> {
        (options.allow, options.allow_commands) = (self.get("allow")?, self.list("allow_commands")?);
        (options.system, options.role) = (self.get("system")?, self.get("role")?);
        (options.check, options.retries) = (self.shell("check")?, self.get("retries")?.unwrap_or_default());
        Ok(())
    }
}

fn parse<T: DeserializeOwned>(value: Value) -> Result<T, String> {
    serde_json::from_value(value).map_err(|error| error.to_string())
}

fn filled(value: Value) -> Result<String, String> {
    Some(parse::<String>(value)?).filter(|text| !text.trim().is_empty()).ok_or("it is empty".into())
}

fn check_name(name: &str, what: &str) -> Result<(), String> {
    let is_plain =
        name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') && !name.starts_with(|c: char| c.is_ascii_digit());
    match is_plain && (1..=MAX_NAME_BYTES).contains(&name.len()) {
        true => Ok(()),
        false => Err(format!(
            "`{name}` cannot name a {what}: use up to {MAX_NAME_BYTES} letters, digits and `_`, and no digit first"
        )),
    }
}

fn step(file: &Document, name: Spanned<String>, table: Table) -> Result<Step> {
    let (line, name) = (line_at(&file.text, name.span().start), name.into_inner());
    check_name(&name, "step").map_err(|why| fault(&file.name, line, why))?;
    let (mut keys, mut options) = (Keys { file, table, known: vec![] }, Options::default());
    let (needs, condition) = (keys.names("needs")?.unwrap_or_default(), keys.expression("if")?);
    let (mut schema, mut each) = (None, None);
    let action = if let Some(members) = keys.names("loop")? {
        let limit = keys.read("limit", |value, _| {
            Some(parse(value)?)
                .filter(|limit| (1..=MAX_ROUNDS).contains(limit))
                .ok_or(format!("a loop has 1 to {MAX_ROUNDS} rounds"))
        });
        let until = keys.expression("until")?;
        options.check = keys.shell("check")?;
        if members.is_empty() || (until.is_none() && options.check.is_none()) {
            return Err(fault(&file.name, line, "a loop needs steps, and `check` or `until` to end it"));
        }
        Action::Loop { members, until, limit: limit?.unwrap_or(USUAL_ROUNDS) }
    } else if let Some(step) = keys.text("land")? {
        (options.agent, options.check) = (keys.text("resolve")?, keys.shell("check")?);
        Action::Land { step, branch: keys.text("branch")?, message: keys.text("message")? }
    } else if let Some(question) = keys.text("ask")? {
        schema = keys.schema()?;
        Action::Ask(question)
    } else if let Some(line) = keys.shell("run")? {
        (schema, each) = (keys.schema()?, keys.expression("each")?);
        Action::Run(line)
    } else if let Some(prompt) = keys.text("prompt")? {
        keys.for_agents(&mut options)?;
        if let Some(agents) = keys.list("race")? {
            let (protect, first) = (keys.list("protect")?.unwrap_or_default(), keys.get("first")?.unwrap_or_default());
            Action::Race(prompt, Race { agents, protect, first, judge: keys.get("judge")?, blend: keys.get("blend")? })
        } else {
            (schema, each, options.agent) = (keys.schema()?, keys.expression("each")?, keys.text("agent")?);
            options.thread = keys
                .read("thread", |value, _| filled(value).and_then(|name| check_name(&name, "thread").map(|()| name)))?;
            options.worktree = keys.get("worktree")?.unwrap_or_default();
            Action::Prompt(prompt)
        }
    } else {
        return Err(fault(
            &file.name,
            line,
            format!("step `{name}` has none of `prompt`, `run`, `ask`, `land` and `loop`"),
        ));
    };
    let mut env = vec![];
    if !matches!(action, Action::Ask(_)) {
        (env, options.timeout_ms) = (keys.env()?, keys.read("timeout", |value, _| segue_model::duration_in(&value))?);
    }
    if let Some(key) = keys.table.keys().min_by_key(|key| key.span().start) {
        let error = fault(
            &file.name,
            line_at(&file.text, key.span().start),
            format!("`{key}` has no meaning in step `{name}`"),
        );
        let others = ["loop", "land", "ask", "run"];
        keys.known.retain(|known| !others.contains(known));
        return Err(error.hint(format!("This kind of step can have: {}.", keys.known.join(", "))));
    }
    Ok(Step { name, line, action, needs, condition, each, schema, env, options, within: None })
}

impl File {
    pub fn read(written: &Document) -> Result<Self> {
        if written.text.len() > MAX_BYTES {
            return Err(Error::usage(format!(
                "{} is over the limit of {} MiB for a flow",
                written.name,
                MAX_BYTES >> 20
            )));
        }
        let text = written.text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let file = &Document { name: written.name.clone(), text };
        let line_of = |span: std::ops::Range<usize>| line_at(&file.text, span.start);
        let raw: Raw = toml::from_str(&file.text).map_err(|error| {
            fault(&file.name, error.span().map_or(1, line_of), error.message())
                .hint("Each step is a table such as [steps.build].")
        })?;
        if !(1..=MAX_STEPS).contains(&raw.steps.len()) {
            return Err(fault(
                &file.name,
                1,
                format!("a flow has 1 to {MAX_STEPS} steps, each a table such as [steps.build]"),
            ));
        }
        let input = |(name, value): (Spanned<String>, Spanned<Value>)| {
            let (line, name, value) = (line_of(name.span()), name.into_inner(), value.into_inner());
            let input = if value.is_object() { parse(value) } else { Ok(Input { default: Some(value), help: None }) };
            check_name(&name, "value").and(input).map(|input| (name, input)).map_err(|why| fault(&file.name, line, why))
        };
        let mut tables: Vec<_> = raw.steps.into_iter().collect();
        tables.sort_by_key(|(name, _)| name.span().start);
        let mut read = Self {
            name: file.name.clone(),
            title: raw.name.unwrap_or(file.name.clone()),
            output: raw.output.map(|output| text_at(&file.text, output.span().start, output.into_inner())),
            inputs: raw.inputs.into_iter().map(input).collect::<Result<_>>()?,
            steps: tables.into_iter().map(|(name, table)| step(file, name, table)).collect::<Result<_>>()?,
        };
        super::graph::connect(&mut read).map(|()| read)
    }

    pub fn step(&self, name: &str) -> Option<&Step> {
        self.steps.iter().find(|step| step.name == name)
    }

    pub fn explain(&self, text: &Text, template::Fault { line, why }: template::Fault) -> Error {
        fault(&self.name, text.line + line, why)
    }
}
