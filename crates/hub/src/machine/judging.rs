//! The policy that the live agent is under. A change to a file of rules holds from the next request on.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use segue_config::{Asks, Config};
use segue_model::{Action, Ask, Effect, Ending, Environment, Finding, Outcome, Topic, head};
use segue_policy::{Policy, Verdict, World};

use super::Machine;
use crate::policies::{self, Files};

pub const SUBJECT_BYTES: usize = 500;

pub struct Rulebook {
    pub policy: Policy,
    pub asks: Asks,
    /// What it was made from: the hub's count of changes, and the status of both files.
    edition: Edition,
}

type Edition = (u64, [Option<[i64; 4]>; 2]);

impl Machine {
    fn edition(&self, root: &Path) -> Edition {
        let status = |path: &Path| {
            path.metadata().ok().map(|file| [file.ctime(), file.ctime_nsec(), file.size() as i64, file.ino() as i64])
        };
        (self.hub.edition(), [status(&self.hub.home.config_file), status(&segue_config::project_file(root))])
    }

    pub(super) fn rulebook(&mut self) -> Option<&Rulebook> {
        let agent = self.state.agent.as_ref()?;
        let edition = self.edition(&agent.settings.root);
        if self.rulebook.as_ref().is_none_or(|book| book.edition != edition) {
            let (settings, nothing) = (&agent.settings, Environment::default());
            let (env, own) = (self.envs.get(&agent.process.env).unwrap_or(&nothing), self.thread_now().rules);
            let writable = agent.bounds.as_ref().map(|bounds| bounds.writable.clone());
            let make = |config: Config| Rulebook {
                policy: policies::policy(policies::rules(&config, settings, &own), settings, env, writable),
                asks: config.asks,
                edition,
            };
            self.rulebook = Some(match self.hub.config_for(settings) {
                Ok((config, _)) => make(config),
                Err(error) => {
                    let last = self.rulebook.take().unwrap_or_else(|| make(Config::default()));
                    Rulebook {
                        policy: last.policy.broken(format!("the rules cannot be read: {error}")),
                        asks: last.asks,
                        edition,
                    }
                }
            });
        }
        self.rulebook.as_ref()
    }

    pub(super) fn judge(&mut self, ask: &Ask) -> Verdict {
        let Some(agent) = &self.state.agent else { return Verdict::default() };
        let files = Files::of(&agent.settings);
        let is_transcript = |path: &String| {
            files.resolve(&agent.settings.cwd, path.as_ref()).is_some_and(|real| self.is_transcript(&real))
        };
        if ask.action == Action::Read
            && matches!(&ask.paths[..], [only] if only.ends_with(".md") && is_transcript(only))
        {
            return Verdict {
                findings: vec![Finding {
                    effect: Effect::Allow,
                    rule: "it is the thread's own transcript".into(),
                    ..Finding::default()
                }],
            };
        }
        self.rulebook().map(|book| book.policy.judge(ask, &files)).unwrap_or_default()
    }

    /// The agent did something without asking. What a rule denies, and a write beyond `--allow`, stop the turn.
    pub(super) fn on_unasked(&mut self, ask: &Ask) {
        let verdict = self.judge(ask);
        let Some(agent) = self.state.agent.as_ref().filter(|_| verdict.effect() != Effect::Allow) else { return };
        let denied = verdict.effect() == Effect::Deny;
        let real: Vec<_> = ask.paths.iter().filter_map(|path| agent.resolve(path.as_ref())).collect();
        let nothing = Environment::default();
        let env = self.envs.get(&agent.process.env).unwrap_or(&nothing);
        let is_scratch = |path: &std::path::PathBuf| {
            let below = |dir: Option<&str>| dir.is_some_and(|dir| path.starts_with(dir));
            let temporary = (below(env.get("TMPDIR")) || below(Some("/tmp"))) && !below(env.get("HOME"));
            segue_policy::within(&agent.roots(), path).is_none()
                && (temporary || segue_policy::within(&agent.session.state(env), path).is_some())
        };
        let overstepped = ask.action == Action::Write && !real.iter().all(is_scratch);
        let verb = match ask.action {
            Action::Write => "changed files",
            Action::Run => "ran a command",
            Action::Read if denied || real.iter().any(|path| segue_policy::is_secret(path)) => "read a file",
            Action::Read => return,
            _ => "acted",
        };
        let words = format!("{} {verb} without asking: {}", agent.settings.agent, head(ask.subject(), SUBJECT_BYTES));
        let hint = match denied {
            true => format!("That is against a rule: {}", verdict.rule()),
            false => format!(
                "--allow {} does not cover that. Check the file, and the agent's own allow lists.",
                agent.settings.allow
            ),
        };
        self.drafts.note(Topic::Unasked, &words);
        match (denied || overstepped, &self.state.turn) {
            (true, None) => self.retire_agent(0),
            (true, Some(_)) => self.stop(Ending::because(Outcome::Failed, words).hint(hint)),
            (false, _) => {}
        }
    }
}
