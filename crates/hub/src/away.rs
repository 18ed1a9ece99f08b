//! A turn that a worker runs. Its thread is here like any other, but no machine writes it: its job does, with what the
//! worker reports. So it is followed, answered, compared and landed as if it ran here.

use std::path::{Path, PathBuf};

use segue_config::Config;
use segue_model::brief::{self, Reader};
use segue_model::{
    Accepted, Actor, Allow, Cancelled, Choices, Drafts, Ending, Environment, Error, Event, Outcome, Prompt, Record,
    Result, Rule, Settings, ThreadInfo,
};
use segue_store::Commit;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::history::{UPDATES, update_of};
use crate::machine::{ASK_ID_LENGTH, Submission};
use crate::settings::{default_agent, instructions, with_model};
use crate::{Hub, now};

/// The memo that holds the latest turn which the user has cancelled.
pub const CANCELLED_AWAY: &str = "cancelled";

/// The agent need not be installed here.
pub fn settings(prompt: &Prompt, config: &Config, cwd: PathBuf, root: PathBuf) -> Result<Settings> {
    if !prompt.add_dirs.is_empty() || !prompt.mcp_configs.is_empty() || prompt.remote_cwd.is_some() {
        return Err(Error::usage("--add-dir, --mcp-config and --remote-cwd name paths that no worker has"));
    }
    let crew = prompt.inner.crew.as_deref();
    let chosen = prompt.agent.as_deref().map(with_model).or(default_agent(config));
    let (agent, model) = chosen.or_else(|| Some((crew?.first()?.as_str(), None))).unwrap_or_default();
    let agent = agent.to_lowercase();
    if let Some(crew) = crew.filter(|crew| !crew.contains(&agent)) {
        let hint = format!("The workers have: {}. `segue worker list` shows them.", crew.join(", "));
        return Err(Error::not_found(format!("no worker has the agent `{agent}`")).hint(hint));
    }
    let allow = prompt.allow.or(config.defaults.allow).unwrap_or_default();
    if allow > Allow::Read && !segue_repo::is_checkout(&root) {
        return Err(Error::usage(
            "a worker's changes come back through git, and this directory is not in a repository",
        )
        .hint("Use --allow read, or run `git init`."));
    }
    let usual = Choices { model: config.defaults.model.clone(), ..Choices::default() }.portable();
    Ok(Settings {
        agent,
        allow,
        choices: usual
            .overlaid(Choices { model: model.map(Into::into), ..Choices::default() })
            .overlaid(prompt.choices.clone()),
        system: instructions(prompt, &root)?,
        fallback: prompt.fallback.clone().unwrap_or_default(),
        allow_commands: prompt.allow_commands.clone().unwrap_or_default(),
        sandbox: prompt.sandbox.or(config.defaults.sandbox),
        budget: prompt.budget.or(config.defaults.budget).unwrap_or_default(),
        check: prompt.check.clone(),
        retries: prompt.retries,
        on_worker: true,
        cwd,
        root,
        ..Settings::default()
    })
}

/// A path in the user's checkout is also written as one in the task's root, which a worker knows how to read.
fn for_worker(mut rule: Rule, settings: &Settings, env: &Environment) -> Rule {
    let checkout = settings.worktree.as_ref().map_or(&settings.root, |worktree| &worktree.checkout);
    let in_root = |pattern: &String| {
        let whole = pattern
            .strip_prefix("~/")
            .zip(env.get("HOME"))
            .map_or(pattern.into(), |(rest, home)| Path::new(home).join(rest));
        Some(settings.root.join(whole.strip_prefix(checkout).ok()?).to_str()?.to_owned())
            .filter(|moved| moved != pattern)
    };
    rule.path.extend(Vec::from_iter(rule.path.iter().filter_map(in_root)));
    Rule { project: None, ..rule }
}

impl Hub {
    pub(crate) fn begin_away(
        &self,
        command: &str,
        thread: &str,
        Submission { prompt, settings, .. }: Submission,
    ) -> Result<String> {
        let thread = self.existing(thread)?;
        if thread.running.is_some() || thread.departure.is_some() {
            return Err(Error::usage(format!("thread {} is in use", thread.id)));
        }
        let turn = thread.turns + 1;
        let reply = serde_json::to_string(&Accepted { thread: thread.id.clone(), turn, after: self.cursor() })?;
        let prompted =
            Event::Prompt { content: prompt.content, settings: settings.clone(), on_ask: prompt.on_ask, queued: false };
        self.append(&thread.id, Some(turn), vec![prompted, Event::TurnStarted { settings }], Some((command, &reply)))?;
        Ok(reply)
    }

