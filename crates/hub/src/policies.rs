//! The policy under a thread's settings, and what users ask about it.

use std::path::{Path, PathBuf};

use segue_config::Config;
use segue_model::{
    Actor, Ask, Effect, Environment, Error, Event, Explanation, PolicyInfo, PolicyQuestion, Prompt, Record, Result,
    Retrial, Rule, Scope, Settings, Source, StatedRule, ThreadInfo,
};
use segue_policy::{Below, Ground, Policy, Reach, World};

use crate::actor::Task;
use crate::{Hub, files, lock};

const RETRIED_ASKS: u32 = 1000;
const MAX_LISTED: usize = 10_000;

/// The files that an agent works on. Of another machine's, only the paths are known.
pub struct Files {
    remote: bool,
}

impl Files {
    pub fn of(settings: &Settings) -> Self {
        Self { remote: settings.remote_cwd.is_some() }
    }
}

impl World for Files {
    fn resolve(&self, cwd: &Path, path: &Path) -> Option<PathBuf> {
        if self.remote { files::resolve_with(cwd, path, |_| None) } else { files::resolve(cwd, path) }
    }

    fn exists(&self, path: &Path) -> Option<bool> {
        (!self.remote).then(|| path.symlink_metadata().is_ok())
    }

    fn list(&self, dir: &Path) -> Option<Vec<String>> {
        let entries = (!self.remote).then(|| dir.read_dir())?.into_iter().flatten().flatten().take(MAX_LISTED);
        entries
            .map(|entry| entry.file_name().into_string().ok())
            .collect::<Option<Vec<_>>>()
            .filter(|names| names.len() < MAX_LISTED)
    }

    fn below(&self, dir: &Path, reach: Reach) -> Below {
        if self.remote {
            return Below::default();
        }
        let walk = |depth| {
            let mut walk = ignore::WalkBuilder::new(dir);
            walk.standard_filters(reach == Reach::Unignored)
                .max_depth(depth)
                .filter_entry(|entry| entry.file_name() != ".git");
            walk.build().flatten().skip(1).take(MAX_LISTED).map(ignore::DirEntry::into_path).collect::<Vec<_>>()
        };
        match walk(None) {
            paths if paths.len() < MAX_LISTED => Below { paths, is_whole: true },
            // One huge directory must not hide what lies near the top.
            _ => Below { paths: walk(Some(2)), is_whole: false },
        }
    }
}

pub fn roots(settings: &Settings) -> Vec<PathBuf> {
    match &settings.remote_cwd {
        Some(dir) => vec![dir.clone()],
        None => [std::slice::from_ref(&settings.root), &settings.add_dirs].concat(),
    }
}

pub fn command_rule(pattern: &str) -> Rule {
    Rule { effect: Effect::Allow, command: vec![pattern.into()], ..Rule::default() }
}

/// The files' rules for this project, then the thread's own, then the flags'.
pub fn rules(config: &Config, settings: &Settings, own: &[Rule]) -> Vec<StatedRule> {
    let project = std::cell::LazyCell::new(|| segue_repo::locate(&settings.root).project);
    let holds_here = |stated: &&StatedRule| {
        stated
            .rule
            .project
            .as_ref()
            .is_none_or(|dir| *dir == *project || dir.canonicalize().is_ok_and(|dir| dir == *project))
    };
    let flagged =
        |pattern: &String| StatedRule { rule: command_rule(pattern), source: Source::Flag("--allow-command".into()) };
    let checks = settings
        .check
        .iter()
        .flat_map(|line| line.split("&&"))
        .map(|part| Rule { exact: true, ..command_rule(part.trim()) });
    let own = own.iter().map(|rule| StatedRule { rule: rule.clone(), source: Source::Thread });
    config
        .rules
        .iter()
        .filter(holds_here)
        .cloned()
        .chain(own)
        .chain(
            settings
                .turn_rules
                .iter()
                .map(|rule| StatedRule { rule: rule.clone(), source: Source::Flag("sent with the prompt".into()) }),
        )
        .chain(settings.allow_commands.iter().map(flagged))
        .chain(
            checks
                .filter(|rule| segue_policy::check(rule).is_ok())
                .map(|rule| StatedRule { rule, source: Source::Flag("--check".into()) }),
        )
        .collect()
}

pub fn policy(
    rules: Vec<StatedRule>,
    settings: &Settings,
    env: &Environment,
    writable: Option<Vec<PathBuf>>,
) -> Policy {
    let ground = Ground {
        allow: settings.allow,
        agent: settings.agent.clone(),
        cwd: settings.remote_cwd.clone().unwrap_or(settings.cwd.clone()),
        roots: roots(settings),
        home: env.get("HOME").filter(|_| settings.remote_cwd.is_none()).map(PathBuf::from),
        guarded: segue_agents::settings_paths().chain(segue_policy::GUARDED).collect(),
        writable,
    };
    Policy::new(ground, rules, &Files::of(settings))
}

