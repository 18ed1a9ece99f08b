//! How an agent is held to a policy: whether it is confined, which rules it is handed, and what that leaves open.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use segue_model::{Action, Effect, Enforcement, Environment, Error, Result, Rule, Settings};
use segue_policy::Policy;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::Agent;
use crate::preset::Preset;

/// More would make a command line too long. The rest hold as far as the agent asks.
const MAX_HANDED: usize = 300;

/// How an agent that skips asking takes rules for one process.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Handover {
    /// `meta`, `$VARIABLE` or `--flag` for JSON, into which the templates are merged. Without it, each is an argument.
    into: Option<String>,
    /// It refuses what it is handed rather than asking, and so gets no rule that only asks.
    refuses: bool,
    /// With `{path}` as in `.gitignore`, and `{name}` for its last part.
    read: Vec<String>,
    /// With `{program}` and `{command}`.
    run: Vec<String>,
    /// With `{server}`.
    tool: Vec<String>,
}

/// What a process is started with beyond its preset.
#[derive(Debug, Default, Serialize)]
pub(crate) struct Held {
    pub confined: bool,
    pub meta: Option<Value>,
    pub env: BTreeMap<String, String>,
    pub args: Vec<String>,
    /// The sandbox's bounds, which a live process must have too.
    bounds: Value,
    #[serde(skip)]
    has_too_many_rules: bool,
}

impl Preset {
    /// The files and directories that it keeps its own state in.
    pub(crate) fn state_in(&self, env: &Environment) -> Vec<PathBuf> {
        let locate = |written: &String| {
            let (variable, rest) =
                written.strip_prefix("${").and_then(|rest| rest.split_once('}')).unwrap_or((":-", written));
            let (name, usual) = variable.split_once(":-")?;
            let moved = env.get(name).map(PathBuf::from).filter(|dir| dir.is_absolute());
            let dir = moved.or_else(|| Some(Path::new(env.get("HOME")?).join(usual)))?;
            Some(dir.join(rest.trim_start_matches('/')).components().collect())
        };
        self.state.iter().filter_map(locate).collect()
    }
}

impl Agent {
    /// What will hold it under these settings. A guess about which agent it is may be out of date, and refuses nothing.
    pub fn enforcement(&self, settings: &Settings) -> Result<Enforcement> {
        let rules = self.rules();
        if settings.sandbox == Some(true) && self.is_remote() {
            return Err(Error::usage(format!(
                "{} runs on another machine, where no sandbox of Segue's reaches",
                self.name
            )));
        }
        let confined = settings.sandbox.unwrap_or(rules.never_asks && !self.is_remote());
        if self.preset_chosen {
            rules.check_level(&self.name, settings.allow, confined)?;
        }
        Ok(match confined {
            true if rules.never_asks || rules.modes.confined.is_some() => Enforcement::SandboxOnly,
            true => Enforcement::Sandbox,
            false if rules.never_asks => Enforcement::Nothing,
            false => Enforcement::Asking,
        })
    }

    pub fn state(&self, env: &Environment) -> Vec<PathBuf> {
        self.rules().state_in(env)
    }

    pub fn confine(&mut self, bounds: &impl Serialize) {
        (self.held.confined, self.held.bounds) = (true, json!(bounds));
    }