    /// All that a worker is to run the turn's present leg with. `more` follows the request.
    pub fn prompt_for_worker(
        &self,
        thread: &ThreadInfo,
        turn: u32,
        more: Vec<Value>,
        env: &Environment,
    ) -> Result<Prompt> {
        let Event::Prompt { content, settings, on_ask, .. } =
            serde_json::from_slice::<Record>(&self.store.prompt(&thread.id, turn)?.unwrap_or_default())?.event
        else {
            return Err(Error::internal("the prompt is missing from the log"));
        };
        // It starts afresh each time, since the next leg may go to another worker.
        let reader = Reader { knows: 0, leg: thread.legs, turn, transcript: None };
        let brief = (thread.legs > 1)
            .then(|| self.story(thread, u64::MAX))
            .transpose()?
            .and_then(|story| story.brief(reader, brief::BUDGET));
        let rules = crate::policies::rules(&self.config_for(&settings)?.0, &settings, &thread.rules);
        Ok(Prompt {
            content: brief
                .map(|text| serde_json::json!({"type": "text", "text": text}))
                .into_iter()
                .chain(content)
                .chain(more)
                .collect(),
            agent: Some(settings.agent),
            allow: Some(settings.allow),
            rules: rules.into_iter().map(|stated| for_worker(stated.rule, &thread.settings, env)).collect(),
            choices: settings.choices,
            system: settings.system,
            sandbox: settings.sandbox,
            budget: Some(settings.budget).filter(|budget| !budget.is_none()),
            fallback: Some(settings.fallback),
            on_ask,
            ..Prompt::default()
        })
    }

    /// Commits `own`, and then what a worker has reported. Only conversation and asks get through.
    pub fn relay(&self, thread: &ThreadInfo, own: Vec<Event>, reported: &[Box<RawValue>]) -> Result<()> {
        let (mut drafts, mut leg, mut opened) = (Drafts::default(), thread.legs, vec![]);
        drafts.turn = thread.running;
        for event in own {
            leg += u32::from(matches!(event, Event::Continued { .. }));
            drafts.push(Actor::Segue, event);
        }
        for mut fields in reported.iter().filter_map(|line| serde_json::from_str::<Map<String, Value>>(line.get()).ok())
        {
            let kind = fields.get("type").and_then(Value::as_str).unwrap_or_default().to_owned();
            if UPDATES.contains(&kind.as_str()) {
                // Each worker counts its messages from the start.
                if let Some(id) = fields.get_mut("messageId") {
                    *id = format!("{leg}-{}", id.as_str().unwrap_or_default()).into();
                }
                drafts.push_update(update_of(&kind, fields));
                continue;
            }
            let Ok(Record { actor, event, .. }) = Record::deserialize(Value::Object(fields)) else { continue };
            let event = match event {
                Event::AskOpened { mut ask } if is_ask_id(&ask.id) && self.store.ask(&ask.id)?.is_none() => {
                    ask.always.clear();
                    opened.push(ask.id.clone());
                    Event::AskOpened { ask }
                }
                Event::AskClosed { ref id, .. }
                    if opened.extract_if(.., |open| open == id).count() > 0
                        || self.store.ask(id)?.is_some_and(|open| open.thread == thread.id) =>
                {
                    event
                }
                Event::Continued { ending, settings: Settings { agent, choices, .. } } => {
                    leg += 1;
                    Event::Continued { ending, settings: Settings { agent, choices, ..thread.settings.clone() } }
                }
                Event::Note { .. } | Event::Decision { .. } | Event::FileWritten { .. } | Event::Switched { .. } => {
                    event
                }
                _ => continue,
            };
            drafts.push(if actor == Actor::User { Actor::Segue } else { actor }, event);
        }
        self.store.commit(Commit { stream: &thread.id, time: now(), drafts: &drafts.take(), ..Commit::default() })
    }

    /// The events that take a thread's asks out of the inbox.
    pub fn withdrawals(&self, thread: &str) -> Result<Vec<Event>> {
        let open = self.store.asks()?.into_iter().filter(|open| open.thread == thread);
        Ok(open.map(|open| Event::AskClosed { id: open.ask.id, option: None, by: None, said: None }).collect())
    }

    /// Ends the turn after these events, unless it has ended.
    pub fn end_away(&self, thread: &str, turn: u32, events: Vec<Event>, ending: Ending) -> Result<()> {
        if self.existing(thread)?.away() != Some(turn) {
            return Ok(());
        }
        // No session here has heard of it.
        let ended = Event::TurnEnded(Ending { unseen: false, unheard: true, misuse: false, ..ending }.into());
        self.append(thread, Some(turn), [self.withdrawals(thread)?, events, vec![ended]].concat(), None)
    }

    /// Has the job tell the worker, if it is running. Returns the reply, unless no such turn is away.
    pub(crate) fn cancel_away(&self, thread: &str, only: Option<u32>) -> Result<Option<String>> {
        let thread = self.store.thread(thread)?.unwrap_or_default();
        let Some(turn) = thread.away().filter(|turn| only.is_none_or(|only| only == *turn)) else { return Ok(None) };
        match thread.job.as_ref().and_then(|job| self.existing(job).ok()?.running) {
            Some(_) => self.append(
                &thread.id,
                Some(turn),
                vec![Event::JobMemo { key: CANCELLED_AWAY.into(), value: turn.into() }],
                None,
            )?,
            None => self.end_away(&thread.id, turn, vec![], Ending::new(Outcome::Cancelled))?,
        }
        Ok(Some(serde_json::to_string(&Cancelled { turns: vec![turn], background: false })?))
    }
}

fn is_ask_id(id: &str) -> bool {
    id.len() == ASK_ID_LENGTH && id.bytes().all(|byte| byte.is_ascii_alphanumeric())
}