impl Hub {
    pub(crate) async fn question_policy(
        self: &std::sync::Arc<Self>,
        id: String,
        under: Prompt,
        question: PolicyQuestion,
    ) -> Result<String> {
        let (env, (thread, settings)) = (under.env.clone(), self.would_run_with(under)?);
        let (config, untrusted) = self.config_for(&settings)?;
        let rules = rules(&config, &settings, thread.as_ref().map_or(&[], |thread| &thread.rules));
        Ok(match question {
            PolicyQuestion::List => {
                let agent =
                    self.with_catalog(&config, &env, &settings.cwd, |catalog| catalog.get(&settings.agent)).ok();
                let open =
                    agent.and_then(|agent| agent.caveat(&policy(rules.clone(), &settings, &env, None), &settings));
                let waiting = untrusted.map(|file| format!("Part of {} waits for `segue trust`.", file.display()));
                serde_json::to_string(&PolicyInfo {
                    rules,
                    settings,
                    caveats: open.into_iter().chain(waiting).collect(),
                })?
            }
            PolicyQuestion::Explain { ask } => {
                let verdict = policy(rules, &settings, &env, None).judge(&ask, &Files::of(&settings));
                serde_json::to_string(&Explanation {
                    effect: verdict.effect(),
                    rule: verdict.rule(),
                    findings: verdict.findings,
                })?
            }
            PolicyQuestion::Try { file } => {
                self.aside(move |hub| hub.retry_asks(config, &file, &settings, &env)).await?
            }
            PolicyQuestion::Add { rule } => {
                segue_policy::check(&rule).map_err(Error::usage)?;
                self.configure(&id, "rules", |path| segue_config::add_rules(path, &[*rule]))?
            }
            PolicyQuestion::Remove { number } => {
                let stated = rules
                    .get(number.wrapping_sub(1))
                    .ok_or_else(|| Error::not_found(format!("there is no rule {number}")))?;
                let reply = serde_json::to_string(stated)?;
                match (&stated.source, thread) {
                    (Source::File { path, .. }, _) if **path == self.home.config_file => {
                        self.configure(&id, "rules", |path| segue_config::remove_rule(path, &stated.rule))?
                    }
                    (Source::Thread, Some(thread)) => {
                        self.tell(&thread.id, id, Task::Forget(stated.rule.clone().into())).await?
                    }
                    (Source::Flag(flag), _) => {
                        return Err(Error::usage(format!("rule {number} is from {flag}"))
                            .hint("Take those away with --allow-command \"\"."));
                    }
                    (source, _) => {
                        return Err(
                            Error::usage(format!("rule {number} is the project's own")).hint(format!("Edit {source}."))
                        );
                    }
                };
                reply
            }
        })
    }

    /// Judges the project's latest asks anew, each under the settings of its turn, with a draft's rules added.
    fn retry_asks(&self, mut config: Config, draft: &Path, here: &Settings, env: &Environment) -> Result<Vec<Retrial>> {
        if !draft.is_file() {
            return Err(Error::usage(format!("there is no file {}", draft.display())));
        }
        std::sync::Arc::make_mut(&mut config.rules).extend(Config::load(draft)?.rules.iter().cloned());
        let (mut retrials, mut last) = (vec![], None::<(Settings, Policy)>);
        let record = |line: Option<bytes::Bytes>| serde_json::from_slice::<Record>(&line.unwrap_or_default());
        for (seq, approved) in self.store.past_asks(&segue_repo::locate(&here.root).project, RETRIED_ASKS)? {
            let Record { thread, turn, event: Event::AskOpened { ask }, .. } = record(self.store.event(seq)?)? else {
                continue;
            };
            let first = turn
                .map(|turn| self.turn(&thread, turn))
                .transpose()?
                .map_or(Ok(None), |place| self.store.event(place.first))?;
            let settings = match record(first).map(|record| record.event) {
                Ok(Event::Prompt { settings, .. }) => settings,
                _ => self.existing(&thread)?.settings,
            };
            last.take_if(|(known, _)| *known != settings);
            let (settings, policy) = last.get_or_insert_with(|| {
                (settings.clone(), policy(rules(&config, &settings, &[]), &settings, env, None))
            });
            let verdict = policy.judge(&ask, &Files::of(settings));
            retrials.push(Retrial {
                thread,
                ask: Ask { patch: None, ..*ask },
                approved,
                effect: verdict.effect(),
                rule: verdict.rule(),
            });
        }
        Ok(retrials)
    }

    /// Those for a project go into the user's own file too, so that nobody else's checkout gets them.
    pub(crate) fn save_rules(&self, thread: &ThreadInfo, rules: &[Rule], scope: Scope) -> Result<()> {
        let project = (scope == Scope::Project).then(|| segue_repo::locate(&thread.settings.root).project);
        let (_alone, known) = (lock(&self.naming), Config::load(&self.home.config_file)?.rules);
        let rules = rules.iter().map(|rule| Rule { project: project.clone(), ..rule.clone() });
        let new: Vec<_> = rules.filter(|rule| known.iter().all(|stated| stated.rule != *rule)).collect();
        segue_config::add_rules(&self.home.config_file, &new)?;
        self.reconsider();
        self.record(segue_model::HOME_STREAM, Actor::User, Event::ConfigChanged { key: "rules".into() }, None)
    }
}
