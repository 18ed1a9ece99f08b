//! The verdict. Each part of a request gets the strictest rule that matches it, or else a default, and the request
//! gets the strictest of its parts.

use std::collections::HashMap;

use segue_model::{Action, Allow, Ask, Effect, Finding, Rule, Source, StatedRule, head};

use crate::defaults::{is_guarded, is_secret};
use crate::patterns::{self, CommandPattern, Match, PathPattern, Spellings};
use crate::steps::{self, Run, Standing, Step, Touch, Word};
use crate::{Ground, Reach, World, within};

const PART_BYTES: usize = 200;
const MAX_SAVED_BYTES: usize = 1000;

/// Tools whose subcommand says what will happen, and those subcommands whose arguments hardly change it.
const BUILD_TOOLS: [&str; 12] =
    ["cargo", "go", "npm", "pnpm", "yarn", "bun", "dotnet", "mvn", "gradle", "swift", "make", "git"];
const ROUTINE: [&str; 12] =
    ["build", "test", "check", "clippy", "fmt", "vet", "lint", "doc", "bench", "nextest", "add", "commit"];

pub struct Policy {
    ground: Ground,
    rules: Vec<StatedRule>,
    /// Each pattern with the place of its rule. Commands are found by their program, and `None` holds the rest.
    commands: HashMap<Option<String>, Vec<(usize, CommandPattern)>>,
    paths: Vec<(usize, PathPattern)>,
    tools: Vec<(usize, String)>,
    hosts: Vec<(usize, String)>,
    /// Rules for a whole kind of action.
    broad: Vec<usize>,
    /// Some rule asks or denies.
    restricts: bool,
    /// Why nothing is allowed.
    broken: Option<String>,
}

#[derive(Debug, Default)]
pub struct Verdict {
    pub findings: Vec<Finding>,
}

impl Verdict {
    fn strictest(&self) -> Option<&Finding> {
        self.findings.iter().rev().max_by_key(|finding| (finding.effect, finding.allow_after.is_none()))
    }

    pub fn effect(&self) -> Effect {
        self.strictest().map_or(Effect::Ask, |finding| finding.effect)
    }

    /// What decided it: for an allow, every rule that was needed.
    pub fn rule(&self) -> String {
        match self.strictest() {
            Some(finding) if finding.effect != Effect::Allow && self.findings.len() > 1 => {
                format!("{}: {}", finding.part, finding.rule)
            }
            Some(finding) if finding.effect != Effect::Allow => finding.rule.clone(),
            _ => distinct(self.findings.iter().map(|finding| &*finding.rule)).join("; "),
        }
    }

    fn asks(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| finding.effect != Effect::Allow)
    }

    /// Only if each part that asks has such a window.
    pub fn allow_after(&self) -> Option<u64> {
        self.asks().map(|finding| finding.allow_after).collect::<Option<Vec<_>>>()?.into_iter().max()
    }

    /// The rules that would allow the request, if there are such.
    pub fn always(&self) -> Vec<Rule> {
        self.asks().map(|finding| finding.always.clone()).collect::<Option<Vec<_>>>().map(distinct).unwrap_or_default()
    }
}

fn distinct<T: PartialEq>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    items.into_iter().fold(vec![], |mut seen, item| {
        seen.extend((!seen.contains(&item)).then_some(item));
        seen
    })
}

fn found(effect: Effect, rule: impl Into<String>) -> Finding {
    Finding { effect, rule: rule.into(), ..Finding::default() }
}

fn asking(why: &str, always: Option<Rule>) -> Finding {
    Finding { always: always.map(|rule| Rule { effect: Effect::Allow, ..rule }), ..found(Effect::Ask, why) }
}

fn holds_for(rule: &Rule, agent: &str) -> bool {
    rule.agent.is_empty() || rule.agent.iter().any(|named| named.eq_ignore_ascii_case(agent))
}