    /// Has it ask about, or refuse, what the policy might not allow. `servers` are the MCP servers that it will get.
    pub fn hand_rules<'a>(&mut self, policy: &Policy, root: &Path, servers: impl Iterator<Item = &'a String>) {
        let (rules, handover) = (self.rules(), &self.rules().handover);
        let handed: Vec<_> = policy.restrictions().filter(|rule| self.takes(rule)).collect();
        let listed = |action, patterns: fn(&Rule) -> &Vec<String>| {
            let own = handed.iter().filter(move |rule| rule.covers(action));
            own.flat_map(move |rule| if patterns(rule).is_empty() { vec!["*".into()] } else { patterns(rule).clone() })
        };
        // These also match examples and public keys, which is worth a question but not a refusal.
        let secrets = segue_policy::SECRETS
            .into_iter()
            .filter(|name| !(handover.refuses && name.ends_with('*')))
            .chain([".env.local"]);
        let mut filled = vec![];
        let mut fill = |templates: &[String], values: &[(&str, &str)]| {
            let quoted = |value: &str| {
                if handover.into.is_some() {
                    json!(value).to_string()[1..].strip_suffix('"').unwrap_or_default().to_owned()
                } else {
                    value.to_owned()
                }
            };
            filled.extend(templates.iter().map(|template| {
                values.iter().fold(template.clone(), |text, (mark, value)| text.replace(mark, &quoted(value)))
            }));
        };
        for path in secrets
            .filter(|name| policy.guards_secrets() && !(handover.refuses && policy.opens_secret(name)))
            .map(String::from)
            .chain(listed(Action::Read, |rule| &rule.path))
        {
            let (is_name, path) =
                (!path.trim_end_matches('/').contains('/'), path.trim_end_matches("/**").trim_end_matches('/'));
            let spelled = match path {
                _ if is_name => format!("**/{path}"),
                _ if path.starts_with("**/") || path.starts_with('~') => path.into(),
                _ => format!("/{}", root.join(path.trim_start_matches("./")).display()),
            };
            fill(&handover.read, &[("{name}", path.rsplit('/').next().unwrap_or_default()), ("{path}", &spelled)]);
        }
        for command in listed(Action::Run, |rule| &rule.command) {
            fill(
                &handover.run,
                &[
                    ("{program}", command.split(' ').next().unwrap_or_default()),
                    ("{command}", command.trim_end_matches(" *")),
                ],
            );
        }
        let named = listed(Action::Tool, |rule| &rule.tool).filter_map(|tool| Some(tool.split_once('/')?.0.to_owned()));
        for server in servers.filter(|_| !policy.allows_all()).cloned().chain(named) {
            fill(&handover.tool, &[("{server}", &server)]);
        }
        let has_too_many_rules = filled.len() > MAX_HANDED;
        filled.truncate(MAX_HANDED);
        self.held.has_too_many_rules = has_too_many_rules && self.can_be_handed();
        let merged = |start: Value| {
            filled.iter().filter_map(|part| serde_json::from_str(part).ok()).fold(start, |mut all, part| {
                append(&mut all, part);
                all
            })
        };
        match handover.into.as_deref() {
            _ if filled.is_empty() || !self.can_be_handed() => {}
            Some("meta") => self.held.meta = Some(merged(rules.session_meta.clone().unwrap_or(json!({})))),
            Some(flag) if flag.starts_with("--") => self.held.args = vec![flag.into(), merged(json!({})).to_string()],
            Some(variable) => {
                self.held.env = [(variable.trim_start_matches('$').into(), merged(json!({})).to_string())].into()
            }
            None => self.held.args = filled,
        }
    }

    /// Only `_meta` reaches another machine, and a command that merely looks like this agent may not take its flags.
    fn can_be_handed(&self) -> bool {
        let into = self.rules().handover.into.as_deref().unwrap_or("--");
        into == "meta" || (!self.is_remote() && (self.preset_chosen || !into.starts_with("--")))
    }

    fn takes(&self, rule: &Rule) -> bool {
        self.can_be_handed() && (rule.effect == Effect::Deny || !self.rules().handover.refuses)
    }

    /// What the user should know before the turn: which of their rules this agent cannot be held to.
    pub fn caveat(&self, policy: &Policy, settings: &Settings) -> Option<String> {
        let (rules, name) = (self.rules(), &self.name);
        let asks_nothing = matches!(settings.enforcement, Enforcement::SandboxOnly | Enforcement::Nothing);
        let is_open = |rule: &&Rule| {
            let handed = |templates: &[String]| !templates.is_empty() && self.takes(rule);
            let runs_reader = rules.runs_readers
                && (rule.command.is_empty() || rule.command.iter().any(|command| segue_policy::is_reader(command)));
            let gaps = [
                (Action::Read, rules.unasked.contains(&Action::Read) && !handed(&rules.handover.read)),
                (Action::Write, rules.modes.frees_writes(settings.allow)),
                (Action::Run, (rules.unasked.contains(&Action::Run) || runs_reader) && !handed(&rules.handover.run)),
            ];
            asks_nothing || gaps.into_iter().any(|(action, gap)| gap && rule.covers(action))
        };
        let open: Vec<_> = policy.restrictions().filter(is_open).take(6).map(Rule::to_string).collect();
        let more = if open.len() > 5 { "; and more" } else { "" };
        let surplus = self.held.has_too_many_rules.then(|| {
            format!("{name} can be handed only {MAX_HANDED} patterns of your rules. The rest hold as far as it asks.")
        });
        let unenforced = (!open.is_empty()).then(|| {
            let open = open[..open.len().min(5)].join("; ");
            format!("{name} may act without asking, so these rules are not enforced: {open}{more}. If it reports a denied action, the turn stops.")
        });
        unenforced.into_iter().chain(surplus).reduce(|first, more| format!("{first} {more}"))
    }
}

/// Merges objects, and joins lists.
fn append(all: &mut Value, part: Value) {
    match (all, part) {
        (Value::Object(all), Value::Object(part)) => {
            part.into_iter().for_each(|(name, value)| append(all.entry(name).or_insert(Value::Null), value))
        }
        (Value::Array(all), Value::Array(part)) => all.extend(part),
        (all, part) => *all = part,
    }
}