/// The strictest of the rules about proposed memories. These outlast any thread, so no level of `--allow` accepts them.
pub fn on_proposal<'a>(rules: &'a [StatedRule], agent: &str) -> Option<&'a StatedRule> {
    let about =
        rules.iter().filter(|stated| stated.rule.action.contains(&Action::Remember) && holds_for(&stated.rule, agent));
    about.max_by_key(|stated| stated.rule.effect)
}

impl Policy {
    /// The rules are those of the project, and have passed [`crate::check`].
    pub fn new(ground: Ground, mut rules: Vec<StatedRule>, world: &dyn World) -> Self {
        rules.retain(|stated| holds_for(&stated.rule, &ground.agent) && stated.rule.action != [Action::Remember]);
        if ground.allow == Allow::All {
            let rule = Rule { effect: Effect::Allow, ..Rule::default() };
            rules.push(StatedRule { rule, source: Source::Flag("--allow all".into()) });
        }
        let (commands, paths, tools, hosts, broad) = Default::default();
        let restricts = rules.iter().any(|stated| stated.rule.effect != Effect::Allow);
        let mut policy = Self { ground, rules: vec![], commands, paths, tools, hosts, broad, restricts, broken: None };
        for (at, StatedRule { rule, .. }) in rules.iter().enumerate() {
            for pattern in rule.command.iter().map(|written| CommandPattern::new(written, rule)) {
                policy.commands.entry(pattern.key()).or_default().push((at, pattern));
            }
            // In `.gitignore` a leading slash means the root, and a rule that forbids may have been meant so.
            let from_root = rule
                .path
                .iter()
                .filter(|path| path.starts_with('/') && rule.effect != Effect::Allow && rule.allow_after.is_none());
            for written in rule.path.iter().cloned().chain(from_root.map(|path| format!(".{path}"))) {
                policy.paths.push((at, PathPattern::new(&written, rule, &policy.ground, world)));
            }
            policy.tools.extend(rule.tool.iter().map(|tool| (at, tool.to_lowercase())));
            policy.hosts.extend(rule.host.iter().map(|host| (at, host.to_lowercase())));
            policy.broad.extend(
                [&rule.command, &rule.path, &rule.tool, &rule.host]
                    .iter()
                    .all(|patterns| patterns.is_empty())
                    .then_some(at),
            );
        }
        Self { rules, ..policy }
    }

    /// The same, for when its rules can no longer be read. What it denied stays denied, and all else is asked.
    pub fn broken(self, why: String) -> Self {
        Self { broken: Some(why), ..self }
    }

    /// The rules that ask or deny.
    pub fn restrictions(&self) -> impl Iterator<Item = &Rule> {
        self.rules.iter().map(|stated| &stated.rule).filter(|rule| rule.effect != Effect::Allow)
    }

    /// Whether there is nothing that it would not allow.
    pub fn allows_all(&self) -> bool {
        self.ground.allow == Allow::All && !self.restricts && self.broken.is_none()
    }

    /// Whether a rule allows this very place, as opposed to everything.
    pub fn opens(&self, action: Action, real: &std::path::Path) -> bool {
        let touch = Touch {
            write: action == Action::Write,
            written: real.into(),
            real: Some(real.into()),
            reach: Reach::Nothing,
        };
        let spellings = Spellings::of(&touch, &self.ground.roots);
        let allows = |rule: &Rule| rule.effect == Effect::Allow && rule.covers(action);
        self.paths.iter().any(|(at, pattern)| allows(&self.rules[*at].rule) && pattern.allows(&spellings))
    }

    /// Whether it would ask before a file of secrets is read, wherever that lies.
    pub fn guards_secrets(&self) -> bool {
        self.allowed_reads().all(|rule| !rule.path.is_empty())
    }

    /// Whether a rule allows reading some file of secrets whose name fits this pattern.
    pub fn opens_secret(&self, pattern: &str) -> bool {
        let mut names = self.allowed_reads().flat_map(|rule| &rule.path).filter_map(|path| path.rsplit('/').next());
        names.any(|name| patterns::wild(pattern, name))
    }

    fn allowed_reads(&self) -> impl Iterator<Item = &Rule> {
        self.rules
            .iter()
            .map(|stated| &stated.rule)
            .filter(|rule| rule.effect == Effect::Allow && rule.covers(Action::Read))
    }

    pub fn judge(&self, ask: &Ask, world: &dyn World) -> Verdict {
        let whole =
            |finding| Verdict { findings: vec![Finding { part: head(ask.subject(), PART_BYTES).into(), ..finding }] };
        if ask.is_question() {
            return whole(found(Effect::Ask, "only a person answers a question"));
        }
        if self.allows_all() && (self.ground.writable.is_none() || ask.action != Action::Write) {
            return whole(found(Effect::Allow, "--allow all"));
        }
        let mut findings = vec![];
        steps::of(ask, &self.ground, world).iter().for_each(|step| self.step(step, world, &mut findings));
        if findings.is_empty() {
            return whole(found(if self.broken.is_some() { Effect::Ask } else { Effect::Allow }, "it does nothing"));
        }
        for (finding, why) in
            findings.iter_mut().filter(|finding| finding.effect != Effect::Deny).zip(self.broken.iter().cycle())
        {
            *finding = Finding { part: std::mem::take(&mut finding.part), ..found(Effect::Ask, why) };
        }
        Verdict { findings }
    }

    fn step(&self, step: &Step, world: &dyn World, findings: &mut Vec<Finding>) {
        let by_rules = |action| self.ruled(action, std::iter::empty());
        let (part, finding) = match step {
            Step::Run(run) => return self.run(run, world, findings),
            Step::Touch(touch) => return findings.extend(self.touch(touch, true, world)),
            Step::Named(touch) => {
                let written = self.touch(&Touch { write: true, ..touch.clone() }, false, world);
                let doubted = written.map(|finding| Finding { effect: finding.effect.min(Effect::Ask), ..finding });
                let both = self.touch(touch, false, world).into_iter().chain(doubted);
                return findings.extend(both.filter(|finding| finding.effect != Effect::Allow));
            }
            Step::Fetch(host) => return findings.extend(self.fetch(host.as_deref(), true)),
            Step::Think => ("think".into(), found(Effect::Allow, "it changes nothing")),
            Step::Tool(tool) => {
                let name = tool.to_lowercase();
                let ruled = self.ruled(
                    Action::Tool,
                    self.tools.iter().map(|(at, pattern)| {
                        (*at, patterns::names_tool(pattern, &name, self.rules[*at].rule.effect).into())
                    }),
                );
                let always = Some(Rule { tool: vec![tool.clone()], ..Rule::default() })
                    .filter(|rule| !tool.contains('*') && crate::check(rule).is_ok());
                let own = crate::defaults::is_own_tool(&name).then(|| found(Effect::Allow, "it is one of Segue's own"));
                (format!("tool {tool}"), ruled.or(own).unwrap_or_else(|| asking("no rule allows it", always)))
            }
            Step::Unusual(action, what) => {
                (what.clone(), by_rules(*action).unwrap_or_else(|| asking("no rule allows it", None)))
            }
            Step::Opaque(why) => {
                let ruled = by_rules(Action::Run).filter(|finding| finding.effect != Effect::Allow || !self.restricts);
                let asked = || asking(&format!("it cannot be understood: {why}"), None);
                ("the line".into(), ruled.filter(|finding| finding.allow_after.is_none()).unwrap_or_else(asked))
            }
        };
        findings.push(Finding { part: head(&part, PART_BYTES).into(), ..finding });
    }

    /// The strictest of the rules that match, and of those for all of `action`. One that only may match asks.
    fn ruled(&self, action: Action, matches: impl Iterator<Item = (usize, Match)>) -> Option<Finding> {
        let all =
            matches.chain(self.broad.iter().map(|at| (*at, Match::Yes))).filter(|(_, matched)| *matched != Match::No);
        let weighed = all.filter(|(at, _)| self.rules[*at].rule.covers(action)).map(|(at, matched)| {
            let rule = &self.rules[at].rule;
            let effect = if matched == Match::Maybe { Effect::Ask } else { rule.effect };
            (effect, rule.allow_after.unwrap_or(u64::MAX), matched, std::cmp::Reverse(at))
        });
        let (effect, _, matched, std::cmp::Reverse(at)) = weighed.max()?;
        let StatedRule { rule, source } = &self.rules[at];
        let doubt = if matched == Match::Maybe { "it may come under " } else { "" };
        let reason = rule.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
        let text = if rule.actions().is_empty() && rule.effect == Effect::Allow {
            source.to_string()
        } else {
            format!("{doubt}{rule} ({source}){reason}")
        };
        Some(Finding { allow_after: rule.allow_after, ..found(effect, text) })
    }

    fn run(&self, run: &Run, world: &dyn World, findings: &mut Vec<Finding>) {
        let Some((Word::Known(program), args)) = run.words.split_first() else { return };
        let name = patterns::base_name(program);
        let candidates = [Some(name.clone()), None].into_iter().filter_map(|key| self.commands.get(&key)).flatten();
        let matches = candidates.map(|(at, pattern)| match &self.rules[*at].rule {
            Rule { effect: Effect::Allow, .. } => (*at, pattern.begins(program, args).into()),
            // A window to say no allows in the end, so it opens only for what an allow would match.
            Rule { allow_after: Some(_), .. } if !pattern.begins(program, args) => (*at, Match::No),
            _ => (*at, pattern.occurs_in(&name, args)),
        });
        let ruled = self.ruled(Action::Run, matches);
        let reads_must_pass = ruled.is_none() && run.standing == Standing::ReadOnly;
        let finding = match run.standing {
            Standing::Passing => ruled.filter(|finding| finding.effect != Effect::Allow),
            Standing::ReadOnly => ruled.or_else(|| Some(found(Effect::Allow, "a read-only command"))),
            Standing::NeedsRule => ruled.or_else(|| Some(asking("no rule allows it", narrowest(program, args)))),
        };
        let part = || {
            head(&run.words.iter().map(|word| word.known().unwrap_or("…")).collect::<Vec<_>>().join(" "), PART_BYTES)
                .to_owned()
        };
        findings.extend(finding.map(|finding| Finding { part: part(), ..finding }));
        let objections = run.touches.iter().filter_map(|touch| self.touch(touch, reads_must_pass, world));
        let objections = objections.chain(run.hosts.iter().filter_map(|host| self.fetch(host.as_deref(), false)));
        findings.extend(objections.filter(|finding| finding.effect != Effect::Allow));
    }

    /// Unless it is `needed`, the file is only named by a command that is judged by itself, and there may be no finding.
    fn touch(&self, touch: &Touch, needed: bool, world: &dyn World) -> Option<Finding> {
        let (action, ground) = (if touch.write { Action::Write } else { Action::Read }, &self.ground);
        let spellings = Spellings::of(touch, &ground.roots);
        let secret = !touch.write && touch.real.iter().chain([&touch.written]).any(|path| is_secret(path));
        // Only looked at for a rule about a name, which could be anywhere below. `None` is too much to tell.
        let below = std::cell::LazyCell::new(|| {
            let below = Some(world.below(touch.real.as_ref()?, touch.reach)).filter(|below| below.is_whole)?;
            Some(below.paths.iter().map(|path| path.to_string_lossy().to_lowercase()).collect::<Vec<_>>())
        });
        let matches = self.paths.iter().map(|(at, pattern)| match &self.rules[*at].rule {
            Rule { effect: Effect::Allow, .. } => {
                (*at, (pattern.allows(&spellings) && (!secret || pattern.means(&spellings))).into())
            }
            Rule { allow_after: Some(_), .. } if spellings.is_unknown() => (*at, Match::No),
            rule if rule.covers(action) => (*at, pattern.forbids(&spellings, || below.as_deref())),
            _ => (*at, Match::No),
        });
        let inside = touch.real.as_ref().and_then(|real| within(&ground.roots, real)).map(|(_, rest)| rest);
        let always = || Some(Rule { action: vec![action], path: vec![self.spelled(touch)?], ..Rule::default() });
        let unwritable =
            ground.writable.as_ref().zip(touch.real.as_ref()).is_some_and(|(dirs, real)| within(dirs, real).is_none());
        let finding = match self.ruled(action, matches) {
            _ if touch.write && needed && unwritable => {
                found(Effect::Deny, format!("the sandbox at --allow {} cannot write there", ground.allow))
            }
            Some(finding) => finding,
            None if secret => asking("it may hold secrets", always()),
            None if touch.write
                && inside.is_some_and(|path| is_guarded(path, &ground.guarded) && (needed || path != "")) =>
            {
                asking("it could run later, or loosen the rules", always())
            }
            None if !needed => return None,
            None if inside.is_none() => asking(
                if touch.real.is_some() { "it is outside the root" } else { "where it leads cannot be told" },
                always(),
            ),
            None if touch.write && ground.allow < Allow::Edit => asking("--allow read does not cover it", always()),
            None => found(Effect::Allow, format!("--allow {}", ground.allow)),
        };
        let shown = inside.filter(|path| *path != "").or(touch.real.as_deref()).unwrap_or(&touch.written);
        Some(Finding { part: format!("{action} {}", head(&shown.to_string_lossy(), PART_BYTES)), ..finding })
    }

    /// A pattern for this one path. A root would cover all, guarded or not, and so has none.
    fn spelled(&self, touch: &Touch) -> Option<String> {
        let real = touch.real.as_ref().filter(|real| !self.ground.roots.iter().any(|root| root.starts_with(real)))?;
        let path = within(self.ground.roots.get(..1)?, real)
            .map_or(real.to_str()?.to_owned(), |(_, rest)| format!("./{}", rest.display()));
        let escaped: String =
            path.chars().flat_map(|c| "*?[]{}\\!".contains(c).then_some('\\').into_iter().chain([c])).collect();
        Some(escaped).filter(|path| path.trim() == path && path.matches('{').count() <= 1)
    }

    fn fetch(&self, host: Option<&str>, needed: bool) -> Option<Finding> {
        let matches = self.hosts.iter().map(|(at, pattern)| match (host, &self.rules[*at].rule) {
            (Some(host), rule) => (*at, patterns::names_host(pattern, host, rule.effect).into()),
            (None, Rule { effect: Effect::Allow, .. } | Rule { allow_after: Some(_), .. }) => (*at, Match::No),
            (None, _) => (*at, Match::Maybe),
        });
        let always = host.map(|host| Rule { host: vec![host.into()], ..Rule::default() });
        let finding =
            self.ruled(Action::Fetch, matches).or_else(|| needed.then(|| asking("no rule allows it", always)))?;
        Some(Finding {
            part: format!("fetch {}", head(host.unwrap_or("from a host that cannot be told"), PART_BYTES)),
            ..finding
        })
    }
}

/// A routine subcommand with any arguments, or else this very command.
fn narrowest(program: &str, args: &[Word]) -> Option<Rule> {
    let routine = args.first().and_then(Word::known).filter(|first| {
        BUILD_TOOLS.contains(&program) && ROUTINE.contains(first) && (*first != "add" || program == "git")
    });
    let words = match routine {
        Some(subcommand) => vec![subcommand],
        None => args.iter().map(Word::known).collect::<Option<_>>()?,
    };
    let command =
        shlex::try_join([program].into_iter().chain(words)).ok().filter(|command| command.len() <= MAX_SAVED_BYTES)?;
    Some(Rule { command: vec![command], exact: routine.is_none(), ..Rule::default() })
}
